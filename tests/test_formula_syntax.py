"""Parsing, printing and expanding formulas, and the errors that they give."""

import random

import pytest
from support import quietly

import gamformula as gf
from gamformula.formula.parse import parse_formula
from gamformula.formula.syntax import format_number
from gamformula.formula.terms import expand_formula, term_label


@pytest.mark.parametrize(
    ("right", "terms", "intercept"),
    [
        ("a * b * c", "a b c a:b a:c b:c a:b:c", True),
        ("(a + b + c)^2 - a:c", "a b c a:b b:c", True),
        ("b:a + a", "a b:a", True),
        ("a / b / c", "a a:b a:b:c", True),
        ("(a + b) / c", "a b a:b:c", True),
        ("a + (b + c) %in% a", "a a:b a:c", True),
        ("a - 1", "a", False),
        ("-1 + a", "a", False),
        ("0 + a + 1", "a", True),
        ("a - (0 + b)", "a", True),
        (". - b", "a c `d|e`", True),
        ("a:(. - c)", "a a:b a:`d|e`", True),
        ("a + # a comment\n b", "a b", True),
    ],
)
def test_expansion_follows_r(right, terms, intercept):
    formula = expand_formula(f"log(y) ~ {right}", ["y", "a", "b", "c", "d|e"])
    assert [term_label(term) for term in formula.terms] == terms.split()
    assert formula.intercept == intercept


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("I( a/b*c-d^2 )", "I(a/b * c - d^2)"),
        ("I(x**2>=1e5&!z)", "I(x^2 >= 1e+05 & !z)"),
        ("relevel(g,ref='a')", 'relevel(g, ref = "a")'),
        ("splines::f(`Solar.R`,k=[5,5],raw=True)", "f(Solar.R, k = c(5, 5), raw = TRUE)"),
    ],
)
def test_expressions_print_as_in_r(text, printed):
    assert parse_formula(f"y ~ {text}")[1].label == printed


def test_numbers_print_as_in_r():
    numbers = [250, 1e5, 123456, 1e-4, 0.001, 0.1 + 0.2, -2.5, 1e15]
    assert list(map(format_number, numbers)) == [
        "250",
        "1e+05",
        "123456",
        "1e-04",
        "0.001",
        "0.3",
        "-2.5",
        "1e+15",
    ]


def test_an_error_underlines_and_suggests(data):
    with pytest.raises(gf.FormulaError) as caught:
        gf.gam("y ~ s(agee, k=10) + cc(hour)", data)
    assert str(caught.value) == (
        "no column named 'agee'. Did you mean 'age'?\n    y ~ s(agee, k=10) + cc(hour)\n          ^^^^"
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y s(x)", "needs '~'"),
        ("~ s(x)", "needs a response"),
        ("y ~ s(x", "never closed"),
        ("y ~ x +", "ends too early"),
        ("y ~ my column", "backticks"),
        ("y ~ AGE", "Did you mean 'age'"),
        ("y ~ x - zz", "no column named 'zz'"),
        ("y ~ logg(x)", "Did you mean 'log'"),
        ("y ~ log(x, bass=2)", "Did you mean 'base'"),
        ("y ~ s(x, kk=5)", "Did you mean 'k'"),
        ("y ~ te(x, 4)", "k=4"),
        ("y ~ s(x, k=K)", "env="),
        ("y ~ s(x, k=2.5)", "whole number"),
        ("y ~ s(x, bs='crr')", "Did you mean 'cr'"),
        ("y ~ s(x, z, bs='cr')", "one covariate"),
        ("y ~ te(x, z, k=c(3, 4, 5))", "3 entries"),
        ("y ~ s(x, period=24)", "cyclic"),
        ("y ~ s(x, xt=list(colour=1))", "no xt setting"),
        ("y ~ x + 1 | g", r"needs parentheses, as in y ~ x \+ \(1 \| g\)"),
        ("y ~ s(x):g", r"by=.*ti\("),
        ("y ~ s(x) * g", r"by=.*ti\("),
        ("y ~ I(s(x))", "term of its own"),
        ("y ~ 2 * x", r"inside I\(\)"),
        ("y ~ x > 1", r"I\(x > 1\)"),
        ("y ~ y + x", "response"),
        ("y ~ 0", "no terms"),
        ("y ~ I(g == 'B')", "Did you mean 'b'"),
        ("y ~ __import__('os')", "never run as Python"),
        ("y ~ x.__class__", "no column"),
        ("y ~ data$x", "column alone"),
        ("y ~ " + "(" * 101 + "x" + ")" * 101, "limit is 100"),
        ("y ~ I(" + "-" * 5000 + "x)", "limit is 100"),
        ("y ~ " + "*".join(f"log(x + {i})" for i in range(40)), "limit is 10,000"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_formulas_say_what_is_wrong(formula, message, data):
    with pytest.raises(gf.FormulaError, match=message):
        gf.gam(formula, data)


def test_a_power_outside_identity_is_pointed_out(data):
    with pytest.warns(gf.ModelWarning, match=r"I\(x\^2\)"):
        gf.lm("y ~ x + x^2", data)


def random_expression(rng, depth):
    atoms = [
        "x",
        "z",
        "g",
        "h",
        "age",
        ".",
        "0",
        "1",
        "2",
        "0.5",
        "1e308",
        "'a'",
        "TRUE",
        "NULL",
        "NA",
        "`x`",
        "pi",
    ]
    functions = [*gf.formula.functions.FUNCTIONS, *["s", "te", "ti", "cc", "I"] * 12]
    keywords = ["k", "bs", "by", "m", "d", "fx", "sp", "id", "xt", "period", "ref", "levels", "df", "degree"]
    if depth == 0 or rng.random() < 0.25:
        return rng.choice(atoms + atoms[:3] * 4)
    parts = [random_expression(rng, depth - 1) for _ in range(rng.randint(1, 3))]
    if rng.random() < 0.5:
        named = [
            f"{rng.choice(keywords)}={part}" if at and rng.random() < 0.5 else part
            for at, part in enumerate(parts)
        ]
        return f"{rng.choice(functions)}({', '.join(named)})"
    joined = f" {rng.choice(['+', '+', '+', '-', '*', '/', ':', '^', '%in%', '>', '==', '&', '|'])} ".join(
        parts
    )
    return rng.choice(["{}", "{}", "({})", "-{}"]).format(joined)


def mutated(rng, text):
    at = rng.randrange(len(text))
    return text[:at] + rng.choice(["", *"()[]{},=~`'\"\\%$.\0é가 \n"]) + text[at + rng.randint(0, 2) :]


@pytest.mark.parametrize("seed", range(8))
def test_any_text_gives_a_model_or_our_error(seed, data):
    rng, data, models = random.Random(seed), data.loc[:59, ["y", "x", "z", "g", "h", "age"]], 0
    for _ in range(150):
        formula = f"y ~ {random_expression(rng, 3)}"
        formula = mutated(rng, formula) if rng.random() < 0.25 else formula
        try:
            fit = quietly(gf.gam, formula, data)
        except (gf.FormulaError, gf.DataError):
            continue
        models += 1
        assert quietly(fit.predict, data).notna().all(), formula
        assert fit.formula in " ".join(str(fit.summary()).split()) or len(fit.formula) > 90
    assert models > 10
