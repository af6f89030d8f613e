"""Is the warehouse healthy? status, assert_healthy, and catching up with enqueue."""

import psycopg
import pytest
from psycopg import errors

from support import queue


def health(db):
    return {name: (state, *(roots or [])) for name, state, roots in db.rows(
        "SELECT substr(table_name, 8) AS name, health, blocked_by::text[] FROM loadguard.status")}


def data_as_of(db, name):
    return db.value("SELECT data_as_of FROM loadguard.status WHERE table_name = %s", [f"public.{name}"])


def stamp(db, load):
    return db.value("SELECT stamped_at FROM loadguard.load_log WHERE load_id = %s", [load.load_id])


def hold(db, name):
    db.register(name, threshold_floor=0)
    queue.stage(db, name, 3, v=2)
    load = db.load(name)
    assert load.status == "aborted"
    return load


def fail(db, name, **options):
    (load,) = db.call("load_file", name, content=b"no header\n", **options)
    assert load.status == "failed"


def make_late(db, name):
    db.register(name, expect_every="1 microsecond")


def complaint(db, argument=""):
    with pytest.raises(psycopg.Error) as raised:
        db.run(f"CALL loadguard.assert_healthy({argument})")
    assert raised.value.sqlstate == "LG003"
    return raised.value.diag


def make_chain(db):
    """a feeds b, which feeds c."""
    queue.make_table(db, "a", 3)
    queue.make_copy(db, "b", "a")
    queue.make_copy(db, "c", "b")
    return [db.load(name) for name in "abc"]


@pytest.fixture
def chain(db):
    make_chain(db)
    return db


OK = ("ok",)


def test_held_load_blocks_all_downstream_until_it_is_approved(chain):
    assert health(chain) == {"a": OK, "b": OK, "c": OK}
    chain.run("CALL loadguard.assert_healthy()")
    held = hold(chain, "a")
    assert health(chain) == {"a": ("held",), "b": ("blocked", "a"), "c": ("blocked", "a")}
    problem = complaint(chain)
    assert problem.message_primary == (f"3 tables are not healthy: public.a is held, as load {held.load_id} aborted; "
                                       "public.b is blocked by public.a (held); public.c is blocked by public.a (held)")
    assert held.message in problem.message_detail
    assert complaint(chain, "'{c}'").message_primary == "1 table is not healthy: public.c is blocked by public.a (held)"
    chain.call("approve", held.load_id)
    chain.run("CALL loadguard.assert_healthy()")


def test_first_that_applies(chain):
    make_late(chain, "b")
    assert health(chain) == {"a": OK, "b": ("late",), "c": ("blocked", "b")}
    assert "public.b is late, as a load is expected every 00:00:00.000001 and the" in complaint(chain).message_primary
    fail(chain, "a")
    assert health(chain) == {"a": ("failing",), "b": ("blocked", "a"), "c": ("blocked", "a")}
    fail(chain, "b")
    assert health(chain) == {"a": ("failing",), "b": ("failing",), "c": ("blocked", "a", "b")}
    chain.register("b", paused=True)
    assert health(chain) == {"a": ("failing",), "b": ("paused",), "c": ("blocked", "a")}
    chain.register("a", paused=True)
    assert health(chain) == {"a": ("paused",), "b": ("paused",), "c": OK}
    chain.run("CALL loadguard.assert_healthy()")


def test_held_comes_before_blocked_and_late_and_paused_before_held(chain):
    fail(chain, "a")
    chain.register("b", threshold_floor=0)
    chain.run("UPDATE a SET v = 2")
    assert chain.load("b").status == "aborted"
    make_late(chain, "b")
    assert health(chain)["b"] == ("held",)
    problem = complaint(chain).message_primary
    assert "public.a is failing" in problem and "public.b is held" in problem
    chain.register("b", paused=True)
    assert health(chain)["b"] == ("paused",)


def test_only_a_successful_load_ends_lateness(db):
    queue.make_table(db, "t", expect_every="1 hour")
    db.load("t")
    db.run("UPDATE loadguard.loads SET started_at = started_at - interval '2 hours',"
           " ended_at = ended_at - interval '2 hours'")
    assert db.load("t").status == "skipped"
    queue.stage(db, "t")
    db.load("t", dry_run=True)
    assert health(db) == {"t": ("late",)}
    assert db.load("t").rows_unchanged == 1
    assert health(db) == {"t": OK}


def test_skipped_loads_dry_runs_and_erasures_say_nothing(chain):
    fail(chain, "a", dry_run=True)
    assert chain.row("SELECT outcome, health FROM loadguard.status LIMIT 1") == ("succeeded", "ok")
    hold(chain, "a")
    chain.load("a", dry_run=True, force=True)
    chain.run("TRUNCATE a_staging")
    assert chain.load("a").status == "skipped"
    chain.call("erase", "a", '{"id": 1}')
    assert chain.row("SELECT outcome, health FROM loadguard.status LIMIT 1") == ("skipped", "held")
    fail(chain, "a")
    chain.load("a")
    chain.run("SET loadguard.log_retention = '0'; SELECT loadguard.purge()")
    assert health(chain)["a"] == ("failing",)


def test_data_is_as_old_through_a_materialized_view(db):
    db.run("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
    db.register("a")
    db.call("load_file", "a", content=b"id\n1")
    db.run("CREATE MATERIALIZED VIEW kept AS SELECT id FROM a")
    db.register("b")
    db.load("b", source="kept")
    assert data_as_of(db, "b") == data_as_of(db, "a")


def test_retry_in_which_nothing_passes_leaves_health_and_the_held_change(chain):
    hold(chain, "a")
    held = chain.value("SELECT max(load_id) FROM loadguard.load_log")
    assert chain.call("retry_rejects", "a")[0].status == "succeeded"
    assert health(chain)["a"] == ("held",)
    assert chain.call("approve", held)[0].status == "succeeded"


def test_running_load_says_nothing_until_it_is_interrupted(db):
    queue.make_table(db, "t")
    gate = queue.Gate(db, "t")
    loader = db.connect()
    loader.connection.pgconn.send_query(b"CALL loadguard.run('t')")
    pid = gate.await_load()
    assert db.row("SELECT outcome, health FROM loadguard.status") == ("running", "ok")
    db.run("SELECT pg_terminate_backend(%s, 10000)", [pid])
    assert db.row("SELECT outcome, health FROM loadguard.status") == ("failed", "failing")


def test_table_that_was_never_loaded_has_waited_since_it_was_registered(db):
    queue.make_table(db, "t", expect_every="1 hour")
    assert (health(db), data_as_of(db, "t")) == ({"t": OK}, None)
    db.run("UPDATE loadguard.registry SET registered_at = now() - interval '2 hours'")
    assert "none has succeeded" in complaint(db).message_primary
    db.load("t", effective_at="2020-01-01")
    assert health(db) == {"t": OK} and data_as_of(db, "t").year > 2020
    for interval in ("0", "-1 day", "2000 years"):
        with pytest.raises(errors.InvalidParameterValue):
            db.register("t", expect_every=interval)
    db.call("reset_option", "t", "expect_every")


def test_every_kind_of_dependency_blocks_and_a_cycle_has_roots(db):
    queue.make_table(db, "parent")
    queue.make_table(db, "child", columns="REFERENCES parent")
    queue.make_table(db, "declared")
    db.call("add_dependency", "declared", "child")
    make_late(db, "parent")
    assert health(db) == {"parent": ("late",), "child": ("blocked", "parent"), "declared": ("blocked", "parent")}
    db.run("ALTER TABLE parent ADD FOREIGN KEY (v) REFERENCES child")
    assert health(db)["parent"] == ("late",)
    make_late(db, "child")
    assert health(db) == {"parent": ("late",), "child": ("late",), "declared": ("blocked", "child", "parent")}


def test_reader_learns_that_its_table_is_blocked_but_not_by_what_it_may_not_read(chain):
    hold(chain, "a")
    reader = chain.as_role("reader")
    reader.run("CALL loadguard.assert_healthy()")
    assert "no table is checked" in str(reader.notices[-1])
    chain.run("GRANT SELECT ON c TO reader")
    assert health(reader) == {"c": ("blocked",)}
    problem = complaint(reader)
    assert problem.message_primary.endswith("public.c is blocked by a table that you may not read")
    assert problem.message_detail is None
    assert reader.value("SELECT loadguard.open_rejects_unless_locked('a')") is None
    for argument, error in (("'{a}'", errors.InsufficientPrivilege), ("'{NULL}'", errors.NullValueNotAllowed),
                            ("'{pg_class}'", errors.ObjectNotInPrerequisiteState), ("'{1}'", errors.UndefinedTable)):
        with pytest.raises(error):
            reader.run(f"CALL loadguard.assert_healthy({argument})")
    reader.run("CALL loadguard.assert_healthy('{}')")


def test_data_is_as_old_as_the_oldest_input_was_when_it_was_read(db):
    first = stamp(db, make_chain(db)[0])
    assert [data_as_of(db, name) for name in "abc"] == [first] * 3
    queue.stage(db, "a", 3, v=2)
    second = stamp(db, db.load("a"))
    db.load("c")
    assert [data_as_of(db, name) for name in "abc"] == [second, first, first]

    held = db.load("b", dry_run=True)
    queue.stage(db, "a", 3, v=3)
    third = stamp(db, db.load("a"))
    (approval,) = db.call("approve", held.load_id)
    db.call("retry_rejects", "b")
    assert data_as_of(db, "b") == second
    db.call("undo", approval.load_id)
    assert data_as_of(db, "b") == first

    queue.make_table(db, "d")
    for name in "ab":
        db.call("add_dependency", "d", name)
    db.load("d")
    db.load("b")
    db.run("SET loadguard.log_retention = '0'; SELECT loadguard.purge()")
    assert [data_as_of(db, name) for name in "abcd"] == [third, third, first, first]


@pytest.mark.parametrize("statement, open_rejects", [
    ("LOCK a, a_history, a_staging, b_source", 1), ("ALTER TABLE a ADD w int", None), ("DROP TABLE a CASCADE", None),
    ("REINDEX TABLE a_reject", None)])
def test_status_waits_for_no_table_and_keeps_no_lock(chain, statement, open_rejects):
    chain.run("INSERT INTO a_staging VALUES (1, 1), (2, 1), (3, 1), (NULL, 1)")
    chain.load("a")
    fail(chain, "a")
    with chain.transaction():
        chain.run(statement)
        monitor = chain.connect()
        monitor.run("SET statement_timeout = '20s'; BEGIN READ ONLY")
        assert monitor.rows("SELECT open_rejects, health FROM loadguard.status") == [
            (open_rejects, "failing"), (0, "blocked"), (0, "blocked")]
        assert monitor.column("SELECT relname FROM pg_locks JOIN pg_class c ON c.oid = relation"
                              " WHERE pid = pg_backend_pid() AND relnamespace = 'public'::regnamespace") == []
        complaint(monitor)


def test_health_on_a_standby(start_server):
    primary = start_server(tcp=True)
    make_chain(primary.connect())
    hold(primary.connect(), "a")
    standby = start_server(standby_of=primary).connect()
    assert health(standby)["c"] == ("blocked", "a")
    complaint(standby)


def jobs(db, arguments):
    batch = db.value(f"SELECT loadguard.enqueue({arguments})")
    queue.wait(db, batch)
    return db.rows("SELECT substr(l.table_name, 8) AS name, l.mode, forced FROM loadguard.load_queue q"
                   " JOIN loadguard.load_log l USING (load_id) WHERE batch_id = %s ORDER BY load_id", [batch])


def test_enqueue_adds_upstream_and_downstream_and_steers_only_downstream(chain):
    plain, steered = ("full", False), ("incremental", True)
    assert jobs(chain, "'c', upstream => true") == [(name, *plain) for name in "abc"]
    assert jobs(chain, "'{a}', downstream => true") == [(name, *plain) for name in "abc"]
    assert jobs(chain, "'b'::regclass, mode => 'incremental', force => true") == [("b", *steered)]
    both = "upstream => true, downstream => true, mode => 'incremental', force => true"
    assert jobs(chain, f"'b', {both}") == [("a", *plain), ("b", *steered), ("c", *steered)]
    assert jobs(chain, f"ARRAY['a', 'c']::regclass[], {both}") == [("a", *steered), ("b", *plain), ("c", *steered)]
    with pytest.raises(errors.InvalidParameterValue):
        chain.call("enqueue", "a", mode="sideways")


def test_mode_and_force_do_not_reach_a_table_that_only_references_one(db):
    queue.make_table(db, "parent")
    queue.make_table(db, "child", columns="REFERENCES parent", mode="incremental")
    assert jobs(db, "'parent', downstream => true, mode => 'full', force => true") == [
        ("parent", "full", True), ("child", "incremental", False)]


def test_full_mode_does_not_reach_a_table_that_has_a_delta_of_its_own(db):
    db.run("""CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE staged (LIKE a INCLUDING ALL);
              CREATE TABLE copied (LIKE a INCLUDING ALL); CREATE VIEW ids AS SELECT id FROM a""")
    db.register("a")
    db.register("staged", mode="incremental")
    db.register("copied", mode="incremental", source="ids")
    db.call("add_dependency", "staged", "a")
    db.run("""CREATE TABLE joined (id int PRIMARY KEY); CREATE TABLE delta (id int);
              CREATE VIEW known AS SELECT id FROM delta JOIN a USING (id)""")
    db.register("joined", mode="incremental", source="known")
    db.run("""CREATE TABLE called (id int PRIMARY KEY);
              CREATE FUNCTION todays() RETURNS SETOF int LANGUAGE sql STABLE AS 'TABLE delta';
              CREATE VIEW hidden AS SELECT id FROM todays() id JOIN a USING (id)""")
    db.register("called", mode="incremental", source="hidden")
    assert sorted(jobs(db, "'a', downstream => true, mode => 'full', force => true")) == [
        ("a", "full", True), ("called", "incremental", False), ("copied", "full", True),
        ("joined", "incremental", False), ("staged", "incremental", False)]


def test_queued_load_has_the_note_and_force_of_its_enqueue(chain):
    hold(chain, "a")
    chain.run("SET loadguard.note = 'the supplier confirmed it'")
    jobs(chain, "'a', downstream => true, force => true")
    assert chain.column("SELECT note FROM loadguard.load_log WHERE forced") == ["the supplier confirmed it"] * 3
    assert (chain.column("SELECT v FROM c"), health(chain)["a"]) == ([2, 2, 2], OK)


def test_what_other_roles_registered_is_left_out_with_a_notice(db):
    db.run("GRANT CREATE ON SCHEMA public TO PUBLIC")
    stranger = db.as_role("stranger")
    queue.make_table(db, "a")
    db.run("GRANT SELECT ON a TO stranger")
    queue.make_copy(stranger, "b", "a")
    queue.make_copy(db, "c", "b")
    for arguments in ("'a', downstream => true", "'c', upstream => true"):
        assert [job.name for job in jobs(db, arguments)] == ["a", "c"]
        assert "left out what other roles registered: public.b\n" in db.notices.pop()
    queue.wait(db, db.value("SELECT loadguard.enqueue_all()"))
    assert "public.b" in db.notices.pop()

    db.run("ALTER TABLE c OWNER TO stranger; GRANT SELECT ON c_source TO stranger")
    jobs(db, "'a', downstream => true")
    assert db.value("SELECT run_by FROM loadguard.load_log ORDER BY load_id DESC LIMIT 1") == "stranger"


def test_derived_table_is_blocked_checked_and_caught_up(db):
    for name in ("a", "b"):
        queue.make_table(db, name, 3)
    db.run("CREATE VIEW sums AS SELECT id, a.v + b.v AS v FROM a JOIN b USING (id)")
    db.call("register_derived", "d", "sums", ["id"], expect_every="1 day")
    queue.make_copy(db, "e", "d")
    db.run("CREATE VIEW large AS SELECT id FROM d WHERE row_load_id = loadguard.current_load() AND v > 2")
    db.call("add_check", "d", "large", "large")
    assert "".join(job.name for job in jobs(db, "'e', upstream => true")) in ("abde", "bade")
    assert data_as_of(db, "e") == data_as_of(db, "d") == min(data_as_of(db, "a"), data_as_of(db, "b"))

    held = hold(db, "a")
    assert health(db) == {"a": ("held",), "b": OK, "d": ("blocked", "a"), "e": ("blocked", "a")}
    db.call("approve", held.load_id)
    stopped = db.load("d")
    assert health(db) == {"a": OK, "b": OK, "d": ("held",), "e": ("blocked", "d")}
    assert len(db.call("failing_rows", stopped.load_id, "large")) == 3
    db.call("approve", stopped.load_id)
    assert jobs(db, "'d', downstream => true, mode => 'derived'") == [("d", "derived", False), ("e", "full", False)]
    assert (db.column("SELECT v FROM e"), data_as_of(db, "e")) == ([3, 3, 3], data_as_of(db, "b"))
    db.run("CALL loadguard.assert_healthy()")
