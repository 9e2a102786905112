"""The result of gam, lm and glm."""

import pandas as pd

from gamformula.errors import FormulaError
from gamformula.inference import tables
from gamformula.inference.concurvity import Concurvity
from gamformula.inference.nonlinearity import nonlinearity_table
from gamformula.linalg import numerics
from gamformula.models.diagnostics import Diagnostics
from gamformula.models.plotting import Plotting
from gamformula.models.survival import Survival
from gamformula.report.summary import Summary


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
        The minimised criterion: minus the log marginal likelihood for REML and ML, or GCV or UBRE.
    converged : bool
    warnings : tuple of str
        The warnings that the fit gave.
    """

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
        measures = Concurvity(self._model.design, self._gram, self._model.posterior.coefficients)
        return measures.full() if full else measures.pairwise()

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
