"""A delete source beside a consumed source."""

from support.steering import content, load_rows, make_table


def test_tombstone_of_a_row_that_came_back_is_warned_of(db):
    db.run("CREATE TABLE gone AS SELECT 1 AS id")
    make_table(db, mode="incremental", delete_source="gone")
    assert load_rows(db, (2, "b")).message is None
    assert load_rows(db, (1, "back")).message == "public.gone lists keys that this load brought"
    assert content(db) == [(1, "back"), (2, "b")]
