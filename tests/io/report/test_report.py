import json
import os
import re
import shutil
import subprocess
from base64 import b64decode
from contextlib import redirect_stdout
from html.parser import HTMLParser
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from graphs import barbell
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

import mesograph as mg
from mesograph.cli.main import main
from mesograph.io.report import plots
from mesograph.io.report.page import render
from mesograph.io.results import aggregates

NO_HOSTS = "--host-resolver-rules=MAP * ~NOTFOUND"
AWKWARD = ["<script>alert(1)</script>", '"><img src=x>', "$\\nonsense{$", "$x$", "東京\x07", "{{ 7 * 7 }}"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.drawn = [], "", {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag == "img":
            image = dict(attributes)
            drawing = ElementTree.fromstring(
                b64decode(image["src"].removeprefix("data:image/svg+xml;base64,"))
            )
            self.drawn[image["alt"]] = [text.text for text in drawing.iterfind(".//{*}text")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with (folder / "printed.txt").open("w") as file, redirect_stdout(file):
        assert main(["demo", str(folder)]) == 0
    return folder


@pytest.fixture(scope="module")
def result(demo):
    return mg.read_result(demo / "result")


def test_the_demo_finds_what_it_planted(demo):
    printed = (demo / "printed.txt").read_text()
    assert [float(score) > 0.98 for score in re.findall(r"AMI (\d\.\d+)", printed)] == [True, True]
    assert str(demo / "result" / "report.html") in printed


def test_the_page_has_every_figure_with_a_caption_and_the_bridges(demo, result):
    page = Page((demo / "result" / "report.html").read_text("utf-8"))
    assert len(page.drawn) == page.tags.count("figcaption") >= 5
    nodes = result.nodes.compute()
    bridge = nodes.loc[(nodes.strength - nodes.internal_strength).idxmax()]
    listed = page.text.split("Share of its weight")[1].split()
    assert "".join(listed).startswith(f"{bridge.node:.0f}{bridge.community:.0f}{bridge.degree:.0f}")


def test_the_page_marks_the_gaps_of_a_run_that_looked_at_the_spectrum(demo, tmp_path):
    mg.communities(demo / "graph" / "edges.parquet", out=tmp_path / "out", method="spectral", report=True)
    assert (
        "6 communities" in Page((tmp_path / "out" / "report.html").read_text("utf-8")).drawn["The spectrum"]
    )


def test_each_figure_of_communities_is_followed_by_the_table_of_its_scale(result, monkeypatch):
    monkeypatch.setattr(plots, "MOST_DRAWN", 6)  # too few for the fine scale to cover the graph
    monkeypatch.setitem(result.summary, "recommended_scale", 2)
    text = Page(render(result)).text
    shown = re.findall(r"(graph of the communities|Community) of scale (\d)", text)
    assert [scale for _, scale in shown[:4]] == ["2", "2", "1", "1"]
    assert [kind == "Community" for kind, _ in shown[:4]] == [False, True, False, True]
    assert shown[-1] == ("Community", "2")  # the bridges
    assert "modularity at scale 2" in text


@pytest.fixture
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    return found or pytest.skip("Chromium is not on PATH")


def test_no_table_is_clipped_where_the_page_has_room(browser):
    graph = nx.relabel_nodes(nx.ring_of_cliques(4, 5), lambda node: f"{node}{'W' * 70}")
    html = render(mg.communities(graph, method="multilevel"))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser, args=[NO_HOSTS]).new_page()
        page.set_viewport_size({"width": 1280, "height": 900})
        page.set_content(html)
        clipped = page.eval_on_selector_all(".scrolls", "all => all.map(e => e.scrollWidth - e.clientWidth)")
    assert clipped == [0, 0, 0]


def test_a_browser_finds_no_error_and_asks_for_nothing(browser, demo, tmp_path):
    flags = ["--headless", "--no-first-run", "--enable-logging=stderr", "--dump-dom"]
    flags += [
        f"--disable-{each}" for each in ("gpu", "quic", "background-networking", "component-update", "sync")
    ]
    flags += [NO_HOSTS, f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    page = demo / "result" / "report.html"
    done = subprocess.run(
        [browser, *flags, page.as_uri()], capture_output=True, encoding="utf-8", timeout=120
    )
    assert done.returncode == 0
    assert "The nodes that bridge most" in done.stdout
    # The page's policy forbids every request, and the browser reports each attempt on its console.
    assert "default-src 'none'; img-src data:;" in done.stdout
    assert "CONSOLE" not in done.stderr


def test_ids_and_labels_are_shown_as_text(tmp_path):
    graph = nx.ring_of_cliques(len(AWKWARD), 6)
    nx.set_edge_attributes(graph, 1.0, "weight")
    for first in range(0, len(graph), 6):
        graph.add_edges_from([(first + 3, first + other) for other in (0, 1, 2, 4, 5)], weight=2.0)
    graph = nx.relabel_nodes(graph, lambda node: AWKWARD[node // 6] if node % 6 == 3 else f"n{node}")
    pd.DataFrame({"node": ["n1"], "label": ["<b>Ann</b>" + "!" * 10_000]}).to_parquet(tmp_path / "n.parquet")
    page = Page(render(mg.communities(graph, method="multilevel", nodes=tmp_path / "n.parquet")))
    shown = [name.replace("\x07", " ") for name in AWKWARD]
    assert "script" not in page.tags
    assert all(name in page.text for name in [*shown, "<b>Ann</b>!"])
    assert "!" * 100 not in page.text
    assert set(shown[1:]) <= set(page.drawn["The graph of communities"])


@pytest.mark.parametrize(
    ("job", "options", "expected"),
    [
        ("stats", ["--directed"], "in-degree"),
        ("spectrum", ["--bottom", "2"], "The spectral density"),
        ("overlap", [], "Coupling"),
    ],
)
def test_each_job_has_a_report_that_needs_no_input(job, options, expected, tmp_path):
    edges, out = tmp_path / "edges.parquet", tmp_path / "out"
    mg.generate("lfr", nodes=150, overlap=0.2, mixing=0.1).edges.to_pandas().to_parquet(edges)
    assert main([job, str(edges), str(out), *options]) == 0
    edges.unlink()
    assert main(["report", str(out)]) == 0
    text = Page((out / "report.html").read_text("utf-8")).text
    assert expected in text
    assert json.loads((out / "summary.json").read_text())["input"]["description"].replace("`", "") in text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("edges", [[(0, 1)], [(0, 0)], [(0, 1), (2, 3), (4, 5)]])
def test_the_least_graphs_are_drawn(edges):
    result = mg.communities(nx.Graph(edges))
    assert "No edge leaves its community" in render(result)


def test_the_adjacency_matrix_has_the_density_of_each_block():
    image = mg.communities(barbell(), method="multilevel").plot.adjacency().axes[0].images[0].get_array()
    expected = np.kron([[6, 1], [1, 6]], np.ones((3, 3))) / 9 / (14 / 36)
    assert np.asarray(image) == pytest.approx(expected)


def test_the_coarse_pixels_of_a_directed_graph_keep_all_its_weight():
    graph = mg.generate("lfr", weighted=True)
    result = mg.communities(graph.edges, directed=True, method="multilevel")
    image = aggregates.Aggregates(result).adjacency(1, 1000, 7)
    assert image.sum() == pytest.approx(np.sum(graph.edges["weight"]))
    assert not np.allclose(image, image.T)


def test_finer_communities_lie_within_their_parents(result, monkeypatch):
    monkeypatch.setattr(aggregates, "BATCH_ROWS", 5)
    monkeypatch.setattr(aggregates, "MOST_PLACED", 20)
    coarse, fine = list(aggregates.Aggregates(result).layouts.values())[:2]
    table = result.communities.compute().query("scale == 2").set_index("community")
    assert fine.size.tolist() == table["size"].nlargest(20).tolist()
    assert coarse.community[fine.family].tolist() == table.parent[fine.community].tolist()
    assert (fine.start >= coarse.start[fine.family]).all()
    assert (fine.start + fine.size <= (coarse.start + coarse.size)[fine.family]).all()


def test_plots_are_figures_that_a_notebook_shows(result):
    assert len([axes for axes in result.plot().axes if axes.get_title("left")]) == len(result.plot.names)
    assert result.plot.degrees()._repr_png_().startswith(b"\x89PNG")
    axes = Figure().add_subplot()
    assert result.plot("degrees", ax=axes) is axes.figure
    assert axes.lines[0].get_ydata()[0] == result.summary["input"]["nodes"]
    with pytest.raises(mg.InputError, match="Its figures are"):
        result.plot.coupling()
