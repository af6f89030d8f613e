"""Which sessions hold a bookmark back, and whose bookmark a source reads."""

import pytest

CHANGED = "SELECT id FROM origin WHERE stamped_at > (SELECT loadguard.bookmark('{}'))"
WRITE = "INSERT INTO origin VALUES (1, now())"


def make_target(db):
    db.run(f"""
        CREATE TABLE origin (id int, stamped_at timestamptz);
        CREATE TABLE t (id int PRIMARY KEY);
        CREATE VIEW changed AS {CHANGED.format('t')}""")
    db.register("t", source="changed", mode="incremental")


@pytest.mark.parametrize("steps", [["BEGIN", "SET track_activities = off", "SET track_activities = on"],
                                   ["SET track_activities = off", "BEGIN", "SET track_activities = on"]])
def test_transaction_whose_start_is_no_longer_reported(db, steps):
    make_target(db)
    writer = db.connect()
    for step in steps:
        writer.run(step)
    assert db.load("t").rows_inserted == 0
    writer.run(f"{WRITE}; COMMIT")
    assert db.load("t").rows_inserted == 1


def test_walsender_holds_it_back_only_if_it_has_written(start_server):
    server = start_server({"wal_level": "logical", "autovacuum": "off"})
    db = server.connect()
    make_target(db)
    walsender = server.connect(replication="database")
    # This leaves it idle in a transaction.
    walsender.run("CREATE_REPLICATION_SLOT s TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT")
    now = db.value("SELECT now()")
    db.load("t")
    assert db.value("SELECT loadguard.bookmark('t')") >= now

    writer = server.connect(replication="database")
    writer.run(f"BEGIN; {WRITE}")
    assert db.load("t").rows_inserted == 0
    writer.run("COMMIT")
    assert db.load("t").rows_inserted == 1


class TestOtherBookmark:
    @pytest.fixture(autouse=True)
    def copied(self, db):
        make_target(db)
        db.run(f"""
            {WRITE};
            CREATE TABLE u (id int PRIMARY KEY);
            CREATE VIEW own AS {CHANGED.format('u')};
            CREATE VIEW copied AS TABLE changed;
            CREATE FUNCTION since() RETURNS timestamptz STABLE LANGUAGE plpgsql
                AS $$ BEGIN RETURN loadguard.bookmark('t'); END $$;
            CREATE VIEW hidden AS SELECT id FROM origin WHERE stamped_at > since()""")

    @staticmethod
    def warnings(db):
        count = sum("a source of public.u reads the bookmark of public.t" in notice for notice in db.notices)
        db.notices.clear()
        return count

    @pytest.mark.parametrize("sources, at_register, at_load", [
        ({"source": "own"}, 0, 0),
        ({"source": "copied"}, 1, 1),
        ({"source": "own", "delete_source": "copied"}, 1, 1),
        ({"source": "copied", "delete_source": "changed"}, 1, 1),
        ({"source": "hidden"}, 0, 1),
    ])
    def test_warns_once(self, db, sources, at_register, at_load):
        db.register("u", mode="incremental", **sources)
        assert self.warnings(db) == at_register
        assert db.load("u").status == "succeeded"
        assert self.warnings(db) == at_load
