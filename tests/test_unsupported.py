"""What mgcv has and we lack is refused by name, with the nearest thing."""

import re

import pytest

import gamformula as gf


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"subset": [True]}, "does not support `subset`. Filter"),
        ({"paraPen": {}}, 'does not support `paraPen`.*bs="re"'),
        ({"discrete": True}, "does not support `discrete`. Leave it out"),
        ({"AR.start": "first"}, "spelled `ar_start`"),
        ({"weight": "w"}, "Did you mean 'weights'"),
        ({"method": "P-REML"}, 'not supported. The nearest is "REML"'),
    ],
)
def test_gam_names_the_nearest_thing(arguments, message, data):
    with pytest.raises(gf.FormulaError, match=message):
        gf.gam("y ~ s(x)", data, **arguments)


@pytest.mark.parametrize(
    ("random", "terms"),
    [
        ("list(g=~1)", "(1 | g)"),
        ("~x | g", "(x | g)"),
        ("~1 | g/site", "(1 | g/site)"),
        ("~(1 | g) + (0 + z | site)", "(1 | g) + (0 + z | site)"),
        ({"g": "~1", "site": "~x"}, "(1 | g) + (x | g:site)"),
        ("list(g = pdDiag(~x))", "(x || g)"),
    ],
)
def test_random_is_translated(random, terms, data):
    with pytest.raises(
        gf.FormulaError, match=re.escape(f"Write gf.gam('count ~ s(x) + {terms}', data, 'poisson')")
    ):
        gf.gam("count ~ s(x)", data, "poisson", random=random)


@pytest.mark.parametrize("random", ["list(g = pdBlocked(list(~1, ~x)))", "~(", "~x", 3, {}])
def test_any_other_random_gets_an_example(random, data):
    with pytest.raises(
        gf.FormulaError, match=re.escape("For example, write gf.gam('y ~ x + (1 + x | g)', data)")
    ):
        gf.gam("y ~ x", data, random=random)


@pytest.mark.parametrize("function", [gf.lm, gf.glm])
def test_correlation_needs_gam(function, data):
    with pytest.raises(gf.FormulaError, match=re.escape("gf.gam('y ~ x', data, correlation='corAR1()')")):
        function("y ~ x", data, correlation="corAR1()")


@pytest.mark.parametrize("name", ["gamm", "gamm4", "bam", "lmer", "glmer", "lme", "gls"])
def test_other_fitting_functions_show_the_call(name):
    with pytest.raises(AttributeError, match=re.escape('write gf.gam("y ~ ')):
        getattr(gf, name)


@pytest.mark.parametrize("function", [gf.lm, gf.glm])
def test_linear_models_do_too(function, data):
    with pytest.raises(gf.FormulaError, match=f"gf.{function.__name__} does not support `na_action`"):
        function("y ~ x", data, na_action="omit")
