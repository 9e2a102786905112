"""Every function and operator of a formula gives R's values, also where the last digit decides."""

import numpy as np
import pandas as pd
import pytest
from support import answers, close

import gamformula as gf
from gamformula.formula.evaluate import Evaluator
from gamformula.formula.parse import parse_formula
from gamformula.formula.table import Table
from gamformula.formula.values import Numeric

EXPRESSIONS = [text for text in answers("functions") if text != "columns"]


@pytest.fixture(scope="module")
def awkward():
    stored = answers("functions")["columns"]
    columns = {
        name: [float(text) for text in column["exact"]] if isinstance(column, dict) else column
        for name, column in stored.items()
    }
    columns["g"] = pd.Categorical(columns["g"], ["low", "mid", "high", "top"])
    return pd.DataFrame(columns)


def evaluate(expression, data, states):
    table = Table(data)
    columns = {name: table.column(name) for name in table.names}
    return Evaluator(columns, table.index, {}, states).evaluate(parse_formula(f"~ {expression}")[1])


def shown(column):
    return column.values if isinstance(column, Numeric) else np.array(column.levels)[column.codes]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_as_in_r(expression, awkward):
    ours, theirs = evaluate(expression, awkward, {}), answers("functions")[expression]
    if "values" in theirs:
        close(ours.values, [float(text) for text in theirs["values"]], 1e-13)
    else:
        assert shown(ours).tolist() == theirs["labels"]
        assert list(ours.drop_unused().levels) == theirs["levels"]
        assert (ours.kind == "ordered") == theirs["ordered"]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_a_row_on_its_own_gets_the_value_that_it_had_in_the_fit(expression, awkward):
    states = {}
    together = shown(evaluate(expression, awkward, states))
    for row in range(6):
        assert shown(evaluate(expression, awkward.iloc[[row]], states))[0] == together[row]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("ifelse(b, 'a', NA)", "the value is missing"),
        ("ifelse(b, c('u', 'v'), 'w')", "vector of 2"),
        ("I(k %in% seq(2, 1, by=1))", "do not lead from 2 to 1"),
        ("I(k %in% seq(0, 1, 0.5, 3))", "at most three"),
        ("I(h == 1)", "a number with text"),
        ("I(code == '250.100')", "no row has the value '250.100'"),
        ("I(k > 'three')", "'three' is not a number"),
        ("I(ordered(g) < ordered(h))", "different levels"),
        ("relevel(g, 2)", "no level 'mid'"),
        ("factor(code, levels=c('250.1', '401', '7', '1E5'))", "the level '250.10' is not one of"),
    ],
)
def test_what_r_refuses_or_turns_to_na_is_refused(term, message, awkward):
    with pytest.raises((gf.DataError, gf.FormulaError), match=message):
        gf.lm(f"p ~ {term}", awkward)


def test_a_level_whose_rows_were_dropped_takes_no_position(awkward):
    awkward = awkward.assign(w=awkward.h != "a")
    for term in ("factor(h)", "as.factor(h)", "ordered(h)", "relevel(h, 'b')", "interaction(h)"):
        fit = gf.lm(f"p ~ as.numeric({term})", awkward, weights="w")
        assert set(fit.predict(type="lpmatrix").iloc[:, 1].round(9)) == {1, 2}
