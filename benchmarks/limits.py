"""The rows on scale, memory and small work, where we run beside ourselves or against a bound."""

import subprocess
from contextlib import suppress

import inputs
import pyarrow.parquet as pq
import scores
from harness import CORES, MESOGRAPH
from table import Line

GB = 1e9


def _cost(run):
    return f"{run.seconds:.1f} s, {run.peak / GB:.2f} GB"


def _within(work, run, gigabytes, quality=""):
    met = run.peak <= gigabytes * GB
    return Line(work, _cost(run) + quality, "", f"{run.peak / GB:.2f} GB", f"within {gigabytes} GB", met)


def _no_longer(work, seconds, beside, other_seconds, factor):
    ratio = seconds / other_seconds
    cells = f"{seconds:.2f} s", f"{beside}: {other_seconds:.2f} s", f"{ratio:.2f} times as long"
    return Line(work, *cells, f"at most {factor}", ratio <= factor)


def _same_labels(one, other):
    return scores.read_nodes(one.out).sort_by("node").equals(scores.read_nodes(other.out).sort_by("node"))


def _ami(graph, run):
    return f"; AMI {scores.ami(pq.read_table(graph.truth), scores.read_nodes(run.out)):.3f}"


def _estimate(harness, job, graph):
    peak = harness.command(job, graph).peak
    estimate = harness.command("stats", graph).summary["memory"][job]
    error = estimate / peak - 1
    cells = f"estimated {estimate / GB:.2f} GB", f"measured {peak / GB:.2f} GB", f"{error:+.0%}"
    return Line(f"The memory estimate, `{job}`, {graph.name}", *cells, "within 30%", abs(error) <= 0.3)


def real_graphs(harness, graphs):
    dblp, web = graphs.public("com-dblp"), graphs.public("web-NotreDame")
    default = harness.command("communities", dblp)
    multilevel = harness.command("communities", dblp, method="multilevel")
    yield _no_longer(f"The default job, {dblp.name}", default.seconds, "`multilevel`", multilevel.seconds, 4)
    yield _within(f"The default job, {dblp.name}", default, 1.5)
    yield _within(f"`overlap`, {dblp.name}", harness.command("overlap", dblp), 2)
    yield _within(f"`overlap --directed`, {web.name}", harness.command("overlap", web, directed=True), 4)
    for job in ("communities", "overlap", "spectrum"):
        yield _estimate(harness, job, dblp)


def ten_million(harness, graphs):
    planted, hubs = graphs.planted(10), graphs.hubs(10)
    for job, graph in [("overlap", planted), ("communities", hubs)]:
        run = harness.command(job, graph)
        yield _within(f"`{job}`, {graph.name}", run, 2.5, _ami(graph, run))
        yield _estimate(harness, job, graph)
    yield _estimate(harness, "communities", planted)
    csv, parquet = (harness.python("read_graph", graph).call for graph in (inputs.as_csv(planted), planted))
    yield _no_longer(f"Loading {planted.name} from CSV", csv, "Parquet", parquet, 3)


def scale(harness, graphs):
    tenth, graph = graphs.planted(10), graphs.planted(100)
    small, large = harness.command("communities", tenth), harness.command("communities", graph)
    yield _within(f"The default job, {graph.name}", large, 8, _ami(graph, large))
    yield _no_longer(f"The default job, {graph.name}", large.seconds, tenth.name, small.seconds, 13)
    yield _estimate(harness, "communities", graph)


def largest(harness, graphs):
    tenth, graph = graphs.planted(30), graphs.planted(300)
    small, large = harness.command("communities", tenth), harness.command("communities", graph)
    yield _within(f"The default job, {graph.name}", large, 20, _ami(graph, large))
    yield _no_longer(f"The default job, {graph.name}", large.seconds, tenth.name, small.seconds, 13)


def resuming(harness, graphs):
    graph, work = graphs.planted(15), next(harness.outs)
    whole, out = harness.command("communities", graph, work_dir=work), next(harness.outs)
    command = [MESOGRAPH, "communities", graph.edges, out, f"--work-dir={work}", f"--threads={CORES}"]
    with suppress(subprocess.TimeoutExpired):  # which kills it
        subprocess.run(command, timeout=0.7 * whole.seconds, capture_output=True, check=True)
    resumed = harness.once(lambda _: command)._replace(out=out)
    line = _no_longer(f"Resuming from 70%, {graph.name}", resumed.seconds, "a whole run", whole.seconds, 0.6)
    yield line._replace(met=line.met and resumed.summary["run"]["resumed"] and _same_labels(whole, resumed))


def workers(harness, graphs):
    graph = graphs.planted(30)
    runs = (harness.python("on_running_workers", graph, workers=count) for count in (0, 1, 2))
    threads, one, two = (run._replace(seconds=run.call, out=run.out / "result") for run in runs)
    same = _same_labels(one, threads) and _same_labels(two, threads)
    work = f"Two one-thread workers, {graph.name}"
    yield Line(
        work,
        f"{two.seconds:.2f} s; {'the same' if same else 'other'} labels",
        f"one such worker: {one.seconds:.2f} s",
        f"{one.seconds / two.seconds:.2f}x",
        "1.6x",
        one.seconds >= 1.6 * two.seconds and same,
    )
    yield _no_longer(work, two.seconds, "two threads", threads.seconds, 1.3)


def limited_workers(harness, graphs):
    graph = graphs.planted(100)
    alone = harness.command("communities", graph)
    limit = int(1.45 * GB)
    run = harness.command("communities", graph, workers=4, threads=1, memory_limit=limit)
    same = _same_labels(run, alone)
    yield Line(
        f"Four workers of {limit / GB:.2f} GB, {graph.name}",
        f"{run.seconds:.1f} s",
        f"one process: {_cost(alone)}",
        f"{'the same' if same else 'other'} labels; the client and scheduler took {run.peak / GB:.2f} GB",
        "the same labels, and under 1 GB",
        same and run.peak < GB,
    )


def small_work(harness, graphs):
    karate = inputs.public("karate")
    usage, warm = harness.best(lambda out: [MESOGRAPH, "--help"]), harness.command("communities", karate)
    yield Line("`--help`", measured=f"{usage.seconds:.2f} s", target="under 0.3 s", met=usage.seconds < 0.3)
    yield Line(
        "karate, as a command", measured=f"{warm.seconds:.2f} s", target="under 2 s", met=warm.seconds < 2
    )

    for graph in (karate, graphs.public("com-dblp")):
        warm = harness.command("communities", graph)
        empty = str(next(harness.outs))
        cold = harness.once(
            lambda out, edges=graph.edges: [MESOGRAPH, "communities", edges, out], NUMBA_CACHE_DIR=empty
        )
        compiling, told = cold.seconds - warm.seconds, cold.compiled
        yield Line(
            f"A first run, {graph.name}",
            f"{cold.seconds:.1f} s",
            f"a later run: {warm.seconds:.1f} s",
            f"{compiling:.1f} s compiling, and it {'says' if told else 'does not say'} so",
            "under 20 s, and says so",
            compiling < 20 and told,
        )
