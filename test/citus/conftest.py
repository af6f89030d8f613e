"""Fixtures: a Citus cluster, emptied for each test, and the same calls made on it and on one server."""

from typing import Iterator

import pytest

from support.cluster import Cluster
from support.database import Database
from support.twins import Twins


@pytest.fixture(scope="session")
def shared_cluster() -> Iterator[Cluster]:
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster: Cluster) -> Cluster:
    shared_cluster.reset()
    return shared_cluster


@pytest.fixture
def citus(cluster: Cluster) -> Iterator[Database]:
    """A superuser's session on the coordinator."""
    with cluster.coordinator.connect() as session:
        yield session


@pytest.fixture
def twins(db: Database, citus: Database) -> Twins:
    return Twins(db, citus)
