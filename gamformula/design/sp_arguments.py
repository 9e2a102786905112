"""The arguments `sp` and `min_sp`, which give a value for each smoothing parameter."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gamformula.design.terms import Design
from gamformula.errors import FormulaError, listing, suggest


def apply_sp_argument(sp: dict[str, float], given: Any) -> dict[str, float]:
    """Fix smoothing parameters as the `sp` argument asks: by position or by name; negative means free."""
    if given is None:
        return sp
    values = _read("sp", given, sp, -1)
    # As in R, a value inside the formula takes precedence.
    return {name: values[name] if np.isnan(old) and values[name] >= 0 else old for name, old in sp.items()}


def with_min_sp(design: Design, given: Any, by_penalty: Sequence[str]) -> Design:
    """Keep smoothing parameters above the `min_sp` argument. `by_penalty` names each penalty's parameter."""
    if given is None:
        return design
    floors = _read("min_sp", given, design.sp, 0, by_penalty)
    for name, floor in floors.items():
        if floor < 0:
            raise FormulaError(
                f"`min_sp` cannot be negative, but is {floor:g} for {name}. Write 0 for no bound."
            )
        if floor and name not in design.estimated:
            raise FormulaError(
                f"the smoothing parameter of {name} is given, so it cannot also have a `min_sp`. Write 0 for it. "
                "R would add the two; for that fit, give their sum as its `sp`."
            )
        if floor and name not in design.shared_parameters:
            raise FormulaError(
                f"`min_sp` cannot bound {name}, which belongs to correlated slopes or to a large field. "
                "Write 0 for it, or hold it with `sp`."
            )
    smoothing = design.smoothing.above(np.array([floors[name] for name in design.shared_parameters]))
    return replace(design, smoothing=smoothing)


def _read(
    argument: str, given: Any, names: Collection[str], default: float, by_penalty: Sequence[str] = ()
) -> dict[str, float]:
    """Return a value for each name. They are given by name or in order, or else in the order of `by_penalty`."""
    if hasattr(given, "keys") and all(isinstance(name, str) for name in dict(given)):
        if unknown := [name for name in dict(given) if name not in names]:
            raise FormulaError(
                f"no smoothing parameter named {unknown[0]!r}.{suggest(unknown[0], names)} "
                f"They are {listing(list(names))}."
            )
        given = [given.get(name, default) for name in names]
    try:
        values = np.asarray(given, dtype=float).reshape(-1)
    except (TypeError, ValueError):
        raise FormulaError(f"`{argument}` must be numbers, not {given!r}") from None
    order = by_penalty if by_penalty and len(values) == len(by_penalty) else names
    if values.size and not names:
        raise FormulaError(f"the model has no smoothing parameters. Leave `{argument}` out.")
    if len(values) != len(order) or not np.isfinite(values).all():
        raise FormulaError(
            f"`{argument}` needs {len(names)} finite values, for {listing(list(names), 10)}; it has "
            f"{listing(values.tolist())}"
        )
    found: dict[str, float] = {}
    for name, value in zip(order, values.tolist(), strict=True):
        if found.setdefault(name, value) != value:
            raise FormulaError(
                f"the penalties that share the smoothing parameter {name} need the same `{argument}`"
            )
    return found
