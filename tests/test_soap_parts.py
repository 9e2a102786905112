"""The two parts of a soap film, and known boundary values."""

import numpy as np
import pandas as pd
import pytest
from support import answers, assert_same_fit, close, quietly, simulated

import gamformula as gf

SHORE = pd.DataFrame({"x": [-0.1, 0.25, 0.75, 1.1, 1.1, 0.75, 0.25, -0.1], "z": np.repeat([-0.1, 1.1], 4)})
ISLAND = pd.DataFrame({"x": [0.4, 0.6, 0.6, 0.4], "z": [0.4, 0.4, 0.6, 0.6]})
KNOWN = SHORE.assign(f=[0, 1, -1, 0, 0.5, -0.5, 1.5, 0.5])
KNOTS = {"x": np.tile([0.1, 0.3, 0.7, 0.9], 4), "z": np.repeat([0.1, 0.3, 0.7, 0.9], 4)}
TENSOR = 'te(x, z, u, bs=c("{}", "cr"), k=c(12, 3), d=c(2, 1), xt=list(X, NULL))'
CASES = {
    "film": ('y ~ s(x, z, bs="sf", k=12, xt=X)', [SHORE]),
    "interior": ('y ~ s(x, z, bs="sw", xt=X)', [SHORE]),
    "both": ('y ~ s(x, z, bs="sf", k=12, xt=X) + s(x, z, bs="sw", xt=X)', [SHORE]),
    "tensors": (f"y ~ {TENSOR.format('sf')} + {TENSOR.format('sw')}", [SHORE]),
    "known": ('y ~ s(x, z, bs="so", xt=X) - 1', [KNOWN]),
    "counts": ('count ~ g + s(x, z, bs="so", xt=X)', [KNOWN]),
    "by": ('y ~ s(x, z, bs="so", by=w, xt=X)', [KNOWN]),
    "island": ('y ~ s(x, z, bs="so", k=5, xt=X)', [KNOWN, ISLAND]),
}


def table():
    data = simulated()
    return data[np.maximum(abs(data.x - 0.5), abs(data.z - 0.5)) > 0.12]


def fitted(formula, polygons, data=None, family=None):
    family = family or ("poisson" if formula.startswith("count") else "gaussian")
    env = {"X": {"bnd": polygons, "nmax": 40}}
    return gf.gam(formula, table() if data is None else data, family, env=env, knots=KNOTS)


@pytest.mark.parametrize("name", CASES)
def test_fits_are_equivalent_to_mgcvs(name):
    fit, theirs = quietly(fitted, *CASES[name]), answers("soap_parts")[name]
    link = fit.predict(type="link", se=True).iloc[::10]
    assert len(fit.coef) == theirs["size"]
    close((link["fit"] - theirs["link"]) / theirs["se"], 0, atol=0.15)
    close(link["se"], theirs["se"], 0.05)
    close(fit.edf, theirs["edf"], 0.01)


def test_the_two_parts_make_the_whole():
    assert_same_fit(fitted(*CASES["both"]), fitted('y ~ s(x, z, bs="so", k=12, xt=X)', [SHORE]), 1e-3)


def test_zero_on_the_boundary_is_the_interior_part():
    assert_same_fit(fitted('y ~ s(x, z, bs="so", xt=X)', [SHORE.assign(f=0)]), fitted(*CASES["interior"]))


@pytest.mark.parametrize("polygon", [KNOWN, KNOWN.iloc[::-1], KNOWN.iloc[[3, 4, 5, 6, 7, 0, 1, 2, 3]]])
def test_the_fit_has_the_known_values_with_certainty(polygon):
    fit = fitted(CASES["known"][0], [polygon])
    halfway = KNOWN.rolling(2).mean().dropna()
    for points in (KNOWN, halfway):
        found = quietly(fit.predict, points, se=True)
        close(found["fit"], points.f, 0, 1e-7)
        close(found["se"], 0, atol=1e-7)


def test_a_plane_on_the_boundary_is_an_offset_everywhere(tmp_path):
    data = table().assign(plane=lambda rows: 1 + 2 * rows.x - rows.z)
    fit = fitted(CASES["counts"][0], [SHORE.assign(f=1 + 2 * SHORE.x - SHORE.z)], data)
    twin = fitted(CASES["counts"][0] + " + offset(plane)", [SHORE.assign(f=0)], data)
    assert_same_fit(fit, twin)
    new = data.head(5)
    close(fit.predict(new), twin.predict(new), 1e-5)
    close(fit.sample(new, seed=0), twin.sample(new, seed=0), 1e-4)
    close(fit.means("g")["estimate"], twin.means("g")["estimate"], 1e-5)
    own = twin.predict(new, type="terms")["s(x,z)"] + new.plane
    close(fit.predict(new, type="terms")["s(x,z)"], own, 1e-5)
    close(fit.effect("s(x,z)", at=new[["x", "z"]])["estimate"], own, 1e-5)
    close(
        fit.predict(new[["g"]], exclude="s(x,z)"), twin.predict(new.assign(plane=0), exclude="s(x,z)"), 1e-5
    )
    typical = [np.exp(fit.predict(data.assign(g=level), type="link").mean()) for level in "abc"]
    close(fit.effect("g", scale="response")["estimate"], typical, 1e-5)
    assert fit.predict(new.assign(x=5.0)).isna().all()

    fit.save(tmp_path / "model")
    close(gf.load(tmp_path / "model").predict(new), fit.predict(new))
    parts = pytest.importorskip("dask.dataframe").from_pandas(data, 3)
    parted = fitted(CASES["counts"][0], [SHORE.assign(f=1 + 2 * SHORE.x - SHORE.z)], parts)
    close(parted.predict(new), fit.predict(new), 1e-5)


def test_each_level_has_the_known_values():
    fit = fitted('y ~ g + s(x, z, bs="so", by=g, xt=X)', [KNOWN])
    terms = quietly(fit.predict, KNOWN.assign(g="b"), type="terms")
    close(terms[["s(x,z):ga", "s(x,z):gb"]], np.outer(KNOWN.f, [0, 1]), 0, 1e-7)


@pytest.mark.parametrize(
    ("formula", "polygon", "family", "message"),
    [
        (CASES["film"][0], KNOWN, None, "estimates the boundary's values"),
        (CASES["interior"][0], KNOWN, None, "other than zero"),
        (f"y ~ {TENSOR.format('so')}", KNOWN, None, "other than zero"),
        (CASES["known"][0], KNOWN.assign(f=KNOWN.f.where(KNOWN.x < 1)), None, "row 3 is missing"),
        ('Surv(size, z < 0.8) ~ s(x, z, bs="so", xt=X)', KNOWN, "cox.ph", "cox.ph family"),
        ('y ~ s(x, z, bs="so", xt=X)', KNOWN, "quantile(0.5)", "quantile family"),
    ],
)
def test_refusals(formula, polygon, family, message):
    with pytest.raises((gf.DataError, gf.FormulaError), match=message):
        fitted(formula, [polygon], family=family)
