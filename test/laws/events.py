"""Source rows, and the options that give them their meaning."""

from typing import NamedTuple

# A value that does not convert.
UNREADABLE = "?"
KEYS = (0, 1, 2)


class Event(NamedTuple):
    """The fields are roles: DDL changes the columns' names."""

    id: int | str | None
    seq: int | None = None
    v: int | str | None = None  # Has a CHECK, and in a keyed table is NOT NULL.
    w: int | None = None        # May be untracked, or dropped.
    parent: int | None = None
    scope: int | None = None
    deletes: bool = False

    @property
    def has_key(self) -> bool:
        return isinstance(self.id, int)

    @property
    def converts(self) -> bool:
        return UNREADABLE not in self

    def flaw(self, needs_v: bool = True) -> str | None:
        """The reject_reason of an event that is bad by itself."""
        if not self.converts:
            return "conversion"
        if self.id is None or (needs_v and self.v is None and not self.deletes):
            return "existence"
        return "check" if (self.v or 0) < 0 else None

    def converted(self) -> "Event":
        """As the columns of a reject show it."""
        return Event(*(None if value == UNREADABLE else value for value in self))


class Options(NamedTuple):
    is_psa: bool = False
    mode: str = "incremental"
    order: str | None = None       # "stored" or "unstored"; for a PSA, "stored" or "timestamps".
    source_type: str = "int"       # Or "numeric" or "text", which can hold what does not convert.
    key_type: str = "int"
    delete_flag: bool = False
    delete_source: bool = False
    consumed: bool = False
    staging: bool = False          # The source is t_staging.
    watermark: bool = False
    scoped: bool = False
    untracked: bool = False
    foreign_key: bool = False
    thresholds: bool = False
    followed: bool = False         # A derived table reads it.
    checked: bool = False          # A check stops each load that writes v = 2.
    partitioned: bool = False
    nullable_key: bool = False
    retentions: frozenset[str] = frozenset()  # Of "history", "reject" and "tombstone": those that are 0.
    feed: str | None = None        # How a change feed is spelt: "marker", or else its payload_format.
    operations: bool = False

    @property
    def has_envelope(self) -> bool:
        return self.feed in ("wal2json", "debezium")

    @property
    def stores_seq(self) -> bool:
        return self.is_psa or self.order == "stored" or (self.watermark and not self.order)

    def fit(self, event: Event) -> Event:
        """The nearest event that this source can hold. Drawing events apart from options lets both shrink."""
        if event.id == UNREADABLE and (self.source_type == "int" or self.key_type == "text"):
            event = event._replace(id=None)
        if event.v == UNREADABLE and self.source_type == "int":
            event = event._replace(v=-1)
        if event.deletes and not self.delete_flag:
            event = event._replace(deletes=False, v=1)
        if event.seq is None and (self.watermark or not event.has_key):
            event = event._replace(seq=1)
        return event._replace(seq=event.seq if self.order or self.stores_seq else None,
                              parent=event.parent if self.foreign_key else None,
                              scope=int(event.id == KEYS[-1]) if self.scoped else None)

    def stored(self, event: Event) -> Event:
        return event if self.stores_seq else event._replace(seq=None)
