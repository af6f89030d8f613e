"""A keyed table's past: undo, the readers, and what takes the past away (laws 4 and 7)."""

from __future__ import annotations

from collections import Counter
from typing import Callable

from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from . import ddl
from .events import KEYS, Event
from .keyed_machine import LoadMachine, PastLoad
from .machine import Machine, same
from .strategies import keys, picks
from .table import REFUSED, State


def has_past(machine: Machine) -> bool:
    return bool(machine.past)


def restorable(state: State) -> dict:
    """Without the reasons of rejects, which a retry brings up to date."""
    return {"rows": state.by_key(), "open rejects": Counter(event for event, _ in state.open_rejects().elements()),
            "bookmark": state.bookmark, "watermark": state.watermark}


class KeyedMachine(LoadMachine):
    @precondition(has_past)
    @rule(back=st.sampled_from([0, 0, 0, 0, 1, 2, 2, 3, 4]))
    def undo(self, back: int) -> None:
        index = len(self.past) - 1 - back % len(self.past)
        load, before = self.past[index], self.state
        try:
            result = self.table.call("undo", load.load_id)
        except REFUSED as refusal:
            self.keep_models(lambda model: not model.must_undo(index), f"law 4, undo is refused: {refusal}")
            return self.expect_no_change("a refused undo")
        assert result.status == "succeeded", f"undo {result.status}: {result.message}"
        self.keep_models(lambda model: model.may_undo(index), "undo went over rows that have changed or left since")
        state = self.table.observe()
        if load is self.past[-1] and restorable(load.after) == restorable(before) and self.is_intact(index):
            same("law 4, undo did not restore", restorable(state), restorable(load.before))
        self.expect(lambda model: model.undo(index), state)
        self.remember(result, before)
        self.ordered.clear()
        self.probe()

    def keep_models(self, is_possible: Callable, otherwise: str) -> None:
        self.models = list(filter(is_possible, self.models))
        assert self.models, otherwise

    def is_intact(self, index: int) -> bool:
        return self.models[0].changes[index].is_intact

    def probe(self) -> None:
        """Finds the remembered deletes by what they hold back: just before the position, and just past it."""
        heads, models = self.models[0].heads, self.models
        seqs = {key: (heads[key].seq or 0) if key in heads else 0 for key in KEYS if key not in self.state.by_key()}
        if self.options.order == "stored" and self.options.delete_flag and seqs:
            with self.table.rolled_back():
                self.table.remove_check()
                for shift in (-1, 1) if any(seqs.values()) else (0,):
                    self.probe_with([self.fit(Event(key, max(seq + shift, 0), 9)) for key, seq in seqs.items()])
            self.models = models

    def probe_with(self, events: list[Event]) -> None:
        self.table.stage(events)
        if self.options.watermark:
            self.table.call("reset_bookmark", "'t'")
        self.table.call("load", "'t'", "mode => 'incremental'", "force => true")
        self.models = self.survivors(lambda model: model.load(events), self.table.observe())

    def deliver(self, events: list[Event], route: str, *arguments: object) -> None:
        super().deliver(events, route, *arguments)
        # Law 3 covers the deletes remembered too.
        if route != "direct" or self.options.thresholds or self.options.checked:
            self.probe()

    @rule(action=st.sampled_from(["purge", "purge", "purge", "erase", "truncate"]), key=keys)
    def maintain(self, action: str, key: int) -> None:
        self.erase(key) if action == "erase" else getattr(self, action)()
        self.probe()

    def purge(self) -> None:
        self.table.call("purge")
        self.expect(lambda model: model.purge())
        if "tombstone" in self.options.retentions:
            self.ordered.clear()

    def erase(self, key: int) -> None:
        super().erase(key)
        self.ordered.discard(key)
        self.rewrite_past(lambda rows: [row for row in rows if row.id != key])

    def truncate(self) -> None:
        lost = self.table.lose_rows()
        self.expect(lambda model: model.lose_rows(lost))
        self.ordered -= lost

    def altered(self, change: Callable) -> None:
        super().altered(change)
        if change is ddl.drop_w:
            self.read = {event._replace(w=None) for event in self.read}
            self.rewrite_past(lambda rows: [row._replace(w=None) for row in rows])
            self.expect(lambda model: model.blur_past())
        self.probe()

    def rewrite_past(self, rewrite: Callable) -> None:
        self.past = [PastLoad(load_id, *(state._replace(rows=rewrite(state.rows)) for state in states))
                     for load_id, *states in self.past]

    @precondition(has_past)
    @rule(pick=picks)
    def read_past(self, pick: int) -> None:
        """Law 7: as_of and diff are true, unless they warn or refuse, for which they need a reason."""
        index = pick % len(self.past)
        load, is_intact = self.past[index], self.is_intact(index)
        if (rows := self.trusted(lambda: self.table.as_of(load.load_id), is_intact)) is not None:
            assert {row.id: row for row in rows} == load.after.by_key(), \
                f"law 7, as_of gives {rows}, not {load.after.rows}"
        if (shown := self.trusted(lambda: self.table.diff(load.load_id), is_intact)) is not None:
            self.check_diff(shown, load.before, load.after, is_exact="w" in self.table.names)

    def trusted(self, read: Callable, is_intact: bool) -> list | None:
        """What a reader returns, unless it says that this is not the truth."""
        try:
            rows = read()
        except REFUSED as refusal:
            assert not is_intact, f"law 7, the past is refused for no reason: {refusal}"
            return None
        warns = any(notice.startswith("WARNING") for notice in self.db.notices)
        assert not (warns and is_intact), f"law 7, a warning for no reason: {self.db.notices}"
        return None if warns else rows
