"""Citus and the scheduler are adapters: the rest of the source must build without either folder."""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parent.parent / "src"


def files_outside(folder, pattern):
    return [path for path in SOURCE.rglob(pattern) if path.parent.name != folder]


@pytest.mark.parametrize("folder", ["citus", "scheduler"])
def test_nothing_outside_an_adapter_includes_its_headers(folder):
    include = re.compile(rf'^\s*#\s*include\s*["<](\.\./)*{folder}/', re.MULTILINE)
    assert any(include.search(path.read_text()) for path in (SOURCE / folder).glob("*.cpp"))
    assert [path for path in files_outside(folder, "*.[ch]pp") if include.search(path.read_text())] == []


@pytest.mark.parametrize("folder", ["citus", "scheduler"])
def test_nothing_outside_an_adapter_names_its_sql_objects(folder):
    declarations = "".join(path.read_text() for path in (SOURCE / folder).glob("*.sql"))
    names = re.findall(r"^CREATE \w+ loadguard\.(\w+)", declarations, re.MULTILINE)
    assert names
    mention = re.compile(rf"loadguard\.({'|'.join(names)})\b")
    files = files_outside(folder, "*.sql") + files_outside(folder, "*.[ch]pp")
    assert [path for path in files if mention.search(path.read_text())] == []
