"""Each column of each result table, with its kind and meaning. The files and the manual both take these."""

import re
from typing import Literal, NamedTuple

import pyarrow as pa


class Column(NamedTuple):
    kind: Literal["id", "integer", "float", "flag", "text", "list", "time"]
    meaning: str


_NODE = {
    "node": Column("id", "The node's id, with the value and type that it went in with."),
    "side": Column("integer", "With `--bipartite`: 0 for the source column's nodes, 1 for the target's."),
}
_NAMED_NODE = {**_NODE, "label": Column("text", "The node's name for display, where the input has one.")}
_SCALE = {"scale": Column("integer", "The scale, from 1 for the coarsest.")}
_COMMUNITY = {"community": Column("integer", "The community's id at that scale.")}
_PAIR = {
    **_SCALE,
    "from_community": Column("integer", "The first community."),
    "to_community": Column("integer", "The second, which may be the same."),
}

# A name that ends in N stands for a numbered series of columns.
TABLES: dict[str, dict[str, Column]] = {
    "nodes": {
        **_NAMED_NODE,
        "community": Column(
            "integer", "Its community at the recommended scale; for `overlap`, its primary one."
        ),
        "scale_N": Column("integer", "Its community at scale N, from 1 for the coarsest."),
        "memberships": Column("integer", "`overlap`: how many communities it is in."),
        "degree": Column("integer", "Its edges, in either direction. A loop counts twice, as in NetworkX."),
        "strength": Column("float", "The weight of those edges."),
        "in_degree": Column("integer", "`stats`, if directed: the arcs into it."),
        "out_degree": Column("integer", "`stats`, if directed: the arcs out of it."),
        "in_strength": Column("float", "`stats`, if directed: the weight of the arcs into it."),
        "out_strength": Column("float", "`stats`, if directed: the weight of the arcs out of it."),
        "component": Column("integer", "`stats`: its weakly connected component, from 0 for the largest."),
        "internal_strength": Column("float", "The part of its strength that stays inside `community`."),
        "participation": Column(
            "float", "1 − Σ (share of its strength in each community)²: high for a bridge."
        ),
        "stability": Column("float", "`--stability`: how alike its community is in the other runs, 0 to 1."),
        "start": Column(
            "integer", "`overlap`: the community of nodes that its fit started from, for `--previous`."
        ),
    },
    "communities": {
        **_SCALE,
        "recommended": Column("flag", "Whether this is the recommended scale."),
        **_COMMUNITY,
        "name": Column("text", "`score`: what the labels call it, where that is not a whole number."),
        "size": Column("integer", "Its nodes; for `overlap`, all that have a membership in it."),
        "internal_weight": Column("float", "The weight of the edges inside it."),
        "density": Column(
            "float", "That weight for each pair of its nodes (ordered, if directed); 0 for one node."
        ),
        "conductance": Column("float", "The weight across its border, over the smaller side's strength."),
        "parent": Column(
            "integer", "The community one scale coarser that holds most of it; null at scale 1."
        ),
        "top_nodes": Column("list", "Up to five ids, by internal strength (incoming, if directed)."),
        "top_sides": Column("list", "Their sides, with `--bipartite`."),
        "top_labels": Column("list", "Their labels, where the input has labels."),
        "stability": Column("float", "`--stability`: the mean of its nodes' stability at this scale."),
        "primary_size": Column("integer", "`overlap`: the nodes whose primary community it is."),
        "links": Column("integer", "`overlap`: the links in it."),
        "prior": Column("float", "`overlap`: its share of all links."),
        "importance": Column("float", "`overlap`: the sum of its couplings, forward and backward."),
        "pattern": Column("text", "`overlap`: `hub`, `authority`, `bridge`, `community` or `outlier`."),
    },
    "community_edges": {
        **_PAIR,
        "weight": Column("float", "The weight of the edges between them. An undirected pair is listed once."),
        "expected": Column("float", "What chance would give, from the two communities' strengths."),
    },
    "profiles": {
        **_SCALE,
        **_COMMUNITY,
        "attribute": Column("text", "A further column of `--nodes`, or a node attribute."),
        "value": Column("text", "One of its values, or a range such as `20 to 34`."),
        "nodes": Column("integer", "How many of the community's nodes have it."),
        "lift": Column("float", "Their share of the community, over the value's share of all nodes."),
    },
    "timeline": {
        "window": Column("integer", "The window, from 0."),
        "start": Column("time", "Where it starts: a time in UTC, or a number in the time column's own unit."),
        "end": Column("time", "Where it ends. An event at this time is outside it."),
        **_NODE,
        "community": Column("integer", "The node's community in that window."),
    },
    "changes": {
        "window": Column("integer", "`track`: the later of the two windows."),
        **_SCALE,
        "previous": Column("integer", "The community's id in the earlier result; null if it was born."),
        "community": Column("integer", "Its id now; null if it ended."),
        "event": Column("text", "`continued`, `born`, `ended`, `merged` or `split`."),
        "shared": Column("integer", "The nodes that are in both."),
        "joined": Column("integer", "The other nodes of `community`, new ones included."),
        "left": Column(
            "integer", "The nodes of `previous` that are now elsewhere. An absent one has not left."
        ),
    },
    "degrees": {
        "degree": Column("integer", "A degree that occurs."),
        "nodes": Column("integer", "How many nodes have it."),
    },
    "density": {
        "eigenvalue": Column("float", "A level; they are evenly spaced across the spectrum."),
        "count_above": Column("float", "The estimated number of eigenvalues above it."),
    },
    "spectrum": {
        "rank": Column(
            "integer", "1 for the largest eigenvalue, up to the number of nodes for the smallest."
        ),
        "eigenvalue": Column("float", "The eigenvalue."),
        "residual": Column("float", "‖Av − λv‖, relative to the largest eigenvalue in magnitude."),
    },
    "embedding": {
        **_NAMED_NODE,
        "vN": Column("float", "Its entry in the unit eigenvector of row N of `spectrum`."),
    },
    "anticommunities": {
        **_NAMED_NODE,
        "group": Column("integer", "Its group, in a split whose edges run mostly between the groups."),
    },
    "memberships": {
        **_SCALE,
        **_NODE,
        **_COMMUNITY,
        "share": Column("float", "How much of the node is in it. A node's shares sum to 1 at each scale."),
    },
    "links": {
        **_SCALE,
        "source": Column("id", "The edge's first node."),
        "target": Column("id", "Its second node."),
        "community": Column("integer", "Its likeliest community."),
        "probability": Column("float", "The probability of that community."),
        "chance": Column("float", "The probability that the edge is there by chance."),
    },
    "coupling": {
        **_PAIR,
        "forward": Column(
            "float", "Φ: the mean weight in the line graph from the first's links to the second's."
        ),
        "backward": Column("float", "Ψ: the same, the other way."),
    },
}
TABLES["coarser_memberships"] = TABLES["memberships"]

_PARTITIONS = "From `communities`, `overlap` and `score`"
CONTENTS = {
    "nodes": "From `communities`, `overlap`, `score` and `stats`. It has a row for every node.",
    "communities": f"{_PARTITIONS}. It has a row for each community at each scale. Communities are numbered "
    "from 0, largest first, except where `--previous` or `score` keeps ids. For `overlap`, weights and "
    "conductance are those of the primary communities.",
    "community_edges": f"{_PARTITIONS}. It has a row for each pair of communities that an edge joins, so "
    "that the weights of a scale add up to the graph's.",
    "profiles": f"{_PARTITIONS}, where the nodes have attributes. It has a row for each value that marks a "
    "community out, the strongest first.",
    "timeline": "From `track`. It has a row for each node of each window.",
    "changes": "From `track`, and a job with `--previous`. It says what became of each community.",
    "degrees": "From every job. It has a row for each degree that occurs.",
    "density": "From any job that estimated the spectral density.",
    "spectrum": "From `spectrum`, and any job that solved for eigenvalues. It has a row for each of them.",
    "embedding": "From `spectrum`. It has a row for each node that was solved for. The `--bottom` vectors "
    "come last.",
    "anticommunities": "From `spectrum`, where a significant gap lies among the negative eigenvalues.",
    "memberships": "From `overlap`. It has a row for each membership that counts, at the recommended scale, "
    "or at each of `--levels`.",
    "coarser_memberships": "From `overlap` without `--levels`, where it lists several scales. It has the "
    "memberships at those that are not recommended.",
    "links": "From `overlap`. It has a row for each edge, at the recommended scale, or each of `--levels`.",
    "coupling": "From `overlap`. It has a row for each pair of communities whose links meet, in both orders.",
}


def declaration(table: str, column: str) -> Column | None:
    return TABLES.get(table, {}).get(re.sub(r"\d+$", "N", column))


def described(name: str, table: pa.Table) -> pa.Table:
    """`table` with each column's meaning in its metadata, where Arrow readers of the file will find it."""
    fields = [
        field.with_metadata({"description": column.meaning})
        if (column := declaration(name, field.name))
        else field
        for field in table.schema
    ]
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields, table.schema.metadata))
