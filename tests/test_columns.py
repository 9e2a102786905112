"""What a column means does not depend on how it is stored: identifiers, codes, narrow floats and text."""

import io
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from fitters import FITTERS, fit_with
from probes import column_of, reloaded
from scipy import sparse
from support import assert_same_fit, close, quietly

import gamformula as gf

pytestmark = pytest.mark.tables
with_factors = pytest.mark.parametrize("fitter", [gf.gam, gf.glm, partial(gf.lasso, lam=0.01)])

ID_TABLES = {
    "polars": lambda y, ids: pl.DataFrame({"y": y, "id": ids}),
    "polars unsigned": lambda y, ids: pl.DataFrame({"y": y, "id": pl.Series(ids, dtype=pl.UInt64)}),
    "polars 128 bits": lambda y, ids: pl.DataFrame({"y": y, "id": pl.Series(ids, dtype=pl.Int128)}),
    "polars decimal": lambda y, ids: pl.DataFrame({"y": y, "id": pl.Series(ids).cast(pl.Decimal(25, 0))}),
    "arrow": lambda y, ids: pa.table({"y": y, "id": ids}),
    "arrow dictionary": lambda y, ids: pa.table({"y": y, "id": pa.array(ids).dictionary_encode()}),
    **{
        dtype: lambda y, ids, dtype=dtype: pd.DataFrame({"y": y, "id": pd.Series(ids, dtype=dtype)})
        for dtype in ("Int64", "UInt64", "int64[pyarrow]", "object")
    },
    "decimals": lambda y, ids: pd.DataFrame({"y": y, "id": [id and Decimal(id) for id in ids]}),
    "list": lambda y, ids: {"y": y, "id": ids},
    "list with nan": lambda y, ids: {"y": y, "id": [id or np.nan for id in ids]},
    "polars series": lambda y, ids: {"y": y, "id": pl.Series(ids)},
    "arrow array": lambda y, ids: {"y": y, "id": pa.array(ids)},
    "masked array": lambda y, ids: {"y": y, "id": np.ma.masked_equal([id or 0 for id in ids], 0)},
}
FIRST_ID = 4_611_686_018_427_387_001


def long_ids(data):
    return [None, *(FIRST_ID + int(hour) % 6 for hour in data.hour[1:])]


@pytest.mark.parametrize("form", ID_TABLES)
def test_long_identifiers_stay_apart_beside_a_gap(form, data):
    table = ID_TABLES[form](data.y.to_numpy(), long_ids(data))
    expected = gf.lm("y ~ factor(hour %% 6)", data[1:]).fitted
    fit = gf.lm("y ~ factor(id)", table)
    close(fit.fitted, expected)
    close(fit.predict(table), [np.nan, *expected])
    close(fit.predict({"id": [str(id) for id in long_ids(data)[1:]]}), expected)
    assert len(gf.gam('y ~ s(id, bs="re")', table).coef) == 7


def test_long_identifiers_in_expressions(data):
    data = data.assign(id=FIRST_ID + data.hour % 6, twin=FIRST_ID + data.age % 6)
    third = data.id == FIRST_ID + 2
    close(column_of(f"I(id == '{FIRST_ID + 2}')", data), third, atol=1e-9)
    close(column_of("I(id %in% chosen)", data, env={"chosen": [FIRST_ID + 2, 1]}), third, atol=1e-9)
    close(column_of("I(id == twin)", data), data.id == data.twin, atol=1e-9)
    close(column_of("I(id %% 4)", data), data.id % 4, atol=1e-9)
    with pytest.raises(gf.FormulaError, match="Write it in quotes"):
        gf.lm(f"y ~ I(id == {FIRST_ID + 2})", data)


def test_identifiers_that_floats_have_rounded_are_refused(data):
    data["id"] = FIRST_ID + 300 * data.hour
    fit = gf.gam('y ~ s(id, bs="re")', data)
    for rounded in (data.astype({"id": float}), data.assign(id=(123_456_789 + data.hour).astype("float32"))):
        for attempt in (fit.predict, partial(gf.lm, "y ~ factor(id)"), partial(gf.gam, 'y ~ s(id, bs="re")')):
            with pytest.raises(gf.DataError, match="more digits than float"):
                attempt(rounded)
    assert len(gf.lm("y ~ factor(dose)", data.assign(dose=10.0 ** (16 + data.hour % 3))).coef) == 3


@pytest.fixture
def codes(data):
    return data.assign(g=data.g.map({"a": "1.1", "b": "1.10", "c": "07"}))


@pytest.mark.parametrize("storage", [str, "category"])
@pytest.mark.parametrize("test", ["g == '1.1'", "!(g != '1.1')", "g %in% c('1.1')", "g == 1.1"])
def test_codes_that_look_like_numbers_are_text(test, storage, codes, tmp_path):
    fit = reloaded(gf.lm(f"y ~ I({test})", codes.astype({"g": storage})), tmp_path)
    inside, outside = codes.y[codes.g == "1.1"].mean(), codes.y[codes.g != "1.1"].mean()
    for level, expected in {"1.1": inside, "1.10": outside, "1.100": outside, "07": outside}.items():
        close(fit.predict({"g": [level]}), expected)
    with pytest.raises(gf.DataError, match=r"could be any of the levels '1\.1', '1\.10'"):
        fit.predict({"g": [1.1]})


@with_factors
def test_a_new_code_is_not_taken_for_one_of_equal_value(fitter, codes):
    fit = fitter("y ~ g", codes[codes.g != "1.10"])
    for unseen in ("1.10", "7", "007"):
        with pytest.raises(gf.DataError, match=f"the level '{unseen}' is not one of"):
            fit.predict({"g": [unseen]})
    close(fit.predict({"g": [7, 1.1]}), fit.predict({"g": ["07", "1.1"]}))  # as read_csv would give them


@pytest.mark.parametrize("term", ["factor(k)", "I(k == 1.5)", "I(k == '1.5')", "I(k %in% c(1.5, 9))"])
def test_levels_that_were_numbers_match_any_spelling(term, data):
    fit = gf.lm(f"y ~ {term}", data.assign(k=data.hour % 3 * 1.5))
    close(fit.predict({"k": ["1.50", "03", "0.0"]}), fit.predict({"k": [1.5, 3, 0]}))


NARROW = {
    "float32": lambda v: v.astype("float32"),
    "float16": lambda v: v.astype("float16"),
    "nullable": lambda v: v.astype("Float32"),
    "arrow": lambda v: v.astype("float32[pyarrow]"),
    "objects": lambda v: pd.Series(list(v.to_numpy("float32")), dtype=object),
    "polars": lambda v: pl.Series(v.to_numpy("float32")),
}


@pytest.mark.parametrize("form", NARROW)
@pytest.mark.parametrize(
    "term",
    ["v", "I(v <= 0.3)", "I(v %in% c(0.1, 0.7))", "floor(10 * v)", "cut(v, c(0, 0.1, 0.3, 1))", "factor(v)"],
)
def test_narrow_floats_are_the_decimals_that_they_print_as(form, term, data):
    clean = {"y": data.y, "v": pd.Series(np.array([0.1, 0.3, 0.7, 0.9])[data.hour % 4])}
    narrow = clean | {"v": NARROW[form](clean["v"])}
    ours, expected = gf.lm(f"y ~ {term}", narrow), gf.lm(f"y ~ {term}", clean)
    pd.testing.assert_series_equal(ours.coef, expected.coef, rtol=1e-12)
    close(ours.predict(clean), expected.fitted, 1e-12)
    close(expected.predict(narrow), expected.fitted, 1e-12)


def test_narrow_floats_in_categories_rows_and_constants(data):
    data["v"] = np.float32([0.1, 0.3, 0.7])[data.hour % 3]
    assert list(gf.lm("y ~ v", data.astype({"v": "category"})).coef.index[1:]) == ["v0.3", "v0.7"]
    fit = gf.lm("y ~ factor(v)", data)
    close(fit.predict(data.astype({"v": float})), fit.fitted)
    close(fit.predict(data.iloc[5]), fit.fitted[5])
    close(column_of("I(v != top)", data, env={"top": data.v.max()}), data.v < 0.5, atol=1e-9)


def with_junk(kind, data):
    x, y = data.x.to_numpy(), data.y.to_numpy()
    if kind == "dict":
        others = {"a": [1, 2], "b": [3, 4], "c": [5, 6], "cube": np.zeros((2, 2, 2)), "f": len, "d": {1: 2}}
        return others | {"s": sparse.eye_array(3), "x": x, "y": y}
    if kind == "polars":
        junk = {
            "wide": pl.lit(1, pl.Int128),
            "list": pl.lit([1], pl.List(pl.Int128)),
            "pair": pl.struct("x", "y"),
        }
        return pl.DataFrame({"x": x, "y": y}).with_columns(**junk, far=pl.lit(2**62).cast(pl.Datetime("ms")))
    if kind == "arrow":
        nowhere = pa.array([1] * len(x), pa.timestamp("s", "No/Where"))
        return pa.table([x, y, nowhere, pa.nulls(len(x))], ["x", "y", "twice", "twice"])
    return pd.concat([data[["x", "y", "z", "z"]], pd.Series([[1j], None, {}] * 100, name="odd")], axis=1)


@pytest.mark.parametrize("fitter", FITTERS)
@pytest.mark.parametrize("kind", ["dict", "polars", "arrow", "pandas"])
def test_unused_columns_are_left_alone(fitter, kind, data):
    table = with_junk(kind, data)
    close(fit_with(fitter, table).predict(table), fit_with(fitter, data).fitted)


def test_used_entries_of_a_dict_must_agree_in_length(data):
    with pytest.raises(gf.DataError, match="'x' has 3 values and 'y' has 400"):
        gf.lm("y ~ x + z", {"y": data.y, "x": [1, 2, 3], "z": data.z})
    fit = gf.lm("y ~ x + g", data)
    assert len(fit.predict({"notes": [1] * 7, "x": [0.1, 0.2], "g": "a"}, interval="prediction")) == 2


@with_factors
def test_a_bare_column_of_names_is_refused(fitter, data):
    data["name"] = [f"person {row % 380}" for row in data.index]
    with pytest.raises(gf.DataError, match=r"nearly all of the 400 rows.*factor\(name\)"):
        fitter("y ~ x + name", data)


def test_many_levels_are_accepted_if_they_repeat_or_are_asked_for(data):
    data["pair"] = [f"{1000 + row // 20}-{row // 2 % 10 + 1:02}" for row in data.index]
    data["name"] = [f"market{row % 380}" for row in data.index]
    assert len(gf.lm("y ~ pair", data).coef) == 200
    declared = pl.DataFrame(
        {"y": data.y.to_numpy(), "name": pl.Series(list(data.name), dtype=pl.Categorical)}
    )
    for formula, table in [
        ("factor(name)", data),
        ("name", data.astype({"name": "category"})),
        ("name", declared),
    ]:
        assert len(gf.lm(f"y ~ {formula}", table).coef) == 380
    assert len(quietly(gf.gam, 'y ~ s(name, bs="re")', data).coef) == 381


@pytest.mark.parametrize("stored", [np.asarray, lambda pair: pl.Series(pair), lambda pair: pair.tolist()])
@pytest.mark.filterwarnings("ignore:.* is overdispersed")
def test_a_response_of_two_columns_may_be_a_matrix(stored, data):
    data["low"], data["limit"] = data.y.clip(lower=1), data.y.where(data.y > 1, -np.inf)
    data["losses"] = data.trials - data.wins
    for first, second, family in [("low", "limit", "cnorm"), ("wins", "losses", "binomial")]:
        table = {"Y": stored(data[[first, second]].to_numpy(float)), "x": data.x}
        assert_same_fit(
            gf.gam("Y ~ s(x)", table, family), gf.gam(f"cbind({first}, {second}) ~ s(x)", data, family)
        )
    with pytest.raises(gf.DataError, match=r"Y, row \d+: the value is -inf"):
        gf.gam("Y ~ s(x)", {"Y": data[["limit", "low"]].to_numpy(), "x": data.x}, "cnorm")


@pytest.mark.parametrize("fitter", [gf.glm, gf.gam, partial(gf.ridge, lam=0.1)])
def test_rows_of_no_trials_go_before_anything_is_evaluated(fitter, data):
    data.loc[:30, ["wins", "trials"]] = 0
    formula = "cbind(wins, trials - wins) ~ log(trials) + x + offset(1 / trials)"
    close(fitter(formula, data, family="binomial").coef, fitter(formula, data[31:], family="binomial").coef)
    with pytest.raises(gf.DataError, match="every row has zero trials"):
        fitter(formula, data[:30], family="binomial")


def test_a_few_numbers_that_a_file_made_text_are_pointed_out(data):
    table = data[["y"]].assign(dose=data.hour % 3 / 2)
    header, rows = table.to_csv(index=False).split("\n", 1)
    with pytest.warns(gf.ModelWarning, match="3 levels, because 'mg' is not a number"):
        gf.lm("y ~ dose", pd.read_csv(io.StringIO(f"{header}\n,mg\n{rows}")))
    with pytest.warns(gf.ModelWarning, match="3 levels, because '0,0' is not a number.*decimal=','"):
        gf.lm("y ~ dose", table.assign(dose=table.dose.astype(str).str.replace(".", ",")))
    assert not gf.lm("y ~ dose", table.assign(dose=table.dose.astype(str).replace("1.0", "more"))).warnings


@pytest.mark.parametrize("twin", ["a.", "\u200ba", "\x1b[1ma\x1b[0m"])
def test_levels_that_differ_by_debris_are_named(twin, data):
    with pytest.warns(gf.ModelWarning, match="differ only in"):
        gf.lm("y ~ g", {"y": data.y, "g": [twin if level == "b" else level for level in data.g]})
