"""A row stamped before a load, and committed after it, is read by the next load."""

import pytest

WRITE = "INSERT INTO origin VALUES (1, now())"


@pytest.fixture
def loader(db):
    """An ordinary role: pg_stat_activity hides other roles' transactions from it."""
    session = db.as_role("loader")
    db.run("GRANT CREATE ON SCHEMA public TO loader")
    session.run("""
        CREATE TABLE origin (id int, stamped_at timestamptz);
        GRANT INSERT ON origin TO PUBLIC;
        CREATE TABLE t (id int PRIMARY KEY);
        CREATE VIEW changed AS SELECT id FROM origin WHERE stamped_at > (SELECT loadguard.bookmark('t'))""")
    session.register("t", source="changed", mode="incremental")
    assert inserted(session) == 0
    return session


def inserted(session):
    result = session.load("t")
    assert result.status == "succeeded", result.message
    return result.rows_inserted


def test_writer_of_another_role(db, loader):
    writer = db.as_role("writer")
    writer.run(f"BEGIN; {WRITE}")
    assert [inserted(loader), inserted(loader)] == [0, 0]
    writer.run("COMMIT")
    assert inserted(loader) == 1


def test_writer_that_has_begun_but_not_yet_written(db, loader):
    writer = db.as_role("writer")
    writer.run("BEGIN")
    assert inserted(loader) == 0
    writer.run(f"{WRITE}; COMMIT")
    assert inserted(loader) == 1


def test_writer_whose_activity_is_not_tracked(db, loader):
    db.run("SET track_activities = off")
    db.run(f"BEGIN; {WRITE}")
    assert inserted(loader) == 0
    db.run("COMMIT")
    assert inserted(loader) == 1


def test_writer_that_began_after_the_loader_last_looked_at_activity(db, loader):
    """The server keeps one view of pg_stat_activity for a whole transaction."""
    with loader.transaction():
        loader.run("SELECT count(*) FROM pg_stat_activity")
        db.run(f"BEGIN; {WRITE}")
        assert inserted(loader) == 0
    db.run("COMMIT")
    assert inserted(loader) == 1


def test_prepared_transaction(db, loader):
    db.run(f"BEGIN; {WRITE}; PREPARE TRANSACTION 'late'")
    try:
        assert [inserted(loader), inserted(loader)] == [0, 0]
    finally:
        db.run("COMMIT PREPARED 'late'")
    assert inserted(loader) == 1


def test_callers_own_transaction(loader):
    with loader.transaction():
        assert inserted(loader) == 0
        loader.run(WRITE)
    assert inserted(loader) == 1


def test_bookmark_advances_once_the_writers_are_gone(db, loader):
    db.run(WRITE)
    assert inserted(loader) == 1
    # Autovacuum, for one, may hold the bookmark back for a moment.
    assert loader.wait_for("SELECT rows_staged = 0 FROM loadguard.load('t')", timeout=10)
