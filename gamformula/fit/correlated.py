"""Rows with correlated errors as a `Problem`.

For a Gaussian model with the prior weights W, the deviance is ‖L·W^½·(y − η)‖². Any other family gets a *working*
correlation (Liang and Zeger 1986): about some linear predictors η₀, it is the Gaussian model of the pseudodata
z = η₀ + u / w with the expected weights w. `relinearised` moves η₀.

Either way the deviance is quadratic in the coefficients, so one whitening of the rows serves all of them, and all
smoothing parameters. Only the correlation's own parameters θ call for another.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from gamformula.families import Family
from gamformula.fit.correlations import Correlation
from gamformula.fit.pilot import Pilot
from gamformula.fit.problem import Problem
from gamformula.fit.quadratic import Quadratic
from gamformula.fit.shards import Shard, Shards
from gamformula.fit.totals import Totals
from gamformula.linalg import Array
from gamformula.matrix import Blocks, Symmetric, Transform

# The deviance, the score and the information in the shards' columns, and log|C|.
_Sums = tuple[Array, Array, Symmetric, float]


class WhitenedRows(NamedTuple):
    """L·W^½·X and L·W^½·(z − η) for a shard, and its share of log|C|."""

    matrix: Blocks
    residuals: Array
    log_determinant: float


class CorrelatedProblem(Problem):
    """The likelihood, or the working likelihood, of correlated rows.

    The `shards` are not whitened. They must be the structure's `runs` of its arranged rows, and no group may
    have two levels of a term that is stored sparsely; see `Blocks.values`.
    """

    errors: Correlation

    def __init__(
        self, shards: Shards, family: Family, to_columns: Transform, totals: Totals, errors: Correlation
    ) -> None:
        super().__init__(shards, family, to_columns, totals)
        self.errors = errors
        self._about: Array | None = None  # the columns' coefficients at η₀; by default, the family's start
        self._moved: Self | None = None  # the search asks for each θ twice
        self._earlier_rows: dict[int, Shard] = {}

    @property
    def linear(self) -> bool:
        return True

    @property
    def parameters(self) -> Array:
        return self.errors.free[: self.errors.estimated]

    def parameter_bounds(self) -> tuple[Array, Array]:
        lower, upper = self.errors.bounds()
        return lower[: self.errors.estimated], upper[: self.errors.estimated]

    def parameter_starts(self) -> list[Array]:
        others = [start for start in self.errors.starts() if not np.array_equal(start, self.parameters)]
        return [self.parameters, *others]

    def with_parameters(self, parameters: Array) -> Self:
        if np.array_equal(parameters, self.parameters):
            return self
        if self._moved is None or not np.array_equal(parameters, self._moved.parameters):
            moved = self._unmeasured()
            moved.errors = self.errors.at(parameters)
            self._moved = moved
        return self._moved

    def relinearised(self, coefficients: Array) -> Self:
        """Return the problem with the pseudodata and the weights of some coefficients."""
        problem = self._unmeasured()
        problem._about = self.to_columns @ coefficients
        return problem

    def _unmeasured(self) -> Self:
        problem = copy(self)
        problem._exact = problem._moved = None
        return problem

    def start_with_moments(self, size: int) -> tuple[Quadratic, Any]:
        """Return the `start` and the columns' moments, which are those before whitening, from one pass."""
        origin = np.zeros(size)
        (sums,), moments = self.shards.sum_with_moments(partial(self._sums, origin, [self.errors]))
        return self._from_sums(origin, sums), moments

    def start(self, size: int, pilot: Pilot | None = None) -> Quadratic:
        return self.quadratic(np.zeros(size))

    def deviance(self, coefficients: Array) -> float:
        return self.quadratic(coefficients).deviance

    def quadratic(self, coefficients: Array, expected: bool = False) -> Quadratic:
        if model := self.without_rows(coefficients):
            return model
        (model,) = self._measured(coefficients, [self.errors])
        if self._exact:  # the information never changes, and what was derived from it is kept by identity
            model = replace(model, information=self._exact.information)
        self._exact = model
        return model

    def quadratics(self, coefficients: Array, points: Sequence[Array]) -> list[Quadratic]:
        return self._measured(coefficients, [self.errors.at(point) for point in points])

    def _measured(self, coefficients: Array, structures: Sequence[Correlation]) -> list[Quadratic]:
        """Take one pass, in which each shard is whitened by each structure."""
        sums = self.shards.sum(partial(self._sums, self.to_columns @ coefficients, structures))
        return [self._from_sums(coefficients, own) for own in sums]

    def _sums(self, columns: Array, structures: Sequence[Correlation], shard: Shard) -> tuple[_Sums, ...]:
        return tuple(
            (residuals @ residuals, matrix.rmatvec(residuals), matrix.gram(np.ones(matrix.rows), matrix), log)
            for matrix, residuals, log in self.whitened(columns, structures, shard)
        )

    def _from_sums(self, coefficients: Array, sums: _Sums) -> Quadratic:
        deviance, score, gram, log_determinant = sums
        from_columns = self.to_columns.transposed
        information = from_columns.congruent(gram)
        if not (np.isfinite(deviance + score.sum() + log_determinant) and information.is_finite()):
            deviance = np.inf
        return Quadratic(
            coefficients, float(deviance), from_columns @ score, information, False, log_determinant
        )

    def whitened(
        self, columns: Array, structures: Sequence[Correlation], shard: Shard
    ) -> Iterator[WhitenedRows]:
        """Whiten a shard by each structure in turn, with its residuals from some coefficients of the columns."""
        assert shard.start is not None
        matrix, values = shard.matrices[0], self._weighted(columns, shard)
        run = slice(shard.start, shard.start + matrix.rows)
        overlap = self.errors.overlap(run)
        if overlap:
            run = slice(run.start - overlap, run.stop)
            earlier = [self._weighted(columns, self._row(at)) for at in range(run.start, shard.start)]
            values = np.asfortranarray(np.vstack([*earlier, values]))
        for structure in structures:
            whitened, log_determinant = structure.whiten(values, run)
            own = whitened[overlap:]
            yield WhitenedRows(matrix.with_values(own[:, :-1]), own[:, -1], log_determinant)

    def _row(self, position: int) -> Shard:
        if position not in self._earlier_rows:
            self._earlier_rows[position] = self.shards.row(position)
        return self._earlier_rows[position]

    def _weighted(self, columns: Array, shard: Shard) -> Array:
        """Return W^½ times the model matrix's values and, as a last column, times z − η."""
        pseudodata, weights = self._pseudodata(shard)
        entries = shard.matrices[0].values()
        values = np.empty((len(entries), entries.shape[1] + 1), order="F")
        values[:, :-1] = entries
        values[:, -1] = pseudodata - shard.predictors(columns)[:, 0]
        values *= np.sqrt(weights)[:, None]
        return values

    def _pseudodata(self, shard: Shard) -> tuple[Array, Array]:
        """Return z and w."""
        response = shard.response
        if self.family.linear:
            return response.y, response.weights
        eta = self._centre(shard)
        _, score, information = self.family.derivatives(response, eta, expected=True)
        weights = information[:, 0, 0]
        return eta[:, 0] + score[:, 0] / weights, weights

    def _centre(self, shard: Shard) -> Array:
        """Return η₀."""
        if self._about is None:
            return self.family.start(shard.response, self.totals.mean)
        return shard.predictors(self._about)
