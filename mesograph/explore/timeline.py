"""What became of nodes and communities: through the windows of a timeline, or since a previous result."""

import numpy as np

from mesograph.distributed_algos.arrow import as_numpy
from mesograph.explore.catalogue import Catalogue, Row
from mesograph.explore.memberships import keys_of


def path(catalogue: Catalogue, node: Row) -> list[Row]:
    """The node's rows of `timeline`, in order of time."""
    if not catalogue.has("timeline"):
        return []
    table = catalogue.table("timeline")
    rows = table.select(["window", "start", "end", "community"], **keys_of(node, table))
    return list(rows.sort_by("window").to_pylist())


def history(catalogue: Catalogue, community: int) -> list[Row]:
    """For each window that a community of the timeline is in, its size and what happened to it."""
    if not catalogue.has("timeline"):
        return []
    timeline, windows = catalogue.table("timeline"), dict[int, Row]()
    for picked in timeline.where(community=community):
        numbers = as_numpy(picked.fetch(["window"])[0])
        _, first, counts = np.unique(numbers, return_index=True, return_counts=True)
        rows = picked.only(np.sort(first)).fetch(["window", "start", "end"]).sort_by("window").to_pylist()
        for row, count in zip(rows, counts.tolist(), strict=True):
            windows.setdefault(row["window"], row | {"size": 0})["size"] += count
    return [windows[window] for window in sorted(windows)]


def changes(catalogue: Catalogue, scale: int, community: int) -> list[Row]:
    """The rows of `changes` that name the community, before or after."""
    if not catalogue.has("changes"):
        return []
    table = catalogue.table("changes")
    at = {"scale": scale} if table.having("scale") else {}
    after, before = (table.select(**at, **{end: community}).to_pylist() for end in ("community", "previous"))
    return [*after, *(row for row in before if row["community"] != community)]
