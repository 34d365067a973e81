"""Communities through time: a column for each window, and bands for the nodes that pass between them."""

from collections import Counter
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from mesograph.distributed_algos.graph.ids import comparable
from mesograph.io.report.style import INK, PALETTE, SMALL, frame, number
from mesograph.io.results.tables import Tables

MOST_DRAWN = 24
MOST_TICKS = 12
MANY = 30  # windows: pale bands between so many bars would look like stripes
GAP = 0.005  # between two communities, as a share of the tallest column
NAMED = 0.03  # a bar has its id on it from this share of the tallest column
ENDS = ("previous", "community")
THINNEST = 0.001  # band, likewise
EVENTS = {"born": "joined", "merged": "shared", "split": "shared"}  # each with the column that sizes it


class Flows(NamedTuple):
    sizes: dict[int, dict[int, int]]  # for each window that has edges, the drawn communities' nodes
    rows: list[dict[str, Any]]  # the nodes `shared` by a `community` of a `window` and a `previous` one
    order: list[int]  # from bottom to top


def flows(result: Tables, count: int = MOST_DRAWN) -> Flows:
    """The communities that have most nodes, over all windows."""
    sizes: dict[int, pa.Table] = {}
    for part in result.batches("timeline", ["window", "community"]):
        window, counted = part["window"][0].as_py(), part.group_by("community").aggregate([([], "count_all")])
        if window in sizes:
            both = pa.concat_tables([sizes[window], counted]).group_by("community")
            counted = both.aggregate([("count_all", "sum")]).rename_columns(counted.column_names)
        sizes[window] = counted
    weight: Counter[int] = Counter()
    for table in sizes.values():
        largest = table.sort_by([("count_all", "descending"), ("community", "ascending")])[:count].to_pylist()
        for row in largest:
            weight[row["community"]] += row["count_all"]
    drawn = [community for community, _ in weight.most_common(count)]
    among = {
        window: {
            row["community"]: row["count_all"]
            for row in table.filter(pc.field("community").isin(drawn)).to_pylist()
        }
        for window, table in sizes.items()
    }
    rows = _passing(result, drawn)
    return Flows(among, rows, _order(drawn, rows))


def _passing(result: Tables, drawn: list[int]) -> list[dict[str, Any]]:
    """How many nodes go from each of these communities to each. Two windows are in memory at a time."""
    rows, before = [], None
    parts = (part for part in result.batches("timeline", where={"community": drawn}) if len(part))
    for window, run in groupby(parts, lambda part: part["window"][0].as_py()):
        table = pa.concat_tables(run).drop_columns(["window", "start", "end"])
        table = table.set_column(0, "node", comparable(table["node"]))
        if before is not None:
            both = table.join(before, table.column_names[:-1], join_type="inner")
            counted = both.group_by(["previous", "community"]).aggregate([([], "count_all")])
            counted = counted.rename_columns({"count_all": "shared"}).sort_by(
                [(end, "ascending") for end in ENDS]
            )
            rows += [row | {"window": window} for row in counted.to_pylist()]
        before = table.rename_columns({"community": "previous"})
    return rows


def _order(drawn: list[int], rows: list[dict[str, Any]]) -> list[int]:
    """Communities that exchange most nodes lie side by side, so that few bands cross."""
    chains = {community: [community] for community in drawn}
    for row in sorted(rows, key=lambda row: -row["shared"]):
        one, other = chains[row["previous"]], chains[row["community"]]
        if one is not other:
            if 2 * one.index(row["previous"]) < len(one) - 1:
                one.reverse()
            one += other if 2 * other.index(row["community"]) < len(other) else other[::-1]
            chains.update(dict.fromkeys(other, one))
    return list(dict.fromkeys(member for community in drawn for member in chains[community]))


def largest_events(result: Tables, event: str, count: int) -> list[dict[str, Any]]:
    order = [(EVENTS[event], "descending"), ("window", "ascending")]
    parts = [part.sort_by(order)[:count] for part in result.batches("changes", where={"event": [event]})]
    return [
        row | {"nodes": row[EVENTS[event]]}
        for row in pa.concat_tables(parts).sort_by(order)[:count].to_pylist()
    ]


def alluvial(axes: Axes, found: Flows, windows: list[dict[str, Any]]) -> None:
    tallest = max(sum(sizes.values()) for sizes in found.sizes.values())
    colour = {community: PALETTE[at % len(PALETTE)] for at, community in enumerate(found.order)}
    half = 0.12
    bottoms: dict[tuple[int, int], float] = {}
    bars, named = [], set()
    for window, sizes in found.sizes.items():
        height = 0.0
        for community in (each for each in found.order if each in sizes):
            bottoms[window, community], size = height, sizes[community]
            bars.append((_band(window - half, window + half, height, height, size), colour[community]))
            if size >= NAMED * tallest and (community not in named or len(windows) <= MOST_TICKS):
                named.add(community)
                side = "center" if len(windows) <= MANY else "left"
                axes.text(
                    window, height + size / 2, str(community), ha=side, va="center", color=INK, size=SMALL - 1
                )
            height += size + GAP * tallest

    place = {community: at for at, community in enumerate(found.order)}
    before = {later: earlier for earlier, later in pairwise(found.sizes)}
    leaving, arriving, bands = dict(bottoms), dict(bottoms), []
    for row in sorted(found.rows, key=lambda row: (place[row["previous"]], place[row["community"]])):
        start, end = (before.get(row["window"], -1), row["previous"]), (row["window"], row["community"])
        shared = row["shared"]
        if start in bottoms and shared >= THINNEST * tallest:
            band = _band(start[0] + half, end[0] - half, leaving[start], arriving[end], shared)
            bands.append((band, colour[row["previous"]]))
            leaving[start] += shared
            arriving[end] += shared
    for shapes, alpha in (bands, 0.55 if len(windows) <= MANY else 0.9), (bars, 1.0):
        faces = [face for _, face in shapes]
        axes.add_collection(
            PolyCollection([shape for shape, _ in shapes], facecolors=faces, alpha=alpha, lw=0)
        )
    axes.autoscale_view()
    axes.set(xlim=(-0.5, len(windows) - 0.5), ylim=(0, None))
    ticks = windows[:: -(-len(windows) // MOST_TICKS)]
    axes.set_xticks(
        [each["window"] for each in ticks], [str(each["start"])[:16].replace("T", "\n") for each in ticks]
    )
    axes.yaxis.set_major_formatter(lambda value, _: number(value))
    frame(axes, "start of the window", "nodes")


def _band(left: float, right: float, start: float, end: float, height: float) -> Any:
    along = np.linspace(0, 1, 2 if start == end else 10)
    lower = np.column_stack(
        [left + (right - left) * along, start + (end - start) * along**2 * (3 - 2 * along)]
    )
    return np.concatenate([lower, lower[::-1] + np.array([0, height])])
