"""Models with many smooths, levels or smoothing parameters.

python benchmarks/wide.py growth    each model at two sizes, with its summary and AIC
python benchmarks/wide.py sz        curves that sum to zero, beside bam
python benchmarks/wide.py lasso     a cross-validated lasso with a large factor, beside sparse cv.glmnet
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from common import best_time, run_r, show

import gamformula as gf

BY = "y ~ g + s(x, by=g)"
SZ = 'y ~ s(x) + s(g, x, bs="sz", k=5)'

BAM = """
timed <- best_time(function() {
  fit <- bam(%s, data = d, discrete = %s)
  summary(fit)
  AIC(fit)
  fit
})
list(seconds = timed$seconds, fitted = as.vector(fitted(timed$value)))
"""

GLMNET = """
suppressMessages(library(glmnet))
x <- Matrix::sparse.model.matrix(~ x + g, d)[, -1]
timed <- best_time(function() cv.glmnet(x, d$y, family = "%s", lambda = grid$lam, foldid = d$fold))
list(seconds = timed$seconds, error = min(timed$value$cvm))
"""


def grouped(levels, rows_each):
    """A curve, and for each level a shift and a bend of its own. `truth` is the mean."""
    rng = np.random.default_rng(0)
    x, level = rng.random(levels * rows_each), rng.integers(0, levels, levels * rows_each)
    shifts, bends = rng.normal(0, 0.5, (2, levels))
    truth = np.sin(5 * x) + shifts[level] + bends[level] * x**2
    g = pd.Categorical.from_codes(level, [f"g{at:05}" for at in range(levels)])
    return pd.DataFrame({"x": x, "g": g, "truth": truth, "y": rng.normal(truth)})


def additive(count):
    """A formula of `count` smooths, of which half matter, and its 5,000 rows."""
    rng = np.random.default_rng(0)
    d = pd.DataFrame(rng.random((5000, count))).add_prefix("x")
    formula = "y ~ " + " + ".join(f"s({name})" for name in d)
    return formula, d.assign(y=rng.normal(np.sin(6 * d.iloc[:, ::2]).sum(axis=1) / 4))


def counts(d):
    return d.assign(y=np.random.default_rng(0).poisson(np.exp(d.truth)))


def reported(formula, d, family="gaussian"):
    fit = gf.gam(formula, d, family)
    assert str(fit.summary())
    assert np.isfinite(fit.aic)
    return fit


def growth():
    models = {
        "smooths": additive,
        "by levels": lambda levels: (BY, grouped(levels, 200)),
        "by levels, Poisson": lambda levels: (BY, counts(grouped(levels, 200)), "poisson"),
        "sz levels": lambda levels: (SZ, grouped(levels, 200)),
    }
    for name, make in models.items():
        small, large = (best_time(lambda model=model: reported(*model))[0] for model in map(make, (10, 100)))
        yield {"model": name, "10 (s)": small, "100 (s)": large, "ratio": large / small}


def sz():
    for levels in (10, 25, 50):
        d = grouped(levels, 200)
        ours, fit = best_time(lambda d=d: reported(SZ, d))
        runs = {"gamformula": {"seconds": ours, "fitted": fit.predict().to_numpy()}}
        runs["bam"] = run_r(BAM % (SZ, "FALSE"), d=d)
        runs["bam, discrete"] = run_r(BAM % (SZ, "TRUE"), d=d)
        for name, run in runs.items():
            error = np.sqrt(np.mean((np.ravel(run["fitted"]) - d.truth) ** 2))
            seconds = run["seconds"]
            yield {
                "levels": levels,
                "program": name,
                "seconds": seconds,
                "relative": seconds / ours,
                "error": error,
            }


def lasso():
    for family in ("gaussian", "binomial"):
        d = grouped(1000, 20)
        d = d.assign(
            fold=np.arange(len(d)) % 10 + 1, y=d.y if family == "gaussian" else (d.y > 0).astype(int)
        )
        ours, fit = best_time(lambda d=d, family=family: gf.lasso("y ~ x + g", d, family, folds="fold"))
        theirs = run_r(GLMNET % family, d=d, grid=fit.cv[["lam"]])
        yield {
            "family": family,
            "gamformula (s)": ours,
            "cv.glmnet (s)": theirs["seconds"],
            "CV error": fit.cv["error"].min(),
            "glmnet's": theirs["error"],
        }


def main():
    tables = {"growth": growth, "sz": sz, "lasso": lasso}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=tables)
    warnings.simplefilter("ignore", gf.ModelWarning)
    show(list(tables[parser.parse_args().table]()))


if __name__ == "__main__":
    main()
