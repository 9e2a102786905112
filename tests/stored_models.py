"""The questions that stored models must still answer, and the models of saved/1/corners.

Running this file with release 0.1.0 wrote that folder. The models of saved/1/survey are from the same release.
"""

import contextlib
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from own_classes import ENV, Claims, Hazards, ShiftedGaussian, Weibull

import gamformula as gf

CORNERS = Path(__file__).parent / "saved" / "1" / "corners"
QUESTIONS = {
    "response": lambda fit, new: fit.predict(new),
    "link": lambda fit, new: fit.predict(new, type="link", se=True),
    "errors": lambda fit, new: fit.predict(new, se=True),
    "interval": lambda fit, new: fit.predict(new, interval="prediction"),
    "unconditional": lambda fit, new: fit.predict(new, type="link", se=True, unconditional=True),
    "forecast": lambda fit, new: fit.predict(
        pd.DataFrame(new)[-2:], interval="prediction", history=pd.DataFrame(new)[:-2]
    ),
    "scores": lambda fit, new: fit.evaluate(new),
    "parametric": lambda fit, new: fit.summary().parametric[["estimate", "std_error"]],
    "smooths": lambda fit, new: fit.summary().smooths[["edf", "p_value"]],
    "figures": lambda fit, new: [fit.aic, fit.edf, fit.deviance, fit.nobs, fit.score],
    "effects": lambda fit, new: fit.effect("s(x)", [0.2, 0.7])[["estimate", "se"]],
    "means": lambda fit, new: fit.means({"x": [0.2, 0.7]}, data=new)[["estimate", "se"]],
    "variances": lambda fit, new: fit.variance_components().iloc[:, 0],
    "concurvity": lambda fit, new: fit.concurvity(),
    "survival": lambda fit, new: fit.survival(new, times=[0.5, 1.0]).select_dtypes("number"),
}
LEARNING_TERMS = [
    "poly(x, z, degree=2)",
    "poly(count, 2, raw=TRUE)",
    "bs(w, df=4)",
    "ns(cost, 2)",
    "cut(size, 3)",
    'relevel(factor(g), "b")',
    "scale(size)",
    "I(abs(x - mean(x)))",
    "cut(z, quantile(z), include.lowest=TRUE)",
    'ifelse(h == "p", x, 0)',
    'I(g %in% c("a")):w',
    "as.numeric(factor(g)):z",
]
RING = {"g": {"a": ["b"], "b": ["a", "c"], "c": ["b", "d"], "d": ["c"]}}


def table(rows=320):
    rng = np.random.default_rng(0)
    x, z = rng.random((2, rows))
    mean = np.exp(np.sin(5 * x))
    columns = {
        "x": x,
        "z": z,
        "w": rng.uniform(0.5, 2, rows),
        "g": rng.choice(list("abcd"), rows),
        "h": rng.choice(list("pq"), rows),
        "unit": [f"u{row % 160}" for row in range(rows)],
        "y": np.log(mean) + rng.normal(0, 0.4, rows) + np.resize(rng.normal(0, 0.3, 160), rows),
        "size": mean * rng.gamma(4, 0.25, rows),
        "count": rng.poisson(mean),
        "cost": 100 * rng.gamma(2 * rng.poisson(mean), 0.5),
        "yes": rng.random(rows) < 0.3 + 0.4 * x,
    }
    return pd.DataFrame(columns).round(4)


def gam(formula, family="gaussian", **options):
    return lambda data: gf.gam(formula, data, family, env=ENV, **options)


CURVE = 's(x, bs="cr", k=5)'
MODELS = {
    "own-family": gam(f"size ~ {CURVE}", Weibull(2.0)),
    "own-tweedie": gam(f"cost ~ {CURVE}", Claims("EUR")),
    "own-cox": gam("Surv(size, yes) ~ x", Hazards()),
    "own-link": gam(f"size ~ {CURVE}", ShiftedGaussian(1.0)),
    "own-basis": gam('y ~ s(x, bs=Waves) + te(z, w, bs=c("Waves", "cr"), k=3)'),
    "own-spline": gam("y ~ s(x, bs=Doubled, k=5) + root(z + shift)"),
    "fixed-nb": gam("count ~ x", "negbin(2)"),
    "fixed-tw": gam("cost ~ x", "Tweedie(p=1.5)"),
    "fixed-scat": gam("y ~ x", gf.families.ScaledT([4, 1])),
    "fixed-ziP": gam("count ~ x", gf.families.ZeroInflatedPoisson([0, 0.1])),
    "ordered-labels": gam("g ~ x", gf.families.OrderedCategorical(levels=list("cadb"))),
    "strata": gam("Surv(size, yes) ~ x + strata(h)", "cox.ph"),
    "link-sqrt": gam("count ~ x", "poisson", link="sqrt"),
    "link-inverse": gam("size ~ x", "Gamma"),
    "link-inverse-square": gam("size ~ z", "inverse.gaussian"),
    "later-offset": gam(["y ~ x * h", "~ z + offset(log(w))"], "gaulss"),
    "many-curves": gam('y ~ s(x, unit, bs="fs", k=3, xt=list(bs="cr"))', sp=[1, 1, 1]),
    "random-margin": gam('y ~ te(x, g, bs=c("cr", "re"), k=c(4, 4))'),
    "random-by": gam('y ~ s(g, by=h, bs="re") + s(g, x, bs="re")'),
    "few-patterns": gam('y ~ s(g, bs="mrf", k=3)', neighbours=RING),
    "separated": lambda data: gf.glm('I(yes | g == "a") ~ x + g', data, "binomial"),
    "interactions": lambda data: gf.lm("y ~ g * h * z + x + x:yes", data),
    "learning": lambda data: gf.lm(f"y ~ {' + '.join(LEARNING_TERMS)}", data, weights="w"),
    "elastic-net": lambda data: gf.elastic_net("count ~ x * h", data, "poisson", lam=[0.1, 0.01]),
}


def records_in(data):
    """Yield every record in some JSON of format 2, but not the references to arrays and numbers."""
    if isinstance(data, dict) and not {"array", "float"} & set(data):
        yield data
        data = list(data.values())
    if isinstance(data, list):
        for item in data:
            yield from records_in(item)


def answers(fit, new):
    found = {}
    for question, ask in QUESTIONS.items():
        with contextlib.suppress(AttributeError, TypeError, ValueError):  # not every model has every answer
            found[question] = np.asarray(ask(fit, new), float).ravel().tolist()
    return found


def store(folder, fits, new):
    """Save some fits in a new folder, with their answers for some rows."""
    warnings.simplefilter("ignore", gf.ModelWarning)
    folder.mkdir(parents=True)
    record = {"new": new.to_dict("list"), "models": {}}
    for name, fit in fits.items():
        fit.save(folder / f"{name}.gam")
        record["models"][name] = answers(fit, new)
    (folder / "answers.json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    store(CORNERS, {name: fit_to(table()) for name, fit_to in MODELS.items()}, table().head(4))
