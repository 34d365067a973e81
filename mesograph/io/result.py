"""A job's answer: a summary, and tables that stay with the workers or in their files until asked for."""

import os
from collections.abc import Hashable
from html import escape
from typing import Any

import numpy as np
lazy import dask.dataframe as dd
lazy import pandas as pd

from mesograph.distributed_algos.arrays import Floats
from mesograph.distributed_algos.arrow import as_numpy
from mesograph.engine.machine import cpu_count
from mesograph.engine.runner import Runner
from mesograph.errors import InputError
from mesograph.io import storage
from mesograph.io.claim import Claim
from mesograph.io.frames import lazy_frame
from mesograph.io.results import folder as result_folder
from mesograph.io.results.tables import ParquetPart, Tables
lazy from mesograph.io.report.plots import Plots
lazy from mesograph.io.results.labels import annotate, labels
lazy from mesograph.io.results.members import members, to_sets
lazy from mesograph.io.results.stored_frame import stored_frame


class Result(Tables):
    """What a job returns. Each of its tables is an attribute: a lazy Dask DataFrame, such as `nodes`.

    Attributes
    ----------
    summary : dict
        The content of summary.json.
    tables : list of str
        The names of its tables.

    Examples
    --------
    >>> import mesograph as mg, networkx as nx
    >>> result = mg.communities(nx.barbell_graph(4, 0))
    >>> result.summary["communities"], result.communities["density"].compute().tolist()
    (2, [1.0, 1.0])
    """

    def __getattr__(self, name: str) -> dd.DataFrame:
        if name not in vars(self).get("parts", ()):
            tables = ", ".join(vars(self).get("parts", ()))
            raise AttributeError(f"This result has no {name!r}. Its tables are {tables}.")
        parts: Any = self.parts[name]
        frame = stored_frame if isinstance(parts[0], ParquetPart) else lazy_frame
        return frame(parts, [part["rows"] for part in self.summary["tables"][name]])

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.parts]

    @property
    def eigenvalues(self) -> Floats:
        """The eigenvalues that were solved for, in descending order."""
        return np.sort(as_numpy(self.arrow("spectrum", ["eigenvalue"])[0]))[::-1].copy()

    @property
    def plot(self) -> Plots:
        """The report's figures, one method for each."""
        return Plots(self)

    def labels(self, scale: int | None = None) -> pd.Series:
        """Each node's community; for `overlap`, its primary one.

        Parameters
        ----------
        scale : int, optional
            From 1 for the coarsest. By default the recommended one.

        Returns
        -------
        pandas.Series
            Indexed by node, in the input's order if it has one. A result from `read_result` has the order of
            its table `nodes`.

        Examples
        --------
        >>> import mesograph as mg, networkx as nx
        >>> graph = nx.Graph(["zy", "yx", "xz", "xc", "cb", "ba", "ac"])
        >>> labels = mg.communities(graph).labels()
        >>> list(labels.index), bool(labels["a"] == labels["b"] != labels["z"])
        (['z', 'y', 'x', 'c', 'b', 'a'], True)
        """
        return labels(self, scale)

    def annotate(self, graph: Any, name: str = "community", *, scale: int | None = None) -> None:
        """Write each node's community onto a graph, in place.

        Parameters
        ----------
        graph : NetworkX graph, igraph graph or AnnData
            The input, a part of it, or a graph that it is part of. A node outside the result gets none.
        name : str, default "community"
            The node attribute, or the column of `obs`, which is categorical text as Scanpy's are.
        scale : int, optional
            From 1 for the coarsest. By default the recommended one.

        Examples
        --------
        >>> import mesograph as mg, networkx as nx
        >>> graph = nx.barbell_graph(4, 0)
        >>> mg.communities(graph).annotate(graph, "group")
        >>> graph.nodes[7]
        {'group': 1}
        """
        annotate(self.labels(scale), graph, name)

    def members(self, node: Hashable, *, side: int | None = None, scale: int | None = None) -> pd.DataFrame:
        """The rows of `nodes` for one node's community, best-connected first.

        Parameters
        ----------
        node : hashable
            An id, or else a label.
        side : {0, 1}, optional
            Which is meant, where both sides of a bipartite graph have that id.
        scale : int, optional
            From 1 for the coarsest. By default the recommended one.

        Returns
        -------
        pandas.DataFrame
            For `overlap`, all members of its primary community, with their `share`.

        Examples
        --------
        >>> import mesograph as mg, networkx as nx
        >>> mg.communities(nx.barbell_graph(4, 0)).members(7)["node"].tolist()
        [4, 5, 6, 7]
        """
        return members(self, node, side, scale).to_pandas()

    def to_sets(self, scale: int | None = None, *, primary: bool = False) -> list[set[Any]]:
        """The communities as sets of ids, as NetworkX takes them.

        Parameters
        ----------
        scale : int, optional
            From 1 for the coarsest. By default the recommended one.
        primary : bool, default False
            For `overlap`, put each node only in its primary community.

        Returns
        -------
        list of set
            Where the two sides of a bipartite graph have an id in common, each node is `(side, id)`.

        Examples
        --------
        >>> import mesograph as mg, networkx as nx
        >>> mg.communities(nx.barbell_graph(4, 0)).to_sets()
        [{0, 1, 2, 3}, {4, 5, 6, 7}]
        """
        return to_sets(self, scale, primary)

    def write(self, out: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the result folder from this process. To have the workers write it, give the job `out=`.

        Parameters
        ----------
        out : path or URL
            A new or empty folder.
        overwrite : bool, default False
            Replace an earlier result there.

        Examples
        --------
        >>> import mesograph as mg, networkx as nx, pandas as pd
        >>> mg.communities(nx.barbell_graph(4, 0)).write("written")
        >>> len(pd.read_parquet("written/nodes.parquet"))
        8
        """
        out = storage.absolute(out)
        result_folder.check_replaceable(out, overwrite)
        with Claim(out) as claim:
            result_folder.recover(out)
            result_folder.check_replaceable(out, overwrite)
            result_folder.publish(claim, self.summary, self.parts, Runner(cpu_count()))
            written = read_result(out)
        self.summary, self.location = written.summary, out
        if any(isinstance(parts[0], ParquetPart) for parts in self.parts.values()):
            self.parts = written.parts

    def _facts(self) -> dict[str, str]:
        summary = self.summary
        facts = {"job": summary["command"]}
        facts |= {key: f"{summary['input'][key]:,}" for key in ("nodes", "edges")}
        if "scales" in summary:
            facts["communities"] = f"{summary['communities']:,}"
            facts["modularity"] = f"{summary['modularity']:.4f}"
            facts["scales"] = " / ".join(f"{scale['communities']:,}" for scale in summary["scales"])
        return {**facts, "tables": ", ".join(self.parts)}

    def __repr__(self) -> str:
        return "<Result " + "; ".join(f"{key}: {value}" for key, value in self._facts().items()) + ">"

    def _repr_html_(self) -> str:
        rows = (f"<tr><th>{key}</th><td>{escape(value)}</td></tr>" for key, value in self._facts().items())
        return f"<table><caption>Mesograph result</caption>{''.join(rows)}</table>"


def read_result(out: str | os.PathLike[str]) -> Result:
    """Open the result that a job wrote.

    Parameters
    ----------
    out : path or URL
        Its folder.

    Returns
    -------
    Result
        Its tables are read when they are used.

    Examples
    --------
    >>> import mesograph as mg, networkx as nx
    >>> _ = mg.communities(nx.barbell_graph(4, 0), out="out")
    >>> mg.read_result("out").summary["communities"]
    2
    """
    out = storage.absolute(out)
    with storage.reaching(out, "read"):
        found = result_folder.find_summary(out)
        if found is None:
            raise InputError(
                f"{storage.redact(out)} holds no result: it has no valid summary.json. "
                "Give the folder that a finished job wrote."
            )
        urls = result_folder.part_urls(out, *found)
    summary = found[0]
    parts = {
        name: [
            ParquetPart(url, part["bytes"], summary["created"])
            for url, part in zip(urls[name], written, strict=True)
        ]
        for name, written in summary["tables"].items()
    }
    return Result(summary, parts, out)
