"""Change feeds, replayed and out of order, and partial extracts give what the model gives."""

from collections import Counter
from random import Random

import pytest

from models.feed import Event, FeedModel, after_partial_extract
from models.trials import (NO_THRESHOLDS, PROBE_LIMIT, append_rows, assert_counts, assert_same_rows, seeds,
                           spill_everything)

# For each type of flag: the values that delete, and those that do not.
FLAGS = {"boolean": ([True], [False, None]), "text": (["D", "d", "delete", "DELETE"], ["I", "u", "insert", None])}


def random_events(random, keys, count):
    events = []
    for seq in range(count):
        key, deletes = random.randrange(keys), random.random() < 0.25
        amount = None if deletes else -1 if random.random() < 0.04 else random.randrange(3)
        events.append(Event(key, seq, amount, deletes))
        if random.random() < 0.04:
            events.append(Event(key, seq, 7, False))
    return events


def disordered_batches(random, events, count):
    length = len(events) // count + 1
    batches = [events[start:start + length] for start in range(0, len(events), length)]
    batches += random.sample(batches, 2)
    batches.sort(key=lambda batch: batch[0].seq + random.gauss(0, length))
    batches = [batch + random.sample(events, length // 4) for batch in batches]
    return [random.sample(batch, len(batch)) for batch in batches]


def register_feed(db, stores_seq, flag_type):
    db.run(f"""
        CREATE TABLE t (id int PRIMARY KEY, amount int NOT NULL CHECK (amount >= 0) {", seq bigint" * stores_seq});
        CREATE TABLE feed (id int, seq bigint, amount int, op {flag_type})""")
    db.register("t", source="feed", consume_source=True, mode="incremental", order_by=["seq"], delete_flag="op",
                **NO_THRESHOLDS)


def doubtful_keys(batch):
    """A bad or tied version that is also superseded may be rejected or passed over."""
    versions = Counter((event.id, event.seq) for event in set(batch))
    return {event.id for event in batch if event.amount == -1 or versions[event.id, event.seq] > 1}


def check_feed(db, random, stores_seq, batches):
    flag_type = random.choice(sorted(FLAGS))
    register_feed(db, stores_seq, flag_type)
    model, columns = FeedModel(stores_seq), "id, amount" + ", seq" * stores_seq
    for batch in batches:
        append_rows(db, "feed", ["id", "seq", "amount", "op"],
                    [(*event[:3], random.choice(FLAGS[flag_type][not event.deletes])) for event in batch])
        result, outcome = db.load("t"), model.load(batch)
        assert result.status == "succeeded", result.message
        assert_same_rows("target", db.rows(f"SELECT {columns} FROM t"), model.rows.values())
        assert_same_rows("history", db.rows(f"SELECT {columns}, ended_by FROM t_history"), model.history)
        assert_counts(result, "succeeded", outcome.counts | {"rows_staged": len(batch), "target_rows": len(model.rows)})
        assert sum(outcome.counts.values()) + result.rows_unchanged + result.rows_rejected == len(batch)
        rejected = set(db.column("SELECT id FROM t_reject WHERE load_id = %s", [result.load_id]))
        assert outcome.rejected_keys <= rejected <= doubtful_keys(batch)


@pytest.mark.parametrize("stores_seq", [True, False], ids=["stored-order", "source-only-order"])
@pytest.mark.parametrize("seed", seeds(4))
def test_small_feed_agrees_with_the_model(db, seed, stores_seq):
    random = Random(seed)
    check_feed(db, random, stores_seq, disordered_batches(random, random_events(random, keys=15, count=150), 10))


@pytest.mark.parametrize("seed", seeds(1))
def test_large_feed_agrees_with_the_model(db, seed):
    random = Random(seed)
    if seed % 2 == 0:
        spill_everything(db)
    events = random_events(random, keys=PROBE_LIMIT * 2, count=PROBE_LIMIT * 4)
    check_feed(db, random, True, disordered_batches(random, events, 3))


def random_extract(random, rows, keys):
    """Most rows of a few scopes, with new rows, rows that move in from other scopes, and bad rows."""
    scopes = [(random.choice("abc"), random.choice([1, 2, None])) for _ in range(random.randint(1, 3))]
    extract = {key: row for key, row in rows.items() if row[1:3] in scopes and random.random() < 0.7}
    for key in random.sample(range(keys), keys // 5):
        extract[key] = (key, *random.choice(scopes), random.choice([-1, 0, 1, 2]))
    stray, good = random.sample(range(keys), 2)
    extract[stray] = (stray, random.choice("abc"), 1, -1)
    extract[good] = (good, *scopes[0], 1)
    return random.sample(list(extract.values()), len(extract))


@pytest.mark.parametrize("seed", seeds(4))
def test_partial_extracts_delete_only_within_their_scope(db, seed):
    random, rows, columns = Random(seed), {}, ["id", "tenant", "day", "amount"]
    if seed % 2 == 0:
        spill_everything(db)
    db.run("CREATE TABLE t (id int PRIMARY KEY, tenant text, day int, amount int CHECK (amount >= 0))")
    db.register("t", scope_columns=["tenant", "day"], **NO_THRESHOLDS)
    for _ in range(10):
        extract = random_extract(random, rows, keys=3000 if seed % 4 == 0 else 40)
        append_rows(db, "t_staging", columns, extract)
        result, before, rows = db.load("t"), rows, after_partial_extract(rows, extract)
        assert_same_rows("target", db.rows(f"SELECT {', '.join(columns)} FROM t"), rows.values())
        assert_counts(result, "succeeded", {"rows_deleted": len(before.keys() - rows.keys()), "target_rows": len(rows)})
