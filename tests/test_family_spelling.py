"""Families written as R's calls."""

import numpy as np
import pytest
from support import close, simulated

import gamformula as gf
from gamformula.families import resolve_family


@pytest.mark.parametrize(
    ("text", "attribute", "value"),
    [
        ("mgcv::nb(theta = 2L, link = log)", "theta", 2),
        ("nb(link = 'sqrt', 1 / 4)", "theta", 0.25),
        ("negbin(exp(0) + 2^2)", "theta", 5),
        ("negbin(theta = shape)", "theta", 7),
        ("negbin()", "fixed", False),
        ("tweedie", "fixed", False),
        ("Tweedie(theta = 1.5)", "fixed", True),
        ("tw(-1.5, 'log', 1.1, 1.8)", "b", 1.8),
        ("scat(-c(5, 1), min.df = 4)", "given", [5, 1]),
        ("scat((5, 1))", "given", [5, 1]),
        ("scat(theta=[5, 1], min_df=4)", "given", [5, 1]),
        ("betar(NULL, probit, .Machine$double.eps * 100)", "eps", 100 * np.finfo(float).eps),
        ("ocat(R = 4)", "categories", 4),
        ("ziP(c(-1, 0.5), b = 0.1)", "b", 0.1),
        ("cnorm(theta = 2, link = 'log')", "theta", 2),
        ("bcg(c(-0.5, 2))", "theta", [-0.5, 2]),
        ("gaulss(b = 0)", "floor", 0),
        ("gaulss(list('log', 'logb'), 0.01)", "floor", 0.01),
        ("gammals(list('identity', 'identity'), b = -2)", "floor", 0),
        ("gumbls(link = list('identity', 'log'), b = -7)", "floor", np.exp(-7)),
        ("shash(list('identity', 'logeb', 'identity', 'identity'), 1e-2, 1e-4)", "tail_ridge", 1e-4),
        ("gevlss(link = list('log', 'identity', 'logit'))", "free_shape", False),
        ("ziplss(link = list('identity', 'identity'))", "predictors", 2),
        ("twlss(list('log', 'identity', 'identity'), 1.2, 1.7)", "a", 1.2),
        ("mvn(3)", "count", 3),
        ("cox.ph(link = 'identity')", "row_sum", False),
    ],
)
def test_arguments_are_read(text, attribute, value):
    close(getattr(resolve_family(text, env={"shape": 7}), attribute), value)


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        (("Tweedie(1.25, power(0.1))",), "mu^0.1"),
        (("Tweedie(1.25, link = power(lambda = 0))",), "log"),
        (("poisson(power())",), "identity"),
        (("stats::Gamma(make.link('log'))",), "log"),
        (("gaussian", "power(1/3)"), "mu^0.333"),
        (("quasi", gf.families.power(0.5)), "sqrt"),
        (("quasi(1/mu^2, mu^3)",), "1/mu^2"),
        (("gaulss", ["log", "logb"]), "log"),
    ],
)
def test_links_are_read(spelling, name):
    assert resolve_family(*spelling).link.name == name


@pytest.mark.parametrize(
    ("text", "message", "underlined"),
    [
        ("multinom(k=2)", "Did you mean 'K'", "k"),
        ("multinom(K=2.5)", "whole number", "2.5"),
        ("poison(link=log)", "Did you mean 'poisson'", "poison"),
        ("poisson(log, 2)", "one too many", "2"),
        ("nb(theta=2, th=3)", "given twice", "th"),
        ("nb(2, link=lgo)", "Did you mean 'log'", "lgo"),
        ("nb(-size)", "a number is needed", "size"),
        ("negbin(size)", "negbin theta must be .* from `env`", "size"),
        ("negbin(c(1, 10))", "not a range", "c(1, 10)"),
        ("Tweedie(1)", "quasipoisson", "1"),
        ("tw(a=1.5, b=1.2)", "1 < a < b < 2", "tw(a=1.5, b=1.2)"),
        ("quasi(log, variance='mu^4')", "unknown quasi variance", "'mu^4'"),
        ("gaulss(b=-1)", "zero or more", "-1"),
        ("gaulss(list('log'))", 'as in list."identity", "logb"', "list('log')"),
        ("gumbls(list(identity, sqrt))", "unknown link 2 of gumbls", "list(identity, sqrt)"),
        ("poisson(power(c(1, 2)))", "one finite number", "power(c(1, 2))"),
        ("gfam(binomial)", "a list of families", "binomial"),
        ("gfam(list(binomial, poisson(lnk=log)))", "Did you mean 'link'", "lnk"),
        ("gfam(list(binomial, gaulss))", "cannot hold the gaulss", "list(binomial, gaulss)"),
        ("nb(open('file'))", "cannot be read", "open('file')"),
        ("nb(2) + 1", "a name or a call", "nb(2) + 1"),
    ],
)
def test_a_bad_call_is_underlined(text, message, underlined):
    with pytest.raises(gf.FormulaError, match=message) as caught:
        resolve_family(text)
    shown, marks = str(caught.value).splitlines()[-2:]
    assert shown[marks.index("^") : marks.rindex("^") + 1] == underlined


def test_a_call_takes_its_constants_from_env():
    fit = gf.gam(["pmin(count, 2) ~ x", "~ z"], simulated(), "multinom(K = K)", env={"K": 2})
    assert list(fit.fitted) == ["0", "1", "2"]


def test_model_matrices_takes_a_calls_constants_from_env():
    model = gf.model_matrices("count ~ x", simulated(), "negbin(size)", env={"size": 2})
    assert list(model.X) == ["(Intercept)", "x"]


def test_env_does_not_hide_a_link_or_a_variance():
    env = {"identity": np.eye(3), "mu": np.ones(3), "chosen": "sqrt"}
    family = resolve_family("quasi(identity, mu)", env=env)
    assert (family.link.name, family.variance_name) == ("identity", "mu")
    assert resolve_family("poisson(link = chosen)", env=env).link.name == "sqrt"


def test_gfam_takes_its_list_from_env():
    family = resolve_family("gfam(fl)", env={"fl": ["binomial(probit)", gf.families.Poisson]})
    assert family.link_names == "probit log"


def test_a_family_with_no_choice_of_link_says_so():
    with pytest.raises(gf.FormulaError, match="mvn family has no link to choose"):
        resolve_family("mvn", "log")
