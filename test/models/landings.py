"""The shapes of landing table that a PSA accepts: what each supplies, and so what must be derived."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Any, Callable

from .psa import Record, attributes

START = datetime(2020, 1, 1, tzinfo=timezone.utc)


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    value: Callable[[Record], Any]


@dataclass
class Landing:
    supplied: list[Column]
    options: dict[str, Any] = field(default_factory=dict)
    compared: Callable[[Record], object] = attributes
    indicator_name: str = "change_data_indicator"
    recognises_replays: bool = True

    @property
    def stored_as_they_came(self) -> list[Column]:
        return [Column("id", "int", lambda record: record.id), Column("colour", "text", lambda record: record.colour),
                Column("size", "int", lambda record: record.size), *self.supplied]


def spelt_indicator(record: Record) -> str:
    spellings = "Dd" if record.indicator == "D" else "CIUcur"
    return spellings[record.position % len(spellings)]


def own_second(record: Record) -> datetime:
    return START + timedelta(seconds=record.position)


TIMESTAMP = Column("inscription_timestamp", "timestamptz", own_second)
SOURCE_TIMESTAMP = Column("source_timestamp", "timestamptz", own_second)
LSN = Column("lsn", "bigint", lambda record: record.position)
# Records share timestamps and ids start again with each, so neither orders a key alone.
SHARED_TIMESTAMP = Column("inscription_timestamp", "timestamptz",
                          lambda record: START + timedelta(seconds=record.position // 16))
RECORD_ID = Column("inscription_record_id", "int", lambda record: record.position % 16)
COLOUR_CHECKSUM = Column("checksum", "bytea", lambda record: repr(record.colour).encode())
PATCHY_CHECKSUM = Column("checksum", "text", lambda record: repr(attributes(record)) if record.position % 3 else None)

LANDINGS = {
    "positions": Landing([SHARED_TIMESTAMP, RECORD_ID]),
    "checksum-of-one-attribute": Landing([SHARED_TIMESTAMP, RECORD_ID, COLOUR_CHECKSUM],
                                         compared=lambda record: record.colour),
    "checksum-with-nulls": Landing([SHARED_TIMESTAMP, RECORD_ID, PATCHY_CHECKSUM]),
    "timestamps": Landing([TIMESTAMP]),
    "shared-timestamps-and-order": Landing([SHARED_TIMESTAMP, LSN], {"order_by": ["lsn"]}),
    "order": Landing([LSN], {"order_by": ["lsn"], "delete_flag": "op"}, indicator_name="op"),
    "consumed": Landing([SOURCE_TIMESTAMP], {"consume_source": True}, recognises_replays=False),
}

SNAPSHOT_LANDINGS = {
    "bare": Landing([]),
    "checksum-of-one-attribute": Landing([COLOUR_CHECKSUM], compared=lambda record: record.colour),
}
