"""From the edges that users have to a `Graph`."""

import hashlib
import json
import os
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from mesograph.distributed_algos.graph.building import MergeRules
from mesograph.distributed_algos.graph.components import components
from mesograph.distributed_algos.graph.ids import is_hashed, types_to_try
from mesograph.engine.runner import Held, Runner, hold
from mesograph.errors import InputError
from mesograph.io.graph import Graph, with_labels
from mesograph.io.readers.checks import check_batch
from mesograph.io.readers.columns import EdgeColumns, NodeColumns
from mesograph.io.readers.describe import summarise
from mesograph.io.readers.files import find_files
from mesograph.io.readers.formats import PARQUET, TEXT, format_of, open_table
from mesograph.io.readers.ingest import NoEdges, read_blocks
from mesograph.io.readers.source import Part, Reading, Source
from mesograph.io.readers.window import Window, window_of
from mesograph.io.storage import redact
lazy from mesograph.io.readers.graph_files import open_graph_file
lazy from mesograph.io.readers.objects import open_object

FEW_ROWS = 1 << 23  # too few to be worth sampling for a window's share
LARGEST_TOTAL_WEIGHT = 1e150  # products of two strengths must stay finite


class InputSize(NamedTuple):
    rows: int  # estimated for text, and for a window
    weighted: bool
    text_ids: bool
    directed: bool


def read_edges(edges: Any, options: Reading, runner: Runner) -> Graph:
    """Read a path, a URL or an object in memory. A `Graph` is handed back as it is."""
    if isinstance(edges, Graph):
        return edges
    with runner.stage("read"):
        source = _open(edges, options, runner)
        listed = [*_listed_nodes(options, runner), *source.nodes]
        sides = 2 if options.bipartite or source.bipartite else 1
        largest = options.duplicates == "max"
        rules = MergeRules(_is_directed(source, options), sides, largest, options.unweighted)
        try:
            built = read_blocks(
                [*source.parts, *listed], types_to_try(source.id_types), rules, window_of(options), runner
            )
        except NoEdges:
            raise _no_edges(source, options) from None
        if not built.edges:
            raise InputError(
                f"{source.name} has no edges: all {built.rows:,} rows weigh 0 in "
                f"`{source.labels['weight']}`. Name another column with --weight, or give --unweighted."
            )
        if not 1 / LARGEST_TOTAL_WEIGHT < built.total_weight < LARGEST_TOTAL_WEIGHT:
            raise InputError(
                f"{source.name}: the weights sum to {built.total_weight:.3g}, which is too "
                f"{'large' if built.total_weight > 1 else 'small'} to compute with. Scale them nearer to 1."
            )
        component = components(built.structure.blocks, built.structure.nodes, runner)
        names = built.names
        if labelled := [part for part in listed if "label" in part.labels]:
            names = with_labels(names, runner.map(_labels, labelled), runner)
        summary = summarise(source, options, rules, built, int(component.max()) + 1)
    return Graph(built.structure, names, component, summary)


def fingerprint(edges: Any, options: Reading) -> str | None:
    """Changes when the input's files do. None for an object, or storage that does not mark versions."""
    if not isinstance(edges, str | os.PathLike):
        return None
    files = [*find_files(edges), *(find_files(options.nodes) if options.nodes else ())]
    if not all(file.version for file in files):
        return None
    marks = [(redact(file.url), redact(file.path), file.size, file.version) for file in files]
    return hashlib.sha256(json.dumps(marks).encode()).hexdigest()


def input_size(edges: Any, options: Reading) -> InputSize | None:
    """From Parquet's footers or the size of text, which also checks the columns. None for other inputs."""
    if not isinstance(edges, str | os.PathLike) or format_of(find_files(edges)) not in (PARQUET, TEXT):
        return None
    source = _open(edges, options, Runner(threads=8))
    rows, window = sum(part.rows for part in source.parts), window_of(options)
    return InputSize(
        rows=rows if window is None or rows < FEW_ROWS else int(rows * _share_inside(source.parts, window)),
        weighted="weight" in source.labels,
        text_ids=any(map(is_hashed, source.id_types)),
        directed=_is_directed(source, options),
    )


def _share_inside(parts: list[Part], window: Window) -> float:
    """Judged from the first rows of a few parts."""
    starts = [(part, batch) for part in parts[:: len(parts) // 4 + 1] for batch in islice(part.read(), 1)]
    inside = sum(len(check_batch(batch, part, 0, window).ends[0]) for part, batch in starts)
    return inside / max(sum(batch.num_rows for _, batch in starts), 1)


def _open(edges: Any, options: Reading, runner: Runner) -> Source:
    window = window_of(options)
    if not isinstance(edges, str | os.PathLike):
        return open_object(edges, options, runner)
    files = find_files(edges)
    if (found := format_of(files)) in (PARQUET, TEXT):
        name = redact(os.fspath(edges))
        return open_table(
            files, found, name, EdgeColumns(options), runner, options.encoding, options.header, window
        )
    return open_graph_file(files[0], found, options, runner)


def _listed_nodes(options: Reading, runner: Runner) -> list[Part]:
    if options.nodes is None:
        return []
    files, name = find_files(options.nodes), redact(options.nodes)
    return open_table(files, format_of(files), name, NodeColumns(), runner, options.encoding).parts


def _is_directed(source: Source, options: Reading) -> bool:
    return bool(source.directed if options.directed is None else options.directed)


def _no_edges(source: Source, options: Reading) -> InputError:
    if window_of(options) is None:
        return InputError(
            f"{source.name} has no edges: it holds 0 rows of data. Check that it is the right input."
        )
    return InputError(
        f"{source.name} has no edges in the window: 0 rows have `{options.time}` between --since and "
        "--until. Widen the window."
    )


def _labels(part: Part) -> Held[list[pa.Table]]:
    return hold(list(part.read()))
