"""The engine takes any penalty S(ρ). This one is the inverse covariance of correlated intercepts and slopes."""

import numpy as np
import pytest
from scipy import linalg, optimize
from support import central_difference, close

from gamformula.families import Gaussian, Poisson, Response
from gamformula.fit import pirls
from gamformula.fit.criteria import Laplace, PredictionError
from gamformula.fit.descent import Descent
from gamformula.fit.factory import make_problem
from gamformula.fit.penalty import Penalty, TotalPenalty
from gamformula.fit.ranges import Ranges
from gamformula.fit.search import search
from gamformula.fit.shards import Shard
from gamformula.fit.surrogate import Surrogate
from gamformula.fit.taylor import Taylor
from gamformula.fit.totals import Totals
from gamformula.matrix import Dense, Pattern, PenaltyMatrix, Transform

GROUPS, ROWS = 12, 150
SIZE = 2 + 2 * GROUPS


def precision(rho):
    root = np.array([[np.exp(rho[0]), 0], [rho[2], np.exp(rho[1])]])
    return linalg.block_diag(np.zeros((2, 2)), np.kron(np.eye(GROUPS), root @ root.T))


class Correlated(Penalty):
    count, penalised = 3, np.arange(SIZE) >= 2

    def at(self, log_sp):
        return CorrelatedAt(log_sp)

    def ranges(self, information):
        return Ranges(np.full(3, -8.0), np.zeros(3), np.full(3, 8.0))


class CorrelatedAt(TotalPenalty):
    count = 3

    def __init__(self, rho):
        self.rho, self.matrix = rho, PenaltyMatrix(np.zeros(SIZE), precision(rho))
        self.first = central_difference(precision, rho)
        self.second = central_difference(lambda at: central_difference(precision, at, 1e-4), rho, 1e-4)

    def log_determinant(self):
        gradient = 2.0 * GROUPS * np.array([1, 1, 0])
        return Taylor(gradient @ self.rho, gradient, np.zeros((3, 3)))

    def derivative_products(self, coefficients):
        return np.einsum("abj,b->aj", self.first, coefficients)

    def second_derivative_forms(self, left, right):
        return np.einsum("a,abjk,b->jk", left, self.second, right)

    def derivative_traces(self, matrix):
        return np.tensordot(matrix.toarray(), self.first, 2), np.tensordot(matrix.toarray(), self.second, 2)

    @property
    def derivatives(self):
        return [PenaltyMatrix(np.zeros(SIZE), first) for first in self.first.transpose(2, 0, 1)]

    root = with_diagonal = None  # only `nonlinearity` needs these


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
    problem, penalty = simulate(family, rng)[2], Correlated()
    common = (family, problem.totals, penalty, family.scale, 1.0)
    criterion = PredictionError(*common) if method == "GCV" else Laplace(*common, method == "REML")

    def exact(rho):
        total_penalty = penalty.at(rho)
        model = pirls.first_model(problem, problem.start(SIZE), total_penalty)
        model = pirls.converge(problem, model, total_penalty, 1e-18)[0]
        return Surrogate.measure(problem, criterion, model, total_penalty)

    at = np.array([0.3, -0.2, 0.5])
    here = exact(at)
    close(here(at).gradient, central_difference(lambda x: exact(x)(x).value, at, 1e-4), 1e-5, 1e-6)
    close(here(at).hessian, central_difference(lambda x: here(x).gradient, at, 1e-4), 1e-4, 1e-4)


def test_the_search_maximises_the_marginal_likelihood(rng):
    columns, y, problem = simulate(Gaussian(), rng)
    fixed, random = np.hsplit(columns, [2])

    def deviance(rho):
        """Minus twice the log density of y, with the fixed effects and the scale at their best."""
        covariance = np.eye(ROWS) + random @ np.linalg.solve(precision(rho)[2:, 2:], random.T)
        root = np.linalg.cholesky(covariance)
        squares = np.linalg.lstsq(np.linalg.solve(root, fixed), np.linalg.solve(root, y))[1][0]
        return ROWS * (np.log(2 * np.pi * squares / ROWS) + 1) + 2 * np.log(root.diagonal()).sum()

    criterion = Laplace(problem.family, problem.totals, Correlated(), None, 1.0, restricted=False)
    best, direct = (
        search(Descent(problem, criterion), problem.start(SIZE)),
        optimize.minimize(deviance, np.zeros(3)),
    )
    assert best.failure is None
    close(best.x, direct.x, atol=1e-4)
    close(2 * criterion.score(best.value), direct.fun)
