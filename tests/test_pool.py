"""pool: Rubin's rules, on the scale that each table was made on."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import close

import gamformula as gf

BAND = ["estimate", "se", "lower", "upper"]


@pytest.fixture
def imputed(data, rng):
    missing = data.index % 3 == 0
    return [data.assign(x=data["x"].mask(missing, rng.uniform(size=len(data)))) for _ in range(4)]


@pytest.fixture
def logistic(imputed):
    return [gf.gam("yes ~ s(x) + g", frame, "binomial") for frame in imputed]


def by_hand(estimates, errors, complete=None):
    """Barnard and Rubin's (1999) formulas as they print them."""
    m, within, between = len(estimates), np.mean(np.square(errors), axis=0), np.var(estimates, axis=0, ddof=1)
    total = within + (1 + 1 / m) * between
    gamma = (1 + 1 / m) * between / total
    df = (m - 1) / gamma**2
    if complete:
        observed = (complete + 1) / (complete + 3) * complete * (1 - gamma)
        df = df * observed / (df + observed)
    increase = (1 + 1 / m) * between / within
    return np.mean(estimates, axis=0), np.sqrt(total), df, (increase + 2 / (df + 3)) / (increase + 1)


def test_fits_are_pooled_as_their_coefficients(imputed):
    fits = [gf.lm("y ~ x + g", frame[:30]) for frame in imputed]
    tables = [fit.summary().parametric for fit in fits]
    estimate, se, df, lost = by_hand([t["estimate"] for t in tables], [t["std_error"] for t in tables], 26)
    pooled = gf.pool(fits)
    assert list(pooled) == [*tables[0], "df", "missing_information"]
    close(pooled.T, [estimate, se, estimate / se, 2 * stats.t.sf(abs(estimate / se), df), df, lost])
    intervals = gf.pool(fit.confint(level=0.9) for fit in fits)
    close(intervals["upper"], estimate + stats.t.ppf(0.95, df) * se)
    close(
        gf.pool(fits, df=np.inf)["df"],
        by_hand([t["estimate"] for t in tables], [t["std_error"] for t in tables])[2],
    )


def test_mixed_models_bring_their_own_degrees_of_freedom(imputed):
    tables = [gf.gam("y ~ x + (1 | site)", frame).summary().parametric for frame in imputed]
    complete = np.mean([table["df"].iloc[0] for table in tables])
    expected = by_hand(
        [t["estimate"].iloc[0] for t in tables], [t["std_error"].iloc[0] for t in tables], complete
    )
    close(gf.pool(tables)["df"].iloc[0], expected[2])


def test_ratios_are_pooled_as_logs(logistic):
    logs, ratios = (
        gf.pool([fit.effect("s(x)", [0.2, 0.5, 0.8], reference=0.5, scale=scale) for fit in logistic])
        for scale in ("link", "ratio")
    )
    close(ratios[["estimate", "lower", "upper"]], np.exp(logs[["estimate", "lower", "upper"]]))
    close(ratios["se"], logs["se"] * ratios["estimate"])
    close(ratios.loc[1, BAND], [1, 0, 1, 1])
    odds = gf.pool([fit.summary(exponentiate=True) for fit in logistic])
    close(odds["p_value"], gf.pool(logistic)["p_value"])


@pytest.mark.parametrize(
    ("link", "inverse"),
    [("logit", special.expit), ("probit", special.ndtr), ("cloglog", lambda eta: -np.expm1(-np.exp(eta)))],
)
def test_probabilities_are_pooled_on_their_link_even_from_a_file(imputed, data, link, inverse):
    fits = [gf.glm("yes ~ x + g", frame, "binomial", link=link) for frame in imputed]
    linked = gf.pool([fit.predict(data[:9], "link", interval="confidence") for fit in fits])
    files = [fit.predict(data[:9], interval="confidence").to_csv() for fit in fits]
    pooled = gf.pool([pd.read_csv(io.StringIO(text), index_col=0) for text in files])
    close(pooled[["fit", "lower", "upper"]], inverse(linked[["fit", "lower", "upper"]]))


def test_tables_with_no_interval_are_pooled_as_they_stand_or_on_a_named_scale(logistic, data):
    tables = [fit.predict(data[:3], se=True) for fit in logistic]
    close(gf.pool(tables)["fit"], np.mean([table["fit"] for table in tables], axis=0))
    close(gf.pool(tables, scale="log")["fit"], stats.gmean([table["fit"] for table in tables]))


def test_identical_tables_come_back_with_their_band(logistic):
    table = logistic[0].effect("s(x)", simultaneous=True, scale="response")
    pooled = gf.pool([table] * 3)
    close(pooled[table.columns], table)
    close(pooled["missing_information"], 0)


def test_each_term_or_output_is_pooled(logistic, data):
    tables = [fit.predict(data[data["g"] != "a"][:3], "terms", se=True) for fit in logistic]
    close(gf.pool(tables)["se"], by_hand([t["fit"] for t in tables], [t["se"] for t in tables])[1])


def test_missing_rows_stay_missing(logistic, data):
    new = data[:2].assign(x=[np.nan, 0.5])
    pooled = gf.pool([fit.predict(new, interval="confidence") for fit in logistic])
    assert pooled.isna().sum(axis=1).tolist() == [6, 0]


def test_survival_curves_stay_in_range(imputed, data):
    fits = [gf.gam("Surv(size, yes) ~ x", frame, "cox.ph") for frame in imputed]
    tables = [fit.survival(data[:2], [0.0, 1.0, 3.0]) for fit in fits]
    hazards = np.array([-np.log(table["survival"]) for table in tables])
    close(gf.pool(tables)["survival"], np.exp(-(np.prod(hazards, axis=0) ** 0.25)))


def test_what_cannot_be_pooled_is_refused(logistic, imputed, data):
    with pytest.raises(gf.DataError, match=r"rows do not match.* x is .*`at=`"):
        gf.pool([gf.gam("y ~ s(x)", data.assign(x=data["x"] * top)).effect("s(x)") for top in (1, 1.1)])
    with pytest.raises(gf.DataError, match="table 2 has 2 rows"):
        gf.pool([logistic[0], gf.glm("yes ~ x", data, "binomial")])
    with pytest.raises(gf.DataError, match="Tests of whole terms"):
        gf.pool([fit.summary().smooths for fit in logistic])
    with pytest.raises(ValueError, match="prediction interval"):
        gf.pool([gf.lm("y ~ x", frame).predict(data[:2], interval="prediction") for frame in imputed])
    with pytest.raises(gf.DataError, match="no known scale"):
        gf.pool([pd.DataFrame([[0.0, 1, -1, 5]], columns=BAND)] * 2)
    with pytest.raises(gf.DataError, match="Keep only"):
        gf.pool([fit.hypothesis("gb = 1") for fit in logistic])
    with pytest.raises(gf.FormulaError, match="se=True"):
        gf.pool([fit.predict() for fit in logistic])
    with pytest.raises(gf.FormulaError, match="at least two"):
        gf.pool(logistic[:1])


def test_means_and_their_ratios_are_pooled_on_their_own_scales(logistic):
    means = [fit.means("g") for fit in logistic]
    logits = special.logit([table["estimate"] for table in means])
    close(gf.pool(means)["estimate"], special.expit(logits.mean(axis=0)))
    ratios = [fit.compare("g", measure="ratio") for fit in logistic]
    close(gf.pool(ratios)["estimate"], stats.gmean([table["estimate"] for table in ratios]))


def test_comparisons_stay_adjusted_within_each_group(imputed):
    fits = [gf.glm("yes ~ x + g * h", frame, "binomial") for frame in imputed]
    plain, adjusted = (
        gf.pool([fit.compare("g", by="h", adjust=adjust) for fit in fits])
        for adjust in (None, "simultaneous")
    )
    close(
        adjusted.groupby("h", observed=True)["p_value"].min(),
        (3 * plain.groupby("h", observed=True)["p_value"].min()).clip(upper=1),
    )
    assert (adjusted["upper"] > plain["upper"]).all()
    table = fits[0].compare("g", adjust="holm")
    table.attrs = {}
    close(gf.pool([table, table])["p_value"], table["p_value"])


def test_comparisons_are_adjusted_within_each_time_and_kept_in_range(data):
    table = gf.gam("Surv(size, yes) ~ x + h", data, "cox.ph").compare("h", times=[2, 3, 4])
    close(gf.pool([table] * 3)["p_value"], table["p_value"], 1e-6)
    rows = pd.DataFrame({"x": np.repeat([0, 1], 8), "yes": [0] * 7 + [1] + [1] * 7 + [0]})
    assert gf.pool([gf.glm("yes ~ x", rows, "binomial").compare("x")] * 2)["upper"].iloc[0] == 1
