"""The covariance matrix `C = A − k_out k_inᵀ / m` and the correlation matrix `R = S_out⁻¹ C S_in⁻¹`.

Of a directed graph we take the symmetric part, which is all that `vᵀRv` sees.
"""

from functools import partial
from typing import Literal

import numpy as np

from mesograph.distributed_algos.arrays import Floats
from mesograph.distributed_algos.graph.blocks import BlockGraph, Rows, strengths
from mesograph.distributed_algos.spectral.operator import Block, Operator
from mesograph.distributed_algos.spectral.panels import Reals
from mesograph.distributed_algos.spectral.strips import scaled_strips
from mesograph.engine.runner import Held, Runner, hold

Matrix = Literal["correlation", "covariance"]

DENSE_NODES = 512  # up to here a dense solve is the quicker one
SINGLE_PRECISION_TOL = 2e-5  # the least residual that is safely within reach of float32


def graph_operator(graph: BlockGraph, matrix: Matrix, runner: Runner, tol: float = 1e-4) -> Operator:
    """The matrix, in the precision that a residual of `tol` needs."""
    single = tol >= SINGLE_PRECISION_TOL and graph.nodes > DENSE_NODES
    precision = "float32" if single else "float64"
    outgoing, incoming, _ = strengths(graph, runner)
    total = float(outgoing.sum()) or 1.0
    unit = total / max(graph.entries, 1) if matrix == "covariance" else 1.0
    sides = np.array([outgoing, incoming] if graph.directed else [outgoing])
    if matrix == "covariance":
        scales = np.full(sides.shape, unit**-0.5)
    else:
        spread = np.sqrt(sides) * np.sqrt(np.maximum(1 - sides / total, 0))
        scales = np.divide(1, spread, out=np.zeros(sides.shape), where=spread > 0)
    factors = (sides * scales / np.sqrt(total)).astype(precision)
    blocks = runner.map(partial(_scaled_block, runner.share((scales, factors))), graph.blocks)
    coupling = np.array([[0, -0.5], [-0.5, 0]])
    cancelled = float(np.linalg.norm(factors[0]) * np.linalg.norm(factors[-1]))
    in_double = partial(graph_operator, graph, matrix, tol=0.0) if single else None
    replica = runner.replicate(blocks) if graph.entries >= runner.alone_below else None
    return Operator(
        blocks, graph.bounds, coupling, unit, precision, graph.entries, cancelled, in_double, replica
    )


def _scaled_block(shared: Held[tuple[Floats, Reals]], block: Held[Rows]) -> Held[Block]:
    rows = block.get()
    scales, factors = shared.get()  # outgoing first and incoming last, which may be the one row
    strips = scaled_strips(rows, scales[0], scales[-1], factors.dtype.name)
    return hold(Block(strips, np.column_stack([factors[0, rows.nodes], factors[-1, rows.nodes]])))
