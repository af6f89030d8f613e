"""What goes on at once. Each actor has a thread, a session and a seed of its own, and outlives the server's crashes."""

from __future__ import annotations

import gzip
import json
import os
import signal
from collections import Counter
from contextlib import AbstractContextManager
from pathlib import Path
from random import Random
from threading import Event
from typing import Any

import psycopg

from models.trials import FAST_PATHS, force_fast_paths, spill_everything
from support.database import Database
from support.feeds import SAME
from support.files import write
from support.server import Server

from .warehouse import DERIVED, FED, FEEDS, FIRST_ATTACHED, LANDINGS, TARGETS, differences_from_view, qty_column

KEYS = 300
BAD = "oops"
# A deadlock, and a concurrent change above READ COMMITTED.
CONFLICTS = {"40P01", "40001"}


class Actor:
    pause = 0.1
    # A load that `run` reports as failed is judged afterwards, by its row in the log.
    expected_errors = CONFLICTS | {"LG002"}

    def __init__(self, server: Server, seed: str) -> None:
        self.server, self.random = server, Random(seed)
        self.done: Counter[str] = Counter()
        self.faults: list[str] = []

    def step(self, db: Database) -> None:
        raise NotImplementedError

    def act_until(self, stop: Event) -> None:
        while not stop.wait(0.05):
            try:
                with Database(self.server.conninfo) as db:
                    force_fast_paths(db, self.random.choice(FAST_PATHS))
                    if self.random.random() < 0.3:
                        spill_everything(db)
                    while not stop.wait(self.random.uniform(0, 2 * self.pause)):
                        self.try_step(db)
            except psycopg.OperationalError:
                pass  # The server is recovering. Its log says whether we were the cause.

    def try_step(self, db: Database) -> None:
        try:
            self.step(db)
        except psycopg.Error as error:
            if db.connection.closed or error.sqlstate is None:
                raise psycopg.OperationalError from error
            if error.sqlstate not in self.expected_errors:
                self.faults.append(f"{type(self).__name__}: {error.sqlstate} {error}")

    def transaction(self, db: Database) -> AbstractContextManager[psycopg.Transaction]:
        """Some are rolled back."""
        return db.connection.transaction(force_rollback=self.random.random() < 0.15)

    def amount(self) -> int:
        return self.random.randrange(KEYS)


class EventWriter(Actor):
    """Lands each event for all four feeds. It has every second key to itself, so a key's events commit in order."""

    def __init__(self, server: Server, seed: str, first_key: int) -> None:
        super().__init__(server, seed)
        self.keys = range(first_key, KEYS, 2)

    def step(self, db: Database) -> None:
        with self.transaction(db):
            last_operations = db.rows("SELECT DISTINCT ON (id) id, op FROM ledger ORDER BY id, seq DESC")
            live = {key for key, op in last_operations if op == "U"}
            drawn = [self.draw_event(live) for _ in range(self.random.choice([1, 3, 10, 40]))]
            events = db.rows("INSERT INTO ledger (op, id, amount, qty) VALUES "
                             + ", ".join(["(%s, %s, %s, %s)"] * len(drawn)) + " RETURNING *", sum(drawn, ()))
            for landing in ("typed_events", "typed_psa_events"):
                db.run(f"INSERT INTO {landing} SELECT * FROM ledger WHERE seq = ANY (%s)", [[e.seq for e in events]])
            for table in ("payload", "payload_psa"):
                db.run("INSERT INTO payload_events SELECT * FROM unnest(%s::bigint[], %s::jsonb[])",
                       [[e.seq for e in events], [as_wal2json(e, table) for e in events]])

    def draw_event(self, live: set[int]) -> tuple[str, int, str | None, str | None]:
        key, values = self.random.choice(self.keys), [str(self.amount()), str(self.amount())]
        if self.random.random() < 0.02:
            # On a key of its own, as a bad value holds back the partial events after it.
            return "U", -self.random.randrange(1, 2**31), BAD, values[1]
        if key in live and self.random.random() < 0.2:
            live.remove(key)
            return "D", key, None, None
        if key in live and self.random.random() < 0.6:
            values[self.random.randrange(2)] = SAME
        live.add(key)
        return "U", key, *values


def as_wal2json(event: Any, table: str) -> str:
    def fields(*names: str) -> list[dict[str, Any]]:
        return [{"name": name, "value": getattr(event, name)} for name in names if getattr(event, name) != SAME]

    record = {"action": event.op, "schema": "public", "table": table, "identity": fields("id")}
    return json.dumps(record if event.op == "D" else {**record, "columns": fields("id", "amount", "qty")})


def as_csv(header: str, rows: list[tuple]) -> str:
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


class FileDropper(Actor):
    """Puts full extracts in the watched folder, each a little different from the last."""

    pause = 0.4

    def __init__(self, server: Server, seed: str, folder: Path) -> None:
        super().__init__(server, seed)
        self.folder = folder
        self.rows = {key: (key, 0, 0, 0) for key in range(KEYS)}
        self.files: dict[str, list[tuple]] = {}

    def step(self, db: Database) -> None:
        number = len(self.files) + 1
        for key in self.random.sample(range(KEYS), 12):
            self.rows[key] = (key, self.amount(), self.amount(), number)
        for key in self.random.sample(sorted(self.rows), 2):
            del self.rows[key]
        spoilt = self.random.choice(sorted(self.rows))
        rows = [(key, BAD, 0, number) if key == spoilt else row for key, row in self.rows.items()]
        self.files[write(self.folder / f"{number:06}.csv", as_csv("id,amount,qty,seq", rows))] = rows


class FileSender(Actor):
    """Sends deltas from the client. After an error it asks the file log whether to send one again."""

    pause = 0.2

    def __init__(self, server: Server, seed: str) -> None:
        super().__init__(server, seed)
        self.files: dict[str, list[tuple]] = {}

    def step(self, db: Database) -> None:
        if not self.is_pending(db):
            # Positions are drawn, so many rows arrive late. The file's number keeps them apart.
            number = len(self.files) + 1
            self.files[f"delta-{number}"] = [
                (key, self.amount(), self.amount(), (number + self.random.randrange(20)) * 10**6 + number,
                 self.random.choice("UUUD")) for key in self.random.sample(range(KEYS), 20)]
        self.send_last(db)

    def is_pending(self, db: Database) -> bool:
        return bool(self.files) and not db.rows(
            "SELECT FROM loadguard.file_log WHERE file_name = %s AND status = 'succeeded'", [list(self.files)[-1]])

    def send_last(self, db: Database) -> None:
        name = list(self.files)[-1]
        content = as_csv("id,amount,qty,seq,op", self.files[name]).encode()
        content = self.random.choice([content, gzip.compress(content)])
        if self.random.random() < 0.5:
            db.copy(f"COPY sent FROM STDIN (FORMAT loadguard, name '{name}')", content)
        else:
            db.call("load_file", "sent", content=content, name=name)


class Loader(Actor):
    def step(self, db: Database) -> None:
        table = self.random.choice(["watched", *FEEDS, *DERIVED])
        self.random.choice([self.run, self.run, self.load, self.load, self.enqueue])(db, table)

    def run(self, db: Database, table: str) -> None:
        db.run("CALL loadguard.run(%s)", [table])

    def load(self, db: Database, table: str) -> None:
        with self.transaction(db):
            db.load(table)

    def enqueue(self, db: Database, table: str) -> None:
        db.run("CALL loadguard.wait(loadguard.enqueue(%s::regclass, downstream => true))", [table])


class Approver(Actor):
    """Loads by a dry run and its approval, which is refused if a load or DDL has come between."""

    pause = 0.3
    expected_errors = CONFLICTS | {"55000"}

    def step(self, db: Database) -> None:
        held = db.load(self.random.choice(["watched", *FEEDS, *DERIVED]), dry_run=True)
        if held.status == "dry_run":
            db.call("approve", held.load_id)


class Auditor(Actor):
    """Compares derived tables with their views on the way, as a later full load would hide a wrong row."""

    def step(self, db: Database) -> None:
        table = self.random.choice(list(DERIVED))
        with db.transaction():
            db.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            result = db.load(table)
            if result.status == "succeeded":
                if differences := differences_from_view(db, table):
                    self.faults.append(f"{table} differs from its view after {result}: {differences[:10]}")
                self.done["audits"] += 1


class Alterer(Actor):
    pause = 0.15

    def step(self, db: Database) -> None:
        change = self.random.choice([self.add_or_drop_column, self.rename_column, self.retype_column,
                                     self.create_or_drop_index, self.rewrite, self.attach, self.replace_view])
        change(db)
        self.done["DDL statements"] += 1

    def add_or_drop_column(self, db: Database) -> None:
        table = self.random.choice(TARGETS)
        has_it = db.rows("SELECT FROM pg_attribute WHERE attrelid = %s::regclass AND attname = 'extra'", [table])
        db.run(f"ALTER TABLE {table} {'DROP extra' if has_it else 'ADD extra int DEFAULT 7'}")

    def rename_column(self, db: Database) -> None:
        table = self.random.choice(FED)
        name = qty_column(db, table)
        db.run(f"ALTER TABLE {table} RENAME {name} TO {'units' if name == 'qty' else 'qty'}")

    def retype_column(self, db: Database) -> None:
        table = self.random.choice(FED)
        db.run(f"ALTER TABLE {table} ALTER {qty_column(db, table)} TYPE "
               + self.random.choice(["int", "bigint", "numeric"]))

    def create_or_drop_index(self, db: Database) -> None:
        table = self.random.choice(FED)
        has_it = db.value("SELECT to_regclass(%s)", [f"{table}_by_amount"])
        db.run(f"DROP INDEX {table}_by_amount" if has_it else f"CREATE INDEX {table}_by_amount ON {table} (amount)")

    def rewrite(self, db: Database) -> None:
        artefacts = ["typed_history", "joined_history", "watched_history", "payload_reject", "sent_tombstone"]
        db.run(f"VACUUM FULL {self.random.choice([*TARGETS, *LANDINGS, *artefacts])}")

    def attach(self, db: Database) -> None:
        with db.transaction():
            key = db.value("INSERT INTO attached SELECT %s + count(*), %s FROM attached RETURNING id",
                           [FIRST_ATTACHED, self.amount()])
            db.run(f"""CREATE TABLE typed_{key} (LIKE typed INCLUDING DEFAULTS);
                       INSERT INTO typed_{key} (id, amount) SELECT * FROM attached WHERE id = {key};
                       ALTER TABLE typed ATTACH PARTITION typed_{key} FOR VALUES FROM ({key}) TO ({key + 1})""")

    def replace_view(self, db: Database) -> None:
        table = self.random.choice(list(DERIVED))
        db.run(f"CREATE OR REPLACE VIEW {table}_query AS {DERIVED[table].format(n=self.random.randrange(3))}")


class Killer(Actor):
    """Kills one process of the test's own server, which then ends all the others and recovers."""

    pause = 1.0

    def __init__(self, server: Server, seed: str) -> None:
        super().__init__(server, seed)
        self.killed: set[int] = set()

    def step(self, db: Database) -> None:
        pid = self.random.choice(db.column("SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'"
                                           " OR backend_type LIKE 'pg_loadguard %' ORDER BY pid"))
        try:
            os.kill(pid, signal.SIGKILL)
        except ProcessLookupError:
            return
        self.killed.add(pid)
        self.done["kills"] += 1
        # The crash ends this, unless the process was leaving anyway.
        db.run("SELECT pg_sleep(2)")
