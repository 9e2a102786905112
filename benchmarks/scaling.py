"""How time and memory grow with the rows, and how near the main kernel runs to BLAS's limit.

    python benchmarks/scaling.py

Memory is the process's peak beyond what it held with the data loaded, sampled every 10 ms.
"""

import threading
import time

import numpy as np
import psutil
from common import best_time, show
from workloads import DAY, README, simulate

import gamformula as gf
from gamformula.matrix import Dense
from gamformula.threads import numerics


def measured(work):
    """Return a call's result, its seconds, and its extra peak memory in GB."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.01):
            sizes.append(process.memory_info().rss)

    (watcher := threading.Thread(target=watch)).start()
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    done.set()
    watcher.join()
    return result, seconds, (max(sizes) - sizes[0]) / 1e9


def task(name, d, work):
    result, seconds, memory = measured(work)
    return result, {"Task": name, "Rows": f"{len(d):,}", "Seconds": seconds, "Extra GB": memory}


def by_rows():
    rows = []
    for size in (10**5, 10**6, 10**7):
        d = simulate(README, "binomial", size)
        fit, row = task(
            "README's formula, binomial",
            d,
            lambda d=d: gf.gam(README, d, "binomial", knots=DAY, progress=False),
        )
        rows.append(row)
    uses = {
        "summary": fit.summary,
        "predict with se": lambda: fit.predict(d, se=True),
        "concurvity": fit.concurvity,
        "check": fit.check,
    }
    rows += [task(f"... then {name}", d, work)[1] for name, work in uses.items()]
    formula = 'y ~ s(x0) + s(age) + s(group, bs="re")'
    d = simulate(formula, "poisson", 10**6, groups=50_000)
    rows.append(
        task(
            "50,000 random levels, Poisson, with summary",
            d,
            lambda: gf.gam(formula, d, "poisson", progress=False).summary(),
        )[1]
    )
    show(rows)


@numerics()
def kernel():
    """Compare XᵀWX on one core with a large square matrix product, BLAS's best case."""
    rng, rows = np.random.default_rng(0), []
    square = rng.random((1500, 1500))
    peak = 2 * 1500**3 / best_time(lambda: square @ square)[0] / 1e9
    for columns in (45, 200):
        matrix, weights = Dense(np.asfortranarray(rng.random((10_000, columns)))), rng.random(10_000)
        rate = 10_000 * columns * (columns + 1) / best_time(lambda m=matrix, w=weights: m.gram(w, m))[0] / 1e9
        rows.append({"Columns": columns, "XᵀWX, GFLOP/s": rate, "BLAS's peak": peak, "Share": rate / peak})
    show(rows)


if __name__ == "__main__":
    kernel()
    by_rows()
