"""A feed whose events wait for their parents loses no row meanwhile, and ends as its source did."""

import os
import random

import pytest

from support.feeds import SAME, Feed

HISTORIES = int(os.environ.get("LOADGUARD_HISTORIES", 200)) // 5
PARENTS = [1, 2, 3]
# After more rejected key changes in a row, the old key goes all the same.
MOST_MOVES = 4


class Source:
    """Each row has a parent, and a name that only its insert sends. No key is used twice."""

    def __init__(self, feed, chance):
        self.feed, self.chance, self.rows, self.keys = feed, chance, {}, iter(range(1, 1000))
        self.moves = 0

    def change(self):
        moves = ["move", "move"] if self.moves < MOST_MOVES else []
        operation = self.chance.choice(["insert", "update", "update", "delete", *moves])
        self.moves += operation == "move"
        parent = self.chance.choice(PARENTS)
        if operation == "insert" or not self.rows:
            key = next(self.keys)
            self.rows[key] = (parent, f"row {key}")
            return self.feed.land("U", key, *self.rows[key])
        old = self.chance.choice(sorted(self.rows))
        before, name = self.rows.pop(old)
        if operation == "delete":
            return self.feed.land("D", old)
        key, is_sent = next(self.keys) if operation == "move" else old, self.chance.random() < 0.6
        self.rows[key] = (parent if is_sent else before, name)
        return self.feed.land("U", key, parent if is_sent else SAME, old=old if key != old else None)

    def names(self):
        return {name for _, name in self.rows.values()}


def run_history(db, feed, chance):
    source, stored = Source(feed, chance), []
    for _ in range(chance.randint(2, 6)):
        for _ in range(chance.randint(1, 3)):
            source.change()
        if chance.random() < 0.3:
            db.call("approve", db.load("t", dry_run=True).load_id)
        else:
            feed.load()
        before, stored = stored, [row.b for row in feed.rows()]
        assert len(stored) == len(set(stored)), "a row has two keys"
        # Without positions, a key that has come and gone in one load cannot be kept: see feeds.md.
        assert feed.kind == "unstored" or set(before) & source.names() <= set(stored), "a row has no key"
        if chance.random() < 0.15:
            db.run("INSERT INTO parents VALUES (2) ON CONFLICT DO NOTHING")
    db.run("INSERT INTO parents VALUES (2), (3) ON CONFLICT DO NOTHING")
    feed.land("S").load()
    assert (feed.rows(), feed.rejects()) == ([(key, *row) for key, row in sorted(source.rows.items())], [])


@pytest.mark.parametrize("kind", ["keyed", "unstored"])
def test_feed_catches_up_once_its_parents_have_come(db, kind):
    db.run("CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1)")
    feed = Feed(db, kind, a="int REFERENCES parents")
    for history in range(HISTORIES):
        print(f"history {history}")
        with db.connection.transaction(force_rollback=True):
            run_history(db, feed, random.Random(f"{os.environ.get('LOADGUARD_SEED', 0)}/{history}"))
