"""Extensions that hook the executor see a load's writes."""


def test_pg_stat_statements_sees_the_work_of_a_bulk_insert(start_server):
    db = start_server({"shared_preload_libraries": "pg_stat_statements", "pg_stat_statements.track": "all"}).connect()
    db.run("CREATE EXTENSION pg_stat_statements; CREATE TABLE t (id int PRIMARY KEY)")
    db.register("t")
    db.run("INSERT INTO t_staging SELECT generate_series(1, 1000)")
    db.load("t")
    insert = db.row("SELECT rows, wal_records FROM pg_stat_statements WHERE query LIKE 'INSERT INTO public.t (%'")
    assert insert.rows == 1000
    # One record for each index entry, but far fewer for the heap: the rows were still written in batches.
    assert 1000 < insert.wal_records < 1100
