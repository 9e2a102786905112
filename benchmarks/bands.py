"""How often 95% bands from `effect` and `difference` cover the truth.

    python benchmarks/bands.py [--replicates 200]

Each data set has 500 rows and is fitted by REML. Pointwise coverage is averaged over 50 points across the
range, and simultaneous coverage is the share of data sets in which the band holds at all 50.
"""

import argparse
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
from common import show
from scipy import special

import gamformula as gf

FORMULA = "y ~ s(x) + s(z) + g + s(u, by=g)"
ROWS = 500
AT = np.linspace(0.02, 0.98, 50)


def wave(x):
    return np.sin(2 * np.pi * x)


def nearly_straight(z):
    return z + 0.3 * z**2


def gap(u):
    return 0.5 + np.cos(np.pi * u)


def simulate(family, seed):
    rng = np.random.default_rng(seed)
    x, z, u = rng.random((3, ROWS))
    g = rng.choice(["a", "b"], ROWS)
    eta = wave(x) + nearly_straight(z) + (g == "b") * gap(u) - 0.5
    draws = {
        "gaussian": lambda: rng.normal(eta, 0.7),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "binomial": lambda: rng.binomial(1, special.expit(eta)),
    }
    return pd.DataFrame({"y": draws[family](), "x": x, "z": z, "u": u, "g": g})


def cases(fit, data):
    """Yield each quantity's name, its true values, and the method and arguments that estimate it."""
    yield "curved smooth", wave(AT) - wave(data.x).mean(), fit.effect, {"term": "s(x)"}
    line = nearly_straight(AT) - nearly_straight(data.z).mean()
    yield "nearly straight smooth", line, fit.effect, {"term": "s(z)"}
    yield "the same, with_mean=False", line, fit.effect, {"term": "s(z)", "with_mean": False}
    slope = 2 * np.pi * np.cos(2 * np.pi * AT)
    yield "first derivative", slope, fit.effect, {"term": "s(x)", "derivative": 1}
    yield "second derivative", -4 * np.pi**2 * wave(AT), fit.effect, {"term": "s(x)", "derivative": 2}
    yield "difference", gap(AT), fit.difference, {"term": "s(u):g"}


def coverage(family, replicates):
    found = defaultdict(list)
    for seed in range(replicates):
        data = simulate(family, seed)
        for name, truth, method, arguments in cases(gf.gam(FORMULA, data, family), data):
            bands = [method(at=AT, simultaneous=whole, **arguments) for whole in (False, True)]
            bands.append(method(at=AT, simultaneous=True, unconditional=True, **arguments))
            point, *whole = ((band["lower"] <= truth) & (truth <= band["upper"]) for band in bands)
            found[name].append([point.mean(), *(held.all() for held in whole)])
    columns = ("pointwise", "simultaneous", "simultaneous, unconditional")
    return [
        {
            "family": family,
            "quantity": name,
            **dict(zip(columns, np.mean(rows, axis=0).round(2), strict=True)),
        }
        for name, rows in found.items()
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=200)
    count = parser.parse_args().replicates
    warnings.simplefilter("ignore", gf.ModelWarning)
    show([row for family in ("gaussian", "poisson", "binomial") for row in coverage(family, count)])
