"""Rounds on real worker processes, and what happens when the cluster lets a job down."""

import os
import socket
import sys
import warnings
from functools import partial

import dask
import dask.array as da
import numpy as np
import psutil
import pytest
import toy_job
from distributed import Client, LocalCluster, Status

from mesograph.engine.runner import InMemory, Runner
from mesograph.errors import InputError, RunError
from mesograph.jobs.cluster import tasks
from mesograph.jobs.cluster.workers import Workers
from mesograph.jobs.placement import open_runner
from mesograph.options import RunOptions


def test_a_cluster_gives_the_bits_that_threads_give(cluster_runner):
    assert toy_job.nested(cluster_runner) == toy_job.nested(Runner(2))


def test_a_row_goes_to_the_same_worker_in_every_round(cluster_runner):
    first, *later = (cluster_runner.map(lambda _: os.getpid(), range(6)) for _ in range(5))
    assert len(set(first)) == 2
    assert all(pids == first for pids in later)


def test_large_arguments_do_not_pass_through_the_scheduler(cluster_runner):
    large = np.ones(2_000_000)
    with warnings.catch_warnings(action="error"):
        found = cluster_runner.map(toy_job.describe_array, [large, InMemory(large), large[:10]])
    assert found == [(2e6, True), (2e6, True), (10, True)]
    assert cluster_runner.traffic["other"]["bytes_sent"] < 50_000


def test_memory_tasks_and_files_stay_flat(cluster_runner, cluster, client):
    seen = []

    def look():
        files = len(os.listdir(cluster_runner.work.blocks))
        cached = max(client.run(toy_job.cached_bytes).values()) if len(seen) % 20 == 19 else 0
        seen.append((len(cluster.scheduler.tasks), files, cached))

    toy_job.churn(cluster_runner, 200, 10_000, look)
    tasks, files, cached = np.max(seen, axis=0)
    assert tasks <= 6
    assert files <= 7
    assert 0 < cached < 4 * toy_job.BLOCKS * 10_000 * 8
    assert cluster_runner.traffic["other"]["rounds"] == 201


def test_an_error_in_a_task_reaches_the_caller_as_it_is(cluster_runner):
    def refuse(number):
        raise InputError(f"row {number} is wrong")

    with pytest.raises(InputError, match="row 0 is wrong"):
        cluster_runner.map(refuse, range(4))


def test_workers_keep_nothing_after_a_run(client, tmp_path):
    with open_runner(RunOptions(quiet=True, work_dir=str(tmp_path)), client) as runner:
        state = toy_job.churn(runner, 2)
    assert set(client.run(toy_job.cached_bytes).values()) == {0}
    np.testing.assert_array_equal(state.blocks[3].get(), toy_job.churn(Runner(), 2).blocks[3].get())


def test_a_worker_with_another_version_is_named(client, monkeypatch):
    monkeypatch.setattr("mesograph.jobs.cluster.workers.__version__", "99")
    with pytest.raises(RunError, match=r"worker at tcp://127.0.0.1:\d+ has .*mesograph 99"):
        open_runner(RunOptions(quiet=True), client).__enter__()


def test_a_worker_without_the_package_is_named(client):
    def hide():
        sys.modules["hidden"], sys.modules["mesograph"] = sys.modules.get("mesograph"), None

    def show():
        del sys.modules["mesograph"]
        if (module := sys.modules.pop("hidden")) is not None:
            sys.modules["mesograph"] = module

    client.run(hide)
    try:
        with pytest.raises(RunError, match="cannot import mesograph"):
            open_runner(RunOptions(quiet=True), client).__enter__()
    finally:
        client.run(show)


def test_storage_that_workers_cannot_see_is_named(client, tmp_path):
    # Each process has a memory file system of its own.
    with pytest.raises(RunError, match=r"(?s)cannot see memory://private/work.*--work-dir"):
        open_runner(RunOptions(quiet=True, work_dir="memory://private/work"), client).__enter__()
    with pytest.raises(RunError, match="cannot use the storage"):
        Workers(client, 1, f"{__file__}/below-a-file", [])


def test_an_unreachable_scheduler_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(RunError, match=f"Cannot reach the Dask scheduler at {address}"):
            open_runner(RunOptions(quiet=True, scheduler=address, timeout=0.3)).__enter__()


def test_losing_all_workers_ends_a_collection_and_refuses_a_new_run(tmp_path, monkeypatch):
    monkeypatch.setattr("mesograph.jobs.cluster.runner.WATCH_SECONDS", 0.05)
    run = RunOptions(quiet=True, timeout=0.3, work_dir=str(tmp_path))
    with (
        LocalCluster(
            n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        with open_runner(run, client) as runner, runner.scheduler():
            assert da.arange(6, chunks=2).compute().tolist() == list(range(6))
            cluster.sync(cluster.workers[0].close)
            with pytest.raises(RunError, match="no workers"):
                da.arange(7, chunks=2).compute()
        with pytest.raises(RunError, match="no workers"):
            open_runner(run, client).__enter__()


@pytest.fixture
def pausing_worker(cluster_runner, client, monkeypatch):
    """A worker that starts no task, and tells the scheduler so only after it has been given some."""

    def pause_unannounced(dask_worker):
        dask_worker.state.running = False

    def pause_above(share, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = share
        dask_worker.status = Status.paused if share < 0.1 else Status.running

    def muster_once_paused():
        client.run(pause_above, 1e-9, workers=[victim])
        refresh()

    victim, refresh = cluster_runner.workers.threads[0], cluster_runner.workers.refresh
    monkeypatch.setattr("mesograph.jobs.cluster.runner.WATCH_SECONDS", 0.2)
    monkeypatch.setattr(cluster_runner.workers, "refresh", muster_once_paused)
    client.run(pause_unannounced, workers=[victim])
    yield victim
    client.run(pause_above, 0.8, workers=[victim])


@pytest.mark.usefixtures("pausing_worker")
def test_a_task_leaves_a_worker_that_pauses_before_starting_it(cluster_runner):
    assert len(set(cluster_runner.map(lambda _: os.getpid(), range(2)))) == 1


def test_a_collection_that_a_paused_worker_holds_up_is_given_up(cluster_runner, pausing_worker):
    cluster_runner.workers._timeout = 0.3
    with dask.annotate(workers=[pausing_worker]):
        inner = dask.delayed(abs)(-1)
    with pytest.raises(RunError, match=f"{pausing_worker} has had no free memory"):
        cluster_runner.adopt([inner])


def test_a_frozen_worker_is_named_and_waited_for(cluster_runner, client, monkeypatch):
    victim, said = cluster_runner.workers.threads[0], []
    process = psutil.Process(client.run(os.getpid)[victim])

    def say(sentence):
        said.append(sentence)
        if victim in sentence:
            process.resume()

    monkeypatch.setattr("mesograph.jobs.cluster.runner.WATCH_SECONDS", 0.1)
    monkeypatch.setattr("mesograph.jobs.cluster.workers.SILENT_SECONDS", 0.7)
    cluster_runner.say = say
    process.suspend()
    assert cluster_runner.map(abs, [-1, -2]) == [1, 2]
    assert any(f"{victim} is silent" in sentence for sentence in said)


def test_a_task_that_outlives_its_run_leaves_no_file(client, tmp_path):
    with open_runner(RunOptions(quiet=True), client, str(tmp_path / "out")) as runner:
        folder = runner.work.blocks
    with pytest.raises(RunError, match="work directory"):
        client.submit(tasks.keep, folder, np.ones(3)).result()
    assert os.listdir(tmp_path) == []


def test_a_round_goes_on_when_every_worker_is_replaced(tmp_path):
    run = RunOptions(quiet=True, workers=1, threads=1, work_dir=str(tmp_path / "work"), timeout=60)
    with open_runner(run) as runner:
        assert runner.map(partial(toy_job.die_once, tmp_path / "died"), [1, 2]) == [1, 2]
    assert (tmp_path / "died").exists()


def test_a_killed_worker_costs_one_task(cluster_runner, client, tmp_path):
    steps = iter(range(99))

    def kill_at_the_third():
        if next(steps) == 2:
            dying = partial(toy_job.die_once, tmp_path / "died")
            assert cluster_runner.map(dying, [1, 2]) == [1, 2]

    state = toy_job.churn(cluster_runner, 6, before_step=kill_at_the_third)
    client.wait_for_workers(2, timeout=60)
    assert (tmp_path / "died").exists()
    np.testing.assert_array_equal(state.totals, toy_job.churn(Runner(), 6).totals)
    with cluster_runner.stage("later"):
        assert len(set(cluster_runner.map(lambda _: os.getpid(), range(2)))) == 2
