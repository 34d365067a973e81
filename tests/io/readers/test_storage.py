"""Folders, table formats, web servers, and files that change."""

import gzip
import http.server
import os
import threading

import deltalake
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.local import LocalFileSystem
from reading import arcs, both_ways, read, refusal, table

import mesograph as mg
from mesograph.cli.main import main
from mesograph.io.readers import files, fingerprint, ingest
from mesograph.io.readers.tables import parquet
from mesograph.io.readers.text import ranges
from mesograph.options import InputOptions


def test_linked_folders_are_read_once(saved, tmp_path):
    saved("1,2\n", "edges/day=1/part.csv")
    saved("2,3\n", "store/part.csv")
    for link, target in {"day=2": "../store", "current": "day=1", "day=1/up": ".."}.items():
        (tmp_path / "edges" / link).symlink_to(target)
    assert (
        arcs(read(tmp_path / "edges"))
        == arcs(read(tmp_path / "edges/*/*.csv"))
        == both_ways([(1, 2), (2, 3)])
    )


@pytest.mark.parametrize("pattern", ["", "*/*/*.csv"])
def test_a_folder_that_cannot_be_listed_is_not_passed_over(saved, tmp_path, monkeypatch, pattern):
    saved("1,2\n", "year=1/day=1/part.csv")
    saved("2,3\n", "year=1/day=2/part.csv")
    listing = LocalFileSystem.ls

    def denying(fs, path, *arguments, **options):
        if path.rstrip("/").endswith("day=2"):
            raise PermissionError(13, "Permission denied", path)
        return listing(fs, path, *arguments, **options)

    monkeypatch.setattr(LocalFileSystem, "ls", denying)
    assert "day=2" in refusal(tmp_path / pattern)


def test_parts_of_json_lines_with_a_folder_key(saved, tmp_path):
    saved('{"source": 1, "target": 2}\n', "day=1/part.json")
    saved(gzip.compress(b'{"target": 3, "source": 2}\n'), "day=2/part.json.gz")
    assert arcs(read(tmp_path)) == both_ways([(1, 2), (2, 3)])
    assert arcs(read(tmp_path, time="day", since="2")) == both_ways([(2, 3)])


@pytest.mark.parametrize("settings", [{}, {"delta.enableDeletionVectors": "true"}])
def test_a_delta_table_gives_its_current_rows(tmp_path, settings):
    rows = table([(1, 2, "a b"), (2, 3, "a b"), (3, 4, "c:d")], ["source", "target", "day"])
    deltalake.write_deltalake(tmp_path, rows, partition_by="day", configuration=settings)
    before = fingerprint(tmp_path, InputOptions())
    deltalake.DeltaTable(tmp_path).delete("source = 2")
    assert arcs(read(tmp_path)) == both_ways([(1, 2), (3, 4)])
    assert fingerprint(tmp_path, InputOptions()) != before
    if settings:
        assert "own folder" in refusal(tmp_path / "day=a*")
    else:
        assert arcs(read(tmp_path / "day=a*")) == both_ways([(1, 2)])
        next(tmp_path.glob("day=c*/*")).unlink()
        assert "lacks 1" in refusal(tmp_path)


@pytest.mark.parametrize("settings", [{"delta.columnMapping.mode": "name"}, {}])
def test_a_delta_table_with_files_under_prefixes(tmp_path, settings):
    deltalake.write_deltalake(tmp_path, table([(1, 2)], ["source", "target"]), configuration=settings)
    deltalake.write_deltalake(tmp_path, table([(3, 4)], ["source", "target"]), mode="overwrite")
    (tmp_path / "x7").mkdir()
    for path in list(tmp_path.glob("*.parquet")):  # as `delta.randomizeFilePrefixes` has them
        path.rename(tmp_path / "x7" / path.name)
        for entry in tmp_path.glob("_delta_log/*.json"):
            entry.write_text(entry.read_text().replace(path.name, f"x7/{path.name}"))
    assert arcs(read(tmp_path)) == both_ways([(3, 4)])


@pytest.mark.parametrize(
    ("kind", "mark"), [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/1.commit")]
)
def test_other_table_formats_are_refused_by_name(saved, tmp_path, kind, mark):
    saved("{}", f"table/{mark}")
    pq.write_table(table([(1, 2)]), saved("", "table/data/day=1/part.parquet"))
    for place in ("", "table", "table/data/day=1", "table/data/*/*.parquet"):
        assert kind in refusal(tmp_path / place)


@pytest.mark.parametrize("name", ["edges.parquet", "edges.csv"])
def test_an_input_that_is_replaced_during_the_read(tmp_path, monkeypatch, capsys, name):
    for place, first in ((name, 1000), ("new", 5000)):
        frame = table([(node, node + 1) for node in range(first, first + 40)]).to_pandas()
        if name.endswith("csv"):
            frame.to_csv(tmp_path / place, index=False)
        else:
            frame.to_parquet(tmp_path / place, row_group_size=20)
    os.utime(tmp_path / "new", (1e9, 1e9))
    check = ingest.check_batch

    def replacing(*arguments):
        if (tmp_path / "new").exists():
            (tmp_path / "new").replace(tmp_path / name)
        return check(*arguments)

    monkeypatch.setattr(parquet, "BATCH_ROWS", 20)
    monkeypatch.setattr(ranges, "PART_BYTES", 200)
    monkeypatch.setattr(ingest, "check_batch", replacing)
    assert main(["stats", str(tmp_path / name), str(tmp_path / "out"), "--threads", "1"]) == 1
    assert "changed while it was read" in " ".join(capsys.readouterr().err.split())
    assert not (tmp_path / "out").exists()


def test_a_change_of_permissions_or_links_is_no_change(saved, tmp_path):
    path = saved("1,2\n2,3\n")
    first = mg.stats(path, out=tmp_path / "out")
    path.chmod(0o400)
    os.link(path, tmp_path / "link")
    assert mg.stats(path, out=tmp_path / "out").summary["created"] == first.summary["created"]


@pytest.mark.parametrize("length", [False, True])
def test_a_web_server_that_serves_only_whole_files(monkeypatch, length):
    rows = pa.table({"source": np.arange(20_000), "target": np.arange(20_000) + 1})
    text = rows.to_pandas().to_csv(index=False).encode()
    served = {"/e.csv": text, "/e.csv.gz": gzip.compress(text), "/e.parquet": rows.to_pandas().to_parquet()}
    monkeypatch.setattr(files, "READ_AHEAD_BYTES", 1 << 12)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            if length:
                self.send_header("Content-Length", len(served[self.path]))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(served[self.path])

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            for name in served:
                url = f"http://127.0.0.1:{server.server_port}{name}"
                if name == "/e.parquet" and not length:
                    assert "Download it" in refusal(url)
                else:
                    assert mg.stats(url).summary["input"]["edges"] == 20_000
        finally:
            server.shutdown()
