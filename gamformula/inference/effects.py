"""Tables of a term's values, derivatives and differences between levels, with confidence bands."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from gamformula.errors import FormulaError, listing, suggest, warn
from gamformula.families.links import Link
from gamformula.formula.values import level_label, match_levels
from gamformula.inference.bands import Contrasts, stencil
from gamformula.inference.covariates import Covariate, as_table, names_of, read_points, set_by
from gamformula.inference.functions import TermFunction
from gamformula.inference.predict import prediction_notes, through_link
from gamformula.inference.term_contrasts import TermContrasts
from gamformula.linalg import Array
from gamformula.matrix import Symmetric

_MOST_PAIRED_LEVELS = 50
BAND_COLUMNS = ["estimate", "se", "lower", "upper"]


class _Band(NamedTuple):
    """The `BAND_COLUMNS`, and the band's half-width in the standard errors that it was made from."""

    columns: Sequence[Array]
    multiple: float


@dataclass(frozen=True)
class Estimator:
    """Estimates functions of a fitted model's terms.

    Attributes
    ----------
    terms : TermContrasts
        Turns their values into linear functions of the coefficients.
    coefficients : ndarray
        In the layout's columns.
    band_covariance : callable or None
        Returns the covariance for the bands of smooths, if that is another. It takes some algebra, so it waits.
    level : float
    df : callable
        Returns the degrees of freedom of a term's standard errors, given its label.
    simultaneous, with_mean : bool
        As for `Fit.effect`.
    links : sequence of Link, optional
        Each linear predictor's link, if values are wanted on the response scale or as `ratios`.
    ratios : bool
        Whether each term is exponentiated alone, without the others' mean.
    reference : mapping
        Values of some covariates. A term that has any of them is shown less its value there.
    """

    terms: TermContrasts
    coefficients: Array
    band_covariance: Callable[[], Symmetric] | None
    level: float
    df: Callable[[str], float]
    simultaneous: bool
    with_mean: bool
    links: Sequence[Link] | None
    ratios: bool = False
    reference: Mapping[str, Any] = field(default_factory=dict)

    def effect(self, term: TermFunction, at: Any, derivative: int, along: str | None) -> pd.DataFrame:
        """Tabulate a term or a derivative of it."""
        x, index = read_points(term.covariates, at, term.recipe)
        if at is not None:
            self._warn_of_extrapolation(term, x)
        if self.links and term.summed and not self.ratios:
            raise FormulaError(
                f"{term.label} is summed over a matrix, so one value of it has no response scale"
            )
        if not derivative:
            return self.with_own_reference(term).table(term, x, index)
        if self.links or self.reference:
            raise FormulaError("derivatives are on the scale of the link. Leave out `scale` and `reference`.")
        usable = term.defined(x)
        contrasts = self.terms.weighted_sum(term, _differentiated(term, x[usable], derivative, along))
        return self._joined(term, as_table(term.covariates, x, index), self._band(term, contrasts), usable)

    def table(self, term: TermFunction, x: Array, index: pd.Index | None = None) -> pd.DataFrame:
        """Tabulate a term at some points."""
        usable = term.defined(x)
        shown = self._shown(term, x[usable])
        is_absolute = self.links and not self.ratios
        has_own_level = is_absolute or self.referenced(term)
        widened = self.with_mean and not has_own_level and self.terms.is_centred(term)
        band = self._band(term, shown, self.terms.with_mean(term, x[usable]) if widened else None)
        if self.links:
            band = band._replace(columns=through_link(self.links[term.predictor], *band.columns))
        table = self._joined(term, as_table(term.covariates, x, index), band, usable)
        if reference := self.reference_of(term):
            table.attrs["reference"] = reference
        return table

    def with_own_reference(self, term: TermFunction) -> "Estimator":
        """Give a term that needs a reference its own, unless it has been given one."""
        if term.reference is None or self.referenced(term):
            return self
        return replace(self, reference={**self.reference, term.covariates[0].name: term.reference})

    def reference_of(self, term: TermFunction) -> dict[str, Any]:
        """Return the part of the reference that applies to a term."""
        names = names_of(self.referenced(term), term.recipe) & set(self.reference)
        return {name: self.reference[name] for name in sorted(names)}

    def partial_residuals(self, term: TermFunction, x: Array, working: Array) -> Array:
        """Add working residuals to a term's values. On the response scale they follow the link's tangent."""
        values = self._shown(term, x).values(self.coefficients)
        if not self.links:
            return values + working
        link = self.links[term.predictor]
        return (
            link.mean(values + working) if self.ratios else link.mean(values) + link.slope(values) * working
        )

    def referenced(self, term: TermFunction) -> list[Covariate]:
        """Return those of a term's covariates that the reference sets."""
        return set_by(term.covariates, self.reference, term.recipe) if self.reference else []

    def _shown(self, term: TermFunction, x: Array) -> Contrasts:
        """Return what a table of the term shows, before any link is undone."""
        if self.referenced(term):
            ones = np.ones(len(x))
            origins = self._at_reference(term, x)
            sets_a_factor = any(own.levels for own in self.referenced(term))
            if sets_a_factor and term.source.by and term.source.by.levels:
                # The reference's curve may be another copy.
                term = replace(term, labels=term.source.labels)
            return self.terms.weighted_sum(term, [(ones, x), (-ones, origins)], with_groups=sets_a_factor)
        if self.links and not self.ratios:
            return self.terms.predictor(term, x)
        return self.terms.own(term, x)

    def _at_reference(self, term: TermFunction, x: Array) -> Array:
        """Move some points to the reference. They keep their own values of any covariates that it leaves out."""
        covariates = self.referenced(term)
        given = {name: [value] for name, value in self.reference_of(term).items()}
        # Any level can be the reference, even of a `by` factor whose other copies are not shown.
        whole = [replace(own, values=np.arange(len(own.levels))) if own.levels else own for own in covariates]
        (point,), _ = read_points(whole, given, term.recipe)
        origins = x.copy()
        origins[:, [[own.name for own in term.covariates].index(own.name) for own in covariates]] = point
        if np.isnan(point).any() or not term.defined(origins).all():
            raise FormulaError(f"{term.label} has no value at the reference {dict(self.reference)}")
        self._warn_of_extrapolation(term, origins)
        return origins

    def difference(
        self,
        term: TermFunction,
        levels: tuple[Any, Any],
        at: Any,
        derivative: int,
        along: str | None,
        means: bool,
    ) -> pd.DataFrame:
        """Tabulate the differences between levels of a term's last factor."""
        if not term.factors:
            raise FormulaError(
                f"{term.label} has no levels to compare. A difference needs a factor, as in s(x, by=group)."
            )
        place = term.factors[-1]
        factor = term.covariates[place]
        others = term.covariates[:place] + term.covariates[place + 1 :]
        pairs = _pairs(factor, *levels)
        shared, index = read_points(others, at, term.recipe)
        repeated = np.tile(shared, (len(pairs), 1))
        codes = np.repeat(pairs, len(shared), axis=0).T
        sides = [np.insert(repeated, place, own, axis=1) for own in codes]
        if at is not None:
            self._warn_of_extrapolation(term, sides[0])
        usable = term.defined(sides[0])
        parts = [
            (sign * weights, points)
            for sign, x in zip((1, -1), sides, strict=True)
            for weights, points in _differentiated(term, x[usable], derivative, along)
        ]
        contrasts = self.terms.weighted_sum(term, parts, with_groups=means)
        named = [*others, replace(factor, name="first"), replace(factor, name="second")]
        table = as_table(named, np.column_stack([repeated, *codes]), index if len(pairs) == 1 else None)
        return self._joined(term, table, self._band(term, contrasts), usable)

    def _band(self, term: TermFunction, shown: Contrasts, widened: Contrasts | None = None) -> _Band:
        """Return estimates, with their own band or that of the `widened` contrasts."""
        estimates = shown.values(self.coefficients)
        contrasts = shown if widened is None else widened
        errors = contrasts.errors(self.terms.covariance)
        df = self.df(term.labels[-1])
        multiple = special.stdtrit(df, (1 + self.level) / 2)
        arbitrary = self.terms.arbitrary(shown)
        if arbitrary.any():
            warn(
                f"{arbitrary.sum():,} of the values need a combination of levels that never occurs in the data, "
                "so they cannot be estimated and are NaN."
            )
        covariance, spread = self.terms.covariance, errors
        is_smooth = not (term.parametric or (term.random and term.curve is None))
        if self.band_covariance and is_smooth:
            covariance = self.band_covariance()
            spread = contrasts.errors(covariance)
        spread = np.where(arbitrary, 0, spread)
        if self.simultaneous:
            multiple = contrasts.simultaneous_multiple(covariance, spread, self.level, df)
        margin = multiple * np.maximum(spread, errors)  # a robust variance can fall with the smoothing
        columns = estimates, errors, estimates - margin, estimates + margin
        return _Band([np.where(arbitrary, np.nan, values) for values in columns], float(multiple))

    def _warn_of_extrapolation(self, term: TermFunction, x: Array) -> None:
        if not term.parametric:
            for note in prediction_notes(self.terms.design, term.rows(x[term.defined(x)]), term.labels):
                warn(note)

    def _joined(self, term: TermFunction, table: pd.DataFrame, band: _Band, usable: Array) -> pd.DataFrame:
        values = np.full((len(BAND_COLUMNS), len(table)), np.nan)
        values[:, usable] = band.columns
        table = table.assign(**dict(zip(BAND_COLUMNS, values, strict=True)))
        table.attrs |= {"df": self.df(term.labels[-1]), "multiple": band.multiple}
        return table


def _differentiated(term: TermFunction, x: Array, order: int, along: str | None) -> list[tuple[Array, Array]]:
    """Return the weights and points whose sum is a derivative. Differences serve any source of columns."""
    if not order:
        return [(np.ones(len(x)), x)]
    places = {term.covariates[at].name: at for at in term.numeric}
    if not places:
        raise FormulaError(f"{term.label} has no numeric covariate, so no derivative. Try difference().")
    if term.boundary:
        raise FormulaError(f"{term.label} is a soap film, which is solved on a grid and has no derivatives")
    if along is not None and along not in list(places):
        raise FormulaError(
            f"`along` names {along!r}, but the numeric covariates of {term.label} are "
            f"{listing(list(places))}.{suggest(along, places)}"
        )
    place = term.numeric[0] if along is None else places[along]
    ends = term.covariates[place].values
    if not np.ptp(ends):
        raise FormulaError(f"{term.covariates[place].name} does not vary, so {term.label} has no derivative")
    moved = np.arange(x.shape[1]) == place
    return [(weights, np.where(moved, at[:, None], x)) for weights, at in stencil(x[:, place], ends, order)]


def _pairs(factor: Covariate, first: Any, second: Any) -> Array:
    """Return the codes of the levels to compare. A side that is not named runs over all the others."""
    codes = range(len(factor.levels))
    if first is None and second is None:
        if len(codes) > _MOST_PAIRED_LEVELS:
            raise FormulaError(
                f"{factor.name} has {len(codes):,} levels, too many to compare in pairs. Name `first` or `second`."
            )
        return np.array([(later, earlier) for earlier, later in combinations(codes, 2)])
    left, right = (codes if level is None else [_code(factor, level)] for level in (first, second))
    pairs = [(a, b) for a in left for b in right if a != b]
    if not pairs:
        raise FormulaError(f"`first` and `second` are both {first!r}. Name two different levels.")
    return np.array(pairs)


def _code(factor: Covariate, level: Any) -> int:
    codes = match_levels([level_label(level)], factor.levels, by_value=not isinstance(level, str))
    code = int(codes[0])
    if code < 0:
        raise FormulaError(
            f"{factor.name} has no level {level!r}.{suggest(level, factor.levels)} "
            f"Its levels are {listing(factor.levels, 10)}."
        )
    return code
