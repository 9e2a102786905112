"""One suite over every storage of a coefficient-sized matrix, against plain arrays."""

import pickle
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from scipy import linalg, sparse
from support import close

from gamformula.linalg import NotPositiveDefinite
from gamformula.matrix import Dense, Graph, Indexed, NearlySparse, Pattern, PenaltyMatrix, Root, Transform

ROWS, DENSE, SIDE = 240, 6, 15


def _effect(rng, index, width=1):
    return Indexed(index, index.max() + 1, factors=rng.normal(size=(ROWS, width)))


def _lattice():
    path = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(SIDE, SIDE))
    return sparse.csr_array(sparse.kronsum(path, path))


# Each gives the large terms of a model, from the rows' numbers.
TERMS = {
    "full": lambda rng, row: [_effect(rng, row % 7, 2)],
    "one effect": lambda rng, row: [_effect(rng, row % 7)],
    "blocks": lambda rng, row: [_effect(rng, row % 7, 2)],
    "wide blocks": lambda rng, row: [_effect(rng, row % 3, 8)],
    "one factor": lambda rng, row: [_effect(rng, row % 40), _effect(rng, row % 40, 2)],
    "nested": lambda rng, row: [_effect(rng, row // 30), _effect(rng, row // 7, 2), _effect(rng, row // 2)],
    "crossed": lambda rng, row: [
        _effect(rng, rng.integers(0, 100, ROWS)),
        _effect(rng, rng.integers(0, 60, ROWS)),
    ],
    "field": lambda rng, row: [_effect(rng, row % SIDE**2)],
}
BLOCKWISE = ("full", "one effect", "blocks", "wide blocks")


class Case(NamedTuple):
    pattern: Pattern
    parts: list
    information: object
    penalties: list


def _parts(rng, effects):
    matrices = [Dense(rng.normal(size=(ROWS, DENSE))), *effects]
    ends = np.cumsum([matrix.shape[1] for matrix in matrices])
    return [(np.arange(end - own.shape[1], end), own) for end, own in zip(ends, matrices, strict=True)]


def _pattern(name, parts, ties):
    widths = tuple(len(columns) for columns, _ in parts)
    if name == "full":
        return Pattern(widths)
    pattern = Pattern(widths, tuple(range(1, len(parts))), parts[1][1].block)
    if name in BLOCKWISE:
        return pattern
    marks = pattern.model_matrix(ROWS, parts).sparse_marks()
    return replace(pattern, graph=Graph.of(marks.T @ marks + ties))


def _ties(name, effects):
    """Mark the entries that a penalty can have."""
    if name == "field":
        return _lattice()
    blocks = [sparse.kron(sparse.eye_array(own.levels), np.ones((own.block,) * 2)) for own in effects]
    return sparse.block_diag(blocks, "csr")


def _penalty(rng, size, ties, coupled):
    if not coupled:
        return PenaltyMatrix(rng.uniform(0.2, 1, size))
    root, links = rng.normal(size=(4, 4)), ties * rng.uniform(-1, 1, ties.shape)
    links = links + links.T + sparse.diags_array(abs(links + links.T).sum(axis=1))
    whole = sparse.block_diag([sparse.csr_array((DENSE, DENSE)), links], "csr")
    return PenaltyMatrix(rng.uniform(0.2, 1, size), root @ root.T, sparse.csr_array(whole))


@pytest.fixture(params=[(name, coupled) for name in TERMS for coupled in (False, True)], ids=str)
def case(request, rng):
    """A model. A coupled one has penalties of every part, and a constraint on its large terms."""
    name, coupled = request.param
    effects = TERMS[name](rng, np.arange(ROWS))
    parts, ties = _parts(rng, effects), _ties(name, effects)
    pattern = _pattern(name, parts, ties)
    matrix = pattern.model_matrix(ROWS, parts)
    weights = rng.uniform(size=ROWS)
    information = matrix.gram(weights, matrix)
    close(information.toarray(), matrix.toarray().T * weights @ matrix.toarray(), atol=1e-12)
    if coupled:
        information = Transform((DENSE, near_identity(rng, pattern.size - DENSE))).congruent(information)
    return Case(pattern, parts, information, [_penalty(rng, pattern.size, ties, coupled) for _ in range(3)])


@pytest.fixture
def information(case):
    return case.information


@pytest.fixture
def penalty(case):
    return case.penalties[0]


@pytest.fixture
def inverse(information, penalty):
    return information.plus(penalty).factorise().inverse()


def near_identity(rng, size):
    return NearlySparse(sparse.eye_array(size, format="csr"), *rng.normal(size=(2, size, 1)) / np.sqrt(size))


def plain(penalty):
    return penalty @ np.eye(len(penalty.diagonal))


def same(matrix, expected, rng):
    """Compare by products, and by single entries, which are computed in other ways."""
    close(matrix.toarray(), expected, atol=1e-10)
    close(matrix.diagonal(), expected.diagonal(), atol=1e-10)
    rows, columns = np.indices(expected.shape).reshape(2, -1)
    close(matrix.at(rows, columns), expected.ravel(), atol=1e-10)
    vector = rng.normal(size=len(expected))
    close(matrix @ vector, expected @ vector, atol=1e-9)


def test_factorisation(information, penalty, rng):
    hessian = information.toarray() + plain(penalty)
    factor, right = information.plus(penalty).factorise(), rng.normal(size=(information.size, 2))
    close(factor.log_determinant, np.linalg.slogdet(hessian)[1])
    close(hessian @ factor.solve(right), right)
    same(factor.inverse(), np.linalg.inv(hessian), rng)


def test_an_indefinite_matrix_is_refused(information):
    for place in (0, information.size - 1):
        with pytest.raises(NotPositiveDefinite):
            information.plus(PenaltyMatrix(1 - 1e3 * np.eye(information.size)[place])).factorise()


def test_a_root_is_triangular_in_given_axes(information, penalty, inverse, rng):
    axes = Transform((rng.normal(size=(DENSE, DENSE)),))
    columns = information.plus(penalty).factorise().inverse_root(axes.__matmul__).columns
    dense = slice(inverse.dense_size)
    close(columns @ columns[dense].T, inverse.toarray()[:, dense], atol=1e-12)
    close(np.tril((axes @ columns)[dense], -1), 0, atol=1e-12)


def test_the_change_of_a_root_with_the_scale_of_the_matrix(case, penalty, rng):
    """A root of the inverse of tH is R / √t, so the square of its derivative is a quarter of the inverse."""
    matrix = case.pattern.model_matrix(ROWS, case.parts)
    hessian = matrix.gram(np.ones(ROWS), matrix).plus(penalty)
    up, down = ((hessian * t).factorise().inverse_root() for t in (1 + 1e-5, 1 - 1e-5))
    inverse = hessian.factorise().inverse()
    widened = (inverse * 2.0).plus_squares([up.difference(down, 1 / 2e-5)])
    same(widened, 2.25 * inverse.toarray(), rng)


def test_blocks(inverse):
    whole, places = inverse.toarray(), np.array([3, 1, DENSE + 1, DENSE + 2, inverse.size - 1])
    close(inverse.block(places), whole[np.ix_(places, places)], atol=1e-12)
    for term in (slice(1, 4), slice(DENSE, inverse.size)):
        close(inverse.block(term), whole[term, term], atol=1e-12)
        close(inverse.corner(term).toarray(), whole[term, term], atol=1e-12)
    assert inverse.is_finite()
    assert not (inverse * np.nan).is_finite()


def test_arithmetic(information, penalty, inverse, rng):
    a, b, s = inverse.toarray(), information.toarray(), plain(penalty)
    vectors, kept = rng.normal(size=(len(a), 3)), rng.random(len(a)) < 0.6
    same(information + information * 0.5, 1.5 * b, rng)
    same(inverse - (inverse * 0.5).sandwich(penalty), a - a @ s @ a / 4, rng)
    same(information.masked(kept), b * np.outer(kept, kept), rng)
    same(inverse.plus_squares([Root(vectors)]), a + vectors @ vectors.T, rng)
    blocks = (rng.normal(size=(2, 3)), DENSE - 3, near_identity(rng, len(a) - DENSE))
    transform = Transform(blocks) @ np.eye(len(a))
    same(Transform(blocks).congruent(inverse), transform @ a @ transform.T, rng)


def test_the_inverse_for_some_coefficients(information, penalty, rng):
    kept = rng.random(information.size) < 0.6
    hessian = information.plus(penalty)
    inverse = hessian.masked(kept).plus(PenaltyMatrix(1.0 - kept)).factorise().inverse().masked(kept)
    same(inverse, linalg.pinvh(hessian.toarray() * np.outer(kept, kept)), rng)


def test_quadratic_forms_of_fitted_rows_and_of_new_pairs_of_levels(case, inverse, rng):
    fitted = case.pattern.model_matrix(ROWS, case.parts)
    shuffled = [(columns, replace(own, index=rng.permutation(own.index))) for columns, own in case.parts[1:]]
    new = case.pattern.model_matrix(ROWS, [case.parts[0], *shuffled])
    for matrix, middle in ((fitted, inverse.on_pattern()), (new, inverse)):
        rows = matrix.toarray()
        close(matrix.row_quadratic(middle, matrix), np.diag(rows @ inverse.toarray() @ rows.T))


def test_terms_in_different_predictors(case, inverse, rng):
    first, second = (case.pattern.model_matrix(ROWS, case.parts[start::2]) for start in (0, 1))
    x, z, weights = first.toarray(), second.toarray(), rng.normal(size=ROWS)
    across = x.T * weights @ z
    same(first.gram(weights, second), across + across.T, rng)
    close(first.row_quadratic(inverse, second), np.diag(x @ inverse.toarray() @ z.T), atol=1e-12)


def test_traces(case, information, penalty, inverse):
    other = inverse - inverse.sandwich(penalty)
    a, b = inverse.toarray(), other.toarray()
    each = [plain(own) for own in case.penalties]
    close(information.product_trace(inverse), np.trace(a @ information.toarray()))
    close(inverse.penalty_diagonal(penalty), np.diag(a @ plain(penalty)))
    for second, whole in ((inverse, a), (other, b)):
        expected = [[np.vdot(a @ s, (whole @ t).T) for t in each] for s in each]
        close(inverse.pair_traces(second, case.penalties), expected)


@pytest.mark.parametrize(
    "case", [(name, coupled) for name in BLOCKWISE for coupled in (False, True)], indirect=True
)
def test_schur_complements_and_their_moments(information, penalty, inverse):
    assert information.has_corners
    matrix = information.plus(penalty) + information.sandwich(penalty)
    whole = np.linalg.inv(matrix.toarray())
    for term in (slice(1, 4), slice(DENSE, matrix.size)):
        complement = matrix.schur_complement(term)
        close(complement.toarray(), np.linalg.inv(whole[term, term]), atol=1e-8)
        both = complement.toarray() @ inverse.block(term)
        close(complement.product_moments(inverse.corner(term)), [both.trace(), np.trace(both @ both)])


def test_draws_have_the_covariance(inverse):
    class Identity:
        """Stands for a generator, so that the draws are the columns of the root."""

        def standard_normal(self, shape):
            return np.eye(*shape)

    root = (inverse * 3.0).sampler()(Identity(), inverse.size)
    close(root @ root.T, 3 * inverse.toarray(), atol=1e-10)


def test_a_graph_keeps_its_plan_and_a_schedule_repeats_it(rng):
    graph = Graph.of(_lattice())
    assert len(graph.plan.rounds()) > 2
    assert pickle.loads(pickle.dumps(graph)) is graph
    again = Graph(graph.starts, graph.columns, graph.plan.schedule)
    assert again.plan.storage_size == graph.plan.storage_size
    close(again.plan.schedule.rounds, graph.plan.schedule.rounds)


def test_nested_effects_fill_nothing():
    row = np.arange(6000)
    marks = sparse.hstack([sparse.eye_array(6000 // size, format="csr")[row // size] for size in (2, 10, 60)])
    graph = Graph.of(marks.T @ marks)
    assert graph.plan.storage_size - 1 == (len(graph.columns) + graph.size) // 2
