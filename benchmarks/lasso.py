"""A cross-validated lasso path, beside cv.glmnet and scikit-learn's LassoCV.

    python benchmarks/lasso.py [--shapes 10000x200 200x5000]

All get the same values of lambda (gamformula's default path) and the same ten folds. gamformula starts from
a formula and a DataFrame; the others from a ready matrix. Each rival runs at its default tolerance and at
a tight one. LassoCV gets standardised columns, and does not standardise again within each fold.

Accuracy is measured without a reference fit. `gap` is the worst violation of the optimality conditions,
relative to lambda, over the path. LassoCV keeps no path, so its figure comes from `lasso_path` with
the same settings, which is not timed.
"""

import argparse
import os
import warnings

import numpy as np
import pandas as pd
from common import best_time, run_r, show
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV, lasso_path
from sklearn.model_selection import PredefinedSplit

import gamformula as gf

R_SIDE = """
suppressMessages(library(glmnet))
x <- as.matrix(d[startsWith(names(d), "x")])
timed <- best_time(function() cv.glmnet(
  x, d$y, lambda = grid$lam, foldid = d$fold, control = list(thresh = %g, maxit = 1e7)
), budget = 3)
fit <- timed$value
list(seconds = timed$seconds, slopes = t(as.matrix(fit$glmnet.fit$beta)), lam = fit$lambda.min, error = min(fit$cvm))
"""


def simulate(rows, columns):
    """Columns with correlation 0.2 and variance one, of which twenty matter."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = x[:, :20] @ (np.resize([1, -1], 20) * np.linspace(1, 0.2, 20)) + rng.normal(size=rows)
    return x, y, rng.permutation(rows) % 10 + 1


def optimality_gap(x, y, lams, slopes):
    pulls = (y - y.mean() - slopes @ x.T) @ x / len(y) / lams[:, None]
    return (np.abs(pulls - np.sign(slopes)) - (slopes == 0)).max()


def contenders(x, y, folds, fit, data):
    """Yield each rival's name, seconds, slopes, chosen lambda and least error."""
    lams = fit.path.index.to_numpy()
    for thresh in (1e-7, 1e-12):
        r = run_r(R_SIDE % thresh, threads=os.cpu_count(), d=data, grid=pd.DataFrame({"lam": lams}))
        yield f"cv.glmnet, thresh={thresh:g}", r["seconds"], np.array(r["slopes"]), r["lam"], r["error"]
    for tol in (1e-4, 1e-7):
        settings = {"alphas": lams, "tol": tol, "max_iter": 100_000}
        model = LassoCV(cv=PredefinedSplit(folds), n_jobs=-1, **settings)
        seconds, _ = best_time(lambda model=model: model.fit(x, y), budget=3)
        slopes = lasso_path(x, y - y.mean(), **settings)[1].T
        yield f"LassoCV, tol={tol:g}", seconds, slopes, model.alpha_, model.mse_path_.mean(axis=1).min()


def race(rows, columns):
    x, y, folds = simulate(rows, columns)
    data = pd.DataFrame(x).add_prefix("x").assign(y=y, fold=folds)
    ours, fit = best_time(lambda: gf.lasso("y ~ .", data, folds="fold"), budget=3)
    own = ("gamformula", ours, fit.path.to_numpy()[:, 1:], fit.lam_min, fit.cv["error"].min())
    return [
        {
            "data": f"{rows:,} x {columns:,}",
            "program": name,
            "seconds": seconds,
            "relative": seconds / ours,
            "gap": optimality_gap(x, y, fit.path.index.to_numpy(), slopes),
            "lam_min": lam,
            "CV error": error,
        }
        for name, seconds, slopes, lam, error in [own, *contenders(x, y, folds, fit, data)]
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--shapes", nargs="+", default=["10000x200", "200x5000"], help="ROWSxCOLUMNS")
    warnings.simplefilter("ignore", ConvergenceWarning)
    show([row for shape in parser.parse_args().shapes for row in race(*map(int, shape.split("x")))])


if __name__ == "__main__":
    main()
