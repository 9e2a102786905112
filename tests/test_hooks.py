"""What a family needs around the engine is inherited by its subclasses."""

import numpy as np
import pytest
from support import close

import gamformula as gf
from gamformula.families import CoxPH, Gaussian, Quantile, Tweedie


@pytest.mark.parametrize(
    ("parent", "parameters", "formula", "arguments"),
    [
        (CoxPH, (), "Surv(exp(y), z < 0.8) ~ s(x) + strata(g)", {}),
        (Gaussian, (), "y ~ s(x)", {}),
        (Quantile, (0.8,), "y ~ s(x)", {}),
        (Tweedie, (), "I(exp(y) * (z < 0.8)) ~ s(x)", {"sp": [2.0]}),
    ],
)
def test_a_subclass_is_fitted_as_its_parent_is(parent, parameters, formula, arguments, data):
    child = type("Own", (parent,), {})
    ours, theirs = (gf.gam(formula, data, kind(*parameters), **arguments) for kind in (parent, child))
    assert type(theirs.family) is child
    assert np.array_equal(theirs.coef, ours.coef)
    close([theirs.loglik, *theirs.sp], [ours.loglik, *ours.sp], 1e-12)
    assert str(theirs.summary()) == str(ours.summary())
