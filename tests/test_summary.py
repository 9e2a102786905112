"""The printed summaries. Their numbers are checked against R elsewhere."""

import re
from xml.etree import ElementTree

import pytest

import gamformula as gf
from gamformula.report import numbers

pytestmark = pytest.mark.tables


def layout(summary):
    """The lines, with each number as # and runs of spaces as one."""
    text = re.sub(r"(?<![\w(])<?-?\d[\d.]*(e[+-]\d+)?", "#", str(summary))
    return [
        " ".join(line.split())
        for line in text.splitlines()
        if line and not line.startswith(("---", "Signif"))
    ]


def test_gam_summary_is_laid_out_as_mgcvs(data):
    data.loc[0, "x"] = None
    assert layout(gf.gam("y ~ h + s(x) + cc(hour)", data).summary()) == [
        "Family: gaussian",
        "Link function: identity",
        "Formula:",
        "y ~ h + s(x) + cc(hour)",
        "Parametric coefficients:",
        "Estimate Std. Error t value Pr(>|t|)",
        "(Intercept) # # # # ***",
        "hyes # # # #",
        "Approximate significance of smooth terms:",
        "edf Ref.df F p-value",
        "s(x) # # # # ***",
        "cc(hour) # # # # ***",
        "R-sq.(adj) = # Deviance explained = #%",
        "-REML = # Scale est. = # n = #",
        "(1 observation deleted due to missingness)",
        "cc(hour): period #, from # to #",
    ]


def test_a_known_scale_gives_z_and_chi_squared(data):
    lines = layout(gf.gam("h ~ s(x)", data, "binomial", method="GCV").summary())
    assert {
        "Estimate Std. Error z value Pr(>|z|)",
        "edf Ref.df Chi.sq p-value",
        "UBRE = # Scale est. = # n = #",
    } < {*lines}
    assert lines[-1] == "Modelling the probability that h is 'yes'"


def test_lm_and_glm_summaries_are_laid_out_as_rs(data):
    lines = layout(gf.lm("y ~ x", data).summary())
    assert lines[:5] == ["Call:", "lm(formula = y ~ x)", "Residuals:", "Min #Q Median #Q Max", "# # # # #"]
    assert lines[-3:] == [
        "Residual standard error: # on # degrees of freedom",
        "Multiple R-squared: #, Adjusted R-squared: #",
        "F-statistic: # on # and # DF, p-value: #",
    ]
    assert layout(gf.glm("yes ~ x", data, "poisson").summary())[-4:] == [
        "(Dispersion parameter for poisson family taken to be #)",
        "Null deviance: # on # degrees of freedom",
        "Residual deviance: # on # degrees of freedom",
        "AIC: #",
    ]


def test_numbers_keep_their_digits_at_any_size():
    assert numbers.aligned([12.3456, -0.04321]) == ["12.34560", "-0.04321"]
    assert numbers.aligned([1e9, 2e-9, float("nan")]) == ["1.000e+09", "2.000e-09", "NA"]
    assert list(map(numbers.p_value, [0.5, 0.00128, 3e-9, 0])) == ["0.500", "0.00128", "3.00e-09", "<2e-16"]
    assert list(map(numbers.stars, [0.0009, 0.009, 0.049, 0.09, 0.1])) == ["***", "**", "*", ".", ""]


@pytest.fixture
def awkward_names(data):
    data["g"] = data.g.map({"a": "0", "b": "<b>&$x$", "c": "c_1|[2]%#"})
    return gf.gam("y ~ g + s(x)", data).summary()


def test_html_keeps_names_as_text(awkward_names):
    page = ElementTree.fromstring(f"<div>{awkward_names._repr_html_().replace('<br>', '<br/>')}</div>")
    names = ["".join(row[0].itertext()) for row in page.iterfind("table/tbody/tr")]
    assert names == [*awkward_names.parametric.index, "s(x)"]
    assert page.find(".//b") is None


def test_markdown_keeps_names_as_text_and_cells_in_place(awkward_names):
    text = awkward_names.to_markdown()
    assert r"g\<b\>\&\$x\$" in text
    assert r"gc\_1\|\[2\]%\#" in text
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in text.splitlines() if line.startswith("|")} == {7}


def test_latex_keeps_names_as_text_and_cells_in_place(awkward_names):
    text = awkward_names.to_latex()
    assert r"g\textless{}b\textgreater{}\&\$x\$" in text
    assert r"gc\_1\textbar{}{[}2]\%\#" in text
    assert {len(re.findall(r"(?<!\\)&", line)) for line in text.splitlines() if "&" in line} == {5}


def test_markdown_leaves_negative_numbers_plain():
    fit = gf.lm("y ~ x", {"x": [0, 1, 2, 3], "y": [0, -2.1, -3.9, -6]})
    assert " -1.98" in fit.summary().to_markdown()
