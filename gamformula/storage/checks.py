"""Check values: numbers that `save` computes from a model and `load` computes again.

If the code has drifted from what a file means, they disagree and the file is refused. Each is a function of the
file's other entries at synthetic points, so it reveals nothing further. None inverts a fitted matrix, or feeds one
function's rounding error to another, so that machines agree to far better than the tolerance.

A check's name and definition are part of the format. They can be added to, but never changed.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from gamformula.errors import collecting
from gamformula.families import Family
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import Rows
from gamformula.formula.values import Column, Factor, Numeric
from gamformula.linalg import Array
from gamformula.storage.records import CheckValue, Entries, Record, SchemaError
from gamformula.storage.values import FunctionNeeded
from gamformula.threads import numerics

POINTS = 12
_NOISE_MARGIN = 100
_NUDGE = 1e-10  # of a range
_NEGLIGIBLE = 1e-200
_PRIME = 1_000_003
_FIXED_PREDICTORS = np.array([-0.7, 0.2, 0.6])


class CheckFailed(Exception):
    """A loaded model does not give the values that it gave when it was saved."""


class Expected(NamedTuple):
    """What a file says that a check should give."""

    name: str
    values: Array
    tolerance: float


def write_checks(checks: Iterable[CheckValue]) -> list[Entries]:
    """Compute the check values. One that cannot be computed, such as a cdf that a family lacks, is left out."""
    records = []
    for check in checks:
        try:
            values = _computed(check.compute)
            noise = _gap(_computed(check.nudged or check.compute), values)  # a user's cdf may be simulated
        except Exception:  # the user's classes can raise anything at a synthetic point
            continue
        tolerance = check.tolerance + _NOISE_MARGIN * noise
        records.append({"name": check.name, "values": values, "tolerance": tolerance})
    return records


def read_checks(records: Iterable[Record]) -> list[Expected]:
    """Read what `write_checks` wrote."""
    return [Expected(record["name"], record["values"], record["tolerance"]) for record in records]


def verify(checks: Iterable[CheckValue], expected: Iterable[Expected]) -> None:
    """Compute a file's check values again, and refuse any that differ."""
    known = {check.name: check for check in checks}
    for name, stored, tolerance in expected:
        if name not in known:
            raise SchemaError(f"it has a check of {name}, which is unknown")
        try:
            values = _computed(known[name].compute)
        except FunctionNeeded:
            continue
        except Exception as problem:
            raise CheckFailed(
                f"{name} can no longer be computed ({type(problem).__name__}: {problem})"
            ) from None
        if _gap(values, stored) > tolerance:
            raise CheckFailed(f"the check of {name} no longer gives the values that it gave on saving")


@numerics()
def _computed(compute: Callable[[], Array]) -> Array:
    with collecting(), np.errstate(all="ignore"):  # a synthetic point may be one to warn of
        return np.atleast_2d(np.asarray(compute(), dtype=float))


def _gap(values: Array, stored: Array) -> float:
    """Return the largest difference, relative to the largest stored value in its row."""
    finite = np.isfinite(stored)
    if not np.array_equal(np.isfinite(values), finite):
        return np.inf
    values, stored = np.where(finite, values, 0), np.where(finite, stored, 0)
    sizes = np.abs(stored).max(axis=1, keepdims=True, initial=_NEGLIGIBLE)
    return float((np.abs(values - stored) / sizes).max(initial=0))


def shares(count: int, stream: int = 0) -> Array:
    """Return scattered numbers between 0 and 1. Integer arithmetic makes them the same everywhere, for ever."""
    steps = np.arange(1, count + 1, dtype=np.int64)
    stride = pow(618_041, stream + 1, _PRIME)
    return (steps * stride % _PRIME + 0.5) / _PRIME


def synthetic_rows(recipe: Recipe, ranges: Mapping[str, Array], nudged: bool = False) -> Rows:
    """Make up values of a model's variables: levels of its factors, and numbers within their `ranges`."""
    variables: dict[str, Column] = {}
    for stream, key in enumerate(recipe.uses):
        width = recipe.widths.get(key, 1)
        places = shares(POINTS * width, stream)
        if key in recipe.levels:
            levels = recipe.levels[key]
            variables[key] = Factor((places * len(levels)).astype(np.intp), levels)
            continue
        low, high = ranges.get(key, (0.0, 1.0))
        values = low + (high - low) * places
        if nudged:
            values = np.nextafter(values + _NUDGE * (high - low), high)
        variables[key] = Numeric(values.reshape(POINTS, width) if width > 1 else values)
    return Rows(variables, np.zeros(POINTS))


def family_checks(family: Family, mean: float, spread: float) -> Iterator[CheckValue]:
    """Check a family's predictions, variance and distribution function, near a response of the given moments."""
    yield CheckValue("the family's link", partial(family.link.mean, _FIXED_PREDICTORS))
    if family.index_key:  # its responses have no one size, so each member is checked in plain units
        members = family.members(np.zeros(0), 1.0)
        by_member = [family_checks(member.family, 0.8, 1.0) for member in members]
        for same in list(zip(*by_member, strict=False))[1:]:
            yield CheckValue(same[0].name, partial(_side_by_side, same))
        yield CheckValue("the family's scales", lambda: np.array([member.scale for member in members]))
        return
    yield CheckValue("the family's predictions", lambda: family.responses(_predictors(family, mean)).T)
    yield CheckValue(
        "the family's variance", lambda: family.response_variance(_predictors(family, mean), np.ones(3))
    )
    yield CheckValue("the family's distribution", partial(_probabilities, family, mean, spread))
    # In some units those are all 0 or 1. A fitted dispersion suits only the response's own units.
    if not family.dispersion:
        yield CheckValue(
            "the family's distribution in plain units", partial(_probabilities, family, 0.8, 1.0)
        )


def _side_by_side(checks: Iterable[CheckValue]) -> Array:
    return np.hstack([check.compute() for check in checks])


def _predictors(family: Family, mean: float) -> Array:
    eta = np.tile(_FIXED_PREDICTORS[:, None], family.predictors)
    if family.has_mean:  # far from the response, a series can be slow and a probability only 0 or 1
        eta[:, 0] = family.link.link(mean * np.array([0.9, 0.7, 0.8]))
    return eta


def _probabilities(family: Family, mean: float, spread: float) -> Array:
    y = np.array([0.45 * mean, 1.1 * mean, mean + 0.6 * spread])
    probabilities = family.cdf(y, _predictors(family, mean), np.ones(3), 1.0)
    return np.append(probabilities, 1.0)  # so that the tolerance is absolute
