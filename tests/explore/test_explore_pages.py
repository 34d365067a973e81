"""What the pages say, against pandas on the same tables."""

import base64
import csv
import gzip
import io
import shutil
from datetime import datetime
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from exploring import exploring, rewrite

import mesograph as mg
from mesograph.explore import edges, layout, listing, pages, search


def frame(result, name):
    return result.arrow(name).to_pandas()


def downloaded(explorer, **view):
    return pd.read_csv(io.BytesIO(explorer.get("members.csv", **view)))


def drawn(answer):
    """A figure's discs, and its lines as the pairs of addresses' views that they join."""

    def columns(renderer):
        entries = renderer["attributes"]["data_source"]["attributes"]["data"]["entries"]
        return pd.DataFrame({name: values(column) for name, column in entries})

    def values(column):
        if isinstance(column, list):
            return column
        content = base64.b64decode(column["array"]["data"])
        return np.frombuffer(
            gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content, column["dtype"]
        )

    _, lines, discs, _ = answer["figure"]["doc"]["roots"][0]["attributes"]["renderers"]
    lines, discs = columns(lines), columns(discs)
    views = [dict(parse_qsl(urlsplit(address).query)) for address in discs.address]
    discs["id"] = [int(view.get("node", view.get("community"))) for view in views]
    at = discs.set_index("x").id
    return discs, {frozenset(pair) for pair in zip(at[lines.x0], at[lines.x1], strict=True)}


@pytest.mark.parametrize("kind", ["communities", "continued", "overlap", "spectrum", "stats"])
def test_every_kind_of_link_in_a_released_result_leads_somewhere(released, kind, monkeypatch):
    monkeypatch.chdir(released)
    with exploring(kind) as explorer:
        waiting, seen = [f"./?token={explorer.token}", f"./?token={explorer.token}&search=7"], set()
        while waiting:
            link = urlsplit(waiting.pop())
            view = dict(parse_qsl(link.query))
            shape = link.path, view.get("scale"), view.get("show"), *sorted(view)
            if link.scheme == "data" or not link.path or shape in seen or len(view) > 4:
                continue
            seen.add(shape)
            assert view.pop("token") == explorer.token
            if link.path == "./figure":
                assert len(drawn(explorer.figure(**view))[0])
            elif link.path == "./":
                waiting += explorer.page(**view).links
            else:
                assert explorer.get(link.path[2:], **view)
        assert {"./", "./members.csv"} < {shape[0] for shape in seen}
        assert len(downloaded(explorer)) == 108


def test_the_map_has_the_communities_and_their_strongest_ties(nested):
    communities = frame(nested.result, "communities").query("scale == 2")
    ties = frame(nested.result, "community_edges").query("scale == 2 and from_community != to_community")
    discs, lines = drawn(nested.figure(scale=2))
    assert dict(zip(discs.id, discs["size"], strict=True)) == dict(communities[["community", "size"]].values)
    pairs = [
        frozenset(pair) for pair in ties.sort_values("weight")[["from_community", "to_community"]].values
    ]
    assert set(pairs[-5:]) <= lines <= set(pairs)


def test_a_community_leads_down_to_its_parts_and_up_to_its_parent(nested):
    parts = frame(nested.result, "communities").query("parent == 1").community
    assert sorted(drawn(nested.figure(scale=1, community=1))[0].id) == sorted(parts)
    for part in parts:
        assert ("2", str(part)) in nested.page(scale=1, community=1).views("scale", "community")
        assert nested.page(scale=2, community=part).views("scale", "community")[0] == ("1", "1")


def test_neighbours_come_heaviest_first(nested):
    ties = frame(nested.result, "community_edges").query("scale == 2 and from_community != to_community")
    ties = ties[(ties.from_community == 4) | (ties.to_community == 4)]
    weights = ties.set_index(ties.from_community + ties.to_community - 4).weight.sort_index()
    expected = weights.sort_values(ascending=False, kind="stable")
    assert list(drawn(nested.figure(scale=2, community=4, show="neighbours"))[0].id) == [4, *expected.index]
    share = expected.iloc[0] / expected.sum()
    assert f"weight {expected.iloc[0]:g} · {share:.0%}" in nested.page(scale=2, community=4).text


@pytest.mark.parametrize("sort", ["node", "-degree", "label", "-label", "participation"])
def test_pages_and_downloads_are_sorted_across_files(nested, sort, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_ROWS", 10)
    members = frame(nested.result, "nodes").query("scale_1 == 2")
    expected = members.sort_values(sort.lstrip("-"), ascending=sort[0] != "-", kind="stable")
    view = {"scale": 1, "community": 2, "sort": sort}
    paged = [int(row[0]) for page in (1, 2, 3, 4) for row in nested.page(**view, page=page).tables[-1]]
    assert paged == list(expected.node)
    pd.testing.assert_frame_equal(
        downloaded(nested, **view), expected.reset_index(drop=True), check_dtype=False
    )
    nested.page(**view, page=5, status=404)


def test_a_long_download_is_whole(nested, monkeypatch):
    monkeypatch.setattr(listing, "MOST_SORTED", 10)
    members = frame(nested.result, "nodes").query("scale_1 == 0")
    assert list(downloaded(nested, scale=1, community=0).node) == list(members.node)


@pytest.mark.parametrize("query", ["ada é", "ÖB", "a b1", "7", "10", "Ada a42", "3Ada", ".*", "(", "\0"])
def test_search_finds_ids_and_parts_of_labels_in_any_case(nested, query, monkeypatch):
    monkeypatch.setattr(search, "RUN", 3)
    nodes = frame(nested.result, "nodes")
    by_id = nodes.node.astype(str) == query
    expected = nodes[by_id | nodes.label.str.lower().str.contains(query.lower(), regex=False)]
    found = [int(node) for (node,) in nested.page(search=query).views("node")]
    assert sorted(found) == sorted(expected.node)
    assert found[: by_id.sum()] == list(nodes.node[by_id])


def test_a_search_that_is_cut_short_says_so_and_keeps_a_whole_name(nested, monkeypatch):
    monkeypatch.setattr(search, "MOST_LISTED", 4)
    page = nested.page(search="Ada Ö1")
    assert page.views("node")[0] == ("1",)
    assert "Many nodes match" in page.text


def test_a_node_has_its_community_at_each_scale(nested):
    node = frame(nested.result, "nodes").set_index("node").loc[41]
    page = nested.page(node=41)
    assert node.label in page.text
    assert page.views("scale", "community")[1:] == [("1", str(node.scale_1)), ("2", str(node.scale_2))]
    discs, _ = drawn(nested.figure(node=41))
    assert list(discs.id[discs.marked]) == [41]


def test_the_inner_graph_has_the_edges_of_the_input(nested, released):
    members = set(frame(nested.result, "nodes").query("scale_2 == 3").node)
    pairs = map(frozenset, pd.read_parquet(released / "edges.parquet")[["source", "target"]].values)
    discs, lines = drawn(nested.figure(scale=2, community=3))
    assert set(discs.id) == members
    assert lines == {pair for pair in pairs if pair <= members}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("deleted", "no longer at"),
        ("other", "it was computed from"),
        ("grown", "too large"),
        ("url", "not a file"),
    ],
)
def test_an_input_that_cannot_be_used_is_explained(released, tmp_path, monkeypatch, change, message):
    path, rows = tmp_path / "edges.parquet", pd.read_parquet(released / "edges.parquet")
    monkeypatch.setattr(edges, "MOST_EDGES", len(rows))
    if change in ("other", "grown"):
        (rows[5:] if change == "other" else pd.concat([rows, rows])).to_parquet(path)
    where = {"input_path": f"file://{released}/edges.parquet" if change == "url" else str(path)}
    with exploring(
        rewrite(mg.read_result(released / "communities"), tmp_path / "out", 1000, where)
    ) as explorer:
        assert message in explorer.figure(status=400, community=0, show="inside")["message"]
        assert message in explorer.page(community=0, show="inside").text
        assert drawn(explorer.figure(community=0))[0].marked[0]  # its neighbours stand in


def test_overlapping_members_have_their_shares(released, tmp_path):
    result = mg.read_result(released / "overlap")
    shares = frame(result, "memberships").drop_duplicates("node").assign(share=1.0)
    second = shares[::5].assign(community=lambda rows: (rows.community + 1) % 9, share=0.25)
    shares.loc[second.index, "share"] = 0.75
    shares = pd.concat([shares, second]).sample(frac=1, random_state=0)
    table = pa.Table.from_pandas(shares, preserve_index=False)
    with exploring(rewrite(result, tmp_path / "out", 25, memberships=table)) as explorer:
        got = downloaded(explorer, community=2)
        assert sorted(got[["node", "share"]].values.tolist()) == sorted(
            shares.query("community == 2")[["node", "share"]].values.tolist()
        )
        assert got.share.is_monotonic_decreasing
        text = explorer.page(node=second.node.iloc[0]).text
        assert "75% share" in text
        assert "25% share" in text


def test_a_coarser_scale_of_overlap_has_all_its_members(tmp_path):
    edges = mg.generate("hierarchical", seed=1, degrees=(2, 5, 11)).edges
    bridge = pa.table([[256] * 32, [*range(16), *range(240, 256)]], schema=edges.schema)
    result = mg.overlap(pa.concat_tables([edges, bridge]), out=tmp_path / "out")
    shares = frame(result, "coarser_memberships").query("scale == 1")
    shared = shares[shares.share < 1].iloc[0].astype(int)
    with exploring(tmp_path / "out") as explorer:
        members = downloaded(explorer, scale=1, community=shared.community)
        assert sorted(members.node) == sorted(shares.node[shares.community == shared.community])
        assert explorer.page(node=shared.node).text.count("% share") >= 4


@pytest.mark.parametrize("day", [int, lambda number: datetime(2026, 1, 1 + number)])
def test_the_inner_graph_of_a_timeline_is_that_of_its_last_window(tmp_path, day):
    rows = [(a, b, day(at)) for at, size in enumerate([6, 4]) for a in range(size) for b in range(a)]
    pd.DataFrame(rows, columns=["source", "target", "at"]).to_parquet(tmp_path / "log.parquet")
    mg.track(tmp_path / "log.parquet", out=tmp_path / "out", time="at", every=1 if day is int else "1d")
    with exploring(tmp_path / "out") as explorer:
        assert drawn(explorer.figure(node=1))[1] == {frozenset((a, b)) for a in range(4) for b in range(a)}


def test_the_same_id_on_two_sides_is_two_nodes(tmp_path):
    rows = [(a, (b + 4) % 8) for a in range(8) for b in range(8) if a // 4 == b // 4]
    pd.DataFrame(rows, columns=["source", "target"]).to_parquet(tmp_path / "edges.parquet")
    result = mg.communities(
        tmp_path / "edges.parquet", out=tmp_path / "out", bipartite=True, method="multilevel"
    )
    nodes = frame(result, "nodes").query("node == 1").set_index("side").community
    with exploring(tmp_path / "out") as explorer:
        assert sorted(explorer.page(search=1).views("node", "side")) == [("1", "0"), ("1", "1")]
        for side in (0, 1):
            assert explorer.page(node=1, side=side).views("community")[0] == (str(nodes[side]),)
        assert len(drawn(explorer.figure(node=1, side=1))[1]) == 16


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    [
        (pa.binary(2), lambda n: bytes([255, n]), "ff07"),
        (pa.uint64(), lambda n: 2**63 + n, str(2**63 + 7)),
        (pa.float64(), float, "7.0"),
        (pa.decimal128(9, 0), int, "7"),
        (pa.large_string(), lambda n: f" {n:03} ", " 007 "),
    ],
)
def test_ids_of_any_type_have_a_page(released, tmp_path, kind, value, text):
    result = mg.read_result(released / "stats")
    nodes = result.arrow("nodes").set_column(0, "node", pa.array(map(value, range(108)), kind))
    with exploring(rewrite(result, tmp_path / "out", 50, nodes=nodes)) as explorer:
        assert explorer.page(search=text).views("node") == [(text,)]
        assert text.strip() in explorer.page(node=text).text
        assert text.removesuffix(".0") in explorer.get("members.csv").decode()
        explorer.page(node="-1", status=404)


def test_profiles_name_communities(released, tmp_path):
    rows = [
        (2, 0, "city", "Oslo", 3, 2.0),
        (2, 0, "field", "<b>optics", 11, 8.5),
        (1, 0, "city", "Rome", 20, 3.0),
    ]
    profiles = pd.DataFrame(rows, columns=["scale", "community", "attribute", "value", "nodes", "lift"])
    result = mg.read_result(released / "communities")
    communities = result.arrow("communities").append_column("density", [[0.625] * 12])
    out = rewrite(result, tmp_path / "out", 1000, profiles=pa.table(profiles), communities=communities)
    with exploring(out) as explorer:
        assert drawn(explorer.figure(scale=2))[0].set_index("id").name[0] == "<b>optics"
        page = explorer.page(scale=2, community=0)
        assert page.tables[0] == [["field", "<b>optics", "11", "", "8.5×"], ["city", "Oslo", "3", "", "2×"]]
        assert "0.625 density" in page.text


def test_a_timeline_gives_paths_and_histories(released, tmp_path):
    result = mg.read_result(released / "communities")
    last = frame(result, "nodes")[["node", "community"]]
    mover = int(last.query("community == 0").node.iloc[0])
    first = pd.concat([last[last.node != mover], pd.DataFrame({"node": [mover, 500], "community": 40})])
    timeline = pd.concat(
        rows.assign(window=at, start=datetime(2020 + at, 1, 1), end=datetime(2021 + at, 1, 1))
        for at, rows in enumerate([first, last])
    )
    changes = {"window": [1, 1], "scale": [2, 2], "previous": [0, 40], "community": [0, 0]}
    changes |= {"event": ["continued", "merged"], "shared": [11, 1], "joined": [1, 11], "left": [0, 0]}
    tables = {"timeline": pa.Table.from_pandas(timeline, preserve_index=False), "changes": pa.table(changes)}
    with exploring(rewrite(result, tmp_path / "out", 40, {"command": "track"}, **tables)) as explorer:
        path = explorer.page(node=mover).tables[0]
        assert path[0] == ["0", "2020-01-01", "2021-01-01", "#40", ""]
        assert (path[1][3][-2:], path[1][4]) == ("#0", "moved")
        history = explorer.page(community=0).tables[0]
        assert [row[3] for row in history] == ["11", "12"]
        assert "merged from #40 (1 node)" in history[1][5]
        assert "merged into #0" in explorer.page(community=40, window=0).text
        assert list(downloaded(explorer, community=40, window=0).node) == [mover, 500]
        assert "last seen in window 0" in explorer.page(search=500).text
        assert "not in the last window" in explorer.page(node=500).text


def test_ids_stay_text_on_pages(awkward):
    for node in awkward.ids:
        for page in (awkward.page(), awkward.page(search=node), awkward.page(node=node)):
            assert node in page.text
            assert (page.tags.count("script"), page.tags.count("img")) == (1, 0)
        assert awkward.page(search=node).views("node") == [(node,)]


def test_no_cell_of_a_download_is_a_formula(awkward):
    cells = [row[0] for row in csv.reader(io.StringIO(awkward.get("members.csv").decode("utf-8-sig")))]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    assert set(awkward.ids) < {cell.removeprefix("'") for cell in cells}


@pytest.mark.parametrize(
    ("view", "status"),
    [
        ({"scale": 9}, 404),
        ({"scale": "x"}, 400),
        ({"community": 99}, 404),
        ({"community": 10**30}, 400),
        ({"community": 0, "show": "parts"}, 404),
        ({"community": 0, "window": 0}, 404),
        ({"sheet": 2}, 404),
        ({"node": "<b>"}, 404),
    ],
)
def test_a_wrong_address_is_explained(nested, view, status):
    assert "Nothing to show" in nested.page(status=status, **view).text
    if "window" not in view:
        assert nested.figure(status=status, **view)["message"]


def test_a_result_that_is_replaced_meanwhile_is_not_mixed_in(released, tmp_path):
    out = shutil.copytree(released / "communities", tmp_path / "out")
    with exploring(out) as explorer:
        explorer.page()
        mg.read_result(released / "continued").write(out, overwrite=True)
        assert "replaced" in explorer.page(status=400, community=0).text


@pytest.mark.parametrize(
    ("count", "tied"), [(1, 0), (2, 1), (3, 0), (12, 1), (80, 0), (80, 0.03), (150, 0.1)]
)
def test_no_disc_covers_another(count, tied):
    random = np.random.default_rng(count)
    weight = np.triu(random.exponential(size=(count, count)) * (random.random((count, count)) < tied), 1)
    radius = layout.radii(1 + random.pareto(1.5, count), 0.55)
    centre = layout.positions(weight + weight.T, radius, 0.07)
    clearance = np.linalg.norm(centre[:, None] - centre, axis=2) - radius[:, None] - radius
    assert np.isfinite(centre).all()
    assert (clearance[np.triu_indices(count, 1)] > 0).all()
