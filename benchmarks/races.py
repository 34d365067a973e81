"""The rows that run a peer beside us. Each yields the lines of the table."""

from functools import partial
from statistics import geometric_mean

import pyarrow.compute as pc
import pyarrow.parquet as pq
import scores
from inputs import public, with_string_ids
from peers import TOLERANCE
from table import Line

EIGSH = ["eigsh float32", "eigsh float32, one thread", "eigsh float64"]
AMI_NOISE = 0.0005  # scores are compared as printed


def _ours(call, command, quality):
    return f"{call:.2f} s in Python, {command.seconds:.2f} s as a command; {quality}"


def _theirs(name, run, quality):
    if run.cut_off:
        return f"{name}: cut off at {run.cut_off:.0f} s"
    return f"{name}: {run.call:.2f} s, {run.seconds:.2f} s as a script; {quality}"


def _ratios(call, command, peer):
    bound = "over " if peer.cut_off else ""
    return f"{bound}{peer.call / call:.2f}x in Python, {bound}{peer.seconds / command.seconds:.2f}x whole"


def _modularity(graph, run):
    return scores.modularity(scores.edge_list(graph.edges), scores.read_nodes(run.out))


def _ami(graph, run):
    return scores.ami(pq.read_table(graph.truth), scores.read_nodes(run.out))


def _score_both(score, graph, command, peer):
    """A peer that was cut off has no answer, so it is credited with a perfect one."""
    return score(graph, command), 1.0 if peer.cut_off else score(graph, peer)


def eigenpairs(harness, graphs):
    real = ["cond-mat-2005", "com-dblp", "facebook-wosn-links"]
    ratios, sound = [], True
    for graph in [*map(graphs.public, real), graphs.groups(1), graphs.groups(10)]:
        for top in (32, 64):
            command = harness.command("spectrum", graph, top=top)
            solve = harness.python("eigensolve", graph, top=top)
            call = solve.call
            name, peer = harness.peer(EIGSH, graph, top, at_least=3 * call)
            edges = scores.edge_list(graph.edges)
            values, residual = scores.eigenpairs(edges, solve.out)
            right, check = residual <= 1.01 * TOLERANCE, ""
            if not peer.cut_off:
                their_values, their_residual = scores.eigenpairs(edges, peer.out)
                # No Ritz value exceeds its eigenvalue, so the side with a lower one has missed a pair.
                right &= (their_values - values).max() <= 2 * TOLERANCE * values.max()
                check = f"residual {their_residual:.1e}, values within {abs(their_values - values).max():.0e}"
            ratios.append(peer.call / call)
            sound &= right
            yield Line(
                f"Top {top} eigenpairs, {graph.name}",
                _ours(call, command, f"residual {residual:.1e}"),
                _theirs(name, peer, check),
                _ratios(call, command, peer),
                "no slower, and the same pairs",
                ratios[-1] >= 1 and right,
            )
    mean = geometric_mean(ratios)
    yield Line(
        "Eigenpairs, all of the above",
        measured=f"{mean:.2f}x in geometric mean, {min(ratios):.2f}x at worst",
        target="2x, and slower on none",
        met=mean >= 2 and min(ratios) >= 1 and sound,
        point={"chart": "speed", "work": "eigenpairs of five graphs, beside eigsh", "ratio": mean},
    )


def _race_on_ami(harness, work, graph, peers, factor, *numbers, **options):
    command = harness.command("communities", graph, **options)
    call = harness.python("communities", graph, **options).call
    name, peer = harness.peer(peers, graph, *numbers, at_least=1.1 * factor * command.seconds)
    ours, theirs = _score_both(_ami, graph, command, peer)
    return Line(
        f"{work}, {graph.name}",
        _ours(call, command, f"AMI {ours:.3f}"),
        _theirs(name, peer, f"AMI {theirs:.3f}"),
        _ratios(call, command, peer),
        f"{factor}x both ways, at no lower AMI",
        min(peer.call / call, peer.seconds / command.seconds) >= factor and ours >= theirs - AMI_NOISE,
    )


def spectral(harness, graphs):
    peers = ["eigsh + KMeans", "scikit-learn"]
    for graph in (graphs.groups(1), graphs.groups(10)):
        k = pc.count_distinct(pq.read_table(graph.truth)["community"]).as_py()
        yield _race_on_ami(
            harness, f"`--method spectral --k {k}`", graph, peers, 2, k, method="spectral", k=k
        )


def infomap(harness, graphs):
    yield _race_on_ami(harness, "The default job", graphs.planted(10), ["Infomap"], 5)


def optimiser(harness, graphs):
    dblp = graphs.public("com-dblp")
    inputs = [dblp, graphs.public("facebook-wosn-links"), graphs.planted(10), graphs.hubs(10)]
    races = [(dblp, "igraph Leiden", 1, 0.003), *((graph, "ParallelLeiden", 2, 0.002) for graph in inputs)]
    for graph, rival, factor, slack in races:
        command = harness.command("communities", graph, method="multilevel")
        stages = harness.python("communities", graph, method="multilevel").summary["seconds"]
        call = stages["communities"] + stages.get("tiny components", 0)
        name, peer = harness.peer([rival], graph, at_least=10 * call)
        ours, theirs = _score_both(_modularity, graph, command, peer)
        yield Line(
            f"The optimiser, {graph.name}",
            _ours(call, command, f"modularity {ours:.4f}"),
            _theirs(name, peer, f"modularity {theirs:.4f}"),
            _ratios(call, command, peer),
            f"{factor}x in Python, with modularity within {slack}",
            peer.call >= factor * call and ours >= theirs - slack,
        )


def fastest_leiden(harness, graphs):
    """The whole call, with its tables, beside the solver alone."""
    real = [*map(graphs.public, ("com-dblp", "facebook-wosn-links")), public("knn-har", "labelled")]
    planted, ratios = graphs.planted(10), []
    for graph in [*real, graphs.dense(), planted]:
        ours = harness.python("communities", graph, method="multilevel")
        name, peer = harness.peer(["libreville"], graph, at_least=10 * ours.call)
        modularity = ours.summary["modularity"], _modularity(graph, peer)
        ratios.append(peer.call / ours.call)
        yield Line(
            f"`multilevel`, {graph.name}",
            f"{ours.call:.3f} s; modularity {modularity[0]:.4f}",
            f"{name}: {peer.call:.3f} s; modularity {modularity[1]:.4f}",
            f"{ratios[-1]:.2f}x",
            "2x, with modularity within 0.002",
            ratios[-1] >= 2 and modularity[0] >= modularity[1] - 0.002,
            {"chart": "speed", "work": f"multilevel, {graph.name}, beside {name}", "ratio": ratios[-1]},
        )
    mean = geometric_mean(ratios)
    yield Line("`multilevel`, all of those", measured=f"{mean:.2f}x", target="3x", met=mean >= 3)
    for graph, target in [(planted, "1x"), (graphs.groups(10), "1x"), (real[0], ""), (real[2], "")]:
        call = harness.python("communities", graph).call
        name, peer = harness.peer(["libreville"], graph)
        point = {"chart": "speed", "work": f"default, {graph.name}, beside {name}", "ratio": peer.call / call}
        cells = f"{call:.2f} s", f"{name}: {peer.call:.2f} s", f"{peer.call / call:.2f}x", target
        yield Line(f"The default job, {graph.name}", *cells, call <= peer.call if target else None, point)


def whole_command(harness, graphs):
    planted = graphs.planted(10)
    for graph in (planted, with_string_ids(planted)):
        multilevel = harness.command("communities", graph, method="multilevel")
        default = harness.command("communities", graph)
        name, script = harness.peer(["PLM", "ParallelLeiden"], graph, at_least=3 * multilevel.seconds)
        ours, theirs = _score_both(_modularity, graph, multilevel, script)
        line = partial(Line, peer=f"PyArrow and {_theirs(name, script, f'modularity {theirs:.4f}')}")
        yield line(
            f"Parquet to Parquet, `--method multilevel`, {graph.name}",
            f"{multilevel.seconds:.2f} s; modularity {ours:.4f}",
            measured=f"{script.seconds / multilevel.seconds:.2f}x",
            target="2x",
            met=script.seconds >= 2 * multilevel.seconds,
        )
        yield line(
            f"Parquet to Parquet, the default job, {graph.name}",
            f"{default.seconds:.2f} s; modularity {_modularity(graph, default):.4f}",
            measured=f"{default.seconds / script.seconds:.2f} times as long",
            target="at most 1.5",
            met=default.seconds <= 1.5 * script.seconds,
        )


def em_sweep(harness, graphs):
    graph = graphs.public("com-dblp")
    seconds = harness.python("sweep_and_product", graph).summary["seconds"]
    sweep, product = seconds["sweep"], seconds["product"]
    yield Line(
        f"One EM sweep, {graph.name}",
        f"{sweep:.3f} s",
        f"SciPy, the line graph times a vector: {product:.3f} s",
        f"{sweep / product:.2f} times as long",
        "at most 5",
        sweep <= 5 * product,
    )


def overlap(harness, graphs):
    graph = graphs.public("com-dblp")
    command, call = harness.command("overlap", graph), harness.python("overlap", graph).call
    name, peer = harness.peer(["igraph Leiden"], graph)
    ours, theirs = _score_both(_modularity, graph, command, peer)
    ratios = call / peer.call, command.seconds / peer.seconds
    yield Line(
        f"`overlap`, {graph.name}",
        _ours(call, command, f"modularity of the primary communities {ours:.4f}"),
        _theirs(name, peer, f"modularity {theirs:.4f}"),
        "{:.2f} times as long in Python, {:.2f} whole".format(*ratios),
        "at most 5 both ways",
        max(ratios) <= 5,
    )
