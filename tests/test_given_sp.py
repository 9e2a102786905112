"""A smoothing parameter pasted from mgcv means what it does there (reference/given_sp.R)."""

import numpy as np
import pytest
from support import answers, assert_same_fit, close, simulated

import gamformula as gf

CASES = list(answers("given_sp"))


def table():
    d = simulated()
    return d.assign(
        dose=(9 * d.x).round(),
        a=np.floor(4 * d.x),
        b=np.floor(3 * d.z),
        lat=170 * d.x - 85,
        lon=360 * d.z - 180,
        east=1e5 * d.x,
        north=1e5 * d.z,
        cost=5 * d["count"] * d.w,
    )


@pytest.mark.parametrize("name", CASES)
def test_a_pasted_sp_gives_mgcvs_fit(name):
    r = answers("given_sp")[name]
    fit = gf.gam(data=table(), sp=r["sp"], **r["arguments"])
    ours = fit.predict(table().head(12), type="link", se=True)
    close((ours["fit"] - r["link"]) / r["se"], 0, atol=0.005)
    close(ours["se"], r["se"], 0.003)
    close([fit.edf, fit.scale], [r["edf"], r["scale"]], 0.001)
    given = np.array(r["sp"]) > 0
    close(fit.sp[given], np.array(r["sp"])[given])


# In the other cases, the criterion is flat in some direction.
@pytest.mark.parametrize(
    "name", [n for n in CASES if n.startswith(("tp", "ts", "ds_all", "sos", "t2_cyc", "tw"))]
)
def test_estimates_read_back_as_mgcvs(name):
    r = answers("given_sp")[name]
    close(gf.gam(data=table(), **r["arguments"]).sp, r["estimated_sp"], 0.01)


def test_tweedie_sp_in_the_formula_round_trips(tmp_path):
    free = gf.gam("cost ~ s(x)", table(), "tw")
    free.save(tmp_path / "model.gam")
    (sp,) = gf.load(tmp_path / "model.gam").sp
    given = gf.gam(f"cost ~ s(x, sp={sp})", table(), "tw")
    assert_same_fit(given, free)
    close([given.scale, given.family.theta], [free.scale, free.family.theta], 1e-3)


def test_values_that_mgcv_gives_to_arbitrary_functions_are_doubted():
    formula = 'y ~ s(x, site, bs="fs", k=5{})'
    with pytest.warns(gf.ModelWarning, match="pasted from R"):
        fit = gf.gam(formula.format(", sp=c(0.1, 1, 5)"), table())
    assert_same_fit(gf.gam(formula.format(""), table(), sp=fit.sp), fit)
    assert not gf.gam(formula.format(""), table(), sp=[0.1, -1, -1]).warnings
