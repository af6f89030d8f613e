"""Histories of a keyed table."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

import psycopg
from hypothesis import strategies as st
from hypothesis.stateful import initialize, precondition, rule

from . import ddl, strategies
from .events import KEYS, Event, Options
from .machine import Machine, same
from .strategies import batches, picks, routes, sometimes
from .table import State
from .undo_model import UndoModel

REFUSED = psycopg.errors.ObjectNotInPrerequisiteState
gone_keys = st.sampled_from([frozenset(), frozenset({0}), frozenset({1}), frozenset({0, 2})])


class PastLoad(NamedTuple):
    load_id: int
    before: State
    after: State


def changed_keys(before: State, after: State) -> dict:
    old, new = before.by_key(), after.by_key()
    return {key: "insert" if key not in old else "update" if key in new else "delete"
            for key in old | new if old.get(key) != new.get(key)}


class KeyedMachine(Machine):
    @initialize(options=strategies.keyed_options, events=batches)
    def register(self, options: Options, events: list[Event]) -> None:
        rows = [options.stored(options.fit(Event(None, 1, 1)))] if options.nullable_key else []
        self.delivered: list[Event] = []
        self.past: list[PastLoad] = []
        self.comparable = 0  # The loads from here on saw the rows and rejects as nothing but loads has left them.
        self.unordered: set = set()  # Keys for which law 1 makes no promise any more.
        self.applied: set[Event] = set()
        self.begin(options, UndoModel(options, rows), rows)
        self.deliver(events, "direct")

    def fits(self, model: UndoModel, state: State) -> bool:
        return len(state.rows) == len(state.by_key()) and model.view() == (state.by_key(), set(state.open_rejects()))

    def describe(self, models: list[UndoModel], state: State) -> str:
        views = [("seen", (state.by_key(), set(state.open_rejects())))] + [("right", m.view()) for m in models[:4]]
        return "\n".join(f"{label}: {list(rows.values())}\n  open rejects: {sorted(rejects, key=str)}"
                         for label, (rows, rejects) in views)

    def fit(self, event: Event) -> Event:
        return self.options.fit(event if "w" in self.table.names else event._replace(w=None))

    @rule(events=batches, route=routes)
    def load(self, events: list[Event], route: str) -> None:
        self.deliver(events, route)

    @rule(events=batches, route=routes, other_mode=sometimes, force=sometimes, gone=gone_keys)
    def load_with_arguments(self, events: list[Event], route: str, other_mode: bool, force: bool,
                            gone: frozenset) -> None:
        self.deliver(events, route, other_mode, force, gone if self.options.delete_source else frozenset())

    @rule(again=st.lists(picks, min_size=1, max_size=4), route=routes)
    def redeliver(self, again: list[int], route: str) -> None:
        self.deliver([self.delivered[-1 - pick % len(self.delivered)] for pick in again], route)

    def deliver(self, events: list[Event], route: str, other_mode: bool = False, force: bool = False,
                gone: frozenset = frozenset()) -> None:
        events = [self.fit(event) for event in events if any(self.table.source_values(self.fit(event)))] \
            or [self.fit(Event(0, 1, 1))]
        is_full = (self.options.mode == "full") != other_mode
        arguments = [f"mode => '{'full' if is_full else 'incremental'}'"] * other_mode + ["force => true"] * force
        self.delivered += events
        self.table.stage(events)
        self.list_gone(gone)
        before = self.state = self.state._replace(source_rows=len(events))
        result, state = self.submit(route, "load", *arguments, may_abort=is_full)
        if gone:
            self.table.run("DELETE FROM gone")
        if not result:
            return self.expect(state=state)
        read = [event for event in events if is_full or not before.watermark or event.seq >= int(before.watermark)]
        missing = gone - {event.id for event in events}
        self.loaded(result, state, lambda model: model.load(read, is_full, force, missing))
        self.check_nothing_vanished(result, events, state)
        self.check_watermark(read, before, state)
        if not (is_full or missing or any(reason == "foreign_key" for _, reason in before.open_rejects())):
            self.check_accounts(result, read)
        self.check_order(read, KEYS if is_full else missing)

    def list_gone(self, keys: frozenset) -> None:
        if keys:
            self.table.insert("gone", [[key] for key in sorted(keys)])

    def loaded(self, result: Any, state: State, step: Callable) -> None:
        before = self.state
        self.expect(lambda model: model.record(step), state)
        self.past.append(PastLoad(result.load_id, before, state))
        self.check_changes(result, before, state)

    def check_changes(self, result: Any, before: State, after: State) -> None:
        """The counts and the history tell what happened to the rows."""
        changes = changed_keys(before, after)
        counts = [list(changes.values()).count(operation) for operation in ("insert", "update", "delete")]
        assert [result.rows_inserted, result.rows_updated, result.rows_deleted] == counts, f"the counts of {result}"
        ended = {(row, changes[row.id]): 1 for row in before.rows if row.id in changes}
        assert dict(after.history - before.history) == ended, "the history"

    def check_accounts(self, result: Any, read: list[Event]) -> None:
        """Law 5: each row read is applied, unchanged or rejected."""
        settled = (result.rows_inserted + result.rows_updated + result.rows_deleted + result.rows_unchanged
                   + result.rows_rejected)
        assert result.rows_staged == settled == len(read), f"law 5, {len(read)} rows were read: {result}"
        if self.options.order == "stored":
            self.check_stale(result)

    def check_stale(self, result: Any) -> None:
        stale = self.db.value("SELECT rows_stale FROM loadguard.load_statistics WHERE load_id = %s", [result.load_id])
        right = {count for model in self.models for count in model.stale_counts}
        assert stale in right and stale <= result.rows_unchanged, f"rows_stale is {stale}, not {right}"

    def check_watermark(self, read: list[Event], before: State, after: State) -> None:
        """It passes what was applied, and nothing that is waiting as a reject."""
        if self.options.watermark:
            old, new = int(before.watermark or 0), int(after.watermark or 0)
            written = set(after.rows) - set(before.rows)
            least = max([old] + [event.seq for event in read if self.options.stores_seq and event in written])
            waiting = {event for event, _ in after.open_rejects() if self.options.stores_seq and event.flaw()}
            most = max([old] + [event.seq for event in read if event.converts and event not in waiting])
            assert least <= new <= most, f"the watermark is {new}, not within {least} to {most}"

    def check_order(self, read: list[Event], removed: Any) -> None:
        """Law 1, without the model: a key has the newest good event that was ever read."""
        self.unordered |= set(removed) | {event.id for event in read if event.seq is None or event.parent == 2}
        self.applied |= {event for event in read if event.has_key}
        for key in set(KEYS) - self.unordered if self.options.order == "stored" else ():
            events = [event for event in self.applied if event.id == key]
            if len({event.seq for event in events}) == len(events):
                newest = max((event for event in events if not event.flaw()), key=lambda e: e.seq, default=None)
                right = None if not newest or newest.deletes else newest
                assert self.state.by_key().get(key) == right, f"law 1, key {key} should have {right}"

    def check_diff(self, shown: list, before: State, after: State) -> None:
        names, old, new = self.table.names, before.by_key(), after.by_key()
        lines = {key and int(key): line for line in shown for key in [line.key[names["id"]]]}
        assert {key: line.operation for key, line in lines.items()} == changed_keys(before, after), \
            f"the diff is not what changed: {shown}"
        for key in lines.keys() & old.keys() & new.keys():
            values = {names[role]: {"old": getattr(old[key], role), "new": getattr(new[key], role)}
                      for role in self.table.stored_roles() if getattr(old[key], role) != getattr(new[key], role)}
            assert lines[key].changes == values, f"the diff is not what changed: {shown}"

    @precondition(lambda self: self.state.open_rejects())
    @rule(pick=picks, key=strategies.keys, corrects=strategies.mostly, route=routes)
    def retry(self, pick: int, key: int, corrects: bool, route: str) -> None:
        if corrects:
            rejects = sorted(self.state.open_rejects(), key=str)
            self.correct(*rejects[pick % len(rejects)], key)
        result, state = self.submit(route, "retry_rejects")
        if not result:
            return self.expect(state=state)
        assert state.bookmark == self.state.bookmark, "a retry moved the bookmark"
        self.unordered |= set(KEYS)
        self.loaded(result, state, lambda model: model.retry())

    def correct(self, shown: Event, reason: str, key: int) -> None:
        if reason == "foreign_key":
            self.table.run("INSERT INTO parents VALUES (2) ON CONFLICT DO NOTHING")
            return self.expect(lambda model: model.parents.add(2))
        if shown.id is None or not shown.deletes:
            values = {"id": key} if shown.id is None else {"v": 5}
            self.table.correct(shown._asdict(), **values)
            self.expect(lambda model: model.correct(shown, **values))
            self.comparable = len(self.past)

    @precondition(lambda self: self.past)
    @rule(back=st.sampled_from([0, 0, 0, 0, 1, 2, 2, 3, 4]))
    def undo(self, back: int) -> None:
        index = len(self.past) - 1 - back % len(self.past)
        load, before = self.past[index], self.state
        try:
            result = self.table.call("undo", load.load_id)
        except REFUSED as refusal:
            self.models = [model for model in self.models if not model.must_undo(index)]
            assert self.models, f"law 4, undo is refused: {refusal}"
            self.table.script[-1] += "  -- refused"
            return self.expect()
        assert result.status == "succeeded", f"undo {result.status}: {result.message}"
        self.models = [model for model in self.models if model.may_undo(index)]
        assert self.models, "undo went over rows that have changed or left since"
        state = self.table.observe()
        self.check_restored(index, state)
        self.expect(lambda model: model.undo(index), state)
        self.past.append(PastLoad(result.load_id, before, state))
        self.unordered |= set(KEYS)
        self.check_changes(result, before, state)
        self.probe()

    def check_restored(self, index: int, state: State) -> None:
        """Law 4, without the model."""
        def restored(state: State) -> dict:
            return {"rows": state.by_key(), "open rejects": state.open_rejects(),
                    "bookmark": state.bookmark, "watermark": state.watermark}

        if index == len(self.past) - 1 and index >= self.comparable:
            same("law 4, undo did not restore", restored(state), restored(self.past[index].before))

    @rule()
    def probe(self) -> None:
        """Finds the remembered deletes by what they hold back: just before the position, and just past it."""
        heads = self.models[0].heads
        absent = [key for key in KEYS if key not in self.state.by_key()]
        if self.options.order != "stored" or not self.options.delete_flag or not absent:
            return
        seqs = {key: heads[key].seq or 0 if key in heads else 0 for key in absent}
        models = self.models
        with self.table.rolled_back():
            for shift in (-1, 1) if any(seqs.values()) else (0,):
                self.probe_with([self.fit(Event(key, max(seq + shift, 0), 9)) for key, seq in seqs.items()])
        self.models = models

    def probe_with(self, events: list[Event]) -> None:
        self.table.stage(events)
        if self.state.watermark:
            self.table.call("reset_bookmark", "'t'")
        self.table.call("load", "'t'", "mode => 'incremental'", "force => true")
        self.models = self.survivors(lambda model: model.load(events), self.table.observe())

    @rule(action=st.sampled_from(["purge", "purge", "purge", "erase", "truncate", "read", "read"]), pick=picks)
    def maintain(self, action: str, pick: int) -> None:
        if action == "read":
            return self.read_past(pick)
        {"purge": self.purge, "erase": lambda: self.erase(KEYS[pick % len(KEYS)]), "truncate": self.truncate}[action]()
        self.probe()

    def purge(self) -> None:
        self.table.call("purge")
        self.expect(lambda model: model.purge())
        if "tombstone" in self.options.retentions:
            self.unordered |= set(KEYS)

    def erase(self, key: int) -> None:
        super().erase(key)
        self.unordered.add(key)
        self.comparable = len(self.past)
        self.past = [load._replace(before=without_key(load.before, key), after=without_key(load.after, key))
                     for load in self.past]

    def truncate(self) -> None:
        if self.options.partitioned:
            self.table.run("DROP TABLE t_0")
            self.table.create_partition()
        else:
            self.table.run("TRUNCATE t")
        keys = {0} if self.options.partitioned else {None, *KEYS}
        self.expect(lambda model: model.lose_rows(keys))
        self.unordered |= keys
        self.comparable = len(self.past)

    def altered(self, change: Callable) -> None:
        super().altered(change)
        if change is ddl.drop_w:
            self.unordered |= set(KEYS)
            self.comparable = len(self.past)
            self.past = [load._replace(after=None) for load in self.past]
        if change is ddl.retype:
            self.comparable = len(self.past)

    def read_past(self, pick: int) -> None:
        """Law 7: as_of and diff are true, unless they warn or refuse for a reason."""
        index = pick % len(self.past) if self.past else None
        if index is None or not self.past[index].after:
            return
        load, is_intact = self.past[index], self.models[0].changes[index].is_intact
        as_of = ("SELECT json_agg(a) FROM loadguard.as_of(NULL::t,"
                 f" (SELECT stamped_at FROM loadguard.load_log WHERE load_id = {load.load_id})) a")
        self.table.script.append(as_of + ";")
        if (rows := self.trusted(lambda: self.db.value(as_of) or [], is_intact)) is not None:
            seen = {event.id: event for event in map(self.table.event, rows)}
            assert seen == load.after.by_key(), f"law 7, as_of gives {seen}, not {load.after.rows}"
        if (shown := self.trusted(lambda: self.shown_changes(load.load_id), is_intact)) is not None:
            self.check_diff(shown, load.before, load.after)

    def trusted(self, read: Callable, is_intact: bool) -> list | None:
        """What a reader returns, unless it says that this is not the truth."""
        self.db.notices.clear()
        try:
            rows = read()
        except REFUSED as refusal:
            assert not is_intact, f"law 7, the past is refused for no reason: {refusal}"
            return None
        warns = any(notice.startswith("WARNING") for notice in self.db.notices)
        assert not (warns and is_intact), f"law 7, a warning for no reason: {self.db.notices}"
        return None if warns else rows


def without_key(state: State | None, key: int) -> State | None:
    return state and state._replace(rows=[row for row in state.rows if row.id != key])
