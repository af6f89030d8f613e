"""META.json describes this release, and a released script does not change."""

import json
import re
from pathlib import Path

import pytest

from support.released import RELEASED
from support.server import scratch_folder

CHECKOUT = Path(__file__).resolve().parent.parent
META = json.loads((CHECKOUT / "META.json").read_text())


def test_versions_agree(db):
    installed = db.value("SELECT extversion FROM pg_extension WHERE extname = 'pg_loadguard'")
    assert META["version"] == META["provides"]["pg_loadguard"]["version"] == installed


def test_meta_has_what_pgxn_requires():
    assert {"name", "abstract", "version", "maintainer", "license", "provides", "meta-spec"} <= META.keys()
    assert re.fullmatch(r"\d+\.\d+\.\d+", META["version"])
    assert (CHECKOUT / META["provides"]["pg_loadguard"]["file"]).exists()


def test_script_of_a_released_version_is_as_frozen():
    name = f"pg_loadguard--{META['version']}.sql"
    if not (RELEASED / name).exists():
        pytest.skip(f"{META['version']} has not been released")
    built = (scratch_folder() / "build" / name).read_text()
    assert built == (RELEASED / name).read_text(), "raise the version, and start an update script"
