"""The events of a change feed, and how each payload format spells them."""

from __future__ import annotations

import json
from typing import NamedTuple

# In place of a value: the event says that it did not change, or does not mention it.
MARKED, ABSENT = "(same)", "(absent)"
COLUMNS = ("v", "w")
DEFAULTS = {"v": None, "w": 7}


class Message(NamedTuple):
    """Its seq is unique in the feed."""

    operation: str  # "upsert", "delete", "truncate", "skip" or "unknown".
    id: int | str | None = None
    v: int | str | None = None
    w: int | str | None = None
    old_id: int | None = None
    seq: int = 0

    @property
    def has_key(self) -> bool:
        return isinstance(self.id, int)

    @property
    def changes_key(self) -> bool:
        return self.old_id not in (None, self.id)

    @property
    def is_partial(self) -> bool:
        return MARKED in self or ABSENT in self


class Names(NamedTuple):
    """What the columns are called by now. Those that DDL has added are always NULL."""

    id: str
    seq: str
    v: str
    w: str
    added: list[str]

    def row(self, message: Message) -> dict:
        return {self.id: message.id, self.v: message.v, self.w: message.w, **dict.fromkeys(self.added)}


def row_payloads(message: Message, names: Names, flag: str) -> list[str]:
    row = {**names.row(message), names.seq: message.seq, "old_id": message.old_id, "op": flag}
    return [json.dumps({name: value for name, value in row.items() if value != ABSENT})]


def wal2json_payloads(message: Message, names: Names) -> list[str]:
    def columns(row: dict) -> list[dict]:
        return [{"name": name, "type": "integer", "value": value} for name, value in row.items() if value != MARKED]

    action = {"delete": "D", "truncate": "T", "skip": "B", "unknown": "Q",
              "upsert": "U" if message.is_partial or message.old_id is not None else "I"}[message.operation]
    record = {"action": action} | ({"schema": "public", "table": "t"} if action != "B" else {})
    if action in "IUQ":
        record["columns"] = columns(names.row(message))
    if action in "UDQ":
        record["identity"] = columns({names.id: message.old_id if message.changes_key else message.id})
    return [json.dumps(record)]


def debezium_payloads(message: Message, names: Names) -> list[str]:
    def envelope(op: str, before: dict | None = None, after: dict | None = None) -> str:
        source = {"schema": "public", "table": "t", "lsn": message.seq}
        return json.dumps({"before": before, "after": after, "source": source, "op": op})

    after = {name: "__debezium_unavailable_value" if value == MARKED else value
             for name, value in names.row(message).items()}
    if message.changes_key:
        return [envelope("d", before={names.id: message.old_id}), envelope("c", after=after)]
    return [{"upsert": envelope("u" if message.is_partial else "c", after=after), "unknown": envelope("q", after=after),
             "delete": envelope("d", before={names.id: message.id}), "truncate": envelope("t"),
             "skip": "null"}[message.operation]]
