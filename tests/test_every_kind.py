"""What must hold for every basis and every family in the tables. A new entry is picked up by itself."""

import numpy as np
import pytest
from support import close, quietly, simulated

import gamformula as gf
from gamformula.bases import BASES
from gamformula.families import FAMILIES

# How to use those that need more than a numeric covariate, or a positive response and one formula.
SQUARE = np.array([[-0.1, -0.1], [1.1, -0.1], [1.1, 1.1], [-0.1, 1.1]])
SMOOTHS = {
    "re": ("site", {}),
    "so": ("x, z", {"boundary": SQUARE}),
    "sos": ("I(160 * x - 80), I(360 * z), k=15", {}),
    "mrf": ("g", {"neighbours": {"g": {"a": ["b"], "b": ["a", "c"], "c": ["b"]}}}),
}
RESPONSES = {
    **dict.fromkeys(("poisson", "quasipoisson", "nb", "tw", "ziP", "ziplss"), "count"),
    **dict.fromkeys(("binomial", "quasibinomial"), "yes"),
    "ocat": "pmin(count, 2)",
    "multinom": "I((y > quantile(y, 0.33)) + (y > quantile(y, 0.67)))",
    "betar": "plogis(y)",
    "cox.ph": "Surv(exp(y), z < 0.8)",
}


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
    (variables, arguments), data = SMOOTHS.get(code, ("x", {})), simulated().head(200)
    fit = gf.gam(f'y ~ h + s({variables}, bs="{code}", by=h)', data, **arguments)
    assert_predicts_and_saves(fit, data, tmp_path / "model")
    shuffled = gf.gam(fit.formula, data.sample(frac=1, random_state=0), **arguments)
    close(shuffled.fitted.sort_index(), fit.fitted, 0, 1e-4)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family(name, tmp_path):
    family, data = FAMILIES[name](), simulated()
    formulas = [
        f"{RESPONSES.get(name, 'size')} ~ s(x, k=6)",
        *["~ 1"] * (0 if family.categorical else family.predictors - 1),
    ]
    fit = quietly(gf.gam, formulas, data, family)
    assert_predicts_and_saves(fit, data, tmp_path / "model")
    assert fit.summary().smooths["p_value"].iloc[0] < 1e-3
    assert fit.check().basis["edf"].iloc[0] == fit.summary().smooths["edf"].iloc[0]
