"""Copies of real tables, kept through real wal2json, equal them after every round of random changes."""

import random

import pytest

from models.trials import seeds

ROUNDS = 6
KEYS = 30
NO_LIMITS = {f"max_{what}_pct": "Infinity" for what in ("upsert", "delete", "reject")}

# No two values of a type are equal, as a load takes such a change for none.
SMALL = {
    "smallint": ["-32768", "7"],
    "bigint": ["9007199254740993", "-9223372036854775808"],
    "numeric": ["0.123456789012345678901234567890", "-1e40", "1.50"],
    "numeric(8,2)": ["0.10", "-999999.99"],
    "real": ["0.1", "3.4028235e38", "1e-45"],
    "float8": ["0.30000000000000004", "5e-324", "-1.7976931348623157e308"],
    "money": ["1234.50", "-0.01"],
    "boolean": ["true", "false"],
    "text": ["", " padded ", "null", 'a "quote", a \\ and\na line', "żółw 🐢", "\x01"],
    "varchar(5)": ["a ", "12345"],
    "char(3)": ["a", "abc"],
    "bytea": ["", r"\x00ff", r"\x5c78"],
    "date": ["2025-03-04", "0044-03-15 BC", "infinity", "12345-01-01"],
    "timestamp": ["2025-03-04 10:00:00.000001", "-infinity"],
    "timestamptz": ["2025-10-26 00:30Z", "2025-10-26 01:30Z", "1800-01-01 00:00Z"],
    "time": ["24:00", "00:00:00.5"],
    "timetz": ["10:00+05:30", "23:59:59-12"],
    "interval": ["1 year -2 days 00:00:03.5", "-1 microsecond"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "json": [' {"b": 1,  "a": 2} ', "null", '"text"'],
    "jsonb": ['{"a": [1.10, null]}', "null", '"7"'],
    "inet": ["192.0.2.1/24", "::1"],
    "bit(4)": ["0010"],
    "varbit": ["", "0010"],
    "point": ["(1.5,-2)"],
    "int[]": ["{}", "{{1,2},{3,NULL}}", "[0:1]={1,2}"],
    "text[]": ['{"a,b",NULL,"NULL"," "}'],
    "bytea[]": [r'{"\\x00"}'],
    "tstzrange": ["empty", "[2025-03-04 10:00Z,)"],
    "tsvector": ["", "a:1 b:2"],
    "mood": [" sad ", ""],
    "pair": ["(today,2025-03-04)", "(,)"],
    "blob": [r"\x00ff", ""],
}
# Each is stored out of line. %s takes 3,200 random hex digits.
LARGE = {"text": "%s", "bytea": "decode(repeat(%s, 2), 'hex')", "jsonb": "jsonb_build_object('a', %s)",
         "text[]": "ARRAY[%s]"}


class Table:
    """A table of the schema src, with random changes to make in it."""

    def __init__(self, name, small, key=("id",), identity="DEFAULT", partitions=0):
        self.name, self.key, self.identity, self.partitions = name, list(key), identity, partitions
        self.small = {f"s{i}": type_name for i, type_name in enumerate(small)}
        self.large = {f"l{i}": type_name for i, type_name in enumerate(LARGE)}
        self.columns = ", ".join([*self.key, *self.small, *self.large])

    def create(self, db):
        types = {**{name: "int" if name == "id" else "text" for name in self.key}, **self.small, **self.large}
        db.run(f"CREATE TABLE src.{self.name} ({', '.join(f'{name} {kind}' for name, kind in types.items())},"
               f" PRIMARY KEY ({', '.join(self.key)})) {'PARTITION BY HASH (id)' if self.partitions else ''}")
        for column in self.large:
            db.run(f"ALTER TABLE src.{self.name} ALTER {column} SET STORAGE EXTERNAL")
        db.run(f"ALTER TABLE src.{self.name} REPLICA IDENTITY {self.identity}")
        for part in range(self.partitions):
            db.run(f"CREATE TABLE src.{self.name}_{part} PARTITION OF src.{self.name}"
                   f" FOR VALUES WITH (MODULUS {self.partitions}, REMAINDER {part})")

    def draw(self, rng, column):
        """An SQL expression, and its parameter."""
        if column in self.key:
            return "%s", rng.randrange(KEYS) if column == "id" else rng.choice(["", " a", "b"])
        if rng.random() < 0.15:
            return "%s", None
        if column in self.large:
            return LARGE[self.large[column]], rng.randbytes(1600).hex()
        return "%s", rng.choice(SMALL[self.small[column]])

    def insert(self, db, rng):
        values, params = zip(*(self.draw(rng, column) for column in self.columns.split(", ")))
        db.run(f"INSERT INTO src.{self.name} VALUES ({', '.join(values)}) ON CONFLICT DO NOTHING", params)

    def update(self, db, rng, columns):
        values, params = zip(*(self.draw(rng, column) for column in columns))
        db.run(f"UPDATE src.{self.name} SET {', '.join(map('{} = {}'.format, columns, values))}"
               f" WHERE id %% 5 = {rng.randrange(5)}", params)

    def change_key(self, db, rng):
        db.run(f"UPDATE src.{self.name} SET id = %(new)s WHERE id = (SELECT min(id) FROM src.{self.name}"
               f" WHERE id >= %(old)s) AND NOT EXISTS (SELECT FROM src.{self.name} WHERE id = %(new)s)",
               {"old": rng.randrange(KEYS), "new": rng.randrange(KEYS)})

    def copy(self, db, rng):
        """The rows of one COPY share an lsn."""
        free = sorted(set(range(KEYS)) - set(db.column(f"SELECT id FROM src.{self.name}")))
        lines = [str(key) + "\tb" * (len(self.key) - 1) + "\n" for key in rng.sample(free, min(3, len(free)))]
        db.copy(f"COPY src.{self.name} ({', '.join(self.key)}) FROM STDIN", "".join(lines))

    def change(self, db, rng):
        weights = {
            lambda: self.insert(db, rng): 14,
            lambda: self.copy(db, rng): 1,
            lambda: self.update(db, rng, rng.sample(list(self.small), 2)): 8,
            lambda: self.update(db, rng, rng.sample(list(self.large), 1)): 4,
            lambda: self.change_key(db, rng): 8,
            lambda: db.run(f"DELETE FROM src.{self.name} WHERE id % 10 = {rng.randrange(10)}"): 4,
            lambda: db.run(f"TRUNCATE src.{self.name}"): 0.7,
        }
        rng.choices(list(weights), list(weights.values()))[0]()

    def rows(self, db, relation):
        return sorted(db.column(f"SELECT ROW({self.columns})::text FROM {relation}"))


TABLES = [
    Table("wide", SMALL),
    Table("whole", ["text", "numeric", "bytea"], key=["id", "code"], identity="FULL"),
    Table("parted", ["text", "boolean"], partitions=3),
]


@pytest.fixture
def source(start_wal2json_server):
    db = start_wal2json_server({"TimeZone": "Europe/Amsterdam"}).connect()
    db.run("""CREATE SCHEMA src; CREATE TYPE mood AS ENUM (' sad ', '');
              CREATE TYPE pair AS (word text, day date); CREATE DOMAIN blob AS bytea""")
    return db


def open_slot(db):
    db.run("SELECT pg_create_logical_replication_slot('feed', 'wal2json')")


def read_slot(db, version=2):
    return db.column("SELECT data FROM pg_logical_slot_get_changes('feed', NULL, NULL, 'format-version', %s,"
                     " 'include-lsn', 'true', 'include-timestamp', 'true', 'add-tables', 'src.*')", [str(version)])


def land(db, landing, records):
    db.run(f"INSERT INTO {landing} (data) SELECT unnest(%s::json[])", [records])


def register_all(db, position):
    """Each table gets a copy and a PSA. The copies share one landing, and so do the PSAs."""
    serial = "seq bigserial," if position == "seq" else ""
    db.run(f"CREATE TABLE for_copies ({serial} data jsonb); CREATE TABLE for_psas ({serial} data text)")
    stored = "seq bigint" if position == "seq" else "lsn pg_lsn"
    for table in TABLES:
        options = {"order_by": [position], "consume_source": True, "payload_column": "data",
                   "payload_format": "wal2json", "payload_table": f"src.{table.name}*", **NO_LIMITS}
        db.run(f"CREATE TABLE {table.name} (LIKE src.{table.name} INCLUDING INDEXES, {stored})")
        db.register(table.name, source="for_copies", mode="incremental", **options)
        db.run(f"CREATE TABLE {table.name}_psa (LIKE src.{table.name}, {stored})")
        db.call("register_psa", f"{table.name}_psa", "for_psas", table.key, **options)


def deliver(db, rng, records, landing, suffix):
    """In random batches, of which a target may take several at once."""
    while records:
        size = rng.choice([1, 5, 20, 60, 300])
        land(db, landing, records[:size])
        records = records[size:]
        for table in rng.sample(TABLES, rng.randint(0, len(TABLES)) if records else len(TABLES)):
            load = db.load(table.name + suffix)
            assert load.status in ("succeeded", "skipped"), load.message
            assert db.rows(f"SELECT reject_detail FROM {table.name}{suffix}_reject") == []
    assert db.value(f"SELECT count(*) FROM {landing}") == 0


@pytest.mark.parametrize("seed", seeds(2))
def test_copies_equal_their_tables(source, seed):
    db, rng = source, random.Random(seed)
    for table in TABLES:
        table.create(db)
    register_all(db, ["lsn", "seq"][seed % 2])
    open_slot(db)
    seen = ""
    for _ in range(ROUNDS):
        for _ in range(25):
            with db.connection.transaction(force_rollback=rng.random() < 0.1):
                for _ in range(rng.randint(1, 4)):
                    rng.choice(TABLES).change(db, rng)
        records = read_slot(db)
        seen += "".join(record[:13] for record in records)
        deliver(db, rng, records, "for_copies", "")
        deliver(db, rng, records, "for_psas", "_psa")
        for table in TABLES:
            expected = table.rows(db, f"src.{table.name}")
            assert table.rows(db, table.name) == expected
            assert table.rows(db, f"{table.name}_psa_current") == expected
    assert all(f'"action":"{action}"' in seen for action in "IUDBC")


def follow(db, columns):
    db.run(f"CREATE TABLE src.t ({columns}); CREATE TABLE t (LIKE src.t INCLUDING INDEXES)")
    db.run("CREATE TABLE for_copies (seq serial, data jsonb)")
    db.register("t", source="for_copies", mode="incremental", consume_source=True, order_by=["seq"],
                payload_column="data", payload_format="wal2json", **NO_LIMITS)
    open_slot(db)


def catch_up(db, version=2):
    land(db, "for_copies", read_slot(db, version))
    return db.load("t")


def test_toasted_key_comes_from_the_identity(source):
    follow(source, "code text PRIMARY KEY, n int")
    source.run("ALTER TABLE src.t ALTER code SET STORAGE EXTERNAL; INSERT INTO src.t VALUES (repeat('k', 2500), 1)")
    catch_up(source)
    source.run("UPDATE src.t SET n = 2")
    catch_up(source)
    assert source.rows("SELECT code, n FROM t") == [("k" * 2500, 2)]


def test_what_the_format_loses(source):
    follow(source, "id int PRIMARY KEY, n numeric, f float8")
    source.run("INSERT INTO src.t VALUES (1, 'NaN', 'Infinity'), (2, 1, '-0')")
    catch_up(source)
    assert source.rows("SELECT n::text, f::text FROM t ORDER BY id") == [(None, None), ("1", "0")]


def test_format_version_1_is_rejected(source):
    follow(source, "id int PRIMARY KEY")
    source.run("INSERT INTO src.t VALUES (1)")
    assert catch_up(source, version=1).rows_inserted == 0
    assert "'format-version', '2'" in source.value("SELECT min(reject_detail) FROM t_reject")
