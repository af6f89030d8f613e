"""Loads and retries of a keyed table (laws 1 and 2)."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

from hypothesis import strategies as st
from hypothesis.stateful import initialize, precondition, rule

from . import keyed_checks as checks
from . import strategies
from .events import KEYS, Event, Options
from .machine import Machine, has_open_rejects
from .strategies import batches, picks, routes, sometimes
from .table import State
from .undo_model import UndoModel


class PastLoad(NamedTuple):
    load_id: int
    before: State
    after: State


class LoadMachine(Machine):
    @initialize(options=strategies.keyed_options, events=batches)
    def register(self, options: Options, events: list[Event]) -> None:
        rows = [options.stored(options.fit(Event(None, 1, 1)))] if options.nullable_key else []
        self.delivered: list[Event] = []
        self.read: set[Event] = set()
        self.past: list[PastLoad] = []
        self.ordered = set(KEYS if options.order == "stored" else ())  # The keys that law 1 still speaks for.
        self.begin(options, UndoModel(options, rows), rows)
        self.deliver(events, "direct")

    def fits(self, model: UndoModel, state: State) -> bool:
        return len(state.rows) == len(state.by_key()) and model.view() == (state.by_key(), set(state.open_rejects()))

    def describe(self, models: list[UndoModel], state: State) -> str:
        views = [("seen", (state.by_key(), set(state.open_rejects())))] + [("right", m.view()) for m in models[:4]]
        return "\n".join(f"{label}: {list(rows.values())}\n  open rejects: {sorted(rejects, key=str)}"
                         for label, (rows, rejects) in views)

    def check_diff(self, shown: list, before: State, after: State, is_exact: bool) -> None:
        checks.check_diff(self.table, shown, before, after, is_exact)

    @rule(events=batches, route=routes)
    def load(self, events: list[Event], route: str) -> None:
        self.deliver(events, route)

    @rule(events=batches, route=routes, other_mode=sometimes, force=sometimes, gone=strategies.gone_keys)
    def load_with_arguments(self, events: list[Event], route: str, other_mode: bool, force: bool,
                            gone: frozenset) -> None:
        self.deliver(events, route, other_mode, force, gone if self.options.delete_source else frozenset())

    @rule(again=st.lists(picks, min_size=1, max_size=4), route=routes)
    def redeliver(self, again: list[int], route: str) -> None:
        self.deliver([self.delivered[-1 - pick % len(self.delivered)] for pick in again], route)

    def deliver(self, events: list[Event], route: str, other_mode: bool = False, force: bool = False,
                gone: frozenset = frozenset()) -> None:
        events = [self.fit(event) for event in events]
        is_full = (self.options.mode == "full") != other_mode
        arguments = [f"mode => '{'full' if is_full else 'incremental'}'"] * other_mode + ["force => true"] * force
        self.delivered += events
        before = self.stage(events)
        with self.table.listed_as_gone(gone):
            result, state = self.submit(route, "load", *arguments, may_abort=is_full)
        if not result:
            return self.expect(state=state)
        read = [event for event in events if is_full or not before.watermark or event.seq >= int(before.watermark)]
        missing = gone - {event.id for event in events}
        self.loaded(result, state, lambda model: model.load(read, is_full, force, missing))
        self.check_nothing_vanished(result, events, state)
        self.check_load(result, read, before, KEYS if is_full else missing)

    def loaded(self, result: Any, state: State, step: Callable) -> None:
        before = self.state
        self.expect(lambda model: model.record(step), state)
        self.remember(result, before)

    def remember(self, result: Any, before: State) -> None:
        self.past.append(PastLoad(result.load_id, before, self.state))
        self.last_applied = result.load_id
        checks.check_record(result, before, self.state)

    def check_load(self, result: Any, read: list[Event], before: State, removable: Any) -> None:
        if self.options.watermark:
            checks.check_watermark(read, before, self.state)
        if not removable and all(reason != "foreign_key" for _, reason in before.open_rejects()):
            checks.check_accounts(result, read)
            self.check_stale(result)
        self.read.update(read)
        self.ordered -= {*removable, *(event.id for event in read if event.seq is None or event.parent == 2)}
        for key in self.ordered:
            checks.check_order(key, self.read, self.state)

    def check_stale(self, result: Any) -> None:
        stale = self.db.value(f"SELECT rows_stale FROM loadguard.load_statistics WHERE load_id = {result.load_id}")
        right = {count for model in self.models for count in model.stale_counts}
        assert stale in right and stale <= result.rows_unchanged, f"rows_stale is {stale}, not {right}"

    @precondition(has_open_rejects)
    @rule(pick=picks, key=strategies.keys, corrects=strategies.mostly, route=routes)
    def retry(self, pick: int, key: int, corrects: bool, route: str) -> None:
        if corrects:
            rejects = sorted(self.state.open_rejects(), key=str)
            self.correct(*rejects[pick % len(rejects)], key)
        result, state = self.submit(route, "retry_rejects")
        if not result:
            return self.expect(state=state)
        assert state.bookmark == self.state.bookmark, "a retry moved the bookmark"
        self.ordered.clear()
        self.loaded(result, state, lambda model: model.retry())

    def correct(self, shown: Event, reason: str, key: int) -> None:
        if reason == "foreign_key":
            self.table.run("INSERT INTO parents VALUES (2) ON CONFLICT DO NOTHING")
            self.expect(lambda model: model.parents.add(2))
        elif shown.id is None or not shown.deletes:
            values = {"id": key} if shown.id is None else {"v": 5}
            self.table.correct(shown._asdict(), **values)
            self.expect(lambda model: model.correct(shown, **values))
