"""Times pg_loadguard against its baselines on a throwaway server."""

import argparse
import sys
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import Iterator

from support.server import Server

from . import batch, chains, checks, derived, dimensions, feeds, files, growth, orders, psa, report
from .measure import SETTINGS, Bench
from .model import NoResult, Result, Workload


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads, by name or pattern; default: all but growth-*")
    parser.add_argument("--rows", type=int, default=2_000_000, help="a PSA has half as many keys")
    parser.add_argument("--runs", type=int, default=5, help="of each side")
    parser.add_argument("--markdown", type=Path, help="write the table to this file")
    parser.add_argument("--svg", type=Path, help="write a chart to this file")
    parser.add_argument("--against", type=Path, help="compare with the build in this folder of test/scratch")
    arguments = parser.parse_args()
    if arguments.rows < 10_000 or arguments.rows % 2000 or arguments.runs < 1:
        parser.error("--rows must be a multiple of 2000 and at least 10000, and --runs at least 1")
    return arguments


def choose(patterns: list[str], rows: int) -> list[Workload]:
    usual = (orders.workloads(rows) + files.workloads(rows) + feeds.workloads(rows) + psa.workloads(rows)
             + chains.workloads() + batch.workloads())
    usual += checks.workloads(rows) + dimensions.workloads(rows) + derived.workloads(rows)
    known = usual + growth.workloads(rows) + derived.growth_workloads(rows)
    names = [workload.name for workload in known]
    for pattern in patterns:
        if not any(fnmatch(name, pattern) for name in names):
            sys.exit(f"no workload {pattern}: choose from {', '.join(names)}")
    return [workload for workload in known if any(fnmatch(workload.name, p) for p in patterns)] or usual


@contextmanager
def bench_on(bindir: Path | None, runs: int) -> Iterator[Bench]:
    with Server(bindir) as server:
        server.initdb()
        server.configure(SETTINGS)
        server.start()
        yield Bench(server.connect(), runs)


def measure(workloads: list[Workload], runs: int) -> list[Result | NoResult]:
    results = []
    with bench_on(None, runs) as bench:
        for result in bench.measure_all(workloads):
            outcome = result.reason if isinstance(result, NoResult) else f"{result.speed:.2f}x"
            print(f"{result.workload.name}: {outcome}", file=sys.stderr)
            results.append(result)
    return results


def compare(workloads: list[Workload], runs: int, folder: Path) -> None:
    print("| workload | this build | the other | time, as a ratio |\n|---|---|---|---|")
    with bench_on(None, runs) as this, bench_on(folder / "bin", runs) as other:
        for workload, ours, its in this.compare_all(other, workloads):
            print(f"| {workload.name} | {ours.seconds:.3f} s | {its.seconds:.3f} s "
                  f"| {ours.seconds / its.seconds:.2f} |", flush=True)


def main() -> int:
    arguments = parse_arguments()
    workloads = choose(arguments.names, arguments.rows)
    if arguments.against:
        compare(workloads, arguments.runs, arguments.against)
        return 0
    results = measure(workloads, arguments.runs)
    table = report.markdown(results)
    print(f"\n{arguments.rows:,} rows; medians of {arguments.runs} alternating runs\n\n{table}")
    if arguments.markdown:
        arguments.markdown.write_text(table)
    if arguments.svg:
        arguments.svg.write_text(report.svg([result for result in results if isinstance(result, Result)]))
    return int(any(isinstance(result, NoResult) and result.is_failure for result in results))


sys.exit(main())
