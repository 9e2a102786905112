"""`Fit`, the result of gam, lm and glm. Each method documents a call, and a function elsewhere answers it."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pandas as pd

from gamformula.families import Family
from gamformula.models.additive import (
    coefficients,
    concurvity,
    diagnostics,
    difference_plot,
    effects,
    evaluation,
    hypotheses,
    information_criteria,
    plotting,
    predict,
    question_plots,
    questions,
    random_effects,
    row_values,
    sampling,
    summary,
    survival,
)
from gamformula.models.additive.averaging import Options
from gamformula.models.additive.derived import Derived, Stored
from gamformula.models.additive.model import Model, Resumable, Training
from gamformula.models.additive.record import SCHEMA
from gamformula.models.additive.state import FitState
from gamformula.models.base import Result
from gamformula.report.check import Check
from gamformula.report.summary import Summary
from gamformula.threads import numerics

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Fit(Result[Model, Training]):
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
    deviance, null_deviance : float
    df_resid : float
        The rows less the effective degrees of freedom.
    loglik : float
        NaN for a quasi family.
    score : float
        The minimised criterion: minus the log marginal likelihood for REML and ML, or GCV, UBRE or NCV.
    converged : bool
    warnings : tuple of str
        The warnings that the fit gave.
    """

    _schema = SCHEMA

    def __init__(
        self,
        model: Model,
        derived: Derived,
        training: Training | None = None,
        resumable: Resumable | None = None,
    ) -> None:
        super().__init__(model, training)
        self._state = FitState(model, derived, training, resumable)
        stats = model.statistics
        self.formula: str = model.formula
        self.family: Family = model.family
        self.nobs: int = stats.nobs
        self.edf: float = model.edf
        self.scale: float = stats.scale
        self.deviance: float = stats.deviance
        self.null_deviance: float = stats.null_deviance
        self.df_resid: float = stats.residual_df
        self.loglik: float = stats.loglik
        self.score: float = stats.score
        self.converged: bool = stats.converged
        self.warnings: tuple[str, ...] = model.warnings

    def _parts_to_save(self) -> tuple[Model, Stored]:
        return self._model, Stored.of(self._state.derived)

    def __repr__(self) -> str:
        formula = self.formula.replace("\n", ", ")
        family = f"{self.family.name}({self.family.link.name})"
        return f"<gamformula.{self._model.kind} {formula} | {family}, n = {self.nobs}, edf = {self.edf:.2f}>"

    @property
    def coef(self) -> pd.Series:
        """The coefficients, under R's names. One that could not be estimated is NaN."""
        return coefficients.coef(self._model)

    @property
    @numerics()
    def fitted(self) -> pd.Series | pd.DataFrame:
        """The predictions on the response scale for the rows used, on their index."""
        return row_values.fitted(self._state)

    @property
    def sp(self) -> pd.Series:
        """The smoothing parameters, estimated or given, on mgcv's scale."""
        return coefficients.smoothing_parameters(self._model)

    @property
    def rho(self) -> float:
        """The correlation between successive errors, given or estimated. Zero if independent; NaN unless AR(1)."""
        own = self._model.correlation
        return own.get("rho", own.get("Phi", math.nan if own else 0.0))

    @property
    def correlation(self) -> pd.Series:
        """The parameters of the errors' correlation, in nlme's order and units. Empty for independent errors."""
        return pd.Series(self._model.correlation, dtype=float, name="correlation")

    @property
    def aic(self) -> float:
        """Akaike's criterion. Under REML and ML its degrees of freedom allow for choosing the smoothness.

        NaN under a working correlation.
        """
        return information_criteria.aic(self._state)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with the same degrees of freedom as `aic`."""
        return information_criteria.bic(self._state)

    @numerics()
    def summary(self, exponentiate: bool = False) -> Summary:
        """Summarise the fit as R does.

        Parameters
        ----------
        exponentiate : bool, default False
            Show the parametric coefficients as odds, rate or hazard ratios, with 95% intervals.

        Returns
        -------
        Summary
            Prints as R's summary, and holds its tables as DataFrames.
        """
        return summary.full_summary(self._state, exponentiate)

    @numerics()
    def confint(self, level: float = 0.95, *, exponentiate: bool = False) -> pd.DataFrame:
        """Return Wald intervals for the parametric coefficients, which agree with the summary's tests.

        Parameters
        ----------
        level : float, default 0.95
        exponentiate : bool, default False
            Give odds, rate or hazard ratios.

        Returns
        -------
        DataFrame
            A row per coefficient: `estimate`, `se`, `lower` and `upper`.
        """
        return hypotheses.confint(self._state, level, exponentiate)

    @numerics()
    def hypothesis(
        self, *restrictions: Any, level: float = 0.95, unconditional: bool = False
    ) -> pd.DataFrame:
        """Test linear restrictions on the coefficients, one by one and jointly.

        Parameters
        ----------
        *restrictions : str, dict or DataFrame
            An equation in the names of `coef`, such as ``"groupb = groupc"`` or ``"2 * x + z = 1"``. Without an
            equals sign it is set to zero, as is a dict of weights by name, or each row of a DataFrame of them.
        level : float, default 0.95
        unconditional : bool, default False
            Allow for uncertainty in the smoothing parameters too.

        Returns
        -------
        DataFrame
            A row for each restriction and a last one, "joint". `estimate`, `se`, `lower` and `upper` are those of the
            combination, with all coefficients moved to the left side. `statistic` is F on `df` and `denominator_df`
            degrees of freedom or, if the latter are infinite, chi-squared. Last is `p_value`.
        """
        return hypotheses.hypothesis(self._state, restrictions, level, unconditional)

    @numerics()
    def cov(self, unconditional: bool = False) -> pd.DataFrame:
        """Return the Bayesian covariance matrix of the coefficients.

        Parameters
        ----------
        unconditional : bool, default False
            Allow for uncertainty in the smoothing parameters too.

        Returns
        -------
        DataFrame
        """
        return coefficients.cov(self._state, unconditional)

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
            groups. A bar term has a row for each standard deviation and each correlation, named as in
            lme4's ``confint``. The intervals need REML or ML, and are otherwise NaN.
        """
        return coefficients.variance_components(self._state, level)

    @numerics()
    def random_covariance(self) -> dict[str, pd.DataFrame]:
        """Return the covariance matrix of each bar term, such as ``(x | g)``: lme4's ``VarCorr``.

        Returns
        -------
        dict of DataFrame
            By grouping factor, in the formula's order. A factor that comes again is ``g.1``, ``g.2``, ...
        """
        return random_effects.random_covariance(self._state)

    @numerics()
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """Return each level's coefficients in each bar term: lme4's ``ranef``.

        Returns
        -------
        dict of DataFrame
            With the keys of `random_covariance`, and a row for each level. `estimate` and `se` each hold a
            column for each coefficient. The standard errors allow for uncertainty in all other coefficients.
        """
        return random_effects.random_effects(self._model)

    @numerics()
    def nonlinearity(self) -> pd.DataFrame:
        """Test whether each smooth is more than a straight line (or, of several covariates, a plane).

        Returns
        -------
        DataFrame
            A row per smooth or `by` level, other than random effects: the `edf` beyond the line, a likelihood ratio
            `statistic`, and its `p_value`, which allows for the smoothness being estimated.
        """
        return summary.nonlinearity(self._state)

    def predict(
        self,
        new: Any = None,
        type: str = "response",
        se: bool = False,
        interval: str | None = None,
        level: float = 0.95,
        exclude: str | Iterable[str] | None = None,
        unconditional: bool = False,
        *,
        offset: Any = None,
        weights: Any = None,
        probs: Any = None,
        history: Any = None,
    ) -> Any:
        """Predict for new data, or for the rows of the fit.

        Parameters
        ----------
        new : table, record or list of records, optional
            A row with a missing value, or outside a soap film's boundary, gets NaN. One whose offset is the log of
            a zero exposure gets zero. A Dask DataFrame gives a lazy result.
        type : {"response", "link", "terms", "lpmatrix", "quantile"}
            The mean, the linear predictor, each term's contribution to that, or the matrix that
            turns `coef` into it. The first two include every offset; the next two include none.
            As in R, the terms of `lm` and `glm` are centred, and the result's ``attrs["constant"]`` is what
            the terms and offsets leave of the linear predictor. "quantile" gives the quantiles `probs` of
            the response's distribution at the fitted predictors.
        se : bool, default False
            Add standard errors.
        interval : {None, "confidence", "prediction"}
            Add an interval for the mean, or for a new response. That one includes the variance of any
            random effect that is excluded or whose level is unseen.
        level : float, default 0.95
        exclude : str or list of str, optional
            Terms to set to zero, such as a random effect. Their columns need not be in `new`.
        unconditional : bool, default False
            Allow for uncertainty in the smoothing parameters too.
        offset : str, number or array, optional
            The new rows' counterpart of the fit's `offset` argument. Needed if that was an array.
        weights : str, number or array, optional
            The new rows' prior weights, for a prediction interval or a quantile. By default, as in the fit.
            After a ``cbind(successes, failures)`` response, these are the numbers of trials.
        probs : float or list of float, optional
            The probabilities for ``type="quantile"``. A list gives a column for each.
        history : table, optional
            Earlier rows. ``dl()`` takes lags from them too. With correlated errors they need their response, and
            each new row is forecast from the residuals of those that come before it in its series.

        Returns
        -------
        Series or DataFrame
            On the index of `new`. With `se` or `interval`, the columns are `fit`, `se` and, for an
            interval, `lower` and `upper`. For ``type="terms"`` each of those holds a column per term,
            and for a family with several predictors or outputs, a column for each of them. A prediction
            interval always has just the four columns.
        """
        return predict.predict(
            self._state,
            new,
            kind=type,
            se=se,
            interval=interval,
            level=level,
            exclude=exclude,
            unconditional=unconditional,
            offset=offset,
            weights=weights,
            probs=probs,
            history=history,
        )

    @numerics()
    def sample(
        self,
        new: Any = None,
        type: str = "mean",
        draws: int = 1000,
        *,
        seed: int = 0,
        exclude: str | Iterable[str] | None = None,
        unconditional: bool = False,
        offset: Any = None,
        weights: Any = None,
        history: Any = None,
    ) -> pd.DataFrame:
        """Draw from the normal approximation to the posterior.

        Parameters
        ----------
        new : table, optional
            By default, the rows of the fit.
        type : {"mean", "link", "prediction", "coef"}
            What `predict` gives by default, the linear predictor, a new response, or the coefficients.
            For one seed, all four come from the same draws of the coefficients. New responses have any
            correlation of the errors, so each column is a whole path.
        draws : int, default 1000
        seed : int, default 0
        exclude, unconditional, offset, weights, history
            As for `predict`, except that each unseen level of a random effect gets a draw of its own,
            which its rows share. A new response also includes such a draw of any excluded random effect.

        Returns
        -------
        DataFrame
            A column per draw, and a row per row of `new` or per coefficient. For a family with several
            predictors or outputs, the columns are grouped under their names.
        """
        return sampling.sample(
            self._state,
            new,
            kind=type,
            draws=draws,
            seed=seed,
            exclude=exclude,
            unconditional=unconditional,
            offset=offset,
            weights=weights,
            history=history,
        )

    @numerics()
    def evaluate(
        self,
        new: Any,
        *,
        exclude: str | Iterable[str] | None = None,
        offset: Any = None,
        weights: Any = None,
        history: Any = None,
    ) -> pd.Series:
        """Score the predictions for rows whose response is known, such as a held-out set.

        Parameters
        ----------
        new : table
            As in a fit, rows that lack a value or have no weight are left out.
        exclude, offset, weights, history
            As for `predict`.

        Returns
        -------
        Series
            `nobs`; the `deviance`; `loglik`, the sum of the rows' log densities at the fitted parameters;
            `deviance_explained`, against the best constant for these rows; and `rmse`, of the response residuals.
        """
        return evaluation.evaluate(self._model, new, evaluation.Options(exclude, offset, weights, history))

    @numerics()
    def calibration(
        self,
        new: Any,
        bins: int = 10,
        level: float = 0.95,
        *,
        exclude: str | Iterable[str] | None = None,
        offset: Any = None,
        weights: Any = None,
        history: Any = None,
    ) -> pd.DataFrame:
        """Compare the mean response with the mean prediction, among rows whose predictions are alike.

        Parameters
        ----------
        new, exclude, offset, weights, history
            As for `evaluate`.
        bins : int, default 10
            How many sets of about equal size to cut the rows into. Equal predictions stay together.
        level : float, default 0.95

        Returns
        -------
        DataFrame
            A row for each bin, of each `output` if there are several: `nobs`, the mean `fitted` value, the `expected`
            and the `observed` mean, and the `lower` and `upper` limits for that if the model is right. For a Cox
            model the means are of events, and for a quantile of whether the response is below it.
        """
        options = evaluation.Options(exclude, offset, weights, history)
        return evaluation.calibration(self._model, new, options, bins, level)

    @numerics()
    def plot_calibration(self, new: Any, *, ax: Any = None, **options: Any) -> "Figure":
        """Draw `calibration`. This needs matplotlib.

        Parameters
        ----------
        new : table
        ax : Axes or sequence of Axes, optional
            Where to draw, with at least one for each output.
        **options
            The other arguments of `calibration`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return evaluation.plot_calibration(self.calibration(new, **options), ax)

    @numerics()
    def survival(
        self,
        new: Any,
        times: Any = None,
        level: float = 0.95,
        *,
        exclude: Any = None,
        unconditional: bool = False,
        offset: Any = None,
    ) -> pd.DataFrame:
        """Estimate the chance of surviving beyond some times, from a Cox model.

        Parameters
        ----------
        new : table
            The covariates, and any strata, of each curve. A row with a missing value gets NaN.
        times : number or array, optional
            By default, every time at which there was an event. Durations are read as days.
        level : float, default 0.95
        exclude, unconditional, offset
            As for `predict`.

        Returns
        -------
        DataFrame
            A row for each row of `new` and each time: `row` (its label in `new`), `time`, `survival`,
            `se`, `lower` and `upper`. The pointwise interval is symmetric in the log of the cumulative
            hazard, and allows for the uncertainty of both the coefficients and the baseline hazard.
        """
        return survival.survival_curves(
            self._state,
            new,
            times=times,
            level=level,
            exclude=exclude,
            unconditional=unconditional,
            offset=offset,
        )

    @numerics()
    def effect(
        self,
        term: str | None = None,
        at: Any = None,
        derivative: int = 0,
        simultaneous: bool = False,
        level: float = 0.95,
        *,
        along: str | None = None,
        scale: str = "link",
        reference: Any = None,
        cumulative: bool = False,
        with_mean: bool = True,
        unconditional: bool | None = None,
    ) -> pd.DataFrame:
        """Tabulate a term, or a derivative of it, with a confidence band.

        Parameters
        ----------
        term : str, optional
            By default all terms, in one long table whose first column names them. Otherwise as the summary names it.
            ``"s(x):g"`` stands for all levels of a `by` factor, and a
            covariate's name will do if only one term uses it. A parametric term is centred on its training
            mean, an interaction includes the lower-order terms within it, and any other variables that a term
            interacts with are averaged over the training rows.
        at : table, dict or sequence, optional
            Where to evaluate it; by default, on a grid over the training range. A sequence gives values of
            the first covariate. Covariates that are left out run over their grid.
        derivative : {0, 1, 2}
            For dates and durations, derivatives are per day.
        simultaneous : bool, default False
            Widen the band so that it holds at all the points at once, rather than at each.
        level : float, default 0.95
        along : str, optional
            The covariate of the derivative; by default, the first numeric one.
        scale : {"link", "response", "ratio"}
            "response" adds the training mean of all other terms, but no offset, and undoes the link. "ratio"
            exponentiates the term alone, which gives an odds, rate or hazard ratio.
        reference : value or dict, optional
            Show the term less its value at this value of its first covariate, or at these values by covariate.
            Any covariate that is left out keeps each point's own value. In the table of all terms, the
            values then add up to the change in the linear predictor. For ``dl()`` the default is the median.
        cumulative : bool, default False
            Sum a distributed lag over its lags: the effect of a value that lasts through them all.
        with_mean : bool, default True
            Include the uncertainty of the intercept in that of a centred term, which improves coverage.
            Without it a smooth's `se` is that of ``predict(type="terms")``.
        unconditional : bool, optional
            By default a smooth's band allows for its smoothness being uncertain, and its `se` is mgcv's, which does
            not. True gives mgcv's corrected `se`, beside the same band. False gives mgcv's band too.

        Returns
        -------
        DataFrame
            The term's covariates, then `estimate`, `se`, `lower` and `upper`.
        """
        return effects.effect(
            self._state,
            term,
            at=at,
            derivative=derivative,
            along=along,
            level=level,
            simultaneous=simultaneous,
            scale=scale,
            reference=reference,
            cumulative=cumulative,
            with_mean=with_mean,
            unconditional=unconditional,
        )

    @numerics()
    def difference(
        self,
        term: str,
        first: Any = None,
        second: Any = None,
        at: Any = None,
        derivative: int = 0,
        simultaneous: bool = False,
        level: float = 0.95,
        *,
        along: str | None = None,
        main_effect: bool = True,
        unconditional: bool | None = None,
    ) -> pd.DataFrame:
        """Tabulate a term at one level of its factor less the same at another, on the scale of the link.

        Parameters
        ----------
        term : str
            A smooth with a `by` factor, such as ``"s(x):g"``, or any other term that has a factor. Of
            several factors, the last is compared. ``"s(x)"`` will do beside ``s(x, by=ordered(g))``.
        first, second : level, optional
            One that is left out runs over all other levels. With neither, each level is compared with
            every earlier one.
        at, derivative, simultaneous, level, along, unconditional
            As for `effect`. A simultaneous band holds for all the pairs at once.
        main_effect : bool, default True
            Include the factor's parametric terms and random intercepts, so that the result is the whole
            difference between the groups. Without it, only the shapes of the centred smooths are compared.

        Returns
        -------
        DataFrame
            The other covariates, `first` and `second`, then `estimate`, `se`, `lower` and `upper`.
        """
        return effects.difference(
            self._state,
            term,
            first=first,
            second=second,
            at=at,
            derivative=derivative,
            along=along,
            level=level,
            simultaneous=simultaneous,
            main_effect=main_effect,
            unconditional=unconditional,
        )

    @numerics()
    def plot_difference(
        self,
        term: str,
        first: Any = None,
        second: Any = None,
        *,
        derivative: int = 0,
        simultaneous: bool = False,
        level: float = 0.95,
        along: str | None = None,
        main_effect: bool = True,
        unconditional: bool | None = None,
        ax: Any = None,
    ) -> "Figure":
        """Draw `difference`, and mark the stretches where its band excludes zero. This needs matplotlib.

        Parameters
        ----------
        term, first, second, derivative, simultaneous, level, along, main_effect, unconditional
            As for `difference`. Only a simultaneous band allows for looking along the whole curve.
        ax : Axes or sequence of Axes, optional
            Where to draw, with one for each pair of levels.

        Returns
        -------
        matplotlib.figure.Figure
        """
        table = self.difference(
            term,
            first,
            second,
            derivative=derivative,
            simultaneous=simultaneous,
            level=level,
            along=along,
            main_effect=main_effect,
            unconditional=unconditional,
        )
        return difference_plot.plot_difference(table, derivative, simultaneous, level, ax)

    @numerics()
    def plot(
        self,
        terms: str | Iterable[str] | None = None,
        *,
        scale: str = "link",
        reference: Any = None,
        residuals: bool = False,
        rug: bool = True,
        level: float = 0.95,
        simultaneous: bool = False,
        with_mean: bool = True,
        unconditional: bool | None = None,
        too_far: float = 0.1,
        ax: Any = None,
    ) -> "Figure":
        """Draw each term in a panel, with its confidence band. This needs matplotlib.

        Parameters
        ----------
        terms : str or list of str, optional
            The terms to draw, named as for `effect`; by default, all.
        scale, reference, level, simultaneous, with_mean, unconditional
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
        return plotting.plot(
            self._state,
            terms,
            scale=scale,
            reference=reference,
            residuals=residuals,
            rug=rug,
            level=level,
            simultaneous=simultaneous,
            with_mean=with_mean,
            unconditional=unconditional,
            too_far=too_far,
            ax=ax,
        )

    @numerics()
    def plot_data(
        self,
        terms: str | Iterable[str] | None = None,
        *,
        scale: str = "link",
        reference: Any = None,
        level: float = 0.95,
        simultaneous: bool = False,
        with_mean: bool = True,
        unconditional: bool | None = None,
        too_far: float = 0.1,
    ) -> dict[str, pd.DataFrame]:
        """Return the table behind each panel of `plot`. This does not need matplotlib.

        Parameters
        ----------
        terms, scale, reference, level, simultaneous, with_mean, unconditional, too_far
            As for `plot`.

        Returns
        -------
        dict of DataFrame
            By panel, with the columns of `effect`. The blank part of a surface is NaN. A random effect is
            sorted, and has its normal `quantile` too. A bar term has a panel for each coefficient.
        """
        return plotting.plot_data(
            self._state,
            terms,
            scale=scale,
            reference=reference,
            level=level,
            simultaneous=simultaneous,
            with_mean=with_mean,
            unconditional=unconditional,
            too_far=too_far,
        )

    @numerics()
    def means(
        self,
        variables: Any = None,
        *,
        by: str | Iterable[str] | None = None,
        over: str = "rows",
        data: Any = None,
        scale: str = "response",
        exclude: str | Iterable[str] | None = None,
        groups: str = "typical",
        times: Any = None,
        level: float = 0.95,
        unconditional: bool = False,
        offset: Any = None,
        weights: Any = None,
    ) -> pd.DataFrame:
        """Average the prediction, with some columns of the data set to each combination of values.

        Parameters
        ----------
        variables : str, list of str or dict, optional
            Columns of the data, or a dict from those to their values. Without values, a factor or a column
            of two values takes each in turn.
        by : str or list of str, optional
            Columns that split the rows into groups, each with its own average. On the grid they are set too.
        over : {"rows", "grid"}
            Average over rows on the response scale, as marginaleffects does; or on the link scale over emmeans'
            reference grid, in which factors are weighted equally and numbers are at their means.
        data : table, optional
            The rows, in memory or on Dask; by default, those of the fit. A loaded model needs it.
        scale : {"response", "link"}
        exclude : str or list of str, optional
            Terms to leave out, such as a random effect.
        groups : {"typical", "averaged"}
            Set excluded random effects to zero, or average over their distribution. Under the identity
            link the two agree.
        times : number or array, optional
            For a Cox model, average the chance of surviving beyond these times, not the relative hazard.
        level : float, default 0.95
        unconditional : bool, default False
            Allow for uncertainty in the smoothing parameters too.
        offset : str, number or array, optional
            As for `predict`, for the rows of `data`.
        weights : str, number or array, optional
            How much each row of `data` counts. By default rows count equally, whatever their prior weights,
            except that a binomial row counts once for each trial, and sampling weights apply.

        Returns
        -------
        DataFrame
            The `by` columns and the variables, then `estimate`, `se`, any finite `df`, `lower` and `upper`. A
            family with several outputs has a row for each `output`, and survival for each `time`. With random
            effects, `groups` says whether they are as "fitted", or "typical" or "averaged". What the data
            cannot estimate is NaN.
        """
        options = Options(
            by, over, data, scale, exclude, groups, times, level, unconditional, offset, weights
        )
        return questions.means(self._state, variables, options)

    @numerics()
    def compare(
        self,
        variables: Any,
        *,
        against: Any = None,
        measure: str | None = None,
        adjust: str | None = "simultaneous",
        by: str | Iterable[str] | None = None,
        over: str = "rows",
        data: Any = None,
        scale: str = "response",
        exclude: str | Iterable[str] | None = None,
        groups: str = "typical",
        times: Any = None,
        level: float = 0.95,
        unconditional: bool = False,
        offset: Any = None,
        weights: Any = None,
    ) -> pd.DataFrame:
        """Compare the averages that `means` gives: in pairs, the later less the earlier, or each with one.

        Parameters
        ----------
        variables : str, list of str or dict
            As for `means`.
        against : value or dict, optional
            The value to compare each other with, or a dict with one for each variable.
        measure : {"difference", "ratio", "odds_ratio"}, optional
            By default the difference, but the ratio for a Cox model's hazards. A ratio's interval and test
            are made on the log scale.
        adjust : {"simultaneous", "holm", None}
            How p-values and intervals allow for there being several comparisons, within each `by` group and
            output. The first uses their correlation, as Tukey's and Dunnett's tests do. Holm's p-values come
            with Bonferroni's intervals.
        by, over, data, scale, exclude, groups, times, level, unconditional, offset, weights
            As for `means`.

        Returns
        -------
        DataFrame
            As for `means`, with the `contrast` in words, the value that it is `against`, the `statistic`
            and its `p_value`.
        """
        options = Options(
            by, over, data, scale, exclude, groups, times, level, unconditional, offset, weights
        )
        return questions.compare(self._state, variables, against, measure, adjust, options)

    @numerics()
    def slopes(
        self,
        variable: str,
        *,
        at: Any = None,
        by: str | Iterable[str] | None = None,
        over: str = "rows",
        data: Any = None,
        scale: str = "response",
        exclude: str | Iterable[str] | None = None,
        groups: str = "typical",
        times: Any = None,
        level: float = 0.95,
        unconditional: bool = False,
        offset: Any = None,
        weights: Any = None,
    ) -> pd.DataFrame:
        """Average the prediction's derivative in a column of the data, through every term that uses it.

        For a Cox model without `times`, it is the derivative of the log hazard.

        Parameters
        ----------
        variable : str
            A column of numbers. For dates and durations, the slope is per day.
        at : sequence or dict, optional
            Values to set that column to, or a dict of values for any columns, as for `means`. By default each
            row keeps its own.
        by, over, data, scale, exclude, groups, times, level, unconditional, offset, weights
            As for `means`.

        Returns
        -------
        DataFrame
            As for `means`, with the `statistic` and its unadjusted `p_value`.
        """
        options = Options(
            by, over, data, scale, exclude, groups, times, level, unconditional, offset, weights
        )
        return questions.slopes(self._state, variable, at, options)

    @numerics()
    def plot_means(self, variables: Any, *, ax: Any = None, **options: Any) -> "Figure":
        """Draw `means` over one or two variables, as mgcv's `vis.gam` does. This needs matplotlib.

        Parameters
        ----------
        variables : str, list of str or dict
            As for `means`, except that a number with no values runs over its range. The first goes across.
            Two numbers give contours; otherwise the second gets colours, as does a `by` column beside one.
        ax : Axes or sequence of Axes, optional
            Where to draw, with at least one for each panel.
        **options
            The other arguments of `means`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return question_plots.plot_means(self._state, variables, options, ax)

    @numerics()
    def plot_comparisons(self, variables: Any, *, ax: Any = None, **options: Any) -> "Figure":
        """Draw the contrasts of `compare` with their intervals. This needs matplotlib.

        Parameters
        ----------
        variables : str, list of str or dict
            As for `compare`. With `against`, one number that has no values gives a curve over its range.
        ax : Axes or sequence of Axes, optional
            Where to draw, with at least one for each output.
        **options
            The other arguments of `compare`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return question_plots.plot_comparisons(self._state, variables, options, ax)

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
        return row_values.residuals(self._state, type, seed)

    @numerics()
    def standardised_residuals(self) -> pd.Series:
        """Return the Pearson residuals with any correlation of the errors removed: mgcv's ``std.rsd``.

        Returns
        -------
        Series
            If the model is right they are nearly independent, with variance `scale`.
        """
        return row_values.standardised_residuals(self._state)

    @numerics()
    def influence(self) -> pd.DataFrame:
        """Measure how much each row sways the fit, with the smoothing parameters held fixed.

        Returns
        -------
        DataFrame
            On the index of the rows used: `leverage`, which sums to `edf`, and `cooks_distance`.
            With correlated errors, both are those of the whitened rows.
        """
        return row_values.influence(self._state)

    @numerics()
    def check(self, *, level: float = 0.95, seed: int = 0) -> Check:
        """Check convergence, the size of each basis, the dispersion, the zeros and serial correlation.

        Any correlation that the model allows for is first removed from the residuals.

        Parameters
        ----------
        level : float, default 0.95
            That of the pointwise envelopes of the QQ and autocorrelation plots.
        seed : int, default 0
            For the shuffles and simulations, and for choosing 5,000 rows of a larger fit.

        Returns
        -------
        Check
            Prints its findings with advice, holds them as DataFrames, and has a `plot` method.
        """
        return diagnostics.check(self._state, level, seed)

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
        return concurvity.concurvity(self._state, full)

    @numerics()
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
        return concurvity.plot_concurvity(self._state, measure, ax)
