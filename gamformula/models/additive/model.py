"""What a fit of gam, lm or glm leaves: the model, its rows, and the way back to the data."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from gamformula.data.base import Data
from gamformula.data.local import arranged_for
from gamformula.design.shards import ModelShards
from gamformula.design.terms import Design
from gamformula.families import Family, Response
from gamformula.fit.error_structure import ErrorStructure
from gamformula.fit.factory import make_problem
from gamformula.fit.iterate import Iterate
from gamformula.fit.problem import Problem
from gamformula.fit.processes import Process
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import NO_EXPOSURE, VANISHED, Rows
from gamformula.formula.syntax import Node
from gamformula.inference.misfit.patterns import Suspects
from gamformula.inference.misfit.sample import Ordering
from gamformula.inference.posterior import Posterior
from gamformula.inference.predict import linear_predictors
from gamformula.inference.statistics import Statistics, residuals
from gamformula.linalg import Array
from gamformula.models.additive.stages import ErrorForm


@dataclass(frozen=True)
class Model:
    """A fitted model as plain data, with no training rows.

    Several formulas are joined by newlines. `correlation` holds the parameters of any `ErrorStructure`, of
    which `correlation_df` were estimated, and `correlation_structure` is its title. For other rows there
    are its `process` and `error_form`. `separated` says that the best coefficients are infinite. The `response` has
    `response_levels` if it was read as a factor.
    """

    kind: str
    formula: str
    family: Family
    recipe: Recipe
    design: Design
    posterior: Posterior
    statistics: Statistics
    remarks: tuple[str, ...]
    warnings: tuple[str, ...]
    correlation: dict[str, float]
    correlation_structure: str
    correlation_df: int
    process: Process | None
    error_form: ErrorForm
    separated: bool
    response: Node
    response_levels: tuple[str, ...]

    @cached_property
    def column_coefficients(self) -> Array:
        """The coefficients of the layout's columns."""
        return self.design.to_columns @ self.posterior.coefficients

    def eta(self, rows: Rows, terms: Collection[str] | None = None) -> Array:
        """Return the linear predictors of some rows, with their offsets: by default, those of all the terms."""
        layout = self.design.layout
        return linear_predictors(layout, rows, self.column_coefficients, None, terms)[0] + layout.offset(
            rows, terms
        )

    @cached_property
    def vanishes_unexposed(self) -> bool:
        """Whether the mean falls to zero with the exposure, when the log of that is an offset."""
        family = self.family
        if family.index_key or family.categorical:
            return False
        return bool(0 <= family.responses(NO_EXPOSURE * np.eye(1, family.predictors))[0, 0] < VANISHED)

    @property
    def edf(self) -> float:
        """The effective degrees of freedom, with those of the family's parameters that mgcv counts."""
        return self.statistics.edf + self.family.parameters_in_edf * self.family.parameter_count

    @property
    def has_free_scale(self) -> bool:
        """Whether the scale was estimated, other than as one of the family's own parameters."""
        return not (self.statistics.scale_known or self.family.dispersion)


@dataclass(frozen=True)
class Diagnosis:
    """What a fit found when it checked itself.

    Attributes
    ----------
    warnings : tuple of str
    hints : tuple of str
        Faults that are small, or that come of the user's own choice, which only `check` reports.
    suspects : Suspects, optional
    serial : Ordering, optional
        That along which the residuals are correlated.
    undersized : frozenset of int
        The layout's sources whose bases miss a curve, however slight.
    """

    warnings: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()
    suspects: Suspects | None = None
    serial: Ordering | None = None
    undersized: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Training:
    """The rows of a fit, if they are in this process, with their linear predictors of shape (n, K)."""

    rows: Rows
    response: Response
    index: pd.Index
    eta: Array
    errors: ErrorStructure
    diagnosis: Diagnosis = field(default_factory=Diagnosis)

    def independent_response(self, family: Family) -> Response:
        """Return the response, with any correlation taken out of its residuals."""
        response, eta = self.response, self.eta
        if self.errors.independent:
            return response
        whitened = self.errors.standardised(residuals(family, response, eta, "pearson")).values
        deviations = np.sqrt(family.response_variance(eta, response.weights))
        return replace(response, y=family.mean(eta) + whitened * deviations)


@dataclass(frozen=True)
class Resumable:
    """What it takes to go back to the data: the rows, wherever they are, and the search's last state."""

    data: Data
    iterate: Iterate
    errors: ErrorStructure
    shard_rows: int

    def problem(self, model: Model) -> Problem:
        """Set the problem up again, at the fitted parameters.

        A fit does not keep its model matrix, which dwarfs the data.
        """
        data = arranged_for(self.errors, self.data)
        shards = ModelShards(
            data, model.design.layout, keep=not model.family.linear, shard_rows=self.shard_rows
        )
        totals = self.iterate.surrogate.criterion.totals
        problem = make_problem(shards, model.family, model.design.to_columns, totals, self.errors)
        return problem.relinearised(model.posterior.coefficients)
