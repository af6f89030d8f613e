"""The property tests of one server, and some of its others, on distributed and on reference tables."""

from random import Random

import pytest

from models.tables import random_table_that
from models.trials import seeds, spill_everything
from support.cluster import Distributing, distribute
from test_feed_model import (test_large_feed_agrees_with_the_model,  # noqa: F401
                             test_partial_extracts_delete_only_within_their_scope,
                             test_small_feed_agrees_with_the_model)
from test_keyed_model import Trial
from test_psa_model import (test_large_and_small_batches_mix,  # noqa: F401
                            test_replay_repairs_the_current_values_after_late_records,
                            test_snapshots_record_changes_departures_and_returns,
                            test_stream_gives_the_same_however_it_is_cut_and_replayed)
from test_psa_order import *  # noqa: F401,F403
from test_retries import *  # noqa: F401,F403
from test_retype import *  # noqa: F401,F403
from test_steering_properties import test_undo_as_of_and_diff_agree_with_copies  # noqa: F401

LAND_A_NULL_KEY = {"test_key_that_returned_with_its_old_timestamp_makes_no_later_snapshot_old",
                   "test_retried_repeat_outlasts_the_absence_that_its_missing_key_caused"}


@pytest.fixture
def db(cluster, request):
    if request.node.name in LAND_A_NULL_KEY:
        pytest.skip("Citus takes no NULL in the column that distributes the landing")
    with Distributing(cluster.coordinator.conninfo) as session:
        yield session


def can_be_distributed(table):
    """Citus wants the distribution column in every constraint, and never set to NULL or updated."""
    references = filter(None, (table.self_reference, table.child_reference))
    return ("region" in table.key_columns and not any("EXCLUDE" in unique.sql for unique in table.uniques)
            and all(key.on_delete != "SET NULL" and key.on_update in ("NO ACTION", "RESTRICT") for key in references))


class CitusTrial(Trial):
    def __init__(self, db, random, table, by):
        self.by = by
        super().__init__(db, random, table, size=24)

    def create_tables(self):
        # Or Citus would first make t a table of its own kind, which it cannot with an identity column.
        self.db.run("SET citus.enable_local_reference_table_foreign_keys = off")
        super().create_tables()
        if self.by:
            self.db.run("ALTER TABLE child DROP CONSTRAINT child_pkey, ADD PRIMARY KEY (region, id)")
        for table, column in (("owners", None), ("t", self.by), ("child", self.by or "id")):
            distribute(self.db, table, column)

    def next_batch(self, share):
        """A distributed staging table takes no row without a region."""
        takes_any = not self.by or self.source != "t_staging"
        return [row for row in super().next_batch(share) if takes_any or row.region is not None]


@pytest.mark.parametrize("seed", seeds(12))
def test_distributed_tables_agree_with_the_model(db, seed):
    random = Random(f"distributed {seed}")
    if seed % 3 == 0:
        spill_everything(db)
    CitusTrial(db, random, random_table_that(random, can_be_distributed), by="region").load_a_week()


@pytest.mark.parametrize("seed", seeds(12))
def test_reference_tables_agree_with_the_model(db, seed):
    random = Random(f"reference {seed}")
    table = random_table_that(random, lambda table: not table.partitioned and (table.child_reference or seed % 2))
    CitusTrial(db, random, table, by=None).load_a_week()
    copies = db.column("SELECT result FROM run_command_on_placements('t', 'SELECT sum(hashtext(t::text)) FROM %s t')")
    assert len(copies) == 3 and len(set(copies)) == 1
