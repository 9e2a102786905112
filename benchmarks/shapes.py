"""Error and interval coverage of shape-constrained smooths, beside R's scam and an unconstrained smooth.

python benchmarks/shapes.py [replicates]
"""

import sys

import numpy as np
import pandas as pd
from common import run_r, show

import gamformula as gf

ROWS, NOISE = 200, 0.3
GRID = pd.DataFrame({"x": np.linspace(0.02, 0.98, 49)})
# The truth, its shape, and scam's basis for that shape.
TRUTHS = {
    "line": (lambda x: x, '"increasing"', "mpi"),
    "constant": (lambda x: 0 * x, '"increasing"', "mpi"),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-20 * (x - 0.5))), '"increasing"', "mpi"),
    "flat, then rising": (lambda x: 6 * np.maximum(x - 0.5, 0) ** 2, '"increasing"', "mpi"),
    "decay": (lambda x: 1.5 * np.exp(-5 * x), '"decreasing"', "mpd"),
    "bowl": (lambda x: 16 * (x - 0.5) ** 4, '"convex"', "cx"),
    "saturating": (lambda x: 1.5 * x / (x + 0.15), 'c("increasing", "concave")', "micv"),
}
SCAM = """
suppressMessages(library(scam))
lapply(split(d, d$replicate), function(one) {{
  p <- predict(scam(y ~ s(x, bs = "{basis}"), {family}, one), grid, se.fit = TRUE)
  list(fit = as.vector(p$fit), se = as.vector(p$se.fit))
}})
"""


def simulate(truth, family, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=ROWS)
    y = rng.normal(truth(x), NOISE) if family == "gaussian" else rng.poisson(np.exp(truth(x)))
    return pd.DataFrame({"x": x, "y": y, "replicate": seed})


def ours(term, samples, family):
    return [gf.gam(f"y ~ {term}", d, family).predict(GRID, type="link", se=True) for d in samples]


def judge(predictions, truth):
    """Return the root mean squared error, and the coverage of 95% intervals at each point."""
    fit, se = (np.array([p[name] for p in predictions]) for name in ("fit", "se"))
    error = fit - truth(GRID.x.to_numpy())
    return np.sqrt(np.mean(error**2)), np.mean(np.abs(error) < 1.96 * se, axis=0)


def compare(name, family, replicates):
    truth, shape, basis = TRUTHS[name]
    samples = [simulate(truth, family, seed) for seed in range(replicates)]
    error, coverage = judge(ours(f"s(x, shape={shape})", samples, family), truth)
    theirs = run_r(SCAM.format(basis=basis, family=family), d=pd.concat(samples), grid=GRID)
    scam_error, scam_coverage = judge(list(theirs.values()), truth)
    return {
        "family": family,
        "truth": name,
        "error": error,
        "scam's error": scam_error,
        "unconstrained error": judge(ours('s(x, bs="ps")', samples, family), truth)[0],
        "coverage": coverage.mean(),
        "at the worst point": coverage.min(),
        "scam's coverage": scam_coverage.mean(),
    }


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 50
    show([compare(name, family, count) for family in ("gaussian", "poisson") for name in TRUTHS])
