"""Communities in big graphs, at every scale, on Dask."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mesograph.errors import InputError, MesographError, RunError

if TYPE_CHECKING:
    from mesograph.io.graph import Graph
    from mesograph.io.result import Result, read_result
    from mesograph.jobs.api import communities, line_graph, overlap, read_graph, spectrum, stats
    from mesograph.jobs.compare import compare
    from mesograph.jobs.export import export
    from mesograph.jobs.generate import generate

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

_MODULES = {
    "Graph": "io.graph",
    "Result": "io.result",
    "read_result": "io.result",
    "compare": "jobs.compare",
    "export": "jobs.export",
    "generate": "jobs.generate",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'mesograph' has no attribute {name!r}")
    return getattr(import_module(f"mesograph.{_MODULES.get(name, 'jobs.api')}"), name)


def __dir__() -> list[str]:
    return __all__
