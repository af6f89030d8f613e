"""What loads and retries leave in a keyed table."""

from __future__ import annotations

from typing import NamedTuple

from .choices import Model
from .events import UNREADABLE, Event, Options


class Head(NamedTuple):
    """What is known of a key: its row, or else its delete. Arrivals count loads."""

    row: Event | None
    seq: int | None
    arrival: int
    is_absent: bool = False        # Deleted for absence or by delete_source, and so at no position.
    deleted: Event | None = None   # The row whose position a flagged delete shares.
    flagged: Head | None = None    # The latest flagged delete before it, which counts again after an absence.
    written_at: int = 0            # Tells apart the deletes that two retries of one reject leave.
    absent_at: int = 0             # When the key was last deleted for absence.

    def followed_by(self, new: Head) -> Head:
        is_flagged = not self.row and not self.is_absent
        return new._replace(flagged=self._replace(flagged=None) if is_flagged else self.flagged,
                            absent_at=max(self.absent_at, new.absent_at))


class Offer(NamedTuple):
    """An event of a load. It keeps its arrival and number as a reject."""

    event: Event
    arrival: int
    number: int
    reason: str | None = None


def position(seq: int | None) -> int:
    return -1 if seq is None else seq


class KeyedModel(Model):
    def __init__(self, options: Options, rows: list[Event]) -> None:
        self.options = options
        self.heads = {row.id: Head(row, row.seq, 0) for row in rows}
        self.rejects: dict[tuple, Offer] = {}
        self.open: set[tuple] = set()
        self.parents = {1}
        self.clock = 0
        self.stale_counts = range(0)

    def rows(self) -> dict:
        return {key: head.row for key, head in self.heads.items() if head.row}

    def open_rejects(self) -> list[Offer]:
        return [self.rejects[name] for name in sorted(self.open)]

    def view(self) -> tuple:
        """As a set, since the contract does not say whether copies of a bad row are one reject."""
        return self.rows(), {(self.options.stored(offer.event).converted(), offer.reason)
                             for offer in self.open_rejects()}

    def load(self, events: list[Event], is_full: bool = False, is_forced: bool = False,
             gone: frozenset = frozenset()) -> None:
        """Of the keys in delete_source, gone has those that the source lacks."""
        self.clock += 1
        offers = [Offer(event, self.clock, number) for number, event in enumerate(events)]
        self.count_stale([event for event in events if event.has_key and event.converts])
        self.close_overtaken(events)
        waiting = [] if is_full else [offer for offer in self.open_rejects() if offer.reason == "foreign_key"]
        # A reject that is newer than all that came, and still fails, may or may not hide what came.
        together = [offer for offer in waiting if any(event.id == offer.event.id for event in events)
                    and self.either("the reject joins the batch")]
        before = self.rows()
        accepted = self.offer_all(offers + together)
        self.remove(gone)
        # A key's rejects wait for the next load if this one has changed its row, or closed one of them.
        busy = {offer.event.id for offer in waiting if offer[1:3] not in self.open
                or before.get(offer.event.id) != self.rows().get(offer.event.id)}
        self.offer_all([offer for offer in waiting if offer not in together and offer.event.id not in busy])
        if is_full:
            self.remove_absent(events, accepted, is_forced or all(event.id != UNREADABLE for event in events))

    def retry(self) -> None:
        self.clock += 1
        self.offer_all(self.open_rejects())

    def count_stale(self, events: list[Event]) -> None:
        """Where a delete has no position of its own, what it holds back may or may not count."""
        certain = sum(map(self.is_behind, events))
        doubtful = sum(not self.is_behind(event) and (event.seq is None or bool(self.ordering_head(event.id).deleted))
                       for event in events if event.id in self.heads)
        self.stale_counts = range(certain, certain + doubtful + 1)

    def close_overtaken(self, events: list[Event]) -> None:
        for offer in self.open_rejects():
            brought = [event for event in events if event.has_key and event.id == offer.event.id]
            if brought and (self.options.order != "stored" or self.is_overtaken(offer, brought)):
                self.close(offer)

    def is_overtaken(self, offer: Offer, brought: list[Event]) -> bool:
        """An event that only lacks its parent is a good one, which no bad one hides."""
        bare_deletes = [event for event in brought if event.deletes and event.seq is None]
        if bare_deletes and (bare_deletes == brought or self.either("a delete with no position comes last")):
            return True
        own = position(offer.event.seq)
        if offer.reason == "foreign_key" and own != max(position(event.seq) for event in brought):
            brought = [event for event in brought if not event.flaw()]
        return any(position(event.seq) >= own for event in brought)

    def offer_all(self, offers: list[Offer]) -> list[Event]:
        """Returns the events that won."""
        for offer in offers:
            self.close(offer)
            if not offer.event.has_key:
                self.reject(offer, offer.event.flaw())
        keys = sorted({offer.event.id for offer in offers if offer.event.has_key})
        winners = [self.settle([offer for offer in offers if offer.event.id == key]) for key in keys]
        return [winner for winner in winners if winner]

    def settle(self, offers: list[Offer]) -> Event | None:
        """Decides among the events of one key."""
        if self.doubts_bare_delete(offers):
            return None
        ranks = self.ranks(offers)
        current = [offer for offer in offers if not self.is_stale(offer)]
        newest = max(ranks.values())
        # Where positions are not stored, nothing says whether an older event is stale.
        good = [offer for offer in current
                if not offer.event.flaw() and (self.options.order == "stored" or ranks[offer] == newest)]
        winning = max(map(ranks.get, good), default=None)
        for offer in offers:
            is_past_winner = offer in current and (winning is None or ranks[offer] > winning)
            is_newest = offer in current and ranks[offer] == newest
            if offer.event.flaw() and (is_newest or self.stays_open(offer, is_past_winner)):
                self.reject(offer, offer.event.flaw())
        if winning not in (None, newest):
            self.are_duplicates([offer for offer in current if ranks[offer] == newest])
        rivals = [offer for offer in current if ranks[offer] == (winning or newest)]
        if self.are_duplicates(rivals, is_open=winning in (newest, None)) or not good:
            return None
        return self.apply(next(offer for offer in rivals if offer in good))

    def doubts_bare_delete(self, offers: list[Offer]) -> bool:
        """A delete with no position may be a replay, like the stale or bad events that are all it came with."""
        others = [offer for offer in offers if not offer.event.deletes or offer.event.seq is not None]
        bad = [offer for offer in others if not self.is_stale(offer)]
        if (len(others) in (0, len(offers)) or not all(offer.event.flaw() for offer in bad)
                or not self.either("a delete with no position is in doubt", others[0].event.id)):
            return False
        self.settle(others)
        for offer in offers:
            if offer not in others or (offer in bad and offer.event.converts and self.either("it is a rival", offer)):
                self.reject(offer, "duplicate_key")
        arrival = max(offer.arrival for offer in offers if offer not in others)
        for offer in bad:
            if offer.arrival < arrival and self.either("the delete supersedes an earlier bad event", offer):
                self.close(offer)
        return True

    def ranks(self, offers: list[Offer]) -> dict[Offer, tuple]:
        """A delete with no position is the least, or else nothing settles it against the winner, or against
        the newest if only that can win."""
        ranks = {offer: self.rank(offer) for offer in offers}
        newest_good = max((ranks[offer] for offer in offers if not offer.event.flaw()), default=None)
        for offer in offers:
            if offer.event.deletes and offer.event.seq is None:
                has_winner = self.options.order == "stored" and ranks[offer] < newest_good
                rival = newest_good if has_winner else max(ranks.values())
                if ranks[offer] < rival and self.either("a delete with no position is a rival"):
                    ranks[offer] = rival
        return ranks

    def stays_open(self, offer: Offer, is_past_winner: bool) -> bool:
        """A bad event behind a newer one is closed, unless it was open already or its place is in doubt."""
        if not offer.event.converts and offer.event.seq is None:
            return self.either("a NULL position may be an unreadable one")
        return is_past_winner and offer.arrival < self.clock and self.either("an old reject stays")

    def are_duplicates(self, rivals: list[Offer], is_open: bool = True) -> bool:
        """Rejects the events of one position if they differ."""
        if len({offer.event for offer in rivals}) < 2 or all(offer.event.deletes for offer in rivals):
            return False
        good = {offer.event for offer in rivals if not offer.event.flaw()}
        converting = [offer for offer in rivals if offer.event.converts]
        if len(good) < 2 and not self.either("a bad event is a rival", len(converting) == len(rivals), len(good)):
            return False
        if is_open or self.either("duplicates behind a bad event are open"):
            for offer in converting:
                self.reject(offer, "duplicate_key")
        return True

    def tracked(self, event: Event) -> Event:
        return event._replace(w=None) if self.options.untracked else event

    def rank(self, offer: Offer) -> tuple:
        seq = position(offer.event.seq) if self.options.order else 0
        if self.options.order == "unstored" and offer.arrival < self.clock and self.either("a retry has no position"):
            seq = 0
        return (seq, offer.arrival) if self.options.order == "stored" else (offer.arrival, seq)

    def ordering_head(self, key: object) -> Head | None:
        head = self.heads.get(key)
        return head.flagged or head if head and head.is_absent else head

    def set_next(self, key: object, new: Head) -> None:
        self.heads[key] = self.heads[key].followed_by(new) if key in self.heads else new

    def is_behind(self, event: Event) -> bool:
        """Whether the stored order_by says that the event is older than what is known of its key."""
        head = self.ordering_head(event.id)
        if self.options.order != "stored" or not head or (event.deletes and event.seq is None):
            return False
        return position(event.seq) < position(head.seq)

    def is_stale(self, offer: Offer) -> bool:
        event, head = offer.event, self.ordering_head(offer.event.id)
        if not head or self.is_behind(event):
            return bool(head)
        if not head.row and offer.arrival < self.heads[event.id].absent_at:
            return True
        is_ordered = self.options.order == "stored" and not head.is_absent
        # A delete that has no position, and found no row, is ordered by its arrival alone.
        is_placed = head.row or head.seq is not None or offer.arrival >= head.arrival
        if is_ordered and is_placed and position(event.seq) > position(head.seq):
            return False
        if offer.arrival == self.clock:
            return is_ordered and self.is_replay_of_deleted(event, head)
        if offer.arrival == head.arrival:
            return self.either("a retry yields to its own load", event.id)
        return offer.arrival < head.arrival

    def is_replay_of_deleted(self, event: Event, head: Head) -> bool:
        if not head.deleted or head.deleted.seq is None or event.deletes:
            return False
        return self.tracked(event) == self.tracked(head.deleted) or self.either("a delete keeps its position")

    def apply(self, offer: Offer) -> Event | None:
        event, head = offer.event, self.heads.get(offer.event.id)
        old, new = head and head.row, self.options.stored(event)
        if event.deletes:
            self.delete(offer, self.ordering_head(event.id))
        elif event.parent is not None and event.parent not in self.parents:
            return self.reject(offer, "foreign_key")
        elif not old or self.tracked(old) != self.tracked(new):
            self.set_next(event.id, Head(new, new.seq, offer.arrival))
        return event

    def delete(self, offer: Offer, head: Head | None) -> None:
        seq = self.options.stored(offer.event).seq
        if head and seq is None and self.options.order == "stored":
            new = Head(None, head.seq, offer.arrival, deleted=head.row or head.deleted)
        else:
            new = Head(None, seq, offer.arrival)
        is_repeat = head and not head.row and not head.is_absent and head.seq == new.seq
        if not is_repeat or self.either("a repeated delete arrives anew"):
            self.set_next(offer.event.id, new._replace(written_at=self.clock))

    def remove(self, keys: frozenset | set) -> None:
        """Deletes keys that the source no longer has."""
        for key in keys & self.rows().keys():
            self.set_next(key, Head(None, None, self.clock, is_absent=True, absent_at=self.clock))
        for offer in self.open_rejects():
            if offer.event.has_key and offer.event.id in keys:
                self.close(offer)

    def remove_absent(self, events: list[Event], accepted: list[Event], is_whole: bool) -> None:
        brought = {event.id for event in events if event.has_key}
        scopes = self.scopes(events, accepted)
        for key, row in self.rows().items() if is_whole else ():
            is_spared = key is None and any(event.id is None for event in events) and self.either("NULL is brought")
            if key not in brought and row.scope in scopes and not is_spared:
                self.remove({key})
        for offer in self.open_rejects():
            is_omitted = offer.arrival < self.clock and offer.event.id not in brought and offer.event.scope in scopes
            if is_omitted and (is_whole or self.either("an extract with an unreadable key omits", offer.event.has_key)):
                self.close(offer)

    def scopes(self, events: list[Event], accepted: list[Event]) -> set:
        if not self.options.scoped:
            return {None}
        certain = {event.scope for event in accepted if not event.deletes}
        doubtful = sorted({event.scope for event in events if event.has_key and event.converts} - certain)
        return certain | {scope for scope in doubtful if self.either("an event set aside is in scope", scope)}

    def reject(self, offer: Offer, reason: str) -> None:
        self.rejects[offer[1:3]] = offer._replace(reason=reason)
        self.open.add(offer[1:3])

    def close(self, offer: Offer) -> None:
        self.open.discard(offer[1:3])

    def correct(self, shown: Event, **values: object) -> None:
        """Updates the open rejects whose columns are as shown."""
        for offer in self.open_rejects():
            if self.options.stored(offer.event).converted() == shown:
                self.rejects[offer[1:3]] = offer._replace(event=offer.event._replace(**values))
