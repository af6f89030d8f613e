"""Histories of a change feed: operations, partial events, key changes and truncates, in each payload format."""

from __future__ import annotations

from collections import Counter
from typing import Any, Callable

from hypothesis import strategies as st
from hypothesis.stateful import initialize, precondition, rule

from . import ddl, keyed_checks, strategies
from .events import KEYS, Event, Options
from .feed_model import DELETED, FeedModel, without_repeats
from .feed_table import FeedTable
from .machine import Machine, has_open_rejects, same
from .messages import ABSENT, COLUMNS, MARKED, Message
from .psa_machine import check_psa_diff
from .strategies import feed_batches, picks, routes
from .table import REFUSED, State


def open_seqs(state: State) -> set[int]:
    assert all(reject.source_row for reject in state.rejects), f"law 5, a reject is not kept whole: {state.rejects}"
    return {int(reject.source_row["n"]) for reject in state.rejects if reject.is_open}


def can_redeliver(machine: FeedMachine) -> bool:
    """Without stored positions, the same events again are new ones."""
    return machine.options.order == "stored" and bool(machine.models[0].received)


def has_positions(machine: FeedMachine) -> bool:
    return machine.options.order == "stored" and bool(machine.state.rows)


def can_undo(machine: KeyedFeedMachine) -> bool:
    return bool(machine.before_last)


class FeedMachine(Machine):
    table_class = FeedTable

    def start(self, options: Options, is_filled: bool, drafts: list[Message]) -> None:
        self.clock = 10
        self.begin(options, FeedModel(options), [])
        self.load([Message("upsert", key, 1, 3 + key) for key in KEYS[:2]] * is_filled + drafts, "direct", False)

    def fits(self, model: FeedModel, state: State) -> bool:
        return (self.seen(model, state) == self.right(model)
                and model.needed_rejects() <= open_seqs(state) <= model.rejected.keys())

    def seen(self, model: FeedModel, state: State) -> object:
        raise NotImplementedError

    def right(self, model: FeedModel) -> object:
        raise NotImplementedError

    def describe(self, models: list[FeedModel], state: State) -> str:
        return "\n".join([f" seen: {self.seen(models[0], state)}, open rejects {sorted(open_seqs(state))}", *(
            f"right: {self.right(model)}, from {sorted(model.needed_rejects())} to {sorted(model.rejected)}"
            for model in models[:4])])

    def tick(self) -> int:
        """Odd positions are left for late events."""
        self.clock += 2
        return self.clock

    def spell(self, message: Message) -> Message:
        """The nearest event that this feed can say."""
        options = self.options
        if message.operation in ("truncate", "unknown") and not (options.operations or options.has_envelope):
            message = message._replace(operation="skip")
        if message.operation == "unknown" and options.has_envelope:
            message = message._replace(old_id=None)
        if options.feed != "row":
            message = message._replace(**{role: MARKED for role in COLUMNS if getattr(message, role) == ABSENT})
        return message

    def new_messages(self, drafts: list[Message]) -> list[Message]:
        """The source's key is unique, so a row gives its key up before another moves there with its values."""
        source, messages = self.models[0].fork([]), []
        for draft in map(self.spell, drafts):
            collides = draft.changes_key and draft.is_partial and {draft.id, draft.old_id} <= source.source.keys()
            for message in [Message("delete", draft.id)] * collides + [draft]:
                messages.append(message._replace(seq=self.tick()))
                source.load(messages[-1:])
        return messages

    @rule(drafts=feed_batches, route=routes, is_reversed=st.booleans())
    def load(self, drafts: list[Message], route: str, is_reversed: bool) -> None:
        self.deliver(self.new_messages(drafts)[::-1 if is_reversed else 1], route)

    @rule(drafts=feed_batches)
    def load_one_by_one(self, drafts: list[Message]) -> None:
        for message in self.new_messages(drafts[:3]):
            if self.can_halve(message):
                self.deliver_halves(message)
            else:
                self.deliver([message], "direct")

    @precondition(lambda machine: machine.options.feed != "marker")
    @rule(key=st.sampled_from(KEYS), v=st.sampled_from([1, 2]), route=routes)
    def load_copy(self, key: int, v: int, route: str) -> None:
        """A whole row, from a plain copy of the source's table, between the feed's events."""
        (message,) = self.new_messages([Message("upsert", key, v, 3 + key)])
        self.table.make_extract([Event(key, message.seq, v, 3 + key)])
        self.applied(*self.submit(route, "load", "source => 'extract'"), lambda model: model.load([message]))

    def can_halve(self, message: Message) -> bool:
        """Only a row with some value can have one that is unavailable."""
        if self.options.feed != "debezium" or not message.changes_key:
            return False
        old = self.models[0].source.get(message.old_id)
        return not old or any(isinstance(value, int) for value in old.content)

    @precondition(can_redeliver)
    @rule(again=st.lists(picks, min_size=1, max_size=4), is_rewound=st.booleans(),
          drafts=st.one_of(st.just([]), feed_batches), route=routes)
    def redeliver(self, again: list[int], is_rewound: bool, drafts: list[Message], route: str) -> None:
        """Some of the past events, or all from one of them on, and perhaps new ones."""
        past = list(self.models[0].received.values())
        indexes = [-1 - pick % len(past) for pick in again]
        old = past[indexes[0]:] if is_rewound else [past[index] for index in indexes]
        self.deliver(old + self.new_messages(drafts), route)

    @precondition(has_positions)
    @rule(pick=picks)
    def deliver_late(self, pick: int) -> None:
        """Law 1: a partial event behind a stored one changes nothing, and warns."""
        row = self.state.rows[pick % len(self.state.rows)]
        self.land(self.table.source_rows(Message("upsert", row.id, 9, MARKED, seq=row.seq - 1)))
        result = self.table.call("load", "'t'", "force => true")
        assert any(notice.startswith("WARNING") for notice in self.db.notices), f"law 1, no warning: {result}"
        self.applied(result, self.table.observe(), lambda model: None)

    def land(self, rows: list[list]) -> None:
        self.table.land(rows)
        self.state = self.state._replace(source_rows=len(rows))

    def deliver(self, messages: list[Message], route: str) -> None:
        rows = [row for message in messages for row in self.table.source_rows(message)]
        self.deliver_rows(rows, route, lambda model: model.load(messages))

    def deliver_halves(self, message: Message) -> None:
        """Debezium's delete and create, in a load each."""
        delete, create = self.table.source_rows(message)
        self.deliver_rows([delete], "direct", lambda model: model.accept(message.old_id, message.seq, DELETED))
        self.deliver_rows([create], "direct", lambda model: model.load([message]))

    def deliver_rows(self, rows: list[list], route: str, step: Callable) -> None:
        self.land(rows)
        result, state = self.submit(route, "load", may_abort=True)
        self.applied(result, state, step)
        if result:
            assert result.rows_staged == len(rows), f"law 5, {len(rows)} rows had landed: {result}"
            assert state.source_rows == (0 if self.options.consumed else len(rows)), "law 5, the source's rows"

    def applied(self, result: Any, state: State, step: Callable) -> None:
        """Takes the step, unless the change did not get in."""
        if not result:
            return self.expect(state=state)
        before, self.last_applied = self.state, result.load_id
        self.expect(step, state)
        for model in self.models:
            model.keep_rejects(open_seqs(state))
        self.check_record(result, before)

    def check_record(self, result: Any, before: State) -> None:
        raise NotImplementedError

    @precondition(has_open_rejects)
    @rule(corrections=st.lists(st.tuples(picks, st.sampled_from(["v", "v", "w"])), max_size=3),
          maps_flag=st.booleans(), route=routes)
    def retry(self, corrections: list[tuple], maps_flag: bool, route: str) -> None:
        seqs = sorted(open_seqs(self.state))
        for pick, role in corrections:
            self.correct(seqs[pick % len(seqs)], role)
        if maps_flag and self.options.operations:
            self.table.map_unknown_flag()
            self.mended(lambda model: model.map_unknown_operation())
        self.applied(*self.submit(route, "retry_rejects"), lambda model: model.retry_all())

    def correct(self, seq: int, role: str) -> None:
        self.table.correct_column(seq, role, 5)
        self.mended(lambda model: model.correct(seq, role, 5))

    def mended(self, step: Callable) -> None:
        self.expect(step)

    @rule(change=st.sampled_from([None, None, ddl.rename, ddl.swap_names, ddl.add_column, ddl.retype]),
          first=picks, second=picks)
    def alter(self, change: Callable | None, first: int, second: int) -> None:
        """Or purges."""
        super().alter(change, first, second) if change else self.purge()

    def purge(self) -> None:
        self.table.call("purge")
        self.expect(lambda model: model.purge())


class KeyedFeedMachine(FeedMachine):
    @initialize(options=strategies.keyed_feed_options, is_filled=strategies.mostly, drafts=feed_batches)
    def register(self, options: Options, is_filled: bool, drafts: list[Message]) -> None:
        self.before_last: tuple | None = None  # The models, clock and state before the latest load.
        self.start(options, is_filled, drafts)

    def seen(self, model: FeedModel, state: State) -> list[Event]:
        return sorted(state.rows, key=lambda row: row.id)

    def right(self, model: FeedModel) -> list[Event]:
        return list(map(self.options.stored, model.rows().values()))

    def check_diff(self, shown: list, before: State, after: State, is_exact: bool) -> None:
        keyed_checks.check_diff(self.table, shown, before, after, is_exact)

    def check_record(self, result: Any, before: State) -> None:
        keyed_checks.check_record(result, before, self.state)

    def applied(self, result: Any, state: State, step: Callable) -> None:
        if result:
            self.before_last, self.may_be_purged = (self.models, self.clock, self.state), False
        super().applied(result, state, step)

    def deliver_halves(self, message: Message) -> None:
        super().deliver_halves(message)
        self.before_last = None  # The model has no state for half an event.

    def mended(self, step: Callable) -> None:
        super().mended(step)
        self.before_last = None

    def purge(self) -> None:
        super().purge()
        self.may_be_purged = bool(self.options.retentions)
        for model in self.before_last[0] if self.before_last else ():
            model.purge()

    @precondition(can_undo)
    @rule()
    def undo(self) -> None:
        """Law 4, for the latest load, which may be an undo."""
        models, clock, state = self.before_last
        try:
            result = self.table.call("undo", self.last_applied)
        except REFUSED as refusal:
            assert self.may_be_purged, f"law 4, undo is refused: {refusal}"
            return self.expect_no_change("a refused undo")
        assert result.status == "succeeded", f"undo {result.status}: {result.message}"
        self.before_last, self.last_applied = (self.models, self.clock, self.state), result.load_id
        self.models, self.clock = models, max(clock, self.clock)
        self.expect()
        same("law 4, undo did not restore", {"open rejects": open_seqs(self.state)}, {"open rejects": open_seqs(state)})
        self.check_record(result, self.before_last[2])

    @rule(keys=st.sampled_from([[0], [0, 1], [1, 2]]), route=routes)
    def resync(self, keys: list[int], route: str) -> None:
        """The source's counter starts again."""
        rows = [Event(key, 2 + 2 * key, 1, 8) for key in keys]
        self.table.make_extract(rows)
        result, state = self.submit(route, "resync", "source => 'extract'", may_abort=True)
        self.applied(result, state, lambda model: model.resync(rows))
        if result:
            self.clock = 10


class PsaFeedMachine(FeedMachine):
    @initialize(options=strategies.psa_feed_options, is_filled=strategies.mostly, drafts=feed_batches)
    def register(self, options: Options, is_filled: bool, drafts: list[Message]) -> None:
        self.start(options, is_filled, drafts)

    def seen(self, model: FeedModel, state: State) -> dict:
        def records(key: int) -> list:
            return without_repeats([DELETED if row.deletes else (row.v, row.w) for row in state.rows if row.id == key])

        return {"current": {row.id: (row.v, row.w) for row, _ in state.history},
                "records": {key: records(key) for key in set(KEYS) - model.retried},
                "untrue": [row for row in state.rows
                           if model.accepted.get((row.id, row.seq)) != (DELETED if row.deletes else (row.v, row.w))]}

    def right(self, model: FeedModel) -> dict:
        return {"current": {key: (row.v, row.w) for key, row in model.rows().items()},
                "records": {key: model.changes(key) for key in set(KEYS) - model.retried}, "untrue": []}

    def check_diff(self, shown: list, before: State, after: State, is_exact: bool) -> None:
        check_psa_diff(self.table, shown, before, after, is_exact)

    def check_record(self, result: Any, before: State) -> None:
        assert not Counter(before.rows) - Counter(self.state.rows), "a record has left the PSA"
        appended = result.rows_inserted + result.rows_updated + result.rows_deleted
        assert appended == len(self.state.rows) - len(before.rows), f"the counts of {result}"
