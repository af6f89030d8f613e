"""Runs the two sides of a workload in turn, each time in a fresh copy of its prepared database."""

from __future__ import annotations

import itertools
import time
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Iterator

import psycopg

from support.database import Database

from .memory import PeakMemory
from .model import NoResult, Result, Run, Side, Workload

SETTINGS = {
    "shared_buffers": "2GB",
    "work_mem": "256MB",  # What loadguard.work_mem gives the extension.
    "maintenance_work_mem": "1GB",
    "max_wal_size": "8GB",
    "checkpoint_timeout": "1h",
    "fsync": "off",
    "autovacuum": "off",
    "jit": "off",
    "max_parallel_workers_per_gather": 0,
    "loadguard.max_workers": 1,
}
EXTENSION_NAMES = """SELECT unnest(proname::text || proargnames) FROM pg_proc
                     WHERE pronamespace = 'loadguard'::regnamespace"""
WARM_CACHE = """SELECT pg_prewarm(oid) FROM pg_class
                WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')"""


class WrongOutcome(Exception):
    pass


def execute(session: Database, statement: str, status: str = "succeeded") -> dict[str, Any]:
    """Returns the first row, if any. A load must have ended with that status."""
    cursor = session.connection.execute(statement)
    names = [column.name for column in cursor.description or ()]
    row = dict(zip(names, cursor.fetchone() or ())) if names else {}
    if "load_id" in row and row["status"] != status:
        raise WrongOutcome(f"load {row['status']}: {row['message']}")
    return row


def temporary_bytes(session: Database) -> int:
    session.run("SELECT pg_stat_force_next_flush()")
    return session.value("SELECT temp_bytes FROM pg_stat_database WHERE datname = current_database()")


def timed_run(session: Database, side: Side) -> Run:
    session.run(WARM_CACHE)
    for statement in side.warm_up:
        execute(session, statement)
    temporary_start = temporary_bytes(session)
    wal_start = session.value("SELECT pg_current_wal_insert_lsn()")
    seconds = 0.0
    with PeakMemory(session.pid) as peak:
        for statement in side.timed:
            if side.before_each:
                execute(session, side.before_each)
            start = time.perf_counter()
            last_row = execute(session, statement, side.counts.get("status", "succeeded"))
            seconds += time.perf_counter() - start
    for name, expected in side.counts.items():
        if last_row[name] != expected:
            raise WrongOutcome(f"{name} is {last_row[name]}, not {expected}")
    wal_bytes = session.value("SELECT pg_current_wal_insert_lsn() - %s::pg_lsn", [wal_start])
    return Run(seconds, float(wal_bytes), peak.bytes, temporary_bytes(session) - temporary_start)


def fingerprint(session: Database, query: str) -> tuple[int, int]:
    return session.row(f"SELECT count(*), sum(hashtextextended(r::text, 0)) FROM ({query}) r")


class Bench:
    def __init__(self, admin: Database, runs: int) -> None:
        self._admin = admin
        self._runs = runs
        self._names = (f"bench_{number}" for number in itertools.count())
        self._targets: dict[tuple[str, ...], str] = {}
        self._empty = self._prepare("template0", ("CREATE EXTENSION pg_loadguard", "CREATE EXTENSION pg_prewarm"))
        with admin.connect(dbname=self._empty) as session:
            self._available = set(session.column(EXTENSION_NAMES))

    def measure_all(self, workloads: list[Workload]) -> Iterator[Result | NoResult]:
        for position, workload in enumerate(workloads):
            self._drop_targets_unused_by(workloads[position:])
            yield self._try_to_measure(workload)

    def compare_all(self, other: Bench, workloads: list[Workload]) -> Iterator[tuple[Workload, Run, Run]]:
        """Runs our side of each workload here and on another build's server, in turn."""
        for position, workload in enumerate(workloads):
            for bench in (self, other):
                bench._drop_targets_unused_by(workloads[position:])
            side = workload.ours
            with self._start_state(side) as state, other._start_state(side) as its_state:
                runs = [(self._run(side, state, None)[0], other._run(side, its_state, None)[0])
                        for _ in range(self._runs)]
            yield workload, Run.summarise([run for run, _ in runs]), Run.summarise([run for _, run in runs])

    def _try_to_measure(self, workload: Workload) -> Result | NoResult:
        if missing := [name for name in workload.needs if name not in self._available]:
            return NoResult(workload, f"unavailable: the extension has no {missing[0]}", is_failure=False)
        try:
            return self._measure(workload)
        except (WrongOutcome, psycopg.Error) as error:
            return NoResult(workload, f"failed: {str(error).splitlines()[0]}", is_failure=True)

    def _measure(self, workload: Workload) -> Result:
        baseline: list[Run] = []
        ours: list[Run] = []
        with self._start_state(workload.baseline) as its_state, self._start_state(workload.ours) as our_state:
            for round_number in range(self._runs):
                rows_query = workload.same_rows if round_number == 0 else None
                its_run, its_rows = self._run(workload.baseline, its_state, rows_query)
                our_run, our_rows = self._run(workload.ours, our_state, rows_query)
                if its_rows != our_rows:
                    raise WrongOutcome("the two sides end with different tables")
                baseline.append(its_run)
                ours.append(our_run)
        return Result(workload, Run.summarise(baseline), Run.summarise(ours))

    def _run(self, side: Side, state: str, rows_query: str | None) -> tuple[Run, tuple[int, int] | None]:
        with self._dropping(self._copy(state)) as name, self._admin.connect(dbname=name) as session:
            return timed_run(session, side), fingerprint(session, rows_query) if rows_query else None

    def _start_state(self, side: Side) -> AbstractContextManager[str]:
        return self._dropping(self._prepare(self._target(side), (side.source,)))

    def _target(self, side: Side) -> str:
        if side.target not in self._targets:
            self._targets[side.target] = self._prepare(self._empty, side.target)
        return self._targets[side.target]

    def _drop_targets_unused_by(self, workloads: list[Workload]) -> None:
        needed = {side.target for workload in workloads for side in (workload.baseline, workload.ours)}
        for target in self._targets.keys() - needed:
            self._drop(self._targets.pop(target))

    def _prepare(self, template: str, steps: tuple[str, ...]) -> str:
        name = self._copy(template)
        with self._admin.connect(dbname=name) as session:
            for step in (*steps, "VACUUM (FREEZE, ANALYZE)"):
                execute(session, step)
        return name

    @contextmanager
    def _dropping(self, name: str) -> Iterator[str]:
        try:
            yield name
        finally:
            self._drop(name)

    def _copy(self, template: str) -> str:
        """FILE_COPY ends with a checkpoint, so every run also starts alike for full-page writes."""
        name = next(self._names)
        self._admin.run(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY FILE_COPY")
        return name

    def _drop(self, name: str) -> None:
        self._admin.run(f"DROP DATABASE {name} WITH (FORCE)")
