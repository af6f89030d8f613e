"""Text under other encodings and collations."""

import pytest


@pytest.fixture
def windows_db(db):
    name = f"{db.name}_win1252"
    db.run(f"CREATE DATABASE {name} ENCODING 'WIN1252' LOCALE 'C' TEMPLATE template0")
    with db.connect(dbname=name, client_encoding="UTF8") as session:
        session.run("CREATE EXTENSION pg_loadguard")
        yield session
    db.run(f"DROP DATABASE {name} (FORCE)")


def test_checksum_is_the_same_in_any_encoding(db, windows_db):
    checksum = "SELECT loadguard.checksum(ROW('crème', 'plain'))"
    assert windows_db.value(checksum) == db.value(checksum)


def test_characters_without_an_equivalent_are_compared(windows_db):
    windows_db.run("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, chr(129))")
    windows_db.register("t")
    windows_db.run("INSERT INTO t_staging VALUES (1, chr(157))")
    assert windows_db.load("t").rows_updated == 1


def test_nondeterministic_collation_decides_what_is_the_same_key_or_value(db):
    if not db.value("SELECT count(*) FROM pg_collation WHERE collprovider = 'i' AND collname = 'und-x-icu'"):
        pytest.skip("this server is built without ICU")
    db.run("""CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
              CREATE TABLE words (word text COLLATE caseless PRIMARY KEY, alias text COLLATE caseless UNIQUE);
              INSERT INTO words VALUES ('Oak', 'a');
              CREATE VIEW word_extract (word, alias) AS
              VALUES ('OAK', 'a'), ('elm', 'b'), ('ELM', 'c'), ('fir', 'A'), ('ash', 'd'), ('yew', 'D')""")
    db.register("words")
    assert db.load("words", source="word_extract").rows_updated == 1
    assert db.column("SELECT word FROM words") == ["OAK"]
    assert dict(db.rows("SELECT word, reject_reason FROM words_reject")) == {
        "ELM": "duplicate_key", "elm": "duplicate_key", "ash": "uniqueness", "fir": "uniqueness", "yew": "uniqueness"}
