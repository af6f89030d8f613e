"""ALTER EXTENSION UPDATE takes each released version to what a new installation has, and keeps its data."""

import difflib
import shutil
import subprocess
from pathlib import Path

import pytest

from support.server import scratch_folder
from support.warehouse import assert_loads_carry_on, build_warehouse, stored_rows

CHECKOUT = Path(__file__).resolve().parent.parent
RELEASED = sorted((CHECKOUT / "test" / "released").glob("pg_loadguard--*.sql"))

# A throwaway version is the current one with these changes, and its update takes them back.
THROWAWAY_CHANGES = {
    "ALTER TABLE loadguard.loads ADD obsolete int;": "ALTER TABLE loadguard.loads DROP obsolete;",
    "ALTER FUNCTION loadguard.unregister RENAME TO forget;": "ALTER FUNCTION loadguard.forget RENAME TO unregister;",
    "GRANT SELECT ON loadguard.registry TO PUBLIC;": "REVOKE SELECT ON loadguard.registry FROM PUBLIC;",
}

# From version 17, a table's row and array types are members too, but leave with it.
RELEASE_MEMBERS = """
SELECT format('ALTER EXTENSION pg_loadguard DROP %s %s', type, identity)
FROM pg_depend d, pg_identify_object(classid, objid, 0)
WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pg_loadguard')
  AND NOT EXISTS (SELECT FROM pg_depend i WHERE (i.classid, i.objid, i.deptype) = (d.classid, d.objid, 'i')
                                            AND d.classid = 'pg_type'::regclass)
"""

DUMPED_TABLES = """
SELECT concat_ws(' ', 'dumps', relation::regclass, condition)
FROM pg_extension, unnest(extconfig, extcondition) AS t (relation, condition) WHERE extname = 'pg_loadguard' ORDER BY 1
"""


@pytest.fixture
def extension_folder():
    """Where the private servers find scripts. Those that a test adds are removed."""
    sharedir = subprocess.check_output([scratch_folder() / "bin" / "pg_config", "--sharedir"], text=True)
    folder = Path(sharedir.strip()) / "extension"
    installed = set(folder.iterdir())
    yield folder
    for script in set(folder.iterdir()) - installed:
        script.unlink()


def definitions(server):
    """Ends the server's use: pg_dump prints an extension's objects only once they have left it."""
    db = server.connect()
    dumped_tables = db.column(DUMPED_TABLES)
    db.run("; ".join(db.column(RELEASE_MEMBERS)))
    dump = server.program("pg_dump", "--schema-only").stdout
    return dumped_tables + [line for line in dump.splitlines() if not line.startswith(("\\", "--"))]


def differences_after_update(start_server, version):
    fresh, updated = start_server(), start_server()
    db = updated.connect()
    db.run("DROP EXTENSION pg_loadguard; DROP SCHEMA loadguard; CREATE EXTENSION pg_loadguard VERSION %s", [version])
    build_warehouse(db)
    before = stored_rows(db)
    db.run("ALTER EXTENSION pg_loadguard UPDATE")
    assert stored_rows(db) == before
    assert_loads_carry_on(db)

    build_warehouse(fresh.connect())
    assert_loads_carry_on(fresh.connect())
    return list(difflib.unified_diff(definitions(fresh), definitions(updated), "fresh", "updated", lineterm=""))


@pytest.mark.skipif(not RELEASED, reason="no version has been released yet")
@pytest.mark.parametrize("script", RELEASED or [None], ids=lambda script: script and script.stem)
def test_released_version_updates(start_server, extension_folder, script):
    # While it is the current version, this also shows that the SQL has not changed under its number.
    shutil.copy(script, extension_folder / "pg_loadguard--released.sql")
    version = script.stem.removeprefix("pg_loadguard--")
    (extension_folder / f"pg_loadguard--released--{version}.sql").touch()
    assert differences_after_update(start_server, "released") == []


def write_throwaway_version(db, folder, update_steps):
    current = db.value("SELECT extversion FROM pg_extension WHERE extname = 'pg_loadguard'")
    install = (folder / f"pg_loadguard--{current}.sql").read_text()
    (folder / "pg_loadguard--throwaway.sql").write_text("\n".join([install, *THROWAWAY_CHANGES]))
    (folder / f"pg_loadguard--throwaway--{current}.sql").write_text("\n".join(update_steps))


def test_complete_update_leaves_no_difference(db, start_server, extension_folder):
    write_throwaway_version(db, extension_folder, THROWAWAY_CHANGES.values())
    assert differences_after_update(start_server, "throwaway") == []


def test_every_forgotten_step_is_found(db, start_server, extension_folder):
    write_throwaway_version(db, extension_folder, [])
    surplus = "\n".join(line for line in differences_after_update(start_server, "throwaway") if line.startswith("+"))
    for trace in ("obsolete integer", "FUNCTION loadguard.forget", "GRANT SELECT ON TABLE loadguard.registry"):
        assert trace in surplus


def test_make_installs_any_update_script(tmp_path):
    for name in ("Makefile", "pg_loadguard.control"):
        shutil.copy(CHECKOUT / name, tmp_path)
    (tmp_path / "src").symlink_to(CHECKOUT / "src")
    (tmp_path / "updates").mkdir()
    (tmp_path / "updates" / "pg_loadguard--1--2.sql").touch()
    commands = subprocess.check_output(["make", "--dry-run", "install", f"PG_CONFIG={scratch_folder()}/bin/pg_config"],
                                       cwd=tmp_path, text=True)
    assert "updates/pg_loadguard--1--2.sql" in commands
