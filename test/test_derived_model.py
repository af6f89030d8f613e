"""Random derived tables equal their views after random changes. LOADGUARD_REFRESHES says how many loads to check."""

import os
import random
from collections import Counter, defaultdict
from dataclasses import dataclass

import psycopg

from models.random_views import Relation, Views

REFRESHES = int(os.environ.get("LOADGUARD_REFRESHES", 400))
SEED = int(os.environ.get("LOADGUARD_SEED", 0))
VIEWS, ROUNDS = 5, 10
NO_LIMITS = {"max_upsert_pct": "Infinity", "max_delete_pct": "Infinity", "max_reject_pct": "Infinity"}

SETUP = """
CREATE SCHEMA world; SET search_path = world; SET jit = off;
CREATE TABLE a (id int PRIMARY KEY, x int, y int, unused int);
CREATE TABLE b (id int PRIMARY KEY, x int, y bigint, unused int);
CREATE TABLE c (id int PRIMARY KEY, x int, y numeric, unused int) PARTITION BY HASH (id);
CREATE TABLE c0 PARTITION OF c FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE c1 PARTITION OF c FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE INDEX ON b (x);
CREATE TABLE p_staging (id int, x int, y int, unused int);
CREATE TABLE lookup AS SELECT i AS id, i % 3 AS x, nullif(i, 2) AS y FROM generate_series(0, 4) i;
"""
KEYED = ["a", "b", "c"]


@dataclass
class Derived:
    name: str
    sql: str
    key: list
    columns: list
    is_supported: bool
    # Whether something has happened that may need a full load.
    may_be_full: bool = True


class World:
    def __init__(self, db, other, seed):
        self.db, self.other, self.rng = db, other, random.Random(seed)
        self.rows = {table: {} for table in KEYED + ["p"]}
        self.last_loads, self.derived, self.views, self.modes = {}, [], [], Counter()
        self.in_hand = None
        db.run(SETUP)
        other.run("SET search_path = world")
        for table in KEYED:
            db.register(table, **NO_LIMITS)
        db.call("register_psa", "p", "p_staging", ["id"], mode="full", consume_source=True, **NO_LIMITS)
        for table in self.rows:
            self.change(table, 9)

    def value(self):
        return self.rng.choice([0, 1, 2, 3, 4, None])

    def change(self, table, count, db=None):
        db = db or self.db
        stored = db.rows(f"SELECT id, x, y, unused FROM {'p_current' if table == 'p' else table}")
        rows = {row[0]: list(row) for row in stored}
        for _ in range(count):
            key = self.rng.randrange(9)
            if key not in rows:
                rows[key] = [key, self.value(), self.value(), 0]
            elif self.rng.random() < 0.3 and len(rows) > 1:
                del rows[key]
            else:
                rows[key][self.rng.randint(1, 3)] = self.value()
        db.run(f"INSERT INTO {table}_staging (id, x, y, unused) VALUES " + ", ".join(["(%s, %s, %s, %s)"] * len(rows)),
               [value for row in rows.values() for value in row])
        result = db.load(table)
        assert result.status == "succeeded", result.message
        self.last_loads[table] = result.load_id

    def create_view(self, sql):
        self.views.append(f"CREATE VIEW v{len(self.views)} AS {sql};")
        self.db.run(self.views[-1])
        return f"v{len(self.views) - 1}"

    def add_derived(self):
        tables = [Relation(name, ["id", "x", "y"], [], ["id"]) for name in KEYED * 2 + ["p_current", "lookup"]]
        tables += [Relation(d.name, d.columns, [], d.key) for d in self.derived if len(d.columns) <= 6][:1]
        anything = self.rng.random() < 0.2
        while True:
            sql, key = Views(self.rng, tables, self.create_view, anything).view(self.rng.choice([1, 1, 2, 2, 3]))
            view = self.create_view(sql)
            if self.db.value(f"SELECT count(*) FROM (TABLE {view} LIMIT 300) v") < 300:
                break
        name = f"d{len(self.derived)}"
        self.db.call("register_derived", name, view, key, **NO_LIMITS)
        # About one view in a thousand is past the stated limit on outer joins and UNION branches.
        in_full = self.db.column("SELECT reason FROM loadguard.explain(%s) WHERE strategy = 'full'", [name])
        assert anything or all("too many ways" in reason for reason in in_full), in_full
        columns = self.db.column("SELECT attname::text FROM pg_attribute"
                                 " WHERE attrelid = %s::regclass AND attnum > 0", [view])
        self.derived.append(Derived(name, view, key, columns, not anything and not in_full))

    def disturb(self):
        roll = self.rng.random()
        table = self.rng.choice(KEYED)
        if roll < 0.08:
            self.last_loads[table] = self.undo(self.last_loads[table]) or self.last_loads[table]
        elif roll < 0.1:
            self.db.run(self.rng.choice([f"UPDATE {table} SET x = 3 WHERE id = 2", "DELETE FROM c1 WHERE id > 6",
                                         "UPDATE lookup SET y = (id + coalesce(y, 0)) % 4 WHERE id = 3"]))
            for derived in self.derived:
                derived.may_be_full = True
        elif roll < 0.13:
            self.db.register(table, history_retention="0")
            self.db.run("SET loadguard.log_retention = '0'; SELECT loadguard.purge(); RESET loadguard.log_retention")
        else:
            self.change(self.rng.choice(list(self.rows)), self.rng.randint(1, 2))

    def undo(self, load_id):
        """A refusal is in order, after a purge or a write by hand."""
        try:
            return self.db.call("undo", load_id)[0].load_id
        except (psycopg.errors.ObjectNotInPrerequisiteState, psycopg.errors.UndefinedObject):
            return None

    def load(self, derived, **arguments):
        result = self.db.load(derived.name, **arguments)
        assert result.status != "failed", result.message
        mode = self.db.value("SELECT mode FROM loadguard.load_log WHERE load_id = %s", [result.load_id])
        assert mode == "derived" or derived.may_be_full or not derived.is_supported, result.message
        assert "SQLSTATE" not in (result.message or "")
        self.modes[mode] += 1
        return result

    def refresh(self, derived):
        self.in_hand = derived
        roll = self.rng.random()
        if roll < 0.1:
            self.db.register(derived.name, max_upsert_pct=0, threshold_floor=0)
        result = self.load(derived, dry_run=0.1 <= roll < 0.15)
        if roll < 0.1:
            self.db.register(derived.name, max_upsert_pct="Infinity")
        if result.status != "succeeded":
            (result,) = self.db.call("approve", result.load_id)
        if roll > 0.93 and self.undo(result.load_id):
            result = self.load(derived)
            result = self.db.call("approve", result.load_id)[0] if result.status == "aborted" else result
        assert result.status == "succeeded", result.message
        derived.may_be_full = False
        self.check(derived)

    def check(self, derived):
        def by_key(relation):
            rows = defaultdict(set)
            for row in self.db.rows(f"SELECT {', '.join(derived.columns)} FROM {relation}"):
                rows[tuple(getattr(row, column) for column in derived.key)].add(tuple(row))
            return rows
        wanted, stored = by_key(derived.sql), by_key(derived.name)
        bad = {key for key, rows in wanted.items() if None in key or len(rows) > 1}
        assert {k: r for k, r in stored.items() if k not in bad} == {k: r for k, r in wanted.items() if k not in bad}
        assert dict(by_key(f"{derived.name}_reject WHERE resolved_by_load_id IS NULL")) == {k: wanted[k] for k in bad}

    def play_round(self):
        for _ in range(self.rng.randint(1, 4)):
            self.disturb()
        # A load that is under way during the refreshes, and commits after them.
        is_concurrent = self.rng.random() < 0.15
        if is_concurrent:
            self.other.run("BEGIN")
            self.change(self.rng.choice(KEYED), 2, self.other)
        due = [derived for derived in self.derived if self.rng.random() < 0.85]
        for derived in due:
            self.refresh(derived)
        if is_concurrent:
            self.other.run("COMMIT")
        return len(due)


def test_derived_tables_equal_their_views(db, capsys):
    done, number, modes, other = 0, 0, Counter(), db.connect()
    while done < REFRESHES:
        world = World(db, other, f"{SEED}/{number}")
        try:
            for _ in range(VIEWS):
                world.add_derived()
            done += sum(world.play_round() for _ in range(ROUNDS))
        except Exception:
            print(f"world {SEED}/{number}", *world.views, world.in_hand, sep="\n")
            raise
        modes += world.modes
        number += 1
        db.run("DROP SCHEMA world CASCADE")
        if number % 10 == 0:
            db.run("VACUUM ANALYZE")
    assert modes["derived"] > 2 * modes["full"]
    with capsys.disabled():
        print(f"\n{done} refreshes of {number * VIEWS} views of seed {SEED}: {dict(modes)}")
