"""Rounds on real worker processes, and what happens when the cluster lets a job down."""

import gc
import os
import socket
import sys
import time
import warnings
from functools import partial

import dask
import dask.array as da
import numpy as np
import psutil
import pytest
import toy_job
from distributed import Client, LocalCluster, Status, get_client, get_worker
from graphs import barbell

import mesograph as mg
from mesograph.engine.cluster.workers import Needs, Workers
from mesograph.engine.records import write_records
from mesograph.engine.runner import InMemory, Runner, hold
from mesograph.errors import InputError, RunError
from mesograph.io.work_dir import unreachable
from mesograph.jobs.placement import open_runner
from mesograph.options import RunOptions

THREADED = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def test_a_cluster_gives_the_bits_that_threads_give(cluster_runner):
    assert toy_job.nested(cluster_runner) == toy_job.nested(Runner(2))


def test_a_row_goes_to_the_same_worker_in_every_round(cluster_runner):
    first, *later = (cluster_runner.map(lambda _: os.getpid(), range(6)) for _ in range(5))
    assert len(set(first)) == 2
    assert all(pids == first for pids in later)


def test_large_arguments_stay_out_of_the_task_graph(cluster_runner):
    large = np.ones(2_000_000)
    with warnings.catch_warnings(action="error"):
        found = cluster_runner.map(toy_job.describe_array, [large, InMemory(large), large[:10]])
    assert found == [(2e6, True), (2e6, True), (10, True)]
    assert 2 * large.nbytes <= cluster_runner.traffic["other"]["bytes_sent"] < 3 * large.nbytes


def test_memory_tasks_and_files_stay_flat(cluster, client, tmp_path):
    seen = []

    def look():
        files = len(list(tmp_path.glob("*/*/*")))
        held = sum(worker.nbytes for worker in cluster.scheduler.workers.values())
        seen.append((len(cluster.scheduler.tasks), files, held))

    run = RunOptions(quiet=True, work_dir=str(tmp_path), checkpoint_seconds=0.1)
    with open_runner(run, client) as runner:
        toy_job.churn(runner, 200, 10_000, look)
    tasks, files, held = np.max(seen[20:], axis=0)
    assert tasks <= 80  # of the 800 that ran
    assert files <= 7
    assert 0 < held < 12 * toy_job.BLOCKS * 10_000 * 8


def test_a_task_is_sent_only_the_values_that_it_wants(cluster_runner):
    pairs = cluster_runner.map(lambda size: (hold(np.ones(size)), hold(np.ones(3))), [10**6, 10**6])
    assert cluster_runner.map(toy_job.total, [pairs[1][1], pairs[0][1]]) == [3, 3]
    assert cluster_runner.traffic["other"]["bytes_sent"] < 50_000
    assert [held.get().sum() for pair in pairs for held in pair] == [10**6, 3, 10**6, 3]


def test_tasks_are_named_after_their_stage_and_have_their_true_size(cluster_runner, cluster):
    with cluster_runner.stage("line graph"):
        blocks = cluster_runner.map(partial(toy_job.new_block, 10**5), range(2))
    tasks = [cluster.scheduler.tasks[block.output.key] for block in blocks]
    assert {task.prefix.name for task in tasks} == {"mesograph-line-graph-new-block"}
    assert all(8e5 <= task.nbytes < 8.1e5 for task in tasks)


def test_an_error_in_a_task_reaches_the_caller_as_it_is(cluster_runner):
    def refuse(number):
        raise InputError(f"row {number} is wrong")

    with pytest.raises(InputError, match="row 0 is wrong"):
        cluster_runner.map(refuse, range(4))


def test_what_is_kept_outlives_the_workers_copies_and_goes_with_its_last_reference(client, cluster, tmp_path):
    with open_runner(RunOptions(quiet=True, work_dir=str(tmp_path)), client) as runner:
        state = runner.keep(toy_job.churn(runner, 2, 10**5))
    np.testing.assert_array_equal(state.blocks[3].get(), toy_job.churn(Runner(), 2, 10**5).blocks[3].get())
    del state
    gc.collect()
    toy_job.wait_until(lambda: not cluster.scheduler.tasks, 5)
    assert not os.listdir(tmp_path)


def test_a_worker_with_another_version_is_named(client, monkeypatch):
    monkeypatch.setattr("mesograph.engine.cluster.workers.__version__", "99")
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
        Workers(client, 1, Needs(storage=partial(unreachable, f"{__file__}/below-a-file", [])))


def test_an_unreachable_scheduler_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(RunError, match=f"Cannot reach the Dask scheduler at {address}"):
            open_runner(RunOptions(quiet=True, scheduler=address, timeout=0.3)).__enter__()


def test_losing_all_workers_ends_a_collection_and_refuses_a_new_run(tmp_path, monkeypatch):
    monkeypatch.setattr("mesograph.engine.cluster.runner.WATCH_SECONDS", 0.05)
    run = RunOptions(quiet=True, timeout=0.3, work_dir=str(tmp_path))
    with (
        LocalCluster(n_workers=1, **THREADED) as cluster,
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

    def refresh_once_paused(after=0):
        if not after:
            client.run(pause_above, 1e-9, workers=[victim])
            refresh()

    victim, refresh = cluster_runner.workers.threads[0], cluster_runner.workers.refresh
    monkeypatch.setattr("mesograph.engine.cluster.runner.WATCH_SECONDS", 0.2)
    monkeypatch.setattr(cluster_runner.workers, "refresh", refresh_once_paused)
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

    monkeypatch.setattr("mesograph.engine.cluster.runner.WATCH_SECONDS", 0.1)
    monkeypatch.setattr("mesograph.engine.cluster.workers.SILENT_SECONDS", 0.7)
    cluster_runner.say = say
    process.suspend()
    assert cluster_runner.map(abs, [-1, -2]) == [1, 2]
    assert any(f"{victim} is silent" in sentence for sentence in said)


def test_a_task_that_outlives_its_run_leaves_no_file(client, tmp_path):
    with open_runner(RunOptions(quiet=True), client, str(tmp_path / "out")) as runner:
        file = runner._keeping().file()
    with pytest.raises(RunError, match="work directory"):
        client.submit(write_records, file, [InMemory(np.ones(3))]).result()
    assert os.listdir(tmp_path) == []


def test_what_the_driver_sent_is_sent_again_when_every_worker_is_replaced(tmp_path):
    with open_runner(RunOptions(quiet=True, workers=1, threads=1, timeout=60)) as runner:
        (block,) = runner.map(toy_job.doubled, [runner.share(np.ones(10**5))])
        gc.collect()
        assert runner.map(partial(toy_job.dying, tmp_path / "died", toy_job.total), [block]) == [2e5]
    assert (tmp_path / "died").exists()


def test_an_adaptive_cluster_starts_from_no_workers_and_grows():
    with (
        LocalCluster(n_workers=0, threads_per_worker=1, **THREADED) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        cluster.adapt(minimum=0, maximum=2, interval="50ms", target_duration="50ms", wait_count=100)
        with open_runner(RunOptions(quiet=True), client) as runner:
            assert runner.threads == 1
            blocks = runner.map(partial(toy_job.new_block, 100), range(16))
            toy_job.wait_until(lambda: runner.map(time.sleep, [0.03] * 16) and runner.threads == 2, 30)
            assert runner.map(toy_job.total, blocks) == [
                toy_job.new_block(100, at).get().sum() for at in range(16)
            ]
            client.retire_workers(runner.workers.threads[:1])
            assert toy_job.nested(runner) == toy_job.nested(Runner())


def test_a_job_runs_inside_a_task_of_the_only_thread():
    def job():
        summary = mg.stats(barbell(), client=get_client()).summary
        return summary["run"]["kind"], summary["input"]["edges"]

    with Client(n_workers=1, threads_per_worker=1, set_as_default=False, **THREADED) as client:
        assert client.submit(job).result(60) == ("cluster", 7)


def test_a_killed_worker_changes_nothing(cluster_runner, client, tmp_path):
    steps = iter(range(99))

    def kill_at_the_third():
        if next(steps) == 2:
            dying = partial(toy_job.die_once, tmp_path / "died")
            assert cluster_runner.map(dying, [1, 2]) == [1, 2]

    state = toy_job.churn(cluster_runner, 6, before_step=kill_at_the_third)
    client.wait_for_workers(2, timeout=60)
    assert (tmp_path / "died").exists()
    np.testing.assert_array_equal(state.totals, toy_job.churn(Runner(), 6).totals)
    toy_job.wait_until(lambda: len(set(cluster_runner.map(lambda _: os.getpid(), range(2)))) == 2, 20)


def test_large_results_arrive_whole_and_can_be_changed(cluster_runner):
    def arrays(size):
        values = np.arange(size, dtype=float)
        return values.astype(np.int8), values, values.reshape(-1, 2).T, values[::3]

    sizes = [10, 100_002, 30]
    for size, found in zip(sizes, cluster_runner.map(arrays, sizes), strict=True):
        for array, expected in zip(found, arrays(size), strict=True):
            np.testing.assert_array_equal(array, expected)
            assert array.flags.writeable
            assert array.flags.aligned


def test_a_thread_gets_its_light_blocks_in_one_task(cluster_runner):
    blocks = cluster_runner.map(partial(toy_job.new_block, 100), range(16))
    keys = cluster_runner.map(lambda _: get_worker().get_current_task(), blocks)
    assert len(set(keys)) == cluster_runner.threads


def test_what_was_on_its_way_to_a_frozen_worker_goes_elsewhere_once_it_is_dropped(monkeypatch):
    monkeypatch.setattr("mesograph.engine.cluster.runner.WATCH_SECONDS", 0.2)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **THREADED | {"processes": True}) as cluster,
        Client(cluster, set_as_default=False) as client,
        open_runner(RunOptions(quiet=True), client) as runner,
    ):
        assert runner.map(toy_job.total, [runner.share(np.ones(10**5))]) == [1e5]
        victim = runner.workers.threads[0]
        process = psutil.Process(client.run(os.getpid)[victim])
        process.suspend()
        drop = partial(cluster.scheduler.remove_worker, victim, stimulus_id="frozen")
        cluster.loop.add_callback(cluster.loop.call_later, 1, drop)
        try:
            assert runner.map(toy_job.total, [runner.share(np.ones(10**7))]) == [1e7]
        finally:
            process.kill()
