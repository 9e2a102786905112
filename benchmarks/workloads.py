"""Simulated data for the benchmarks. The column `truth` is the true mean."""

import numpy as np
import pandas as pd
from scipy import special

README = 'y ~ s(age, k=10) + s(hour, bs="cc") + te(lon, lat) + factor(edu)'
FOUR = "y ~ s(x0) + s(x1) + s(x2) + s(x3)"
DAY = {"hour": [0, 24]}

EFFECTS = {
    "x0": lambda d: 0.7 * np.sin(np.pi * d.x0),
    "x1": lambda d: 0.9 * d.x1**2 - 0.4,
    "x2": lambda d: 1 / (1 + 80 * (d.x2 - 0.3) ** 2) - 0.4,
    "lon": lambda d: 0.6 * np.cos(4 * d.lon) * np.sin(5 * d.lat),
    "age": lambda d: 0.5 * np.cos((d.age - 45) / 12),
    "hour": lambda d: 0.5 * np.sin(np.pi * d.hour / 12),
    "edu": lambda d: 0.2 * d.edu - 0.3,
    "region": lambda d: 0.1 * d.region.cat.codes * np.cos(5 * d.x0),
    "group": lambda d: 0.5 * np.sin(1e3 * d.group.cat.codes.astype(float)),
}


def simulate(formula, family, rows, groups=200, seed=0):
    """Return just the columns that the formula names, with `y` and `truth`."""
    rng = np.random.default_rng(seed)
    makers = {
        **{name: lambda: rng.random(rows) for name in ("x0", "x1", "x2", "x3", "lon", "lat")},
        "age": lambda: rng.integers(18, 81, rows),
        "hour": lambda: rng.integers(0, 24, rows),
        "edu": lambda: rng.integers(0, 4, rows),
        "region": lambda: pd.Categorical.from_codes(rng.integers(0, 6, rows), list("abcdef")),
        "group": lambda: pd.Categorical.from_codes(
            rng.integers(0, groups, rows), [f"g{i}" for i in range(groups)]
        ),
    }
    d = pd.DataFrame({name: make() for name, make in makers.items() if name in formula}, copy=False)
    eta = sum(effect(d).to_numpy() for name, effect in EFFECTS.items() if name in formula)
    d["truth"] = {"gaussian": np.asarray, "poisson": np.exp, "binomial": special.expit}[family](eta)
    draw = {
        "gaussian": lambda m: rng.normal(m, 0.7),
        "poisson": rng.poisson,
        "binomial": lambda m: rng.binomial(1, m),
    }
    d["y"] = draw[family](d.truth)
    return d


def error(fitted, d):
    """The root mean square distance from the true mean."""
    return float(np.sqrt(np.mean((np.asarray(fitted).ravel() - d.truth.to_numpy()) ** 2)))
