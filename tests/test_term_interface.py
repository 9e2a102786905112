"""A new kind of term needs only the `PenalisedColumns` interface."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from support import close

import gamformula as gf
from gamformula.design.columns import Moments, Parameterisation, PenalisedColumns
from gamformula.design.learn import Learner
from gamformula.matrix import Indexed


@dataclass(frozen=True)
class Intercepts(PenalisedColumns):
    """Random intercepts, written without any of the built-in classes."""

    labels: tuple[str, ...]
    keys: tuple[str, ...]
    levels: int

    by = None
    random = True
    independent_block = 1

    @property
    def width(self):
        return self.levels

    def parts(self, rows, wanted, measure):
        return [(np.arange(self.levels), Indexed(rows.codes(self.keys[0]), self.levels))], Moments()

    def parameterise(self, spec, moments, constant, select):
        return Parameterisation(self.levels, (np.ones(self.levels),))


def answers(data):
    fit = gf.gam('y ~ s(x) + s(g, bs="re")', data)
    return [
        fit.summary().smooths,
        fit.predict(data, interval="prediction"),
        fit.effect("s(g)").iloc[:, 1:],
        fit.difference("s(g)", "g1", "g0").iloc[:, 2:],
        fit.plot_data()["s(g)"].iloc[:, 1:],
        fit.variance_components(),
        fit.nonlinearity(),
        fit.check().basis,
    ]


@pytest.mark.parametrize("levels", [12, 200])
def test_a_new_class_of_term_answers_as_the_built_in_one(monkeypatch, levels):
    rng = np.random.default_rng(0)
    x, codes = rng.random(1000), np.arange(1000) % levels
    y = np.sin(5 * x) + rng.normal(size=levels)[codes] + rng.normal(size=1000)
    data = pd.DataFrame({"x": x, "g": [f"g{code}" for code in codes], "y": y})
    expected = answers(data)
    built_in = Learner.columns

    def columns(learner, spec, *arguments):
        source = built_in(learner, spec, *arguments)
        return Intercepts(source.labels, source.keys, levels) if spec.random else source

    monkeypatch.setattr(Learner, "columns", columns)
    for ours, theirs in zip(answers(data), expected, strict=True):
        close(ours, theirs, 1e-10)
