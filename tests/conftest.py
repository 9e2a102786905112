import numpy as np
import pytest
from support import simulated


@pytest.fixture
def data():
    return simulated()


@pytest.fixture
def rng():
    return np.random.default_rng(7)
