"""`plot` for gam, lm and glm, and the tables that it draws."""

from collections.abc import Iterable
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gamformula.errors import FormulaError, warn
from gamformula.inference.effects import Estimator
from gamformula.inference.panels import Panel, term_panels, with_residuals
from gamformula.models.additive.effects import Effects
from gamformula.threads import numerics

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_TERMS = 36


class Plotting(Effects):
    """The part of `Fit` that draws."""

    @numerics()
    def plot(
        self,
        terms: str | Iterable[str] | None = None,
        *,
        scale: str = "link",
        residuals: bool = False,
        rug: bool = True,
        level: float = 0.95,
        simultaneous: bool = False,
        with_mean: bool = True,
        unconditional: bool = False,
        too_far: float = 0.1,
        ax: Any = None,
    ) -> "Figure":
        """Draw each term in a panel, with its confidence band. This needs matplotlib.

        Parameters
        ----------
        terms : str or list of str, optional
            The terms to draw, named as for `effect`; by default, all.
        scale, level, simultaneous, with_mean, unconditional
            As for `effect`.
        residuals : bool, default False
            Add partial residuals: the term plus the working residual, for at most 5,000 rows.
        rug : bool, default True
            Mark where the data lies, if the model holds its rows.
        too_far : float, default 0.1
            Leave a surface blank further than this from the data, with the panel as the unit square.
            Zero shows it all.
        ax : Axes or sequence of Axes, optional
            Where to draw, with at least one for each panel.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from gamformula.report.plots.canvas import sample_rows
        from gamformula.report.plots.terms import draw_terms

        estimator = self._estimator(level, simultaneous, unconditional, with_mean, scale)
        panels = self._panels(estimator, terms, too_far)
        if residuals:
            panels = self._with_residuals(estimator, panels, sample_rows(self.nobs))
        return draw_terms(panels, self._response_names() if estimator.links else None, rug, ax)

    @numerics()
    def plot_data(
        self,
        terms: str | Iterable[str] | None = None,
        *,
        scale: str = "link",
        level: float = 0.95,
        simultaneous: bool = False,
        with_mean: bool = True,
        unconditional: bool = False,
        too_far: float = 0.1,
    ) -> dict[str, pd.DataFrame]:
        """Return the table behind each panel of `plot`. This does not need matplotlib.

        Parameters
        ----------
        terms, scale, level, simultaneous, with_mean, unconditional, too_far
            As for `plot`.

        Returns
        -------
        dict of DataFrame
            By panel, with the columns of `effect`. The blank part of a surface is NaN. A random effect is
            sorted, and has its normal `quantile` too.
        """
        estimator = self._estimator(level, simultaneous, unconditional, with_mean, scale)
        return {panel.name: panel.table for panel in self._panels(estimator, terms, too_far)}

    def _panels(self, estimator: Estimator, terms: Any, too_far: float) -> list[Panel]:
        if not (isinstance(too_far, Real) and too_far >= 0):
            raise FormulaError(f"too_far must be a share of the panel, such as 0.1, or 0, not {too_far!r}")
        if terms is not None:
            names = terms if pd.api.types.is_list_like(terms) else [terms]
            functions = [self._function(self._labels(name)) for name in names]
        else:
            functions, groups = [], self._term_groups()
            if len(groups) > _MOST_TERMS:
                warn(f"only the first {_MOST_TERMS} of {len(groups):,} terms are shown. Choose with `terms`.")
            for labels in groups[:_MOST_TERMS]:
                try:
                    functions.append(self._function(labels))
                except FormulaError as problem:
                    warn(f"{labels[0]} is not shown: {problem}")
        if not functions:
            raise FormulaError("there is no term to plot, other than an intercept")
        rows = self._rows.rows if self._rows else None
        return [panel for function in functions for panel in term_panels(estimator, function, rows, too_far)]

    def _with_residuals(self, estimator: Estimator, panels: list[Panel], chosen: Any) -> list[Panel]:
        training = self._training
        if not self.family.row_sum:
            raise FormulaError(f"the {self.family.name} family has no working residuals to add to a term")
        _, score, information = self.family.derivatives(
            training.response.take(chosen), training.eta[chosen], True
        )
        weights = information.diagonal(axis1=1, axis2=2)
        working, rows = np.where(weights > 0, score / weights, np.nan), training.rows.take(chosen)
        return [with_residuals(estimator, panel, rows, working) for panel in panels]

    def _response_names(self) -> list[str]:
        response = self.formula.partition("~")[0].strip()
        return [f"{name.capitalize()} of {response}" for name in self.family.outputs]
