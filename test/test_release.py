"""META.json describes this release."""

import json
import re
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
META = json.loads((CHECKOUT / "META.json").read_text())


def test_versions_agree(db):
    installed = db.value("SELECT extversion FROM pg_extension WHERE extname = 'pg_loadguard'")
    assert META["version"] == META["provides"]["pg_loadguard"]["version"] == installed


def test_meta_has_what_pgxn_requires():
    assert {"name", "abstract", "version", "maintainer", "license", "provides", "meta-spec"} <= META.keys()
    assert re.fullmatch(r"\d+\.\d+\.\d+", META["version"])
    assert (CHECKOUT / META["provides"]["pg_loadguard"]["file"]).exists()
