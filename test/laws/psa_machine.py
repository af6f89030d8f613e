"""Histories of a PSA, of deltas or of snapshots."""

from __future__ import annotations

from collections import Counter
from typing import Any, Callable

from hypothesis import strategies as st
from hypothesis.stateful import initialize, precondition, rule

from . import strategies
from .events import KEYS, Event, Options
from .machine import Machine, has_open_rejects
from .psa_model import PsaModel, Record
from .strategies import picks, psa_drafts, routes
from .table import State, Table

# A key that each snapshot with timestamps stamps anew, so that the snapshot's own time is certain.
HEARTBEAT = 9


def can_replay(machine: PsaMachine) -> bool:
    """Without positions, the same rows again are new records."""
    return bool(machine.options.order and machine.batches)


def rejected_rows(state: State) -> Counter:
    """The open rejects with the values that arrived: a row that has lost a column since is no rerun."""
    return Counter((reject.event, *sorted(str(value) for value in reject.source_row.values() if value is not None))
                   for reject in state.rejects if reject.is_open)


def check_psa_diff(table: Table, shown: list, before: State, after: State, is_exact: bool) -> None:
    keys = Counter(line.key[table.names["id"]] for line in shown)
    added = Counter(row.id for row in after.rows) - Counter(row.id for row in before.rows)
    assert keys == added if is_exact else keys >= added, f"the diff is not what changed: {shown}"


class PsaMachine(Machine):
    @initialize(options=strategies.psa_options, drafts=psa_drafts)
    def register(self, options: Options, drafts: list) -> None:
        self.clock = 10
        self.batches: list[list[Record]] = []
        self.records: list[Record] = []
        self.begin(options, PsaModel(options), [])
        self.load(drafts, "direct")

    def seen(self, model: PsaModel, state: State) -> dict:
        return {"current": {row.id: model.content(row) for row, _ in state.history if row.id not in model.unknown},
                "records": {key: [model.content(row) for row in state.rows if row.id == key]
                            for key in set(KEYS) - model.disturbed},
                "open rejects": {(event.id, event.seq) for event, _ in state.open_rejects()}}

    def right(self, model: PsaModel) -> dict:
        return {"current": model.current(),
                "records": {key: model.changes(key) for key in set(KEYS) - model.disturbed},
                "open rejects": {record.shown for record in model.open}}

    def fits(self, model: PsaModel, state: State) -> bool:
        return self.seen(model, state) == self.right(model)

    def describe(self, models: list[PsaModel], state: State) -> str:
        return f" seen: {self.seen(models[0], state)}\n" + "\n".join(f"right: {self.right(m)}" for m in models[:4])

    def tick(self) -> int:
        self.clock += 2
        return self.clock

    def record(self, meant: Event, spoilt: dict) -> Record:
        meant = self.fit(meant)
        if meant.deletes and "v" in spoilt:
            return Record(meant, meant)
        return Record(meant, self.options.fit(meant._replace(**spoilt)))

    def delta(self, drafts: list) -> list[Record]:
        """Without positions, nothing would order two records of a key. A late one gets an unused odd position."""
        if not self.options.order:
            drafts = list({draft[0].id: draft for draft in drafts}.values())
        records = []
        for meant, spoilt, is_old in drafts:
            seq = self.tick() - 7 * (is_old and bool(self.options.order))
            records.append(self.record(meant._replace(seq=seq), spoilt))
        return records[::-1]

    def snapshot(self, drafts: list) -> list[Record]:
        """An old row is its key's last one again, timestamp and all. At most one row has no key."""
        time, records = self.tick(), []
        for meant, spoilt, is_old in {draft[0].id: draft for draft in drafts}.values():
            last = [record for record in self.records if record.meant.id == meant.id][-1:]
            if is_old and last and not last[0].flaw:
                records.append(self.record(last[0].meant, {}))
            else:
                has_keyless = any(not record.sent.has_key for record in records)
                records.append(self.record(meant._replace(seq=time), {} if has_keyless else spoilt))
        return records + [self.record(Event(HEARTBEAT, time, 1), {})] * bool(self.options.order)

    @rule(drafts=psa_drafts, route=routes)
    def load(self, drafts: list, route: str) -> None:
        records = self.snapshot(drafts) if self.options.mode == "full" else self.delta(drafts)
        if self.deliver(records, route):
            self.batches.append(records)
            self.records += records

    @rule(drafts=psa_drafts)
    def load_directly(self, drafts: list) -> None:
        """A second rule, so that loads are drawn more often."""
        self.load(drafts, "direct")

    @precondition(can_replay)
    @rule(again=st.lists(picks, min_size=1, max_size=4), route=routes)
    def redeliver(self, again: list[int], route: str) -> None:
        if self.options.mode == "full":
            records = self.batches[again[0] % len(self.batches)]
        else:
            records = [self.records[-1 - pick % len(self.records)] for pick in again]
        self.deliver(records, route, is_replay=True)

    def deliver(self, records: list[Record], route: str, is_replay: bool = False) -> bool:
        events, is_full = [record.sent for record in records], self.options.mode == "full"
        before = self.stage(events)
        result, state = self.submit(route, "load", may_abort=is_full)
        if not result:
            self.expect(state=state)
            return False
        if is_full and is_replay:
            self.appended(result, state, lambda model: model.replay_snapshot(records))
        elif is_full:
            self.appended(result, state, lambda model: model.load_snapshot(records, self.clock))
        else:
            self.appended(result, state, lambda model: model.load_delta(records))
            self.check_delta(result, records, before)
        self.check_nothing_vanished(result, events, state)
        return True

    def appended(self, result: Any, state: State, step: Callable) -> None:
        self.last_applied = result.load_id
        assert not Counter(self.state.rows) - Counter(state.rows), "a record has left the PSA"
        self.expect(step, state)

    def check_delta(self, result: Any, records: list[Record], before: State) -> None:
        new = Counter(self.state.rows) - Counter(before.rows)
        assert result.rows_inserted + result.rows_updated + result.rows_deleted == new.total(), f"counts: {result}"
        assert result.rows_staged == len(records), f"law 5: {result}"
        if any(row.id == old.id and row.seq < old.seq for row in new for old in before.rows):
            assert "late" in (result.message or ""), "law 1, a late record gave no warning"
        if not self.options.consumed:
            grown = rejected_rows(self.state) - rejected_rows(before)
            assert not grown.keys() & rejected_rows(before).keys(), "a rerun added a reject that was open"

    def check_diff(self, shown: list, before: State, after: State, is_exact: bool) -> None:
        check_psa_diff(self.table, shown, before, after, is_exact)

    @precondition(has_open_rejects)
    @rule(chosen=st.lists(picks, max_size=2), route=routes)
    def retry(self, chosen: list[int], route: str) -> None:
        waiting = self.models[0].waiting()
        for record in dict.fromkeys(waiting[pick % len(waiting)] for pick in chosen):
            self.correct(record)
        corrected = [record.meant for record in self.models[0].open if not record.flaw]
        result, state = self.submit(route, "retry_rejects")
        if not result:
            return self.expect(state=state)
        self.appended(result, state, lambda model: model.retry())
        content = self.models[0].content
        for meant in corrected:
            assert content(meant) in [content(row) for row in state.rows if row.id == meant.id], \
                f"law 5, a retried record is neither stored nor a repeat: {meant}"

    def correct(self, record: Record) -> None:
        self.table.correct(dict(zip(("id", "seq"), record.shown)), id=record.meant.id, v=record.meant.v)
        self.expect(lambda model: model.correct(record))

    @rule(erases=strategies.sometimes, key=strategies.keys)
    def maintain(self, erases: bool, key: int) -> None:
        self.erase(key) if erases else self.purge()

    def purge(self) -> None:
        self.table.call("purge")
        self.expect()
