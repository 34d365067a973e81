"""Files that hold a whole graph, which NumPy, SciPy or NetworkX parse in the driver."""

import codecs
import io
import re
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
lazy import networkx as nx
lazy import scipy.io
lazy import scipy.sparse

from mesograph.distributed_algos.arrays import Floats
from mesograph.distributed_algos.graph.dictionary import check_node_count
from mesograph.engine.runner import Runner
from mesograph.errors import InputError
from mesograph.io.readers.files import File
from mesograph.io.readers.formats import DIMACS, GML, MATRIX_MARKET
from mesograph.io.readers.objects import open_matrix, open_networkx
from mesograph.io.readers.source import Reading, Source
from mesograph.io.readers.text import text_file

PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def open_graph_file(file: File, found: str, options: Reading, runner: Runner) -> Source:
    if found == MATRIX_MARKET:
        return _open_matrix_market(file, options, runner)
    if found == DIMACS:
        return _open_dimacs(file, options, runner)
    try:
        graph, directed = _parse_gml(file, options.encoding) if found == GML else _parse_graphml(file)
    except (nx.NetworkXError, ParseError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise _malformed(file, found, error) from None
    if all(PLAIN_INTEGER.fullmatch(str(node)) for node in graph):
        graph = nx.relabel_nodes(graph, int)
    return open_networkx(graph, file.name, found, options, runner, directed)


def _malformed(file: File, found: str, error: Exception) -> InputError:
    if isinstance(error, InputError):
        return error
    return InputError(f"{file.name} is not valid {found}: {error}\nMend it, or save its edges as CSV.")


def _open_matrix_market(file: File, options: Reading, runner: Runner) -> Source:
    with file.open(file.compression()) as stream:
        content = re.sub(
            rb"(?i)\A(?:\xef\xbb\xbf)?\s*%+MatrixMarket", b"%%MatrixMarket", stream.read(), count=1
        )
    try:
        *_, field, symmetry = scipy.io.mminfo(io.BytesIO(content))
        matrix = scipy.sparse.coo_array(scipy.io.mmread(io.BytesIO(content), spmatrix=False))
    except (ValueError, OverflowError) as error:
        raise _malformed(file, MATRIX_MARKET, error) from None
    if symmetry == "symmetric" and not options.directed and not options.bipartite:
        matrix = scipy.sparse.tril(matrix)  # the rows of the file, without the mirror images that SciPy adds
    if field == "pattern":
        matrix.data = matrix.data != 0
    source = open_matrix(matrix, file.name, MATRIX_MARKET, options, runner, first=1)
    return source._replace(directed=symmetry == "general" and not options.bipartite)


def _open_dimacs(file: File, options: Reading, runner: Runner) -> Source:
    with file.open(file.compression()) as stream:
        content = b"\n" + stream.read().removeprefix(codecs.BOM_UTF8).replace(b"\r", b"\n")
    try:
        nodes, directed, rows = _parse_dimacs(content)
    except ValueError as error:
        raise _malformed(file, DIMACS, error) from None
    source, target = rows[:, :2].T.astype(np.int64) - 1
    weights = rows[:, 2] if rows.shape[1] > 2 else np.ones(len(rows), bool)
    matrix = scipy.sparse.coo_array((weights, (source, target)), (nodes, nodes))
    return open_matrix(matrix, file.name, DIMACS, options, runner, first=1)._replace(directed=directed)


def _parse_dimacs(content: bytes) -> tuple[int, bool, Floats]:
    """The count of nodes, whether the rows are arcs (`a`) or edges (`e`), and their numbers."""
    counts = re.findall(rb"\n[ \t]*p[ \t]+\w+[ \t]+(\d+)", content)
    marks = [mark for mark in (b"a", b"e") if re.search(rb"\n[ \t]*%b\b" % mark, content)]
    if len(counts) != 1 or len(marks) != 1:
        raise ValueError("it must have one `p` line, and either `a` lines or `e` lines.")
    check_node_count(nodes := int(counts[0]))
    numbers = re.sub(rb"\n[ \t]*(?:[cnp]\b.*|%b\b)" % marks[0], b"\n", content)
    rows = np.loadtxt(io.BytesIO(numbers), ndmin=2)
    if rows.shape[1] not in (2, 3):
        raise ValueError("each edge must have two nodes and at most one weight.")
    ends = rows[:, :2]
    if len(stray := ends[(ends < 1) | (ends > nodes) | (ends != np.floor(ends))]):
        raise ValueError(f"its nodes are numbered from 1 to {nodes}, and an edge names {stray[0]:.15g}.")
    return nodes, marks == [b"a"], rows


def _parse_gml(file: File, encoding: str) -> tuple[Any, bool]:
    """Nodes are known by their labels where each has its own, and otherwise by their ids."""
    with text_file(file, encoding).open() as stream:
        text = stream.read().decode("utf-8-sig")
    directed = bool(re.search(r"\bdirected\s+1\b", re.sub(r'"[^"]*"|#.*', "", text)))
    # As a directed multigraph, NetworkX keeps repeated edges and the way that each was written.
    text = re.sub(r"\bgraph\s*\[", "graph [ directed 1 multigraph 1 ", text, count=1)
    graph = nx.parse_gml(text, label=None)
    labels = {node: str(label) for node, label in graph.nodes(data="label") if label not in (None, "")}
    if len(set(labels.values())) == len(graph):
        for _, facts in graph.nodes(data=True):
            del facts["label"]
        graph = nx.relabel_nodes(graph, labels)
    return graph, directed


def _parse_graphml(file: File) -> tuple[Any, bool]:
    with file.open(file.compression()) as stream:
        content = stream.read()
    undirected = re.compile(rb"""edgedefault\s*=\s*["']undirected["']""")
    directed = not undirected.search(content)
    if not re.search(rb"\sdirected\s*=", content):  # as for GML, unless edges declare their own direction
        content = undirected.sub(b'edgedefault="directed"', content)
    graph = nx.read_graphml(io.BytesIO(content), force_multigraph=True)
    return graph, directed and graph.is_directed()
