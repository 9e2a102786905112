"""The covariance that each bar term estimates, and its levels' own coefficients."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gamformula.design.columns import ByLevel
from gamformula.design.terms import Design, Term
from gamformula.fit.covariance_penalty import FLOOR, RELATIVE_FLOOR
from gamformula.inference.posterior import Posterior
from gamformula.linalg import Array

# A variance, over that of the error in a level's own estimate. Rounding sets in sooner in a singular covariance.
_VAST, _VAST_IF_SINGULAR = 1e10, 1e9


@dataclass(frozen=True)
class GroupCovariance:
    """The estimated covariance of one level's public coefficients.

    Attributes
    ----------
    label : str
    by_level : ByLevel
    root : ndarray, shape (coefficients, rank)
        It times its transpose is the covariance.
    is_vast : bool
        Whether it so dwarfs the errors' variance that the search cannot follow it.
    """

    label: str
    by_level: ByLevel
    root: Array
    is_vast: bool

    @property
    def rank(self) -> int:
        return self.root.shape[1]

    @property
    def is_singular(self) -> bool:
        return self.rank < len(self.root)

    @property
    def deviations(self) -> Array:
        return np.linalg.norm(self.root, axis=1)

    @property
    def correlations(self) -> Array:
        """The correlation matrix, with NaN where a variance is zero."""
        deviations = np.where(self.deviations > 0, self.deviations, np.nan)
        return (self.root @ self.root.T / np.outer(deviations, deviations)).clip(-1, 1)

    def table(self) -> pd.DataFrame:
        names = list(self.by_level.columns)
        return pd.DataFrame(self.root @ self.root.T, names, names)


def group_covariances(design: Design, posterior: Posterior, scale: float) -> list[GroupCovariance]:
    """Return each bar term's covariance, which is `scale` times the inverse of one level's penalty."""
    return [_group_covariance(design, posterior, term, scale) for term in design.by_level]


def _group_covariance(design: Design, posterior: Posterior, term: Term, scale: float) -> GroupCovariance:
    by_level, own = design.by_level[term], design.internal(term)
    order, size = len(by_level.columns), len(posterior.coefficients)
    kept = np.zeros(size, dtype=bool)
    kept[own] = True
    first_rows = posterior.total_penalty.prior_covariance(kept).postmultiply(np.eye(order, size, own.start))
    variances, axes = np.linalg.eigh(first_rows[:, own][:, :order])

    # The search ends near a boundary and not on it: at the penalty's floor, or where the data cannot tell.
    information = np.abs(posterior.information.diagonal()[own]).mean()
    part = design.own_penalty(term.label)
    floor = part.penalty.least_variance if part else FLOOR / information
    positive = variances > 2 * (floor + RELATIVE_FLOOR * variances.sum())
    root = by_level.to_public @ axes[:, positive] * np.sqrt(scale * variances[positive])
    limit = _VAST if positive.all() else _VAST_IF_SINGULAR
    return GroupCovariance(term.label, by_level, root, bool(variances.max() * information > limit))


def level_table(design: Design, posterior: Posterior, term: Term) -> pd.DataFrame:
    """Tabulate each level's public coefficients and their standard errors."""
    by_level, own = design.by_level[term], design.internal(term)
    order, to_public = len(by_level.columns), by_level.to_public
    places = np.arange(own.start, own.stop).reshape(-1, order)
    rows, columns = np.repeat(places, order, axis=1), np.tile(places, order)
    blocks = posterior.covariance.at(rows.ravel(), columns.ravel()).reshape(-1, order, order)
    variances = np.einsum("ia,lab,ib->li", to_public, blocks, to_public)
    estimates = posterior.coefficients[places] @ to_public.T
    return pd.DataFrame(
        np.hstack([estimates, np.sqrt(np.maximum(variances, 0))]),
        pd.Index(by_level.levels, name=by_level.name),
        pd.MultiIndex.from_product([["estimate", "se"], by_level.columns]),
    )
