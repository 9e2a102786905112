"""Gaussian process, Duchon, spherical, Markov and adaptive smooths. R's answers come from spatial.R."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, sparse
from support import answers, assert_same_fit, close, quietly, simulated

import gamformula as gf
from gamformula.bases import BASES, Covariates, Options

CASES = answers("spatial")
CELLS = {1 + column + 5 * row: (column, row) for row in range(4) for column in range(5)}
ROOK = {
    region: [other for other, (c, d) in CELLS.items() if abs(a - c) + abs(b - d) == 1]
    for region, (a, b) in CELLS.items()
}
NB = {str(region): others for region, others in ROOK.items()}
FIELD = 'y ~ s(region, bs="mrf")'
KERNELS = ['s(x, bs="gp")', 's(x, z, bs="gp", m=-1)', 's(x, bs="ds")', 's(x, z, bs="ds", m=c(2, 0.5))']
ADAPTIVE = 's(x, bs="ad", k=15, m=3)'
TERMS = [
    *KERNELS,
    ADAPTIVE,
    's(x, z, bs="ad", k=5, m=1)',
    's(lat, lon, bs="sos", k=15)',
    's(region, bs="mrf", xt=list(nb=nb))',
    's(region, bs="mrf", k=6, xt=list(nb=nb))',
]


@pytest.fixture
def data():
    d = simulated()
    return d.assign(
        lat=170 * d.x - 85,
        lon=360 * d.z - 180,
        region=(5 * d.x).astype(int) + 5 * (4 * d.z).astype(int) + 1,
        peak=d.y + 4 * np.exp(-400 * (d.x - 0.6) ** 2),
    )


def named(*prefixes):
    return [name for name in CASES if name.split()[0] in prefixes]


def laplacian(lists):
    links = pd.DataFrame({a: {b: float(b in lists[a]) for b in lists} for a in lists})
    return np.diag(links.sum()) - links


@pytest.mark.parametrize("name", named("gp", "ds", "sos", "mrf", "ad", "empty"))
def test_fit_agrees_with_mgcv(name, data):
    case, new = CASES[name], data[:12].copy()
    new.loc[:1, "x"] = [-0.05, 1.05]
    rows = data[~data.region.astype(str).isin(case.get("without", []))]
    fit = quietly(gf.gam, data=rows, env={"nb": NB}, **case["arguments"])
    ours, se = quietly(fit.predict, new, type="link", se=True), np.array(case["se"])
    assert fit.converged
    assert len(fit.coef) == case["coefficients"]
    close((ours["fit"] - np.array(case["link"])) / se, 0, atol=0.01)
    close(ours["se"], se, 0.005)
    close(fit.edf, case["edf"], 0.002)


@pytest.mark.parametrize("name", named("penalty"))
def test_adaptive_penalties_are_those_of_mgcv(name, data):
    case = CASES[name]
    given = case["options"]
    knots = np.array([[0.0], [1.0]]) if given["bs"] == "cc" else None
    options = Options(given["k"], tuple(map(float, given["m"])), knots, xt={"bs": given["bs"]})
    basis = BASES["ad"].learn(Covariates.of(data[case["covariates"]].to_numpy()), options)
    at = np.arange(1.0, basis.size + 1)
    close([[b @ S @ b for b in (np.sin(at**2), np.cos(at**3))] for S in basis.penalties], case["forms"])


@pytest.mark.parametrize("term", TERMS)
@pytest.mark.filterwarnings("ignore:the basis is too small")
def test_saving_row_order_and_dask_change_nothing(term, data, tmp_path):
    formula, env = f"peak ~ {term}", {"nb": NB}
    fit = gf.gam(formula, data, env=env)
    expected = fit.predict(data, se=True)
    fit.save(tmp_path / "model")
    loaded = gf.load(tmp_path / "model")
    close(loaded.predict(data, se=True), expected, 1e-12)
    assert str(loaded.summary()) == str(fit.summary())
    close(gf.gam(formula, data[::-1], env=env).predict(data, se=True), expected, 0, 1e-5)
    with dask.config.set(scheduler="synchronous"):
        remote = gf.gam(formula, dd.from_pandas(data, npartitions=2), env=env)
    close(remote.predict(data, se=True), expected, 0, 1e-4)


@pytest.mark.parametrize("term", [*KERNELS, ADAPTIVE])
@pytest.mark.filterwarnings("ignore:the basis is too small")
def test_shifts_and_scales_change_nothing(term, data):
    data = data.assign(x=(data.x * 2**16).round() / 2**16, z=(data.z * 2**16).round() / 2**16)
    fit = gf.gam(f"peak ~ {term}", data)
    for shift, scale in [(1e9, 1), (0, 1e12), (0, 1e-12), (0, 200), (0, 0.01)]:
        moved = data.assign(x=data.x * scale + shift, z=data.z * scale - shift)
        assert_same_fit(gf.gam(f"peak ~ {term}", moved), fit)


@pytest.mark.parametrize("m", [(1, 0.4), (2, 0.5), (2, 0.5, 1.5), (2, 0.2, 2), (-3,), (4, 0.3), (5, 0.2)])
@pytest.mark.parametrize("order", [1, 2])
def test_derivatives_of_every_correlation_function(m, order, data):
    basis = BASES["gp"].learn(Covariates.of(data[["x"]].to_numpy()[:40]), Options(m=m))
    at = np.linspace(-0.213, 1.2, 30)[:, None]
    difference = (basis.functions(at + 1e-6, order - 1) - basis.functions(at - 1e-6, order - 1)) / 2e-6
    close(basis.functions(at, order), difference, 1e-4, 1e-5 * np.abs(difference).max())


def test_functions_with_no_variance_are_left_out(data):
    fit = gf.gam('y ~ s(x, bs="gp", k=60, m=c(2, 0.3, 2))', data)
    assert len(fit.coef) < 30
    assert_same_fit(fit, gf.gam('y ~ s(x, bs="gp", k=16, m=c(2, 0.3, 2))', data))


@pytest.mark.parametrize("m", [1, 2, 3, 4])
def test_pseudo_spline_kernel_is_its_integral(m, data):
    basis = BASES["sos"].learn(Covariates.of(data[["lat", "lon"]].to_numpy()[:30]), Options(10, (float(m),)))
    for z in (-1, -0.2, 0.7, 0.999):
        integral = integrate.quad(lambda h, z=z: (1 - h) ** m / np.sqrt(1 - 2 * h * z + h**2), 0, 1)[0]
        expected = (integral - 1 / (m + 1)) / (2 * np.pi * np.prod(range(1, m + 1)))
        close(basis.radial(np.array([2.0 - 2 * z])), expected)


def test_longitude_wraps_and_has_no_origin(data):
    formula = 'y ~ s(lat, lon, bs="sos", k=20)'
    fit = gf.gam(formula, data)
    assert_same_fit(gf.gam(formula, data.assign(lon=data.lon + 77 + 360 * (data.index % 3))), fit)
    close(fit.predict(data.assign(lon=data.lon - 720)), fit.fitted, 0, 1e-9)
    pole = fit.predict(pd.DataFrame({"lat": 90.0, "lon": [0, 50, -120]}))
    close(pole, pole[0], 0, 1e-9)
    with pytest.raises(gf.DataError, match="from -90 to 90, but the data reaches 95"):
        quietly(fit.predict, pd.DataFrame({"lat": [95.0], "lon": [0]}))


def test_every_way_to_give_neighbours_is_the_same_model(data):
    fit = gf.gam(FIELD, data, neighbours={"region": ROOK})
    backwards = list(NB)[::-1]
    corners = np.array([[0, 0], [0.5, 0], [1, 0], [1, 0.5], [1, 1], [0.5, 1], [0, 1], [0, 0.5]])
    for xt in [
        {"nb": ROOK},
        {"nb": {region: [str(other) for other in NB[region]] for region in backwards}},
        {"nb": {region: [21 - other for other in NB[region]] for region in backwards}},
        {"penalty": laplacian(ROOK).iloc[::-1]},
        {"penalty": laplacian(ROOK).to_numpy()},
        {"penalty": sparse.csr_matrix(laplacian(ROOK))},
        {"polys": {region: corners[1::2] + cell for region, cell in CELLS.items()}},
    ]:
        assert_same_fit(gf.gam('y ~ s(region, bs="mrf", xt=xt)', data, env={"xt": xt}), fit)
    as_text = data.assign(region=data.region.astype(float).astype(str))
    assert_same_fit(gf.gam(FIELD, as_text, neighbours={"region": NB}), fit)
    assert_same_fit(gf.gam('y ~ s(factor(region), bs="mrf")', data, neighbours={"region": ROOK}), fit)


def test_a_region_outside_the_graph_is_refused_in_prediction(data):
    fit = gf.gam(FIELD, data, neighbours={"region": ROOK})
    with pytest.raises(gf.DataError, match="'99' is not one of"):
        fit.predict(pd.DataFrame({"region": [99]}))


@pytest.mark.parametrize("k", ["NA", "8"])
def test_an_island_gets_its_own_mean(k, data):
    data.loc[:9, "region"] = 21
    lists = ROOK | {21: [], 22: [23], 23: [22]}  # the last two have no path to any data
    fit = gf.gam(f'y ~ s(region, bs="mrf", k={k})', data, neighbours={"region": lists})
    close(fit.fitted[:10], data.y[:10].mean())
    assert len(fit.coef) == (21 if k == "NA" else 8)


@pytest.mark.parametrize(
    ("term", "arguments", "error", "message"),
    [
        ('s(x, bs="gp", m=6)', {}, gf.FormulaError, "must be 1 .spherical"),
        ('s(x, bs="gp", m=c(2, 1, 3))', {}, gf.FormulaError, "at most 2"),
        ('s(x, bs="gp", m=c(3, 1, 2))', {}, gf.FormulaError, "belongs to the power exponential"),
        ('s(x, bs="gp", m=c(3, 1e9))', {}, gf.FormulaError, "covariates' units"),
        ('s(x, z, bs="ds", m=c(1, 0))', {}, gf.FormulaError, "must be one of 0.5, not 0"),
        ('s(x, I(2 * x), bs="ds")', {}, gf.DataError, "one line"),
        ('s(lon, lat, bs="sos")', {}, gf.DataError, "latitude first"),
        ('s(lat, bs="sos")', {}, gf.FormulaError, "two covariates"),
        ('s(lat, lon, bs="sos", m=5)', {}, gf.FormulaError, "from -2 to 4"),
        ('te(x, z, bs="ad")', {}, gf.FormulaError, "margin"),
        ('s(x, bs="ad", k=c(8, 9))', {}, gf.FormulaError, "one for each covariate"),
        ('s(x, bs="ad", id=1) + s(z, bs="ad", id=1, xt=list(bs="cr"))', {}, gf.FormulaError, "share an id"),
        ('s(x, bs="ad", k=8, m=6)', {}, gf.FormulaError, "at most 5"),
        ('s(x, bs="ad", xt=list(bs="tp"))', {}, gf.FormulaError, "must be one of 'ps'"),
        ('s(hour, x, bs="ad", xt=list(bs="cc"))', {}, gf.FormulaError, "ends of each cycle"),
        ('s(region, bs="mrf")', {}, gf.FormulaError, "neighbours={'region'"),
        ("s(x)", {"neighbours": {"region": ROOK}}, gf.FormulaError, "not used"),
        ('s(region, bs="mrf")', {"neighbours": {"regoin": ROOK}}, gf.FormulaError, "Did you mean 'region'"),
        ('s(region, bs="mrf", k=21)', {"neighbours": {"region": ROOK}}, gf.DataError, "20 regions"),
        ('s(x, bs="mrf")', {"neighbours": {"x": ROOK}}, gf.FormulaError, "one factor"),
        (
            's(region, bs="mrf", xt=list(nb=nb))',
            {"neighbours": {"region": ROOK}, "env": {"nb": NB}},
            gf.FormulaError,
            "its own xt",
        ),
    ],
)
def test_bad_settings_are_refused(term, arguments, error, message, data):
    with pytest.raises(error, match=message):
        gf.gam(f"y ~ {term}", data, **arguments)


@pytest.mark.parametrize("k", ["NA", "6"])
@pytest.mark.parametrize(
    ("xt", "message"),
    [
        ({"nb": ROOK | {1: [2]}}, "'6' has the neighbour '1', but '1' does not have '6'"),
        ({"nb": ROOK | {1: [2, 6, 99]}}, "'99', which has no list"),
        ({"nb": ROOK | {1: [1, 2, 6]}}, "'1' is listed as its own neighbour"),
        ({"nb": ROOK | {"1": [2, 6]}}, "'1' is listed twice"),
        ({"nb": NB | {"1": [2, 21]}}, "positions from 1 to 20"),
        ({"nb": {1: [2], 2: [1]}}, "do not list: '3'"),
        ({"nb": {region: [] for region in ROOK}}, "no region in the data has a neighbour"),
        ({"penalty": np.eye(3)}, "3 rows, but the data has 20 levels"),
        ({"penalty": np.triu(np.ones((20, 20)))}, "symmetric"),
        ({"penalty": laplacian(ROOK) - 0.1 * np.eye(20)}, "semi-definite"),
        ({"polys": {1: [1, 2, 3]}}, "outline of 1"),
    ],
)
def test_bad_neighbours_are_refused_by_name(k, xt, message, data):
    with pytest.raises(gf.DataError, match=message):
        gf.gam(f'y ~ s(region, bs="mrf", k={k}, xt=xt)', data, env={"xt": xt})


def test_an_adaptive_surface_takes_a_size_for_each_covariate(data):
    fit = gf.gam('y ~ s(x, z, bs="ad", k=c(5, 7), m=1, sp=1e12)', data)
    assert len(fit.coef) == 35
    close(fit.fitted, gf.lm("y ~ x + z", data).fitted, atol=1e-5)  # the penalty leaves planes alone
    swapped = (
        gf.gam(f'y ~ s({arguments}, bs="ad", m=1)', data)
        for arguments in ("x, z, k=c(5, 7)", "z, x, k=c(7, 5)")
    )
    close(*(fit.fitted for fit in swapped), atol=1e-4)
