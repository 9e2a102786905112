"""Tensor products of bases (Wood 2006): te and ti."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, pairwise
from typing import ClassVar, Self

import numpy as np

from gamformula.bases.base import Basis, Covariates, Options
from gamformula.bases.piecewise import Piecewise
from gamformula.errors import Unsuitable
from gamformula.linalg import EPSILON, Array, orthogonal_complement, row_kronecker
from gamformula.memory import check_memory

_WORST_CONDITION = EPSILON**-0.66  # beyond it a margin's values at even points do not determine it


@dataclass(frozen=True, kw_only=True)
class TensorProduct(Basis):
    """Every product of one function from each margin, with the margins' penalties applied along each axis."""

    margins: tuple[Basis, ...]
    dimensions: tuple[int, ...]
    record_entries: ClassVar = {"margins": "margins", "dimensions": "dimensions"}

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

    def margin_places(self, covariates: int) -> list[tuple[Basis, slice]]:
        edges = pairwise(accumulate(self.dimensions, initial=0))
        return [(margin, slice(*ends)) for margin, ends in zip(self.margins, edges, strict=True)]

    def penalty_margins(self) -> list[int]:
        return [at for at, margin in enumerate(self.margins) for _ in margin.roots]

    def _by_margin(self, x: Array) -> list[tuple[Basis, Array]]:
        return [(margin, x[:, places]) for margin, places in self.margin_places(x.shape[1])]

    @property
    def has_outside(self) -> bool:
        return any(margin.has_outside for margin in self.margins)

    def outside(self, x: Array) -> Array:
        return np.any([margin.outside(part) for margin, part in self._by_margin(x)], axis=0)

    def evaluate(self, x: Array, derivative: int = 0) -> Array:
        (first, part), *others = self._by_margin(x)
        columns = [first.evaluate(part, derivative), *(margin.evaluate(part) for margin, part in others)]
        return row_kronecker([np.asfortranarray(block) for block in columns])

    def combine(self, x: Array, coefficients: Array) -> Array:
        (first, part), *others = self._by_margin(x)
        values = first.combine(part, coefficients.reshape(first.width, -1))
        for margin, part in others:
            slices = values.reshape(len(x), margin.width, values.shape[1] // margin.width)
            values = np.einsum("ni,nij->nj", margin.evaluate(part), slices)
        return values.reshape(len(x), *coefficients.shape[1:])

    def row_sums(self, x: Array) -> Array:
        return math.prod(margin.row_sums(part) for margin, part in self._by_margin(x))

    def axes(self) -> tuple[Piecewise, ...]:
        axes = tuple(axis for margin in self.margins for axis in margin.axes())
        return axes if len(axes) == sum(self.dimensions) else ()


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
