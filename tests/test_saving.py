"""Saving and loading. The files in saved/ were written by a released version and must open for ever."""

import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pytest
from support import close, simulated

import gamformula as gf

SAVED = Path(__file__).parent / "saved"
MODELS = {
    "gam": lambda d: gf.gam(
        'count ~ s(age, k=6) + cc(hour, k=5) + te(x, z, k=3) + s(site, bs="re") + g + offset(log(exposure))',
        d,
        "poisson",
    ),
    "gam-levels": lambda d: gf.gam('y ~ h + s(age, by=h, bs="ps", k=5) + s(unit, bs="re")', d),
    "gam-gaulss": lambda d: gf.gam(["y ~ s(age, k=5)", "~ z"], d, "gaulss"),
    "gam-nb": lambda d: gf.gam('count ~ s(x, bs="cr", k=5)', d, "nb"),
    "lm": lambda d: gf.lm("y ~ poly(x, 2) + ns(z, 3) + cut(age, 3) + scale(u) * g", d, weights="w"),
    "glm": lambda d: gf.glm("h ~ x + ordered(g)", d, "binomial", link="probit"),
    "loess": lambda d: gf.loess("y ~ x + z", d.head(60), robust=True),
    "lowess": lambda d: gf.lowess("y ~ x", d.head(60)),
    "smooth_spline": lambda d: gf.smooth_spline("y ~ age", d),
    "lasso": lambda d: gf.lasso("yes ~ x + z + g", d, "binomial", lam=[0.1, 0.03, 0.01]),
}
# These files' stored bands came from a release whose overall mean took in the groups' own means.
OTHER_BANDS = {"1/gam", "1/gam-levels"}
each_model = pytest.mark.parametrize("name", MODELS)


@cache
def fitted(name):
    return MODELS[name](simulated())


def report(fit):
    """All that a model says without its training rows, as plain data."""
    new = simulated().head(8)
    numbers = [fit.predict(new)]
    if not isinstance(fit, gf.NetFit):
        numbers.append(fit.predict(new, interval="confidence"))
    if isinstance(fit, gf.Fit):
        numbers += [fit.coef, [fit.aic], np.diag(fit.cov(unconditional=True)), fit.predict(new, "terms")]
    if isinstance(fit, gf.Fit) and len(fit.sp):
        term = fit.summary().smooths.index[0]
        numbers += [fit.concurvity(), fit.nonlinearity(), fit.effect(term)[["estimate", "se"]].iloc[::25]]
    return np.concatenate([np.ravel(part) for part in numbers]).tolist()


@each_model
@pytest.mark.filterwarnings("ignore:the basis is too small")
def test_a_loaded_model_says_the_same(name, tmp_path):
    fit = fitted(name)
    fit.save(tmp_path / "first")
    gf.load(tmp_path / "first").save(tmp_path / "second")
    joblib.dump(fit, tmp_path / "joblib")
    for again in (
        gf.load(tmp_path / "second"),
        pickle.loads(pickle.dumps(fit)),
        joblib.load(tmp_path / "joblib"),
    ):
        assert (type(again), repr(again), str(again.summary())) == (type(fit), repr(fit), str(fit.summary()))
        close(report(again), report(fit), 1e-9, 1e-12)
    with pytest.raises(gf.DataError, match="needs the training data"):
        gf.load(tmp_path / "first").predict()


@pytest.mark.filterwarnings("ignore:the basis is too small")
def test_in_a_fresh_process(tmp_path):
    fitted("gam").save(tmp_path / "model")
    script = "import sys, gamformula; print(gamformula.load(sys.argv[1]).summary())"
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "model"], capture_output=True, text=True, check=True
    )
    assert done.stdout == f"{fitted('gam').summary()}\n"


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.gam")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_files_of_every_released_format_open(path):
    ours, stored = (
        np.array(report(gf.load(path))),
        np.array(json.loads(path.with_suffix(".json").read_text())),
    )
    compared = np.ones(len(stored), dtype=bool)
    fit = gf.load(path)
    if isinstance(fit, gf.Fit) and len(fit.sp):
        # The report ends with the rows of nonlinearity(), and then pairs of an effect's estimate and its error.
        effect = 2 * len(fit.effect(fit.summary().smooths.index[0]).iloc[::25])
        tests = compared[-effect - fit.nonlinearity().size : -effect].reshape(-1, 3)
        tests[:, 1:] = False  # release 0.1.0 had another statistic, and p-values that were too small
        if f"{path.parent.name}/{path.stem}" in OTHER_BANDS:
            compared[1 - effect :: 2] = False
    close(ours[compared], stored[compared], 1e-6, 1e-8)


def test_a_gams_file_holds_no_rows(tmp_path):
    sizes = []
    for rows in (2000, 40_000):
        data = gf.datasets.example(rows)
        gf.gam("y ~ s(age) + cc(hour) + te(lon, lat) + factor(edu)", data).save(tmp_path / "model")
        with zipfile.ZipFile(tmp_path / "model") as file:
            content = b"".join(file.read(name) for name in file.namelist())
            assert all(name == "model.json" or name.endswith(".npy") for name in file.namelist())
        assert not any(value.tobytes() in content for value in data.y.to_numpy()[:200])
        sizes.append(len(content))
    close(sizes[1], sizes[0], 0.01)


def test_a_function_of_the_users_is_asked_for_again(data, tmp_path):
    env = {"root": np.sqrt, "shift": 2}
    fit = gf.gam("y ~ s(root(x + shift))", data, env=env)
    fit.save(tmp_path / "model")
    assert str(gf.load(tmp_path / "model").summary()) == str(fit.summary())
    with pytest.raises(gf.FormulaError, match=r"env=\{'root'"):
        gf.load(tmp_path / "model").predict(data)
    close(gf.load(tmp_path / "model", env={"root": np.sqrt}).predict(data), fit.fitted)


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    fitted("lm").save(tmp_path / "model")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*model"):
        fitted("glm").save(tmp_path / "model")
    assert os.listdir(tmp_path) == ["model"]
    assert gf.load(tmp_path / "model").formula == fitted("lm").formula


def rewritten(path, name, change):
    with zipfile.ZipFile(path) as file:
        entries = {entry: file.read(entry) for entry in file.namelist()}
    with zipfile.ZipFile(path, "w") as file:
        for entry, content in entries.items():
            file.writestr(entry, change(content) if entry == name else content)


def object_array(_):

    np.save(buffer := io.BytesIO(), np.array([print], dtype=object))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-40]), "truncated"),
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_bytes(pickle.dumps(3)), "not a gamformula model"),
        (lambda path: zipfile.ZipFile(path, "w").close(), "not a gamformula model"),
        (
            lambda path: rewritten(
                path, "model.json", lambda t: t.replace(b'"version": 2', b'"version": 99')
            ),
            "99.*Upgrade",
        ),
        (
            lambda path: rewritten(path, "model.json", lambda t: t.replace(b'"recipe"', b'"os.system"')),
            "damaged",
        ),
        (lambda path: rewritten(path, "arrays/0.npy", object_array), "damaged"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(spoil, cause, tmp_path):
    fitted("lm").save(path := tmp_path / "mine.gam")
    spoil(path)
    with pytest.raises(ValueError, match=rf"mine\.gam.*{cause}"):
        gf.load(path)


def test_a_flipped_byte_is_noticed_or_harmless(tmp_path, rng):
    fitted("lm").save(path := tmp_path / "mine.gam")
    whole = path.read_bytes()
    for at in rng.integers(0, len(whole), 60):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            close(gf.load(path).coef, fitted("lm").coef, 0)
        except ValueError as error:
            assert "mine.gam" in str(error)
