"""The models of saved/2/survey and saved/2/corners, which running this file wrote once and for all."""

from pathlib import Path

import numpy as np
from every_kind import SQUARE, of_kind, timed
from stored_models import MODELS, gam, store, table
from support import simulated

import gamformula as gf
from gamformula.bases import BASES
from gamformula.families import FAMILIES

SAVED = Path(__file__).parent / "saved" / "2"
CURVE = "y ~ s(x, k=6) + g"
FEATURES = {
    "tensors": gam("y ~ te(x, z, k=3) + ti(x, w, k=3) + t2(z, w, k=3)"),
    "deviations": gam('y ~ s(x, k=5) + s(x, g, bs="sz", k=4) + s(z, h, bs="fs", k=4)'),
    "shape": gam('y ~ s(x, k=6, shape="concave") + s(z, by=ordered(g), k=4, pc=0.5)'),
    "summed": gam("y ~ s(cbind(x, z), by=cbind(w, 1), k=5)"),
    "held": gam("y ~ s(x, df=4) + lo(z, span=0.7)"),
    "automatic": gam('y ~ s(x, k="auto")', select=True),
    **{name: gam(f"y ~ x + C(g, contr.{name})") for name in ("sum", "helmert", "sdif", "poly", "SAS")},
    "own-contrast": gam("y ~ x + C(g, matrix(c(1, 0, -1), 3))"),
    "so": gam('y ~ s(x, z, bs="so", xt=list(n.knots=6, nmax=20))', boundary=SQUARE),
    "penalised": gam("y ~ s(x, k=6) + g", paraPen={"g": [np.eye(2)]}, min_sp=[0, 0.1]),
    "shared": gam(["y ~ s(x, k=5)", "~ 1", "1 + 2 ~ s(z, k=4) - 1"], "gaulss"),
    "wide-factor": gam("y ~ x + factor(round(300 * z))"),
    "crossed": gam("y ~ x + (1 | site) + (1 | g)", method="ML"),
    "heteroscedastic": gam(CURVE, vcov="HC3"),
    "serial": gam(CURVE, vcov="HAC"),
    "survey": gam("yes ~ s(x, k=6) + g", "binomial", vcov="~site", sampling_weights="w"),
    "neighbourhoods": gam(CURVE, method="NCV", nei=2),
    "ubre": gam("count ~ s(x, k=6) + offset(log(w))", "poisson", method="GCV"),
    "rho": gam(CURVE, rho="estimate"),
    "working-correlation": gam("count ~ s(x, k=6)", "quasipoisson", correlation="corAR1(form = ~ day | h)"),
    "corGaus": gam("y ~ x", correlation="corGaus(form = ~ x + z | site, nugget = TRUE)"),
    **{f"link-{link}": gam("yes ~ x", "binomial", link=link) for link in ("cauchit", "cloglog", "probit")},
    "lasso": lambda data: gf.lasso("y ~ x * g + z", data),
    "ridge": lambda data: gf.ridge("y ~ x * g + z", data, lam=0.1, objective="glmnet"),
    "loess": lambda data: gf.loess("y ~ x + z", data.head(80)),
    "lowess": lambda data: gf.lowess("y ~ x", data.head(80)),
    "spline": lambda data: gf.smooth_spline("y ~ x", data.head(80)),
}

if __name__ == "__main__":
    data = timed(simulated())
    kinds = {name: of_kind(name) for name in (*BASES, *FAMILIES) if not (SAVED / name).exists()}
    store(SAVED / "survey", kinds | {name: fit_to(data) for name, fit_to in FEATURES.items()}, data.head(12))
    store(SAVED / "corners", {name: fit_to(table()) for name, fit_to in MODELS.items()}, table().head(4))
