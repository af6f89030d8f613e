"""A file is a source like any other: by path, as a value, or through COPY."""

import gzip
import subprocess
from contextlib import nullcontext

import psycopg
import pytest
import xxhash

from support.files import load_text, write
from support.steering import undo

CSV = "id,v,n\n1,a,10\n2,b,20\n3,c,30\n"
ROWS = [(1, "a", 10), (2, "b", 20), (3, "c", 30)]
MANY = "id,v,n\n" + "".join(f"{i},x,{i}\n" for i in range(1, 3001))


@pytest.fixture
def table(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v text, n int CHECK (n >= 0))")
    db.register("t")


def rows(db, relation="t"):
    return db.rows(f"SELECT id, v, n FROM {relation} ORDER BY id")


def rejects(db):
    return db.rows("SELECT reject_reason, split_part(reject_detail, ':', 1), source_row FROM t_reject"
                   " WHERE resolved_by_load_id IS NULL ORDER BY 2")


def test_path_and_content_are_logged_and_leave_the_staging_table_alone(db, table, folder):
    db.run("INSERT INTO t_staging VALUES (9, 'staged', 9)")
    path = write(folder / "a.csv", CSV)
    assert db.call("load_file", "t", path=path)[0].rows_inserted == 3
    packed = gzip.compress(b"n;ID\n10;1\n21;2\n")
    result = db.call("load_file", "t", content=packed, name="b.csv.gz")[0]
    assert (result.rows_updated, result.rows_deleted, result.rows_unchanged) == (1, 1, 1)
    assert rows(db) == [(1, "a", 10), (2, "b", 21)]
    assert db.value("SELECT count(*) FROM t_staging") == 1
    assert db.rows("SELECT table_name, file_name, bytes, file_checksum, status FROM loadguard.file_log"
                   " ORDER BY load_id") == [
        ("public.t", path, len(CSV), xxhash.xxh128_hexdigest(CSV), "succeeded"),
        ("public.t", "b.csv.gz", len(packed), xxhash.xxh128_hexdigest(packed), "succeeded")]
    undo(db, result)
    assert rows(db) == ROWS


def test_file_neither_reads_nor_consumes_the_registered_source(db, table):
    db.run("CREATE TABLE s AS SELECT 9 AS id, 'landed' AS v, 9 AS n")
    db.register("t", source="s", consume_source=True)
    load_text(db, CSV)
    assert (rows(db), rows(db, "s")) == (ROWS, [(9, "landed", 9)])


@pytest.mark.parametrize("route", ["load_file", "run_file", "copy"])
def test_every_route_heeds_the_arguments(db, table, route):
    def load(text, **arguments):
        separator = " " if route == "copy" else " => "
        given = ", ".join(f"{name}{separator}'{value}'" for name, value in arguments.items())
        if route == "copy":
            db.copy(f"COPY t FROM STDIN (FORMAT loadguard, {given})", text.encode())
        else:
            verb = "CALL" if route == "run_file" else "SELECT"
            db.run(f"{verb} loadguard.{route}('t', content => %s, {given})", [text.encode()])

    load(MANY, effective_at="2020-01-01 00:00+00")
    assert db.value("SELECT every(row_updated_at = '2020-01-01 00:00+00') FROM t")
    load('{"id": 0}', name="a.jsonl", mode="incremental")
    load(CSV, force=True, dry_run=True)
    with nullcontext() if route == "load_file" else pytest.raises(psycopg.Error, match="expected_rows is 2"):
        load(CSV, force=True, expected_rows=2)
    assert db.value("SELECT count(*) FROM t") == 3001
    load(CSV, force=True)
    assert rows(db) == ROWS
    assert db.column("SELECT status FROM loadguard.file_log ORDER BY load_id") == [
        "succeeded", "succeeded", "dry_run", "failed", "succeeded"]


def test_column_that_the_table_lacks_fails_unless_it_is_ignored(db, table):
    result = load_text(db, "id,extra\n1,x\n")
    assert result.status == "failed" and "extra" in result.message
    db.register("t", on_new_column="ignore")
    assert load_text(db, "id,extra\n1,x\n").rows_inserted == 1


def test_unchanged_rows_write_no_wal(db, table):
    load_text(db, MANY)
    load_text(db, MANY)
    start = db.value("SELECT pg_current_wal_insert_lsn()::text")
    assert load_text(db, MANY).rows_unchanged == 3000
    assert db.value("SELECT pg_current_wal_insert_lsn() - %s::pg_lsn", [start]) < len(MANY)


def test_bad_lines_are_rejects_with_their_numbers_and_delete_nothing(db, table):
    load_text(db, CSV)
    result = load_text(db, "id,v,n\n\n1,a,x\n2,b\n4,d,-1\n5,e,50\n")
    assert (result.status, result.rows_deleted) == ("succeeded", 0) and "malformed" in result.message
    expected = [("conversion", "line 3", {"id": "1", "v": "a", "n": "x"}),
                ("malformed", "line 4", {"line": 4, "text": "2,b"}),
                ("check", "line 5", {"id": "4", "v": "d", "n": "-1"})]
    assert rejects(db) == expected
    assert db.call("retry_rejects", "t")[0].rows_rejected == 3
    assert rejects(db) == expected

    db.run("UPDATE t_reject SET (id, n) = (2, 22) WHERE reject_reason = 'malformed'")
    db.call("retry_rejects", "t")
    assert rows(db) == [(1, "a", 10), (2, "b", 22), (3, "c", 30), (5, "e", 50)]
    assert load_text(db, "id,v,n\n1,a,10\n2,b\n", force=True).rows_deleted == 3


def test_rejects_that_depend_on_other_rows_have_line_numbers_too(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, code text UNIQUE, boss int REFERENCES t);"
           "INSERT INTO t VALUES (1, 'a')")
    db.register("t", mode="incremental")
    load_text(db, 'Title\nid,code,boss\n2,"two\nlines",\n,b,\n3,c,\n3,d,\n4,a,\n5,e,99\n')
    assert [reject[:2] for reject in rejects(db)] == [
        ("existence", "line 5"), ("duplicate_key", "line 6"), ("duplicate_key", "line 7"), ("uniqueness", "line 8"),
        ("foreign_key", "line 9")]


def test_bad_line_in_a_large_first_load(db, table):
    result = load_text(db, MANY + "1,2,3,4\n")
    assert (result.rows_inserted, result.rows_rejected) == (3000, 1)


def test_header_is_found_through_column_map(db, table):
    db.register("t", column_map='{"Ticker": "id", "Old": "v", "Notes": null}')
    assert load_text(db, "v,Old\nTicker,Old,Notes\n1,a,x\n").rows_inserted == 1
    load_text(db, "Ticker,Old,v\n1,a,b\n")
    assert db.column("SELECT sqlstate FROM loadguard.load_log WHERE status = 'failed'") == ["42702"]


def test_expected_rows(db, table):
    result = load_text(db, CSV, expected_rows=4)
    assert result.status == "failed" and "3 data lines, but expected_rows is 4" in result.message
    assert rows(db) == []
    assert load_text(db, CSV + "\nragged\n", expected_rows=4).status == "succeeded"
    assert db.column("SELECT status FROM loadguard.file_log ORDER BY load_id") == ["failed", "succeeded"]


@pytest.mark.parametrize("header, added", [("id,v,n", ""), ("id,v,n,extra", ",e")])
def test_aborted_load_is_approved_without_the_file(db, table, folder, header, added):
    db.register("t", on_new_column="add")
    load_text(db, MANY)
    held = db.call("load_file", "t", path=write(folder / "short.csv", f"{header}\n1,y,1{added}\n"))[0]
    (folder / "short.csv").unlink()
    assert held.status == "aborted"
    assert added or db.value("SELECT count(*) FROM loadguard.diff(%s)", [held.load_id]) >= 3000
    assert db.call("approve", held.load_id)[0].status == "succeeded"
    assert rows(db) == [(1, "y", 1)]
    assert db.column("SELECT status FROM loadguard.file_log WHERE file_name ~ 'short' ORDER BY load_id") == [
        "aborted", "succeeded"]
    assert db.value("SELECT count(*) FROM loadguard.withdrawn_files") == 0


def test_json_lines_fold_and_reject_like_payloads(db, table):
    db.register("t", mode="incremental", order_by="{seq}", file_format="jsonl")
    lines = ['{"id": 1, "v": "a", "n": 1, "seq": 1}', '{"id": 1, "n": "x", "seq": 2}', '{"id": 1, "v": "b", "seq": 3}',
             '{"id": 2, "v": ', '[1]']
    assert load_text(db, "\n".join(lines)).rows_inserted == 1
    assert rejects(db) == [("conversion", "line 2", {"id": 1, "n": "x", "seq": 2}),
                           ("conversion", "line 3", {"id": 1, "v": "b", "seq": 3}),
                           ("malformed", "line 4", {"line": 4, "text": lines[3]}),
                           ("malformed", "line 5", {"line": 5, "text": "[1]"})]
    db.run("""UPDATE t_reject SET source_row = source_row || '{"n": 2}' WHERE source_row ? 'n'""")
    assert db.call("retry_rejects", "t")[0].rows_rejected == 2
    assert rows(db) == [(1, "b", 2)]


def test_json_lines_of_envelopes(db, table):
    db.register("t", mode="incremental", payload_format="debezium", order_by="{lsn}")
    events = ('{"op": "c", "after": {"id": 1, "v": "a", "n": 1}, "source": {"lsn": 9}}\n'
              '{"op": "d", "before": {"id": 1}, "source": {"lsn": 10}}\n'
              '{"op": "r", "after": {"id": 2, "v": "b", "n": 2}, "source": {"lsn": 3}}\n')
    assert load_text(db, events, name="x.jsonl").status == "succeeded"
    assert rows(db) == [(2, "b", 2)]


def test_psa_needs_no_landing_for_files(db):
    db.run("CREATE TABLE t (id int, v text)")
    db.call("register_psa", "t", key="{id}", mode="full")
    load_text(db, "id,v\n1,a\n2,b\n")
    assert load_text(db, "id,v,n\n1,a,\n2\n").rows_rejected == 1
    load_text(db, "id,v,n\n1,z,5\n")
    assert db.rows("SELECT id, v, n FROM t_current") == [(1, "z", "5")]
    polled = db.load("t")
    assert polled.status == "skipped" and "has no source" in polled.message
    assert db.value("SELECT health FROM loadguard.status") == "ok"


@pytest.mark.parametrize("arguments", [{}, {"path": "/a", "content": b"a"}, {"content": b"a", "expected_rows": -1}])
def test_misuse_is_an_error(db, table, arguments):
    with pytest.raises(psycopg.errors.InvalidParameterValue):
        db.call("load_file", "t", **arguments)


def test_only_members_of_pg_read_server_files_read_the_disk(db, folder):
    user = db.as_role("loader")
    db.run("GRANT CREATE ON SCHEMA public TO loader")
    user.run("CREATE TABLE t (id int PRIMARY KEY, v text, n int)")
    user.register("t")
    user.run("CALL loadguard.enable_copy()")
    path = write(folder / "a.csv", CSV)
    routes = [f"SELECT loadguard.load_file('t', '{path}')", f"CALL loadguard.run_file('t', '{path}')",
              f"COPY t FROM '{path}' (FORMAT loadguard)", f"SELECT loadguard.register('t', source_path => '{path}')"]
    for route in routes:
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="pg_read_server_files"):
            user.run(route)
    db.register("t", source_path=path)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        user.load("t")
    assert load_text(user, CSV).status == "succeeded"
    db.run("GRANT pg_read_server_files TO loader")
    for route in routes:
        user.run(route)
    assert db.as_role("stranger").rows("SELECT * FROM loadguard.file_log") == []


def test_run_file_commits_and_raises(db, table):
    db.run("CALL loadguard.run_file('t', content => %s)", [MANY.encode()])
    with pytest.raises(psycopg.Error) as raised:
        db.run("CALL loadguard.run_file('t', content => %s)", [CSV.encode()])
    assert raised.value.sqlstate == "LG001"
    assert db.column("SELECT status FROM loadguard.file_log ORDER BY load_id") == ["succeeded", "aborted"]
    with pytest.raises(psycopg.errors.ActiveSqlTransaction), db.transaction():
        db.run("CALL loadguard.run_file('t', content => 'id')")


def test_copy_from_psql_gets_every_byte(db, table, folder):
    (folder / "a.csv.gz").write_bytes(gzip.compress(b"id,v,n\r\n1,a,10\n2,b\x00b,20\r\n3,c,30"))
    done = subprocess.run(["psql", "-X", db.conninfo, "-c", "CALL loadguard.enable_copy()", "-c",
                           f"\\copy t FROM '{folder}/a.csv.gz' (FORMAT loadguard, name 'a', expected_rows 3)"],
                          capture_output=True, text=True, check=True)
    assert "COPY 3" in done.stdout and "2 inserted" in done.stderr and "1 rejected" in done.stderr
    assert rows(db) == [ROWS[0], ROWS[2]]
    assert db.value("SELECT file_name FROM loadguard.file_log") == "a"


def test_copy_needs_the_library_in_the_session_and_no_privilege(start_server):
    db = start_server().connect()
    owner = db.as_role("loader")
    db.run("GRANT CREATE ON SCHEMA public TO loader")
    owner.run("CREATE TABLE t (id int PRIMARY KEY, v text, n int)")
    owner.register("t")
    statement = "COPY t FROM STDIN (FORMAT loadguard)"
    enabled = owner.connect()
    with pytest.raises(psycopg.Error, match="not recognized"):
        enabled.copy(statement, CSV.encode())
    enabled.run("CALL loadguard.enable_copy()")
    enabled.copy(statement, CSV.encode())
    assert rows(db) == ROWS
    db.run("ALTER ROLE loader SET session_preload_libraries = pg_loadguard")
    owner.connect().copy(statement, b"id,v,n\n1,a,10\n")
    assert rows(db) == ROWS[:1]


def test_copy_is_run_file(db, table):
    db.copy("COPY t FROM STDIN (FORMAT loadguard, dry_run)", MANY.encode())
    assert rows(db) == []
    db.copy("COPY t FROM STDIN (FORMAT loadguard, effective_at '2020-01-01 00:00+00')", MANY.encode())
    for data, sqlstate in [(CSV, "LG001"), ("no,header\n", "LG002")]:
        with pytest.raises(psycopg.Error) as raised:
            db.copy("COPY t FROM STDIN (FORMAT loadguard)", data.encode())
        assert raised.value.sqlstate == sqlstate
    db.copy("COPY t FROM STDIN (FORMAT loadguard, force true, mode 'full')", CSV.encode())
    assert rows(db) == ROWS
    assert db.column("SELECT status FROM loadguard.load_log ORDER BY load_id") == [
        "dry_run", "succeeded", "aborted", "failed", "succeeded"]
    db.copy("COPY t_staging (id) FROM STDIN (FORMAT csv)", "7\n")
    assert db.column("SELECT id FROM t_staging") == [7]


@pytest.mark.parametrize("statement", [
    "COPY t TO STDOUT (FORMAT loadguard)", "COPY t (id) FROM STDIN (FORMAT loadguard)",
    "COPY t FROM STDIN (FORMAT loadguard) WHERE id > 1", "COPY t FROM PROGRAM 'true' (FORMAT loadguard)",
    "COPY t FROM STDIN (FORMAT loadguard, header)", "COPY t FROM STDIN (FORMAT loadguard, force, force)",
    "COPY t FROM STDIN (FORMAT loadguard, mode 'x')", "COPY t_staging FROM STDIN (FORMAT loadguard)",
    "BEGIN; COPY t FROM STDIN (FORMAT loadguard)", "COPY (SELECT) TO STDOUT (FORMAT loadguard)"])
def test_copy_refuses_before_it_asks_for_data(db, table, statement):
    with pytest.raises(psycopg.Error) as raised:
        db.run(statement)
    assert raised.value.sqlstate not in (None, "XX000")


@pytest.mark.parametrize("statement, advice", [
    ("BEGIN; COPY t FROM STDIN (FORMAT loadguard)", "load_file"), ("COPY t TO STDOUT (FORMAT loadguard)", "FORMAT csv"),
    ("SELECT loadguard.load_file('t', 'on_the_client.csv')", "\\copy"),
    ("CREATE VIEW v AS TABLE t; SELECT loadguard.load_file('v', content => 'id')", "only be a source")])
def test_a_newcomers_slip_is_told_what_to_do(db, table, statement, advice):
    with pytest.raises(psycopg.Error) as raised:
        db.run(statement)
    assert advice in raised.value.diag.message_hint


def test_copy_that_the_client_gives_up_loads_nothing(db, table):
    with pytest.raises(psycopg.errors.QueryCanceled):
        with db.connection.cursor().copy("COPY t FROM STDIN (FORMAT loadguard)") as copy:
            copy.write(MANY.encode() * 20)
            raise OSError("the disk failed")
    assert rows(db) == [] and db.rows("SELECT * FROM pg_ls_tmpdir()") == []
