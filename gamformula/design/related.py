"""Random effects whose levels are related: by known precision matrices, or by sharing rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gamformula.bases import Levels
from gamformula.design.by import By
from gamformula.design.columns import Moments, Parameterisation
from gamformula.design.coordinates import split_null_space
from gamformula.design.precision import listed_levels, precision_roots
from gamformula.design.smooth import RandomColumns
from gamformula.design.spec import SmoothSpec
from gamformula.errors import UnsuitableData
from gamformula.formula.rows import Rows
from gamformula.formula.values import match_levels
from gamformula.linalg import Array
from gamformula.matrix import Dense, Matrix


@dataclass(frozen=True)
class RelatedColumns(RandomColumns):
    """A random effect whose precision is Σ λⱼSⱼ, for known matrices Sⱼ.

    Attributes
    ----------
    roots : tuple of ndarray
        For each matrix, an E with S = EᵀE. With none, the levels are independent.
    """

    roots: tuple[Array, ...]

    @property
    def independent_block(self) -> int:
        return 0

    @property
    def given_roots(self) -> tuple[Array, ...]:
        return self.roots

    def parameterise(
        self, spec: SmoothSpec, moments: Moments, constant: Collection[str], select: bool
    ) -> Parameterisation:
        if not self.roots:
            return super().parameterise(spec, moments, constant, select)
        roots = [moments.norm * root / np.sqrt(np.linalg.norm(root.T @ root, 1)) for root in self.roots]
        if select and (free := split_null_space(roots, self.cells)[0]).size:
            roots.append(free.T)
        return Parameterisation(np.eye(self.cells), tuple(roots))


@dataclass(frozen=True)
class MemberColumns(RelatedColumns):
    """The columns of Σⱼ by[i, j] b[level[i, j]], for several factors that share the effects b.

    Its one key is the first factor, whose levels name the effects. Given that alone, it is just their indicators.

    Attributes
    ----------
    members : tuple of str
        The keys of all the factors.
    places : ndarray, shape (members, levels)
        The effect that each of their codes stands for, or -1 for none.
    """

    members: tuple[str, ...]
    places: Array

    summed = True
    shares_levels = True

    @classmethod
    def of(
        cls,
        labels: tuple[str, ...],
        keys: tuple[str, ...],
        levels: Sequence[tuple[str, ...]],
        by: By | None,
        xt: Mapping[str, Any],
        rows: Rows,
    ) -> Self:
        """Join some factors, each with the `levels` that `with_absent_levels` gave it."""
        for key, own in zip(keys, levels, strict=True):
            if not own:
                name = key.partition(":")[2]
                raise UnsuitableData(f"{name} holds numbers. If they are levels, write factor({name}).")
        if by and rows.width(by.key) not in (1, len(keys)):
            raise UnsuitableData(f"by has {rows.width(by.key)} columns, but there are {len(keys)} factors")
        shared = levels[0]
        if xt and not listed_levels(xt) and len(set(levels)) > 1:
            raise UnsuitableData(
                "the factors have different levels, so the order of S's rows is unclear. Give it as a DataFrame "
                "with the levels as its index and columns."
            )
        # Another term may have given a factor further levels, which no row of this one has.
        places = np.full((len(keys), max(map(len, levels))), -1)
        for row, own in zip(places, levels, strict=True):
            row[: len(own)] = match_levels(own, shared)
        roots = precision_roots(xt, shared, len(shared)) if xt else ()
        return cls(labels, keys[:1], (len(shared),), by, roots, keys, places)

    def needs(self, wanted: Collection[str]) -> list[str]:
        return [*self.members, self.by.key] if self.by else list(self.members)

    def parts(
        self, rows: Rows, wanted: Collection[str], measure: bool
    ) -> tuple[list[tuple[Array, Matrix]], Moments]:
        members = self.members if all(key in rows.variables for key in self.members) else self.keys
        copy, multiples = (
            self.by.placed(rows, [own in wanted for own in self.labels]) if self.by else (0, 1.0)
        )
        multiples = np.broadcast_to(np.transpose(multiples), (len(members), len(rows)))
        sums = np.zeros((len(rows), self.width))
        for key, places, own in zip(members, self.places, multiples, strict=False):
            codes = rows.codes(key)
            effect = np.where(codes >= 0, places[codes], -1)  # an unseen level has no effect
            sums[np.arange(len(rows)), self.cells * copy + effect] += own * (effect >= 0)
        return [(np.arange(self.width), Dense(sums))], Moments(norm=1.0)


def with_absent_levels(
    levels: Mapping[str, tuple[str, ...]], specs: Sequence[SmoothSpec]
) -> dict[str, tuple[str, ...]]:
    """Append to factors' levels, by key, those that have effects but no rows.

    They are the others in a labelled precision matrix, and those of the other columns of a factor matrix.
    """
    levels = dict(levels)
    for spec in specs:
        for margin in (margin for margin in spec.margins if margin.basis is Levels):
            keys = [use.key for use in margin.uses if use.key in levels]
            with spec.node.blamed():
                listed = listed_levels(margin.xt)
            if spec.members:
                listed = [level for key in keys for level in levels[key]] + listed
            for key in keys if listed and (spec.members or len(keys) == 1) else ():
                levels[key] = _extended(levels[key], listed)
    return levels


def _extended(levels: tuple[str, ...], listed: Sequence[str]) -> tuple[str, ...]:
    listed = list(dict.fromkeys(listed))
    is_new = match_levels(listed, levels) < 0
    return (*levels, *(level for level, new in zip(listed, is_new, strict=True) if new))
