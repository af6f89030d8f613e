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


def is_whole(snapshot: list[Record]) -> bool:
    return all(record.sent.id != UNREADABLE for record in snapshot)


def lacking(snapshot: list[Record]) -> set[int]:
    """The keys that it says are gone."""
    return set(KEYS) - {record.sent.id for record in snapshot} if is_whole(snapshot) else set()


class PsaModel(Model):
    def __init__(self, options: Options) -> None:
        self.options = options
        self.timeline: dict[tuple[int, int], object] = {}  # By key and time.
        self.open: set[Record] = set()
        self.disturbed: set[int] = set()  # Keys whose records came out of order, so that a repeat may be stored.
        self.unknown: set[int] = set()    # Keys for which that was no retry, so that the current value may be old.
        self.revivable: set[int] = set()  # Keys that a replayed snapshot may bring back.
        self.came_late: set[Event] = set()  # Rejects that were out of order already when they arrived.
        self.oldest_of_snapshot = 0       # The least timestamp in the latest new one.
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
            if not record.flaw:
                self.note(record.meant.id, record.meant.seq, self.content(record.meant))
            elif self.options.consumed or Record(record.meant, record.meant) not in self.open:
                self.open.add(record)  # A rerun adds none beside its reject, even if that has been corrected.
                if self.is_late(record.meant.id, record.meant.seq):
                    self.came_late.add(record.meant)

    def load_snapshot(self, records: list[Record], time: int) -> None:
        self.close_superseded(is_whole(records))
        self.open.update(record for record in records if record.flaw)
        good = [record.meant for record in records if not record.flaw]
        for event in good:
            self.note(event.id, time, self.content(event))
        for key in lacking(records):
            self.note(key, time, DELETED)
        self.oldest_of_snapshot = min((event.seq for event in good), default=0)

    def replay_snapshot(self, records: list[Record]) -> None:
        time = max(record.meant.seq for record in records)
        is_old = any(later > time for _, later in self.timeline)
        self.close_superseded(False)
        self.open.update(record for record in records if record.flaw and (
            record.sent.has_key or not is_old or not self.either("a reject without a key is closed from the start")))
        # It may lack a key that a retry of its keyless row has stored.
        keyless = {record.meant.id for record in records if not record.sent.has_key}
        self.unknown |= self.disturbed & keyless
        if is_old and not self.shows_age(records, time) and self.either("the newest rows have vanished"):
            # Taken for the present, it also brings back the key that its keyless row is corrected to.
            self.lose_track(keyless | {key for key in lacking(records) if self.contents(key)[-1:] != [DELETED]})
        self.unknown |= self.revivable

    def shows_age(self, records: list[Record], time: int) -> bool:
        """Whether a snapshot is wholly older than the last, or has a key that has been recorded since."""
        def has_changed(key: int) -> bool:
            return len({content for (other, at), content in self.timeline.items() if other == key and at >= time}) > 1

        keys = {record.sent.id for record in records if not record.flaw} - self.disturbed
        return time < self.oldest_of_snapshot or any(map(has_changed, keys))

    def lose_track(self, keys: set[int]) -> None:
        self.revivable |= keys
        self.disturbed |= keys
        self.unknown |= keys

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
                if record.meant in self.came_late:
                    self.unknown.add(record.meant.id)
                self.timeline[record.meant.id, record.meant.seq] = self.content(record.meant)

    def erase(self, key: int) -> None:
        self.timeline = {place: content for place, content in self.timeline.items() if place[0] != key}
        self.open = {record for record in self.open if record.sent.id != key}
        if self.options.mode == "full":
            self.lose_track({key})

    def drop_w(self) -> None:
        self.has_w = False
        self.disturbed |= {key for key, _ in self.timeline}
        self.timeline = {place: content if content == DELETED else (content[0], None)
                         for place, content in self.timeline.items()}
