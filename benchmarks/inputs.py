"""The graphs that the benchmarks use: public ones read in place, and generated ones kept in a cache."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

import mesograph as mg

CHECKOUT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("MESOGRAPH_DATA", CHECKOUT.parent / "shared" / "data"))
CACHE = Path(os.environ.get("MESOGRAPH_BENCH_CACHE", Path.home() / ".cache" / "mesograph-bench"))
EGO_NETWORKS = ["fb_348", "fb_414", "fb_686", "fb_698", "fb_1684", "fb_1912"]
DEGREE = 20
QUICK_SHRINK = 100
QUICK_STAND_IN = "pgp"


class Input(NamedTuple):
    name: str
    edges: Path
    truth: Path | None = None


class MissingDataError(Exception):
    pass


def public(name, folder="graphs"):
    edges, truth = (DATA / folder / f"{name}{ending}" for ending in (".parquet", ".truth.parquet"))
    if not edges.exists():
        raise MissingDataError(f"{name} is not in MESOGRAPH_DATA")
    return Input(name, edges, truth if truth.exists() else None)


class Graphs(NamedTuple):
    """`quick` shrinks every graph, to try the harness in minutes."""

    seed: int
    quick: bool

    def public(self, name):
        return public(QUICK_STAND_IN if self.quick else name)

    def planted(self, millions):
        """Communities of 20 to 100 nodes."""
        return self._lfr("planted", millions, lambda nodes: {"max_size": 100})

    def groups(self, millions):
        """About 50 large communities: few enough for the spectral peers, which need an n × K array."""
        return self._lfr("groups", millions, lambda nodes: {"min_size": nodes // 70, "max_size": nodes // 35})

    def hubs(self, millions):
        """Degrees up to a twentieth of the nodes."""
        options = {"degree_exponent": 2.2, "max_size": 1000}
        return self._lfr("hubs", millions, lambda nodes: {"max_degree": nodes // 20, **options})

    def dense(self):
        """All correlations among 700 series in ten sectors."""
        random, sector = np.random.default_rng(self.seed), np.arange(700) % 10
        series = random.normal(size=(10, 250))[sector] + random.normal(size=(700, 250))
        source, target = np.triu_indices(700, 1)
        edges = {"source": source, "target": target, "weight": abs(np.corrcoef(series))[source, target]}
        (CACHE / "graphs").mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(edges), path := CACHE / "graphs" / "dense.parquet")
        return Input("dense 0.24M", path)

    def _lfr(self, kind, millions, shape):
        edges = millions * 10**6
        edges = max(edges // QUICK_SHRINK, 40_000) if self.quick else edges
        nodes = 2 * edges // DEGREE
        folder = CACHE / "graphs" / f"{kind}-{edges}-{self.seed}"
        if not (folder / "truth.parquet").exists():
            mg.generate("lfr", folder, nodes=nodes, degree=DEGREE, seed=self.seed, **shape(nodes))
        return Input(f"{kind} {edges / 10**6:g}M", folder / "edges.parquet", folder / "truth.parquet")


def with_string_ids(graph):
    def write(table, path):
        names = [pc.binary_join_element_wise("user-", ids.cast(pa.string()), "") for ids in table.columns]
        pq.write_table(pa.table(names, table.column_names), path)

    return Input(f"{graph.name}, string ids", _converted(graph, "strings.parquet", write))


def as_csv(graph):
    return Input(f"{graph.name}, CSV", _converted(graph, "edges.csv", pyarrow.csv.write_csv))


def _converted(graph, name, write):
    path = graph.edges.with_name(name)
    if not path.exists():
        draft = path.with_suffix(".draft")
        write(pq.read_table(graph.edges), draft)
        draft.rename(path)
    return path
