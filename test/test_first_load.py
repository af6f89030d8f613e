"""A large load into an empty table takes a shortcut, which must end as the usual way does."""

import pytest

from models.trials import PROBE_LIMIT, append_rows

SCHEMA = """
CREATE TABLE parent (id int PRIMARY KEY);
INSERT INTO parent VALUES (1);
CREATE DOMAIN short AS text CHECK (length(VALUE) < 9);
"""

TABLE = """
CREATE TABLE {name} (
    id int PRIMARY KEY, code text UNIQUE, amount numeric(4, 1) NOT NULL CHECK (100 / amount > 0), note short,
    parent_id int REFERENCES parent, boss_id int REFERENCES {name},
    during int4range, EXCLUDE USING gist (during WITH &&)
);
SELECT loadguard.register('{name}', text_staging => true, mode => '{mode}');
INSERT INTO {name}_staging (id, code, amount) VALUES (1, 'taken', 1);
INSERT INTO {name}_staging (id, code, amount) SELECT n, n, 1 FROM generate_series(100, 99 + {filler}) n;
"""

# The column, its value and what becomes of row 2, which is otherwise good.
LAST_ROWS = [
    ("note", "fine", []),
    ("amount", "many", ["conversion"]),
    ("amount", "1000", ["conversion"]),
    ("note", "far too long", ["conversion"]),
    ("id", "two", ["conversion"]),
    ("id", None, ["existence"]),
    ("amount", None, ["existence"]),
    ("amount", "-1", ["check"]),
    ("amount", "0", ["check"]),
    ("id", "1", ["duplicate_key", "duplicate_key"]),
    ("code", "taken", ["uniqueness", "uniqueness"]),
    ("parent_id", "7", ["foreign_key"]),
    ("boss_id", "7", ["foreign_key"]),
]


def outcome(db, name, filler, mode, last_rows):
    """All that the load left, but for the filler."""
    db.run(TABLE.format(name=name, filler=filler, mode=mode))
    for changes in last_rows:
        row = {"id": "2", "amount": "1", **changes}
        append_rows(db, f"{name}_staging", list(row), [list(row.values())])
    result = db.load(name)
    assert result.status == "succeeded", result.message
    assert result.target_rows == db.value(f"SELECT count(*) FROM {name} WHERE row_load_id = %s", [result.load_id])
    return {
        "counts": (result.rows_staged - filler, result.rows_inserted - filler, result.rows_unchanged,
                   result.rows_rejected),
        "rows": db.rows(f"SELECT id, code, amount, note, boss_id, during FROM {name} WHERE id < 100 ORDER BY id"),
        "reasons": db.column(f"SELECT reject_reason FROM {name}_reject ORDER BY 1"),
        "rejected": db.column(f"SELECT source_row FROM {name}_reject ORDER BY 1"),
    }


def assert_same_either_way(db, number, last_rows, reasons):
    mode = ["full", "incremental"][number % 2]
    small = outcome(db, f"small{number}", 20, mode, last_rows)
    assert small["reasons"] == reasons, last_rows
    assert outcome(db, f"large{number}", PROBE_LIMIT + 500, mode, last_rows) == small, last_rows


def test_one_bad_row_at_the_end(db):
    db.run(SCHEMA)
    for number, (column, value, reasons) in enumerate(LAST_ROWS):
        assert_same_either_way(db, number, [{column: value}], reasons)


@pytest.mark.parametrize("last_rows, reasons", [
    ([{}, {}], []),
    ([{"boss_id": "3"}, {"id": "3", "boss_id": "2"}], []),
    ([{"during": "[1,5)"}, {"id": "3", "during": "[4,9)"}], ["uniqueness", "uniqueness"]),
    ([{"boss_id": "3"}, {"id": "3", "amount": None}], ["existence", "foreign_key"]),
], ids=["exact copy", "cycle of parents", "exclusion", "rejected parent"])
def test_related_rows_at_the_end(db, last_rows, reasons):
    db.run(SCHEMA)
    assert_same_either_way(db, 0, last_rows, reasons)
