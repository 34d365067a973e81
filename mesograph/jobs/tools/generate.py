"""Benchmark graphs with their truth, in memory or in a folder."""

import json
import os
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mesograph import __version__
from mesograph.distributed_algos.generators import models
from mesograph.distributed_algos.generators.wiring import EdgeCounts, Edges, Stubs, draw_edges
from mesograph.engine.progress import Progress
from mesograph.engine.runner import Held, Runner, hold
from mesograph.errors import InputError, RunError
from mesograph.io import storage
from mesograph.io.claim import PREFIX, Claim
from mesograph.io.results.folder import LEFT_BY_THE_SYSTEM, refuse_inside_result
from mesograph.jobs.placement import open_runner
from mesograph.jobs.tools.generator_options import (
    KINDS,
    CircleOptions,
    HierarchyOptions,
    KindOptions,
    LfrOptions,
)
from mesograph.options import RunOptions, pick, refuse_unknown

EDGES, TRUTH, RECIPE, DRAFT = "edges.parquet", "truth.parquet", "benchmark.json", ".mesograph-draft"


class Benchmark(NamedTuple):
    """`edges` and `truth` are Arrow tables or, once written to a folder, their paths."""

    edges: pa.Table | str
    truth: pa.Table | str
    summary: dict[str, Any]


def generate(
    kind: str,
    out: str | os.PathLike[str] | None = None,
    *,
    client: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> Benchmark:
    """A graph with planted communities: `lfr`, `hierarchical` or `clique-circle`.

    Options are those of the command, as keywords. Given `out`, the workers write the edges there.
    """
    if kind not in KINDS:
        raise InputError(f"There is no kind of graph {kind!r}. The kinds are {', '.join(KINDS)}.")
    running = [name for name in RunOptions.model_fields if name != "report"]
    refuse_unknown(options, kind, [*KINDS[kind].model_fields, *running])
    settings, run = pick(KINDS[kind], options), pick(RunOptions, {"quiet": True, **options})
    recipe = {"kind": kind, "options": settings.model_dump(), "mesograph": __version__}
    if out is not None:
        return _write(settings, recipe, storage.absolute(out), run, client, progress)
    with open_runner(run, client, progress=progress) as runner:
        plan, truth = _plan(settings)
        parts, tally = draw_edges(plan, settings.seed, _hold_part, runner)
        edges = pa.concat_tables(part.get() for part in parts)
    return Benchmark(edges, pa.table(truth), {**recipe, **_facts(settings, plan, truth, tally)})


def _write(
    options: KindOptions,
    recipe: dict[str, Any],
    out: str,
    run: RunOptions,
    client: Any,
    progress: Progress | None,
) -> Benchmark:
    draft = f"{out}/{DRAFT}"
    refuse_inside_result(out)
    with Claim(out) as claim:
        _check_replaceable(out, run.overwrite)
        storage.remove(draft)
        try:
            with open_runner(run, client, out, progress=progress) as runner:
                summary = {**recipe, **_write_draft(options, draft, runner)}
            claim.confirm()
            # The recipe marks the folder as ours, and the edges arrive last.
            storage.remove(f"{out}/{EDGES}")
            storage.write_text(f"{out}/{RECIPE}", json.dumps(summary, indent=2) + "\n")
            storage.move(f"{draft}/{TRUTH}", f"{out}/{TRUTH}")
            _move_folder(f"{draft}/{EDGES}", f"{out}/{EDGES}")
        finally:
            storage.remove(draft)
    return Benchmark(f"{out}/{EDGES}", f"{out}/{TRUTH}", summary)


def _move_folder(source: str, target: str) -> None:
    """In one step on a disk. An object store has no folders to rename."""
    for name in [""] if storage.is_local(source) else storage.names_in(source):
        storage.move(f"{source}/{name}", f"{target}/{name}")


def _check_replaceable(out: str, overwrite: bool) -> None:
    names = {name for name in storage.names_in(out) if not name.startswith((PREFIX, DRAFT))}
    names -= LEFT_BY_THE_SYSTEM
    shown = storage.redact(out)
    if names and RECIPE not in names:
        raise InputError(f"{shown} holds other files, such as {min(names)}. Choose a new or empty folder.")
    if names and not overwrite:
        raise InputError(f"{shown} holds a generated graph. Add --overwrite to replace it.")


def _write_draft(options: KindOptions, draft: str, runner: Runner) -> dict[str, float]:
    with runner.stage("planting communities"):
        plan, truth = _plan(options)
        _write_table(f"{draft}/{TRUTH}", pa.table(truth))
    with runner.stage("drawing edges"):
        _, tally = draw_edges(plan, options.seed, partial(_write_part, f"{draft}/{EDGES}"), runner)
    return _facts(options, plan, truth, tally)


def _plan(options: KindOptions) -> tuple[Stubs, models.Truth]:
    if isinstance(options, HierarchyOptions):
        return models.hierarchy(options.groups, options.size, options.degrees, options.seed)
    if isinstance(options, CircleOptions):
        return models.clique_circle(options.cliques, options.sizes, options.seed)
    plan, truth = models.lfr(
        options.nodes,
        models.degree_law(options.degree_exponent, options.degree, options.max_degree),
        models.PowerLaw(options.size_exponent, options.min_size, options.max_size),
        options.mixing,
        round(options.overlap * options.nodes),
        options.memberships,
        options.seed,
    )
    if options.weighted or options.weight_mixing:
        plan = models.with_weights(plan, options.mixing, options.weight_mixing or options.mixing)
    return models.with_direction(plan) if options.directed else plan, truth


def _facts(options: KindOptions, plan: Stubs, truth: models.Truth, tally: EdgeCounts) -> dict[str, float]:
    nodes, communities = (int(np.max(truth[name])) + 1 for name in ("node", "community"))
    facts: dict[str, float] = {
        "nodes": nodes,
        "communities": communities,
        "edges": tally.edges,
        "planned_edges": int(plan.stubs.sum()) // 2,
    }
    if isinstance(options, LfrOptions):
        # It exceeds --mixing where nodes have more inner edges than their communities have room for.
        facts["mixing"] = tally.outer / max(tally.edges, 1)
    return facts


def _edge_table(edges: Edges) -> pa.Table:
    weights = {} if edges.weight is None else {"weight": edges.weight}
    return pa.table({"source": edges.source, "target": edges.target, **weights})


def _hold_part(_number: int, edges: Edges) -> Held[pa.Table]:
    return hold(_edge_table(edges))


def _write_part(folder: str, number: int, edges: Edges) -> None:
    _write_table(f"{folder}/part-{number:05}.parquet", _edge_table(edges))


def _write_table(url: str, table: pa.Table) -> None:
    with storage.reaching(url, "write", RunError), storage.create(url) as file:
        pq.write_table(table, file, use_dictionary=False)
