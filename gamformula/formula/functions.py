"""The table of functions that a formula may call. Nothing outside it, or `env`, is ever run.

A function's Python signature is its R signature, with underscores for dots. One that depends on the
data takes a keyword `state`, fills it on the training rows and reads it when predicting.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from gamformula.errors import Unsuitable, UnsuitableData
from gamformula.formula import (
    arguments,
    calendar,
    contrast_functions,
    factors,
    mathematics,
    polynomials,
    sequences,
    splines,
    survival,
)
from gamformula.formula.arguments import State, is_column
from gamformula.formula.elementwise import elementwise
from gamformula.formula.factor_matrix import member
from gamformula.formula.steps import cut
from gamformula.formula.syntax import quote_name
from gamformula.formula.values import Numeric, Value, as_numeric, logical
from gamformula.linalg import Array

Function = Callable[..., Value]


def _mathematical(function: Callable[[Array], Array]) -> Callable[..., Value]:
    return lambda x: elementwise(function, x)


def _extreme(function: Callable[[Array, Array], Array]) -> Callable[..., Value]:
    return lambda x, *others: elementwise(lambda *arrays: reduce(function, arrays), x, *others)


def _observed(x: Value) -> Array:
    values = arguments.vector(x) if is_column(x) else arguments.numbers(x, "x")
    if not (values := values[~np.isnan(values)]).size:
        raise Unsuitable("there are no values to summarise")
    return values


def _statistic(function: Callable[[Array], Any]) -> Callable[..., Value]:
    def statistic(x: Value, *, na_rm: Value = True, state: State) -> Array:
        if "value" not in state:
            state["value"] = np.asarray(function(_observed(x)), dtype=float)
        return state["value"]

    return statistic


def _of_several(statistic: Callable[..., Value]) -> Callable[..., Value]:
    """Let a statistic take several constants, as in ``min(10, n)``."""

    def pooled(x: Value, *others: Value, na_rm: Value = True, state: State) -> Value:
        if others and any(map(is_column, (x, *others))):
            raise Unsuitable("this summarises one column. To compare row by row, use pmin() or pmax().")
        return statistic(sequences.concatenate(x, *others) if others else x, state=state)

    return pooled


def _quantile(x: Value, probs: Value = None, *, na_rm: Value = True, state: State) -> Array:
    if "value" not in state:
        shares = np.linspace(0, 1, 5) if probs is None else arguments.finite(probs, "probs")
        if ((shares < 0) | (shares > 1)).any():
            raise Unsuitable("probs must lie between 0 and 1")
        state["value"] = mathematics.quantiles(_observed(x), shares)
    return state["value"]


def _scale(x: Value, center: Value = True, scale: Value = True, *, state: State) -> Numeric:
    values = arguments.vector(x)

    def given(value: Value, name: str, learned: float, neutral: float) -> float:
        if np.asarray(value).dtype != bool:
            return arguments.number(value, name)
        return learned if arguments.flag(value, name) else neutral

    if not state:
        seen = _observed(x)
        state["center"] = given(center, "center", mathematics.mean(seen), 0.0)
        spread = np.sqrt(np.sum((seen - state["center"]) ** 2) / max(len(seen) - 1, 1))
        state["scale"] = given(scale, "scale", float(spread), 1.0)
        if state["scale"] == 0:
            raise UnsuitableData("a constant column cannot be scaled")
    return Numeric((values - state["center"]) / state["scale"])


def _log(x: Value, base: Value = None) -> Value:
    return elementwise(np.log, x) if base is None else elementwise(mathematics.log, x, base)


def _round(x: Value, digits: Value = 0) -> Value:
    return elementwise(mathematics.round_to, x, digits)


def _list(*items: Value, **named: Value) -> Value:
    if items and named:
        raise Unsuitable("name all of a list's entries, or none")
    return named or list(items)


def _cbind(*x: Value, names: list[str]) -> Value:
    lengths = [len(value.missing) for value in x if is_column(value)]
    if not lengths:
        return sequences.side_by_side(x)
    parts = [
        arguments.vector(value)
        if is_column(value)
        else np.full(lengths[0], arguments.number(value, "a constant"))
        for value in x
    ]
    return Numeric(
        np.column_stack(parts),
        tuple(name if name == quote_name(name) else str(at + 1) for at, name in enumerate(names)),
    )


def _column(x: Value, position: Value) -> Numeric:
    matrix, at = as_numeric(arguments.column(x)), arguments.integer(position, "position")
    if not len(matrix.values):  # with no rows, a column of arrays has no width to show
        return Numeric(np.zeros(0))
    if at > matrix.width:
        raise UnsuitableData(f"there is no column {at} among {matrix.width}")
    return Numeric(matrix.values.reshape(-1, matrix.width)[:, at - 1])


def _offset(x: Value) -> Value:
    return Numeric(arguments.vector(x)) if is_column(x) else x


_MATHEMATICAL: dict[str, Callable[[Array], Array]] = {
    **{name: getattr(np, name) for name in ("abs", "sqrt", "exp", "expm1", "log1p", "log2", "log10")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("floor", "trunc", "sign")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "ceiling": np.ceil,
    "gamma": special.gamma,
    "lgamma": special.gammaln,
    "plogis": special.expit,
    "qlogis": special.logit,
    "pnorm": special.ndtr,
    "qnorm": special.ndtri,
}
_STATISTICS: dict[str, Callable[[Array], Any]] = {
    **{name: getattr(np, name) for name in ("median", "min", "max")},
    "mean": mathematics.mean,
    "sum": mathematics.total,
    "var": mathematics.variance,
    "sd": lambda values: np.sqrt(mathematics.variance(values)),
    "range": lambda values: [values.min(), values.max()],
}

FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: _mathematical(function) for name, function in _MATHEMATICAL.items()},
    **{name: _statistic(function) for name, function in _STATISTICS.items()},
    **calendar.FUNCTIONS,
    **survival.FUNCTIONS,
    **contrast_functions.SCHEMES,
    "I": lambda x: x,
    "offset": _offset,
    "log": _log,
    "round": _round,
    "atan2": lambda y, x: elementwise(np.arctan2, y, x),
    "pmin": _extreme(np.minimum),
    "pmax": _extreme(np.maximum),
    "ifelse": factors.ifelse,
    "is.na": lambda x: logical(arguments.column(x).missing),
    "quantile": _quantile,
    "scale": _scale,
    "poly": polynomials.poly,
    "polym": polynomials.poly,
    "bs": splines.bs,
    "ns": splines.ns,
    "cut": cut,
    "c": sequences.concatenate,
    "list": _list,
    "seq": sequences.seq,
    "rep": sequences.rep,
    "length": sequences.length,
    "matrix": sequences.matrix,
    "diag": sequences.diagonal,
    "nrow": lambda x: sequences.extent(x, 0),
    "ncol": lambda x: sequences.extent(x, 1),
    "cbind": _cbind,
    "column": _column,
    "member": member,
    "factor": factors.factor,
    "as.factor": factors.to_factor,
    "C": contrast_functions.set_contrasts,
    "levels": factors.levels_of,
    "nlevels": factors.count_levels,
    "ordered": factors.ordered,
    "as.ordered": factors.to_ordered,
    "relevel": factors.relevel,
    "interaction": factors.interaction,
    "as.numeric": factors.to_number,
    "as.double": factors.to_number,
    "as.integer": lambda x, *, state: elementwise(np.trunc, factors.to_number(x, state=state)),
    "as.logical": factors.to_logical,
    "droplevels": factors.droplevels,
    "as.character": factors.to_text,
}

_NUMPY_NAMES = {
    **{
        name: name
        for name in (*_MATHEMATICAL, "log", "round", "mean", "median", "min", "max", "sum")
        if hasattr(np, name)
    },
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "ceil": "ceiling",
    "minimum": "pmin",
    "maximum": "pmax",
    "where": "ifelse",
}
FUNCTIONS |= {f"np.{name}": FUNCTIONS[same] for name, same in _NUMPY_NAMES.items()}
# NumPy's second positional argument is never a base.
FUNCTIONS["np.log"] = _mathematical(np.log)
# Nor is it another value, as it is in R.
FUNCTIONS |= {name: _of_several(FUNCTIONS[name]) for name in ("min", "max")}

NAMED_CONSTANTS = {
    "pi": np.pi,
    "np.pi": np.pi,
    "Inf": np.inf,
    "np.inf": np.inf,
    "NA": np.nan,
    "T": True,
    "F": False,
}
