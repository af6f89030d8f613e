"""What a change feed leaves. The model replays it one event at a time, and so knows nothing of batches.

It follows the source's own rows, bad values and all. The target has each key's latest good version.
"""

from __future__ import annotations

from itertools import groupby
from typing import Callable, Iterable, NamedTuple

from .choices import Model
from .events import KEYS, UNREADABLE, Event, Options
from .messages import ABSENT, COLUMNS, DEFAULTS, MARKED, Message

DELETED = "deleted"
NEVER_SEEN = "never seen"


class Cell(NamedTuple):
    """A column of a version."""

    value: int | str | None
    path: tuple[int, ...] = ()  # The rejects that it has come through, by seq. Correcting one of them corrects it.
    doubts: frozenset = frozenset()  # Those of them that carried it, and whose operation is unknown.
    is_doubtful_default: bool = False  # Only such an event has given it its default, which is no value to keep.

    def taken_over(self) -> Cell:
        """The reject of a key change has its own copy of each value that could be read."""
        return self if self.doubts or self.value == UNREADABLE else Cell(self.value)


class Version(NamedTuple):
    message: Message
    v: Cell
    w: Cell

    @property
    def content(self) -> tuple:
        return self.v.value, self.w.value

    def with_cells(self, change: Callable[[str, Cell], Cell]) -> Version:
        return self._replace(**{role: change(role, getattr(self, role)) for role in COLUMNS})


class FeedModel(Model):
    def __init__(self, options: Options) -> None:
        self.options = options
        self.source: dict[int, Version] = {}
        self.accepted: dict[tuple[int, int], object] = {}  # Content, by key and seq.
        self.rejected: dict[int, Version] = {}             # By seq.
        self.received: dict[int, Message] = {}             # Those that can be delivered again, by seq.
        self.batch: list[Message] = []
        self.retried: set[int] = set()                     # Keys that a PSA has had a record of out of order.

    def latest(self) -> dict[int, tuple[int, object]]:
        """The seq and content of each key's last accepted event."""
        return {key: (seq, content) for (key, seq), content in sorted(self.accepted.items())}

    def rows(self) -> dict[int, Event]:
        return {key: Event(key, seq, *content) for key, (seq, content) in self.latest().items() if content != DELETED}

    def changes(self, key: int) -> list:
        return without_repeats([content for (other, _), content in sorted(self.accepted.items()) if other == key])

    def needed_rejects(self) -> set[int]:
        """In a keyed table, a reject may have been closed by a later one, unless it has an old key to delete."""
        latest = {version.message.seq for version in self.source.values()}
        return {seq for seq, version in self.rejected.items()
                if self.options.is_psa or seq in latest or not version.message.has_key
                or (version.message.changes_key and (version.message.old_id, seq) not in self.accepted)}

    def keep_rejects(self, seqs: set[int]) -> None:
        self.rejected = {seq: version for seq, version in self.rejected.items() if seq in seqs}

    def load(self, messages: list[Message]) -> None:
        self.batch = sorted(set(messages), key=lambda message: message.seq)
        for message in self.batch:
            if message.seq in self.received:
                self.retry(message.seq)
            else:
                self.received[message.seq] = message
                self.receive(message)
        self.end_long_chain()

    def end_long_chain(self) -> None:
        changes = [version.message for version in self.rejected.values() if version.message.changes_key]
        if len(changes) > 4 and self.either("so many rejected key changes lose their old keys"):
            for message in changes:
                self.accept(message.old_id, message.seq, DELETED)

    def receive(self, message: Message) -> None:
        if message.operation == "truncate":
            self.truncate(message.seq)
        elif message.operation == "delete" and message.has_key:
            self.delete(message.id, message.seq)
        elif message.operation != "skip":
            self.upsert(message)

    def truncate(self, seq: int) -> None:
        for key in KEYS:
            self.delete(key, seq)

    def delete(self, key: int, seq: int) -> None:
        self.source.pop(key, None)
        self.accept(key, seq, DELETED)

    def upsert(self, message: Message) -> None:
        old = self.source.get(message.old_id) if message.changes_key else None
        own = self.source.get(message.id)
        if message.changes_key:
            self.leave_old_key(message)
        if old and self.options.feed == "debezium":  # The row is deleted as it is, and no correction follows it.
            old = old.with_cells(lambda role, cell: cell._replace(path=()))
        version = Version(message, *(self.fold(message, role, old, own) for role in COLUMNS))
        if message.has_key:
            self.source[message.id] = version
        self.rejected[message.seq] = version
        self.retry(message.seq)

    def leave_old_key(self, message: Message) -> None:
        """Debezium's delete is an event of its own. Without stored positions, a delete could not be put back
        among the old key's later events and key changes of the same load."""
        is_busy = any(message.old_id in (other.id, other.old_id) for other in self.batch
                      if other.seq > message.seq or (other.seq < message.seq and other.changes_key))
        if self.options.feed == "debezium" or (self.options.order == "unstored" and is_busy
                                               and self.either("the old key goes at once", message.seq)):
            self.delete(message.old_id, message.seq)
        self.source.pop(message.old_id, None)

    def fold(self, message: Message, role: str, old: Version | None, own: Version | None) -> Cell:
        """What the old key of a key change cannot supply, a row that already has the new key may."""
        value = getattr(message, role)
        doubts = frozenset({message.seq} if message.operation == "unknown" else ())
        earlier = getattr(own or old, role) if own or old else None
        is_taken_over = old and getattr(old, role).value != NEVER_SEEN
        if is_taken_over:
            earlier = getattr(old, role).taken_over()
        # Nothing says that what an invalid payload lacks did not change.
        if value not in (MARKED, ABSENT) or (doubts and self.options.feed == "wal2json"):
            return Cell(UNREADABLE if value == MARKED else value, (message.seq,), doubts)
        path = (*earlier.path, message.seq) if earlier else (message.seq,)
        if value == ABSENT and (not earlier or earlier.is_doubtful_default):
            return Cell(DEFAULTS[role], path, doubts, is_doubtful_default=bool(doubts))
        if not earlier:
            return Cell(NEVER_SEEN, path)
        return Cell(earlier.value, path, earlier.doubts | doubts if is_taken_over else earlier.doubts)

    def is_good(self, version: Version) -> bool:
        v, w = version.content
        return (version.message.has_key and version.message.operation == "upsert"
                and not version.v.doubts | version.w.doubts and not {v, w} & {UNREADABLE, NEVER_SEEN}
                and (self.options.is_psa if v is None else v >= 0))

    def retry(self, seq: int) -> None:
        version = self.rejected.get(seq)
        if not version or not self.is_good(version):
            return
        self.close(version.message)
        self.rewrite(lambda role, cell: cell._replace(path=after(seq, cell.path)) if seq in cell.path else cell)
        self.accept(version.message.id, seq, version.content)

    def retry_all(self) -> None:
        for seq in sorted(self.rejected):
            self.retry(seq)
        self.end_long_chain()

    def accept(self, key: int, seq: int, content: object) -> None:
        if seq < self.latest().get(key, (0,))[0]:
            self.retried.add(key)
        self.accepted[key, seq] = content
        for version in () if self.options.is_psa else list(self.rejected.values()):
            if version.message.id == key and version.message.seq < seq:
                self.close(version.message)

    def close(self, message: Message) -> None:
        """The old key of a key change goes with its reject, whether that is accepted or overtaken."""
        if self.rejected.pop(message.seq, None) and message.changes_key:
            self.accept(message.old_id, message.seq, DELETED)

    def rewrite(self, change: Callable[[str, Cell], Cell]) -> None:
        self.source = {key: version.with_cells(change) for key, version in self.source.items()}
        self.rejected = {seq: version.with_cells(change) for seq, version in self.rejected.items()}

    def correct(self, seq: int, column: str, value: int) -> None:
        """The source would send the event as it was, so it is not delivered again. Nor is a rejected key change
        after it, which has the old value in its reject and would find the new one."""
        def corrected(role: str, cell: Cell) -> Cell:
            if role != column or seq not in cell.path:
                return cell
            return Cell(value, (seq, *after(seq, cell.path)), frozenset(after(seq, cell.doubts)) | doubts)

        doubts = {seq} if self.rejected[seq].message.operation == "unknown" else set()
        self.rewrite(corrected)
        self.received = {other: message for other, message in self.received.items()
                         if other != seq and not (other > seq and other in self.rejected and message.changes_key)}

    def map_unknown_operation(self) -> None:
        def as_upsert(message: Message) -> Message:
            return message._replace(operation="upsert") if message.operation == "unknown" else message

        self.rewrite(lambda role, cell: Cell(cell.value, cell.path))
        self.rejected = {seq: version._replace(message=as_upsert(version.message))
                         for seq, version in self.rejected.items()}
        self.received = {seq: message for seq, message in self.received.items() if message.operation != "unknown"}

    def resync(self, rows: list[Event]) -> None:
        self.source, self.accepted, self.rejected = {}, {}, {}
        self.load([Message("upsert", row.id, row.v, row.w, seq=row.seq) for row in rows])
        self.received = {}

    def purge(self) -> None:
        if "tombstone" in self.options.retentions:  # Nothing would hold back an event from before a delete.
            self.received = {}


def after(seq: int, path: Iterable[int]) -> tuple[int, ...]:
    return tuple(later for later in path if later > seq)


def without_repeats(contents: list) -> list:
    """Whether the delete of a key that a PSA never had is a record depends on what sort of event it was."""
    return [content for content, _ in groupby([DELETED, *contents])][1:]
