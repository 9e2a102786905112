"""The cyclic covariates of a model whose periods were only guessed."""

from collections.abc import Collection
from typing import NamedTuple

from gamformula.design.layout import Layout
from gamformula.errors import DataError
from gamformula.formula.rows import Rows


class GuessedCycle(NamedTuple):
    """A covariate of the source at place `source` in a layout, with its basis's `period` and `guessed_range`."""

    source: int
    key: str
    period: tuple[float, float]
    limits: tuple[float, float]

    @property
    def name(self) -> str:
        return self.key.partition(":")[2]

    @property
    def description(self) -> str:
        start, end = self.period
        return f"its period was guessed from the data as {end - start:.7g}, from {start:.7g} to {end:.7g}"


def guessed_cycles(layout: Layout) -> list[GuessedCycle]:
    """List them."""
    found = []
    for at, source in layout.penalised.items() if layout.guessed else ():
        curve = source.curve
        if curve is None:
            continue
        for margin, places in curve.margins:
            if margin.period and margin.guessed_range:
                found += [
                    GuessedCycle(at, key, margin.period, margin.guessed_range) for key in curve.keys[places]
                ]
    return found


def check_within_guesses(layout: Layout, rows: Rows, wanted: Collection[str]) -> None:
    """Refuse to wrap new values around a guess: after hours 8 to 18, hour 20 is not hour 9."""
    for cycle in guessed_cycles(layout):
        labels = [label for label in layout.sources[cycle.source].labels if label in wanted]
        if not labels:
            continue
        values = rows.numbers(cycle.key)
        low, high = cycle.limits
        outside = values[(values < low) | (values > high)]
        if outside.size:
            raise DataError(
                f"{cycle.name} has the value {outside[0]:.10g}, which is outside the cycle of {labels[0]}: "
                f"{cycle.description}. To predict there, fit again with the length of the whole cycle as "
                "period= in that smooth."
            )
