"""Lost rows and users' views, on a distributed table."""

from support.steering import load_rows, refused, snapshot, undo


def test_truncate_is_noticed(citus):
    citus.run("CREATE TABLE t (id int PRIMARY KEY, v text); SELECT create_distributed_table('t', 'id')")
    citus.register("t")
    earlier = load_rows(citus, (1, "a"), (2, "b"))
    citus.run("TRUNCATE t")
    with refused("without history"):
        undo(citus, earlier)
    later = load_rows(citus, (3, "c"))
    for load, warnings in ((earlier, 1), (later, 0)):
        citus.notices.clear()
        citus.call("diff", load.load_id)
        assert sum("without history" in notice for notice in citus.notices) == warnings
    assert undo(citus, later).rows_deleted == 1


def test_users_view_blocks_only_while_it_exists(citus):
    citus.run("CREATE TABLE l (id int, v text, w int); SELECT create_distributed_table('l', 'id')")
    citus.call("register_psa", "p", "l", ["id"], mode="full")
    snapshot(citus, (1, "a", 2))
    citus.run("CREATE VIEW mine AS SELECT id, w FROM p_current")
    with refused("other objects depend on it"):
        citus.run("ALTER TABLE p ALTER v TYPE varchar(9)")
    citus.run("DROP VIEW mine")
    citus.run("ALTER TABLE p ALTER v TYPE varchar(9)")
    citus.run("CREATE VIEW mine AS SELECT id, w FROM p_current")
    citus.run("ALTER TABLE p DROP v CASCADE")
    assert citus.rows("SELECT id, w FROM p_current") == [(1, 2)]
