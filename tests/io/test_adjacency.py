"""`graph.adjacency` against a dense matrix."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from graphs import block_graph

from mesograph.io.graph import Graph

NODES = 12
RANDOM = np.random.default_rng(0)
DENSE = RANDOM.integers(1, 5, (NODES, NODES)) * (RANDOM.random((NODES, NODES)) < 0.3) * 1.0
OPERANDS = {"v": RANDOM.random(NODES) + 1, "X": RANDOM.random((NODES, NODES)), "np": np, "da": da}

SUPPORTED = """
A; A.T; A.dot(v); A.dot(X); A.dot(X[:, :3]); A.T.dot(X); A.dot(A); A.dot(A.T); A @ v; A @ X; v @ A; A.T @ v
A * A; A ** 2; A * 3; 3 * A; A / 2; A * v; A * X; A * v[:, None]; A / v[:, None]; A + A.T; A - A.T; -A
A + X; (A * v).dot(X); (A / v).T.dot(X); (A + A.T) * A; (A - X) * X; A[2:9] * A[1:8]; A[:, 3:5].T.dot(X)
A.sum(); A.sum(axis=0); A.sum(axis=1); (A > 0).sum(axis=1); A[2:9, 1:4]; A[3]; A[:, 2]; A[3, 4]; np.sqrt(A)
abs(A); A.astype(int); np.concatenate([A, A]); np.tensordot(A, X, (0, 1)); np.dot(X, A)
"""
OTHERS = """
A + 1; 1 - A; A / A; 1 / A; A / 0; A ** 0; A ** A; 2 ** A; A // 2; A % 2; A == 0; A != A.T; A < 1; A >= X
~(A > 0); (A > 0) & (A.T > 0); (A > 0) + (A.T > 0); (A > 0).dot(A > 0); (A == 0).dot(X); (A != A.T).dot(X)
abs(A).dot(X); (-A).dot(X); A @ A; X * A; X / A; X - A; X @ A; A.mean(); A.mean(axis=0); A.std()
A.var(axis=1); A.max(); A.min(axis=0); A.prod(axis=0); A.any(axis=0); A.all(); A.argmax(axis=1)
A.cumsum(axis=0); A.ravel(); A.reshape(6, 24); A.round(); A.clip(1, 2); A[[5, 1, 7]]; A[:, [5, 1, 7]]
A[[5, 1, 7]].dot(X); A[::-1]; A[::2, ::3]; A[None]; A[A > 1]; A.rechunk(5); A.rechunk(5).dot(X); A.trace()
A.conj(); A.real; A.imag; A.copy().dot(X); A.nonzero()[0]; np.exp(A); np.log1p(A); np.isnan(A); np.cos(A)
np.maximum(A, A.T); np.where(A > 1, A, 0); np.diagonal(A); np.diag(A); np.tril(A); np.count_nonzero(A)
np.nansum(A); np.linalg.norm(A); np.einsum('ij,j', A, v); np.einsum('ij,jk', A, A); np.tensordot(A, A)
np.vdot(A, A); np.outer(A, v); np.stack([A, A]); np.hstack([A, A]); np.hstack([A, X]); np.roll(A, 2, 0)
np.diff(A); np.ones_like(A); np.zeros_like(A); np.unique(A); np.average(A, 0, v); np.median(A, 0)
np.isclose(A, A.T); np.cov(A); np.power(A, 2); np.asarray(A)
"""


def expressions(text):
    return [expression.strip() for expression in text.strip().replace("\n", ";").split(";")]


def evaluate(expression, matrix):
    with np.errstate(all="ignore"):
        result = eval(expression, {"A": matrix, **OPERANDS})
        result = result.compute(scheduler="sync") if isinstance(result, da.Array) else result
    return result.toarray() if sp.issparse(result) else result


def adjacency(blocks):
    return Graph(block_graph(DENSE, blocks, directed=True), [], np.empty(0), {}).adjacency


def assert_as_dense(found, expression):
    expected = evaluate(expression.replace(".rechunk(5)", ""), DENSE)
    assert np.shape(found) == np.shape(expected), expression
    np.testing.assert_allclose(found, expected, err_msg=expression)


@pytest.mark.parametrize("blocks", [1, 3])
def test_the_usual_operations_give_numpys_answer(blocks):
    matrix = adjacency(blocks)
    assert matrix.numblocks == (blocks, 1)
    assert matrix.compute().nnz == np.count_nonzero(DENSE)
    for expression in expressions(SUPPORTED):
        assert_as_dense(evaluate(expression, matrix), expression)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("blocks", [1, 3])
def test_any_other_operation_is_right_or_raises(blocks):
    matrix = adjacency(blocks)
    for expression in expressions(OTHERS):
        try:
            found = evaluate(expression, matrix)
        except Exception:
            continue
        assert_as_dense(found, expression)
