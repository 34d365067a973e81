"""Graphs as nested documents: GraphML, GEXF, GML and JSON."""

import json
import re
from collections.abc import Callable
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np
lazy import networkx as nx

from mesograph.io.readers.columns import WEIGHT_NAMES, plain, worded_pairs
from mesograph.io.readers.files import File
from mesograph.io.readers.network import Network, from_networkx, from_records, named
from mesograph.options import InputOptions

Key = tuple[str, Callable[[str], Any]]  # an attribute's name, and how its text is read


def parse_graphml(file: File, _: InputOptions) -> Network:
    """Nested graphs are one graph. NetworkX's reader drops them, and fails on what graph-tool writes."""
    root = _tree(file)
    if len(root.findall("graph")) != 1 or root.find(".//hyperedge") is not None:
        raise ValueError("it must hold one graph, with no hyperedge.")
    keys: dict[str, Key] = {}
    defaults: dict[str, dict[str, Any]] = {"node": {}, "edge": {}}
    for key in root.iter("key"):
        name, read = keys[key.attrib["id"]] = (
            key.get("attr.name", key.attrib["id"]),
            _reader(key.get("attr.type")),
        )
        for owner in defaults if key.findtext("default") else ():
            if key.get("for", "all") in (owner, "all"):
                defaults[owner][name] = read(key.findtext("default", ""))

    def facts(owner: Element) -> dict[str, Any]:
        texts = [(data.attrib["key"], data.text) for data in owner.findall("data") if not len(data)]
        return _facts(texts, keys)

    nodes = {node.attrib["id"]: defaults["node"] | facts(node) for node in root.iter("node")}
    edges, directed = [], []
    for graph in root.iter("graph"):
        usual = "true" if graph.get("edgedefault") == "directed" else "false"
        for edge in graph.findall("edge"):
            edges.append((edge.attrib["source"], edge.attrib["target"], facts(edge)))
            directed.append(edge.get("directed", usual).lower() in ("true", "1"))
    return from_records(nodes, edges, np.array(directed, bool), defaults["edge"])


def parse_gexf(file: File, _: InputOptions) -> Network:
    root = _tree(file)
    if len(graphs := root.findall("graph")) != 1:
        raise ValueError("it must hold one graph.")
    keys: dict[str, dict[str, Key]] = {"node": {}, "edge": {}}
    defaults: dict[str, dict[str, Any]] = {"node": {}, "edge": {}}
    for group in root.iter("attributes"):
        for key in group.findall("attribute") if (owner := group.get("class", "")) in keys else ():
            name, read = key.get("title", key.attrib["id"]), _reader(key.get("type"))
            name = "weight" if owner == "edge" and plain(name) == "weight" else name
            keys[owner][key.attrib["id"]] = name, read
            if default := key.findtext("default"):
                defaults[owner][name] = read(default)

    def facts(owner: Element, own: str, read: Callable[[str], Any]) -> dict[str, Any]:
        values = owner.findall("attvalues/attvalue")
        texts = [(value.get("for") or value.attrib["id"], value.get("value")) for value in values]
        names = [keys[owner.tag].get(key, (key,))[0] for key, _ in texts]
        if owner.tag == "edge" and any(names.count(name) > 1 for name in WEIGHT_NAMES):
            raise ValueError("an edge's weight changes over time. Export one time slice.")
        return _facts([(own, owner.get(own))], {own: (own, read)}) | _facts(texts, keys[owner.tag])

    nodes = {node.attrib["id"]: defaults["node"] | facts(node, "label", str) for node in root.iter("node")}
    listed = list(root.iter("edge"))
    edges = [(edge.attrib["source"], edge.attrib["target"], facts(edge, "weight", _real)) for edge in listed]
    directed = [edge.get("type", graphs[0].get("defaultedgetype")) == "directed" for edge in listed]
    return from_records(nodes, edges, np.array(directed, bool), defaults["edge"])


def _tree(file: File) -> Element:
    """With no namespaces, which differ between versions and writers."""

    def refuse_definitions(_name: str, _system: str | None, _public: str | None, internal: bool) -> None:
        if internal:
            raise ValueError("its DOCTYPE has definitions of its own, which could expand without limit.")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = refuse_definitions
    parser.StartElementHandler = lambda tag, attributes: builder.start(tag.rpartition(":")[2], attributes)
    parser.EndElementHandler = lambda tag: builder.end(tag.rpartition(":")[2])
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(file.content().lstrip(), True)
    except expat.ExpatError as error:
        raise ValueError(error) from None
    return builder.close()


def _facts(texts: list[tuple[str, str | None]], keys: dict[str, Key]) -> dict[str, Any]:
    known = ((keys.get(key, (key, str)), text) for key, text in texts if text and not text.isspace())
    return {name: read(text) for (name, read), text in known}


def _reader(kind: str | None) -> Callable[[str], Any]:
    if kind == "boolean":
        return lambda text: text.strip().lower() in ("true", "1")
    if kind in ("int", "integer", "long", "short"):
        return lambda text: int(text) if text.strip().lstrip("-").isdecimal() else _real(text)
    return _real if kind in ("float", "double") else str


def _real(text: str) -> float:
    return float.fromhex(text) if "0x" in text else float(text)  # graph-tool writes hexadecimal


def parse_gml(file: File, options: InputOptions) -> Network:
    """Nodes are known by their labels where each has its own, and otherwise by their ids."""

    def pointed(token: re.Match[str]) -> str:
        """NetworkX would read `5e-07` as 5, and then a key `e`."""
        return f"{token[1]}.0{token[2]}" if token[1] else token[0]

    quoted = r'"[^"]*"|#.*'
    text = re.sub(rf"{quoted}|(?<![\w.])(\d++)([eE][+-]?\d)", pointed, file.text(options.encoding))
    directed = bool(re.search(r"\bdirected\s+1\b", re.sub(quoted, "", text)))
    # As a directed multigraph, NetworkX keeps repeated edges and the way that each was written.
    text = re.sub(r"\bgraph\s*\[", "graph [ directed 1 multigraph 1 ", text, count=1)
    try:
        network = from_networkx(nx.parse_gml(text, label=None))
    except nx.NetworkXError as error:
        raise ValueError(error) from None
    labels = network.node_values.get("label", ())
    spelt = {"label": [None if label is None else str(label) for label in labels]}
    return named(network._replace(directed=directed, node_values={**network.node_values, **spelt}), "label")


def parse_json(file: File, options: InputOptions) -> Network | list[Any]:
    """Node-link data, as NetworkX, D3, Cytoscape and Sigma write it, or a list of edges."""
    document = json.loads(file.text(options.encoding))
    if isinstance(document, list):
        return document
    lists = document.get("elements", document)
    if "adjacency" in lists or not (key := next((key for key in ("edges", "links") if key in lists), None)):
        raise ValueError("it must be a list of edges, or hold one under `edges` or `links`.")
    if not all(isinstance(edge, dict) for edge in lists[key]):
        return list(lists[key])
    listed, edges = ([_flat(item) for item in items] for items in (lists.get("nodes", ()), lists[key]))
    names = list(edges[0]) if edges else ["source", "target"]
    if not (pairs := worded_pairs(names)):
        raise ValueError("each edge needs a `source` and a `target`.")
    ends = [names[at] for at in pairs[0]]
    records = [(_node(edge.pop(ends[0])), _node(edge.pop(ends[1])), edge) for edge in edges]
    used = {node for record in records for node in record[:2]}
    for field in ("id", "key", "name", "value"):
        if used & {_node(node[field]) for node in listed if field in node}:
            nodes = {_node(node.pop(field)): node for node in listed}
            break
    else:  # D3's edges may give places in the list of nodes
        nodes = dict(enumerate(listed)) if used <= set(range(len(listed))) else {}
    declared = document.get("directed")
    return from_records(nodes, records, None if declared is None else bool(declared))


def _flat(item: Any) -> dict[str, Any]:
    if not isinstance(item, dict):
        return {"id": item}
    inner = [item.pop(key) for key in ("data", "attributes") if isinstance(item.get(key), dict)]
    return {key: value for facts in (*inner, item) for key, value in facts.items()}


def _node(value: Any) -> Any:
    """JSON has no tuples, and D3 replaces an edge's end with the node itself."""
    if value is None or value == "":
        raise ValueError("an id is missing.")
    if isinstance(value, dict):
        return _node(value["id"])
    return tuple(map(_node, value)) if isinstance(value, list) else value
