"""Graphs that many tests use."""

import os
from itertools import pairwise
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

from mesograph.distributed_algos.graph.blocks import BlockGraph, Rows, block_bounds
from mesograph.engine.runner import InMemory

DATA = Path(os.environ.get("MESOGRAPH_DATA", Path(__file__).parents[3] / "shared" / "data"))


def data_file(name):
    """The path of a public data file, such as `graphs/karate.parquet`. Without it, only CI fails."""
    if not (DATA / name).exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not in MESOGRAPH_DATA")
    return DATA / name


def barbell():
    return nx.Graph([(0, 1), (0, 2), (1, 2), (2, 3), (3, 4), (3, 5), (4, 5)])


def block_graph(graph, blocks=None, directed=False):
    """A NetworkX graph or an adjacency matrix as a `BlockGraph`, built without the product's ingest."""
    if isinstance(graph, nx.Graph):
        directed = graph.is_directed()
        graph = nx.to_scipy_sparse_array(graph, nodelist=sorted(graph), dtype=float)
    matrix = sp.csr_array(graph, dtype=float)
    both = sp.csr_array(matrix + 1j * matrix.T)
    both.sort_indices()
    nodes = matrix.shape[0]
    even = np.unique(np.linspace(0, nodes, (blocks or 1) + 1).astype(np.int64))
    bounds = even if blocks else block_bounds(np.diff(both.indptr))
    plain = not directed and (both.data.real == 1).all()
    held = []
    for first, last in pairwise(bounds.tolist()):
        rows = both[first:last]
        weights = np.empty(0) if plain else rows.data.real.copy()
        reverse = rows.data.imag.copy() if directed else np.empty(0)
        pattern = rows.indptr.astype(np.int64), rows.indices.astype(np.int32)
        held.append(InMemory(Rows(first, *pattern, weights, reverse)))
    return BlockGraph(held, bounds, directed, both.nnz)
