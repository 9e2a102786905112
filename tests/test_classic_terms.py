"""poly, cut, bs and ns against R's (reference/classic.R), and on awkward input."""

import numpy as np
import pandas as pd
import pytest
from support import answers, close, quietly

import gamformula as gf

CASES = {name: r for name, r in answers("classic").items() if "names" in r}
CURVES = ["poly(age, 4)", "poly(age, 3, raw=TRUE)", "poly(age, z, degree=2)", "bs(age, 6)", "ns(age, 4)"]
TERMS = [*CURVES, "cut(age, 4)", "cut(age, 31, right=FALSE)"]


@pytest.mark.parametrize("r", CASES.values(), ids=CASES)
def test_term_matches_r(r, data):
    fit = quietly(gf.lm, r["formula"], data)
    assert list(fit.coef.index) == r["names"]
    close(fit.coef, r["coef"], 1e-6, 1e-8)
    close(quietly(fit.predict, data.head(6).assign(x=r["x"])), r["predicted"], 1e-6, 1e-8)


@pytest.mark.parametrize("term", TERMS)
def test_prediction_uses_the_training_state(term, data):
    fit = gf.lm(f"y ~ {term}", data)
    close(fit.predict(data.iloc[[7]]), fit.fitted.iloc[[7]], 1e-9)
    close(fit.predict(data.head(2).assign(age=[np.nan, data["age"][1]])), [np.nan, fit.fitted[1]], 1e-9)
    assert fit.predict(data.head(0)).empty


@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize(("shift", "factor"), [(1e9, 1), (2000, 1), (0, 1e12), (0, 1e-12)])
def test_units_do_not_matter(term, shift, factor, data):
    moved = data.assign(age=data["age"] * factor + shift)
    fit = quietly(gf.lm, f"y ~ {term}", moved)
    close(fit.predict(moved, se=True), gf.lm(f"y ~ {term}", data).predict(se=True), atol=1e-6)


def test_raw_powers_of_a_year_keep_their_coefficients(data):
    data["year"] = 2003 + data["hour"] % 7
    cubic = np.polynomial.Polynomial.fit(data["year"], data["y"], 3).convert()
    close(gf.lm("y ~ poly(year, 3, raw=TRUE)", data).coef, cubic.coef, 1e-5)


def test_raw_powers_lost_to_rounding_are_replaced_and_marked(data):
    with pytest.warns(gf.ModelWarning, match="age varies too little"):
        fit = gf.lm("y ~ poly(age, 2, raw=TRUE)", data.assign(age=data["age"] + 1e9))
    assert fit.coef.index[-1].endswith("2.centred")


def test_orthogonal_columns_are_orthonormal_at_high_degree(data):
    columns = gf.lm("y ~ poly(x, 25)", data).predict(type="lpmatrix").to_numpy()[:, 1:]
    close(columns.T @ columns, np.eye(25), atol=1e-10)


@pytest.mark.parametrize("term", ["poly(x, 3)", "poly(x, 5)"])
def test_a_wild_value_leaves_the_other_rows_right(term, data):
    """The wild row uses up one degree, and leaves the others an ordinary polynomial of one less."""
    lower = gf.lm(f"y ~ poly(x, {int(term[-2]) - 1})", data.iloc[1:])
    data.loc[0, "x"] = 1e6
    close(gf.lm(f"y ~ {term}", data).fitted.iloc[1:], lower.fitted, atol=1e-4)


@pytest.mark.parametrize("term", TERMS)
def test_dropped_rows_do_not_shape_the_term(term, data):
    extra = pd.concat([data, data.head(2).assign(age=500, w=[0, 1], y=[1, np.nan])])
    close(gf.lm(f"y ~ {term}", extra, weights="w").coef, gf.lm(f"y ~ {term}", data, weights="w").coef)


@pytest.mark.parametrize("term", CURVES)
def test_extrapolation_warns_only_well_outside(term, data):
    fit = gf.gam(f"y ~ {term} + s(x)", data)
    fit.predict(data.head(1).assign(age=85))
    with pytest.warns(gf.ModelWarning, match="age has values such as 90, well outside .* 18 to 80"):
        fit.predict(data.head(1).assign(age=90))


def test_a_value_outside_the_breaks_is_an_error(data):
    with pytest.raises(gf.DataError, match=r"row 0: 99 is in none of the intervals.*-Inf and Inf"):
        gf.lm("y ~ cut(age, 3)", data).predict({"age": [99]})
    with pytest.raises(gf.DataError, match=r"include\.lowest=TRUE"):
        gf.lm("y ~ cut(age, c(18, 50, 80))", data)


@pytest.mark.parametrize(
    ("term", "error", "message"),
    [
        ("poly(hour, 24)", gf.DataError, "24 distinct values"),
        ("poly(x, 0)", gf.FormulaError, "at least 1"),
        ("poly(x, 2, degree=3)", gf.FormulaError, "twice"),
        ("poly(g, 2)", gf.DataError, "not a number"),
        ("poly(log(hour), 2)", gf.DataError, "row .*-inf"),
        ("poly(x, 1e9, raw=TRUE)", gf.DataError, "memory"),
        ("poly(x, z, u, v, age, degree=100)", gf.DataError, "memory"),
        ("bs(x, df=1e12)", gf.DataError, "memory"),
        ("ns(x, knots=seq(0.1, 0.9, length.out=9e5))", gf.DataError, "memory"),
        ("bs(x, degree=1000)", gf.FormulaError, "at most 50"),
        ("bs(sqrt(x - 0.5), 5)", gf.DataError, "row .*nan"),
        ("bs(0 * x)", gf.DataError, "0 in every row"),
        ("bs(age, knots=c(40, 90))", gf.DataError, "knot 90 is not between"),
        ("bs(x, Boundary.knots=1)", gf.FormulaError, "two different numbers"),
        ("ns(x, 3, Boundary.knots=c(2, 3))", gf.DataError, "no value lies between"),
        ("ns(pmax(age, 70), 2)", gf.DataError, "also a boundary knot"),
        ("ns(x, dff=3)", gf.FormulaError, "Did you mean 'df'"),
        ("cut(x)", gf.FormulaError, "breaks"),
        ("cut(x, 1)", gf.FormulaError, "at least 2"),
        ("cut(x, 1e9)", gf.FormulaError, "1,000,000"),
        ("cut(x, c(0, 1, 1))", gf.FormulaError, "must not repeat"),
        ('cut(x, 3, labels=c("a", "b"))', gf.FormulaError, "3 intervals but 2 labels"),
    ],
)
def test_bad_terms_are_refused(term, error, message, data):
    with pytest.raises(error, match=message):
        gf.lm(f"y ~ {term}", data)


@pytest.mark.parametrize(
    ("term", "message"), [("bs(x, df=2)", "3 was used"), ("ns(pmin(x, 0.7), 4)", "moved inside")]
)
def test_adjusted_splines_warn(term, message, data):
    with pytest.warns(gf.ModelWarning, match=message):
        gf.lm(f"y ~ {term}", data)
