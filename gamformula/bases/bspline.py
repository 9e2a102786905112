"""B-splines on even knots: with difference penalties (ps, cp) or derivative penalties (bs)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import scipy

from gamformula.bases.base import Covariates, Options
from gamformula.bases.piecewise import Piecewise
from gamformula.bases.spline import Spline
from gamformula.errors import Unsuitable, UnsuitableData
from gamformula.linalg import Array
from gamformula.memory import check_memory

_MARGIN = 0.001  # the knots reach this share of the range beyond the data


@dataclass(frozen=True, kw_only=True)
class BSpline(Spline):
    """B-splines of degree ``m[0]``, with a penalty on each of the derivatives ``m[1:]``."""

    knots: Array
    degree: int

    even_knots = True
    record_entries: ClassVar = {"knots": "knots", "degree": "degree"}

    @classmethod
    def learn(cls, covariates: Covariates, options: Options) -> Self:
        degree = options.order(0, 3)
        orders = [
            options.order(at, max(degree - 1, 0), most=degree) for at in range(1, max(len(options.m), 2))
        ]
        if options.knots is not None and len(options.knots) == 4 and options.k != 3 - degree:
            options = replace(options, k=None, knots=_widened_knots(covariates.line(), options, degree))
        knots = _even_knots(covariates.line(), options, degree)
        pieces = _pieces(knots, degree, cyclic=False)
        roots = tuple(pieces.roughness_root(order, order) for order in orders)
        return cls(k=len(knots) - degree - 1, roots=roots, knots=knots, degree=degree)

    @cached_property
    def pieces(self) -> Piecewise:
        return _pieces(self.knots, self.degree, self.cyclic)


class PSpline(BSpline):
    """B-splines of degree ``m[0] + 1``, with a penalty on differences of order ``m[1]``."""

    @classmethod
    def learn(cls, covariates: Covariates, options: Options) -> Self:
        degree, order = _difference_orders(options)
        knots = _even_knots(covariates.line(), options, degree)
        k = len(knots) - degree - 1
        if order >= k:
            raise Unsuitable(f"differences of order {order} need k above {order}")
        return cls(k=k, roots=(np.diff(np.eye(k), order, axis=0),), knots=knots, degree=degree)


class CyclicPSpline(BSpline):
    """The periodic P-spline."""

    cyclic = True

    @classmethod
    def learn(cls, covariates: Covariates, options: Options) -> Self:
        assert options.period
        degree, order = _difference_orders(options)
        values = covariates.line()
        if options.knots is None or len(options.knots) == 2:
            inner = np.linspace(*options.period, options.size(10, degree + 1, len(values)) + 1)
        else:
            inner = np.unique(options.knots)
            if options.k not in (None, len(inner) - 1) or len(inner) < degree + 2:
                raise Unsuitable(
                    f"`knots` must give the two ends of the cycle, or k + 1 knots; it gives {len(inner)}"
                )
        k, length = len(inner) - 1, inner[-1] - inner[0]
        check_memory(20.0 * k**2, f"a spline with k={k:,}")
        knots = np.concatenate([inner[k - degree : k] - length, inner, inner[1 : degree + 1] + length])
        differences = np.linalg.matrix_power(np.roll(np.eye(k), 1, axis=1) - np.eye(k), order)
        _, values, vectors = np.linalg.svd(differences)
        root = (values[:, None] * vectors)[: k - (order > 0)]
        return cls(k=k, roots=(root,), knots=knots, degree=degree, period=options.period)


def _difference_orders(options: Options) -> tuple[int, int]:
    if len(options.m) > 2:
        raise Unsuitable("m has two entries here: the order of the basis and that of the penalty")
    return options.order(0, 2, least=-1) + 1, options.order(min(1, max(len(options.m) - 1, 0)), 2)


def _even_knots(values: Array, options: Options, degree: int) -> Array:
    given = None if options.knots is None else np.sort(options.knots[:, 0])
    if given is None or len(given) == 2:
        k = max(options.size(10, min(3, degree + 1), len(values)), degree + 1)
        check_memory(20.0 * k**2, f"a spline with k={k:,}")
        low, high = (values if given is None else given)[[0, -1]]
        low, high, covered = low - _MARGIN * (high - low), high + _MARGIN * (high - low), (low, high)
        knots = low + (high - low) / (k - degree) * np.arange(-degree, k + 1)
    else:
        knots, k = given, len(given) - degree - 1
        if options.k not in (None, k) or k <= degree or len(np.unique(knots[degree : k + 1])) <= k - degree:
            raise Unsuitable(
                f"`knots` must give the two ends of the range, or k + {degree + 1} knots of which the "
                f"middle ones differ; it gives {len(given)}"
            )
        covered = (knots[degree], knots[k])
    if values[0] < covered[0] or values[-1] > covered[1]:
        raise UnsuitableData(
            f"the knots cover {covered[0]:g} to {covered[1]:g}, but the data runs from "
            f"{values[0]:g} to {values[-1]:g}"
        )
    return knots


def _widened_knots(values: Array, options: Options, degree: int) -> Array:
    """Expand four knots. The penalty reaches the outer two, and the knots between those span the inner two."""
    assert options.knots is not None
    start, low, high, end = np.sort(options.knots[:, 0])
    if not start < low < high < end:
        raise Unsuitable(
            "the four `knots` must differ: the ends of the penalty's range, and two points between"
        )
    k = max(Options(options.k).size(10, min(3, degree + 1), len(values)), degree + 3)
    steps = (end - start) / (k - degree) * np.arange(degree + 1)
    return np.concatenate([start - steps[::-1], np.linspace(low, high, k - degree - 1), end + steps])[:, None]


def _pieces(knots: Array, degree: int, cyclic: bool) -> Piecewise:
    count = len(knots) - degree - 1
    functions = count - degree * cyclic
    spline = scipy.interpolate.BSpline(knots, np.eye(functions)[np.arange(count) % functions], degree)
    return Piecewise.from_spline(spline, knots[degree : count + 1], degree, cyclic)
