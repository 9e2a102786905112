"""What R has and we lack or spell differently is refused by name, with what to write."""

import inspect
import pickle
import re
from fnmatch import fnmatchcase

import pytest

import gamformula as gf
from gamformula.models.r_calls.advice import ADVICE


def public_callables():
    for name in gf.__all__:
        public = getattr(gf, name)
        if inspect.isfunction(public):
            yield name, public
        elif inspect.isclass(public):
            methods = inspect.getmembers(public, inspect.isfunction)
            yield from ((f"{name}.{own}", method) for own, method in methods if not own.startswith("_"))


PUBLIC = dict(public_callables())
# The arguments in the Usage sections of R's help pages, but for the model itself and styles of plotting.
R_ARGUMENTS = {
    "gam": "formula family data weights subset na.action offset method optimizer control scale select knots sp H "
    "gamma fit G in.out drop.unused.levels drop.intercept nei discrete chunk.size rho AR.start cluster nthreads "
    "gc.level use.chol samfrac coef random correlation niterPQL verbosePQL mustart etastart REML verbose nAGQ "
    "paraPen min.sp contrasts devFunOnly fixed keep.data optim.method not.exp AR1.rho",
    "model_matrices": "absorb.cons scale.penalty n dataX null.space.penalty sparse.cons diagonal.penalty apply.by "
    "modCon fit method min.sp subset",
    "lm": "subset weights na.action method model x y qr singular.ok contrasts offset",
    "glm": "family subset na.action start etastart mustart control model method x y singular.ok contrasts",
    "loess": "subset na.action model span enp.target degree parametric drop.square normalize family method control "
    "surface statistics trace.hat cell iterations",
    "lowess": "x y f iter delta",
    "smooth_spline": "x y w df spar lambda cv all.knots nknots keep.data df.offset penalty control.spar tol keep.stuff",
    "lasso": "x y alpha nlambda lambda.min.ratio lambda standardize intercept thresh dfmax pmax exclude penalty.factor "
    "lower.limits upper.limits maxit type.gaussian type.logistic standardize.response type.multinomial relax trace.it "
    "cox.ties control type.measure nfolds foldid alignment grouped keep parallel gamma",
    "anova": "dispersion test freq scale",
    "Fit.predict": "newdata se.fit terms exclude block.size newdata.guaranteed na.action iterms.type cluster discrete "
    "n.threads gc.level scale df pred.var rankdeficient tol verbose dispersion newparams re.form random.only "
    "allow.new.levels asList",
    "Fit.plot": "residuals rug se pages select n n2 n3 theta phi jit xlab ylab main ylim xlim too.far all.terms "
    "shade.col shift trans seWithMean by.resids scheme deriv which ask partial.resid rugplot",
    "Fit.summary": "dispersion freq re.test correlation symbolic.cor digits signif.stars",
    "Fit.check": "old.style type k.sample k.rep rep level rl.col rep.col subsample n.rep s.rep",
    "Fit.cov": "sandwich freq dispersion complete",
    "Fit.confint": "parm trace test method zeta nsim boot.type",
    "Fit.variance_components": "rescale conf.lev",
    "Fit.random_effects": "condVar drop whichel postVar",
    "Fit.sample": "nsim seed use.u re.form newdata newparams allow.new.levels na.action ns burn t.df rw.scale thin",
    "Fit.survival": "newdata se.fit conf.int individual stype ctype conf.type censor start.time id influence type",
    "Fit.means": "specs by fac.reduce contr options tran at newdata vcov conf_level type byfun wts transform "
    "hypothesis equivalence df numderiv",
    "Fit.compare": "method interaction type adjust simple combine ratios reverse comparison cross eps",
    "Fit.slopes": "specs var delta.var max.degree variables slope",
    "NetFit.predict": "newx s exact newoffset gamma",
    "NetFit.plot": "xvar label sign.lambda",
    "LoessFit.predict": "newdata se na.action",
    "SplineFit.predict": "x deriv",
}


def takes_any_keyword(function):
    return any(own.kind == own.VAR_KEYWORD for own in inspect.signature(function).parameters.values())


@pytest.fixture
def fit(data):
    return gf.gam("y ~ s(x) + g", data)


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_callable_explains_an_unknown_argument(name):
    function = PUBLIC[name]
    assert function.__doc__ == inspect.unwrap(function).__doc__
    if not takes_any_keyword(function):
        with pytest.raises(gf.FormulaError, match=f"gf.{name} has no argument 'nonsense'"):
            function(nonsense=1)
    with pytest.raises(gf.FormulaError, match=f"gf.{name} does not support `verbose`"):
        function(verbose=True)


@pytest.mark.parametrize("name", R_ARGUMENTS)
def test_every_argument_of_rs_is_taken_or_translated(name):
    ours = inspect.signature(PUBLIC[name]).parameters
    for argument in {word.replace(".", "_") for word in R_ARGUMENTS[name].split()} - set(ours):
        with pytest.raises(gf.FormulaError, match=f"does not support `{argument}`"):
            PUBLIC[name](**{argument: 1})


def test_the_advice_is_for_functions_that_exist():
    names = [*PUBLIC, *(f"families.{family.__name__}" for family in gf.families.FAMILIES.values())]
    for pattern in " ".join(ADVICE).split():
        assert any(fnmatchcase(name, pattern) for name in names), pattern


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit, d: gf.anova(fit, test="F"), "the test is F if the scale is estimated"),
        (lambda fit, d: gf.smooth_spline("y ~ x", d, cv=True), 'method="LOOCV"'),
        (lambda fit, d: gf.loess("y ~ x", d, family="symmetric"), "robust=True"),
        (lambda fit, d: gf.lasso("y ~ x", d, nfolds=10), "spelled `folds`"),
        (lambda fit, d: gf.ridge("y ~ x", d, lambda_=10), 'objective="glmnet"'),
        (lambda fit, d: gf.smooth_spline(d["x"], d["y"]), "does not take arrays. Pass a formula"),
        (lambda fit, d: gf.glm("count ~ x", "poisson", d), "^the table comes second"),
        (lambda fit, d: gf.gam("list(y ~ x, ~ 1)", d, "gaulss"), "go in a Python list"),
        (lambda fit, d: gf.compare_models(fit, k=2), "both AIC and BIC"),
        (lambda fit, d: fit.predict(se_fit=True, newdata=d), "spelled `se`.\n.*spelled `new`"),
        (lambda fit, d: fit.predict(d, "iterms"), "type='iterms' is not supported. fit.effect"),
        (lambda fit, d: fit.plot(pages=1), "one Figure"),
        (lambda fit, d: fit.plot(scale=0), "Set limits"),
        (
            lambda fit, d: fit.plot_means("x", by="g", theta=30),
            "^gf.Fit.plot_means does not support `theta`[^`]*$",
        ),
        (lambda fit, d: fit.compare("g", adjust="tukey"), '"simultaneous"'),
        (
            lambda fit, d: gf.gam("y ~ x", "poisson", data=d),
            r"The call is gf.gam\(formula, data, family='gaussian'",
        ),
    ],
)
def test_calls_in_rs_spelling(call, message, fit, data):
    with pytest.raises(gf.FormulaError, match=message):
        call(fit, data)


def test_a_tensor_takes_mgcvs_defaults_written_out(data):
    written = gf.gam('y ~ te(x, z, k=NA, bs="cr", m=NA, d=NA, by=NA, xt=NULL, id=NULL, sp=NULL)', data)
    assert written.edf == gf.gam("y ~ te(x, z)", data).edf


def test_other_errors_pass_unchanged(fit, data):
    with pytest.raises(TypeError, match="has no len"):
        gf.lm("y ~ own(x)", data, env={"own": lambda x: len(x[0])})
    with pytest.raises(gf.FormulaError, match="not int as 'other'"):
        gf.compare_models(k=fit, other=3)


def test_functions_can_be_sent_to_other_processes():
    assert pickle.loads(pickle.dumps(gf.lasso)) is gf.lasso


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"subset": [True]}, "does not support `subset`. Filter"),
        ({"fit": False}, "does not support `fit`.*gf.model_matrices"),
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


@pytest.mark.parametrize("family", gf.families.FAMILIES.values())
def test_every_family_explains_an_unknown_argument(family):
    with pytest.raises(gf.FormulaError, match=f"families.{family.__name__} has no argument 'nonsense'"):
        family(nonsense=1)


def test_families_translate_other_packages_arguments():
    with pytest.raises(gf.FormulaError, match="Write `p`"):
        gf.families.Tweedie(var_power=1.5)
    with pytest.raises(gf.FormulaError, match="1 / alpha"):
        gf.families.NegativeBinomial(alpha=2)
    with pytest.raises(gf.FormulaError, match=r"The call is gf.families.Poisson\(link=None\)"):
        gf.families.Poisson("log", 1)
