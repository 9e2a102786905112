"""Fits on a real local Dask cluster equal fits in memory."""

import datetime
import itertools
import os
import threading
from decimal import Decimal
from functools import partial

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import tqdm
from dask.callbacks import Callback
from distributed import Client, LocalCluster
from support import close, quietly, simulated

import gamformula as gf
from gamformula import progress
from gamformula.bases import Covariates, base
from gamformula.data import distributed
from gamformula.data.distributed import data as remote_data
from gamformula.data.distributed import summaries, tasks, witnessing
from gamformula.models.additive import engine

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def cluster():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    # Without a dashboard the scheduler still serves HTTP, by default on a port that may be taken.
    settings |= {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(**settings, silence_logs="CRITICAL") as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_cluster(cluster):
    with cluster.as_current(), dask.config.set(scheduler="distributed"):
        yield cluster


@pytest.fixture
def in_process():
    """The same task graphs without the network, which is quicker for testing what they compute."""
    with dask.config.set(scheduler="synchronous"):
        yield


def partitioned(data, *edges):
    parts = [dask.delayed(data.iloc[a:b]) for a, b in itertools.pairwise([0, *edges, len(data)])]
    return dd.from_delayed(parts, meta=data.iloc[:0])


def awkward():
    """Sorted rows, gaps, zero weights, and levels that only the last rows have."""
    data = simulated().sort_values("x").reset_index(drop=True)
    data.loc[390:, ["g", "site"]] = "0"
    data.loc[[3, 200], "z"], data.loc[100:120, "w"] = np.nan, 0
    return data


def assert_same_model(ours, theirs, data):
    assert list(ours.coef.index) == list(theirs.coef.index)
    assert (ours.nobs, ours.warnings) == (theirs.nobs, theirs.warnings)
    a, b = (quietly(fit.predict, data, type="link", se=True) for fit in (ours, theirs))
    close(a, b, 1e-4, 1e-5)
    close([ours.score, ours.deviance, ours.scale], [theirs.score, theirs.deviance, theirs.scale])
    close(ours.summary().smooths, theirs.summary().smooths, 1e-3, 1e-3)
    assert ours.summary().statistics.missing == theirs.summary().statistics.missing


def test_a_cluster_gives_the_in_memory_fit_and_predicts_lazily(on_cluster):
    data, formula = awkward(), "count ~ s(x) + cc(hour) + te(z, u, k=4) + g + offset(log(exposure))"
    frame = partitioned(data, 0, 101, 110, 385)  # one partition is empty, and one has only zero weights
    fit, local = (gf.gam(formula, table, "poisson", weights="w") for table in (frame, data))
    assert_same_model(fit, local, data)
    lazy = fit.predict(frame, se=True)
    assert dask.is_dask_collection(lazy)
    close(lazy.compute(), local.predict(data, se=True), 1e-4)


def test_a_killed_worker_changes_nothing(on_cluster, monkeypatch):
    data, passes, usual = simulated(), itertools.count(), distributed.DaskData.sum
    victim = next(iter(on_cluster.run(os.getpid).values()))

    def fatal(part):
        return os._exit(1) if os.getpid() == victim else part

    def sum_with_an_accident(self, *arguments):
        if next(passes) == 3:
            self = distributed.DaskData(self.frame.map_partitions(fatal, meta=self.frame._meta), self.reader)
        return usual(self, *arguments)

    monkeypatch.setattr(distributed.DaskData, "sum", sum_with_an_accident)
    fit = gf.gam("yes ~ s(x) + g", partitioned(data, *range(50, 400, 50)), "binomial")
    assert victim not in on_cluster.run(os.getpid, on_error="ignore").values()
    on_cluster.wait_for_workers(2, timeout=60)
    assert_same_model(fit, gf.gam("yes ~ s(x) + g", data, "binomial"), data)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        (
            'y ~ s(x, z, k=15) + s(site, bs="re") + s(hour, bs="re") + relevel(g, "0") * I(x > 0.9 & u < 0.5)',
            "gaussian",
        ),
        ("h ~ factor(hour %% 3) + s(x, by=factor(hour %% 3), bs='cr') + ti(z, u) + s(age, by=v)", "binomial"),
        ("cbind(wins * (g != '0'), trials - wins) ~ s(z) + g", "binomial"),
        ("size ~ s(x) + I(g == '0') + poly(z, 2, raw=TRUE)", "Gamma"),
        ("count ~ s(x) + g", "nb"),
        (["y ~ s(x) + g", "~ s(z) + offset(u / 5)"], "gaulss"),
    ],
)
def test_any_partitioning_gives_the_in_memory_fit(formula, family, in_process):
    data = awkward()
    local = quietly(gf.gam, formula, data, family, weights="w")
    fit = quietly(gf.gam, formula, partitioned(data, 0, 7, 180, 385), family, weights="w")
    assert_same_model(fit, local, data)
    close(fit.aic, local.aic, 1e-5)
    close(fit.concurvity(), local.concurvity(), atol=1e-4)


def test_knots_and_the_pilot_fit_do_not_depend_on_partitions(in_process, monkeypatch, rng):
    monkeypatch.setattr(base, "MOST_POINTS", 101)
    monkeypatch.setattr(summaries, "_BUCKET_POINTS", 1500)
    monkeypatch.setattr(engine, "PILOT_FROM", 0)
    data = pd.DataFrame({"x": rng.normal(size=6000).round(3), "z": rng.uniform(size=6000)})
    data["y"] = rng.poisson(np.exp(np.sin(data.x) + data.z))
    frame, formula = partitioned(data, 10, 2500), "y ~ s(x, bs='cr') + s(x, z, k=8)"
    fit, local = (gf.gam(formula, table, "poisson") for table in (frame, data))
    for keys in (("number:x",), ("number:x", "number:z")):
        ours = fit._state.resumable.data.summarise([keys])[keys]
        theirs = Covariates.of(data[[key[-1] for key in keys]].to_numpy()).thinned()
        assert np.array_equal(ours.points, theirs.points)
        assert np.array_equal(ours.counts, theirs.counts)
    expected = local.predict(data, "link", se=True)
    close((fit.predict(data, "link") - expected["fit"]) / expected["se"], 0, atol=0.005)


def test_large_partitions_and_many_of_them_change_nothing(in_process, monkeypatch):
    monkeypatch.setattr(remote_data, "SHARD_ROWS", 3)
    monkeypatch.setattr(witnessing, "_MANY_WITNESSES", 30)
    monkeypatch.setattr(tasks, "_PROGRESS_STEPS", 2)
    data, formula = awkward(), 'y ~ s(x) + g + s(site, bs="re")'
    fit, local = (
        gf.gam(formula, table, weights="w") for table in (partitioned(data, *range(40, 400, 40)), data)
    )
    assert_same_model(fit, local, data)


@pytest.mark.parametrize("scheduler", ["on_cluster", "in_process"])
def test_the_bar_follows_the_passes(scheduler, request, monkeypatch, capsys):
    request.getfixturevalue(scheduler)
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(tqdm, "tqdm", partial(tqdm.tqdm, mininterval=0))
    gf.gam("y ~ s(x)", partitioned(simulated(), 200), progress=True)
    assert "pass 3:  50%" in capsys.readouterr().err


def test_a_partition_is_read_by_the_task_that_uses_it(tmp_path):
    """Otherwise the scheduler may move it from one worker to another."""
    dd.from_pandas(simulated(), npartitions=4).to_parquet(tmp_path)
    results = []
    with Callback(posttask=lambda key, result, *_: results.append(result)):
        sizes = dask.compute(*tasks.each_partition(len, dd.read_parquet(tmp_path)), scheduler="synchronous")
    assert sum(sizes) == 400
    assert not any(isinstance(result, pd.DataFrame) for result in results)


def test_what_cannot_be_done_by_partition_says_so(in_process):
    data = simulated()
    frame = partitioned(data, 200)
    with pytest.raises(gf.FormulaError, match=r"scale\(\) learns from all rows"):
        gf.lm("y ~ scale(x)", frame)
    with pytest.raises(gf.FormulaError, match="Did you mean 'age'"):
        gf.gam("y ~ s(agee)", frame)
    with pytest.raises(gf.DataError, match="name of a column"):
        gf.gam("y ~ s(x)", frame, weights=data.w.to_numpy())
    with pytest.raises(gf.DataError, match="row 333"):
        gf.gam("y ~ s(x)", partitioned(data.assign(x=data.x.where(data.index != 333, np.inf)), 200))
    with pytest.raises(gf.DataError, match="fitted on Dask"):
        gf.lm("y ~ x", frame).residuals()


def test_a_factor_inside_a_number_shows_all_its_levels(in_process):
    data, formula = simulated(), "y ~ as.numeric(factor(round(200 * u)))"
    close(gf.lm(formula, partitioned(data, 200)).coef, gf.lm(formula, data).coef)


@pytest.mark.parametrize("term", ["g", 's(g, bs="re")', 's(big, bs="re")'])
def test_no_level_is_lost_or_invented(term, in_process):
    data = simulated().assign(big=lambda d: 15 * 10**17 + d.index % 60)
    data.loc[[101, 151], "g"], data.loc[7, "g"] = "rare", "untried"
    data.loc[[7, 101], ["wins", "trials"]], data.loc[151, ["wins", "trials"]] = 0, [1, 2]
    formula = f"cbind(wins, trials - wins) ~ x + {term}"
    fit, local = (gf.gam(formula, table, "binomial") for table in (partitioned(data), data))
    assert_same_model(fit, local, data.drop(7))


@pytest.mark.parametrize(
    "term", ["cut(x, ends)", "cut(x, 0:2 / 2)", "scale(x, 0.5, 2)", "scale(x, 1, FALSE)", "sin(pi * x)"]
)
def test_constants_leave_nothing_to_learn(term, in_process):
    data, env = simulated(), {"ends": [0, 0.3, 1], "unused": threading.Lock()}
    fit = gf.lm(f"y ~ {term}", partitioned(data, 200), env=env)
    close(fit.coef, gf.lm(f"y ~ {term}", data, env=env).coef)
    assert list(fit._state.resumable.data.frame.columns.sort_values()) == ["x", "y"]


@pytest.mark.parametrize(
    "term",
    [
        "polym(x, z, degree=2)",
        "cut(x, c(4))",
        "scale(x, 0.5)",
        "ns(x, knots=NULL, df=4, Boundary.knots=c(0, 1))",
        "centred(x)",
        "share(x)",
        "high(x)",
    ],
)
def test_a_term_that_needs_all_rows_is_refused(term, in_process):
    env = {"centred": lambda x: x - x.mean(), "share": lambda x: x / x.max(), "high": lambda x: x > x.mean()}
    with pytest.raises(ValueError, match=r"learns from all rows|depends on the other rows"):
        gf.lm(f"y ~ {term}", partitioned(awkward(), 200), env=env)


def test_a_frame_that_changes_or_vanishes_is_named(in_process, tmp_path):
    data, file = simulated(), tmp_path / "rows.parquet"
    data.to_parquet(file)
    first, second = (gf.gam("yes ~ s(x)", dd.read_parquet(file), "binomial") for _ in range(2))
    data.assign(x=data.x.to_numpy()[::-1]).to_parquet(file)
    with pytest.raises(gf.DataError, match="different rows"):
        first.save(tmp_path / "model.gam")
    file.unlink()
    with pytest.raises(FileNotFoundError, match="must still exist"):
        second.save(tmp_path / "model.gam")


def test_unusable_frames_get_the_cause(in_process):
    frame = partitioned(simulated(), 200)
    with pytest.raises(gf.DataError, match="the data is empty"):
        gf.gam("y ~ s(x)", frame[frame.x > 2])
    with pytest.raises(gf.DataError, match="no values in 'x'"):
        gf.gam("y ~ s(x)", frame.assign(x=np.nan))
    for fitter, data in ((gf.lasso, frame), (gf.gam, frame.x)):
        with pytest.raises(gf.DataError, match=r"data\.compute\(\)"):
            fitter("y ~ x + z", data)


@pytest.mark.parametrize("plain", [lambda x: x * x, lambda x: x > 0.7, lambda x: "ab"[int(x > 0.7)]])
def test_a_function_need_not_work_on_no_rows(plain, in_process):
    data, env = simulated(), {"f": np.vectorize(plain)}
    frame = partitioned(data, 0, 200)
    fit = gf.lm("y ~ f(x)", frame, env=env)
    close(fit.predict(frame).compute(), gf.lm("y ~ f(x)", data, env=env).fitted)


OBJECTS = {
    "dates": lambda k: datetime.date(2020, 1, 1) + datetime.timedelta(k),
    "numbers": lambda k: Decimal(k) / 4,
    "durations": lambda k: datetime.time(k, 30),
}


def as_objects(kind, data):
    return data.assign(t=pd.Series([OBJECTS[kind](k) for k in (data.hour % 12).tolist()], dtype=object))


@pytest.mark.tables
@pytest.mark.parametrize("kind", OBJECTS)
@pytest.mark.parametrize("build", ["from_pandas", "persisted", "from_delayed"])
def test_objects_that_dask_made_text_are_not_taken_for_levels(kind, build, in_process):
    data = as_objects(kind, simulated())

    def frame():
        whole = partitioned(data, 200) if build == "from_delayed" else dd.from_pandas(data, npartitions=2)
        return whole.persist() if build == "persisted" else whole

    for formula in ("y ~ t", "y ~ t + s(x, by=t, k=3)"):
        is_unknown = kind == "numbers" and build == "persisted"
        expect, trouble = (pytest.warns, gf.ModelWarning) if is_unknown else (pytest.raises, gf.DataError)
        with expect(trouble, match=f"Dask makes such text of {kind}"):
            gf.gam(formula, frame())
    assert len(gf.lm("y ~ factor(t)", frame()).coef) == 12
    with dask.config.set({"dataframe.convert-string": False}):
        close(gf.lm("y ~ t", frame()).coef, gf.lm("y ~ t", data).coef)


@pytest.mark.tables
@pytest.mark.parametrize("kind", ["dates", "numbers"])
def test_objects_that_dask_made_text_convert_where_numbers_are_needed(kind, in_process):
    data, formula = as_objects(kind, simulated()), "y ~ s(t) + I(x * b) + b"
    data["b"] = (data.h == "yes").astype(object).where(data.index != 3, None)
    frame = dd.from_pandas(data, npartitions=3)
    fit, local = gf.gam(formula, frame), gf.gam(formula, data)
    for predicted in (fit.predict(data), fit.predict(frame).compute(), local.predict(frame).compute()):
        close(predicted, local.predict(data), 1e-5)


@pytest.mark.tables
def test_text_that_began_as_text_is_levels(in_process, tmp_path):
    data = simulated().assign(code=lambda d: (d.hour % 4).astype(str))
    data.to_parquet(tmp_path / "rows.parquet")
    for frame in (dd.from_pandas(data, npartitions=2), dd.read_parquet(tmp_path / "rows.parquet")):
        close(gf.lm("y ~ code", frame[frame.x > 0].assign(other=1)).coef, gf.lm("y ~ code", data).coef)


@pytest.mark.tables
def test_a_persisted_frame_of_codes_and_months_still_fits(in_process):
    data = simulated().assign(
        code=lambda d: (d.hour % 4).astype(str), month=lambda d: "2020-0" + (1 + d.index % 5).astype(str)
    )
    with pytest.warns(gf.ModelWarning, match="fitted as 4 levels"):
        fit = gf.lm("y ~ code + month", dd.from_pandas(data, npartitions=2).persist())
    close(fit.coef, gf.lm("y ~ code + month", data).coef)


def test_names_are_told_from_levels_by_all_the_rows(in_process):
    data = simulated().assign(pair=lambda d: "p" + (d.index // 2).astype(str))
    assert len(gf.lm("y ~ pair", partitioned(data, 200)).coef) == 200
    with pytest.raises(gf.DataError, match="nearly all of the 400 rows"):
        gf.lm("y ~ name", partitioned(data.assign(name="n" + data.index.astype(str)), 200))


@pytest.mark.parametrize(
    "term",
    [
        "interaction(relevel(g, 'c'), rare)",
        "interaction(relevel(g, 3), cut(v, c(-Inf, -1, 0, 1, Inf)))",
        "interaction(g == 'c', rare)",
        "interaction(ordered(g) >= 'b', rare)",
        "interaction(factor(g, labels=c('A', 'B', 'C')), rare)",
        "as.numeric(interaction(g, rare, drop=TRUE))",
        "s(I(x + (rare == 'r')))",
    ],
)
def test_sorted_partitions_need_not_hold_the_level_that_a_term_names(term, in_process):
    data = simulated().sort_values("g", ignore_index=True).assign(rare="q")
    data.loc[[2, 51, 52, 399], "rare"], data.loc[[5, 203], "rare"] = "p", "r"
    data.loc[[1, 150], "v"] = -5, 5
    first, second = data.g.searchsorted(["b", "c"])
    data.loc[[first + 1, first + 33], "rare"] = "r", "p"
    fit, local = (quietly(gf.gam, f"y ~ {term}", table) for table in (partitioned(data, first, second), data))
    assert_same_model(fit, local, data)


def test_a_removed_column_is_not_read(in_process):
    data = simulated()[["y", "x", "z"]]
    fit = gf.lm("y ~ . - z", partitioned(data, 200))
    assert list(fit._state.resumable.data.frame.columns) == ["y", "x"]
    with pytest.raises(gf.FormulaError, match="no column named 'zz'"):
        gf.lm("y ~ . - zz", partitioned(data, 200))
