"""`effect` and `difference`, against predictions, closed forms and invariances."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import close

import gamformula as gf

pytestmark = pytest.mark.tables
BAND = ["estimate", "se", "lower", "upper"]
AT = np.linspace(0.1, 0.9, 5)


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(3)
    x, z, w = rng.random((3, 600))
    g, unit = rng.choice(["a", "b", "c"], 600), rng.permutation(600) % 200
    eta = np.sin(5 * x) + (g == "b") * (1 + np.cos(4 * z)) + w**2 + rng.normal(0, 0.3, 200)[unit]
    columns = {"x": x, "z": z, "w": w, "g": g, "unit": unit}
    return pd.DataFrame(columns | {"y": rng.normal(eta, 0.4), "count": rng.poisson(np.exp(eta))})


@pytest.fixture(scope="module")
def fit(frame):
    return gf.gam('y ~ s(x) + g + s(z, by=g) + poly(w, 2) + s(unit, bs="re")', frame)


def spread(fit, matrix):
    matrix = np.asarray(matrix)
    return np.sqrt(np.sum(matrix @ fit.cov().to_numpy() * matrix, axis=1))


@pytest.mark.parametrize("term", ["s(x)", "s(z):gb", "s(unit)"])
def test_a_smooth_is_its_column_of_the_terms(fit, frame, term):
    rows = frame[frame.g == "b"].head(8)
    table = fit.effect(term, rows, with_mean=False, unconditional=False)
    terms = fit.predict(rows, "terms", interval="confidence")
    assert table.index.equals(rows.index)
    close(table[BAND], terms.xs(term, axis=1, level=1))


def test_the_band_includes_the_mean_of_the_other_terms(fit, frame):
    matrix = fit.predict(frame, "lpmatrix")
    others = [name for name in matrix if not name.startswith("s(x)")]
    matrix[others] = np.tile(matrix[others].mean(), (len(matrix), 1))
    close(fit.effect("s(x)", frame)["se"], spread(fit, matrix))
    close(fit.effect("s(x)", frame, scale="response")["estimate"], matrix @ fit.coef, atol=1e-9)


def test_a_point_constraint_closes_the_band(frame):
    close(gf.gam("y ~ s(x, pc=0.3)", frame).effect("x", 0.3)[BAND], 0, atol=1e-6)


@pytest.mark.parametrize("term", ["g", "log(x)", "ns(z, df = 3)", "poly(w, 2)"])
def test_parametric_terms_are_centred_as_in_lm(frame, term):
    linear = gf.lm("y ~ g + log(x) + ns(z, df=3) + poly(w, 2)", frame)
    terms = linear.predict(frame, "terms", se=True).xs(term, axis=1, level=1)
    close(linear.effect(term, frame, with_mean=False)[["estimate", "se"]], terms, atol=1e-10)
    close(linear.effect(term, frame)["se"] ** 2, terms["se"] ** 2 + linear.scale / len(frame))


def test_an_interaction_gives_each_level_its_slope(frame):
    linear = gf.lm("y ~ x * g", frame)
    slopes = linear.effect("x:g", 0.5, derivative=1)
    close(slopes["estimate"], linear.coef["x"] + np.array([0, linear.coef["x:gb"], linear.coef["x:gc"]]))


def test_derivatives_of_a_polynomial_are_exact_to_the_ends(frame):
    cubic = gf.lm("y ~ poly(x, 3, raw=TRUE)", frame)
    for order in (1, 2):
        table = cubic.effect("x", derivative=order)
        matrix = np.column_stack(
            [np.polynomial.Polynomial.basis(k).deriv(order)(table.x.to_numpy()) for k in range(4)]
        )
        close(table["estimate"], matrix @ cubic.coef, atol=1e-5)
        close(table["se"], spread(cubic, matrix), 1e-5)


@pytest.mark.parametrize("basis", ["tp", "cr", "ps", "cc"])
@pytest.mark.parametrize("order", [1, 2])
def test_derivatives_are_those_of_the_basis(frame, basis, order):
    smooth = gf.gam(f'y ~ s(x, bs="{basis}")', frame)
    table, design = smooth.effect("s(x)", derivative=order), smooth._model.design
    columns = (design.to_columns @ smooth._model.posterior.coefficients)[1:]
    exact = design.layout.sources[1].basis.evaluate(table[["x"]].to_numpy(), order) @ columns
    close(table["estimate"], exact, atol=1e-3 * np.abs(exact).max())


@pytest.mark.parametrize("term", ["te(x,z)", "t2(x,z)"])
def test_a_partial_derivative(frame, term):
    surface = gf.gam(f"y ~ {term}", frame)
    up, down = (surface.predict({"x": 0.4, "z": AT + step}) for step in (1e-5, -1e-5))
    close(surface.effect(term, {"x": 0.4, "z": AT}, 1, along="z")["estimate"], (up - down) / 2e-5, atol=1e-5)


@pytest.mark.parametrize("formula", ["y ~ s(x)", "y ~ x + g", "y ~ poly(x, 2)"])
def test_a_huge_shift_changes_nothing(frame, formula):
    plain, shifted = (gf.gam(formula, frame.assign(x=frame.x + shift)) for shift in (0, 1e9))
    for order in (0, 1, 2):
        close(
            shifted.effect("x", derivative=order)[BAND], plain.effect("x", derivative=order)[BAND], atol=1e-3
        )


def test_a_simultaneous_band_for_a_line_is_working_and_hotellings(frame):
    line = gf.lm("y ~ x", frame.head(15))
    table = line.effect("x", 0.5 + np.tan(np.linspace(-1.55, 1.55, 200)) / 3, simultaneous=True)
    close((table["upper"] - table["estimate"]) / table["se"], np.sqrt(2 * stats.f.ppf(0.95, 2, 13)), 0.02)


def test_a_simultaneous_band_holds_most_posterior_draws(fit, frame, rng):
    table = fit.effect("s(unit)", simultaneous=True, level=0.8)
    own = fit.coef.index.str.startswith("s(unit)")
    draws = rng.multivariate_normal(np.zeros(200), fit.cov().loc[own, own], 3000)
    held = (np.abs(draws) <= (table["upper"] - table["estimate"]).to_numpy()).all(axis=1)
    close(held.mean(), 0.8, atol=0.04)


def test_a_difference_is_that_of_two_predictions(fit):
    b, a = (fit.predict({"x": 0.5, "w": 0.5, "unit": 1, "z": AT, "g": g}, "lpmatrix") for g in "ba")
    table = fit.difference("s(z):g", "b", "a", AT)
    close(table[["estimate", "se"]].T, [(b - a) @ fit.coef, spread(fit, b - a)])
    shapes = fit.difference("s(z)", "b", "a", AT, main_effect=False)
    close(table["estimate"] - shapes["estimate"], fit.coef["gb"])
    assert fit.difference("s(z)", at=0.5)[["first", "second"]].to_numpy().tolist() == [
        ["b", "a"],
        ["c", "a"],
        ["c", "b"],
    ]
    close(fit.difference("g", second="a")["se"], fit.summary().parametric.loc[["gb", "gc"], "std_error"])


@pytest.mark.parametrize(
    "right", ["g + s(z) + s(z, by=ordered(g))", 's(z, g, bs="fs", k=5)', 's(z) + s(g, z, bs="sz", k=5)']
)
def test_differences_in_other_spellings_of_groups(frame, right):
    grouped = gf.gam(f"y ~ {right}", frame)
    table = grouped.difference(grouped.summary().smooths.index[-1], "b", "a", AT)
    close(table["estimate"], grouped.predict({"z": AT, "g": "b"}) - grouped.predict({"z": AT, "g": "a"}))


def test_random_curves_in_a_tail(frame):
    curves = gf.gam('y ~ s(x, grp, bs="fs", k=5)', frame.assign(grp=(frame.unit % 40).astype(str)))
    up, down = (curves.predict({"x": AT + step, "grp": "7"}, "lpmatrix") for step in (1e-5, -1e-5))
    close(curves.effect("s(x,grp)", {"x": AT, "grp": 7}, 1)["se"], spread(curves, (up - down) / 2e-5), 1e-4)


def test_a_matrix_term_is_the_plain_function(frame):
    summed = gf.gam("y ~ s(cbind(x, z))", frame)
    table = summed.effect("s(cbind(x,z))", AT)
    close(2 * table["estimate"], summed.predict({"x": AT, "z": AT}, "terms").iloc[:, 0])


def test_a_second_linear_predictor(frame):
    both = gf.gam(["y ~ s(x)", "~ s(z, k=5) + g"], frame, "gaulss")
    terms = both.predict(frame, "terms", se=True).xs("s.1(z)", axis=1, level=1)
    close(both.effect("s.1(z)", frame, with_mean=False)[["estimate", "se"]], terms)
    close(both.difference("g.1", "b", "a")["estimate"], both.coef["gb.1"])


def test_the_response_scale_of_a_lone_term_is_the_prediction(frame):
    counts = gf.gam("count ~ g + s(z, by=g)", frame, "poisson")
    table = counts.effect("s(z):g", AT, scale="response", unconditional=False)
    close(table[BAND], counts.predict(table, interval="confidence"))


@pytest.mark.parametrize("zone", [None, "Asia/Seoul"])
def test_dates_come_back_as_dates(frame, zone):
    when = pd.Timestamp("2021-03-01", tz=zone) + pd.to_timedelta((frame.x * 400).round(), unit="D")
    dated, days = (
        gf.gam("y ~ s(t)", frame.assign(t=when)),
        gf.gam("y ~ s(t)", frame.assign(t=(frame.x * 400).round())),
    )
    table = dated.effect("s(t)", derivative=1)
    assert table["t"].iloc[[0, -1]].tolist() == [when.min(), when.max()]
    close(table[BAND], days.effect("s(t)", derivative=1)[BAND], atol=1e-6)
    close(dated.effect("s(t)", table["t"], 1)[BAND], table[BAND], atol=1e-8)


def test_a_loaded_model_gives_the_same_tables(frame, tmp_path):
    before = gf.gam("y ~ s(x) + log(w) + g * ns(z, 3)", frame)
    before.save(tmp_path / "model")
    after = gf.load(tmp_path / "model")
    for name, table in before.plot_data(simultaneous=True).items():
        pd.testing.assert_frame_equal(after.effect(name, simultaneous=True), table)


def test_gaps_stay_and_extrapolation_warns(fit):
    assert fit.effect("s(x)", [0.5, None], simultaneous=True)["se"].isna().tolist() == [False, True]
    assert fit.effect("s(x)", [], 1, True).empty
    with pytest.warns(gf.ModelWarning, match="outside"):
        fit.effect("s(x)", 3)


def test_a_covariate_may_share_a_name_with_the_band(frame):
    table = gf.gam("y ~ s(se)", frame.assign(se=frame.x)).effect("se", {"se": AT})
    assert list(table) == ["se_", *BAND]
    close(table["se_"], AT)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.effect("s(xx)"), "Did you mean 's\\(x\\)'"),
        (lambda fit: fit.effect("(Intercept)"), "no covariates"),
        (lambda fit: fit.effect("s(x)", derivative=3), "0, 1 or 2"),
        (lambda fit: fit.effect("g", derivative=1), "no numeric covariate"),
        (lambda fit: fit.effect("s(x)", derivative=1, along="z"), "`along`"),
        (lambda fit: fit.effect("s(x)", level=95), "between 0 and 1"),
        (lambda fit: fit.effect("s(z):g", {"z": AT, "gg": "a"}), "'gg'"),
        (lambda fit: fit.effect("g", ["d"]), "'d' is not one of"),
        (lambda fit: fit.effect("s(x)", [np.inf]), "inf"),
        (lambda fit: fit.difference("s(x)"), "no levels"),
        (lambda fit: fit.difference("s(z)", "a", "d"), "no level 'd'"),
        (lambda fit: fit.difference("s(unit)"), "too many"),
    ],
)
def test_mistakes_are_named(fit, call, message):
    with pytest.raises((gf.FormulaError, gf.DataError), match=message):
        call(fit)


def test_the_band_of_a_difference_smooth_closes_at_its_point_constraint(frame):
    fit = gf.gam("y ~ g + s(x) + s(x, by=ordered(g), pc=0.3)", frame)
    close(fit.effect(fit.summary().smooths.index[-1], 0.3)[BAND], 0, atol=1e-6)


@pytest.mark.parametrize(
    ("terms", "centred"),
    [
        ("s(x) + s(z) + ti(x, z)", True),
        ("s(x) + s(near) + ti(x, near)", False),
        ("s(x, id=1) + s(z, id=1)", True),
        ("s(x, id=1) + s(far, id=1)", False),
    ],
)
def test_a_term_that_is_centred_indirectly_gets_the_mean_only_if_its_own_is_near_zero(frame, terms, centred):
    fit = gf.gam(f"y ~ {terms}", frame.assign(near=frame["x"] + 0.3 * frame["z"], far=frame["z"] + 2))
    widened, plain = (fit.effect(fit.summary().smooths.index[-1], with_mean=flag) for flag in (True, False))
    assert widened.equals(plain) != centred
