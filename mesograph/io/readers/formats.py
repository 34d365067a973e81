"""What kind of file an input is, and the reader for it."""

import codecs
import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from mesograph.engine.runner import Runner
from mesograph.errors import InputError
from mesograph.io.readers.columns import Columns
from mesograph.io.readers.discovery import find_files
from mesograph.io.readers.files import File
from mesograph.io.readers.source import Request, Source
from mesograph.io.readers.tables.arrow import load_ipc, load_json_lines, load_orc, open_loaded
from mesograph.io.readers.tables.delta import LOG, open_delta
from mesograph.io.readers.tables.parquet import open_parquet
from mesograph.io.storage import redact
from mesograph.options import InputOptions
lazy from mesograph.io.readers.graphs.parsing import open_graph_file
lazy from mesograph.io.readers.text.ranges import open_text

START_BYTES = 1 << 16


class Format(NamedTuple):
    name: str
    suffixes: str
    start: bytes | None  # a pattern for its first bytes
    open: Callable[[str, Request], Source] | str  # or, for a format that is not read, the remedy


def _graph(parser: str) -> Callable[[str, Request], Source]:
    """A parser in `graphs`, which is imported only if it is used."""
    return lambda kind, request: open_graph_file(parser, kind, request)


def _xml(root: bytes) -> bytes:
    return rb"(?s)(?:<.*)?<(?:\w+:)?%b\b" % root


def _zip(members: bytes) -> bytes:
    return rb"(?s)PK\x03\x04.{26}(?:%b)" % members


def _after_comments(mark: bytes, start: bytes) -> bytes:
    return rb"(?:(?:%b)[^\r\n]*+\s*+)*+%b" % (mark, start)


PARQUET = Format("Parquet", "parquet pq parq", rb"PAR1[\x00-\x1f]", open_parquet)
TEXT = Format("text", "", None, lambda kind, request: open_text(kind, request))
DELTA = Format("Delta Lake", "", None, open_delta)
AS_A_TABLE = "Save its edges as CSV or Parquet, with the columns source and target."
FORMATS = [
    PARQUET,
    Format("Arrow", "feather arrow arrows ipc", rb"ARROW1\x00|\xff{4}", partial(open_loaded, load_ipc)),
    Format("ORC", "orc", rb"ORC[\x00-\x08\x0e-\x1f\x80-\xff]", partial(open_loaded, load_orc)),
    Format(
        "JSON Lines",
        "jsonl ndjson",
        rb'\{\s*"(?:[^\n{\[]*\}\s*\Z|[^\n]*\}\s*\n\s*\{)',
        partial(open_loaded, load_json_lines),
    ),
    Format("JSON", "json cyjs", rb'\{\s*"|\[\s*[\[{]', _graph("documents:parse_json")),
    Format("Matrix Market", "mtx", rb"(?i)%+MatrixMarket", _graph("matrices:parse_matrix_market")),
    Format("SciPy npz", "npz", _zip(rb"\w+\.npy"), _graph("matrices:parse_npz")),
    Format("NumPy", "npy", rb"\x93NUMPY", _graph("matrices:parse_npy")),
    Format("GraphML", "graphml", _xml(b"graphml"), _graph("documents:parse_graphml")),
    Format("GEXF", "gexf", _xml(b"gexf"), _graph("documents:parse_gexf")),
    Format(
        "GML", "gml", _after_comments(b"#|Creator|Version", rb"graph\s*\["), _graph("documents:parse_gml")
    ),
    Format("Pajek", "paj", _after_comments(b"%", rb"(?i:\*(?:vertices|network)\b)"), _graph("pajek:parse")),
    Format(
        "DIMACS",
        "",
        _after_comments(rb"c\b", rb"p[ \t]+[a-z]+(?:[ \t]+\d+){2}[ \t]*[\r\n]\s*[aecn]\s"),
        _graph("lists:parse_dimacs"),
    ),
    Format("METIS", "graph metis", None, _graph("lists:parse_metis")),
    Format("SIF", "sif", None, _graph("lists:parse_sif")),
    Format("LGL", "lgl", None, _graph("lists:parse_lgl")),
    Format("adjacency list", "adjlist", rb"#.*\n# GMT .*\n#", _graph("lists:parse_adjacency_list")),
    Format(
        "NetworkX edge list",
        "",
        _after_comments(b"#", rb"[^\r\n{\"]++(?<=[ \t,;|])\{(?:'[^\r\n]*)?\}[ \t]*(?:[\r\n]|\Z)"),
        _graph("lists:parse_networkx_edges"),
    ),
    Format(
        "a workbook (Excel or OpenDocument)",
        "xlsx xlsm xlsb xls ods numbers",
        _zip(rb"\[Content_Types\]|_rels/|docProps/|xl/|mimetype") + rb"|\xd0\xcf\x11\xe0",
        "Save the sheet of edges as CSV (UTF-8).",
    ),
    Format("an archive", "tar tgz 7z lz4", rb"(?s)PK\x03\x04|PK\x05\x06|.{257}ustar", "Unpack it first."),
    Format("graph-tool's own format", "gt", "⛾ gt".encode(), "Save the graph as GraphML."),
    Format("an Avro file", "avro", rb"Obj\x01", AS_A_TABLE),
    Format(
        "a pickle or an HDF5 file",
        "pkl pickle gpickle h5ad",
        rb"\x89HDF",
        "Load it in Python, and pass that.",
    ),
    Format(
        "an HTML, XML or DOT file",
        "html xml dot gv",
        rb"(?i)<\?xml|<!doctype|<html|"
        + _after_comments(rb"/[*/]", rb"(?:strict\s+)?(?:di)?graph\s[^\r\n]*\{"),
        AS_A_TABLE,
    ),
]


def format_of(files: Sequence[File], options: InputOptions) -> Format:
    """Content decides before a name does. Of several files, one speaks for all."""
    file = next((file for file in files if file.suffix in PARQUET.suffixes.split()), files[0])
    if LOG in file.below:
        return DELTA
    file = file.examined()
    with file.open() as stream:
        start = stream.read(START_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()
    by_content = (known for known in FORMATS if known.start and re.match(known.start, start))
    by_name = (known for known in FORMATS if file.suffix in known.suffixes.split() and not options.delimiter)
    found = next(by_content, None) or next(by_name, TEXT)
    if options.delimiter and found is not TEXT:
        raise InputError(f"--delimiter is for delimited text, and {file.name} is {found.name}. Leave it out.")
    return found


def open_files(
    location: str | os.PathLike[str], columns: Columns, options: InputOptions, runner: Runner
) -> Source:
    files, name = find_files(location), redact(os.fspath(location))
    found = format_of(files, options)
    if isinstance(found.open, str):
        raise InputError(f"{name} is {found.name}, which is not read.\n{found.open}")
    return found.open(found.name, Request(files, name, columns, options, runner))
