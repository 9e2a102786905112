"""The result of gam, lm and glm."""

from typing import Any

import pandas as pd

from gamformula.errors import DataError, FormulaError, choose
from gamformula.families import Family
from gamformula.fit.whitening import whiten
from gamformula.inference import tables
from gamformula.inference.concurvity import MEASURES, Concurvity
from gamformula.inference.nonlinearity import nonlinearity_table
from gamformula.models.additive.derived import Derived, Stored
from gamformula.models.additive.diagnostics import Diagnostics
from gamformula.models.additive.model import Model, Resumable, Training
from gamformula.models.additive.plotting import Plotting
from gamformula.models.additive.survival import Survival
from gamformula.report.summary import Summary
from gamformula.threads import numerics

_MOST_CONCURVITY_LEVELS = 5000  # beyond this, the dense algebra takes minutes and then all memory


class Fit(Plotting, Diagnostics, Survival):
    """A model fitted by `gam`, `lm` or `glm`.

    Attributes
    ----------
    formula : str
    family : Family
    nobs : int
        The number of rows used.
    edf : float
        The total effective degrees of freedom.
    scale : float
        The scale (dispersion) parameter: the residual variance of a Gaussian model.
    deviance : float
    loglik : float
        NaN for a quasi family.
    score : float
        The minimised criterion: minus the log marginal likelihood for REML and ML, or GCV, UBRE or NCV.
    converged : bool
    warnings : tuple of str
        The warnings that the fit gave.
    """

    def __init__(
        self,
        model: Model,
        derived: Derived,
        training: Training | None = None,
        resumable: Resumable | None = None,
    ) -> None:
        super().__init__(model, training)
        self._derived = derived
        self._resumable = resumable
        stats = model.statistics
        self.formula: str = model.formula
        self.family: Family = model.family
        self.nobs: int = stats.nobs
        self.edf: float = stats.edf
        self.scale: float = stats.scale
        self.deviance: float = stats.deviance
        self.loglik: float = stats.loglik
        self.score: float = stats.score
        self.converged: bool = stats.converged
        self.warnings: tuple[str, ...] = model.warnings

    def _parts_to_save(self) -> dict[str, Any]:
        return {"model": self._model, "derived": Stored.of(self._derived)}

    def __repr__(self) -> str:
        formula = self.formula.replace("\n", ", ")
        family = f"{self.family.name}({self.family.link.name})"
        return f"<gamformula.{self._model.kind} {formula} | {family}, n = {self.nobs}, edf = {self.edf:.2f}>"

    @property
    def rho(self) -> float:
        """The correlation between successive errors, given or estimated; zero for independent errors."""
        return self._model.rho

    @property
    def _likelihood_df(self) -> float:
        # The corrected covariance, like the plain one, takes no account of shape constraints.
        constrained = (
            0.0 if self._derived.corrected_covariance is None else self._model.posterior.constrained_df.sum()
        )
        return super()._likelihood_df + self._model.rho_estimated - float(constrained)

    @numerics()
    def standardised_residuals(self) -> pd.Series:
        """Return the Pearson residuals with any AR(1) correlation removed: mgcv's ``std.rsd``.

        Returns
        -------
        Series
            If the model is right they are nearly independent, with variance `scale`.
        """
        residuals, correlations = self.residuals("pearson"), self._training.correlations
        if correlations is None:
            return residuals
        values = whiten(residuals.to_numpy(copy=True)[:, None], correlations)
        return pd.Series(values[:, 0], residuals.index, name=residuals.name)

    @numerics()
    def summary(self) -> Summary:
        """Summarise the fit as R does.

        Returns
        -------
        Summary
            Prints as R's summary, and holds its tables as DataFrames.
        """
        model = self._model
        inputs = (model.posterior, model.design, model.statistics.test_df)
        return Summary(
            model.kind,
            model.formula,
            self.family.title,
            self.family.link_names,
            tables.parametric_table(*inputs),
            tables.term_table(*inputs),
            tables.smooth_table(*inputs),
            model.statistics,
            model.remarks,
            model.warnings,
        )

    @numerics()
    def concurvity(self, full: bool = True) -> pd.DataFrame | dict[str, pd.DataFrame]:
        """Measure, from 0 to 1, how far each term could be replaced by others.

        Parameters
        ----------
        full : bool, default True
            Compare each term with all others together, rather than with each in turn.

        Returns
        -------
        DataFrame or dict of DataFrame
            Rows ``para`` (the parametric terms) and each smooth; columns `worst`, `observed` and
            `estimate`. With ``full=False``, a square table for each of those three, in which a column's
            term is explained by a row's.
        """
        if not self._model.design.smooths:
            raise FormulaError("concurvity is measured between smooths, and this model has none")
        layout = self._model.design.layout
        if layout.tail is not None and (size := layout.size - layout.head) > _MOST_CONCURVITY_LEVELS:
            raise DataError(
                f"concurvity is limited to random effects of {_MOST_CONCURVITY_LEVELS:,} coefficients, and "
                f"{layout.sources[layout.tail].labels[0]} has {size:,}. Measure it in a fit without that term, "
                "or to the rows of fewer groups."
            )
        measures = Concurvity(self._model.design, self._derived.gram, self._model.posterior.coefficients)
        return measures.full() if full else measures.pairwise()

    def plot_concurvity(self, measure: str = "worst", *, ax: Any = None) -> Any:
        """Draw one of the tables of ``concurvity(full=False)`` as a heat map.

        Parameters
        ----------
        measure : {"worst", "observed", "estimate"}
        ax : matplotlib Axes, optional

        Returns
        -------
        matplotlib Figure
        """
        from gamformula.report.plots.concurvity import draw_concurvity

        measure = choose("measure", measure, MEASURES)
        return draw_concurvity(self.concurvity(full=False)[measure], measure, ax)

    @numerics()
    def nonlinearity(self) -> pd.DataFrame:
        """Test whether each smooth is more than a straight line (or, of several covariates, a plane).

        Returns
        -------
        DataFrame
            A row per smooth, other than random effects: the `edf` beyond the line, the `statistic`
            (F or chi-squared, as in the summary) and its `p_value`.
        """
        model = self._model
        return nonlinearity_table(model.posterior, model.design, model.statistics.test_df)
