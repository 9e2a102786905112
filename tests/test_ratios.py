"""Ratios against a reference, intervals for coefficients, and tests of restrictions, against their definitions."""

import numpy as np
import pandas as pd
import pytest
from probes import reloaded
from scipy import stats
from support import close

import gamformula as gf

BAND = ["estimate", "se", "lower", "upper"]


@pytest.fixture(scope="module")
def data():
    rng, rows = np.random.default_rng(15), 600
    d = pd.DataFrame(
        {"age": rng.uniform(18, 80, rows), "z": rng.normal(size=rows), "w": rng.uniform(1, 9, rows)}
    )
    d = d.assign(g=rng.choice(["a", "b", "c d"], rows), site=rng.integers(0, 8, rows))
    eta = np.sin(d.age / 12) * (1 + (d.g == "b")) + 0.4 * d.z + 0.3 * (d.g == "c d")
    d = d.assign(
        y=rng.normal(eta), yes=rng.random(rows) < 1 / (1 + np.exp(-eta)), count=rng.poisson(np.exp(eta))
    )
    return d.assign(time=rng.exponential(np.exp(-eta)), event=rng.random(rows) < 0.8)


def by_hand(fit, points, origins):
    """The exponentiated difference between two sets of rows, from the prediction matrix."""
    rows = fit.predict(points, "lpmatrix").to_numpy() - fit.predict(origins, "lpmatrix").to_numpy()
    log, se = rows @ fit.coef.to_numpy(), np.sqrt(np.sum(rows @ fit.cov().to_numpy() * rows, axis=1))
    margin = stats.norm.ppf(0.975) * se
    return np.column_stack([np.exp(log), np.exp(log) * se, np.exp(log - margin), np.exp(log + margin)])


@pytest.mark.parametrize(
    ("response", "family"), [("yes", "binomial"), ("count", "poisson"), ("Surv(time, event)", "cox.ph")]
)
@pytest.mark.parametrize(
    ("terms", "term", "at", "reference"),
    [
        ("s(age) + g", "s(age)", {"age": [22, 30, 70]}, {"age": 30}),
        ("s(log(age)) + g", "age", {"age": [22, 70]}, {"age": 30}),
        ("ns(age, 3) + g", "age", {"age": [22, 70]}, {"age": 30}),
        ("s(age) + g", "g", {"g": ["a", "b", "c d"]}, {"g": "b"}),
        ("g + s(age, by=g)", "s(age):g", {"age": [22, 70], "g": ["a", "b"]}, {"age": 30}),
        ("g + s(age, by=g)", "s(age):gb", {"age": [22, 70], "g": ["b", "b"]}, {"age": 30, "g": "a"}),
        ("te(age, z, k=3)", "te(age,z)", {"age": [22, 70], "z": [0, 1]}, {"age": 30}),
        ("g * z", "g:z", {"g": ["a", "b"], "z": [0.5, 1]}, {"z": 0, "g": "a"}),
    ],
)
def test_a_ratio_is_the_exponentiated_difference_of_two_predictions(
    data, response, family, terms, term, at, reference
):
    fit = gf.gam(f"{response} ~ {terms}", data, family)
    points = data.head(len(next(iter(at.values())))).assign(**at)
    found = fit.effect(term, at, reference=reference, scale="ratio", unconditional=False)
    close(found[BAND], by_hand(fit, points, points.assign(**reference)), 1e-6, 1e-9)
    close(np.exp(fit.effect(term, at, reference=reference)["estimate"]), found["estimate"])


def test_a_rating_table_multiplies_up_to_the_predictions(data, tmp_path):
    fit = reloaded(gf.gam("count ~ s(age) + g + log(w)", data, "poisson"), tmp_path)
    base = {"age": 40, "g": "a", "w": 2}
    table = fit.effect(at={"age": [25, 60], "w": 5}, reference=base, scale="ratio")
    assert list(table.columns[:1]) + list(table.columns[-4:]) == ["term", *BAND]
    assert table["term"].tolist() == ["g"] * 3 + ["log(w)"] + ["s(age)"] * 2
    chosen = table[(table["g"] == "b") | (table["age"] == 60) | (table["term"] == "log(w)")]
    rates = fit.predict(pd.DataFrame([base, {"age": 60, "g": "b", "w": 5}]))
    close(rates[0] * chosen["estimate"].prod(), rates[1])
    whole = fit.effect()
    close(whole[whole["term"] == "s(age)"][BAND], fit.effect("s(age)")[BAND])


@pytest.mark.parametrize(
    "terms", ["g + s(age, by=g, k=4)", "g * h + g * age", "g + s(age) + s(age, by=ordered(g), k=4)"]
)
def test_a_rating_table_counts_no_part_twice(terms, data):
    fit = gf.gam(f"count ~ h + {terms}", data.assign(h=np.where(data.z > 0, "yes", "no")), "poisson")
    base, policy = {"age": 40, "g": "c d", "h": "yes"}, {"age": 60, "g": "b", "h": "no"}
    rates = fit.predict(pd.DataFrame([base, policy]))
    close(fit.effect(at=policy, reference=base, scale="ratio")["estimate"].prod(), rates[1] / rates[0])


def test_a_reference_must_be_clear_and_within_a_stratum(data):
    with pytest.raises(gf.FormulaError, match="say which of"):
        gf.gam("y ~ s(log(age))", data).effect("s(log(age))", reference=3.5)
    cox = gf.gam("Surv(time, event) ~ s(age, by=g, k=4) + strata(g)", data, "cox.ph")
    with pytest.raises(gf.FormulaError, match="own baseline hazard"):
        cox.effect(reference={"age": 50, "g": "a"}, scale="ratio")


def test_a_plot_of_ratios_is_logarithmic_and_pinched_at_the_reference(data):
    fit = gf.gam("yes ~ s(age) + g + (1 | site)", data, "binomial")
    arguments = {"scale": "ratio", "reference": {"age": data.age.min(), "g": "a"}}
    close(fit.plot_data(**arguments)["s(age)"].iloc[0][BAND].astype(float), [1, 0, 1, 1], atol=1e-9)
    axes = fit.plot(residuals=True, **arguments).axes
    assert [own.get_yscale() for own in axes[:3]] == ["log", "log", "linear"]
    assert axes[0].get_ylabel() == "Odds ratio against g = a"


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.effect("s(age)", scale="ratio"), "gives no ratio"),
        (lambda fit: fit.summary(exponentiate=True), "gives no ratio"),
        (lambda fit: fit.effect("s(age)", reference={"agee": 3}), "Did you mean 'age'"),
        (lambda fit: fit.effect("s(age)", reference=[30, 40]), "one value of age"),
        (lambda fit: fit.effect("s(age)", reference=np.nan), "no value at the reference"),
        (lambda fit: fit.effect("s(age)", reference=30, scale="response"), "use compare"),
        (lambda fit: fit.effect("s(age)", reference=30, derivative=1), "Leave out"),
        (lambda fit: fit.effect(reference=30), "say which of"),
        (lambda fit: fit.effect(at=[30]), "must be a dict"),
        (lambda fit: fit.hypothesis("gbb = 0"), "Did you mean 'gb'"),
        (lambda fit: fit.hypothesis("gb * z = 0"), "must be linear"),
        (lambda fit: fit.hypothesis("__import__('os')"), "not a coefficient"),
        (lambda fit: fit.hypothesis("z = z"), "says nothing"),
        (lambda fit: fit.hypothesis("z = gb = 0"), "one equation"),
        (lambda fit: fit.hypothesis("z = 1", "2 * z = 1"), "contradicts"),
        (lambda fit: fit.hypothesis(np.ones(3)), "not ndarray"),
        (lambda fit: fit.hypothesis(), "give a restriction"),
    ],
)
def test_mistakes(data, ask, message):
    with pytest.raises(gf.FormulaError, match=message):
        ask(gf.gam("y ~ s(age) + z + g", data))


def test_intervals_end_where_the_tests_reject(data):
    for fit in (
        gf.lm("log(w) ~ z + g", data),
        gf.glm("yes ~ z + g", data, "binomial"),
        gf.gam("log(w) ~ z + (z | site)", data),
    ):
        plain, ratios = fit.confint(0.9), fit.confint(0.9, exponentiate=True)
        close(fit.hypothesis(f"z = {plain.loc['z', 'upper']}")["p_value"], 0.1)
        close(ratios[["estimate", "lower", "upper"]], np.exp(plain[["estimate", "lower", "upper"]]))
        close(ratios["se"], plain["se"] * ratios["estimate"])
        summary = fit.summary(exponentiate=True)
        close(summary.parametric[["lower", "upper"]], fit.confint(exponentiate=True)[["lower", "upper"]])
        close(summary.parametric["p_value"], fit.summary().parametric["p_value"])
        assert "97.5%" in str(summary)


def test_a_joint_hypothesis_is_the_f_test_of_nested_linear_models(data):
    fit = gf.lm("y ~ z + w + I(w^2) + g", data)
    restricted = gf.lm('y ~ I(g != "a") + I(w - w^2 / 2) + offset(0.5 * z)', data)
    statistic = (restricted.deviance - fit.deviance) / 3 / fit.scale
    table = fit.hypothesis("gb = gc d", ["2*z - 1", "z == 0.5"], {"w": 1, "I(w^2)": 2})
    close(table.loc["joint", "df":], [3, fit.df_resid, statistic, stats.f.sf(statistic, 3, fit.df_resid)])
    close(table["estimate"].iloc[:2], [fit.coef["gb"] - fit.coef["gc d"], 2 * fit.coef["z"]])
    close(fit.hypothesis("(Intercept) + I(w ^ 2) / 2").iloc[0, 0], fit.coef.iloc[0] + fit.coef["I(w^2)"] / 2)
    close(fit.null_deviance, data.y.var() * (len(data) - 1))


def test_an_aliased_coefficient_cannot_be_tested(data):
    with pytest.warns(gf.ModelWarning):
        fit = gf.lm("y ~ z + I(2 * z)", data)
    with pytest.raises(gf.FormulaError, match="could not be estimated"):
        fit.hypothesis("I(2 * z) = 0")


def test_a_band_between_few_groups_has_their_degrees_of_freedom(data):
    d = data.assign(arm=np.where(data.site % 2, "p", "q"), y=data.y + np.sin(data.site))
    fit = gf.gam("y ~ arm + (1 | site)", d)
    close(fit.effect("arm", ["q"], reference="p")[BAND], fit.confint().loc[["armq"], BAND])


@pytest.mark.parametrize(
    "fitter",
    [
        lambda d: gf.lm("y ~ z * g + w", d),
        lambda d: gf.lm("y ~ 0 + z + g", d),
        lambda d: gf.glm("count ~ z + g", d, "poisson"),
        lambda d: gf.gam("y ~ s(age) + z + g + (1 | site)", d),
        lambda d: gf.gam("Surv(time, event) ~ s(age) + z", d, "cox.ph"),
    ],
)
@pytest.mark.parametrize("exclude", [None, "z"])
def test_the_terms_and_their_constant_add_up(data, fitter, exclude):
    fit = fitter(data)
    terms = fit.predict(data, "terms", exclude=exclude)
    whole = fit.predict(data, "terms")
    close(whole.sum(axis=1) + whole.attrs["constant"], fit.predict(data, "link"), atol=1e-9)
    close(terms.sum(axis=1) + terms.attrs["constant"], fit.predict(data, "link", exclude=exclude), atol=1e-9)


def test_each_linear_predictor_has_a_constant(data):
    fit = gf.gam(["y ~ s(age)", "~ z"], data, "gaulss")
    terms = fit.predict(data, "terms")
    close(terms.to_numpy() + terms.attrs["constant"], fit.predict(data, "link"))
