"""Cubic regression splines whose coefficients are their values at the knots: cr, cs and cc."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from gamformula.bases.base import Covariates, Options, shrunk
from gamformula.bases.piecewise import Piecewise, wrap
from gamformula.bases.spline import Spline
from gamformula.errors import Unsuitable
from gamformula.linalg import Array, Cholesky, triangular_inverse
from gamformula.memory import check_memory


@dataclass(frozen=True, kw_only=True)
class CubicSpline(Spline):
    """The natural cubic spline, with knots at evenly spaced quantiles of the distinct values."""

    knots: Array

    values_at_knots = True
    record_entries: ClassVar = {"knots": "knots"}

    @classmethod
    def learn(cls, covariates: Covariates, options: Options) -> Self:
        if options.order(0, 2) != 2:
            raise Unsuitable(
                'cubic splines always penalise the second derivative. For another m, use bs="bs".'
            )
        values, given = covariates.line(), options.knots
        if options.period:
            values = np.union1d(wrap(values, *options.period), options.period)
        if given is None or (cls.cyclic and len(given) == 2):
            k = options.size(10, 3 + cls.cyclic, len(values))
            knots = np.interp(np.linspace(0, len(values) - 1, k), np.arange(len(values)), values)
        else:
            knots = np.unique(given)
            if len(knots) != len(given) or len(knots) < 3 + cls.cyclic or options.k not in (None, len(knots)):
                wanted = options.k or f"at least {3 + cls.cyclic}"
                raise Unsuitable(f"this needs {wanted} different knots, and `knots` gives {len(knots)}")
        check_memory(20.0 * len(knots) ** 2, f"a spline with k={len(knots):,}")
        _, mass, jumps = _continuity(knots, cls.cyclic)
        root = triangular_inverse(Cholesky(mass).lower.T).T @ jumps
        if cls.cyclic:  # the jumps sum to zero, so one row is redundant
            root = np.linalg.qr(root, mode="r")[:-1]
        return cls(k=len(knots), roots=(root,), knots=knots, period=options.period)

    @cached_property
    def pieces(self) -> Piecewise:
        return _cardinal_splines(self.knots, self.cyclic)


class ShrinkageCubicSpline(CubicSpline):
    """The same, with a penalty that reaches straight lines too."""

    @classmethod
    def learn(cls, covariates: Covariates, options: Options) -> Self:
        basis = super().learn(covariates, options)
        lines = np.linalg.qr(np.vander(basis.knots - basis.knots[0], 2, increasing=True))[0]
        return replace(basis, roots=(shrunk(basis.roots[0], lines, np.array([0.01, 0.1])),))


class CyclicCubicSpline(CubicSpline):
    """The periodic cubic spline. Its last knot shares the first one's coefficient."""

    cyclic = True


def _continuity(knots: Array, cyclic: bool) -> tuple[Array, Array, Array]:
    """Return the map from coefficients to values at the knots, and the equations that make slopes meet.

    The free second derivatives b solve ``mass @ b = jumps @ coefficients``, and the penalty is bᵀ mass b.
    """
    gaps, count = knots[1:] - knots[:-1], len(knots) - cyclic
    values = np.eye(count)[np.arange(len(knots)) % count]
    left, right = values[:-1].T, values[1:].T  # each piece adds to the equations at its two ends
    mass = (left * gaps) @ (left / 3 + right / 6).T + (right * gaps) @ (left / 6 + right / 3).T
    free = slice(None) if cyclic else slice(1, -1)
    return values, mass[free, free], ((left - right) / gaps @ (right - left).T)[free]


def _cardinal_splines(knots: Array, cyclic: bool) -> Piecewise:
    """Interpolate each unit vector.

    SciPy's CubicSpline takes three times as long, and importing it doubles the time of a first small fit.
    """
    (values, mass, jumps), gaps = _continuity(knots, cyclic), knots[1:] - knots[:-1]
    count, slopes = values.shape[1], (values[1:] - values[:-1]) / gaps[:, None]
    bends = (values if cyclic else values[:, 1:-1]) @ Cholesky(mass).solve(jumps)
    gaps = gaps[:, None]
    taylor = np.zeros((len(knots) + 1, 4, count))
    taylor[1:, 0] = values
    taylor[1:-1, 1] = slopes - gaps * (2 * bends[:-1] + bends[1:]) / 6
    taylor[1:-1, 2] = bends[:-1] / 2
    taylor[1:-1, 3] = (bends[1:] - bends[:-1]) / (6 * gaps)
    taylor[-1, 1] = slopes[-1] + gaps[-1] * (bends[-2] + 2 * bends[-1]) / 6
    taylor[0, :2] = taylor[1, :2]
    return Piecewise(knots, taylor, cyclic)
