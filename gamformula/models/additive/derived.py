"""What a fit derives from its rows only when asked, and a loaded model has stored instead."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from gamformula.fit.hessian import true_hessian
from gamformula.inference.averaging import Margins, measure_margins
from gamformula.inference.functions import parametric_ranges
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
    def gram(self) -> Symmetric:
        return self._resumable.problem(self._model).unweighted_gram()

    @cached_property
    def ranges(self) -> dict[str, Array]:
        return parametric_ranges(self._model.design.layout, self._resumable.data)

    @cached_property
    @numerics()
    def margins(self) -> Margins:
        return measure_margins(self._model.design.layout, self._resumable.data)

    @cached_property
    @numerics()
    def _hessian(self) -> Array | None:
        """The marginal likelihood's Hessian in the log smoothing parameters and the problem's own."""
        model, best = self._model, self._resumable.iterate
        has_likelihood = model.statistics.method in ("REML", "ML") and np.isfinite(best.value)
        # Under a design effect the likelihood is not the data's, nor is the fit at its optimum.
        if not (has_likelihood and len(best.log_sp)) or model.statistics.has_design_effect:
            return None
        return true_hessian(self._resumable.problem(model), best.surrogate, best.x)
