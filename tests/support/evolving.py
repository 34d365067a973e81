"""Planted groups whose edges are drawn again for chosen nodes."""

import numpy as np
import pandas as pd


def planted(group, seed=0, inside=14, outside=2):
    """Each node has about so many edges inside and outside its group. A node of group −1 is absent."""
    random, nodes = np.random.default_rng(seed), np.flatnonzero(group >= 0)
    pairs = [random.choice(nodes, (len(nodes) * outside // 2, 2))]
    for label in np.unique(group[nodes]):
        members = np.flatnonzero(group == label)
        pairs.append(random.choice(members, (len(members) * inside // 2, 2)))
    pairs = np.unique(np.sort(np.concatenate(pairs)), axis=0)
    return pd.DataFrame(pairs[pairs[:, 0] != pairs[:, 1]], columns=["source", "target"])


def redrawn(edges, group, nodes, seed=1):
    """`edges`, with those of `nodes` as the groups would have them now."""
    new = planted(group, seed)
    return pd.concat([edges[~edges.isin(nodes).any(axis=1)], new[new.isin(nodes).any(axis=1)]])


def ids(result, column="community"):
    return result.arrow("nodes", ["node", column]).to_pandas().set_index("node")[column]


def kept(before, after):
    old, new = ids(before).align(ids(after), join="inner")
    return (old == new).mean()
