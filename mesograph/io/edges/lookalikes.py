"""Text that splits into rows and columns, and yet may be no edge list."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import product

import numpy as np

from mesograph.errors import InputError
from mesograph.io.edges.columns import numbered
from mesograph.io.edges.header import NUMBER, Row, usual_width

WIDEST_SMALL = 4  # a wider square of bare numbers is a matrix, whatever they are
WIDEST_TABLE = 32
# Edges as programs print them, whose punctuation would pass for ids.
NOTATIONS = {
    r"\S+[ \t]+(<?[-=]+>|--)[ \t]+\S+": "Remove the arrows",
    r"[(\[][^()\[\]]*[)\]],?$": "Remove the brackets",
}
DIMACS_ROW = re.compile(r"[ae]([ \t]+\d+){2}\b")


def refuse_lookalikes(rows: Sequence[Row], name: str) -> None:
    """For a file whose columns neither a header nor the options name."""
    for notation, remedy in NOTATIONS.items():
        if all(re.match(notation, row.text.strip()) for row in rows):
            raise InputError(f"{name}: {rows[0]} is not a row of plain columns. {remedy}.")
    marked = [row for row in rows if DIMACS_ROW.match(row.text)]
    one_mark = len({row.text[0] for row in marked}) == 1
    if one_mark and all(re.match(r"[aenpv]\b|c\b(?![ \t]+\d)", row.text) for row in rows):
        raise InputError(
            f"{name}: {marked[0]} looks like DIMACS, but the file does not start with a line such as "
            "`p edge NODES EDGES`. Add it, or name the two nodes' columns with --source and --target, "
            "counting from 0."
        )
    if _is_matrix(rows):
        raise InputError(
            f"{name} looks like an adjacency matrix. Give an edge list, or in Python pass the matrix as a "
            "SciPy sparse array. If it is an edge list, say so with --source 0 --target 1."
        )


def _is_matrix(rows: Sequence[Row]) -> bool:
    """Bare, or with the nodes' names above it, beside it or both."""
    width = usual_width(rows)
    cells = [list(row.fields) for row in rows]
    if width > WIDEST_SMALL and (len(cells) == width or width > WIDEST_TABLE) and _are_numbers(cells[0]):
        return True
    above, beside = cells[0], [fields[0] for fields in cells]
    if min(width, len(cells)) > 2 and all(_are_numbers(fields[1:]) for fields in cells[1:]):
        names = above[1 - width :]  # R writes nothing in the corner
        unnamed_edges = names == numbered(len(names)) and len(names) <= WIDEST_SMALL  # maybe, from pandas
        if names == beside[1:] and not unnamed_edges and (above == names or not _are_numbers(above[:1])):
            return True
    for top, left in product((0, 1), repeat=2):
        if (not top or _are_names(above[left:])) and (not left or _are_names(beside[top:])):
            body = [fields[left:] for fields in cells[top:]]
            square = all(len(fields) == len(body) and _are_numbers(fields) for fields in body)
            if square and len(body) > 1 + (top or left) and _has_the_form_of_a_matrix(body):
                return True
    return False


def _are_numbers(fields: Sequence[str]) -> bool:
    return all(map(NUMBER.fullmatch, fields))


def _are_names(fields: Sequence[str]) -> bool:
    return list(fields) == numbered(len(fields)) or not any(map(NUMBER.fullmatch, fields))


def _has_the_form_of_a_matrix(cells: list[list[str]]) -> bool:
    """Judged by the spelling, which may have decimal commas."""
    text = np.array(cells)
    zero = np.char.strip(text, "0.,eE+") == ""
    symmetric = bool((text == text.T).all())
    if len(text) == 2:  # `1 2`, `2 3` is symmetric, and `0 1`, `1 0` is one graph either way
        return bool(zero.diagonal().all() and text[0, 1] != "1" and symmetric)
    fractional = ~np.char.isdecimal(np.char.lstrip(text[:, :2], "-"))
    hollow_or_binary = zero.diagonal().all() or (zero | (text == "1")).all()
    return bool(symmetric or hollow_or_binary or fractional.any())
