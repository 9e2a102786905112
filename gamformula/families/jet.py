"""Exact derivatives of a log density, by arithmetic on truncated Taylor series."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from scipy import special

from gamformula.linalg import Array

Monomial = tuple[int, ...]  # the variables multiplied, in increasing order


class Jet(np.lib.mixins.NDArrayOperatorsMixin):
    """A function of the linear predictors at every row, with its derivatives up to `order`.

    It supports arithmetic, comparisons (of its value), ``np.where``, ``np.logaddexp``, and the NumPy
    and SciPy functions in `FUNCTIONS`. `apply` covers any other function whose derivatives are known.
    """

    def __init__(self, terms: dict[Monomial, Any], order: int) -> None:
        self.terms, self.order = terms, order

    @classmethod
    def variables(cls, eta: Array, order: int) -> list["Jet"]:
        """Return each column of `eta` as a variable."""
        return [cls({(): column, (k,): 1.0}, order) for k, column in enumerate(np.ascontiguousarray(eta.T))]

    @property
    def value(self) -> Array:
        return self.terms[()]

    def derivatives(self, order: int, count: int) -> Array:
        """Return all derivatives of one order in `count` variables, shape (n, count, ..., count)."""
        result = np.zeros((count**order, len(self.value)))
        for place, (key, repeats) in enumerate(_monomials(order, count)):
            if key in self.terms:
                result[place] = self.terms[key] if repeats == 1 else repeats * self.terms[key]
        return result.T.reshape(len(self.value), *[count] * order)

    def apply(self, derivatives: Sequence[Any]) -> "Jet":
        """Return f(self), given f and its first three derivatives at `value`."""
        change = {key: term for key, term in self.terms.items() if key}
        terms: dict[Monomial, Any] = {(): derivatives[0]}
        power = change
        for degree in range(1, self.order + 1):
            if degree > 1:
                power = _product(power, change, self.order)
            for key, term in power.items():
                part = _times(derivatives[degree], term if degree == 1 else term / math.factorial(degree))
                terms[key] = terms[key] + part if key in terms else part
        return Jet(terms, self.order)

    # The commonest operators skip NumPy's dispatch, which on a few hundred rows costs more than they do.

    def __add__(self, other: Any) -> "Jet":
        return _add(self, other)

    def __sub__(self, other: Any) -> "Jet":
        return _subtract(self, other)

    def __mul__(self, other: Any) -> "Jet":
        return _multiply(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options.keys() - {"out"}:
            return NotImplemented
        if ufunc in FUNCTIONS:
            return self.apply(FUNCTIONS[ufunc](self.value))
        if ufunc in _COMPARISONS:
            return ufunc(*map(value_of, inputs))
        return _OPERATIONS[ufunc](*inputs) if ufunc in _OPERATIONS else NotImplemented

    def __array_function__(self, function: Callable[..., Any], types: Any, inputs: Any, options: Any) -> Any:
        if function is not np.where:
            return NotImplemented
        condition, first, second = inputs[0], _terms(inputs[1]), _terms(inputs[2])
        return Jet(
            {key: np.where(condition, first.get(key, 0.0), second.get(key, 0.0)) for key in first | second},
            self.order,
        )


def value_of(x: Any) -> Array:
    """Return the value of a jet, or an array as it is."""
    return x.value if isinstance(x, Jet) else x


def _terms(x: Any) -> dict[Monomial, Any]:
    return x.terms if isinstance(x, Jet) else {(): x}


def _add(a: Any, b: Any) -> Jet:
    a, b = (a, b) if isinstance(a, Jet) else (b, a)
    terms = dict(a.terms)
    for key, term in _terms(b).items():
        terms[key] = terms[key] + term if key in terms else term
    return Jet(terms, a.order)


def _subtract(a: Any, b: Any) -> Jet:
    terms = dict(_terms(a))
    for key, term in _terms(b).items():
        terms[key] = terms[key] - term if key in terms else -term
    return Jet(terms, a.order if isinstance(a, Jet) else b.order)


def _multiply(a: Any, b: Any) -> Jet:
    a, b = (a, b) if isinstance(a, Jet) else (b, a)
    if not isinstance(b, Jet):
        return Jet({key: term * b for key, term in a.terms.items()}, a.order)
    return Jet(_product(a.terms, b.terms, a.order), a.order)


def _product(a: dict[Monomial, Any], b: dict[Monomial, Any], order: int) -> dict[Monomial, Any]:
    terms: dict[Monomial, Any] = {}
    for first, second, key in _pairings(tuple(a), tuple(b), order):
        part = a[first] * b[second]
        terms[key] = terms[key] + part if key in terms else part
    return terms


def _times(values: Any, factor: Any) -> Any:
    """Multiply, unless the factor is a variable's own slope of one."""
    return values if type(factor) is float and factor == 1 else values * factor


@cache
def _pairings(a: tuple[Monomial, ...], b: tuple[Monomial, ...], order: int) -> list[tuple[Monomial, ...]]:
    """List the pairs of monomials whose product is within an order, each with that product."""
    return [(x, y, tuple(sorted(x + y))) for x, y in product(a, b) if len(x + y) <= order]


@cache
def _monomials(order: int, count: int) -> list[tuple[Monomial, int]]:
    """List each derivative's monomial, and the factor that turns its Taylor coefficient into the derivative."""
    return [
        (tuple(sorted(index)), math.prod(math.factorial(index.count(k)) for k in set(index)))
        for index in product(range(count), repeat=order)
    ]


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, Jet):
        return np.exp(exponent * np.log(base))
    if np.ndim(exponent) == 0 and exponent in (1, 2):
        return base if exponent == 1 else _multiply(base, base)
    factors = [1, exponent, exponent * (exponent - 1), exponent * (exponent - 1) * (exponent - 2)]
    return base.apply(
        [factor * base.value ** (exponent - k) for k, factor in enumerate(factors[: base.order + 1])]
    )


def _logaddexp(a: Any, b: Any) -> Any:
    first = value_of(a) > value_of(b)
    larger, smaller = np.where(first, a, b), np.where(first, b, a)
    return larger + np.log1p(np.exp(smaller - larger))


def _logarithm(value: Array, inverse: Array) -> list[Array]:
    square = inverse * inverse
    return [value, inverse, -square, 2 * square * inverse]


def _logistic(x: Array) -> list[Array]:
    p, q = special.expit(x), special.expit(-x)
    return [p, p * q, p * q * (q - p), p * q * (1 - 6 * p * q)]


def _normal(x: Array) -> list[Array]:
    density = np.exp(-x * x / 2) / np.sqrt(2 * np.pi)
    return [special.ndtr(x), density, -x * density, (x * x - 1) * density]


def _log_normal(x: Array) -> list[Array]:
    ratio = np.sqrt(2 / np.pi) / special.erfcx(-x / np.sqrt(2))  # the density over the distribution function
    return [special.log_ndtr(x), ratio, -ratio * (x + ratio), ratio * ((x + ratio) * (x + 2 * ratio) - 1)]


def _arcsinh(x: Array) -> list[Array]:
    slope = 1 / np.hypot(1, x)
    return [np.arcsinh(x), slope, -x * slope**3, (2 * x * x - 1) * slope**5]


def _tanh(x: Array) -> list[Array]:
    t, slope = np.tanh(x), np.cosh(x) ** -2.0
    return [t, slope, -2 * t * slope, slope * (4 - 6 * slope)]


FUNCTIONS: dict[Any, Callable[[Array], list[Any]]] = {
    np.exp: lambda x: [np.exp(x)] * 4,
    np.expm1: lambda x: [np.expm1(x), *[np.exp(x)] * 3],
    np.log: lambda x: _logarithm(np.log(x), 1 / x),
    np.log1p: lambda x: _logarithm(np.log1p(x), 1 / (1 + x)),
    np.sinh: lambda x: [np.sinh(x), np.cosh(x)] * 2,
    np.cosh: lambda x: [np.cosh(x), np.sinh(x)] * 2,
    np.tanh: _tanh,
    np.arcsinh: _arcsinh,
    np.absolute: lambda x: [np.abs(x), np.sign(x), 0.0, 0.0],
    special.expit: _logistic,
    special.log_expit: lambda x: [
        special.log_expit(x),
        *(s * d for s, d in zip((1, -1, 1), _logistic(-x), strict=False)),
    ],
    special.ndtr: _normal,
    special.log_ndtr: _log_normal,
    special.gammaln: lambda x: [
        special.gammaln(x),
        special.digamma(x),
        special.zeta(2, x),
        -2 * special.zeta(3, x),
    ],
}
_COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal}
_OPERATIONS: dict[Any, Callable[..., Any]] = {
    np.add: _add,
    np.multiply: _multiply,
    np.negative: lambda a: _multiply(a, -1.0),
    np.subtract: _subtract,
    np.true_divide: lambda a, b: _multiply(a, _power(b, -1.0) if isinstance(b, Jet) else 1 / b),
    np.power: _power,
    np.square: lambda a: _multiply(a, a),
    np.sqrt: lambda a: _power(a, 0.5),
    np.logaddexp: _logaddexp,
}
