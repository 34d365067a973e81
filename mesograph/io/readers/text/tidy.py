"""Rewrites lines as people save them into rows that Arrow's CSV reader takes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Ids
from mesograph.distributed_algos.compiled import kernel

TAB, NEWLINE, RETURN, SPACE, QUOTE, HASH, PERCENT = b'\t\n\r "#%'


class Tidied(NamedTuple):
    rows: bytes  # with no comment, empty row or padding, and `\n` after each
    consumed: int  # what follows is an unfinished row
    doubtful: list[int]  # where the dropped comments start that have the form of a row
    spanning: bool  # a quoted field spans lines


def tidy_rows(raw: bytes, delimiter: str, width: int, marked_ids: bool) -> Tidied:
    """A space as the delimiter stands for any run of spaces and tabs."""
    whole_lines = np.frombuffer(raw, np.uint8)[: max(raw.rfind(b"\n"), raw.rfind(b"\r")) + 1]
    rows = np.empty(len(whole_lines), np.uint8)
    doubtful = np.empty(len(whole_lines) // 2, np.int32)
    consumed, written, doubts, spanning = _tidy(
        whole_lines, ord(delimiter), width, marked_ids, rows, doubtful
    )
    return Tidied(rows[:written].tobytes(), consumed, doubtful[:doubts].tolist(), spanning)


@kernel
def _tidy(
    raw: NDArray[np.uint8],
    delimiter: int,
    width: int,
    marked_ids: bool,
    rows: NDArray[np.uint8],
    doubtful: Ids,
) -> tuple[int, int, int, bool]:
    """`raw` ends with a line end, at which every inner loop stops."""
    tab = SPACE if delimiter == TAB else TAB  # as padding
    ends_field = TAB if delimiter == SPACE else delimiter
    at = written = 0
    doubts, spanning = 0, False
    while at < len(raw):
        line, row = at, written
        while raw[at] == SPACE or raw[at] == tab:
            at += 1
        marked = raw[at] == HASH or raw[at] == PERCENT
        single = marked and raw[at + 1] != raw[at]
        comment = marked and not (single and raw[at + 1] > SPACE and marked_ids)
        fields = content = 0
        while True:
            field = closed = written
            if raw[at] == QUOTE and not comment:
                quoted = False
                while quoted or raw[at] == QUOTE:
                    quoted ^= raw[at] == QUOTE
                    spanning |= raw[at] == NEWLINE or raw[at] == RETURN
                    rows[written] = raw[at]
                    written, at = written + 1, at + 1
                    if at == len(raw):
                        return line, row, doubts, spanning
                field, closed = field + 2, written
            byte = raw[np.uint64(at)]
            while byte != delimiter and (
                byte > RETURN or (byte != NEWLINE and byte != RETURN and byte != ends_field)
            ):
                rows[np.uint64(written)] = byte
                written, at = written + 1, at + 1
                byte = raw[np.uint64(at)]
            while written > closed and (rows[written - 1] == SPACE or rows[written - 1] == tab):
                written -= 1
            fields += 1
            content += written - field
            at += 1
            if byte != delimiter and byte != ends_field:
                break
            while raw[np.uint64(at)] == SPACE or raw[np.uint64(at)] == tab:
                at += 1
            if delimiter == SPACE and (raw[at] == NEWLINE or raw[at] == RETURN):
                break
            rows[np.uint64(written)] = delimiter
            written += 1
        if comment and single and fields == width:
            doubtful[doubts] = line
            doubts += 1
        if comment or not content:
            written = row
        else:
            rows[np.uint64(written)] = NEWLINE
            written += 1
    return at, written, doubts, spanning
