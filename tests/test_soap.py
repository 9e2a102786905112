"""Soap film smooths: the PDE against closed forms, the fit against mgcv, and the boundary's input."""

from dataclasses import fields, is_dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from support import REFERENCE, answers, assert_same_fit, close

import gamformula as gf
from gamformula.bases import Covariates, Options
from gamformula.bases.grid import Grid
from gamformula.bases.polygon import Region, standard_loops
from gamformula.bases.soap import SoapFilm

SMALL = 'z ~ s(x, y, bs="so", k=8, xt=list(nmax=30, n.knots=6))'
SQUARE = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
ISLAND = 0.4 + 0.2 * SQUARE


def circle(radius, count=400):
    angles = 2 * np.pi * np.arange(count) / count
    return radius * np.column_stack([np.cos(angles), np.sin(angles)])


def frame(points):
    return pd.DataFrame(points, columns=["x", "y"])


def lake(n=150, loops=(SQUARE, ISLAND)):
    random = np.random.default_rng(1)
    x = random.uniform(np.vstack(loops).min(axis=0), np.vstack(loops).max(axis=0), (n, 2))
    data = frame(x[~Region(loops, 0).outside(x)])
    return data.assign(z=np.sin(3 * data.x) + data.y + random.normal(0, 0.1, len(data)))


@cache
def lake_fit():
    return gf.gam(SMALL, lake(), boundary=[SQUARE, ISLAND])


@cache
def horseshoe():
    return [pd.DataFrame(answers("soap")[name]) for name in ("boundary", "knots")] + [
        pd.read_csv(REFERENCE / "horseshoe.csv")
    ]


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def test_poisson_on_a_ring_is_solved_to_second_order():
    def error(scale):
        grid = Grid(Region([scale * (circle(r, 2000) + 1.013) for r in (1, 0.3)], 0))
        x, y = (np.vstack([grid.nodes, grid.crossings]) / scale - 1.013).T
        exact, count = (np.log(x**2 + y**2) + x**3)[:, None], len(grid.nodes)
        return rms(grid.solver()(-6 * x[:count, None] / scale**2, exact[count:]) - exact)

    assert error(40) < (1 / 40) ** 2
    assert error(20) / error(40) > 3


def test_planes_are_reproduced_everywhere_in_a_jagged_region():
    random = np.random.default_rng(0)
    star = circle(1, 60) * random.uniform(1, 10, (60, 1)) + 10.5
    grid = Grid(region := Region([star], 1e-9))
    shares = np.append(0, np.cumsum(np.hypot(*(region.ends - region.starts).T)))

    def plane(places):
        return np.interp(places, shares / shares[-1], np.vstack([star, star[:1]]) @ [2, -3])[:, None]

    x = random.uniform(0, 21, (5000, 2))
    x = np.vstack([x[~region.outside(x)], star, (region.starts + region.ends) / 2, grid.nodes])
    on_stations, on_places, places = grid.interpolation(x)
    values = on_stations @ grid.solver()(rim=plane(grid.places)) + on_places @ plane(places)
    close(values[:, 0], x @ [2, -3], 0, 1e-7)


def test_interior_function_and_penalty_on_a_disc_match_the_closed_form():
    x = circle(1, 50) * np.linspace(0, 0.99, 50)[:, None]
    options = Options(k=5, knots=np.zeros((1, 2)), xt={"bnd": standard_loops([circle(1)])})
    basis = SoapFilm.learn(Covariates.of(x), options)
    squares = np.maximum(np.sum(x**2, axis=1), 1e-300)
    close(basis.evaluate(x)[:, -1], 1 - squares + squares * np.log(squares) / 2, 0, 4e-3)
    close(basis.penalties[-1][-1, -1] / basis.spacing**2, 8 * np.pi, 0.01)  # the integral of (4 log r)²
    close(basis.evaluate(x)[:, :-1].sum(axis=1), 1)
    assert basis.null_dimension == 1


def test_horseshoe_agrees_with_mgcv():
    boundary, knots, data = horseshoe()
    theirs = answers("soap")["fit"]
    fit = gf.gam('z ~ s(x, y, bs="so", k=20)', data, boundary=boundary, knots=knots)
    ours = fit.predict(se=True)
    assert len(fit.coef) == theirs["size"]
    assert list(fit.sp.index) == theirs["sp_names"]
    close((ours["fit"] - theirs["fitted"]) / theirs["se"], 0, atol=0.6)
    close(ours["se"], theirs["se"], 0.3)
    close(fit.edf, theirs["edf"], 0.12)
    close(fit.sp, theirs["sp"], 0.2)  # mgcv's own vary as much with the polygon's first vertex


@pytest.mark.filterwarnings("ignore:the basis is too small")
def test_horseshoe_does_not_leak_where_a_thin_plate_does():
    boundary, _, data = horseshoe()
    soap, plate = gf.gam('z ~ s(x, y, bs="so")', data, boundary=boundary), gf.gam("z ~ s(x, y)", data)
    shores = data.query("x > 1 and abs(y) < 0.25")
    assert rms(soap.predict(shores) - shores.truth) < 0.1
    assert rms(plate.predict(shores) - shores.truth) > 0.5
    assert rms(soap.fitted - data.truth) < 1.1 * rms(answers("soap")["fit"]["fitted"] - data.truth)


@pytest.mark.parametrize("angle", [0, 0.5, np.pi / 2])
def test_a_gap_far_thinner_than_a_cell_does_not_leak(angle):
    gap, random = 1e-7, np.random.default_rng(2)
    outline = [[-1, -1], [3, -1], [3, -gap], [0, -gap], [0, gap], [3, gap], [3, 1], [-1, 1]]
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    x = random.uniform([-1, -1], [3, 1], (400, 2))
    z = np.sign(x[:, 1]) * x[:, 0].clip(0) ** 2 / 3 + random.normal(0, 0.05, 400)
    fit = gf.gam(
        'z ~ s(x, y, bs="so", xt=list(nmax=40))', frame(x @ turn).assign(z=z), boundary=outline @ turn
    )
    across = np.array([[2, -2 * gap], [2, 0], [2, 2 * gap]])
    close(fit.predict(frame(across @ turn)), [-4 / 3, np.nan, 4 / 3], 0, 0.15)


@pytest.mark.tables
@pytest.mark.parametrize(
    "spell",
    [
        frame,
        pd.DataFrame,
        np.ndarray.tolist,
        lambda loop: {"y": loop[:, 1], "x": list(loop[:, 0]), "depth": 0},
        lambda loop: np.vstack([loop, loop[:1]]),
        lambda loop: np.roll(loop[::-1], 2, axis=0).repeat(2, axis=0),
    ],
)
def test_every_spelling_of_the_polygons_gives_the_same_fit(spell):
    close(gf.gam(SMALL, lake(), boundary=[spell(SQUARE), spell(ISLAND)]).coef, lake_fit().coef, 1e-9)
    data = lake()
    close(gf.gam(SMALL, data, boundary=spell(SQUARE)).coef, gf.gam(SMALL, data, boundary=[SQUARE]).coef, 1e-9)


def test_mgcv_spelling_and_a_size_for_each_loop():
    env = {"shore": [frame(SQUARE), frame(ISLAND)]}
    formula = 'z ~ s(x, y, bs="so", k={}, xt=list(bnd=shore, nmax=30, n.knots=6))'
    close(gf.gam(formula.format(8), lake(), env=env).coef, lake_fit().coef, 1e-9)
    fit = gf.gam(formula.format("c(9, 5)"), lake(), env=env)
    assert (len(fit.coef), len(fit.sp)) == (8 + 4 + 6, 3)


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (1e9, 1), (0, 1e12), (0, 1e-12)])
def test_row_order_shifts_and_scales_do_not_matter(shift, scale):
    formula, data = 'z ~ s(x, y, bs="so", k=8)', lake()
    moved = data.assign(x=data.x * scale + shift, y=data.y * scale - shift).sample(frac=1, random_state=0)
    fit = gf.gam(formula, moved, boundary=[loop * scale + [shift, -shift] for loop in (SQUARE, ISLAND)])
    plain = gf.gam(formula, data, boundary=[SQUARE, ISLAND])
    close(fit.fitted.sort_index(), plain.fitted, 0, 1e-4)
    close(fit.edf, plain.edf, 1e-3)


@pytest.mark.tables
@pytest.mark.parametrize("kind", ["response", "link", "terms", "lpmatrix"])
def test_predictions_outside_are_nan(kind):
    new = frame([[0.2, 0.2], [0.5, 0.5], [np.nan, 0.1], [50, 0.5], [0.9, 0.7]]).set_axis(list("abcde"))
    found = pd.DataFrame(lake_fit().predict(new, kind, se=kind != "lpmatrix"))
    assert found.loc[list("bcd")].isna().all(axis=None)
    close(found.loc[list("ae")], lake_fit().predict(new.loc[list("ae")], kind, se=kind != "lpmatrix"))
    assert np.isfinite(found.loc[list("ae")]).all(axis=None)
    assert lake_fit().predict(new.loc[["b"]], kind).isna().all(axis=None)
    assert lake_fit().predict(new, kind, exclude="s(x,y)").notna().all(axis=None)


def test_the_boundary_itself_is_inside_and_the_film_is_continuous_up_to_it():
    edge = np.vstack([SQUARE, (SQUARE + np.roll(SQUARE, 1, axis=0)) / 2])
    on, within = (lake_fit().predict(frame(x)) for x in (edge, 0.5 + (edge - 0.5) * (1 - 1e-6)))
    close(on, within, 0, 5e-3)
    data = pd.concat([lake(), frame(np.vstack([edge, ISLAND])).assign(z=1.0)])
    assert np.isfinite(gf.gam(SMALL, data, boundary=[SQUARE, ISLAND]).fitted).all()


@pytest.mark.tables
def test_rows_outside_are_named_unless_they_are_unused():
    strays = frame([[0.5, 0.5], [1e6, 0.2]]).assign(z=1.0, w=0.0).set_axis(["dry", "wild"])
    data = pd.concat([lake().assign(w=1.0), strays])
    with pytest.raises(gf.DataError, match=r"2 of .* outside the boundary: 'dry', 'wild'.* x = 0.5, y = 0.5"):
        gf.gam(SMALL, data, boundary=[SQUARE, ISLAND])
    assert_same_fit(gf.gam(SMALL, data, boundary=[SQUARE, ISLAND], weights="w"), lake_fit())


@pytest.mark.filterwarnings("ignore:the basis is too small")
def test_knots_near_on_or_beyond_the_boundary():
    def fit(*knots):
        formula = 'z ~ s(x, y, bs="so", k=8, xt=list(nmax=30))'
        return gf.gam(formula, lake(), boundary=SQUARE, knots=frame(list(knots)))

    plain = fit([0.3, 0.3], [0.7, 0.6])
    assert len(fit([0.3, 0.3], [0.7, 0.6], [1e-4, 0.5]).coef) == len(plain.coef) + 1
    assert_same_fit(fit([0.7, 0.6], [0.3, 0.3], [0.3, 0.3], [0.3, 0.3 + 1e-9], [1, 0.5], [0, 0]), plain)
    assert len(fit([1, 0.5]).sp) == 1
    with pytest.warns(gf.ModelWarning, match="left out 1 of the 3 knots"):
        assert_same_fit(fit([0.3, 0.3], [0.7, 0.6], [1.01, 0.5]), plain)
    with pytest.raises(gf.DataError, match="all of `knots` are outside"):
        fit([2, 2])


def test_separate_regions_have_their_own_levels():
    loops = (SQUARE, SQUARE + np.array([1.001, 0]))
    data = lake(200, loops)
    fit = gf.gam(SMALL, data.assign(z=data.z + 100 * (data.x > 1)), boundary=loops)
    close(fit.fitted - 100 * (data.x > 1), gf.gam(SMALL, data, boundary=loops).fitted, 0, 1e-3)


def test_a_region_without_data_is_outside():
    fit = gf.gam(SMALL, lake(), boundary=[SQUARE + 2, SQUARE, ISLAND + 2])
    assert len(fit.sp) == 2
    assert fit.predict(frame([[0.2, 0.2], [2.2, 2.2], [2.5, 2.5]])).isna().tolist() == [False, True, True]


def test_an_island_out_of_the_datas_reach_has_no_wild_level():
    loops = [SQUARE * [12, 1], ISLAND + np.array([10, 0])]
    fit = gf.gam('z ~ s(x, y, bs="so")', lake(), boundary=loops)
    with pytest.warns(gf.ModelWarning, match="extrapolated"):
        beside, on = fit.predict(frame([[10.5, 0.3], [10.5, 0.5]]))
    assert len(fit.sp) == 2
    assert abs(beside) < 100
    assert np.isnan(on)


def test_an_island_smaller_than_a_cell_is_outside_but_does_not_bend_the_film():
    fit = gf.gam(SMALL, lake(), boundary=[SQUARE, ISLAND, 0.2 + 1e-3 * SQUARE])
    assert_same_fit(fit, lake_fit())
    assert fit.predict(frame([[0.2005, 0.2005]])).isna().all()


def test_as_a_margin_and_with_by():
    random, data = np.random.default_rng(3), lake(400)
    data = data.assign(t=random.uniform(size=len(data)), g=random.choice(["a", "b"], len(data)))
    truth = np.sin(3 * data.x) + data.y
    new = frame([[0.2, 0.2], [0.5, 0.5]]).assign(t=0.5, g="a")
    for term, extra in [
        ('te(t, x, y, bs=c("cr", "so"), d=c(1, 2), k=c(3, 10), xt=list(nmax=30))', data.t * data.x),
        ('g + s(x, y, bs="so", k=10, by=g, xt=list(nmax=30, n.knots=6))', (data.g == "b") * data.x),
    ]:
        fit = gf.gam(f"z ~ {term}", data.assign(z=data.z + extra), boundary=[SQUARE, ISLAND])
        assert rms(fit.fitted - truth - extra) < 0.06
        assert fit.predict(new).isna().tolist() == [False, True]


def test_the_tables_of_a_fit_work():
    assert lake_fit().summary().smooths.loc["s(x,y)", "p_value"] < 1e-6
    assert lake_fit().nonlinearity().loc["s(x,y)", "p_value"] < 1e-6


def test_the_state_is_small_plain_data_that_determines_the_functions():
    def numbers(value):
        if is_dataclass(value):
            return numbers(tuple(getattr(value, field.name) for field in fields(value)))
        assert value is None or isinstance(value, tuple | np.ndarray | int | float)
        return sum(map(numbers, value)) if isinstance(value, tuple) else np.size(value)

    x = lake()[["x", "y"]].to_numpy()
    basis = SoapFilm.learn(Covariates.of(x), Options(xt={"bnd": standard_loops([SQUARE, ISLAND])}))
    assert numbers(basis) < 20_000
    close(replace(basis).evaluate(x), basis.evaluate(x), 0, 1e-10)


@pytest.mark.parametrize(
    ("formula", "boundary", "message"),
    [
        ("z ~ s(x, y)", SQUARE, "`boundary` is not used"),
        ('z ~ s(x, y, bs="so", xt=list(bnd=own))', SQUARE, "`boundary` is not used"),
        ('z ~ s(x, y, bs="so")', None, "boundary="),
        ('z ~ s(x, bs="so")', SQUARE, "two covariates"),
        ('z ~ s(x, y, bs="so", m=3)', SQUARE, "takes no m"),
        ('z ~ s(x, y, bs="so", k=c(8, 8))', SQUARE, "for each polygon"),
        ('z ~ s(x, y, bs="so", xt=list(nmax=0))', SQUARE, "nmax must be a whole number"),
        (
            'z ~ s(x, y, bs="so", id=1) + s(y, x, bs="so", id=1, xt=list(bnd=own))',
            2 * SQUARE,
            "same boundary",
        ),
    ],
)
def test_formula_errors(formula, boundary, message):
    with pytest.raises(gf.FormulaError, match=message):
        gf.gam(formula, lake(), boundary=boundary, env={"own": SQUARE})


@pytest.mark.parametrize(
    ("boundary", "message"),
    [
        (SQUARE[[0, 2, 1, 3]], "crosses or runs along"),
        ([SQUARE, ISLAND + 0.5], "crosses or runs along"),
        ([SQUARE, SQUARE + np.array([1, 0.5])], "crosses or runs along"),
        ([[0, 0], [1, 1], [2, 2]], "crosses or runs along"),
        (SQUARE[[0, 1, 1, 0]], "3 different vertices"),
        ([SQUARE, ISLAND[:2]], "polygon 2 .* at least 3"),
        (np.vstack([SQUARE, [np.nan, np.nan], ISLAND]), "row 4 is missing"),
        (frame(SQUARE).rename(columns={"x": "X"}), "no column named 'x'. Did you mean 'X'"),
        ({"x": [0, 1, "east"], "y": [0, 0, 1]}, "east"),
        ({"x": [0, 1, 1], "y": [0, 0]}, "differ in length"),
        (SQUARE.T, r"shape \(2, 4\)"),
        ([], "must be a table"),
        ("lake.csv", "must be a table"),
        (SQUARE + 5, "outside the boundary"),
    ],
)
def test_bad_boundaries(boundary, message):
    with pytest.raises(gf.DataError, match=message):
        gf.gam(SMALL, lake(), boundary=boundary)


def test_points_on_a_line_are_refused():
    with pytest.raises(gf.DataError, match="on one line"):
        gf.gam(SMALL, lake().assign(y=0.5), boundary=SQUARE)


def test_a_grid_too_large_for_memory_is_refused():
    with pytest.raises(gf.DataError, match="GB of memory"):
        gf.gam('z ~ s(x, y, bs="so", xt=list(nmax=1e7))', lake(), boundary=SQUARE)
