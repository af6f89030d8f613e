"""Files, where they meet the other features."""

import json
from contextlib import nullcontext

import psycopg
import pytest

from support.files import load_text, write
from support.queue import on_insert

# Longer than a column's name can be, as the questions of a survey are.
LONG = "é" * 40


def test_long_header_name_feeds_the_column_that_it_adds(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY)")
    db.register("t", on_new_column="add")
    for value in "ab":
        assert load_text(db, f"id,{LONG}\n1,{value}\n").status == "succeeded"
        assert db.column(f"SELECT {LONG} FROM t") == [value]
    assert "column_map" in load_text(db, f"id,x{LONG}1,x{LONG}2\n1,a,b\n").message


def test_reject_keeps_the_fields_of_long_header_names(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, n int, v text)")
    db.register("t", column_map=json.dumps({LONG + "1": "n", LONG + "2": "v"}))
    load_text(db, f"id,{LONG}1,{LONG}2\n1,1,a\n2,many,b\n")
    assert db.value("SELECT source_row FROM t_reject") == {"id": "2", LONG + "1": "many", LONG + "2": "b"}
    db.run("ALTER TABLE t ALTER n TYPE text")
    db.call("retry_rejects", "t")
    assert db.rows("SELECT n, v FROM t WHERE id = 2") == [("many", "b")]


def test_file_needs_no_watermark_column_and_leaves_the_watermark_alone(db):
    db.run("CREATE TABLE s (id int, changed int); CREATE TABLE t (id int PRIMARY KEY); INSERT INTO s VALUES (1, 5)")
    db.register("t", source="s", mode="incremental", watermark_column="changed")
    db.load("t")
    assert load_text(db, "id\n2\n").rows_inserted == load_text(db, "id,changed\n3,100\n").rows_inserted == 1
    db.run("INSERT INTO s VALUES (4, 6), (5, 4)")
    db.load("t")
    assert db.column("SELECT id FROM t ORDER BY id") == [1, 2, 3, 4]


def test_csv_seeds_a_target_whose_files_have_envelopes(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v text, lsn bigint)")
    db.register("t", mode="incremental", payload_format="debezium", order_by="{lsn}")
    assert load_text(db, "id,v\n1,a\n2,b\n").rows_inserted == 2
    load_text(db, '{"op": "u", "after": {"id": 1, "v": "c"}, "source": {"lsn": 7}}', name="a.jsonl")
    assert db.rows("SELECT id, v, lsn FROM t ORDER BY id") == [(1, "c", 7), (2, "b", None)]


def test_file_of_a_cancelled_load_is_logged(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int)")
    db.register("t")
    on_insert(db, "t", "PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(30)")
    with pytest.raises(psycopg.errors.QueryCanceled):
        db.copy("COPY t FROM STDIN (FORMAT loadguard, name 'a.csv')", b"id\n1\n")
    assert db.rows("SELECT file_name, status FROM loadguard.file_log") == [("a.csv", "failed")]


@pytest.mark.parametrize("doubtful", ["2,b", "two,b,2"])
@pytest.mark.parametrize("force", [False, True])
def test_approving_a_load_that_adds_columns_deletes_only_what_it_would_have(db, doubtful, force):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v text)")
    db.register("t", on_new_column="add", threshold_floor=0, max_reject_pct=0)
    load_text(db, "id,v\n1,a\n2,b\n3,c\n")
    held = load_text(db, f"id,v,extra\n1,a,1\n{doubtful}\n", dry_run=True, force=force)
    (approved,) = db.call("approve", held.load_id)
    assert (approved.status, approved.rows_deleted) == ("succeeded", held.rows_deleted)
    assert db.column("SELECT id FROM t ORDER BY id") == ([1] if force else [1, 2, 3])


@pytest.mark.parametrize("has_landing", [False, True])
def test_json_lines_bring_the_control_columns_of_a_psa(db, has_landing):
    db.run("""CREATE TABLE t (id int, v text);
              CREATE TABLE landing (id int, v text, inscription_timestamp timestamptz, inscription_record_id int)""")
    db.call("register_psa", "t", key="{id}", source="landing" if has_landing else None)
    records = [(1, "new", "2020-01-02", 1, None), (1, "old", "2020-01-01", 5, "C"), (2, "a", "2020-01-01", 9, None),
               (2, "a", "2020-01-01", 10, "D"), (3, "lost", None, 1, None), (4, "b", "soon", 1, None)]
    names = ["id", "v", "InscriptionTimestamp", "inscription_record_id", "change_data_indicator"]
    lines = "\n".join(json.dumps({name: value for name, value in zip(names, row) if value}) for row in records)
    for _ in range(2):
        assert load_text(db, "{\n" + lines, name="a.jsonl").rows_rejected == 3
        assert db.rows("SELECT id, v, inscription_timestamp::date::text, inscription_record_id, change_data_indicator"
                       " FROM t ORDER BY 1, 3, 4") == [
            (1, "old", "2020-01-01", 5, "C"), (1, "new", "2020-01-02", 1, "C"),
            (2, "a", "2020-01-01", 9, "C"), (2, "a", "2020-01-01", 10, "D")]
    db.run("UPDATE t_reject SET inscription_timestamp = '2020-01-03' WHERE id = 4")
    assert db.call("retry_rejects", "t")[0].rows_inserted == 1


def test_json_line_inherits_no_checksum_and_needs_no_record_id(db):
    db.run("CREATE TABLE t (id int, v text)")
    db.call("register_psa", "t", key="{id}")
    records = [{"id": 1, "v": "a", "inscription_timestamp": "2020-01-01", "checksum": "0" * 32},
               {"id": 1, "v": "b", "inscription_timestamp": "2020-01-02"}]
    for _ in range(2):
        assert load_text(db, "\n".join(map(json.dumps, records)), name="a.jsonl").status == "succeeded"
        assert db.column("SELECT v FROM t ORDER BY inscription_timestamp") == ["a", "b"]


def test_payload_of_a_psa_may_say_that_it_is_a_delete(db):
    db.run("CREATE TABLE t (id int, v text); CREATE TABLE landing (p jsonb)")
    db.call("register_psa", "t", "landing", "{id}", payload_column="p", consume_source=True)
    for payload in [{"id": 1, "v": "a"}, {"id": 1, "change_data_indicator": "D"}]:
        db.run("INSERT INTO landing VALUES (%s)", [json.dumps(payload)])
        db.load("t")
    assert db.column("SELECT change_data_indicator FROM t ORDER BY inscription_timestamp") == ["C", "D"]


@pytest.mark.parametrize("option, is_approved", [
    ({"column_map": '{"v": "x", "x": "v"}'}, False), ({"max_delete_pct": 1}, True)])
def test_load_that_adds_columns_is_not_approved_under_other_rules(db, option, is_approved):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v text)")
    db.register("t", on_new_column="add")
    held = load_text(db, "id,v,x\n1,a,b\n", dry_run=True)
    db.register("t", **option)
    with nullcontext() if is_approved else pytest.raises(psycopg.Error, match="has changed since"):
        db.call("approve", held.load_id)
    assert db.column("SELECT v FROM t") == (["a"] if is_approved else [])


def hold_delta(db, text="id,v\n1,b\n2,b\n", **options):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT generate_series(1, 4), 'a'")
    db.register("t", mode="incremental", threshold_floor=0, max_upsert_pct=30, **options)
    held = load_text(db, text, name="tuesday.csv")
    assert held.status == "aborted"
    db.notices.clear()
    return held


def discard_warnings(db):
    return [notice for notice in map(str, db.notices) if "is discarded" in notice]


@pytest.mark.parametrize("held_file", ["id,v\n1,b\n2,b\n", "id,v,x\n1,b,1\n2,b,1\n"])
def test_load_warns_that_it_discards_a_held_delta_file(db, held_file):
    held = hold_delta(db, held_file, on_new_column="add")
    message = load_text(db, "id,v\n3,c\n").message
    assert f"load {held.load_id} of public.t is discarded" in message and "tuesday.csv" in message
    assert len(discard_warnings(db)) == 1


def test_second_held_delta_file_warns_of_the_first(db):
    hold_delta(db)
    second = load_text(db, "id,v\n3,c\n4,c\n")
    assert second.status == "aborted" and "tuesday.csv" in discard_warnings(db)[0]
    assert "tuesday.csv" in second.message and "tuesday.csv" in db.call("approve", second.load_id)[0].message


def test_delta_warns_that_it_discards_a_held_full_file(db):
    hold_delta(db)
    held = load_text(db, "id,v\n1,b\n2,b\n3,b\n4,b\n", mode="full", name="sunday.csv")
    assert held.status == "aborted" and "sunday.csv" in load_text(db, "id,v\n3,c\n").message


@pytest.mark.parametrize("step", [
    lambda db, held: db.call("approve", held.load_id),
    lambda db, held: load_text(db, "id,v\n1,b\n2,b\n", force=True),
    lambda db, held: load_text(db, "id,v\n3,c\n", dry_run=True),
    lambda db, held: load_text(db, "id,v\n1,c\n2,a\n3,a\n4,a\n", mode="full"),
], ids=["approved", "forced", "dry run", "full extract"])
def test_no_warning_where_a_held_delta_file_is_not_lost(db, step):
    step(db, hold_delta(db))
    assert discard_warnings(db) == []


def test_diff_of_held_json_lines_leaves_out_what_they_do_not_carry(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a text, b int); INSERT INTO t VALUES (1, 'a', 1), (2, 'a', 1)")
    db.register("t", mode="incremental")
    held = load_text(db, '{"id": 1, "a": "new"}\n{"id": 2, "b": 2}\n', name="day.jsonl", dry_run=True)
    db.run("UPDATE t SET b = 100 WHERE id = 1")
    assert [list(line.changes) for line in db.call("diff", held.load_id)] == [["a"], ["b"]]


def test_file_for_a_paused_table_is_skipped_with_a_warning(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v text)")
    db.register("t", paused=True)
    assert load_text(db, "id,v\n1,a\n").status == "skipped"
    assert "the file is not loaded" in str(db.notices[-1])


def test_erase_discards_a_file_that_is_kept_for_approve(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v text)")
    db.register("t", on_new_column="add")
    held = load_text(db, "id,v,x\n1,secret,1\n", dry_run=True)
    db.call("erase", "t", '{"id": 1}')
    assert db.value("SELECT count(*) FROM loadguard.withdrawn_files") == 0
    with pytest.raises(psycopg.Error, match="not held"):
        db.call("approve", held.load_id)


@pytest.mark.parametrize("function", ["load", "resync"])
def test_relation_is_a_plain_copy_for_a_target_whose_files_have_envelopes(db, folder, function):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int, lsn bigint); CREATE TABLE copy (id, v) AS VALUES (1, 1)")
    db.register("t", source_path=f"{folder}/*.jsonl", mode="incremental", payload_format="debezium", order_by=["lsn"])
    assert db.call(function, "t", source="copy")[0].rows_inserted == 1
    write(folder / "1.jsonl", json.dumps({"op": "u", "after": {"id": 1, "v": 2}, "source": {"lsn": 1}}))
    db.load("t")
    assert db.rows("SELECT id, v, lsn FROM t") == [(1, 2, 1)]


def test_crash_warns_where_an_unlogged_table_is_not_filled_again(start_server, folder):
    server = start_server()
    db = server.connect()
    db.run("CREATE UNLOGGED TABLE watched (id int PRIMARY KEY); CREATE UNLOGGED TABLE fed (id int PRIMARY KEY)")
    db.register("watched", source_path=f"{folder}/*.csv", mode="incremental")
    db.register("fed", mode="incremental")

    def messages(key):
        write(folder / f"{key}.csv", f"id\n{key}\n")
        db.run("INSERT INTO fed_staging VALUES (%s)", [key])
        return [db.load(table).message for table in ("watched", "fed")]

    assert messages(1) == [None, None]
    server.restart("immediate")
    db = server.connect()
    assert all("are not read again" in message for message in messages(2))
    assert messages(3) == [None, None]


def test_targets_share_a_folder_of_several_tables_events(db, folder):
    for table in "ab":
        db.run(f"CREATE TABLE {table} (id int PRIMARY KEY)")
        db.register(table, mode="incremental", source_path=f"{folder}/*.jsonl", payload_format="debezium",
                    payload_table=f"public.{table}")
    write(folder / "1.jsonl", "\n".join(
        json.dumps({"op": "c", "after": {"id": key}, "source": {"schema": "public", "table": table}})
        for key, table in enumerate("abca")))
    db.load("a")
    db.call("approve", db.load("b", dry_run=True).load_id)
    assert (db.column("SELECT id FROM a ORDER BY id"), db.column("SELECT id FROM b")) == ([0, 3], [1])


def test_payload_table_of_files_does_not_share_a_consumed_source(db):
    db.run("CREATE TABLE s (id int); CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
    options = {"source": "s", "consume_source": True, "file_format": "jsonl", "payload_format": "debezium"}
    db.register("a", payload_table="public.a", **options)
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="serves one target"):
        db.register("b", payload_table="public.b", **options)


def test_a_mapped_key_of_a_rejected_json_line_is_found_after_its_column_is_renamed(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v varchar(3))")
    db.register("t", mode="incremental", column_map='{"src": "v"}')
    db.run("""SELECT loadguard.load_file('t', content => '{"id": 2, "src": "long"}', name => 'a.jsonl')""")
    db.run("ALTER TABLE t ALTER v TYPE text; ALTER TABLE t RENAME v TO w")
    db.call("retry_rejects", "t")
    assert db.rows("SELECT id, w FROM t") == [(2, "long")]


def test_a_csv_after_json_lines_has_not_lost_a_psas_own_columns(db):
    db.run("CREATE TABLE p (id int, v int); SELECT loadguard.register_psa('p', key => '{id}')")
    db.run("""SELECT loadguard.load_file('p', content => '{"id": 1, "v": 1}', name => 'a.jsonl')""")
    load = "SELECT status, message FROM loadguard.load_file('p', content => %s)"
    assert db.row(load, [b"id,v\n2,2\n"]) == ("succeeded", None)


@pytest.mark.parametrize("top", ["sep=,\n", "Price list,\n\n", "Price list\n"])
def test_concatenated_files_repeat_the_lines_above_their_header(db, top):
    db.run("CREATE TABLE t (code text PRIMARY KEY, v int); SELECT loadguard.register('t')")
    (load,) = db.call("load_file", "t", content=f"{top}code,v\nA,1\n{top}code,v\nB,2\n".encode(), expected_rows=2)
    assert (load.rows_inserted, load.rows_rejected, load.message) == (2, 0, None)


@pytest.mark.parametrize("text, options", [
    ("Best seller\nA,9\n\ncode,v\nB,2\nA,9\n", {}),
    ("A,9\ncode,v\nA,9\nB,2\nA,9\ncode,v\n", {}),
    ('"Prices\nin EUR",\ncode,v\nA,9\n"Prices\nin EUR",\n\ncode,v\nB,2\n', {}),
    ('"Prices\ncode,v\nA,9\n"Prices\ncode,v\nB,2\n', {}),
    ("sep=,\nA,9\nsep=,\nB,2\n", {"file_columns": ["code", "v"]})])
def test_a_title_is_skipped_only_above_a_repeated_header(db, text, options):
    db.run("CREATE TABLE t (code text PRIMARY KEY, v int)")
    db.register("t", **options)
    (load,) = db.call("load_file", "t", content=text.encode(), expected_rows=2)
    assert load.message is None
    assert db.rows("SELECT code, v FROM t ORDER BY 1") == [("A", 9), ("B", 2)]


@pytest.mark.parametrize("title", ["{},,", "Region:,{},"])
def test_other_titles_above_a_repeated_header_warn(db, title):
    db.run("CREATE TABLE t (code text PRIMARY KEY, name text, v int); SELECT loadguard.register('t')")
    first, second = title.format("North") + "\ncode,name,v\nA,a,1\n", "code,name,v\nB,b,2\n"
    load_text(db, first + second)
    assert not any("titles" in str(notice) for notice in db.notices)
    load_text(db, first + title.format("South") + "\n" + second)
    assert any("other titles" in str(notice) for notice in db.notices)


@pytest.mark.parametrize("is_approved", [False, True])
def test_only_the_same_file_again_is_a_rerun_of_a_psas_bad_record(db, is_approved):
    db.run("CREATE TABLE t (id int, v numeric); SELECT loadguard.register_psa('t', key => '{id}')")
    for day, value in [(1, "1,5"), (2, "2,5"), (3, "1,5"), (3, "1,5")]:
        (load,) = db.call("load_file", "t", content=f"id;v\n1;{value}\n2;{day}\n".encode(), dry_run=is_approved)
        if is_approved:
            db.call("approve", load.load_id)
    assert db.value("SELECT count(*) FROM t_reject WHERE resolved_by_load_id IS NULL") == 3
    db.call("register_psa", "t", decimal_mark=",")
    db.call("retry_rejects", "t")
    assert db.value("SELECT v::text FROM t_current WHERE id = 1") == "1.5"


@pytest.mark.parametrize("later_loads", [0, 1])
@pytest.mark.parametrize("mend", ["SELECT loadguard.register('t', date_order => 'DMY')",
                                  "UPDATE t_reject SET d = '2025-04-03'"])
def test_retry_of_a_row_without_a_key_warns_if_a_load_may_have_overtaken_it(db, mend, later_loads):
    db.run("CREATE TABLE t (d date PRIMARY KEY, v int); SELECT loadguard.register('t', mode => 'incremental')")
    for line in ["2025-04-03,2", "03/04/2025,1"] + ["2025-04-03,2"] * later_loads:
        load_text(db, f"d,v\n{line}\n")
    db.run(mend)
    (retry,) = db.call("retry_rejects", "t")
    assert retry.rows_updated == 1 and ("had no key" in (retry.message or "")) == bool(later_loads)


@pytest.mark.parametrize("options", [{}, {"source": "s"}])
def test_a_file_that_brings_a_listed_key_warns_unless_the_source_has_it(db, options):
    db.run("""CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE gone AS SELECT generate_series(1, 2) AS id;
              CREATE TABLE s AS SELECT 1 AS id""")
    db.register("t", mode="incremental", delete_source="gone", **options)
    assert (load_text(db, "id\n1\n").message is None) == bool(options)
    assert "lists keys that this load brought" in load_text(db, "id\n2\n").message


def test_a_key_that_a_line_of_an_extract_lacks_is_null_in_its_retry_too(db):
    db.run("CREATE TABLE t (d date PRIMARY KEY, note text); INSERT INTO t VALUES ('2025-04-03', 'overdue')")
    db.register("t")
    assert load_text(db, '{"d": "03/04/2025"}\n{"d": "2025-04-04", "note": "x"}\n', name="t.jsonl").rows_rejected == 1
    db.register("t", date_order="DMY")
    db.call("retry_rejects", "t")
    assert db.column("SELECT note FROM t ORDER BY d") == [None, "x"]


def test_a_mended_line_warns_if_a_later_partial_event_needed_it(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, note text, seq int)")
    db.register("t", mode="incremental", order_by=["seq"], unchanged_marker="(same)")
    load_text(db, "id,note,seq\n1,first,1\n1,second, with a comma,2\n1,(same),3\n")
    db.run("UPDATE t_reject SET id = 1, note = 'second, with a comma', seq = 2")
    assert "could not be folded" in db.call("retry_rejects", "t")[0].message


def test_a_malformed_line_of_a_feed_asks_for_its_operation(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, name text); INSERT INTO t VALUES (1, 'Ann, Jr')")
    db.register("t", mode="incremental", file_format="csv", delete_flag="op")
    load_text(db, "op,id,name\nD,1,Ann, Jr\nI,2,Bo\nI,3,Cy\n")
    assert "set operation" in db.value("SELECT reject_detail FROM t_reject")
    db.run("UPDATE t_reject SET id = 1, operation = 'delete'")
    assert db.call("retry_rejects", "t")[0].rows_deleted == 1
