"""Smooth terms before identifiability is settled: centred, with scaled penalties."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamformula.bases import Basis
from gamformula.bases.anova_product import AnovaProduct
from gamformula.bases.tensor import TensorProduct
from gamformula.design.columns import Columns, Moments
from gamformula.design.coordinates import Coordinates, diagonalise, split_null_space
from gamformula.design.functional import FunctionalColumns
from gamformula.design.grouped import GroupedColumns
from gamformula.design.layout import Layout
from gamformula.design.smooth import RandomColumns, SmoothColumns
from gamformula.design.spec import SmoothSpec
from gamformula.design.terms import Term
from gamformula.linalg import Array, orthogonal_complement


@dataclass(frozen=True)
class Draft:
    """One smooth term.

    Attributes
    ----------
    from_public : ndarray or int
        As for `Term`.
    roots : tuple of ndarray
        The roots of its penalties. If `from_public` is the identity, each is given by its diagonal.
    parameters : tuple of str
        The name of each penalty's smoothing parameter.
    dropped : tuple of int
        Public coefficients that are held at zero.
    allowed : ndarray, optional
        A basis for the public coefficients that the data can identify, if that is not all of them.
    metric : ndarray, optional
        Maps the columns' coefficients to those whose length measures a function's size, if theirs does not.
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
        to_public = self.coordinates.to_public
        size = to_public if isinstance(to_public, int) else len(to_public)
        return Term(
            self.label,
            self.source,
            tuple(f"{self.label}.{number + 1}" for number in range(size)),
            np.isin(np.arange(size), self.dropped),
            self.from_public,
            size if isinstance(to_public, int) else self.from_public @ to_public,
            to_public,
            self.coordinates.free,
        )

    def without(self, parameters: Sequence[str]) -> "Draft":
        """Remove the penalties whose smoothing parameters are zero."""
        kept = [at for at, name in enumerate(self.parameters) if name not in parameters]
        if len(kept) == len(self.parameters):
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
        source = layout.sources[at]
        linked = [other for other in specs if spec.id is not None and specs[other].id == spec.id] or [at]
        pooled = sum((moments[other] for other in linked), Moments())
        norm = pooled.norm or 1.0
        from_public: Array | int
        roots: list[Array]
        metric = None
        if isinstance(source, RandomColumns):
            from_public, roots = source.cells, [np.full(source.cells, norm)]
        elif isinstance(source, GroupedColumns):
            from_public, roots = _grouped(source, spec, norm, select)
            metric = source.symmetric_metric() if source.zero_sum else None
        elif isinstance(source, FunctionalColumns):
            low, high = moments[at].common_total
            from_public, roots = _centred(
                source.smooth, spec, pooled.sums if low <= high else None, norm, select
            )
        else:
            assert isinstance(source, SmoothColumns)
            varying_by = source.by and not source.by.levels and source.by.key not in constant
            from_public, roots = _centred(source, spec, None if varying_by else pooled.sums, norm, select)
        for label in source.labels:
            names = tuple(label + suffix for suffix in _suffixes(source, len(roots)))
            names = names if spec.id is None else shared.setdefault(spec.id, names)
            if len(names) != len(roots):
                raise spec.node.error("smooths that share an id must have the same number of penalties")
            _record_given(sp, names, spec)
            drafts.append(Draft(label, at, spec, from_public, tuple(roots), names, metric=metric))
    return drafts, sp


def _centred(
    source: SmoothColumns, spec: SmoothSpec, sums: Array | None, norm: float, select: bool
) -> tuple[Array, list[Array]]:
    basis = source.basis
    from_public = np.eye(basis.size) if basis.coordinates is None else basis.coordinates
    fixed = [spec.margins[0].fixed] * len(basis.roots)
    if type(basis) is TensorProduct:
        fixed = [m.fixed for m, own in zip(spec.margins, basis.margins, strict=True) for _ in own.roots]
    roots = [norm * root for root, skip in zip(basis.scaled_roots(), fixed, strict=True) if not skip]
    if (constraint := _constraint(basis, spec, sums)) is not None:
        allowed = orthogonal_complement((constraint @ from_public)[:, None])
        from_public, roots = from_public @ allowed, [root @ allowed for root in roots]
    return from_public, _selecting(roots) if select else roots


def _constraint(basis: Basis, spec: SmoothSpec, sums: Array | None) -> Array | None:
    """Return the combination of the columns' coefficients that must be zero, if any."""
    if spec.zero_at is None:
        return None if basis.centred else sums
    point = np.array([spec.zero_at])
    if basis.outside(point).any():
        raise spec.node.error("the point given as pc is outside the region where this smooth is defined")
    return basis.evaluate(point)[0] if basis.functions(point).any() else None


def _grouped(
    source: GroupedColumns, spec: SmoothSpec, norm: float, select: bool
) -> tuple[Array, list[Array]]:
    if not source.zero_sum:
        return source.curves * source.block, [norm * ridge for ridge in source.ridges()]
    inner = source.inner
    from_public = np.eye(inner.size) if inner.coordinates is None else inner.coordinates
    roots = [] if spec.margins[0].fixed else source.deviation_roots(shared=spec.id is not None)
    roots = [norm * root for root in roots]
    if select and roots and (free := split_null_space(inner.roots, inner.size)[0]).size:
        roots.append(source.selection_root(free))
    return np.kron(np.eye(source.curves), from_public), roots


def _selecting(roots: list[Array]) -> list[Array]:
    """Add a penalty on whatever a penalised smooth leaves free."""
    if roots and (null := split_null_space(roots, roots[0].shape[1])[0]).size:
        return [*roots, null.T]
    return roots


def _suffixes(source: Columns, count: int) -> list[str]:
    """Return what follows a term's label in the names of its smoothing parameters."""
    basis = getattr(source, "basis", None)
    named = basis.names if isinstance(basis, AnovaProduct) else ()
    return [*named, *(str(number + 1) for number in range(len(named), count))] if count > 1 else [""] * count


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
