"""Smooth terms before their aliases are removed: constrained, with scaled penalties."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gamformula.design.columns import Centring, Moments, Parameterisation
from gamformula.design.coordinates import Coordinates, diagonalise
from gamformula.design.layout import Layout
from gamformula.design.spec import SmoothSpec
from gamformula.design.terms import Term
from gamformula.fit.penalty_sum import TermPenalty
from gamformula.linalg import Array
from gamformula.matrix import NearlySparse


@dataclass(frozen=True)
class Draft:
    """One smooth term.

    Attributes
    ----------
    from_public, roots, metric, centring, penalty, public_maps, constraint, coefficient_names
        As for `Parameterisation`.
    parameters : tuple of str
        The name of each penalty's smoothing parameter.
    dropped : tuple of int
        Public coefficients that are held at zero.
    allowed : ndarray, optional
        A basis for the public coefficients that the data can identify, if that is not all of them.
    """

    label: str
    source: int
    spec: SmoothSpec
    from_public: Array | int
    roots: tuple[Array, ...]
    parameters: tuple[str, ...]
    dropped: tuple[int, ...] = ()
    allowed: Array | None = None
    metric: Array | None = None
    centring: Centring = "none"
    penalty: TermPenalty | None = None
    public_maps: tuple[Any, ...] | None = None
    constraint: tuple[NearlySparse, int] | None = None
    coefficient_names: tuple[str, ...] | None = None

    @cached_property
    def coordinates(self) -> Coordinates:
        if isinstance(self.from_public, int):
            return Coordinates(self.from_public, 0, np.array(self.roots) ** 2)
        sizes = self.from_public if self.metric is None else self.metric @ self.from_public
        if self.allowed is None:
            return diagonalise(self.roots, sizes)
        found = diagonalise([root @ self.allowed for root in self.roots], sizes @ self.allowed)
        return replace(found, to_public=self.allowed @ found.to_public)

    def term(self) -> Term:
        from_public, to_public = self.from_public, self.coordinates.to_public
        to_columns: Array | int
        if isinstance(to_public, int):
            size = to_columns = to_public
        else:
            size = len(to_public)
            to_columns = self.from_public @ to_public
        if self.public_maps:
            from_public, to_public = self.public_maps
            size = to_public.shape[0]
        to_columns, free = self.constraint or (to_columns, self.coordinates.free)
        aliased = np.zeros(size, dtype=bool)
        aliased[list(self.dropped)] = True
        return Term(
            label=self.label,
            source=self.source,
            names=self.coefficient_names or tuple(f"{self.label}.{number + 1}" for number in range(size)),
            aliased=aliased,
            from_public=from_public,
            to_columns=to_columns,
            to_public=to_public,
            free=free,
            centring=self.centring,
            roots={} if self.penalty else dict(zip(self.parameters, self.roots, strict=True)),
        )

    def without(self, parameters: Sequence[str]) -> "Draft":
        """Remove the penalties whose smoothing parameters are zero."""
        kept = [at for at, name in enumerate(self.parameters) if name not in parameters]
        if len(kept) == len(self.parameters) or self.penalty:  # a penalty of its own judges the values
            return self
        if isinstance(self.from_public, int):
            raise self.spec.node.error("a random effect cannot have sp=0. For fixed effects, use factor().")
        return replace(
            self,
            roots=tuple(self.roots[at] for at in kept),
            parameters=tuple(self.parameters[at] for at in kept),
        )


def draft_smooths(
    layout: Layout,
    specs: Mapping[int, SmoothSpec],
    moments: Mapping[int, Moments],
    constant: set[str],
    select: bool,
) -> tuple[list[Draft], dict[str, float]]:
    """Draft every smooth term, and name the smoothing parameters with their given values or NaN.

    `specs` and `moments` go by source. `constant` holds the keys of `by` variables that do not vary.
    """
    drafts: list[Draft] = []
    sp: dict[str, float] = {}
    shared: dict[str, tuple[str, ...]] = {}
    for at, spec in specs.items():
        source = layout.penalised[at]
        found = source.parameterise(spec, _pooled(at, specs, moments), constant, select)
        for label in source.labels:
            names = tuple(label + suffix for suffix in _suffixes(found))
            if spec.id is not None:
                names = shared.setdefault(spec.id, names)
            if len(names) != found.count:
                raise spec.node.error("smooths that share an id must have the same number of penalties")
            _record_given(sp, names, spec)
            drafts.append(
                Draft(
                    label,
                    at,
                    spec,
                    found.from_public,
                    found.roots,
                    names,
                    metric=found.metric,
                    centring=found.centring,
                    penalty=found.penalty,
                    public_maps=found.public_maps,
                    constraint=found.constraint,
                    coefficient_names=found.coefficient_names,
                )
            )
    return drafts, sp


def _pooled(at: int, specs: Mapping[int, SmoothSpec], moments: Mapping[int, Moments]) -> Moments:
    """Return a source's moments, with the sums and the norm of all the smooths that share its `id`."""
    identifier = specs[at].id
    linked = [at] if identifier is None else [other for other in specs if specs[other].id == identifier]
    pooled = sum((moments[other] for other in linked), Moments())
    return replace(moments[at], sums=pooled.sums, norm=pooled.norm or 1.0)


def _suffixes(found: Parameterisation) -> list[str]:
    """Return what follows a term's label in the names of its smoothing parameters."""
    count = found.count
    if count <= 1:
        return [""] * count
    return [*found.names, *(str(number + 1) for number in range(len(found.names), count))]


def _record_given(sp: dict[str, float], names: tuple[str, ...], spec: SmoothSpec) -> None:
    if spec.sp is not None and len(spec.sp) != len(names):
        raise spec.node.error(
            f"sp has {len(spec.sp)} values, but this smooth has {len(names)} smoothing parameters"
        )
    for name, value in zip(names, spec.sp or [-1] * len(names), strict=True):
        before = sp.setdefault(name, np.nan)
        if value >= 0 and not np.isnan(before) and before != value:
            raise spec.node.error("smooths that share an id cannot have different values of sp")
        sp[name] = value if value >= 0 else before
