"""What a keyed load does about violations, written for clarity and not for speed."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Iterator

from .tables import GREATEST_AMOUNT, PARTITIONED_REGIONS, Key, Reference, Row, Table, Unique, complete, project

# A key's new row, or None to delete it.
Changes = dict[Key, Row | None]


@dataclass
class Reject:
    key: Key
    row: Row | None
    reason: str
    load_id: int = 0
    resolved_by: int | None = None

    @property
    def operation(self) -> str:
        return "upsert" if self.row else "delete"


@dataclass
class Neighbours:
    """The tables on the far side of the foreign keys, as the load finds them."""

    owners: set[int]
    referenced_by_child: set[tuple]


@dataclass
class Plan:
    full: bool
    brought: set[Key]
    changes: Changes
    rejects: list[Reject]
    counts: dict[str, int]
    aborts: bool


class Round:
    """Judges one set of surviving changes."""

    def __init__(self, table: Table, before: dict[Key, Row], changes: Changes, neighbours: Neighbours) -> None:
        self.table, self.before, self.changes, self.neighbours = table, before, changes, neighbours
        self.upserts = {key: row for key, row in changes.items() if row}
        self.after = {key: row for key, row in {**before, **changes}.items() if row}

    def losers(self) -> dict[Key, str]:
        losers = dict.fromkeys(self.foreign_key_losers(), "foreign_key")
        for unique in self.table.uniques:
            losers.update(dict.fromkeys(self.clashing_newcomers(unique), "uniqueness"))
        return losers or dict.fromkeys(self.rows_in_visible_cycles(), "uniqueness")

    def clashing_newcomers(self, unique: Unique) -> Iterator[Key]:
        holders = self.after if self.table.reuse_deleted_values else {**self.before, **self.upserts}
        claims = Counter(place for row in holders.values() for place in unique.occupied_by(row))
        for key, row in self.upserts.items():
            keeps_value = key in self.before and unique.value(self.before[key]) == unique.value(row)
            if not keeps_value and any(claims[place] > 1 for place in unique.occupied_by(row)):
                yield key

    def foreign_key_losers(self) -> Iterator[Key]:
        if self.table.owner_timing is not None:
            yield from self.orphans(("owner",), {(owner,) for owner in self.neighbours.owners})
        if reference := self.table.self_reference:
            yield from self.orphans(reference.referencing, self.values_after(reference.referenced))
            yield from self.needed_parents(reference, self.values_after(reference.referencing), True)
        if reference := self.table.child_reference:
            yield from self.needed_parents(reference, self.neighbours.referenced_by_child, self.table.child_registered)

    def values_after(self, columns: tuple[str, ...]) -> set[tuple]:
        return {project(row, columns) for row in self.after.values()}

    def keeps(self, key: Key, columns: tuple[str, ...]) -> bool:
        old, new = self.before.get(key), self.changes[key]
        return bool(old and new) and project(old, columns) == project(new, columns)

    def orphans(self, columns: tuple[str, ...], parents: set[tuple]) -> Iterator[Key]:
        for key, row in self.upserts.items():
            value = complete(project(row, columns))
            if value and value not in parents and not self.keeps(key, columns):
                yield key

    def needed_parents(self, reference: Reference, needed: set[tuple], child_has_history: bool) -> Iterator[Key]:
        still_held = self.values_after(reference.referenced)
        for key in self.changes.keys() & self.before.keys():
            value = complete(project(self.before[key], reference.referenced))
            if value not in needed or self.keeps(key, reference.referenced):
                continue
            action = reference.on_update if self.changes[key] else reference.on_delete
            if {"NO ACTION": value not in still_held, "RESTRICT": True}.get(action, child_has_history):
                yield key

    def rows_in_visible_cycles(self) -> list[Key]:
        if not self.table.shows_detours():
            return []
        waits_for = self.updates_in_the_way()
        return [key for key in waits_for if key in reachable(waits_for, key)]

    def updates_in_the_way(self) -> dict[Key, set[Key]]:
        updated = self.upserts.keys() & self.before.keys()
        waits_for: dict[Key, set[Key]] = {key: set() for key in updated}
        for unique in self.table.uniques:
            if not unique.deferrable:
                holder = {place: key for key in updated for place in unique.occupied_by(self.before[key])}
                for key in updated:
                    waits_for[key] |= {holder.get(place, key) for place in unique.occupied_by(self.upserts[key])}
        return {key: others - {key} for key, others in waits_for.items()}


def reachable(edges: dict[Key, set[Key]], start: Key) -> set[Key]:
    seen, frontier = set(), edges[start]
    while frontier:
        seen |= frontier
        frontier = {following for key in frontier for following in edges[key]} - seen
    return seen


@dataclass
class KeyedModel:
    table: Table
    rows: dict[Key, Row] = field(default_factory=dict)
    written_by: dict[Key, int] = field(default_factory=dict)
    history: list[tuple] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)

    def plan(self, source: list[Row], full: bool, neighbours: Neighbours) -> Plan:
        staged = [row for row in source if any(value not in (None, "") for value in row)]
        brought = {self.table.key(row) for row in staged}
        proposed, rejects = self.screen(staged)
        if full:
            proposed.update(dict.fromkeys(self.rows.keys() - brought))
        retried = {} if full else self.retries(brought)
        changes, losers = self.settle({**retried, **proposed}, neighbours)
        rejects += [Reject(key, proposed[key], reason) for key, reason in losers.items() if key in proposed]

        accepted = len(staged) - sum(reject.operation == "upsert" for reject in rejects)
        changed = sum(1 for key, row in changes.items() if row and key in proposed)
        counts = {"rows_staged": len(staged), "rows_unchanged": accepted - changed, "rows_rejected": len(rejects)}
        return Plan(full, brought, changes, rejects, counts | self.count(changes), aborts=full and not accepted)

    def screen(self, staged: list[Row]) -> tuple[Changes, list[Reject]]:
        """The genuine changes, less the rows that are bad whatever the rest of the table holds."""
        versions, changes, rejects = defaultdict(list), {}, []
        for row in staged:
            if reason := self.unreadable(row):
                rejects.append(Reject(self.table.key(row), row, reason))
            versions[self.table.key(row)].append(row)
        for key, rows in versions.items():
            readable = [row for row in rows if not self.unreadable(row)]
            if len(set(rows)) > 1 or not readable:
                rejects += [Reject(key, row, "duplicate_key") for row in readable]
            elif reason := self.broken_rule(rows[0]):
                rejects.append(Reject(key, rows[0], reason))
            elif rows[0] != self.rows.get(key):
                changes[key] = rows[0]
        return changes, rejects

    def unreadable(self, row: Row) -> str | None:
        """Such a row cannot be compared with others, so its copies do not collapse."""
        if (row.amount or 0) > GREATEST_AMOUNT:
            return "conversion"
        return "existence" if None in self.table.key(row) else None

    def broken_rule(self, row: Row) -> str | None:
        if self.table.note_required and row.note is None:
            return "existence"
        negative = self.table.amount_checked and (row.amount or 0) < 0
        homeless = self.table.partitioned and row.region not in PARTITIONED_REGIONS
        return "check" if negative or homeless else None

    def retries(self, brought: set[Key]) -> Changes:
        return {reject.key: reject.row for reject in self.open_rejects()
                if reject.reason in ("foreign_key", "uniqueness") and reject.key not in brought}

    def open_rejects(self) -> list[Reject]:
        return [reject for reject in self.rejects if reject.resolved_by is None]

    def settle(self, changes: Changes, neighbours: Neighbours) -> tuple[Changes, dict[Key, str]]:
        all_losers: dict[Key, str] = {}
        while losers := Round(self.table, self.rows, changes, neighbours).losers():
            all_losers.update(losers)
            changes = {key: row for key, row in changes.items() if key not in losers}
        return changes, all_losers

    def count(self, changes: Changes) -> dict[str, int]:
        inserted = len(changes.keys() - self.rows.keys())
        deleted = sum(row is None for row in changes.values())
        return {"rows_inserted": inserted, "rows_updated": len(changes) - inserted - deleted, "rows_deleted": deleted}

    def apply(self, plan: Plan, load_id: int) -> None:
        for reject in self.open_rejects():
            if plan.full or reject.key in plan.changes or (reject.key in plan.brought and None not in reject.key):
                reject.resolved_by = load_id
        self.rejects += [Reject(reject.key, reject.row, reject.reason, load_id) for reject in plan.rejects]
        for key, row in plan.changes.items():
            if key in self.rows:
                ending = "update" if row else "delete"
                self.history.append((*self.rows.pop(key), self.written_by.pop(key), load_id, ending))
            if row:
                self.rows[key], self.written_by[key] = row, load_id
