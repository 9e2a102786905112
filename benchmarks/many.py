"""Time gam_many beside loops over gam, gamrs and mgcv: two smooths, 400 responses of 500 rows.

    pip install gamrs
    python benchmarks/many.py

All give fitted values, from cubic bases of ten functions, which is gamrs's kind. All but gamrs also test each smooth.
"""

import warnings

import gamrs
import numpy as np
import pandas as pd
from common import best_time, run_r, show
from threadpoolctl import threadpool_limits

import gamformula as gf

ROWS, COUNT = 500, 400
FORMULA = 'y ~ s(x, bs="cr") + s(z, bs="cr")'


def simulate(family):
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.random(ROWS), "z": rng.random(ROWS)})
    waves = np.sin(np.outer(d.x, rng.uniform(1, 8, COUNT))) * rng.uniform(0, 1, COUNT)
    eta = 1 + waves + np.outer((d.z - 0.3) ** 2, rng.normal(size=COUNT))
    mean = eta if family == "gaussian" else np.exp(eta)
    y = rng.normal(mean, 0.8) if family == "gaussian" else rng.negative_binomial(3, 3 / (3 + mean))
    return d, pd.DataFrame(y).add_prefix("y"), mean


def together(d, responses, family):
    return gf.gam_many(FORMULA, d, responses, family).fitted.to_numpy()


def on_one_core(d, responses, family):
    with threadpool_limits(1):
        return together(d, responses, family)


def looped(d, responses, family):
    def one(y):
        fit = gf.gam(FORMULA, d.assign(y=y), family)
        fit.summary()
        return fit.fitted

    return np.column_stack([one(y) for _, y in responses.items()])


def with_gamrs(d, responses, family):
    def one(y):
        fit = gamrs.Gam(family=family, k_default=10, method="REML").fit(d, y)
        fit.summary()
        return fit.predict(d)

    return np.column_stack([one(y) for _, y in responses.items()])


def with_mgcv(d, responses, family):
    code = f"""best_time(function() sapply(responses, function(y) {{
      fit <- gam({FORMULA}, {family}, cbind(d, y), method = "REML"); summary(fit); fitted(fit) }}))"""
    found = run_r(code, d=d, responses=responses)
    return found["seconds"], np.array(found["value"])


def main():
    warnings.simplefilter("ignore")
    programs = {
        "`gam_many`": together,
        "`gam_many`, on one core": on_one_core,
        "A loop over `gam`": looped,
        "A loop over gamrs": with_gamrs,
    }
    rows = {name: {"Program": name} for name in [*programs, "A loop over mgcv"]}
    for family in ("gaussian", "nb"):
        d, responses, mean = simulate(family)
        given = (d, responses, family)
        together(*given)  # the first call starts the processes
        found = [best_time(lambda run=run, given=given: run(*given)) for run in programs.values()]
        for row, (seconds, fitted) in zip(rows.values(), [*found, with_mgcv(*given)], strict=True):
            row[family] = f"{seconds:.2f} s ({np.sqrt(np.mean((fitted - mean) ** 2)):.4f})"
    show(list(rows.values()))


if __name__ == "__main__":
    main()
