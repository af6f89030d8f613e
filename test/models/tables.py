"""Random tables. Each constraint is said twice: in SQL for the server, and in Python for the model."""

from __future__ import annotations

from collections import namedtuple
from dataclasses import dataclass, field
from random import Random
from typing import Any, Callable

Row = namedtuple("Row", "region id code tag shelf slot owner parent amount note")
Key = tuple

PARTITIONED_REGIONS = (1, 2)
GREATEST_AMOUNT = 32767
ACTIONS = ("NO ACTION", "NO ACTION", "RESTRICT", "CASCADE", "SET NULL")
TIMINGS = ("", "", "DEFERRABLE", "DEFERRABLE INITIALLY DEFERRED")


def project(row: Row, columns: tuple[str, ...]) -> tuple:
    return tuple(getattr(row, column) for column in columns)


def complete(value: tuple) -> tuple | None:
    """A value with a NULL in it neither clashes nor refers."""
    return None if None in value else value


def listed(columns: tuple[str, ...]) -> str:
    return ", ".join(columns)


@dataclass
class Unique:
    """Two rows clash if their values occupy a common place. Only a range occupies more than one."""

    sql: str
    value: Callable[[Row], Any]
    deferrable: bool = False
    places: Callable[[Any], list] = lambda value: [value]

    def occupied_by(self, row: Row) -> list:
        value = self.value(row)
        return [] if value is None else self.places(value)


@dataclass
class Reference:
    """A foreign key that points at the target, from itself or from the table "child"."""

    referencing: tuple[str, ...]
    referenced: tuple[str, ...]
    on_delete: str
    on_update: str
    timing: str

    def sql(self, table: str) -> str:
        return (f"ALTER TABLE {table} ADD FOREIGN KEY ({listed(self.referencing)}) "
                f"REFERENCES t ({listed(self.referenced)}) "
                f"ON DELETE {self.on_delete} ON UPDATE {self.on_update} {self.timing}")


@dataclass
class Table:
    key_columns: tuple[str, ...]
    partitioned: bool
    note_required: bool
    amount_checked: bool
    has_trigger: bool
    reuse_deleted_values: bool
    child_registered: bool
    owner_timing: str | None
    uniques: list[Unique] = field(default_factory=list)
    self_reference: Reference | None = None
    child_reference: Reference | None = None

    def key(self, row: Row) -> Key:
        return project(row, self.key_columns)

    def shows_detours(self) -> bool:
        return bool(self.has_trigger or self.self_reference or self.child_reference)

    def statements(self) -> list[str]:
        return self._relations() + [unique.sql for unique in self.uniques] + self._other_rules()

    def _relations(self) -> list[str]:
        target = f"""
            CREATE TABLE t (region int, id int, code int, tag text, shelf int, slot int, owner int, parent int,
                            amount smallint, note text {"NOT NULL" if self.note_required else ""},
                            serial_number bigint GENERATED ALWAYS AS IDENTITY,
                            PRIMARY KEY ({listed(self.key_columns)}))
            {"PARTITION BY LIST (region)" if self.partitioned else ""}"""
        partitions = [f"CREATE TABLE t_{region} PARTITION OF t FOR VALUES IN ({region})"
                      for region in PARTITIONED_REGIONS if self.partitioned]
        return [target, *partitions, "CREATE TABLE owners (id int PRIMARY KEY)",
                "CREATE TABLE child (id serial PRIMARY KEY, region int, parent int)"]

    def _other_rules(self) -> list[str]:
        rules = [
            self.amount_checked and "ALTER TABLE t ADD CHECK (amount >= 0)",
            self.owner_timing is not None and
            f"ALTER TABLE t ADD FOREIGN KEY (owner) REFERENCES owners {self.owner_timing}",
            self.self_reference and self.self_reference.sql("t"),
            self.child_reference and self.child_reference.sql("child"),
            self.has_trigger and
            "CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'; "
            "CREATE TRIGGER watch AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION watch()"]
        return [rule for rule in rules if rule]


def plain_unique(columns: tuple[str, ...], timing: str) -> Unique:
    return Unique(f"ALTER TABLE t ADD UNIQUE ({listed(columns)}) {timing}",
                  lambda row: complete(project(row, columns)), bool(timing))


def nulls_not_distinct(prefix: tuple[str, ...], timing: str) -> Unique:
    columns = prefix + ("shelf", "code")
    return Unique(f"ALTER TABLE t ADD UNIQUE NULLS NOT DISTINCT ({listed(columns)}) {timing}",
                  lambda row: project(row, columns), bool(timing))


def partial_unique(prefix: tuple[str, ...]) -> Unique:
    columns = prefix + ("slot",)
    return Unique(f"CREATE UNIQUE INDEX ON t ({listed(columns)}) WHERE amount > 4",
                  lambda row: complete(project(row, columns)) if (row.amount or 0) > 4 else None)


def expression_unique(prefix: tuple[str, ...]) -> Unique:
    return Unique(f"CREATE UNIQUE INDEX ON t ({listed(prefix + ('lower(tag)',))})",
                  lambda row: complete(project(row, prefix) + (row.tag and row.tag.lower(),)))


def exclusion(timing: str) -> Unique:
    return Unique("ALTER TABLE t ADD EXCLUDE USING gist (int4range(slot, slot + 2) WITH &&) "
                  f"WHERE (slot IS NOT NULL) {timing}",
                  lambda row: row.slot, bool(timing), lambda slot: [slot, slot + 1])


def random_uniques(random: Random, prefix: tuple[str, ...], partitioned: bool) -> list[Unique]:
    choices = [plain_unique(prefix + ("code",), random.choice(TIMINGS)),
               plain_unique(prefix + ("shelf", "slot"), random.choice(TIMINGS)),
               nulls_not_distinct(prefix, random.choice(TIMINGS)), partial_unique(prefix), expression_unique(prefix)]
    if not partitioned:
        choices.append(exclusion(random.choice(TIMINGS)))
    return random.sample(choices, random.randint(0, 3))


def random_reference(random: Random, prefix: tuple[str, ...], column: str, actions: tuple[str, ...]) -> Reference:
    return Reference(prefix + ("parent",), prefix + (column,),
                     random.choice(actions), random.choice(actions), random.choice(TIMINGS))


def random_table(random: Random) -> Table:
    def chance(probability: float) -> bool:
        return random.random() < probability

    partitioned = chance(0.25)
    prefix = ("region",) if partitioned or chance(0.15) else ()
    table = Table(key_columns=prefix + ("id",), partitioned=partitioned, note_required=chance(0.5),
                  amount_checked=chance(0.5), has_trigger=chance(0.2), reuse_deleted_values=chance(0.4),
                  child_registered=chance(0.5), owner_timing=random.choice(TIMINGS) if chance(0.4) else None,
                  uniques=random_uniques(random, prefix, partitioned))
    referenced = random.choice(("id", "code"))
    if chance(0.35):
        table.self_reference = random_reference(random, prefix, referenced, ACTIONS)
    if chance(0.3):
        table.child_reference = random_reference(random, prefix, referenced, ACTIONS)
    if referenced == "code" and (table.self_reference or table.child_reference):
        table.uniques.append(plain_unique(prefix + ("code",), ""))
    return table


def random_table_that(random: Random, suits: Callable[[Table], object]) -> Table:
    while not suits(table := random_table(random)):
        pass
    return table
