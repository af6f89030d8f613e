"""Random loads into a table with clashing values, against plain copies of it."""

import random

import pytest

from models.trials import NO_THRESHOLDS, seeds
from support.steering import approve, content, counts, load_rows, undo

COLUMNS = "id, code, v, seen"


def make_twins(db, rng):
    options = {"untracked_columns": ["seen"], "reuse_deleted_values": rng.random() < 0.5, **NO_THRESHOLDS}
    for name in ("t", "twin"):
        db.run(f"CREATE TABLE {name} (id int PRIMARY KEY, code int UNIQUE, v int CHECK (v < 9), seen int)")
        db.register(name, **options)


def random_extract(rng):
    keys = rng.sample(range(12), rng.randint(5, 10))
    rows = [(key, rng.choice([key, key, None, rng.randrange(14)]), rng.choice([0, 0, 0, 1, None, 9]), rng.randrange(9))
            for key in keys + keys[:rng.randrange(2)]]
    return rows, rng.choice(["full", "incremental"])


def replay(before, differences):
    rows = {row.id: row._asdict() for row in before}
    for operation, key, changes in differences:
        row = rows.setdefault(key["id"], dict.fromkeys(COLUMNS.split(", ")))
        assert all(row[column] == change["old"] for column, change in changes.items())
        row.update({column: change["new"] for column, change in changes.items()})
        if operation == "delete":
            del rows[key["id"]]
    return [tuple(rows[key].values()) for key in sorted(rows)]


@pytest.mark.parametrize("seed", seeds(4))
def test_approving_a_dry_run_equals_loading(db, seed):
    rng = random.Random(seed)
    make_twins(db, rng)
    for _ in range(15):
        rows, mode = random_extract(rng)
        direct = load_rows(db, *rows, table="twin", source="twin_staging", mode=mode)
        assert counts(approve(db, load_rows(db, *rows, mode=mode, dry_run=True))) == counts(direct)
        assert content(db, COLUMNS) == content(db, COLUMNS, "twin")
        open_rejects = [content(db, COLUMNS + ", reject_reason", f"{name}_reject WHERE resolved_by_load_id IS NULL")
                        for name in ("t", "twin")]
        assert open_rejects[0] == open_rejects[1]


@pytest.mark.parametrize("seed", seeds(4))
def test_undo_as_of_and_diff_agree_with_copies(db, seed):
    rng = random.Random(seed)
    make_twins(db, rng)
    undoable, past = [], []
    for _ in range(30):
        before = content(db, COLUMNS)
        if undoable and rng.random() < 0.4:
            undone, restored = undoable.pop()
            load = undo(db, undone)
            assert content(db, COLUMNS) == restored
        else:
            rows, mode = random_extract(rng)
            load = load_rows(db, *rows, mode=mode)
            undoable.append((load, before))
        past.append((load.load_id, before, content(db, COLUMNS), db.rows("SELECT * FROM t ORDER BY id")))

    for load_id, before, after, whole_rows in past:
        assert replay(before, db.call("diff", load_id)) == after
        assert db.rows("SELECT a.* FROM loadguard.load_log, loadguard.as_of(NULL::t, stamped_at) a"
                       " WHERE load_id = %s ORDER BY id", [load_id]) == whole_rows
