"""The axes along which a term is evaluated, and the passage between points on them and tables.

Points are the rows of an array, with a column per covariate. A factor gives its codes.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import DataError, FormulaError, listing, suggest
from gamformula.formula.factors import relabels
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import Use
from gamformula.formula.syntax import Call, Grouping, Name, Node
from gamformula.formula.table import Table
from gamformula.formula.times import as_durations, as_times
from gamformula.formula.values import Column, Factor, Numeric
from gamformula.linalg import Array
from gamformula.memory import check_memory

_RESERVED = ("estimate", "se", "lower", "upper", "first", "second", "quantile")
_KEEP_LEVELS = ("factor", "as.factor", "C", "ordered", "as.ordered", "relevel", "droplevels")
_GRID_SIDES = (1, 200, 50, 20)  # by the number of numeric covariates
_MOST_GRID_POINTS, _FEWEST_STEPS = 50_000, 5


@dataclass(frozen=True)
class Covariate:
    """A factor, or a numeric variable with its training range.

    Attributes
    ----------
    node : Node
        The expression that it stands for.
    name : str
        Its column in a table.
    values : ndarray
        The ends of the range, or the codes of the levels to show.
    levels : tuple of str
    unit, zone
        As in the recipe.
    lags : ndarray, optional
        If it is the lag of a distributed lag: the values that occur, which make its grid.
    """

    node: Node
    name: str
    values: Array
    levels: tuple[str, ...] = ()
    unit: str | None = None
    zone: str = "UTC"
    lags: Array | None = None

    @classmethod
    def numeric(cls, node: Node, ends: Array, recipe: Recipe) -> "Covariate":
        name = node.name if isinstance(node, Name) else node.label
        return cls(node, _unreserved(name), ends, (), recipe.units.get(name), recipe.zones.get(name, "UTC"))

    @classmethod
    def factor(cls, node: Node, levels: tuple[str, ...]) -> "Covariate":
        inner = node.factors[0] if isinstance(node, Grouping) and len(node.factors) == 1 else node
        if isinstance(inner, Call) and inner.function.name in _KEEP_LEVELS and inner.positional:
            inner = node if relabels(inner) else inner.positional[0]
        name = inner.name if isinstance(inner, Name) else node.label
        return cls(node, _unreserved(name), np.arange(len(levels)), levels)

    def steps(self, count: int) -> Array:
        """Return evenly spaced values, or all the levels to show."""
        return self.values if self.levels else np.linspace(self.values[0], self.values[-1], count)

    def column(self, values: Array) -> Column:
        """Return values as the formula layer holds them."""
        return Factor(values.astype(np.intp), self.levels) if self.levels else Numeric(values)

    def shown(self, values: Array) -> Any:
        """Return values as the user knows them: levels, dates, durations or numbers."""
        if self.levels:
            return pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), list(self.levels))
        if not self.unit:
            return values
        largest = float(np.abs(np.nan_to_num(np.append(self.values, values))).max())
        if self.unit == "duration":
            return as_durations(values, largest)
        return as_times(values, largest, self.zone)


def _unreserved(name: str) -> str:
    return name + "_" if name in _RESERVED else name


def crossed(steps: Sequence[Array]) -> Array:
    """Return every combination of some values, the first varying fastest."""
    count = float(np.prod([float(len(values)) for values in steps]))
    check_memory((len(steps) + 10) * count, f"a grid of {count:,.0f} points")
    return np.array([axis.ravel() for axis in np.meshgrid(*steps[::-1], indexing="ij")[::-1]], dtype=float).T


def grid(covariates: Sequence[Covariate]) -> Array:
    """Return the default points: every level, and fewer steps in each range the more there is to cross."""
    if not covariates:
        return np.zeros((1, 0))
    numeric = sum(not covariate.levels for covariate in covariates)
    cells = np.prod([float(len(covariate.values)) for covariate in covariates if covariate.levels])
    affordable = int((_MOST_GRID_POINTS / cells) ** (1 / max(numeric, 1)))
    side = max(min(_GRID_SIDES[min(numeric, 3)], affordable), _FEWEST_STEPS)
    return crossed([own.steps(side) if own.lags is None else own.lags for own in covariates])


def as_table(covariates: Sequence[Covariate], x: Array, index: pd.Index | None = None) -> pd.DataFrame:
    """Return points as a table."""
    columns = {own.name: own.shown(values) for own, values in zip(covariates, x.T, strict=True)}
    table = pd.DataFrame(columns, pd.RangeIndex(len(x)))
    return table if index is None else table.set_axis(index)


def read_points(covariates: Sequence[Covariate], at: Any, recipe: Recipe) -> tuple[Array, pd.Index | None]:
    """Read the argument `at`, and cross it with a grid of the covariates that it leaves out.

    A row with a missing value is NaN. The index is that of `at`, if nothing was crossed with it.
    """
    if at is None:
        return grid(covariates), None
    free = [own for own in covariates if not (own.levels and len(own.values) == 1)]
    if not free:
        raise FormulaError("there is no covariate left for `at` to set here. Leave it out.")
    if not (isinstance(at, Mapping) or hasattr(at, "columns")):
        at = _one_column(free, at)
    table = recipe.table(at)
    given = set_by(free, table.names, recipe)
    known = names_of(covariates, recipe)
    strays = [name for name in table.names if name not in known]
    if not given or (strays and isinstance(at, Mapping) and len(given) < len(free)):
        advice = suggest(strays[0], known) if strays else ""
        raise FormulaError(
            f"`at` has {listing(strays or table.names) or 'no columns'}, but the covariates of this term are "
            f"{listing([own.name for own in free])}.{advice}"
        )
    values = _evaluate(given, at, table, recipe)
    rest = [own for own in covariates if not any(own is other for other in given)]
    filler = grid(rest)
    check_memory(10.0 * len(values) * len(filler), f"{len(values):,} points crossed with a grid")
    x = np.hstack([np.tile(values, (len(filler), 1)), np.repeat(filler, len(values), axis=0)])
    names = [own.name for own in (*given, *rest)]
    return x[:, [names.index(own.name) for own in covariates]], table.index if len(filler) == 1 else None


def set_by(covariates: Sequence[Covariate], names: Collection[str], recipe: Recipe) -> list[Covariate]:
    """Return the covariates that some columns give, or from which they can be computed."""
    return [own for own in covariates if own.name in names or _sources(own, recipe) <= set(names)]


def names_of(covariates: Sequence[Covariate], recipe: Recipe) -> set[str]:
    """Return all the columns that could set one of some covariates."""
    return {name for own in covariates for name in (own.name, *_sources(own, recipe))}


def _one_column(covariates: Sequence[Covariate], at: Any) -> pd.DataFrame:
    """Take bare values as those of the covariate that they are named for, or else of the first."""
    if np.ndim(at) > 1:
        raise DataError(f"`at` must be a table, a dict, or the values of {covariates[0].name!r}")
    values = at if isinstance(at, pd.Series) else pd.Series(at if np.ndim(at) else [at])
    names = [own.name for own in covariates]
    return values.to_frame(values.name if values.name in names else names[0])


def _sources(covariate: Covariate, recipe: Recipe) -> set[str]:
    """Name the columns of the data that a covariate is computed from."""
    names = {node.name for node in covariate.node.walk() if isinstance(node, Name)}
    return names & set(recipe.units) or {covariate.name}


def _evaluate(covariates: Sequence[Covariate], at: Any, table: Table, recipe: Recipe) -> Array:
    """Take each covariate from its own column if there is one, and otherwise compute it."""
    uses, units = {}, dict(recipe.units)
    levels: dict[str, tuple[str, ...]] = {}
    for own in covariates:
        node = own.node
        if own.name in table:
            node = Name(own.name, 0, len(own.name), own.name)
            units[own.name] = getattr(table.column(own.name), "unit", None) if own.levels else own.unit
        use = Use(node, "term" if own.levels else "number")
        uses[use.key] = use
        levels |= {use.key: own.levels} if own.levels else {}
    new = replace(recipe, uses=uses, levels=levels, units=units).apply(at, offsets=False)
    columns = [new.rows.codes(key) if key in levels else new.rows.numbers(key) for key in uses]
    return new.spread(np.array(columns, dtype=float).T)
