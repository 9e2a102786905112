"""What a fit derives from its rows only when asked, and a loaded model has stored instead."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from gamformula.fit.hessian import true_hessian
from gamformula.inference.averaging import Margins, measure_margins
from gamformula.inference.functions import parametric_ranges
from gamformula.inference.means.parameter_moves import ParameterMoves, outputs_depend_on_parameters
from gamformula.inference.posterior import corrected_covariance
from gamformula.inference.satterthwaite import Satterthwaite
from gamformula.inference.variance import likelihood_uncertainty
from gamformula.linalg import Array
from gamformula.matrix import Symmetric
from gamformula.models.additive.model import Model, Resumable
from gamformula.threads import numerics


class Derived(Protocol):
    """The quantities that each cost another pass over the rows, and that most uses of a fit never need."""

    @property
    def corrected_covariance(self) -> Symmetric | None:
        """The internal coefficients' covariance allowing for the choice of smoothness, under REML or ML."""

    @property
    def component_errors(self) -> tuple[float, Array] | None:
        """The marginal likelihood's scale, and the standard errors of the log variance components."""

    @property
    def satterthwaite(self) -> Satterthwaite | None:
        """What gives the tests of a Gaussian model with bar terms their degrees of freedom, under REML or ML."""

    @property
    def parameter_moves(self) -> ParameterMoves | None:
        """How the family's parameters vary, if its outputs depend on them, under REML or ML."""

    @property
    def gram(self) -> Symmetric:
        """XᵀX in the layout's columns."""

    @property
    def ranges(self) -> dict[str, Array]:
        """The ranges of the numeric parametric variables. A smooth keeps its own."""

    @property
    def margins(self) -> Margins:
        """The means that average an interaction over some of its variables."""


@dataclass(frozen=True)
class Stored:
    """The `Derived` quantities as plain data."""

    corrected_covariance: Symmetric | None
    component_errors: tuple[float, Array] | None
    satterthwaite: Satterthwaite | None
    parameter_moves: ParameterMoves | None
    gram: Symmetric
    ranges: dict[str, Array]
    margins: Margins

    @classmethod
    def of(cls, derived: Derived) -> "Stored":
        """Compute whatever has not been computed yet."""
        return cls(
            derived.corrected_covariance,
            derived.component_errors,
            derived.satterthwaite,
            derived.parameter_moves,
            derived.gram,
            derived.ranges,
            derived.margins,
        )


class OnDemand:
    """Computes each `Derived` quantity from the rows when it is first read, and keeps it."""

    def __init__(self, model: Model, resumable: Resumable) -> None:
        self._model = model
        self._resumable = resumable

    @cached_property
    @numerics()
    def corrected_covariance(self) -> Symmetric | None:
        if self._hessian is None:
            return None
        model, best = self._model, self._resumable.iterate
        solution = best.surrogate.solve(best.x)
        return corrected_covariance(
            model.posterior, model.design, model.family, solution.dbeta_drho, self._hessian
        )

    @cached_property
    @numerics()
    def component_errors(self) -> tuple[float, Array] | None:
        if self._hessian is None:
            return None
        return likelihood_uncertainty(self._resumable.iterate, self._hessian)

    @cached_property
    @numerics()
    def satterthwaite(self) -> Satterthwaite | None:
        model, resumable = self._model, self._resumable
        if not (model.family.linear and model.design.by_level) or self._hessian is None:
            return None
        return Satterthwaite.of(
            model.design, model.posterior, resumable.problem(model), resumable.iterate, self._hessian
        )

    @cached_property
    @numerics()
    def parameter_moves(self) -> ParameterMoves | None:
        model, best = self._model, self._resumable.iterate
        if not (outputs_depend_on_parameters(model.family) and self._has_likelihood):
            return None
        own = slice(len(best.log_sp), len(best.log_sp) + len(model.family.parameters))
        return ParameterMoves.of(best.surrogate.solve(best.x).dbeta_drho[:, own], self._curvature[own, own])

    @cached_property
    @numerics()
    def gram(self) -> Symmetric:
        return self._resumable.problem(self._model).unweighted_gram()

    @cached_property
    def ranges(self) -> dict[str, Array]:
        return parametric_ranges(self._model.design.layout, self._resumable.data)

    @cached_property
    @numerics()
    def margins(self) -> Margins:
        return measure_margins(self._model.design.layout, self._resumable.data)

    @property
    def _has_likelihood(self) -> bool:
        return self._model.statistics.method in ("REML", "ML") and np.isfinite(self._resumable.iterate.value)

    @property
    def _hessian(self) -> Array | None:
        """The `_curvature`, if it tells how uncertain some smoothing parameters are."""
        # Under a design effect the likelihood is not the data's, nor is the fit at its optimum.
        is_telling = self._has_likelihood and not self._model.statistics.has_design_effect
        return self._curvature if is_telling and len(self._resumable.iterate.log_sp) else None

    @cached_property
    @numerics()
    def _curvature(self) -> Array:
        """The marginal likelihood's Hessian in the log smoothing parameters and the problem's own."""
        best = self._resumable.iterate
        return true_hessian(self._resumable.problem(self._model), best.surrogate, best.x)
