"""A real pg_cron, with its jobs in connections and in background workers."""

import pytest

from support.queue import count, make_copy, make_table, stage

JOBS = {
    "run": "CALL loadguard.run('direct')",
    "aborted_run": "CALL loadguard.run('truncated')",
    "enqueue": "SELECT loadguard.enqueue_all()",
    "wait": "CALL loadguard.wait(loadguard.enqueue('awaited'))",
    "aborted_wait": "CALL loadguard.wait(loadguard.enqueue('truncated'))",
}


def first_run(db, job):
    runs = ("FROM cron.job_run_details JOIN cron.job USING (jobid)"
            " WHERE jobname = %s AND status IN ('succeeded', 'failed')")
    db.wait_for(f"SELECT count(*) {runs}", [job], timeout=90)
    return db.row(f"SELECT status, return_message {runs} ORDER BY runid LIMIT 1", [job])


@pytest.mark.parametrize("background_workers", ["off", "on"])
def test_loads_as_cron_jobs(new_server, background_workers):
    server = new_server()
    if not server.has_extension("pg_cron"):
        pytest.skip("pg_cron is not installed for this server")
    server.initdb()
    server.configure({"shared_preload_libraries": "pg_cron", "cron.host": server.folder,
                      "cron.use_background_workers": background_workers})
    server.start()
    db = server.connect()
    db.run("CREATE EXTENSION pg_loadguard; CREATE EXTENSION pg_cron; GRANT CREATE ON SCHEMA public TO PUBLIC")
    etl = db.as_role("etl")
    db.run("GRANT USAGE ON SCHEMA cron TO etl")
    make_table(etl, "queued")
    make_copy(etl, "mart", of="queued")
    make_table(db, "direct")
    make_table(db, "awaited")
    make_table(db, "truncated", rows=20)
    db.load("truncated")
    stage(db, "truncated", rows=1)
    # @reboot, as older versions of pg_cron know no schedule finer than a minute.
    for name, command in JOBS.items():
        (etl if name == "enqueue" else db).run("SELECT cron.schedule(%s, '@reboot', %s)", [name, command])
    server.restart()

    db = server.connect()
    runs = {name: first_run(db, name) for name in JOBS}
    assert {name: run.status for name, run in runs.items()} == {
        name: "failed" if name.startswith("aborted") else "succeeded" for name in JOBS}, runs
    assert "aborted" in runs["aborted_run"].return_message and "aborted" in runs["aborted_wait"].return_message
    db.wait_for("SELECT count(*) FROM mart")
    assert [count(db, table) for table in ("direct", "awaited", "truncated")] == [1, 1, 20]
    assert count(db, "loadguard.load_log WHERE status = 'aborted'") == 2
    assert db.value("SELECT run_by FROM loadguard.load_log WHERE table_name = 'public.mart'") == "etl"
