"""means, compare and slopes: against R, against averages of predictions, and under changes that cannot matter."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from every_kind import of_basis, of_family
from scipy import integrate, special, stats
from support import answers, close, quietly, simulated

import gamformula as gf
from gamformula.bases import BASES
from gamformula.design.layout import Layout
from gamformula.design.smooth import SmoothColumns
from gamformula.families import FAMILIES
from gamformula.inference import multiplicity

NUMBERS = ["estimate", "se", "lower", "upper"]
MODELS = {
    "binary": lambda d: gf.gam("yes ~ te(x, z, k=4) + g + s(u, by=g, k=4)", d, "binomial"),
    "counts": lambda d: gf.glm("count ~ log(age) * g + poly(x, 3) + h + offset(log(exposure))", d, "poisson"),
    "weighted": lambda d: gf.lm("y ~ g * h + x * g + yes", d, weights="w"),
    "trials": lambda d: gf.glm("cbind(wins, trials - wins) ~ g * x", d, "binomial"),
    "mixed": lambda d: gf.gam("y ~ g + x + (1 | site)", d),
    "cox": lambda d: gf.gam("Surv(size, yes) ~ g + x + strata(h)", d, "cox.ph"),
}
IN_R = {
    "binary_means": ("binary", lambda f: f.means({"x": [0.2, 0.7]})),
    "binary_pairs": ("binary", lambda f: f.compare("g")),
    "binary_odds": ("binary", lambda f: f.compare({"x": [0.2, 0.7]}, measure="odds_ratio")),
    "binary_slopes": ("binary", lambda f: f.slopes("u", by="g")),
    "count_slopes": ("counts", lambda f: f.slopes("age", by="h")),
    "offset_slope": ("counts", lambda f: f.slopes("exposure")),
    "count_grid": ("counts", lambda f: f.means("g", over="grid")),
    "count_dunnett": ("counts", lambda f: f.compare("g", against="b", over="grid", measure="ratio")),
    "count_trend": ("counts", lambda f: f.slopes("age", by="g", over="grid", scale="link")),
    "weighted_rows": ("weighted", lambda f: f.means("g")),
    "weighted_grid": ("weighted", lambda f: f.means(["g", "h"], over="grid")),
    "weighted_tukey": ("weighted", lambda f: f.compare("g", by="h", over="grid")),
    "weighted_holm": ("weighted", lambda f: f.compare("g", over="grid", adjust="holm")),
    "trials_weighted": ("trials", lambda f: f.means("g")),
    "trials_default": ("trials", lambda f: f.means("g", data=simulated(), weights=1)),
    "trials_grid": ("trials", lambda f: f.means("g", over="grid")),
    "mixed_grid": ("mixed", lambda f: f.means("g", over="grid")),
    "cox_profile": ("cox", lambda f: f.means({"g": "b", "x": 0.3, "h": "yes"}, times=[3, 4])),
}


def same(ours, theirs, rtol=1e-6):
    close(ours[NUMBERS], theirs[NUMBERS], rtol)


@pytest.mark.parametrize("case", IN_R)
def test_agrees_with_r(case, data):
    model, question = IN_R[case]
    table, expected = question(MODELS[model](data)), answers("means")[case]
    simulated_quantile = case in ("count_dunnett", "weighted_tukey")
    close((table["estimate"] - expected["estimate"]) / expected["se"], 0, atol=2e-3)
    close(table["se"], expected["se"], 1e-3)
    for end in {"lower", "upper"} & set(expected):
        close((table[end] - expected[end]) / expected["se"], 0, atol=0.02 if simulated_quantile else 2e-3)
    if "p_value" in expected:
        close(table["p_value"], expected["p_value"], 0.01 if simulated_quantile else 1e-4)


def test_an_empty_cell_is_nan_but_what_does_not_need_it_is_not(data):
    fit = quietly(gf.lm, "y ~ g * h + x", data[(data.g != "c") | (data.h != "yes")])
    with pytest.warns(gf.ModelWarning, match="cannot be estimated"):
        close(fit.means("g", over="grid")[NUMBERS], pd.DataFrame(answers("means")["empty_cell"]))
    with pytest.warns(gf.ModelWarning, match="cannot be estimated"):
        pairs = fit.compare("g")
    assert pairs["estimate"].isna().tolist() == [False, True, True]
    close(pairs["p_value"][0], quietly(fit.compare, "g", adjust=None)["p_value"][0])
    close(fit.slopes("x", over="grid")["estimate"], fit.coef["x"])
    assert fit.means(by=["g", "h"])["se"].gt(0).sum() == 5


def test_a_covariate_that_the_strata_absorb_has_no_hazard_ratio(data):
    data["older"] = (data.h == "yes") * 10.0
    fit = quietly(gf.gam, "Surv(size, yes) ~ x + older + strata(h)", data, "cox.ph")
    with pytest.warns(gf.ModelWarning, match="cannot be estimated"):
        assert fit.compare("older")["estimate"].isna().all()
    close(fit.compare({"x": [0, 1]})["estimate"], np.exp(fit.coef["x"]))
    assert fit.means({"x": 0.5}, times=3)["se"].gt(0).all()
    with pytest.raises(gf.FormulaError, match="does not depend on 'h'"):
        fit.compare("h")


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_averages_what_predict_gives(name, data):
    fit = of_family(name)

    def by_hand(rows):
        return np.atleast_1d(fit.predict(rows).mean())

    close(fit.means({"x": 0.3})["estimate"], by_hand(data.assign(x=0.3)))
    change = by_hand(data.assign(x=data.x + 1e-5)) - by_hand(data.assign(x=data.x - 1e-5))
    if name != "cox.ph":  # its slopes are of the log hazard
        close(fit.slopes("x")["estimate"], change / 2e-5, 1e-4, 1e-7)
    one, predicted = fit.means(data=data.head(1)), fit.predict(data.head(1), interval="confidence")
    if name in ("ocat", "ziP", "gfam"):  # predict takes their parameters as known
        assert (one["se"] > np.ravel(predicted["se"])).all()
    else:
        close(one[NUMBERS].T, [np.ravel(predicted[own]) for own in ("fit", "se", "lower", "upper")], 1e-4)
    if name == "gfam":  # its rows have no common link to average on
        return
    same(fit.means(over="grid", data=data.head(1)), one)
    same(fit.slopes("x", over="grid", data=data.head(1)), fit.slopes("x", data=data.head(1)), 1e-4)


@pytest.mark.parametrize("code", BASES)
def test_every_basis_has_the_error_of_its_mean_row(code):
    data = simulated().head(200)
    fit = of_basis(code, data)
    table = fit.means(by=list(fit._model.recipe.units)[1], scale="link")
    rows = fit.predict(data, type="lpmatrix").groupby(data[table.columns[0]]).mean().to_numpy()
    close(table["estimate"], rows @ fit.coef.fillna(0), 1e-6, 1e-9)
    close(table["se"] ** 2, np.sum(rows @ fit.cov().fillna(0).to_numpy() * rows, axis=1))


def test_chunks_loading_and_dask_change_nothing(data, tmp_path, monkeypatch):
    data.loc[5, "z"] = np.nan
    formula = "cbind(wins, trials - wins) ~ s(x, k=5) + log(age) * g + z + factor(hour %/% 12) + (1 | site)"
    fit = gf.gam(formula, data, "binomial", offset="u")

    def ask(fit, **more):
        return pd.concat(
            [
                fit.compare("g", **more),
                fit.slopes("age", by="g", **more),
                fit.means("g", over="grid", **more),
                fit.means({"x": [0.2, 0.5]}, exclude="(1 | site)", groups="averaged", **more),
            ]
        )

    expected = ask(fit)
    fit.save(tmp_path / "model")
    loaded = gf.load(tmp_path / "model")
    with pytest.raises(gf.DataError, match="data="):
        loaded.means("g")
    with pytest.warns(gf.ModelWarning, match="leaves out 1 of the rows"):
        same(ask(loaded, data=data), expected)
    with dask.config.set(scheduler="synchronous"):
        frame = dd.from_pandas(data.sort_values("g", ascending=False, ignore_index=True), npartitions=3)
        with pytest.warns(gf.ModelWarning, match="leaves out 1 of the rows"):
            same(ask(loaded, data=frame), expected)
        same(ask(gf.gam(formula, frame, "binomial", offset="u")), expected, 1e-3)
    monkeypatch.setattr(Layout, "shard_rows", 37)
    same(ask(fit), expected)


def test_a_fit_keeps_its_own_copy_of_only_the_predictors(data):
    fit = gf.glm("count ~ log(age) + g", data, "poisson", offset=data["u"].to_numpy())
    before = fit.slopes("age", by="g")
    same(fit.slopes("age", by="g", data=data, offset="u"), before)
    data.loc[:, ["age", "u"]] = 1
    same(fit.slopes("age", by="g"), before, 0)
    assert set(fit._training.rows.originals.columns) == {"age", "g", "(offset)"}
    with pytest.raises(gf.FormulaError, match="pass the table as data="):
        fit.means(by="h")
    with pytest.raises(gf.DataError, match="Pass offset="):
        fit.means(data=data)
    assert fit.means(by="h", data=data.assign(age=40), offset=0)["h"].tolist() == ["no", "yes"]


def test_terms_without_the_variable_are_evaluated_once(data, monkeypatch):
    fit, rows, parts = gf.gam("yes ~ s(x) + s(z)", data, "binomial"), [], SmoothColumns.parts

    def counted(self, own, *others):
        rows.append((self.labels[0], len(own)))
        return parts(self, own, *others)

    monkeypatch.setattr(SmoothColumns, "parts", counted)
    fit.means({"x": [0.1, 0.5, 0.9]})
    assert sorted(rows) == [("s(x)", 1)] * 3 + [("s(z)", 400)]


@pytest.mark.filterwarnings("ignore:.* is overdispersed")
def test_trials_count_as_the_rows_that_they_stand_for(data):
    grouped = data.head(40).assign(share=lambda d: d.wins / d.trials)
    single = grouped.loc[grouped.index.repeat(grouped.trials)]
    single = single.assign(won=single.groupby(level=0).cumcount() < single.wins)
    fit = gf.glm("share ~ g + x", grouped, "binomial", weights="trials")
    same(fit.compare("g"), gf.glm("won ~ g + x", single, "binomial").compare("g"), 1e-5)
    with pytest.warns(gf.ModelWarning, match="numbers of trials"):
        fit.means("g", data=grouped[["x"]])


def test_sampling_weights_weight_the_average_and_robust_errors_reach_it(data):
    fit = gf.glm("yes ~ g + x", data, "binomial", sampling_weights="w")
    close(fit.means()["estimate"], np.average(data.yes, weights=data.w))
    same(fit.means("g", data=data), fit.means("g"))
    clustered = gf.lm("y ~ h + x", data, vcov="~site")
    close(
        clustered.compare("h")[["se", "p_value"]].iloc[0],
        clustered.summary().parametric.iloc[1][["std_error", "p_value"]],
    )


def test_averaging_over_groups(data):
    counts = gf.gam("count ~ x + (x | site)", data, "poisson")
    options = {"exclude": "(x | site)", "variables": {"x": 0.8}}
    typical, averaged = counts.means(**options), counts.means(groups="averaged", **options)
    variance = np.array([1, 0.8]) @ counts.random_covariance()["site"] @ [1, 0.8]
    close(averaged[NUMBERS], typical[NUMBERS] * np.exp(variance / 2))
    same(counts.means(groups="averaged", over="grid", **options), averaged)
    assert [t["groups"][0] for t in (counts.means(), typical, averaged)] == ["fitted", "typical", "averaged"]
    with pytest.warns(gf.ModelWarning, match="groups in the data only"):
        counts.slopes("x")

    binary = gf.gam("cbind(wins, trials - wins) ~ x + s(site, bs='re')", data, "binomial")
    eta, deviation = binary.coef.iloc[:2] @ [1, 0.2], binary.variance_components()["std_dev"].iloc[0]
    expected = integrate.quad(lambda z: special.expit(eta + deviation * z) * stats.norm.pdf(z), -9, 9)[0]
    close(binary.means({"x": 0.2}, exclude="s(site)", groups="averaged")["estimate"], expected)


def test_a_mixed_model_has_satterthwaites_degrees_of_freedom(data):
    data["arm"] = np.where(data.site < "s08", "control", "treated")
    fit = gf.gam("y ~ arm + x + (1 | site)", data)
    row = fit.summary().parametric.loc["armtreated"]
    close(fit.compare("arm")[["se", "df", "p_value"]].iloc[0], row[["std_error", "df", "p_value"]])


def test_standardised_survival(data):
    fit = gf.gam("Surv(size, yes) ~ g + s(x, k=4) + strata(h)", data, "cox.ph")
    curves = fit.survival(data.assign(g="b"), [0.1, 3])
    table = fit.means({"g": "b"}, times=[0.1, 3])
    close(table["estimate"], curves.groupby("time")["survival"].mean())
    assert table.loc[0, NUMBERS].tolist() == [1, 0, 1, 1]
    ratios = fit.compare("g", against="a")
    close(ratios["estimate"], np.exp(fit.coef[["gb", "gc"]]))
    assert ratios["contrast"].tolist() == ["b / a", "c / a"]


@pytest.mark.parametrize(
    ("family", "link"), [("binomial", "logit"), ("binomial", "identity"), ("poisson", "identity")]
)
def test_intervals_stay_in_range(family, link):
    rare = pd.DataFrame({"g": np.repeat(["a", "b"], 20), "y": [1] + [0] * 19 + [1] * 19 + [0]})
    fit = gf.glm("y ~ g", rare, family, link=link)
    table = fit.means("g")
    assert table["lower"].min() > 0
    if family == "binomial":
        assert table["upper"].max() < 1
        assert fit.compare("g")["upper"][0] == 1


@pytest.mark.parametrize("df", [8.0, np.inf])
def test_simultaneous_tests_of_all_pairs_are_tukeys(df):
    first, second = np.triu_indices(5, 1)
    pairs = np.eye(5)[second] - np.eye(5)[first]
    statistics = np.linspace(0.3, 4, 10)
    found = multiplicity.simultaneous(statistics, np.full(10, df), 0.95, pairs @ pairs.T / 2)
    close(found.p_values, stats.studentized_range.sf(statistics * 2**0.5, 5, df), 0.02)
    close(found.multiples, stats.studentized_range.ppf(0.95, 5, df) / 2**0.5, 2e-3)


@pytest.mark.parametrize("over", ["rows", "grid"])
@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e12), (0, 1e-12)])
def test_slopes_follow_the_units(data, shift, scale, over):
    formula = "y ~ s(age, k=5) + g * x + age:x"
    expected = gf.gam(formula, data).slopes("age", by="g", over=over)
    moved = gf.gam(formula, data.assign(age=data.age * scale + shift)).slopes("age", by="g", over=over)
    close((moved[NUMBERS] * scale - expected[NUMBERS]).div(expected["se"], axis=0), 0, atol=1e-2)
    moved = gf.gam(formula, data.assign(y=data.y * scale + shift)).slopes("age", by="g", over=over)
    close((moved[NUMBERS] / scale - expected[NUMBERS]).div(expected["se"], axis=0), 0, atol=1e-3)


def test_a_class_that_is_all_but_certain_has_a_narrow_interval(data):
    fit = gf.gam(["g ~ x", "~ x"], data.assign(x=data.x + (data.g == "c") * 0.7), "multinom")
    table = fit.means({"x": np.linspace(3, 9, 40)})
    assert table.query("output == 'c'")["lower"].min() > 0.99


def test_slopes_near_zero_and_at_jumps(data):
    data["tiny"] = np.exp(-16 * data.u)
    fit = gf.lm("y ~ log(tiny) + age + floor(age / 10) + I(age >= 65) + sqrt(hour)", data)
    close(fit.slopes("tiny")["estimate"], fit.coef["log(tiny)"] * np.mean(1 / data.tiny))
    with pytest.warns(gf.ModelWarning, match="leaves out the jumps"):
        close(fit.slopes("age")["estimate"], fit.coef["age"])
    with pytest.raises(gf.DataError, match="no derivative in hour"):
        fit.slopes("hour")
    close(fit.slopes("hour", at=[4, 9])["estimate"], fit.coef["sqrt(hour)"] / np.array([4, 6]))


@pytest.mark.parametrize("as_text", [False, True])
def test_dates(data, as_text):
    start = pd.Timestamp("2021-01-01", tz=None if as_text else "Europe/Paris")
    when = start + pd.to_timedelta(data.age, "D")
    fit = gf.gam(
        "y ~ s(when, k=5) + g + I(x * (when > '2021-02-10'))",
        data.assign(when=when.astype(str) if as_text else when),
    )
    plain = gf.gam("y ~ s(age, k=5) + g + I(x * (age > 40))", data)
    same(fit.slopes("when"), plain.slopes("age"), 1e-4)
    same(fit.means("g", over="grid"), plain.means("g", over="grid"), 1e-4)
    same(fit.means({"when": "2021-01-31"}), plain.means({"age": 30}), 1e-4)


def test_values_come_back_as_the_user_knows_them(data):
    data = data.assign(flag=data.x > 0.5, third=data.hour // 8, se=pd.Categorical(data.g, ["c", "a", "b"]))
    fit = gf.lm("y ~ flag + factor(third) + se + yes", data)
    table = fit.means(["flag", "third"], by="se")
    assert table.columns.tolist() == ["se_", "flag", "third", "estimate", "se", "df", "lower", "upper"]
    assert table.iloc[:4, :3].to_numpy().tolist() == [
        ["c", False, 0],
        ["c", False, 1],
        ["c", False, 2],
        ["c", True, 0],
    ]
    assert fit.compare("third", against="1")["contrast"].tolist() == ["0 - 1", "2 - 1"]
    assert fit.compare("yes", by="yes")["by_yes"].tolist() == [0, 1]
    both = fit.compare({"flag": None, "yes": [1]}, against={"flag": False, "yes": 0})
    close(both["estimate"], fit.coef["yes"] + np.array([0, fit.coef["flagTRUE"]]))


def test_extrapolation_is_reported_once(data):
    with pytest.warns(gf.ModelWarning, match="well outside") as caught:
        gf.gam("y ~ s(x)", data).means({"x": [2, 3]})
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (lambda f: f.means("gg"), "Did you mean 'g'"),
        (lambda f: f.means("s(x)"), "not a term"),
        (lambda f: f.means("y"), "in the response"),
        (lambda f: f.means("x"), "needs values"),
        (lambda f: f.means({"x": [np.nan]}), "none missing"),
        (lambda f: f.means({"g": "d"}), "'d' is not one of"),
        (lambda f: f.means("g", times=1), "cox.ph"),
        (lambda f: f.means("g", groups="averaged"), "has none"),
        (lambda f: f.means("g", weights="w"), "goes with `data`"),
        (lambda f: f.means("g", data=simulated().head(0)), "no row"),
        (lambda f: f.means("g", data=simulated()[["x"]]), "no column named 'z'"),
        (lambda f: f.compare({"x": 1}), "two values"),
        (lambda f: f.compare("g", against=["a", "b"]), "one value for each"),
        (lambda f: f.compare("g", measure="odds_ratio"), "needs probabilities"),
        (lambda f: f.compare("g", measure="ratio", scale="link"), "response scale"),
        (lambda f: f.slopes("g"), "no slope"),
        (lambda f: f.plot_means("g", ovr="grid"), "Did you mean 'over'"),
    ],
)
def test_bad_questions(data, question, message):
    fit = gf.gam("y ~ s(x, k=4) + g + z", data)
    with pytest.raises((gf.FormulaError, gf.DataError), match=message):
        question(fit)


def test_a_function_of_all_the_rows_is_never_evaluated_again(data):
    fit = quietly(gf.lm, "y ~ g + centred(z)", data, env={"centred": lambda z: z - z.mean()})
    same(fit.means("g"), gf.lm("y ~ g + z", data).means("g"))
    with pytest.raises(gf.DataError, match="depends on the other rows"):
        fit.means({"z": 1})


def test_plots_show_the_tables(data):
    fit = gf.gam("yes ~ te(x, z, k=3) + g + h", data, "binomial")
    (ax,) = fit.plot_means(["x", "g"]).axes
    x, y = ax.lines[1].get_data()
    close(y, fit.means({"x": x, "g": "b"})["estimate"])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "b", "c"]
    assert [ax.get_title("left") for ax in fit.plot_means(["x", "z"], by="h").axes] == ["h = no", "h = yes"]
    (ax,) = fit.plot_comparisons("g", measure="ratio").axes
    close(ax.lines[0].get_xdata(), fit.compare("g", measure="ratio")["estimate"])
    assert ax.get_xscale() == "log"


def test_hazards_do_not_depend_on_a_covariates_origin(data):
    near, far = (gf.gam("Surv(size, yes) ~ g + x", data.assign(x=data.x + own), "cox.ph") for own in (0, 1e5))
    close(far.compare("g")[NUMBERS], near.compare("g")[NUMBERS], 1e-5)
    close(far.slopes("x")[["estimate", "se"]].iloc[0], near.confint().loc["x", ["estimate", "se"]], 1e-4)
    same(near.slopes("x", scale="Response"), near.slopes("x", scale="link"))
    with pytest.raises(gf.FormulaError, match="no differences"):
        near.compare("g", measure="difference")


def test_strata_have_no_hazard_ratio(data):
    fit = gf.gam("Surv(size, yes) ~ x:h + strata(h)", data, "cox.ph")
    with pytest.raises(gf.FormulaError, match="own baseline hazard"):
        fit.compare("h")
    assert len(fit.compare("h", times=3)) == 1
    close(np.log(fit.compare({"x": [0, 1]}, by="h")["estimate"]), fit.coef)


@pytest.mark.parametrize("over", ["rows", "grid"])
def test_class_probabilities_allow_for_the_cut_points(over, rng, tmp_path):
    rows = pd.DataFrame({"grade": rng.choice([1, 2, 3, 4], 2000, p=[0.1, 0.2, 0.3, 0.4])})
    fit = gf.gam("grade ~ 1", rows, "ocat", method="ML")
    table = fit.means(over=over)
    shares = table["estimate"]
    close(table["se"], np.sqrt(shares * (1 - shares) / 2000), 1e-2)
    fit.save(tmp_path / "fit")
    close(gf.load(tmp_path / "fit").means(over=over, data=rows)[NUMBERS], table[NUMBERS])
