"""Average effects beside marginaleffects, and as multiples of the time of the fit.

    python benchmarks/means.py [--rows 1000000] [--shared-rows 20000]

marginaleffects needs minutes for a question to a GAM of a million rows, so it is compared on fewer.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from common import best_time, run_r, show
from scipy.special import expit

import gamformula as gf

# Each model's formula, our fitter, and R's quickest.
MODELS = {
    "Logistic GAM": (
        "yes ~ s(x) + s(z) + s(u) + g",
        partial(gf.gam, family="binomial"),
        "bam(f, binomial, d, discrete=TRUE)",
    ),
    "Logistic regression": ("yes ~ x * g + z + u", partial(gf.glm, family="binomial"), "glm(f, binomial, d)"),
    "Linear model": ("y ~ x * g + z + u", gf.lm, "lm(f, d)"),
}
QUESTIONS = {
    "Average slope": (lambda fit: fit.slopes("x"), 'avg_slopes(m, variables="x")'),
    "Difference between two values": (
        lambda fit: fit.compare({"x": [0.2, 0.7]}),
        "avg_comparisons(m, variables=list(x=c(0.2, 0.7)))",
    ),
    "All pairs of three levels": (
        lambda fit: fit.compare("g"),
        'avg_comparisons(m, variables=list(g="pairwise"))',
    ),
}


def simulate(rows):
    rng = np.random.default_rng(0)
    d = pd.DataFrame(rng.random((rows, 3)), columns=["x", "z", "u"])
    d["g"] = pd.Categorical(rng.choice(["a", "b", "c"], rows))
    eta = np.sin(5 * d.x) + 2 * (d.z - 0.5) ** 2 + d.u + 0.3 * d.g.cat.codes - 1
    return d.assign(y=rng.normal(eta), yes=rng.binomial(1, expit(eta)))


def in_r(formula, fitter, d):
    """Return the seconds, the first estimate and its standard error for each question."""
    calls = ", ".join(f"best_time(function() {call})" for _, call in QUESTIONS.values())
    return run_r(
        f"""library(marginaleffects); f <- {formula}; m <- {fitter}
        lapply(list({calls}), function(t) c(t$seconds, t$value$estimate[1], t$value$std.error[1]))""",
        d=d,
    )


def timed(formula, fitter, d):
    """Return the seconds that the fit takes, and those of each question with its table."""
    fitting, fit = best_time(partial(fitter, formula, d))
    return fitting, [best_time(partial(ask, fit), budget=0.5) for ask, _ in QUESTIONS.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--shared-rows", type=int, default=20_000)
    options = parser.parse_args()
    large, small, results = simulate(options.rows), simulate(options.shared_rows), []
    for model, (formula, ours, theirs) in MODELS.items():
        fitting, on_large = timed(formula, ours, large)
        answers = zip(
            QUESTIONS, on_large, timed(formula, ours, small)[1], in_r(formula, theirs, small), strict=True
        )
        for question, (seconds, _), (shared_seconds, table), (r_seconds, r_estimate, r_se) in answers:
            results.append(
                {
                    "Model": model,
                    "Question": question,
                    "Seconds": seconds,
                    "Fits": seconds / fitting,
                    "Shared rows, s": shared_seconds,
                    "marginaleffects, s": r_seconds,
                    "Gap, in standard errors": abs(table["estimate"][0] - r_estimate) / r_se,
                    "Ratio of errors": table["se"][0] / r_se,
                }
            )
    show(results)


if __name__ == "__main__":
    main()
