"""A smoothing parameter pasted from mgcv means what it does there (reference/given_sp.R)."""

import numpy as np
import pytest
from support import answers, close, simulated

import gamformula as gf

CASES = [name for name in answers("given_sp") if not name.startswith("tw")]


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
