"""A smoothing spline with a knot at every value, beside R's smooth.spline and SciPy's make_smoothing_spline.

    python benchmarks/smoothing_spline.py [ROWS]     # 100,000 by default

Each chooses its smoothness by GCV. `rmse` is the error against the true curve at the data. SciPy's
search takes minutes at this size, so it runs only up to 10,000 rows; it is also timed when handed the answer.
"""

import sys
import time

import numpy as np
import pandas as pd
from common import best_time, run_r, show
from scipy.interpolate import make_smoothing_spline

import gamformula as gf

R_CODE = """
tryCatch({
  timed <- best_time(function() smooth.spline(d$x, d$y, all.knots = TRUE))
  list(seconds = timed$seconds, fitted = predict(timed$value, d$x)$y, edf = timed$value$df)
}, error = function(problem) list(failure = conditionMessage(problem)))
"""


def simulate(rows, even):
    rng = np.random.default_rng(1)
    x = rng.permutation(np.linspace(0, 1, rows)) if even else rng.random(rows)
    truth = np.sin(9 * x) + np.exp(-200 * (x - 0.6) ** 2)
    return pd.DataFrame({"x": x, "y": truth + rng.normal(0, 0.3, rows)}), truth


def ours(data, lam=None):
    seconds, fit = best_time(lambda: gf.smooth_spline("y ~ x", data, lam=lam))
    return {"seconds": seconds, "fitted": fit.fitted.to_numpy(), "edf": fit.edf, "lam": fit.lam}


def scipys(data, lam=None):
    def fit():
        ordered = data.sort_values("x")
        x = ordered["x"].to_numpy()
        return make_smoothing_spline(x, ordered["y"].to_numpy(), lam=lam and lam * np.ptp(x) ** 3)(data["x"])

    start = time.perf_counter()
    try:
        if lam is not None:
            return dict(zip(("seconds", "fitted"), best_time(fit), strict=True))
        return {"fitted": fit(), "seconds": time.perf_counter() - start}
    except ValueError as problem:
        return {"failure": str(problem), "seconds": time.perf_counter() - start}


def compare(rows, even):
    data, truth = simulate(rows, even)
    chosen = ours(data)
    results = {
        "gamformula, GCV": chosen,
        "R, GCV": run_r(R_CODE, d=data),
        **({"SciPy, GCV": scipys(data)} if rows <= 10_000 else {}),
        "gamformula, given lam": ours(data, chosen["lam"]),
        "SciPy, given lam": scipys(data, chosen["lam"]),
    }
    for name, result in results.items():
        rmse = np.sqrt(np.mean((result["fitted"] - truth) ** 2)) if "fitted" in result else None
        yield {
            "x": "even" if even else "random",
            "fit": name,
            "seconds": result.get("seconds"),
            "edf": result.get("edf"),
            "rmse": rmse,
            "failure": result.get("failure", "")[:60],
        }


if __name__ == "__main__":
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    show([row for even in (False, True) for row in compare(size, even)])
