"""Markov random fields over the levels of a factor: mrf."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import scipy
from scipy import linalg, sparse
from scipy.linalg import lapack

from gamformula.bases.base import Basis, Covariates, Options
from gamformula.errors import Unsuitable, UnsuitableData, listing, suggest
from gamformula.linalg import Array
from gamformula.memory import check_memory

_ZERO = 1e-10  # a pivot or an eigenvalue, relative to the largest diagonal entry
_MARGIN_SIZE = 5


@dataclass(frozen=True)
class Graph:
    """Regions, and the penalty that ties them together.

    Attributes
    ----------
    regions : tuple of str
        Empty if the penalty's rows have no names, and so follow the factor's levels.
    penalty : sparse array
        Symmetric.
    match : callable
        Finds some labels among others, giving -1 for those that are not there.
    """

    regions: tuple[str, ...]
    penalty: sparse.csr_array
    match: Callable[[Sequence[str], Sequence[str]], Array]

    def arranged(self, levels: Sequence[str]) -> tuple[tuple[str, ...], sparse.csr_array]:
        """Put the data's levels first, then the other regions that have a path to one of those."""
        regions = self.regions or tuple(levels)
        if len(regions) != self.penalty.shape[0]:
            raise UnsuitableData(
                f"the penalty has {self.penalty.shape[0]} rows, but the data has {len(levels)} levels. Give it "
                "as a DataFrame with the regions as its index and columns."
            )
        places = self.match(levels, regions)
        if unknown := [level for level, at in zip(levels, places, strict=True) if at < 0]:
            raise UnsuitableData(
                f"the data has regions that the neighbours do not list: {listing(unknown)}."
                f"{suggest(unknown[0], set(regions) - set(levels))} Add them, with an empty list for an island."
            )
        if (shared := np.bincount(places)[places] > 1).any():
            twins = [levels[at] for at in np.flatnonzero(shared).tolist()]
            raise UnsuitableData(
                f"the levels {listing(twins)} name the same region. Spell each region one way."
            )
        parts = scipy.sparse.csgraph.connected_components(self.penalty, directed=False)[1]
        empty = np.setdiff1d(np.flatnonzero(np.isin(parts, parts[places])), places)
        order = np.append(places, empty)
        return (*levels, *(regions[at] for at in empty)), self.penalty[order][:, order]


@dataclass(frozen=True, kw_only=True)
class MarkovField(Basis):
    """A value for each region, with a penalty on the squared differences between neighbours.

    Attributes
    ----------
    regions : tuple of str
        What the codes stand for. Those without data come last.
    patterns : ndarray, shape (regions, k), optional
        In the low-rank form, the smoothest patterns over the regions (Wood 2017, section 5.4.2).
    """

    regions: tuple[str, ...]
    patterns: Array | None = None

    categorical = True
    values_at_knots = True
    extras = ("nb", "penalty", "polys")
    record_entries: ClassVar = {"regions": "regions", "patterns": "patterns"}

    @classmethod
    def learn(cls, covariates: Covariates, options: Options) -> Self:
        if covariates.points.shape[1] > 1 or not covariates.levels:
            raise Unsuitable(
                "a Markov random field takes one factor. For numeric codes, write factor(region)."
            )
        if options.m:
            raise Unsuitable("a Markov random field takes no m. For another penalty, use xt=list(penalty=).")
        regions, penalty = options.xt["graph"].arranged(covariates.levels)
        count = len(regions)
        k = options.k or min(_MARGIN_SIZE if options.margin else count, count)
        if k > count:
            raise UnsuitableData(f"k={k} is more than the {count} regions allow. Lower k, or leave it out.")
        if not penalty.count_nonzero():
            raise UnsuitableData('no region in the data has a neighbour. For unrelated levels, use bs="re".')
        check_memory((12.0 if k == count else 3.0) * count**2, f"a Markov random field of {count:,} regions")
        if k == count:
            return cls(k=k, roots=(_root(penalty),), regions=regions)
        rows = np.ones(count)  # a region without data counts as one row
        rows[covariates.points[:, 0].astype(int)] = covariates.counts
        patterns, root = _smoothest_patterns(penalty, rows / rows.sum(), k)
        return cls(k=k, roots=(root,), regions=regions, patterns=patterns)

    def evaluate(self, x: Array, derivative: int = 0) -> Array:
        if derivative:
            raise Unsuitable("a factor has no derivative")
        codes = np.round(x[:, :1]).astype(int)
        if self.patterns is None:
            return (codes == np.arange(self.k)).astype(float)
        return self.patterns[codes[:, 0]] * (codes >= 0)


def _root(penalty: sparse.csr_array) -> Array:
    """Factorise by pivoted Cholesky, which finds the rank at a small part of an eigensolver's cost."""
    largest = np.abs(penalty.diagonal()).max()
    factor, pivots, rank, _ = lapack.dpstrf(penalty.toarray(), tol=_ZERO * largest)
    root = np.triu(factor[:rank])[:, np.argsort(pivots)]
    rest = pivots[rank:] - 1
    if (
        np.abs(penalty[rest][:, rest] - root[:, rest].T @ root[:, rest]).max(initial=0)
        > 100 * _ZERO * largest
    ):
        raise _indefinite()
    return root


def _smoothest_patterns(penalty: sparse.csr_array, shares: Array, k: int) -> tuple[Array, Array]:
    """Return the k least penalised patterns that are orthonormal over the rows, and their penalty's root."""
    scales = shares**-0.5
    scaled = (penalty * scales * scales[:, None]).toarray()
    zero = _ZERO * np.abs(scaled.diagonal()).max()
    values, vectors = linalg.eigh(scaled, subset_by_index=(0, k - 1), overwrite_a=True)
    if values[0] < -zero:
        raise _indefinite()
    if (free := int((values <= zero).sum())) == k:
        raise Unsuitable(
            f"k={k} leaves nothing to smooth, as each island or separate group of regions takes one function. "
            "Raise k, or join the groups."
        )
    patterns = scales[:, None] * vectors[:, ::-1]
    return patterns * np.copysign(1, patterns[0]), np.sqrt(values[free:][::-1, None]) * np.eye(k - free, k)


def _indefinite() -> Unsuitable:
    return UnsuitableData("the penalty must be positive semi-definite, but it has a negative eigenvalue")
