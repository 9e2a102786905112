"""How often 95% bands from `effect` and `difference` cover the truth, and how wide they are, beside mgcv's.

    python benchmarks/bands.py [--replicates 300]

Each data set has 500 rows, and both fit it by REML. Pointwise coverage is averaged over 50 points across the
range, and simultaneous coverage is the share of data sets in which the band holds at all 50. mgcv's bands come from
its model matrix and its covariance `Vp`, or the corrected one, `Vc`. Widths are those of pointwise bands.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from common import run_r, show
from scipy import special

import gamformula as gf

FORMULA = "y ~ s(x) + s(z) + g + s(u, by=g)"
ROWS = 500
AT = np.linspace(0.02, 0.98, 50)
R_SIDE = """
at <- seq(0.02, 0.98, length = 50); h <- 1e-3
lapply(split(d, d$replicate), function(one) {
  fit <- gam(%s, %s, one, method = "REML")
  X <- function(v, level = "a") predict(fit, data.frame(x = v, z = v, u = v, g = level), type = "lpmatrix")
  own <- function(term) startsWith(names(coef(fit)), term)
  alone <- function(M, term) sweep(M, 2, own(term), "*")
  with_mean <- function(M, term) sweep(M, 2, fit$cmX * !own(term), "+")
  x <- alone(X(at), "s(x)"); z <- alone(X(at), "s(z)")
  slope <- alone(X(at + h) - X(at - h), "s(x)") / (2 * h); gap <- X(at, "b") - X(at)
  pairs <- list(list(x, with_mean(x, "s(x)")), list(z, with_mean(z, "s(z)")), list(z, z), list(slope, slope),
                list(gap, gap))
  lapply(pairs, function(pair) lapply(list(fit$Vp, fit$Vc), function(V) {
    se <- sqrt(rowSums(pair[[2]] %%*%% V * pair[[2]]))
    largest <- apply(abs(pair[[2]] %%*%% t(rmvn(1000, 0 * coef(fit), V))) / se, 2, max)
    rbind(drop(pair[[1]] %%*%% coef(fit)), qnorm(0.975) * se, quantile(largest, 0.95) * se)
  }))
})
"""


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
    return pd.DataFrame({"y": draws[family](), "x": x, "z": z, "u": u, "g": g, "replicate": seed})


def cases(fit, data):
    """Yield each quantity's name, its true values, and the method and arguments that estimate it."""
    yield "curved smooth", wave(AT) - wave(data.x).mean(), fit.effect, {"term": "s(x)"}
    line = nearly_straight(AT) - nearly_straight(data.z).mean()
    yield "nearly straight smooth", line, fit.effect, {"term": "s(z)"}
    yield "the same, with_mean=False", line, fit.effect, {"term": "s(z)", "with_mean": False}
    slope = 2 * np.pi * np.cos(2 * np.pi * AT)
    yield "first derivative", slope, fit.effect, {"term": "s(x)", "derivative": 1}
    yield "difference", gap(AT), fit.difference, {"term": "s(u):g"}


def score(truth, estimate, margin, simultaneous_margin):
    """Return a band's pointwise coverage, its simultaneous coverage and its mean width."""
    errors = np.abs(estimate - truth)
    return (errors <= margin).mean(), (errors <= simultaneous_margin).all(), 2 * np.mean(margin)


def our_band(method, arguments):
    point, whole = (method(at=AT, simultaneous=flag, **arguments) for flag in (False, True))
    return point["estimate"], point["upper"] - point["estimate"], whole["upper"] - whole["estimate"]


def coverage(family, replicates):
    sets = [simulate(family, seed) for seed in range(replicates)]
    from_r = run_r(R_SIDE % (FORMULA, family), d=pd.concat(sets))
    scores = {}
    for data, theirs in zip(sets, from_r.values(), strict=True):
        quantities = cases(gf.gam(FORMULA, data, family), data)
        for (name, truth, method, arguments), bands in zip(quantities, theirs, strict=True):
            all_bands = [our_band(method, arguments), *np.array(bands)]
            scores.setdefault(name, []).append([score(truth, *band) for band in all_bands])
    for name, own in scores.items():
        pointwise, simultaneous, widths = np.mean(own, axis=0).T
        yield {
            "family": family,
            "quantity": name,
            "pointwise: ours, Vp, Vc": joined(pointwise),
            "simultaneous": joined(simultaneous),
            "width, over Vp's": joined(widths / widths[1]),
        }


def joined(figures):
    return ", ".join(f"{figure:.2f}" for figure in figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=300)
    count = parser.parse_args().replicates
    warnings.simplefilter("ignore", gf.ModelWarning)
    show([row for family in ("gaussian", "poisson", "binomial") for row in coverage(family, count)])
