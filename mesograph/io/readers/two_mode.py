"""`--project`: the table is read as a bipartite graph, and the pairs of its groups are then read as edges."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from mesograph.distributed_algos.arrow import as_arrow, as_table, one_chunk
from mesograph.distributed_algos.graph.blocks import spans
from mesograph.distributed_algos.graph.building import Ingested, MergeRules
from mesograph.distributed_algos.graph.ids import Unfit, as_ids, is_hashed, types_to_try
from mesograph.distributed_algos.graph.projection import Projection, Run, pairs_of, plan_runs
from mesograph.engine.runner import Held, Runner, hold
from mesograph.errors import EmptyGraphError
from mesograph.io.readers.ingest import read_blocks
from mesograph.io.readers.source import ENDS, Part, Source

PAIR_LABELS = {role: role for role in (*ENDS, "weight")}


def on_side(side: int, part: Part) -> Part:
    """A list of nodes that names no sides lists the projection's own."""
    return part._replace(read=partial(_with_side, side, part))


def _with_side(side: int, part: Part) -> Iterator[pa.Table]:
    for batch in part.read():
        sides = as_arrow(np.full(batch.num_rows, side, np.int8))
        yield batch if "side" in batch.column_names else batch.append_column("side", sides)


def project(
    table: Ingested, source: Source, side: int, unweighted: bool, runner: Runner
) -> tuple[Ingested, Projection]:
    members, groups = spans(np.cumsum([0, *table.sizes]))[:: -1 if side else 1]
    runs, projection = plan_runs(table.structure, groups, table.rows, runner)
    if not runs:
        kept, shared = (source.labels[ENDS[end]] for end in (side, 1 - side))
        raise EmptyGraphError(
            f"{source.name} has no edges to project: no two ids of `{kept}` share one of `{shared}`. "
            "Did you mean to project on the other column?"
        )
    parts = [Part(partial(_pairs, run, members.start), source.name, PAIR_LABELS, run.pairs) for run in runs]
    parts.append(Part(partial(_numbers, table.sizes[side]), source.name, {"node": "node"}, table.sizes[side]))
    built = read_blocks(parts, [pa.int32()], MergeRules(False, 1, False, unweighted), None, runner)
    # The members keep their order, so each block's ids are a slice of the table's.
    bounds, slices = table.structure.bounds, []
    for span in spans(built.structure.bounds + members.start):
        first, last = np.searchsorted(bounds, [span.start, span.stop - 1], side="right") - 1
        slices.append(
            (table.names[first : last + 1], int(span.start - bounds[first]), span.stop - span.start)
        )
    # The other column may have made text of these ids.
    for kind in [*types_to_try([kind for role, kind in source.id_types if role == ENDS[side]]), pa.string()]:
        names = [held for held in runner.map(partial(_ids, kind), slices) if held is not None]
        if len(names) == len(slices):
            break
    return built._replace(names=names, text_ids=is_hashed(kind)), projection


def _pairs(run: Run, first_member: int) -> Iterator[pa.Table]:
    for edges in pairs_of(run, first_member):
        yield as_table(dict(zip(PAIR_LABELS, edges, strict=True)))


def _numbers(count: int) -> list[pa.Table]:
    return [as_table({"node": np.arange(count, dtype=np.int32)})]


def _ids(kind: pa.DataType, work: tuple[Sequence[Held[pa.Table]], int, int]) -> Held[pa.Table] | None:
    names, start, count = work
    ids = one_chunk(pa.concat_tables([held.get() for held in names])["node"][start : start + count])
    try:
        return hold(as_table({"node": pa.concat_arrays([as_ids(ids, kind)])}))
    except Unfit:
        return None
