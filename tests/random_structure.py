"""Shared terms, penalties of the user's own and bounds on smoothness, for some of the random models."""

import re

import numpy as np

SHARED = ["s(v, k=5)", "v", "zone", "s(z, k=5)", "g + s(v, by=g, k=4)", "(1 | site)", "te(u, v, k=3)"]
_STEPS = np.diff(np.eye(5), axis=0)
_BENDS = np.diff(np.eye(6), 2, axis=0)
PENALTIES = [
    ("zone", [np.eye(5)]),
    ("zone", [_STEPS.T @ _STEPS]),
    ("zone", [_STEPS.T @ _STEPS, np.eye(5)]),
    ("zone", {"S": [_STEPS.T @ _STEPS], "sp": [3]}),
    ("zone:o", [_BENDS.T @ _BENDS]),
    ("cbind(u, v, u + v)", [np.eye(3)]),
]
_PLAIN_FIRST_SMOOTH = re.compile(r'~ s\(x0(, bs="(tp|cr|ps|ts)", k=\d+)?\)')


def with_structure(rng, family, formulas, options):
    """Return the formulas and options, now and then with one of those."""
    formulas, options = list(formulas), dict(options)
    if (len(formulas) > 1 or family == "multinom") and rng.random() < 0.4:
        formulas.append(f"1 + 2 ~ {SHARED[rng.integers(len(SHARED))]} - 1")
    if "zone" not in formulas[0] and rng.random() < 0.1:
        term, matrices = PENALTIES[rng.integers(len(PENALTIES))]
        formulas[0] += f" + {term}"
        options["paraPen"] = {term: matrices}
    if _PLAIN_FIRST_SMOOTH.search(formulas[0]) and "select" not in options and rng.random() < 0.1:
        options["min_sp"] = {"s(x0)": 10.0 ** rng.integers(-3, 3)}
    return formulas, options
