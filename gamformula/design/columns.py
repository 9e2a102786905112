"""The interface to a model's terms.

Each linear predictor has one source of parametric columns, then a `PenalisedColumns` for each smooth or
random effect. A new kind of term is a subclass of that. It states its own columns, penalties, constraint
and covariates, and no other code asks what class it is.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import reduce
from types import MappingProxyType
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from scipy import sparse

from gamformula.design.by import By
from gamformula.design.curve import Curve
from gamformula.design.spec import SmoothSpec
from gamformula.fit.penalty_sum import TermPenalty
from gamformula.formula.rows import Rows
from gamformula.linalg import Array
from gamformula.matrix import Matrix, NearlySparse

# Whether a term is made to average zero over the rows, the intercept taking up the rest. It is approximate
# if the constraint is on something else: the sum of the smooths that share an id, or a product's margins.
Centring = Literal["exact", "approximate", "none"]

# The key of a factor that a table of a term adds to its rows, to pick one of each level's public coefficients.
COEFFICIENT = "coefficient"


@dataclass(frozen=True)
class Moments:
    """What constraints and penalty scales need to know about a smooth's functions over the rows.

    Attributes
    ----------
    sums : ndarray
        The sum of each evaluated column, before `by`.
    norm : float
        The largest sum of absolute values in a row. R scales penalties by its square.
    common_total : tuple of float
        For a functional term, bounds on a total that every row's weights have. They cross if there is none.
    """

    sums: Array = 0.0
    norm: float = 0.0
    common_total: tuple[float, float] = (-np.inf, np.inf)

    def __add__(self, other: "Moments") -> "Moments":
        lows, highs = zip(self.common_total, other.common_total, strict=True)
        return Moments(np.add(self.sums, other.sums), max(self.norm, other.norm), (max(lows), min(highs)))


@dataclass(frozen=True)
class Parameterisation:
    """A term's constraint and penalties, in R's coefficients.

    Attributes
    ----------
    from_public : ndarray or int
        The map from those coefficients to the columns' own, whose range is what the constraint allows.
        An integer is the identity of that size, for independent random coefficients.
    roots : tuple of ndarray
        For each penalty, a matrix E with S = EᵀE. If `from_public` is an integer, the diagonal of E.
    names : tuple of str
        What follows the term's label in the names of the first penalties. Any others are numbered.
    metric : ndarray, optional
        Maps the columns' coefficients to those whose length measures a function's size, if theirs does not.
    centring : Centring
    penalty : TermPenalty, optional
        A penalty of the term's own, on the columns' coefficients. It takes the place of `roots`, and
        `from_public` must be an integer.
    public_maps : pair of sparse arrays, optional
        If `from_public` is an integer but the public coefficients are not the columns' own: the maps from
        and to them. The penalties are then on the columns' coefficients.
    constraint : (NearlySparse, int), optional
        Beside those maps, for a term that is too wide to absorb its constraint: the square map from its internal
        coefficients to the columns', and how many of the first are unpenalised. The penalty is then on those.
    coefficient_names : tuple of str, optional
        By default they are numbered.
    """

    from_public: Array | int
    roots: tuple[Array, ...]
    names: tuple[str, ...] = ()
    metric: Array | None = None
    centring: Centring = "none"
    penalty: TermPenalty | None = None
    public_maps: tuple[Any, ...] | None = None
    constraint: tuple[NearlySparse, int] | None = None
    coefficient_names: tuple[str, ...] | None = None

    @property
    def count(self) -> int:
        """The number of smoothing parameters."""
        return self.penalty.count if self.penalty else len(self.roots)


class ByLevel(NamedTuple):
    """How a term's coefficients form a table with a row for each level, whose columns have a covariance.

    Attributes
    ----------
    name : str
        What the results call the table.
    key : str
        The factor.
    levels, columns : tuple of str
    to_public : ndarray
        Maps one level's internal coefficients to its public ones.
    """

    name: str
    key: str
    levels: tuple[str, ...]
    columns: tuple[str, ...]
    to_public: Array


class Columns(ABC):
    """A frozen recipe for some columns of the model matrix. One source can serve several terms.

    Attributes
    ----------
    labels : tuple of str
        The terms that it serves.
    by : By or None
        A variable that multiplies them, or a factor with a level for each.
    """

    labels: tuple[str, ...]
    by: By | None

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of columns."""

    @abstractmethod
    def needs(self, wanted: Collection[str]) -> list[str]:
        """Return the keys of the variables that the wanted terms use."""

    @abstractmethod
    def parts(
        self, rows: Rows, wanted: Collection[str], measure: bool
    ) -> tuple[list[tuple[Array, Matrix]], Moments]:
        """Evaluate the columns, as zero for unwanted terms: each part's column numbers and values.

        The moments are computed only if `measure` is set.
        """

    def product(self, rows: Rows, wanted: Collection[str], coefficients: Array) -> Array:
        """Return the columns times their coefficients. A source may do that without forming them."""
        parts, _ = self.parts(rows, wanted, False)
        return reduce(np.add, (matrix.matvec(coefficients[places]) for places, matrix in parts))

    @property
    def independent_block(self) -> int:
        """The columns of each level, if levels share no row; otherwise zero. Its parts are then one `Indexed`."""
        return 0

    @property
    def sparse_label(self) -> str:
        """What a message calls the term that has the `sparse_width`."""
        return self.labels[0]

    @property
    def sparse_width(self) -> int:
        """How many of its last columns belong to such levels."""
        return self.width if self.independent_block else 0

    def ties(self) -> sparse.csr_array:
        """Mark the pairs of those columns, of different levels, that a penalty joins."""
        return sparse.csr_array((self.sparse_width, self.sparse_width), dtype=bool)

    @property
    def known_mean(self) -> float | None:
        """If its terms have a part that is known and not estimated, the mean of that over the fit's rows."""
        return None

    def known_part(self, rows: Rows, wanted: Collection[str]) -> Array:
        """Return that part of the wanted terms. It acts as an offset."""
        return np.zeros(len(rows))

    def outside(self, rows: Rows) -> Array:
        """Mark the rows at which the columns are not defined."""
        return np.zeros(len(rows), dtype=bool)


class PenalisedColumns(Columns):
    """The columns of a smooth or a random effect. Each label has an equal run of them, in order.

    Attributes
    ----------
    keys : tuple of str
        Its variables, other than `by`.
    random : bool
        Whether it is a random effect of some levels: tests treat it as one, and a plot ranks the levels.
    summed : bool
        Whether a row's value is a sum over many points, so that the row has no one place on the curve.
    shares_levels : bool
        Whether its factors each add an effect from one set of levels, rather than being crossed.
    other_names : tuple of str
        What else a user may call its terms. Several sources can answer to one name.
    common_rows : mapping
        If it is `summed`: each of its matrices that is the same in every row, as lags are, with that row.
    reference : float or None
        A value of its first covariate to compare the others with, if it means nothing but as such a comparison.
    """

    keys: tuple[str, ...]
    other_names: tuple[str, ...] = ()
    common_rows: Mapping[str, Array] = MappingProxyType({})
    reference: float | None = None
    random: ClassVar[bool] = False
    summed: ClassVar[bool] = False
    shares_levels: ClassVar[bool] = False

    @abstractmethod
    def parameterise(
        self, spec: SmoothSpec, moments: Moments, constant: Collection[str], select: bool
    ) -> Parameterisation:
        """Return the constraint and the penalties that each of its terms has.

        Parameters
        ----------
        spec : SmoothSpec
        moments : Moments
            What `parts` measured. The sums and the norm are pooled over the terms that share an `id`.
        constant : collection of str
            The keys of the numeric `by` variables that do not vary.
        select : bool
            Whether to add a penalty on what the others leave free.
        """

    @property
    def curve(self) -> Curve | None:
        """The smooth function behind its terms, if there is one."""
        return None

    @property
    def given_roots(self) -> tuple[Array, ...]:
        """The roots of any penalty matrices that the user gave it, on one term's columns and before scaling."""
        return ()

    @property
    def by_level(self) -> ByLevel | None:
        """Its coefficients as a table, if the summary is to give their variances and not a test."""
        return None

    @property
    def multipliers(self) -> tuple[str, ...]:
        """The variables that only scale its terms. A table or plot of a term holds them at one."""
        return (self.by.key,) if self.by and not self.by.levels else ()

    def needs(self, wanted: Collection[str]) -> list[str]:
        return [*self.keys, self.by.key] if self.by else list(self.keys)

    def extrapolation_notes(self, rows: Rows, wanted: Collection[str]) -> list[str]:
        """Warn of rows that lie well outside the training data."""
        return self.curve.extrapolation_notes(rows) if self.curve else []

    def rows_on_curve(self, rows: Rows, label: str) -> Array:
        """Return the positions of the rows that each lie at one numeric point of a term's only curve.

        A pattern in their residuals shows that the basis is too small.
        """
        return np.zeros(0, dtype=np.intp)
