"""What a workload is, and what measuring one gives."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import Callable

MB = 1024 * 1024


def script(name: str, **variables: int) -> str:
    """A file of sql/, with its :variables filled in."""
    text = (Path(__file__).parent / "sql" / f"{name}.sql").read_text()
    return re.sub(r"(?<!:):([a-z]+)", lambda match: str(variables[match[1]]), text)


@dataclass(frozen=True)
class Side:
    label: str
    target: tuple[str, ...]  # Makes the target. Sides with the same steps share the result.
    source: str  # Makes the source.
    timed: tuple[str, ...]
    counts: dict[str, int | str | None] = field(default_factory=dict)  # What the last load must report.
    warm_up: tuple[str, ...] = ()  # Run first on the same connection, and not timed.
    before_each: str | None = None  # Run before each timed statement, and not timed.

    def warm(self, change: str, rounds: int = 20) -> Side:
        """Many times over on one connection, after as many for practice, with a change to the source before each."""
        return replace(self, warm_up=(change, *self.timed) * rounds, before_each=change, timed=self.timed * rounds)


@dataclass(frozen=True)
class Goal:
    text: str
    is_met: Callable[[Result], bool]
    measured: Callable[[Result], str] | None = None  # For a goal that is about more than the speed.


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    baseline: Side
    ours: Side
    goal: Goal | None
    same_rows: str | None = None  # A query that must give the same rows after either side.
    needs: tuple[str, ...] = ("load",)  # Names of the extension's functions, or of their arguments.


@dataclass(frozen=True)
class Run:
    seconds: float
    wal_bytes: float
    peak_memory_bytes: float
    temporary_bytes: float

    @staticmethod
    def summarise(runs: list[Run]) -> Run:
        return Run(median(run.seconds for run in runs), median(run.wal_bytes for run in runs),
                   max(run.peak_memory_bytes for run in runs), median(run.temporary_bytes for run in runs))


@dataclass(frozen=True)
class Result:
    workload: Workload
    baseline: Run
    ours: Run

    @property
    def speed(self) -> float:
        return self.baseline.seconds / self.ours.seconds


@dataclass(frozen=True)
class NoResult:
    workload: Workload
    reason: str
    is_failure: bool


def speed_at_least(ratio: float) -> Goal:
    return Goal(f"{ratio:g}x", lambda result: result.speed >= ratio)


def time_at_most(factor: float) -> Goal:
    return Goal(f"at most {factor:g} times as long", lambda result: 1 / result.speed <= factor,
                lambda result: f"{1 / result.speed:.1f} times")
