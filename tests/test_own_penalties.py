"""Penalties of the user's own on parametric terms, and lower bounds for smoothing parameters."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from audit import saved_and_loaded, sparse_storage
from scipy import sparse
from support import answers, assert_same_fit, close, quietly, simulated

import gamformula as gf

R = answers("own_penalties")
SITES = simulated()["site"].nunique()


def table(data=None):
    data = simulated() if data is None else data
    bumps = np.exp(-20 * np.subtract.outer(data["u"].to_numpy(), np.linspace(0, 1, 8)) ** 2)
    return {**data, "X": bumps, "Z": pd.get_dummies(data["site"]).to_numpy(float)}


def steps(size, order=1):
    differences = np.diff(np.eye(size), order, axis=0)
    return differences.T @ differences


def assert_table(ours, theirs, rtol, atol):
    assert list(ours.index) == theirs["index"]
    close(ours, theirs["values"], rtol, atol)


@pytest.mark.parametrize("case", R)
def test_fits_agree_with_mgcv(case):
    theirs = R[case]
    fit = gf.gam(data=table(), **theirs["arguments"])
    link, summary = fit.predict(table(), "link", se=True)[:12], fit.summary()
    close((link["fit"] - theirs["link"]) / theirs["se"], 0, atol=0.005)
    close(link["se"], theirs["se"], 0.002)
    close(fit.edf, theirs["edf"], atol=0.01)
    close(fit.score, theirs["score"], 1e-5)
    close(fit.aic, theirs["aic"], atol=0.02)
    assert_table(summary.parametric, theirs["parametric"], 0.005, 1e-3)
    if "terms" in theirs:
        assert_table(summary.terms, theirs["terms"], 0.005, 1e-3)
    if "smooths" in theirs:
        close(summary.smooths["edf"], np.array(theirs["smooths"]["values"])[:, 0], atol=0.01)
    if "components" in theirs:
        close(fit.sp[list(theirs["sp"])], list(theirs["sp"].values()), 0.005)
        assert_table(fit.variance_components(), theirs["components"], 0.01, 0)


def test_a_ridge_on_indicators_is_a_random_effect():
    ours = gf.gam("count ~ s(x) + Z", table(), "poisson", paraPen={"Z": [np.eye(SITES)]})
    theirs = gf.gam("count ~ s(x) + (1 | site)", table(), "poisson")
    assert_same_fit(ours, theirs)
    close(ours.score, theirs.score, 1e-8)
    close(ours.variance_components().loc["Z"], theirs.variance_components().iloc[1], 1e-3)
    assert ours.summary().remarks == ("Z: penalised by paraPen",)


@pytest.mark.parametrize("columns", [30, 500])
def test_a_ridge_on_nearly_collinear_columns_has_its_closed_form(columns):
    data = simulated()
    spectra = np.exp(-3 * np.subtract.outer(data["u"].to_numpy(), np.linspace(0, 1, columns)) ** 2)
    fit = gf.gam("y ~ X", {"y": data["y"], "X": spectra}, paraPen={"X": {"S": np.eye(columns), "sp": 0.01}})
    centred = spectra - spectra.mean(axis=0)
    expected = np.linalg.solve(centred.T @ centred + 0.01 * np.eye(columns), centred.T @ data["y"])
    close(fit.coef[1:], expected, 1e-6, 1e-8)


def test_a_free_column_that_a_penalised_term_spans_is_kept():
    data = table()
    data["level"] = data["Z"] @ np.sin(np.arange(SITES))
    ours = gf.gam("y ~ Z + level", data, paraPen={"Z": np.eye(SITES)})
    assert_same_fit(ours, gf.gam('y ~ level + s(site, bs="re")', data))


def test_a_null_space_that_repeats_the_intercept_loses_one_coefficient():
    with pytest.warns(gf.ModelWarning, match=f"'Z{SITES}' cannot be told apart"):
        fit = gf.gam("y ~ s(x) + Z", table(), paraPen={"Z": steps(SITES)})
    assert_same_fit(fit, gf.gam("y ~ s(x) + Z - 1", table(), paraPen={"Z": steps(SITES)}))
    assert fit.summary().terms.loc["Z", "df"] == SITES - 1


def test_a_free_direction_that_the_columns_cancel_is_dropped():
    data = table()
    data["X"] = data["X"] - data["X"].mean(axis=1, keepdims=True)
    with pytest.warns(gf.ModelWarning, match="'X8' cannot be told apart"):
        fit = gf.gam("y ~ X", data, paraPen={"X": steps(8)})
    assert_same_fit(fit, gf.gam("y ~ X", data | {"X": data["X"][:, :7]}, paraPen={"X": steps(8)[:7, :7]}))


@pytest.mark.parametrize(("shift", "unit"), [(1e9, 1), (0, 1e-12), (0, 1e12)])
def test_the_columns_origin_and_unit_do_not_matter(shift, unit):
    data, penalty = table(), {"X": [steps(8, 2), np.eye(8)]}
    data["y"] = data["y"] + np.sin(6 * data["u"]) + 2 * data["u"]
    moved = gf.gam("y ~ s(x) + X", data | {"X": data["X"] * unit + shift}, paraPen=penalty)
    assert_same_fit(moved, gf.gam("y ~ s(x) + X", data, paraPen=penalty))


def test_tied_matrices_are_their_sum_beside_a_smooth_too():
    matrices = [steps(SITES), np.eye(SITES)]
    tied = gf.gam("y ~ s(x) + Z", table(), paraPen={"Z": {"S": matrices, "L": [1, 1]}})
    close(tied.sp, gf.gam("y ~ s(x) + Z", table(), paraPen={"Z": sum(matrices)}).sp, 1e-4)


def test_a_smoothing_parameter_of_zero_removes_the_penalty():
    fit = gf.gam("y ~ s(x) + g", table(), paraPen={"g": np.eye(2)}, sp={"g": 0})
    plain = gf.gam("y ~ s(x) + g", table())
    assert_same_fit(fit, plain)
    close(fit.score, plain.score, 1e-9)


def test_every_form_of_a_matrix_gives_one_fit(data):
    matrix, levels = steps(SITES - 1) + np.diag(np.arange(SITES - 1)), sorted(set(data["site"]))[1:]
    labelled = pd.DataFrame(matrix, levels, levels)
    forms = [
        matrix.tolist(),
        [matrix.tolist()],
        matrix[None],
        sparse.csr_array(matrix),
        pd.DataFrame(matrix),
        labelled.iloc[::-1, ::-1],
        labelled.rename(index="site{}".format).iloc[::-1],
        {"S": matrix, "rank": SITES - 1, "sp": -1, "L": [[1]]},
    ]
    expected = gf.gam("y ~ x + site", data, paraPen={"site": [matrix]}).coef
    for form in forms:
        close(gf.gam("y ~ x + site", data, paraPen={"site": form}).coef, expected)


@pytest.mark.parametrize("labels", [range(4, 1, -1), [4.0, 3.0, 2.0], ["4", "3", "2"]])
@pytest.mark.parametrize("sides", [("index", "columns"), ("columns",)])
def test_a_matrix_is_matched_to_numbered_levels(data, labels, sides):
    data, matrix = data.assign(dose=np.arange(len(data)) % 4 + 1), steps(3) + np.diag([0, 1, 9])
    backwards = pd.DataFrame(matrix[::-1, ::-1], **dict.fromkeys(sides, labels))
    ours, expected = (
        gf.gam("y ~ factor(dose)", data, paraPen={"factor(dose)": own}, sp=[20])
        for own in (backwards, matrix)
    )
    close(ours.coef, expected.coef)


def test_rounding_error_does_not_add_to_the_rank():
    exact = steps(8, 2) / 7
    fits = [gf.gam("y ~ X", table(), paraPen={"X": own}) for own in (exact, exact.round(7))]
    close(fits[0].score, fits[1].score, 1e-6)


def test_one_formula_for_every_class_takes_the_penalty_to_each(data):
    fit = gf.gam("g ~ site", data, "multinom", paraPen={"site": {"S": np.eye(SITES - 1), "sp": 3}})
    assert fit.sp.to_dict() == {"site": 3, "site.1": 3}
    later = gf.gam(["y ~ site", "~ site"], data, "gaulss", paraPen={"site.1": np.eye(SITES - 1)})
    assert list(later.sp.index) == ["site.1"]


def test_a_cox_model_takes_penalties():
    ours = gf.gam("Surv(size, yes) ~ x + Z", table(), "cox.ph", paraPen={"Z": np.eye(SITES)})
    theirs = gf.gam('Surv(size, yes) ~ x + s(site, bs="re")', table(), "cox.ph")
    close(ours.coef, theirs.coef, 1e-3, 1e-5)


@pytest.mark.parametrize("penalised", ["g", "unit"])
def test_penalties_stand_beside_or_on_a_wide_factor(data, penalised):
    data["unit"] = [f"u{number % 30}" for number in data.index]
    penalty = {penalised: np.eye(data[penalised].nunique() - 1)}
    dense = gf.gam("y ~ s(x) + unit + g", data, paraPen=penalty)
    with sparse_storage():
        other = gf.gam("y ~ s(x) + unit + g", data, paraPen=penalty)
    assert bool(other._model.design.layout.eliminated) == (penalised == "g")
    assert_same_fit(other, dense)
    close(other.score, dense.score, 1e-8)
    close(other.summary().terms, dense.summary().terms, 1e-3, 1e-8)


def test_results_survive_dask_gaps_and_saving(data):
    data.loc[::9, "x"] = np.nan
    arguments = {"paraPen": {"site": steps(SITES - 1)}, "min_sp": {"s(x)": 1}, "weights": "w"}
    fit = gf.gam("y ~ s(x) + site", data.dropna(), **arguments)
    lazy = gf.gam("y ~ s(x) + site", dd.from_pandas(data, npartitions=3), **arguments)
    for other in (lazy, saved_and_loaded(fit)):
        close(other.predict(data[1:9], se=True), fit.predict(data[1:9], se=True), 1e-4)
        close(other.sp, fit.sp, 1e-3)
        close(other.variance_components()["std_dev"], fit.variance_components()["std_dev"], 1e-3)


def test_questions_to_a_penalised_factor(data):
    fit = gf.gam("y ~ s(x) + site", data, paraPen={"site": steps(SITES - 1)})
    effects, means = fit.effect("site"), fit.means("site")
    close(
        effects["estimate"] - effects["estimate"][0],
        [0, *fit.coef[fit.coef.index.str.startswith("site")]],
        atol=1e-9,
    )
    close(means["estimate"] - fit.fitted.mean(), effects["estimate"], atol=1e-9)
    spread = fit.sample(data[:3], "link", draws=4000, seed=0).std(axis=1)
    close(spread, fit.predict(data[:3], se=True)["se"], 0.05)
    assert fit.plot().axes


def test_a_penalised_term_is_a_variance_component_in_comparisons():
    smaller = gf.gam("y ~ s(x)", table(), method="ML")
    ours = gf.gam("y ~ s(x) + Z", table(), method="ML", paraPen={"Z": np.eye(SITES)})
    theirs = gf.gam('y ~ s(x) + s(site, bs="re")', table(), method="ML")
    first, second = (gf.compare_models(smaller, own)["p_value"].iloc[1] for own in (ours, theirs))
    assert first > 0
    close(first, second, 1e-3)


@pytest.mark.parametrize(
    ("penalty", "message"),
    [
        ([np.eye(2)], "must map parametric terms"),
        ({"gg": np.eye(2)}, "'gg', which is not a parametric term. Did you mean 'g'"),
        ({"s(x)": np.eye(9)}, "not a parametric term"),
        ({"g": np.eye(4)}, "is 4 by 4, but must be 2 by 2, for 'gb', 'gc'"),
        ({"g": np.eye(3)}, 'coded by contrasts.*bs="re"'),
        ({"g": np.ones(2)}, r"of shape \(2,\)"),
        (
            {"g": [np.eye(2), [[1, 1], [0, 1]]]},
            r"matrix 2 is not symmetric: \[0, 1\] is 1, but \[1, 0\] is 0",
        ),
        ({"g": [[1, 2], [2, 1]]}, "not positive semi-definite: it has the eigenvalue -1"),
        ({"g": -np.eye(2)}, "not positive semi-definite"),
        ({"g": np.zeros((2, 2))}, "is zero"),
        ({"g": np.diag([1, np.nan])}, "missing or infinite"),
        ({"g": np.diag([1, 1e-15])}, "Give `rank` as 2 to keep them all, or as 1"),
        ({"g": "S"}, "array of numbers"),
        ({"g": [[1, 0], [1]]}, "array of numbers"),
        ({"g": np.eye(2) * 1j}, "array of numbers"),
        ({"g": []}, "give a list of matrices"),
        ({"g": [np.eye(2), {"sp": 1}]}, "give a list of matrices, or a dict"),
        ({"g": {"S": np.eye(2), "lambda": 1}}, "no setting 'lambda'"),
        ({"g": {"S": np.eye(2), "rank": 1}}, "`rank` is 1, but the matrix has rank 2"),
        ({"g": {"S": np.eye(2), "sp": [1, 2]}}, "`sp` needs a value for each smoothing parameter, so 1"),
        ({"g": {"S": [np.eye(2)] * 2, "L": [[1], [2]]}}, "can only make penalties share"),
        ({"g": {"S": [np.eye(2)] * 2, "L": [[1]]}}, "needs a row for each matrix"),
        ({"g": pd.DataFrame(np.eye(2), ["a", "b"], ["a", "b"])}, "no label for 'gc'"),
    ],
)
def test_bad_penalties_are_named(data, penalty, message):
    with pytest.raises(gf.FormulaError, match=message):
        gf.gam("y ~ s(x) + g", data, paraPen=penalty)


@pytest.mark.parametrize(
    ("family", "formula"), [("gaussian", "y"), ("tw", "I(size * count)"), ("nb", "count"), ("gaulss", "y")]
)
def test_a_bound_that_binds_is_the_smoothing_parameter(data, family, formula):
    formulas = [f"{formula} ~ s(x) + s(z)", "~ 1"][: 1 + (family == "gaulss")]
    free = gf.gam(formulas, data, family)
    least = 50 * free.sp["s(x)"]
    bounded = gf.gam(formulas, data, family, min_sp=[least, 0])
    close(bounded.sp["s(x)"], least, 1e-3)
    assert_same_fit(bounded, gf.gam(formulas, data, family, sp=[least, -1]), 1e-3)
    slack = gf.gam(formulas, data, family, min_sp=free.sp / 2)
    assert_same_fit(slack, free, 1e-3)
    close(slack.variance_components().iloc[0], free.variance_components().iloc[0], 0.02)


def test_a_bound_limits_a_random_effects_variance(data):
    least = 20 * gf.gam("y ~ s(x) + (1 | site)", data).sp.iloc[1]
    bounded = quietly(gf.gam, "y ~ s(x) + (1 | site)", data, min_sp=[0, least])
    held = gf.gam("y ~ s(x) + (1 | site)", data, sp=[-1, least])
    close(bounded.random_covariance()["site"], held.random_covariance()["site"], 0.01)
    close(
        bounded.variance_components()["std_dev"].iloc[1] ** 2, bounded.random_covariance()["site"].iloc[0, 0]
    )


@pytest.mark.parametrize(
    ("formula", "least", "message"),
    [
        ("y ~ s(x) + s(z)", [1], "needs 2 finite values"),
        ("y ~ x", [1], "has no smoothing parameters"),
        ("y ~ s(x)", [-1], "cannot be negative"),
        ("y ~ s(x)", {"s(z)": 1}, "no smoothing parameter named"),
        ("y ~ s(x, sp=2)", [1], "is given, so it cannot also"),
        ("y ~ s(x, id=1) + s(z, id=1)", [1, 2], "need the same `min_sp`"),
        ("y ~ (x | site)", [1, 0, 0], "correlated slopes"),
    ],
)
def test_bad_bounds_are_named(data, formula, least, message):
    with pytest.raises(gf.FormulaError, match=message):
        gf.gam(formula, data, min_sp=least)
