"""Prediction for records as JSON gives them, from many threads, and for rows with no exposure."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from support import close, quietly

import gamformula as gf

FORMULA = "y ~ s(x) + cc(hour) + te(z, u) + factor(age > 40) + g + flag + s(when, k=4) + poly(v, 2)"


@pytest.fixture
def rows(data):
    return data.assign(flag=data.yes == 1, when=pd.Timestamp("2020-01-01") + pd.to_timedelta(data.age, "D"))


def records_of(table):
    return json.loads(table.to_json(orient="records", date_format="iso", double_precision=15))


@pytest.mark.tables
def test_records_give_what_their_table_does(rows):
    fit = gf.gam(FORMULA, rows)
    new = rows.head(8).assign(
        x=rows.x.drop(1), g=rows.g.drop(2), flag=rows.flag.drop(3), when=rows.when.drop(4)
    )
    expected, records = fit.predict(new, interval="confidence"), records_of(new)
    assert expected["fit"].isna().sum() == 4
    close(fit.predict(records, interval="confidence"), expected)
    for at, record in enumerate(records):
        close(fit.predict(record, interval="confidence"), expected[at : at + 1])
        close(fit.predict([record]), expected["fit"][at])
    without_nulls = [{name: value for name, value in own.items() if value is not None} for own in records]
    close(fit.predict(without_nulls), expected["fit"])
    close(
        fit.predict(records[0] | {"notes": {"a": [1, 2]}, "tags": [], "x": str(rows.x[0])}),
        expected["fit"][0],
    )
    assert fit.predict([]).empty


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": "high"}, "not levels such as 'high'"),
        ({"x": float("inf")}, "the value is inf"),
        ({"g": "q"}, "the level 'q' is not one of"),
        ({"when": 18000}, "holds numbers, but it held dates"),
    ],
)
def test_a_record_gets_a_table_s_checks(change, message, rows):
    fit, record = gf.gam(FORMULA, rows), records_of(rows.head(1))[0]
    fit.predict(record)
    for new in (record | change, [record | change]):
        with pytest.raises(gf.DataError, match=message):
            fit.predict(new)
    with pytest.warns(gf.ModelWarning, match="x has values such as 3, well outside"):
        fit.predict(record | {"x": 3})
    with pytest.raises(gf.FormulaError, match="no column named 'x'"):
        fit.predict([{name: record[name] for name in record if name != "x"}])


def test_threads_get_their_own_answers(rows, tmp_path):
    fit = gf.gam(f"{FORMULA} + (1 | site)", rows)
    fit.save(tmp_path / "model")
    shared, records = gf.load(tmp_path / "model"), records_of(rows.head(60))
    options = [{}, {"interval": "prediction"}, {"exclude": "s(x)", "se": True}]

    def ask(model, at):
        return model.predict(records[at], **options[at % 3]).to_numpy().ravel().tolist()

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda at: ask(shared, at), range(60)))
    close(np.concatenate(together), np.concatenate([ask(fit, at) for at in range(60)]), 1e-9)


def test_results_share_nothing_with_the_model_or_each_other(rows):
    fit, record = gf.gam("y ~ s(x)", rows), {"x": 0.5}
    first = fit.predict(record, se=True)
    expected = first.copy(deep=True)
    first.iloc[:] = 0
    first.index.name = first.columns.name = "changed"
    pd.testing.assert_frame_equal(fit.predict(record, se=True), expected)


@pytest.mark.parametrize(
    "family", ["poisson", "quasipoisson", "nb", "tw", "ziP", "Gamma(log)", "binomial(cloglog)"]
)
def test_no_exposure_predicts_zero_and_leaves_the_other_rows_alone(family, data):
    response = {"Gamma(log)": "size", "binomial(cloglog)": "yes"}.get(family, "count")
    fit = quietly(gf.gam, f"{response} ~ s(x) + offset(log(exposure))", data, family)
    new = data.head(4).assign(exposure=[1.0, 0.0, 2.0, np.nan])
    for options in (
        {},
        {"interval": "confidence"},
        {"interval": "prediction"},
        {"type": "quantile", "probs": [0.9]},
    ):
        found = fit.predict(new, **options)
        assert (found.to_numpy()[1] == 0).all()
        close(found.drop(1), fit.predict(new.drop(1), **options))
    assert fit.predict(new, "link")[1] == -np.inf
    for kind in ("mean", "prediction"):
        assert (fit.sample(new, kind, 20).loc[1] == 0).all()


def test_no_exposure_as_an_argument_and_where_it_has_no_meaning(data):
    fit = gf.glm("count ~ x", data.assign(o=np.log(data.exposure)), "poisson", offset="o")
    assert fit.predict({"x": 0.5, "o": -np.inf})[0] == 0
    with pytest.raises(gf.DataError, match="infinite"):
        fit.predict({"x": 0.5, "o": np.inf})
    with pytest.raises(gf.DataError, match="the value is -inf"):
        gf.lm("y ~ x + offset(log(exposure))", data).predict({"x": 0.5, "exposure": 0})
    with pytest.raises(gf.DataError, match="the value is nan"):
        gf.glm("count ~ offset(log(exposure))", data, "poisson").predict({"exposure": -1})


@pytest.mark.parametrize("extra", [[], ["a", "b"], {"a": 1, "b": 2, "c": 3}])
def test_a_record_is_one_row_whatever_its_other_fields_hold(extra, rows):
    fit = quietly(gf.gam, "y ~ s(x)", rows)
    record = {"x": 0.5, "y": 1.0, "tags": extra}
    assert fit.predict(record).tolist() == fit.predict({"x": 0.5}).tolist()
    assert len(fit.sample(record, draws=2)) == fit.evaluate(record)["nobs"] == 1


def test_a_list_that_is_read_still_sets_the_number_of_rows(rows):
    fit = quietly(gf.gam, "y ~ s(x)", rows.assign(t=range(len(rows))), correlation="corAR1(form = ~ t)")
    assert len(fit.sample({"x": 0.5, "t": [1, 2]}, type="prediction", draws=2)) == 2
    assert len(fit.predict({"x": 0.5, "shift": [1, 2, 3]}, offset="shift")) == 3


def test_faulty_records_are_described(rows):
    fit = quietly(gf.gam, "y ~ s(x)", rows)
    with pytest.raises(gf.DataError, match="position 1 is NoneType"):
        fit.predict([{"x": 0.5}, None])
    with pytest.raises(gf.FormulaError, match="has no columns"):
        fit.predict([{}])
