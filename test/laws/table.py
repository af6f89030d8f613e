"""The table t and its source s in the server. Every statement that changes something goes into a script."""

from __future__ import annotations

from collections import Counter
from contextlib import contextmanager
from typing import Any, Iterator, NamedTuple

import psycopg

from support.database import Database

from .events import KEYS, UNREADABLE, Event, Options

CHECKED_VALUE = 2
REFUSED = psycopg.errors.ObjectNotInPrerequisiteState
NO_THRESHOLDS = "max_upsert_pct => 'Infinity', max_delete_pct => 'Infinity', max_reject_pct => 'Infinity'"
TIGHT_THRESHOLDS = "max_upsert_pct => 40, max_delete_pct => 40, max_reject_pct => 40, threshold_floor => 0"


class Reject(NamedTuple):
    event: Event
    reason: str
    load_id: int
    is_open: bool
    source_row: dict


class State(NamedTuple):
    """All that a user can see, by role and not by column name."""

    rows: list[Event]
    history: Counter  # For a PSA, the rows of t_current.
    rejects: list[Reject]
    source_rows: int
    bookmark: str  # In ISO form, which sorts as time does.
    watermark: str | None

    def open_rejects(self) -> Counter:
        return Counter((reject.event, reject.reason) for reject in self.rejects if reject.is_open)

    def by_key(self) -> dict:
        return {row.id: row for row in self.rows}

    def outcome(self) -> dict:
        """What does not depend on the time or the id of a load."""
        return {"rows": Counter(self.rows), "history": self.history, "open rejects": self.open_rejects(),
                "source rows": self.source_rows, "watermark": self.watermark}


def literal(value: object) -> str:
    return "NULL" if value is None else f"'{value}'" if isinstance(value, str) else str(value)


class Table:
    def __init__(self, db: Database, options: Options) -> None:
        self.db, self.options, self.script = db, options, []
        has = {"seq": options.order or options.stores_seq, "parent": options.foreign_key, "scope": options.scoped}
        self.names = {role: role for role in Event._fields[:-1] if has.get(role, True)}
        self.added: list[str] = []
        self.source = "t_staging" if options.staging else "s"
        self.shift = 0  # What DDL has added to every seq.

    def run(self, statement: str) -> None:
        self.script.append(statement + ";")
        self.db.run(statement)

    def query(self, statement: str) -> list:
        self.script.append(statement + ";")
        self.db.notices.clear()
        try:
            return self.db.rows(statement)
        except REFUSED:
            self.script[-1] += "  -- refused"
            raise

    def call(self, function: str, *arguments: object) -> Any:
        """The first row of a function. Arguments are SQL."""
        result = next(iter(self.query(f"SELECT * FROM loadguard.{function}({', '.join(map(str, arguments))})")), None)
        if hasattr(result, "status"):
            self.script[-1] += f"  -- {result.load_id}: {result.status}"
        return result

    def diff(self, load_id: int) -> list:
        return self.query(f"SELECT * FROM loadguard.diff({load_id})")

    def as_of(self, load_id: int) -> list[Event]:
        instant = f"(SELECT stamped_at FROM loadguard.load_log WHERE load_id = {load_id})"
        return [self.event(row._asdict()) for row in self.query(f"SELECT * FROM loadguard.as_of(NULL::t, {instant})")]

    @contextmanager
    def listed_as_gone(self, keys: frozenset) -> Iterator[None]:
        if keys:
            self.insert("gone", [[key] for key in sorted(keys)])
        yield
        if keys:
            self.run("DELETE FROM gone")

    @contextmanager
    def rolled_back(self) -> Iterator[None]:
        """The statements stay in the script only if they lead to a failure."""
        length = len(self.script)
        self.run("BEGIN")
        try:
            yield
        finally:
            self.run("ROLLBACK")
        del self.script[length:]

    def stored_roles(self) -> list[str]:
        return [role for role in self.names if role != "seq" or self.options.stores_seq]

    def alterable_roles(self) -> list[str]:
        """Columns of both tables. The key of a delete_source would have to be renamed too."""
        roles = [role for role in self.stored_roles() if role != "id" or not self.options.delete_source]
        return [role for role in roles if role not in ("parent", "scope")]

    def other_types(self, role: str) -> list[str]:
        return ["bigint", "int", "numeric(9)"]

    def source_has_columns(self) -> bool:
        """Whether DDL on the target must be repeated on the source."""
        return not self.options.staging

    def set_options(self, options: str) -> None:
        self.call("register", "'t'", options)

    def create(self, rows: list[Event]) -> None:
        options = self.options
        if options.foreign_key:
            self.run("CREATE TABLE parents AS SELECT 1 AS id; ALTER TABLE parents ADD UNIQUE (id)")
        if options.delete_source:
            self.run(f"CREATE TABLE gone (id {options.key_type})")
        self.create_target()
        if rows:
            self.insert("t", [[getattr(row, role) for role in self.stored_roles()] for row in rows])
        if options.staging:
            return self.call("register", "'t'", "key => '{id}'", f"text_staging => {options.source_type == 'text'}",
                             *self.registered_options())
        self.create_source()
        if options.is_psa:
            self.call("register_psa", "'t'", "'s'", "'{id}'", *self.registered_options())
        else:
            self.call("register", "'t'", "source => 's'", "key => '{id}'", *self.registered_options())

    def add_check(self) -> None:
        """It finds its columns by number, so that DDL may rename and retype them."""
        def value(role: str) -> str:
            number = self.stored_roles().index(role) + 1
            name = f"(SELECT attname FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum = {number})"
            return f"(to_jsonb(t) ->> {name})::numeric"

        self.run(f"CREATE VIEW twos AS SELECT {value('id')} AS id FROM t"
                 f" WHERE row_load_id = loadguard.current_load() AND {value('v')} = {CHECKED_VALUE}")
        self.call("add_check", "'t'", "'twos'", "'twos'")

    def remove_check(self) -> None:
        if self.options.checked:
            self.call("remove_check", "'t'", "'twos'")

    def failing_keys(self, load_id: int) -> Counter:
        return Counter(row.found["id"] for row in self.query(f"SELECT loadguard.failing_rows({load_id}, 'twos') found"))

    def check_result(self, load_id: int) -> tuple | None:
        return next(iter(self.db.rows(
            f"SELECT outcome, failing_rows FROM loadguard.check_log WHERE load_id = {load_id}")), None)

    def target_columns(self) -> dict:
        options, columns = self.options, {role: "int" for role in self.stored_roles()}
        columns["v"] = "int CHECK (v >= 0)" if options.is_psa else "int NOT NULL CHECK (v >= 0)"
        if not options.is_psa:
            columns["id"] = options.key_type + (" UNIQUE" if options.nullable_key else " PRIMARY KEY")
        if options.foreign_key:
            columns["parent"] = "int REFERENCES parents (id)"
        return columns

    def create_target(self) -> None:
        options = self.options
        columns = [f"{self.names[role]} {definition}" for role, definition in self.target_columns().items()]
        self.run(f"CREATE TABLE t ({', '.join(columns)})"
                 + " PARTITION BY LIST (id)" * options.partitioned)
        if options.partitioned:
            self.create_partition()
            self.run("CREATE TABLE t_rest PARTITION OF t DEFAULT")

    def create_partition(self) -> None:
        self.run("CREATE TABLE t_0 PARTITION OF t FOR VALUES IN ('0')")

    def lose_rows(self) -> set:
        """Removes rows behind the history's back, and returns the keys that they can have had."""
        if not self.options.partitioned:
            self.run("TRUNCATE t")
            return {None, *KEYS}
        self.run("DROP TABLE t_0")
        self.create_partition()
        return {0}

    def create_source(self) -> None:
        options, columns = self.options, {role: self.options.source_type for role in self.names}
        if options.key_type == "text":
            columns["id"] = "text"
        if options.is_psa or (options.watermark and not options.stores_seq):
            columns["seq"] = "int"
        if options.delete_flag:
            columns["op"] = "text"
        if options.order == "timestamps":
            columns["inscription_timestamp"] = "timestamptz"
        self.run(f"CREATE TABLE s ({', '.join(map(' '.join, columns.items()))})")

    def registered_options(self) -> list[str]:
        options = self.options
        optional = {f"order_by => '{{{self.names.get('seq')}}}'": options.order in ("stored", "unstored"),
                    "delete_flag => 'op'": options.delete_flag,
                    "delete_source => 'gone'": options.delete_source,
                    "consume_source => true": options.consumed,
                    "watermark_column => 'seq'": options.watermark,
                    "scope_columns => '{scope}'": options.scoped,
                    "untracked_columns => '{w}'": options.untracked,
                    "untracked_columns => '{seq}'": options.is_psa and options.order != "stored",
                    TIGHT_THRESHOLDS: options.thresholds}
        return [f"mode => '{options.mode}'", *(text for text, applies in optional.items() if applies),
                *(f"{name}_retention => '0'" for name in sorted(options.retentions))]

    def insert(self, table: str, rows: list[list], before: str = "") -> None:
        values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
        self.run(f"{before}INSERT INTO {table} VALUES {values}")

    def sent(self, role: str, value: object) -> object:
        """A value of the model, as the server has it."""
        if value == UNREADABLE and self.options.source_type != "text":
            return 10 ** 20
        return value + self.shift if role == "seq" and value is not None else value

    def value(self, role: str, sent: object) -> int | None:
        return None if sent is None else int(sent) - self.shift * (role == "seq")

    def source_values(self, event: Event) -> list:
        values = [self.sent(role, getattr(event, role)) for role in self.names]
        if self.options.delete_flag:
            values.append("D" if event.deletes else "U")
        if self.options.order == "timestamps":
            values.append(f"{1800 + event.seq}-01-01")
        return values

    def stage(self, events: list[Event]) -> None:
        self.insert(self.source, list(map(self.source_values, events)), before=f"DELETE FROM {self.source}; ")

    def key(self, key: object) -> str:
        return literal(key if key is None or self.options.key_type == "int" else str(key))

    def event(self, row: dict) -> Event:
        assert not any(row.get(name) for name in self.added), f"a new column has another's value: {row}"
        values = {role: self.value(role, row[self.names[role]]) for role in self.stored_roles()}
        deletes = row.get("operation") == "delete" or row.get("change_data_indicator") == "D"
        return Event(**values, deletes=deletes)

    def observe(self) -> State:
        if self.options.is_psa:
            order = f"{self.names['seq']}, " * (self.options.order == "stored")
            rows, past = f"t ORDER BY {order}inscription_timestamp, inscription_record_id", "t_current"
        else:
            rows, past = "t", "t_history"
        rows, past, rejects, source_rows, marks = self.db.row(
            f"SELECT (SELECT json_agg({rows}) FROM t) a, (SELECT json_agg(p) FROM {past} p) b,"
            f" (SELECT json_agg(r) FROM t_reject r) c, (SELECT count(*) FROM {self.source}) d,"
            " (SELECT json_agg(m) FROM loadguard.refresh_bookmark m WHERE target = 't'::regclass) e")
        marks = marks[0] if marks else {}
        return State([self.event(row) for row in rows or []],
                     Counter((self.event(row), row.get("ended_by")) for row in past or []),
                     [self.reject(row) for row in rejects or []],
                     source_rows, marks.get("bookmark_at") or "-infinity", marks.get("watermark"))

    def reject(self, row: dict) -> Reject:
        return Reject(self.event(row), row["reject_reason"], row["load_id"], row["resolved_by_load_id"] is None,
                      row["source_row"])

    def correct(self, shown: dict, **values: object) -> None:
        """Updates the open rejects that have the values shown."""
        def sql(role: str, value: object) -> str:
            return self.key(value) if role == "id" else literal(self.sent(role, value))

        tests = [f"{self.names[role]} {'IS' if value is None else '='} {sql(role, value)}"
                 for role, value in shown.items() if role in self.stored_roles()]
        if "deletes" in shown:
            tests.append(f"operation = '{'delete' if shown['deletes'] else 'upsert'}'")
        changes = ", ".join(f"{self.names[role]} = {sql(role, value)}" for role, value in values.items())
        self.run(f"UPDATE t_reject SET {changes} WHERE resolved_by_load_id IS NULL AND {' AND '.join(tests)}")
