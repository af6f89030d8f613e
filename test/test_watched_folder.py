"""Each file of a watched folder is loaded once, in the order of the names."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from support.files import write
from support.queue import Gate, await_end, connect_after_crash, enqueue
from support.steering import undo


def watch(db, folder, **options):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int)")
    db.register("t", source_path=f"{folder}/t_*.csv", **options)


def land(folder, day, *rows):
    write(folder / f"t_{day}.csv", "id,v\n" + "".join(f"{key},{value}\n" for key, value in rows))


def logged(db):
    return db.column("SELECT substring(file_name FROM 't_(\\d+)\\.csv$') || ' ' || status FROM loadguard.file_log"
                     " ORDER BY load_id")


def test_load_takes_one_file_and_run_takes_all(db, folder):
    watch(db, folder)
    assert db.load("t").status == "skipped"
    for day in (3, 1, 2):
        land(folder, day, (1, day))
    (folder / "t_4.csv").mkdir()
    db.load("t", dry_run=True)
    undo(db, db.load("t"))
    db.run("CALL loadguard.run('t')")
    db.run("CALL loadguard.run('t')")
    assert logged(db) == ["1 dry_run", "1 succeeded", "2 succeeded", "3 succeeded"]
    assert db.rows("SELECT id, v FROM t") == [(1, 3)]


def test_run_stops_at_a_file_that_aborts_until_it_is_approved(db, folder):
    watch(db, folder)
    land(folder, 1, *((key, 1) for key in range(20)))
    land(folder, 2, (1, 2))
    land(folder, 3, (1, 3))
    with pytest.raises(psycopg.Error, match="aborted"):
        db.run("CALL loadguard.run('t')")
    db.call("approve", db.value("SELECT max(load_id) FROM loadguard.load_log"))
    db.run("CALL loadguard.run('t')")
    assert logged(db) == ["1 succeeded", "2 aborted", "2 succeeded", "3 succeeded"]


def land_update_and_cut_file(db, folder):
    watch(db, folder)
    land(folder, 1, *((key, 1) for key in range(300)))
    db.load("t")
    land(folder, 2, *((key, 2) for key in range(300)))
    land(folder, 3, (1, 2))


def test_force_is_for_the_first_file_of_a_run(db, folder):
    land_update_and_cut_file(db, folder)
    with pytest.raises(psycopg.Error, match="max_delete_pct"):
        db.run("CALL loadguard.run('t', force => true)")
    assert logged(db) == ["1 succeeded", "2 succeeded", "3 aborted"]


def test_force_is_for_the_first_file_of_a_queued_load(scheduling, folder):
    db = scheduling.connect()
    land_update_and_cut_file(db, folder)
    db.run("SELECT loadguard.enqueue('{t}'::regclass[], force => true)")
    db.wait_for("SELECT every(ended_at IS NOT NULL) FROM loadguard.load_queue")
    assert logged(db) == ["1 succeeded", "2 succeeded", "3 aborted"]


def test_held_delta_that_is_overwritten_is_reported(db, folder):
    watch(db, folder, mode="incremental")
    db.run("INSERT INTO t SELECT generate_series(0, 299), 0")
    land(folder, 1, *((key, 1) for key in range(300)))
    assert [db.load("t").status for _ in range(2)] == ["aborted"] * 2
    assert not any("is discarded" in notice for notice in db.notices)
    land(folder, 1, (1, 2))
    assert "is discarded" in db.load("t").message


def test_files_that_are_passed_over_are_all_counted(db, folder):
    watch(db, folder)
    land(folder, 99, (1, 1))
    db.load("t")
    for day in range(10, 23):
        land(folder, day, (1, day))
    message = db.load("t").message
    assert message.count("is passed over") == 10 and f'3 more files passed over too, up to "{folder}/t_22' in message


def test_undo_warns_that_the_file_is_not_loaded_again(db, folder):
    watch(db, folder)
    land(folder, 1, (1, 1))
    assert 't_1.csv" still counts as loaded' in undo(db, db.load("t")).message


def test_loader_may_add_the_columns_of_a_watched_file_only(db, folder):
    watch(db, folder, on_new_column="add")
    write(folder / "t_1.csv", "id,v,x\n1,1,new\n")
    with db.as_role("folder_loader") as loader:
        db.run("GRANT ALL ON t TO folder_loader; GRANT pg_read_server_files TO folder_loader")
        held = loader.load("t", dry_run=True)
        assert [line.changes["x"]["new"] for line in loader.call("diff", held.load_id)] == ["new"]
        assert loader.call("approve", held.load_id)[0].status == "succeeded"
        (given,) = loader.call("load_file", "t", content=b"id,v,x,y\n1,1,new,2\n")
    assert given.status == "failed" and "must be owner" in given.message and "file: y" in given.message
    assert db.rows("SELECT id, x FROM t") == [(1, "new")]


def test_run_stops_at_a_file_that_fails_and_leaves_every_file_in_place(db, folder):
    watch(db, folder)
    land(folder, 1, (1, 1))
    write(folder / "t_2.csv", "no header\n")
    land(folder, 3, (1, 3))
    landed = {path: path.read_text() for path in folder.iterdir()}
    folder.chmod(0o777)
    with pytest.raises(psycopg.Error, match="no header"):
        db.run("CALL loadguard.run('t')")
    assert logged(db) == ["1 succeeded", "2 failed"]
    assert {path: path.read_text() for path in folder.iterdir()} == landed


def test_corrected_file_loads_again_and_a_copy_does_not(db, folder):
    watch(db, folder)
    for value, status in [(1, "succeeded"), (1, "skipped"), (2, "succeeded"), (1, "skipped")]:
        land(folder, 1, (1, value))
        result = db.load("t")
        assert result.status == status
    assert "earlier load" in result.message


@pytest.mark.parametrize("options, is_loaded", [
    ({}, False), ({"mode": "incremental"}, False), ({"order_by": "{v}"}, False),
    ({"mode": "incremental", "order_by": "{v}"}, True)])
def test_file_that_sorts_before_a_loaded_one(db, folder, options, is_loaded):
    watch(db, folder, **options)
    land(folder, 2, (1, 2))
    db.load("t")
    land(folder, 1, (1, 1), (2, 1))
    result = db.load("t")
    assert result.status == ("succeeded" if is_loaded else "skipped")
    assert is_loaded or "passed over" in db.notices[-1]
    assert db.column("SELECT v FROM t WHERE id = 1") == [2]


def test_purge_forgets_no_file(db, folder):
    watch(db, folder)
    for day in (1, 2, 3):
        land(folder, day, (1, day))
    db.run("CALL loadguard.run('t')")
    db.run("UPDATE loadguard.loads SET started_at = '2001-01-01', ended_at = '2001-01-01'")
    db.run("SET loadguard.log_retention = '1 day'")
    assert db.call("purge")[0].log_rows == 2
    assert db.load("t").status == "skipped" and len(logged(db)) == 3


@pytest.mark.parametrize("name", ["t_*.csv", "t_1.csv"])
def test_missing_or_closed_folder_fails(db, folder, name):
    watch(db, folder)
    db.register("t", source_path=f"{folder}/in/{name}")
    assert "No such file or directory" in db.load("t").message
    (folder / "in").mkdir(0o444)
    assert "Permission denied" in db.load("t").message


def test_file_is_loaded_once_however_the_glob_is_spelt(db, folder):
    watch(db, folder)
    db.register("t", source_path=f"{folder}*\\/t_1.csv")
    land(folder, 1, (1, 1))
    assert [db.load("t").status for _ in range(2)] == ["succeeded", "skipped"]


def test_name_that_is_not_text_fails_only_in_its_turn(db, folder):
    watch(db, folder)
    land(folder, 1, (1, 1))
    land(folder, os.fsdecode(b"2\xff"), (1, 2))
    assert db.load("t").status == "succeeded"
    assert 't_2?.csv" is not valid' in db.load("t").message


def test_old_file_that_can_no_longer_be_read_holds_up_no_other(db, folder):
    watch(db, folder)
    for day in (1, 2, 3):
        land(folder, day, (1, day))
        assert db.load("t").status == "succeeded"
        if day == 2:
            (folder / "t_1.csv").chmod(0)
    (folder / "t_3.csv").chmod(0)
    assert "Permission denied" in db.load("t").message


def test_file_that_changes_while_it_is_read_fails_the_load(db, folder):
    land(folder, 1, *((key, 1) for key in range(5000)))
    db.run("""CREATE DOMAIN waiting AS int CHECK (pg_advisory_xact_lock_shared(1) IS NOT NULL);
              CREATE TABLE t (id int PRIMARY KEY, v waiting); SELECT pg_advisory_lock(1)""")
    db.register("t", source_path=f"{folder}/t_*.csv")
    with ThreadPoolExecutor() as pool:
        loading = pool.submit(db.connect().load, "t")
        db.wait_for("SELECT count(*) FROM pg_locks WHERE NOT granted")
        with open(folder / "t_1.csv", "a") as file:
            file.write("5000,1\n")
        db.run("SELECT pg_advisory_unlock(1)")
        assert loading.result().status == "failed" and "changed" in loading.result().message
    assert db.load("t").rows_inserted == 5001


@pytest.mark.parametrize("name", ["t_{}.csv", "{}/t.csv"])
def test_files_are_known_after_their_folder_has_moved(db, folder, name):
    def add(place, day, value):
        path = folder / place / name.format(day)
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path, f"id,v\n1,{value}\n")

    db.run("CREATE TABLE t (id int PRIMARY KEY, v int)")
    for day in (1, 2):
        add("old", day, day)
    db.register("t", source_path=f"{folder}/old/{name.format('*')}")
    db.run("CALL loadguard.run('t')")
    (folder / "old").rename(folder / "new")
    db.register("t", source_path=f"{folder}/new/{name.format('*')}")
    assert db.load("t").status == "skipped"
    add("new", 3, 1)
    assert db.load("t").rows_updated == 1


@pytest.mark.parametrize("place, pattern", [("new", "new"), ("new/2026", "new/*")])
def test_files_that_have_moved_keep_their_order(db, folder, place, pattern):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int)")
    (folder / "old").mkdir()
    for day in (1, 3):
        write(folder / f"old/t_{day}.csv", f"id,v\n1,{day}\n")
    db.register("t", source_path=f"{folder}/old/t_*.csv")
    db.run("CALL loadguard.run('t')")
    write(folder / "old/t_2.csv", "id,v\n1,2\n")
    (folder / place).parent.mkdir(exist_ok=True)
    (folder / "old").rename(folder / place)
    db.register("t", source_path=f"{folder}/{pattern}/t_*.csv")
    load = db.load("t")
    assert load.status == "skipped" and 't_2.csv" is passed over, as it sorts before' in load.message
    write(folder / place / "t_4.csv", "id,v\n1,1\n")
    assert db.load("t").rows_updated == 1


@pytest.fixture
def scheduling(start_server):
    return start_server({"shared_preload_libraries": "pg_loadguard"})


def test_queue_takes_every_file_before_what_depends_on_the_table(scheduling, folder):
    db = scheduling.connect()
    watch(db, folder)
    db.run("CREATE TABLE copy (id int PRIMARY KEY, v int)")
    db.register("copy", source="t")
    for day in range(1, 5):
        land(folder, day, (1, day))
    enqueue(db, "t", "copy")
    db.wait_for("SELECT every(ended_at IS NOT NULL) FROM loadguard.load_queue")
    assert logged(db) == [f"{day} succeeded" for day in range(1, 5)]
    assert db.rows("SELECT id, v FROM copy") == [(1, 4)]


@pytest.mark.parametrize("second, status", [("id,v\n1,2\n", "aborted"), ("no header\n", "failed")],
                         ids=["aborts", "fails"])
def test_queue_stops_at_a_file_that_does_not_load(scheduling, folder, second, status):
    db = scheduling.connect()
    watch(db, folder)
    for day in (1, 3):
        land(folder, day, *((key, 1) for key in range(20)))
    write(folder / "t_2.csv", second)
    enqueue(db, "t")
    db.wait_for("SELECT every(ended_at IS NOT NULL) FROM loadguard.load_queue")
    assert logged(db) == ["1 succeeded", f"2 {status}"]


def test_a_batch_that_is_committed_late_waits_for_every_file(scheduling, folder):
    db = scheduling.connect()
    watch(db, folder)
    db.run("CREATE TABLE copy (id int PRIMARY KEY, v int)")
    db.register("copy", source="t")
    land(folder, 1, (1, 1))
    land(folder, 2, (1, 1), (2, 2))
    db.run("""CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS
              $$ BEGIN PERFORM pg_advisory_xact_lock_shared(NEW.id); RETURN NULL; END $$;
              CREATE TRIGGER hold AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION hold();
              SELECT pg_advisory_lock(1), pg_advisory_lock(2)""")
    enqueue(db, "t")
    with db.connect() as late, late.transaction():
        batch = enqueue(late, "copy")
        db.run("SELECT pg_advisory_unlock(1)")
        db.wait_for(f"SELECT count(*) = 1 {Gate.HELD} AND objid = 2")
    db.run("CREATE TABLE other (id int PRIMARY KEY)")
    db.register("other")
    # Jobs start in order, so the copy has been passed over once this one has ended.
    await_end(db, enqueue(db, "other"))
    db.run("SELECT pg_advisory_unlock(2)")
    await_end(db, batch)
    assert db.value("SELECT count(*) FROM copy") == 2


def test_cancel_stops_the_file_that_is_queued_while_it_waits(scheduling, folder):
    db = scheduling.connect()
    watch(db, folder)
    for day in range(1, 30):
        land(folder, day + 10, (1, day))
    # A trigger on the queue holds the first job between its end and its commit.
    db.run("""CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS
              $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END $$;
              CREATE TRIGGER hold AFTER UPDATE ON loadguard.jobs
              FOR EACH ROW WHEN (NEW.status = 'succeeded') EXECUTE FUNCTION hold();
              SELECT pg_advisory_lock(1)""")
    batch = enqueue(db, "t")
    db.wait_for(f"SELECT count(*) = 1 {Gate.HELD}")
    with ThreadPoolExecutor() as pool, db.connect() as canceller:
        cancelled = pool.submit(canceller.value, "SELECT loadguard.cancel(%s)", [batch])
        db.wait_for("SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted")
        db.run("SELECT pg_advisory_unlock(1)")
        assert cancelled.result() == 1
    await_end(db, batch)
    assert db.value("SELECT count(*) FROM loadguard.load_queue WHERE status = 'cancelled'") == 1


@pytest.mark.parametrize("third, health", [("id,v\n" + "".join(f"{key},2\n" for key in range(1, 20)), "held"),
                                           ("no header\n", "failing")], ids=["aborts", "fails"])
def test_a_blocked_delete_is_not_retried_once_the_next_file_has_stopped(scheduling, folder, third, health):
    db = scheduling.connect()
    watch(db, folder, threshold_floor=2)
    land(folder, 1, *[(key, 1) for key in range(1, 21)])
    db.load("t")
    db.run("CREATE TABLE child (id int PRIMARY KEY, t int REFERENCES t); INSERT INTO child VALUES (1, 1), (2, 20)")
    db.register("child")
    db.run("INSERT INTO child_staging VALUES (1, 1)")
    land(folder, 2, *[(key, 1) for key in range(1, 20)])
    write(folder / "t_3.csv", third)
    await_end(db, enqueue(db, "t", "child"))
    assert db.value("SELECT count(*) FROM child") == 1
    assert db.value("SELECT health FROM loadguard.status WHERE table_name = 'public.t'") == health


def test_schedule_loads_each_file_once_across_a_crash(scheduling, folder):
    db = scheduling.connect()
    watch(db, folder, mode="incremental")
    db.run("""CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                  IF NEW.id = 2 AND (pg_stat_file('stall', true)).size IS NOT NULL THEN PERFORM pg_sleep(60); END IF;
                  RETURN NEW; END $$;
              CREATE TRIGGER stall AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION stall()""")
    stall = db.value("SHOW data_directory") + "/stall"
    open(stall, "w").close()
    for day in range(1, 4):
        land(folder, day, (day, day))
    db.register("t", load_every="100 ms")
    worker = db.wait_for("SELECT max(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
    os.remove(stall)
    os.kill(worker, signal.SIGKILL)
    db = connect_after_crash(scheduling)
    db.wait_for("SELECT count(*) = 3 FROM t")
    assert logged(db) == [f"{day} succeeded" for day in range(1, 4)]


def test_schedule_stops_when_its_role_may_no_longer_read_files(scheduling, folder):
    db = scheduling.connect()
    user = db.as_role("loader")
    db.run("GRANT CREATE ON SCHEMA public TO loader; GRANT pg_read_server_files TO loader")
    watch(user, folder)
    db.run("REVOKE pg_read_server_files FROM loader")
    land(folder, 1, (1, 1))
    user.register("t", load_every="100 ms")
    db.wait_for("SELECT count(*) FROM loadguard.load_log WHERE sqlstate = '42501'")
    assert logged(db) == []
