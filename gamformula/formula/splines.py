"""R's regression splines: `bs` and `ns`."""

import numpy as np
import scipy

from gamformula.errors import Unsuitable, UnsuitableData, warn
from gamformula.formula import arguments, curves
from gamformula.formula.arguments import State
from gamformula.formula.values import Numeric, Value
from gamformula.linalg import Array, orthogonal_complement

_HIGHEST_DEGREE = 50
_INWARD = 1 / 8  # how far a quantile on the boundary moves towards the nearest inner knot, as in R


def bs(
    x: Value,
    df: Value = None,
    knots: Value = None,
    degree: Value = 3,
    intercept: Value = False,
    Boundary_knots: Value = None,
    warn_outside: Value = True,
    *,
    names: list[str],
    state: State,
) -> Numeric:
    """R's ``bs``: B-splines, whose outermost polynomials continue beyond the boundary knots."""
    values, name = curves.covariate(x), curves.variable_name(names, 0, "bs")
    power, dropped = arguments.integer(degree, "degree"), int(not arguments.flag(intercept, "intercept"))
    if power > _HIGHEST_DEGREE:
        raise Unsuitable(f"degree can be at most {_HIGHEST_DEGREE}, not {power}")
    if not state:
        state |= _learn(curves.observed(values), df, knots, Boundary_knots, power + 1 - dropped, "bs", name)
    if arguments.flag(warn_outside, "warn.outside"):
        curves.warn_if_outside(values, state["range"], name, "spline")
    inner = _to_unit(state["knots"], state)
    curves.check_width(len(values), len(inner) + power + 1, "bs")
    # A knot on the boundary only adds a B-spline that is zero everywhere.
    proper = inner[(inner > 0) & (inner < 1)]
    chosen = np.eye(len(proper) + power + 1, len(inner) + power + 1, int((inner == 0).sum()))[:, dropped:]
    splines = scipy.interpolate.BSpline(_padded(proper, power), chosen, power)
    return _numbered(splines(_to_unit(values, state)), values)


def ns(
    x: Value,
    df: Value = None,
    knots: Value = None,
    intercept: Value = False,
    Boundary_knots: Value = None,
    *,
    names: list[str],
    state: State,
) -> Numeric:
    """R's ``ns``: cubic splines that are straight beyond the boundary knots."""
    values, name = curves.covariate(x), curves.variable_name(names, 0, "ns")
    dropped = int(not arguments.flag(intercept, "intercept"))
    if not state:
        state |= _learn(curves.observed(values), df, knots, Boundary_knots, 2 - dropped, "ns", name)
        if (on_boundary := np.isin(state["knots"], state["boundary"])).any():
            raise UnsuitableData(
                f"the knot {state['knots'][on_boundary][0]:g} is also a boundary knot. "
                f"Give knots= that lie strictly between {_between(state['boundary'])}."
            )
    curves.warn_if_outside(values, state["range"], name, "spline")
    sequence = _padded(_to_unit(state["knots"], state), 3)
    curves.check_width(len(values), len(sequence) - 4, "ns")
    chosen = np.eye(len(sequence) - 4)[:, dropped:]
    # Adding zero clears negative zeros, whose sign would pick another, equivalent, basis than R's.
    curvatures = scipy.interpolate.BSpline(sequence, chosen, 3)([0.0, 1.0], 2) + 0.0
    natural = scipy.interpolate.BSpline(sequence, chosen @ orthogonal_complement(curvatures.T), 3)
    u = _to_unit(values, state)
    nearest = np.clip(u, 0, 1)
    columns, beyond = natural(nearest), np.flatnonzero(u != nearest)
    columns[beyond] += (u - nearest)[beyond, None] * natural(nearest[beyond], 1)
    return _numbered(columns, values)


def _learn(
    seen: Array, df: Value, knots: Value, boundary: Value, least: int, function: str, name: str
) -> State:
    """Place the knots. `least` is the number of columns that there are without inner knots."""
    limits = np.array([seen.min(), seen.max()])
    ends = limits if boundary is None else np.sort(arguments.finite(boundary, "Boundary.knots"))
    if len(ends) != 2 or ends[0] == ends[1]:
        raise Unsuitable("Boundary.knots must be two different numbers")
    if knots is not None:
        inner = np.sort(arguments.finite(knots, "knots"))
        if (stray := inner[(inner < ends[0]) | (inner > ends[1])]).size:
            raise UnsuitableData(
                f"the knot {stray[0]:g} is not between the boundary knots, {_between(ends)}. "
                "Remove it, or pass wider Boundary.knots."
            )
    else:
        columns = least if df is None else arguments.integer(df, "df")
        curves.check_width(len(seen), columns, function)
        if columns < least:
            warn(f"df={columns} is too small for {function}() of {name}; {least} was used.")
        inner = _quantile_knots(seen, max(columns - least, 0), ends, name)
    return {"range": limits, "boundary": ends, "knots": inner}


def _quantile_knots(seen: Array, count: int, ends: Array, name: str) -> Array:
    if not count:
        return np.zeros(0)
    if not (inside := seen[(seen >= ends[0]) & (seen <= ends[1])]).size:
        raise UnsuitableData(f"no value lies between the Boundary.knots, {_between(ends)}. Widen them.")
    knots = np.quantile(inside, np.arange(1, count + 1) / (count + 1))
    proper = knots[(knots > ends[0]) & (knots < ends[1])]
    if len(proper) in (0, count):
        return knots
    warn(
        f"{name} has so many ties that some of its quantiles fall on the boundary knots. Those knots "
        "were moved inside. Lower df, or give knots=."
    )
    moved = ends + _INWARD * (proper[[0, -1]] - ends)
    return np.clip(knots, *moved)


def _between(ends: Array) -> str:
    return f"{ends[0]:.10g} and {ends[1]:.10g}"


def _to_unit(values: Array, state: State) -> Array:
    low, high = state["boundary"]
    return (values - low) / (high - low)


def _padded(inner: Array, degree: int) -> Array:
    return np.pad(inner, degree + 1, constant_values=(0, 1))


def _numbered(columns: Array, x: Array) -> Numeric:
    return Numeric(columns, tuple(str(at + 1) for at in range(columns.shape[1])), covariates=(x,))
