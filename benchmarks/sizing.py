"""From the rounds and bytes that each stage sends between workers, an estimate for a billion edges."""

from harness import CORES

from mesograph.jobs.memory import GraphSize, estimate

HEADINGS = [
    "Stage",
    "Rounds",
    "Sent, 2 workers",
    "Sent, 4 workers",
    "Estimate, 16 workers",
    "Estimate, 64 workers",
]
EDGES = 10**9
THREADS = 4
ROUND_SECONDS = 0.05
BYTES_A_SECOND = 5e8  # for each worker, through the work directory
ASSUMPTIONS = (
    f"The estimates are for {EDGES:,} edges and workers of {THREADS} threads. They take work and bytes to "
    f"grow as the edges, work to share out evenly, a round to cost {ROUND_SECONDS} s, and each worker to "
    f"read {BYTES_A_SECOND / 1e6:.0f} MB/s. No such run has been made."
)


def sent_between(workers, two, four):
    """Bytes are shuffled, in proportion to (w − 1) / w, or broadcast, to w − 1. Two runs tell which."""
    broadcast = min(max((four - 1.5 * two) / 1.5, 0), two)
    shuffled = 2 * (two - broadcast)
    return shuffled * (workers - 1) / workers + broadcast * (workers - 1)


def sizing(harness, graphs):
    graph = graphs.planted(10)
    two, four = (harness.command("communities", graph, workers=count, threads=1).summary for count in (2, 4))
    on_threads = harness.command("communities", graph).summary["seconds"]
    growth = EDGES / two["input"]["edges"]
    stages = {
        stage: (traffic["rounds"], sent(traffic), sent(four["traffic"][stage]), on_threads.get(stage, 0))
        for stage, traffic in two["traffic"].items()
    }
    stages[f"all, {graph.name}"] = tuple(map(sum, zip(*stages.values(), strict=True)))
    for stage, (rounds, by_two, by_four, seconds) in stages.items():
        cells = [stage, str(rounds), f"{by_two / 1e6:,.0f} MB", f"{by_four / 1e6:,.0f} MB"]
        for workers in (16, 64):
            moved = growth * sent_between(workers, by_two, by_four)
            work = growth * seconds * CORES / (workers * THREADS)
            total = work + rounds * ROUND_SECONDS + moved / workers / BYTES_A_SECOND
            cells.append(f"{moved / 1e9:,.0f} GB sent, {total:,.0f} s")
        yield cells
    yield [
        "memory for each worker, spilling nothing",
        "",
        "",
        "",
        *(_memory(two, count) for count in (16, 64)),
    ]


def _memory(summary, workers):
    nodes = EDGES * summary["input"]["nodes"] // summary["input"]["edges"]
    size = GraphSize(EDGES, nodes, 2 * EDGES, 0, weighted=False, directed=False, text_ids=False, guessed=True)
    needs = estimate("communities", size, THREADS)
    return f"{(needs.least_worker + needs.peak / workers) / 1e9:.0f} GB"


def sent(traffic):
    """Blocks and vectors pass through the work directory, and tasks through the scheduler."""
    return traffic.get("bytes_read", 0) + traffic.get("bytes_sent", 0)
