"""Time four cubic smooths of ten functions beside the other Python packages, with each one's error.

    pip install gamrs pygam mssm statsmodels
    python benchmarks/peers.py

Each chooses its smoothness in its own usual way: REML for gamrs and mssm, pyGAM's grid search over one
shared parameter, and statsmodels' search on AIC, which is slow and is run on the smallest case only.
gamrs has the same basis as ours; the others have B-splines.
"""

import contextlib
import io
import warnings
from itertools import product

import gamrs
import numpy as np
import pygam
import statsmodels.api as sm
from common import best_time, show
from mssm import models as mssm
from statsmodels.gam.api import BSplines, GLMGam
from workloads import FOUR, error, simulate

import gamformula as gf

NAMES = ["x0", "x1", "x2", "x3"]


def ours(d, family):
    return gf.gam(FOUR.replace(")", ', bs="cr")'), d, family).fitted


def with_gamrs(d, family):
    return gamrs.Gam(family=family, k_default=10, method="REML").fit(d[NAMES], d.y).predict(d[NAMES])


def with_pygam(d, family):
    terms = pygam.terms.TermList(*(pygam.s(at, n_splines=10) for at in range(4)))
    model = (pygam.LinearGAM if family == "gaussian" else pygam.PoissonGAM)(terms)
    return model.gridsearch(d[NAMES].to_numpy(), d.y.to_numpy(), progress=False).predict(d[NAMES].to_numpy())


def with_mssm(d, family):
    formula = mssm.Formula(
        mssm.lhs("y"), [mssm.i(), *(mssm.f([name], nk=9) for name in NAMES)], data=d, print_warn=False
    )
    model = mssm.GAMM(formula, mssm.Gaussian() if family == "gaussian" else mssm.Poisson())
    model.fit(progress_bar=False, n_cores=1)
    return model.mus[0]


def with_statsmodels(d, family):
    smoother = BSplines(d[NAMES], df=[10] * 4, degree=[3] * 4)
    kind = sm.families.Gaussian() if family == "gaussian" else sm.families.Poisson()
    model = GLMGam(d.y, np.ones((len(d), 1)), smoother, alpha=[0.01] * 4, family=kind)
    model.fit()
    alpha = model.select_penweight(method="minimize")[0]
    return GLMGam(d.y, np.ones((len(d), 1)), smoother, alpha=alpha, family=kind).fit().fittedvalues


def main():
    warnings.simplefilter("ignore")
    packages = {
        "gamformula": ours,
        "gamrs": with_gamrs,
        "pyGAM": with_pygam,
        "mssm": with_mssm,
        "statsmodels": with_statsmodels,
    }
    rows = {name: {"Package": name} for name in packages}
    for family, size in product(("gaussian", "poisson"), (500, 5_000, 20_000)):
        d = simulate(FOUR, family, size)
        for name, fit in packages.items():
            if name == "statsmodels" and (family, size) != ("gaussian", 500):
                continue
            with contextlib.redirect_stdout(io.StringIO()):
                seconds, fitted = best_time(lambda fit=fit, d=d, family=family: fit(d, family))
            rows[name][f"{family}, {size:,} rows"] = f"{1000 * seconds:,.0f} ms ({error(fitted, d):.4f})"
    show(list(rows.values()))


if __name__ == "__main__":
    main()
