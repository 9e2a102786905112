"""The `by` variable of a term: a multiplier, or a factor whose levels each get a copy of the term."""

from dataclasses import dataclass

import numpy as np

from gamformula.formula.rows import Rows
from gamformula.linalg import Array


@dataclass(frozen=True)
class By:
    """A `by` variable. `levels` is zero if it is numeric; an ordered factor skips its first level.

    `label` names the smooth as written, before any level.
    """

    key: str
    label: str
    levels: int = 0
    skipped: int = 0

    def placed(self, rows: Rows, wanted: list[bool]) -> tuple[Array, Array]:
        """Return which copy of the term each row belongs to, and what multiplies it there."""
        if not self.levels:
            return 0, rows.numbers(self.key)
        copy = rows.codes(self.key) - self.skipped
        return np.maximum(copy, 0), np.array([*wanted, False])[copy]
