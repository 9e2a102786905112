"""Small changes of one column, whose central difference is a derivative."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from gamformula.errors import DataError
from gamformula.formula.originals import Originals
from gamformula.formula.values import as_numeric
from gamformula.linalg import Array

_LARGEST, _SMALLEST = 1e-5, 1e-11  # steps, as shares of the column's range
_RELATIVE = 1e-4  # as a share of the value, so that log(x) is accurate near zero
_MICROSECONDS = 86_400e6  # in a day


@dataclass(frozen=True)
class Nudge:
    """Moves the column `name` up and down. Its `spread` sets the size of the steps."""

    name: str
    spread: float

    @property
    def step(self) -> float:
        """The largest step."""
        return _LARGEST * self.spread

    def sides(
        self, originals: Originals, transforms: Callable[[Originals], list[Array]]
    ) -> Iterator[tuple[Originals, Array]]:
        """Yield the rows moved up and then down, each with its weights in the difference quotient.

        Where one of the column's `transforms` jumps, as floor(x) does at whole numbers, a row moves only
        to the side that has no jump.
        """
        column = as_numeric(originals.columns[self.name])
        x = column.values
        if np.isnan(x).any():
            raise DataError(
                f"{self.name!r} is missing in some rows, which have no slope in it. Pass the others as data=."
            )

        def moved(values: Array) -> Originals:
            exact = None
            if column.unit:  # times are compared by their originals
                exact = column.originals + ((values - x) * _MICROSECONDS).round().astype("timedelta64[us]")
            pasts = {
                name: replace(past, values=past.values + (values - x)[:, None])
                for name, past in originals.pasts([self.name]).items()
            }
            return originals.changed({self.name: replace(column, values=values, originals=exact), **pasts})

        steps = np.clip(_RELATIVE * np.abs(x), _SMALLEST * self.spread, self.step)
        steps = np.maximum(np.where(x == 0, self.step, steps), 4 * np.spacing(np.abs(x)))
        above, below = x + steps, x - steps
        for low, middle, high in zip(*(transforms(moved(at)) for at in (below, x, above)), strict=True):
            rise, fall = (np.abs(side - middle).reshape(len(x), -1).sum(axis=1) for side in (high, low))
            above = np.where((rise > 2 * fall) & (below < x), x, above)
            below = np.where((fall > 2 * rise) & (above > x), x, below)
        yield moved(above), 1 / (above - below)
        yield moved(below), -1 / (above - below)
