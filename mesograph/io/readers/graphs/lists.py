"""Formats in which a line lists a node and its neighbours, or holds more than an edge's columns."""

import re
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.arrays import Counts, Flags, Floats
from mesograph.distributed_algos.arrow import as_arrow, as_numpy
from mesograph.io.readers.files import File
from mesograph.io.readers.graphs.parsing import declared_nodes, places
from mesograph.io.readers.network import Network, as_column, weighing
from mesograph.options import InputOptions


class Words(NamedTuple):
    text: pa.Array
    line: Counts  # of each word, from 0
    place: Counts  # in its line

    def numbers(self, wanted: Flags) -> Floats:
        return as_numpy(self.text.filter(as_arrow(wanted)).cast(pa.float64()))

    def first_of_line(self) -> Counts:
        """For each word, which word starts its line."""
        return np.arange(len(self.place)) - self.place


def lines_of(text: str, comment: str | None = None) -> pa.Array:
    """Trimmed, and without those that start with the pattern `comment`."""
    lines = pc.ascii_trim_whitespace(pc.split_pattern(pa.array([text], pa.large_string()), "\n").values)
    return lines.filter(pc.invert(pc.match_substring_regex(lines, f"^(?:{comment})"))) if comment else lines


def words_of(lines: pa.Array, separator: str | None = None) -> Words:
    split = pc.split_pattern(lines, separator) if separator else pc.ascii_split_whitespace(lines)
    text = pc.ascii_trim_whitespace(split.flatten())
    filled = as_numpy(pc.binary_length(text)) > 0
    line = as_numpy(pc.list_parent_indices(split))[filled]
    return Words(text.filter(as_arrow(filled)), line, np.arange(len(line)) - np.searchsorted(line, line))


def parse_dimacs(file: File, options: InputOptions) -> Network:
    text = file.text(options.encoding)
    counts = re.findall(r"(?m)^[ \t]*p[ \t]+\w+[ \t]+(\d+)", text)
    words = words_of(lines := lines_of(text, r"[cnp]\b|$"))
    marks = words.text.filter(as_arrow(words.place == 0)).unique().to_pylist()
    if len(counts) != 1 or marks not in (["a"], ["e"]):
        raise ValueError("it must have one `p` line, and either `a` lines or `e` lines.")
    if set(np.bincount(words.line).tolist()) not in ({3}, {4}):
        raise ValueError("each edge must have two nodes and at most one weight, as the others do.")
    nodes, rows = (
        declared_nodes(int(counts[0]), len(text)),
        words.numbers(words.place > 0).reshape(len(lines), -1),
    )
    sources, targets = places(rows[:, :2], len(nodes)).T
    return Network(
        nodes, sources, targets, marks == ["a"], weighing(rows[:, 2] if rows.shape[1] > 2 else None)
    )


def parse_metis(file: File, options: InputOptions) -> Network:
    """Line `i` after the header lists the neighbours of node `i`, so an empty line is a node."""
    text = file.text(options.encoding)
    lines = lines_of(re.sub(r"\A(?:\s*+%.*)*+\s*", "", text), "%")
    remedy = "If it is an edge list, give --delimiter."
    if not (header := re.fullmatch(r"(\d+)\s+(\d+)(?:\s+([01]{1,3})(?:\s+(\d{1,4}))?)?", lines[0].as_py())):
        raise ValueError(f"its first line must give the counts of nodes and edges. {remedy}")
    nodes, words = declared_nodes(int(header[1]), len(text)), words_of(lines[1:])
    sized, node_weights, weighted = map(int, (header[3] or "").zfill(3))
    place = words.place - sized - node_weights * int(header[4] or 1)
    neighbour = (place >= 0) & (place % (1 + weighted) == 0)
    sources, numbers = words.line[neighbour], words.numbers(neighbour)
    listed = len(sources) + (sources + 1 == numbers).sum()
    if 2 * int(header[2]) not in (listed, len(sources)) or words.line.max(initial=-1) >= len(nodes):
        raise ValueError(
            f"it declares {len(nodes):,} nodes and {int(header[2]):,} edges, and lists {len(sources):,} "
            f"neighbours in {words.line.max(initial=-1) + 1:,} lines. {remedy}"
        )
    targets = places(numbers, len(nodes))
    if not np.array_equal(np.sort(sources << 32 | targets), np.sort(targets << 32 | sources)):
        raise ValueError(f"some node does not list a neighbour that lists it. {remedy}")
    if weighted and not np.array_equal(words.line[(place >= 0) & ~neighbour], sources):
        raise ValueError("it declares weights, and some neighbour has none.")
    weights = words.numbers((place >= 0) & ~neighbour) if weighted else None
    return Network(nodes, sources, targets, False, weighing(weights))


def parse_sif(file: File, options: InputOptions) -> Network:
    """A node, a kind of interaction, and its partners. Where there is a tab, names may hold spaces."""
    text = file.text(options.encoding)
    words = words_of(lines := lines_of(text), "\t" if "\t" in text.strip() else None)
    if len(short := np.flatnonzero(np.bincount(words.line) == 2)):
        raise ValueError(f"the line {lines[int(short[0])].as_py()[:80]!r} names no partner.")
    return _linked(words, words.place == 0, words.place > 1, words.first_of_line())


def parse_adjacency_list(file: File, options: InputOptions) -> Network:
    text = file.text(options.encoding)
    if re.search(r"(?m)^[^#\n]*\{.*\}$", text):
        raise ValueError("it has a line for each neighbour. Write it with networkx.write_edgelist.")
    words = words_of(lines_of(text, "#"), "," if re.search(r"(?m)^[^#\s]+,", text) else None)
    return _linked(words, words.place == 0, words.place > 0, words.first_of_line())


def parse_lgl(file: File, options: InputOptions) -> Network:
    """`# node`, and then a line for each neighbour, with maybe a weight."""
    words = words_of(lines_of(file.text(options.encoding)))
    heading = as_numpy(pc.equal(words.text, "#"))[words.first_of_line()]
    owners, neighbours = heading & (words.place == 1), ~heading & (words.place == 0)
    owner = np.maximum.accumulate(np.where(owners, np.arange(len(owners)), -1))
    if words.place.max(initial=0) > 1 or (owner[neighbours] < 0).any():
        raise ValueError("each line must be `# node`, or below that a neighbour and maybe its weight.")
    weights, weighing_words = np.ones(len(owners)), ~heading & (words.place == 1)
    weights[np.flatnonzero(weighing_words) - 1] = words.numbers(weighing_words)
    network = _linked(words, owners, neighbours, owner)
    return network._replace(edge_values=weighing(weights[neighbours] if weighing_words.any() else None))


def _linked(words: Words, owners: Flags, neighbours: Flags, owner: Counts) -> Network:
    """An edge to each word of `neighbours`, from the word that is its `owner`."""
    coded = words.text.filter(as_arrow(owners | neighbours)).dictionary_encode()
    node = np.zeros(len(owners), np.int32)
    node[owners | neighbours] = as_numpy(coded.indices)
    return Network(coded.dictionary, node[owner[neighbours]], node[neighbours], None)


def parse_networkx_edges(file: File, options: InputOptions) -> Network:
    """`1 2 {'weight': 2.0}`. NetworkX's own reader fails on what it writes for NumPy's numbers."""
    lines = lines_of(file.text(options.encoding), r"#(?:.*[^}])?$|$")
    mark = re.escape(lines[0].as_py().partition("{")[0][-1:])
    rows = pc.extract_regex(
        lines, rf"^(?P<source>[^{mark}]+){mark}(?P<target>[^{mark}]+){mark}(?P<facts>{{.*}})$"
    )
    if rows.null_count:
        line = lines.filter(rows.is_null())[0].as_py()[:80]
        raise ValueError(
            f"the line {line!r} is not two nodes and their attributes. Do the names hold spaces?"
        )
    coded = pa.concat_arrays([rows.field("source"), rows.field("target")]).dictionary_encode()
    facts = rows.field("facts")

    def values(key: str, absent: Any) -> pa.Array:
        found = pc.extract_regex(facts, rf"[{{ ]'{key}': (?:[\w.]+\()?'?(?P<value>[^,')}}]*)").flatten()[0]
        return found if absent is None else pc.coalesce(found, as_column([str(absent)] * len(found)))

    keys = dict.fromkeys(re.findall(r"[{ ]'([\w -]+)': ", "".join(facts.unique().to_pylist())))
    sources, targets = as_numpy(coded.indices).reshape(2, -1)
    return Network(coded.dictionary, sources, targets, None, {key: partial(values, key) for key in keys})
