"""The quality of an answer, ours or a peer's, computed from its files without the code that made it."""

from functools import lru_cache

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from peers import EdgeList, correlation_operator

from mesograph.distributed_algos.partitions.agreement import partition_scores


@lru_cache(maxsize=1)
def edge_list(path):
    return EdgeList(pq.read_table(path))


def labels_of(table, ids, column="community"):
    """Labels from 0 for `ids`. Those that the table lacks share one more."""
    rows = pc.index_in(ids, table["node"].combine_chunks().cast(ids.type))
    return table[column].take(rows).combine_chunks().dictionary_encode("encode").indices.to_numpy()


def read_nodes(out):
    return pq.read_table(out / "nodes.parquet", columns=["node", "community"])


def modularity(edges, nodes):
    labels = labels_of(nodes, edges.ids)
    weights = np.ones(len(edges.source)) if edges.weights is None else edges.weights
    first, second = labels[edges.source], labels[edges.target]
    volumes = sum(np.bincount(end, weights, labels.max() + 1) for end in (first, second))
    total = weights.sum()
    return float(weights[first == second].sum() / total - ((volumes / (2 * total)) ** 2).sum())


def ami(truth, nodes, truth_column="community", column="community"):
    ids = truth["node"].combine_chunks()
    return partition_scores(labels_of(truth, ids, truth_column), labels_of(nodes, ids, column)).ami


def default_and_best(truth, result):
    """The AMI of the recommended scale, and of the best one listed."""
    nodes = result.arrow("nodes")
    truth = truth.filter(pc.is_in(truth["node"].cast(nodes["node"].type), nodes["node"]))
    amis = [ami(truth, nodes, column=f"scale_{scale['scale']}") for scale in result.summary["scales"]]
    return amis[result.summary["recommended_scale"] - 1], max(amis)


def eigenpairs(edges, out):
    """The eigenvalues of an embedding, and its largest residual relative to the largest of them."""
    embedding = pq.read_table(out / "embedding.parquet")
    rows = pc.index_in(embedding["node"], edges.ids.cast(embedding["node"].type)).to_numpy()
    operator = correlation_operator(edges.adjacency()[rows][:, rows])
    values, residuals = [], []
    for column in embedding.drop_columns("node").columns:
        vector = column.to_numpy().astype(np.float64)
        product = operator @ vector
        values.append(vector @ product)
        residuals.append(np.linalg.norm(product - values[-1] * vector))
    return np.array(values), max(residuals) / max(values)
