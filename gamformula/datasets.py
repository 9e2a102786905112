"""Simulated data for trying things out."""

import numpy as np
import pandas as pd


def example(n: int = 2000, seed: int = 0) -> pd.DataFrame:
    """Simulate a response that depends smoothly on age, time of day and place, and on education.

    Parameters
    ----------
    n : int, default 2000
        The number of rows.
    seed : int, default 0

    Returns
    -------
    DataFrame
        Columns `y`, `age` (18 to 80), `hour` (0 to 23), `lon`, `lat` and `edu` (codes 1 to 4).
    """
    rng = np.random.default_rng(seed)
    age, hour, edu = rng.integers(18, 81, n), rng.integers(0, 24, n), rng.integers(1, 5, n)
    lon, lat = rng.uniform(-5, 2, n), rng.uniform(50, 56, n)
    mean = (
        2
        + 1.2 * np.exp(-(((age - 45) / 14) ** 2))
        + 0.6 * np.sin(2 * np.pi * hour / 24)
        + 0.7 * np.sin(0.7 * lon) * np.cos(0.7 * (lat - 50))
        + np.array([0, 0.1, 0.4, 0.8])[edu - 1]
    )
    return pd.DataFrame(
        {"y": rng.normal(mean, 0.8), "age": age, "hour": hour, "lon": lon, "lat": lat, "edu": edu}
    )
