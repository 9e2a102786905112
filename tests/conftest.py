import matplotlib
import numpy as np
import pytest
from support import simulated

matplotlib.use("Agg")


@pytest.fixture
def data():
    return simulated()


@pytest.fixture
def rng():
    return np.random.default_rng(7)
