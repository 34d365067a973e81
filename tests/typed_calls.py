"""Checked by mypy, and never run. A needless ignore is an error, so each marks a mistake that is caught."""

from pathlib import Path
from typing import assert_type

import mesograph as mg


def calls() -> None:
    graph = assert_type(mg.read_graph(edges="edges.csv", nodes=Path("nodes.csv"), directed=True), mg.Graph)
    result = assert_type(mg.communities(graph, method="multilevel", out=Path("out"), threads=2), mg.Result)
    assert_type(mg.overlap(graph, previous=result), mg.Result)
    assert_type(mg.score(graph, {0: 1}, report=True), mg.Result)
    assert_type(mg.export(result, "top.graphml", top=3), tuple[int, int])
    mg.generate("lfr", "folder", nodes=100)

    mg.communities(graph, resolutoin=2)  # type: ignore[call-arg]
    mg.communities(graph, method="best")  # type: ignore[arg-type]
    mg.spectrum(graph, top="3")  # type: ignore[arg-type]
    mg.stats(graph, k=2)  # type: ignore[call-arg]
