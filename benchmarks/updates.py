"""Measures `--previous` and `track`: how steady ids are, what quality they cost, and processor time.

python benchmarks/updates.py [ROW ...] [--graphs NAME ...] [--edges FILE]
"""

import argparse
import tempfile
import time
from pathlib import Path

import inputs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import mesograph as mg

DAYS = 30
NOT_SEARCH = ("read", "tables", "write", "ids")


def edges_of(name):
    if name == "planted":
        return mg.generate("lfr", nodes=10_000, degree=16, mixing=0.4, seed=1).edges
    return pq.read_table(inputs.public(name).edges)


def shuffled(edges):
    return edges.take(np.random.default_rng(0).permutation(len(edges)))


def kept(before, after):
    columns = ["node", "community"]
    both = after.arrow("nodes", columns).join(before.arrow("nodes", columns), "node", None, "inner", "_now")
    return pc.mean(pc.equal(both["community"], both["community_now"])).as_py()


def counts(result):
    return " ".join(
        f"{each['communities']}{'*' * each['recommended']} ({each['modularity']:.3f})"
        for each in result.summary["scales"]
    )


def days(arguments, folder):
    """Each day 0.5% of the edges leave and 0.5% arrive."""
    job = getattr(mg, arguments.job)
    for name in arguments.graphs:
        edges = shuffled(edges_of(name))
        step = round(len(edges) / (200 + DAYS))
        graphs = [edges.slice(day * step, len(edges) - DAYS * step) for day in range(DAYS + 1)]
        first = last = job(graphs[0], out=folder / f"{name}-0", threads=1)
        shares = []
        for day, graph in enumerate(graphs[1:], 1):
            before, last = last, job(graph, out=folder / f"{name}-{day}", previous=last, threads=1)
            shares.append(kept(before, last))
        fresh = job(graphs[-1], threads=1)
        count = last.summary["communities"]
        nearest = min(fresh.summary["scales"], key=lambda scale: abs(np.log(scale["communities"] / count)))
        yield (
            f"{name}: {min(shares):.1%} keep their id on the worst day, {np.mean(shares):.1%} on average. "
            f"Modularity {first.summary['modularity']:.4f}, then {last.summary['modularity']:.4f}; "
            f"fresh {fresh.summary['modularity']:.4f}, or {nearest['modularity']:.4f} at the nearest "
            f"scale. Communities {counts(first)}, then {counts(last)}; fresh {counts(fresh)}."
        )


def events(arguments, folder):
    """Groups of 50 with 1% of the edges drawn again each day, and a planted event on every third day."""
    random, group = np.random.default_rng(0), np.append(np.arange(20_000) // 50, np.full(50, -1))

    def drawn(sources):
        order = np.argsort(group, kind="stable")
        first, last = (np.searchsorted(group[order], group[sources], side) for side in ("left", "right"))
        inside, anywhere = (
            order[random.integers(first, last)],
            random.choice(order[group[order] >= 0], len(sources)),
        )
        return np.column_stack([sources, np.where(random.random(len(sources)) < 0.3, anywhere, inside)])

    planted = {
        3: ("born", np.arange(20_000, 20_050), 400, np.arange(20_000, 20_050)),
        6: ("ended", np.arange(50), -1, np.arange(50)),
        9: ("split", np.arange(50, 75), 401, np.arange(50, 100)),
        12: ("merged", np.arange(100, 150), 3, np.arange(100, 200)),
    }
    edges, last, reported = drawn(np.repeat(np.arange(20_000), 8)), None, []
    for day in range(DAYS + 1):
        again = random.random(len(edges)) < 0.005
        if day in planted:
            _, nodes, label, touched = planted[day]
            group[nodes] = label
            edges = np.concatenate([edges, drawn(np.repeat(nodes[nodes >= 20_000], 8))])
            edges = edges[group[edges[:, 0]] >= 0]
            again = np.isin(edges[:, 0], touched) | (group[edges[:, 1]] < 0)
        edges[again] = drawn(edges[again, 0])
        last = mg.communities(edges, out=folder / f"events-{day}", previous=last, threads=1)
        if day:
            rows = last.arrow("changes").filter(pc.field("scale") == last.summary["recommended_scale"])
            reported += [(day, event) for event in rows["event"].to_pylist() if event != "continued"]
    yield f"Planted {[(day, event[0]) for day, event in planted.items()]}; reported {reported}."


def doubling(arguments, folder):
    """The half of the edges that has the lowest ids, and then all of it."""
    for name in arguments.graphs:
        edges = edges_of(name)
        ends = np.column_stack([edges[end].to_numpy() for end in ("source", "target")])
        later = np.unique(ends, return_inverse=True)[1].max(axis=1)
        before = mg.communities(edges.filter(later <= np.median(later)), out=folder / f"{name}-half")
        after, fresh = mg.communities(edges, previous=before), mg.communities(edges)
        yield (
            f"{name}, doubled: {kept(before, after):.1%} keep their id. Modularity "
            f"{after.summary['modularity']:.4f}, fresh {fresh.summary['modularity']:.4f}. "
            f"Communities {counts(before)}, then {counts(after)}; fresh {counts(fresh)}."
        )


def timed(job, *inputs, **options):
    began = time.process_time()
    result = job(*inputs, threads=1, **options)
    return time.process_time() - began, result


def search_seconds(seconds, result):
    """The search's part of a call's processor time, going by the stages' wall times."""
    stages = result.summary["seconds"]
    return seconds * sum(stages[name] for name in stages.keys() - NOT_SEARCH) / sum(stages.values())


def large(arguments):
    return shuffled(pq.read_table(arguments.edges or inputs.Graphs(1, False).planted(10).edges))


def speed(arguments, folder):
    """Half of the changed edges leave, and half arrive."""
    edges = large(arguments)
    small = mg.communities(edges.slice(0, 200_000), out=folder / "warm", threads=1)  # loads the kernels
    mg.communities(edges.slice(1000, 200_000), previous=small, threads=1)
    for share in arguments.shares:
        step = round(len(edges) * share / (2 + share))
        before = mg.communities(edges.slice(step), out=folder / f"before-{share}", threads=1)
        graph = mg.read_graph(edges.slice(0, len(edges) - step), threads=1)
        fresh, update = timed(mg.communities, graph), timed(mg.communities, graph, previous=before)
        searches = search_seconds(*fresh), search_seconds(*update)
        yield (
            f"{share:.1%} changed: the search takes {searches[1]:.2f} s, and a fresh one {searches[0]:.2f} s "
            f"({searches[0] / searches[1]:.1f}x); the call {update[0]:.2f} s and {fresh[0]:.2f} s "
            f"({fresh[0] / update[0]:.1f}x). {kept(before, update[1]):.1%} keep their id. Modularity "
            f"{update[1].summary['modularity']:.4f}, fresh {fresh[1].summary['modularity']:.4f}."
        )


def sliding(arguments, folder):
    """20 windows that slide by a twentieth of their length."""
    for name in arguments.graphs:
        edges, log = shuffled(edges_of(name)), folder / f"{name}-log.parquet"
        pq.write_table(edges.append_column("day", pa.array(np.arange(len(edges)) * 39 // len(edges))), log)
        mg.track(log, time="day", every=19, window=20, threads=1)  # loads the kernels
        together, _ = timed(mg.track, log, time="day", every=1, window=20)
        apart = sum(timed(mg.communities, log, time="day", since=day, until=day + 20)[0] for day in range(20))
        yield f"{name}: track takes {together:.1f} s, and 20 runs {apart:.1f} s ({together / apart:.0%})."


ROWS = {row.__name__: row for row in (days, events, doubling, speed, sliding)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", choices=ROWS)
    parser.add_argument("--graphs", nargs="+", default=["email-urv", "pgp", "planted", "cond-mat-2005"])
    parser.add_argument("--job", choices=["communities", "overlap"], default="communities", help="for `days`")
    parser.add_argument("--edges", help="for `speed`, in place of a planted graph of 10M edges")
    parser.add_argument("--shares", nargs="+", type=float, default=[0.001, 0.3], help="for `speed`")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for row in arguments.rows or ROWS:
            for line in ROWS[row](arguments, Path(folder)):
                print(line, flush=True)


if __name__ == "__main__":
    main()
