"""One suite over every storage of a coefficient-sized matrix, against plain arrays."""

import numpy as np
import pytest
from scipy import linalg
from support import close

from gamformula.linalg import NotPositiveDefinite
from gamformula.matrix import Dense, Indexed, Pattern, PenaltyMatrix, Root, Transform

ROWS, DENSE, LEVELS = 80, 6, 7
PATTERNS = {
    "full": Pattern((DENSE, 2 * LEVELS)),
    "bordered": Pattern((DENSE, LEVELS), 1),
    "bordered blocks": Pattern((DENSE, 2 * LEVELS), 1, 2),
}


@pytest.fixture(params=PATTERNS)
def information(request, rng):
    pattern = PATTERNS[request.param]
    factors = rng.normal(size=(ROWS, pattern.widths[1] // LEVELS))
    parts = [
        (np.arange(DENSE), Dense(rng.normal(size=(ROWS, DENSE)))),
        (np.arange(DENSE, pattern.size), Indexed(rng.integers(0, LEVELS, ROWS), LEVELS, factors=factors)),
    ]
    matrix = pattern.model_matrix(ROWS, parts)
    return matrix.gram(rng.uniform(size=ROWS), matrix)


@pytest.fixture(params=["diagonal", "coupled"])
def penalties(request, information, rng):
    """Three penalties."""
    roots = rng.normal(size=(3, 4, 4))
    dense = roots @ roots.transpose(0, 2, 1) if request.param == "coupled" else [None] * 3
    return [PenaltyMatrix(rng.uniform(size=information.size), own) for own in dense]


@pytest.fixture
def penalty(penalties):
    return penalties[0]


@pytest.fixture
def inverse(information, penalty):
    return information.plus(penalty).factorise().inverse()


def plain(penalty):
    return penalty.postmultiply(np.eye(len(penalty.diagonal)))


def square(root):
    result = root.columns @ root.columns.T
    if root.blocks is not None:
        blocks = linalg.block_diag(*root.blocks)
        result[-len(blocks) :, -len(blocks) :] += blocks.T @ blocks
    return result


def test_factorisation(information, penalty, rng):
    hessian = information.toarray() + plain(penalty)
    factor, right = information.plus(penalty).factorise(), rng.normal(size=(information.size, 2))
    close(factor.log_determinant, np.linalg.slogdet(hessian)[1])
    close(hessian @ factor.solve(right), right)
    close(factor.inverse().toarray(), np.linalg.inv(hessian), atol=1e-12)
    close(square(factor.inverse_root()), np.linalg.inv(hessian), atol=1e-12)


def test_an_indefinite_matrix_is_refused(information):
    for place in (0, information.size - 1):
        with pytest.raises(NotPositiveDefinite):
            information.plus(PenaltyMatrix(-1e3 * np.eye(information.size)[place])).factorise()


def test_a_root_is_triangular_in_given_axes(information, penalty, inverse, rng):
    axes = Transform((rng.normal(size=(DENSE, DENSE)),))
    root = information.plus(penalty).factorise().inverse_root(axes.__matmul__)
    close(square(root), inverse.toarray(), atol=1e-12)
    close(np.tril((axes @ root.columns)[: inverse.dense_size], -1), 0, atol=1e-12)


def test_entries(inverse):
    whole, places = inverse.toarray(), np.array([3, 1, DENSE + 1, DENSE + 2, inverse.size - 1])
    close(inverse.diagonal(), whole.diagonal())
    close(inverse.block(places), whole[np.ix_(places, places)])
    for term in (slice(1, 4), slice(DENSE, inverse.size)):
        close(inverse.block(term), whole[term, term])
        close(inverse.corner(term).toarray(), whole[term, term])
    assert inverse.is_finite()
    assert not (inverse * np.nan).is_finite()


def test_arithmetic(information, penalty, inverse, rng):
    a, b, s = inverse.toarray(), information.toarray(), plain(penalty)
    vectors, kept = rng.normal(size=(len(a), 3)), rng.random(len(a)) < 0.6
    close((inverse - information * 0.5).toarray(), a - b / 2, atol=1e-12)
    close(inverse @ vectors, a @ vectors)
    close(inverse.sandwich(penalty).toarray(), a @ s @ a, atol=1e-12)
    close(inverse.masked(kept).toarray(), a * np.outer(kept, kept), atol=1e-12)
    close(inverse.plus_squares([Root(vectors)]).toarray(), a + vectors @ vectors.T)
    close(inverse.on_pattern().toarray()[b != 0], a[b != 0])
    block = rng.normal(size=(2, 3))
    transform = linalg.block_diag(block, np.eye(len(a) - 3))
    close(
        Transform((block, len(a) - 3)).congruent(inverse).toarray(), transform @ a @ transform.T, atol=1e-12
    )


def test_traces(information, penalties, penalty, inverse):
    other = inverse.sandwich(penalty)
    a, b = inverse.toarray(), other.toarray()
    each = [plain(own) for own in penalties]
    close(inverse.product_diagonal(information), np.diag(a @ information.toarray()))
    close(inverse.penalty_diagonal(penalty), np.diag(a @ plain(penalty)))
    close(inverse.pair_traces(other, penalties), [[np.trace(a @ s @ b @ t) for t in each] for s in each])
    close(inverse.pair_traces(inverse, penalties), [[np.trace(a @ s @ a @ t) for t in each] for s in each])


def test_schur_complement(information, penalty):
    matrix = information.plus(penalty) + information.sandwich(penalty)
    inverse = np.linalg.inv(matrix.toarray())
    for term in (slice(1, 4), slice(DENSE, matrix.size)):
        close(matrix.schur_complement(term).toarray(), np.linalg.inv(inverse[term, term]), atol=1e-9)


def test_draws_have_the_covariance(inverse, rng):
    sizes = np.sqrt(inverse.diagonal())
    error = np.cov(inverse.sampler()(rng, 40_000)) - inverse.toarray()
    close(error / np.outer(sizes, sizes), 0, atol=0.03)
