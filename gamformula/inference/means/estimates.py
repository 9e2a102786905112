"""From averages and their gradients to standard errors, intervals and tests, by the delta method."""

from dataclasses import dataclass

import numpy as np

from gamformula.design.terms import Design, as_array
from gamformula.errors import warn
from gamformula.families.links import LINKS, Link, ProbabilityLink
from gamformula.inference import multiplicity
from gamformula.inference.predict import through_link
from gamformula.inference.satterthwaite import Satterthwaite
from gamformula.linalg import Array
from gamformula.matrix import Symmetric

Quantities = dict[str, Array]  # the columns of a table

MEASURES = {"difference": LINKS["identity"], "ratio": LINKS["log"], "odds_ratio": LINKS["logit"]}
_ESTIMABLE = 1e-6  # the cosine of the angle between a gradient and an alias
_ALMOST_ONE = 1 - 1e-12  # any nearer, and what an averaged probability lacks of one is rounding error


@dataclass(frozen=True)
class Estimates:
    """Functions of the coefficients, with a row of `gradients` for each.

    Those are in the layout's columns, and then in any further parameters, which are independent standard normals.
    """

    values: Array
    gradients: Array


@dataclass(frozen=True)
class Errors:
    """Estimates' standard errors and degrees of freedom. Their covariance is ``gradients.T @ images``."""

    values: Array
    se: Array
    df: Array
    gradients: Array
    images: Array

    def correlation(self, chosen: Array) -> Array:
        se = self.se[chosen]
        return (self.gradients[:, chosen] / se).T @ (self.images[:, chosen] / se)


@dataclass(frozen=True)
class Uncertainty:
    """The covariance of the internal coefficients, and the degrees of freedom behind it.

    The `aliases` are directions, in the layout's first columns, that the data says nothing about.
    """

    design: Design
    aliases: Array
    covariance: Symmetric
    df: float
    satterthwaite: Satterthwaite | None

    def errors(self, estimates: Estimates) -> Errors:
        """Apply the delta method. What is not defined, or cannot be estimated, is NaN."""
        defined = np.isfinite(estimates.values) & np.isfinite(estimates.gradients).all(axis=1)
        gradients = np.where(defined, estimates.gradients.T, 0)
        in_columns, further = np.vsplit(gradients, [self.design.layout.size])
        known = defined & self._estimable(in_columns)

        internal = self.design.to_columns.transposed @ in_columns
        gradients, images = np.vstack([internal, further]), np.vstack([self.covariance @ internal, further])
        se = np.sqrt(np.maximum(np.einsum("ij,ij->j", gradients, images), 0))
        df = np.full(len(se), float(self.df))
        if self.satterthwaite:
            df = np.minimum(df, self.satterthwaite.each(internal.T))
        return Errors(
            np.where(known, estimates.values, np.nan), np.where(known, se, np.nan), df, gradients, images
        )

    def _estimable(self, gradients: Array) -> Array:
        """Mark the estimates that stay as they are when the coefficients move in a way that the data cannot see."""
        aliases = self.aliases
        if not aliases.size:
            return np.ones(gradients.shape[1], dtype=bool)
        moves = (aliases / np.linalg.norm(aliases, axis=0)).T @ gradients[: len(aliases)]
        estimable = (np.abs(moves) <= _ESTIMABLE * np.linalg.norm(gradients, axis=0)).all(axis=0)
        if not estimable.all():
            warn(
                "some results cannot be estimated, and are NaN. They depend on a dropped coefficient: of a "
                "combination of levels that never occurs, say, or of a column that the others determine."
            )
        return estimable


def absorbed_aliases(design: Design, gram: Symmetric) -> Array:
    """Return the dropped directions of a Cox model that are constant within strata, which its `aliases` omit.

    `gram` is of columns that are centred within strata. Each is a dropped column less its regression on the others.
    """
    (term,) = design.parametric
    coded = np.zeros((design.layout.size, len(term.names)))
    coded[design.columns(term)] = as_array(term.from_public)
    kept, dropped = np.linalg.qr(coded[:, ~term.aliased])[0], coded[:, term.aliased]
    products = gram @ kept
    directions = dropped - kept @ np.linalg.solve(products.T @ kept, products.T @ dropped)
    directions /= np.linalg.norm(directions, axis=0)
    squares = np.sum(directions * (gram @ directions), axis=0)
    return directions[:, squares < _ESTIMABLE**2 * gram.diagonal().max()]


def mean_intervals(errors: Errors, link: Link, level: float) -> Quantities:
    """Give each mean an interval that is symmetric under a link, and so stays within the link's range."""
    values, se = errors.values, errors.se
    centres = values
    if isinstance(link, ProbabilityLink):
        values, centres = np.minimum(values, 1), np.minimum(values, _ALMOST_ONE)
    linked = link.link(centres)
    linked_se = se / np.abs(link.slope(linked))
    half = multiplicity.unadjusted(values, errors.df, level).multiples * linked_se
    *_, lower, upper = through_link(link, linked, linked_se, linked - half, linked + half)
    is_certain = (se == 0) | np.isinf(linked)  # as survival is before the first event
    lower, upper = (np.where(is_certain, values, end) for end in (lower, np.maximum(upper, values)))
    return {"estimate": values, "se": se, "df": errors.df, "lower": lower, "upper": upper}


def contrasts(means: Estimates, later: Array, earlier: Array, measure: str) -> Estimates:
    """Return differences between means on a measure's scale: as they are, their logs, or their log odds."""
    link = MEASURES[measure]
    linked = link.link(means.values)
    gradients = means.gradients / link.slope(linked)[:, None]
    if (~np.isfinite(linked) & np.isfinite(means.values)).any():
        needs = "positive" if measure == "ratio" else "strictly between 0 and 1"
        warn(f'measure="{measure}" needs means that are {needs}. Comparisons with any other are NaN.')
    return Estimates(linked[later] - linked[earlier], gradients[later] - gradients[earlier])


def tests(errors: Errors, level: float, adjust: str | None) -> Quantities:
    """Test each estimate against zero, and give it an interval. Those that are NaN or certain are not counted."""
    values, se = errors.values, errors.se
    statistics = values / se
    p_values, multiples = multiplicity.unadjusted(statistics, errors.df, level)
    counted = se > 0
    if adjust and counted.sum() > 1:
        family = statistics[counted], errors.df[counted], level
        if adjust == "holm":
            adjusted = multiplicity.holm(*family)
        elif counted.sum() > multiplicity.MOST_CORRELATED:
            adjusted = multiplicity.sidak(*family)
        else:
            adjusted = multiplicity.simultaneous(*family, errors.correlation(counted))
        p_values[counted], multiples[counted] = adjusted
    ends = {"lower": values - multiples * se, "upper": values + multiples * se}
    return {
        "estimate": values,
        "se": se,
        "df": errors.df,
        **ends,
        "statistic": statistics,
        "p_value": p_values,
    }


def on_own_scale(tested: Quantities, measure: str, link: Link) -> Quantities:
    """Exponentiate a ratio. Keep the interval for a difference of probabilities between −1 and 1."""
    if measure != "difference":
        ratios = {name: np.exp(tested[name]) for name in ("estimate", "lower", "upper")}
        return tested | ratios | {"se": ratios["estimate"] * tested["se"]}
    if isinstance(link, ProbabilityLink):
        return tested | {name: np.clip(tested[name], -1, 1) for name in ("lower", "upper")}
    return tested
