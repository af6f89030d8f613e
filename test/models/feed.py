"""What a keyed load does with a change feed or a partial extract."""

from collections import defaultdict, namedtuple
from dataclasses import dataclass, field

Event = namedtuple("Event", "id seq amount deletes")


@dataclass
class Outcome:
    counts: dict[str, int] = field(
        default_factory=lambda: {"rows_inserted": 0, "rows_updated": 0, "rows_deleted": 0})
    rejected_keys: set[int] = field(default_factory=set)


@dataclass
class FeedModel:
    """The target's rule is amount >= 0. It can tell a stale event only if it stores seq."""

    stores_seq: bool
    rows: dict[int, tuple] = field(default_factory=dict)
    history: list[tuple] = field(default_factory=list)
    last_applied: dict[int, int] = field(default_factory=dict)

    def load(self, events: list[Event]) -> Outcome:
        outcome = Outcome()
        for key, levels in versions_newest_first(events).items():
            self.take(key, levels, outcome)
        return outcome

    def take(self, key: int, levels: list[set[Event]], outcome: Outcome) -> None:
        for winner, *rivals in levels:
            if self.stores_seq and winner.seq < self.last_applied.get(key, winner.seq):
                return
            if not rivals and (winner.amount or 0) >= 0:
                if counter := self.apply(winner):
                    outcome.counts[counter] += 1
                return
            outcome.rejected_keys.add(key)
            if rivals or not self.stores_seq:
                return

    def apply(self, event: Event) -> str | None:
        old = self.rows.get(event.id)
        new = None if event.deletes else (event.id, event.amount, event.seq)[:3 if self.stores_seq else 2]
        self.last_applied[event.id] = event.seq
        if old == new:
            return None
        if old:
            self.history.append((*self.rows.pop(event.id), "update" if new else "delete"))
        if new:
            self.rows[event.id] = new
        return "rows_deleted" if not new else "rows_updated" if old else "rows_inserted"


def versions_newest_first(events: list[Event]) -> dict[int, list[set[Event]]]:
    versions = defaultdict(lambda: defaultdict(set))
    for event in sorted(events, key=lambda event: -event.seq):
        versions[event.id][event.seq].add(event)
    return {key: list(by_seq.values()) for key, by_seq in versions.items()}


def after_partial_extract(rows: dict[int, tuple], extract: list[tuple]) -> dict[int, tuple]:
    """Rows are (id, tenant, day, amount). The scope is (tenant, day), and the rule amount >= 0."""
    accepted = {row[0]: row for row in extract if row[3] >= 0}
    scopes = {row[1:3] for row in accepted.values()}
    brought = {row[0] for row in extract}
    return {key: row for key, row in rows.items() if key in brought or row[1:3] not in scopes} | accepted
