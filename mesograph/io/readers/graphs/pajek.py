"""Pajek's networks. NetworkX's reader takes a list of neighbours for one weighted edge."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.arrays import Counts, Floats
from mesograph.distributed_algos.arrow import as_numpy
from mesograph.io.readers.checks import NUMBER, spelt
from mesograph.io.readers.files import File
from mesograph.io.readers.graphs.lists import lines_of, words_of
from mesograph.io.readers.graphs.parsing import declared_nodes, places
from mesograph.io.readers.network import Network, named, weighing
from mesograph.options import InputOptions

SECTION = re.compile(r"(?m)^[ \t]*\*(\w+)(.*)")
EDGE_SECTIONS = ("edges", "arcs", "edgeslist", "arcslist", "matrix")
VERTEX = r'^(?P<number>\d+)(?:\s+(?:"(?P<quoted>(?:\\"|[^"])*)"|(?P<bare>\S+)))?'


def parse(file: File, options: InputOptions) -> Network:
    """Vertices are known by their labels where each has its own, and otherwise by their numbers."""
    text = file.text(options.encoding)
    _, *pieces = SECTION.split(text)
    sections = list(zip(map(str.lower, pieces[::3]), pieces[1::3], pieces[2::3], strict=True))
    kinds = [kind for kind, _, _ in sections]
    if kinds.count("network") > 1 or "vertices" not in kinds:
        raise ValueError("it must hold one network, with a line `*Vertices N`.")
    _, counts, vertices = sections[kinds.index("vertices")]
    count, *first_mode = map(int, counts.split()[:2])
    nodes, node_values = declared_nodes(count, len(text)), _labels(vertices, count)
    if first_mode:
        node_values["bipartite"] = (nodes > first_mode[0]).astype(np.int8)
    found = [(np.empty((2, 0), np.int64), np.empty(0), np.empty(0, bool))]
    for kind, _, body in sections:
        if kind in EDGE_SECTIONS:
            ends, weights, arcs = _edges(kind, lines_of(body, "%|$"), count, *first_mode)
            found.append((ends, weights, np.full(len(weights), arcs)))
        elif kind not in (
            "network",
            "vertices",
            "partition",
            "vector",
            "permutation",
            "cluster",
            "description",
        ):
            raise ValueError(f"`*{kind}` is no section that is known.")
    ends, weights, directed = (np.concatenate(each, axis=-1) for each in zip(*found, strict=True))
    values = weighing(weights if (weights != 1).any() else None)
    return named(Network(nodes, ends[0], ends[1], directed, values, node_values), "label")


def _labels(body: str, count: int) -> dict[str, object]:
    rows = pc.extract_regex(lines_of(body, "%|$"), VERTEX)
    if rows.null_count:
        raise ValueError("each line under `*Vertices` must start with a number.")
    labels = np.full(count if len(rows) else 0, None)
    numbers = as_numpy(rows.field("number").cast(pa.float64()))
    labels[places(numbers, count)] = np.add(*(rows.field(at).to_numpy(zero_copy_only=False) for at in (1, 2)))
    return {"label": labels.tolist()} if len(rows) else {}


def _edges(kind: str, lines: pa.Array, count: int, first_mode: int = 0) -> tuple[Counts, Floats, bool]:
    """Their two ends, their weights, and whether they are arcs."""
    words, arcs = words_of(lines), kind.startswith("arcs")
    if kind == "matrix":
        matrix = words.numbers(words.place >= 0).reshape(first_mode or count, count - first_mode)
        symmetric = not first_mode and np.array_equal(matrix, matrix.T)
        rows, columns = np.nonzero(np.tril(matrix) if symmetric else matrix)
        return np.array([rows, columns + first_mode]), matrix[rows, columns], not (symmetric or first_mode)
    if kind.endswith("list"):
        numbers, listed = abs(words.numbers(words.place >= 0)), words.place > 0
        ends = np.array([numbers[words.first_of_line()][listed], numbers[listed]])
        return places(ends, count), np.ones(listed.sum()), arcs
    if (words.place == 1).sum() < len(lines):
        raise ValueError(f"each line under `*{kind.title()}` must name two vertices.")
    # A word or a `[time]` in third place starts what is drawn, and anything else must be the weight.
    weighted = (words.place == 2) & (spelt(words.text, NUMBER) | ~spelt(words.text, r"[A-Za-z\[].*"))
    weights = np.ones(len(lines))
    weights[words.line[weighted]] = words.numbers(weighted)
    return places(words.numbers(words.place < 2).reshape(-1, 2).T, count), weights, arcs
