"""C() gives R's coefficients under R's names, and changes nothing that does not depend on the coding."""

import numpy as np
import pandas as pd
import pytest
from support import answers, assert_same_fit, close, quietly, simulated

import gamformula as gf

NAMED = pd.DataFrame(
    {"early": [3, 3, -2, -2, -2], "ab": [1, -1, 0, 0, 0], "ce": [0, 0, 1, 0, -1], "d": [0, 0, 1, -2, 1]}
)
ENV = {"named": NAMED, "plain": NAMED.to_numpy()}
CASES = [name for name, case in answers("contrasts").items() if "table" in case and "indexed" not in name]
CODINGS = ["C(f, sum)", "C(f, helmert)", "C(f, contr.sdif, 4)", 'C(f, base="c")', "C(f, named, 4)"]
RIGHT = "s(x, k=6) + {} * z + h"


@pytest.fixture(scope="module")
def rows():
    data = simulated()
    data["f"] = np.array(list("abcde"))[data["hour"] % 5]
    data["dose"] = pd.Categorical(np.array([1, 2, 5, 10])[data["age"] % 4])
    return data


@pytest.fixture(scope="module")
def treated(rows):
    return gf.gam(f"count ~ {RIGHT.format('f')}", rows, "poisson")


@pytest.mark.parametrize("name", CASES)
def test_coefficients_and_their_names_are_rs(name, rows):
    case = answers("contrasts")[name]
    family = {} if case["fitter"] == "lm" else {"family": case["family"]}
    fit = quietly(getattr(gf, case["fitter"]), case["formula"], rows, env=ENV, **family)
    table = fit.summary().parametric.dropna()
    assert list(table.index) == case["table"]["index"]
    tolerance = 1e-3 if case["fitter"] == "gam" else 1e-6
    close(table.iloc[:, :2], case["table"]["values"], tolerance, tolerance / 100)
    close(pd.concat([fit.predict(rows.iloc[[at]]) for at in range(2)]), case["fitted"][:2], tolerance)


def test_the_lasso_penalises_the_coded_columns(rows, tmp_path):
    case = answers("contrasts")["lasso"]
    fit = gf.lasso(case["formula"], rows, lam=0.01)
    assert list(fit.coef.index) == case["names"]
    close(fit.coef, case["coef"], atol=1e-7)
    fit.save(tmp_path / "model")
    close(gf.load(tmp_path / "model").predict(rows[:3]), fit.fitted[:3])


@pytest.mark.parametrize("coding", CODINGS)
def test_answers_do_not_depend_on_the_coding(coding, rows, treated, tmp_path):
    fit = gf.gam(f"count ~ {RIGHT.format(coding)}", rows, "poisson", env=ENV)
    assert_same_fit(fit, treated)
    interactions = [model.summary().terms.iloc[-1] for model in (fit, treated)]
    close(*interactions, 1e-4)
    columns = ["estimate", "se"]
    for ask in (
        lambda m: m.means("f"),
        lambda m: m.compare("f", adjust=None),
        lambda m: m.slopes("z", by="f"),
    ):
        close(ask(fit)[columns], ask(treated)[columns], 1e-4, 1e-7)
    effect = fit.effect(coding)
    assert list(effect["f"]) == list("abcde")
    close(np.diff(effect["estimate"]), np.diff(treated.effect("f")["estimate"]), 1e-4, 1e-7)

    fit.save(tmp_path / "model")
    loaded = gf.load(tmp_path / "model")
    close(loaded.predict(rows[:3]), fit.fitted[:3])
    close(loaded.effect(coding)[columns], effect[columns])
    close(loaded.sample(rows[:3], draws=4, seed=1), fit.sample(rows[:3], draws=4, seed=1))


def test_sum_contrasts_plot_each_level_about_zero(rows):
    fit = gf.lm("y ~ C(f, sum)", rows)
    close(fit.effect("f")["estimate"].diff()[1:4], fit.coef.diff()[2:5])
    (axes,) = fit.plot().axes
    assert [label.get_text() for label in axes.get_xticklabels()] == list("abcde")


def test_partitions_that_lack_levels_are_coded_alike(rows):
    dd = pytest.importorskip("dask.dataframe")
    formula = (
        'y ~ C(f, named) * x + C(g, contr.treatment(levels(g), base="c")) + C(site, contr.sum(nlevels(site)))'
    )
    frame = dd.from_pandas(rows.sort_values(["f", "g"], ignore_index=True), npartitions=4)
    pd.testing.assert_series_equal(gf.lm(formula, frame, env=ENV).coef, gf.lm(formula, rows, env=ENV).coef)


@pytest.mark.parametrize("coding", ["sum", "SAS", "base=7", "contr.sdif"])
def test_a_factor_with_very_many_levels_keeps_its_coding(coding, rng):
    data = pd.DataFrame({"g": np.tile(np.arange(260), 3), "y": rng.normal(size=780)})
    means = data.groupby("g")["y"].mean().to_numpy()
    expected = {
        "sum": (means - means.mean())[:-1],
        "SAS": (means - means[-1])[:-1],
        "base=7": np.delete(means - means[6], 6),
        "contr.sdif": np.diff(means),
    }
    close(gf.lm(f"y ~ C(g, {coding})", data).coef[1:], expected[coding], atol=1e-9)


def test_a_table_is_matched_to_the_levels_by_its_index(rows):
    shuffled = NAMED.set_axis(list("abcde")).iloc[[3, 0, 4, 2, 1]]
    fits = [
        gf.lm("y ~ C(f, M)", rows, env={"M": given}) for given in (NAMED, shuffled, NAMED.to_dict("list"))
    ]
    for fit in fits[1:]:
        pd.testing.assert_series_equal(fit.coef, fits[0].coef)


def test_a_column_may_share_its_name_with_contrasts(rows):
    fit = gf.lm("y ~ sum + C(g, sum)", rows.rename(columns={"x": "sum"}))
    close(fit.coef, gf.lm("y ~ x + C(g, contr.sum)", rows).coef)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("C(f, contr.summ)", "no contrasts named 'contr.summ'. Did you mean 'contr.sum'"),
        ("C(f, Helmert)", "Did you mean 'helmert'"),
        ('C(f, "deviation")', "The choices are 'contr.treatment'"),
        ("C(f, contr.sum(4))", "for 4 levels, but the rows used have 5"),
        ("C(g, named)", "for 5 levels, but the rows used have 3"),
        ("C(f, poly, scores=1:3)", "for 3 levels"),
        ("C(g, poly, scores=c(1, 1, 2))", "must all differ"),
        ("C(f, sum, 5)", "at most 4 contrasts"),
        ("C(f, sum, base=2)", "sum takes no argument 'base'"),
        ("C(f, named, base=2)", "can only follow the name of a function"),
        ("C(f, base=9)", 'For a name, write base="9"'),
        ('C(f, base="z")', "there is no level 'z'"),
        ('C(f, contr.treatment("b"))', 'write base="b"'),
        ('C(g, contr.treatment(c("b", "a", "c")))', "would go to the wrong ones"),
        ("C(g, cbind(c(1, 1, 1), c(1, 0, -1)))", "constant, or follows from the others"),
        ("C(g, c(1, NA, 0))", "finite numbers"),
        ("C(g, x)", "a row for each level"),
        ("C(f, labelled)", "lacks the level 'a'"),
        ("C(unit, poly)", "limited to 20"),
    ],
)
def test_unsuitable_contrasts_are_refused(term, message, rows):
    with pytest.raises((gf.FormulaError, gf.DataError), match=message):
        gf.lm(f"y ~ {term}", rows, env={**ENV, "labelled": NAMED.set_axis(list("vwxyz"))})


def test_a_factors_own_name_finds_its_main_effect(rows):
    fit = gf.gam("y ~ C(f, sum) * z", rows)
    pd.testing.assert_frame_equal(fit.effect("f"), fit.effect("C(f, sum)"))


def test_a_long_title_stays_within_its_panel(rows):
    figure = gf.gam('y ~ C(f, contr.treatment, base="c") * poly(z, 2) + s(x)', rows).plot()
    figure.draw_without_rendering()
    for ax in figure.axes:
        title = ax._left_title.get_window_extent()
        assert title.x1 < ax.get_window_extent().x1 + 0.05 * figure.bbox.width
