"""What is drawn. The first of each list is the simplest, and so what a failure shrinks to."""

from hypothesis import strategies as st

from .events import KEYS, UNREADABLE, Event, Options
from .messages import ABSENT, MARKED, Message

sometimes = st.sampled_from([False, False, False, True])
mostly = st.sampled_from([False, True, True, True])
keys = st.sampled_from(KEYS)
# An index into a list that is known only when the step runs.
picks = st.sampled_from(range(12))
gone_keys = st.sampled_from([frozenset(), frozenset({0}), frozenset({1}), frozenset({0, 2})])
source_types = st.sampled_from(["int", "text", "text", "numeric"])


def retentions(*names: str) -> st.SearchStrategy:
    return st.sampled_from([frozenset(), *(frozenset([name]) for name in names), frozenset(names)])


def allowed(options: Options) -> Options:
    """Without what register refuses. A source that t_staging can stand for is t_staging."""
    if not options.is_psa:
        fits_staging = (options.consumed and not options.delete_flag and options.order != "unstored"
                        and options.source_type != "numeric")
        return options._replace(watermark=options.watermark and not options.consumed, staging=fits_staging)
    if options.mode == "full":
        return options._replace(delete_flag=False, order=options.order and "timestamps")
    return options._replace(consumed=options.consumed or not options.order)


def option_sets(**fields: st.SearchStrategy) -> st.SearchStrategy:
    return st.fixed_dictionaries(fields).map(lambda drawn: allowed(Options(**drawn)))


keyed_options = option_sets(
    mode=st.sampled_from(["incremental", "incremental", "full"]),
    order=st.sampled_from([None, "stored", "stored", "stored", "unstored"]), source_type=source_types,
    key_type=st.sampled_from(["int", "int", "int", "text"]), delete_flag=mostly, delete_source=sometimes,
    consumed=st.booleans(), watermark=sometimes, scoped=sometimes, untracked=sometimes, foreign_key=sometimes,
    thresholds=sometimes, checked=sometimes, followed=sometimes,
    partitioned=sometimes, nullable_key=sometimes,
    retentions=retentions("history", "reject", "tombstone"))

psa_options = option_sets(
    is_psa=st.just(True), mode=st.sampled_from(["incremental", "full"]),
    order=st.sampled_from([None, "stored", "timestamps"]), source_type=source_types, delete_flag=mostly,
    consumed=st.booleans(), thresholds=sometimes, checked=sometimes, followed=sometimes,
    retentions=retentions("reject"))

# Few keys, positions and values, so that they often meet.
GOOD = [dict(v=1), dict(v=2), dict(v=1, w=1), dict(v=2, parent=1), dict(v=3, parent=2), dict(deletes=True)]
BAD = [dict(v=-1), dict(v=None), dict(v=UNREADABLE), dict(v=UNREADABLE, w=1), dict(v=4, id=UNREADABLE),
       dict(v=4, id=None), dict(deletes=True, id=UNREADABLE)]
POSITIONS = [1, 2, 3, 4, 5, 6] * 3 + [None]
SPOILT = [{}] * 7 + [dict(v=-1), dict(v=UNREADABLE), dict(v=-1), dict(id=UNREADABLE), dict(id=None)]
BUSY_KEYS = [0, 0, 1, 2]


def event(parts: tuple) -> Event:
    key, seq, body = parts
    return Event(**{"id": key, "seq": seq, **body})


batches = st.lists(st.tuples(st.sampled_from(BUSY_KEYS), st.sampled_from(POSITIONS),
                             st.sampled_from(GOOD * 2 + [dict(deletes=True)] * 2 + BAD)).map(event),
                   min_size=1, max_size=4)

# A PSA's records get their positions from the machine: (what is meant, how it is spoilt, whether it is old).
psa_drafts = st.lists(st.tuples(
    st.sampled_from([Event(key, **body) for key in BUSY_KEYS for body in [GOOD[0], *GOOD[:3], GOOD[-1]]]),
    st.sampled_from(SPOILT), sometimes), min_size=1, max_size=4)

# How a change gets in, and what happens while it is held.
routes = st.sampled_from(["direct"] * 6 + ["approved"] * 2 + ["renamed", "purged", "retried", "widened", "abandoned"])


def feed_option_sets(**fields: st.SearchStrategy) -> st.SearchStrategy:
    def complete(drawn: dict) -> Options:
        options = Options(**drawn)
        return options._replace(delete_flag=not options.has_envelope, source_type="text",
                                operations=options.operations and not options.has_envelope)

    return st.fixed_dictionaries(dict(
        fields, feed=st.sampled_from(["marker", "marker", "row", "wal2json", "debezium"]), operations=mostly,
        consumed=st.booleans(), thresholds=sometimes, checked=sometimes)).map(complete)


keyed_feed_options = feed_option_sets(order=st.sampled_from(["stored", "stored", "unstored"]),
                                      retentions=retentions("history", "reject", "tombstone"))
psa_feed_options = feed_option_sets(is_psa=st.just(True), order=st.just("stored"), retentions=retentions("reject"))


def draft(parts: tuple) -> Message:
    operation, (key, old_key), v, w = parts
    if operation in ("truncate", "skip"):
        return Message(operation)
    return Message(operation, key) if operation == "delete" else Message(operation, key, v, w, old_key)


# A feed's events get their positions from the machine.
feed_batches = st.lists(st.tuples(
    st.sampled_from(["upsert"] * 16 + ["delete"] * 3 + ["truncate", "skip", "unknown"]),
    st.sampled_from([(key, None) for key in BUSY_KEYS * 4] + [(0, 0), (UNREADABLE, None)]
                    + [(key, old) for key in KEYS for old in KEYS if key != old]),
    st.sampled_from([1, 2, 3, 1, 2, MARKED, MARKED, MARKED, ABSENT, -1, UNREADABLE, None]),
    st.sampled_from([1, 2, 1, 2, None, MARKED, MARKED, MARKED, MARKED, ABSENT, ABSENT, UNREADABLE]),
).map(draft), min_size=1, max_size=5)
