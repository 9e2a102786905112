"""Time the soap film beside mgcv's on a horseshoe, with each fit's error against the known surface.

mgcv is given a grid of knots. gamformula is timed with the same knots, and with its own. The time covers
solving the PDEs and fitting. The error is the root mean square at new points.
"""

from functools import partial

import numpy as np
import pandas as pd
from common import best_time, run_r, show

import gamformula as gf
from gamformula.bases.polygon import Region

ANGLES = np.linspace(np.pi / 2, 3 * np.pi / 2, 25)
BEND = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
OUTLINE = np.vstack([[3, 1], BEND, [3, -1], [3, -0.1], 0.1 * BEND[::-1], [3, 0.1]])
KNOTS = pd.DataFrame(
    [(x, y) for x in np.linspace(-0.5, 2.65, 10) for y in (-0.7, -0.35, 0.35, 0.7)], columns=["x", "y"]
)

MGCV = """
bnd <- list(as.list(boundary))
model <- z ~ s(x, y, bs = "so", k = 30, xt = list(bnd = bnd))
timed <- best_time(function() {call})
list(seconds = timed$seconds, predicted = as.vector(predict(timed$value, new)))
"""
R_CALLS = {
    "mgcv gam": 'gam(model, data = d, knots = knots, method = "REML")',
    "mgcv bam": "bam(model, data = d, knots = knots)",
}


def simulate(n, seed):
    """Points on the horseshoe. The surface rises along it, and has a trough down its middle."""
    random = np.random.default_rng(seed)
    points = random.uniform([-1, -1], [3, 1], (2 * n, 2))
    x, y = points[~Region([OUTLINE], 0).outside(points)][:n].T
    along = np.where(x > 0, np.sign(y) * (x + np.pi / 4), np.arctan2(y, -x) / 2)
    truth = along + 2 * (np.hypot(np.minimum(x, 0), y) - 0.55) ** 2
    return pd.DataFrame({"x": x, "y": y, "truth": truth, "z": truth + random.normal(0, 0.3, n)})


def compare(n):
    data, new = simulate(n, 0), simulate(2000, 1)
    boundary, results = pd.DataFrame(OUTLINE, columns=["x", "y"]), {}
    for name, knots in {"gamformula": KNOTS, "gamformula, automatic knots": None}.items():
        run = partial(gf.gam, 'z ~ s(x, y, bs="so", k=30)', data, boundary=boundary, knots=knots)
        seconds, fit = best_time(run)
        results[name] = seconds, fit.predict(new)
    for name, call in R_CALLS.items():
        answer = run_r(MGCV.format(call=call), d=data, new=new, boundary=boundary, knots=KNOTS)
        results[name] = answer["seconds"], np.array(answer["predicted"], dtype=float)
    scored = np.all([np.isfinite(predicted) for _, predicted in results.values()], axis=0)
    return [
        {
            "rows": n,
            "fit": name,
            "seconds": seconds,
            "time / gamformula's": seconds / results["gamformula"][0],
            "error": np.sqrt(np.mean((predicted - new["truth"])[scored] ** 2)),
        }
        for name, (seconds, predicted) in results.items()
    ]


if __name__ == "__main__":
    show([row for n in (600, 10_000) for row in compare(n)])
