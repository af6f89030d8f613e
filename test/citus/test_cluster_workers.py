"""Shards hash their rows with parallel workers, as one server does."""

from support.cluster import Cluster, load_series, make_target


def test_shards_compare_with_workers_forced_on():
    with Cluster({"loadguard.debug_fast_paths": "always"}) as cluster:
        cluster.reset()
        with cluster.coordinator.connect() as db:
            make_target(db)
            load_series(db, 1000)
            result = load_series(db, 1010)
            assert (result.status, result.rows_inserted, result.rows_unchanged) == ("succeeded", 10, 1000)
