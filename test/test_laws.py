"""The laws hold over random histories. LOADGUARD_HISTORIES says how many in all, and LOADGUARD_SEED which."""

import itertools
import os
import time

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from laws.feed_machine import KeyedFeedMachine, PsaFeedMachine
from laws.past_machine import KeyedMachine
from laws.psa_machine import PsaMachine
from models.trials import FAST_PATHS, force_fast_paths

HISTORIES = int(os.environ.get("LOADGUARD_HISTORIES", 200))
SEED = int(os.environ.get("LOADGUARD_SEED", 0))
# Hypothesis slows as it remembers more histories, and so does a database as its log and catalogs grow.
ROUND = 100
STEPS = 8


def run_round(db, machine, histories, round_seed):
    """Returns how many histories ran."""
    started = []

    @seed(round_seed)
    def new_machine():
        started.append(machine(db))
        return started[-1]

    run_state_machine_as_test(new_machine, settings=settings(
        max_examples=histories, stateful_step_count=STEPS, database=None, deadline=None,
        suppress_health_check=list(HealthCheck), report_multiple_bugs=False))
    return sum(bool(history.table) for history in started)


@pytest.mark.parametrize("machine, share", [
    (KeyedMachine, 0.45), (PsaMachine, 0.2), (KeyedFeedMachine, 0.2), (PsaFeedMachine, 0.15),
], ids=["keyed", "psa", "keyed-feed", "psa-feed"])
def test_laws_hold(db, capsys, machine, share):
    wanted, done, began = round(HISTORIES * share), 0, time.monotonic()
    choices = itertools.cycle(FAST_PATHS)
    while done < wanted:
        fast_paths = next(choices)
        print(f"loadguard.debug_fast_paths = {fast_paths}")
        force_fast_paths(db, fast_paths)
        done += run_round(db, machine, min(ROUND, wanted // len(FAST_PATHS) + 1, wanted - done), f"{SEED}/{done}")
        db.run("DROP SCHEMA history CASCADE; DROP EXTENSION pg_loadguard; CREATE EXTENSION pg_loadguard")
        db.run("VACUUM")
    with capsys.disabled():
        print(f"\n{machine.__name__}: {done} histories of seed {SEED} in {time.monotonic() - began:.0f} s")
