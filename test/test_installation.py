"""The extension installs, and survives what happens to any server."""

import psycopg
import pytest

INSTALLED = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'pg_loadguard'"


def test_library_loads_and_extension_can_be_made_again(db):
    db.run("LOAD 'pg_loadguard'; DROP EXTENSION pg_loadguard; CREATE EXTENSION pg_loadguard")
    assert db.value(INSTALLED) == "loadguard"


def test_ordinary_role_may_use_the_schema_but_not_create_in_it(db):
    reader = db.as_role("reader")
    assert reader.value("SELECT has_schema_privilege('loadguard', 'USAGE')")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        reader.run("CREATE TABLE loadguard.planted ()")


def test_preloaded_server_recovers_from_a_crash_and_feeds_a_standby(start_server):
    primary = start_server({"shared_preload_libraries": "pg_loadguard"}, tcp=True)
    primary.restart("immediate")
    assert primary.connect(host="127.0.0.1").value(INSTALLED) == "loadguard"
    standby = start_server(standby_of=primary).connect()
    assert standby.value("SELECT pg_is_in_recovery()")
    assert standby.value(INSTALLED) == "loadguard"
