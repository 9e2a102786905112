"""Tasks that go through their stages together."""

import pytest

from gamformula.errors import ModelWarning, collecting, warn
from gamformula.models.additive.many import lockstep


def task(name, stages, log):
    with collecting() as notes:
        for stage in range(stages):
            log.append(f"{name}{stage}")
            warn(name)
            yield
    return notes


@pytest.mark.parametrize(
    ("seconds", "order"),
    [(float("inf"), "a0 b0 c0 a1 c1 c2"), (-1, "a0 a1 b0 c0 c1 c2")],
    ids=["quick", "slow"],
)
def test_only_quick_tasks_wait_for_each_other_and_each_keeps_its_own_warnings(seconds, order, monkeypatch):
    monkeypatch.setattr(lockstep, "_STAGE_SECONDS", seconds)
    log = []
    found = lockstep.in_lockstep([task("a", 2, log), task("b", 1, log), task("c", 3, log)])
    assert log == order.split()
    assert found == [["a", "a"], ["b"], ["c", "c", "c"]]


def test_an_interrupt_ends_the_other_tasks_cleanly():
    def interrupted():
        yield
        raise KeyboardInterrupt

    waiting = task("a", 5, [])
    with pytest.raises(KeyboardInterrupt):
        lockstep.in_lockstep([waiting, interrupted()])
    assert waiting.gi_frame is None
    with pytest.warns(ModelWarning, match="not collected"):
        warn("not collected")
