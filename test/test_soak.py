"""Under pgbench writers and several loaders, every committed staged row is read exactly once."""

import subprocess

import pytest

from models.trials import NO_THRESHOLDS, assert_same_rows, seeds
from support.server import scratch_folder

# The ledger commits with the staged rows, so it says what must have arrived.
STAGE = r"""
    \set amount random(-1, 9)
    \set pause random(0, 4)
    BEGIN;
    WITH noted AS (INSERT INTO ledger (amount) SELECT :amount FROM generate_series(1, 3) RETURNING id, amount)
    INSERT INTO landing TABLE noted;
    \sleep :pause ms
    \if :amount = 9
        ROLLBACK;
    \else
        COMMIT;
    \endif
"""
WEIGHTED_SCRIPTS = {STAGE: 10, "CALL loadguard.run('t');": 1, "SELECT loadguard.load('t');": 1}


def run_pgbench(db, folder, seed):
    command = [scratch_folder() / "bin" / "pgbench", "--no-vacuum", "--client=6", "--transactions=150",
               f"--random-seed={seed}"]
    for number, (script, weight) in enumerate(WEIGHTED_SCRIPTS.items()):
        path = folder / f"{number}.sql"
        path.write_text(script)
        command.append(f"--file={path}@{weight}")
    result = subprocess.run([*command, db.conninfo], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0 and "processed: 900/900" in result.stdout, result.stdout + result.stderr[-2000:]


@pytest.mark.parametrize("kind", ["keyed", "psa"])
@pytest.mark.parametrize("seed", seeds(1))
def test_every_committed_row_is_accounted_for(db, tmp_path, seed, kind):
    db.run("CREATE TABLE ledger (id serial, amount int); CREATE TABLE landing (id int, amount int)")
    if kind == "keyed":
        db.run("CREATE TABLE t (id int PRIMARY KEY, amount int)")
        db.register("t", source="landing", consume_source=True, mode="incremental", **NO_THRESHOLDS)
    else:
        db.call("register_psa", "t", "landing", ["id"], consume_source=True, **NO_THRESHOLDS)
    db.run("ALTER TABLE t ADD CHECK (amount >= 0)")

    run_pgbench(db, tmp_path, seed)
    db.load("t")

    arrived = db.rows("SELECT id, amount FROM t UNION ALL SELECT id, amount FROM t_reject")
    assert_same_rows("loaded or rejected", arrived, db.rows("TABLE ledger"))
    assert db.rows("TABLE landing") == []
    assert db.value("SELECT sum(rows_staged) FROM loadguard.load_statistics") == db.value("SELECT count(*) FROM ledger")
    assert set(db.column("SELECT status::text FROM loadguard.load_log")) <= {"succeeded", "skipped"}
    assert db.load("t").status == "skipped"
    assert db.value("SELECT target_rows FROM loadguard.load_statistics ORDER BY target_rows DESC LIMIT 1") == \
        db.value("SELECT count(*) FROM t")
