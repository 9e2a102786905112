"""The sums over the number of claims in a Tweedie distribution (Dunn and Smyth 2005).

A Tweedie variable is the sum of a Poisson number of gamma variables of shape α. When its mean is y, the
Poisson rate is m = y^(2 − p) / (φ (2 − p)), and y times the density at y depends on α and m alone:

    Σⱼ exp(−(1 + α) (j log(j / m) − j + m) − S(j) − S(jα)) √α / 2π,

where S is the remainder of Stirling's formula. So one small table in log m serves any number of rows.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from gamformula.families.jet import Jet, Monomial, value_of
from gamformula.families.stirling import (
    LOG_TWO_PI,
    poisson_divergence,
    stirling_derivatives,
    stirling_remainder,
)
from gamformula.linalg import Array

_SPACING = 0.05  # in (1 + α) log m, where the sum's derivatives are of order one; good to about 1e-10
_BLOCK = 64  # tables begin and end at multiples of this many nodes, so that they can be reused
_STENCIL = np.arange(-2, 4)
_TO_POLYNOMIAL = np.linalg.inv(np.vander(_STENCIL))
_REACH = 9  # standard deviations
_LOG_RATES = (-200.0, 30.0)  # beyond the second, whole numbers of claims could not be told apart
_RUN = 2048  # rows whose terms are held at once


def log_series(log_rate: Array, shape: float) -> Array:
    """Return the log of the sum above, for each log m."""
    if not len(log_rate):
        return log_rate
    position = log_rate * ((1 + shape) / _SPACING)
    first, last = int(position.min() // _BLOCK) * _BLOCK, int(position.max() // _BLOCK + 1) * _BLOCK
    if last - first > 2 * len(position):
        return _summed(np.exp(log_rate), shape)
    floor = np.floor(position)
    cells, fraction, result = floor.astype(np.intp) - first, position - floor, 0.0
    for coefficients in _table(shape, first, last):
        result = result * fraction + coefficients[cells]
    return result


def varying_log_series(log_rate: Any, shape: Any) -> Any:
    """Return the log of the sum above, where α differs from row to row too. Both may be jets, or neither."""
    at, order = np.clip(value_of(log_rate), *_LOG_RATES), log_rate.order if isinstance(log_rate, Jet) else 0
    rate, alpha = np.exp(np.nan_to_num(at)), np.nan_to_num(value_of(shape), nan=1.0)
    # Rows that need about as many terms go together.
    sequence = np.argsort(_counts(rate, alpha), kind="stable")
    expansion: dict[Monomial, Any] = {}
    for rows in np.array_split(sequence, max(len(at) // _RUN + 1, min(len(at) // 200, 4))):
        for key, term in _expanded(rate[rows], alpha[rows], order).terms.items():
            expansion.setdefault(key, np.empty(len(at)))[rows] = term
    expansion[()][at != value_of(log_rate)] = np.nan
    if not order:
        return expansion[()]
    changes = log_rate - at, shape - alpha
    products: dict[Monomial, Any] = {(): 1.0}
    for key in sorted(expansion, key=len)[1:]:
        products[key] = changes[key[-1]] * products[key[:-1]]
    return sum(products[key] * term for key, term in expansion.items())


def _counts(rate: Array, shape: Array) -> Array:
    width = np.sqrt(rate / (1 + shape))
    first, stride, _ = _terms(rate, width, width)
    return (rate + _REACH * width - first) / stride


def _expanded(rate: Array, shape: Array, order: int) -> Jet:
    """Return the Taylor series of the log of the sum, in log m and α.

    The log of term j is t = −(1 + α) D − S(j) − S(jα), where D = j log(j / m) − j + m has ∂D/∂log m = m − j.
    """
    width = np.sqrt(rate / (1 + shape))
    first, stride, count = _terms(rate, width, width)
    claims = first + np.arange(count)[:, None] * stride
    divergence, excess = poisson_divergence(claims, rate), claims - rate
    own, *slopes = _remainders(claims, shape, order)
    logs = -(1 + shape) * divergence - own
    top = logs.max(axis=0)
    series: dict[Monomial, Any] = {(): logs - top}
    if order:
        series |= {(0,): (1 + shape) * excess, (1,): -divergence - slopes[0]}
    if order > 1:
        series |= {(0, 0): -(1 + shape) * rate / 2, (0, 1): excess, (1, 1): -slopes[1] / 2}
    if order > 2:
        series |= {(0, 0, 0): -(1 + shape) * rate / 6, (0, 0, 1): -rate / 2, (1, 1, 1): -slopes[2] / 6}
    total = Jet({key: term.sum(axis=0) for key, term in np.exp(Jet(series, order)).terms.items()}, order)
    alpha = Jet({(): shape, (1,): 1.0}, order)
    return np.log(total) + np.log(alpha) / 2 + (top + np.log(stride) - LOG_TWO_PI)


def _remainders(claims: Array, shape: Array, order: int) -> list[Array]:
    """Return S(j) + S(jα), and its derivatives in α up to some order."""
    largest = claims[-1].max()
    if largest < claims.size / 2 and not np.ptp(shape):  # one short table serves every row
        places = claims.astype(np.intp) - 1
        return [
            table[places, 0] for table in _remainders(np.arange(1, largest + 1)[:, None], shape[:1], order)
        ]
    slopes = stirling_derivatives(claims * shape, order)
    value = stirling_remainder(claims) + stirling_remainder(claims * shape)
    return [value, *(slope * claims**k for k, slope in enumerate(slopes, 1))]


def compound_cdf(size: Array, rate: Array, shape: Array | float) -> Array:
    """Return the probability that a Poisson number of standard gamma variables sum to at most `size`."""
    first, stride, count = _terms(rate, np.sqrt(rate), np.sqrt(rate / (1 + shape)))
    total = np.exp(-rate)
    for k in range(count):
        claims = first + k * stride
        log_chance = -poisson_divergence(claims, rate) - stirling_remainder(claims)
        chance = np.exp(log_chance) / np.sqrt(2 * np.pi * claims)
        total = total + stride * chance * special.gammainc(claims * shape, size)
    return np.minimum(total, 1)


@lru_cache(maxsize=16)
def _table(shape: float, first: int, last: int) -> Array:
    """Return the coefficients of a quintic for each cell, a row for each power."""
    nodes = np.arange(first + _STENCIL[0], last + _STENCIL[-1])
    values = _summed(np.exp(nodes * (_SPACING / (1 + shape))), shape)
    return _TO_POLYNOMIAL @ np.lib.stride_tricks.sliding_window_view(values, len(_STENCIL)).T


def _summed(rate: Array, shape: float) -> Array:
    width = np.sqrt(rate / (1 + shape))
    first, stride, count = _terms(rate, width, width)
    claims = first + np.arange(count)[:, None] * stride
    if (largest := claims[-1].max()) < claims.size:
        every = np.arange(1, largest + 1)
        remainders = (stirling_remainder(every) + stirling_remainder(every * shape))[
            claims.astype(np.intp) - 1
        ]
    else:
        remainders = stirling_remainder(claims) + stirling_remainder(claims * shape)
    terms = -(1 + shape) * poisson_divergence(claims, rate) - remainders
    top = terms.max(axis=0)
    return top + np.log(stride * np.exp(terms - top).sum(axis=0)) + np.log(shape) / 2 - LOG_TWO_PI


def _terms(centre: Array, width: Array, detail: Array) -> tuple[Array, Array, int]:
    """Choose which terms of a bell-shaped series to add: the first, the stride, and how many.

    Where the bell is clear of zero and smooth on the scale `detail`, evenly spaced terms give the sum to
    rounding error, as the trapezoidal rule does.
    """
    stride = np.where(centre > 6.5 * width, np.maximum(np.floor(detail / 1.5), 1), 1)
    first = np.maximum(np.floor(centre - _REACH * width), 1)
    needed = (centre + _REACH * width - first) / stride
    return first, stride, int(np.max(needed, initial=0, where=np.isfinite(needed))) + 8
