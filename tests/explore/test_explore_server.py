"""The command, and whom and what its server answers."""

import re
import shutil
import signal
import subprocess
import sys
import webbrowser
from concurrent.futures import Future
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from exploring import Explorer

from mesograph.cli import explore
from mesograph.cli.main import main

PATHS = ["", "figure", "members.csv", "degrees.svg", "static/explore.js", "static/bokeh.min.js", "ws", "a/b"]


@pytest.mark.parametrize("path", PATHS)
def test_nothing_is_answered_without_the_token(nested, path):
    for query in ("", "token=", f"token={nested.token[:-1]}", f"token={nested.token}x", "token=%ff"):
        for method in ("GET", "HEAD", "POST"):
            response, content = nested.request(f"/{path}?{query}", method)
            assert response.status == 403
            assert nested.token.encode() not in content
            assert len(content) < 200


def test_the_token_goes_nowhere_else(nested):
    response, _ = nested.request(f"/?token={nested.token}")
    assert response.getheader("Set-Cookie") is None
    assert response.getheader("Referrer-Policy") == "no-referrer"
    assert "default-src 'none'; script-src 'self';" in response.getheader("Content-Security-Policy")


@pytest.mark.parametrize(
    "path",
    ["summary.json", "../out/summary.json", "static/..", "static/../server.py", "static/%2e%2e%2fserver.py"],
)
def test_no_path_names_a_file(nested, path):
    assert b"no such page" in nested.get(path, status=404)


def test_a_table_that_links_out_of_the_result_is_refused(released, tmp_path, capsys):
    out = shutil.copytree(released / "stats", tmp_path / "out")
    (out / "nodes.parquet").unlink()
    (out / "nodes.parquet").symlink_to(released / "stats" / "nodes.parquet")
    assert main(["explore", str(out), "--no-browser"]) == 2
    assert "outside the result" in capsys.readouterr().err


def test_the_command_prints_an_address_and_serves_on_loopback_until_stopped(released, nested):
    command = [sys.executable, "-m", "mesograph", "explore", released / "overlap", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            explorer = Explorer(
                re.search(r"http://127\.0\.0\.1:\d+/\?token=\S{32}", server.stdout.readline())[0]
            )
            assert explorer.token != nested.token
            assert "9 communities" in explorer.page().text
            listening = [
                c.laddr for c in psutil.Process(server.pid).net_connections() if c.status == "LISTEN"
            ]
            assert listening == [("127.0.0.1", explorer.port)]
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.communicate(timeout=30)[1] == "Stopped by SIGTERM.\n"


def test_the_browser_is_not_given_the_token_as_an_argument(released, monkeypatch):
    opened, address = Future(), "http://127.0.0.1:1/?token=secret"

    async def serve(result, port, started):
        started(address)
        page = Path(urlsplit(opened.result(30)).path)
        assert address in page.read_text()
        assert page.parent.stat().st_mode & 0o077 == 0

    monkeypatch.setattr(explore, "serve", serve)
    monkeypatch.setattr(webbrowser, "open", opened.set_result)
    assert main(["explore", str(released / "stats")]) == 0
    assert "secret" not in opened.result()


def test_what_keeps_it_from_starting_is_named(released, nested, tmp_path, monkeypatch, capsys):
    assert main(["explore", str(tmp_path)]) == 2
    assert "holds no result" in capsys.readouterr().err
    assert main(["explore", str(released / "stats"), "--port", str(nested.port)]) == 2
    assert f"Cannot listen on port {nested.port}" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "bokeh", None)
    assert main(["explore", str(released / "stats")]) == 2
    assert "mesograph[explore]" in capsys.readouterr().err
