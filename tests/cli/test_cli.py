"""The command line, as a script would use it."""

import errno
import json
import os
import re
import shutil
import subprocess
import sys

import networkx as nx
import pandas as pd
import pytest
from graphs import barbell

import mesograph as mg
from mesograph.cli import progress
from mesograph.cli.main import main
from mesograph.io import storage
from mesograph.jobs import fit
from mesograph.options import JOBS, InputOptions, RunOptions, flag


@pytest.fixture(autouse=True)
def in_a_folder_with_edges(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nx.to_pandas_edgelist(barbell()).to_parquet("edges.parquet")


@pytest.fixture
def run(capsys):
    def call(line):
        return main(line.split()), *capsys.readouterr()

    return call


def snapshot(folder):
    return {entry.name: entry.stat().st_mtime_ns for entry in os.scandir(folder)}, os.stat(folder).st_mtime_ns


def test_a_job_writes_its_result_and_says_how_it_went(run, tmp_path):
    status, out, err = run("communities edges.parquet out")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert status == 0
    assert summary["modularity"] == pytest.approx(5 / 14)
    assert out.splitlines()[0] == summary["input"]["description"]
    assert "Found 2 communities, the largest with 3 nodes. Modularity 0.3571." in out
    assert all(re.match(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \w", line) for line in err.splitlines())
    assert {"format_version", "command", "options", "versions", "seconds", "significant"} <= set(summary)
    assert {"read", "write"} <= set(summary["seconds"])
    assert sorted(os.listdir()) == ["edges.parquet", "out"]


def test_the_summary_tells_sizeable_communities_from_tiny_components(run):
    graph = nx.disjoint_union_all([nx.ring_of_cliques(30, 8), *[nx.path_graph(2)] * 50])
    nx.to_pandas_edgelist(graph).to_parquet("edges.parquet")
    out = run("communities edges.parquet out")[1]
    assert "Found 30 sizeable communities" in out
    assert "50 communities in 50 tiny components (100 nodes)" in out


@pytest.mark.parametrize("job", sorted(JOBS.keys() - {"track"}))  # which needs times
def test_each_job_prints_a_short_summary_unless_quiet(run, job):
    command = f"{job} edges.parquet"
    if job == "score":
        run("communities edges.parquet labels")
        command += " labels"
    assert 3 <= len(run(f"{command} loud")[1].splitlines()) <= 10
    assert run(f"{command} quiet --quiet") == (0, "", "")


def test_a_terminal_gets_bars(run, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    status, _, err = run("stats edges.parquet out")
    assert status == 0
    assert re.search(r"write .*━", err)


def test_compiling_is_announced_once(capsys):
    import numba

    with progress.showing_progress(quiet=False):
        for kernel in (lambda: 1, lambda: 2):
            numba.njit(kernel)()
    assert capsys.readouterr().err.count("Compiling") == 1


def test_a_repeated_run_does_nothing(run):
    run("communities edges.parquet out")
    before = snapshot("out")
    for again in ("", " --threads 1", " --overwrite", " --seed 0 --workers 2"):
        status, out, _ = run(f"communities ./edges.parquet out/{again}")
        assert (status, snapshot("out")) == (0, before)
        assert "Nothing to do" in out


def test_other_options_other_input_or_lost_files_are_no_repeat(run):
    run("stats edges.parquet out")
    assert run("stats edges.parquet out --directed")[0] == 2
    os.remove("out/nodes.parquet")
    assert run("stats edges.parquet out")[0] == 2
    assert "Wrote" in run("stats edges.parquet out --overwrite")[1]
    nx.to_pandas_edgelist(nx.path_graph(9)).to_parquet("edges.parquet")
    assert "--overwrite" in run("stats edges.parquet out")[2]
    assert run("stats edges.parquet out --overwrite")[0] == 0
    assert len(pd.read_parquet("out/nodes.parquet")) == 9


def test_a_report_is_added_to_a_result_that_lacks_it(run):
    run("communities edges.parquet out")
    status, out, _ = run("communities edges.parquet out --report")
    assert (status, "Nothing to do" in out, out.endswith("out/report.html\n")) == (0, False, True)
    assert os.path.getsize("out/report.html") > 1000
    assert "Nothing to do" in run("communities edges.parquet out --report")[1]


def test_only_a_repeated_run_can_do_without_its_previous_result(run):
    run("communities edges.parquet old")
    run("communities edges.parquet out --previous old")
    shutil.rmtree("old")
    before = snapshot("out")
    status, out, _ = run("communities edges.parquet out --previous old")
    assert (status, "Nothing to do" in out) == (0, True)
    status, _, err = run("communities edges.parquet out --previous old --seed 1 --overwrite")
    assert (status, "old holds no result" in err, snapshot("out")) == (2, True, before)


def test_one_community_is_not_plural(run, tmp_path):
    (tmp_path / "one.csv").write_text("node,community\n1,0\n2,0\n")
    assert "2 nodes in 1 community," in run("compare one.csv one.csv")[1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("communities edges.parquet . --overwrite", "holds the input"),
        ("communities . out", "inside the input"),
        (f"communities edges.parquet {__file__}", "is a file"),
        ("communities missing.parquet new/out", "missing.parquet"),
        ("communities edges.parquet nowhere://out", "nowhere"),
        ("communities edges.parquet new/out --k 7 --work-dir work --checkpoint-seconds 0", "6 nodes"),
        ("communities edges.parquet out --k 0", "--k cannot be 0"),
        ("communities edges.parquet out --resolution 2", "--method multilevel"),
        ("communities edges.parquet out --method multilevel --matrix covariance", "--matrix"),
        ("communities edges.parquet out --previous missing", "holds no result"),
        ("overlap edges.parquet out --k 2 --k-rule mdl", "--k-rule"),
        ("spectrum edges.parquet out --top 0", "at least one"),
        ("stats edges.parquet out --since 2020", "--time"),
        ("stats edges.parquet out --work-dir out/work", "--work-dir is inside"),
        ("stats edges.parquet out --checkpoint-seconds 5", "--work-dir"),
        ("stats edges.parquet out --memory-limit 4GB", "--workers"),
        ("stats edges.parquet out --workers 1 --memory-limit plenty", "such as 4GB"),
        ("stats edges.parquet out --workers 2 --memory-limit 50MB", "GB or more would fit"),
        ("stats edges.parquet out --workers 2 --scheduler tcp://127.0.0.1:0", "--workers cannot"),
        ("stats edges.parquet out --scheduler 127.0.0.1:port", "tcp://HOST:8786"),
        ("stats edges.parquet out --treads 2", "--threads"),
    ],
)
def test_a_mistake_exits_2_with_its_cause_and_writes_nothing(run, line, cause):
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert cause in err
    assert "Traceback" not in err
    assert os.listdir() == ["edges.parquet"]


def test_a_job_too_large_for_this_process_is_refused(run, monkeypatch):
    monkeypatch.setattr(fit, "memory_limit", lambda: 10**8)
    status, _, err = run("communities edges.parquet out")
    assert status == 2
    assert re.search(r"(?s)needs an estimated .* GB in one process.*--workers", err)


def test_a_failed_run_exits_1_and_leaves_the_earlier_result(run, monkeypatch):
    run("stats edges.parquet out")
    create = storage.create_in_folder

    def fill_up(url):
        if url.endswith("degrees.parquet"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return create(url)

    before = snapshot("out")[0]
    monkeypatch.setattr(storage, "create_in_folder", fill_up)
    status, _, err = run("communities edges.parquet out --overwrite")
    assert status == 1
    assert "No space left" in err
    assert "Traceback" not in err
    assert snapshot("out")[0] == before
    assert mg.read_result("out").summary["command"] == "stats"


@pytest.mark.parametrize("job", JOBS)
def test_help_has_every_option(run, job):
    status, out, _ = run(f"{job} --help")
    assert status == 0
    for model in (JOBS[job], InputOptions, RunOptions):
        assert all(flag(name) in out for name in model.model_fields if name != "labels")  # an argument


def test_help_loads_no_heavy_library():
    script = "import sys; from mesograph.cli.main import main; main(['--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"numpy", "pyarrow", "dask", "fsspec", "numba", "rich"} & set(loaded.stdout.split())
