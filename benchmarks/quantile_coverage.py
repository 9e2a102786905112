"""Simulate the calibration of quantile regression: python benchmarks/quantile_coverage.py [replicates] [rows]."""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import gamformula as gf

# Each is a distribution, and its scale as a function of x.
NOISES = {
    "normal": (stats.norm(), np.ones_like),
    "skewed": (stats.gamma(2, scale=0.7), np.ones_like),
    "heavy-tailed": (stats.t(3), np.ones_like),
    "heteroscedastic": (stats.norm(), lambda x: 0.3 + 1.5 * x),
    "skewed, heteroscedastic": (stats.gamma(2, scale=0.7), lambda x: 0.3 + 1.5 * x),
}


def replicate(name: str, probability: float, rows: int, seed: int) -> dict[str, float]:
    """Fit one simulated data set, and compare the fit with the true quantile at its rows."""
    rng, (noise, scale) = np.random.default_rng(seed), NOISES[name]
    x, z = rng.uniform(size=(2, rows))
    centre = 2 * np.sin(2 * np.pi * x) + np.exp(1.5 * z)
    data = pd.DataFrame({"x": x, "z": z, "y": centre + scale(x) * noise.rvs(rows, random_state=rng)})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gf.ModelWarning)
        fit = gf.gam("y ~ s(x) + s(z)", data, family=gf.families.Quantile(probability))
    band, truth = fit.predict(interval="confidence"), centre + scale(x) * noise.ppf(probability)
    wider = fit.predict(interval="confidence", unconditional=True)
    return {
        "below": (data["y"] < band["fit"]).mean(),
        "new below": noise.cdf((band["fit"] - centre) / scale(x)).mean(),
        "coverage": ((band["lower"] < truth) & (truth < band["upper"])).mean(),
        "unconditional": ((wider["lower"] < truth) & (truth < wider["upper"])).mean(),
        "converged": fit.converged,
    }


def main(replicates: int = 50, rows: int = 1000) -> None:
    """Print the means over the replicates, and the standard error of the coverage."""
    table = []
    for name in NOISES:
        for probability in (0.1, 0.5, 0.9):
            results = pd.DataFrame([replicate(name, probability, rows, seed) for seed in range(replicates)])
            table.append(
                {
                    "noise": name,
                    "quantile": probability,
                    **results.mean(),
                    "coverage se": results["coverage"].sem(),
                }
            )
    print(pd.DataFrame(table).round(3).to_markdown(index=False))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
