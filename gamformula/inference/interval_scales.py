"""The scales on which an interval can be symmetric, and how to tell from the interval which it was made on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gamformula.families.links import LINKS
from gamformula.linalg import EPSILON, Array

_ROUNDING = 100 * EPSILON


class Scale(NamedTuple):
    """A function η = g(μ), its inverse, and the slope dμ/dη as a function of η."""

    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    slope: Callable[[Array], Array]


# Where an interval suits several, the earliest is taken.
_LINK_NAMES = ("identity", "log", "logit", "probit", "cloglog", "cauchit", "inverse", "sqrt", "1/mu^2")
SCALES = {name: Scale(LINKS[name].link, LINKS[name].mean, LINKS[name].slope) for name in _LINK_NAMES} | {
    "loglog": Scale(
        lambda survival: np.log(-np.log(survival)),
        lambda eta: np.exp(-np.exp(eta)),
        lambda eta: -np.exp(eta - np.exp(eta)),
    ),
    "atanh": Scale(np.arctanh, np.tanh, lambda eta: np.cosh(eta) ** -2.0),
}


def asymmetry(scale: Scale, estimate: Array, lower: Array, upper: Array) -> Array:
    """Return how far each estimate lies from the middle of its interval on a scale, as a share of the width.

    What the rounding of the three numbers can explain does not count. Outside the scale's range it is infinite.
    """
    values = np.array([estimate, lower, upper])
    centre, low, high = linked = scale.forward(values)
    rounding = _ROUNDING * (np.abs(linked) + np.abs(values / scale.slope(linked))).sum(axis=0)
    excess = np.maximum(np.abs(low + high - 2 * centre) - rounding, 0)
    shares = np.where(excess == 0, 0, excess / np.abs(high - low))
    in_range = np.isfinite(linked) & np.isclose(scale.inverse(linked), values, rtol=1e-6, atol=0)
    return np.where(in_range.all(axis=0) & ~np.isnan(shares), shares, np.inf)
