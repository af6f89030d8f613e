"""Change feeds where they meet the target's rules, and each other."""

import json

import pytest

from support.feeds import Feed


def register(db, is_psa, columns, **options):
    db.run(f"CREATE TABLE t (id int {'' if is_psa else 'PRIMARY KEY'}, {columns}); CREATE TABLE s (body jsonb)")
    db.call("register_psa" if is_psa else "register", "t", source="s", key="{id}", mode="incremental",
            consume_source=True, payload_column="body", **options)


def load(db, *payloads):
    for payload in payloads:
        db.run("INSERT INTO s VALUES (%s)", [json.dumps(payload)])
    result = db.load("t")
    assert result.status == "succeeded", result.message
    return result


def rows(db, is_psa):
    return db.rows(f"SELECT id, a FROM {'t_current' if is_psa else 't'} ORDER BY id")


def open_rejects(db):
    return db.rows("SELECT id, reject_reason FROM t_reject WHERE resolved_by_load_id IS NULL ORDER BY id")


@pytest.mark.parametrize("is_psa", [False, True])
@pytest.mark.parametrize("column, reason", [("required", "existence"), ("positive DEFAULT 0", "check")])
def test_default_after_a_delete_must_fit_its_domain(db, is_psa, column, reason):
    db.run("CREATE DOMAIN required AS int NOT NULL; CREATE DOMAIN positive AS int CHECK (VALUE > 0)")
    register(db, is_psa, f"a {column}, seq int", order_by="{seq}", delete_flag="op")
    load(db, {"id": 1, "seq": 1, "a": 1})
    load(db, {"id": 1, "seq": 2, "op": "d"}, {"id": 1, "seq": 3})
    assert (rows(db, is_psa), open_rejects(db)) == ([], [(1, reason)])
    load(db, {"id": 1, "seq": 4, "a": 2})
    assert rows(db, is_psa) == [(1, 2)]


def debezium(op, lsn, key, a="__debezium_unavailable_value"):
    row = {"before": {"id": key}} if op == "d" else {"after": {"id": key, "a": a}}
    return {"op": op, "source": {"lsn": lsn}, **row}


def register_debezium(db, is_psa):
    register(db, is_psa, "a text, lsn bigint", payload_format="debezium", order_by="{lsn}")
    load(db, debezium("c", 1, 1, "x"), debezium("c", 2, 2, "y"))


@pytest.mark.parametrize("is_psa", [False, True])
def test_every_debezium_delete_waits_for_its_create(db, is_psa):
    register_debezium(db, is_psa)
    load(db, debezium("u", 3, 1, "z"), debezium("d", 4, 1), debezium("d", 5, 2))
    load(db, debezium("c", 4, 11), debezium("c", 5, 12))
    assert rows(db, is_psa) == [(11, "z"), (12, "y")]


@pytest.mark.parametrize("is_psa", [False, True])
@pytest.mark.parametrize("cut", [0, 1, 2])
def test_two_debezium_deletes_at_one_position_supply_nothing(db, is_psa, cut):
    register_debezium(db, is_psa)
    events = [debezium("d", 4, 1), debezium("d", 4, 2), debezium("c", 4, 12)]
    load(db, debezium("c", 3, 3, "z"), *events[:cut])
    load(db, *events[cut:])
    assert (rows(db, is_psa), open_rejects(db)) == ([(3, "z")], [(12, "existence")])


@pytest.mark.parametrize("is_psa", [False, True])
def test_debezium_delete_behind_its_create_asks_for_a_retry(db, is_psa):
    register_debezium(db, is_psa)
    load(db, debezium("c", 4, 11))
    assert "came after its create" in load(db, debezium("d", 4, 1)).message
    db.call("retry_rejects", "t")
    assert (rows(db, is_psa), open_rejects(db)) == ([(2, "y"), (11, "x")], [])


def wal2json(key, old, seq):
    return {"action": "U", "identity": [{"name": "id", "value": old}],
            "columns": [{"name": "id", "value": key}, {"name": "seq", "value": seq}]}


@pytest.mark.parametrize("is_psa", [False, True])
@pytest.mark.parametrize("key, seq", [("2x", 2), (None, 2), (2, "2x")])
@pytest.mark.parametrize("options, event", [
    ({"previous_key": "{old}"}, lambda key, old, seq: {"id": key, "old": old, "seq": seq}),
    ({"payload_format": "wal2json"}, wal2json),
], ids=["row", "wal2json"])
def test_key_change_survives_a_correction_of_its_key_or_position(db, is_psa, key, seq, options, event):
    register(db, is_psa, "a text, seq int", order_by="{seq}", **options)
    load(db, {"id": 1, "a": "x", "seq": 1} if "previous_key" in options else {"action": "I", "columns": [
        {"name": "id", "value": 1}, {"name": "a", "value": "x"}, {"name": "seq", "value": 1}]})
    load(db, event(key, 1, seq))
    db.run("UPDATE t_reject SET id = 2, seq = 2")
    db.call("retry_rejects", "t")
    assert (rows(db, is_psa), open_rejects(db)) == ([(2, "x")], [])


@pytest.mark.parametrize("kind", ["keyed", "unstored", "psa"])
def test_bad_previous_key_stays_rejected_until_it_is_corrected(db, kind):
    feed = Feed(db, kind)
    db.run("ALTER TABLE s ALTER old_id TYPE text")
    feed.land("U", 1, 1, "x").load()
    feed.land("U", 2, 2, "y", old="1x").load()
    assert 'column "old_id"' in db.value("SELECT reject_detail FROM t_reject")
    feed.retry()
    assert (feed.rows(), feed.rejects()) == ([(1, 1, "x")], [(2, "conversion")])
    db.run("""UPDATE t_reject SET source_row = source_row || '{"old_id": 1}'""")
    feed.retry()
    assert (feed.rows(), feed.rejects()) == ([(2, 2, "y")], [])


@pytest.mark.parametrize("is_held", [False, True])
def test_old_key_stays_if_only_writing_shows_that_the_key_change_is_bad(db, is_held):
    feed = Feed(db, "keyed", a="int NOT NULL UNIQUE")
    db.run("""CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN new.a = NULL; RETURN new; END';
              CREATE TRIGGER spoil BEFORE INSERT ON t FOR EACH ROW WHEN (new.id = 11) EXECUTE FUNCTION spoil()""")
    feed.land("U", 1, 1, "x").land("U", 2, 2, "y").load()
    feed.land("U", 11, old=1).land("U", 12, old=2)
    db.call("approve", db.load("t", dry_run=True).load_id) if is_held else feed.load()
    assert (feed.rows(), feed.rejects()) == ([(1, 1, "x"), (12, 2, "y")], [(11, "existence")])


@pytest.mark.parametrize("position", ["", ", seq int"])
def test_target_of_payloads_is_seeded_and_resynced_from_a_plain_copy(db, position):
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, v text{position}); CREATE TABLE s (p jsonb)")
    db.run("CREATE TABLE original AS SELECT 1 AS id, 'a' AS v")
    db.register("t", source="s", mode="incremental", consume_source=True, payload_column="p", order_by="{seq}")
    assert db.load("t", source="original").rows_inserted == 1
    db.run("""INSERT INTO s VALUES ('{"id": 1, "v": "b", "seq": 9}')""")
    assert db.load("t").rows_updated == 1
    assert db.call("resync", "t", source="original")[0].rows_updated == 1
    db.run("""INSERT INTO s VALUES ('{"id": 1, "v": "c", "seq": 1}')""")
    assert db.load("t").rows_updated == 1


def test_reject_reads_its_payload_by_the_names_that_the_columns_had(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a int, b int); CREATE TABLE s (p jsonb)")
    db.register("t", source="s", mode="incremental", consume_source=True, payload_column="p")
    db.run("""INSERT INTO s VALUES ('{"id": 1, "a": "1.5", "b": 7}')""")
    assert db.load("t").rows_rejected == 1
    db.run("ALTER TABLE t ALTER a TYPE numeric; ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME b TO a")
    db.call("retry_rejects", "t")
    assert db.rows("SELECT c::text, a FROM t") == [("1.5", 7)]


@pytest.mark.parametrize("events", ["(3, 'U', 1, -1)", "(3, 'U', 1, -1), (4, 'U', 1, -2)"], ids=["alone", "twice"])
@pytest.mark.parametrize("options", [{}, {"unchanged_marker": "?"}], ids=["whole", "partial"])
def test_bad_event_does_not_save_its_row_from_a_truncate(db, events, options):
    db.run("CREATE TABLE t (id int PRIMARY KEY, v int CHECK (v >= 0), seq int); INSERT INTO t VALUES (1, 1, 1);"
           f"CREATE TABLE s (seq int, op text, id int, v int); INSERT INTO s VALUES (2, 'T', NULL, NULL), {events}")
    db.register("t", source="s", mode="incremental", order_by=["seq"], delete_flag="op",
                operations='{"U": "upsert", "T": "truncate"}', **options)
    assert db.load("t").rows_deleted == 1


@pytest.mark.parametrize("is_held", [False, True])
@pytest.mark.parametrize("position", ["seq int", "other int"])
@pytest.mark.parametrize("rule", ["REFERENCES parent", "UNIQUE"])
def test_event_that_breaks_a_rule_between_rows_does_not_save_its_row_from_a_truncate(db, rule, position, is_held):
    db.run(f"""CREATE TABLE parent (v int PRIMARY KEY); INSERT INTO parent VALUES (1), (2), (3);
               CREATE TABLE t (id int PRIMARY KEY, v int {rule}, {position});
               INSERT INTO t VALUES (1, 1, 1), (2, 2, 1), (3, 3, 1); CREATE TABLE s (seq int, op text, id int, v int);
               INSERT INTO s VALUES (2, 'T', NULL, NULL), (3, 'U', 1, 9), (4, 'U', 2, 9), (5, 'U', 3, 3)""")
    db.register("t", source="s", mode="incremental", order_by=["seq"], delete_flag="op", consume_source=True,
                operations='{"U": "upsert", "T": "truncate"}')
    load = db.load("t", dry_run=is_held)
    if is_held:
        (load,) = db.call("approve", load.load_id)
    assert (load.rows_deleted, load.rows_rejected) == (2, 2)
    assert db.column("SELECT id FROM t") == [3]
    db.call("undo", load.load_id)
    assert db.column("SELECT v FROM t ORDER BY id") == [1, 2, 3]


@pytest.mark.parametrize("kind, is_held", [("keyed", False), ("keyed", True), ("unstored", True), ("psa", False)])
def test_erasing_a_key_takes_the_key_change_that_has_its_values(db, kind, is_held):
    feed = Feed(db, kind)
    feed.land("U", 1, 1, "secret").land("U", 2, 2, "other").load()
    value = 5 if is_held else "bad"
    feed.land("U", 7, value, old=1).land("U", 8, value, old=2)
    db.load("t", dry_run=is_held)
    waiting = f"SELECT b FROM {'t_upsert' if is_held else 't_reject'} WHERE id > 2 ORDER BY id"
    assert db.column(waiting) == ["secret", "other"]
    db.call("erase", "t", '{"id": 1}')
    assert db.column(waiting) == ["other"]


def test_rejected_delete_of_a_truncate_in_a_psa_passes_its_retry(db):
    feed = Feed(db, "psa")
    feed.land("U", 1, 1, "x").load()
    db.run("ALTER TABLE t ADD CONSTRAINT early CHECK (seq < 2)")
    feed.land("T").load()
    db.run("ALTER TABLE t DROP CONSTRAINT early")
    assert feed.retry().rows_deleted == 1
    assert (feed.rows(), feed.rejects()) == ([], [])


@pytest.mark.parametrize("register", ["register", "register_psa"])
def test_debezium_delete_with_a_stand_in_for_a_part_of_the_key_warns(db, register):
    db.run(f"CREATE TABLE t (id int, part int, lsn bigint{', PRIMARY KEY (id, part)' * (register == 'register')})")
    db.call(register, "t", key=["id", "part"], mode="incremental", file_format="jsonl", payload_format="debezium",
            order_by=["lsn"])

    def load(*events):
        lines = [json.dumps({"op": op, "after" if op == "c" else "before": {"id": key, "part": part},
                             "source": {"lsn": lsn}}) for lsn, op, key, part in events]
        return db.call("load_file", "t", content="\n".join(lines).encode())[0].message or ""

    assert "zero" not in load((1, "c", 1, 7), (2, "c", 2, 0), (3, "c", 3, 0), (4, "d", 3, 0))
    assert "zero" not in load((5, "d", 2, 0))
    assert "zero or empty value in its key" in load((6, "d", 1, 0), (7, "d", 1, 0))


@pytest.mark.parametrize("kind, zero", [("char(2)", ""), ("numeric(9)", 0), ("date", 0), ("uuid", "0" * 32)])
def test_stand_in_is_known_in_any_usual_type_of_key(db, kind, zero):
    db.run(f"CREATE TABLE t (id {kind} PRIMARY KEY)")
    db.register("t", mode="incremental", file_format="jsonl", payload_format="debezium", epoch_unit="us")
    (result,) = db.call("load_file", "t", content=json.dumps({"op": "d", "before": {"id": zero}}).encode())
    assert "zero or empty value" in result.message


def test_psa_warns_of_a_payload_key_that_names_a_control_column(db):
    db.run("""CREATE TABLE t (id int, digest text); CREATE TABLE s (body) AS VALUES ('{"id": 1, "checksum": "a"}')""")
    db.call("register_psa", "t", source="s", key="{id}", payload_column="body", mode="full")
    assert 'key "checksum" is not stored' in db.load("t").message
    db.call("register_psa", "t", column_map='{"checksum": "digest"}')
    assert db.load("t").message is None
    assert db.column("SELECT digest FROM t_current") == ["a"]


def test_marker_in_a_payload_outranks_a_column_of_the_landing(db):
    db.run("""CREATE TABLE t (id int PRIMARY KEY, v int, notes text); INSERT INTO t VALUES (1, 1, 'long');
              CREATE TABLE s (notes, body) AS VALUES ('landed', '{"id": 1, "v": 2, "notes": "(same)"}')""")
    db.register("t", source="s", mode="incremental", payload_column="body", unchanged_marker="(same)")
    db.load("t")
    assert db.rows("SELECT v, notes FROM t") == [(2, "long")]


def test_wal2json_warns_of_a_large_column_that_the_landing_has_too(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, notes text); CREATE TABLE s (notes text, body jsonb)")
    db.register("t", source="s", mode="incremental", payload_column="body", payload_format="wal2json")
    columns = [{"name": "id", "value": 1}, {"name": "notes", "value": "long"}]
    db.run("INSERT INTO s VALUES (NULL, %s)", [json.dumps({"action": "I", "columns": columns})])
    assert 'its payloads have "notes"' in db.load("t").message


@pytest.mark.parametrize("mode", ["incremental", "full"])
@pytest.mark.parametrize("surrogate", [
    "int GENERATED ALWAYS AS IDENTITY", "bigserial PRIMARY KEY", "uuid DEFAULT gen_random_uuid() UNIQUE"])
def test_each_record_of_payloads_gets_a_surrogate_of_its_own(db, mode, surrogate):
    db.run(f"CREATE TABLE t (sk {surrogate}, id int, v int)")
    db.call("register_psa", "t", key="{id}", mode=mode, file_format="jsonl")
    for line in ['{"id": 1, "v": 1}', '{"id": 1, "v": 2}', '{"id": 1, "v": 2}', '{"id": 1, "v": "x"}', '{"id": 2}']:
        assert db.call("load_file", "t", content=line.encode(), force=True)[0].status == "succeeded"
    db.run("UPDATE t_reject SET v = 3")
    assert db.call("retry_rejects", "t")[0].status == "succeeded"
    records = 5 if mode == "full" else 4
    assert db.row("SELECT count(*), count(DISTINCT sk) AS sks FROM t") == (records, records)


def test_time_of_arrival_is_not_taken_from_the_record_before_a_debezium_event(db):
    db.run("CREATE TABLE t (id int, v int, loaded_at timestamptz DEFAULT now())")
    db.call("register_psa", "t", key="{id}", file_format="jsonl", payload_format="debezium")
    for v in 1, 2:
        db.call("load_file", "t", content=json.dumps({"op": "u", "after": {"id": 1, "v": v}}).encode())
    assert db.value("SELECT count(DISTINCT loaded_at) FROM t") == 2


def wal2json_line(action, lsn, old=None, **row):
    def listed(values):
        return [{"name": name, "value": value} for name, value in values.items()]

    identity = {"identity": listed({"id": old})} if old else {}
    return json.dumps({"action": action, "lsn": f"0/{lsn}", "columns": listed(row), **identity}).encode()


def test_wal2json_fills_what_its_source_has_and_leaves_the_rest_to_defaults(db):
    db.run("""CREATE TABLE t (sk text PRIMARY KEY DEFAULT gen_random_uuid(), id int, v int,
              doc jsonb DEFAULT jsonb_build_object(), system text DEFAULT 'crm', lsn pg_lsn)""")
    db.call("register_psa", "t", key="{id}", file_format="jsonl", payload_format="wal2json", order_by=["lsn"])
    for line in [wal2json_line("I", 1, id=1, v=1, doc='{"a": 1}'), wal2json_line("U", 2, id=1, v=2),
                 wal2json_line("U", 3, id=1, v=1), wal2json_line("U", 4, old=1, id=2, v=1)]:
        assert db.call("load_file", "t", content=line)[0].message is None
    assert db.rows("SELECT DISTINCT doc, system FROM t") == [({"a": 1}, "crm")]
    assert db.value("SELECT count(DISTINCT checksum) FROM t WHERE lsn IN ('0/1', '0/3')") == 1
    assert db.column("SELECT id FROM t_current") == [2]


def test_whole_event_may_come_late_to_a_psa_that_has_a_surrogate(db):
    db.run("CREATE TABLE t (sk bigserial, id int, v int, lsn bigint)")
    db.call("register_psa", "t", key="{id}", file_format="jsonl", payload_format="debezium", order_by=["lsn"])
    for lsn in 1, 3, 2:
        event = {"op": "u", "after": {"id": 1, "v": lsn}, "source": {"lsn": lsn}}
        db.call("load_file", "t", content=json.dumps(event).encode())
    assert db.column("SELECT v FROM t ORDER BY lsn") == [1, 2, 3]


def test_delete_of_a_snapshot_keeps_a_serial_that_its_payloads_supply(db):
    db.run("CREATE TABLE t (id int, number serial)")
    db.call("register_psa", "t", key="{id}", mode="full", file_format="jsonl")
    db.call("load_file", "t", content=b'{"id": 1, "number": 501}\n{"id": 2, "number": 502}')
    db.call("load_file", "t", content=b'{"id": 2, "number": 502}', force=True)
    assert db.column("SELECT number FROM t WHERE id = 1") == [501, 501]


def test_column_is_the_own_of_a_psa_only_while_no_event_has_ever_named_it(db):
    db.run("CREATE TABLE t (id int, v int, tier text DEFAULT 'basic', uid uuid, seq int)")
    db.call("register_psa", "t", key="{id}", order_by=["seq"])

    def load(name, content):
        assert db.call("load_file", "t", name=name, content=content)[0].status == "succeeded"

    load("a.jsonl", b'{"id": 1, "v": 1, "tier": "gold", "seq": "?"}')
    db.run("UPDATE t_reject SET seq = 1")
    db.call("retry_rejects", "t")
    load("b.csv", b"id,v,seq\n2,1,2")
    db.run("ALTER TABLE t ALTER uid SET DEFAULT gen_random_uuid()")
    load("c.jsonl", b'{"id": 1, "v": 2, "seq": 3}\n{"id": 1, "v": 3, "seq": 4}')
    assert db.column("SELECT DISTINCT tier FROM t WHERE id = 1") == ["gold"]
    assert db.value("SELECT count(DISTINCT uid) FROM t") == 2


def test_repeat_that_a_retry_brings_back_gets_its_own_surrogate(db):
    db.run("CREATE TABLE t (sk bigserial, id int, v text, seq int)")
    db.call("register_psa", "t", key="{id}", order_by=["seq"], file_format="jsonl")
    db.call("load_file", "t", content=b'{"sk": 9, "id": 1, "v": "a", "seq": 1}', dry_run=True)
    for seq, (key, v) in enumerate([(1, "a"), ("?", "b"), (1, "a")]):
        db.call("load_file", "t", content=json.dumps({"id": key, "v": v, "seq": seq}).encode())
    db.run("UPDATE t_reject SET id = 1")
    db.call("retry_rejects", "t")
    assert db.column("SELECT v FROM t ORDER BY seq") == ["a", "b", "a"]
    assert db.value("SELECT count(DISTINCT sk) FROM t") == 3
