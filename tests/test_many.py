"""gam_many gives each response what gam gives it, however the responses are held or shared out."""

import pickle
import threading
from contextlib import contextmanager, nullcontext

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, Event, LocalCluster
from scipy import sparse
from support import close, quietly

import gamformula as gf
from gamformula import progress
from gamformula.design.layout import Layout
from gamformula.matrix import Dense
from gamformula.models.additive.many import fitting, spreading
from gamformula.models.additive.many.batch import Job

ROWS, COUNT = 160, 6
MODEL = "y ~ s(x, k=6) + g"


@pytest.fixture
def covariates(rng):
    d = pd.DataFrame({"x": rng.random(ROWS), "z": rng.random(ROWS), "t": np.arange(ROWS)})
    d = d.assign(g=rng.choice(list("abc"), ROWS), id=(d.t // 8).astype(str), w=rng.uniform(1, 2, ROWS))
    return d.assign(total=40, event=rng.random(ROWS) < 0.8).set_axis([f"cell{at}" for at in range(ROWS)])


@pytest.fixture
def counts(covariates, rng):
    curves = np.sin(np.outer(covariates.x, rng.uniform(2, 6, COUNT))) * rng.uniform(0, 0.6, COUNT)
    values = 1 + rng.poisson(np.exp(1.5 + curves) * rng.gamma(8, 1 / 8, curves.shape))
    return pd.DataFrame(values, covariates.index).add_prefix("gene")


@contextmanager
def two_workers():
    settings = {"n_workers": 2, "threads_per_worker": 1, "processes": False}
    settings |= {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(**settings, silence_logs="CRITICAL") as cluster, Client(cluster):
        yield


def assert_as_gam(fits, name, single):
    summary = single.summary()
    for table in ("smooths", "parametric", "terms"):
        stacked, expected = getattr(fits, table), getattr(summary, table)
        own = stacked[stacked.index.get_level_values("response") == name].droplevel("response")
        assert own.index.tolist() == expected.index.tolist()
        close(own[expected.columns], expected, atol=1e-12)
    close(fits.fitted[name].loc[single.fitted.index], single.fitted)
    close(fits.statistics.loc[name, ["nobs", "edf", "deviance"]], [single.nobs, single.edf, single.deviance])
    assert fits.converged[name] == single.converged
    assert set(single.warnings) <= set(fits.warnings.get(name, ()))


@pytest.mark.parametrize(
    ("formula", "arguments"),
    [
        (MODEL, {}),
        (MODEL, {"family": "nb", "weights": "w"}),
        (MODEL, {"family": "poisson", "method": "GCV", "offset": "z"}),
        (MODEL, {"family": "tw"}),
        (MODEL, {"family": "quantile(0.7)"}),
        (MODEL, {"vcov": "~id", "sampling_weights": "w"}),
        (MODEL, {"correlation": "corAR1(form = ~ t | id)"}),
        (MODEL, {"method": "NCV", "nei": "id"}),
        (MODEL, {"family": "Gamma", "link": "log", "sp": [0.1]}),
        ("log(y) ~ te(x, z, k=3) + I(2 * x)", {"select": True}),
        ("cbind(y, total - y) ~ s(x) + offset(z)", {"family": "quasibinomial"}),
        ("y ~ s(x) + (1 + z | id)", {}),
        ("y ~ s(x, df=3)", {"family": "poisson"}),
        ('y ~ s(x, k="auto")', {}),
        ("y ~ s(x) + dl(y, lags=c(1, 4), k=c(3, 3))", {}),
        ('Surv(y, event) ~ s(x) + s(id, bs="re")', {"family": "cox.ph"}),
        (["y ~ s(x)", "~ z"], {"family": "gaulss"}),
    ],
)
def test_each_response_gets_the_fit_of_gam(covariates, counts, formula, arguments):
    counts = counts.iloc[:, :3]
    fits = quietly(gf.gam_many, formula, covariates, counts, **arguments)
    assert not fits.failures
    for name, y in counts.items():
        assert_as_gam(fits, name, quietly(gf.gam, formula, covariates.assign(y=y), **arguments))


def test_classes_can_differ_between_responses(covariates, rng):
    classes = pd.DataFrame({"two": rng.choice(["a", "b"], ROWS), "three": rng.choice(["a", "b", "c"], ROWS)})
    fits = quietly(gf.gam_many, "y ~ x", covariates, classes, "multinom")
    for name, y in classes.items():
        assert_as_gam(fits, name, quietly(gf.gam, "y ~ x", covariates.assign(y=y.array), "multinom"))


def test_the_model_matrix_is_built_once_for_a_batch(covariates, counts, monkeypatch):
    built, build = [], Layout.matrices

    def counting(layout, *given, **named):
        built.extend(layout.penalised)  # the null model has no smooth
        return build(layout, *given, **named)

    monkeypatch.setattr(Layout, "matrices", counting)
    quietly(gf.gam_many, MODEL, covariates, counts.iloc[:, :4], "nb")
    assert len(built) == 1


def test_fixed_weights_give_one_cross_product_for_a_batch(covariates, counts, monkeypatch):
    formed, usual = [], Dense.gram
    monkeypatch.setattr(Dense, "gram", lambda *arguments: formed.append(1) or usual(*arguments))
    monkeypatch.setattr(spreading, "_FIRST_BATCH", COUNT)
    fits = quietly(gf.gam_many, MODEL, covariates, counts, weights="w")
    assert len(formed) == 1
    assert_as_gam(fits, "gene5", quietly(gf.gam, MODEL, covariates.assign(y=counts.gene5), weights="w"))


def test_columns_in_a_multiindex_are_named_as_for_gam(covariates, counts):
    nested = pd.concat({"cell": covariates[["x"]]}, axis=1)
    formula = "y ~ s(`('cell', 'x')`, k=6)"
    fits = quietly(gf.gam_many, formula, nested, counts)
    close(fits.fitted["gene1"], quietly(gf.gam, "y ~ s(x, k=6)", covariates.assign(y=counts.gene1)).fitted)


def test_troubled_responses_are_named_and_stop_no_other(covariates, counts):
    messy = counts.astype(float).assign(gene0=2.0, gene2=np.nan, gene3=-1.5 * counts.gene3, note="see above")
    messy.iloc[:5, [1, 5]] = np.nan
    with pytest.warns(gf.ModelWarning) as caught:
        fits = gf.gam_many(MODEL, covariates, messy, "nb")
    assert len(caught) == 1
    assert "4 could not be fitted: 'gene0', 'gene2', 'gene3', 'note'" in str(caught[0].message)
    assert "constant" in fits.failures["gene0"]
    assert "no usable rows" in fits.failures["gene2"]
    assert fits.warnings["gene1"][0] == "the response lacks 5 of its 160 values"
    assert fits.converged.tolist() == [False, True, False, False, True, True, False]
    assert fits.fitted.notna().sum().tolist() == fits.statistics.nobs.tolist() == [0, 155, 0, 0, 160, 155, 0]
    for name in ("gene1", "gene4", "gene5"):
        assert_as_gam(fits, name, quietly(gf.gam, MODEL, covariates.assign(y=messy[name]), "nb"))
    with pytest.raises(gf.DataError, match="constant"):
        fits["gene0"]


def test_first_responses_with_too_few_rows_stop_no_other(covariates, counts):
    messy = counts.astype(float)
    messy.iloc[4:, :5] = np.nan
    assert quietly(gf.gam_many, MODEL, covariates, messy).converged.tolist() == [False] * 5 + [True]


def test_a_response_that_is_also_a_covariate_is_named(covariates):
    with pytest.warns(gf.ModelWarning, match="1 had gaps or warnings: 'x'"):
        fits = gf.gam_many(MODEL, covariates, ["x", "z"])
    assert "only rounding error" in fits.warnings["x"][0]
    assert "only rounding error" in str(fits["x"].summary())


@pytest.mark.parametrize("without", [[0], [1], [0, 1], [0, 1, 2]])
def test_rows_without_trials_are_left_out_of_their_own_response_only(covariates, counts, without):
    counts = counts.iloc[:, :3].copy()
    counts.iloc[:4, without], covariates["others"] = 0, np.where(covariates.t < 4, 0, 9)
    fits = quietly(gf.gam_many, "cbind(y, others) ~ s(x)", covariates, counts, "binomial")
    assert fits.statistics.nobs.tolist() == [156 if at in without else 160 for at in range(3)]


def test_first_responses_that_do_not_suit_the_formula_stop_no_other(covariates, rng):
    classes = rng.integers(0, [2, 2, 2, 2, 3], (ROWS, 5))
    fits = quietly(gf.gam_many, ["y ~ x", "~ z"], covariates, classes, "multinom")
    assert fits.converged.tolist() == [False] * 4 + [True]


def test_a_faulty_formula_is_not_tried_on_every_response(covariates, counts, monkeypatch):
    tried, table = [], Job.table
    monkeypatch.setattr(Job, "table", lambda job, response: tried.append(1) or table(job, response))
    monkeypatch.setattr(spreading, "_MOST_FAULTS", 3)
    with pytest.raises(gf.FormulaError, match="no column named 'xx'"):
        gf.gam_many("y ~ xx", covariates, counts)
    assert len(tried) < COUNT


def test_a_coordinate_is_not_mistaken_for_the_response(covariates, counts):
    places = covariates.rename(columns={"z": "y"})
    for data in (places, places.set_index("y")):
        with pytest.raises(gf.FormulaError, match="y stands for each response in turn, and is also a column"):
            gf.gam_many("y ~ s(x, y)", data, counts.to_numpy())


@pytest.mark.parametrize(
    ("formula", "family"),
    [("log(y / w) ~ x", "gaussian"), (["y ~ x", "w ~ x"], "mvn"), ("self ~ x", "gaussian")],
)
def test_the_left_side_can_have_any_name_and_use_another_response(covariates, formula, family):
    fits = quietly(gf.gam_many, formula, covariates, ["z", "w"], family)
    assert_as_gam(
        fits,
        "z",
        quietly(gf.gam, formula, covariates.eval("y = z").join(covariates.z.rename("self")), family),
    )


def test_the_left_side_can_use_the_index(covariates, counts):
    arguments = {"responses": counts.to_numpy()[:, :1], "family": "quasibinomial"}
    fits, expected = (
        quietly(gf.gam_many, "cbind(y, total - y) ~ x", data, **arguments)
        for data in (covariates.set_index("total"), covariates)
    )
    close(fits.parametric, expected.parametric)


def test_labels_that_would_pair_the_rows_otherwise_are_refused(covariates, counts):
    numbered, backwards = covariates.reset_index(names="cell"), counts.iloc[::-1]
    as_text = counts.set_axis(numbered.index.astype(str)).iloc[::-1]
    for data, responses, advice in [
        (numbered, backwards, r"responses\.loc\[data\['cell'\]\]"),
        (pl.DataFrame(numbered[["cell", "x"]].to_dict("list")), backwards, "the data's column 'cell'"),
        (numbered.assign(cell=1000 + numbered.t), counts.set_axis(1000 + covariates.t).iloc[::-1], "'cell'"),
        (numbered, as_text, "label their rows differently"),
        (covariates, dict(backwards.items()), "label their rows differently"),
        (dict(covariates.items()), backwards, "label their rows differently"),
    ]:
        with pytest.raises(gf.DataError, match=advice):
            gf.gam_many("y ~ x", data, responses)


def test_a_table_without_labels_goes_by_position(covariates, counts):
    expected = quietly(gf.gam_many, "y ~ x", covariates, counts)
    backwards = np.arange(ROWS)[::-1]
    for data, responses in [
        (covariates.set_axis(backwards), pl.from_numpy(counts.to_numpy())),
        ({"x": covariates.x.to_numpy()}, counts.set_axis(backwards)),
        (dict(covariates.set_axis(backwards).items()), counts.set_axis(backwards)),
        (covariates.reset_index(names="cell"), counts),
        (covariates.set_axis(backwards), counts.set_axis(backwards.astype(str))),
    ]:
        close(quietly(gf.gam_many, "y ~ x", data, responses).parametric, expected.parametric)


@pytest.mark.parametrize("held", [np.array, pd.Series, pd.Index, tuple])
def test_names_can_be_in_any_sequence(covariates, held):
    assert list(quietly(gf.gam_many, "y ~ x", covariates, held(["z", "w"]))) == ["z", "w"]


def test_the_false_discovery_rate_is_benjamini_and_hochbergs_for_each_term(covariates, counts):
    fits = quietly(gf.gam_many, "y ~ s(x) + s(z)", covariates, counts)
    for _, table in fits.smooths.groupby("term"):
        descending = table.sort_values("p_value", ascending=False)
        expected = np.minimum.accumulate(descending.p_value * COUNT / np.arange(COUNT, 0, -1))
        close(descending.fdr, expected)


@pytest.mark.tables
@pytest.mark.parametrize(
    "held",
    [
        np.asarray,
        lambda own: sparse.csr_matrix(own.to_numpy()),
        lambda own: own.astype(pd.SparseDtype(float, 0)),
        lambda own: own.astype("Int64").reset_index(drop=True),
        lambda own: pl.from_numpy(own.to_numpy()),
        lambda own: da.from_array(own.to_numpy(), chunks=(50, 4)),
        lambda own: da.from_array(own.to_numpy(), chunks=(50, 4)).map_blocks(sparse.csr_matrix),
    ],
)
def test_any_kind_of_matrix_gives_the_same_fits(covariates, counts, held):
    expected, fits = (quietly(gf.gam_many, MODEL, covariates, own) for own in (counts, held(counts)))
    close(fits.smooths, expected.smooths)
    close(fits.fitted, expected.fitted)
    assert fits.fitted.index.equals(covariates.index)
    close(quietly(fits.__getitem__, list(fits)[-1]).fitted, expected.fitted.iloc[:, -1])


def test_responses_can_be_columns_of_the_data(covariates, counts):
    wide = pd.concat([covariates[["x"]], counts], axis=1)
    for data in (wide, dict(wide.items())):
        fits = quietly(gf.gam_many, "~ . + gene0", data, list(counts)[1:])
        assert list(fits) == list(counts)[1:]
        assert fits.parametric.loc["gene1"].index.tolist() == ["(Intercept)", "x", "gene0"]


def test_a_dot_keeps_columns_that_only_share_a_responses_name(covariates, counts):
    numbered = pd.DataFrame(covariates[["x", "z"]].to_numpy())
    assert len(quietly(gf.gam_many, "y ~ .", numbered, counts.to_numpy()).parametric.loc[0]) == 3


def test_processes_and_workers_give_the_same_fits(covariates, counts, monkeypatch):
    arguments = {"formula": "y ~ s(bend(x))", "data": covariates, "env": {"bend": lambda x: x**2}}
    counts = counts.assign(constant=1)
    expected = quietly(gf.gam_many, responses=counts, **arguments)
    monkeypatch.setattr(spreading, "_WORTH_PROCESSES", 0)
    monkeypatch.setattr(spreading, "pool_size", lambda: 2)
    on_cores = quietly(gf.gam_many, responses=counts, **arguments)
    with two_workers():
        on_dask = quietly(gf.gam_many, responses=da.from_array(counts.to_numpy(), (80, 3)), **arguments)
    for fits in (on_cores, on_dask):
        close(fits.smooths, expected.smooths)
        close(fits.fitted, expected.fitted)
        assert list(fits.failures.values()) == [expected.failures["constant"]]


def test_progress_on_dask_does_not_wait_for_the_first_batch(covariates, counts, monkeypatch):
    def first_waits(block, block_id):
        assert block_id[1] or Event("counted").wait(60)
        return block

    expected = quietly(gf.gam_many, MODEL, covariates, counts)
    monkeypatch.setattr(progress, "counted", lambda *_: nullcontext(lambda count: Event("counted").set()))
    held = da.from_array(counts.to_numpy(), (ROWS, 3)).map_blocks(first_waits, meta=np.zeros((0, 0), int))
    with two_workers():
        close(quietly(gf.gam_many, MODEL, covariates, held).smooths, expected.smooths)


def test_a_function_that_cannot_be_sent_to_a_process_is_used_here(covariates, counts, monkeypatch):
    lock = threading.Lock()

    def bend(x):
        with lock:
            return x**2

    expected = quietly(gf.gam_many, "y ~ I(x^2)", covariates, counts)
    monkeypatch.setattr(spreading, "_WORTH_PROCESSES", 0)
    monkeypatch.setattr(spreading, "pool_size", lambda: 2)
    close(quietly(gf.gam_many, "y ~ bend(x)", covariates, counts, env={"bend": bend}).fitted, expected.fitted)


def test_very_many_fitted_values_are_found_only_on_request(covariates, counts, monkeypatch):
    counts = counts.assign(constant=1)
    expected = quietly(gf.gam_many, MODEL, covariates, counts)
    monkeypatch.setattr(fitting, "_MOST_FITTED", 0)
    fits = quietly(gf.gam_many, MODEL, covariates, counts)
    assert len(pickle.dumps(fits)) < len(pickle.dumps(expected)) - 8 * ROWS * COUNT
    pd.testing.assert_frame_equal(fits.fitted, expected.fitted)


def test_a_response_that_has_changed_is_not_fitted_again_in_silence(covariates, counts, monkeypatch):
    monkeypatch.setattr(fitting, "_MOST_FITTED", 0)
    values, weights = counts.to_numpy(float, copy=True), np.ones(ROWS)
    fits = quietly(gf.gam_many, MODEL, covariates, values, weights=weights)
    values[:, 2] -= values[:, 2].mean()  # which leaves the deviance as it was
    for request in (lambda: fits[2], lambda: fits.fitted):
        with pytest.raises(gf.DataError, match="response 2 or its data has changed"):
            quietly(request)
    weights[:80] = 3
    with pytest.raises(gf.DataError, match="has changed"):
        quietly(fits.__getitem__, 0)
    with pytest.raises(KeyError, match="no response named 9"):
        fits[9]
    with pytest.raises(TypeError, match="the name of one response"):
        fits[[0, 1]]


def test_progress_counts_the_responses(covariates, counts, monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    quietly(gf.gam_many, MODEL, covariates, counts, progress=True)
    assert f"/{COUNT} " in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda own: own.T, r"transpose it with \.T"),
        (lambda own: own.iloc[::-1], r"responses\.loc\[data\.index\]"),
        (lambda own: own.set_axis(["a"] * COUNT, axis=1), "several columns named 'a'"),
        (lambda own: own.gene0, "For one response, use gf.gam"),
        (lambda own: own.gene0.to_numpy(), "For one response, use gf.gam"),
        (lambda own: own.to_numpy().tolist(), "must hold names"),
        (lambda own: "poisson", "`responses` must be a table, .* not str"),
        (lambda own: set(own), "`responses` must be a table, .* not set"),
        (lambda own: own.iloc[:, :0], "no columns"),
        (lambda own: 0 * own, "no response could be fitted. For 'gene0': the response y is constant"),
    ],
)
def test_responses_that_do_not_suit_the_data_are_refused(covariates, counts, change, message):
    with pytest.raises(gf.DataError, match=message):
        gf.gam_many(MODEL, covariates, change(counts))


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("y ~ s(xx)", {}, "no column named 'xx'"),
        ("cbind(y, n - y) ~ x", {}, "just one name"),
        (MODEL, {"wieghts": "w"}, "Did you mean 'weights'"),
        (MODEL, {"weights": "w", "method": "REM"}, "unknown method"),
    ],
)
def test_a_fault_in_the_call_is_raised_at_once(covariates, counts, formula, arguments, message):
    with pytest.raises(gf.FormulaError, match=message):
        gf.gam_many(formula, covariates, counts, **arguments)
