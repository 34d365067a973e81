"""Communities in big graphs, at every scale, on Dask."""

from mesograph.errors import InputError, MesographError, RunError
lazy from mesograph.api import (
    communities,
    export,
    generate,
    line_graph,
    overlap,
    read_graph,
    score,
    spectrum,
    stats,
    track,
)
lazy from mesograph.io.graph import Graph
lazy from mesograph.io.result import Result, read_result
lazy from mesograph.jobs.tools.compare import compare

__version__ = "0.2.0"
__all__ = [
    "Graph",
    "InputError",
    "MesographError",
    "Result",
    "RunError",
    "communities",
    "compare",
    "export",
    "generate",
    "line_graph",
    "overlap",
    "read_graph",
    "read_result",
    "score",
    "spectrum",
    "stats",
    "track",
]
