"""What must hold for every basis and every family in the tables. A new entry is picked up by itself."""

import numpy as np
import pytest
from every_kind import of_basis, of_family, unfitted
from support import close, simulated

import gamformula as gf
from gamformula.bases import BASES
from gamformula.families import FAMILIES, check_derivatives


def assert_predicts_and_saves(fit, data, path):
    assert fit.converged
    close(fit.predict(data), fit.fitted, 1e-7)
    fit.save(path)
    again = gf.load(path)
    assert str(again.summary()) == str(fit.summary())
    close(
        again.predict(data.head(9), interval="confidence"),
        fit.predict(data.head(9), interval="confidence"),
        1e-9,
    )
    for term in fit.summary().smooths.index:
        close(again.effect(term)[["estimate", "se"]], fit.effect(term)[["estimate", "se"]], 1e-7, 1e-10)


@pytest.mark.parametrize("code", BASES)
def test_every_basis(code, tmp_path):
    data = simulated().head(200)
    fit = of_basis(code, data)
    assert_predicts_and_saves(fit, data, tmp_path / "model")
    shuffled = of_basis(code, data.sample(frac=1, random_state=0))
    close(shuffled.fitted.sort_index(), fit.fitted, 0, 1e-4)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family(name, tmp_path):
    fit, data = of_family(name), simulated()
    assert_predicts_and_saves(fit, data, tmp_path / "model")
    assert fit.summary().smooths["p_value"].iloc[0] < 1e-3
    assert fit.check().basis["edf"].iloc[0] == fit.summary().smooths["edf"].iloc[0]


@pytest.mark.parametrize("name", [name for name, kind in FAMILIES.items() if kind.row_sum])
def test_every_family_has_the_right_derivatives(name):
    response = of_family(name)._training.response
    y = response.y
    if name in ("mvn", "gfam", "cpois"):  # these have several columns
        y = np.column_stack([y, response.extra]) if name == "gfam" else response.extra
    assert max(check_derivatives(unfitted(name), y).values()) < 1e-4
