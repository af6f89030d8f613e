"""Adding, dropping, renaming or untracking a PSA's columns causes no false change and hides no real one."""

from itertools import count
from random import Random

import pytest

from models.trials import NO_THRESHOLDS, append_rows, assert_same_rows, seeds
from support.steering import counts, make_psa, snapshot

KEYS = range(12)


class DriftingPsa:
    def __init__(self, db, random, mode):
        self.db, self.random = db, random
        self.names = (f"c{number}" for number in count())
        self.columns, self.untracked = [next(self.names) for _ in range(3)], []
        self.latest = {key: {} for key in KEYS}
        self.options = {"mode": mode, "consume_source": True, **NO_THRESHOLDS}
        db.run(f"CREATE TABLE landing (id int, {', '.join(f'{name} int' for name in self.columns)})")
        db.call("register_psa", "psa", "landing", ["id"], **self.options)

    def tracked(self):
        return [name for name in self.columns if name not in self.untracked]

    def add(self):
        self.columns.append(next(self.names))
        self.db.run(f"ALTER TABLE landing ADD {self.columns[-1]} int")

    def drop_from_landing(self):
        self.columns.remove(name := self.random.choice(self.tracked()))
        self.db.run(f"ALTER TABLE landing DROP {name}")
        return name

    def drop_from_both(self):
        self.db.run(f"ALTER TABLE psa DROP {self.drop_from_landing()}")

    def rename(self):
        old, new = self.random.choice(self.columns), next(self.names)
        self.db.run(f"ALTER TABLE landing RENAME {old} TO {new}; ALTER TABLE psa RENAME {old} TO {new}")
        self.columns[self.columns.index(old)] = new
        self.untracked = [new if name == old else name for name in self.untracked]
        for values in self.latest.values():
            values[new] = values.get(old)

    def widen(self):
        name = self.random.choice(self.columns)
        self.db.run(f"ALTER TABLE landing ALTER {name} TYPE bigint; ALTER TABLE psa ALTER {name} TYPE bigint")

    def track_others(self):
        self.untracked = self.random.sample(self.columns, self.random.randint(0, 1))
        self.db.call("register_psa", "psa", "landing", ["id"], untracked_columns=self.untracked, **self.options)

    def drift(self):
        steps = [self.add, self.rename, self.widen, self.track_others]
        if len(self.tracked()) > 1:
            steps += [self.drop_from_landing, self.drop_from_both]
        step = self.random.choice(steps if len(self.columns) > 1 else [self.add])
        print(step.__name__)
        step()

    def next_value(self, key, name):
        return self.random.choice([None, 1, 2]) if self.random.random() < 0.2 else self.latest[key].get(name)

    def load(self):
        rows = {key: {name: self.next_value(key, name) for name in self.columns} for key in KEYS}
        changed = [key for key, old in self.latest.items()
                   if not old or any(old.get(name) != rows[key][name] for name in self.tracked())]
        append_rows(self.db, "landing", ["id", *self.columns], [(key, *row.values()) for key, row in rows.items()])
        result = self.db.load("psa")
        assert result.status == "succeeded", result.message
        appended = self.db.rows(f"SELECT id, {', '.join(self.columns)} FROM psa WHERE row_load_id = {result.load_id}")
        assert_same_rows("appended", appended, [(key, *rows[key].values()) for key in changed])
        self.latest |= {key: rows[key] for key in changed}


@pytest.mark.parametrize("mode", ["full", "incremental"])
@pytest.mark.parametrize("seed", seeds(3))
def test_only_real_changes_are_appended_as_columns_drift(db, seed, mode):
    psa = DriftingPsa(db, Random(f"{mode} {seed}"), mode)
    psa.load()
    for _ in range(10):
        psa.drift()
        psa.load()


def test_landing_that_reuses_a_name_fails_until_the_psa_follows(db):
    make_psa(db)
    snapshot(db, (1, "Ann"))
    db.run("ALTER TABLE l RENAME v TO first_name; ALTER TABLE l ADD v text")
    assert 'was fed by "first_name"' in db.load("p").message
    db.run("ALTER TABLE p RENAME v TO first_name")
    assert counts(db.load("p")) == ("succeeded", 0, 0, 0, 0)


@pytest.mark.parametrize("wider", ["float8", "bigint", "numeric"])
def test_widened_landing_is_not_rounded_into_a_float(db, wider):
    db.run("CREATE TABLE l (id int, v real)")
    db.call("register_psa", "p", "l", ["id"], mode="full")
    snapshot(db, (1, 2**24), (2, 5))
    db.run(f"ALTER TABLE l ALTER v TYPE {wider}")
    assert counts(snapshot(db, (1, 2**24 + 1), (2, 5))) == ("succeeded", 0, 0, 0, 1)
