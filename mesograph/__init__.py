"""Communities in big graphs, at every scale, on Dask."""

from mesograph.errors import InputError, MesographError, RunError
lazy from mesograph.io.graph import Graph
lazy from mesograph.io.result import Result, read_result
lazy from mesograph.jobs.api import communities, line_graph, overlap, read_graph, spectrum, stats
lazy from mesograph.jobs.compare import compare
lazy from mesograph.jobs.export import export
lazy from mesograph.jobs.generate import generate

__version__ = "0.1.0"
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
    "spectrum",
    "stats",
]
