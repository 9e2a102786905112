"""Linear functions of the coefficients: their estimates, standard errors and simultaneous bands."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from gamformula.design.layout import Layout
from gamformula.formula.coding import CodedTerm
from gamformula.formula.rows import Rows
from gamformula.inference.averaging import Margins, averaged_columns
from gamformula.inference.predict import linear_predictors
from gamformula.linalg import Array, symmetric_root
from gamformula.matrix import Symmetric
from gamformula.parallel import split_rows

_DRAWS = 10_000
_RUN_NUMBERS, _RUN_ROWS = 2**21, 256
_MOST_SIMULATED = (20_000, 1000)  # points and columns
_NEGLIGIBLE = 1e-5  # a standard error, as a share of the largest


@dataclass(frozen=True)
class Coded:
    """Parametric terms in their own coding, with its training means and its map to the layout's columns.

    A mean may be nearly all of each value, as a calendar year's is. Taking it off here loses no digits.
    """

    terms: Sequence[CodedTerm]
    margins: Margins
    means: Array
    columns: Array
    to_columns: Array

    def matrix(self, rows: Rows) -> Array:
        """Return the terms' columns, averaged over any variables that the rows lack."""
        return np.hstack([averaged_columns(term, rows, self.margins) for term in self.terms])

    def combined(self, parts: Sequence[tuple[Array, Rows]]) -> Array:
        """Return a weighted sum of centred rows, in the layout's `columns`."""
        values = [self.matrix(rows) for _, rows in parts]
        origin = values[0] if len(parts) > 1 else self.means
        total = sum(weights * (own - origin) for (weights, _), own in zip(parts, values, strict=True))
        return total @ self.to_columns


@dataclass(frozen=True)
class Contrasts:
    """For each point, a weighted sum of rows of the model matrix, plus `shift`.

    Attributes
    ----------
    layout : Layout
    predictor : int
    wanted : collection of str
        The smooths and random effects.
    parts : sequence of (ndarray, Rows)
        Each has a weight and a row for every point. One part has weight one; several sum to zero.
    shift : ndarray
    coded : Coded, optional
        Any parametric terms, which are centred.
    constant : float
        What the other terms' known parts add to the `values`.
    """

    layout: Layout
    predictor: int
    wanted: Collection[str]
    parts: Sequence[tuple[Array, Rows]]
    shift: Array
    coded: Coded | None = None
    constant: float = 0.0

    def __len__(self) -> int:
        return len(self.parts[0][1])

    @property
    def _plain(self) -> bool:
        return len(self.parts) == 1 and not self.coded

    def times(self, vector: Array) -> Array:
        """Return the contrasts' values at some coefficients, in the layout's columns."""
        values = np.full(len(self), self.shift @ vector)
        if self._plain:
            return values + self._predict(vector, None)[0][:, self.predictor]
        for run, used, matrix in self._runs():
            values[run] += matrix @ vector[used]
        return values

    def values(self, coefficients: Array) -> Array:
        """Return that, with the parts of the terms that are known."""
        known = (
            weights * self.layout.known_parts(rows, self.wanted)[:, self.predictor]
            for weights, rows in self.parts
        )
        return self.times(coefficients) + sum(known) + self.constant

    def errors(self, covariance: Symmetric) -> Array:
        """Return the standard errors."""
        across, variances = covariance @ self.shift, np.zeros(len(self))
        if self._plain:
            values, eta_covariance = self._predict(across, covariance)
            variances = eta_covariance[:, self.predictor, self.predictor] + 2 * values[:, self.predictor]
        else:
            for run, used, matrix in self._runs():
                variances[run] = np.sum(
                    (times_block(matrix, covariance, used) + 2 * across[used]) * matrix, axis=1
                )
        return np.sqrt(np.maximum(variances + self.shift @ across, 0))

    def simultaneous_multiple(self, covariance: Symmetric, errors: Array, level: float, df: float) -> float:
        """Return the multiple of the errors that holds every contrast at once with probability `level`.

        It is a quantile of the largest standardised error in posterior draws (Ruppert, Wand and Carroll 2003).
        Šidák's bound caps it, and stands in for it where there are too many coefficients to draw.
        """
        varying = errors > _NEGLIGIBLE * errors.max(initial=0)
        least, most = (special.stdtrit(df, (1 + level ** (1 / n)) / 2) for n in (1, max(varying.sum(), 1)))
        if not varying.any() or (root := self._root(covariance)) is None:
            return float(most)
        root, random = root[varying] / errors[varying, None], np.random.default_rng(0)
        largest = np.concatenate(
            [
                np.abs(root @ random.standard_normal((root.shape[1], run.stop - run.start))).max(axis=0)
                for run in split_rows(_DRAWS, _RUN_NUMBERS // len(root))
            ]
        )
        if np.isfinite(df):  # the scale is an estimate too
            largest /= np.sqrt(random.chisquare(df, _DRAWS) / df)
        return float(np.clip(np.quantile(largest, level), least, most))

    def _root(self, covariance: Symmetric) -> Array | None:
        """Return R for which ``R @ R.T`` is the contrasts' covariance, or None if that is too large."""
        if len(self) > _MOST_SIMULATED[0]:
            return None
        runs, columns = [], np.zeros(0, dtype=np.intp)
        for run in self._runs():
            runs.append(run)
            if len(columns := np.union1d(columns, run[1])) > _MOST_SIMULATED[1]:
                return None
        matrix = np.zeros((len(self), len(columns) + 1))  # the last column stands for the shift
        matrix[:, -1] = 1
        for rows, used, values in runs:
            matrix[rows, np.searchsorted(columns, used)] = values
        across = covariance @ self.shift
        joint = np.block(
            [[covariance.block(columns), across[columns, None]], [across[columns], self.shift @ across]]
        )
        sizes = np.sqrt(np.where(joint.diagonal() > 0, joint.diagonal(), 1))
        return (matrix * sizes) @ symmetric_root(joint / np.outer(sizes, sizes)).T

    def _predict(self, vector: Array, covariance: Symmetric | None) -> tuple[Array, Array]:
        return linear_predictors(self.layout, self.parts[0][1], vector, covariance, self.wanted)

    def _runs(self) -> Iterator[tuple[slice, Array, Array]]:
        """Yield runs of points, the columns that they use, and their rows there, without the shift."""
        most = max(min(_RUN_NUMBERS // self.layout.size, _RUN_ROWS), 1)
        for run in split_rows(len(self), most) if len(self) else ():
            parts = [(weights[run, None], rows.take(run)) for weights, rows in self.parts]
            matrix = np.zeros((run.stop - run.start, self.layout.size))
            for weights, rows in parts if self.wanted else ():
                matrix += weights * self.layout.matrices(rows, self.wanted)[0][self.predictor].toarray()
            if self.coded:
                matrix[:, self.coded.columns] = self.coded.combined(parts)
            used = np.flatnonzero(matrix.any(axis=0))
            yield run, used, matrix[:, used]


def times_block(rows: Array, covariance: Symmetric, used: Array) -> Array:
    """Return ``rows @ covariance.block(used)``, without forming the square of a term with very many levels."""
    if np.count_nonzero(used >= covariance.dense_size) <= len(rows):
        return rows @ covariance.block(used)
    columns = np.zeros((covariance.size, len(rows)))
    columns[used] = rows.T
    return (covariance @ columns)[used].T


def stencil(x: Array, ends: Array, order: int) -> list[tuple[Array, Array]]:
    """Return the weights and points of a finite difference that is exact for quartics.

    Near the ends of the range it looks inward only, since a spline changes its form there.
    """
    step = 2.0 ** np.round(np.log2(np.ptp(ends) / 2048))  # a power of two adds without rounding
    room_below, room_above = (np.floor(gap / step) for gap in (x - ends[0], ends[1] - x))
    inside = (room_below >= 0) & (room_above >= 0)
    before = np.where(inside, np.clip(2, 4 - room_above, room_below), 2).astype(int)
    offsets = np.arange(5) - np.arange(5)[:, None]  # a row for each number of points before x
    weights = np.linalg.inv(offsets[:, :, None] ** np.arange(5.0))[:, order] * special.factorial(order)
    return [(weights[before, j] / step**order, x + step * offsets[before, j]) for j in range(5)]
