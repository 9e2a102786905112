"""The printed summary of a smoothing spline."""

from dataclasses import dataclass

import numpy as np

from gamformula.report.document import Block, Paragraph, Report, footnotes
from gamformula.report.numbers import significant


@dataclass(frozen=True, repr=False, eq=False)
class SplineSummary(Report):
    """The summary of a smoothing spline.

    Attributes
    ----------
    formula, method, nobs, edf, lam, scale, score, warnings
        As on the fit.
    knots : int
        The number of distinct values of the predictor.
    residual_df : float
    """

    formula: str
    method: str
    given: str | None
    nobs: int
    knots: int
    edf: float
    residual_df: float
    lam: float
    scale: float
    score: float
    missing: int
    warnings: tuple[str, ...]

    def blocks(self) -> list[Block]:
        source = {"lam": "given", "df": "from df", None: f"chosen by {self.method}"}[self.given]
        figures = [
            f"Smoothing parameter: lambda = {significant(self.lam)} ({source})",
            f"Equivalent degrees of freedom: {self.edf:.3f}",
            f"Residual standard error: {significant(np.sqrt(self.scale))} on {self.residual_df:.1f} degrees of freedom",
            f"{self.method} = {significant(self.score, 5)}  n = {self.nobs}  knots = {self.knots}",
        ]
        call = Paragraph(["Call:", f"smooth_spline(formula = {self.formula})"])
        return [call, Paragraph(figures), *footnotes(self.missing, (), self.warnings)]
