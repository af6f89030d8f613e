"""Random tables, constraints and batches give the target, history, rejects and counts that the model gives."""

from random import Random

import pytest

from models.batches import OWNERS, Batches
from models.keyed import KeyedModel, Neighbours, Plan
from models.tables import Row, Table, listed, project, random_table, random_table_that
from models.trials import (NO_THRESHOLDS, PROBE_LIMIT, append_rows, assert_counts, assert_same_rows, seeds,
                           spill_everything)
from support.database import Database

COLUMNS = listed(Row._fields)

HARD_TABLES = {
    "tree": lambda table: table.self_reference,
    "tree-of-reused-codes": lambda table: (table.reuse_deleted_values and table.self_reference
                                           and "code" in table.self_reference.referenced),
    "free-to-swap": lambda table: len(table.uniques) > 1 and not table.shows_detours(),
}


class Trial:
    """One random table, kept in the database and in the model side by side."""

    def __init__(self, db: Database, random: Random, table: Table, size: int) -> None:
        self.db, self.random, self.table = db, random, table
        self.model = KeyedModel(self.table)
        self.source = random.choice(["t_staging", "wide_source"])
        self.batches = Batches(random, self.table, size, amounts_can_overflow=self.source == "wide_source")
        self.create()

    def create_tables(self) -> None:
        self.db.run(";\n".join(self.table.statements()))

    def create(self) -> None:
        self.create_tables()
        print(*self.table.statements(), f"reuse_deleted_values: {self.table.reuse_deleted_values}",
              f"child registered: {self.table.child_registered}", sep=";\n")
        options = {"reuse_deleted_values": self.table.reuse_deleted_values, **NO_THRESHOLDS}
        if self.source == "wide_source":
            self.db.run(f"CREATE TABLE wide_source AS SELECT {COLUMNS} FROM t; "
                        "ALTER TABLE wide_source ALTER amount TYPE bigint")
            options |= {"source": "wide_source", "consume_source": True}
        self.db.register("t", **options)
        if self.table.child_reference and self.table.child_registered:
            self.db.register("child")
        append_rows(self.db, "owners", ["id"], [(owner,) for owner in OWNERS[:-2]])

    def load_a_week(self) -> None:
        for _ in range(7):
            mode, share = self.random.choice([("full", 0.85), ("incremental", 0.5)])
            self.load(mode, share, rehearse=self.random.random() < 0.2)

    def load(self, mode: str, share: float, rehearse: bool = False) -> None:
        neighbours = self.change_neighbours()
        plan = self.model.plan(self.stage(share), mode == "full", neighbours)
        if rehearse or plan.aborts:
            self.hold(plan, mode, dry_run=rehearse)
        if plan.aborts:
            self.db.run(f"TRUNCATE {self.source}")
        else:
            self.apply(plan, mode)

    def next_batch(self, share: float) -> list[Row]:
        rejected = [reject.row for reject in self.model.open_rejects() if reject.row]
        return self.batches.next([row for _, row in sorted(self.model.rows.items())], sorted(rejected, key=repr), share)

    def stage(self, share: float) -> list[Row]:
        rows = self.next_batch(share)
        append_rows(self.db, self.source, Row._fields, rows)
        return rows

    def change_neighbours(self) -> Neighbours:
        """Owners arrive and children come and go, so that some retries succeed."""
        self.db.run("INSERT INTO owners VALUES (%s) ON CONFLICT DO NOTHING", [self.random.choice(OWNERS[-4:])])
        referenced = set()
        if reference := self.table.child_reference:
            values = [project(row, reference.referenced) for _, row in sorted(self.model.rows.items())]
            referenced = {value for value in values if None not in value and self.random.random() < 0.3}
            self.db.run("DELETE FROM child")
            append_rows(self.db, "child", reference.referencing, referenced)
        return Neighbours(set(self.db.column("SELECT id FROM owners")), referenced)

    def hold(self, plan: Plan, mode: str, dry_run: bool) -> None:
        result = self.db.load("t", mode=mode, dry_run=dry_run)
        assert result.status == ("dry_run" if dry_run else "aborted"), result.message
        if not plan.aborts:
            assert_same_rows("rejects of the dry run", self.rejects("load_id = %s", result.load_id),
                             [(*reject.key, reject.operation, reject.reason, result.load_id, result.load_id)
                              for reject in plan.rejects])
            assert_counts(result, "dry_run", plan.counts)
        self.compare_tables()

    def apply(self, plan: Plan, mode: str) -> None:
        births, children = self.births(), self.db.rows("TABLE child")
        result = self.db.load("t", mode=mode)
        assert result.status == "succeeded", result.message
        self.model.apply(plan, result.load_id)
        self.compare_tables()
        assert_counts(result, "succeeded", plan.counts | {"target_rows": len(self.model.rows)})
        assert all(births.get(key, birth) == birth for key, birth in self.births().items())
        assert self.db.value(f"SELECT count(*) FROM {self.source}") == 0
        if self.table.child_registered:
            assert_same_rows("registered child", self.db.rows("TABLE child"), children)

    def births(self) -> dict[tuple, tuple]:
        rows = self.db.rows(f"SELECT serial_number, row_inserted_at::text, {listed(self.table.key_columns)} FROM t")
        return {row[2:]: row[:2] for row in rows}

    def rejects(self, condition: str, *parameters: object) -> list[tuple]:
        return self.db.rows(f"SELECT {listed(self.table.key_columns)}, operation, reject_reason, load_id, "
                            f"resolved_by_load_id FROM t_reject WHERE {condition}", parameters)

    def compare_tables(self) -> None:
        model = self.model
        assert_same_rows("rejects", self.rejects("resolved_by_load_id IS DISTINCT FROM load_id"),
                         [(*reject.key, reject.operation, reject.reason, reject.load_id, reject.resolved_by)
                          for reject in model.rejects])
        assert_same_rows("target", self.db.rows(f"SELECT {COLUMNS}, row_load_id FROM t"),
                         [(*row, model.written_by[key]) for key, row in model.rows.items()])
        assert_same_rows("history",
                         self.db.rows(f"SELECT {COLUMNS}, row_load_id, ended_by_load_id, ended_by FROM t_history"),
                         model.history)


@pytest.mark.parametrize("seed", seeds(24))
def test_small_loads_agree_with_the_model(db, seed):
    random = Random(seed)
    if seed % 3 == 0:
        spill_everything(db)
    Trial(db, random, random_table(random), size=random.choice([8, 16, 40])).load_a_week()


@pytest.mark.parametrize("kind", HARD_TABLES)
@pytest.mark.parametrize("seed", seeds(5))
def test_tables_that_make_the_order_of_writes_matter_agree_with_the_model(db, seed, kind):
    random = Random(f"{kind} {seed}")
    Trial(db, random, random_table_that(random, HARD_TABLES[kind]), size=24).load_a_week()


@pytest.mark.parametrize("seed", seeds(5))
def test_loads_in_one_transaction_agree_with_the_model(db, seed):
    random = Random(f"transaction {seed}")
    trial = Trial(db, random, random_table(random), size=20)
    with db.transaction():
        db.run(f"SET CONSTRAINTS ALL {random.choice(['DEFERRED', 'IMMEDIATE'])}")
        trial.load_a_week()


@pytest.mark.parametrize("seed", seeds(2))
def test_large_loads_agree_with_the_model(db, seed):
    if seed % 2 == 0:
        spill_everything(db)
    random = Random(f"large {seed}")
    trial = Trial(db, random, random_table_that(random, lambda table: table.uniques), size=PROBE_LIMIT * 3 // 2)
    for mode, share in [("full", 1), ("incremental", 0.9), ("incremental", 0.05), ("full", 0.9)]:
        trial.load(mode, share)
