"""What every kind of smooth must do, for the files that test one kind each."""

import dask
import dask.dataframe as dd
import numpy as np
from support import close

import gamformula as gf


def assert_agrees_with_mgcv(fit, new, r, exact=True):
    """`exact` is false where mgcv's basis rests on an arbitrary rotation."""
    ours, se = fit.predict(new, type="link", se=True), np.array(r["se"])
    smooths, theirs = fit.summary().smooths, np.array(r["smooths"]["values"], dtype=float)
    assert fit.converged
    assert len(fit.coef) == r["coefficients"]
    assert list(fit.sp.index) == r["sp_names"]
    assert list(smooths.index) == r["smooths"]["index"]
    close((ours["fit"] - r["link"]) / se, 0, atol=0.005 if exact else 0.25)
    close(ours["se"], se, 0.003 if exact else 0.1)
    close(smooths["edf"], theirs[:, 0], atol=0.01 if exact else 0.5)
    if exact:
        close((fit.predict(new, type="terms").to_numpy() - r["by_term"]) / se[:, None], 0, atol=0.005)
        close(smooths, theirs, 0.01, 1e-3)


def assert_predicts_consistently(fit, data, path, env=None):
    """All types of prediction tell the same story, before and after saving."""
    link, matrix = fit.predict(data, type="link", se=True), fit.predict(data, type="lpmatrix").to_numpy()
    close(fit.predict(data), fit.fitted, 1e-8, 1e-9)
    close(matrix @ fit.coef.to_numpy(), link["fit"], 1e-7, 1e-8)
    close(np.sum(matrix @ fit.cov().to_numpy() * matrix, axis=1) ** 0.5, link["se"])
    close(fit.predict(data, type="terms").sum(axis=1) + fit.coef.iloc[0], link["fit"], 1e-7, 1e-8)
    fit.save(path / "model.gam")
    loaded = gf.load(path / "model.gam", env=env)
    close(loaded.predict(data, type="link", se=True), link, 1e-10, 1e-12)
    assert str(loaded.summary()) == str(fit.summary())


def assert_same_on_dask(formula, data, **arguments):
    """Partitions give the fit that the whole table gives."""
    with dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}):
        parts = dd.from_pandas(data, npartitions=3)
        remote, local = gf.gam(formula, parts, **arguments), gf.gam(formula, data, **arguments)
        close(remote.predict(parts, se=True).compute(), local.predict(data, se=True), 1e-4, 1e-5)
