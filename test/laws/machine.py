"""What keyed tables and PSAs share: the ways in which a change gets in (laws 3 and 5), purge, erase and DDL."""

from __future__ import annotations

from collections import Counter
from pprint import pformat
from typing import Any, Callable

from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from support.database import Database

from . import ddl, strategies
from .choices import Model, distinct, outcomes
from .events import Event, Options
from .table import NO_THRESHOLDS, State, Table


def same(what: str, seen: dict, right: dict) -> None:
    for part in right:
        assert seen[part] == right[part], f"{what}: {part}\n seen: {seen[part]}\nright: {right[part]}"


class Machine(RuleBasedStateMachine):
    def __init__(self, db: Database) -> None:
        super().__init__()
        self.db, self.table = db, None

    def begin(self, options: Options, model: Model, rows: list[Event]) -> None:
        self.options, self.models = options, [model]
        self.db.run("DROP SCHEMA IF EXISTS history CASCADE; CREATE SCHEMA history; SET search_path = history")
        self.table = Table(self.db, options)
        self.table.create(rows)
        self.state = self.table.observe()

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

    def submit(self, route: str, function: str, *arguments: str, may_abort: bool = False) -> tuple[Any, State]:
        """Runs load or retry_rejects. The result is None if the change did not get in."""
        result = self.table.call(function, "'t'", *arguments, *["dry_run => true"] * (route != "direct"))
        allowed = ["succeeded" if route == "direct" else "dry_run", "skipped"]
        allowed += ["aborted"] * (may_abort or self.options.thresholds)
        assert result.status in allowed, f"{result.status}: {result.message}"
        state = self.table.observe()
        if result.status == "succeeded":
            return result, state
        same(f"a load that is {result.status} changed something", state.outcome(), self.state.outcome())
        assert state.bookmark == self.state.bookmark, "a load that did not succeed moved the bookmark"
        if result.status == "skipped" or route == "abandoned":
            return None, state
        return self.approve(result, route, self.unstopped(function, arguments))

    def unstopped(self, function: str, arguments: tuple) -> State | None:
        """What the load would leave. Force would do more than waive thresholds, so they are turned off instead."""
        with self.table.rolled_back():
            if self.options.thresholds:
                self.table.call("register", "'t'", NO_THRESHOLDS)
            if self.table.call(function, "'t'", *arguments).status == "succeeded":
                return self.table.observe()
        return None

    def approve(self, held: Any, route: str, unstopped: State | None) -> tuple[Any, State]:
        if route == "renamed":
            ddl.swap_names(self.table, 0, 1)
        if route == "purged" and "tombstone" not in self.options.retentions:
            self.purge()
            unstopped = unstopped and (unstopped if self.options.is_psa else unstopped._replace(history=None))
        shown = self.shown_changes(held.load_id)
        result = self.table.call("approve", held.load_id)
        assert result.status == "succeeded", f"approve {result.status}: {result.message}"
        state = self.table.observe()
        if unstopped:
            right = {part: value for part, value in unstopped.outcome().items() if value is not None}
            same("law 3, approve differs from the load", state.outcome(), {**right, "watermark": unstopped.watermark})
            assert self.rejects_of(state, result.load_id) == self.new_rejects(unstopped, held.load_id), \
                "law 3, approve wrote other rejects than the load"
        self.check_diff(shown, self.state, state)
        return result, state

    def rejects_of(self, state: State, load_id: int) -> Counter:
        return Counter((reject.event, reject.reason, reject.is_open)
                       for reject in state.rejects if reject.load_id == load_id)

    def new_rejects(self, state: State, held_id: int) -> Counter:
        latest = max((reject.load_id for reject in state.rejects), default=0)
        return self.rejects_of(state, latest) if latest > held_id else Counter()

    def shown_changes(self, load_id: int) -> list:
        self.table.script.append(f"SELECT * FROM loadguard.diff({load_id});")
        return self.db.call("diff", load_id)

    def check_diff(self, shown: list, before: State, after: State) -> None:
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
        change(self.table, first, second)
        self.altered(change)

    def altered(self, change: Callable) -> None:
        self.expect(lambda model: model.drop_w() if change is ddl.drop_w else None)

    def erase(self, key: int) -> None:
        self.table.call("erase", "'t'", f"""'{{"{self.table.names['id']}": "{key}"}}'""")
        self.expect(lambda model: model.erase(key))
