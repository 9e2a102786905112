"""Tensor products of bases (Wood 2006): te and ti."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from gamformula.bases.base import Basis, Covariates, Options
from gamformula.errors import Unsuitable
from gamformula.linalg import EPSILON, Array, check_memory, orthogonal_complement, row_kronecker

_WORST_CONDITION = EPSILON**-0.66  # beyond it a margin's values at even points do not determine it


@dataclass(frozen=True, kw_only=True)
class TensorProduct(Basis):
    """Every product of one function from each margin, with the margins' penalties applied along each axis."""

    margins: tuple[Basis, ...]
    dimensions: tuple[int, ...]

    @classmethod
    def learn(cls, covariates: Covariates, options: Options) -> Self:
        raise Unsuitable("a tensor product is assembled from its margins")

    @classmethod
    def of(cls, margins: Sequence[Basis], dimensions: Sequence[int], centred: bool) -> Self:
        """Multiply out margins that take the given numbers of covariates."""
        size = float(np.prod([float(margin.width) for margin in margins]))
        check_memory((10 + 4 * len(margins)) * size**2, f"a tensor product of {size:,.0f} functions")
        identities = [np.eye(margin.size) for margin in margins]
        roots = tuple(
            reduce(np.kron, [*identities[:axis], root / np.linalg.norm(root, 2), *identities[axis + 1 :]])
            for axis, margin in enumerate(margins)
            for root in margin.roots
        )
        maps = [
            one if m.coordinates is None else m.coordinates
            for m, one in zip(margins, identities, strict=True)
        ]
        return cls(
            k=int(np.prod([margin.k for margin in margins])),
            roots=roots,
            coordinates=None if all(m.coordinates is None for m in margins) else reduce(np.kron, maps),
            centred=centred,
            margins=tuple(margins),
            dimensions=tuple(dimensions),
        )

    def extrapolates(self, covariates: int) -> list[bool]:
        pairs = zip(self.margins, self.dimensions, strict=True)
        return [flag for margin, dimension in pairs for flag in margin.extrapolates(dimension)]

    def outside(self, x: Array) -> Array:
        parts = np.split(x, np.cumsum(self.dimensions)[:-1], axis=1)
        return np.any([m.outside(part) for m, part in zip(self.margins, parts, strict=True)], axis=0)

    def evaluate(self, x: Array, derivative: int = 0) -> Array:
        parts = np.split(x, np.cumsum(self.dimensions)[:-1], axis=1)
        orders = [derivative, *[0] * (len(parts) - 1)]
        columns = [
            margin.evaluate(part, order)
            for margin, part, order in zip(self.margins, parts, orders, strict=True)
        ]
        return row_kronecker([np.asfortranarray(block) for block in columns])


def as_margin(basis: Basis, covariates: Covariates, centre: bool, as_values: bool) -> Basis:
    """Prepare a basis to be a margin.

    `centre` makes it sum to zero over the data. `as_values` re-expresses it by its values at evenly
    spaced points, so that another margin's penalty acts on slices of the surface.
    """
    if centre and not basis.centred:
        means = covariates.mean(basis.functions(covariates.points))
        basis = _reexpressed(basis, orthogonal_complement(means[:, None]))
    if as_values and not basis.values_at_knots and covariates.points.shape[1] == 1:
        values = basis.functions(np.linspace(covariates.points[0], covariates.points[-1], basis.size))
        if np.linalg.cond(values) < _WORST_CONDITION:
            basis = _reexpressed(basis, np.linalg.inv(values))
    return basis


def _reexpressed(basis: Basis, change: Array) -> Basis:
    coordinates = change if basis.coordinates is None else basis.coordinates @ change
    return replace(basis, roots=tuple(root @ change for root in basis.roots), coordinates=coordinates)
