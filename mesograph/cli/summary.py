"""The short summary that a job prints."""

from collections.abc import Iterator
from typing import Any

from mesograph.io.result import Result
from mesograph.io.results.folder import REPORT
from mesograph.io.storage import redact
from mesograph.io.wording import counted


def digest(result: Result, repeated: bool, drew_report: bool) -> str:
    summary = result.summary
    lines = [summary["input"]["description"]]
    if afresh := summary.get("previous", {}).get("afresh"):
        lines.insert(0, f"The scale of `community` was chosen afresh, because {afresh}.")
    if "scales" in summary:
        lines += [*_communities(summary), *_scales(summary["scales"]), *_changes(summary)]
    if "windows" in summary:
        lines = [*_windows(summary["windows"]), f"In window {summary['last_window']}: {lines[0]}", *lines[1:]]
    if summary["command"] == "stats":
        lines += _statistics(summary)
    lines += [*summary["notes"], *(f"Approximation: {each}" for each in summary["approximations"])]
    if repeated:
        there = f"{result.location} already holds the result for this input and options."
        lines.append(there if drew_report else f"Nothing to do: {there}")
    elif result.location is not None:
        lines.append(f"Wrote {result.location}: {', '.join(result.tables)}.")
    if drew_report:
        lines.append(f"Report: {result.location}/{REPORT}")
    return redact("\n".join(lines))


def _communities(summary: dict[str, Any]) -> Iterator[str]:
    tiny = summary["tiny_components"]
    found = counted(summary["sizeable_communities"], "sizeable community" if tiny["nodes"] else "community")
    largest = counted(summary["largest_community"], "node")
    verb = "Scored" if summary["command"] == "score" else "Found"
    yield f"{verb} {found}, the largest with {largest}. Modularity {summary['modularity']:.4f}."
    if tiny["nodes"]:
        yield (
            f"Besides those: {counted(tiny['communities'], 'community')} in "
            f"{counted(tiny['components'], 'tiny component')} ({counted(tiny['nodes'], 'node')}), "
            f"which makes {summary['communities']:,} in all."
        )
    if summary["command"] == "score":
        verdict = "stands out from chance" if summary["significant"] else "is not significant"
        yield f"This partition {verdict}."
    elif not summary["significant"]:
        yield "No scale is significant: a random graph with these degrees could be split as well."
        options = summary["options"]
        if options.get("k") or options.get("method", "auto") != "auto":
            yield "That is for this partition alone. Without --k and --method, every scale is searched."
    if "overlapping_nodes" in summary:
        yield f"In more than one community: {counted(summary['overlapping_nodes'], 'node')}."


def _scales(scales: list[dict[str, Any]]) -> Iterator[str]:
    if len(scales) > 1:
        yield "  scale  communities  modularity  evidence"
        for scale in scales:
            figures = f"{scale['scale']:>7}{scale['communities']:>13,}{scale['modularity']:>12.4f}"
            yield f"{figures}  {scale['evidence']}" + ("  (recommended)" if scale["recommended"] else "")


def _changes(summary: dict[str, Any]) -> Iterator[str]:
    if "previous" in summary:
        since = summary["previous"]
        moved = since["scales"][summary["recommended_scale"] - 1]["moved_nodes"]
        yield (
            f"Since the previous result: {counted(moved, 'node')} moved, {since['new_nodes']:,} new, "
            f"{since['absent_nodes']:,} absent."
        )


def _windows(windows: list[dict[str, Any]]) -> Iterator[str]:
    if afresh := [each for each in windows if each.get("afresh")]:
        yield (
            f"The scale was chosen afresh in {counted(len(afresh), 'window')}, first in window "
            f"{afresh[0]['window']}, because {afresh[0]['afresh']}."
        )
    empty = sum(not each["nodes"] for each in windows)
    span = f"{counted(len(windows), 'window')}, from {windows[0]['start']} to {windows[-1]['end']}"
    yield f"Tracked {span}." + f" Without edges: {empty:,}." * bool(empty)


def _statistics(summary: dict[str, Any]) -> Iterator[str]:
    degree, assortativity, line = summary["degree"], summary["assortativity"], summary["line_graph"]
    yield (
        f"Degree: mean {degree['mean']:,.2f}, median {degree['median']:,.10g}, largest {degree['max']:,}. "
        f"Assortativity: {'undefined' if assortativity is None else f'{assortativity:.3f}'}."
    )
    largest, tiny = (
        counted(summary[key], "node") for key in ("largest_component", "nodes_in_tiny_components")
    )
    yield f"Components: {summary['components']:,}, the largest with {largest}. In tiny ones: {tiny}."
    yield f"Line graph: {counted(line['links'], 'link')}, with {line['entries']:,} entries."
    needs = ", ".join(f"{job} {size / 1e9:,.1f} GB" for job, size in summary["memory"].items())
    yield f"Estimated memory in one process: {needs}."
