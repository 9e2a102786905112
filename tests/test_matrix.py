"""One suite over every storage, against plain arrays."""

from functools import reduce
from itertools import product

import numpy as np
import pytest
from scipy import sparse
from support import close

from gamformula.matrix import (
    Axis,
    Cellwise,
    Dense,
    Full,
    Indexed,
    Pattern,
    PenaltyMatrix,
    Transform,
    dense,
)

ROWS = 60


def cellwise(rng, *shapes):
    """Each shape gives an axis's pieces, powers and functions. The last piece has no rows."""
    axes = [
        Axis(rng.integers(0, s[0] - 1, ROWS), rng.normal(size=(ROWS, s[1])), rng.normal(size=s))
        for s in shapes
    ]
    rows = [[powers[i] @ table[piece[i]] for piece, powers, table in axes] for i in range(ROWS)]
    return Cellwise(tuple(axes)), np.array([reduce(np.kron, row) for row in rows])


def storages():
    rng = np.random.default_rng(1)
    index, table, factors = rng.integers(0, 7, ROWS), rng.normal(size=(7, 4)), rng.normal(size=(ROWS, 3))
    products = np.einsum("ij,ik->ijk", table[index], factors).reshape(ROWS, -1)
    return {
        "dense": (Dense(factors), factors),
        "indicators": (Indexed(index, 7), np.eye(7)[index]),
        "table": (Indexed(index[::-1], 7, table), table[index[::-1]]),
        "sparse table": (Indexed(index, 7, sparse.csr_array(table)), table[index]),
        "slopes": (Indexed(index, 7, factors=factors[:, :1]), np.eye(7)[index] * factors[:, :1]),
        "products": (Indexed(index, 7, table, factors), products),
        "cells of a line": cellwise(rng, (5, 4, 6)),
        "cells of a plane": cellwise(rng, (3, 2, 4), (4, 3, 5)),
        "cells of a solid": cellwise(rng, (3, 2, 3), (2, 1, 2), (4, 3, 2)),
    }


STORAGES = storages()


@pytest.mark.parametrize("name", STORAGES)
def test_products_with_vectors(name, rng):
    matrix, plain = STORAGES[name]
    coefficients, values = rng.normal(size=plain.shape[1]), rng.normal(size=ROWS)
    assert matrix.shape == plain.shape
    close(matrix.toarray(), plain)
    close(matrix.matvec(coefficients), plain @ coefficients)
    close(matrix.rmatvec(values), values @ plain)


@pytest.mark.parametrize(("first", "second"), list(product(STORAGES, repeat=2)))
def test_products_of_any_two(first, second, rng):
    (a, plain_a), (b, plain_b) = STORAGES[first], STORAGES[second]
    weights, middle = rng.normal(size=ROWS), rng.normal(size=(a.shape[1], b.shape[1]))
    middle = middle + middle.T if a is b else middle
    close(a.gram(weights, b), plain_a.T * weights @ plain_b, atol=1e-12)
    close(a.row_quadratic(middle, b), np.diag(plain_a @ middle @ plain_b.T), atol=1e-12)


@pytest.mark.parametrize(("first", "second"), list(product(STORAGES, repeat=2)))
def test_row_quadratics_in_single_precision(first, second, rng, monkeypatch):
    monkeypatch.setattr(dense, "CACHE_FLOATS", 0)
    monkeypatch.setattr(dense, "_SHORTEST_RUN", 25)
    (a, plain_a), (b, plain_b) = STORAGES[first], STORAGES[second]
    middle = rng.normal(size=(a.shape[1], b.shape[1]))
    middle = middle + middle.T if a is b else middle
    exact = np.diag(plain_a @ middle @ plain_b.T)
    close(a.row_quadratic(middle.astype(np.float32), b), exact, atol=1e-5 * np.abs(exact).max())


@pytest.fixture(params=[1, 3])
def blocks(request, rng):
    """Two predictors' matrices, the first of them with a tail of the given block size."""
    block = request.param
    tail = Indexed(rng.integers(0, 8, ROWS), 8, factors=rng.normal(size=(ROWS, block)))
    wide = Indexed(rng.integers(0, 30, ROWS), 30)
    first = [
        (np.arange(3), STORAGES["dense"][0]),
        (7 + np.arange(30), wide),
        (37 + np.arange(8 * block), tail),
    ]
    return [
        Pattern((37, 8 * block), (1,), block).model_matrix(ROWS, parts)
        for parts in (first, [(3 + np.arange(4), STORAGES["table"][0])])
    ]


def test_blocks_and_their_bordered_algebra(blocks, rng):
    first, second = blocks
    x, z, weights = first.toarray(), second.toarray(), rng.uniform(size=ROWS)
    across, ridge = x.T * weights @ z, rng.uniform(1, 2, first.size)
    close(second.gram(weights, first).toarray(), across + across.T, atol=1e-12)
    matrix = (first.gram(weights, first) + second.gram(weights, second) + first.gram(weights, second)).plus(
        PenaltyMatrix(ridge)
    )
    plain, vector = (x + z).T * weights @ (x + z) + np.diag(ridge), rng.normal(size=first.size)
    factor, inverse = matrix.factorise(), np.linalg.inv(plain)
    close(first.matvec(vector), x @ vector)
    close(first.rmatvec(weights), weights @ x)
    close(factor.log_determinant, np.linalg.slogdet(plain)[1])
    close(factor.solve(vector), inverse @ vector)
    close(factor.inverse().toarray(), inverse, atol=1e-12)
    close(factor.inverse().sandwich(PenaltyMatrix(ridge)).toarray(), inverse * ridge @ inverse, atol=1e-12)
    close(matrix.product_trace(factor.inverse()), len(plain))
    for other, plain_other in ((first, x), (second, z)):
        close(first.row_quadratic(factor.inverse(), other), np.diag(x @ inverse @ plain_other.T), atol=1e-12)


def test_transform_is_block_diagonal(rng):
    block, middle = rng.normal(size=(3, 2)), np.cov(rng.normal(size=(4, 9)))
    plain = np.block([[np.eye(2), np.zeros((2, 2))], [np.zeros((3, 2)), block]])
    close(Transform((2, block)).congruent(Full(middle)).toarray(), plain @ middle @ plain.T)
