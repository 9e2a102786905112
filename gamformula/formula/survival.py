"""``Surv`` and ``strata``: the parts of a formula that belong to a survival model."""

from collections.abc import Callable

import numpy as np

from gamformula.errors import Unsuitable, UnsuitableData
from gamformula.formula import arguments, factors
from gamformula.formula.arguments import State
from gamformula.formula.syntax import Call, Node
from gamformula.formula.values import Factor, Numeric, Value

_CODING = "the status must be logical, 0 (censored) and 1 (event), or 1 (censored) and 2 (event)"
_ADVICE = "Say which value is the event, as in Surv(time, status == {})."


def surv(time: Value, time2: Value = None, event: Value = None, *, state: State) -> Numeric:
    """R's ``Surv`` for right-censored times: a column of times, and one that is 1 for an event."""
    if time2 is not None and event is not None:
        raise Unsuitable("only right-censored times are supported, not intervals. Write Surv(time, status).")
    times, given = arguments.vector(time), time2 if event is None else event
    status = np.ones(len(times)) if given is None else _status(given)
    state["event"] = code = 2 if (status == 2).any() and not (status == 0).any() else 1
    if (wrong := (status != code) & (status != code - 1)).any():
        row = int(wrong.argmax())
        raise UnsuitableData(f"{_CODING}, but the value is {status[row]:g}. {_ADVICE.format(1)}", row)
    return Numeric(np.column_stack([times, status == code]), ("time", "status"))


def _status(given: Value) -> np.ndarray:
    try:
        return arguments.vector(given)
    except Unsuitable:
        if not isinstance(given, Factor):
            raise
        label = given.levels[given.codes[0]]
        raise UnsuitableData(
            f"{_CODING}, but the value is {label!r}. {_ADVICE.format(repr(label))}", 0
        ) from None


def strata(*x: Value) -> Factor:
    """R's ``strata``: a level for each combination of values."""
    if not x:
        raise Unsuitable("strata() needs at least one column")
    if len(x) == 1:
        return factors.factor(x[0], ordered=False, state={})
    return factors.combine(x, ", ", first_fastest=True, drop=True)


def is_call(node: Node, function: str) -> bool:
    """Whether an expression is a call of the named function."""
    return isinstance(node, Call) and node.function.name == function


FUNCTIONS: dict[str, Callable[..., Value]] = {"Surv": surv, "strata": strata}
