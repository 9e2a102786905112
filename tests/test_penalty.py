"""The inverse covariance of correlated coefficients as a penalty, alone and in a sum with others."""

import numpy as np
import pytest
from scipy import optimize
from support import central_difference, close

from gamformula.families import Gaussian, Poisson, Response
from gamformula.fit import pirls
from gamformula.fit.covariance_penalty import CovariancePenalty
from gamformula.fit.criteria import Laplace, PredictionError
from gamformula.fit.descent import Descent
from gamformula.fit.factory import make_problem
from gamformula.fit.penalty_sum import PenaltySum
from gamformula.fit.search import search
from gamformula.fit.shards import Shard
from gamformula.fit.smoothing_penalty import SmoothingPenalty
from gamformula.fit.surrogate import Surrogate
from gamformula.fit.totals import Totals
from gamformula.matrix import Dense, Full, Pattern, Transform

GROUPS, ROWS = 12, 150
SIZE = 2 + 2 * GROUPS


def correlated():
    part = CovariancePenalty(levels=GROUPS, to_public=np.eye(2), unit=4.0, start=2, model_size=SIZE)
    return PenaltySum((SmoothingPenalty.none(SIZE), part), np.full(3, np.nan), np.arange(3))


def mixture():
    """Two smoothing parameters, a 3 × 3 covariance and a 2 × 2 one that is held, with the parameters shuffled."""
    weights = np.zeros((2, 21))
    weights[0, 1:4], weights[1, 3:5] = [1, 2, 3], [0.5, 4]
    smoothing = SmoothingPenalty(weights, np.zeros(21), np.zeros((0, 0)))
    to_public = np.triu(np.arange(1.0, 10).reshape(3, 3))
    free = CovariancePenalty(levels=4, to_public=to_public, unit=3.0, start=5, model_size=21)
    held = CovariancePenalty(levels=2, to_public=np.eye(2), start=17, model_size=21)
    values = np.append(np.full(8, np.nan), [1.0, 2.0, -1.0])
    return PenaltySum((smoothing, free, held), values, np.array([2, 3, 4, 0, 5, 6, 7, 1]))


def entries(matrix):
    return matrix.postmultiply(np.eye(len(matrix.diagonal)))


@pytest.mark.parametrize("last_diagonal", [-2.0, 0.3, 20.0])
def test_a_sum_of_penalties_has_the_right_derivatives(rng, last_diagonal):
    penalty, at = mixture(), np.array([2.0, 1.5, last_diagonal, 0.4, 1.0, -0.7, 0.6, -1.0])
    total, (left, right), square = penalty.at(at), rng.normal(size=(2, 21)), rng.normal(size=(21, 21))
    matrix, symmetric = entries(total.matrix), square @ square.T

    def derivatives(rho):
        return np.stack([entries(own) for own in penalty.at(rho).derivatives], axis=-1)

    first, second = derivatives(at), central_difference(derivatives, at)
    close(first, central_difference(lambda rho: entries(penalty.at(rho).matrix), at), 1e-6, 1e-6)
    close(total @ right, matrix @ right)
    close(total.roughness(square), np.diag(square.T @ matrix @ square))
    close(total.trace(Full(symmetric)), np.sum(symmetric * matrix))
    close(total.derivative_products(right), np.einsum("abj,b->aj", first, right), 1e-9, 1e-9)
    close(total.second_derivative_forms(left, right), np.einsum("a,abjk,b", left, second, right), 1e-5, 1e-5)
    traces = total.derivative_traces(Full(symmetric))
    close(traces[0], np.tensordot(symmetric, first, 2))
    close(traces[1], np.tensordot(symmetric, second, 2), 1e-5, 1e-5)

    value, gradient, hessian = total.log_determinant()
    close(value, np.linalg.slogdet(matrix[1:, 1:])[1])
    close(gradient, central_difference(lambda rho: penalty.at(rho).log_determinant().value, at), 1e-6, 1e-7)
    close(hessian, central_difference(lambda rho: penalty.at(rho).log_determinant().gradient, at), 1e-6, 1e-7)
    close(
        entries(total.prior_covariance(penalty.penalised))[1:, 1:], np.linalg.inv(matrix[1:, 1:]), 1e-6, 1e-9
    )
    root = total.root(slice(5, 17))
    close(root.T @ root, matrix[5:17, 5:17], 1e-9, 1e-9)


def test_the_variance_components_have_the_right_derivatives():
    part, at = mixture().parts[1], np.array([2.0, 1.5, -2.0, 1.0, -0.7, 0.6])

    def components(rho):
        root = part.to_public @ part.at(rho).covariance_root
        variances = np.sum(root**2, axis=1)
        correlations = (root @ root.T / np.sqrt(np.outer(variances, variances)))[[1, 2, 2], [0, 0, 1]]
        return np.append(np.log(variances), 2 * np.arctanh(correlations))

    close(part.components(at).jacobian, central_difference(components, at), 1e-6, 1e-8)


@pytest.mark.parametrize("last_diagonal", [-2.0, 0.0])
def test_smoothing_parameters_stand_for_the_same_covariance(last_diagonal):
    part, at = mixture().parts[1], np.array([2.0, -1.5, last_diagonal, 1.0, -0.7, 0.6])
    again = part.parameters_for(part.smoothing_parameters(at))
    close(entries(part.at(again).matrix), entries(part.at(at).matrix), 1e-6)


class OneShard:
    def __init__(self, columns, response):
        matrix = Pattern((SIZE,)).model_matrix(ROWS, [(np.arange(SIZE), Dense(columns))])
        self.shard = Shard((matrix,), response, np.zeros((ROWS, 1)))

    def sum(self, function):
        return function(self.shard)

    def sum_predicted(self, coefficients, function):
        return function(self.shard.predicted(coefficients))


def simulate(family, rng):
    line = np.column_stack([np.ones(ROWS), rng.normal(size=ROWS)])
    groups = np.eye(GROUPS)[rng.integers(0, GROUPS, ROWS)]
    columns = np.hstack([line, (groups[:, :, None] * line[:, None]).reshape(ROWS, -1)])
    effects = rng.multivariate_normal([0, 0], [[0.5, 0.2], [0.2, 0.3]], GROUPS)
    eta = columns @ np.append([1, 0.3], effects)
    y = eta + rng.normal(0, 0.5, ROWS) if family.linear else rng.poisson(np.exp(eta)).astype(float)
    response = Response(y, np.ones(ROWS))
    problem = make_problem(OneShard(columns, response), family, Transform(()), Totals.of(family, response))
    return columns, y, problem


@pytest.mark.parametrize("family", [Gaussian(), Poisson()], ids=lambda family: family.name)
@pytest.mark.parametrize("method", ["REML", "ML", "GCV"])
def test_the_criteria_have_the_right_derivatives(family, method, rng):
    problem, penalty = simulate(family, rng)[2], correlated()
    common = (family, problem.totals, penalty, family.scale, 1.0)
    criterion = PredictionError(*common) if method == "GCV" else Laplace(*common, method == "REML")

    def exact(rho):
        total_penalty = penalty.at(rho)
        model = pirls.first_model(problem, problem.start(SIZE), total_penalty)
        model = pirls.converge(problem, model, total_penalty, 1e-18)[0]
        return Surrogate.measure(problem, criterion, model, total_penalty)

    at = np.array([3.0, -2.0, 0.5])
    here = exact(at)
    close(here(at).gradient, central_difference(lambda x: exact(x)(x).value, at, 1e-4), 1e-5, 1e-6)
    close(here(at).hessian, central_difference(lambda x: here(x).gradient, at, 1e-4), 1e-4, 1e-4)


def test_the_search_maximises_the_marginal_likelihood(rng):
    columns, y, problem = simulate(Gaussian(), rng)
    fixed, random = np.hsplit(columns, [2])

    def deviance(rho):
        """Minus twice the log density of y, with the fixed effects and the scale at their best."""
        covariance = np.eye(ROWS) + random @ np.linalg.solve(
            entries(correlated().at(rho).matrix)[2:, 2:], random.T
        )
        root = np.linalg.cholesky(covariance)
        squares = np.linalg.lstsq(np.linalg.solve(root, fixed), np.linalg.solve(root, y))[1][0]
        return ROWS * (np.log(2 * np.pi * squares / ROWS) + 1) + 2 * np.log(root.diagonal()).sum()

    criterion = Laplace(problem.family, problem.totals, correlated(), None, 1.0, restricted=False)
    best, direct = (
        search(Descent(problem, criterion), problem.start(SIZE)),
        optimize.minimize(deviance, np.ones(3)),
    )
    assert best.failure is None
    close(*(entries(correlated().at(x).matrix) for x in (best.x, direct.x)), 1e-4)
    close(2 * criterion.score(best.value), direct.fun)
