"""One self-contained HTML page about a result. It has no script, and loads nothing."""

import warnings
from base64 import b64encode
from collections import Counter
from functools import partial
from importlib.resources import files
from io import BytesIO
from typing import Any

import jinja2
import matplotlib
import pyarrow.compute as pc

from mesograph.errors import RunError
from mesograph.io import storage
from mesograph.io.report.alluvial import EVENTS, largest_events
from mesograph.io.report.plots import TITLES, Plots
from mesograph.io.report.style import number, shorten
from mesograph.io.results.aggregates import best_members, count_values
from mesograph.io.results.naming import marks
from mesograph.io.results.tables import Tables

LISTED = 12
ZOOMED_COMMUNITIES = 60


def write_report(result: Tables, url: str) -> None:
    page = render(result)
    with storage.reaching(url, "write", RunError):
        storage.write_text(url, page)


def render(result: Tables) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"number": number, "name": partial(shorten, most=60), "redact": storage.redact}
    template = environment.from_string(files(__package__).joinpath("report.html.jinja").read_text("utf-8"))
    plots = Plots(result)
    return template.render(
        summary=result.summary,
        figures=plots.names,
        titles=TITLES,
        best_members=best_members,
        image=partial(_image, plots),
        **(_communities(plots) if "communities" in result.tables else {}),
    )


def _image(plots: Plots, name: str, **options: Any) -> str:
    """A figure as a data URL. Its text stays text, so the browser's fonts serve for any script."""
    buffer = BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": name}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        plots(name, **options).savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{b64encode(buffer.getvalue()).decode()}"


def _communities(plots: Plots) -> dict[str, Any]:
    aggregates, result = plots.aggregates, plots.result
    scales = range(1, len(result.summary["scales"]) + 1)
    finest = aggregates.layouts[scales[-1]]
    first = finest.start.argsort()[:ZOOMED_COMMUNITIES]
    drawn = result.summary["recommended_scale"], plots.drawn_scale
    overlapping = aggregates.best_nodes("memberships", LISTED) if "memberships" in result.tables else None
    largest = {scale: aggregates.largest(scale, LISTED).to_pylist() for scale in scales}
    return {
        "largest": largest,
        "marks": {scale: marks(aggregates, scale, rows) for scale, rows in largest.items()},
        "typical": {scale: _typical_size(aggregates.size_counts(scale)) for scale in scales},
        "bridges": aggregates.bridges(LISTED).to_pylist(),
        "overlapping": overlapping.filter(pc.field("memberships") > 1).to_pylist() if overlapping else [],
        "events": _events(plots),
        "largest_events": {event: largest_events(result, event, LISTED // 2) for event in EVENTS}
        if "timeline" in result.tables
        else {},
        "few_communities": plots.few_communities,
        "drawn": {scale: len(plots.drawn(scale).size) for scale in drawn},
        "placed": len(finest.size),
        "zoomed": int(finest.size[first].sum()) if len(finest.size) > 3 * ZOOMED_COMMUNITIES else None,
    }


def _events(plots: Plots) -> list[tuple[str, int]]:
    if "previous" not in plots.result.summary:
        return []
    scale = plots.result.summary["recommended_scale"]
    return count_values(plots.aggregates.rows("changes", scale, ["event"])).most_common()


def _typical_size(counts: Counter[int]) -> int:
    """The size of the median node's community, which a host of tiny components does not drag down."""
    left = sum(size * count for size, count in counts.items()) / 2
    return next(size for size in sorted(counts) if (left := left - size * counts[size]) <= 0)
