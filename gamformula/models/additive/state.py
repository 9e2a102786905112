"""The state of a fitted gam, lm or glm, which the function behind each method of `Fit` takes."""

from dataclasses import dataclass, field
from functools import cached_property

from gamformula.errors import FormulaError, warn
from gamformula.inference.smoothness import band_covariance
from gamformula.matrix import Symmetric
from gamformula.models.additive.derived import Derived
from gamformula.models.additive.model import Model, Resumable, Training
from gamformula.threads import numerics


@dataclass(frozen=True, eq=False)
class FitState:
    """All that a `Fit` holds.

    Attributes
    ----------
    model : Model
    derived : Derived
        Reading one of these may cost a pass over the rows, so read it only where it is needed.
    training : Training or None
        None if the model was loaded, or fitted on Dask.
    resumable : Resumable or None
        None if the model was loaded.
    """

    model: Model
    derived: Derived
    training: Training | None
    resumable: Resumable | None
    _column_covariances: dict[bool, Symmetric] = field(default_factory=dict, init=False, repr=False)

    def covariance(self, unconditional: bool) -> Symmetric:
        """Return the internal coefficients' covariance, corrected for the choice of smoothness if asked."""
        posterior = self.model.posterior
        if unconditional and self._can_correct():
            assert self.derived.corrected_covariance is not None
            return posterior.robust(self.derived.corrected_covariance)
        return posterior.covariance

    def _can_correct(self) -> bool:
        """Tell whether there is a correction for the choice of smoothness, and complain if one is lacking."""
        posterior = self.model.posterior
        if self.derived.corrected_covariance is not None:
            return True
        if len(posterior.log_sp) and self.model.statistics.has_design_effect:
            raise FormulaError(
                "unconditional=True takes the uncertainty in smoothness from the likelihood, which does not hold with "
                'clusters, vcov="HAC" or `sampling_weights`. Leave it out.'
            )
        if len(posterior.log_sp):
            warn('unconditional=True needs a converged fit by method="REML" or "ML". No correction was made.')
        return False

    def column_covariance(self, unconditional: bool) -> Symmetric:
        """Return that in the layout's columns. It is kept, so that no prediction after the first pays for it."""
        is_corrected = bool(unconditional) and self._can_correct()
        if is_corrected not in self._column_covariances:
            with numerics():
                covariance = self.model.design.to_columns.congruent(self.covariance(is_corrected))
            self._column_covariances[is_corrected] = covariance
        return self._column_covariances[is_corrected]

    @cached_property
    def band_covariance(self) -> Symmetric:
        """The internal coefficients' covariance at the smoothness that the posterior expects."""
        return band_covariance(self.model.posterior, self.model.design)

    @cached_property
    def corrected_edf(self) -> float:
        """The degrees of freedom allowing for the choice of smoothness (Wood, Pya and Säfken 2016).

        They are tr(Vc XᵀWX) / φ for the corrected covariance Vc, but at most the reference df.
        """
        posterior, statistics = self.model.posterior, self.model.statistics
        corrected = self.derived.corrected_covariance
        if corrected is None or not statistics.scale > 0:
            return statistics.edf
        trace = posterior.information.product_trace(corrected) / posterior.scale
        return float(min(trace, posterior.reference_df.sum()))
