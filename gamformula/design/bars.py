"""The columns of lme4's bar terms: the same few columns for each level of a grouping factor."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamformula.design.columns import COEFFICIENT, ByLevel, Moments, Parameterisation, PenalisedColumns
from gamformula.design.parametric import ParametricColumns
from gamformula.design.spec import SmoothSpec
from gamformula.fit.covariance_penalty import CovariancePenalty, repeated_block
from gamformula.formula.rows import Rows
from gamformula.linalg import Array, triangular_inverse
from gamformula.matrix import Indexed, Matrix


@dataclass(frozen=True)
class BarColumns(PenalisedColumns):
    """Each level's indicator times the columns of some `effects`, with a level's columns side by side.

    Attributes
    ----------
    labels : tuple of str
        Its one term.
    name : str
        The grouping factor's, with a suffix if an earlier term has that name.
    key : str
        The grouping factor.
    levels : tuple of str
    effects : ParametricColumns
        They are orthogonalised, so that the fit does not depend on a slope's origin or units.
    other_names : tuple of str
    """

    labels: tuple[str, ...]
    name: str
    key: str
    levels: tuple[str, ...]
    effects: ParametricColumns
    other_names: tuple[str, ...] = ()

    by = None
    random = True

    @property
    def keys(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*self.multipliers, self.key)

    @property
    def multipliers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.effects.needs(self.effects.labels)))

    @property
    def independent_block(self) -> int:
        return self.effects.width

    @property
    def width(self) -> int:
        return len(self.levels) * self.effects.width

    @cached_property
    def by_level(self) -> ByLevel:
        names = tuple(name for term in self.effects.terms for name in term.names)
        return ByLevel(
            self.name, self.key, self.levels, names, triangular_inverse(self.effects.from_public())
        )

    def parts(
        self, rows: Rows, wanted: Collection[str], measure: bool
    ) -> tuple[list[tuple[Array, Matrix]], Moments]:
        index, values = rows.codes(self.key), self._values(rows)
        moments = Moments(norm=1.0)
        if measure and values is not None:
            moments = Moments(norm=float(np.abs(values).max(initial=0)))
        if index.min(initial=0) < 0:  # an unseen level has no effect
            seen = (index >= 0)[:, None].astype(float)
            index, values = np.maximum(index, 0), seen if values is None else seen * values
        return [(np.arange(self.width), Indexed(index, len(self.levels), factors=values))], moments

    def _values(self, rows: Rows) -> Array | None:
        """Return the effects' columns; None for an intercept alone."""
        if not self.multipliers:
            return None
        if COEFFICIENT in rows.variables:
            return self.by_level.to_public[rows.codes(COEFFICIENT)]
        [(_, matrix)], _ = self.effects.parts(rows, self.effects.labels, False)
        return np.ascontiguousarray(matrix.toarray())

    def parameterise(
        self, spec: SmoothSpec, moments: Moments, constant: Collection[str], select: bool
    ) -> Parameterisation:
        by_level, count = self.by_level, len(self.levels)
        ends = [f"]:{column}" for column in by_level.columns]
        starts = [f"{self.name}[{level}" for level in self.levels]
        names = tuple([start + end for start in starts for end in ends])
        maps = None
        if self.multipliers:
            blocks = (self.effects.from_public(), by_level.to_public)
            maps = tuple(repeated_block(block, count, 0, self.width) for block in blocks)
        if self.effects.width == 1:
            ridge = np.full(count, moments.norm)
            return Parameterisation(self.width, (ridge,), coefficient_names=names, public_maps=maps)
        penalty = CovariancePenalty(levels=count, to_public=by_level.to_public)
        return Parameterisation(self.width, (), penalty=penalty, coefficient_names=names, public_maps=maps)
