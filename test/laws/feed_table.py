"""A table whose source is a change feed. The landing's column n has each row's seq, by which its reject is known."""

from __future__ import annotations

import json

from support.database import Database

from .events import Event, Options
from .messages import COLUMNS, DEFAULTS, MARKED, Message, Names, debezium_payloads, row_payloads, wal2json_payloads
from .table import Table, literal

USUAL_FLAGS = {"upsert": "U", "delete": "D", "skip": "-U"}
OPERATIONS = {"A": "upsert", "X": "delete", "T": "truncate", "S": "skip"}


class FeedTable(Table):
    def __init__(self, db: Database, options: Options) -> None:
        super().__init__(db, options)
        self.operations = dict(OPERATIONS)
        if options.feed == "debezium":
            self.names["seq"] = "lsn"

    def alterable_roles(self) -> list[str]:
        return ["id", "v", "w"] if self.options.has_envelope else self.stored_roles()

    def source_has_columns(self) -> bool:
        return self.options.feed == "marker"

    def target_columns(self) -> dict:
        """wal2json leaves out only what can be TOASTed."""
        columns = {**super().target_columns(), "w": f"int DEFAULT {DEFAULTS['w']}"}
        return {role: definition.replace("int", "numeric") if role in COLUMNS else definition
                for role, definition in columns.items()}

    def other_types(self, role: str) -> list[str]:
        return ["numeric(9)", "numeric"] if role in COLUMNS else super().other_types(role)

    def create_source(self) -> None:
        columns = {"marker": "seq int, op text, old_id text, id text, v text, w text",
                   "wal2json": "seq int, payload text"}.get(self.options.feed, "payload jsonb")
        self.run(f"CREATE TABLE s (n int, {columns})")

    def registered_options(self) -> list[str]:
        options = self.options
        optional = {"payload_column => 'payload'": options.feed != "marker",
                    f"payload_format => '{options.feed}'": options.has_envelope,
                    f"unchanged_marker => '{MARKED}', previous_key => '{{old_id}}'": not options.has_envelope,
                    self.operations_option(): options.operations}
        return [*super().registered_options(), "on_new_column => 'ignore'",
                *(text for text, applies in optional.items() if applies)]

    def operations_option(self) -> str:
        return f"operations => '{json.dumps(self.operations)}'"

    def unknown_flag(self) -> str:
        return f"Q{len(self.operations)}"

    def map_unknown_flag(self) -> None:
        self.operations[self.unknown_flag()] = "upsert"
        self.set_options(self.operations_option())

    def flag(self, message: Message) -> str:
        if not self.options.operations:
            return USUAL_FLAGS[message.operation]
        return {meaning: flag.lower() for flag, meaning in OPERATIONS.items()}.get(
            message.operation, self.unknown_flag())

    def source_rows(self, message: Message) -> list[list]:
        feed, names = self.options.feed, Names(**self.names, added=self.added)
        if feed == "marker":
            return [[message.seq, message.seq, self.flag(message), message.old_id, message.id, message.v, message.w]]
        if feed == "wal2json":
            return [[message.seq, message.seq, payload] for payload in wal2json_payloads(message, names)]
        payloads = (row_payloads(message, names, self.flag(message)) if feed == "row"
                    else debezium_payloads(message, names))
        return [[message.seq, payload] for payload in payloads]

    def land(self, rows: list[list]) -> None:
        self.insert("s", rows, before="DELETE FROM s; ")

    def make_extract(self, rows: list[Event]) -> None:
        """A plain copy of the source's table."""
        columns = ", ".join(f"{name} int" for name in self.names.values())
        self.insert("extract", [[getattr(row, role) for role in self.names] for row in rows],
                    before=f"DROP TABLE IF EXISTS extract; CREATE TABLE extract ({columns}); ")

    def correct_column(self, seq: int, role: str, value: int) -> None:
        self.run(f"UPDATE t_reject SET {self.names[role]} = {literal(value)}"
                 f" WHERE resolved_by_load_id IS NULL AND source_row ->> 'n' = '{seq}'")
