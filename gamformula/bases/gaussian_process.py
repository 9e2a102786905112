"""Low-rank Gaussian process smooths (Kammann and Wand 2003): gp."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import scipy
from numpy.polynomial import polynomial

from gamformula.bases.base import Covariates, Options
from gamformula.bases.kernel import KernelBasis
from gamformula.errors import Unsuitable
from gamformula.linalg import Array

_SPHERICAL, _POWER_EXPONENTIAL = 1, 2
# Each correlation function is a polynomial in r, by rising power: times exp(-r^power), or cut off at r = 1.
_POLYNOMIALS = {
    _SPHERICAL: (1, -1.5, 0, 0.5),
    _POWER_EXPONENTIAL: (1,),
    3: (1, 1),
    4: (1, 1, 1 / 3),
    5: (1, 1, 2 / 5, 1 / 15),
}
_FAINTEST_VARIANCE = 1e-13  # relative to the largest; a function with less is mostly rounding noise


@dataclass(frozen=True, kw_only=True)
class GaussianProcess(KernelBasis):
    """The leading eigenfunctions of a correlation function, with a linear trend unless ``m[0]`` is negative.

    ``|m[0]|`` is the `kind`: spherical, power exponential, or Matérn of smoothness 1.5, 2.5 or 3.5.
    ``m[1]`` is the range, `reach`, and ``m[2]`` the power exponential's `power`.
    """

    kind: int
    reach: float
    power: float

    title = "a Gaussian process smooth"
    record_entries: ClassVar = {"kernel": "kind", "range": "reach", "power": "power"}

    @classmethod
    def learn(cls, covariates: Covariates, options: Options) -> Self:
        dimension = covariates.points.shape[1]
        kind, reach, power = _settings(options)
        basis = cls.untruncated(
            covariates,
            options,
            dimension + 1 + (10, 30, 100)[min(dimension, 3) - 1],
            1 + dimension * (kind > 0),
            order=1 + (kind > 0),
            kind=abs(kind),
            reach=reach,
            power=power,
        )
        if reach <= 0:
            knots = basis.knots
            widest = max(
                scipy.spatial.distance.cdist(knots[rows], knots).max() for rows in basis.blocks(len(knots))
            )
            basis = replace(basis, reach=float(widest))
        return basis.truncated(covariates, options)

    def spectrum(self, polynomials: Array) -> tuple[Array, Array, Array]:
        """Allow every combination, as a correlation matrix is positive definite."""
        values, vectors = self.eigenpairs(self.k - polynomials.shape[1])
        kept = values > _FAINTEST_VARIANCE * values[0]
        if kept.sum() < min(2, len(values)):
            raise Unsuitable(
                f"the range m[2]={self.reach:g} is so far beyond the data's that the process is constant. "
                "Give it in the covariates' units, or leave it out."
            )
        return values[kept], vectors[:, kept], np.eye(kept.sum())

    def radial(self, squares: Array) -> Array:
        r = np.sqrt(squares) / self.reach
        if self.kind == _SPHERICAL:
            return polynomial.polyval(np.minimum(r, 1), _POLYNOMIALS[self.kind])
        return polynomial.polyval(r, _POLYNOMIALS[self.kind]) * np.exp(-(r**self.power))

    def evaluate(self, x: Array, derivative: int = 0) -> Array:
        if not derivative or x.shape[1] > 1:
            return super().evaluate(x, derivative)
        x = self.positions(x)
        columns, wiggly = np.zeros((len(x), self.width)), self.weights.shape[1]
        for rows in self.blocks(len(x)):
            steps = (x[rows] - self.knots.T) / self.reach
            slopes = self._radial_derivative(np.abs(steps), derivative) * np.sign(steps) ** (derivative % 2)
            columns[rows, :wiggly] = slopes @ self.weights / self.reach**derivative
        if derivative == 1 and self.order == 2:
            columns[:, -1] = 1 / self.polynomial_scales[-1]
        return columns

    def _radial_derivative(self, r: Array, derivative: int) -> Array:
        """Differentiate the correlation function. A term that is infinite at r = 0 is left out there."""
        if self.kind == _SPHERICAL:
            return polynomial.polyval(r, polynomial.polyder(_POLYNOMIALS[self.kind], derivative)) * (r < 1)
        terms: dict[float, float] = dict(enumerate(_POLYNOMIALS[self.kind]))
        for _ in range(derivative):
            before, terms = terms, defaultdict(float)
            for exponent, factor in before.items():
                terms[exponent - 1] += factor * exponent
                terms[exponent + self.power - 1] -= factor * self.power
        total = sum(
            factor * np.power(r, exponent, out=np.zeros_like(r), where=(r > 0) | (exponent >= 0))
            for exponent, factor in terms.items()
            if factor
        )
        return total * np.exp(-(r**self.power))


def _settings(options: Options) -> tuple[int, float, float]:
    """Read `m`: the signed kind, the range (not positive for the default) and the power."""
    if len(options.m) > 3:
        raise Unsuitable("m has three entries here: the correlation function, its range and its power")
    given = np.append(options.m, [np.nan] * (3 - len(options.m)))
    kind, reach, power = np.where(np.isnan(given), (3, 0, 1), given).tolist()
    if abs(kind) not in _POLYNOMIALS:
        raise Unsuitable(
            "m[1] must be 1 (spherical), 2 (power exponential) or 3, 4 or 5 (Matérn), or the negative of "
            f"one of those for no linear trend, not {kind:g}"
        )
    if np.isinf(reach):
        raise Unsuitable("the range m[2] must be finite")
    if abs(kind) != _POWER_EXPONENTIAL and power != 1:
        raise Unsuitable("the power m[3] belongs to the power exponential, m[1]=2. Leave it out.")
    if not 0 < power <= 2:
        raise Unsuitable(f"the power m[3] must be above 0 and at most 2, not {power:g}")
    return int(kind), reach, power
