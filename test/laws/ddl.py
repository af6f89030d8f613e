"""DDL on the table and its source, which changes nothing that the models know, unless it drops w."""

from contextlib import contextmanager
from typing import Iterator

import psycopg

from .table import Table

# Few, so that a name that was given up is soon used again.
NAMES = ["a", "id", "seq", "v", "w", "b", "c", "d"]


def free_name(table: Table, pick: int) -> str:
    free = [name for name in NAMES if name not in [*table.names.values(), *table.added]]
    return free[pick % len(free)]


def pick_role(table: Table, pick: int) -> str:
    roles = table.alterable_roles()
    return roles[pick % len(roles)]


def alter_both(table: Table, action: str) -> None:
    table.run(f"ALTER TABLE t {action}" + f"; ALTER TABLE s {action}" * table.source_has_columns())


def rename_to(table: Table, role: str, name: str) -> None:
    alter_both(table, f"RENAME {table.names[role]} TO {name}")
    table.names[role] = name


def rename(table: Table, first: int, second: int) -> None:
    rename_to(table, pick_role(table, first), free_name(table, second))


def swap_names(table: Table, first: int, second: int) -> None:
    one, other = pick_role(table, first), pick_role(table, second)
    if one != other:
        names = dict(table.names)
        rename_to(table, one, "spare")
        rename_to(table, other, names[one])
        rename_to(table, one, names[other])


def add_column(table: Table, first: int, second: int) -> None:
    """It is never filled, so a value in it has come from a column that had its name."""
    if len(table.added) < 2:
        table.added.append(free_name(table, first))
        alter_both(table, f"ADD {table.added[-1]} int")


@contextmanager
def new_source_column(table: Table) -> Iterator[None]:
    """Meanwhile a load needs a new column. So it holds no rows, and diff and approve repeat it."""
    table.run(f"ALTER TABLE {table.source} ADD extra int")
    table.set_options("on_new_column => 'add'")
    yield
    table.run(f"ALTER TABLE t DROP IF EXISTS extra; ALTER TABLE {table.source} DROP IF EXISTS extra")


def retype(table: Table, first: int, second: int) -> None:
    role = pick_role(table, first)
    if role != "id" or not (table.options.partitioned or table.options.key_type == "text"):
        types = table.other_types(role)
        table.run(f"ALTER TABLE t ALTER {table.names[role]} TYPE {types[second % len(types)]}")


def shift_positions(table: Table, first: int, second: int) -> None:
    """Remembered deletes must move with the rows. It is refused while a row would be loaded without the shift."""
    options, seq = table.options, table.names.get("seq")
    if options.order == "stored" and not (options.is_psa or options.watermark):
        try:
            table.run(f"ALTER TABLE t ALTER {seq} TYPE bigint USING {seq} + 100")
            table.shift += 100
        except (psycopg.errors.ObjectNotInPrerequisiteState, psycopg.errors.FeatureNotSupported):
            table.script.pop()


def drop_w(table: Table, first: int, second: int) -> None:
    if "w" in table.names:
        alter_both(table, f"DROP {table.names.pop('w')}")


CHANGES = [rename, swap_names, add_column, retype, drop_w, shift_positions, rename, add_column]
