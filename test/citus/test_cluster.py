"""What only a cluster has: placement, moving shards, and tables that Citus takes over."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from support.cluster import distribute, load_series, make_target
from support.steering import approve, refused, undo
from support.manual import run_sql_of


def test_manuals_sql_runs_as_printed(citus):
    citus.run("DROP EXTENSION pg_loadguard")
    run_sql_of("docs/citus.md", citus)
    assert citus.rows("SELECT rows_inserted FROM loadguard.load_statistics") == [(2,)]


def test_artefacts_are_colocated(citus):
    citus.run("SET citus.shard_count = 3")
    make_target(citus)
    citus.run("CREATE TABLE landing (id int, v int)")
    citus.run("SELECT create_distributed_table('landing', 'id', colocate_with => 'none')")
    citus.call("register_psa", "p", "landing", ["id"], mode="full")
    placed = dict(citus.rows("SELECT logicalrelid::text, colocationid FROM pg_dist_partition"))
    assert {placed[f"t_{suffix}"] for suffix in ("staging", "history", "reject", "upsert", "delete")} == {placed["t"]}
    assert {placed[name] for name in ("p", "p_reject", "p_upsert", "p_delete")} == {placed["landing"]} != {placed["t"]}
    citus.run("INSERT INTO landing VALUES (1, 1)")
    assert citus.load("p").rows_inserted == 1
    for statement in ("UPDATE p SET v = 2", "DELETE FROM p", "TRUNCATE p"):
        with refused("insert-only"):
            citus.run(statement)
    citus.call("unregister", "p", drop_tables=True)
    citus.run("DELETE FROM p")


def test_rows_of_a_colocated_source_stay_on_the_workers(citus):
    make_target(citus)
    load_series(citus, 1000)
    citus.run("INSERT INTO t_staging SELECT i, i / 1000 FROM generate_series(1, 1000) i")
    citus.run("SET citus.log_remote_commands = on")
    assert citus.load("t").rows_updated == 1
    commands = [notice for notice in citus.notices if "issuing" in notice]
    assert any("serve_shard" in command for command in commands)
    assert not any(f"public.{table}_1" in command for table in ("t", "t_staging", "t_history") for command in commands)


def test_table_that_is_distributed_later_is_refused_and_then_adapted(citus):
    citus.run("CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL)")
    citus.register("t")
    load_series(citus, 20)
    citus.run("INSERT INTO t_staging VALUES (NULL, 1), (21, NULL)")
    before = load_series(citus, 20, value=1)
    distribute(citus, "t", "id")
    citus.run("SELECT truncate_local_data_after_distributing_table('t')")

    result = load_series(citus, 20, value=2)
    assert result.status == "failed" and "loadguard.register('public.t')" in result.message
    for function, arguments in (("diff", [before.load_id]), ("erase", ["t", '{"id": 1}'])):
        with refused("not all its artefacts"):
            citus.call(function, *arguments)

    citus.register("t")
    assert len(citus.call("diff", before.load_id)) == 20
    assert citus.value("SELECT count(*) FROM t_reject") == 2
    assert citus.load("t")[2:10] == ("succeeded", 20, 0, 20, 0, 0, 0, 20)
    assert citus.value("SELECT count(*) FROM t_history") == 40


def test_shards_can_move_split_and_be_isolated(citus, cluster):
    make_target(citus, protect=True, threshold_floor=1000, max_delete_pct=100)
    first = load_series(citus, 200)
    held = load_series(citus, 200, value=1, dry_run=True)
    shard, port = citus.row("SELECT shardid, nodeport FROM pg_dist_shard_placement JOIN pg_dist_shard USING (shardid) "
                            "WHERE logicalrelid = 't'::regclass LIMIT 1")
    (other,) = {worker.port for worker in cluster.workers} - {port}
    citus.run("SELECT citus_move_shard_placement(%s, '127.0.0.1', %s, '127.0.0.1', %s)", [shard, port, other])
    assert approve(citus, held).rows_updated == 200

    held = load_series(citus, 200, value=2, dry_run=True)
    for tenant in (123456, 77):
        citus.run("SELECT isolate_tenant_to_new_shard('t', %s, 'CASCADE', 'block_writes')", [tenant])
    with refused("other shards"):
        approve(citus, held)
    citus.run("INSERT INTO t_staging VALUES (123456, 2)")
    result = citus.load("t")
    assert result[2:10] == ("succeeded", 201, 1, 200, 0, 0, 0, 201)
    assert citus.rows("SELECT v FROM t WHERE id = 123456") == citus.rows("SELECT v FROM t WHERE id = 77") == [(2,)]
    assert len(citus.call("diff", first.load_id)) == 200
    assert undo(citus, result)[4:7] == (0, 200, 1)
    citus.call("erase", "t", '{"id": 123456}')
    assert 123456 not in citus.column("SELECT _lg_shard_key FROM t_notes")


@pytest.mark.parametrize("by", ["id", None])
def test_defaults_come_from_the_coordinator(citus, by):
    # Only the write itself can find that row 7 is bad.
    make_target(citus, by, "id int PRIMARY KEY, v int, n serial, g bigint GENERATED ALWAYS AS IDENTITY, "
                "u uuid DEFAULT gen_random_uuid(), at timestamptz DEFAULT now(), CHECK (id <> 7 OR n < 0)")
    with citus.transaction():
        assert load_series(citus, 40)[2:9] == ("succeeded", 40, 39, 0, 0, 0, 1)
        now = citus.value("SELECT now()")
    assert citus.row("SELECT count(DISTINCT n) n, count(DISTINCT g) g, count(DISTINCT u) u, max(n) <= 40 AS no_more, "
                     "min(at), max(at) FROM t") == (39, 39, 39, True, now, now)
    if by is None:
        copies = citus.column(
            "SELECT result FROM run_command_on_placements('t', 'SELECT sum(hashtext(t::text)) FROM %s t')")
        assert len(copies) == 3 and len(set(copies)) == 1


def test_copies_of_a_reference_table_that_differ_fail_the_load(citus, cluster):
    make_target(citus, None)
    load_series(citus, 5)
    shard = citus.value("SELECT shard_name('t', shardid) FROM pg_dist_shard WHERE logicalrelid = 't'::regclass")
    with cluster.workers[0].connect() as worker:
        worker.run("SET citus.enable_manual_changes_to_shards = on")
        worker.run(f"DELETE FROM {shard}")
    result = load_series(citus, 5)
    assert result.status == "failed" and "copies of reference table public.t differ" in result.message


def test_shard_refuses_a_message_that_is_not_one(citus):
    for function in ("serve_shard", "read_shard"):
        with pytest.raises(psycopg.errors.ProtocolViolation):
            citus.run(f"SELECT loadguard.{function}('junk', 'junk')")


def test_load_shares_the_fate_of_the_callers_transaction(citus):
    with citus.transaction():
        make_target(citus)
        assert load_series(citus, 50).rows_inserted == 50
        with citus.transaction():
            assert load_series(citus, 50, value=1).rows_updated == 50
            raise psycopg.Rollback()
    with citus.transaction():
        assert load_series(citus, 50, value=2).rows_updated == 50
        raise psycopg.Rollback()
    assert citus.row("SELECT sum(v), count(*) FROM t") == (0, 50)
    assert citus.value("SELECT count(*) FROM t_history") == 0
    assert citus.value("SELECT count(*) FROM loadguard.load_log") == 1


def test_parent_and_child_in_one_transaction(citus):
    citus.run("CREATE TABLE parent (v int PRIMARY KEY)")
    distribute(citus, "parent", None)
    citus.register("parent")
    make_target(citus, columns="id int PRIMARY KEY, v int REFERENCES parent")
    citus.run("INSERT INTO parent_staging VALUES (1)")
    citus.run("INSERT INTO t_staging SELECT generate_series(1, 20), 1")
    citus.run("SET citus.force_max_query_parallelization = on")
    with citus.transaction():
        assert citus.load("parent").rows_inserted == 1
        assert citus.load("t").rows_inserted == 20


def test_queue_loads_a_chain_by_its_bookmarks(citus, cluster):
    make_target(citus, mode="incremental", threshold_floor=1000, history_retention="1 ms")
    citus.run("CREATE TABLE copy (id int PRIMARY KEY, v int)")
    distribute(citus, "copy", "id")
    citus.run("CREATE VIEW recent AS SELECT id, v FROM t WHERE row_updated_at > (SELECT loadguard.bookmark('copy'))")
    citus.register("copy", source="recent", mode="incremental", threshold_floor=1000)

    def run_all():
        citus.run("CALL loadguard.wait(loadguard.enqueue_all())")
        return citus.value("SELECT rows_staged FROM loadguard.load_statistics ORDER BY load_id DESC LIMIT 1")

    citus.run("INSERT INTO t_staging SELECT generate_series(1, 50), 0")
    assert run_all() == 50
    # A transaction that begins on a worker is stamped before the next load, and commits after it.
    with cluster.workers[0].connect() as worker, worker.transaction():
        worker.run("INSERT INTO t (id, v) VALUES (51, 0)")
        run_all()
    citus.run("INSERT INTO t_staging VALUES (1, 1)")
    assert run_all() == 2
    assert citus.rows("SELECT id, v FROM copy ORDER BY id") == citus.rows("SELECT id, v FROM t ORDER BY id")

    def history_after_purge():
        run_all()
        citus.call("purge")
        return citus.value("SELECT count(*) FROM t_history")

    # Any transaction that is still open, such as a background purge, holds the bookmark back.
    assert any(history_after_purge() == 0 for _ in range(20))


DISTRIBUTE = "SELECT create_distributed_table('t', 'id')"


@pytest.mark.parametrize("set_up, reason", [
    (["SELECT citus_add_local_table_to_metadata('t')"], "local or single-shard"),
    (["SET citus.shard_replication_factor = 2", DISTRIBUTE], "replicated"),
    (["SET citus.allow_unsafe_constraints = on", "CREATE UNIQUE INDEX ON t (v)", DISTRIBUTE], "does not enforce"),
    (["ALTER TABLE t ALTER id TYPE inet USING NULL", DISTRIBUTE], "of type inet"),
    (["CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
      "ALTER TABLE t ALTER id TYPE text", "CREATE UNIQUE INDEX ON t (id COLLATE loose)", DISTRIBUTE],
     "does not enforce"),
    (["SELECT create_reference_table('t')", "CREATE TABLE p (v int PRIMARY KEY)",
      "ALTER TABLE t ADD FOREIGN KEY (v) REFERENCES p"], "local table public.p"),
    ([DISTRIBUTE, "CREATE TABLE child (id int REFERENCES t)"], "local table public.child")])
def test_what_citus_cannot_support_is_refused(citus, set_up, reason):
    for statement in ["CREATE TABLE t (id int PRIMARY KEY, v int)", *set_up]:
        citus.run(statement)
    with refused(reason):
        citus.register("t")


@pytest.mark.parametrize("is_distributed, statement", [
    (False, "ALTER TABLE t ADD FOREIGN KEY (v) REFERENCES parent"),
    (False, "SELECT citus_add_local_table_to_metadata('t')"),
    (True, "SELECT undistribute_table('t')"),
    (True, "SELECT undistribute_table('t_history')"),
    (True, "SELECT alter_distributed_table('t', shard_count => 2, cascade_to_colocated => true)")])
def test_citus_may_not_replace_a_registered_table(citus, is_distributed, statement):
    citus.run("CREATE TABLE parent (v int PRIMARY KEY)")
    distribute(citus, "parent", None)
    citus.run("CREATE TABLE t (id int PRIMARY KEY, v int)")
    if is_distributed:
        citus.run(DISTRIBUTE)
    citus.register("t")
    citus.run("INSERT INTO t_staging VALUES (1, NULL)")
    with refused("cannot let Citus replace public.t"):
        citus.run(statement)
    assert citus.load("t").rows_inserted == 1
    citus.call("unregister", "t")
    citus.run(statement)


def test_routed_load_does_not_wait_for_a_dump(citus):
    make_target(citus, text_staging=True)
    citus.run("SET statement_timeout = '20s'")
    with citus.connect() as dump, dump.transaction():
        dump.run("SELECT count(*) FROM t_transit")
        assert load_series(citus, 20).rows_inserted == 20
    assert citus.value("SELECT count(*) FROM t_transit") == 0
    assert load_series(citus, 21).rows_inserted == 1
    assert citus.value("SELECT count(*) FROM t_transit") == 0


@pytest.mark.parametrize("reader", ["diff({})", "as_of(NULL::t, now())", """row_timeline('t', '{{"id": 1}}')"""])
def test_waiting_reader_holds_no_lock_that_adding_a_column_needs(citus, reader):
    make_target(citus)
    first = load_series(citus, 1)
    with citus.connect() as session, ThreadPoolExecutor() as threads:
        with citus.transaction():
            citus.register("t", paused=False)
            read = threads.submit(session.rows, f"SELECT * FROM loadguard.{reader.format(first.load_id)}")
            citus.wait_for("SELECT count(*) FROM pg_locks WHERE NOT granted")
            locks = "SELECT count(*) FROM pg_locks WHERE pid = %s AND relation = 't'::regclass"
            assert citus.value(locks, [session.pid]) == 0
        assert read.result()


def test_copies_of_a_reference_table_agree_under_the_callers_settings(citus):
    citus.run("CREATE FUNCTION is_small(n int) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN n < 9; END'")
    make_target(citus, None, "id int PRIMARY KEY, v text[]")
    citus.run("CREATE FUNCTION is_fine(n int) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN is_small(n); END'")
    citus.run("ALTER TABLE t ADD CHECK (is_fine(id))")
    citus.run("INSERT INTO t_staging VALUES (1, ARRAY[NULL, 'NULL']), (9, NULL)")
    citus.run("SET array_nulls = off")
    assert citus.load("t")[2:9] == ("succeeded", 2, 1, 0, 0, 0, 1)
    copies = citus.column("SELECT result FROM run_command_on_placements('t', 'SELECT v FROM %s')")
    assert copies == ['{NULL,"NULL"}'] * 3


def test_error_as_a_shard_opens_is_logged(citus, cluster):
    make_target(citus, text_staging=True)
    citus.run("SET citus.enable_ddl_propagation = off")
    citus.run("CREATE TYPE only_here AS ENUM ('1')")
    citus.run("ALTER TABLE t_staging ALTER v TYPE only_here USING NULL")
    citus.run("RESET citus.enable_ddl_propagation")
    citus.run("INSERT INTO t_staging VALUES ('1', '1')")
    citus.load("t")
    assert citus.rows("SELECT status, sqlstate FROM loadguard.load_log") == [("failed", "42704")]


def test_worker_registers_nothing(citus, cluster):
    make_target(citus)
    with cluster.workers[0].connect() as worker, refused("not Citus's coordinator"):
        worker.register("t")


def test_source_that_lies_elsewhere_is_read_but_not_consumed(citus):
    make_target(citus)
    citus.run("CREATE TABLE landing (id int, v int)")
    citus.run("CREATE TABLE local (id int PRIMARY KEY, v int)")
    citus.register("local", source="landing", consume_source=True)
    distribute(citus, "landing", "v")
    citus.run("INSERT INTO landing VALUES (1, 1)")
    assert "cannot consume" in citus.load("local").message
    citus.register("local", consume_source=False)
    assert citus.load("local").rows_inserted == 1
    citus.call("unregister", "local")
    with refused("cannot consume"):
        citus.register("t", source="landing", consume_source=True)
