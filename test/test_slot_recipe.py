"""The guide's recipe for a replication slot, as printed, on a server that crashes."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from support.manual import run_slot_recipe
from support.queue import PRELOAD, Gate

ROWS = "SELECT order_id, status, note FROM {}"
DIFFERENCES = f"""
    SELECT count(*) FROM (({ROWS.format('orders')} EXCEPT {ROWS.format('orders_now')})
                UNION ALL ({ROWS.format('orders_now')} EXCEPT {ROWS.format('orders')})) d"""
# Too large and too random to stay in the row, so an update that leaves it alone does not send it.
TOASTED = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 500) i)"


@pytest.fixture
def server(start_wal2json_server):
    server = start_wal2json_server(PRELOAD)
    run_slot_recipe(server.connect())
    return server


def catch_up(db):
    db.run("CALL read_slot()")
    db.wait_for(f"SELECT ({DIFFERENCES}) = 0 AND NOT EXISTS (TABLE order_events)")


def history(db, order_id):
    return db.rows("SELECT change_data_indicator, status FROM orders_psa WHERE order_id = %s"
                   " ORDER BY commit_lsn, change_number", [order_id])


def assert_nothing_to_report(db):
    assert db.rows("SELECT DISTINCT status, message FROM loadguard.load_log") == [("succeeded", None)]


def test_it_runs_as_printed_and_follows_every_kind_of_change(server):
    db = server.connect()
    db.wait_for(f"SELECT ({DIFFERENCES}) = 0")
    assert db.rows(ROWS.format("orders_now")) == [(1, "sent", "Leave at the door")]
    assert history(db, 2) == [("C", "new"), ("D", "new")]

    db.copy("COPY orders (order_id, status) FROM STDIN", "".join(f"{id}\tcopied\n" for id in range(10, 20)))
    db.run(f"UPDATE orders SET note = {TOASTED} WHERE order_id = 10")
    with db.transaction(), db.connect() as other:
        db.run("UPDATE orders SET status = 'began first' WHERE order_id = 11")
        other.run("UPDATE orders SET status = 'committed first' WHERE order_id = 12")
        other.run("SELECT pg_logical_emit_message(false, 'note', 'no change')")
        other.run("CALL read_slot()")
    catch_up(db)
    db.run("UPDATE orders SET status = 'paid' WHERE order_id = 10; UPDATE orders SET order_id = 3 WHERE order_id = 10")
    catch_up(db)
    assert db.value("SELECT length(note) FROM orders_now WHERE order_id = 3") == 16_000
    assert_nothing_to_report(db)


def test_truncate_waits_for_approval_while_events_land(server):
    db = server.connect()
    db.run("INSERT INTO orders SELECT generate_series(10, 29), 'new'")
    catch_up(db)
    db.run("TRUNCATE orders; INSERT INTO orders VALUES (10, 'again')")
    db.run("CALL read_slot()")
    # The PSA records the delete of order 10, and then its return.
    for table, deleted in [("orders_psa", 21), ("orders_now", 20)]:
        held = db.wait_for("SELECT load_id FROM loadguard.load_log WHERE status = 'aborted' AND target = %s::regclass",
                           [table])
        db.run("INSERT INTO orders SELECT max(order_id) + 100, 'during the review' FROM orders")
        db.run("CALL read_slot()")
        db.wait_for("SELECT max(ended_at) FILTER (WHERE queued_at > %s) IS NOT NULL FROM loadguard.load_queue"
                    " WHERE target = %s::regclass", [db.value("SELECT now()"), table])
        assert db.call("approve", held)[0].rows_deleted == deleted
    catch_up(db)
    assert db.value("SELECT count(*) FROM orders_now") == 3


def test_crash_between_reading_the_slot_and_committing(server):
    db = server.connect()
    catch_up(db)
    for status in ("paid", "sent", "paid"):
        db.run("UPDATE orders SET status = %s", [status])
    gate = Gate(db, "order_events")
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(server.connect().run, "CALL read_slot()")
        gate.await_load()
        server.restart("immediate")
        with pytest.raises(psycopg.OperationalError):
            reading.result()

    db = server.connect()
    assert db.value("SELECT status FROM orders_now") == "sent"
    catch_up(db)
    assert [status for _, status in history(db, 1)] == ["new", "sent", "paid", "sent", "paid"]
    assert_nothing_to_report(db)


def test_crash_that_takes_the_slot_back(server):
    db = server.connect()
    for status in ("paid", "sent", "paid"):
        db.run("UPDATE orders SET status = %s", [status])
    catch_up(db)
    server.restart("immediate")

    db = server.connect()
    assert db.value("SELECT confirmed_flush_lsn < lsn FROM pg_replication_slots, slot_position")
    db.run("UPDATE orders SET status = 'returned'")
    catch_up(db)
    assert [status for _, status in history(db, 1)] == ["new", "sent", "paid", "sent", "paid", "returned"]
    assert_nothing_to_report(db)


def test_slot_moves_on_while_the_table_is_idle(server):
    db = server.connect()
    db.run("CREATE TABLE unrelated AS SELECT 1")
    written = db.value("SELECT pg_current_wal_lsn()")
    for _ in range(2):
        db.run("CALL read_slot()")
    assert db.value("SELECT confirmed_flush_lsn >= %s FROM pg_replication_slots", [written])
