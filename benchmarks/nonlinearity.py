"""The size and power of `nonlinearity()`, beside mgcv's test of a smooth that has no null space.

    python benchmarks/nonlinearity.py [--replicates 1000]

Both fit the same data sets of 250 rows by REML. The tested covariate is skewed, and correlated with another that has
a curved effect. Power is at equal size: each test rejects below its own 5% quantile of the null p-values. Each curve
has a third as many data sets as the line.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from common import run_r, show
from scipy import special

import gamformula as gf

ROWS = 250
CURVES = {
    "line": lambda x: 0 * x,
    "parabola": lambda x: 2.2 * (x - 0.4) ** 2,
    "hinge": lambda x: 1.5 * np.maximum(x - 0.45, 0),
    "ripple": lambda x: 0.3 * np.sin(13 * x),
}
# The family, how many times stronger its effects are, our terms, and mgcv's. The first smooth is tested.
MODELS = [
    ("gaussian", 1, "s(x)", "s(x, m = c(2, 0)) + x"),
    ("poisson", 1, "s(x)", "s(x, m = c(2, 0)) + x"),
    ("binomial", 2, "s(x)", "s(x, m = c(2, 0)) + x"),
    ("gaussian", 1.4, "s(x, by = g) + g", "s(x, by = g, m = c(2, 0)) + g * x"),
    ("gaussian", 1.2, "te(x, z)", "s(x, z, m = c(2, 0)) + x + z"),
]
R_SIDE = 'sapply(split(d, d$replicate), function(one) summary(gam(%s, %s, one, method = "REML"))$s.pv[1])'


def simulate(family, strength, curve, seed):
    rng = np.random.default_rng(seed)
    x, z = rng.beta(1.2, 2, ROWS), rng.random(ROWS)
    v = 0.4 * x + 0.6 * rng.random(ROWS)
    eta = np.exp(-12 * (v - 0.5) ** 2) - x + strength * CURVES[curve](x)
    draws = {
        "gaussian": lambda: rng.normal(eta, 0.9),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "binomial": lambda: rng.binomial(1, special.expit(eta)),
    }
    g = rng.choice(["a", "b"], ROWS)
    return pd.DataFrame({"y": draws[family](), "x": x, "z": z, "v": v, "g": g, "replicate": seed})


def p_values(model, curve, replicates):
    """Return a row for each data set, with our p-value and mgcv's."""
    family, strength, our_terms, their_terms = model
    sets = [simulate(family, strength, curve, seed) for seed in range(replicates)]
    ours = [gf.gam(f"y ~ {our_terms} + s(v)", d, family).nonlinearity()["p_value"].iloc[0] for d in sets]
    theirs = run_r(R_SIDE % (f"y ~ {their_terms} + s(v)", family), d=pd.concat(sets))
    return np.column_stack([ours, theirs])


def percentages(rejected):
    return ", ".join(f"{100 * share:.1f}" for share in rejected.mean(axis=0))


def measure(model, replicates):
    null = p_values(model, "line", replicates)
    row = {"family": model[0], "term": model[2], "size, %: ours, mgcv": percentages(null < 0.05)}
    critical = np.quantile(null, 0.05, axis=0)
    for curve in list(CURVES)[1:]:
        row[f"power, {curve}"] = percentages(p_values(model, curve, replicates // 3) < critical)
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    count = parser.parse_args().replicates
    warnings.simplefilter("ignore", gf.ModelWarning)
    show([measure(model, count) for model in MODELS])
