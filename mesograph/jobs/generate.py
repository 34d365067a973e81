"""Benchmark graphs with their truth, in memory or in a folder."""

from __future__ import annotations

from typing import Any, NamedTuple

import pyarrow as pa

from mesograph.distributed_algos.planted import models
from mesograph.distributed_algos.planted.wiring import Edges, Plan, draw_edges
from mesograph.distributed_algos.runner import Held, Runner, hold
from mesograph.jobs.benchmark_options import KINDS, CircleOptions, HierarchyOptions, LfrOptions


class Benchmark(NamedTuple):
    edges: pa.Table
    truth: pa.Table


def generate(kind: str, **options: Any) -> Benchmark:
    plan, truth = _plan(settings := KINDS[kind](**options))
    parts = draw_edges(plan, settings.seed, _hold_part, Runner())
    return Benchmark(pa.concat_tables(part.get() for part in parts), pa.table(truth))


def _hold_part(_number: int, edges: Edges) -> Held[pa.Table]:
    return hold(pa.table({name: column for name, column in edges._asdict().items() if len(column)}))


def _plan(options: LfrOptions | HierarchyOptions | CircleOptions) -> tuple[Plan, models.Truth]:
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
    if options.weight_mixing is not None:
        plan = models.with_weights(plan, options.mixing, options.weight_mixing)
    elif options.weighted:
        plan = models.with_weights(plan, options.mixing, options.mixing)
    return plan, truth
