"""The `track` job: a chain of updates over the windows of an event log."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.arrays import Counts, Ids
from mesograph.distributed_algos.arrow import as_numpy, as_table
from mesograph.distributed_algos.partitions.profile import node_profile
from mesograph.distributed_algos.scales.scale import Scale, Scales
from mesograph.engine.runner import Held, Runner, hold
from mesograph.engine.threads import ThreadRunner
from mesograph.errors import InputError
from mesograph.io.graph import Coded, Graph, align, look_up, node_table
from mesograph.io.readers.log import Log, spelt
from mesograph.io.readers.window import Window
from mesograph.jobs.communities import described, solved
from mesograph.jobs.previous import MEASURES, Kept, Previous, load_previous, measure_change, numbered_ids
from mesograph.jobs.tables.outcome import Outcome
from mesograph.jobs.tables.timeline import timeline_part, window_changes
from mesograph.options import InputOptions, TrackOptions

BLOCKS_IN_A_PART = 8


class Solved(NamedTuple):
    """A window that has edges."""

    window: int
    labels: Ids
    ids: Counts
    summary: dict[str, Any]  # what the next update reads of a result's summary
    nodes: list[Held[pa.Table]]  # each node's `community`, and the `MEASURES`
    changes: pa.Table


class Chain(NamedTuple):
    windows: list[dict[str, Any]]  # as the summary has them
    last: Solved | None
    away: list[Held[pa.Table]]  # the latest `community` of each node that `last` lacks
    timeline: list[Held[pa.Table]]
    changes: list[Held[pa.Table]]


def run(
    edges: Any, reading: InputOptions, options: TrackOptions, runner: ThreadRunner
) -> tuple[Graph, Outcome]:
    """The last window's graph, and the tables."""
    log = Log(edges, reading, options.every, options.window or options.every, runner)
    whole = not any(isinstance(bound, float) for window in log.windows for bound in window)
    latest: dict[int, Graph] = {}

    def step(chain: Chain) -> Chain:
        number = len(chain.windows)
        window = log.windows[number]
        runner.tell(f"window {number + 1:,} of {len(log.windows):,}", number / len(log.windows))
        with _unshown(runner):
            if (graph := log.graph(window, runner)) is None:
                return chain._replace(windows=[*chain.windows, _facts(number, window, None)])
            latest.clear()
            latest[number] = graph
            solve = partial(_advanced, chain.last, chain.away, graph, number, window, whole, options)
            last, away, parts = (
                runner.in_one_place(solve) if len(graph.structure.blocks) == 1 else solve(runner)
            )
        changes = [runner.share(last.changes)] if last.changes.num_rows else []
        facts = _facts(number, window, last)
        return Chain([*chain.windows, facts], last, away, chain.timeline + parts, chain.changes + changes)

    staged = sum(runner.seconds.values())
    with runner.stage("windows"):
        chain = runner.iterate(
            lambda: Chain([], None, [], [], []), step, lambda c: len(c.windows) == len(log.windows)
        )
        staged = sum(runner.seconds.values()) - staged
    runner.seconds["windows"] -= staged  # the windows' own stages are listed too
    if (last := chain.last) is None:
        raise InputError(f"{log.source.name} has no edges in any of its {len(log.windows):,} windows.")
    graph = latest.get(last.window) or log.graph(log.windows[last.window], runner)
    assert graph is not None
    graph = log.with_node_list(graph, runner)
    earlier = last.summary
    found = Scales(
        [Scale(last.labels, earlier["scales"][0]["figures"])], 0, earlier["significant"], earlier["notes"]
    )
    outcome = described(graph, options, found, Kept([last.ids], last.changes, {}), runner)
    outcome.tables.update(timeline=chain.timeline, changes=chain.changes or [runner.share(last.changes)])
    outcome.summary.update(windows=chain.windows, last_window=last.window, next_id=earlier["next_id"])
    return graph, outcome


def _advanced(
    last: Solved | None,
    away: list[Held[pa.Table]],
    graph: Graph,
    number: int,
    window: Window,
    whole: bool,
    options: TrackOptions,
    runner: Runner,
) -> tuple[Solved, list[Held[pa.Table]], list[Held[pa.Table]]]:
    """This window, the nodes that are away in it, and its parts of `timeline`."""
    if options.k is not None and options.k > graph.structure.nodes:
        raise InputError(
            f"--k {options.k} is more than the {graph.structure.nodes} nodes of window {number}."
        )
    previous = None
    if last is not None:
        previous = _as_previous(last, away, graph, runner)
    elif options.previous:
        previous = load_previous(options.previous, graph, runner).followed()
    found, kept = solved(graph, options, previous, runner, nested=False)
    labels, evidence = found.scales[found.recommended]
    ids = kept.ids[0] if kept else np.arange(int(labels.max()) + 1)
    since = kept.summary["previous"] if kept else {}
    profile = node_profile(graph.structure, labels, runner)
    summary = {
        "command": "track",
        "options": options.model_dump(),
        "input": {"nodes": graph.structure.nodes, "edges": graph.summary["edges"]},
        "scales": [{"figures": evidence}],
        "modularity": profile.modularity,
        "significant": found.significant,
        "notes": found.notes,
        "next_id": since.get("next_id", len(ids)),
        "afresh": since.get("afresh"),
        "moved_nodes": since.get("moved_nodes", 0),
    }
    changes = window_changes(number, kept.changes if kept else None, last.ids if last else None)
    nodes = runner.map(
        _made, node_table(graph, {"community": Coded(labels, ids)}, runner, profile.node_columns)
    )
    if last is not None and kept is not None:
        away = runner.map(partial(_still_away, runner.share(kept.changes)), [[*last.nodes, *away]], [nodes])
    runs = [nodes[at : at + BLOCKS_IN_A_PART] for at in range(0, len(nodes), BLOCKS_IN_A_PART)]
    parts = runner.map(partial(timeline_part, number, window, whole), runs)
    return Solved(number, labels, ids, summary, nodes, changes), away, parts


def _as_previous(last: Solved, away: list[Held[pa.Table]], graph: Graph, runner: Runner) -> Previous:
    """A node that was away starts in the community that it last had."""
    earlier = align(graph, [*last.nodes, *away], ["community", *MEASURES], runner)
    labels, ids = numbered_ids(earlier["community"], last.ids)
    return Previous(last.summary, [labels], [ids], 0, *measure_change(graph, earlier, runner))


def _made(part: Held[pa.Table]) -> Held[pa.Table]:
    return hold(part.get().drop_columns("participation"))


def _still_away(
    changes: Held[pa.Table], earlier: Sequence[Held[pa.Table]], now: Sequence[Held[pa.Table]]
) -> Held[pa.Table]:
    """The earlier nodes that are absent now. Where their community has merged, they follow it."""
    absent = look_up(earlier, [part.get() for part in now], ["community"])["community"].is_null()
    rows = pa.concat_tables([part.get() for part in earlier]).filter(absent)
    events = changes.get()
    merged = events.filter(pc.match_substring(events["event"], "merged"))
    old, new = as_numpy(merged["previous"]), as_numpy(merged["community"])
    community, order = as_numpy(rows["community"]).copy(), np.argsort(old)
    follows = np.isin(community, old)
    community[follows] = new[order[np.searchsorted(old, community[follows], sorter=order)]]
    columns = {name: rows[name] for name in rows.column_names}
    none = {"degree": np.zeros(len(rows), np.int64), "strength": np.zeros(len(rows))}
    return hold(as_table(columns | none | {"community": community, "internal_strength": none["strength"]}))


def _facts(number: int, window: Window, last: Solved | None) -> dict[str, Any]:
    start, end = (spelt(bound) if isinstance(bound, datetime) else bound for bound in window)
    facts = {"window": number, "start": start, "end": end}
    if last is None:
        return facts | {"nodes": 0, "edges": 0, "communities": 0}
    figures = {key: last.summary[key] for key in ("modularity", "significant", "moved_nodes", "afresh")}
    return {**facts, **last.summary["input"], "communities": len(last.ids), **figures}


@contextmanager
def _unshown(runner: Runner) -> Iterator[None]:
    """A line for each stage of each window would bury the rest."""
    progress, runner.progress = runner.progress, None
    try:
        yield
    finally:
        runner.progress = progress
