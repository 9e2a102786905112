"""Fit seeded random models on untidy data, and use every method of each result.

    python benchmarks/stress.py [--models 10000] [--first 0] [--only small|large] [--grouped] [--compare 300]

No model may crash or give NaN, and each must converge or say that it did not. One in 25 is large, and is
fitted again without shortcuts, on shuffled rows and on Dask; a share of the small ones are too. No converged
fit may be beaten by one of these twins. The first `--compare` models that mgcv can fit as written go to it
too. Where the fits differ, mgcv's own criterion is evaluated at our smoothing parameters.

With `--grouped`, every model has bar terms, a field or a wide factor, and perhaps correlated errors. Each is
fitted again with its terms stored sparsely, and none goes to mgcv.
"""

import argparse
import json
import re
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from common import run_r, show
from threadpoolctl import threadpool_limits

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import audit
from random_models import FAMILIES, LARGE, LINKS, RARER, SMALL, random_case

LARGE_EVERY, SHUFFLED_EVERY, DASK_EVERY, PLOT_EVERY = 25, 3, 41, 37
PILOT_FROM = 60_000
R_SIDE = """
lapply(seq_len(nrow(cases)), function(i) tryCatch(suppressWarnings({
  case <- lapply(cases[i, ], as.character)
  one <- droplevels(d[d$seed == case$seed, ])
  one[c("site", "unit")] <- lapply(one[c("site", "unit")], factor)
  fit <- function(sp = NULL) gam(as.formula(case$formula), do.call(case$family, list(link = case$link)), one,
    weights = w, method = case$method, select = as.logical(case$select), sp = sp)
  own <- fit()
  stopifnot(is.null(own$outer.info) || own$outer.info$conv == "full convergence")
  p <- predict(own, se.fit = TRUE)
  list(own = unname(own$gcv.ubre), distance = max(abs(p$fit - one$ours) / p$se.fit),
       at_ours = tryCatch(unname(fit(fromJSON(case$sp))$gcv.ubre), error = function(e) NA))
}), error = function(e) list()))
"""


def case_of(seed, grouped=False):
    families = RARER if seed % 7 == 3 else FAMILIES
    return random_case(seed, SMALL if seed % LARGE_EVERY else LARGE, grouped, families)


def examine(seed, grouped=False):
    """Return what happened to a model and to each of its twins, and its number of rows."""
    case = case_of(seed, grouped)
    findings = {}
    with audit.strictly():
        try:
            fit = case.fit()
            findings["fit"] = "converged" if fit.converged else "said that it did not converge"
            audit.use_every_method(fit, case, plots=seed % PLOT_EVERY == 0)
            for name, refit in twins(seed, case, grouped).items():
                twin = refit()
                findings[name] = verdict(fit, twin, case)
                if name == "stored sparsely":
                    audit.use_every_method(twin, case)
        except audit.REFUSALS as error:
            reason = re.sub(r"[0-9.]+", "N", str(error))[:45]
            findings["twin" if findings else "fit"] = f"{'FAULT' if findings else 'refused'}: {reason}"
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            findings["crash"] = f"FAULT: {error!r:.80} at {Path(place.filename).name}:{place.lineno}"
    for name, finding in findings.items():
        if finding.startswith(("FAULT", "said", "twin")):
            print(f"seed {seed}, {name}: {finding}: {case}", flush=True)
    return findings, len(case.data)


def twins(seed, case, grouped):
    """Return other ways to reach the same fit."""
    large, found = seed % LARGE_EVERY == 0, {}
    if large:
        found["without shortcuts"] = audit.without_shortcuts()(case.fit)
    if (large or seed % SHUFFLED_EVERY == 0) and not case.depends_on_order:
        found["shuffled"] = case.shuffled().fit
    if grouped:
        found["stored sparsely"] = audit.sparse_storage()(case.fit)
    if seed % (3 * LARGE_EVERY if large else DASK_EVERY) == 0 and case.runs_on_dask:
        found["on Dask"] = case.on_dask().fit
    return found


def verdict(fit, twin, case):
    if not (fit.converged and twin.converged):
        return "twin differs in converging" if fit.converged != twin.converged else "neither converged"
    if audit.is_noise_free(fit):
        return "free of noise"
    gap = audit.shortfall(fit, twin)
    if (distance := audit.distance(fit, twin, case)) <= audit.SAME_FIT:
        moved = abs(fit.aic - twin.aic)
        return f"twin has the same fit, but its AIC differs by {moved:.3g}" if moved > 0.1 else "same fit"
    if abs(gap) <= audit.MARGIN:
        return f"twin scores the same, but differs by {distance:.3g}"
    return f"FAULT: beaten by {gap:.3g}" if gap > 0 else f"twin is worse by {-gap:.3g}"


def is_comparable(case):
    """Whether both programs take the model as written, and minimise the same function.

    Some bases, nested terms and kernels on over 2000 points involve arbitrary choices. On a covariate
    with a long tail, mgcv's `ds` fit changes with the units.
    """
    formula, options = case.formulas[0], case.options
    own = (
        '"cs"',
        '"ds"',
        "hour",
        "shape=",
        '"so"',
        '"mrf"',
        '"fs"',
        "t2(",
        "te(x0",
        "curve",
        "sp=",
        "ns(",
        "|",
    )
    not_in_mgcv = ("lo(", "df=", "s(x0, 4)", "s(z, 2", '"auto"', '"mpi"', '"mdcx"', "C(")
    kernels = len(case.data) > 2000
    plain = set(options) <= {"weights", "link", "method", "select"} and options["method"] != "NCV"
    named = case.family in LINKS and case.family in FAMILIES
    return named and plain and not kernels and not any(mark in formula for mark in own + not_in_mgcv)


def comparable_fits(seeds, count):
    """Return some fits that have a minimum which rounding does not set, and more rows than coefficients."""
    fits = {}
    for seed in seeds:
        if len(fits) == count:
            break
        if is_comparable(case := case_of(seed)):
            with audit.strictly():
                try:
                    fit = case.fit()
                except audit.REFUSALS:
                    continue
            if not (fit.warnings or audit.is_noise_free(fit)) and len(fit.coef) < fit.nobs:
                fits[seed] = case, fit
    return fits


def compare(fits):
    """Return mgcv's verdict on each fit."""
    calls, tables = [], []
    for seed, (case, fit) in fits.items():
        call = {"seed": seed, "formula": case.formulas[0].replace('"', "'"), "family": case.family}
        method = case.options["method"].replace("GCV", "GCV.Cp")
        options = {"link": case.options["link"], "method": method, "select": "select" in case.options}
        calls.append(call | options | {"sp": json.dumps(fit.sp.tolist())})
        tables.append(case.data.assign(seed=seed, ours=fit.predict(type="link")).dropna())
    answers = run_r(R_SIDE, cases=pd.DataFrame(calls), d=pd.concat(tables))
    return [beside_mgcv(seed, *fits[seed], answer) for seed, answer in zip(fits, answers, strict=True)]


def beside_mgcv(seed, case, fit, answer):
    if not answer or answer["distance"] is None:
        return "mgcv failed"
    if answer["distance"] < 0.02:
        return "same fit, within 0.02 standard errors"
    # Where mgcv cannot use our smoothing parameters, our own value stands in.
    ours = fit.score if answer["at_ours"] is None else answer["at_ours"]
    gap = ours - answer["own"]
    if case.options["method"] == "GCV":  # put it in units of log-likelihood
        known_scale = case.family in ("binomial", "poisson")
        gap = fit.nobs / 2 * (gap if known_scale else np.log(ours / answer["own"]))
    if gap > audit.MARGIN:
        print(f"seed {seed}: {gap:.3g} worse than mgcv; ours {fit.score:.7g}, mgcv's {answer}: {case}")
        return "differs, ours WORSE"
    return "differs, ours better" if gap < -audit.MARGIN else "differs, ours as good"


def prepare_worker():
    matplotlib.use("Agg")
    threadpool_limits(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--only", choices=["small", "large"])
    parser.add_argument("--grouped", action="store_true")
    parser.add_argument("--compare", type=int, default=300)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.models)
    if arguments.only:
        seeds = [seed for seed in seeds if (seed % LARGE_EVERY == 0) == (arguments.only == "large")]

    counts, piloted = Counter(), 0
    with ProcessPoolExecutor(arguments.workers, initializer=prepare_worker) as pool:
        for findings, rows in pool.map(partial(examine, grouped=arguments.grouped), seeds):
            counts.update((name, re.sub(r" by \S+$", "", finding)) for name, finding in findings.items())
            piloted += rows > PILOT_FROM
    print(f"{len(seeds):,} models, {piloted} of them above {PILOT_FROM:,} rows")
    show([{"": name, "outcome": finding, "models": n} for (name, finding), n in sorted(counts.items())])
    if fits := comparable_fits(seeds, 0 if arguments.grouped else arguments.compare):
        show([{"beside mgcv": name, "models": n} for name, n in Counter(compare(fits)).most_common()])


if __name__ == "__main__":
    main()
