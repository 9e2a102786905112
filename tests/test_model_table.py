"""model_table, and the LaTeX that it and the summaries write."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest

import gamformula as gf
from gamformula.report import latex


@pytest.fixture
def awkward(data):
    frame = data.assign(β=data["x"], g=data["g"].map({"a": "a", "b": "<b>&$_Ω", "c": "c|5 µg/m³"}))
    return gf.gam("y ~ β + g + s(z)", frame)


def test_models_stand_side_by_side(data):
    small, large = gf.lm("y ~ z", data), gf.gam("y ~ h + z + s(x) + (u | site)", data)
    cells = gf.model_table(small, Full=large).to_frame()
    assert list(cells) == ["(1)", "Full"]
    assert list(cells.index[:8]) == ["(Intercept)", "", "hyes", "", "z", "", "s(x)", ""]
    summary = large.summary()
    estimate, error = summary.parametric.loc["z", ["estimate", "std_error"]]
    assert [cell.rstrip("*") for cell in cells["Full"][4:6]] == [f"{estimate:.3f}", f"({error:.3f})"]
    assert cells.loc["s(x)"].tolist() == ["", f"edf {summary.smooths['edf'].iloc[0]:.2f}***"]
    assert cells.loc["SD u | site", "Full"] == f"{summary.variances['std_dev'].iloc[1]:.3f}"
    assert cells.loc["Groups: site", "Full"] == str(data["site"].nunique())
    assert cells.loc["AIC"].tolist() == [f"{fit.aic:.1f}" for fit in (small, large)]


def test_ratios_come_with_their_intervals(data):
    fit = gf.glm("yes ~ x", data, "binomial")
    table = gf.model_table(
        fit, exponentiate=True, level=0.9, digits=2, stars=False, labels={"(Intercept)": None, "x": "Dose"}
    )
    estimate, lower, upper = np.exp(fit.confint(level=0.9).loc["x", ["estimate", "lower", "upper"]])
    assert table.to_frame()["(1)"][:2].to_dict() == {
        "Dose": f"{estimate:.2f}",
        "": f"[{lower:.2f}, {upper:.2f}]",
    }
    assert table.notes == (
        "Coefficients are exponentiated: odds ratio.",
        "90% confidence intervals in brackets.",
    )


def test_a_tiny_coefficient_is_not_shown_as_zero(data):
    fit = gf.lm("y ~ I(x * 1e9)", data)
    assert gf.model_table(fit, stars=False).to_frame().iloc[2, 0] == f"{fit.coef.iloc[1]:.2g}"


def test_a_quasi_family_has_no_likelihood_rows(data):
    assert "AIC" not in str(gf.model_table(gf.glm("count ~ x", data, "quasipoisson")))


def test_names_stay_text_in_every_markup(awkward):
    table = gf.model_table({"<i>_1": awkward, "Δ": awkward})
    page = ElementTree.fromstring(table._repr_html_())
    assert ["".join(row[0].itertext()) for row in page.iterfind("tbody/tr")] == list(table.to_frame().index)
    assert page.find(".//b") is page.find(".//i") is None
    rows = [line for line in table.to_markdown().splitlines() if line.startswith("|")]
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in rows} == {4}
    rows = [line for line in table.to_latex().splitlines() if line.endswith(r"\\")]
    assert {len(re.findall(r"(?<!\\)&", line)) for line in rows} == {2}


def test_latex_spells_greek_out(awkward):
    for text in (gf.model_table(awkward).to_latex(), awkward.summary().to_latex()):
        assert text.isascii()
        assert r"\ensuremath{\beta}" in text
        assert r"5 \ensuremath{\mu}g/m\textsuperscript{3}" in text
    assert latex.escape("".join(chr(code) for code in range(0x391, 0x3CF) if code != 0x3A2)).isascii()
    assert latex.escape("\N{GREEK CAPITAL LETTER RHO}ω é") == r"\ensuremath{\mathrm{P}}\ensuremath{\omega} é"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exponentiate": True}, "gives no ratio"),
        ({"labels": {"xx": "X"}}, "Did you mean 'x'"),
        ({"beneath": "ci"}, "The choices are"),
        ({"digits": -1}, "number of decimals"),
        ({"caption": "Results"}, "not str as 'caption'"),
    ],
)
def test_bad_arguments_are_refused(data, options, message):
    with pytest.raises(gf.FormulaError, match=message):
        gf.model_table(gf.lm("y ~ x", data), **options)


def test_robust_errors_are_shown_and_named(data):
    fit = gf.glm("yes ~ x", data, "binomial", vcov="~site")
    table = gf.model_table(Robust=fit, beneath="interval")
    lower, upper = fit.confint().loc["x", ["lower", "upper"]]
    assert table.to_frame().iloc[3, 0] == f"[{lower:.3f}, {upper:.3f}]"
    assert "Robust has robust errors (clustered by site)." in table.notes
