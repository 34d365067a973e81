"""Storage with real folders: an SFTP server on loopback with both clients, and Arrow, as for HDFS."""

import asyncio
import os
import threading

import asyncssh
import fsspec
import networkx as nx
import pyarrow as pa
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.implementations.sftp import SFTPFileSystem
from fsspec.registry import _registry
from pyarrow.fs import LocalFileSystem
from sshfs import SSHFileSystem

import mesograph as mg
from mesograph.cli.main import main
from mesograph.engine.runner import InMemory
from mesograph.io import outages, storage
from mesograph.io.result import Result

PASSWORD = "dummy-password"
# Neither client may try the keys or the agent of whoever runs the tests.
CLIENTS = {
    "paramiko": (SFTPFileSystem, {"look_for_keys": False, "allow_agent": False}),
    "sshfs": (SSHFileSystem, {"client_keys": None, "agent_path": None, "config": None}),
}


class Server:
    """Serves one folder, over SFTP alone."""

    def __init__(self, root):
        self.root, self.connections = root, []
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        self.listener = self.run(self._listen())

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    async def _listen(self):
        connections = self.connections

        class Login(asyncssh.SSHServer):
            def connection_made(self, connection):
                connections.append(connection)

            def password_auth_supported(self):
                return True

            def validate_password(self, username, password):
                return (username, password) == ("ann", PASSWORD)

        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=Login,
            server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],
            sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(self.root)),
        )

    async def hang_up(self):
        for connection in self.connections:
            connection.abort()
        await asyncio.sleep(0.1)


class ArrowDisk(ArrowFSWrapper):
    def __init__(self, **options):
        super().__init__(LocalFileSystem(), **options)


@pytest.fixture
def disk(tmp_path):
    (tmp_path / "disk").mkdir()
    return tmp_path / "disk"


@pytest.fixture
def server(disk):
    server = Server(disk)
    yield server
    server.loop.call_soon_threadsafe(server.listener.close)
    server.run(server.hang_up())
    server.loop.call_soon_threadsafe(server.loop.stop)


@pytest.fixture(params=[*CLIENTS, "arrow"])
def url(request, server, disk, monkeypatch):
    """The URL of `disk`."""
    monkeypatch.setattr(outages, "PAUSES", [0, 0])
    if request.param == "arrow":
        monkeypatch.setitem(_registry, "arrow", ArrowDisk)
        return f"arrow://{disk}"
    kind, options = CLIENTS[request.param]
    monkeypatch.setitem(_registry, "sftp", kind)
    for protocol in [kind.protocol] if isinstance(kind.protocol, str) else kind.protocol:
        monkeypatch.setitem(fsspec.config.conf, protocol, options)
    return f"sftp://ann:{PASSWORD}@127.0.0.1:{server.listener.get_port()}"


over_sftp = pytest.mark.parametrize("url", CLIENTS, indirect=True)


def tree(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def test_a_table_goes_from_parts_to_one_file_and_back(url, disk):
    out = f"{url}/new/a[1]"
    for parts in (2, 1, 3, 1):
        summary = {"format_version": 1, "command": "stats", "created": str(parts), "seconds": {}}
        nodes = [InMemory(pa.table({"node": [part]})) for part in range(parts)]
        Result(summary, {"nodes": nodes}).write(out, overwrite=True)
        assert mg.read_result(out).arrow("nodes")["node"].to_pylist() == list(range(parts))
        assert sum(map(len, mg.read_result(out).batches("nodes", where={"node": [0]}))) == 1
    assert tree(disk) == ["new", "new/a[1]", "new/a[1]/nodes.parquet", "new/a[1]/summary.json"]


def test_folders_go_with_their_files_and_only_empty_ones_go_alone(url, disk):
    made = storage.first_missing(f"{url}/a/b")
    for path in ("a/b/c[1]/d/e", "a/b/c1/kept"):
        storage.write_text(f"{url}/{path}", "text")
    storage.remove(f"{url}/a/b/c[1]")
    storage.remove(f"{url}/a/b/absent")
    storage.remove_empty(f"{url}/a/b/c1", made)
    assert storage.files_under(f"{url}/a") == {"b/c1/kept": 4}
    assert os.listdir(disk / "a/b") == ["c1"]
    storage.remove_files([f"{url}/a/b/c1/kept", f"{url}/a/b/c1/absent"])
    storage.remove_empty(f"{url}/a/b/c1", made)
    assert tree(disk) == []


def test_a_schedule_runs_there_and_leaves_only_its_results(url, disk, tmp_path, capsys):
    nx.to_pandas_edgelist(nx.ring_of_cliques(4, 6)).to_parquet(disk / "edges.parquet")
    (tmp_path / "job.toml").write_text(
        f'job = "communities"\ninput = "{url}/edges.parquet"\noutput = "{url}/me@REALM/{{date}}"\n'
        f'[options]\nmethod = "multilevel"\nprevious = "latest"\n'
        f'work_dir = "{url}/work"\ncheckpoint_seconds = 0'
    )

    def run(day):
        return main(["run", str(tmp_path / "job.toml"), "--date", f"2027-01-0{day}"])

    assert [run(1), run(2)] == [0, 0]
    summary = (disk / "me@REALM/2027-01-02/summary.json").read_text()
    assert "me@REALM/2027-01-01" in summary
    # The summary names the deleted day without its login, so opening that URL would fail.
    storage.remove(f"{url}/me@REALM/2027-01-01")
    assert run(2) == 0
    printed = "".join(capsys.readouterr())
    assert "Nothing to do" in printed
    assert PASSWORD not in printed + summary
    assert sorted(os.listdir(disk)) == ["edges.parquet", "me@REALM"]
    assert not [path for path in tree(disk) if "mesograph" in path]


@over_sftp
def test_a_dropped_connection_is_made_again(url, server):
    storage.write_text(f"{url}/note", "text")
    server.run(server.hang_up())
    assert storage.exists(f"{url}/note")


@over_sftp
def test_a_wrong_password_is_a_mistake_and_is_tried_once(url, server):
    with pytest.raises(mg.InputError, match="credentials") as raised:
        mg.read_result(f"{url}/out".replace(PASSWORD, "hunter2"))
    assert "hunter2" not in str(raised.value)
    assert len(server.connections) == 1
