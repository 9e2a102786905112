"""How well 95% prediction intervals and variance-component intervals cover, by simulation.

    python benchmarks/intervals.py [--replicates 100] [--groups 25]

Each data set has 400 rows, a smooth and a random effect. New responses are drawn for the
same groups and for new ones. An interval for counts has whole ends, so it covers more than it says.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from common import show

import gamformula as gf

ROWS, BETWEEN = 400, 0.5
FORMULA = 'y ~ s(x) + s(g, bs="re")'
CASES = {
    "gaussian": ({}, lambda rng, eta, x: rng.normal(eta, 0.3)),
    "poisson": ({}, lambda rng, eta, x: rng.poisson(np.exp(eta + 2))),
    "binomial": ({"weights": "trials"}, lambda rng, eta, x: rng.binomial(30, 1 / (1 + np.exp(-eta))) / 30),
    "Gamma": ({"link": "log"}, lambda rng, eta, x: rng.gamma(5, np.exp(eta) / 5)),
    "nb": ({}, lambda rng, eta, x: rng.poisson(rng.gamma(4, np.exp(eta + 2) / 4))),
    "gaulss": ({"formula": [FORMULA, "~ x"]}, lambda rng, eta, x: rng.normal(eta, np.exp(x - 1.5))),
}


def simulate(rng, draw, effects, prefix):
    x, g = rng.random(ROWS), np.arange(ROWS) % len(effects)
    y = draw(rng, np.sin(2 * np.pi * x) + effects[g], x)
    return pd.DataFrame({"x": x, "g": [f"{prefix}{level}" for level in g], "y": y, "trials": 30})


def measure(family, groups, seed):
    rng, (arguments, draw) = np.random.default_rng(seed), CASES[family]
    effects = rng.normal(0, BETWEEN, groups)
    fit = gf.gam(**{"formula": FORMULA} | arguments, data=simulate(rng, draw, effects, "old"), family=family)
    result = {}
    for name, own in (("old", effects), ("new", rng.normal(0, BETWEEN, ROWS))):
        new = simulate(rng, draw, own, name)
        ends = fit.predict(new, interval="prediction")
        result[f"responses, {name} groups, %"] = new.y.between(ends["lower"], ends["upper"]).mean()
    _, lower, upper = fit.variance_components().loc["s(g)"]
    return result | {
        "group standard deviation, %": lower < BETWEEN < upper,
        "basis test false alarms, %": fit.check().basis["p_value"]["s(x)"] < 0.05,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--groups", type=int, default=25)
    options = parser.parse_args()
    seeds, groups = range(options.replicates), options.groups
    warnings.simplefilter("ignore", gf.ModelWarning)
    shares = {
        family: pd.DataFrame([measure(family, groups, seed) for seed in seeds]).mean() for family in CASES
    }
    show([{"family": family, **100 * share} for family, share in shares.items()])


if __name__ == "__main__":
    main()
