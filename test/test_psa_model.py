"""However a stream is cut and replayed, a PSA holds what the model holds."""

from random import Random

import pytest

from models.landings import LANDINGS, SNAPSHOT_LANDINGS, Column, spelt_indicator
from models.psa import PsaModel, Record
from models.trials import (NO_THRESHOLDS, PROBE_LIMIT, append_rows, assert_counts, assert_same_rows, seeds,
                           spill_everything)


class Psa:
    """A PSA and its model, side by side."""

    def __init__(self, db, random, landing, **options):
        self.db, self.random, self.landing = db, random, landing
        self.model = PsaModel(landing.compared, options.get("keep_repeats", False))
        self.takes_snapshots = options.get("mode") == "full"
        indicator = [] if self.takes_snapshots else [Column(landing.indicator_name, "text", spelt_indicator)]
        self.columns = landing.stored_as_they_came + indicator
        db.run(f"CREATE TABLE landing ({', '.join(f'{column.name} {column.type}' for column in self.columns)})")
        db.call("register_psa", "psa", "landing", ["id"], **landing.options, **options, **NO_THRESHOLDS)

    def load(self, batch):
        self.db.run("DELETE FROM landing")
        append_rows(self.db, "landing", [column.name for column in self.columns],
                    [[column.value(record) for column in self.columns]
                     for record in self.random.sample(batch, len(batch))])
        result = self.db.load("psa")
        assert result.status == "succeeded", result.message
        counts = self.model.load_snapshot(batch) if self.takes_snapshots else self.model.load_delta(batch)
        self.assert_holds("psa", self.model.records())
        assert_counts(result, "succeeded", counts)
        return result

    def assert_holds(self, relation, records):
        columns = self.landing.stored_as_they_came
        actual = self.db.rows(f"SELECT {', '.join(column.name for column in columns)}, change_data_indicator "
                              f"FROM {relation} ORDER BY id, inscription_timestamp, inscription_record_id")
        expected = [(*(column.value(record) for column in columns), record.indicator) for record in sorted(records)]
        assert_same_rows(relation, actual, expected)
        assert actual == expected, "the records are out of order"

    def assert_views_agree(self):
        self.assert_holds("psa_latest", self.model.latest())
        self.assert_holds("psa_current", self.model.current())


def random_record(random, key, position, indicator):
    return Record(key, position, indicator, random.choice(["red", "red", "red", "", None]), random.choice([1, 1, 2]))


def random_stream(random, keys, length):
    return [random_record(random, random.randrange(keys), position, random.choice("CCCD"))
            for position in range(length)]


def cut(random, stream, count):
    ends = sorted(random.sample(range(1, len(stream)), count - 1))
    return [stream[start:end] for start, end in zip([0] + ends, ends + [len(stream)])]


def with_replays(random, batches):
    """Adds reruns, rewinds, and stray old records."""
    delivered = []
    for batch in batches:
        rewound = delivered[random.randint(0, len(delivered)):]
        strays = random.sample(delivered, len(delivered) // 3)
        yield random.choice([[], rewound, strays]) + batch
        delivered += batch
        if random.random() < 0.4:
            yield random.choice([batch, list(delivered), random.sample(delivered, len(delivered) // 2 + 1)])


def assert_same_as_one_batch(psa, stream):
    uncut = PsaModel(psa.landing.compared)
    uncut.load_delta(stream)
    psa.assert_holds("psa", uncut.records())
    psa.assert_views_agree()


@pytest.mark.parametrize("shape", LANDINGS)
@pytest.mark.parametrize("seed", seeds(2))
def test_stream_gives_the_same_however_it_is_cut_and_replayed(db, seed, shape):
    random = Random(f"{shape} {seed}")
    psa = Psa(db, random, LANDINGS[shape])
    stream = random_stream(random, keys=random.choice([2, 6, 20]), length=120)
    batches = cut(random, stream, 10)
    for batch in with_replays(random, batches) if psa.landing.recognises_replays else batches:
        psa.load(batch)
    assert_same_as_one_batch(psa, stream)


@pytest.mark.parametrize("shape", ["checksum-with-nulls", "order"])
@pytest.mark.parametrize("seed", seeds(2))
def test_large_and_small_batches_mix(db, seed, shape):
    random = Random(f"{shape} {seed}")
    if seed % 2 == 0:
        spill_everything(db)
    psa = Psa(db, random, LANDINGS[shape])
    stream, large = random_stream(random, keys=PROBE_LIMIT * 2, length=PROBE_LIMIT * 3), PROBE_LIMIT + 500
    for batch in (stream[:large], stream[large - 50:large + 50], stream[large // 2:]):
        psa.load(batch)
    assert_same_as_one_batch(psa, stream)


@pytest.mark.parametrize("shape", ["positions", "order"])
@pytest.mark.parametrize("seed", seeds(1))
def test_keep_repeats_compares_only_the_first_record_and_reruns_add_nothing(db, seed, shape):
    random = Random(f"{shape} {seed}")
    psa = Psa(db, random, LANDINGS[shape], keep_repeats=True)
    for batch in cut(random, random_stream(random, keys=6, length=120), 10):
        psa.load(batch)
        assert psa.load(batch).rows_unchanged == len(batch)
    psa.assert_views_agree()


@pytest.mark.parametrize("seed", seeds(2))
def test_replay_repairs_the_current_values_after_late_records(db, seed):
    random = Random(seed)
    psa = Psa(db, random, LANDINGS["positions"])
    stream = random_stream(random, keys=8, length=100)
    for batch in cut(random, random.sample(stream, len(stream)), 6) + [stream]:
        psa.load(batch)
    last_records = {record.id: record for record in stream}.values()
    assert_same_rows("current values", db.rows("SELECT id, colour, size FROM psa_current"),
                     [(record.id, record.colour, record.size) for record in last_records if record.indicator == "C"])


@pytest.mark.parametrize("shape, keys, loads", [
    ("bare", 12, 10), ("checksum-of-one-attribute", 12, 10), ("bare", PROBE_LIMIT * 3 // 2, 3)])
@pytest.mark.parametrize("seed", seeds(1))
def test_snapshots_record_changes_departures_and_returns(db, seed, shape, keys, loads):
    random = Random(f"{shape} {seed}")
    if seed % 2 == 0:
        spill_everything(db)
    psa = Psa(db, random, SNAPSHOT_LANDINGS[shape], mode="full")
    for position in range(loads):
        psa.load([random_record(random, key, position, "C") for key in random.sample(range(keys), keys * 3 // 4)])
    psa.assert_views_agree()
