"""A target fed by events, of either kind, behind one interface."""

from __future__ import annotations

from typing import Any

from support.database import Database

SAME = "(same)"
OPERATIONS = '{"U": "upsert", "D": "delete", "T": "truncate", "S": "skip"}'


class Feed:
    """The landing is s (seq, op, id, old_id, a, b), with text values. Kinds are "keyed", "unstored" and "psa"."""

    def __init__(self, db: Database, kind: str, a: str = "int", b: str = "text", **options: Any) -> None:
        self.db, self.kind, self.seq = db, kind, 0
        key = "" if kind == "psa" else "PRIMARY KEY"
        db.run(f"CREATE TABLE t (id int {key}, a {a}, b {b}{'' if kind == 'unstored' else ', seq int'})")
        db.run("CREATE TABLE s (seq int, op text, id int, old_id int, a text, b text)")
        db.call("register_psa" if kind == "psa" else "register", "t", **{
            "source": "s", "key": "{id}", "mode": "incremental", "consume_source": True, "order_by": "{seq}",
            "delete_flag": "op", "operations": OPERATIONS, "unchanged_marker": SAME, "previous_key": "{old_id}",
            **options})

    def land(self, op: str, key: int | None = None, a: Any = SAME, b: Any = SAME, old: int | None = None,
             seq: int | None = None) -> Feed:
        self.seq = seq if seq is not None else self.seq + 1
        self.db.run("INSERT INTO s VALUES (%s, %s, %s, %s, %s, %s)", [self.seq, op, key, old, a, b])
        return self

    def load(self, **options: Any) -> Any:
        result = self.db.load("t", **options)
        assert result.status == "succeeded", result.message
        return result

    def retry(self) -> Any:
        (result,) = self.db.call("retry_rejects", "t")
        assert result.status == "succeeded", result.message
        return result

    def rows(self) -> list[Any]:
        return self.db.rows(f"SELECT id, a, b FROM {'t_current' if self.kind == 'psa' else 't'} ORDER BY id")

    def rejects(self) -> list[Any]:
        return self.db.rows("SELECT id, reject_reason FROM t_reject WHERE resolved_by_load_id IS NULL"
                            " ORDER BY (source_row ->> 'seq')::int")
