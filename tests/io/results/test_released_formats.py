"""Result folders that earlier releases wrote open whole, and serve every tool."""

import json
import shutil
from pathlib import Path

import networkx as nx
import pandas as pd
import pyarrow.parquet as pq
import pytest

import mesograph as mg
from mesograph.cli.main import main

FORMATS = Path(__file__).parent / "formats"
PARTITIONS = ["communities", "overlap", "continued"]
RESULTS = [*PARTITIONS, "spectrum", "stats"]


@pytest.fixture(params=[folder.name for folder in FORMATS.iterdir() if folder.is_dir()])
def released(request, tmp_path):
    return Path(shutil.copytree(FORMATS / request.param, tmp_path / "released"))


@pytest.mark.parametrize("name", RESULTS)
def test_every_table_and_key_is_there(released, name):
    result = mg.read_result(released / name)
    assert json.loads((released / name / "summary.json").read_text()).items() <= result.summary.items()
    stored = {path.stem: pq.read_table(path) for path in (released / name).glob("*.parquet")}
    assert stored.keys() == set(result.tables)
    for table, expected in stored.items():
        assert result.arrow(table, expected.column_names).equals(expected)
        assert len(getattr(result, table).compute()) == expected.num_rows


@pytest.mark.parametrize("name", RESULTS)
def test_report(released, name):
    assert main(["report", str(released / name)]) == 0
    assert "108" in (released / name / "report.html").read_text()


@pytest.mark.parametrize("name", PARTITIONS)
def test_export(released, name):
    mg.export(released / name, released / "all.graphml")
    assert len(nx.read_graphml(released / "all.graphml")) == 9
    mg.export(released / name, released / "one.graphml", community=0, edges=released / "edges.parquet")
    assert len(nx.read_graphml(released / "one.graphml")) >= 12


@pytest.mark.parametrize("name", ["communities", "continued"])
def test_compare(released, name):
    assert mg.compare(released / name, released / "truth.parquet", scale_b=2).ami > 0.95


@pytest.mark.parametrize("name", PARTITIONS)
def test_previous_keeps_the_ids(released, name):
    earlier = mg.read_result(released / name)
    edges = pd.read_parquet(released / "edges.parquet").iloc[3:]
    later = getattr(mg, earlier.summary["command"])(edges, previous=released / name)
    before, after = (each.nodes.compute().set_index("node").community for each in (earlier, later))
    assert (before == after).mean() > 0.95
