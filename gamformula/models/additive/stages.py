"""What the stages of a fit hand to each other: `prepare`, then `optimise`, then `conclude`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import pandas as pd

from gamformula.bases.held import HeldPenalty
from gamformula.data.base import Data
from gamformula.design.columns import Moments
from gamformula.design.layout import Layout
from gamformula.design.spec import SmoothSpec
from gamformula.design.terms import Design
from gamformula.families import Family
from gamformula.fit.error_structure import INDEPENDENT, ErrorStructure
from gamformula.fit.iterate import Iterate
from gamformula.fit.ncv import Neighbourhoods
from gamformula.fit.pilot import Pilot
from gamformula.fit.problem import Problem
from gamformula.fit.quadratic import Quadratic
from gamformula.fit.shards import Shards
from gamformula.fit.totals import Totals
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import Rows
from gamformula.formula.spacing import Step
from gamformula.formula.syntax import Node
from gamformula.formula.terms import Formula
from gamformula.formula.values import Column
from gamformula.inference.robust.estimator import Estimator, has_design_effect
from gamformula.linalg import Array

Found = TypeVar("Found")


@dataclass(frozen=True)
class ErrorForm:
    """How a row is placed among correlated errors.

    Attributes
    ----------
    covariates, groups : tuple of Node
        As in `CorrelationSpec`.
    are_times : tuple of bool
        Whether each covariate held dates or durations.
    step : Step
        That of a series in whole steps.
    starts : str or bool
        The column that `ar_start` named; True if it was an array; else False.
    """

    covariates: tuple[Node, ...] = ()
    are_times: tuple[bool, ...] = ()
    groups: tuple[Node, ...] = ()
    step: Step = Step()  # noqa: RUF009 (it is a tuple)
    starts: str | bool = False


@dataclass(frozen=True)
class FitOptions:
    """The choices that `gam` passes on. `scale` is None if it is to be estimated, and `start` gives an earlier fit."""

    kind: str
    method: str = "REML"
    scale: float | None = None
    gamma: float = 1.0
    select: bool = False
    sp: Any = None
    errors: ErrorStructure = INDEPENDENT
    neighbourhoods: Neighbourhoods | None = None
    robust: Estimator | None = None
    start: Callable[[Layout], Pilot] | None = None
    min_sp: Any = None
    error_form: ErrorForm = ErrorForm()

    @property
    def allows_for_design(self) -> bool:
        """Whether smoothness is chosen under design effects. Neighbourhoods or correlated errors take their place."""
        if not self.robust or self.neighbourhoods or not self.errors.independent:
            return False
        return has_design_effect(self.robust.name, self.robust.sampling_weights)


class FirstPass(NamedTuple):
    """The problem in the layout's columns, its working model at the pilot or else at the start, and the moments."""

    raw: Problem
    start: Quadratic
    moments: dict[int, Moments]
    pilot: Pilot | None


class Builder(Protocol):
    """Gives the engine those parts of a model that hardly depend on its response."""

    def shards(self, prepared: "Prepared", options: FitOptions) -> Shards:
        """Return the model matrix."""

    def design(
        self, prepared: "Prepared", options: FitOptions, first: FirstPass, held: Mapping[str, HeldPenalty]
    ) -> tuple[Design, list[str]]:
        """Constrain the terms, scale their penalties and drop what is aliased. Also return any warnings."""

    def once(self, prepared: "Prepared", find: Callable[["Prepared"], Found]) -> Found:
        """Return what a function makes without the response. Fits to the same columns may get the same object."""


@dataclass(frozen=True)
class Prepared:
    """A model that is ready to fit.

    Attributes
    ----------
    formulas : list of Formula
        As they were given: one for each linear predictor, and any that are shared.
    family : Family
        Adapted to the response.
    data : Data
    sample : Rows
        All the rows if they are in this process; otherwise some that show every level.
    outcome : Numeric or Factor
        The sample's response, as the formula evaluates it.
    index : pandas.Index
        The labels of the sample's rows.
    used : ndarray of bool
        Which rows of its table those are.
    specs : dict
        The smooths, by their place among the layout's sources.
    parametric_sp : dict
        The smoothing parameters of `paraPen`, by name: each one's given value, or NaN.
    notes, remarks : list of str
        Warnings, and choices that the summary should show.
    relearned : callable
        Prepares the same rows again, given a change to make to each smooth.
    with_response : callable
        Prepares the same rows and bases for other values of a named column on the left side, which must have
        the same gaps. It gives None if anything else would change.
    """

    formulas: list[Formula]
    family: Family
    recipe: Recipe
    data: Data
    sample: Rows
    outcome: Column
    index: pd.Index
    used: Array
    missing: int
    totals: Totals
    layout: Layout
    specs: dict[int, SmoothSpec]
    parametric_sp: dict[str, float]
    notes: list[str]
    remarks: list[str]
    relearned: Callable[[Callable[[SmoothSpec], SmoothSpec]], "Prepared"]
    with_response: Callable[[str, Column], "Prepared | None"]
    builder: Builder


@dataclass(frozen=True)
class Optimum:
    """Where a search ended.

    Attributes
    ----------
    problem : Problem
        With its estimated parameters.
    notes : list of str
        Warnings, such as of aliasing.
    separated : bool
        Whether a family's hooks found that the best coefficients are infinite.
    """

    design: Design
    problem: Problem
    best: Iterate
    notes: list[str]
    separated: bool = False

    @property
    def coefficients(self) -> Array:
        return self.best.coefficients

    @property
    def score(self) -> float:
        """The minimised criterion, as R reports it."""
        criterion, value = self.best.surrogate.criterion, self.best.value
        if criterion.name == "REML":  # it integrates over the coefficients, so their units matter
            value = value - self.design.log_volume
        return float(criterion.score(value))
