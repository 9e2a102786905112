"""The columns of a Markov random field with very many regions, whose constraint and penalty stay sparse.

The penalty on the regions' values f ignores the level of each connected *part* of the map. One region of each part
is its *anchor*. The internal coefficients u are the other regions' differences from their anchors, on which the
penalty is positive definite. The anchors' own places hold the parts' levels. The constraint cᵀf = 0 leaves one
fewer of those than there are parts, so the last anchor's coefficient stands for no function, and is held at zero.

With N an orthonormal basis for the parts' levels, NQ one for those that the constraint allows, and E the
projection that drops the anchors,

    f = Eu − N(KᵀN)⁻¹KᵀEu + NQ·u[:parts − 1],    K = [c, NQ].

So the penalised functions obey the constraint and are orthogonal to the free ones, as in R's coefficients.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy
from scipy import sparse

from gamformula.bases.markov import MarkovField
from gamformula.design.columns import Moments, Parameterisation, PenalisedColumns
from gamformula.design.spec import SmoothSpec
from gamformula.fit.field_penalty import FieldPenalty
from gamformula.formula.rows import Rows
from gamformula.linalg import Array, orthogonal_complement, unit_vectors
from gamformula.matrix import Indexed, Matrix, NearlySparse

_FEWEST_REGIONS = 500  # with fewer, the dense basis is as fast
_REGIONS_EACH = 5  # for each part, since every part costs a dense column
_HELD = 1e8  # the penalty on the coefficient that stands for no function
_ROUNDING = 1e-10


@dataclass(frozen=True)
class FieldColumns(PenalisedColumns):
    """An indicator for each region, with the anchors first.

    Attributes
    ----------
    labels, keys
        Its one term, and its factor.
    penalty : sparse array
        On the regions, in the order of their codes.
    """

    labels: tuple[str, ...]
    keys: tuple[str, ...]
    penalty: sparse.csr_array

    by = None
    independent_block = 1

    @classmethod
    def if_large(cls, spec: SmoothSpec, labels: tuple[str, ...], levels: tuple[str, ...]) -> Self | None:
        """Return the columns of a plain, full-rank field of many regions; None for any other smooth."""
        margin = spec.margins[0]
        if margin.basis is not MarkovField or spec.tensor or len(margin.uses) > 1 or not levels:
            return None
        has_settings = spec.by or spec.id is not None or spec.zero_at is not None or margin.fixed or margin.m
        if has_settings or 0 in (spec.sp or ()):
            return None
        regions, penalty = margin.xt["graph"].arranged(levels)
        if len(regions) < _FEWEST_REGIONS or margin.k not in (None, len(regions)):
            return None
        field = cls(labels, (margin.uses[0].key,), penalty)
        return field if field._suits_anchors() else None

    def _suits_anchors(self) -> bool:
        """Tell whether the penalty leaves free the levels of a few parts, and nothing else."""
        ignores_levels = np.abs(self.penalty.sum(axis=1)).max() <= _ROUNDING * self.penalty.diagonal().max()
        has_few_parts = _REGIONS_EACH * len(self._anchors) <= self.width
        return bool(ignores_levels and has_few_parts and np.isfinite(self._log_determinant))

    @property
    def width(self) -> int:
        return self.penalty.shape[0]

    @cached_property
    def _parts(self) -> Array:
        return scipy.sparse.csgraph.connected_components(self.penalty, directed=False)[1]

    @cached_property
    def _anchors(self) -> Array:
        """The first region of each part. It has data, since the regions without any come last."""
        return np.unique(self._parts, return_index=True)[1]

    @cached_property
    def _regions(self) -> Array:
        """The region of each column."""
        return np.append(self._anchors, np.setdiff1d(np.arange(self.width), self._anchors))

    @cached_property
    def _columns(self) -> Array:
        return np.argsort(self._regions)

    @property
    def _rescaling(self) -> float:
        """R gives the penalty a 1-norm of one."""
        return float(1 / abs(self.penalty).sum(axis=0).max())

    @cached_property
    def _on_differences(self) -> sparse.csr_array:
        """The penalty without the anchors, scaled as R scales it."""
        others = self._regions[len(self._anchors) :]
        return self.penalty[others][:, others] * self._rescaling

    @cached_property
    def _log_determinant(self) -> float:
        """That of `_on_differences`; NaN unless it is positive definite."""
        try:
            options = {"SymmetricMode": True}
            factor = scipy.sparse.linalg.splu(
                self._on_differences.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options
            )
        except RuntimeError:  # it is singular
            return np.nan
        pivots = factor.U.diagonal()
        return float(np.log(pivots).sum()) if pivots.min() > _ROUNDING else np.nan

    def ties(self) -> sparse.csr_array:
        return self.penalty[self._regions][:, self._regions]

    def parts(
        self, rows: Rows, wanted: Collection[str], measure: bool
    ) -> tuple[list[tuple[Array, Matrix]], Moments]:
        codes = rows.codes(self.keys[0])
        seen = None if codes.min(initial=0) >= 0 else (codes >= 0)[:, None].astype(float)
        matrix = Indexed(self._columns[codes], self.width, factors=seen)
        moments = Moments(matrix.rmatvec(np.ones(len(rows))), 1.0) if measure else Moments()
        return [(np.arange(self.width), matrix)], moments

    def parameterise(
        self, spec: SmoothSpec, moments: Moments, constant: Collection[str], select: bool
    ) -> Parameterisation:
        free = len(self._anchors) - 1
        on_anchors = sparse.diags_array(np.append(np.zeros(free), _HELD))
        penalty = FieldPenalty(
            precision=sparse.csr_array(sparse.block_diag([on_anchors, self._on_differences])),
            log_determinant=self._log_determinant + np.log(_HELD),
            rescaling=self._rescaling,
            free=free,
            select=select and free > 0,
        )
        to_columns = self._to_columns(moments.sums)
        from_public = self._from_public(moments.sums)
        return Parameterisation(
            self.width,
            (),
            centring="exact",
            penalty=penalty,
            public_maps=(from_public, from_public.T.times(to_columns)),
            constraint=(to_columns, 0 if penalty.select else free),
        )

    def _to_columns(self, sums: Array) -> NearlySparse:
        """Return the map from u to f."""
        count = len(self._anchors)
        parts = self._parts[self._regions]
        levels = (parts[:, None] == parts[:count]) / np.sqrt(np.bincount(parts)[parts[:count]])  # N
        allowed = orthogonal_complement((sums @ levels)[:, None])  # Q
        conditions = np.column_stack([sums / np.linalg.norm(sums), levels @ allowed])  # K
        shifts = -np.linalg.solve(conditions.T @ levels, conditions.T).T
        shifts[:count] = np.vstack([allowed.T, np.zeros(count)])
        anchors = unit_vectors(np.arange(count), self.width)
        identity = sparse.eye_array(self.width, format="csr")
        return NearlySparse(identity, np.hstack([anchors, levels]), np.hstack([-anchors, shifts]))

    def _from_public(self, sums: Array) -> NearlySparse:
        """Return R's basis for the values that obey the constraint: Householder's reflection, less its first column."""
        normal = sums[self._columns].astype(float)
        normal[0] += np.linalg.norm(normal)
        normal *= np.sqrt(2) / np.linalg.norm(normal)
        base = sparse.eye_array(self.width, self.width - 1, k=-1, format="csr")[self._regions]
        return NearlySparse(base, -normal[self._regions, None], normal[1:, None])
