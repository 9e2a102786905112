"""Independent random effects for the levels of a factor, as a margin of a tensor product."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from gamformula.bases.base import Basis, Covariates, Options
from gamformula.errors import Unsuitable
from gamformula.linalg import Array
from gamformula.memory import check_memory


@dataclass(frozen=True, kw_only=True)
class Levels(Basis):
    """An indicator for each level, with a ridge penalty. The code -1, an unseen level, has none.

    As in mgcv, a numeric variable is one column of its own values: with a factor's margin, random slopes.
    """

    numeric: bool = False

    categorical = True
    multiplies_others = True
    values_at_knots = True
    extras = ("S", "rank")
    record_entries: ClassVar = {"numeric": "numeric"}

    @classmethod
    def learn(cls, covariates: Covariates, options: Options) -> Self:
        covariates.line()
        if not (count := len(covariates.levels)):
            return cls(k=1, roots=(np.eye(1),), centred=True, numeric=True)
        check_memory(10.0 * count**2, f"a tensor margin of {count:,} levels")
        return cls(k=count, roots=(np.eye(count),), centred=True)

    def evaluate(self, x: Array, derivative: int = 0) -> Array:
        if self.numeric:
            return x[:, :1] if derivative == 0 else np.full((len(x), 1), float(derivative == 1))
        if derivative:
            raise Unsuitable("a factor has no derivative")
        return (np.round(x[:, :1]) == np.arange(self.k)).astype(float)
