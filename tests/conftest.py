"""Fixtures for all tests."""

import logging

import pytest


@pytest.fixture(scope="session")
def cluster():
    """A real scheduler with two one-thread worker processes, on loopback."""
    import dask
    from distributed import LocalCluster

    from mesograph.engine.cluster.clients import LOCAL_SETTINGS

    patience = "distributed.deploy.lost-worker-timeout"  # several tests kill workers
    with (
        dask.config.set({patience: LOCAL_SETTINGS[patience]}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as started,
    ):
        yield started


@pytest.fixture(scope="session")
def client(cluster):
    """A client of that cluster. It is not the current one, so other tests stay on threads."""
    from distributed import Client

    with Client(cluster, set_as_default=False) as connected:
        yield connected


@pytest.fixture
def cluster_runner(client, tmp_path):
    """A runner on that cluster, which spreads even the smallest graph over the workers."""
    from mesograph.jobs.placement import open_runner
    from mesograph.options import RunOptions

    with open_runner(RunOptions(quiet=True, work_dir=str(tmp_path / "work")), client) as runner:
        runner.alone_below = 0
        yield runner
