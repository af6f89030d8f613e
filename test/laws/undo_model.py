"""A keyed table with its past: undo, and the things that take the past away."""

from __future__ import annotations

from typing import Callable, NamedTuple

from .events import Event, Options
from .keyed_model import Head, KeyedModel


class Change(NamedTuple):
    """What one load did."""

    heads: dict[object, tuple[Head | None, Head | None]]
    opened: frozenset
    closed: frozenset
    undoes: int | None = None  # An index.
    stands: bool = True       # False for an undone load, and for the undo.
    is_intact: bool = True    # False once its traces may be gone, so that undo may refuse.
    lost_rows: bool = False   # Rows that it wrote have left without history, so that undo must refuse.


def row_of(head: Head | None) -> Event | None:
    return head and head.row


def lies_under(old: Head | None, new: Head | None) -> bool:
    """A flagged delete stays remembered under a later row, and so can expire there."""
    return bool(old and not old.row and not old.is_absent and row_of(new))


class UndoModel(KeyedModel):
    def __init__(self, options: Options, rows: list[Event]) -> None:
        super().__init__(options, rows)
        self.changes: list[Change] = []

    def record(self, step: Callable[[UndoModel], None]) -> None:
        heads, was_open = dict(self.heads), frozenset(self.open)
        step(self)
        pairs = {key: (heads.get(key), self.heads.get(key)) for key in heads | self.heads}
        self.changes.append(Change({key: pair for key, pair in pairs.items() if pair[0] != pair[1]},
                                   frozenset(self.open - was_open), was_open - self.open))

    def must_undo(self, index: int) -> bool:
        change, later = self.changes[index], self.changes[index + 1:]
        is_untouched = not any(other.heads.keys() & change.heads.keys() for other in later if other.stands)
        is_plain = change.stands and change.undoes is None and all(other.is_intact for other in later)
        return change.is_intact and (not later or (is_plain and is_untouched))

    def is_latest(self, index: int) -> bool:
        """Whether the later loads cancel out, each with an undo of it."""
        later = list(range(index + 1, len(self.changes)))
        while later:
            undone = self.changes[later.pop()].undoes
            if undone not in later:
                return False
            later.remove(undone)
        return True

    def may_undo(self, index: int) -> bool:
        change = self.changes[index]
        return not change.lost_rows and all(row_of(self.heads.get(key)) == row_of(new)
                                            for key, (old, new) in change.heads.items() if row_of(old) != row_of(new))

    def undo(self, index: int) -> None:
        self.record(lambda model: model.reverse(index))
        undone = self.changes[index]
        self.changes[index] = undone._replace(stands=False)
        self.changes[-1] = self.changes[-1]._replace(undoes=index, stands=not undone.stands)

    def reverse(self, index: int) -> None:
        self.clock += 1
        change, later = self.changes[index], self.changes[index + 1:]
        keys = {key for key, (old, new) in change.heads.items() if row_of(old) != row_of(new)}
        for key, (old, new) in change.heads.items():
            if key in keys or self.heads.get(key) == new:
                self.set_head(key, old)
            elif new and key in self.heads:
                self.forget_delete(key, old, new)
                self.skip_in_later_changes(index, key)
            elif not new and not old.is_absent and key in self.heads:
                self.remember_delete(key, old)
                self.skip_in_later_changes(index, key)
        is_latest = self.is_latest(index)
        if later and (change.undoes is not None or not change.stands):
            is_latest = self.either("later undos and redos cancel out")
        self.open -= change.opened
        for name in sorted(change.closed & self.rejects.keys()):
            # A reject without a key is not that of a row whose key is NULL.
            if (is_latest or self.rejects[name].event.id in keys - {None}) and not self.is_void(name, index):
                self.open.add(name)

    def forget_delete(self, key: object, old: Head | None, delete: Head) -> None:
        """A delete that found no row is undone, though the key has had a row since."""
        head = self.heads[key]
        if head.flagged == delete._replace(flagged=None):
            self.heads[key] = head._replace(flagged=old and old.followed_by(head).flagged)

    def remember_delete(self, key: object, delete: Head) -> None:
        """Likewise it is redone, and counts once the row has gone for absence."""
        head = self.heads[key]
        self.heads[key] = head._replace(flagged=head.flagged or delete._replace(flagged=None))

    def skip_in_later_changes(self, index: int, key: object) -> None:
        """Undoing the load that brought the row then leaves that delete as it now is."""
        old, delete = self.changes[index].heads[key]
        for later, change in enumerate(self.changes[index + 1:], index + 1):
            if key in change.heads and change.heads[key][0] == delete:
                self.changes[later] = change._replace(heads={**change.heads, key: (old, change.heads[key][1])})

    def is_void(self, name: tuple, closer: int) -> bool:
        """The load that wrote a reject was undone while the reject was closed."""
        is_undone = any(name in change.opened and not change.stands for change in self.changes[:closer])
        return is_undone and closer < len(self.changes) - 1 and self.either("an undone load's reject is void")

    def set_head(self, key: object, head: Head | None) -> None:
        self.heads.pop(key, None)
        if head:
            self.heads[key] = head

    def blur_past(self) -> None:
        self.changes = [change._replace(is_intact=False) for change in self.changes]

    def purge(self) -> None:
        if self.options.retentions:
            self.blur_past()
        if "tombstone" in self.options.retentions:
            self.heads = {key: head._replace(flagged=None) for key, head in self.heads.items()
                          if head.row or (head.is_absent and self.either("an absence is remembered"))}
            self.changes = [change._replace(heads={key: (None if lies_under(old, new) else old, new)
                                                   for key, (old, new) in change.heads.items()})
                            for change in self.changes]

    def erase(self, key: int) -> None:
        self.heads.pop(key, None)
        self.rejects = {name: offer for name, offer in self.rejects.items() if offer.event.id != key}
        self.open &= self.rejects.keys()
        self.changes = [change._replace(heads={other: pair for other, pair in change.heads.items() if other != key})
                        for change in self.changes]
        self.blur_past()

    def lose_rows(self, keys: set) -> None:
        """TRUNCATE, or the drop of a partition."""
        lost = {key: self.heads.pop(key) for key in keys & self.rows().keys()}
        for key in lost:
            self.set_head(key, self.earlier_delete(key))
        self.blur_past()
        for index, change in enumerate(self.changes):
            if any(key in lost and new == lost[key] for key, (_, new) in change.heads.items()):
                self.changes[index] = change._replace(lost_rows=True)

    def earlier_delete(self, key: object) -> Head | None:
        """A delete from before the row that was lost may still be remembered."""
        heads = [new for change in self.changes for _, new in [change.heads.get(key, (None, None))] if new]
        return next((head for head in dict.fromkeys(heads)
                     if not head.row and self.either("a delete outlived the row", key, head)), None)

    def drop_w(self) -> None:
        def narrow(head: Head | None) -> Head | None:
            return head and head._replace(row=head.row and head.row._replace(w=None),
                                          deleted=head.deleted and head.deleted._replace(w=None))

        self.heads = {key: narrow(head) for key, head in self.heads.items()}
        self.rejects = {name: offer._replace(event=offer.event._replace(w=None))
                        for name, offer in self.rejects.items()}
        self.changes = [change._replace(heads={key: tuple(map(narrow, pair)) for key, pair in change.heads.items()})
                        for change in self.changes]
