"""The values of expressions in a formula."""

import numpy as np
import pandas as pd
import pytest
from support import close

import gamformula as gf


def column(expression, data, new=None, **arguments):
    fit = gf.lm(f"y ~ 0 + I(as.numeric({expression}))", data, **arguments)
    return fit.predict(new, type="lpmatrix").iloc[:, 0]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("age^2", lambda d: d.age**2),
        ("age^20", lambda d: d.age.astype(float) ** 20),
        ("-x^2 + 2^-z", lambda d: -(d.x**2) + 2**-d.z),
        ("2^x^2", lambda d: 2 ** (d.x**2)),
        ("-age %% 7 + age %/% 10", lambda d: (-d.age) % 7 + d.age // 10),
        ("np.log(x) + x**2 + log(z, base=2)", lambda d: np.log(d.x) + d.x**2 + np.log2(d.z)),
        ("sin(2 * pi * hour / 24)", lambda d: np.sin(np.pi * d.hour / 12)),
        ("!x > 0.5 | g != 'a' & z < 0.3", lambda d: ~(d.x > 0.5) | ((d.g != "a") & (d.z < 0.3))),
        ("hour %in% 9:17", lambda d: d.hour.between(9, 17)),
        ("pmin(x, z, 0.5)", lambda d: np.minimum(np.minimum(d.x, d.z), 0.5)),
        ("(x - mean(x)) / sd(x)", lambda d: (d.x - d.x.mean()) / d.x.std()),
        ("x > quantile(x, 0.8)", lambda d: d.x > d.x.quantile(0.8)),
        ("scale(x, scale=FALSE)", lambda d: d.x - d.x.mean()),
        ("factor(g, levels=c('c', 'b', 'a'))", lambda d: d.g.map({"c": 1, "b": 2, "a": 3})),
        ("ordered(g) >= 'b'", lambda d: d.g >= "b"),
        ("ifelse(x < 0.5, 'low', g) == 'low'", lambda d: d.x < 0.5),
    ],
)
def test_value_on_the_training_rows_and_on_a_single_new_one(expression, expected, data):
    close(column(expression, data), expected(data), 1e-9, 1e-9 * expected(data).astype(float).abs().max())
    close(
        column(expression, data, data.iloc[[3]]),
        expected(data).iloc[3],
        1e-6,
        1e-9 * expected(data).astype(float).abs().max(),
    )


def test_env_supplies_constants_and_functions(data):
    env = {"cap": 0.5, "clip": lambda values, top: np.minimum(values, top), "K": [4, 5]}
    close(column("clip(x, top=cap)", data, env=env), data.x.clip(upper=0.5))
    assert len(gf.gam("y ~ te(x, z, k=K)", data, env=env).coef) == 20


def test_changing_env_later_does_not_change_the_model(data):
    env = {"hours": [1, 2, 3]}
    fit = gf.lm("y ~ I(hour %in% hours)", data, env=env)
    env["hours"].append(4)
    close(fit.predict(data), fit.fitted)


def test_is_na_keeps_the_rows_whose_gaps_it_handles(data):
    data.loc[:9, "x"] = np.nan
    fit = gf.lm("y ~ ifelse(is.na(x), 0, x) + is.na(x)", data)
    assert fit.nobs == len(data)
    close(fit.predict(data.head(1)), data.y[:10].mean())


def test_dates_compare_with_text(data):
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(data.age, unit="D")
    close(column("day >= '2020-02-10'", data), data.age >= 40, atol=1e-12)


def test_factor_spellings_agree(data):
    fits = [gf.lm(f"y ~ {name}(hour)", data) for name in ("factor", "as.factor", "C")]
    assert [fit.coef.index[2] for fit in fits] == ["factor(hour)2", "as.factor(hour)2", "C(hour)2"]
    close(fits[1].coef, fits[0].coef)
    close(fits[2].coef, fits[0].coef)


def test_interaction_is_the_factor_of_combinations(data):
    fit = gf.lm("y ~ interaction(g, h)", data)
    assert list(fit.coef.index[1:4]) == [f"interaction(g, h){level}" for level in ("b.no", "c.no", "a.yes")]
    close(fit.fitted, gf.lm("y ~ g * h", data).fitted)
