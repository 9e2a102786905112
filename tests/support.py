"""Data and comparisons that several test files use."""

import json
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import gamformula as gf

REFERENCE = Path(__file__).parent / "reference"


@cache
def answers(name):
    """R's stored answers, written by the script of the same name."""
    return json.loads((REFERENCE / f"{name}.json").read_text())


def simulated():
    """A fresh copy of the data behind those answers."""
    return pd.read_csv(REFERENCE / "simulated.csv")


def quietly(function, *args, **kwargs):
    """Call a function whose model warnings are beside the point. Any other warning still fails."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gf.ModelWarning)
        return function(*args, **kwargs)


def close(ours, theirs, rtol=1e-6, atol=0.0):
    np.testing.assert_allclose(np.asarray(ours, dtype=float), np.asarray(theirs, dtype=float), rtol, atol)


def assert_same_fit(ours, theirs, tolerance=1e-4):
    """The fitted values agree to a tiny share of a standard error, as do the errors and the edf."""
    a, b = (fit.predict(type="link", se=True) for fit in (ours, theirs))
    close((a["fit"].to_numpy() - b["fit"].to_numpy()) / b["se"].to_numpy(), 0, atol=10 * tolerance)
    close(a["se"], b["se"], tolerance * 10)
    close(ours.edf, theirs.edf, tolerance * 10)


def central_difference(function, x, step=1e-5):
    """The derivative of an array-valued function in each entry of a vector, along a new last axis."""
    return np.stack([(function(x + h) - function(x - h)) / (2 * step) for h in step * np.eye(len(x))], -1)
