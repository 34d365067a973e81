"""`mesograph submit` against a real Slurm."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from slurm_cluster import running_slurm, until, why_unavailable

import mesograph as mg

JOB = """
job = "communities"
input = "edges.parquet"
output = "result-{date}"

[cluster.slurm]
workers = 2
threads = 1
memory = "2GiB"
interface = "lo"
"""


@pytest.fixture(scope="module")
def slurm():
    if reason := why_unavailable():
        (pytest.fail if os.environ.get("MESOGRAPH_REQUIRE_SLURM") else pytest.skip)(reason)
    # A socket's path must be short, which pytest's folders are not.
    with tempfile.TemporaryDirectory() as folder, running_slurm(Path(folder)) as running:
        yield running


@pytest.fixture
def folder(tmp_path):
    """Its name would break a script that did not quote it."""
    folder = tmp_path / 'Zoë\'s $(touch hit) `graphs`; "x" #1'
    folder.mkdir()
    pq.write_table(mg.generate("lfr").edges, folder / "edges.parquet")
    return folder


def submit(slurm, folder, job=JOB):
    (folder / "job.toml").write_text(job)
    arguments = ["submit", folder / "job.toml", "--wait", "--date", "2027-01-05"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return slurm.start(sys.executable, "-m", "mesograph", *arguments, **pipes)


def finish(submission):
    """The exit status, and the log that the command named."""
    printed, errors = submission.communicate(timeout=240)
    named = re.fullmatch(r"Submitted Slurm job \d+\nLog: (.*)\n", printed)
    assert named, errors
    return submission.returncode, Path(named[1]).read_text()


def test_a_job_with_two_worker_jobs_gives_the_local_result(slurm, folder):
    local = mg.communities(folder / "edges.parquet")
    status, log = finish(submit(slurm, folder))
    assert status == 0, log

    result = mg.read_result(folder / "result-2027-01-05")
    assert result.arrow("nodes").equals(local.arrow("nodes"))
    assert result.summary["run"]["workers"] == 2
    worker_logs = [path.read_text() for path in (folder / "logs").glob("mesograph-worker-*.log")]
    assert ["Registered to:" in text and "tls://" in text for text in worker_logs] == [True, True]
    until(lambda: not slurm.jobs())
    assert {path.suffix for path in (folder / "logs").iterdir()} == {".log"}  # no key stays behind
    assert not list(folder.rglob("hit"))


def test_wait_passes_on_the_status_of_a_job_with_wrong_input(slurm, folder):
    status, log = finish(submit(slurm, folder, JOB.replace("edges.parquet", "absent.parquet")))
    assert status == 2
    assert "absent.parquet" in log
    assert not list((folder / "logs").glob("*worker*"))


@pytest.mark.parametrize(
    ("setting", "status", "reason"),
    [('partition = "absent"', 1, "invalid partition"), ('logs = "100%j"', 2, "for a pattern")],
)
def test_a_refused_job_is_an_error_with_its_reason(slurm, folder, setting, status, reason):
    submission = submit(slurm, folder, JOB + setting)
    errors = submission.communicate(timeout=60)[1]
    assert submission.returncode == status
    assert reason in errors.lower()
    assert "Traceback" not in errors


def test_wait_fails_for_a_job_that_was_cancelled_in_the_queue(slurm, folder):
    submission = submit(slurm, folder, JOB + 'sbatch = ["--hold"]')
    until(lambda: slurm.jobs("--states=pending"))
    slurm.ask("scancel", "--name=mesograph-communities")
    errors = submission.communicate(timeout=60)[1]
    assert submission.returncode == 1
    assert "ended as CANCELLED" in errors


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_job_behind(slurm, folder, stop):
    # The node has room for one of these workers, so the other stays queued and the driver keeps waiting.
    submission = submit(slurm, folder, JOB.replace("threads = 1", "threads = 4"))
    until(lambda: len(slurm.jobs()) == 3 and len(slurm.jobs("--states=running")) == 2)
    submission.send_signal(stop)
    status, _ = finish(submission)
    assert status == 128 + stop
    until(lambda: not slurm.jobs(), seconds=25)  # sooner than a worker would give up by itself
    assert not (folder / "result-2027-01-05").exists()
