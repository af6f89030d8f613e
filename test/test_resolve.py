"""resolve(), by table. It needs no server; unit/resolve_table.cpp explains the notation."""

import subprocess
from itertools import permutations
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent

TABLE = [
    ("-", "a@1", "apply"),
    ("a@2", "b@1", "stale"),
    ("a@2", "b@2", "tied"),
    ("a@2", "b@1 c@3 d@4", "stale unchanged apply"),
    ("D@9", "a@8", "stale"),
    ("D@9", "a@9", "tied"),
    ("B@9", "a@9", "stale"),
    ("a@1", "b@2 D@3", "unchanged apply"),
    # A bad event hides nothing.
    ("a@1", "b@2 !@3", "apply reject"),
    ("a@1", "b@2 !@3 ?@4", "apply superseded reject"),
    ("a@1", "!@2 b@3 ?@2", "unchanged apply superseded"),
    ("a@5", "b@2 !@6 ?@3", "stale reject superseded"),
    ("a@1", "b@2 ?@-", "apply reject"),
    # Ties.
    ("-", "a@1 b@2 c@2", "unchanged conflict conflict"),
    ("-", "a@2 !@2", "conflict conflict"),
    ("-", "a@- b@-", "conflict conflict"),
    ("-", "a@2 B@-", "conflict conflict"),
    ("a@5", "b@2 B@-", "stale conflict"),
    ("a@5", "b@2 c@2", "stale stale"),
    # A key returns with its source, but not by a retry from before its absence.
    ("A@-:5", "a@1", "apply"),
    ("A@-:5", "a@9:4", "stale"),
    ("A@-:5", "a@1:6", "apply"),
    # Without positions, or at one position, retries go by their first arrival.
    ("a@-:5", "b@-:4 c@-:6 d@-:7", "stale unchanged apply"),
    ("a@2:5", "b@2:4", "stale"),
    ("a@2:5", "b@3:4", "apply"),
]


@pytest.fixture(scope="module")
def resolve(tmp_path_factory):
    program = tmp_path_factory.mktemp("resolve") / "resolve_table"
    subprocess.run(["c++", "-std=c++17", f"-I{HERE.parent / 'src'}", HERE / "unit" / "resolve_table.cpp",
                    "-o", program], check=True)
    return lambda head, events: subprocess.check_output([program], text=True, input=" ".join([head, *events])).split()


@pytest.mark.parametrize("head, events, verdicts", TABLE)
def test_verdicts_do_not_depend_on_the_order_of_delivery(resolve, head, events, verdicts):
    for pairs in permutations(zip(events.split(), verdicts.split())):
        assert resolve(head, [event for event, _ in pairs]) == [verdict for _, verdict in pairs]


def test_one_of_several_copies_is_applied(resolve):
    assert resolve("-", ["a@1", "a@1", "a@1"]) == ["apply", "unchanged", "unchanged"]
