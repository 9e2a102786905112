"""How well 95% intervals cover under neighbourhood cross-validation, and how wide they are, beside mgcv's.

    python benchmarks/neighbourhoods.py [--replicates 200]

Each series has 400 rows, a bump on a slope, and a covariate with no effect whose values are serially correlated.
Seven rows on either side are left out. Coverage is of the true mean, averaged over the rows.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from common import run_r, show
from scipy.signal import lfilter

import gamformula as gf

ROWS, REACH = 400, 7
FORMULA = "y ~ s(t, k=15) + s(x)"
TIMES = np.linspace(0, 1, ROWS)
NOISES = {
    "independent": lambda shocks: shocks,
    "AR(1), 0.5": lambda shocks: lfilter([1], [1, -0.5], shocks),
    "moving sum of 5": lambda shocks: lfilter(np.full(5, 0.5), [1], shocks),
    "AR(1), 0.5, growing": lambda shocks: lfilter([1], [1, -0.5], shocks) * np.exp(2 * TIMES - 1),
}
R_SIDE = """
near <- lapply(1:%d, function(i) intersect((i - %d):(i + %d), 1:%d))
nei <- list(a = unlist(near), ma = cumsum(lengths(near)), d = seq_along(near), md = seq_along(near))
t(sapply(split(d, d$replicate), function(one) {
  fit <- gam(%s, data = one, method = "NCV", nei = nei)
  p <- predict(fit, se.fit = TRUE); margin <- qnorm(0.975) * p$se.fit
  c(mean(abs(p$fit - one$truth) < margin), 2 * mean(margin), summary(fit)$s.pv[2] < 0.05)
}))
"""


def simulate(noise, seed):
    rng = np.random.default_rng(seed)
    truth = TIMES + 1.5 * np.exp(-40 * (TIMES - 0.4) ** 2)
    x = lfilter([1], [1, -0.7], rng.normal(size=ROWS))
    y = truth + 0.4 * NOISES[noise](rng.normal(size=ROWS))
    return pd.DataFrame({"t": TIMES, "x": x, "y": y, "truth": truth, "replicate": seed})


def measure(d):
    fit = gf.gam(FORMULA, d, method="NCV", nei=REACH)
    ends = fit.predict(interval="confidence")
    covered, widths = d.truth.between(ends["lower"], ends["upper"]), ends["upper"] - ends["lower"]
    return covered.mean(), widths.mean(), fit.summary().smooths["p_value"]["s(x)"] < 0.05


def compare(noise, replicates):
    sets = [simulate(noise, seed) for seed in range(replicates)]
    ours = np.mean([measure(d) for d in sets], axis=0)
    theirs = np.mean(run_r(R_SIDE % (ROWS, REACH, REACH, ROWS, FORMULA), d=pd.concat(sets)), axis=0)
    names = ["coverage: ours, mgcv", "width", "s(x) rejected"]
    return {"noise": noise} | {
        name: f"{a:.2f}, {b:.2f}" for name, a, b in zip(names, ours, theirs, strict=True)
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=200)
    count = parser.parse_args().replicates
    warnings.simplefilter("ignore", gf.ModelWarning)
    show([compare(noise, count) for noise in NOISES])
