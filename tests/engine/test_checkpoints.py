"""A job that is stopped resumes from its work directory, and never from a checkpoint that is not its own."""

import errno
import json
from itertools import count

import pytest
from fsspec.implementations.local import LocalFileSystem
from toy_job import Interrupted, nested

from mesograph.engine.runner import Runner
from mesograph.errors import RunError
from mesograph.jobs.placement import Workload, open_runner
from mesograph.options import RunOptions

STEPS = 11


def attempt(folder, stop_at=None, identity="job", client=None):
    """The toy job's answer and the steps that it took."""
    steps = count()

    def before_step():
        if next(steps) == stop_at:
            raise Interrupted

    run = RunOptions(work_dir=str(folder / "work"), checkpoint_seconds=0, quiet=True)
    with open_runner(run, client, str(folder / "out"), Workload(identity=identity)) as runner:
        return nested(runner, before_step), next(steps)


def interrupt(folder, stop_at, client=None):
    with pytest.raises(Interrupted):
        attempt(folder, stop_at, client=client)


@pytest.mark.parametrize("stop_at", range(STEPS))
def test_a_resumed_run_repeats_no_step(tmp_path, stop_at):
    interrupt(tmp_path, stop_at)
    assert attempt(tmp_path) == (nested(Runner()), STEPS - stop_at)
    assert not list(tmp_path.glob("work/*"))


def test_a_run_can_be_stopped_again_and_again(tmp_path):
    for _ in range(4):
        interrupt(tmp_path, 2)
    assert attempt(tmp_path) == (nested(Runner()), STEPS - 8)


def test_threads_and_a_cluster_resume_each_other(tmp_path, client):
    interrupt(tmp_path, 3, client)
    interrupt(tmp_path, 3)
    assert attempt(tmp_path, client=client) == (nested(Runner()), STEPS - 6)
    assert not list(tmp_path.glob("work/*"))


def test_another_input_starts_afresh_and_clears_the_old_checkpoint(tmp_path):
    interrupt(tmp_path, 6)
    assert attempt(tmp_path, identity="changed") == (nested(Runner()), STEPS)
    assert not list(tmp_path.glob("work/*"))


def truncate(path):
    path.write_bytes(path.read_bytes()[:-20])


@pytest.mark.parametrize("damage", [truncate, lambda path: path.unlink()])
@pytest.mark.parametrize("pattern", ["checkpoint.json", "blocks-*/[0-9a-f]*"])
def test_a_damaged_checkpoint_is_recomputed(tmp_path, pattern, damage):
    interrupt(tmp_path, 6)
    for path in list(tmp_path.glob(f"work/*/{pattern}")):
        damage(path)
    assert attempt(tmp_path) == (nested(Runner()), STEPS)
    assert not list(tmp_path.glob("work/*"))


def test_a_manifest_that_was_altered_is_not_trusted(tmp_path):
    interrupt(tmp_path, 6)
    path = next(tmp_path.glob("work/*/checkpoint.json"))
    manifest = json.loads(path.read_text())
    calls = manifest["calls"][-1]
    calls[0][1:3], calls[1][1:3] = calls[1][1:3], calls[0][1:3]
    path.write_text(json.dumps(manifest))
    assert attempt(tmp_path) == (nested(Runner()), STEPS)


@pytest.mark.parametrize("name", ["checkpoint.json", "blocks-"])
def test_a_storage_error_on_resuming_keeps_the_checkpoint(tmp_path, monkeypatch, name):
    interrupt(tmp_path, 6)
    opener = LocalFileSystem._open

    def failing(fs, path, mode="rb", *arguments, **options):
        if name in path and mode == "rb":
            raise OSError(errno.EIO, "Input/output error")
        return opener(fs, path, mode, *arguments, **options)

    with monkeypatch.context() as broken:
        broken.setattr(LocalFileSystem, "_open", failing)
        with pytest.raises(RunError, match="Input/output error"):
            attempt(tmp_path)
    assert attempt(tmp_path) == (nested(Runner()), STEPS - 6)
