"""A cover: the communities of each node, with its share in each."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import scipy.sparse as sp

from mesograph.distributed_algos.arrays import Counts, Flags, Floats, Ids
from mesograph.distributed_algos.overlap.em import Mixture, Slots
from mesograph.distributed_algos.overlap.ends import Ends, Links
from mesograph.engine.runner import Held, Runner


class Cover(NamedTuple):
    """In CSR form. Every node has a membership, and its shares sum to 1."""

    indptr: Counts
    community: Ids
    share: Floats

    @property
    def counts(self) -> Counts:
        return np.diff(self.indptr)

    @property
    def node(self) -> Ids:
        """The node of each membership."""
        return np.repeat(np.arange(len(self.indptr) - 1, dtype=np.int32), self.counts)

    @property
    def largest_share(self) -> Floats:
        """For each membership, the largest of its node's."""
        return np.repeat(np.maximum.reduceat(self.share, self.indptr[:-1]), self.counts)

    @property
    def primary(self) -> Ids:
        """Each node's community with the largest share; of equal ones, the first."""
        place = np.where(self.share == self.largest_share, np.arange(len(self.share)), len(self.share))
        return self.community[np.minimum.reduceat(place, self.indptr[:-1])]

    def only(self, keep: Flags) -> Cover:
        return _normalised(self.node[keep], self.community[keep], self.share[keep])

    def of(self, nodes: Ids) -> Cover:
        """The memberships of these nodes, in their order."""
        counts = self.counts[nodes]
        indptr = np.concatenate([[0], np.cumsum(counts)])
        entry = np.arange(indptr[-1]) + np.repeat(self.indptr[nodes] - indptr[:-1], counts)
        return Cover(indptr, self.community[entry], self.share[entry])

    def relabelled(self, number: Ids) -> Cover:
        """Memberships that come to the same community add up."""
        return cover_of(self.node, number[self.community], self.share)


def partition(labels: Ids) -> Cover:
    return Cover(np.arange(len(labels) + 1), labels, np.ones(len(labels)))


def cover_of(node: NDArray[Any], community: NDArray[Any], amount: NDArray[Any]) -> Cover:
    """From rows in any order, which may repeat. Each node from 0 must have one with a positive amount."""
    pairs, row = np.unique(node.astype(np.int64) << 32 | community, return_inverse=True)
    return _normalised(pairs >> 32, (pairs & 0xFFFFFFFF).astype(np.int32), np.bincount(row, amount))


def stacked(blocks: list[Cover]) -> Cover:
    counts, community, share = (
        np.concatenate(column)
        for column in zip(*((block.counts, block.community, block.share) for block in blocks), strict=True)
    )
    return Cover(np.concatenate([[0], np.cumsum(counts)]), community, share)


def follow_links(links: Links, mixture: Mixture, labels: Ids, least: float, runner: Runner) -> Cover:
    """A node's share in a community is that of its links' weight. One without links stays in its label.

    It keeps its largest share, and those of at least `least`.
    """
    return stacked(
        runner.map(partial(_follow_links, runner.share(labels), least), links.ends, mixture.shares)
    )


def _follow_links(shared_labels: Held[Ids], least: float, block: Held[Ends], held: Held[Slots]) -> Cover:
    ends, slots = block.get(), held.get()
    labels = shared_labels.get()[ends.nodes]
    amounts = slots.values[:, :, 0] * ends.portions[:, None]
    shape = len(labels), int(max(slots.community.max(initial=0), labels.max())) + 1
    rows = amounts.ravel(), slots.community.clip(min=0).ravel(), ends.indptr * amounts.shape[1]
    own = np.where(np.diff(ends.indptr), 0.0, 1.0), labels, np.arange(len(labels) + 1)
    shares = sp.csr_array(rows, shape) + sp.csr_array(own, shape)
    shares.sort_indices()
    cover = Cover(shares.indptr.astype(np.int64), shares.indices.astype(np.int32), shares.data)
    return cover.only(cover.share >= np.minimum(least, cover.largest_share))


def _normalised(node: NDArray[Any], community: Ids, amount: NDArray[Any]) -> Cover:
    indptr = np.concatenate([[0], np.cumsum(np.bincount(node))])
    return Cover(indptr, community, amount / np.bincount(node, amount)[node])
