"""When the code and a file disagree, loading fails. It never gives other numbers."""

import json
import zipfile
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pytest
from every_kind import of_family
from own_classes import ENV, Weibull
from stored_models import CORNERS, MODELS, records_in, table
from support import close, quietly

import gamformula as gf
from gamformula.bases import BASES
from gamformula.families import FAMILIES, Tweedie
from gamformula.formula import functions, polynomials, splines


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mine.gam"


def document_of(path):
    with zipfile.ZipFile(path) as file:
        return json.loads(file.read("model.json"))


def rewrite(path, document):
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    with zipfile.ZipFile(path, "w") as file:
        for name, content in (members | {"model.json": json.dumps(document)}).items():
            file.writestr(name, content)


@pytest.mark.parametrize("name", MODELS)
def test_a_new_model_is_the_same_when_loaded(name, path):
    fit, new = quietly(MODELS[name], table()), table().head(5)
    fit.save(path)
    again = gf.load(path, ENV)
    assert str(again.summary()) == str(fit.summary())
    close(again.predict(new), fit.predict(new), 1e-12)
    assert type(again.family) is type(fit.family)


@pytest.mark.parametrize(
    "fit_to",
    [
        lambda data: gf.gam('count ~ g + s(x, by=h, bs="ps", k=5) + s(unit, bs="re")', data, "nb"),
        lambda data: gf.loess("y ~ x", data.head(40)),
        lambda data: gf.smooth_spline("y ~ x", data.head(40)),
        lambda data: gf.lasso("y ~ x + z", data, lam=[0.1, 0.01]),
    ],
)
def test_any_missing_or_unknown_entry_is_refused(fit_to, path):
    quietly(fit_to, table()).save(path)
    document = document_of(path)
    distinct = {tuple(record): record for record in records_in([document["model"], document["checks"]])}
    for record in distinct.values():
        for entry in list(record):
            value = record.pop(entry)
            rewrite(path, document)
            with pytest.raises(ValueError, match=r"mine\.gam is damaged.*lacks the entry"):
                gf.load(path)
            record[entry] = value
        record["novel"] = 1
        rewrite(path, document)
        with pytest.raises(ValueError, match=r"mine\.gam is damaged.*unknown entry 'novel'"):
            gf.load(path)
        del record["novel"]


def test_an_unknown_convention_is_refused(path):
    gf.lm("y ~ round(x)", table()).save(path)
    document = document_of(path)
    document["model"]["recipe"]["conventions"]["round"] = "upwards"
    rewrite(path, document)
    with pytest.raises(ValueError, match=r"mine\.gam.*unknown convention for round 'upwards'"):
        gf.load(path)


def rename_tweedies_unit(monkeypatch):
    """Do what a rename of `unit` to `size` would do, if it missed `record_entries`."""
    monkeypatch.delattr(Tweedie, "unit")
    monkeypatch.setattr(Tweedie, "size", 1.0, raising=False)
    dispersion = property(lambda self: float(np.exp(self.parameters[-1]) * self.size ** (2 - self.theta)))
    monkeypatch.setattr(Tweedie, "dispersion", dispersion)


@pytest.mark.parametrize("format_1", [True, False])
def test_a_renamed_attribute_fails_loudly_until_it_is_declared(format_1, path, monkeypatch):
    gf.gam("cost ~ x", table(), "tw").save(path)
    path, new = CORNERS / "fixed-tw.gam" if format_1 else path, table().head(3)
    before = gf.load(path).predict(new, interval="prediction")
    rename_tweedies_unit(monkeypatch)
    with pytest.raises(ValueError, match="names 'unit', which is no attribute"):
        gf.load(path)
    monkeypatch.setitem(Tweedie.record_entries, "response_unit", "size")
    close(gf.load(path).predict(new, interval="prediction"), before, 0)


def test_an_attribute_that_is_no_longer_used_fails_the_checks(path, monkeypatch):
    gf.gam("cost ~ x", table(), "tw").save(path)
    rename_tweedies_unit(monkeypatch)
    monkeypatch.setattr(Tweedie, "unit", 1.0, raising=False)
    with pytest.raises(
        ValueError, match=r"mine\.gam cannot be loaded: the check of the family's variance no longer"
    ):
        gf.load(path)


def test_an_attribute_without_an_entry_cannot_be_saved(path, monkeypatch):
    monkeypatch.delitem(Tweedie.record_entries, "response_unit")
    with pytest.raises(ValueError, match=r"Tweedie\.record_entries omits 'unit'"):
        gf.gam("cost ~ x", table(), "tw").save(path)


@pytest.mark.parametrize(
    "term", ['s(z, bs="cr")', 'te(z, w, bs=c("cr", "ps"))', 's(z, g, bs="sz", xt=list(bs="cr"))']
)
def test_a_changed_basis_is_named_though_its_term_is_flat(term, path, monkeypatch):
    gf.gam(f"y ~ x + {term}", table(), select=True).save(path)
    pieces = BASES["cr"].pieces.func
    monkeypatch.setattr(
        BASES["cr"], "pieces", property(lambda self: pieces(replace(self, knots=self.knots + 0.002)))
    )
    with pytest.raises(ValueError, match=r"the term \w+\(z.* no longer gives"):
        gf.load(path)


@pytest.mark.parametrize(
    ("term", "change"),
    [
        ("s(sqrt(x))", lambda patch: patch.setitem(functions.FUNCTIONS, "sqrt", functions.FUNCTIONS["abs"])),
        (
            "root(floor(9 * x))",
            lambda patch: patch.setitem(functions.FUNCTIONS, "floor", functions.FUNCTIONS["trunc"]),
        ),
        (
            "round(x, 1)",
            lambda patch: patch.setattr(functions.mathematics, "round_to", lambda x, _: np.round(x, 1)),
        ),
        ("poly(x, 2)", lambda patch: patch.setattr(polynomials, "_standardised", lambda x, _: x)),
        (
            "ns(size, 3)",
            lambda patch: patch.setattr(splines, "_to_unit", lambda x, state: x / state["range"][1] / 2),
        ),
        (
            "x + offset(exp(z))",
            lambda patch: patch.setitem(functions.FUNCTIONS, "exp", functions.FUNCTIONS["expm1"]),
        ),
    ],
)
def test_a_changed_formula_function_is_named(term, change, path, monkeypatch):
    gf.gam(f"y ~ {term}", table(), env=ENV).save(path)
    change(monkeypatch)
    with pytest.raises(
        ValueError, match=r"the expression (sqrt|floor|round|poly|ns|exp)\(.* no longer gives"
    ):
        gf.load(path)


def test_a_changed_class_of_the_users_is_noticed(path):
    class Changed(Weibull):
        def mean(self, eta):
            return np.exp(eta[:, 0])

    MODELS["own-family"](table()).save(path)
    with pytest.raises(ValueError, match=r"the family's predictions no longer.*a class from `env`"):
        gf.load(path, {"Weibull": Changed})


def test_saving_and_loading_never_call_the_users_functions(path):
    calls = []

    def counted(values):
        calls.append(len(values))
        return values

    fit = gf.lm("y ~ log(counted(x + 1) * 2)", table(), env={"counted": counted})
    calls.clear()
    fit.save(path)
    gf.load(path, {"counted": counted})
    gf.load(path).save(path)
    assert not calls


def test_check_values_depend_on_the_file_alone(path):
    """A loaded model has no rows, so what it can compute again reveals none."""
    gf.gam("cost ~ s(log(x), k=5) + poly(z, 2) + g", table(), "tw").save(path)
    gf.load(path).save(again := path.with_name("again.gam"))
    with zipfile.ZipFile(path) as first, zipfile.ZipFile(again) as second:
        pairs = list(zip(document_of(path)["checks"], document_of(again)["checks"], strict=True))
        assert len(pairs) == 14
        for ours, theirs in pairs:
            names = [f"arrays/{check['values']['array']}.npy" for check in (ours, theirs)]
            assert first.read(names[0]) == second.read(names[1])


def test_a_noisy_basis_gets_a_tolerance_above_its_rounding_error(path, monkeypatch):
    """Summing its kernel in another order, as another BLAS would, moves this basis by about 1e-4."""
    gf.gam('y ~ s(x, bs="gp", k=60, m=5)', table()).save(path)
    evaluate = BASES["gp"].evaluate

    def backwards(self, x, derivative=0):
        return evaluate(
            replace(self, knots=self.knots[::-1], weights=self.weights[::-1].copy()), x, derivative
        )

    before = gf.load(path).predict(table())
    monkeypatch.setattr(BASES["gp"], "evaluate", backwards)
    close(gf.load(path).predict(table()), before, 0, 1e-5)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_is_checked(name, path):
    of_family(name).save(path)
    checked = {check["name"].removeprefix("the family's ") for check in document_of(path)["checks"]}
    assert checked >= {"link", "predictions", "variance", "the linear predictor", "the penalty"}
    assert ("distribution" in checked) == (name != "quantile")


def test_a_family_can_be_a_dataclass(path):
    @dataclass
    class Shaped(Weibull):
        unit: float

    fit = gf.gam("size ~ x", table(), Shaped(3.0))
    fit.save(path)
    family = gf.load(path, {"Shaped": Shaped}).family
    close([family.unit, *family.parameters], [3.0, *fit.family.parameters], 0)


def test_a_narrow_constant_keeps_its_meaning(path):
    data = table().assign(dose=np.resize([0.1, 0.2, 0.3], 320))
    fit = gf.lm("y ~ I(dose >= limit)", data, env={"limit": np.float32(0.2)})
    fit.save(path)
    close(gf.load(path).predict(data), fit.fitted)


def test_a_file_grows_with_the_levels_and_not_with_their_square(path, rng):
    levels = 100_000
    data = {"unit": np.arange(2 * levels) % levels, "x": rng.random(2 * levels)}
    data["y"] = data["x"] + rng.normal(size=levels)[data["unit"]] + rng.normal(size=2 * levels)
    fit = gf.gam('y ~ x + s(unit, bs="re")', data)
    fit.save(path)
    assert path.stat().st_size < 120 * levels
    close(gf.load(path).coef, fit.coef, 0)


@pytest.mark.parametrize(
    ("fit_to", "first", "second"),
    [
        (lambda data: gf.smooth_spline("y ~ x", data), "response_centre", "weight_unit"),
        (lambda data: gf.loess("y ~ x", data), "centre", "divisors"),
        (lambda data: gf.loess("y ~ x", data), "response_centre", "weight_unit"),
        (lambda data: gf.lasso("y ~ x + size", data), "lams", "deviance"),
        (lambda data: gf.lm("y ~ x", data), "public_to_columns", "internal_to_public"),
        (lambda data: gf.lm("y ~ x", data), "deviance", "null_deviance"),
    ],
)
def test_entries_read_into_the_wrong_places_fail_the_checks(fit_to, first, second, path):
    fit_to(table()).save(path)
    document = document_of(path)
    for record in records_in(document):
        if first in record and second in record:
            record[first], record[second] = record[second], record[first]
    rewrite(path, document)
    with pytest.raises(ValueError, match="no longer gives"):
        gf.load(path)


@pytest.mark.parametrize("entry", ["role", "coding", "centring"])
def test_an_unknown_choice_is_refused(entry, path):
    gf.gam("y ~ s(x) + g", table()).save(path)
    document = document_of(path)
    next(record for record in records_in(document) if entry in record)[entry] = "other"
    rewrite(path, document)
    with pytest.raises(ValueError, match=f"unknown {entry} 'other'"):
        gf.load(path)


def test_a_changed_distribution_is_noticed_in_any_units(path):
    class Lifetimes(Weibull):
        stretch = 1

        def cdf(self, y, eta, weights, scale):
            return -np.expm1(-((y / self.stretch / np.exp(eta[:, 0])) ** np.exp(self.parameters[0])))

    gf.gam("I(1000 * size) ~ x", table(), Lifetimes(1.0)).save(path)
    Lifetimes.stretch = 2
    with pytest.raises(ValueError, match="distribution in plain units no longer"):
        gf.load(path, {"Lifetimes": Lifetimes})


@pytest.mark.parametrize(
    ("term", "constant"),
    [
        ("I(g %in% given)", lambda data: data["g"].unique()[:2]),
        ("I(g %in% given)", lambda data: pd.Index(["a", "b"])),
        ("ns(x, knots=given)", lambda data: data["x"].quantile([0.3, 0.6])),
        ("I(round(10 * x) %in% given)", lambda data: range(4)),
    ],
)
def test_vectors_of_any_type_are_saved_from_env(term, constant, path):
    fit = gf.lm(f"y ~ {term}", table(), env={"given": constant(table())})
    fit.save(path)
    close(gf.load(path).predict(table()), fit.fitted)


def test_a_dataclass_keeps_what_its_constructor_does_not_take(path):
    @dataclass
    class Adapted(Weibull):
        unit: float = field(init=False, default=1.0)

        def adapted(self, response, levels):
            self.unit, self.rows = float(response.y.mean()), len(response.y)
            return self

    fit = gf.gam("size ~ x", table(), Adapted())
    fit.save(path)
    again = gf.load(path, {"Adapted": Adapted})
    close(again.predict(table()), fit.fitted)
    assert again.family.rows == fit.nobs


def test_a_function_held_by_a_family_is_refused_on_saving(path):
    family = Weibull(1.0)
    family.transform = np.exp
    with pytest.raises(ValueError, match="a function outside `env`"):
        gf.gam("size ~ x", table(), family).save(path)
