"""Residuals, influence, checks and variance components for gam, lm and glm."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gamformula.errors import FormulaError, choose
from gamformula.families import Response
from gamformula.fit.whitening import whiten
from gamformula.inference import checks, statistics
from gamformula.inference.influence import influence, whitened_influence
from gamformula.inference.shuffle import Shuffle, generators
from gamformula.inference.variance import component_table
from gamformula.linalg import Array
from gamformula.models.additive.sampling import Sampling
from gamformula.models.output import critical_value
from gamformula.report.check import Check
from gamformula.threads import numerics

_CHECKED_ROWS = 50_000  # enough that each level of a `by` factor gets its share


class Diagnostics(Sampling):
    """The part of `Fit` that judges the fit."""

    @numerics()
    def residuals(self, type: str = "deviance", *, seed: int = 0) -> pd.Series:
        """Return residuals, on the index of the rows used.

        Parameters
        ----------
        type : {"deviance", "pearson", "scaled.pearson", "working", "response", "quantile"}
            Quantile residuals (Dunn and Smyth 1996) are standard normal under the model, for any family.
            A Cox model's response residuals are its "martingale" residuals, and go by that name too.
        seed : int, default 0
            Quantile residuals of discrete or censored responses are randomised.

        Returns
        -------
        Series
        """
        kinds = (*statistics.RESIDUAL_TYPES, "quantile", *["martingale"] * (not self.family.row_sum))
        kind, training = (
            choose("residual type", type, kinds).replace("martingale", "response"),
            self._training,
        )
        if kind == "quantile":
            uniforms = Shuffle(training.rows, training.response, seed).uniforms()
            values = statistics.quantile_residuals(
                self.family, training.response, training.eta, self.scale, uniforms
            )
        else:
            values = statistics.residuals(
                self.family, training.response, training.eta, kind, self._model.posterior.scale
            )
        return pd.Series(values, training.index, name="residual")

    @numerics()
    def influence(self) -> pd.DataFrame:
        """Measure how much each row sways the fit, with the smoothing parameters held fixed.

        Returns
        -------
        DataFrame
            On the index of the rows used: `leverage`, which sums to `edf`, and `cooks_distance`.
            With AR(1) errors, both are those of what a row adds to the one before.
        """
        model, training = self._model, self._training
        if not self.family.row_sum:
            raise FormulaError(f"rows have no separate influence under the {self.family.name} family")
        if training.correlations is None:
            values = influence(
                self.family, model.design, model.posterior, training.rows, training.response, training.eta
            )
        else:
            assert self._resumable  # there whenever the rows are
            values = whitened_influence(
                model.design, model.posterior, self._resumable.data, training.correlations
            )
        return pd.DataFrame(values, training.index, ["leverage", "cooks_distance"])

    def _independent_response(self) -> Response:
        """Return the response, with any AR(1) correlation taken out of its residuals."""
        training, response = self._training, self._training.response
        if training.correlations is None:
            return response
        roots = np.sqrt(response.weights)[:, None]
        residuals = whiten(roots * (response.y[:, None] - training.eta), training.correlations) / roots
        return replace(response, y=(training.eta + residuals)[:, 0])

    @numerics()
    def check(self, *, level: float = 0.95, seed: int = 0) -> Check:
        """Check convergence, the size of each basis, the dispersion and the residuals.

        Any AR(1) correlation that the model allows for is first removed from the residuals.

        Parameters
        ----------
        level : float, default 0.95
            That of the QQ plot's pointwise envelope.
        seed : int, default 0
            For the shuffles and simulations, and for choosing 5,000 rows of a larger fit.

        Returns
        -------
        Check
            Prints its findings with advice, holds them as DataFrames, and has a `plot` method.
        """
        model, training, family = self._model, self._training, self.family
        critical_value(level, np.inf)
        shuffle = Shuffle(training.rows, training.response, seed)
        shuffling, simulating = generators(seed, 4)[2:]
        picked = shuffle.pick(_CHECKED_ROWS if family.row_sum else self.nobs)
        independent = self._independent_response()
        response, eta = independent.take(picked), training.eta[picked]
        by_predictor = checks.predictor_residuals(family, response, eta)
        kind, values = self._plotted_residuals(response, eta, shuffle.uniforms()[picked], by_predictor[:, 0])
        shown = np.flatnonzero(np.isfinite(values))[: checks.MOST_ROWS]
        shown = shown[np.argsort(picked[shown])]
        index, values = training.index[picked[shown]], values[shown]
        observed = training.response.y[picked[shown]]
        return Check(
            family,
            model.statistics,
            model.rho,
            model.warnings,
            checks.basis_table(
                model.design, model.posterior, training.rows.take(picked), by_predictor, shuffling
            ),
            checks.dispersion(family, independent, training.eta, model.statistics),
            kind,
            checks.qq_table(values, index, level if kind == "quantile" else None, simulating),
            pd.DataFrame({"linear_predictor": eta[shown, 0], "residual": values}, index),
            checks.histogram_table(values),
            pd.DataFrame({"fitted": family.mean(eta[shown]), "observed": observed}, index),
        )

    def _plotted_residuals(
        self, response: Response, eta: Array, uniforms: Array, others: Array
    ) -> tuple[str, Array]:
        """Return quantile residuals or, if the family has no distribution function, standardised others."""
        try:
            return "quantile", statistics.quantile_residuals(self.family, response, eta, self.scale, uniforms)
        except FormulaError:
            return "standardised", others / np.sqrt(np.mean(others**2))

    @numerics()
    def variance_components(self, level: float = 0.95) -> pd.DataFrame:
        """Express the estimated smoothing parameters as standard deviations, as mgcv's `gam.vcomp` does.

        Parameters
        ----------
        level : float, default 0.95

        Returns
        -------
        DataFrame
            `std_dev`, `lower` and `upper`, with a row for each smoothing parameter and, if it was
            estimated, for the `scale`. For a random effect this is the standard deviation between its
            groups. The intervals need REML or ML, and are otherwise NaN.
        """
        model, multiple = self._model, critical_value(level, np.inf)
        if not len(model.posterior.log_sp):
            raise FormulaError(
                "variance components come from estimated smoothing parameters, and this model has none"
            )
        known = model.statistics.scale_known or bool(self.family.dispersion)
        return component_table(model.design, model.posterior, self._derived.component_errors, known, multiple)
