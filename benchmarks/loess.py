"""loess beside R's: time, and distance from the exact surface in standard errors.

    python benchmarks/loess.py [--rows 100000] [--predictors 1 2 3 4] [--span 0.75] [--quick]

R runs with its defaults, which spend most of their time on the trace of the smoother matrix; then with that
trace approximated, and ever smaller cells until it is as accurate as ours. The defaults take minutes,
so they run for one and two predictors only, and `--quick` skips them.
The exact surface is R's surface="direct" at some of the rows.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from common import best_time, run_r, show

import gamformula as gf

CHECKED = 200
CELLS = (0.2, 0.05, 0.01, 0.002, 0.0005)
MOST_FOR_DEFAULTS = 2  # predictors
PATIENCE = 20  # seconds: R gets no smaller cells after a fit this slow

# With a tiny cell R's tree can outgrow its workspace, which it reports as a warning or an error.
FIT = """
tryCatch({{
  run <- best_time(function() suppressWarnings(loess(y ~ ., d, span = {span}{options})))
  list(seconds = run$seconds, fitted = unname(fitted(run$value)[1:{checked}]))
}}, error = function(e) list(failure = conditionMessage(e)))
"""
# The object of a quick fit, switched to the direct surface, predicts exactly without fitting at every row.
EXACT = """
fit <- loess(y ~ ., d, span = {span}, statistics = "none")
fit$pars$surface <- "direct"
unname(predict(fit, d[1:{checked}, ]))
"""


def simulate(rows, predictors):
    rng = np.random.default_rng(predictors)
    x = rng.random((rows, predictors))
    y = np.sin(4 * x[:, 0]) + np.cos(2 * x).sum(axis=1) + x[:, 0] * x[:, -1] + rng.normal(0, 0.5, rows)
    return pd.DataFrame(x, columns=list("abcd")[:predictors]).assign(y=y)


def compare(data, span, quick):
    seconds, fit = best_time(partial(gf.loess, "y ~ .", data, span))
    exact = np.array(run_r(EXACT.format(span=span, checked=CHECKED), d=data))
    se = fit.predict(data[:CHECKED], se=True)["se"].to_numpy()

    def row(name, time, fitted):
        errors = (np.asarray(fitted) - exact) / se
        return {
            "predictors": data.shape[1] - 1,
            "fit": name,
            "seconds": time,
            "time / ours": time / seconds,
            "rms error": np.sqrt(np.mean(errors**2)),
            "largest error": np.abs(errors).max(),
        }

    def in_r(name, options):
        result = run_r(FIT.format(span=span, options=options, checked=CHECKED), d=data)
        if "failure" in result:
            return {"predictors": data.shape[1] - 1, "fit": f"{name}: {result['failure']}"}
        return row(name, result["seconds"], result["fitted"])

    rows = [row("gamformula", seconds, fit.fitted[:CHECKED])]
    if not quick and data.shape[1] - 1 <= MOST_FOR_DEFAULTS:
        rows.append(in_r("R, defaults", ""))
    for cell in CELLS:
        rows.append(
            last := in_r(f"R, approximate trace, cell={cell}", f', trace.hat = "approximate", cell = {cell}')
        )
        if last.get("seconds", np.inf) > PATIENCE or last["rms error"] <= rows[0]["rms error"]:
            break
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--predictors", type=int, nargs="+", default=[1, 2, 3, 4])
    parser.add_argument("--span", type=float, default=0.75)
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    show(
        [
            row
            for count in args.predictors
            for row in compare(simulate(args.rows, count), args.span, args.quick)
        ]
    )


if __name__ == "__main__":
    main()
