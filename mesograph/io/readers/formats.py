"""What kind of file an input is, and the reader for it."""

import codecs
import re
from collections.abc import Sequence
from typing import NamedTuple

from mesograph.engine.runner import Runner
from mesograph.errors import InputError
from mesograph.io.readers.columns import Columns
from mesograph.io.readers.files import File
from mesograph.io.readers.source import Source
from mesograph.io.readers.window import Window
lazy from mesograph.io.readers.parquet import open_parquet
lazy from mesograph.io.readers.text import open_text

PARQUET, TEXT = "Parquet", "text"
MATRIX_MARKET, DIMACS, GML, GRAPHML = "Matrix Market", "DIMACS", "GML", "GraphML"
START_BYTES = 1 << 16

_THROUGH_NETWORKX = (
    "python -c \"import networkx as nx; nx.write_graphml(nx.read_{}('FILE'), 'graph.graphml')\""
)


class Format(NamedTuple):
    suffixes: str
    start: bytes | None  # a pattern for its first bytes
    conversion: str = ""  # for a format that is not read


FORMATS = {
    PARQUET: Format("parquet pq parq", rb"PAR1[\x00-\x1f]"),
    MATRIX_MARKET: Format("mtx", rb"(?i)%+MatrixMarket"),
    DIMACS: Format("", rb"(?:c\b[^\r\n]*+\s*+)*+p[ \t]+[a-z]+(?:[ \t]+\d+){2}[ \t]*[\r\n]\s*[aecn]\s"),
    GRAPHML: Format("graphml", rb"(?s)(?:<.*)?<graphml\b"),
    GML: Format("gml", rb"(?:(?:#|Creator|Version)[^\r\n]*[\r\n]\s*)*graph\s*\["),
    "a Pajek file": Format(
        "paj",
        rb"(?i)(?:%[^\r\n]*[\r\n]\s*)*\*(?:vertices|network)\b",
        f"Convert it to GraphML: {_THROUGH_NETWORKX.format('pajek')}",
    ),
    "a GEXF file": Format(
        "gexf",
        rb"(?s)(?:<.*)?<gexf\b",
        f"Export it from Gephi as CSV, or convert it to GraphML: {_THROUGH_NETWORKX.format('gexf')}",
    ),
    "a METIS file": Format(
        "graph metis",
        None,
        "Convert it to an edge list. Without weights: "
        "grep -v '^%' FILE | awk 'NR > 1 { for (i = 1; i <= NF; i++) print NR - 1, $i }' > edges.txt",
    ),
    "a SIF file": Format(
        "sif",
        None,
        "Export the edge table from Cytoscape as CSV, or convert it (add -F'\\t' if names hold spaces): "
        "awk -v OFS='\\t' '{ for (i = 3; i <= NF; i++) print $1, $i }' FILE > edges.tsv",
    ),
    "a workbook (Excel or OpenDocument)": Format(
        "xlsx xlsm xlsb xls ods numbers",
        rb"(?s)\xd0\xcf\x11\xe0|PK\x03\x04.{26}(?:\[Content_Types\]|_rels/|docProps/|xl/|mimetype)",
        "Save the sheet of edges as CSV (UTF-8).",
    ),
    "an archive": Format("zip tar tgz 7z zst lz4", rb"(?s)PK\x03\x04|.{257}ustar", "Unpack it first."),
    "an Arrow, ORC or Avro file": Format(
        "feather arrow orc avro",
        rb"ARROW1\x00|Obj\x01",
        "Write it as Parquet, or load it in Python and pass the table.",
    ),
    "a JSON, HTML, XML or DOT file": Format(
        "json jsonl html xml dot gv",
        rb'(?i)\{\s*"|\[\s*[\[{]|<\?xml|<!doctype|<html|(?:strict\s+)?(?:di)?graph\s[^\r\n]*\{',
        "Save its edges as CSV or Parquet, with the columns source and target.",
    ),
}


def format_of(files: Sequence[File]) -> str:
    """Content decides before a name does. Of several files, one speaks for all."""
    file = next((file for file in files if file.suffix in FORMATS[PARQUET].suffixes.split()), files[0])
    compression = file.compression()
    with file.open(compression) as stream:
        start = stream.read(START_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()
    by_content = (name for name, known in FORMATS.items() if known.start and re.match(known.start, start))
    by_name = (name for name, known in FORMATS.items() if file.suffix in known.suffixes.split())
    found = next(by_content, None) or next(by_name, TEXT)
    if found != TEXT and FORMATS[found].conversion:
        raise InputError(f"{file.name} is {found}, which is not read.\n{FORMATS[found].conversion}")
    if found == PARQUET and compression:
        raise InputError(f"{file.name} is Parquet inside a {compression} file. Unpack it first.")
    if found not in (PARQUET, TEXT) and len(files) > 1:
        raise InputError(f"{file.name} is a {found} file among {len(files) - 1} others. Name one file.")
    return found


def open_table(
    files: Sequence[File],
    found: str,
    name: str,
    columns: Columns,
    runner: Runner,
    encoding: str,
    header: bool | None = None,
    window: Window | None = None,
) -> Source:
    """Open Parquet or delimited text."""
    if found == PARQUET:
        return open_parquet(files, name, columns, window, runner)
    if found == TEXT:
        return open_text(files, name, columns, encoding, header, runner)
    raise InputError(f"{name} is a {found} file. Give a table, as Parquet or delimited text.")
