"""Measure how often a fit warns, and of what: self_checks.py [PATTERN ...] [--runs 200].

Each case simulates data whose fault, if it has one, is known. A warning is right if it names that fault.
"""

import argparse
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit
from tabulate import tabulate

import gamformula as gf

Random = np.random.Generator
Case = Callable[[Random], tuple[Any, ...]]
SIGNS = {"basis": "basis is too small", "serial": "serially correlated", "spread": "overdispersed"}
CASES: dict[str, tuple[set[str], Case]] = {}
THREE = "y ~ s(x) + s(z) + s(t)"


def add(name: str, faults: str, case: Case) -> None:
    CASES[name] = set(faults.split()), case


def table(rng: Random, rows: int) -> pd.DataFrame:
    """Covariates in a shuffled table, and a gentle function `f` of them."""
    d = pd.DataFrame({"x": rng.random(rows), "z": rng.normal(size=rows), "t": np.arange(rows)})
    return d.assign(f=np.exp(-8 * (d.x - rng.random()) ** 2) + 0.4 * np.cos(4 * d.t / rows + rng.normal()))


def arma(rng: Random, shape: Any, *coefficients: float) -> np.ndarray:
    """Autoregressive noise of variance one, along the last axis."""
    *series, length = np.atleast_1d(shape)
    noise = lfilter([1], [1, *-np.array(coefficients)], rng.normal(size=(*series, length + 300)))
    return (noise / noise.std())[..., 300:].ravel()


def simple(rows: int, response: Callable[[Random, pd.DataFrame], Any], *model: str) -> Case:
    def case(rng: Random) -> tuple[Any, ...]:
        d = table(rng, rows)
        formula, *family = model or (THREE,)
        return formula, d.assign(y=response(rng, d)).sample(frac=1, random_state=rng), *family

    return case


def panel(subjects: int, times: int, rho: float, formula: str) -> Case:
    def case(rng: Random) -> tuple[Any, ...]:
        rows = np.arange(subjects * times)
        d = pd.DataFrame({"id": (rows // times).astype(str), "t": rows % times})
        noise = arma(rng, (subjects, times), rho) + rng.normal(size=subjects).repeat(times)
        return formula, d.assign(id="s" + d.id, y=np.sin(3 * d.t / times) + noise)

    return case


def skewed(rng: Random) -> tuple[Any, ...]:
    x = rng.lognormal(0, 1, 800)
    return "y ~ s(x)", {"x": x, "y": rng.normal(np.tanh(x / 3), 0.5)}


def many_terms(rng: Random) -> tuple[Any, ...]:
    d = pd.DataFrame(rng.integers(0, 200, (300, 12)), columns=list("abcdefghijkl"))
    d = d.assign(y=rng.normal(d.a / 100), u=rng.choice(list("pqr"), 300), v=rng.choice(list("abcdef"), 300))
    return "y ~ s(a) + s(b) + te(c, d) + s(e, by=u) + f + g + h + i + j + k + l + u + v", d


def irregular(rng: Random) -> tuple[Any, ...]:
    t = np.sort(rng.choice(5000, 400, replace=False))
    return "y ~ s(t)", {"t": t / 7.3, "y": np.sin(t / 1500) + arma(rng, 5000, 0.96)[t]}


def by_level(rng: Random) -> tuple[Any, ...]:
    d = table(rng, 900).assign(g=rng.choice(list("abc"), 900))
    return "y ~ g + s(x, by=g)", d.assign(y=rng.normal(np.where(d.g == "b", np.cos(37 * d.x), d.x), 0.7))


def surface(formula: str, frequency: float) -> Case:
    def case(rng: Random) -> tuple[Any, ...]:
        x, z = rng.random((2, 1000))
        return formula, {"x": x, "z": z, "y": rng.normal(np.sin(frequency * x) * np.cos(frequency * z), 0.5)}

    return case


def counts(rng: Random, mean: Any, shape: float) -> np.ndarray:
    return rng.poisson(rng.gamma(shape, mean / shape))


def ripple(d: pd.DataFrame, name: str, cycles: float) -> np.ndarray:
    return np.sin(2 * np.pi * cycles * d[name] / d[name].max())


# Sound models
add("sound/25 rows", "", simple(25, lambda r, d: r.normal(d.f, 0.3), "y ~ s(x) + t"))
add("sound/80 rows", "", simple(80, lambda r, d: r.normal(d.f, 0.3)))
add("sound/30,000 rows", "", simple(30_000, lambda r, d: r.normal(d.f, 0.3)))
add("sound/little noise", "", simple(500, lambda r, d: r.normal(d.f, 0.02)))
add("sound/heavy tails", "", simple(300, lambda r, d: d.f + r.standard_t(1.5, len(d))))
add("sound/unequal variances", "", simple(300, lambda r, d: r.normal(d.f, np.exp(4 * d.x - d.t / 100))))
add("sound/sparse counts", "", simple(600, lambda r, d: r.poisson(np.exp(3 * d.f - 5)), THREE, "poisson"))
add("sound/few counts", "", simple(40, lambda r, d: r.poisson(np.exp(1 + d.f)), "y ~ s(x) + t", "poisson"))
add("sound/rare events", "", simple(2000, lambda r, d: r.random(2000) < expit(d.f - 5), THREE, "binomial"))
add("sound/negative binomial", "", simple(300, lambda r, d: counts(r, np.exp(1 + d.f), 0.5), THREE, "nb"))
add("sound/skewed covariate", "", skewed)
add("sound/many tied terms", "", many_terms)
add("sound/panel", "", panel(40, 12, 0, "y ~ s(t) + (1 | id)"))
add("sound/surface", "", surface("y ~ te(x, z)", 3))
add("sound/a line for a curve", "", simple(100, lambda r, d: r.normal((d.t / 50) ** 2, 0.4), "y ~ t"))
add("sound/a line for a clear curve", "", simple(200, lambda r, d: r.normal(np.sin(2 * d.z), 0.05), "y ~ z"))

# A basis that is too small
add("basis/150 rows", "basis", simple(150, lambda r, d: r.normal(ripple(d, "x", 7), 0.5)))
add("basis/faint", "basis", simple(1000, lambda r, d: r.normal(d.f + 0.6 * ripple(d, "x", 9))))
add("basis/regular times", "basis", simple(400, lambda r, d: r.normal(d.f + ripple(d, "t", 25), 0.6)))
add("basis/peak", "basis", simple(400, lambda r, d: r.normal(3 * np.exp(-(((d.t - 150) / 8) ** 2)), 0.4)))
add("basis/faint peak", "basis", simple(400, lambda r, d: r.normal(2.5 * np.exp(-(((d.t - 250) / 10) ** 2)))))
add("basis/chirp", "basis", simple(500, lambda r, d: r.normal(np.sin(60 * (d.t / 500) ** 2), 0.4)))
add(
    "basis/counts",
    "basis",
    simple(500, lambda r, d: r.poisson(np.exp(3 + d.f + 0.7 * ripple(d, "x", 8))), THREE, "poisson"),
)
add("basis/by level", "basis", by_level)
add("basis/tensor", "basis", surface("y ~ te(x, z)", 14))
add("basis/thin plate", "basis", surface("y ~ s(x, z)", 16))

# Serial correlation
add("serial/0.4", "serial", simple(400, lambda r, d: d.f + arma(r, 400, 0.4)))
add("serial/0.7, 100 rows", "serial", simple(100, lambda r, d: d.f + arma(r, 100, 0.7)))
add("serial/0.97", "serial", simple(500, lambda r, d: d.f + arma(r, 500, 0.97)))
add("serial/0.8, 30,000 rows", "serial", simple(30_000, lambda r, d: d.f + arma(r, 30_000, 0.8)))
add("serial/second order", "serial", simple(400, lambda r, d: d.f + arma(r, 400, 1.2, -0.45)))
add("serial/with a nugget", "serial", simple(500, lambda r, d: r.normal(d.f + arma(r, 500, 0.8))))
add("serial/thin and lasting", "serial", simple(800, lambda r, d: r.normal(d.f + arma(r, 800, 0.85) / 2)))
add(
    "serial/large basis", "serial", simple(200, lambda r, d: d.f + arma(r, 200, 0.8), "y ~ s(x) + s(t, k=40)")
)
add("serial/linear term", "serial", simple(200, lambda r, d: d.x + arma(r, 200, 0.8), "y ~ x + t"))
add("serial/irregular times", "serial", irregular)
add("serial/panel", "serial", panel(40, 12, 0.6, "y ~ s(t) + (1 | id)"))
add("serial/long groups", "serial", panel(4, 150, 0.8, "y ~ id + s(t, by=id)"))

# Overdispersion, and two faults at once
add("spread/1.7 times", "spread", simple(300, lambda r, d: counts(r, np.exp(1 + d.f), 6), THREE, "poisson"))
add(
    "spread/40 rows", "spread", simple(40, lambda r, d: counts(r, np.exp(2 + d.f), 2), "y ~ x + t", "poisson")
)
add(
    "both/serial counts",
    "serial spread",
    simple(500, lambda r, d: r.poisson(np.exp(2.5 + d.f + 0.4 * arma(r, 500, 0.7))), THREE, "poisson"),
)
add(
    "both/ripple and spread",
    "basis spread",
    simple(500, lambda r, d: counts(r, np.exp(2 + 0.7 * ripple(d, "x", 7)), 5), THREE, "poisson"),
)
add(
    "both/ripple and serial",
    "basis serial",
    simple(600, lambda r, d: 1.5 * ripple(d, "t", 15) + arma(r, 600, 0.5)),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=[""])
    parser.add_argument("--runs", type=int, default=200)
    args = parser.parse_args()
    warnings.simplefilter("ignore", gf.ModelWarning)
    lines = []
    for name, (faults, case) in CASES.items():
        if not any(pattern in name for pattern in args.patterns):
            continue
        told = [" ".join(gf.gam(*case(np.random.default_rng(run))).warnings) for run in range(args.runs)]
        named = [{fault for fault, sign in SIGNS.items() if sign in text} for text in told]
        found = 100 * np.mean([faults <= own for own in named]) if faults else None
        lines.append((name, found, 100 * np.mean([not own <= faults for own in named])))
    print(tabulate(lines, ["Case", "Names the fault, %", "Names one it lacks, %"], "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
