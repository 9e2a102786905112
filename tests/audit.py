"""What must hold for any model: every method answers, and the fit does not depend on how it was reached."""

import tempfile
import warnings
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
from matplotlib import pyplot

import gamformula as gf
from gamformula.design import shards, smooth
from gamformula.fit import descent, large_sample
from gamformula.models.additive import engine

REFUSALS = (gf.DataError, gf.FormulaError)
SAME_FIT = 0.02  # standard errors
MARGIN = 0.01  # in log-likelihood: a fit that scores so much worse than another has been beaten


@contextmanager
def strictly():
    """Make an error of any warning but a model's own."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", gf.ModelWarning)
        yield


@contextmanager
def without_shortcuts():
    """Turn off all that spares passes over the rows, or arithmetic within a pass."""
    with ExitStack() as stack:
        stack.enter_context(patch.object(engine, "PILOT_FROM", np.inf))
        stack.enter_context(patch.object(large_sample, "applies", lambda criterion: False))
        stack.enter_context(patch.object(descent.Descent, "_exact_optimum", lambda *arguments: None))
        stack.enter_context(patch.object(smooth, "_NARROWEST_CELLWISE", np.inf))
        stack.enter_context(patch.object(shards, "_KEPT_NUMBERS", np.inf))
        yield


@contextmanager
def sparse_storage():
    """Store terms of a few dozen levels as those of thousands are."""
    settings = {
        "matrix.pattern._SMALLEST_TAIL": 20,
        "matrix.pattern._NARROWEST_LINKED": 20,
        "matrix.pattern._DEAR": 0,
        "matrix.ordering._SMALLEST_GRAPH": 4,
        "matrix.ordering._INDEXING_COST": 5,
        "design.parametric._NARROWEST_SPARSE_FACTOR": 20,
        "design.field._FEWEST_REGIONS": 20,
        "models.additive.hooks.cox._LEVELS_EACH": 0,
    }
    with ExitStack() as stack:
        for name, value in settings.items():
            stack.enter_context(patch(f"gamformula.{name}", value))
        yield


def shortfall(fit, rival):
    """Return how much better the rival scores, in units of log-likelihood."""
    method = fit.summary().statistics.method
    if method in ("GCV", "NCV"):
        return fit.nobs / 2 * np.log(fit.score / rival.score)
    if method == "UBRE":
        return fit.nobs / 2 * (fit.score - rival.score)
    return fit.score - rival.score


def distance(fit, rival, case):
    """Return how far apart two fits' linear predictors are at most, in standard errors."""
    ours, theirs = (own.predict(case.table(), "link", se=True) for own in (fit, rival))
    return np.nanmax(np.abs(ours["fit"] - theirs["fit"]) / ours["se"])


def has_no_score(fit, case):
    """Whether the fit has a working correlation, and so no likelihood."""
    return "correlation" in case.options and not fit.family.linear


def is_noise_free(fit):
    """Whether rounding error sets the criterion, so that scores cannot be compared."""
    return abs(fit.summary().deviance_explained - 1) < 1e-7


def use_every_method(fit, case, plots=False):
    """Call every method of a result. Each may refuse with a message, but a converged fit gives no NaN."""
    table = case.table()
    new = {name: np.asarray(values)[case.data["x0"].notna()][:8] for name, values in table.items()}
    summary = fit.summary()
    str(summary), summary.to_markdown(), summary.to_html(), summary.to_latex(), repr(fit)
    numbers = {
        "predict": fit.predict(new, "link", se=True),
        "smooths": summary.smooths.drop(columns=["statistic", "p_value"], errors="ignore"),
        "score": fit.edf if has_no_score(fit, case) else fit.score,
        "fitted": fit.fitted,
    }
    calls = [
        lambda: (fit.coef, fit.sp, fit.aic, fit.bic, fit.cov(), fit.cov(unconditional=True)),
        lambda: fit.predict(new, interval="confidence", unconditional=True),
        lambda: fit.predict(new, interval="prediction"),
        lambda: fit.predict(new, "terms", se=True),
        lambda: fit.predict(new, "lpmatrix"),
        lambda: fit.sample(new, "prediction", draws=20),
        lambda: fit.survival(new),
        lambda: [fit.residuals(kind) for kind in ("deviance", "pearson", "working", "response", "quantile")],
        lambda: str(fit.check()),
        lambda: str(gf.anova(fit)),
        fit.standardised_residuals,
        fit.influence,
        fit.concurvity,
        fit.nonlinearity,
        fit.variance_components,
        lambda: (fit.correlation, fit.random_covariance(), fit.random_effects()),
        fit.plot_data,
        lambda: saved_and_loaded(fit).predict(new, "link", se=True),
    ]
    for term in [*summary.smooths.index[-1:], *summary.terms.index[-1:]]:
        calls += [
            lambda term=term: fit.effect(term, scale="response"),
            lambda term=term: fit.effect(term, derivative=1),
            lambda term=term: fit.difference(term),
        ]
    if plots:
        calls += [lambda: fit.plot(residuals=True), lambda: fit.check().plot(), fit.plot_concurvity]
    for call in calls:
        with suppress(*REFUSALS):
            call()
    pyplot.close("all")
    for name, values in numbers.items() if fit.converged and not np.isnan(fit.scale) else ():
        assert not np.isnan(np.asarray(values, dtype=float)).any(), f"NaN in {name}"


def saved_and_loaded(fit):
    with tempfile.TemporaryDirectory() as folder:
        fit.save(Path(folder, "model.gam"))
        return gf.load(Path(folder, "model.gam"))
