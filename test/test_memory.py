"""A connection that runs load after load keeps none of their memory."""

SETUP = """
SET client_min_messages = error;
CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE CHECK (code > 0), boss int REFERENCES t, day date);
SELECT loadguard.register('t', text_staging => true, max_reject_pct => 'Infinity');
CREATE TABLE landing (id int, value jsonb);
SELECT loadguard.register_psa('psa', 'landing', '{id}', consume_source => true);
CREATE TABLE misfit (id int, surplus int);
"""

# Four loads: one with every operation and a reject, a PSA's, a dry run and a failure.
ROUND = """
INSERT INTO t_staging VALUES (1, {n} + 1, NULL, '4 March 2025'), ({n} + 2, NULL, 1, NULL), (0, 'bad', NULL, NULL);
INSERT INTO landing VALUES (1, '{n}');
SELECT ARRAY[(loadguard.load('t', dry_run => true)).status, (loadguard.load('t')).status,
             (loadguard.load('psa')).status, (loadguard.load('t', source => 'misfit')).status]
"""


def used_after(db, rounds):
    for n in rounds:
        staging, _, loads = ROUND.format(n=n).rpartition(";")
        db.run(staging)
        assert db.value(loads) == ["dry_run", "succeeded", "succeeded", "failed"]
    return db.row("SELECT sum(used_bytes) AS bytes, count(*) AS contexts FROM pg_backend_memory_contexts")


def test_two_thousand_loads_do_not_grow_the_backend(db):
    db.run(SETUP)
    warm = used_after(db, range(50))
    later = used_after(db, range(50, 550))
    # The server's caches move a little. A leak of 32 bytes a load would show.
    assert later.bytes - warm.bytes < 64_000
    assert later.contexts - warm.contexts < 20
