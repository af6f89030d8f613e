"""Files that the test's server can read, and loading them."""

import tempfile
from pathlib import Path
from typing import Any, Iterator

import pytest

from support.database import Database


@pytest.fixture
def folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


def write(path: Path, text: str) -> str:
    """As a careful writer does: the file has its name only once it is whole."""
    unfinished = path.with_name(".unfinished")
    unfinished.write_text(text)
    unfinished.chmod(0o644)
    unfinished.rename(path)
    return str(path)


def load_text(db: Database, text: str, target: str = "t", **arguments: Any) -> Any:
    (result,) = db.call("load_file", target, content=text.encode(), **arguments)
    return result
