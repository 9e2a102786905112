"""How often a null smooth is rejected at 5%, and how well 95% intervals cover, beside mgcv.

    python benchmarks/calibration.py [--replicates 1000]

Both fit the same data sets by REML. x0 has no effect, x1 a curved one and x2 a straight one. Coverage
is of the true linear predictor, averaged over the rows.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from common import run_r, show

import gamformula as gf

FORMULA = "y ~ s(x0) + s(x1) + s(x2)"
ROWS = 300
R_SIDE = """
t(sapply(split(d, d$replicate), function(one) {
  fit <- gam(%s, %s, one, method = "REML")
  p <- predict(fit, se.fit = TRUE)
  c(summary(fit)$s.pv[1] < 0.05, mean(abs(p$fit - one$eta) < qnorm(0.975) * p$se.fit))
}))
"""


def simulate(family, seed):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame(rng.uniform(size=(ROWS, 3)), columns=["x0", "x1", "x2"])
    eta = np.sin(2 * np.pi * d.x1) + d.x2 - 0.3
    draw = {"gaussian": rng.normal, "poisson": lambda e: rng.poisson(np.exp(e))}
    y = draw.get(family, lambda e: rng.binomial(1, 1 / (1 + np.exp(-e))))(eta)
    return d.assign(eta=eta, y=y, replicate=seed)


def measure(family, d):
    fit = gf.gam(FORMULA, d, family)
    p = fit.predict(type="link", se=True)
    covered = (p["fit"] - d.eta).abs() < 1.959964 * p["se"]
    return fit.summary().smooths["p_value"]["s(x0)"] < 0.05, covered.mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    replicates = parser.parse_args().replicates
    warnings.simplefilter("ignore", gf.ModelWarning)
    rows = []
    for family in ("gaussian", "binomial", "poisson"):
        sets = [simulate(family, seed) for seed in range(replicates)]
        ours = 100 * np.mean([measure(family, d) for d in sets], axis=0)
        theirs = 100 * np.mean(run_r(R_SIDE % (FORMULA, family), d=pd.concat(sets)), axis=0)
        rows.append(
            {
                "family": family,
                "null rejected, %": ours[0],
                "mgcv's": theirs[0],
                "coverage, %": ours[1],
                "mgcv's coverage": theirs[1],
            }
        )
    show(rows)


if __name__ == "__main__":
    main()
