"""A basis that the user defines."""

from dataclasses import dataclass

import numpy as np
import pytest
from smooth_checks import assert_predicts_consistently, assert_same_on_dask
from support import assert_same_fit, simulated

import gamformula as gf
from gamformula.bases import Basis


@dataclass(frozen=True, kw_only=True)
class Hats(Basis):
    """Linear B-splines with a second-difference penalty: the same as bs="ps" with m=c(0, 2)."""

    knots: np.ndarray

    @classmethod
    def learn(cls, covariates, options):
        values = covariates.line()
        k, margin = options.size(10, 3, len(values)), 0.001 * np.ptp(values)
        differences = np.diff(np.eye(k), 2, axis=0)
        knots = np.linspace(values[0] - margin, values[-1] + margin, k)
        return cls.from_penalties(differences.T @ differences, knots=knots)

    def evaluate(self, x, derivative=0):
        return np.column_stack([np.interp(x[:, 0], self.knots, unit) for unit in np.eye(self.k)])


@pytest.mark.parametrize(
    ("own", "built_in"),
    [
        ("s(x, bs=Hats, k=12)", 's(x, bs="ps", m=c(0, 2), k=12)'),
        ('g + s(x, bs="hats", by=g)', 'g + s(x, bs="ps", m=c(0, 2), by=g)'),
        ('te(x, z, bs=list(Hats, "cr"))', 'te(x, z, bs=c("ps", "cr"), m=list(c(0, 2), NA))'),
        ('s(x, site, bs="fs", xt=Hats, k=5)', 's(x, site, bs="fs", xt="ps", m=c(0, 2), k=5)'),
    ],
)
def test_it_equals_the_built_in_basis_that_it_copies(own, built_in, tmp_path):
    fit = gf.gam(f"y ~ {own}", simulated(), env={"Hats": Hats, "hats": Hats})
    assert_same_fit(fit, gf.gam(f"y ~ {built_in}", simulated()))
    assert_predicts_consistently(fit, simulated(), tmp_path, env={"hats": Hats})


def test_dask():
    assert_same_on_dask("y ~ s(x, bs=Hats)", simulated(), env={"Hats": Hats})


def test_loading_asks_for_the_class(tmp_path):
    gf.gam("y ~ s(x, bs=Hats)", simulated(), env={"Hats": Hats}).save(tmp_path / "model.gam")
    with pytest.raises(ValueError, match="your class Hats"):
        gf.load(tmp_path / "model.gam")


def learning(*penalties):
    knots = np.linspace(0, 1, 3)
    return {
        "learn": classmethod(lambda cls, covariates, options: cls.from_penalties(*penalties, knots=knots))
    }


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (learning(), "needs a penalty matrix"),
        (learning(np.ones((2, 3))), "square"),
        (learning(-np.eye(3)), "no negative eigenvalue"),
        (learning(np.eye(3), np.eye(4)), "differ in size"),
        ({"learn": classmethod(lambda cls, covariates, options: None)}, "must return the basis"),
        ({"evaluate": lambda self, x, derivative=0: x}, r"here of shape \(400, 10\)"),
        ({"evaluate": lambda self, x, derivative=0: np.log(x - self.knots)}, "not finite"),
        (
            {"evaluate": lambda self, x, derivative=0: x - x.mean() + self.knots},
            "depends on the other points",
        ),
    ],
)
def test_slips_are_named(methods, message):
    with pytest.raises(gf.FormulaError, match=message):
        gf.gam("y ~ s(x, bs=Mine)", simulated(), env={"Mine": type("Mine", (Hats,), methods)})


@pytest.mark.parametrize(
    ("given", "message"), [(Basis, "must define 'evaluate', 'learn'"), (dict, "subclass")]
)
def test_other_classes_are_refused(given, message):
    with pytest.raises(gf.FormulaError, match=message):
        gf.gam("y ~ s(x, bs=Mine)", simulated(), env={"Mine": given})
