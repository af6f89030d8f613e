"""Rows that leave a table without history: as_of and diff of the time before warn, and undo refuses."""

import psycopg
import pytest

from support.steering import load_rows, refused, undo

ROWS = [(1, "a"), (2, "b"), (11, "c"), (12, "d")]
LOSSES = {
    "drop": "DROP TABLE old.low",
    "drop schema": "DROP SCHEMA old CASCADE",
    "detach": "ALTER TABLE t DETACH PARTITION old.low",
    "detach concurrently": "ALTER TABLE t DETACH PARTITION old.low CONCURRENTLY",
    "truncate": "TRUNCATE t",
    "truncate a partition": "TRUNCATE old.low",
}


class Table:
    """The keyed table or PSA t, in three partitions, of which the last stays empty."""

    def __init__(self, db, is_psa, persistence=""):
        self.db, self.is_psa = db, is_psa
        db.run(f"""
            CREATE SCHEMA old;
            CREATE TABLE l (id int, v text);
            CREATE TABLE t (id int {'' if is_psa else 'PRIMARY KEY'}, v text) PARTITION BY RANGE (id);
            CREATE {persistence} TABLE old.low PARTITION OF t FOR VALUES FROM (0) TO (10);
            CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (1000000);
            CREATE TABLE spare PARTITION OF t FOR VALUES FROM (1000000) TO (2000000)""")
        db.call("register_psa" if is_psa else "register", "t", source="l", key=["id"], mode="incremental",
                consume_source=True)

    def load(self, *rows, **arguments):
        return load_rows(self.db, *rows, source="l", **arguments)

    def by_hand(self, statement):
        """Past a PSA's guards."""
        self.db.run("SET session_replication_role = replica")
        self.db.run(statement)
        self.db.run("RESET session_replication_role")

    def insert_by_hand(self, first, last):
        columns, values = (", inscription_timestamp, inscription_record_id", ", now(), 1") if self.is_psa else ("", "")
        self.db.run(f"INSERT INTO t (id, v{columns}) SELECT g, 'x'{values} FROM generate_series({first}, {last}) g")


@pytest.fixture(params=["keyed", "psa"])
def table(request, db):
    return Table(db, request.param == "psa")


def clock(db):
    return db.value("SELECT clock_timestamp()")


def warns(db, query):
    db.notices.clear()
    db.run(query)
    return any(notice.startswith("WARNING") and "without history" in notice for notice in db.notices)


def as_of_warns(db, instant):
    return warns(db, f"SELECT FROM loadguard.as_of(NULL::t, '{instant}')")


def diff_warns(db, load):
    answers = {warns(db, f"SELECT FROM loadguard.{reader}({load.load_id})") for reader in ("diff", "diff_summary")}
    (answer,) = answers
    return answer


def assert_lost(table, load, instant):
    assert diff_warns(table.db, load) and as_of_warns(table.db, instant)
    if not table.is_psa:
        with refused("without history"):
            undo(table.db, load)


def assert_whole(table, load, instant):
    assert not diff_warns(table.db, load) and not as_of_warns(table.db, instant)


@pytest.mark.parametrize("loss", LOSSES)
def test_only_the_time_before_a_loss_is_in_doubt(db, table, loss):
    table.load(*ROWS)
    earlier, before = table.load((11, "C")), clock(db)
    table.by_hand(LOSSES[loss])
    after = clock(db)
    assert_lost(table, earlier, before)
    assert not warns(db, "SELECT FROM loadguard.as_of(NULL::t, now())")
    if "truncate" not in loss:
        assert not as_of_warns(db, after)

    later = table.load(*[(id, "new") for id in range(20, 30)])
    then = clock(db)
    db.run("VACUUM FULL t")
    for _ in range(2):
        assert_lost(table, earlier, before)
        assert_whole(table, later, then)
        table.load((40, "x"), dry_run=True)
    if not table.is_psa:
        assert undo(db, later).rows_deleted == 10


def test_rows_inserted_by_hand_do_not_hide_a_loss(db, table):
    load, before = table.load(*ROWS), clock(db)
    table.by_hand("TRUNCATE old.low")
    table.insert_by_hand(1, 9)
    assert_lost(table, load, before)
    table.load((20, "x"))
    assert_lost(table, load, before)


@pytest.mark.parametrize("change", [
    "VACUUM FULL t", "CLUSTER high USING high_pkey", "ALTER TABLE t ALTER v TYPE varchar(9)",
    "DROP TABLE spare", "TRUNCATE spare", "ALTER TABLE t DETACH PARTITION spare", "ALTER TABLE high SET UNLOGGED",
    "CREATE TABLE more PARTITION OF t DEFAULT",
    "ALTER TABLE t DETACH PARTITION old.low; ALTER TABLE t ATTACH PARTITION old.low FOR VALUES FROM (0) TO (10)",
    """SELECT loadguard.erase('t', '{"id": 1}')"""])
def test_nothing_is_lost_by(db, table, change):
    table.insert_by_hand(5, 6)
    table.load(*ROWS)
    load, before = table.load((11, "C")), clock(db)
    table.by_hand(change)
    assert_whole(table, load, before)
    db.run("VACUUM FULL old.low")
    assert_whole(table, load, before)
    table.load((20, "x"))
    assert_whole(table, load, before)
    if not table.is_psa:
        assert undo(db, load).rows_updated == 1


def test_large_table_is_counted_again_as_partitions_come_and_go(db):
    table = Table(db, is_psa=False)
    db.run("INSERT INTO l SELECT g, 'x' FROM generate_series(1, 30000) g")
    db.load("t")
    db.run("CREATE TABLE more (LIKE t INCLUDING DEFAULTS); INSERT INTO more SELECT generate_series(-50, -1)")
    db.run("ALTER TABLE t ATTACH PARTITION more FOR VALUES FROM (-100) TO (0)")
    earlier, before = table.load((11, "a")), clock(db)
    db.run("DROP TABLE old.low")
    later, after = table.load((11, "b")), clock(db)
    assert later.target_rows == db.value("SELECT count(*) FROM t")
    db.run("VACUUM FULL t")
    assert_lost(table, earlier, before)
    assert_whole(table, later, after)


def test_replayed_loads_go_by_their_own_instants(db, table):
    table.load(*ROWS, effective_at="2020-01-01")
    table.by_hand("TRUNCATE t")
    table.load(*ROWS, effective_at="2021-01-01")
    assert as_of_warns(db, "2020-06-01") and not as_of_warns(db, "2021-01-01")


def test_truncate_in_the_transaction_that_made_the_table(db):
    with db.transaction():
        table = Table(db, is_psa=False)
        load, before = table.load(*ROWS), clock(db)
        db.run("TRUNCATE t")
    assert_lost(table, load, before)


@pytest.mark.parametrize("scan", ["enable_seqscan", "enable_indexscan"])
def test_truncate_is_noticed_after_anothers_upkeep_at_repeatable_read(db, scan):
    table = Table(db, is_psa=False)
    table.load(ROWS[0])
    db.run(f"SET {scan} = off; SET enable_bitmapscan = off; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.connect().call("reset_bookmark", "t")
    table.load(*ROWS)
    before = clock(db)
    db.run("TRUNCATE old.low")
    db.notices.clear()
    db.run("SELECT * FROM loadguard.as_of(NULL::t, %s)", [before])
    assert db.notices
    db.run("ROLLBACK")


@pytest.mark.parametrize("is_psa", [False, True])
def test_crash_loses_the_rows_of_an_unlogged_table(start_server, is_psa):
    server = start_server()
    with server.connect() as db:
        table = Table(db, is_psa, "UNLOGGED")
        load, before = table.load(*ROWS), clock(db)
    server.restart()
    with server.connect() as table.db:
        assert_whole(table, load, before)
    server.restart("immediate")
    with server.connect() as table.db:
        table.insert_by_hand(5, 9)
        assert_lost(table, load, before)
        later = table.load(*ROWS)
        assert_lost(table, load, before)
        assert_whole(table, later, clock(table.db))


def test_standby_and_restored_dump_know_the_same(start_server):
    server = start_server()
    with server.connect() as db:
        table = Table(db, is_psa=False)
        earlier, before = table.load(*ROWS), clock(db)
        db.run("TRUNCATE old.low")
        with start_server(standby_of=server).connect() as standby:
            assert diff_warns(standby, earlier) and as_of_warns(standby, before)
        later, after = table.load(*ROWS), clock(db)
        db.run("CREATE DATABASE copy")
        dump = server.folder / "dump"
        server.program("pg_dump", "--format=custom", "--file", dump, "postgres")
        server.program("pg_restore", "--exit-on-error", "--dbname=copy", dump)
        table.db = db.connect(dbname="copy")
        assert_lost(table, earlier, before)
        assert_whole(table, later, after)
        assert undo(table.db, later).rows_deleted == 2


def test_table_last_loaded_by_an_earlier_version(db, table):
    load, before = table.load(*ROWS), clock(db)
    db.run("DELETE FROM loadguard.target_files")
    assert_whole(table, load, before)
    db.run("DROP TABLE old.low")
    assert_lost(table, load, before)


@pytest.mark.parametrize("how", ["", "CONCURRENTLY", "FINALIZE"])
def test_detached_partition_loses_its_guards(db, table, how):
    db.register("t", protect=True)
    load, before = table.load(*ROWS), clock(db)
    if how == "FINALIZE":
        reader = db.connect()
        with reader.transaction(), pytest.raises(psycopg.errors.LockNotAvailable):
            reader.run("TABLE t")
            db.connect(options="-c lock_timeout=100").run(LOSSES["detach concurrently"])
        assert_lost(table, load, before)
    db.run(f"ALTER TABLE t DETACH PARTITION old.low {how}")
    assert db.column("SELECT tgname FROM pg_trigger WHERE tgrelid = 'old.low'::regclass") == []
    assert_lost(table, load, before)


def test_approve_is_refused_once_the_rows_that_it_found_unchanged_have_gone(db):
    db.run("CREATE TABLE kept (id int PRIMARY KEY); INSERT INTO kept VALUES (1)")
    db.register("kept")
    db.run("INSERT INTO kept_staging VALUES (1), (2)")
    held = db.load("kept", dry_run=True)
    db.run("TRUNCATE kept")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="left the table without history"):
        db.call("approve", held.load_id)
    assert db.load("kept").rows_inserted == 2


@pytest.mark.parametrize("loss, warns", [
    ("TRUNCATE refilled", True), ("TRUNCATE early", True), ("DROP TABLE early", False),
    ("TRUNCATE refilled; INSERT INTO refilled VALUES (0)", True),
    ("TRUNCATE refilled; SELECT loadguard.retry_rejects('refilled')", True),
    ("TRUNCATE refilled; SELECT loadguard.load('refilled', dry_run => true)", True),
    ("TRUNCATE refilled; SELECT loadguard.load_file('refilled', content => 'id\n1')", True),
    ("TRUNCATE refilled; SELECT loadguard.retry_rejects('refilled'); CLUSTER late USING late_pkey", True),
    ("TRUNCATE refilled; SELECT loadguard.load('refilled', mode => 'full')", False),
    ("TRUNCATE refilled; SELECT loadguard.approve(load_id)"
     " FROM loadguard.load('refilled', mode => 'full', dry_run => true)", False),
    ("TRUNCATE refilled; SELECT loadguard.reset_bookmark('refilled')", False),
])
def test_load_warns_once_if_a_truncate_has_taken_what_lies_behind_the_watermark(db, loss, warns):
    db.run("""CREATE TABLE refilled (id int PRIMARY KEY) PARTITION BY RANGE (id);
              CREATE TABLE early PARTITION OF refilled FOR VALUES FROM (0) TO (3);
              CREATE TABLE late PARTITION OF refilled DEFAULT; CREATE TABLE s AS SELECT generate_series(1, 5) AS id""")
    db.register("refilled", source="s", mode="incremental", watermark_column="id")
    db.load("refilled")
    db.run(loss)
    assert ("has lost rows" in (db.load("refilled").message or "")) == warns
    assert db.load("refilled").message is None


def test_partition_filled_before_the_last_load_does_not_hide_a_loss(db):
    table = Table(db, is_psa=False)
    db.run("CREATE TABLE next (LIKE t INCLUDING DEFAULTS); INSERT INTO next (id) VALUES (2000001), (2000002)")
    table.load(*ROWS)
    as_of = f"SELECT * FROM loadguard.as_of(NULL::t, '{clock(db)}')"
    db.run("DROP TABLE old.low; ALTER TABLE t ATTACH PARTITION next FOR VALUES FROM (2000000) TO (3000000)")
    assert warns(db, as_of)
    table.load((13, "e"))
    assert warns(db, as_of)


def test_rows_from_before_registration_may_move_to_another_partition(db):
    db.run("""CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
              CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100); INSERT INTO t VALUES (1, 'a')""")
    db.register("t", mode="incremental")
    load_rows(db, (2, "b"))
    as_of = f"SELECT * FROM loadguard.as_of(NULL::t, '{clock(db)}')"
    db.run("""CREATE TABLE wide (LIKE t); INSERT INTO wide TABLE low; DROP TABLE low;
              ALTER TABLE t ATTACH PARTITION wide FOR VALUES FROM (0) TO (1000)""")
    assert not warns(db, as_of)
