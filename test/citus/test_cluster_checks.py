"""Checks judge a load of a Citus table as they do on one server."""

import pytest

from support.cluster import distribute
from support.steering import refused

NEGATIVE = "CREATE VIEW negative AS SELECT id, v FROM t WHERE row_load_id = loadguard.current_load() AND v < 0"
JUMP = """CREATE VIEW jump AS SELECT id FROM t_history old JOIN t new USING (id)
          WHERE old.ended_by_load_id = loadguard.current_load() AND new.v > 10 * old.v"""
# Citus sends this one to a single worker whole.
FIRST = "CREATE VIEW first AS SELECT loadguard.current_load() AS load FROM t WHERE id = 1 AND v > 10"
LOG = "SELECT load_id, check_name, outcome, failing_rows FROM loadguard.check_log"


def failing(twins, load, name):
    return twins.rows("SELECT r::text FROM loadguard.failing_rows(%s, %s) r", [load.load_id, name])


@pytest.mark.parametrize("by", ["id", None])
def test_checks_stop_report_and_are_waived(twins, by):
    twins.create("t", "id int PRIMARY KEY, v int CHECK (v <> 0)", by)
    twins.call("register", "t", mode="incremental")
    twins.run(NEGATIVE, JUMP, FIRST)
    for name in ("negative", "jump", "first"):
        twins.call("add_check", "t", name, name)
    twins.append("t_staging", ["id", "v"], [(i, 1) for i in range(1, 21)])
    assert twins.load("t").status == "succeeded"

    twins.append("t_staging", ["id", "v"], [(1, 100), (2, -1), (3, 0), (30, -1)])
    assert twins.load("t", dry_run=True).message.startswith("would abort")
    held = twins.load("t")
    assert held.status == "aborted"
    assert [len(failing(twins, held, name)) for name in ("negative", "jump")] == [2, 1]
    assert failing(twins, held, "first") == [(f'{{"load": {held.load_id}}}',)]
    twins.compare("t")

    twins.run("CREATE VIEW many AS SELECT count(*) FROM t HAVING count(*) > 20")
    twins.call("add_check", "t", "many", "many")
    stopped = twins.apply("approve", "t", held.load_id)
    assert (stopped.status, twins.apply("approve", "t", stopped.load_id).status) == ("aborted", "succeeded")
    assert len(twins.rows(LOG)) == 17


def test_check_that_raises_on_a_worker_fails_the_load(twins):
    twins.create("t", "id int PRIMARY KEY, v int", "id")
    twins.call("register", "t")
    twins.run("CREATE VIEW broken AS SELECT id FROM t WHERE 1 / v > 5")
    twins.call("add_check", "t", "broken", "broken")
    twins.append("t_staging", ["id", "v"], [(1, 0), (2, 1)])
    assert twins.load("t").message == 'check "broken" could not be run: division by zero'


def test_check_runs_as_the_owner_whoever_loads(citus):
    owner, writer = citus.as_role("owner"), citus.as_role("writer")
    owner.run("CREATE TABLE t (id int PRIMARY KEY, v int)")
    distribute(owner, "t", "id")
    owner.register("t")
    owner.run("CREATE VIEW who AS SELECT current_user::text AS who FROM t WHERE current_user = 'owner'")
    owner.call("add_check", "t", "who", "who")
    owner.run("GRANT ALL ON t, who TO writer")
    owner.run("INSERT INTO t_staging VALUES (1, 1)")
    for session in (writer, citus):
        held = session.load("t")
        assert held.status == "aborted", held.message
    assert citus.column("SELECT loadguard.failing_rows(%s, 'who')", [held.load_id]) == [{"who": "owner"}]
    with refused("must be owner"):
        writer.call("failing_rows", held.load_id, "who")
    owner.run(NEGATIVE.replace("v < 0", "v > 0"))
    owner.call("add_check", "t", "positive", "negative", severity="warning")
    owner.run("GRANT SELECT ON negative TO writer")
    assert writer.column("SELECT loadguard.failing_rows(%s, 'positive')", [held.load_id]) == [{"id": 1, "v": 1}]
    owner.run("ALTER VIEW negative SET (security_invoker)")
    with refused("must be owner"):
        writer.call("failing_rows", held.load_id, "positive")
    assert citus.call("approve", held.load_id)[0].status == "succeeded"
    assert citus.column("SELECT run_by FROM loadguard.load_log ORDER BY load_id") == ["writer", *[
        citus.value("SELECT current_user")] * 2]


def test_psa_is_checked(twins):
    twins.create("landing", "id int, v int", "id")
    twins.call("register_psa", "t", "landing", ["id"], consume_source=True)
    twins.uncompared += ["inscription_timestamp", "inscription_record_id"]
    twins.run(NEGATIVE)
    twins.call("add_check", "t", "negative", "negative")
    twins.append("landing", ["id", "v"], [(1, 1), (2, -1)])
    held = twins.load("t")
    assert (held.status, len(failing(twins, held, "negative"))) == ("aborted", 1)
    assert twins.apply("approve", "t", held.load_id).rows_inserted == 2


@pytest.mark.parametrize("are_local", [False, True])
def test_health_and_taking_over_artefacts(citus, are_local):
    citus.run("CREATE TABLE t (id int PRIMARY KEY, v int CHECK (v > 0))")
    distribute(citus, "t", "id")
    citus.register("t")
    definition = citus.value("SELECT loadguard.definition('t')")
    citus.call("unregister", "t")
    artefacts = citus.column("SELECT tablename FROM pg_tables WHERE tablename ~ '^t_' ORDER BY 1")
    for name in artefacts * are_local:  # As a restore brings them.
        citus.run("SELECT undistribute_table(%s)", [name])
    citus.run(definition)
    assert citus.column("SELECT tablename FROM pg_tables WHERE tablename ~ '^t_' ORDER BY 1") == artefacts
    citus.run("INSERT INTO t_staging VALUES (1, 1), (2, 0)")
    assert citus.load("t").rows_inserted == 1
    assert citus.row("SELECT health, open_rejects FROM loadguard.status") == ("ok", 1)
    with citus.transaction():
        citus.run("LOCK t")
        assert citus.connect().row("SELECT health, open_rejects FROM loadguard.status") == ("ok", 1)
