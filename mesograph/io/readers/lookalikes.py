"""Text that splits into rows and columns, and yet may be no edge list."""

import re
from collections.abc import Sequence
from itertools import product

import numpy as np

from mesograph.errors import InputError
from mesograph.io.readers.columns import numbered
from mesograph.io.readers.header import NUMBER, Row, usual_width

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
    if width > WIDEST_SMALL and _are_numbers(cells[0]):
        binary = {field for fields in cells for field in fields} <= {"0", "1"}
        if binary or len(cells) == width or width > WIDEST_TABLE:
            return True
    if _has_the_same_names_twice(cells, width):
        return True
    for top, left in product((0, 1), repeat=2):
        above, beside = cells[0][left:], [fields[0] for fields in cells[top:]]
        if (not top or _are_names(above)) and (not left or _are_names(beside)):
            body = [fields[left:] for fields in cells[top:]]
            square = all(len(fields) == len(body) and _are_numbers(fields) for fields in body)
            if square and len(body) > 1 + (top or left) and _has_the_form_of_a_matrix(body, named=bool(left)):
                return True
    return False


def _has_the_same_names_twice(cells: list[list[str]], width: int) -> bool:
    """Above the columns and beside the rows. The corner is no number, and R leaves it out."""
    above, *rest = cells
    names = [fields[0] for fields in rest]
    if len(names) < 2 or (len(names) <= WIDEST_SMALL and names == numbered(len(names))):
        return False  # pandas writes a few edges like that too
    cornered = above[1:] == names and not _are_numbers(above[:1])
    return (cornered or above == names) and width == len(names) + 1 and _are_numbers(rest[0][1:])


def _are_numbers(fields: Sequence[str]) -> bool:
    return all(map(NUMBER.fullmatch, fields))


def _are_names(fields: list[str]) -> bool:
    counting = numbered(len(fields) + 1)
    return fields in (counting[:-1], counting[1:]) or not any(map(NUMBER.fullmatch, fields))


def _has_the_form_of_a_matrix(cells: list[list[str]], named: bool) -> bool:
    """Judged by the spelling, which may have decimal commas. `named` rows have a column before these."""
    text = np.array(cells)
    zero = np.char.strip(text, "0.,eE+") == ""
    hollow, symmetric = zero.diagonal().all(), (text == text.T).all()
    if len(text) == 2:
        return bool(hollow and symmetric and text[0, 1] != "1")  # `0 1`, `1 0` is one graph either way
    stepwise = (text[1:, :-1] == text[:-1, 1:]).all()  # as the edges `1 2 3`, `2 3 4`, `3 4 5` are
    fractional_ids = not named and not np.char.isdecimal(np.char.lstrip(text[:, :2], "-")).all()
    return bool(hollow or (zero | (text == "1")).all() or (symmetric and not stepwise) or fractional_ids)
