"""erase leaves no trace of a row."""

import json
import subprocess

import pytest

from support.server import scratch_folder
from support.steering import approve, content, load_rows, make_psa, make_table, refused, snapshot


def dump(db):
    return subprocess.run([scratch_folder() / "bin" / "pg_dump", db.conninfo],
                          check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("match", ['{"id": "secret-id"}', '{"v": "secret-new"}'])
def test_dump_holds_no_trace(db, match):
    make_table(db, "id text PRIMARY KEY, v text, n int UNIQUE", mode="incremental", text_staging=True, protect=True)
    load_rows(db, ("secret-id", "secret-old", 1), ("other", "b", 2))
    load_rows(db, ("secret-id", "secret-new", 1), ("rival", "names the holder of 1", 1))
    load_rows(db, ("secret-id", "secret-rejected", "bad"))
    held = load_rows(db, ("secret-id", "secret-held", 1), ("other", "c", 2), dry_run=True)
    assert "secret" in dump(db)

    assert db.call("erase", "t", match) == [
        ("t", 1), ("t_staging", 1), ("t_history", 1), ("t_reject", 1), ("t_upsert", 1), ("t_delete", 0)]
    assert "secret" not in dump(db)
    assert content(db) == [("other", "b")]
    assert db.column("SELECT id FROM t_reject") == ["rival"]
    assert db.value("SELECT action FROM loadguard.load_log ORDER BY load_id DESC LIMIT 1") == "erase"
    with refused("no longer complete"):
        approve(db, held)


def test_value_that_a_row_no_longer_has_takes_only_its_versions(db):
    make_table(db)
    load_rows(db, (1, "ann"), (2, "older"))
    load_rows(db, (1, "bob"), (2, "ann"))
    load_rows(db, (1, "bob"))
    db.call("erase", "t", '{"v": "ann"}')
    assert (content(db), content(db, table="t_history")) == ([(1, "bob")], [])


def test_staged_text_is_read_by_the_options(db):
    make_table(db, "id int PRIMARY KEY, born date", text_staging=True, date_order="DMY")
    db.run("INSERT INTO t_staging VALUES (1, '03/04/1990'), (2, '04/03/1990'), ('bad', 'bad')")
    db.call("erase", "t", '{"born": "1990-04-03"}')
    assert db.column("SELECT id FROM t_staging ORDER BY 1") == ["2", "bad"]


def test_bad_batch_leaves_a_psa_as_it_was(db):
    make_psa(db)
    snapshot(db, (1, "a"), (2, "b"))
    bad = snapshot(db, (1, "wrong"), (3, "wrong"))
    assert db.call("erase", "p", f'{{"row_load_id": {bad.load_id}}}')[0] == ("p", 3)
    assert content(db, table="p_current") == [(1, "a"), (2, "b")]
    with refused("insert-only"):
        db.run("DELETE FROM p")


@pytest.mark.parametrize("later, warns", [([], False), ([(1, "right")], False), ([(1, "wrong")], True)])
def test_erasing_a_batch_warns_if_a_later_load_repeated_it(db, later, warns):
    make_psa(db)
    bad = snapshot(db, (1, "wrong"))
    if later:
        snapshot(db, *later)
    db.call("erase", "p", f'{{"row_load_id": {bad.load_id}}}')
    assert any("compared with the erased batch" in notice for notice in db.notices) == warns


def test_erasing_a_batch_warns_if_a_later_json_line_was_filled_from_it(db):
    make_psa(db)
    bad, _ = (db.call("load_file", "p", content=line, name="day.jsonl", mode="incremental")[0]
              for line in (b'{"id": 1, "v": "wrong"}', b'{"id": 1, "w": 2}'))
    db.call("erase", "p", f'{{"row_load_id": {bad.load_id}}}')
    assert "compared with the erased batch" in db.notices[-1]


@pytest.mark.parametrize("match, message", [
    ("{}", "at least one column"), ("[1]", "JSON object"), (None, "must not be NULL"),
    ('{"id": 1, "vv": "a"}', "does not have"), ('{"v": null}', "is null"), ('{"id": "x"}', "invalid input"),
])
def test_bad_match_is_refused(db, match, message):
    make_table(db)
    load_rows(db, (1, None))
    with refused(message):
        db.call("erase", "t", match)
    assert content(db) == [(1, None)]


def test_value_is_not_cut_to_fit(db):
    make_table(db, "id int PRIMARY KEY, v numeric(3, 1)")
    load_rows(db, (1, 1.5))
    assert db.call("erase", "t", '{"v": 1.54}')[0] == ("t", 0)


def test_trigger_cannot_quietly_keep_a_row(db):
    make_table(db)
    load_rows(db, (1, "a"))
    db.run("CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';"
           "CREATE TRIGGER skip BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION skip()")
    with refused("a trigger kept rows"):
        db.call("erase", "t", '{"id": 1}')


@pytest.mark.parametrize("column, values, match", [
    ("date", ("2025-03-04", "2025-04-03"), '"03/04/2025"'),
    ("date[]", ("{2025-03-04}", "{2025-04-03}"), '["03/04/2025"]'),
    ("numeric", (1.234, 1234), '"1.234"'), ("numeric", (1234, 1.234), "1.234"), ("jsonb", ("1", '"1"'), '"1"'),
])
def test_match_is_read_by_the_options(db, column, values, match):
    make_table(db, f"id int PRIMARY KEY, v {column}", date_order="DMY", decimal_mark=",")
    load_rows(db, *enumerate(values))
    db.call("erase", "t", f'{{"v": {match}}}')
    assert db.column("SELECT id FROM t") == [0]


def test_ambiguous_match_is_refused(db):
    make_table(db, "id int PRIMARY KEY, v date")
    with refused("date_order"):
        db.call("erase", "t", '{"v": "03/04/2025"}')


@pytest.mark.parametrize("afterwards", ["SELECT", "UPDATE t_reject SET v = 'ann' WHERE id = 1"])
def test_value_that_did_not_fit_is_found(db, afterwards):
    make_table(db, "id int PRIMARY KEY, v varchar(5)", text_staging=True)
    load_rows(db, (1, "secret@example.com"), (2, "a"), (3, "bob@example.com"))
    db.run(f"INSERT INTO t_staging VALUES (4, 'secret@example.com'); {afterwards}")
    db.call("erase", "t", '{"v": "secret@example.com"}')
    assert "secret" not in dump(db)
    assert db.column("SELECT id FROM t_reject") == [3]


@pytest.mark.parametrize("reference", ["t ON DELETE CASCADE", "t ON DELETE SET NULL", "between_ ON DELETE CASCADE"])
def test_action_on_a_registered_table_is_refused(db, reference):
    make_table(db)
    load_rows(db, (1, "a"), (2, "b"))
    db.run(f"""CREATE TABLE between_ (id int PRIMARY KEY REFERENCES t ON DELETE CASCADE);
               CREATE TABLE c (id int PRIMARY KEY, v int REFERENCES {reference});
               INSERT INTO between_ VALUES (1); INSERT INTO c VALUES (7, 1)""")
    db.register("c")
    assert db.call("erase", "t", '{"id": 2}')[0] == ("t", 1)
    with refused("would alter public.c behind its history"):
        db.call("erase", "t", '{"id": 1}')
    db.call("erase", "c", '{"v": 1}')
    db.run("DELETE FROM between_")
    assert db.call("erase", "t", '{"id": 1}')[0] == ("t", 1)


def test_rows_that_reference_each_other_go_only_together(db):
    make_table(db, "id int PRIMARY KEY, v text, boss int REFERENCES t ON DELETE CASCADE")
    load_rows(db, (1, "a", None), (2, "a", 1))
    with refused("behind its history"):
        db.call("erase", "t", '{"id": 1}')
    assert db.call("erase", "t", '{"v": "a"}')[0] == ("t", 2)


def test_erased_batch_is_read_again_but_an_erased_key_is_not(db):
    db.run("CREATE TABLE l (id int, v text, lsn int); INSERT INTO l VALUES (1, 'good', 1), (2, 'good', 2)")
    db.call("register_psa", "p", "l", ["id"], order_by=["lsn"], watermark_column="lsn")
    db.load("p")
    db.call("erase", "p", '{"id": 1}')
    assert "reset_bookmark" in db.notices[-1]
    db.run("INSERT INTO l VALUES (3, 'bad', 3), (4, 'bad', 4)")
    db.call("erase", "p", f'{{"row_load_id": {db.load("p").load_id}}}')
    db.run("UPDATE l SET v = 'good'")
    db.load("p")
    assert content(db, table="p") == [(2, "good"), (3, "good"), (4, "good")]


PAYLOADS = {
    "row": {"id": 1, "email": "secret@example.com"},
    "wal2json": {"action": "I", "schema": "s", "table": "t",
                 "columns": [{"name": "id", "value": 1}, {"name": "email", "value": "secret@example.com"}]},
    "debezium": {"op": "u", "before": {"id": 1, "email": "secret@example.com"},
                 "after": {"id": 1, "email": "another@example.com"}, "source": {}},
}


@pytest.mark.parametrize("payload_format", PAYLOADS)
@pytest.mark.parametrize("route", ["landing", "file"])
def test_reject_is_found_by_a_value_in_its_payload(db, payload_format, route):
    db.run("CREATE TABLE t (id int PRIMARY KEY, email varchar(10)); CREATE TABLE l (p jsonb)")
    db.register("t", source="l", mode="incremental", consume_source=True, payload_column="p",
                payload_format=payload_format)
    payload = json.dumps(PAYLOADS[payload_format])
    if route == "file":
        db.call("load_file", "t", content=payload.encode(), name="t.jsonl")
    else:
        db.run("INSERT INTO l VALUES (%s)", [payload])
        db.load("t")
    db.run("ALTER TABLE t RENAME email TO address")
    assert ("t_reject", 0) in db.call("erase", "t", '{"address": "nobody@example.com"}')
    assert ("t_reject", 1) in db.call("erase", "t", '{"address": "secret@example.com"}')
    assert "secret" not in dump(db)


@pytest.mark.parametrize("match", ['{"id": 1}', '{"email": "secret"}'])
def test_staged_row_is_found_by_a_value_in_its_payload(db, match):
    db.run("CREATE TABLE t (id int PRIMARY KEY, email text, p jsonb)")
    db.register("t", mode="incremental", payload_column="p")
    db.run("""INSERT INTO t_staging (p) VALUES ('{"id": 1, "email": "secret"}'), ('{"id": 2}'), ('[]'), (NULL)""")
    assert ("t_staging", 1) in db.call("erase", "t", match)
    db.load("t")
    assert db.column("SELECT id FROM t") == [2]


def test_key_is_found_by_the_last_values_that_only_its_remembered_delete_has(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, email text, notes text, lsn int); CREATE TABLE l (p jsonb)")
    db.register("t", source="l", mode="incremental", consume_source=True, payload_column="p",
                payload_format="debezium", order_by=["lsn"])
    for events in ([("c", "after", "first", 1)], [("u", "after", "last", 2), ("d", "before", None, 3)]):
        for op, side, email, lsn in events:
            row = {"id": 1, "email": email, "notes": "secret"} if email else {"id": 1}
            db.run("INSERT INTO l VALUES (%s)", [json.dumps({"op": op, side: row, "source": {"lsn": lsn}})])
        db.load("t")
    assert ("t_history", 1) in db.call("erase", "t", '{"email": "last"}')
    assert "secret" not in dump(db)


@pytest.mark.parametrize("has_payloads", [False, True])
def test_reject_is_found_by_a_value_whose_column_was_added_later(db, has_payloads):
    db.run("""CREATE TABLE t (id int PRIMARY KEY, n int);
              CREATE TABLE plain AS SELECT 1 AS id, 'bad' AS n, 'secret' AS email;
              CREATE VIEW documents AS SELECT to_jsonb(plain) AS p FROM plain""")
    source = {"source": "documents", "payload_column": "p"} if has_payloads else {"source": "plain"}
    db.register("t", mode="incremental", on_new_column="ignore", **source)
    assert db.load("t").rows_rejected == 1
    db.run("ALTER TABLE t ADD email text")
    assert ("t_reject", 1) in db.call("erase", "t", '{"email": "secret"}')


@pytest.mark.parametrize("kind, stored, given", [("char(6)", "ANN", "ANN"), ("numeric", "1.50", "1.5")])
def test_detail_is_withheld_however_the_key_is_spelt(db, kind, stored, given):
    db.run(f"CREATE TABLE spelt (id {kind} PRIMARY KEY, phone int UNIQUE)")
    db.register("spelt", mode="incremental")
    for row in f"{stored},1", "7,1":
        db.call("load_file", "spelt", content=f"id,phone\n{row}".encode())
    assert stored in db.value("SELECT reject_detail FROM spelt_reject")
    db.call("erase", "spelt", f'{{"id": "{given}"}}')
    assert "withheld" in db.value("SELECT reject_detail FROM spelt_reject")


@pytest.mark.parametrize("by", ["row_load_id", "audit_trail_id"])
def test_batch_that_was_rejected_whole_is_read_again(db, by):
    db.run("CREATE TABLE l (id int, v text, seq int, audit_trail_id bigint); CREATE TABLE p (id int, v int, seq int)")
    db.call("register_psa", "p", "l", ["id"], order_by=["seq"], watermark_column="seq")
    db.run("INSERT INTO l VALUES (1, '1', 1, 0)")
    db.load("p")
    db.run("INSERT INTO l VALUES (2, 'bad', 2, 77), (1, '1', 3, 77)")
    bad = db.load("p")
    db.call("erase", "p", json.dumps({by: bad.load_id if by == "row_load_id" else 77}))
    db.run("UPDATE l SET v = '7' WHERE id = 2")
    db.load("p")
    assert content(db, "id, v", "p_current") == [(1, 1), (2, 7)]


@pytest.mark.parametrize("earlier, erased", [("d", "d"), ("d", "u"), ("t", "t")])
@pytest.mark.parametrize("later", [False, True])
def test_delete_that_an_erased_batch_overtook_counts_again(db, earlier, erased, later):
    make_table(db, "id int PRIMARY KEY, seq int, op text", mode="incremental", order_by=["seq"], delete_flag="op",
               operations='{"u": "upsert", "d": "delete", "t": "truncate"}')
    load_rows(db, (1, 1, "u"))
    load_rows(db, (1, 5, earlier))
    bad = load_rows(db, (1, 8, erased))
    if later:
        load_rows(db, (1, 9, earlier))
    db.call("erase", "t", json.dumps({"row_load_id": bad.load_id}))
    assert db.column("SELECT seq FROM t_tombstone WHERE resolved_by_load_id IS NULL") == [9 if later else 5]
    load_rows(db, (1, 1, "u"))
    assert content(db, "id") == []


def test_batch_that_is_only_in_the_history_is_read_again(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, seq int); CREATE TABLE s (LIKE t)")
    db.register("t", source="s", mode="incremental", order_by=["seq"], watermark_column="seq")
    loads = []
    for row in [(1, 1), (2, 2), (2, 4)]:
        db.run("INSERT INTO s VALUES (%s, %s)", row)
        loads.append(db.load("t").load_id)
    db.call("erase", "t", json.dumps({"row_load_id": loads[1]}))
    db.run("INSERT INTO s VALUES (3, 2)")
    db.load("t")
    assert content(db, "id, seq") == [(1, 1), (2, 4), (3, 2)]


@pytest.mark.parametrize("options", [{"watermark_column": "id"}, {"consume_source": True}])
def test_erasing_a_batch_warns_if_it_retried_a_row(db, options):
    db.run("""CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1);
              CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES parents); CREATE TABLE s (LIKE t);
              INSERT INTO s VALUES (1, 2), (2, 1)""")
    db.register("t", source="s", mode="incremental", **options)
    db.load("t")
    db.run("INSERT INTO parents VALUES (2); INSERT INTO s VALUES (3, 1)")
    bad = db.load("t")
    db.call("erase", "t", json.dumps({"row_load_id": bad.load_id}))
    assert any("closed earlier rejects" in notice for notice in db.notices)
    db.run("UPDATE t_reject SET resolved_by_load_id = NULL")
    db.call("retry_rejects", "t")
    assert content(db, "id") == [(1,), (2,)]


@pytest.mark.parametrize("name, update, warns", [
    ("a.jsonl", b'{"id": 1, "a": 9}', True), ("a.csv", b"id,a,b\n1,9,1", False)])
def test_erasing_a_keyed_batch_warns_if_partial_events_need_its_rows(db, name, update, warns):
    make_table(db, "id int PRIMARY KEY, a int, b int", mode="incremental")
    load_rows(db, (1, 1, 1))
    (bad,) = db.call("load_file", "t", content=update, name=name)
    db.call("erase", "t", json.dumps({"row_load_id": bad.load_id}))
    assert any("partial events cannot fill" in notice for notice in db.notices) == warns
