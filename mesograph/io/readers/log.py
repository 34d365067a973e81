"""An event log that is read once, and stays with the workers in order of time."""

from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Flags
from mesograph.distributed_algos.arrow import as_arrow, as_numpy, as_table
from mesograph.distributed_algos.graph.ids import Unfit, as_ids, types_to_try
from mesograph.engine.runner import Held, Runner, hold
from mesograph.errors import EmptyGraphError, InputError
from mesograph.io.graph import Graph
from mesograph.io.readers import open_edges, read_edges
from mesograph.io.readers.checks import Fault, add_faults, check_batch, refuse_faults
from mesograph.io.readers.columns import NodeColumns
from mesograph.io.readers.formats import open_files
from mesograph.io.readers.nodes import with_node_lists
from mesograph.io.readers.periods import Period, as_time, lay_windows
from mesograph.io.readers.source import BATCH_ROWS, ENDS, CutInsideRow, Part, Source
from mesograph.io.readers.window import EPOCH, UNIT_STARTS, Window, as_number, parsed_times, window_of
from mesograph.options import InputOptions

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Events(NamedTuple):
    """The rows of one part. Dates are microseconds since 1970."""

    rows: Held[pa.Table]
    earliest: float
    latest: float
    tick: float | None  # the microseconds in the column's own unit; 0 for numbers, and None for text dates


class Log:
    """Its windows, and the graph of each."""

    def __init__(self, edges: Any, options: InputOptions, every: str, length: str, runner: Runner) -> None:
        if isinstance(edges, Graph):
            raise InputError("A Graph has no times. Give `track` the event log itself.")
        if options.time is None:
            raise InputError("`track` needs --time, to name the column that holds each event's time.")
        self.options, bounds = options, window_of(options) or Window(None, None)
        periods = [Period.parse(every), Period.parse(length)]
        with runner.stage("read"):
            self.source = open_edges(edges, options, runner)
            unix = any(period.unit for period in periods) or any(isinstance(b, datetime) for b in bounds)
            self.events = runner.once(partial(_read_log, self.source, bounds, unix, runner))
        if not self.events:
            inside = "" if bounds == (None, None) else " between --since and --until"
            raise InputError(f"{self.source.name} has no events{inside}.")
        ends: list[Any] = [
            min(part.earliest for part in self.events),
            max(part.latest for part in self.events),
        ]
        ticks = {part.tick for part in self.events}
        if unix or ticks != {0}:
            ends, periods = list(map(as_time, ends)), [self._with_unit(period, ticks) for period in periods]
        self.windows = lay_windows(bounds.since, ends[0], ends[1], *periods)

    def graph(self, window: Window, runner: Runner) -> Graph | None:
        """None if the window has no edge."""
        since, until = (as_number(bound or 0) for bound in window)
        inside = [part for part in self.events if part.earliest < until and part.latest >= since]
        counts = runner.map(partial(_count, since, until), [part.rows for part in inside]) if inside else []
        labels = self.source.labels
        parts = [
            Part(partial(_batches, since, until, part.rows), self.source.name, labels, count)
            for part, (count, _) in zip(inside, counts, strict=True)
            if count
        ]
        if not parts:
            return None
        kinds = {(end, counts[0][1]) for end in ENDS}
        source = self.source._replace(parts=parts, id_types=kinds, nodes=None, objects=None, unsplit=())
        shown = {"since": spelt(window.since), "until": spelt(window.until), "nodes": None}
        try:
            return read_edges(source, self.options.model_copy(update=shown), runner)
        except EmptyGraphError:
            return None

    def with_node_list(self, graph: Graph, runner: Runner) -> Graph:
        """With the labels and attributes of `--nodes`, which adds no node to a window."""
        if self.options.nodes is None:
            return graph
        listed = open_files(
            self.options.nodes, NodeColumns(), InputOptions(encoding=self.options.encoding), runner
        )
        side = None if self.options.project is None else ENDS.index(self.options.project)
        return with_node_lists(graph, self.source._replace(nodes=None), listed, side, runner)

    def _with_unit(self, period: Period, ticks: set[float | None]) -> Period:
        if period.unit:
            return period
        if len(ticks) > 1 or not (tick := next(iter(ticks))):
            raise InputError(
                f"`{self.options.time}` holds times, so --every and --window need a unit: h, d, w, mo or y."
            )
        return Period(period.amount * int(1000 * tick) / 3_600_000_000_000, "h")


def spelt(bound: Any) -> str:
    return bound.isoformat().removesuffix("T00:00:00+00:00") if isinstance(bound, datetime) else str(bound)


class _Clock:
    """Stands in for a window, and notes the times of the rows that it lets through."""

    def __init__(self, bounds: Window, unix: bool) -> None:
        self.bounds, self.unix = bounds, unix
        self.times: NDArray[Any] = np.empty(0)
        self.inside: Flags = np.empty(0, bool)
        self.tick: float | None = 0

    def holds(self, column: pa.Array, where: str) -> Flags:
        kind = column.type
        if not (pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_floating(kind)):
            column = parsed_times(column, where)
        if dated := pa.types.is_temporal(column.type):
            days = pa.types.is_date(kind)
            self.tick = (
                86_400e6 if days else 1e6 / PER_SECOND[kind.unit] if pa.types.is_timestamp(kind) else None
            )
        elif not np.isfinite(as_numpy(column)).all():
            raise InputError(f"{where} holds infinite times. Drop those rows.")
        elif self.unix and (least := as_numpy(column).min()) < UNIT_STARTS[0]:
            raise InputError(
                f"{where} holds numbers such as {least}, which is no Unix time since 1973. Give --every, "
                "--window, --since and --until as bare numbers, in that column's own unit."
            )
        times = Window(EPOCH if dated or self.unix else None, None).comparable(column, where)
        bounded = self.bounds != (None, None)
        self.inside = self.bounds.holds(column, where) if bounded else np.ones(len(times), bool)
        self.times = times[self.inside]
        return self.inside


def _read_log(source: Source, bounds: Window, unix: bool, runner: Runner) -> list[Events]:
    """With the first type that holds every id, so that a node is the same in every window."""
    for kind in types_to_try([kind for _, kind in source.id_types]):
        try:
            found = runner.map(partial(_read_part, bounds, unix, kind), source.parts) if source.parts else []
        except CutInsideRow:
            return _read_log(source._replace(parts=list(source.unsplit)), bounds, unix, runner)
        if len(read := [each for each in found if each is not None]) == len(found):
            refuse_faults(source.parts, [rows for _, rows, _ in read], [faults for *_, faults in read])
            return [events for events, _, _ in read if events is not None]
    raise InputError("The ids mix types that have no common one. Store them as text.")


def _read_part(
    bounds: Window, unix: bool, kind: pa.DataType, part: Part
) -> tuple[Events | None, int, list[Fault]] | None:
    """None if an id does not fit `kind`."""
    clock: Any = _Clock(bounds, unix)
    tables, rows, faults = [], 0, list[Fault]()
    try:
        for batch in part.read():
            plain = batch.select([name for name in batch.column_names if name != "mutual"])
            ends, weights, found = check_batch(plain, part, rows, clock, kind)
            rows, faults = rows + batch.num_rows, add_faults(faults, found)
            if faults or not len(ends[0]):
                continue
            columns = {end: as_ids(ids, kind) for end, ids in zip(ENDS, ends, strict=True)}
            columns |= {"weight": weights} if len(weights) else {}
            if "mutual" in batch.column_names:
                columns["mutual"] = batch["mutual"].filter(as_arrow(clock.inside))
            tables.append(as_table(columns | {"time": clock.times}))
    except Unfit:
        return None
    if faults or not tables:
        return None, rows, faults
    table = pa.concat_tables(tables, promote_options="permissive")
    times = as_numpy(table["time"])
    order = np.argsort(times, kind="stable")
    earliest, latest = times[order[[0, -1]]].tolist()
    return Events(hold(table.take(as_arrow(order)).combine_chunks()), earliest, latest, clock.tick), rows, []


def _inside(since: float, until: float, rows: Held[pa.Table]) -> pa.Table:
    table = rows.get()
    first, last = np.searchsorted(as_numpy(table["time"]), [since, until]).tolist()
    return table.slice(first, last - first).drop_columns("time")


def _count(since: float, until: float, rows: Held[pa.Table]) -> tuple[int, pa.DataType]:
    table = _inside(since, until, rows)
    return table.num_rows, table["source"].type


def _batches(since: float, until: float, rows: Held[pa.Table]) -> Iterable[pa.Table]:
    table = _inside(since, until, rows)
    return [table.slice(start, BATCH_ROWS) for start in range(0, table.num_rows, BATCH_ROWS)]
