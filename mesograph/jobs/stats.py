"""The `stats` job: degrees, components, the size of the line graph, and what each job would need."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mesograph.distributed_algos.arrow import as_table
from mesograph.distributed_algos.graph.components import in_tiny_component
from mesograph.distributed_algos.graph.degrees import assortativity, degree_counts, degrees, line_graph_size
from mesograph.engine.runner import Runner
from mesograph.io.graph import Graph, node_table
from mesograph.jobs import memory
from mesograph.jobs.tables.outcome import Outcome
from mesograph.options import StatsOptions


def run(graph: Graph, options: StatsOptions, runner: Runner) -> Outcome:
    structure = graph.structure
    with runner.stage("stats"):
        known = degrees(structure, runner)
        columns = (
            known._asdict() if structure.directed else {"degree": known.degree, "strength": known.strength}
        )
        line_graph = line_graph_size(structure, runner)
        size = memory.size_of(graph, known.degree)
        sizes = np.bincount(graph.component)
        summary = {
            **{name: _spread(values) for name, values in columns.items()},
            "assortativity": assortativity(structure, known, runner),
            "isolated_nodes": int((known.degree == 0).sum()),
            "components": len(sizes),
            "largest_component": int(sizes[0]),
            "nodes_in_tiny_components": int(in_tiny_component(graph.component).sum()),
            "line_graph": line_graph._asdict(),
            "memory": {job: memory.estimate(job, size, runner.threads).peak for job in memory.JOBS},
        }
        nodes = node_table(graph, {**columns, "component": graph.component}, runner)
    return Outcome({"nodes": nodes}, summary)


def degree_table(graph: Graph, runner: Runner) -> pa.Table:
    """How many nodes have each degree that occurs."""
    degree, nodes = degree_counts(graph.structure, runner)
    return as_table({"degree": degree, "nodes": nodes})


def _spread(values: NDArray[Any]) -> dict[str, float]:
    median, top = np.quantile(values, [0.5, 0.99]).tolist()
    extremes = {"min": values.min().item(), "max": values.max().item()}
    return {
        **extremes,
        "mean": float(values.mean()),
        "std": float(values.std()),
        "median": median,
        "p99": top,
    }
