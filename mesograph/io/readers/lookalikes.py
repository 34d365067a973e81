"""Tables whose columns nobody has named, and which may be no edge list. Each is judged by its first rows."""

import re
from collections.abc import Sequence
from itertools import product

import numpy as np

from mesograph.errors import InputError
from mesograph.io.readers.columns import FEATURES_REMEDY, numbered

JUDGED_ROWS = 1000
WIDEST_EDGE_LIST = 4  # two nodes, a weight and a time
NUMBER = re.compile(r"[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?")
# Years, dates such as 20240131, and Unix times from 1985 to 2049 in seconds, milli-, micro- or nanoseconds.
TIME = re.compile(r"((19|20)\d\d((0\d|1[0-2])[0-3]\d)?|([5-9]|1\d|2[0-4])\d{8}(\d{3}){0,3})(\.\d+)?")
Cells = Sequence[Sequence[str]]


def refuse_lookalikes(cells: Cells, name: str, widest: int = WIDEST_EDGE_LIST) -> None:
    """`cells` may have the nodes' names above them, beside them or both."""
    if _is_matrix(cells) or (len(cells[-1]) > widest and _are_numbers(cells[0]) and _are_numbers(cells[-1])):
        raise InputError(
            f"Cannot read {name}: it looks like an adjacency matrix or a table of features. If it is an "
            "edge list, say so with --source 0 --target 1. In Python, pass a matrix as "
            f"scipy.sparse.csr_array(matrix). {FEATURES_REMEDY}"
        )


def refuse_times(values: Sequence[str], name: str) -> None:
    """For a third column that is taken for the weight only by its place."""
    if len(set(values)) > 1 and all(map(TIME.fullmatch, values)):
        raise InputError(
            f"{name}: the third column holds values such as {values[0]}, which look like times. If they are "
            "weights, give --weight 2. If not, give --time 2 to count the rows of each pair, or --unweighted."
        )


def _is_matrix(cells: Cells) -> bool:
    above, *rest = map(list, cells)
    names = [fields[0] for fields in rest]
    # The same names above and beside. The corner is no number, and R leaves it out.
    twice = above == names or (above[1:] == names and not _are_numbers(above[:1]))
    few_edges = len(names) <= WIDEST_EDGE_LIST and names == numbered(len(names))  # as pandas writes them
    if twice and not few_edges and len(rest[0]) == len(names) + 1 > 2 and _are_numbers(rest[0][1:]):
        return True
    for top, left in product((0, 1), repeat=2):
        body = [fields[left:] for fields in cells[top:]]
        if len(body) > 1 + (top or left) and all(len(row) == len(body) and _are_numbers(row) for row in body):
            beside = [fields[0] for fields in cells[top:]]
            named = (not top or _are_names(above[left:])) and (not left or _are_names(beside))
            if named and _has_the_form_of_a_matrix(np.array(body), named=bool(left)):
                return True
    return False


def _are_numbers(fields: Sequence[str]) -> bool:
    return all(map(NUMBER.fullmatch, fields))


def _are_names(fields: list[str]) -> bool:
    counting = numbered(len(fields) + 1)
    return fields in (counting[:-1], counting[1:]) or not any(map(NUMBER.fullmatch, fields))


def _has_the_form_of_a_matrix(text: np.ndarray, named: bool) -> bool:
    """Judged by the spelling, which may have decimal commas. `named` rows have a column before these."""
    zero = np.char.strip(text, "0.,eE+") == ""
    hollow, symmetric = zero.diagonal().all(), (text == text.T).all()
    if len(text) == 2:
        return bool(hollow and symmetric and text[0, 1] != "1")  # `0 1`, `1 0` is one graph either way
    stepwise = (text[1:, :-1] == text[:-1, 1:]).all()  # as the edges `1 2 3`, `2 3 4`, `3 4 5` are
    whole = named or all(re.fullmatch(r"-?\d+(\.0)?", field) for field in text[:, :2].flat)
    return bool(hollow or (zero | (text == "1")).all() or (symmetric and not stepwise) or not whole)
