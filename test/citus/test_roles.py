"""Privileges hold on the shards too, though Citus lets only one role use a shard in a transaction."""

import pytest

from support.cluster import distribute, load_series, make_target
from support.steering import refused


@pytest.fixture
def owner(citus):
    session = citus.as_role("owner")
    make_target(session, columns="id int PRIMARY KEY, v text")
    return session


@pytest.fixture
def writer(citus, owner):
    session = citus.as_role("writer")
    owner.run("GRANT SELECT, INSERT, UPDATE, DELETE ON t TO writer")
    return session


@pytest.fixture
def reader(citus, owner):
    session = citus.as_role("reader")
    owner.run("GRANT SELECT ON t TO reader")
    return session


def test_each_role_can_do_what_it_can_on_one_server(citus, owner, writer, reader):
    load_series(owner, 5)
    assert load_series(writer, 5, value=1).rows_updated == 5
    with citus.transaction():
        load = load_series(citus, 5, value=2)
        assert len(citus.call("diff", load.load_id)) == 5
    assert len(reader.call("diff", load.load_id)) == len(reader.rows("SELECT loadguard.as_of(NULL::t, now())")) == 5
    for session, statement in ((reader, "SELECT loadguard.load('t')"), (writer, "DELETE FROM t_history"),
                               (writer, "TABLE t_notes")):
        with refused("permission denied"):
            session.run(statement)
    citus.run("ALTER TABLE t OWNER TO writer")
    assert load_series(writer, 5, value=3).rows_updated == 5


@pytest.mark.parametrize("by", ["id", "v"])
def test_writer_loads_from_a_view(owner, writer, by):
    owner.run("CREATE TABLE landing (id int, v int)")
    distribute(owner, "landing", by)
    owner.run("INSERT INTO landing SELECT i, i FROM generate_series(1, 20) i")
    owner.run("CREATE VIEW extract AS TABLE landing")
    owner.run("GRANT SELECT ON extract, landing TO writer")
    assert writer.load("t", source="extract").rows_inserted == 20


def test_writers_type_is_never_read_as_the_owner(writer):
    writer.run("CREATE DOMAIN mine AS int CHECK (VALUE > 0)")
    writer.run("CREATE TABLE own AS SELECT 1::mine AS id, ARRAY[1::mine] AS v")
    result = writer.load("t", source="own")
    assert result.status == "failed" and "would read its type" in result.message
    writer.run("ALTER TABLE own ALTER v TYPE text")
    assert writer.load("t", source="own").rows_inserted == 1


def test_owner_that_cannot_log_in(citus, writer, reader):
    member = citus.as_role("member")
    citus.run("GRANT owner TO member")
    citus.run("ALTER ROLE owner NOLOGIN")
    held = load_series(member, 5, dry_run=True)
    assert len(reader.call("diff", held.load_id)) == 5
    assert "cannot log in" in writer.load("t").message
    assert member.load("t").rows_inserted == 5
    assert len(reader.call("row_timeline", "t", '{"id": 1}')) == 1
    assert reader.column("SELECT open_rejects FROM loadguard.status") == [0]
