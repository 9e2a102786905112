"""A small model for every basis and every family in the tables.

`python tests/every_kind.py NAME` stores the model of a new basis, family or kind of term in saved/2, with its answers.
"""

import sys
from pathlib import Path

import numpy as np
from stored_models import store
from support import quietly, simulated

import gamformula as gf
from gamformula.families import FAMILIES, resolve_family

# How to use those that need more than a numeric covariate, or a positive response and one formula.
SQUARE = np.array([[-0.1, -0.1], [1.1, -0.1], [1.1, 1.1], [-0.1, 1.1]])
SMOOTHS = {
    "re": ("site", {}),
    **dict.fromkeys(("so", "sf", "sw"), ("x, z", {"boundary": SQUARE})),
    "sos": ("I(160 * x - 80), I(360 * z), k=15", {}),
    "mrf": ("g", {"neighbours": {"g": {"a": ["b"], "b": ["a", "c"], "c": ["b"]}}}),
}
RESPONSES = {
    **dict.fromkeys(
        ("poisson", "quasipoisson", "nb", "negbin", "tw", "Tweedie", "twlss", "ziP", "ziplss"), "count"
    ),
    **dict.fromkeys(("binomial", "quasibinomial"), "yes"),
    "ocat": "pmin(count, 2)",
    "multinom": "I((y > quantile(y, 0.33)) + (y > quantile(y, 0.67)))",
    "betar": "plogis(y)",
    "cox.ph": "Surv(exp(y), z < 0.8)",
    "cpois": "cbind(pmin(count, 3.5), ifelse(count > 3, Inf, count))",
    "gfam": "cbind(ifelse(z < 0.5, count, y), 1 + (z > 0.5))",
    "mvn": "cbind(y, size)",
}
CALLS = {"gfam": "gfam(list(nb, gaussian))", "quasi": "quasi(log, mu^2)"}
TERMS = {"bar": "y ~ s(x, k=5) + (z | site) + (x || g:h)"}
ERRORS = {
    "corARMA": "form = ~ day | h, p = 1, q = 1",
    "corCAR1": "form = ~ day | h",
    "corCompSymm": "form = ~ 1 | site",
    "corExp": "form = ~ x + z | site, nugget = TRUE",
}


def timed(data):
    """Make each level of h a daily series."""
    days = np.datetime64("2020-01-01") + data.groupby("h").cumcount().to_numpy()
    return data.assign(day=days.astype(str))


def of_basis(code, data):
    variables, arguments = SMOOTHS.get(code, ("x", {}))
    return gf.gam(f'y ~ h + s({variables}, bs="{code}", by=h)', data, **arguments)


def unfitted(name):
    return resolve_family(CALLS[name]) if name in CALLS else FAMILIES[name]()


def of_family(name):
    family = unfitted(name)
    others = ["~ 1"] * (0 if family.categorical else family.predictors - 1)
    return quietly(gf.gam, [f"{RESPONSES.get(name, 'size')} ~ s(x, k=6)", *others], simulated(), family)


def of_kind(name):
    if name == "field":  # a chain, whose first three regions have data
        regions = ["a", "b", "c", *(f"r{at}" for at in range(1100))]
        chain = {
            own: regions[max(at - 1, 0) : at] + regions[at + 1 : at + 2] for at, own in enumerate(regions)
        }
        return gf.gam('y ~ x + s(g, bs="mrf")', simulated(), neighbours={"g": chain})
    if name == "related":
        return gf.gam('y ~ x + s(g, bs="re", xt=list(S=list(P)))', simulated(), env={"P": np.eye(3) + 1})
    if name == "members":
        return gf.gam('y ~ x + s(cbind(g, h), by=cbind(1, -z), bs="re")', simulated())
    if name == "pinned":
        boundary = {"x": SQUARE[:, 0], "z": SQUARE[:, 1], "f": [0, 1, 2, 0]}
        return gf.gam('y ~ s(x, z, bs="so", xt=list(n.knots=6, nmax=20))', simulated(), boundary=boundary)
    if name in ERRORS:
        return quietly(gf.gam, "y ~ x", timed(simulated()), correlation=f"{name}({ERRORS[name]})")
    if name == "lags":
        return quietly(
            gf.gam, "y ~ dl(log(w), lags=2, k=3, group=h, time=day) + cc(wday(day))", timed(simulated())
        )
    if name in TERMS:
        return gf.gam(TERMS[name], simulated())
    return of_family(name) if name in FAMILIES else of_basis(name, simulated())


if __name__ == "__main__":
    name = sys.argv[1]
    new = timed(simulated()).head(12 if name in (*ERRORS, "lags") else 4)
    store(Path(__file__).parent / "saved" / "2" / name, {name: of_kind(name)}, new)
