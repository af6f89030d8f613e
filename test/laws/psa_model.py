"""What a PSA must hold: each key's timeline is all that was accepted, in whatever order it came."""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple

from .choices import Model
from .events import KEYS, UNREADABLE, Event, Options

DELETED = "deleted"


class Record(NamedTuple):
    """An event as it was meant, and as it is sent. Its seq is unique among its key's."""

    meant: Event
    sent: Event

    @property
    def flaw(self) -> str | None:
        return self.sent.flaw(needs_v=False)

    @property
    def shown(self) -> tuple:
        """The key and seq of its reject."""
        return self.sent.converted()[:2]


class PsaModel(Model):
    def __init__(self, options: Options) -> None:
        self.options = options
        self.timeline: dict[tuple[int, int], object] = {}  # By key and time.
        self.open: set[Record] = set()
        self.disturbed: set[int] = set()  # Keys whose records came out of order, so that a repeat may be stored.
        self.unknown: set[int] = set()    # Keys for which that was no retry, so that the current value may be old.
        self.erased: set[int] = set()
        self.has_w = True

    def content(self, event: Event) -> object:
        return DELETED if event.deletes else (event.v, event.w if self.has_w else None)

    def contents(self, key: int) -> list:
        return [content for (other, _), content in sorted(self.timeline.items()) if other == key]

    def changes(self, key: int) -> list:
        """The contents of the records that an undisturbed key has."""
        changes = [content for content, _ in groupby(self.contents(key))]
        return changes[1:] if self.options.mode == "full" and changes[:1] == [DELETED] else changes

    def current(self) -> dict:
        latest = {key: content for (key, _), content in sorted(self.timeline.items())}
        return {key: content for key, content in latest.items() if content != DELETED and key not in self.unknown}

    def is_late(self, key: int, time: int) -> bool:
        return (key, time) not in self.timeline and any(k == key and t > time for k, t in self.timeline)

    def note(self, key: int, time: int, content: object) -> None:
        if self.is_late(key, time):
            self.disturbed.add(key)
            self.unknown.add(key)
        elif (key, time) not in self.timeline:
            self.unknown.discard(key)
        self.timeline[key, time] = content

    def load_delta(self, records: list[Record]) -> None:
        if not self.options.order:
            self.close_resent(records)
        for record in sorted(records, key=lambda record: record.meant.seq):
            if record.flaw:
                self.open.add(record)
            else:
                self.note(record.meant.id, record.meant.seq, self.content(record.meant))

    def load_snapshot(self, records: list[Record], time: int, is_replay: bool) -> None:
        is_whole = all(record.sent.id != UNREADABLE for record in records)
        self.close_superseded(is_whole and not is_replay)
        for record in records:
            if record.flaw:
                self.open.add(record)
            elif not is_replay:
                self.note(record.meant.id, time, self.content(record.meant))
        if is_replay:  # It may bring an erased key back, or lack one that a retry of its keyless row has stored.
            self.unknown |= self.erased
            self.unknown |= self.disturbed & {record.meant.id for record in records if not record.sent.has_key}
        elif is_whole:
            for key in set(KEYS) - {record.sent.id for record in records}:
                self.note(key, time, DELETED)

    def waiting(self) -> list[Record]:
        return sorted(self.open, key=str)

    def close_resent(self, records: list[Record]) -> None:
        """Without positions, the key's next record may be taken for the rejected one, mended."""
        keys = {record.sent.id for record in records if record.sent.has_key}
        self.open -= {record for record in self.waiting() if record.sent.id in keys and self.either("resent", record)}

    def close_superseded(self, is_new_and_whole: bool) -> None:
        """A snapshot speaks for every key, so it may settle any older reject."""
        self.open -= {record for record in self.waiting()
                      if (record.sent.id == UNREADABLE and is_new_and_whole) or self.either("superseded", record)}

    def correct(self, record: Record) -> None:
        twins = {other for other in self.open if other.meant == record.meant and other.shown == record.shown}
        self.open = self.open - twins | {Record(record.meant, record.meant)}

    def retry(self) -> None:
        for record in self.waiting():
            if not record.flaw:
                self.open.remove(record)
                self.disturbed.add(record.meant.id)
                self.timeline[record.meant.id, record.meant.seq] = self.content(record.meant)

    def erase(self, key: int) -> None:
        self.timeline = {place: content for place, content in self.timeline.items() if place[0] != key}
        self.open = {record for record in self.open if record.sent.id != key}
        if self.options.mode == "full":
            self.erased.add(key)
            self.disturbed.add(key)
            self.unknown.add(key)

    def drop_w(self) -> None:
        self.has_w = False
        self.disturbed |= {key for key, _ in self.timeline}
        self.timeline = {place: content if content == DELETED else (content[0], None)
                         for place, content in self.timeline.items()}
