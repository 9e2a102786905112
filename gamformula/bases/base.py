"""The Basis interface, and the summary of the data that a basis is learned from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from gamformula.bases import hashing, sampled_ranks
from gamformula.bases.piecewise import Piecewise
from gamformula.errors import Unsuitable, UnsuitableData
from gamformula.linalg import EPSILON, Array, symmetric_root

MOST_POINTS = 2**15 + 1
# Those are chosen among all the distinct points up to about _MOST_EXACT, and beyond that among about _SAMPLED. So
# Dask's workers can give the same summary by sending a bounded number of points.
_MOST_EXACT, _SAMPLED = 1_300_000, 2**18
_SURELY_EXACT = 0.8  # of _MOST_EXACT; a count below it is overestimated that far once in 10¹³


def sampled_share(least: Array) -> float:
    """Return the share of the distinct points to choose among, given the `smallest` of their hashes."""
    distinct = hashing.estimated_count(least)
    return _SAMPLED / distinct if distinct > _MOST_EXACT else 1.0


def thinning_ranks(distinct: int, dimension: int, count: int | None = None) -> Array:
    """Choose at most `count` ranks among sorted points: one from each run of neighbours in the order.

    In several dimensions the choice within a run is pseudo-random, so that a grid does not collapse.
    """
    count = count or MOST_POINTS
    if distinct <= count:
        return np.arange(distinct)
    if dimension == 1:
        return np.linspace(0, distinct - 1, count).round().astype(int)
    edges = np.linspace(0, distinct, count + 1).astype(int)
    return edges[:-1] + (np.random.default_rng(0).random(count) * np.diff(edges)).astype(int)


@dataclass(frozen=True)
class Covariates:
    """The distinct points of a smooth's covariates. It does not depend on the order of the rows.

    Attributes
    ----------
    points : ndarray, shape (u, d)
        In lexicographic order. A factor is represented by its codes.
    counts : ndarray, shape (u,)
        How many rows have each point.
    levels : tuple of str
        The names of the codes, for a factor.
    total_distinct : int, optional
        How many distinct points there are, if `points` is only a sample of them. It may be an estimate.
    """

    points: Array
    counts: Array
    levels: tuple[str, ...] = ()
    total_distinct: int | None = None

    @classmethod
    def of(cls, x: Array, levels: tuple[str, ...] = (), counts: Array | None = None) -> Self:
        """Summarise rows, given as an array of shape (n, d)."""
        if x.shape[1] == 1 and counts is None:
            x = np.sort(x, axis=0)
        else:
            order = np.lexsort(x.T[::-1])
            x, counts = x[order], None if counts is None else counts[order]
        new = np.concatenate([[True], (x[1:] != x[:-1]).any(axis=1), [True]])
        if counts is None and new.all():
            return cls(x, np.ones(len(x), dtype=np.uint8), levels)
        if counts is None:
            totals = np.diff(np.flatnonzero(new))
        else:
            totals = np.add.reduceat(counts, np.flatnonzero(new[:-1]), dtype=np.int64)
        totals = totals.astype(np.min_scalar_type(totals.max()))
        return cls(x.compress(new[:-1], axis=0), totals, levels)

    def __sizeof__(self) -> int:
        """Report the arrays' size, by which a Dask worker knows to spill summaries to disk."""
        return self.points.nbytes + self.counts.nbytes

    def merge(self, *others: Self) -> Self:
        """Return the summary of several sets of rows together."""
        parts = (self, *others)
        return self.of(
            np.vstack([p.points for p in parts]), self.levels, np.concatenate([p.counts for p in parts])
        )

    def thinned(self) -> "Covariates":
        """Keep points at evenly spread ranks, each standing for the rows since the one before.

        Quantiles of so many points match those of all to a few parts in a million, unless they come from a `Choice`.
        """
        if len(self.points) <= MOST_POINTS:
            return type(self)(self.points, self.counts.astype(np.int64), self.levels, len(self.points))
        if len(self.points) > _SURELY_EXACT * _MOST_EXACT:
            share = sampled_share(hashing.smallest(hashing.hashes(self.points)))
            if share < 1:
                choice = Choice.of(self.sampled(share), self.ends(), share)
                choice = choice.evened(self.rows_up_to(choice.points))
                return choice.summary(self.rows_up_to(choice.points))
        ranks = thinning_ranks(len(self.points), self.points.shape[1])
        counts = np.diff(np.cumsum(self.counts, dtype=np.int64)[ranks], prepend=0)
        return type(self)(self.points[ranks], counts, self.levels, len(self.points))

    def sampled(self, share: float) -> Self:
        """Keep the points whose hashes are below some share. There may be none."""
        if share == 1:
            return self
        kept = np.flatnonzero(hashing.hashes(self.points) < share)
        return type(self)(self.points[kept], self.counts[kept], self.levels)

    def ends(self) -> Self:
        """Return the first and the last point, as if each had one row."""
        return self.of(self.points[[0, -1]], self.levels)

    def rows_up_to(self, points: Array) -> Array:
        """Count the rows at each of some sorted points, or between it and the one before."""
        places = np.searchsorted(_as_sortable(self.points), _as_sortable(points), side="right")
        cumulative = np.append(0, np.cumsum(self.counts, dtype=np.int64))
        return np.diff(cumulative[places], prepend=0)

    @property
    def distinct(self) -> int:
        return self.total_distinct or len(self.points)

    def mean(self, values: Array) -> Array:
        """Average, over the rows, a quantity given at each distinct point."""
        return self.counts @ values / self.counts.sum()

    def line(self) -> Array:
        """Return the sorted values of the only covariate."""
        if self.points.shape[1] != 1:
            raise Unsuitable('this basis takes one covariate. For several, use te() or bs="tp".')
        return self.points[:, 0]


def _as_sortable(points: Array) -> Array:
    """View each point as one value that compares in lexicographic order."""
    if points.shape[1] == 1:
        return points[:, 0]
    return np.ascontiguousarray(points).view([("", float)] * points.shape[1])[:, 0]


@dataclass(frozen=True)
class Choice:
    """The points of a thinned summary, as `ranks` in a `sample` that holds some `share` of the distinct points.

    Its methods take `rows`, which is what `Covariates.rows_up_to` gives for its `points` over all the data.
    """

    sample: Covariates
    share: float
    ranks: Array

    @classmethod
    def of(cls, sample: Covariates, ends: Covariates, share: float) -> Self:
        """Choose evenly in the sample. On a line, the `ends` of all the points are added to it."""
        if sample.points.shape[1] == 1:
            sample = sample.merge(ends)
        return cls(sample, share, thinning_ranks(*sample.points.shape))

    @property
    def points(self) -> Array:
        return self.sample.points[self.ranks]

    def evened(self, rows: Array) -> Self:
        """Make a choice on a line more nearly even among all the points."""
        if self.sample.points.shape[1] > 1:
            return self
        return replace(self, ranks=sampled_ranks.evened(self.sample.counts, self.share, self.ranks, rows[1:]))

    def summary(self, rows: Array) -> Covariates:
        """Return the thinned summary."""
        distinct = round(len(self.sample.points) / self.share)
        return Covariates(self.points, rows, self.sample.levels, distinct)


@dataclass(frozen=True)
class Options:
    """What the user asked of a basis.

    Attributes
    ----------
    k : int, optional
        The basis size.
    m : tuple of float
        Orders, whose meaning depends on the basis. NaN, like absence, asks for the default.
    knots : ndarray, shape (count, d), optional
    period : tuple of float, optional
        Where a cycle starts and ends. Given to every cyclic basis.
    xt : dict
        Extra settings, among the basis's `extras`.
    margin : bool
        Whether the basis is a margin of a tensor product, where the default size is smaller.
    """

    k: int | None = None
    m: tuple[float, ...] = ()
    knots: Array | None = None
    period: tuple[float, float] | None = None
    xt: Mapping[str, Any] = field(default_factory=dict)
    margin: bool = False

    def order(self, position: int, default: int, least: int = 0, most: int = 10) -> int:
        """Return an entry of `m` that must be a whole number."""
        if position >= len(self.m) or np.isnan(self.m[position]):
            return default
        if not (least <= self.m[position] <= most and self.m[position].is_integer()):
            raise Unsuitable(
                f"m must be a whole number from {least} to {most} here, not {self.m[position]:g}"
            )
        return int(self.m[position])

    def size(self, default: int, least: int, distinct: int, dimension: int = 1) -> int:
        """Choose the basis size. A default shrinks to fit the data; an explicit size must fit."""
        if self.knots is not None and len(self.knots) == distinct < max(self.k or 0, least):
            raise Unsuitable(
                f"this basis needs at least {max(self.k or 0, least)} knots, and `knots` gives {distinct}"
            )
        if self.k is not None and self.k > distinct:
            raise UnsuitableData(f"k={self.k} is more than the {distinct} distinct values allow. Lower k.")
        if distinct < least:
            raise UnsuitableData(
                f"this basis needs at least {least} distinct values, and the data has {distinct}. "
                "Use a linear term or a factor instead."
            )
        wanted = min(5**dimension if self.margin else default, distinct) if self.k is None else self.k
        return max(wanted, least)


@dataclass(frozen=True, kw_only=True)
class Basis(ABC):
    """A frozen set of functions with their penalties. Its fields are plain data.

    Attributes
    ----------
    k : int
        The size, as the user would count it.
    roots : tuple of ndarray
        For each penalty, a matrix E of full row rank: the penalty on coefficients b is ``|E b|²``.
    coordinates : ndarray, optional
        The functions that those coefficients multiply are ``evaluate(x) @ coordinates``. This lets
        `evaluate` return whichever columns are cheapest and best conditioned. None is the identity.
    centred : bool
        Whether the basis is identifiable beside an intercept without a sum-to-zero constraint.
    period : tuple of float, optional
        Where the cycle starts and ends, for a cyclic basis.
    guessed_range : tuple of float, optional
        If that period is only a guess, the values beyond which it must not be used.
    boundary : tuple of ndarray
        The polygons that enclose a bounded basis's domain, each of shape (vertices, 2) and not closed.
    sp_scales : tuple of float
        If the functions are not R's own, the factor for each penalty that gives `sp` its meaning in R.
    """

    k: int
    roots: tuple[Array, ...]
    coordinates: Array | None = None
    centred: bool = False
    period: tuple[float, float] | None = None
    guessed_range: tuple[float, float] | None = None
    boundary: tuple[Array, ...] = ()
    sp_scales: tuple[float, ...] = ()

    cyclic: ClassVar[bool] = False
    bounded: ClassVar[bool] = False  # it needs polygons, which it is given as `xt["bnd"]`
    finite_domain: ClassVar[bool] = False  # it refuses values off its domain, so none can be wild
    sized_by_part: ClassVar[bool] = False  # `k` may be several numbers, which it is given as `xt["k"]`
    categorical: ClassVar[bool] = False  # its covariate is a factor
    isotropic: ClassVar[bool] = False  # it measures distance across its covariates
    multiplies_others: ClassVar[bool] = False  # as a margin, it gives each level a copy of the other margins
    upright_first: ClassVar[bool] = False  # a map of it has the first covariate upright, as latitude is
    sampled_norm: ClassVar[bool] = False  # a sample of very many points on a line serves to scale its penalty
    values_at_knots: ClassVar[bool] = False  # a tensor product can use its coefficients as they are
    even_knots: ClassVar[bool] = False  # its resolution ignores where the data lies
    plain_state: ClassVar[bool] = True  # so it can be saved
    covariate_counts: ClassVar[tuple[int, ...] | None] = None  # how many covariates it takes, if not any
    extras: ClassVar[tuple[str, ...]] = ()  # the names that it accepts in `xt`
    # Its record in a saved model: each entry's name in docs/format.md, and its attribute. Subclasses add to it.
    record_entries: ClassVar[dict[str, str]] = {
        "k": "k",
        "penalty_roots": "roots",
        "coordinates": "coordinates",
        "centred": "centred",
        "period": "period",
        "guessed_range": "guessed_range",
        "boundary": "boundary",
        "sp_scales": "sp_scales",
    }

    def __init_subclass__(cls) -> None:
        """Withdraw inherited shortcuts from a subclass that has other columns."""
        if "evaluate" in vars(cls):
            for name in {"combine", "row_sums", "axes", "spline_pieces"} - set(vars(cls)):
                setattr(cls, name, getattr(Basis, name))

    @classmethod
    @abstractmethod
    def learn(cls, covariates: Covariates, options: Options) -> Self:
        """Set the basis up for some data."""

    @classmethod
    def needs_period(cls, xt: Mapping[str, Any], covariates: int) -> bool:
        """Tell whether, with some settings and so many covariates, it is to be given `Options.period`."""
        return cls.cyclic

    @classmethod
    def from_penalties(cls, *penalties: Array, **fields: Any) -> Self:
        """Make a basis from penalty matrices, rather than from their roots.

        Parameters
        ----------
        *penalties : ndarray, shape (size, size)
            Symmetric and positive semi-definite. Each gets a smoothing parameter.
        **fields
            The basis's other fields. `k` is the size unless it is given.
        """
        roots = tuple(_penalty_root(np.asarray(penalty, dtype=float)) for penalty in penalties)
        if not roots:
            raise Unsuitable(f"{cls.__name__} needs a penalty matrix. To leave it unused, write fx=TRUE.")
        return cls(roots=roots, **{"k": roots[0].shape[1], **fields})

    @abstractmethod
    def evaluate(self, x: Array, derivative: int = 0) -> Array:
        """Return the columns at points `x` of shape (n, d), or a derivative in the first covariate."""

    def combine(self, x: Array, coefficients: Array) -> Array:
        """Return ``evaluate(x) @ coefficients``, for a vector or a matrix. A basis may know a quicker way."""
        return self.evaluate(x) @ coefficients

    def row_sums(self, x: Array) -> Array:
        """Return the sum of the functions' absolute values at each point."""
        return np.abs(self.functions(x)) @ np.ones(self.size)

    def axes(self) -> tuple[Piecewise, ...]:
        """Return a spline of few pieces for each covariate, if the columns are the products of such."""
        return ()

    def spline_pieces(self) -> Piecewise | None:
        """Return the columns as piecewise polynomials, if they are. A shape constraint needs them.

        This is asked only of a basis of one covariate, which the pieces may shift.
        """
        return None

    def knot_values(self) -> Array:
        """Return the values of its one covariate at which it has knots, if that is known."""
        return np.ravel([axis.breaks for axis in self.axes()])

    def penalty_names(self) -> tuple[str, ...]:
        """Return what follows a term's label in the names of the penalties, unless they are numbered."""
        return ()

    def penalty_margins(self) -> list[int]:
        """Return, for each penalty, the place of the margin whose `fx` removes it."""
        return [0] * len(self.roots)

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.roots[0].shape[1]

    @property
    def width(self) -> int:
        """The number of columns that `evaluate` returns."""
        return self.size if self.coordinates is None else len(self.coordinates)

    @property
    def penalties(self) -> list[Array]:
        """The penalty matrices."""
        return [root.T @ root for root in self.roots]

    def scaled_roots(self) -> list[Array]:
        """Return the roots as R scales them, but for a factor: the largest of the data's `row_sums`.

        That makes each penalty comparable with XᵀX, and is what gives `sp` its meaning.
        """
        factors = self.sp_scales or [1.0] * len(self.roots)
        pairs = zip(self.roots, factors, strict=True)
        return [root * np.sqrt(factor / np.linalg.norm(root.T @ root, 1)) for root, factor in pairs]

    def with_sp_of(self, ours: Array, theirs: Array, penalties: Sequence[Array]) -> Self:
        """Give `sp` the meaning that it has for R's form of the same functions.

        `ours` and `theirs` are the two forms' values on the data, and `penalties` are those of R's.
        """
        growth = np.linalg.norm(theirs, np.inf) / np.linalg.norm(ours, np.inf)
        scales = (
            float(growth**2 * np.linalg.norm(own, 1) / np.linalg.norm(other, 1))
            for own, other in zip(self.penalties, penalties, strict=True)
        )
        return replace(self, sp_scales=tuple(scales))

    @property
    def null_dimension(self) -> int:
        """The number of functions that no penalty touches."""
        stacked = np.vstack(self.roots)
        return self.size - int(
            np.linalg.matrix_rank(stacked / np.linalg.norm(stacked, axis=1, keepdims=True))
        )

    def extrapolates(self, covariates: int) -> list[bool]:
        """Say for each covariate whether it has values beyond the data, as a cycle or a factor has not."""
        return [not (self.cyclic or self.categorical)] * covariates

    def margin_places(self, covariates: int) -> list[tuple["Basis", slice]]:
        """Return its margins, or else itself, each with the places of the covariates that it takes."""
        return [(self, slice(0, covariates))]

    @property
    def has_outside(self) -> bool:
        """Whether any point can be `outside`."""
        return type(self).outside is not Basis.outside

    def outside(self, x: Array) -> Array:
        """Mark the points, of shape (n, d), that are not in the domain. `evaluate` means nothing there."""
        return np.zeros(len(x), dtype=bool)

    def functions(self, x: Array, derivative: int = 0) -> Array:
        """Return the functions that the coefficients multiply."""
        columns = self.evaluate(x, derivative)
        return columns if self.coordinates is None else columns @ self.coordinates


def _penalty_root(penalty: Array) -> Array:
    if penalty.ndim != 2 or len(penalty) != penalty.shape[1]:
        raise Unsuitable(f"a penalty must be a square matrix, and this one has shape {penalty.shape}")
    if not (np.isfinite(penalty).all() and penalty.any()):
        raise Unsuitable("a penalty matrix must be finite, and not all zero")
    size = np.abs(penalty).max()
    if np.abs(penalty - penalty.T).max() > 1e-8 * size or np.linalg.eigvalsh(penalty)[0] < -1e-8 * size:
        raise Unsuitable("a penalty matrix must be symmetric, with no negative eigenvalue")
    return symmetric_root(penalty, 10 * len(penalty) * EPSILON)


def shrunk(root: Array, null_space: Array, shares: Array) -> Array:
    """Extend a penalty over its null space, so that it can shrink the smooth to nothing.

    Each orthonormal column of `null_space` gets its share of the smallest positive eigenvalue.
    """
    smallest = np.linalg.svd(root, compute_uv=False)[-1]
    return np.vstack([root, smallest * np.sqrt(shares)[:, None] * null_space.T])
