"""Reading an input, and looking at the graph that it gives."""

import io
import zipfile

import numpy as np
import pyarrow as pa
import pytest

from mesograph.engine.runner import Runner
from mesograph.errors import InputError
from mesograph.io.readers import read_edges
from mesograph.options import InputOptions


def read(edges, runner=None, **options):
    return read_edges(edges, InputOptions(**options), runner or Runner())


def refusal(edges, **options):
    with pytest.raises(InputError) as caught:
        read(edges, **options)
    return str(caught.value)


def table(rows, names=("source", "target", "weight")):
    return pa.table(dict(zip(names, map(list, zip(*rows, strict=True)), strict=False)))


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def attributes(graph):
    """Each node's attributes, by id."""
    return dict(
        zip(ids(graph), pa.concat_tables([h.get() for h in graph.attributes]).to_pylist(), strict=True)
    )


def names(graph):
    return pa.concat_tables([held.get() for held in graph.names])


def ids(graph):
    """Each node's id, with its side first if it has one."""
    known = names(graph).to_pydict()
    return list(zip(known["side"], known["node"], strict=True)) if "side" in known else known["node"]


def arcs(graph):
    """The nonzero entries of the adjacency matrix, by id."""
    nodes, found = ids(graph), {}
    for rows in (held.get() for held in graph.structure.blocks):
        sources = np.repeat(np.arange(rows.nodes.start, rows.nodes.stop), np.diff(rows.indptr))
        weights = rows.weights if len(rows.weights) else np.ones(len(sources))
        entries = zip(sources.tolist(), rows.indices.tolist(), weights.tolist(), strict=True)
        found |= {(nodes[source], nodes[target]): weight for source, target, weight in entries if weight}
    return found


def both_ways(rows):
    """The entries that undirected rows with no repeats make."""
    return {pair: (*weight, 1)[0] for one, other, *weight in rows for pair in ((one, other), (other, one))}


def assert_identical(graph, other):
    assert np.array_equal(graph.structure.bounds, other.structure.bounds)
    assert names(graph).equals(names(other))
    assert graph.summary["total_weight"] == other.summary["total_weight"]
    for mine, theirs in zip(graph.structure.blocks, other.structure.blocks, strict=True):
        assert all(np.array_equal(*pair) for pair in zip(mine.get(), theirs.get(), strict=True))
