"""Fit seeded random models. Each must converge or say that it did not, and none may crash or give NaN.

    python benchmarks/stress.py [--models 1000] [--compare 200] [--first 0] [--extended]

The first `--compare` models that mgcv can fit as written go to it too. Where the fits differ, mgcv's own
criterion is evaluated at our smoothing parameters, and must be as good as at its own.
"""

import argparse
import json
import re
import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from common import run_r, show

import gamformula as gf

LINKS = {
    "gaussian": ["identity", "identity", "identity", "log"],
    "binomial": ["logit", "logit", "probit", "cloglog"],
    "quasibinomial": ["logit"],
    "poisson": ["log", "log", "log", "sqrt", "identity"],
    "quasipoisson": ["log"],
    "Gamma": ["log", "inverse", "identity"],
    "inverse.gaussian": ["log", "1/mu^2"],
}
EXTENDED = ["nb", "tw", "betar", "scat", "ocat", "ziP", "cnorm", "cox.ph", "quantile"]
SEVERAL = {"gaulss": 2, "gammals": 2, "ziplss": 2, "gevlss": 3, "shash": 4, "multinom": 1}  # formulas
SHAPES = [
    lambda x: 0 * x,
    lambda x: 2 * x - 1,
    lambda x: np.sin(2 * np.pi * x),
    lambda x: 2 * np.exp(-60 * (x - 0.3) ** 2) - 0.5,
    lambda x: x - 0.5 + 0.3 * np.sin(7 * np.pi * x),
]
SMOOTHS = [
    f's({{0}}, bs="{bs}", k={{k}})' for bs in ("tp", "tp", "tp", "ts", "cr", "cs", "cc", "ps", "cp", "bs")
]
OTHERS = [
    "te(x0, z, k=4)",
    "s(z, x3, k=12)",
    'g + s(z, by=g, k=5, bs="cr")',
    's(site, bs="re")',
    "g",
    "z",
    "s(z, by=x3, k=5)",
]
R_SIDE = """
lapply(seq_len(nrow(cases)), function(i) tryCatch(suppressWarnings({
  case <- lapply(cases[i, ], as.character)
  one <- droplevels(d[d$seed == case$seed, ])
  fit <- function(sp = NULL) gam(as.formula(case$formula), do.call(case$family, list(link = case$link)), one,
    weights = w, method = case$method, select = as.logical(case$select), sp = sp,
    knots = list(x0 = if (grepl('x0, bs=.c[cp]', case$formula)) range(one$x0)))
  own <- fit()
  p <- predict(own, se.fit = TRUE)
  list(own = unname(own$gcv.ubre), distance = max(abs(p$fit - one$ours) / p$se.fit),
       at_ours = tryCatch(unname(fit(fromJSON(case$sp))$gcv.ubre), error = function(e) NA))
}), error = function(e) list()))
"""


@dataclass
class Case:
    formula: str
    data: pd.DataFrame
    family: str
    link: str
    method: str
    select: bool

    def fit(self):
        return gf.gam(
            self.formula,
            self.data,
            self.family,
            link=self.link,
            method=self.method,
            select=self.select,
            weights="w",
        )


def random_case(seed):
    rng = np.random.default_rng(seed)
    n, family = (
        int(np.exp(rng.uniform(np.log(15), np.log(5000)))),
        str(rng.choice(list(LINKS), p=[0.25, 0.25, 0.05, 0.2, 0.05, 0.12, 0.08])),
    )
    link = str(rng.choice(LINKS[family]))
    d = pd.DataFrame(rng.uniform(size=(n, 5)), columns=["x0", "x1", "x2", "x3", "z"])
    if rng.random() < 0.25:  # high concurvity
        d["x1"] = d.x0**2 + rng.choice([0.003, 0.05]) * rng.normal(size=n)
    d["g"], d["site"] = (
        rng.permutation(np.resize(list("abc"), n)),
        [f"s{i}" for i in rng.integers(0, max(4, min(n // 8, 40)), n)],
    )
    count = int(rng.integers(1, 4 if n > 30 else 3))
    terms = [
        str(rng.choice(SMOOTHS)).format(f"x{i}", k=rng.choice([5, 10, 10, 20] if n > 40 else [5, 8]))
        for i in range(count)
    ]
    terms += [str(rng.choice(OTHERS))] * (rng.random() < 0.6)
    signal = sum(SHAPES[rng.integers(len(SHAPES))](d[f"x{i}"].to_numpy()) for i in range(count)) + 0.3 * (
        d.g == "b"
    )
    eta = rng.choice([0, 0.2, 1, 1, 2]) * signal.to_numpy()
    d["w"], d["y"] = draw(rng, family, link, eta)
    method = str(rng.choice(["REML", "REML", "ML", "GCV.Cp"]))
    return Case("y ~ " + " + ".join(terms), d, family, link, method, bool(rng.random() < 0.15))


def extended_case(seed):
    """A model of one of the families with parameters of their own or several predictors."""
    rng, base = np.random.default_rng([seed, 1]), random_case(seed)
    family = [*EXTENDED, *SEVERAL][seed % (len(EXTENDED) + len(SEVERAL))]
    d, right = base.data.assign(w=1.0), base.formula.partition("~")[2]
    n, eta = len(d), rng.choice([0, 0.5, 1]) * np.sin(2 * np.pi * d.x0.to_numpy())
    noise, mean = rng.standard_t(rng.choice([4, 1000]), n), np.exp(eta)
    counts = rng.poisson(2 * mean * rng.gamma(k := rng.choice([2, 1e6]), 1 / k, n))
    responses = {
        "nb": counts,
        "tw": rng.gamma(2 * rng.poisson(mean), 0.5),
        "betar": rng.beta(8 * mean / (1 + mean), 8 / (1 + mean)),
        **dict.fromkeys(("ocat", "multinom"), np.digitize(eta + rng.logistic(size=n), [-0.7, 0.7])),
        **dict.fromkeys(("ziP", "ziplss"), counts * (rng.random(n) > rng.choice([0, 0.3]))),
        **dict.fromkeys(("gammals", "cox.ph"), rng.gamma(2, mean)),
        "gevlss": rng.gumbel(eta),
    }
    d["y"], d["event"] = responses.get(family, eta + noise * np.exp(d.z / 2)), rng.random(n) < 0.7
    left = {"cnorm": "cbind(y, ifelse(event, y, Inf))", "cox.ph": "Surv(y, event)"}.get(family, "y")
    formulas = [f"{left} ~{right}", "~ s(z, k=5)", "~ 1", "~ 1"][: SEVERAL.get(family, 1)]
    chosen = gf.families.Quantile(rng.choice([0.1, 0.5, 0.9])) if family == "quantile" else family
    return Case(formulas, d, chosen, None, "REML", base.select)


def draw(rng, family, link, eta):
    """Return weights and a response, sometimes rare, sometimes free of noise."""
    n, rare, noise = len(eta), rng.random() < 0.2, rng.choice([0, 0.01, 0.3, 0.3, 1, 1])
    if "binomial" in family:
        trials = np.full(n, rng.choice([1, 1, 10]))
        return trials, rng.binomial(trials, 1 / (1 + np.exp(4 * rare - eta))) / trials
    weights = rng.uniform(0.5, 2, n) if rng.random() < 0.2 else np.ones(n)
    if "poisson" in family:
        return weights, rng.poisson(np.exp(eta - 3.5 * rare) if link == "log" else 5 * np.exp(eta / 2))
    if family == "gaussian":
        return weights, (eta if link == "identity" else 3 * np.exp(eta / 2)) + noise * rng.normal(size=n)
    mean = np.exp(eta / 2)
    return weights, mean * (rng.gamma(2 / noise**2, noise**2 / 2, n) if noise else 1)


def outcome(case):
    """Fit a case and use the result. Return what happened, and the fit."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", gf.ModelWarning)
            fit = case.fit()
            summary, predictions = fit.summary(), fit.predict(case.data, type="link", se=True)
            str(summary), fit.aic
    except (gf.DataError, gf.FormulaError) as error:
        return f"refused: {re.sub(r'[0-9.]+', 'N', str(error))[:45]}", None
    except Exception as error:
        return f"FAULT: {error!r}"[:80], None
    if not (np.isfinite(predictions).all(axis=None) and np.isfinite(summary.smooths).all(axis=None)):
        return "FAULT: NaN", None
    if not fit.converged:
        return "said that it did not converge", None
    return "converged, warning of separation" if any(
        "separation" in w for w in fit.warnings
    ) else "converged", fit


def compare(fits):
    """Return mgcv's verdict on each fit, by seed."""
    table = [
        {"seed": seed, "sp": json.dumps(fit.sp.tolist())}
        | {k: v for k, v in vars(case).items() if k != "data"}
        for seed, (case, fit) in fits.items()
    ]
    rows = [case.data.assign(seed=seed, ours=fit.predict(type="link")) for seed, (case, fit) in fits.items()]
    cases = pd.DataFrame(table).assign(formula=lambda t: t.formula.str.replace('"', "'"))
    verdicts = {}
    for (seed, (case, fit)), r in zip(
        fits.items(), run_r(R_SIDE, cases=cases, d=pd.concat(rows)), strict=True
    ):
        if not r or r["distance"] is None:
            verdicts[seed] = "mgcv failed"
        elif r["distance"] < 0.02:
            verdicts[seed] = "same fit, within 0.02 standard errors"
        else:
            # In units of log-likelihood. Where mgcv cannot use our smoothing parameters, our own value stands in.
            ours = fit.score if r["at_ours"] is None else r["at_ours"]
            estimated = case.family not in ("binomial", "poisson")
            gap = ours - r["own"]
            if case.method == "GCV.Cp":
                gap = fit.nobs / 2 * (np.log(ours / r["own"]) if estimated else gap)
            verdicts[seed] = "differs, ours " + (
                "better" if gap < -1e-3 else "as good" if gap < 1e-3 else "WORSE"
            )
            if gap >= 1e-3:
                print(
                    f"seed {seed}: {gap:.3g} worse; ours {fit.score:.6g}, mgcv's {r['own']:.6g}, "
                    f"mgcv's at ours {r['at_ours']}"
                )
    return verdicts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=1000)
    parser.add_argument("--compare", type=int, default=200)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--extended", action="store_true", help="the other families; not compared with mgcv")
    arguments = parser.parse_args()
    counts, comparable = Counter(), {}
    for seed in range(arguments.first, arguments.first + arguments.models):
        case = (extended_case if arguments.extended else random_case)(seed)
        result, fit = outcome(case)
        counts[result] += 1
        if result.startswith(("FAULT", "said")):
            print(
                f"seed {seed}: {result}: {case.family}({case.link}) {case.method} n={len(case.data)} {case.formula}"
            )
        if (
            fit
            and not arguments.extended
            and len(comparable) < arguments.compare
            and is_comparable(case, fit)
        ):
            comparable[seed] = case, fit
    show([{"outcome": name, "models": count} for name, count in counts.most_common()])
    if comparable:
        show(
            [
                {"beside mgcv": name, "models": n}
                for name, n in Counter(compare(comparable).values()).most_common()
            ]
        )


def is_comparable(case, fit):
    """Whether both programs minimise the same function, and it has a minimum that rounding does not set.

    The basis "cs", nested tensors and thin plates on over 2000 points involve arbitrary choices, and mgcv
    needs more rows than coefficients.
    """
    arbitrary = '"cs"' in case.formula or "te(" in case.formula
    arbitrary |= fit.nobs > 2000 and any(
        mark in case.formula for mark in ('"tp"', '"ts"', "s(z, x3", "by=x3")
    )
    noise_free = fit.summary().deviance_explained > 1 - 1e-5
    return not (arbitrary or noise_free or fit.warnings) and len(fit.coef) < fit.nobs


if __name__ == "__main__":
    main()
