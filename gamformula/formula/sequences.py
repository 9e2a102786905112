"""The functions that make constant vectors and matrices, such as `c`, `seq` and `rep`."""

import math
from collections.abc import Sequence, Sized

import numpy as np

from gamformula.errors import Unsuitable
from gamformula.formula import arguments
from gamformula.formula.arguments import is_text
from gamformula.formula.values import Value
from gamformula.linalg import Array
from gamformula.memory import check_memory

MAX_SEQUENCE = 1_000_000
_FUZZ = 1e-10  # as a share of a step; an end that is missed only by rounding counts as reached


def checked_length(length: float) -> int:
    """Refuse a constant vector too long to be meant."""
    if not 0 <= length <= MAX_SEQUENCE:
        raise Unsuitable(
            f"this makes a vector of length {length:,.0f}; it must be from 0 to {MAX_SEQUENCE:,}"
        )
    return int(length)


def concatenate(*parts: Value) -> Value:
    """R's ``c``. Among text, NA is left out, since it names no level."""
    parts = tuple(part for part in parts if part is not None)
    if not all(isinstance(part, np.ndarray) for part in parts):
        raise Unsuitable("c() joins constants. To put columns side by side, use cbind().")
    checked_length(sum(part.size for part in parts))
    if any(map(is_text, parts)):
        known = [part for part in parts if not arguments.is_na(part)]
        return np.array([label for part in known for label in arguments.labels(part, "each part")])
    return np.concatenate([part.reshape(-1) for part in parts]) if parts else None


def seq(
    from_: Value = None, to: Value = None, by: Value = None, length_out: Value = None, length: Value = None
) -> Array:
    """R's ``seq``."""
    first, last, step = (
        None if value is None else arguments.number(value, name)
        for value, name in ((from_, "from"), (to, "to"), (by, "by"))
    )
    count = length if length_out is None else length_out
    if count is not None:
        return _of_length(first, last, step, checked_length(math.ceil(arguments.number(count, "length.out"))))
    if last is None and step is None:  # seq(5) counts up to 5
        first, last = None, first
    first, last = (1.0 if end is None else end for end in (first, last))
    if first == last:
        return np.array([first])
    if step is None:
        step = math.copysign(1, last - first)
        return first + step * np.arange(checked_length(abs(last - first) + 1 + _FUZZ))
    if step * (last - first) <= 0:
        raise Unsuitable(f"steps of {step:g} do not lead from {first:g} to {last:g}")
    values = first + step * np.arange(checked_length((last - first) / step + 1 + _FUZZ))
    return np.minimum(values, last) if step > 0 else np.maximum(values, last)


def _of_length(first: float | None, last: float | None, step: float | None, count: int) -> Array:
    if first is not None and last is not None:
        if step is not None:
            raise Unsuitable("give at most three of from, to, by and length.out")
        return np.linspace(first, last, count)
    steps = np.arange(count) * (1.0 if step is None else step)
    if last is not None:
        return last - steps[::-1]
    return (1.0 if first is None else first) + steps


def rep(x: Value, times: Value = 1, length_out: Value = None, each: Value = 1) -> Array:
    """R's ``rep``."""
    if not isinstance(x, np.ndarray):
        raise Unsuitable("rep() repeats constants")
    run = arguments.integer(each, "each")
    checked_length(float(x.size) * run)
    values = np.repeat(x, run)
    if length_out is not None:
        return np.resize(values, checked_length(arguments.integer(length_out, "length.out")))
    counts = [arguments.integer(count, "times", 0) for count in arguments.numbers(times, "times")]
    if len(counts) == 1:
        return np.resize(values, checked_length(float(len(values)) * counts[0]))
    if len(counts) != len(values):
        raise Unsuitable(f"times must be one number, or one for each of the {len(values)} values")
    checked_length(sum(map(float, counts)))
    return np.repeat(values, counts)


def length(x: Value) -> Array:
    """R's ``length``, of a constant."""
    if not isinstance(x, Sized):
        raise Unsuitable("length() measures a constant. Pass a count of rows in `env`.")
    return np.asarray(float(x.size if isinstance(x, np.ndarray) else len(x)))


def matrix(data: Value, nrow: Value = None, ncol: Value = None, byrow: Value = False) -> Array:
    """R's ``matrix``, except that the values must fill it exactly."""
    values = arguments.numbers(data, "data")
    rows = -1 if nrow is None else arguments.integer(nrow, "nrow")
    columns = -1 if ncol is None else arguments.integer(ncol, "ncol")
    if nrow is None and ncol is None:
        columns = 1
    try:
        return values.reshape((rows, columns), order="C" if arguments.flag(byrow, "byrow") else "F")
    except ValueError:
        raise Unsuitable(f"{len(values)} values do not fill a matrix of that shape") from None


def diagonal(x: Value) -> Array:
    """R's ``diag``: an identity of that size, the matrix with that diagonal, or a matrix's diagonal."""
    if isinstance(x, np.ndarray) and x.ndim == 2:
        return x.diagonal()
    values = arguments.numbers(x, "x")
    size = arguments.integer(x, "the size") if len(values) == 1 else len(values)
    check_memory(float(size) ** 2, f"a matrix of {size:,} rows and columns")
    return np.eye(size) if len(values) == 1 else np.diag(values)


def extent(x: Value, axis: int) -> Array:
    """R's ``nrow`` and ``ncol``, of a constant."""
    if len(shape := getattr(x, "shape", ())) != 2:
        raise Unsuitable("this measures an array or a DataFrame from `env`")
    return np.asarray(float(shape[axis]))


def side_by_side(parts: Sequence[Value]) -> Array:
    """R's ``cbind`` of constants."""
    columns = [arguments.numbers(part, "each column") for part in parts]
    if len({len(column) for column in columns}) != 1 or any(np.ndim(part) > 1 for part in parts):
        raise Unsuitable("cbind() needs columns of the data, or vectors of one length")
    return np.column_stack(columns)
