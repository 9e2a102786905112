"""Time a fit and its summary in every family that mgcv has, and compare the fits.

    python benchmarks/families.py [rows] [family ...] [--terms "s(x0) + s(x2)"]

"error" is the root mean square distance of the first linear predictor from the truth, both centred.
"gap" is the largest difference from mgcv's, in its standard errors.
"""

import argparse
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import best_time, run_r, show
from scipy import special

import gamformula as gf

TERMS = "s(x0) + s(x1) + s(x2) + g"
COMPARED = 1000  # rows


class Model(NamedTuple):
    """A response and R's call of its family, with the formulas of any further linear predictors."""

    response: str
    family: str
    others: tuple[str, ...] = ()


MODELS = {
    "gaussian": Model("normal", "gaussian()"),
    "binomial": Model("yes", "binomial()"),
    "poisson": Model("events", "poisson()"),
    "Gamma": Model("size", 'Gamma(link = "log")'),
    "inverse.gaussian": Model("wait", 'inverse.gaussian(link = "log")'),
    "quasibinomial": Model("yes", "quasibinomial()"),
    "quasipoisson": Model("count", "quasipoisson()"),
    "quasi": Model("size", 'quasi(link = "log", variance = "mu^2")'),
    "negbin": Model("count", "negbin(3)"),
    "Tweedie": Model("cost", "Tweedie(1.5)"),
    "nb": Model("count", "nb()"),
    "tw": Model("cost", "tw()"),
    "betar": Model("share", "betar()"),
    "scat": Model("heavy", "scat()"),
    "ocat": Model("grade", "ocat(R = 4)"),
    "ziP": Model("catch", "ziP()"),
    "cnorm": Model("cbind(capped, capped_limit)", "cnorm()"),
    "clog": Model("cbind(capped, capped_limit)", "clog()"),
    "cpois": Model("cbind(tally, tally_limit)", "cpois()"),
    "bcg": Model("size", "bcg()"),
    "gfam": Model("cbind(either, source)", "gfam(list(poisson, gaussian))"),
    "cox.ph": Model("Surv(time, status)", "cox.ph()"),
    "gaulss": Model("level", "gaulss(b = 0)", ("~ s(x1)",)),
    "gammals": Model("size", "gammals()", ("~ s(x1)",)),
    "gumbls": Model("peak", "gumbls()", ("~ s(x1)",)),
    "gevlss": Model("peak", "gevlss()", ("~ s(x1)", "~ 1")),
    "shash": Model("level", "shash()", ("~ s(x1)", "~ 1", "~ 1")),
    "twlss": Model("cost", "twlss()", ("~ 1", "~ s(x1)")),
    "ziplss": Model("catch", "ziplss()", ("~ s(x1)",)),
    "multinom": Model("choice", "multinom(K = 2)", ("~ s(x1)",)),
    "mvn": Model("normal", "mvn(d = 2)", ("level ~ s(x1)",)),
}


def simulate(rows):
    rng = np.random.default_rng(0)
    (x0, x1, x2), group = rng.random((3, rows)), rng.integers(3, size=rows)
    truth = 0.6 * np.sin(2 * np.pi * x0) + x1**2 + 0.8 * np.exp(-40 * (x2 - 0.4) ** 2) + 0.2 * group
    mean, chance, spread = np.exp(truth), special.expit(truth - 1), np.exp(0.5 * np.sin(5 * x1))
    event, leaving = rng.exponential(1 / mean), rng.exponential(1.0, rows)
    columns = {
        "count": rng.poisson(mean * rng.gamma(3, 1 / 3, rows)),
        "cost": rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean)),  # power 1.5, dispersion 2
        "level": rng.normal(truth, spread),
        "time": np.minimum(event, leaving),
        "status": (event <= leaving).astype(int),
        "normal": (normal := rng.normal(truth, 0.7)),
        "events": (events := rng.poisson(mean)),
        "yes": rng.binomial(1, chance),
        "size": rng.gamma(4, mean / 4),
        "wait": rng.wald(mean, 10),
        "share": rng.beta(10 * chance, 10 * (1 - chance)),
        "heavy": truth + 0.5 * rng.standard_t(5, rows),
        "grade": 1 + np.searchsorted([0, 1, 2], rng.logistic(truth)),
        "catch": rng.poisson(mean) * rng.binomial(1, special.expit(truth)),
        "capped": np.minimum(normal, 1.5),
        "capped_limit": np.where(normal > 1.5, np.inf, normal),
        "tally": np.minimum(events, 4.5),
        "tally_limit": np.where(events > 4.5, np.inf, events),
        "source": (source := rng.integers(1, 3, rows)),
        "either": np.where(source == 1, events, normal),
        "peak": rng.gumbel(truth, spread),
        "choice": np.argmax(rng.gumbel([0 * truth, truth, np.sin(5 * x1)]), axis=0),
    }
    return pd.DataFrame({"x0": x0, "x1": x1, "x2": x2, "g": np.array(list("abc"))[group], **columns}), truth


def fit_and_summarise(model, terms, data):
    fit = gf.gam([f"{model.response} ~ {terms}", *model.others], data, family=model.family)
    fit.summary()
    return fit


def r_call(model, terms):
    """Return R's code for the same fit and summary."""
    is_cox = model.family == "cox.ph()"
    formula = f"{'time' if is_cox else model.response} ~ {terms}"
    if model.others:
        formula = f"list({formula}, {', '.join(model.others)})"
    weights = ", weights = status" if is_cox else ""
    return f'{{ m <- gam({formula}, {model.family}, d, method = "REML"{weights}); summary(m); m }}'


def compare(family, terms, data, truth):
    seconds, fit = best_time(partial(fit_and_summarise, MODELS[family], terms, data))
    r = run_r(
        f"""timed <- best_time(function() {r_call(MODELS[family], terms)})
        link <- predict(timed$value, head(d, {COMPARED}), se.fit = TRUE)
        list(seconds = timed$seconds, edf = sum(timed$value$edf),
             link = unname(as.matrix(link$fit)[, 1]), se = unname(as.matrix(link$se.fit)[, 1]))""",
        d=data,
    )
    ours = np.column_stack([fit.predict(data[:COMPARED], type="link")])[:, 0]
    return {
        "family": family,
        "rows": len(data),
        "seconds": seconds,
        "mgcv seconds": r["seconds"],
        "speed-up": r["seconds"] / seconds,
        "edf": fit.edf,
        "mgcv edf": r["edf"],
        "error": np.std(ours - truth[:COMPARED]),
        "mgcv error": np.std(r["link"] - truth[:COMPARED]),
        "gap": np.max(np.abs(ours - r["link"]) / r["se"]),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="?", type=int, default=20_000)
    parser.add_argument("families", nargs="*", metavar="family", help=", ".join(MODELS))
    parser.add_argument("--terms", default=TERMS, help="those of the first linear predictor")
    arguments = parser.parse_args()
    if unknown := set(arguments.families) - set(MODELS):
        parser.error(f"no model for {', '.join(sorted(unknown))}; choose from {', '.join(MODELS)}")
    warnings.simplefilter("ignore")  # of misfit, as some responses serve several families
    data, truth = simulate(arguments.rows)
    show([compare(family, arguments.terms, data, truth) for family in arguments.families or MODELS])
