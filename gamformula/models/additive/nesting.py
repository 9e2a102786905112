"""Whether one model is a special case of another, when both are read as mixed models.

A model's linear predictors are offset + Xβ + Σ Zₜbₜ, with β free and each penalised term's bₜ ~ N(0, Sₜ⁻). The
smaller is nested if its offset + Xβ is always one of the larger's, each of its covariances ZₜSₜ⁻Zₜᵀ is one that
the larger can have, and the same goes for its family and errors. Both are checked on the rows with a random
vector, so it does not matter how the terms are spelled.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import scipy

from gamformula.design.columns import ByLevel
from gamformula.design.terms import Term
from gamformula.families import CoxPH, NegativeBinomial
from gamformula.families.cox import status_and_strata
from gamformula.fit.correlations import Correlation
from gamformula.linalg import Array
from gamformula.models.additive.model import Model, Training
from gamformula.models.additive.same_data import matching_orders
from gamformula.models.additive.state import FitState

_TOLERANCE = 1e-6  # what may be left of a vector, as a share of its length
# The structures in which independence is an ordinary value of the parameters, and not a limit.
_AROUND_INDEPENDENCE = ("AR(1)", "corAR1", "corARMA", "corCompSymm")


def is_nested(smaller: FitState, larger: FitState) -> bool:
    """Tell whether the `smaller` is a special case of the `larger`. Both must hold their rows."""
    assert smaller.training
    assert larger.training
    if not _family_within(smaller.model, larger.model):
        return False
    inner = _MixedModel(smaller, smaller.training, np.arange(len(smaller.training.index)))
    for order in matching_orders(smaller.training, larger.training):
        outer = _MixedModel(larger, larger.training, order)
        if all(within(inner, outer) for within in (_errors_within, _fixed_within, _random_within)):
            return True
    return False


def adds_variance(smaller: Model, larger: Model) -> bool:
    """Tell whether a nested model lies on the boundary of the `larger`, where some variance is zero."""
    return _variance_count(larger) > _variance_count(smaller) or _adds_overdispersion(smaller, larger)


def _variance_count(model: Model) -> int:
    """Count the penalty's parameters, other than correlations, for which zero is an ordinary value."""
    return int(model.design.penalty.components(model.posterior.log_sp).are_variances.sum())


@dataclass(frozen=True)
class _MixedModel:
    """A fit's model matrix X, in the internal coefficients, with its rows put in an `order` that two fits share."""

    state: FitState
    training: Training
    order: Array

    @property
    def model(self) -> Model:
        return self.state.model

    @property
    def offset(self) -> Array:
        return self.model.design.layout.offset(self.training.rows)[self.order]

    def times(self, coefficients: Array) -> Array:
        """Return Xβ, with a column for each linear predictor."""
        design, rows = self.model.design, self.training.rows
        columns = design.to_columns @ coefficients
        parts = [design.layout.products(rows.take(run), columns) for run in design.layout.runs(len(rows))]
        return np.vstack(parts)[self.order]

    def transpose_times(self, values: Array) -> Array:
        """Return Xᵀv."""
        design, rows = self.model.design, self.training.rows
        values = values[np.argsort(self.order)]
        total = np.zeros(design.layout.size)
        for run in design.layout.runs(len(rows)):
            matrices, _ = design.layout.matrices(rows.take(run))
            for matrix, column in zip(matrices, values[run].T, strict=True):
                total += matrix.rmatvec(column)
        return design.to_columns.transposed @ total

    def identified(self, values: Array) -> Array:
        """Remove from linear predictors what the likelihood ignores: in a Cox model, each stratum's mean."""
        if not isinstance(self.model.family, CoxPH):
            return values
        strata = status_and_strata(self.training.response)[1][self.order]
        return values - pd.DataFrame(values).groupby(strata).transform("mean").to_numpy()

    def beyond_fixed(self, values: Array) -> Array:
        """Return the residuals of linear predictors from least squares on the unpenalised columns."""
        design = self.model.design
        fixed = ~design.penalty.penalised
        gram = design.to_columns.transposed.congruent(self.state.derived.gram)
        factor = gram.factorise_among(fixed)
        for _ in range(2):  # the second round recovers the digits that the normal equations lose
            values = self.identified(values)
            values = values - self.times(factor.solve(fixed * self.transpose_times(values)))
        return self.identified(values)

    def covariance_times(self, block: list[Term], values: Array) -> Array:
        """Return ZS⁻Zᵀv for some terms, at one value of the penalty's parameters, scaled to unit length."""
        design = self.model.design
        kept = np.zeros(design.penalty.size, dtype=bool)
        for term in block:
            kept[design.internal(term)] = True
        covariance = design.penalty.at(np.ones(design.penalty.count)).prior_covariance(kept)
        product = self.times(covariance.postmultiply(self.transpose_times(values)))
        return product / np.linalg.norm(product)

    @cached_property
    def blocks(self) -> list[tuple[int, list[Term]]]:
        """The penalised terms, in groups that share smoothing parameters, each with its number of those."""
        design = self.model.design
        penalty = design.penalty
        if not penalty.penalised.any():
            return []
        moved = penalty.at(np.ones(penalty.count)).derivative_products(_probe(penalty.size)) != 0
        terms = [term for term in design.terms if penalty.penalised[design.internal(term)].any()]
        acts_on = np.array([moved[design.internal(term)].any(axis=0) for term in terms])
        _, groups = scipy.sparse.csgraph.connected_components(acts_on @ acts_on.T)
        blocks = []
        for group in np.unique(groups):
            members = np.flatnonzero(groups == group)
            blocks.append((int(acts_on[members].any(axis=0).sum()), [terms[at] for at in members]))
        return blocks


def _probe(*shape: int) -> Array:
    return np.random.default_rng(0).standard_normal(shape)


def _is_negligible(remainder: Array, whole: Array) -> bool:
    return bool(np.linalg.norm(remainder) <= _TOLERANCE * np.linalg.norm(whole))


def _family_within(smaller: Model, larger: Model) -> bool:
    ours, theirs = smaller.statistics, larger.statistics
    if smaller.family.link_names != larger.family.link_names:
        return False
    if _adds_overdispersion(smaller, larger):
        return ours.scale == 1
    same_scale = ours.scale_known == theirs.scale_known and (
        not ours.scale_known or ours.scale == theirs.scale
    )
    return same_scale and repr(smaller.family) == repr(larger.family)


def _adds_overdispersion(smaller: Model, larger: Model) -> bool:
    """Tell whether a Poisson model is set against a negative binomial one, whose 1 / θ is a variance."""
    estimates_theta = isinstance(larger.family, NegativeBinomial) and not larger.family.fixed
    return smaller.family.name == "poisson" and estimates_theta


def _errors_within(inner: _MixedModel, outer: _MixedModel) -> bool:
    ours, theirs = inner.training.errors, outer.training.errors
    if not isinstance(theirs, Correlation):
        return ours.independent
    if not isinstance(ours, Correlation):
        return theirs.estimated > 0 and theirs.title.startswith(_AROUND_INDEPENDENCE)
    if ours.title != theirs.title or ours.names != theirs.names or ours.estimated > theirs.estimated:
        return False
    if theirs.estimated:
        theirs = theirs.given(np.array(list(ours.parameters.values())), fixed=True)
    # With the same parameters, only the same times and groups give the same vᵀC⁻¹v.
    probe = _probe(len(inner.order))
    ours_whitened = ours.standardised(probe).values
    theirs_whitened = theirs.standardised(probe[np.argsort(outer.order)]).values
    return bool(np.isclose(ours_whitened @ ours_whitened, theirs_whitened @ theirs_whitened, rtol=1e-9))


def _fixed_within(inner: _MixedModel, outer: _MixedModel) -> bool:
    """Check that the larger's unpenalised columns span the smaller's, and any difference of the offsets."""
    penalty = inner.model.design.penalty
    # In units of their standard errors, all the columns count alike.
    sizes = np.sqrt(np.abs(inner.model.posterior.information.diagonal()))
    combination = inner.times(np.where(penalty.penalised, 0, _probe(penalty.size) / sizes))
    return all(
        _is_negligible(outer.beyond_fixed(values), values)
        for values in (combination, inner.offset - outer.offset)
    )


def _random_within(inner: _MixedModel, outer: _MixedModel) -> bool:
    """Check that each of the smaller's penalised terms is in the larger too, or is part of a bar term there."""
    probe = _probe(*inner.offset.shape)
    theirs = [(count, outer.covariance_times(block, probe)) for count, block in outer.blocks]
    for count, block in inner.blocks:
        if _is_part_of_bar_term(block[0], inner, outer):
            continue
        ours = inner.covariance_times(block, probe)
        if not any(count == number and _is_negligible(ours - other, ours) for number, other in theirs):
            return False
    return True


def _is_part_of_bar_term(term: Term, inner: _MixedModel, outer: _MixedModel) -> bool:
    """Tell whether a bar term has the groups of one in the larger model, and some of its coefficients."""
    ours = inner.model.design.by_level.get(term)
    if ours is None:
        return False
    for other, theirs in outer.model.design.by_level.items():
        if set(ours.levels) == set(theirs.levels) and set(ours.columns) <= set(theirs.columns):
            values = pd.DataFrame(_probe(len(ours.levels), len(ours.columns)), ours.levels, ours.columns)
            effects = _bar_effects(inner, term, ours, values)
            if _is_negligible(effects - _bar_effects(outer, other, theirs, values), effects):
                return True
    return False


def _bar_effects(mixed: _MixedModel, term: Term, table: ByLevel, values: pd.DataFrame) -> Array:
    """Return what a bar term adds to the rows if its levels have some public coefficients, and any others are zero."""
    design = mixed.model.design
    public = values.reindex(index=table.levels, columns=table.columns, fill_value=0.0).to_numpy()
    coefficients = np.zeros(design.penalty.size)
    coefficients[design.internal(term)] = np.linalg.solve(table.to_public, public.T).T.ravel()
    return mixed.times(coefficients)
