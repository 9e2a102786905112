"""R's `poly`: orthogonal or raw polynomials in one or more variables."""

import math
from itertools import combinations_with_replacement

import numpy as np

from gamformula.errors import Unsuitable, UnsuitableData, warn
from gamformula.formula import arguments, curves
from gamformula.formula.arguments import State, is_column
from gamformula.formula.values import Numeric, Value
from gamformula.linalg import Array

# The highest raw power differs from a mix of the lower ones by about (spread / mean)^degree of its
# size. Below this, fewer than six digits of that difference would survive rounding.
_LEAST_DISTINCT = 1e-10


def poly(
    x: Value, *others: Value, degree: Value = None, raw: Value = False, names: list[str], state: State
) -> Numeric:
    """R's ``poly``. A last unnamed constant is the degree."""
    if others and not is_column(others[-1]):
        if degree is not None:
            raise Unsuitable("the degree is given twice")
        degree, others = others[-1], others[:-1]
    highest = 1 if degree is None else arguments.integer(degree, "degree")
    is_raw = arguments.flag(raw, "raw")
    variables = [pair for at, value in enumerate((x, *others)) for pair in _variables(value, names, at)]
    rows = len(variables[0][1])
    curves.check_width(rows, math.comb(highest + len(variables), len(variables)) - 1, "poly")
    if not state:
        learn = _learn_raw if is_raw else _learn_orthogonal
        state["variables"] = [learn(curves.observed(values), highest, name) for name, values in variables]

    tables = []
    for (name, values), learned in zip(variables, state["variables"], strict=True):
        curves.warn_if_outside(values, learned["range"], name, "polynomial")
        tables.append(_raw(values, highest, learned) if is_raw else _orthogonal(values, learned))
    powers = _powers(len(variables), highest)
    columns = tables[0][powers[:, 0]]
    for table, power in zip(tables[1:], powers.T[1:], strict=True):
        columns *= table[power]
    mark = ".centred" if any(learned.get("centre") for learned in state["variables"]) else ""
    suffixes = tuple(".".join(map(str, power)) + mark for power in powers)
    return Numeric(columns.T, suffixes, covariates=tuple(values for _, values in variables))


def _variables(value: Value, names: list[str], at: int) -> list[tuple[str, Array]]:
    if isinstance(value, Numeric) and value.values.ndim > 1:
        pairs = zip(value.names, value.values.T, strict=True)
        return [(name, curves.covariate(Numeric(values))) for name, values in pairs]
    return [(curves.variable_name(names, at, "poly"), curves.covariate(value))]


def _powers(variables: int, degree: int) -> Array:
    """List each column's powers of the variables in R's order, the first varying fastest."""
    bars = np.array(list(combinations_with_replacement(range(degree + 1), variables)))
    return np.diff(bars, axis=1, prepend=0)[1:, ::-1]


def _learn_raw(seen: Array, degree: int, name: str) -> State:
    mean = float(seen.mean())
    lost = degree > 1 and seen.std() < abs(mean) * _LEAST_DISTINCT ** (1 / degree)
    if lost:
        warn(
            f"{name} varies too little for its size to tell its raw powers apart, so poly() centres it "
            f"at {mean:.10g}. That changes the coefficients but, with an intercept, not the fit. "
            "Subtract a typical value yourself, or drop raw=TRUE."
        )
    return {"range": np.array([seen.min(), seen.max()]), "centre": mean if lost else 0.0}


def _raw(values: Array, degree: int, learned: State) -> Array:
    """Return a row for each power from 0."""
    return (values - learned["centre"]) ** np.arange(degree + 1)[:, None]


def _learn_orthogonal(seen: Array, degree: int, name: str) -> State:
    """Find the recurrence ``norm[k+1] p[k+1] = (u - centre[k]) p[k] - norm[k] p[k-1]`` for orthonormal p."""
    if degree >= (distinct := len(np.unique(seen))):
        raise UnsuitableData(
            f"{name} has {distinct} distinct values, so the degree can be at most {distinct - 1}, not {degree}"
        )
    learned = {"range": np.array([seen.min(), seen.max()]), "origin": float(np.median(seen))}
    u = _standardised(seen, learned)
    centres, norms = np.zeros(degree), np.full(degree + 1, np.sqrt(len(u)))
    previous, current = np.zeros(len(u)), np.full(len(u), 1 / norms[0])
    for k in range(degree):
        centres[k] = u @ current**2
        following = (u - centres[k]) * current - norms[k] * previous
        norms[k + 1] = np.linalg.norm(following)
        previous, current = current, following / norms[k + 1]
    return learned | {"centres": centres, "norms": norms}


def _standardised(values: Array, learned: State) -> Array:
    return (values - learned["origin"]) / np.ptp(learned["range"])


def _orthogonal(values: Array, learned: State) -> Array:
    """Return a row for each degree from 0. The first is 1, so that it drops out of products."""
    u, norms = _standardised(values, learned), learned["norms"]
    table = np.zeros((len(norms), len(u)))
    table[0] = 1 / norms[0]
    for k, centre in enumerate(learned["centres"]):
        table[k + 1] = ((u - centre) * table[k] - norms[k] * table[k - 1]) / norms[k + 1]
    table[0] = 1
    return table
