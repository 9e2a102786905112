"""What a pass over some rows finds in their columns: the groups that they form, and their values."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import FormulaError, Unsuitable
from gamformula.formula.factor_matrix import FactorMatrix
from gamformula.formula.levels import level_value
from gamformula.formula.rows import Rows
from gamformula.formula.times import as_durations, as_times
from gamformula.formula.values import Column, Factor, Numeric, as_numeric
from gamformula.formula.zones import in_zone
from gamformula.linalg import Array


@dataclass(frozen=True)
class Combinations:
    """The combinations of values that some columns have, each with the key that it is sorted by."""

    ranks: dict[tuple, tuple]

    def __add__(self, other: "Combinations") -> "Combinations":
        return Combinations(other.ranks | self.ranks)

    @property
    def in_order(self) -> list[tuple]:
        return sorted(self.ranks, key=self.ranks.__getitem__)


def combinations(columns: Sequence[Column], rows: int) -> tuple[Array, Combinations]:
    """Find the combinations of values, and each row's place among their `ranks`. A gap is the value None."""
    numbers = np.zeros(rows, dtype=np.intp)
    ranks: dict[tuple, tuple] = {(): ()}
    for column in columns:
        codes, values, order = _distinct(column)
        numbers, pairs = pd.factorize(numbers * len(values) + codes)
        earlier = list(ranks.items())
        places = zip(*np.divmod(pairs, len(values)), strict=True)
        ranks = {(*earlier[i][0], values[j]): (*earlier[i][1], order[j]) for i, j in places}
    return numbers, Combinations(ranks)


def _distinct(column: Column) -> tuple[Array, list, list[tuple]]:
    """Return each row's code, the values as the user knows them, and their keys for sorting. A gap comes last."""
    present = ~column.missing
    exact = column.codes if isinstance(column, Factor) else column.originals
    found, distinct = pd.factorize((column.values if exact is None else exact)[present])  # type: ignore[union-attr]
    codes = np.full(len(present), len(distinct))
    codes[present] = found
    if isinstance(column, Numeric):
        values = order = _numbers_shown(column, distinct)
    else:
        labels = [column.levels[code] for code in distinct]
        values = levels_shown(labels, column.by_value, column.kind == "logical")
        order = labels if column.kind == "text" else distinct.tolist()
    return codes, [*values, None], [*((0, key) for key in order), (1,)]


def _numbers_shown(column: Numeric, distinct: Array) -> list:
    if column.unit == "duration":
        return list(pd.TimedeltaIndex(distinct))
    if column.unit == "time":
        return list(in_zone(distinct, column.zone))
    return [level_value(str(number)) for number in distinct]


def levels_shown(labels: Sequence[str], are_numbers: bool, are_logical: bool) -> list:
    """Return the values that some levels stand for."""
    if are_logical:
        return [label == "TRUE" for label in labels]
    values = [level_value(label) for label in labels]
    if are_numbers and all(isinstance(value, int | float) for value in values):
        return values
    return list(labels)


@dataclass(frozen=True)
class Amounts:
    """The range and the weighted mean of a column of numbers, times or durations."""

    low: float
    high: float
    total: Array
    weight: float
    unit: str | None
    zone: str

    @classmethod
    def of(cls, column: Numeric, weights: Array) -> "Amounts":
        present = ~column.missing
        values, weights = column.values[present], weights[present]
        ends = values.min(initial=np.inf), values.max(initial=-np.inf)
        return cls(*ends, weights @ values, weights.sum(), column.unit, column.zone)

    def __add__(self, other: "Amounts") -> "Amounts":
        ends = min(self.low, other.low), max(self.high, other.high)
        return Amounts(*ends, self.total + other.total, self.weight + other.weight, self.unit, self.zone)

    @property
    def mean(self) -> Any:
        return self._shown(np.array([self.total / self.weight]))[0]

    def spaced(self, count: int) -> list:
        """Return evenly spaced values from the lowest to the highest."""
        return self._shown(np.linspace(self.low, self.high, count))

    def _shown(self, values: Array) -> list:
        largest = max(-self.low, self.high)
        if self.unit == "time":
            return list(as_times(values, largest, self.zone))
        return list(as_durations(values, largest) if self.unit else values)


@dataclass(frozen=True)
class Profile:
    """A column's `amounts` if it is numeric, and its `levels` if it is a factor or has at most two values."""

    amounts: Amounts | None
    levels: Combinations | None

    @classmethod
    def of(cls, column: Column, weights: Array, is_factor: bool) -> "Profile":
        numbers = None if is_factor else _as_numbers(column)
        amounts = None
        if numbers:
            amounts = Amounts.of(numbers, weights)
            is_between = (numbers.values > amounts.low) & (numbers.values < amounts.high)
            if numbers.width > 1 or is_between.any():
                return cls(amounts, None)
        return cls(amounts, combinations([column], len(weights))[1])

    def __add__(self, other: "Profile") -> "Profile":
        amounts = self.amounts and other.amounts and self.amounts + other.amounts
        return Profile(amounts, self.levels and other.levels and self.levels + other.levels)

    @property
    def values(self) -> list | None:
        """The values that it takes in turn, or None if it is a measurement."""
        values = [value for (value,) in self.levels.in_order if value is not None] if self.levels else []
        if self.amounts and len(values) != 2:
            return None
        return values


def _as_numbers(column: Column) -> Numeric | None:
    try:
        return as_numeric(column)
    except Unsuitable:
        return None


def survey(
    by: Sequence[str], names: Collection[str], factors: Collection[str], rows: Rows, weights: Array
) -> tuple[Combinations, Mapping[str, Profile]]:
    """Find the groups of some rows, and profile the named columns. Results for several sets of rows add up."""
    assert rows.originals is not None
    columns = rows.originals.read().columns
    for name in (name for name in (*by, *names) if isinstance(columns[name], FactorMatrix)):
        raise FormulaError(
            f"{name!r} is a matrix of levels, which cannot be set or balanced. "
            "Average over the rows, or exclude its term."
        )
    groups = combinations([columns[name] for name in by], len(rows))[1]
    return groups, {name: Profile.of(columns[name], weights, name in factors) for name in names}
