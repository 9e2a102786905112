"""`compare_models`: information criteria side by side, and a likelihood-ratio test wherever one is valid."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from gamformula.errors import DataError, warn
from gamformula.families import CoxPH, Poisson
from gamformula.models.additive.anova import anova
from gamformula.models.additive.fit import Fit
from gamformula.models.additive.marginal_likelihood import is_plain, maximum_likelihood, parameter_count
from gamformula.models.additive.model import Model
from gamformula.models.additive.named_fits import named_fits, numbered
from gamformula.models.additive.nesting import adds_variance, is_nested
from gamformula.models.additive.same_data import check_same_data
from gamformula.models.additive.state import FitState
from gamformula.threads import numerics

_NO_GAIN = 1e-3  # a statistic that is zero, but for where the searches stopped


class _Test(NamedTuple):
    """A test of one model against another, or the reason that there is none."""

    test: str
    statistic: float = np.nan
    df: float = np.nan
    p_value: float = np.nan


@numerics()
def compare_models(
    *fits: Fit | Sequence[Fit] | Mapping[str, Fit], test: bool = True, **named: Fit
) -> pd.DataFrame:
    """Compare models of the same data, and test each against the one before it where that is valid.

    Parameters
    ----------
    *fits : Fit, or a list or dict of them
        A dict names its models. Any others go by their formulas.
    test : bool, default True
        False leaves out the tests, and the refits by maximum likelihood that they need.
    **named : Fit
        Further models, by name.

    Returns
    -------
    DataFrame
        A row per model: its own `edf`, `loglik`, `aic`, `bic` and `deviance_explained`, and `delta_aic`, the
        excess over the lowest AIC. If a model has smooths, random effects or parameters beside its coefficients
        and scale, `ml_loglik` and `ml_aic` are those of the marginal likelihood, refitted by ML as in lme4's
        ``anova``. Last come `statistic`, `df`, `p_value` and `test`, which names the test or says why there is none.

    Raises
    ------
    DataError
        If the likelihoods are not of the same thing: the rows, responses or weights differ, or one is a
        probability and another a density.

    Examples
    --------
    >>> import gamformula as gf
    >>> df = gf.datasets.example()
    >>> table = gf.compare_models(line=gf.gam("y ~ age", df), curve=gf.gam("y ~ s(age)", df))
    >>> table.loc["curve", "test"]
    'LR, on the boundary'
    """
    pairs = named_fits("compare_models", fits, named)
    models = [fit for _, fit in pairs]
    for other in models[1:]:
        check_same_data(models[0]._state, other._state)
        _check_same_design(models[0]._model, other._model)
    _check_same_measure([fit._state for fit in models if _has_likelihood(fit._model)])

    table = pd.DataFrame(map(_criteria, models), pd.Index(_names(pairs), name="model"))
    table.insert(3, "delta_aic", table["aic"] - table["aic"].min())
    for name, fit in zip(table.index, models, strict=True):
        if not fit.converged:
            warn(f"{name} did not converge, so its row is unreliable.")
    if not test:
        return table

    @cache
    def marginal(fit: Fit) -> float:
        is_trusted = _has_likelihood(fit._model) and not fit._model.statistics.vcov
        return maximum_likelihood(fit._state) if is_trusted else np.nan

    if not all(is_plain(fit._model) or fit._model.statistics.vcov for fit in models):
        table["ml_loglik"] = [marginal(fit) for fit in models]
        table["ml_aic"] = 2 * ([parameter_count(fit._model) for fit in models] - table["ml_loglik"])
    tests = pd.DataFrame([_Test(""), *(_test(pair, marginal) for pair in pairwise(models))], table.index)
    return table.join(tests[["statistic", "df", "p_value", "test"]])


def _names(pairs: Sequence[tuple[str | None, Fit]]) -> list[str]:
    """Call a model with no name by its formula, and by its family and errors if the models differ in those."""
    models = [fit._model for _, fit in pairs]
    formulas = [model.formula.replace("\n", ", ") for model in models]
    aspects = (
        [model.family.name for model in models],
        [model.family.link_names for model in models],
        [model.correlation_structure for model in models],
    )
    described = zip(formulas, *(aspect for aspect in aspects if len(set(aspect)) > 1), strict=True)
    descriptions = [", ".join(filter(None, parts)) for parts in described]
    return numbered([name or text for (name, _), text in zip(pairs, descriptions, strict=True)])


def _has_likelihood(model: Model) -> bool:
    """Tell whether there is one. Estimating the scale of a discrete family makes a quasi family of it."""
    is_quasi = model.family.discrete and model.has_free_scale
    return not (np.isnan(model.statistics.loglik) or is_quasi)


def _criteria(fit: Fit) -> dict[str, float]:
    likelihood = dict.fromkeys(("loglik", "aic", "bic"), np.nan)
    if _has_likelihood(fit._model):
        likelihood = {"loglik": fit.loglik, "aic": fit.aic, "bic": fit.bic}
    return {"edf": fit.edf, **likelihood, "deviance_explained": fit._model.statistics.deviance_explained}


def _check_same_design(first: Model, other: Model) -> None:
    """Refuse models whose AICs allow for different clusters or serial correlation."""
    ours, theirs = first.statistics, other.statistics
    if (ours.has_design_effect or theirs.has_design_effect) and ours.vcov != theirs.vcov:
        raise DataError(
            f"the models have vcov={ours.vcov or None!r} and vcov={theirs.vcov or None!r}, which their AICs allow "
            "for, so they cannot be compared. Give both the same."
        )


def _check_same_measure(states: Sequence[FitState]) -> None:
    """Refuse families whose likelihoods are on different footings."""
    for first, other in pairwise(states):
        ours, theirs = first.model.family, other.model.family
        if ours.name == theirs.name:
            continue
        if _measure(first) != _measure(other):
            raise DataError(
                f"the {ours.name} family's likelihood is {_measure(first)} and the {theirs.name} family's is "
                f"{_measure(other)}, so they cannot be compared. Compare the models' predictions on new rows."
            )
        repeat_rows = ours.discrete and not any(
            isinstance(own, Poisson) and own.rates for own in (ours, theirs)
        )
        if _is_weighted(first) and not repeat_rows:
            raise DataError(
                f"weights need not mean the same in the {ours.name} and {theirs.name} families, so the likelihoods "
                "cannot be compared. Compare the models' predictions on new rows."
            )


def _measure(state: FitState) -> str:
    family, training = state.model.family, state.training
    if isinstance(family, CoxPH):
        return "a partial likelihood"
    if family.has_atom and not (training and training.response.y.all()):
        return "a probability at zero and a density above"
    return "a probability" if family.discrete else "a density"


def _is_weighted(state: FitState) -> bool:
    if state.training:
        return bool((state.training.response.weights != 1).any())
    statistics = state.model.statistics
    *_, total_weight = statistics.response_digest
    return total_weight != statistics.nobs


def _test(pair: Sequence[Fit], marginal: Callable[[Fit], float]) -> _Test:
    """Test the model with fewer parameters against the other."""
    smaller, larger = sorted(pair, key=lambda fit: parameter_count(fit._model))
    for fit in pair:
        if obstacle := _obstacle(fit._state):
            return _Test(f"none: {obstacle}")
    if not is_nested(smaller._state, larger._state):
        return _Test("none: not nested")
    df = parameter_count(larger._model) - parameter_count(smaller._model)
    if not df:
        return _Test("none: the same model")

    if all(is_plain(fit._model) for fit in pair):
        # R's analysis of deviance, which is exact for normal errors.
        row = anova(smaller, larger).iloc[1]
        statistics = larger._model.statistics
        if statistics.scale_known:
            return _Test("LR", row["statistic"], df, row["p_value"])
        return _Test("F", row["statistic"], df, row["p_value"])
    statistic = 2 * (marginal(larger) - marginal(smaller))
    if np.isnan(statistic):
        return _Test("none: the ML refit did not converge")
    return _likelihood_ratio(statistic, df, adds_variance(smaller._model, larger._model))


def _obstacle(state: FitState) -> str | None:
    """Say why a model can be part of no test, if it cannot."""
    model = state.model
    if model.statistics.vcov:
        return "robust errors; use hypothesis()"
    is_quasi_glm = is_plain(model) and model.family.discrete and not model.correlation
    if not (_has_likelihood(model) or is_quasi_glm):
        return "no likelihood"
    if state.training is None:
        return "no rows (loaded, or on Dask)"
    if not model.statistics.converged:
        return "not converged"
    if model.design.penalty.cone is not None:
        return "shape constraints"
    if any(value > 0 for value in model.design.sp.values()):
        return "smoothing parameters given"
    return None


def _likelihood_ratio(statistic: float, df: int, on_boundary: bool) -> _Test:
    """Refer twice the gain in log-likelihood to χ²(df) or, on the boundary, to ½χ²(df − 1) + ½χ²(df).

    The mixture is the limit when one random effect is added (Stram and Lee 1994). With several it is an upper
    bound on the p-value, as it is for any cone of alternatives (Perlman 1969).
    """
    name = "LR, on the boundary" if on_boundary else "LR"
    if statistic < _NO_GAIN * on_boundary:
        return _Test(name, 0.0, df, 1.0)
    tail = special.chdtrc(df, statistic)
    if not on_boundary:
        return _Test(name, statistic, df, tail)
    lower_tail = special.chdtrc(df - 1, statistic) if df > 1 else 0.0
    return _Test(name, statistic, df, (lower_tail + tail) / 2)
