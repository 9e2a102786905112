"""Constants are indexed as in R, and nothing but their entries can be reached."""

import numpy as np
import pandas as pd
import pytest
from support import answers, close, quietly, simulated

import gamformula as gf
from gamformula.formula.evaluate import Evaluator
from gamformula.formula.parse import parse_formula

ENV = {
    "K": [5, 7, 4],
    "L": {"size": 6, "basis": "cr", "inner": {"cuts": pd.Series([0.3, 0.6])}},
    "plain": np.array([[3, 1], [3, -1], [-2, 0]]),
    "nested": [[1, 2], [3, 4]],
    "mixed": [5, "cr"],
    "series": pd.Series([10, 20], index=[1, 0]),
    "table": pd.DataFrame({"k": [4, 9], "bs": ["cr", "ps"]}, index=["x", "z"]),
    "numbered": {1: 5, 0: 6},
    "module": np,
}


def value_of(text):
    return Evaluator({}, pd.RangeIndex(0), ENV, {}).evaluate(parse_formula(f"~ {text}")[1])


@pytest.mark.parametrize("name", ["indexed_smooths", "indexed_terms"])
def test_fits_are_rs_and_survive_saving(name, tmp_path):
    case, data = answers("contrasts")[name], simulated()
    fit = quietly(getattr(gf, case["fitter"]), case["formula"], data, env=ENV)
    assert list(fit.summary().parametric.index) == [
        n.removeprefix("splines::") for n in case["table"]["index"]
    ]
    fit.save(tmp_path / "model")
    close(gf.load(tmp_path / "model").predict(data[:6]), case["fitted"], 1e-3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("K[1]", [5]),
        ("K[-1]", [7, 4]),
        ("K[2:3]", [7, 4]),
        ("K[c(3, 1)]", [4, 5]),
        ("K[-(1:2)]", [4]),
        ("K[c(TRUE, FALSE, TRUE)]", [5, 4]),
        ("K[length(K)]", [4]),
        ("K[[2]]", [7]),
        ("-K[1]^2", [-25]),
        ("(1:9)[K[1]]", [5]),
        ("plain[, 1]", [3, 3, -2]),
        ("plain[2, ]", [3, -1]),
        ("plain[-1, 2]", [-1, 0]),
        ("nested[[2]]", [3, 4]),
        ("nested[, 2]", [2, 4]),
        ("nested[[2]][1]", [3]),
        ("mixed[[1]] + 1", [6]),
        ("mixed[2]", ["cr"]),
        ("series[1]", [10]),
        ("L$size", [6]),
        ("L[[2]]", ["cr"]),
        ('L["size"]', [6]),
        ('L[["inner"]]$cuts[2]', [0.6]),
        ("table$k", [4, 9]),
        ('table["z", "bs"]', ["ps"]),
        ("table[2, 1]", [9]),
        ("min(10, K, nrow(plain) + ncol(table))", [4]),
        ("max(K[-2], 6)", [6]),
        ("diag(2)[2, ]", [0, 1]),
        ("diag(diag(K))", [5, 7, 4]),
        ("matrix(1:6, ncol=2)[, 2]", [4, 5, 6]),
    ],
)
def test_entries(text, expected):
    assert value_of(text).reshape(-1).tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("K[0]", "counts from 1"),
        ("K[4]", "no entry 4 among 3"),
        ("K[1.5]", "whole number"),
        ("K[c(-1, 2)]", "cannot mix"),
        ("K[-(1:3)]", "leaves nothing"),
        ("K[[1:2]]", "takes one entry"),
        ("K[1, 2]", "takes 1 index"),
        ("K[TRUE]", "needs 3 values"),
        ("plain[1]", "takes 2 indices"),
        ("L$sise", "Did you mean 'size'"),
        ("numbered[1]", "a position or a key"),
        ("K[1", "never closed"),
        ("L$", "a name must follow"),
        ("L$items", "no entry 'items'"),
        ("plain[, 1]$shape", "only a dict or a DataFrame has names"),
        ("module$pi", "not a module"),
        ("K" + "[1]" * 200, "the limit is 100"),
    ],
)
def test_bad_indices_are_refused(text, message):
    with pytest.raises(gf.FormulaError, match=message):
        value_of(text)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("x[1:5]", "cannot pick rows"),
        ("x[z > 0]", "cannot pick rows"),
        ("K[hour]", "an index must be a constant"),
        ("I(x * max(z, 0))", "use pmin"),
        ("I(x * np.max(K, 0))", "too many positional"),
        ("d$x", "name the column alone"),
        ("s(x, k=sizes[1])", "no constant named 'sizes'"),
    ],
)
def test_columns_are_not_taken_for_constants(term, message):
    with pytest.raises(gf.FormulaError, match=message):
        gf.gam(f"y ~ {term}", simulated(), env=ENV)


def test_a_matrix_in_the_data_gives_its_columns(rng):
    data = {"Y": rng.normal(size=(30, 3))}
    fit = gf.lm("Y[, 1] ~ Y[, -1]", data)
    close(fit.coef, gf.lm("column(Y, 1) ~ column(Y, 2) + column(Y, 3)", data).coef)
    assert fit.predict({"Y": np.full((1, 3), np.nan)}).isna().all()
