"""The printed summary of a local regression."""

from dataclasses import dataclass

import numpy as np

from gamformula.models.loess.model import LoessModel
from gamformula.report.document import Block, Paragraph, Report, footnotes
from gamformula.report.numbers import significant


@dataclass(frozen=True, repr=False, eq=False)
class LoessSummary(Report):
    """The summary of a local regression.

    Attributes
    ----------
    nobs, edf, scale, gcv, warnings
        As on the fit.
    residual_df : float
        What the residual sum of squares is divided by to give `scale`.
    interpolation_error : float or None
        The largest departure from the exact surface seen in checks, in standard errors. None if it is exact.
    """

    call: str
    nobs: int
    edf: float
    scale: float
    residual_df: float
    gcv: float
    interpolation_error: float | None
    settings: dict[str, str]
    missing: int
    warnings: tuple[str, ...]

    def blocks(self) -> list[Block]:
        figures = [
            f"Number of observations: {self.nobs}",
            f"Effective degrees of freedom (trace of the smoother matrix): {self.edf:.2f}",
            f"Residual standard error: {significant(np.sqrt(self.scale))} on {self.residual_df:.1f} degrees of freedom",
            f"GCV: {significant(self.gcv, 5)}",
        ]
        settings = ["Settings:", *(f"  {name + ':':<11}{value}" for name, value in self.settings.items())]
        return [
            *map(Paragraph, (["Call:", self.call], figures, settings)),
            *footnotes(self.missing, (), self.warnings),
        ]


def describe_settings(model: LoessModel) -> dict[str, str]:
    """Say how a model was fitted, a line for each setting."""
    given, surface = model.settings, model.smooth.surface
    neighbourhood = f"{surface.window.rank:,} rows"
    if model.span_chosen:
        neighbourhood += ", chosen by GCV"
    interpolated = f"interpolated (largest error found: {surface.error:.2f} standard errors)"
    settings = {
        "span": f"{given.span:.4g} ({neighbourhood})",
        "degree": str(given.degree),
        "kernel": given.kernel,
        "fitting": f"robust (iterations: {given.iterations})" if given.iterations else "least squares",
        "surface": "exact" if model.smooth.exact else interpolated,
    }
    if len(model.centre) > 1:
        settings["normalize"] = str(model.normalize)
    return settings
