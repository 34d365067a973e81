"""An outage is tried again and then exits 1. Only a wrong path or permission exits 2."""

import errno
import http.server
import socket
import threading
from collections import Counter

import pyarrow as pa
import pytest
from fsspec.implementations.local import LocalFileSystem

import mesograph as mg
from mesograph.cli.main import main
from mesograph.engine.runner import InMemory
from mesograph.io import outages, storage
from mesograph.io.result import Result


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(outages, "PAUSES", [0] * len(outages.PAUSES))


def result(parts):
    summary = {"format_version": 1, "command": "stats", "created": str(parts), "seconds": {}}
    return Result(summary, {"nodes": [InMemory(pa.table({"node": [part]})) for part in range(parts)]})


def break_call(patch, owner, name, fails, number=errno.EIO, afterwards=False):
    """Make those calls fail whose number `fails` accepts; with `afterwards`, after taking effect."""
    real, calls = getattr(owner, name), Counter()

    def call(*arguments, **options):
        calls[name] += 1
        if not fails(calls[name]):
            return real(*arguments, **options)
        if afterwards:
            real(*arguments, **options)
        raise OSError(number, "broken")

    patch.setattr(owner, name, call)
    return calls


@pytest.mark.parametrize("name", ["ls", "cat_file", "_open", "makedirs", "rm", "rm_file", "_move"])
def test_an_overwrite_outlasts_one_failure_of_any_call(tmp_path, name):
    for step in range(1, 100):
        result(2).write(tmp_path / str(step))
        with pytest.MonkeyPatch.context() as patch:
            owner = storage if name == "_move" else LocalFileSystem
            calls = break_call(patch, owner, name, step.__eq__, afterwards=name == "_move")
            result(1).write(tmp_path / str(step), overwrite=True)
        assert storage.names_in(str(tmp_path / str(step))) == ["nodes.parquet", "summary.json"]
        assert mg.read_result(tmp_path / str(step)).arrow("nodes").num_rows == 1
        if calls[name] < step:
            break
    assert 1 < step < 99


@pytest.mark.parametrize(
    ("number", "status", "tries"),
    [
        (errno.EIO, 1, 4),
        (errno.ESTALE, 1, 4),
        (errno.ENOSPC, 1, 1),
        (errno.EACCES, 2, 1),
        (errno.EROFS, 2, 1),
    ],
)
def test_a_lasting_failure_has_the_status_of_its_cause(tmp_path, monkeypatch, number, status, tries):
    calls = break_call(monkeypatch, LocalFileSystem, "ls", bool, number)
    with pytest.raises((mg.InputError, mg.RunError), match="broken") as raised:
        result(1).write(tmp_path)
    assert (raised.value.exit_status, calls["ls"]) == (status, tries)


def test_a_job_that_an_outage_stopped_exits_1_and_resumes(tmp_path, monkeypatch):
    (tmp_path / "edges.csv").write_text("source,target\n1,2\n2,3\n")
    line = (
        f"stats {tmp_path}/edges.csv {tmp_path}/out --work-dir {tmp_path}/work --checkpoint-seconds 0".split()
    )
    list_folder = LocalFileSystem.ls

    def failing(self, path, **options):
        if path == f"{tmp_path}/out" and any(tmp_path.glob("work/*/checkpoint.json")):
            raise OSError(errno.EIO, "broken")
        return list_folder(self, path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(LocalFileSystem, "ls", failing)
        assert main(line) == 1
    assert main(line) == 0
    assert mg.read_result(tmp_path / "out").summary["run"]["resumed"]


def test_an_outage_is_not_taken_for_absence(tmp_path, monkeypatch):
    break_call(monkeypatch, LocalFileSystem, "info", bool)
    break_call(monkeypatch, LocalFileSystem, "ls", bool)
    for look in (storage.exists, storage.names_in, storage.files_under):
        with pytest.raises(OSError, match="broken"):
            look(str(tmp_path))


@pytest.mark.parametrize(("code", "error"), [(503, mg.RunError), (403, mg.InputError), (404, mg.InputError)])
def test_a_web_servers_status_decides(code, error):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(code)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            with pytest.raises(error):
                mg.read_result(f"http://127.0.0.1:{server.server_port}/out")
        finally:
            server.shutdown()


def test_a_server_that_is_down_is_an_outage():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(mg.RunError, match="did not answer"):
            mg.read_result(f"http://127.0.0.1:{deaf.getsockname()[1]}/out")
