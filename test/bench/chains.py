"""Batches in which each row depends on the next. Quadratic work would take 100 times as long."""

from .model import Side, Workload, script, time_at_most

SHORT, LONG = 1_000, 10_000
LOAD = "SELECT * FROM loadguard.load('links', mode => 'incremental', force => true)"


def workload(name: str, title: str, staged_row: str, counted_as: str) -> Workload:
    def side(length: int) -> Side:
        stage = f"INSERT INTO links_staging SELECT {staged_row} FROM generate_series(1, {length}) i"
        return Side(f"a chain of {length:,}", (script("links", length=LONG + 1),), stage, (LOAD,),
                    {counted_as: length})

    return Workload(name, f"chain of {LONG:,} {title}", side(SHORT), side(LONG), time_at_most(20))


def workloads() -> list[Workload]:
    return [
        # Each row takes the place before it, and the first such place is free.
        workload("chain", "unique values", "i, i - 1, NULL", "rows_updated"),
        # Each row wants the place after it, and the last such place is kept by its holder.
        workload("cascade-unique", "uniqueness rejects", "i, i + 1, NULL", "rows_rejected"),
        # Each new row is the child of the one before, and the first has no parent.
        workload("cascade-parent", "foreign key rejects", "-i, NULL, 1 - i", "rows_rejected"),
    ]
