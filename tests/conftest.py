import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from support import simulated

from gamformula.data.distributed import witnessing

matplotlib.use("Agg")


@pytest.fixture
def data():
    return simulated()


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(autouse=True)
def few_witnesses(monkeypatch):
    """Otherwise the rows that stand for a Dask frame would be all of a test's."""
    monkeypatch.setattr(witnessing, "_SAMPLE", 0)


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


def pytest_configure(config):
    """The counts of the `simulated` table depend on most of its columns, so they are overdispersed about any few.

    So are the `claims` behind R's answers for further families.
    """
    responses = r"count|claims|cbind\(wins, trials - wins\)|I\(wins/trials\)"
    config.addinivalue_line("filterwarnings", f"ignore:({responses}) is overdispersed")
