"""Satterthwaite's degrees of freedom, against the exact tests of balanced designs and a direct calculation."""

import numpy as np
import pandas as pd
import pytest
from probes import reloaded
from scipy import stats
from support import central_difference, close

import gamformula as gf

GROUPS, EACH = 9, 6


@pytest.fixture
def trial(rng):
    g, t = np.divmod(np.arange(GROUPS * EACH), EACH)
    level, slope = rng.normal(0, [[2], [0.7]], (2, GROUPS))
    data = pd.DataFrame({"g": g, "t": t, "arm": np.array(list("abc"))[g % 3], "dose": rng.random(GROUPS)[g]})
    data["y"] = level[g] + rng.normal(size=len(g))
    return data.assign(growth=data.y + slope[g] * t)


def test_terms_of_a_split_plot_get_the_tests_of_their_strata(trial):
    summary = gf.gam("y ~ arm + t + (1 | g)", trial).summary()
    close(summary.terms["denominator_df"], [GROUPS - 3, GROUPS * (EACH - 1) - 1], 1e-4)
    means = trial.groupby(["arm", "g"]).y.mean()
    close(summary.terms.loc["arm", "p_value"], stats.f_oneway(*(means[arm] for arm in "abc")).pvalue, 1e-4)


def test_a_random_slope_gives_the_t_test_of_the_groups_slopes(trial, tmp_path):
    fit = gf.gam("growth ~ t + (t | g)", trial)
    slopes = [np.polyfit(own.t, own.growth, 1)[0] for _, own in trial.groupby("g")]
    for summary in (fit.summary(), reloaded(fit, tmp_path).summary()):
        close(
            summary.parametric.loc["t", ["df", "p_value"]],
            [GROUPS - 1, stats.ttest_1samp(slopes, 0).pvalue],
            1e-3,
        )
    close(gf.anova(fit).loc["t", "p_value"], summary.parametric.loc["t", "p_value"])


def test_a_smooth_of_the_groups_that_is_a_line_gets_the_lines_test(trial):
    smooth = gf.gam("y ~ s(dose, k=4, sp=1e9) + (1 | g)", trial).summary().smooths.iloc[0]
    line = gf.gam("y ~ dose + (1 | g)", trial).summary().parametric.loc["dose"]
    close(smooth[["denominator_df", "p_value"]], [GROUPS - 2, line["p_value"]], 1e-3)


def test_other_models_keep_their_tables(trial):
    for arguments in (('y ~ t + s(g, bs="re")', trial), ("I(y > 0) ~ t + (1 | g)", trial, "binomial")):
        assert "df" not in gf.gam(*arguments).summary().parametric


def test_unbalanced_serial_data_agree_with_the_marginal_model(trial, rng):
    data = trial.assign(y=trial.y + np.sin(trial.t / 2 + trial.g)).sample(44, random_state=1)
    fit = gf.gam("y ~ dose + t + (1 | g)", data, correlation="corAR1(form = ~ t | g)")
    columns, y = np.column_stack([np.ones(len(data)), data.dose, data.t]), data.y.to_numpy()
    same, lags = np.equal.outer(*[data.g.to_numpy()] * 2), np.abs(np.subtract.outer(*[data.t.to_numpy()] * 2))

    def pieces(theta):
        precision = np.linalg.inv(same * (theta[0] + theta[1] * theta[2] ** lags))
        return precision, np.linalg.inv(columns.T @ precision @ columns)

    def reml(theta):
        precision, covariance = pieces(theta)
        residuals = y - columns @ covariance @ columns.T @ precision @ y
        logs = np.linalg.slogdet(precision)[1] + np.linalg.slogdet(covariance)[1]
        return (residuals @ precision @ residuals - logs) / 2

    theta = np.array([fit.random_covariance()["g"].iloc[0, 0], fit.scale, fit.correlation.iloc[0]])
    hessian = central_difference(lambda at: central_difference(reml, at, 1e-4), theta, 1e-4)
    gradients = central_difference(lambda at: pieces(at)[1].diagonal(), theta)
    errors = np.sum(gradients @ np.linalg.inv(hessian) * gradients, axis=1)
    close(fit.summary().parametric["df"], 2 * pieces(theta)[1].diagonal() ** 2 / errors, 1e-3)


@pytest.mark.parametrize("correlation", [None, "corAR1(form = ~ 1 | plot)"])
def test_a_factor_of_very_many_levels_between_the_groups(correlation, rng, tmp_path, monkeypatch):
    plot = np.arange(270).repeat(4)
    noise = rng.normal(size=270)[plot] + rng.normal(0, 0.5, len(plot))
    data = pd.DataFrame({"plot": plot, "variety": pd.Categorical(plot % 255), "y": noise})
    fit = reloaded(gf.gam("y ~ variety + (1 | plot)", data, correlation=correlation), tmp_path)
    monkeypatch.setattr("gamformula.design.parametric._NARROWEST_SPARSE_FACTOR", np.inf)
    dense = gf.gam("y ~ variety + (1 | plot)", data, correlation=correlation)
    close(fit.summary().parametric, dense.summary().parametric, 1e-3, 1e-4)
    close(fit.summary().terms["denominator_df"], 270 - 255, 0.01)
    close(
        fit.hypothesis("variety7 = variety200").iloc[0],
        dense.hypothesis("variety7 = variety200").iloc[0],
        1e-3,
    )


def test_a_smooth_of_the_groups_cannot_have_more_degrees_of_freedom_than_they_leave(trial):
    data = trial.assign(y=trial.y - trial.groupby("g").y.transform("mean") + 5 * np.sin(6 * trial.dose))
    smooth = gf.gam("y ~ s(dose, k=6) + (1 | g)", data).summary().smooths.iloc[0]
    close(smooth["denominator_df"], GROUPS - 1 - smooth["ref_df"], 1e-6)
