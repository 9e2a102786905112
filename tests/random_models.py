"""Seeded random models on untidy data: every family, smooth and option, in combination.

Each covariate is an increasing function of a hidden uniform variable, and the signal is smooth in that
variable. So on a skewed covariate the curve is steep where the rows are, and flat along the tail.
"""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from random_structure import with_structure
from scipy import special, stats
from scipy.signal import lfilter

import gamformula as gf

SMALL, LARGE = (15, 5000), (56_000, 90_000)  # rows; a pilot fit starts at 60,000

MARGINS = {
    "uniform": lambda u: u,
    "normal": special.ndtri,
    "exponential": lambda u: -np.log1p(-u),
    "skewed": lambda u: np.exp(1.2 * special.ndtri(u)),
    "very skewed": lambda u: np.exp(2 * special.ndtri(u)),
    "heavy tails": stats.t(2.5).ppf,
    "ties": lambda u: np.floor(30 * u**2),
    "mostly zero": lambda u: -np.log1p(-np.maximum(u - 0.6, 0) / 0.4),
    "gap": lambda u: u + 3 * (u > 0.6),
    "far from zero": lambda u: 1e6 + 100 * u,
}
SHAPES = [
    lambda u: 0 * u,
    lambda u: 2 * u - 1,
    lambda u: np.sin(2 * np.pi * u),
    lambda u: 4 * (u - 0.5) ** 2 + u - 0.8,
    lambda u: 2 * np.exp(-60 * (u - 0.3) ** 2) - 0.5,
    lambda u: u - 0.5 + 0.3 * np.sin(7 * np.pi * u),
]
CURVES = [
    *(f's({{x}}, bs="{bs}", k={{k}})' for bs in ("tp", "tp", "tp", "tp", "cr", "cr", "ts", "cs", "ps", "bs")),
    "s({x})",
    's({x}, bs="gp", k={k})',
    's({x}, bs="ds", k={k})',
    's({x}, bs="ad", k=15, m=3)',
    "s({x}, k=5, fx=TRUE)",
    's({x}, bs="cr", k={k}, sp=0.5)',
    's({x}, k={k}, shape="increasing")',
    "poly({x}, 2)",
    "ns({x}, df=3)",
]
FURTHER = [
    "g",
    "z",
    "g * z",
    "rare",
    "g * rare",
    "cc(hour)",
    's(hour, bs="cp", k=6)',
    "te(x0, z, k=4)",
    "te(z, v, k=4)",
    "t2(z, v, k=4)",
    "ti(x0, z, k=4) + s(z, k=6)",
    "g + te(x0, z, by=g, k=3) + t2(x0, z, k=4)",
    'te(z, hour, bs=c("cr", "cc"), k=c(4, 5))',
    "s(u, v, k=12)",
    "te(u, v, k=8)",
    'g + s(z, by=g, k=5, bs="cr")',
    "g + s(z, by=g, k=5, id=1)",
    "rare + s(u, by=rare, k=4)",
    "g + s(z, k=6) + s(z, by=ordered(g), k=5)",
    "s(z, by=v, k=5)",
    "s(u, k=6, pc=0.5)",
    's(site, bs="re")',
    's(site, bs="re") + s(site, u, bs="re")',
    's(unit, bs="re")',
    's(z, g, bs="fs", k=5)',
    's(z, k=6) + s(g, z, bs="sz", k=5)',
    's(I(160 * u - 80), I(360 * v), bs="sos", k=12)',
    's(zone, bs="mrf")',
    's(u, v, bs="so")',
    "s(grid, by=curve, k=5)",
]
GROUPED = [
    "(1 | site)",
    "(u | site)",
    "(x0 | site)",
    "(u || unit)",
    "(u + v | site)",
    "(0 + g | site)",
    "(1 | site/unit)",
    "(1 | site) + (1 | unit)",
    "(u | unit) + (1 | site) + (1 | zone)",
    "(z | site/g)",
    's(site, bs="re") + s(unit, bs="re") + s(unit, u, bs="re")',
    's(z, site, bs="fs", k=4) + (1 | unit)',
    "site + z",
    "site + (1 | unit)",
    's(cell, bs="mrf")',
    's(cell, bs="mrf") + (1 | site)',
]
HELD = ["s(x0, 4)", "s(x0, df=2.5)", "lo(x0, span=0.7)", "lo(x0, degree=2, span=0.9)"]
RARER_TERMS = {
    "s(u, v, k=12)": ["lo(u, v, span=0.8)"],
    's(z, by=g, k=5, bs="cr")': ["s(z, 2, by=g)", "lo(u, by=g, span=1)"],
    'shape="increasing"': ['bs="mpi"', 'bs="mdcx"'],
    's(u, v, bs="so")': [
        's(u, v, bs="sf", k=8) + s(u, v, bs="sw")',
        'te(u, v, z, bs=c("sw", "cr"), d=c(2, 1), k=c(5, 3))',
    ],
    's(zone, bs="mrf")': ['s(zone, bs="mrf") + s(zone, bs="re", xt=list(S=list(P)))'],
    "cc(hour)": ['s(zone, bs="re", xt=list(S=list(P)))', 's(zone, bs="re", xt=list(S=list(P, Q)))'],
    's(unit, bs="re")': ['s(cbind(site, zone), by=cbind(u, -v), bs="re")'],
}
ZONES = [f"r{i}" for i in range(8)]  # two have no data
PRECISIONS = {
    "P": pd.DataFrame(np.linalg.inv(0.6 ** abs(np.subtract.outer(range(8), range(8)))), ZONES, ZONES),
    "Q": pd.DataFrame(np.diag([1.0, 0] * 4), ZONES, ZONES),
}
CORRELATIONS = [
    "corAR1(form = ~ day | unit)",
    "corAR1(form = ~ day)",
    "corCAR1(form = ~ u | site)",
    "corARMA(form = ~ day, p = 1, q = 1)",
    "corCompSymm(form = ~ 1 | unit)",
    "corExp(form = ~ u + v | unit, nugget = TRUE)",
    "corGaus(form = ~ u + v | unit, nugget = TRUE)",
]
CONTRASTS = ["sum", "helmert", "SAS", "contr.sdif", "base=2", "sum, 1"]
LINKS = {
    "gaussian": ["identity", "identity", "log"],
    "binomial": ["logit", "logit", "probit", "cloglog", "cauchit"],
    "poisson": ["log", "log", "log", "log", "sqrt", "identity"],
    "Gamma": ["log", "log", "inverse", "identity"],
    "inverse.gaussian": ["log", "log", "1/mu^2"],
    "quasibinomial": ["logit"],
    "quasipoisson": ["log"],
}
EXTENDED = ["nb", "tw", "betar", "scat", "ocat", "ziP", "cnorm", "cox.ph", "quantile"]
FORMULAS = {"gaulss": 2, "gammals": 2, "ziplss": 2, "gevlss": 3, "shash": 4, "multinom": 1}
FAMILIES = [*["gaussian", "binomial", "poisson"] * 5, *LINKS, *LINKS, *EXTENDED, *FORMULAS]
LINKS |= {
    "negbin(2)": ["log", "log", "sqrt"],
    "Tweedie(1.4)": ["log", "log", "power(0.1)"],
    "quasi(variance=constant)": ["identity", "log"],
    "quasi(variance=mu)": ["log", "log", "power(1/3)", "inverse"],
    "quasi(variance=mu^2)": ["log", "log", "sqrt"],
    "quasi(variance=mu^3)": ["log", "1/mu^2"],
    "quasi(variance=mu(1-mu))": ["logit", "cloglog"],
}
FORMULAS |= {"gumbls": 2, "twlss": 3, "mvn": 2}
RARER = [name for name in (*LINKS, "clog", "cpois", "bcg", "gfam", *FORMULAS) if name not in FAMILIES]
RESPONSES = {
    **dict.fromkeys(("cnorm", "clog", "bcg"), "cbind(y, ifelse(event, y, Inf))"),
    "cpois": "cbind(ifelse(event, y, pmin(y, 2.5)), ifelse(event | y < 3, y, Inf))",
    "gfam": "cbind(y, kind)",
    "cox.ph": "Surv(y, event)",
}
CALLS = {"gfam": "gfam(list(gaussian, nb, binomial))"}
# The family whose responses suit a quasi-likelihood.
LIKE = {
    "constant": "gaussian",
    "mu": "poisson",
    "mu^2": "Gamma",
    "mu^3": "inverse.gaussian",
    "mu(1-mu)": "binomial",
}
SQUARE = np.array([[-0.1, -0.1], [1.1, -0.1], [1.1, 1.1], [-0.1, 1.1]])
RING = {"zone": {f"r{i}": [f"r{(i - 1) % 6}", f"r{(i + 1) % 6}"] for i in range(6)}}
# Two strips, of twenty cells and of ten.
STRIPS = {"cell": {i: [j for j in (i - 1, i + 1) if 0 <= j < 30 and (i < 20) == (j < 20)] for i in range(30)}}


@dataclass(frozen=True)
class Case:
    """The arguments of a call of `gam`."""

    formulas: list[str]
    data: pd.DataFrame
    family: str
    options: dict = field(default_factory=dict)

    def __str__(self):
        options = {name: value for name, value in self.options.items() if np.isscalar(value)}
        return f"{self.family} {options} n={len(self.data)} {', '.join(self.formulas)}"

    @property
    def has_matrices(self):
        return "curve" in self.formulas[0]

    @property
    def depends_on_order(self):
        return "rho" in self.options or "nei" in self.options

    @property
    def runs_on_dask(self):
        learns_from_all_rows = "poly(" in self.formulas[0] or "ns(" in self.formulas[0]
        needs_memory = self.family == "cox.ph" or self.options["method"] == "NCV" or self.depends_on_order
        needs_memory |= "correlation" in self.options
        return not (learns_from_all_rows or needs_memory or self.has_matrices)

    def table(self):
        """The data as `gam` takes it: a dict, if a covariate is a matrix."""
        if not self.has_matrices:
            return self.data
        columns = {name: values.to_numpy() for name, values in self.data.items()}
        grid = np.tile(np.linspace(0, 1, 6), (len(self.data), 1))
        curve = np.sin(7 * grid * columns["u"][:, None] + 5 * columns["v"][:, None])
        return columns | {"grid": grid, "curve": curve}

    def fit(self):
        return gf.gam(self.formulas, self.table(), self.family, **self.options)

    def shuffled(self):
        return replace(self, data=self.data.sample(frac=1, random_state=0))

    def on_dask(self):
        import dask.dataframe as dd

        return replace(self, data=dd.from_pandas(self.data, npartitions=3))


def random_case(seed, sizes=SMALL, grouped=False, families=FAMILIES, plain=False):
    """A `grouped` case has random effects, a field or a wide factor, and perhaps correlated errors.

    A `plain` one has none of the rarer terms, contrasts and penalties, so a test can rely on its seed's model.
    """
    rng = np.random.default_rng(seed)
    rows = int(np.exp(rng.uniform(*np.log(sizes))))
    family = pick(rng, families)
    data, hidden = covariates(rng, rows)
    terms = random_terms(rng, rows)
    if grouped:
        data["cell"], data["day"] = rng.integers(0, 30, rows), rng.permutation(2 * rows)[:rows]
        data["site"] = data["site"].astype(pd.CategoricalDtype(sorted(set(data["site"]))))
        terms = " + ".join([terms.split(" + ")[0], pick(rng, GROUPED)])
    options = random_options(rng, family, terms, rows)
    if grouped and family in LINKS and options["method"] in ("REML", "ML") and "rho" not in options:
        options |= {"correlation": pick(rng, CORRELATIONS)} if rng.random() < 0.3 else {}

    eta = pick(rng, [0, 0.2, 1, 1, 1, 2]) * signal(rng, terms, data, hidden)
    if "| site" in terms:
        eta += pick(rng, [0, 1]) * (data["u"] * np.sin(5 * data["site"].astype(int))).to_numpy()
    if "correlation" in options:
        eta += pick(rng, [0, 0.2]) * lfilter([1], [1, -0.8], rng.normal(size=2 * rows))[data["day"]]
    if "offset" in options:
        eta += data["o"].to_numpy()
    if family in LINKS:
        data["w"], data["y"] = exponential_response(rng, family, options["link"], eta)
    else:
        data["w"], data["y"] = 1.0, other_response(rng, family, eta, hidden["z"])

    if family == "gfam":
        data["kind"] = 1 + np.arange(rows) % 3
        counts, outcomes = other_response(rng, "nb", eta, 0), rng.random(rows) < special.expit(eta)
        data["y"] = np.choose(data["kind"] - 1, [data["y"], counts, outcomes])
    if family == "mvn":
        data["y2"] = (
            np.sin(3 * hidden["z"]) + pick(rng, [0, 1, -5]) * (data["y"] - eta) + rng.normal(size=rows)
        )

    if rng.random() < 0.15:
        data.loc[rng.random(rows) < 0.05, "x0"] = np.nan
    if rng.random() < 0.3:
        data = data.sort_values(pick(rng, ["x0", "g", "y"]), ignore_index=True)
    if not plain:
        terms, options = with_rarer_terms(np.random.default_rng([seed, 2]), terms, options, family)
        terms = with_contrasts(np.random.default_rng([seed, 1]), terms)
        terms = with_automatic_size(np.random.default_rng([seed, 4]), terms, options)
    formulas = [f"{RESPONSES.get(family, 'y')} ~ {terms}", "~ s(z, k=5)", "~ 1", "~ 1"]
    if family == "mvn":
        formulas[1] = f"y2 {formulas[1]}"
    if family == "twlss":  # its scale comes after its power
        formulas[1:3] = formulas[2], formulas[1]
    formulas = formulas[: FORMULAS.get(family, 1)]
    if not plain:
        formulas, options = with_structure(np.random.default_rng([seed, 3]), family, formulas, options)
    if family == "quantile":
        family = f"quantile({pick(rng, [0.1, 0.5, 0.9])})"
    return Case(formulas, data, CALLS.get(family, family), options)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def covariates(rng, rows):
    """Return the table, and the uniform variable behind each covariate that need not be tidy."""
    hidden = {name: rng.uniform(size=rows) for name in ("x0", "x1", "x2", "z")}
    if rng.random() < 0.2:  # high concurvity
        noisy = hidden["x0"] ** 2 + pick(rng, [0.003, 0.05]) * rng.normal(size=rows)
        hidden["x1"] = (stats.rankdata(noisy) - 0.5) / rows
    margins = [MARGINS["uniform"]] if rng.random() < 0.2 else list(MARGINS.values())
    data = pd.DataFrame({name: pick(rng, margins)(values) for name, values in hidden.items()})

    data["u"], data["v"] = rng.uniform(size=(2, rows))
    data["hour"] = rng.permutation(np.resize(np.arange(24), rows))
    data["o"] = rng.normal(0, 0.5, rows)
    data["event"] = rng.random(rows) < 0.7
    data["g"] = rng.permutation(np.resize(list("abc"), rows))
    data["zone"] = rng.permutation(np.resize(list(RING["zone"]), rows))
    few = min(pick(rng, [1, 3, 10, 60]), rows // 4)
    data["rare"] = rng.permutation(np.where(np.arange(rows) < few, "few", rng.choice(["p", "q"], rows)))
    # Groups of very unequal sizes. From 150 levels a random effect is eliminated by its structure.
    for name, most in (("site", 40), ("unit", 400)):
        levels = max(4, min(rows // 6, most))
        data[name] = (levels * rng.uniform(size=rows) ** 2).astype(int).astype(str)
    return data, hidden


def random_terms(rng, rows):
    count = rng.integers(1, 4 if rows > 40 else 3)
    sizes = [5, 10, 10, 20] if rows > 80 else [5, 7]
    terms = [pick(rng, CURVES).format(x=f"x{i}", k=pick(rng, sizes)) for i in range(count)]
    if rng.random() < 0.75:
        terms.append(pick(rng, FURTHER))
    return " + ".join(terms)


def with_rarer_terms(rng, terms, options, family):
    """Exchange some terms for others of the same variables. They have their own `rng`, so a seed keeps its data."""
    if rng.random() < 0.3:
        terms = re.sub(r'^s\(x0(, bs="\w+", k=\d+)?\)', pick(rng, HELD), terms)
    for plain, others in RARER_TERMS.items():
        if rng.random() < 0.5:
            terms = terms.replace(plain, pick(rng, others))
    if "S=" in terms:
        options = options | {"env": PRECISIONS}
    if 'bs="so"' in terms and family not in ("cox.ph", "quantile") and rng.random() < 0.5:
        options = options | {"boundary": {"u": SQUARE[:, 0], "v": SQUARE[:, 1], "f": [0, 0.1, 0.2, 0]}}
    return terms, options


def with_automatic_size(rng, terms, options):
    """Let the first basis grow, in one model in ten."""
    if rng.random() > 0.1 or "sp" in options:
        return terms
    return re.sub(r'^(s\(x0, bs="\w+", k=)\d+\)', r'\1"auto")', terms)


def with_contrasts(rng, terms):
    """Give half of the factors that are terms some other contrasts."""

    def recoded(factor):
        return f"C({factor[0]}, {pick(rng, CONTRASTS)})" if rng.random() < 0.5 else factor[0]

    return re.sub(r"(?<=[+*] )(g|rare|site)(?= [+*]|$)", recoded, terms)


def random_options(rng, family, terms, rows):
    methods = ["REML", "REML", "REML", "ML"]
    options = {"weights": "w"}
    if family in LINKS:
        options["link"] = pick(rng, LINKS[family])
        methods += ["GCV"] + ["NCV"] * (rows < 1000 and rng.random() < 0.3)
    options["method"] = pick(rng, methods)
    if rng.random() < 0.15 and "sp=" not in terms:
        options["select"] = True
    if rng.random() < 0.08:
        options["gamma"] = 1.4
    if rng.random() < 0.15 and options.get("link") in ("log", "logit"):
        options["offset"] = "o"
    if options["method"] == "NCV" and rng.random() < 0.5:
        options["nei"] = 2
    is_normal = family == "gaussian" and options["link"] == "identity"
    if is_normal and options["method"] == "REML" and rng.random() < 0.15:
        options["rho"] = pick(rng, [0.4, "estimate"])
    if '"so"' in terms:
        options["boundary"] = SQUARE
    if '"mrf"' in terms:
        options["neighbours"] = STRIPS if "cell" in terms else RING
    return options


def signal(rng, terms, data, hidden):
    """Return a linear predictor in the variables that the terms use."""
    eta = 0.3 * (data["g"] == "b").to_numpy()
    for name in ("x0", "x1", "x2", "z"):
        if f"{name}," in terms or f"{name})" in terms:
            eta = eta + pick(rng, SHAPES)(hidden[name])
    if "(u" in terms or "* u" in terms:
        eta += 0.5 * np.sin(4 * data["u"]) * np.cos(3 * data["v"])
    if "hour" in terms:
        eta += 0.4 * np.cos(data["hour"] * np.pi / 12)
    for name in ("site", "unit", "zone", "rare", "cell"):
        if name in terms:
            codes, levels = pd.factorize(data[name])
            eta += rng.normal(0, pick(rng, [0, 0.3, 1]), len(levels))[codes]
    return np.asarray(eta)


def exponential_response(rng, family, link, eta):
    """Return weights and a response, sometimes rare, sometimes free of noise."""
    if family.startswith(("negbin", "Tweedie")):
        kind = "nb" if family.startswith("negbin") else "tw"
        return np.ones(len(eta)), other_response(rng, kind, eta if link == "log" else 1 + eta / 4, 0)
    family = LIKE.get(family.removeprefix("quasi(variance=")[:-1], family)
    rows, rare = len(eta), rng.random() < 0.2
    noise = pick(rng, [0, 0.01, 0.3, 0.3, 0.3, 1, 1, 1])
    if "binomial" in family:
        trials = np.full(rows, pick(rng, [1, 1, 10]))
        return trials, rng.binomial(trials, special.expit(eta - 4 * rare)) / trials
    weights = rng.uniform(0.5, 2, rows) if rng.random() < 0.2 else np.ones(rows)
    mean = np.exp(eta if link == "log" else eta / 4)
    if "poisson" in family:
        return weights, rng.poisson(mean * np.exp(-3.5 * rare) if link == "log" else 5 * mean)
    if not eta.any():
        noise = 1
    if family == "gaussian":
        return weights, (eta if link == "identity" else 3 * mean) + noise * rng.normal(size=rows)
    if not noise:
        return weights, mean
    if family == "inverse.gaussian":
        return weights, rng.wald(mean, 2 / noise**2)
    return weights, mean * rng.gamma(2 / noise**2, noise**2 / 2, rows)


def other_response(rng, family, eta, spread):
    rows, mean = len(eta), np.exp(eta)
    shape = pick(rng, [2, 1e6])
    counts = rng.poisson(2 * mean * rng.gamma(shape, 1 / shape, rows))
    if family in ("nb", "cpois"):
        return counts
    if family in ("ziP", "ziplss"):
        return counts * (rng.random(rows) > pick(rng, [0, 0.3]))
    if family in ("tw", "twlss"):
        return rng.gamma(2 * rng.poisson(mean), 0.5)
    if family == "betar":
        return rng.beta(8 * special.expit(eta / 2), 8 * special.expit(-eta / 2))
    if family in ("ocat", "multinom"):
        return np.digitize(eta + rng.logistic(size=rows), [-0.7, 0.7])
    if family in ("gammals", "bcg", "cox.ph"):
        return rng.gamma(2, mean)
    if family in ("gevlss", "gumbls"):
        return rng.gumbel(eta)
    return eta + rng.standard_t(pick(rng, [4, 1000]), rows) * np.exp(spread / 2)
