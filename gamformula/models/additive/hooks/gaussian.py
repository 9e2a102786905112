"""R reports a Gaussian log-likelihood at the maximum likelihood scale, however the model was fitted."""

from gamformula.inference.statistics import RowSums
from gamformula.models.additive.hooks.base import FamilyHooks
from gamformula.models.additive.stages import FitOptions


class GaussianHooks(FamilyHooks):
    """The Gaussian family's hooks."""

    def likelihood_scale(self, options: FitOptions, sums: RowSums, rows: int) -> float:
        return options.scale or sums.loss / rows
