"""A fitted ridge, lasso or elastic net as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gamformula.families import Family, Response
from gamformula.formula.coding import INTERCEPT, CodedTerm
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import Rows
from gamformula.linalg import Array
from gamformula.models.elastic_net.numerics.validation import Validation


@dataclass(frozen=True)
class NetModel:
    """A fitted path as plain data, with no training rows.

    Attributes
    ----------
    penalised : ndarray of bool
        Which coefficients the penalty applies to.
    lams, deviance : ndarray, shape (steps,)
    coefficients : ndarray, shape (steps, columns)
    validation : Validation, optional
    """

    formula: str
    family: Family
    recipe: Recipe
    terms: tuple[CodedTerm, ...]
    alpha: float
    standardize: bool
    objective: str
    penalised: Array
    lams: Array
    coefficients: Array
    deviance: Array
    null_deviance: float
    validation: Validation | None
    nobs: int
    missing: int
    converged: bool
    remarks: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def kind(self) -> str:
        return {0.0: "ridge", 1.0: "lasso"}.get(self.alpha, "elastic_net")

    @property
    def names(self) -> list[str]:
        return column_names(self.terms)

    @property
    def nonzero(self) -> Array:
        """At each step, how many coefficients other than the intercept are not zero."""
        slopes = self.coefficients[:, int(self.terms[0].label == INTERCEPT) :]
        return (np.abs(slopes) > 0).sum(axis=1)


@dataclass(frozen=True)
class NetTraining:
    """The rows of a fit, and the fold of each if it was cross-validated."""

    rows: Rows
    response: Response
    index: pd.Index
    folds: Array | None


def column_names(terms: Sequence[CodedTerm]) -> list[str]:
    """List the names of the coefficients."""
    return [name for term in terms for name in term.names]
