"""Files, feeds and derived tables stay right while their server is killed and their tables are altered."""

import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from soak import actors, oracle, warehouse
from support.queue import PRELOAD, connect_after_crash

SECONDS = float(os.environ.get("LOADGUARD_SOAK_SECONDS", "12"))
SEED = int(os.environ.get("LOADGUARD_SEED", "0"))
SETTINGS = {**PRELOAD, "log_line_prefix": "%m [%p] %e ", "deadlock_timeout": "100ms", "jit": "off",
            "loadguard.visit_interval": "1s"}


def act_together(cast, seconds):
    stop = Event()
    with ThreadPoolExecutor(len(cast)) as threads:
        running = [threads.submit(actor.act_until, stop) for actor in cast]
        try:
            time.sleep(seconds)
        finally:
            stop.set()
    for thread in running:
        thread.result()


def catch_up(db, sender):
    """The schedules go on, but find nothing once their tables are loaded."""
    db.wait_for("SELECT every(ended_at IS NOT NULL) FROM loadguard.load_queue WHERE queued_at < %s",
                [db.value("SELECT now()")])
    if sender.is_pending(db):
        sender.send_last(db)
    for table in ("watched", *warehouse.FEEDS, *warehouse.DERIVED):
        db.run("CALL loadguard.run(%s)", [table])


def summary(db, cast):
    done = sum((actor.done for actor in cast), Counter())
    done["events"] = db.value("SELECT count(*) FROM ledger")
    done.update(dict(db.rows("SELECT concat_ws(' ', status, action, mode), count(*) FROM loadguard.load_log"
                             " GROUP BY 1 ORDER BY 1")))
    return done


def test_nothing_is_lost_repeated_or_wrong(start_server, folder):
    server = start_server(SETTINGS)
    warehouse.create(server.connect(), folder)
    dropper = actors.FileDropper(server, f"{SEED} dropper", folder)
    sender = actors.FileSender(server, f"{SEED} sender")
    killer = actors.Killer(server, f"{SEED} killer")
    cast = [dropper, sender, killer, actors.Alterer(server, f"{SEED} alterer"),
            actors.Approver(server, f"{SEED} approver"), actors.Auditor(server, f"{SEED} auditor"),
            *(actors.EventWriter(server, f"{SEED} writer {number}", number) for number in range(2)),
            *(actors.Loader(server, f"{SEED} loader {number}") for number in range(3))]

    act_together(cast, SECONDS)
    db = connect_after_crash(server)
    catch_up(db, sender)
    done = summary(db, cast)
    print(dict(done))

    assert sorted({fault for actor in cast for fault in actor.faults}) == []
    oracle.check_failures(db, server.log(), killer.killed)
    oracle.check_feeds(db)
    oracle.check_watched_folder(db, dropper.files)
    oracle.check_sent_files(db, sender.files)
    oracle.check_derived_tables(db)
    oracle.check_histories(db)
    assert done["DDL statements"] and done["events"] and done["succeeded load derived"]
