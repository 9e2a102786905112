"""lme4's bar terms: against lmer, glmer and gamm, closed forms and invariances."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from every_kind import CALLS, RESPONSES
from support import REFERENCE, answers, assert_same_fit, close, quietly, simulated

import gamformula as gf
from gamformula.families import FAMILIES, resolve_family

R = answers("bars")
LME4 = [name for name, case in R.items() if "arguments" in case]


@pytest.fixture(scope="module")
def data():
    return pd.read_csv(REFERENCE / "bars.csv")


@pytest.fixture(scope="module")
def slopes(data):
    return gf.gam("y ~ x + (x | school)", data)


@pytest.mark.parametrize("name", LME4)
@pytest.mark.filterwarnings("ignore:.* is overdispersed")
def test_the_estimates_are_lme4s(name, data):
    case = R[name]
    fit = gf.gam(data=data, **case["arguments"])
    summary = fit.summary()
    estimates, errors = np.reshape(case["fixed"]["values"], (-1, 2)).T
    assert fit.converged
    assert list(summary.parametric.index) == case["fixed"]["index"]
    close((summary.parametric["estimate"] - estimates) / errors, 0, atol=1e-3)
    close(fit.fitted[:20], case["fitted"], 1e-3, 1e-3)
    close(-fit.score, case["loglik"], 0, 1e-3)
    assert ("Singular fit" in str(summary)) == case["singular"]

    # Under ML, lme4's standard errors use the ML scale, and ours one that allows for the fixed effects.
    sigma = np.sqrt(summary.residual_variance or 1)
    close(sigma, case["sigma"], 1e-4)
    close(summary.parametric["std_error"] * sigma / np.sqrt(fit.scale), errors, 1e-3)

    covariances = fit.random_covariance()
    assert set(covariances) == set(case["covariances"])
    for group, theirs in case["covariances"].items():
        assert list(covariances[group].index) == theirs["index"]
        close(covariances[group], theirs["values"], 2e-3, 1e-4)
    effects = fit.random_effects()
    for group, theirs in case["effects"].items():  # lme4 puts a factor's terms side by side
        ours = pd.concat([effects[key]["estimate"] for key in effects if key.split(".")[0] == group], axis=1)
        assert list(ours.index) == theirs["index"]
        close(ours, theirs["values"], 0, 2e-3)


def test_a_smooth_beside_correlated_slopes_is_gamms(data):
    fit, case = gf.gam("bent ~ s(x, k=8) + z + (z | school)", data), R["gamm"]
    close(fit.fitted[:20], case["fitted"], 0, 1e-3)
    close(np.sqrt(fit.scale), case["sigma"], 1e-4)
    close(fit.random_covariance()["school"], case["covariance"], 2e-3)
    assert list(fit.summary().smooths.index) == ["s(x)"]
    close(fit.summary().smooths["edf"], case["edf"], 5e-3)


def test_the_intervals_are_nlmes(slopes):
    table = slopes.variance_components()
    assert list(table.index) == ["sd_(Intercept)|school", "sd_x|school", "cor_x.(Intercept)|school", "scale"]
    ours, theirs = table[["lower", "std_dev", "upper"]].to_numpy(), np.array(R["intervals"]["values"])
    close(ours[:, 1], theirs[:, 1], 1e-4)
    # nlme differences its likelihood for the Hessian, which leaves two or three digits in each width.
    close(*(np.diff(np.log(ends[[0, 1, 3]])) for ends in (ours, theirs)), 0.01)
    close(*(np.diff(np.arctanh(ends[2])) for ends in (ours, theirs)), 0.01)


def test_terms_come_in_the_formulas_order_under_lme4s_names(data):
    fit = gf.gam("y ~ (1 | item) + (x || school) + (0 + z | f/room)", data)
    assert list(fit.random_covariance()) == ["item", "school", "school.1", "room:f", "f"]
    labels = ["(1 | item)", "(1 | school)", "(0 + x | school)", "(0 + z | room:f)", "(0 + z | f)"]
    assert list(fit.predict(type="terms").columns) == list(fit.sp.index) == labels
    assert fit.formula == "y ~ (1 | item) + (x || school) + (0 + z | f/room)"
    assert list(fit.coef.index[[1, 33]]) == ["item[1]:(Intercept)", "school.1[s01]:x"]


def test_a_double_bar_in_a_call_is_still_a_logical_or(data):
    fit = gf.gam("y ~ I(x > 3 || z > 1) + (1 | school)", data)
    assert fit.coef.index[1] == "I(x > 3 | z > 1)TRUE"


@pytest.mark.parametrize("method", ["REML", "ML", "GCV", "NCV"])
def test_independent_terms_are_those_of_bs_re(data, method):
    bars = gf.gam("count ~ s(z) + (x || school)", data, "poisson", method=method)
    text = 'count ~ s(z) + s(school, bs="re") + s(x, school, bs="re")'
    smooths = gf.gam(text, data, "poisson", method=method)
    assert_same_fit(bars, smooths)
    close(bars.sp[1:], smooths.sp[1:], 1e-3)
    close(bars.coef, smooths.coef, 0, 1e-4)
    close(bars.variance_components()[1:], smooths.variance_components()[1:], 1e-3)
    close(bars.concurvity(), smooths.concurvity(), 0, 1e-4)
    close(bars.effect("(0 + x | school)").iloc[:, 1:], smooths.effect("s(x,school)").iloc[:, 1:], 0, 1e-4)


@pytest.mark.parametrize("groups", ["school", "school:room:f"])
def test_the_posterior_is_that_of_the_mixed_model_equations(data, groups):
    fit = gf.gam(f"y ~ x + (x | {groups})", data)
    matrix, prior = fit.predict(type="lpmatrix").to_numpy(), fit.random_covariance()[groups]
    precision = matrix.T @ matrix / fit.scale
    precision[2:, 2:] += np.kron(np.eye(len(precision) // 2 - 1), np.linalg.inv(prior))
    covariance = np.linalg.inv(precision)
    close(fit.cov(), covariance, 1e-4, 1e-7)
    close(fit.coef, covariance @ matrix.T @ data.y / fit.scale, 1e-4, 1e-6)

    effects, table = fit.random_effects()[groups], fit.effect(groups)
    for estimates, errors in (effects["estimate"], effects["se"]), (table["estimate"], table["se"]):
        close(np.ravel(estimates), fit.coef[2:], 1e-9, 1e-12)
        close(np.ravel(errors), np.sqrt(covariance.diagonal()[2:]), 1e-4)


@pytest.mark.parametrize(("shift", "unit"), [(1e9, 1), (0, 1e12), (0, -1e-12)])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_slopes_origin_and_units_do_not_matter(data, family, shift, unit):
    plain = gf.gam("count ~ x + (x | school)", data, family)
    moved = gf.gam("count ~ x + (x | school)", data.assign(x=shift + unit * data.x), family)
    assert_same_fit(moved, plain)
    close(moved.aic, plain.aic)
    close(
        moved.random_covariance()["school"].iloc[1, 1] * unit**2,
        plain.random_covariance()["school"].iloc[1, 1],
        1e-4,
    )
    assert ("Singular" in str(moved.summary())) == (family == "gaussian")


def test_untidy_rows_give_the_same_fit(data):
    formula = "y ~ x + (x | school) + (1 | room:item)"
    extra = data.head(3).assign(school=[None, "s01", "gone"], item=[1, np.nan, 99], w=[1, 1, 0])
    untidy = pd.concat([data.assign(w=1.0), extra]).sample(frac=1, random_state=0)
    untidy = untidy.astype({"school": "category", "room": "Int64"}).assign(y=lambda rows: 1e12 * rows.y)
    ours, clean = gf.gam(formula, untidy, weights="w"), gf.gam(formula, data)
    close(ours.coef / 1e12, clean.coef, 1e-5, 1e-6)
    assert list(ours.coef.index) == list(clean.coef.index)


def test_a_variance_of_zero_is_a_clean_fit_that_says_so(data):
    fit = gf.gam("noise ~ x + (1 | school)", data)
    assert fit.random_covariance()["school"].iloc[0, 0] == 0
    assert "the variance of (1 | school) is estimated as zero" in str(fit.summary())
    close(fit.fitted, gf.lm("noise ~ x", data).fitted, 0, 1e-5)
    assert fit.variance_components().iloc[0].tolist() == [0, 0, np.inf]


def test_a_perfect_correlation_is_a_clean_fit_that_says_so(data):
    fit = gf.gam("count ~ x + (x | school)", data)
    assert "the correlation in (x | school) is estimated as 1." in str(fit.summary())
    close(fit.variance_components().loc["cor_x.(Intercept)|school"], [1, -1, 1], 1e-12)
    assert np.isfinite(fit.aic)


def test_identical_groups_have_no_variance_at_all():
    rows = pd.DataFrame(
        {"x": np.tile([0, 1, 2, 3.0], 6), "y": np.tile([0, 2, 1, 3.0], 6), "g": np.arange(24) // 4}
    )
    fit = gf.gam("y ~ x + (x | g)", rows)
    assert fit.converged
    assert not fit.random_covariance()["g"].to_numpy().any()
    assert "every variance of (x | g) is estimated as zero" in str(fit.summary())


def test_the_summary_warns_when_the_errors_are_negligible(rng):
    group, x = np.divmod(np.arange(80), 8)
    level, slope = rng.normal(size=(2, 10))[:, group]
    fit = quietly(gf.gam, "y ~ x + (x | g)", {"y": level + slope * x, "x": x, "g": group})
    close(fit.fitted, level + slope * x, 0, 1e-6)
    assert "The errors are negligible beside (x | g)" in str(fit.summary())


def test_the_summary_has_lme4s_table_in_every_markup(data):
    summary = gf.gam("y ~ x + (x | school) + (1 | item) + (1 | school:room)", data).summary()
    table, theirs = summary.variances, np.array(R["crossed"]["covariances"]["school"]["values"])
    assert table["levels"].tolist() == [20, 20, 12, 60, pd.NA]
    close(table.loc["school", "variance"], theirs.diagonal(), 2e-3)
    correlation = theirs[0, 1] / np.sqrt(theirs.diagonal().prod())
    close(table["corr_1"], [np.nan, correlation, np.nan, np.nan, np.nan], 2e-3)
    for text in (str(summary), summary.to_html(), summary.to_markdown(), summary.to_latex()):
        assert "Number of obs: 360, groups: school, 20; item, 12; school:room, 60" in text
        assert all(cell in text for cell in ("Groups", "Std.Dev.", "Corr", "Residual", f"{correlation:.2f}"))
    assert summary.smooths.empty


@pytest.mark.parametrize(
    ("name", "left"),
    [
        ("(x | item)", ["(1 | room:school)", "(1 | school)"]),
        ("1+x|item", ["(1 | room:school)", "(1 | school)"]),
        ("item", ["(1 | room:school)", "(1 | school)"]),
        ("(1 | school/room)", ["(x | item)"]),
        ("(1 | school:room)", ["(x | item)", "(1 | school)"]),
        ("school", ["(x | item)", "(1 | room:school)"]),
    ],
)
def test_a_term_is_excluded_by_any_natural_name(data, name, left):
    fit = gf.gam("y ~ (x | item) + (1 | school/room)", data)
    close(fit.predict(exclude=name), fit.coef.iloc[0] + fit.predict(type="terms")[left].sum(axis=1))


def test_a_name_for_several_terms_plots_them_all_but_has_no_one_effect(data):
    fit = gf.gam("y ~ x + (x || school)", data)
    assert list(fit.plot_data("school")) == ["(1 | school)", "(0 + x | school)"]
    with pytest.raises(gf.FormulaError, match="stands for several terms"):
        fit.effect("(x || school)")


def test_a_new_group_adds_its_covariance_to_a_prediction(slopes, data):
    slopes = gf.gam("y ~ x + (x | school)", data, sp=slopes.sp)  # so the covariance is known
    new = pd.DataFrame({"x": [0.0, 4.0], "school": "new"})
    line = np.column_stack([np.ones(2), new.x])
    between = line @ (slopes.cov().iloc[:2, :2] + slopes.random_covariance()["school"]).to_numpy() @ line.T
    with pytest.warns(gf.ModelWarning, match="never saw: 'new'"):
        unseen = slopes.predict(new, interval="prediction")
    close(unseen, slopes.predict(new[["x"]], interval="prediction", exclude="school"))
    close(unseen["fit"], line @ slopes.coef[:2])
    widths = (unseen["upper"] - unseen["fit"]) / np.sqrt(between.diagonal() + slopes.scale)
    close(widths, 1.967, 1e-3)  # Student's t, on the residual degrees of freedom
    close(np.cov(quietly(slopes.sample, new, draws=20_000)), between, 0.04)


def test_an_unseen_combination_is_a_new_group_and_the_rest_match_by_value(data):
    known = data[(data.school != "s01") | (data.room != 1)]
    fit = gf.gam("y ~ (1 | school/room)", known)
    effects = {name: table["estimate", "(Intercept)"] for name, table in fit.random_effects().items()}
    assert len(effects["room:school"]) == 59
    with pytest.warns(gf.ModelWarning, match="room:school has levels that the fit never saw: '1:s01'"):
        found = fit.predict({"school": ["s01", "s01"], "room": ["1.0", "2.0"]})
    close(found - fit.coef.iloc[0] - effects["school"]["s01"], [0, effects["room:school"]["2:s01"]], 0, 1e-12)


def test_nested_labels_cost_only_the_combinations_that_occur(rng):
    inner = np.arange(12_000) // 2
    y = rng.normal(size=3000)[inner // 2] + rng.normal(size=6000)[inner] + rng.normal(size=12_000)
    fit = gf.gam("y ~ (1 | a/b)", {"y": y, "a": inner // 2, "b": inner})
    assert len(fit.coef) == 1 + 6000 + 3000
    close(fit.summary().variances["std_dev"], 1, 0.06)


def test_given_smoothing_parameters_reproduce_a_fit(data):
    formula = "y ~ (x + z | school) + s(w) + (1 | item)"
    fit = gf.gam(formula, data)
    for given in (fit.sp, fit.sp[1:7], fit.sp[["s(w)"]]):
        again = gf.gam(formula, data, sp=given)
        close(again.fitted, fit.fitted, 0, 1e-4)
        close(again.random_covariance()["school"], fit.random_covariance()["school"], 1e-3)
    stiffer = gf.gam(formula, data, sp=10 * fit.sp)
    ratio = stiffer.random_covariance()["school"] / fit.random_covariance()["school"]
    close(ratio, stiffer.scale / fit.scale / 10, 1e-4)


@pytest.mark.parametrize(
    ("sp", "message"), [([1, -1, -1], "all 3 values"), ([0, 1, 1], "above zero"), ([1, 1, 0.1], "beyond ±1")]
)
def test_smoothing_parameters_that_make_no_covariance_are_refused(data, sp, message):
    with pytest.raises(gf.FormulaError, match=message):
        gf.gam("y ~ (x | school)", data, sp=sp)


@pytest.mark.parametrize("options", [{"method": "GCV"}, {"method": "NCV"}, {"gamma": 2}, {"select": True}])
def test_other_criteria_find_their_own_minimum(data, options):
    formula = "bent ~ s(x, k=8) + (z | school)"
    fit = gf.gam(formula, data, **options)
    assert fit.converged
    assert fit.summary().smooths.loc["s(x)", "p_value"] < 1e-6
    for name in fit.sp.index[-3:]:
        for factor in (0.95, 1.05):
            moved = fit.sp * np.where(fit.sp.index == name, factor, 1)
            assert gf.gam(formula, data, sp=moved, **options).score > fit.score


def test_a_smooth_can_be_tested_and_constrained_beside_correlated_slopes(data):
    tests = gf.gam("bent ~ s(x) + s(w) + (z | school)", data).nonlinearity()
    assert tests.loc["s(x)", "p_value"] < 1e-4 < tests.loc["s(w)", "p_value"]
    rising = gf.gam('bent ~ s(x, shape="increasing") + (z | school)', data)
    assert np.diff(rising.effect("s(x)")["estimate"]).min() > -1e-8


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_takes_bar_terms_in_every_predictor(name, tmp_path):
    family, rows = resolve_family(CALLS.get(name, name), None), simulated()
    others = ["~ (1 | site)"] * (0 if family.categorical else family.predictors - 1)
    first = f"{RESPONSES.get(name, 'size')} ~ z + "
    fit = quietly(gf.gam, [first + "(z | site)", *others], rows, family)
    assert fit.converged
    assert len(fit.random_covariance()) == fit.family.predictors
    # The quantile loss is tuned to each model, and shash's criterion falls towards a cliff without the correlation.
    if name not in ("quantile", "shash"):
        independent = quietly(gf.gam, [first + "(z || site)", *others], rows, family)
        assert fit.score < independent.score + 1e-3
    fit.save(tmp_path / "model.gam")
    assert str(gf.load(tmp_path / "model.gam").summary()) == str(fit.summary())


def test_a_saved_model_predicts_for_new_groups_as_before(data, tmp_path):
    fit = gf.gam("y ~ s(w) + (x | school/room) + (0 + z | factor(item %% 6))", data)
    fit.save(tmp_path / "model.gam")
    loaded, new = gf.load(tmp_path / "model.gam"), data.head().assign(room=[1, 2, 3, 8, 9])
    close(*(quietly(own.predict, new, interval="prediction") for own in (loaded, fit)), 1e-10)
    close(*(own.predict(new, exclude="(x | school/room)") for own in (loaded, fit)), 1e-10)
    close(loaded.variance_components(), fit.variance_components(), 1e-10)
    pd.testing.assert_frame_equal(*(own.random_effects()["room:school"] for own in (loaded, fit)))


def test_dask_gives_the_same_fit_when_no_partition_has_every_group(data):
    formula = "count ~ x + (x | school) + (1 | item:room) + (1 | school:room:f)"
    rows = data.sort_values(["item", "school"], ignore_index=True)
    frame = dd.from_pandas(rows, npartitions=7)
    lazy, local = gf.gam(formula, frame, "poisson"), gf.gam(formula, rows, "poisson")
    assert list(lazy.coef.index) == list(local.coef.index)
    close(lazy.coef, local.coef, 0, 1e-5)
    close(lazy.predict(frame).compute(), local.fitted, 1e-5)


def test_a_caterpillar_plot_names_few_levels_and_thins_many(slopes, rng):
    tables = slopes.plot_data("school")
    assert list(tables) == ["(x | school), (Intercept)", "(x | school), x"]
    ranked = slopes.random_effects()["school"]["estimate", "x"].sort_values()
    axes = slopes.plot("school").axes[1]
    assert [label.get_text() for label in axes.get_yticklabels()] == list(ranked.index)
    close(axes.lines[-1].get_xdata(), ranked)

    group = np.arange(6000) // 2
    many = gf.gam("y ~ (1 | g)", {"y": rng.normal(size=3000)[group] + rng.normal(size=6000), "g": group})
    axes = many.plot().axes[0]
    assert axes.get_ylabel() == "Rank of g\n(400 of 3,000 shown)"
    close(axes.lines[-1].get_xdata()[[0, -1]], [many.coef[1:].min(), many.coef[1:].max()])


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("z + x || school + f", r"needs parentheses, as in y ~ x \+ \(x \|\| school\)"),
        ("(s(x) | school)", 'cannot be inside a bar term.*bs="fs"'),
        ("(offset(x) | school)", "cannot be inside a bar term"),
        ("(. | school)", "must name its variables"),
        ("(1 | school | room)", "one bar"),
        ("(0 | school)", "nothing is left to vary"),
        ("(x | 1)", "must be followed by the column"),
        ("x * (1 | school)", "cannot be part of an interaction"),
        ("(1 | schol)", "Did you mean 'school'"),
        ("(1 | one)", "single level"),
        ("(1 | row)", "a level for each of the 360 rows"),
        ("(school | x)", r"looks like a measurement.*factor\(x\)"),
        ("(1 | school) + (x | school)", r"\(Intercept\) varies with school in both"),
        ("(1 | school:room) + (1 | school/room)", "in both"),
        ('(x | school) + s(x, school, bs="re")', "the same random effect"),
        ("(x + I(2 * x) | school)", "a combination of the other columns"),
        ("(factor(row %% 30) | school)", "30 correlated coefficients"),
    ],
)
def test_mistakes_say_what_is_wrong(data, right, message):
    with pytest.raises((gf.FormulaError, gf.DataError), match=message):
        gf.gam(f"y ~ {right}", data.assign(one="a", row=range(len(data))))


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("(1 | school) + (1 | school)", "in the formula twice"),
        ("(1 | school/copy)", "split the rows into the same groups"),
        ("school + (1 | school)", "a fixed mean"),
        ("(f || school)", "not the levels of a factor"),
        ("(x | pair)", "360 coefficients for 360 rows"),
    ],
)
def test_variances_that_the_data_cannot_settle_get_a_warning(data, right, message):
    with pytest.warns(gf.ModelWarning, match=message):
        gf.gam(f"y ~ {right}", data.assign(copy=data.school, pair=np.arange(len(data)) // 2))


def test_a_level_for_each_row_is_fine_if_the_scale_is_known(rng):
    y = rng.normal(0, 2, 50)
    fit = gf.gam("y ~ (1 | study)", {"y": y, "study": range(50)}, scale=1)
    close(fit.random_covariance()["study"], y.var(ddof=1) - 1, 1e-5)


@pytest.mark.parametrize("function", [gf.lm, gf.glm, gf.loess, gf.smooth_spline, gf.elastic_net])
def test_other_fitters_show_the_call_to_write(data, function):
    with pytest.raises(gf.FormulaError, match=r"gf.gam\('y ~ x \+ \(1 \| school\)', data\)"):
        function("y ~ x + (1|school)", data)


def test_a_model_without_bar_terms_has_no_tables_of_them(data):
    fit = gf.gam('y ~ s(school, bs="re")', data)
    assert fit.summary().variances.empty
    for method in (fit.random_covariance, fit.random_effects):
        with pytest.raises(gf.FormulaError, match="no bar term"):
            method()
