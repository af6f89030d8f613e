"""Random batches that stay close to the target, so that values are contested, handed on and swapped."""

from random import Random
from typing import Any

from .tables import GREATEST_AMOUNT, PARTITIONED_REGIONS, Row, Table

OWNERS = range(8)
CONTESTED_COLUMNS = (("code",), ("code",), ("tag",), ("slot",), ("shelf", "slot"), ("code", "tag", "shelf", "slot"))
BLANK_ROW = Row(*[None] * len(Row._fields))


class Batches:
    def __init__(self, random: Random, table: Table, size: int, amounts_can_overflow: bool) -> None:
        self.random, self.table, self.size = random, table, size
        self.bad_amounts = [-1, GREATEST_AMOUNT + 1] if amounts_can_overflow else [-1]

    def next(self, current: list[Row], rejected: list[Row], share: float) -> list[Row]:
        """About that share of the current rows, many of them altered; new rows; and some rejected ones again."""
        rows = [row for row in self.random.sample(current, len(current)) if self.chance(share)]
        self.hand_values_on(rows)
        # Most cycles survive only in a calm batch.
        unrest = self.random.choice([0.03, 0.3])
        rows = [self.altered(row, current) if self.chance(unrest) else row for row in rows]
        rows += self.new_rows(current) + [row for row in rejected if self.chance(0.1)]
        self.link(rows, current)
        rows = self.with_successors(rows, current)
        rows = [self.spoiled(row) if self.chance(unrest / 4) else row for row in rows]
        rows += [self.duplicate(row) for row in rows if self.chance(unrest / 4)]
        if self.chance(0.2):
            rows.append(BLANK_ROW._replace(note=self.random.choice([None, ""])))
        self.random.shuffle(rows)
        return rows

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def value(self, column: str) -> Any:
        wide = self.random.randrange(self.size * 8)
        if column == "note":
            return self.random.choice(["", "a", "A", "b" * 40])
        if self.chance(0.08):
            return None
        return {"code": wide // 2, "tag": self.random.choice("tT") + str(wide // 2), "shelf": wide % 2, "slot": wide,
                "owner": self.random.choice(OWNERS), "amount": self.random.randrange(10)}[column]

    def new_rows(self, current: list[Row]) -> list[Row]:
        free_ids = sorted(set(range(self.size * 2)) - {row.id for row in current}) or [self.size * 2]
        count = min(len(free_ids), max(self.size - len(current), self.size // 5))
        rows = [self.new_row(number) for number in self.random.sample(free_ids, count)]
        return [self.altered(row, current) if self.chance(0.4) else row for row in rows]

    def new_row(self, number: int) -> Row:
        values = {column: self.value(column) for column in ("code", "tag", "shelf", "slot", "owner", "amount", "note")}
        return Row(region=self.random.choice(PARTITIONED_REGIONS), id=number, parent=None, **values)

    def altered(self, row: Row, current: list[Row]) -> Row:
        if current and self.chance(0.4):
            return taking(row, self.random.choice(CONTESTED_COLUMNS), self.random.choice(current))
        column = self.random.choice(["code", "tag", "shelf", "slot", "owner", "amount", "note"])
        return row._replace(**{column: self.value(column)})

    def hand_values_on(self, rows: list[Row]) -> None:
        """Makes cycles, and chains whose last row takes a fresh value."""
        for start in range(0, len(rows) - 3, 6):
            places = range(start, start + self.random.randint(2, 4))
            givers = [rows[place] for place in places[1:]]
            givers.append(rows[places[0]] if self.chance(0.6) else self.new_row(0))
            columns = self.random.choice(CONTESTED_COLUMNS)
            for place, giver in zip(places, givers):
                rows[place] = taking(rows[place], columns, giver)

    def link(self, rows: list[Row], current: list[Row]) -> None:
        """Points some rows at a parent that is there, is arriving or is leaving."""
        column = self.table.self_reference.referenced[-1] if self.table.self_reference else "id"
        parents = [getattr(row, column) for row in rows + current]
        for place, row in enumerate(rows):
            if self.chance(0.25):
                rows[place] = row._replace(parent=self.random.choice(parents) if self.chance(0.7) else None)

    def with_successors(self, rows: list[Row], current: list[Row]) -> list[Row]:
        """Replaces some parents by new rows with the same values, and repoints their children."""
        if not self.table.self_reference or self.chance(0.5):
            return rows
        free_ids = sorted(set(range(self.size * 4)) - {row.id for row in rows + current})
        column = self.table.self_reference.referenced[-1]
        needed = {row.parent for row in current} - {None}
        parents = [row for row in current if getattr(row, column) in needed]
        for parent, number in zip(self.random.sample(parents, min(2, len(parents))), free_ids):
            heir = parent._replace(id=number, code=self.random.choice([parent.code, self.value("code")]))
            children = [row._replace(parent=getattr(heir, column)) for row in current
                        if row.parent == getattr(parent, column) and row != parent]
            replaced = {row.id for row in [parent, *children]}
            rows = [row for row in rows if row.id not in replaced] + children + [heir]
        return rows

    def spoiled(self, row: Row) -> Row:
        faults = [("id", None), ("note", None), ("region", 9), ("amount", self.random.choice(self.bad_amounts))]
        column, value = self.random.choice(faults)
        return row._replace(**{column: value})

    def duplicate(self, row: Row) -> Row:
        return row if self.chance(0.5) else row._replace(note="rival")


def taking(row: Row, columns: tuple[str, ...], giver: Row) -> Row:
    return row._replace(**{column: getattr(giver, column) for column in columns})
