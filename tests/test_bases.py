"""Properties that every basis must have. A new entry in BASES is picked up by itself."""

import numpy as np
import pytest
from scipy import interpolate
from scipy.spatial.distance import cdist
from support import answers, close, quietly, simulated

import gamformula as gf
from gamformula.bases import BASES, Covariates, Options
from gamformula.bases.eigen import leading_eigenpairs
from gamformula.bases.kernel import KernelBasis
from gamformula.bases.line_kernel import kernel_product, kernel_taylor
from gamformula.bases.tensor import TensorProduct
from gamformula.matrix import Axis, Cellwise

CURVES = [
    code
    for code, basis in BASES.items()
    if not (basis.categorical or basis.bounded) and 1 in (basis.covariate_counts or (1,))
]
SURFACES = [code for code, basis in BASES.items() if issubclass(basis, KernelBasis)]


def learned(code, x, **options):
    period = (0.0, 1.0) if BASES[code].cyclic else None
    return BASES[code].learn(Covariates.of(x), Options(period=period, **options))


@pytest.fixture
def x(rng):
    return rng.uniform(size=(150, 1)) ** 2


@pytest.mark.parametrize("code", CURVES)
@pytest.mark.parametrize("order", [1, 2])
def test_derivatives_match_finite_differences(code, order, x):
    basis, at = learned(code, x), np.linspace(-0.213, 1.2, 40)[:, None]
    difference = (basis.functions(at + 1e-6, order - 1) - basis.functions(at - 1e-6, order - 1)) / 2e-6
    close(basis.functions(at, order), difference, 1e-4, 1e-5 * np.abs(difference).max())


@pytest.mark.parametrize("code", CURVES)
def test_row_order_does_not_matter(code, x):
    a, b = learned(code, x), learned(code, x[::-1])
    assert np.array_equal(a.functions(x), b.functions(x))


@pytest.mark.parametrize("code", CURVES)
def test_ends_are_straight_or_wrap_around(code, x):
    basis = learned(code, x)
    if basis.cyclic:
        close(basis.functions(x + 3), basis.functions(x), atol=1e-9)
        close(basis.functions(np.array([[0.0]]), 1), basis.functions(np.array([[1.0]]), 1), atol=1e-8)
    elif hasattr(getattr(basis, "spline", basis), "pieces"):
        assert not basis.functions(np.array([[-1.0], [2.0]]), 2).any()
    else:  # a kernel that fades with distance leaves only the trend
        close(basis.functions(np.array([[-100.0], [100.0]]), 2), 0, atol=1e-12)


@pytest.mark.parametrize("code", SURFACES)
def test_surface_penalty_is_the_kernel_between_the_knots(code, rng):
    x = rng.uniform(-60, 60, size=(120, 2))
    basis = learned(code, x, k=20)
    weights = basis.weights @ basis.coordinates[: basis.weights.shape[1]]
    penalty = weights.T @ basis.radial(cdist(basis.knots, basis.knots, "sqeuclidean")) @ weights
    wiggly = np.ix_(*[penalty.any(axis=0)] * 2)
    close(basis.penalties[0][wiggly], penalty[wiggly], 0, 1e-6 * np.abs(penalty).max())
    assert np.array_equal(basis.functions(x), learned(code, x[::-1], k=20).functions(x))


@pytest.mark.parametrize(("code", "free"), [("tp", 2), ("cr", 2), ("bs", 2), ("cc", 1)])
def test_penalty_is_the_integrated_squared_second_derivative(code, free, x):
    basis = learned(code, x)
    edges = np.linspace(*basis.pieces.breaks[[0, -1]] + getattr(basis, "centre", 0), 200_001)
    bends = basis.functions((edges[1:, None] + edges[:-1, None]) / 2, 2)
    penalty = basis.penalties[0]
    close(bends.T @ bends * (edges[1] - edges[0]), penalty, 0, 1e-4 * np.abs(penalty).max())
    assert basis.null_dimension == free


@pytest.mark.parametrize(("code", "ends"), [("cr", "natural"), ("cc", "periodic")])
def test_cubic_splines_interpolate_their_coefficients(code, ends, x, rng):
    basis = learned(code, x)
    heights = rng.normal(size=basis.size)
    spline = interpolate.CubicSpline(basis.knots, np.resize(heights, len(basis.knots)), bc_type=ends)
    close(basis.functions(x) @ heights, spline(x[:, 0]), atol=1e-9)


def test_tensor_product_multiplies_its_margins(rng):
    x = rng.uniform(size=(80, 2))
    a, b = learned("cr", x[:, :1], k=4), learned("ps", x[:, 1:], k=5)
    tensor = TensorProduct.of([a, b], [1, 1], centred=False)
    close(tensor.functions(x)[7], np.kron(a.functions(x[:, :1])[7], b.functions(x[:, 1:])[7]), atol=1e-12)
    assert tensor.null_dimension == 4


@pytest.mark.parametrize("code", CURVES)
@pytest.mark.parametrize("derivative", [0, 1, 2])
def test_many_points_at_once_give_what_few_do(code, derivative, x, rng):
    basis, at = learned(code, x), np.vstack([x, rng.uniform(-0.5, 1.5, (1500, 1))])
    few = np.vstack([basis.evaluate(part, derivative) for part in np.array_split(at, 10)])
    close(basis.evaluate(at, derivative), few, 0, 1e-7 * np.abs(few).max())


@pytest.mark.parametrize("code", CURVES)
@pytest.mark.parametrize("tensor", [False, True])
def test_shortcuts_agree_with_the_columns(code, tensor, x, rng):
    basis, at = learned(code, x), rng.uniform(-0.3, 1.3, (50, 1 + tensor))
    basis = TensorProduct.of([basis, learned("ps", x, k=5)], [1, 1], centred=False) if tensor else basis
    columns, coefficients = basis.evaluate(at), rng.normal(size=(basis.width, 3))
    close(basis.combine(at, coefficients), columns @ coefficients, atol=1e-9)
    close(basis.combine(at, coefficients[:, 0]), columns @ coefficients[:, 0], atol=1e-9)
    close(basis.row_sums(at), np.abs(basis.functions(at)).sum(axis=1))
    if axes := basis.axes():
        cells = Cellwise(tuple(Axis(*axis.local(values)) for axis, values in zip(axes, at.T, strict=True)))
        close(cells.toarray(), columns, atol=1e-9)


def test_a_subclass_with_other_columns_loses_the_shortcuts(x, rng):
    class Doubled(BASES["cr"]):
        def evaluate(self, x, derivative=0):
            return 2 * super().evaluate(x, derivative)

    basis, coefficients = Doubled.learn(Covariates.of(x), Options()), rng.normal(size=10)
    close(basis.combine(x, coefficients), 2 * learned("cr", x).combine(x, coefficients))
    assert not basis.axes()


@pytest.mark.parametrize(("size", "degree"), [(5, 3), (32, 1), (101, 3), (50, 5)])
def test_kernel_sums_on_a_line_equal_the_matrix_product(size, degree, rng):
    knots, weights = np.sort(rng.normal(size=size)), rng.normal(size=(size, 3))

    def plain(at):
        return -0.5 * np.abs(at[:, None] - knots) ** degree @ weights

    close(kernel_product(knots, degree, -0.5)(weights), plain(knots), atol=1e-9)
    steps = np.concatenate([[-1], np.diff(knots) / 3, [1]])
    expanded = np.vander(steps, degree + 1, True)[:, None] @ kernel_taylor(knots, degree, -0.5, weights)
    close(expanded[:, 0], plain(np.append(knots[0], knots) + steps), atol=1e-9)


def test_merged_summaries_equal_the_summary_of_all_rows(rng):
    x = rng.integers(0, 5, (200, 2)).astype(float)
    whole, merged = Covariates.of(x), Covariates.of(x[:70]).merge(Covariates.of(x[70:]))
    assert np.array_equal(whole.points, merged.points)
    assert np.array_equal(whole.counts, merged.counts)


def test_eigensolver_finds_negative_and_repeated_eigenvalues(rng):
    spectrum = np.repeat(np.arange(1, 201) ** -2.0 * np.resize([1, 1, -1], 200), 2)
    axes = np.linalg.qr(rng.normal(size=(400, 400)))[0]
    matrix = axes * spectrum @ axes.T
    values, vectors = leading_eigenpairs(matrix.dot, 400, 20, tolerance=1e-7)
    close(values, np.sort(spectrum[:20])[::-1], 1e-9)
    close(matrix @ vectors, vectors * values, atol=1e-7)


def test_one_far_value_takes_no_knot_from_a_large_sample():
    """With it among the knots, the leading eigenvectors would describe the empty stretch that leads there."""
    x = np.append(np.linspace(0, 1, 20_000), 300)[:, None]
    columns, curve = learned("tp", x).evaluate(x[:-1]), np.sin(8 * x[:-1, 0])
    assert (curve - columns @ np.linalg.lstsq(columns, curve)[0]).std() < 0.02
    assert np.ptp(learned("tp", x).knots) < 1


def test_four_knots_carry_the_penalty_beyond_the_data():
    formula, theirs = 'y ~ s(x, bs="bs", m=c(3, 1), k=12)', answers("related")["four_knots"]
    fit = gf.gam(formula, simulated(), knots={"x": [-0.5, 0.1, 1, 2]})
    found = quietly(fit.predict, {"x": np.arange(-1, 2.6, 0.25)}, se=True)
    close((found["fit"] - theirs["link"]) / theirs["se"], 0, atol=0.01)
    close(found["se"], theirs["se"], 1e-3)
    with pytest.raises(gf.FormulaError, match="must differ"):
        gf.gam(formula, simulated(), knots={"x": [0, 0, 1, 2]})
