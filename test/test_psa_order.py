"""Records that reach a PSA in another order than that of their positions."""

import pytest

from support.steering import content, counts, snapshot


def test_key_returns_to_a_snapshot_with_its_old_timestamp(db):
    db.run("CREATE TABLE l (id int, inscription_timestamp timestamptz)")
    db.call("register_psa", "p", "l", ["id"], mode="full")
    one, two, three = (1, "2025-01-01"), (2, "2025-01-02"), (3, "2025-02-01")
    snapshot(db, one, two)
    assert counts(snapshot(db, two)) == ("succeeded", 0, 0, 1, 0)
    assert counts(snapshot(db, one)) == ("succeeded", 0, 0, 0, 0)
    assert counts(snapshot(db, one, two)) == ("succeeded", 1, 0, 0, 0)
    assert counts(snapshot(db, two)) == ("succeeded", 0, 0, 1, 0)
    assert counts(snapshot(db, one, two, three)) == ("succeeded", 2, 0, 0, 0)
    assert snapshot(db, one, two, three).rows_unchanged == 3
    assert content(db, "id", "p_current") == [(1,), (2,), (3,)]


def test_key_returns_changed_with_a_timestamp_before_its_delete(db):
    db.run("CREATE TABLE l (id int, v text, inscription_timestamp timestamptz)")
    db.call("register_psa", "p", "l", ["id"], mode="full")
    snapshot(db, (1, "a", "2025-01-01"), (2, "b", "2025-01-05"))
    snapshot(db, (2, "b", "2025-01-05"))
    latest = (1, "changed", "2025-01-03"), (2, "c", "2025-01-09")
    snapshot(db, *latest)
    assert content(db, table="p_current") == [(1, "changed"), (2, "c")]
    assert snapshot(db, *latest).rows_unchanged == 2


def test_old_snapshot_does_not_delete_a_key_that_came_after_it(db):
    db.run("CREATE TABLE l (id int, inscription_timestamp timestamptz)")
    db.call("register_psa", "p", "l", ["id"], mode="full")
    snapshot(db, (1, "2025-01-01"))
    snapshot(db, (1, "2025-01-02"), (2, "2025-01-02"))
    assert counts(snapshot(db, (1, "2025-01-01"))) == ("succeeded", 0, 0, 0, 0)
    assert snapshot(db, (1, "2025-01-03")).rows_deleted == 1


def test_key_that_returned_with_its_old_timestamp_makes_no_later_snapshot_old(db):
    db.run("CREATE TABLE l (id int, inscription_timestamp timestamptz)")
    db.call("register_psa", "p", "l", ["id"], mode="full")
    one, two = (1, "2025-01-01"), (2, "2025-01-02")
    for rows in ([one, two], [two], [one, two], [one, two, (3, "2025-01-03"), (None, "2025-01-03")]):
        snapshot(db, *rows)
    assert snapshot(db, one, two).rows_deleted == 1
    assert content(db, "id", "p_current") == [(1,), (2,)]
    assert db.value("SELECT count(*) FROM p_reject WHERE resolved_by_load_id IS NULL") == 0


def test_snapshot_cannot_go_before_what_a_delta_stored(db):
    db.run("CREATE TABLE l (id int, v text, seq int)")
    db.call("register_psa", "p", "l", ["id"], order_by=["seq"])
    snapshot(db, (1, "a", 10), (2, "a", 10))
    assert counts(snapshot(db, (1, "b", 0), (2, "a", 0), mode="full")) == ("succeeded", 0, 0, 0, 1)


def test_late_record_was_never_the_valid_version(db):
    db.run("CREATE TABLE l (id int, v text, seq int)")
    db.call("register_psa", "p", "l", ["id"], order_by=["seq"])
    for record in ((1, "first", 1), (1, "last", 5), (1, "late", 3)):
        snapshot(db, record)
    db.call("create_views", "p")
    first, late, last = db.rows("SELECT valid_from, valid_to FROM p_versions ORDER BY seq")
    assert first.valid_to == last.valid_from < late.valid_from == late.valid_to


def test_retried_repeat_outlasts_the_repeat_that_was_dropped_before_it(db):
    db.run("CREATE TABLE l (id int, v int, seq int); CREATE TABLE p (id int, v int CHECK (v > 0), seq int)")
    db.call("register_psa", "p", "l", ["id"], order_by=["seq"])
    snapshot(db, (1, 1, 1), (1, -2, 2), (1, 1, 3))
    snapshot(db, (1, -2, 4))
    db.run("UPDATE p_reject SET v = 2")
    db.call("retry_rejects", "p")
    assert content(db, "id, v", "p_current") == [(1, 2)]


def test_retried_repeat_outlasts_the_absence_that_its_missing_key_caused(db):
    db.run("""CREATE TABLE l (id int, v int, inscription_timestamp timestamptz);
              CREATE TABLE p (id int, v int CHECK (v > 0))""")
    db.call("register_psa", "p", "l", ["id"], mode="full")
    snapshot(db, (1, -1, "2025-01-01"), (2, 1, "2025-01-01"))
    snapshot(db, (None, 1, "2025-01-02"), (2, 1, "2025-01-02"))
    db.run("UPDATE p_reject SET id = 1, v = 1")
    db.call("retry_rejects", "p")
    assert content(db, "id, v", "p_current") == [(1, 1), (2, 1)]


@pytest.mark.parametrize("vanishes", [False, True])
def test_open_reject_does_not_hide_the_row_of_a_later_snapshot(db, vanishes):
    db.run("CREATE TABLE l (id int, v text, seq int); CREATE TABLE t (id int, v int, seq int)")
    db.call("register_psa", "t", source="l", key=["id"], mode="full", order_by=["seq"])
    for rows in ["(1, '1', 1),", "(1, 'bad', 3),", *[""] * vanishes, "(1, '5', 1),"]:
        db.run(f"TRUNCATE l; INSERT INTO l VALUES {rows} (2, '1', 2)")
        db.load("t")
    assert db.rows("SELECT id, v FROM t_current ORDER BY 1") == [(1, 5), (2, 1)]


def test_retry_keeps_a_key_that_was_rejected_again_when_it_returned(db):
    db.run("CREATE TABLE l (id int, v int, seq int); CREATE TABLE t (LIKE l, CONSTRAINT small CHECK (v < 9))")
    db.call("register_psa", "t", source="l", key=["id"], order_by=["seq"])
    for rows in ["(1, 9, 1),", "", "(1, 9, 1),"]:
        db.run(f"TRUNCATE l; INSERT INTO l VALUES {rows} (2, 1, 2)")
        db.load("t", mode="full")
    db.run("ALTER TABLE t DROP CONSTRAINT small")
    db.call("retry_rejects", "t")
    assert db.rows("SELECT id, v FROM t_current ORDER BY 1") == [(1, 9), (2, 1)]


@pytest.mark.parametrize("last, live", [("(5, 1, '1')", [1, 5, 6]), ("(6, 2, '1')", [5, 6])])
def test_rejected_key_vanishes_only_from_the_scope_that_it_was_last_in(db, last, live):
    db.run("CREATE TABLE l (id int, s int, v text); CREATE TABLE t (id int, s int, v int)")
    db.call("register_psa", "t", source="l", key=["id"], mode="full", scope_columns=["s"])
    for rows in ["(1, 1, 'bad'), (5, 1, '1')", "(1, 2, 'worse'), (6, 2, '1')", last]:
        db.run(f"TRUNCATE l; INSERT INTO l VALUES {rows}")
        db.load("t")
    db.run("UPDATE t_reject SET v = 20 WHERE s = 2")
    db.call("retry_rejects", "t")
    assert db.column("SELECT id FROM t_current ORDER BY 1") == live
