"""How often a cyclic smooth with a guessed period is refused: on whole cycles, and on parts of one.

    python benchmarks/cycles.py [--replicates 500]

Each data set draws its family, rows, noise, k and spacing at random. No period is a familiar one, since
those are never tested.
"""

import argparse
import warnings

import numpy as np
from common import show
from scipy import signal, special

import gamformula as gf

CODES = (6, 8, 10, 13, 20, 26, 40, 73, 100, 0)  # the values in a whole cycle; 0 for a continuous covariate
ROWS = (100, 300, 2000, 20_000)


def waves(random, phase):
    harmonics = np.arange(1, 5)
    sizes, shifts = random.normal(size=4) / harmonics, random.random(4)
    return np.sin(2 * np.pi * (phase[:, None] * harmonics + shifts)) @ sizes


def peak_by_the_seam(random, phase):
    return np.exp(random.uniform(5, 60) * (np.cos(2 * np.pi * (phase - random.normal(0, 0.05))) - 1))


def cusp_by_the_seam(random, phase):
    return np.abs(np.sin(np.pi * (phase - random.normal(0, 0.05))))


def shift_work(random, phase):
    """A plateau with steep sides, one of which is at the seam."""
    length = random.uniform(0.2, 0.8)
    return special.expit(20 * (np.cos(2 * np.pi * (phase - length / 2 + 0.01)) - np.cos(np.pi * length)))


def unrelated_levels(random, phase):
    return random.normal(size=200)[(200 * phase).astype(int)]


def nothing(random, phase):
    return 0 * phase


def respond(random, effect, noise):
    """Return a response and its family. Counts are overdispersed, and some errors are correlated."""
    rows, kind = len(effect), random.choice(["normal", "heavy", "correlated", "counts", "binary"])
    if kind == "counts":
        return random.negative_binomial(2, 2 / (2 + np.exp(1 + effect))), "poisson"
    if kind == "binary":
        return random.random(rows) < special.expit(2 * effect), "binomial"
    errors = random.standard_t(3, rows) if kind == "heavy" else random.normal(size=rows)
    if kind == "correlated":
        errors = signal.lfilter([np.sqrt(1 - 0.8**2)], [1, -0.8], errors)
    return effect + noise * errors, "gaussian"


def is_refused(random, t, effect, k):
    x = random.random(len(t))
    y, family = respond(random, effect + 0.5 * np.sin(5 * x), random.choice([0.1, 0.3, 1]))
    try:
        gf.gam(f"y ~ cc(t, k={min(k, len(np.unique(t)))}) + s(x)", {"t": t, "x": x, "y": y}, family)
    except gf.DataError as error:
        if "do not meet" not in str(error):
            raise
        return True
    return False


def whole_cycle(random, shape):
    codes, rows = random.choice(CODES), random.choice(ROWS)
    phase = np.arange(rows) % codes / codes if codes else np.sort(random.random(rows))
    effect = shape(random, phase)
    return is_refused(
        random, 100 + 17 * phase, 2 * effect / (np.ptp(effect) or 1), random.choice([4, 10, 20])
    )


def part_of_a_cycle(random, values, period, rows):
    t = np.resize(values, rows)
    return is_refused(random, t, np.sin(2 * np.pi * t / period), 10)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=500)
    count = parser.parse_args().replicates
    warnings.simplefilter("ignore", gf.ModelWarning)
    random = np.random.default_rng(0)
    shapes = (nothing, waves, peak_by_the_seam, cusp_by_the_seam, shift_work, unrelated_levels)
    refusals = {shape.__name__: sum(whole_cycle(random, shape) for _ in range(count)) for shape in shapes}
    show([{"whole cycle": name, "fits": count, "refused": total} for name, total in refusals.items()])

    parts = {
        "hours 8 to 18": (np.arange(8, 19), 24),
        "hours 9 to 15": (np.arange(9, 16), 24),
        "months 1 to 10": (np.arange(1, 11), 12),
        "days 1 to 304": (np.arange(1, 305), 365),
    }

    def power(values, period, rows):
        return np.mean([part_of_a_cycle(random, values, period, rows) for _ in range(count // 10)])

    show(
        [
            {"part of a sine": name} | {f"{rows:,} rows": power(*part, rows) for rows in ROWS[1:]}
            for name, part in parts.items()
        ]
    )


if __name__ == "__main__":
    main()
