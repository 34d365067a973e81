"""Which columns hold the two nodes and the weight."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import permutations
from typing import NamedTuple, Protocol

from mesograph.errors import InputError
from mesograph.options import InputOptions

# Words that mark the two ends, alone or beside a common stem: `source`, `src_id`, `FromNodeId`.
END_WORDS = (
    ("source", "target"),
    ("src", "dst"),
    ("src", "dest"),
    ("src", "tgt"),
    ("src", "trg"),
    ("source", "destination"),
    ("source", "dest"),
    ("from", "to"),
    ("origin", "destination"),
    ("origin", "dest"),
    ("sender", "receiver"),
    ("sender", "recipient"),
    ("startid", "endid"),  # Neo4j's
)
END_SUFFIXES = (("0", "1"), ("1", "2"), ("a", "b"), ("u", "v"), ("i", "j"))
WEIGHT_NAMES = ("weight", "weights", "edgeweight", "wt", "w", "value", "combinedscore", "score", "count")
NODE_NAMES = ("node", "nodeid", "id")
LABEL_NAMES = ("label", "name")
ATTRIBUTE = "attribute "  # before a column's name, the role of a further column of a list of nodes
APOC_ENDS = (("_start", "_end"), ("start.id", "end.id"))  # of Neo4j's exports, whose other rows are nodes
NEO4J_MARKS = re.compile(r"(?<=_ID)\((.*)\)$|(?<=.):(?:int|long|short|float|double|string|\w*date\w*)$")
MOST_LISTED = 20
FEATURES_REMEDY = (
    "If each row is a sample with its features, make a graph of it first, as with "
    "sklearn.neighbors.kneighbors_graph(table, 15)."
)


class Columns(Protocol):
    """Finds the columns that a table is read for."""

    @property
    def least(self) -> int:
        """How many columns the table must have."""

    def named_in(self, fields: Sequence[str]) -> bool:
        """Whether a row of text is surely the header."""

    def pick(self, names: Sequence[str], where: str) -> dict[str, int]:
        """The position of each role. A table with no header has the names `0`, `1` …"""


class EdgeColumns(NamedTuple):
    options: InputOptions
    least: int = 2

    def named_in(self, fields: Sequence[str]) -> bool:
        asked = [str(name) for name in (self.options.source, self.options.target) if name is not None]
        named = [name for name in asked if not name.isdecimal()]
        if named and all(_find(fields, name) is not None for name in named):
            return True
        return bool(worded_pairs(fields))

    def pick(self, names: Sequence[str], where: str) -> dict[str, int]:
        options = self.options
        asked = {"source": options.source, "target": options.target, "time": options.time}
        asked["weight"] = None if options.unweighted else options.weight
        picks = {role: _asked(names, role, name, where) for role, name in asked.items() if name is not None}
        if len(set(picks.values())) < len(picks):
            raise InputError(f"{' and '.join(f'--{role}' for role in picks)} must name different columns.")
        if "source" not in picks or "target" not in picks:
            picks |= self._ends(names, picks, where)
        if "weight" not in picks and not options.unweighted:
            usual = _find(names, "2") if is_unnamed(names) else usual_weight(names)
            if usual is not None and usual not in picks.values():
                picks["weight"] = usual
        return picks

    def _ends(self, names: Sequence[str], picks: dict[str, int], where: str) -> dict[str, int]:
        known = {picks[role] for role in ("source", "target") if role in picks}
        taken = set(picks.values()) - known
        free = [at for at in range(len(names)) if at not in taken and at != usual_weight(names)]
        free = [at for at in free if at in known or not _is_index(names[at])]
        choices = [worded_pairs(names), suffixed_pairs(names)]
        if is_unnamed(names) or (len(free) == 2 and (known or self.options.bipartite)):
            choices.insert(0, [(free[0], free[1])] if len(free) > 1 else [])
        for choice in choices:
            pairs = [pair for pair in choice if known <= set(pair) and not taken & set(pair)]
            if len(pairs) == 1:
                source, target = pairs[0]
                if picks.get("source") == target or picks.get("target") == source:
                    source, target = target, source
                return {"source": source, "target": target}
        raise InputError(
            f"{where}: cannot tell which columns hold an edge's two nodes. It has {listed(names)}.\n"
            "Name the two with --source and --target. If they are different kinds of thing, such as authors "
            f"and papers, give --bipartite, or --project for a graph of one kind.\n{FEATURES_REMEDY}"
        )


class NodeColumns(NamedTuple):
    """The table of `--nodes`."""

    least: int = 1

    def named_in(self, fields: Sequence[str]) -> bool:
        return _first_of(fields, NODE_NAMES) is not None

    def pick(self, names: Sequence[str], where: str) -> dict[str, int]:
        if list(names) == numbered(len(names)):
            picks = dict(zip(("node", "label"), range(len(names)), strict=False))
        else:
            usual = {"node": NODE_NAMES, "side": ("side",), "label": LABEL_NAMES}
            picks = {role: at for role, words in usual.items() if (at := _first_of(names, words)) is not None}
        if "node" not in picks:
            raise InputError(f"{where} needs a column named `node`. It has {listed(names)}.")
        return picks | {ATTRIBUTE + name: names.index(name) for name in unused(names, picks)}


def numbered(count: int) -> list[str]:
    """The names of columns that have none."""
    return [str(position) for position in range(count)]


def is_unnamed(names: Sequence[str]) -> bool:
    """Whether the columns have only numbers, but for a row index."""
    proper = [name for name in names if not _is_index(name)]
    return proper == numbered(len(proper))


def plain(name: str) -> str:
    """A name without its case and punctuation, and without the type or id space that Neo4j puts after it."""
    return re.sub(r"[\W_]", "", "id" if ":ID" in name else NEO4J_MARKS.sub("", name).casefold())


def has_two_id_spaces(labels: dict[str, str]) -> bool:
    """As Neo4j's `:START_ID(Person)` and `:END_ID(Movie)` declare."""
    marks = [NEO4J_MARKS.search(labels.get(end, "")) for end in ("source", "target")]
    return len({mark and mark[1] for mark in marks}) > 1


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    return f"the column{'s' * (len(names) != 1)} " + ", ".join(f"`{n}`" for n in names[:MOST_LISTED]) + more


def labels_of(names: Sequence[str], picks: dict[str, int]) -> dict[str, str]:
    return {role: names[position] for role, position in picks.items()}


def unused(names: Sequence[str], picks: dict[str, int]) -> list[str]:
    return [name for at, name in enumerate(names) if at not in picks.values() and not _is_index(name)]


def usual_weight(names: Sequence[str]) -> int | None:
    return _first_of(names, WEIGHT_NAMES)


def worded_pairs(names: Sequence[str]) -> list[tuple[int, int]]:
    """Pairs such as `source`, `target`. Bare words come before words with a stem, and ids before others."""
    if exported := [(names.index(a), names.index(b)) for a, b in APOC_ENDS if a in names and b in names]:
        return exported
    found: dict[int, list[tuple[int, int]]] = {}
    marks = tuple(word for words in END_WORDS for word in words)
    words = [(at, plain(name)) for at, name in enumerate(names)]
    marked = [(at, word) for at, word in words if word.startswith(marks) or word.endswith(marks)]
    for (first, one), (second, other) in permutations(marked, 2):
        for start, end in END_WORDS:
            for strip in (str.removeprefix, str.removesuffix):
                stem = strip(one, start)
                if stem != one and stem == strip(other, end) != other:
                    rank = 0 if not stem else 1 if stem in NODE_NAMES else 2
                    if rank < 2 or not re.search(r"date|time|valid|year|\d", stem):
                        found.setdefault(rank, []).append((first, second))
    return sorted(set(found[min(found)])) if found else []


def suffixed_pairs(names: Sequence[str]) -> list[tuple[int, int]]:
    """Pairs such as `protein1`, `protein2`. Those that go on to a fourth are features."""
    words = [re.sub(r"(?<=\d)(id|name)$", "", plain(name)) for name in names]
    position = {word: at for at, word in reversed(list(enumerate(words)))}
    for start, end in END_SUFFIXES:
        stems = [word[:-1] for word in position if word.endswith(start) and word[:-1] + end in position]
        stems = [stem for stem in stems if not all(stem + chr(ord(end) + on) in position for on in (1, 2))]
        stems = [stem for stem in stems if stem in NODE_NAMES] or stems
        if stems:
            return [(position[stem + start], position[stem + end]) for stem in stems]
    return []


def _is_index(name: str) -> bool:
    """A row index, as pandas and R write it."""
    return not name or bool(re.fullmatch(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0", name))


def _first_of(names: Sequence[str], words: Sequence[str]) -> int | None:
    found = [plain(name) for name in names]
    return next((found.index(word) for word in words if word in found), None)


def _find(names: Sequence[str], name: str) -> int | None:
    for fold in (str, str.casefold, partial(NEO4J_MARKS.sub, "")):
        folded = [fold(other) for other in names]
        if fold(name) in folded:
            return folded.index(fold(name))
    return None


def _asked(names: Sequence[str], role: str, name: str | int, where: str) -> int:
    position = _find(names, name) if isinstance(name, str) else None
    if position is None and str(name).isdecimal() and int(name) < len(names):
        position = int(name)
    if position is None:
        raise InputError(f"--{role} {name}: {where} has no such column. It has {listed(names)}.")
    return position
