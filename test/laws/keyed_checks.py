"""What can be told of a keyed load from what it read and what it left, without a model."""

from typing import Any

from .events import Event
from .table import State, Table


def changed_keys(before: State, after: State) -> dict:
    old, new = before.by_key(), after.by_key()
    return {key: "insert" if key not in old else "update" if key in new else "delete"
            for key in old | new if old.get(key) != new.get(key)}


def check_record(result: Any, before: State, after: State) -> None:
    """The counts and the history tell what happened to the rows."""
    changes = changed_keys(before, after)
    counts = [list(changes.values()).count(operation) for operation in ("insert", "update", "delete")]
    assert [result.rows_inserted, result.rows_updated, result.rows_deleted] == counts, f"the counts of {result}"
    ended = {(row, changes[row.id]): 1 for row in before.rows if row.id in changes}
    assert dict(after.history - before.history) == ended and not before.history - after.history, "the history"


def check_accounts(result: Any, read: list[Event]) -> None:
    """Law 5, for a load that deletes and retries nothing of its own accord."""
    settled = (result.rows_inserted + result.rows_updated + result.rows_deleted + result.rows_unchanged
               + result.rows_rejected)
    assert result.rows_staged == settled == len(read), f"law 5, {len(read)} rows were read: {result}"


def check_watermark(read: list[Event], before: State, after: State) -> None:
    """It passes what was written, and no bad row that waits as a reject."""
    old, new = int(before.watermark or 0), int(after.watermark or 0)
    written = set(after.rows) - set(before.rows)
    waiting = {event for event, _ in after.open_rejects() if event.flaw()}
    least = max([old] + [event.seq for event in read if event in written])
    most = max([old] + [event.seq for event in read if event.converts and event not in waiting])
    assert least <= new <= most, f"the watermark is {new}, not within {least} to {most}"


def check_order(key: int, read: set[Event], state: State) -> None:
    """Law 1: where positions tell its events apart, a key has the newest good one that was ever read."""
    events = sorted((event for event in read if event.id == key), key=lambda event: event.seq)
    if len({event.seq for event in events}) == len(events):
        good = [event for event in events if not event.flaw()]
        right = good[-1] if good and not good[-1].deletes else None
        assert state.by_key().get(key) == right, f"law 1, key {key} should have {right}"


def check_diff(table: Table, shown: list, before: State, after: State, is_exact: bool) -> None:
    lines = {table.value("id", line.key[table.names["id"]]): line for line in shown}
    changes, old, new = changed_keys(before, after), before.by_key(), after.by_key()
    assert {key: line.operation for key, line in lines.items() if is_exact or key in changes} == changes, \
        f"the diff is not what changed: {shown}"
    for key in changes.keys() & old.keys() & new.keys():
        pairs = {role: [table.sent(role, getattr(row[key], role)) for row in (old, new)]
                 for role in table.stored_roles()}
        right = {table.names[role]: {"old": was, "new": now} for role, (was, now) in pairs.items() if was != now}
        assert lines[key].changes == right, f"the diff is not what changed: {shown}"
