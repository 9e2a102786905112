"""Time nb, tw, gaulss and cox.ph beside mgcv, and compare the fits.

    python benchmarks/families.py [rows]

"error" is the root mean square distance of the first linear predictor from the truth, both centred.
"gap" is the largest difference from mgcv's, in its standard errors.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from common import best_time, run_r, show

import gamformula as gf

TERMS = "s(x0) + s(x1) + s(x2) + g"
COMPARED = 1000  # rows
MODELS = {
    "nb": (f"count ~ {TERMS}", f"count ~ {TERMS}, family = nb()"),
    "tw": (f"cost ~ {TERMS}", f"cost ~ {TERMS}, family = tw()"),
    "gaulss": ([f"level ~ {TERMS}", "~ s(x1)"], f"list(level ~ {TERMS}, ~ s(x1)), family = gaulss(b = 0)"),
    "cox.ph": (f"Surv(time, status) ~ {TERMS}", f"time ~ {TERMS}, family = cox.ph(), weights = status"),
}


def simulate(rows):
    rng = np.random.default_rng(0)
    (x0, x1, x2), group = rng.random((3, rows)), rng.integers(3, size=rows)
    truth = 0.6 * np.sin(2 * np.pi * x0) + x1**2 + 0.8 * np.exp(-40 * (x2 - 0.4) ** 2) + 0.2 * group
    mean = np.exp(truth)
    event, leaving = rng.exponential(1 / mean), rng.exponential(1.0, rows)
    columns = {
        "count": rng.poisson(mean * rng.gamma(3, 1 / 3, rows)),
        "cost": rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean)),  # power 1.5, dispersion 2
        "level": rng.normal(truth, np.exp(0.5 * np.sin(5 * x1))),
        "time": np.minimum(event, leaving),
        "status": (event <= leaving).astype(int),
    }
    return pd.DataFrame({"x0": x0, "x1": x1, "x2": x2, "g": np.array(list("abc"))[group], **columns}), truth


def compare(family, data, truth):
    formula, arguments = MODELS[family]
    seconds, fit = best_time(partial(gf.gam, formula, data, family=family))
    r = run_r(
        f"""timed <- best_time(function() gam({arguments}, data = d, method = "REML"))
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
    data, truth = simulate(int(sys.argv[1]) if len(sys.argv) > 1 else 20_000)
    show([compare(family, data, truth) for family in MODELS])
