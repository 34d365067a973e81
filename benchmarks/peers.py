"""The peers, each a whole script: `python peers.py PEER EDGES OUT [K]`.

Each reads Parquet as undirected, writes its answer in Mesograph's columns, and records in summary.json the
seconds of its solver alone. It imports only what it uses.
"""

import json
import random
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

THREADS = 2
TOLERANCE = 1e-4
seconds = {}


@contextmanager
def solving():
    began = time.perf_counter()
    say("solving")
    yield
    seconds["call"] = time.perf_counter() - began
    say("solved")


def say(word):
    """The harness reads these words, to apply its time limit to the solver alone."""
    if __name__ == "__main__":
        print(word, flush=True)


class EdgeList:
    """Numbered edges. Small non-negative integers serve as their own numbers, which saves the peers time."""

    def __init__(self, table):
        self.weights = table["weight"].to_numpy() if "weight" in table.column_names else None
        ends = pa.chunked_array(table["source"].chunks + table["target"].chunks)
        numbers = ends.to_numpy() if pa.types.is_integer(ends.type) else None
        if numbers is not None and numbers.min() >= 0 and numbers.max() < len(numbers):
            self.ids = pa.array(np.arange(numbers.max() + 1))
        else:
            encoded = ends.dictionary_encode().combine_chunks()
            self.ids, numbers = encoded.dictionary, encoded.indices.to_numpy()
        self.nodes = len(self.ids)
        self.source, self.target = np.split(numbers, 2)

    def adjacency(self, dtype=np.float64):
        import scipy.sparse as sp

        weights = np.ones(len(self.source), dtype) if self.weights is None else self.weights.astype(dtype)
        ends = self.source.astype(np.int32), self.target.astype(np.int32)
        half = sp.csr_array((weights, ends), shape=(self.nodes, self.nodes))
        return sp.csr_array(half + half.T - sp.diags_array(half.diagonal()))

    def labelled(self, labels):
        return "nodes", pa.table({"node": self.ids, "community": np.asarray(labels, np.int64)})


def correlation_operator(adjacency):
    """The correlation matrix, with its scaling multiplied in beforehand."""
    from scipy.linalg import get_blas_funcs
    from scipy.sparse.linalg import LinearOperator

    strength = adjacency.sum(axis=1, dtype=np.float64)
    total = strength.sum()
    scale = 1 / np.sqrt(strength * (1 - strength / total))
    scaled = _scaled(adjacency, scale)
    chance = (strength * scale / np.sqrt(total)).astype(adjacency.dtype)

    # ARPACK's own BLAS: NumPy's would bring a second pool of threads to compete with it.
    dot, add_multiple = get_blas_funcs(("dot", "axpy"), [chance])

    def multiply(vector):
        return add_multiple(chance, scaled @ vector.ravel(), a=-dot(chance, vector.ravel()))

    return LinearOperator(adjacency.shape, multiply, dtype=adjacency.dtype)


def _scaled(adjacency, scale):
    scale = scale.astype(adjacency.dtype)
    scaled = adjacency.copy()
    scaled.data *= np.repeat(scale, np.diff(scaled.indptr)) * scale[scaled.indices]
    return scaled


def eigsh(dtype, threads, edges, top):
    from scipy.sparse.csgraph import connected_components
    from scipy.sparse.linalg import eigsh
    from threadpoolctl import threadpool_limits

    adjacency = edges.adjacency(dtype)
    component = connected_components(adjacency, directed=False)[1]
    largest = np.flatnonzero(component == np.bincount(component).argmax())
    if len(largest) < edges.nodes:
        adjacency = adjacency[largest][:, largest]
    with threadpool_limits(threads), solving():
        vectors = eigsh(correlation_operator(adjacency), top, which="LA", tol=TOLERANCE, rng=0)[1]
    columns = {f"v{rank}": vector for rank, vector in enumerate(vectors.T[::-1], 1)}
    return "embedding", pa.table({"node": edges.ids.take(largest), **columns})


def eigsh_kmeans(edges, k):
    from scipy.sparse.linalg import eigsh
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import normalize

    adjacency = edges.adjacency(np.float32)
    with solving():
        # Clustering needs no more than this loose tolerance.
        vectors = eigsh(correlation_operator(adjacency), k - 1, which="LA", tol=1e-2, rng=0)[1]
        labels = KMeans(k, n_init=1, random_state=0).fit_predict(normalize(vectors))
    return edges.labelled(labels)


def scikit_learn(edges, k):
    from sklearn.cluster import spectral_clustering

    adjacency = edges.adjacency()
    with solving():
        # Its default solver factorises the Laplacian, which does not finish on graphs of this size.
        fastest = {"eigen_solver": "lobpcg", "eigen_tol": 1e-3, "assign_labels": "cluster_qr"}
        labels = spectral_clustering(adjacency, n_clusters=k, random_state=0, **fastest)
    return edges.labelled(labels)


def networkit(algorithm, edges):
    import networkit as nk

    nk.setNumberOfThreads(THREADS)
    ends = edges.source.astype(np.uint64), edges.target.astype(np.uint64)
    weighted = edges.weights is not None
    graph = nk.GraphFromCoo((np.array(edges.weights), ends) if weighted else ends, edges.nodes, weighted)
    with solving():
        partition = getattr(nk.community, algorithm)(graph).run().getPartition()
    return edges.labelled(partition.getVector())


def igraph_leiden(edges):
    import igraph

    graph = igraph.Graph(edges.nodes, np.column_stack([edges.source, edges.target]))
    with solving():
        labels = graph.community_leiden("modularity", weights=edges.weights, n_iterations=2).membership
    return edges.labelled(labels)


def libreville(edges):
    import cluster_libreville

    adjacency = edges.adjacency()
    options = {"seed": 0, "n_iterations": 2, "threads": THREADS, "check_symmetry": False}
    cluster_libreville.leiden(adjacency[:2, :2], **options)  # starts its threads, as our warm-up does ours
    with solving():
        labels = cluster_libreville.leiden(adjacency, **options)
    return edges.labelled(labels)


def infomap(edges, seed=1):
    import igraph

    random.seed(seed)
    graph = igraph.Graph(edges.nodes, np.column_stack([edges.source, edges.target]))
    with solving():
        labels = graph.community_infomap(edges.weights, trials=1).membership
    return edges.labelled(labels)


class Absent:
    """Makes packages look as if they were not installed."""

    def __init__(self, *packages):
        self.packages = packages

    def find_spec(self, name, *_):
        if name in self.packages:
            raise ModuleNotFoundError(name, name=name)


PEERS = {
    "eigsh float32": partial(eigsh, np.float32, THREADS),
    "eigsh float32, one thread": partial(eigsh, np.float32, 1),
    "eigsh float64": partial(eigsh, np.float64, THREADS),
    "eigsh + KMeans": eigsh_kmeans,
    "scikit-learn": scikit_learn,
    "ParallelLeiden": partial(networkit, "ParallelLeiden"),
    "PLM": partial(networkit, "PLM"),
    "igraph Leiden": igraph_leiden,
    "libreville": libreville,
    "Infomap": infomap,
}

if __name__ == "__main__":
    peer, edges, out, *numbers = sys.argv[1:]
    if PEERS[peer] not in (eigsh_kmeans, scikit_learn):
        # These get imported only because we installed them, which would cost a peer a second or two.
        sys.meta_path.insert(0, Absent("matplotlib", "networkx", "pandas", "sklearn"))
    name, table = PEERS[peer](EdgeList(pq.read_table(edges)), *map(int, numbers))
    Path(out).mkdir()
    pq.write_table(table, f"{out}/{name}.parquet", use_dictionary=False)
    Path(out, "summary.json").write_text(json.dumps({"seconds": seconds}))
