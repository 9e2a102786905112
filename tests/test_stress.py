"""A quick slice of benchmarks/stress.py."""

import audit
import pytest
from random_models import random_case

from gamformula.models.additive import engine

SMALL, PILOTED = (80, 600), (9000, 14_000)


def assert_same(fit, twin, case):
    assert twin.converged == fit.converged
    if fit.converged and not audit.is_noise_free(fit):
        assert audit.distance(fit, twin, case) < audit.SAME_FIT


@pytest.mark.parametrize("seed", range(40))
def test_every_method_answers_and_the_order_of_rows_does_not_matter(seed):
    case = random_case(seed, SMALL)
    with audit.strictly():
        fit = case.fit()
        audit.use_every_method(fit, case, plots=seed % 20 == 0)
        if not case.depends_on_order:
            assert_same(fit, case.shuffled().fit(), case)


@pytest.mark.parametrize("seed", range(100, 116))
def test_shortcuts_change_nothing(seed, monkeypatch):
    case = random_case(seed, PILOTED)
    monkeypatch.setattr(engine, "PILOT_FROM", 0)
    with audit.strictly():
        fit = case.fit()
        with audit.without_shortcuts():
            assert_same(fit, case.fit(), case)
        if seed % 4 == 0 and case.runs_on_dask:
            assert_same(fit, case.on_dask().fit(), case)


@pytest.mark.parametrize("seed", range(200, 220))
def test_grouped_models_answer_alike_in_any_order_and_storage(seed):
    case = random_case(seed, SMALL, grouped=True)
    with audit.strictly():
        with audit.sparse_storage():
            fit = case.fit()
        audit.use_every_method(fit, case, plots=seed % 10 == 0)
        twin = (case if case.depends_on_order else case.shuffled()).fit()
        if (case.family, case.options.get("link")) != (
            "gaussian",
            "log",
        ):  # that likelihood has several modes
            assert_same(fit, twin, case)
