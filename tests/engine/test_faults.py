"""Whole jobs on real processes, some of which are killed."""

import os
import signal
import subprocess
import sys
from functools import partial

import pandas as pd
import psutil
import pyarrow.parquet as pq
import pytest
import toy_job
from toy_job import wait_until

import mesograph as mg
from mesograph.engine.cluster.runner import ClusterRunner
from mesograph.engine.threads import ThreadRunner


@pytest.fixture(scope="module")
def edges(tmp_path_factory):
    """Just large enough for two blocks."""
    path = tmp_path_factory.mktemp("faults") / "edges.parquet"
    pq.write_table(mg.generate("lfr", nodes=7000, degree=20, max_size=400, min_size=200, seed=1).edges, path)
    return path


def assert_same_tables(found, expected):
    assert found.tables == expected.tables
    for name in expected.tables:
        assert found.arrow(name).equals(expected.arrow(name)), name


@pytest.mark.parametrize(
    ("job", "options", "stage"),
    [
        (mg.stats, {}, "read"),
        (mg.spectrum, {"top": 4, "tol": 1e-2}, "eigenpairs"),
        (mg.communities, {"method": "multilevel"}, "communities"),
        (mg.overlap, {}, "em"),
    ],
)
def test_a_killed_worker_does_not_change_the_result(
    edges, client, tmp_path, monkeypatch, job, options, stage
):
    run_round, rounds = ClusterRunner.map, []

    def sabotaged(runner, function, *columns):
        rounds.append(runner._stage)
        if rounds[-1] == stage and rounds.count(stage) == 3:
            function = partial(toy_job.dying, tmp_path / "died", function)
        return run_round(runner, function, *columns)

    expected = job(edges, **options)
    monkeypatch.setattr(ClusterRunner, "map", sabotaged)
    # The graph is small, so only this stage is spread over the workers.
    monkeypatch.setattr(ClusterRunner, "alone_below", property(lambda runner: (runner._stage != stage) << 30))
    found = job(edges, out=tmp_path / "out", client=client, **options)
    client.wait_for_workers(2, timeout=60)
    assert sorted(os.listdir(tmp_path)) == ["died", "out"]
    assert_same_tables(found, expected)


@pytest.mark.parametrize(
    ("job", "options"), [(mg.communities, {}), (mg.overlap, {}), (mg.spectrum, {"top": 4, "tol": 1e-2})]
)
def test_a_job_stopped_again_and_again_ends_in_the_undisturbed_result(
    edges, tmp_path, monkeypatch, job, options
):
    expected = job(edges, **options)
    total = sum(stage["rounds"] for stage in expected.summary["traffic"].values())
    run_round, left = ThreadRunner.map, 0

    def stopping(runner, function, *columns):
        nonlocal left
        left -= 1
        if left == 0:
            raise toy_job.Interrupted
        return run_round(runner, function, *columns)

    attempt = partial(
        job, edges, out=tmp_path / "out", work_dir=tmp_path / "work", checkpoint_seconds=0, **options
    )
    monkeypatch.setattr(ThreadRunner, "map", stopping)
    for _ in range(3):
        left = total // 4
        with pytest.raises(toy_job.Interrupted):
            attempt()
        assert not (tmp_path / "out").exists()
    found = attempt()
    assert found.summary["run"]["resumed"]
    assert sum(stage["rounds"] for stage in found.summary["traffic"].values()) < total
    assert not list(tmp_path.glob("work/*"))
    assert_same_tables(found, expected)
    varying = {"created", "seconds", "traffic", "run", "tables", "replaces", "versions"}
    assert all(found.summary[key] == expected.summary[key] for key in expected.summary.keys() - varying)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_stopped_job_leaves_no_worker_and_resumes(edges, tmp_path, sent, status):
    out, work = tmp_path / "out", tmp_path / "out.mesograph-work"
    command = [sys.executable, "-m", "mesograph", "spectrum", edges, out, "--top", "8", "--workers", "1"]
    with subprocess.Popen([*command, "--checkpoint-seconds", "0"], stderr=subprocess.PIPE, text=True) as job:
        try:
            wait_until(lambda: list(work.glob("*/checkpoint.json")) or job.poll() is not None)
            family = [psutil.Process(job.pid), *psutil.Process(job.pid).children(recursive=True)]
            sockets = [each for member in family for each in member.net_connections("inet")]
            assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
            with pytest.raises(mg.InputError, match=f"Another run .process {job.pid}"):
                mg.stats(edges, out=out)
        finally:
            job.send_signal(sent)
        assert job.wait(60) == status
        wait_until(lambda: all(map(has_ended, family)), 30)
        assert "Traceback" not in job.stderr.read()
    found = mg.spectrum(edges, out=out, top=8, work_dir=work)
    assert found.summary["run"]["resumed"]
    assert os.listdir(tmp_path) == ["out"]
    pd.testing.assert_frame_equal(found.embedding.compute(), mg.spectrum(edges, top=8).embedding.compute())
