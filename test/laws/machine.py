"""What keyed tables and PSAs share: the ways in which a change gets in (laws 3 and 5), purge, erase and DDL."""

from __future__ import annotations

from collections import Counter
from pprint import pformat
from typing import Any, Callable

import pytest
from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from support.database import Database

from . import ddl, strategies
from .choices import Model, distinct, outcomes
from .events import Event, Options
from .follower import Follower
from .table import CHECKED_VALUE, NO_THRESHOLDS, REFUSED, State, Table


def same(what: str, seen: dict, right: dict) -> None:
    for part in right:
        assert seen[part] == right[part], f"{what}: {part}\n seen: {seen[part]}\nright: {right[part]}"


def offending_keys(before: State, after: State) -> Counter:
    """Those of the rows written that the check is to find."""
    return Counter(row.id for row in (Counter(after.rows) - Counter(before.rows)).elements() if row.v == CHECKED_VALUE)


def has_open_rejects(machine: Machine) -> bool:
    return bool(machine.state.open_rejects())


def has_outdated_hold(machine: Machine) -> bool:
    return 0 < machine.abandoned < machine.last_applied


class Machine(RuleBasedStateMachine):
    table_class = Table

    def __init__(self, db: Database) -> None:
        super().__init__()
        self.db, self.table, self.follower = db, None, None
        self.abandoned = self.last_applied = 0  # Ids of loads.

    def begin(self, options: Options, model: Model, rows: list[Event]) -> None:
        self.options, self.models = options, [model]
        self.db.run("DROP SCHEMA IF EXISTS history CASCADE; CREATE SCHEMA history; SET search_path = history")
        self.table = self.table_class(self.db, options)
        self.table.create(rows)
        if options.checked:
            self.table.add_check()
        self.follower = Follower(self.table) if options.followed else None
        self.state = self.table.observe()

    @invariant()
    def derived_table_follows(self) -> None:
        if self.follower:
            self.follower.catch_up()

    def teardown(self) -> None:
        if self.table:
            note("\n".join(["", *self.table.script]))

    def fits(self, model: Model, state: State) -> bool:
        raise NotImplementedError

    def describe(self, models: list[Model], state: State) -> str:
        raise NotImplementedError

    def survivors(self, step: Callable, state: State) -> list[Model]:
        possible = [outcome for model in self.models for outcome in outcomes(model, step)]
        fitting = distinct([model for model in possible if self.fits(model, state)])
        assert fitting, f"the model disagrees\n{self.describe(possible, state)}"
        return fitting

    def expect(self, step: Callable = lambda model: None, state: State | None = None) -> None:
        """Takes the step in the models, which must then agree with the server."""
        self.state = state or self.table.observe()
        self.models = self.survivors(step, self.state)

    def expect_no_change(self, what: str) -> State:
        state = self.table.observe()
        same(f"{what} changed something", {**state.outcome(), "bookmark": state.bookmark},
             {**self.state.outcome(), "bookmark": self.state.bookmark})
        return state

    def fit(self, event: Event) -> Event:
        return self.options.fit(event if "w" in self.table.names else event._replace(w=None))

    def stage(self, events: list[Event]) -> State:
        self.table.stage(events)
        self.state = self.state._replace(source_rows=len(events))
        return self.state

    def submit(self, route: str, function: str, *arguments: str, may_abort: bool = False) -> tuple[Any, State]:
        """Runs load or retry_rejects. The result is None if the change did not get in."""
        if route == "widened" and function == "load" and not self.options.feed:
            with ddl.new_source_column(self.table):
                return self.submit("approved", function, *arguments, may_abort=may_abort)
        result = self.table.call(function, "'t'", *arguments, *["dry_run => true"] * (route != "direct"))
        allowed = ["succeeded" if route == "direct" else "dry_run", "skipped"]
        allowed += ["aborted"] * (may_abort or self.options.thresholds or self.options.checked)
        assert result.status in allowed, f"{result.status}: {result.message}"
        if result.status == "succeeded":
            if function == "retry_rejects" and not (
                    result.rows_inserted + result.rows_updated + result.rows_deleted + result.rows_unchanged):
                self.abandoned = 0  # Nothing has passed, so that change is still held.
            state = self.table.observe()
            assert not (self.options.checked and offending_keys(self.state, state)), "a check let its rows through"
            return result, state
        state = self.expect_no_change(f"a load that is {result.status}")
        if result.status == "skipped":
            return None, state
        if route == "abandoned":
            self.abandoned = result.load_id
            return None, state
        return self.approve(result, route, self.unstopped(function, arguments))

    def unstopped(self, function: str, arguments: tuple) -> State | None:
        """What the load would leave. Force would do more than waive thresholds, so they are turned off instead."""
        with self.table.rolled_back():
            if self.options.thresholds:
                self.table.set_options(NO_THRESHOLDS)
            self.table.remove_check()
            if self.table.call(function, "'t'", *arguments).status == "succeeded":
                return self.table.observe()
        return None

    def approve(self, held: Any, route: str, unstopped: State | None) -> tuple[Any, State]:
        if route == "renamed":
            ddl.swap_names(self.table, 0, 1)
        if route == "retried" and not has_open_rejects(self):
            self.table.call("retry_rejects", "'t'")
        purges = route == "purged" and "tombstone" not in self.options.retentions
        if purges:
            self.purge()
        shown = self.table.diff(held.load_id)
        result = self.approve_past_check(held) if self.options.checked else self.table.call("approve", held.load_id)
        assert result.status == "succeeded", f"approve {result.status}: {result.message}"
        state = self.table.observe()
        if unstopped:
            self.check_approval(held, state, unstopped._replace(history=state.history) if purges else unstopped)
        # A load may abort before it has judged its rows, so its diff may show more than is then applied.
        self.check_diff(shown, self.state, state, is_exact=held.status == "dry_run" and not self.options.thresholds)
        return result, state

    def approve_past_check(self, held: Any) -> Any:
        """Approve waives the check if the held load failed it, and is stopped by it otherwise."""
        found = self.table.failing_keys(held.load_id)
        self.expect_no_change("failing_rows")
        verdict = ("failed", found.total()) if found else ("passed", 0)
        reached = self.table.check_result(held.load_id)
        assert reached in (None, verdict), f"the check had {reached}, but failing_rows has {found}"
        result = self.table.call("approve", held.load_id)
        if found and not reached:
            assert (result.status, self.table.check_result(result.load_id)) == ("aborted", verdict), "not checked"
            self.expect_no_change("an approve that a check stopped")
            result = self.table.call("approve", result.load_id)
        assert found == offending_keys(self.state, self.table.observe()), f"failing_rows was wrong: {found}"
        assert not found or self.table.check_result(result.load_id) == ("waived", found.total())
        return result

    def check_approval(self, held: Any, state: State, unstopped: State) -> None:
        def outcome(state: State) -> dict:
            return {**state.outcome(), "new rejects": Counter(
                (reject.event, reject.reason, reject.is_open) for reject in state.rejects
                if reject.load_id > held.load_id)}

        same("law 3, approve differs from the load", outcome(state), outcome(unstopped))
        # The held load began first, so it may not claim to have read more.
        assert self.state.bookmark <= state.bookmark <= unstopped.bookmark, "law 3, the bookmark"

    @precondition(has_outdated_hold)
    @rule()
    def approve_too_late(self) -> None:
        """Law 2: another load has applied since."""
        held, self.abandoned = self.abandoned, 0
        with pytest.raises(REFUSED):
            self.table.call("approve", held)
        self.expect_no_change("a refused approval")

    def check_diff(self, shown: list, before: State, after: State, is_exact: bool) -> None:
        raise NotImplementedError

    def check_nothing_vanished(self, result: Any, landed: list[Event], state: State) -> None:
        """Law 5."""
        assert state.source_rows == (0 if self.options.consumed else len(landed)), "law 5, the source's rows"
        sent = [sorted(str(value) for value in self.table.source_values(event) if value is not None)
                for event in landed]
        for reject in state.rejects:
            if reject.load_id == result.load_id and self.options.order != "timestamps":
                kept = sorted(str(value) for value in reject.source_row.values() if value is not None)
                assert kept in sent, f"law 5, a reject is not kept whole: {pformat(reject)}"

    def purge(self) -> None:
        raise NotImplementedError

    @rule(change=st.sampled_from(ddl.CHANGES), first=strategies.picks, second=strategies.picks)
    def alter(self, change: Callable, first: int, second: int) -> None:
        if self.follower and change in (ddl.retype, ddl.shift_positions):
            self.follower.let_go()
        change(self.table, first, second)
        self.altered(change)

    def altered(self, change: Callable) -> None:
        self.expect(lambda model: model.drop_w() if change is ddl.drop_w else None)

    def erase(self, key: int) -> None:
        self.table.call("erase", "'t'", f"""'{{"{self.table.names['id']}": "{key}"}}'""")
        self.expect(lambda model: model.erase(key))
