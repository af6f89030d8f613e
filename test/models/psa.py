"""What a Persistent Staging Area holds, given the records that it was shown."""

from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass, field
from typing import Callable

# Position orders the whole stream. Indicator is C or D.
Record = namedtuple("Record", "id position indicator colour size")


def attributes(record: Record) -> tuple:
    return record.colour, record.size


@dataclass
class PsaModel:
    compared: Callable[[Record], object] = attributes
    keep_repeats: bool = False
    stored: dict[int, list[Record]] = field(default_factory=lambda: defaultdict(list))

    def load_delta(self, batch: list[Record]) -> dict[str, int]:
        counts, seen_keys = Counter(rows_inserted=0, rows_updated=0, rows_deleted=0), set()
        for record in sorted(batch, key=lambda record: record.position):
            is_compared = not (self.keep_repeats and record.id in seen_keys)
            seen_keys.add(record.id)
            previous = self.before(record)
            if record not in self.stored[record.id] and not (is_compared and self.repeats(record, previous)):
                self.stored[record.id].append(record)
                counts[counter_for(record, previous)] += 1
        return dict(counts, rows_staged=len(batch), rows_unchanged=len(batch) - counts.total(), rows_rejected=0)

    def load_snapshot(self, snapshot: list[Record]) -> dict[str, int]:
        present, position = {record.id for record in snapshot}, snapshot[0].position
        vanished = [record._replace(position=position, indicator="D")
                    for record in self.current() if record.id not in present]
        return self.load_delta(snapshot + vanished) | {"rows_staged": len(snapshot)}

    def before(self, record: Record) -> Record | None:
        earlier = [other for other in self.stored[record.id] if other.position < record.position]
        return max(earlier, default=None)

    def repeats(self, record: Record, previous: Record | None) -> bool:
        if not previous or previous.indicator != record.indicator:
            return False
        return record.indicator == "D" or self.compared(previous) == self.compared(record)

    def records(self) -> list[Record]:
        return sorted(record for records in self.stored.values() for record in records)

    def latest(self) -> list[Record]:
        return [max(records) for records in self.stored.values() if records]

    def current(self) -> list[Record]:
        return [record for record in self.latest() if record.indicator == "C"]


def counter_for(record: Record, previous: Record | None) -> str:
    if record.indicator == "D":
        return "rows_deleted"
    return "rows_updated" if previous and previous.indicator == "C" else "rows_inserted"
