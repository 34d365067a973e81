"""From the edges that users have to a `Graph`."""

import hashlib
import json
import os
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mesograph.distributed_algos.graph.blocks import Rows
from mesograph.distributed_algos.graph.building import Ingested, MergeRules
from mesograph.distributed_algos.graph.components import components
from mesograph.distributed_algos.graph.ids import is_hashed, types_to_try
from mesograph.engine.runner import Held, Runner
from mesograph.errors import EmptyGraphError, InputError
from mesograph.io.graph import Graph
from mesograph.io.readers.checks import check_batch
from mesograph.io.readers.columns import EdgeColumns, NodeColumns
from mesograph.io.readers.describe import summarise
from mesograph.io.readers.discovery import find_files
from mesograph.io.readers.formats import PARQUET, TEXT, format_of, open_files
from mesograph.io.readers.ingest import NoEdges, read_blocks
from mesograph.io.readers.nodes import own_node_parts, with_node_lists
from mesograph.io.readers.source import ENDS, CutInsideRow, Part, Source
from mesograph.io.readers.window import Window, window_of
from mesograph.io.storage import redact
from mesograph.options import InputOptions
lazy from mesograph.io.readers.objects import open_object
lazy from mesograph.io.readers.two_mode import on_side, project

FEW_ROWS = 1 << 23  # too few to be worth sampling for a window's share
LARGEST_TOTAL_WEIGHT = 1e150  # products of two strengths must stay finite


class InputSize(NamedTuple):
    rows: int  # estimated for text, and for a window
    weighted: bool
    text_ids: bool
    directed: bool


def read_edges(edges: Any, options: InputOptions, runner: Runner) -> Graph:
    """Read a path, a URL or an object in memory. A `Graph` is handed back as it is."""
    if isinstance(edges, Graph):
        return edges
    side = None if options.project is None else ENDS.index(options.project)
    with runner.stage("read"):
        source = open_edges(edges, options, runner)
        listed = None
        if options.nodes is not None:
            listed = open_files(options.nodes, NodeColumns(), InputOptions(encoding=options.encoding), runner)
        node_parts = [*(listed.unsplit or listed.parts if listed else ()), *own_node_parts(source, runner)]
        projection = None
        if side is None:
            built, rules = _build(source, node_parts, options, runner)
        else:
            table, rules = _build(
                source, [on_side(side, part) for part in node_parts], _two_mode(options), runner
            )
            built, projection = project(table, source, side, options.unweighted, runner)
            rules = rules._replace(sides=1)
            del table
        if not built.edges:
            raise EmptyGraphError(
                f"{source.name} has no edges: all {built.rows:,} rows weigh 0 in "
                f"`{source.labels['weight']}`. Name another column with --weight, or give --unweighted."
            )
        if not 1 / LARGEST_TOTAL_WEIGHT < built.total_weight < LARGEST_TOTAL_WEIGHT:
            raise InputError(
                f"{source.name}: the weights sum to {built.total_weight:.3g}, which is too "
                f"{'large' if built.total_weight > 1 else 'small'} to compute with. Scale them nearer to 1."
            )
        component = components(built.structure.blocks, built.structure.nodes, runner)
        summary = summarise(source, options, rules, built, int(component.max()) + 1, projection)
        graph = Graph(built.structure, built.names, component, summary)
        return with_node_lists(graph, source, listed, side, runner)


def _build(
    source: Source, nodes: list[Part], options: InputOptions, runner: Runner
) -> tuple[Ingested, MergeRules]:
    sides = 2 if options.bipartite or source.bipartite else 1
    rules = MergeRules(_is_directed(source, options), sides, options.duplicates == "max", options.unweighted)
    kinds = types_to_try([kind for _, kind in source.id_types])
    try:
        built = read_blocks([*source.parts, *nodes], kinds, rules, window_of(options), runner)
    except NoEdges:
        raise _no_edges(source, options) from None
    except CutInsideRow:
        return _build(source._replace(parts=list(source.unsplit)), nodes, options, runner)
    doubted = (
        rules.directed and source.unless_mirrored and options.directed is None and built.edges > built.loops
    )
    if doubted and all(runner.map(_is_mirrored, built.structure.blocks)):
        del built
        return _build(source, nodes, options.model_copy(update={"directed": False}), runner)
    return built, rules


def _is_mirrored(block: Held[Rows]) -> bool:
    rows = block.get()
    return np.array_equal(rows.weights, rows.reverse)


def _two_mode(options: InputOptions) -> InputOptions:
    """How the table of a projection is read: only who is in which group."""
    if options.project is None:
        return options
    return options.model_copy(update={"bipartite": True, "unweighted": True, "directed": False})


def fingerprint(edges: Any, options: InputOptions) -> str | None:
    """Changes when the input's files do. None for an object, or storage that does not mark versions."""
    if not isinstance(edges, str | os.PathLike):
        return None
    files = [*find_files(edges), *(find_files(options.nodes) if options.nodes else ())]
    if not all(file.version for file in files):
        return None
    marks = [(redact(file.url), redact(file.path), file.size, file.version, file.inode) for file in files]
    return hashlib.sha256(json.dumps(marks).encode()).hexdigest()


def input_size(edges: Any, options: InputOptions) -> InputSize | None:
    """From Parquet's footers or the size of text, which also checks the columns. None for other inputs."""
    if not isinstance(edges, str | os.PathLike) or format_of(find_files(edges), options) not in (
        PARQUET,
        TEXT,
    ):
        return None
    source = open_edges(edges, options, Runner(threads=8))
    rows, window = sum(part.rows for part in source.parts), window_of(options)
    return InputSize(
        rows=rows if window is None or rows < FEW_ROWS else int(rows * _share_inside(source.parts, window)),
        weighted="weight" in source.labels or options.project is not None,
        text_ids=any(is_hashed(kind) for _, kind in source.id_types),
        directed=_is_directed(source, _two_mode(options)),
    )


def _share_inside(parts: list[Part], window: Window) -> float:
    """Judged from the first rows of a few parts."""
    try:
        starts = [(part, batch) for part in parts[:: len(parts) // 4 + 1] for batch in islice(part.read(), 1)]
    except CutInsideRow:
        return 1.0
    inside = sum(len(check_batch(batch, part, 0, window, pa.string()).ends[0]) for part, batch in starts)
    return inside / max(sum(batch.num_rows for _, batch in starts), 1)


def open_edges(edges: Any, options: InputOptions, runner: Runner) -> Source:
    if isinstance(edges, Source):
        return edges
    window_of(options)  # refuses bad bounds before any work
    options = _two_mode(options)
    if isinstance(edges, str | os.PathLike):
        return open_files(edges, EdgeColumns(options), options, runner)
    return open_object(edges, options, runner)


def _is_directed(source: Source, options: InputOptions) -> bool:
    return bool(source.directed if options.directed is None else options.directed)


def _no_edges(source: Source, options: InputOptions) -> InputError:
    if window_of(options) is None:
        return InputError(
            f"{source.name} has no edges: it holds 0 rows of data. Check that it is the right input."
        )
    return InputError(
        f"{source.name} has no edges in the window: 0 rows have `{options.time}` between --since and "
        "--until. Widen the window."
    )
