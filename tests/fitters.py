"""Every fitting function behind one signature, so that a rule about input can be tested on all of them."""

from functools import partial

import gamformula as gf

# name: (function, a formula in y and x that it accepts)
FITTERS = {
    "gam": (gf.gam, "y ~ s(x)"),
    "gam, GCV": (partial(gf.gam, method="GCV"), 'y ~ s(x, bs="cr")'),
    "lm": (gf.lm, "y ~ poly(x, 3)"),
    "glm": (gf.glm, "y ~ x"),
    "loess": (gf.loess, "y ~ x"),
    "lowess": (gf.lowess, "y ~ x"),
    "smooth_spline": (gf.smooth_spline, "y ~ x"),
    "ridge": (gf.ridge, "y ~ ns(x, 4)"),
    "lasso": (gf.lasso, "y ~ bs(x, 5)"),
    "elastic_net": (gf.elastic_net, "y ~ x"),
}


def fit_with(name, data, **arguments):
    function, formula = FITTERS[name]
    return function(formula, data, **arguments)
