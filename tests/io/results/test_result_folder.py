"""Publishing a result: whatever goes wrong, a reader finds one whole result."""

import errno
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from itertools import count

import pandas as pd
import pyarrow as pa
import pytest

from mesograph.engine.runner import InMemory
from mesograph.errors import InputError, RunError
from mesograph.io import claim, storage
from mesograph.io.claim import Claim
from mesograph.io.result import Result, read_result

CHANGES = ("make_parent", "create_in_folder", "move", "remove", "remove_files", "remove_empty")


class Killed(BaseException):
    pass


def result(tag, parts, extra="degrees"):
    tables = {
        "nodes": [InMemory(pa.table({"node": [part], "tag": [tag]})) for part in range(parts)],
        extra: [InMemory(pa.table({"tag": [tag]}))],
    }
    summary = {"format_version": 1, "command": "stats", "created": tag, "seconds": {}}
    return Result({**summary, "tag": tag, "parts": parts}, tables)


def whole_result_in(out):
    found = read_result(out)
    tag = found.summary["tag"]
    assert found.arrow("nodes")["node"].to_pylist() == list(range(found.summary["parts"]))
    assert {value for name in found.tables for value in found.arrow(name)["tag"].to_pylist()} == {tag}
    if (out / "summary.json").exists():
        assert pd.read_parquet(out / "nodes.parquet")["tag"].tolist() == [tag] * found.summary["parts"]
    return tag


def fail_from(patch, first, failure, names=CHANGES):
    """Make the `first` change to storage fail, and every one after it."""
    calls = count()

    def failing(real):
        def call(*arguments):
            if next(calls) >= first:
                raise failure
            return real(*arguments)

        return call

    for name in names:
        patch.setattr(storage, name, failing(getattr(storage, name)))
    return calls


@pytest.mark.parametrize(("old_parts", "new_parts"), [(8, 2), (1, 2), (2, 1), (1, 1)])
def test_a_kill_at_any_step_of_an_overwrite_leaves_one_whole_result(tmp_path, old_parts, new_parts):
    seen = []
    for step in count():
        out = tmp_path / str(step)
        result("old", old_parts, "density").write(out)
        (out / "report.html").write_text("of the old result")
        with pytest.MonkeyPatch.context() as patch:
            fail_from(patch, step, Killed)
            try:
                result("new", new_parts).write(out, overwrite=True)
                break
            except Killed:
                pass
        seen.append(whole_result_in(out))
        for stale in out.glob(f"{claim.PREFIX}*"):
            stale.unlink()  # it would lapse with its process
        result("next", 3).write(out, overwrite=True)
        assert whole_result_in(out) == "next"
        assert sorted(os.listdir(out)) == ["degrees.parquet", "nodes.parquet", "summary.json"]
    assert whole_result_in(out) == "new"
    assert sorted(os.listdir(out)) == ["degrees.parquet", "nodes.parquet", "summary.json"]
    assert set(seen) == {"old", "new"}
    assert seen == sorted(seen, reverse=True)


@pytest.mark.parametrize("step", range(5))
def test_a_full_disk_leaves_the_earlier_result_whole(tmp_path, monkeypatch, step):
    result("old", 2).write(tmp_path)
    before = storage.files_under(str(tmp_path))
    fail_from(monkeypatch, step, OSError(errno.ENOSPC, "No space left on device"), ["create_in_folder"])
    with pytest.raises(RunError, match="No space left"):
        result("new", 2).write(tmp_path, overwrite=True)
    assert whole_result_in(tmp_path) == "old"
    assert storage.files_under(str(tmp_path)) == before


def test_a_result_is_replaced_only_when_asked(tmp_path):
    result("old", 1).write(tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        result("new", 1).write(tmp_path)
    assert whole_result_in(tmp_path) == "old"


@pytest.mark.parametrize("stranger", ["notes.txt", "nodes.parquet/mine.parquet", "plots/a.png"])
def test_files_that_are_not_the_results_are_never_overwritten(tmp_path, stranger):
    result("old", 2).write(tmp_path)
    (tmp_path / stranger).parent.mkdir(exist_ok=True)
    (tmp_path / stranger).write_text("mine")
    with pytest.raises(InputError, match="not part of a result"):
        result("new", 1).write(tmp_path, overwrite=True)
    assert (tmp_path / stranger).read_text() == "mine"


@pytest.mark.parametrize("text", ["{}", "[1]", "not JSON", '{"format_version": 1}'])
def test_somebody_elses_summary_is_not_a_result(tmp_path, text):
    (tmp_path / "summary.json").write_text(text)
    with pytest.raises(InputError, match="holds no result"):
        read_result(tmp_path)
    with pytest.raises(InputError, match="not part of a result"):
        result("new", 1).write(tmp_path, overwrite=True)


def test_a_result_can_be_written_over_itself_and_elsewhere(tmp_path):
    result("one", 3).write(tmp_path / "a [1]")
    again = read_result(tmp_path / "a [1]")
    again.write(tmp_path / "a [1]", overwrite=True)
    again.write(tmp_path / "deep" / "b")
    assert whole_result_in(tmp_path / "deep" / "b") == whole_result_in(tmp_path / "a [1]") == "one"


@pytest.mark.parametrize("parts", [1, 2])
def test_an_open_result_never_serves_the_tables_that_replaced_it(tmp_path, parts):
    result("old", 2).write(tmp_path)
    opened = read_result(tmp_path)
    result("new", parts).write(tmp_path, overwrite=True)
    assert (
        opened.summary["tables"]["degrees"] == read_result(tmp_path).summary["tables"]["degrees"]
    )  # by size
    for name in opened.tables:
        with pytest.raises(InputError, match="read it again"):
            opened.arrow(name)


@pytest.mark.parametrize("inner", ["finer", "report.html", "nodes.parquet/a/b"])
def test_a_result_is_not_written_inside_another(tmp_path, inner):
    result("outer", 2).write(tmp_path)
    before = storage.files_under(str(tmp_path))
    with pytest.raises(InputError, match="inside the result"):
        result("inner", 1).write(tmp_path / inner, overwrite=True)
    assert storage.files_under(str(tmp_path)) == before


def test_runs_that_race_for_one_output_do_not_mix(tmp_path):
    outcomes = []

    def write(tag):
        try:
            result(tag, int(tag)).write(tmp_path / "out")
            outcomes.append(tag)
        except InputError:
            outcomes.append(None)

    threads = [threading.Thread(target=write, args=[tag]) for tag in "2345"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(outcomes) == 4
    assert [tag for tag in outcomes if tag] == [whole_result_in(tmp_path / "out")]


def leave_claim(folder, **owner):
    path = folder / f"{claim.PREFIX}0.json"
    storage.write_text(str(path), json.dumps({"began": 0, "renewed": time.time(), "pid": 1, **owner}))
    return path


def test_the_claim_of_a_dead_process_lapses_at_once(tmp_path):
    with subprocess.Popen([sys.executable, "-c", ""]) as dead:
        pass
    left = leave_claim(tmp_path, host=socket.gethostname(), pid_scope=claim._pid_scope(), pid=dead.pid)
    with Claim(str(tmp_path)):
        assert not left.exists()


def test_a_claim_from_another_machine_holds_while_it_is_renewed(tmp_path, monkeypatch):
    monkeypatch.setattr(claim, "LAPSE_SECONDS", 0.05)
    leave_claim(tmp_path, host="elsewhere")
    with monkeypatch.context() as patch:
        patch.setattr(time, "sleep", lambda _: leave_claim(tmp_path, host="elsewhere"))
        with pytest.raises(InputError, match="process 1 on elsewhere"):
            Claim(str(tmp_path)).__enter__()
    monkeypatch.setattr(claim, "RENEW_SECONDS", 0.03)
    with Claim(str(tmp_path)) as held:
        held.confirm()


def test_a_live_claim_holds_against_a_container_with_the_same_host_name(tmp_path):
    container = ["unshare", "--pid", "--fork", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*container, "true"], check=False).returncode:
        pytest.skip("a pid namespace needs root")
    rival = (
        "import sys; from mesograph.io import claim; claim.ATTEMPTS = 1; claim.Claim(sys.argv[1]).__enter__()"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(claim, "RENEW_SECONDS", 0.2)
        with Claim(str(tmp_path)) as held:
            ended = subprocess.run([*container, sys.executable, "-c", rival, tmp_path], capture_output=True)
            held.confirm()
    assert b"InputError: Another run" in ended.stderr


def test_a_claim_that_was_left_half_written_lapses(tmp_path, monkeypatch):
    monkeypatch.setattr(claim, "LAPSE_SECONDS", 0.05)
    monkeypatch.setattr(claim, "RENEW_SECONDS", 0.03)
    (tmp_path / f"{claim.PREFIX}0.json").touch()
    with Claim(str(tmp_path)):
        assert len(os.listdir(tmp_path)) == 1


def test_a_run_that_lost_its_claim_does_not_publish(tmp_path):
    with Claim(str(tmp_path)) as held:
        next(tmp_path.iterdir()).unlink()
        with pytest.raises(RunError, match="taken over"):
            held.confirm()
