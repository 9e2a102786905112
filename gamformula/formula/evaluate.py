"""Evaluate expressions over the columns of a table."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import Unsuitable, listing, suggest
from gamformula.formula.arguments import AbsentLevel, State, is_column, vector
from gamformula.formula.factor_matrix import FactorMatrix
from gamformula.formula.functions import FUNCTIONS, NAMED_CONSTANTS, Function
from gamformula.formula.groups import as_groups, combined_groups
from gamformula.formula.indexing import pick
from gamformula.formula.lags import Lagged, Lags
from gamformula.formula.operators import apply_binary, apply_unary
from gamformula.formula.precision import EXACT_BELOW, is_narrow, widened
from gamformula.formula.syntax import Call, Chain, Grouping, Index, Literal, Name, Node, Unary
from gamformula.formula.table import Table
from gamformula.formula.terms import SMOOTH_FUNCTIONS
from gamformula.formula.values import Column, Numeric, Value, as_numeric
from gamformula.linalg import Array

_PROBED_ROWS = 200
_INJECTED = ("state", "names")
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_signature = cache(inspect.signature)


class Evaluator:
    """Evaluates expressions. Columns and functions have separate namespaces.

    Parameters
    ----------
    columns : dict
        The columns that expressions may name.
    index : pandas.Index
        The rows' labels, for messages.
    env : dict
        The user's constants and functions.
    states : dict
        What data-dependent functions have learned, by expression. Filled on first use.
    substitutes : dict, optional
        Functions to call in place of some of ours; see `Conventions`.
    """

    def __init__(
        self,
        columns: Mapping[str, Column],
        index: pd.Index,
        env: Mapping[str, Any],
        states: dict[str, State],
        substitutes: Mapping[Function, Function] | None = None,
    ) -> None:
        self.columns, self.index, self.env, self.states = columns, index, env, states
        self.substitutes = substitutes or {}

    def evaluate(self, node: Node) -> Value:
        """Return a column or a constant."""
        match node:
            case Name():
                return self._look_up(node)
            case Literal():
                return None if node.value is None else np.asarray(node.value)
            case Unary():
                operand = self.evaluate(node.operand)
                with node.blamed(self.index):
                    return apply_unary(node.operator, operand)
            case Chain():
                value = self.evaluate(node.operands[0])
                for symbol, operand in zip(node.operators, node.operands[1:], strict=True):
                    other = self.evaluate(operand)
                    with node.blamed(self.index):
                        state = self.states.setdefault(node.label, {})
                        value = self._apply(apply_binary, symbol, value, other, state)
                return value
            case Grouping():
                return self._groups(node)
            case Lagged():
                return self._lagged(node)
            case Lags():
                return Numeric(np.tile(node.lags.astype(float), (len(self.index), 1)))
            case Index():
                return _constant(self._entries(node))
        assert isinstance(node, Call)
        return self._call(node)

    def _groups(self, node: Grouping) -> Value:
        factors = []
        for part in node.factors:
            value = self.evaluate(part)
            with part.blamed(self.index):
                factors.append(as_groups(value, part.label))
        with node.blamed(self.index):
            return combined_groups(factors, self.states.setdefault(node.label, {}))

    def _lagged(self, node: Lagged) -> Numeric:
        """Evaluate the operand at every lag of every row. A column that has no past is the same at all lags."""
        shape = len(self.index), len(node.lags)
        columns: dict[str, Column] = {}
        for name in (part.name for part in node.operand.names):
            if node.column_name(name) in self.columns:
                columns[name] = Numeric(as_numeric(self.columns[node.column_name(name)]).values.ravel())
            elif name in self.columns:
                columns[name] = self.columns[name].take(np.arange(shape[0]).repeat(shape[1]))
        entries = Evaluator(columns, self.index.repeat(shape[1]), self.env, self.states, self.substitutes)
        value = entries.evaluate(node.operand)
        with node.operand.blamed(entries.index):
            return Numeric(vector(value).reshape(shape))

    def _entries(self, node: Node) -> Value:
        """Evaluate an expression, but leave what is in `env` as it was given: a list may mix numbers and text."""
        if isinstance(node, Name) and node.name in self.env and node.name not in self.columns:
            return self.env[node.name]
        if not isinstance(node, Index):
            return self.evaluate(node)
        target = self._entries(node.arguments[0])
        indices = [self.evaluate(index) for index in node.arguments[1:]]
        with node.blamed(self.index):
            return pick(target, indices, single=node.function.name != "[")

    def _look_up(self, node: Name, whole: bool = False) -> Value:
        """Find a column or a constant. A matrix of levels is refused, unless it is wanted `whole`."""
        if isinstance(self.columns.get(node.name), FactorMatrix) and not whole:
            raise node.data_error(
                f"column {node.name!r} holds nested values that are not rows of numbers. Rows of levels are for "
                f'a random effect, as in s({node.label}, bs="re").'
            )
        if node.name in self.columns:
            return self.columns[node.name]
        if node.name in self.env:
            return _constant(self.env[node.name])
        if node.name in NAMED_CONSTANTS:
            return np.asarray(NAMED_CONSTANTS[node.name])
        raise node.error(
            f"no constant named {node.name!r}.{suggest(node.name, self.env)} "
            f"Write the value here, or pass it as env={{{node.name!r}: ...}}."
        )

    def _call(self, node: Call) -> Value:
        name = node.function.name
        if name in SMOOTH_FUNCTIONS and name not in self.env:
            raise node.error("a smooth must be a term of its own, on the right side of the formula")
        if name not in FUNCTIONS and not callable(self.env.get(name)):
            advice = suggest(name, [*FUNCTIONS, *SMOOTH_FUNCTIONS, *self.env])
            raise node.function.error(
                f"unknown function {name!r}.{advice} A formula is never run as Python; "
                "pass functions of your own in `env`, or compute a column first."
            )
        positional = [
            self._look_up(own, whole=True)
            if name == "member" and isinstance(own, Name)
            else self.evaluate(own)
            for own in node.positional
        ]
        named = {key: self.evaluate(argument) for key, argument in node.named.items()}
        with node.blamed(self.index):
            if callable(self.env.get(name)):
                return self._call_theirs(node, positional, {key.name: value for key, value in named.items()})
            return self._call_ours(node, positional, named)

    def _call_theirs(self, node: Call, positional: list[Value], named: dict[str, Value]) -> Value:
        function, state = self.env[node.function.name], self.states.get(node.label, {})
        if "dtype" in state and not len(self.index):  # many functions refuse to work on no rows
            return _call_users(
                lambda *_, **__: np.zeros((0, *state["shape"]), state["dtype"]), positional, named
            )
        result = _call_users(function, positional, named)
        if is_column(result) and not state:
            example = _plain(result.take(slice(0)))
            self.states[node.label] = {
                "by_row": _works_by_row(function, positional, named, result),
                "dtype": example.dtype.name,
                "shape": list(example.shape[1:]),
            }
        return result

    def _call_ours(self, node: Call, positional: list[Value], named: dict[Name, Value]) -> Value:
        function = FUNCTIONS[node.function.name]
        signature, known = _signature(function), _argument_names(function)
        keywords: dict[str, Any] = {}
        for key, value in named.items():
            spelled = [name for name in known if name.casefold() == key.name.replace("_", ".").casefold()]
            if "named" in signature.parameters and not spelled:
                keywords[key.name] = value
                continue
            if not spelled:
                raise key.error(
                    f"{node.function.name}() has no argument {key.name!r}.{suggest(key.name, known)} "
                    f"It takes {listing(list(known), 10) or 'no named arguments'}."
                )
            keywords[known[spelled[0]]] = value
        if "state" in signature.parameters:
            keywords["state"] = self.states.setdefault(node.label, {})
        if "names" in signature.parameters:
            keywords["names"] = [
                part.name if isinstance(part, Name) else part.label for part in node.positional
            ]
        _check_binding(function, len(positional), tuple(keywords))
        return self._apply(function, *positional, **keywords)

    def _apply(self, function: Callable[..., Value], /, *positional: Any, **named: Any) -> Value:
        return self.substitutes.get(function, function)(*positional, **named)


class PartialEvaluator(Evaluator):
    """Evaluates on part of the training rows, which may lack a level that the formula names."""

    def _apply(self, function: Callable[..., Value], /, *positional: Any, **named: Any) -> Value:
        try:
            return super()._apply(function, *positional, **named)
        except AbsentLevel as absence:
            return absence.result


@cache
def _argument_names(function: Function) -> dict[str, str]:
    """Return the Python name of each argument that a formula may give, by R's."""
    return {
        name.rstrip("_").replace("_", "."): name
        for name, parameter in _signature(function).parameters.items()
        if name not in _INJECTED and parameter.kind not in _VARIADIC
    }


@lru_cache
def _check_binding(function: Function, count: int, keywords: tuple[str, ...]) -> None:
    """Refuse a call with so many positional arguments and these named ones, if the function would."""
    try:
        _signature(function).bind(*[None] * count, **dict.fromkeys(keywords))
    except TypeError as problem:
        raise Unsuitable(str(problem)) from None


def _call_users(function: Callable[..., Any], positional: list[Value], named: dict[str, Value]) -> Value:
    result = function(*map(_plain, positional), **{key: _plain(value) for key, value in named.items()})
    lengths = [len(value.missing) for value in (*positional, *named.values()) if is_column(value)]
    if not lengths:
        return _constant(result)
    if np.shape(result)[:1] != (lengths[0],) or np.ndim(result) > 2:
        raise Unsuitable(f"the function must return one value per row, but returned shape {np.shape(result)}")
    if np.ndim(result) == 1:
        return Table({"result": result}).column("result")
    values = np.array(result, dtype=float)
    return Numeric(values, tuple(str(at + 1) for at in range(values.shape[1])))


def _works_by_row(
    function: Callable[..., Any], positional: list[Value], named: dict[str, Value], result: Column
) -> bool:
    """Whether a user's function gives some rows the values that it gave them among all rows."""
    count = len(result.missing)
    spread = np.arange(count)[:: -max(count // _PROBED_ROWS, 1)]
    probes = [np.arange(count)[:: -max(count // 3, 2)]]
    for value in (*positional, *named.values()):
        if isinstance(value, Numeric) and count > 1:  # the low and the high rows differ in any statistic
            probes += np.array_split(spread[np.argsort(value.values.reshape(count, -1)[spread, 0])], 2)
    return all(_agrees_on(few, function, positional, named, result) for few in probes)


def _agrees_on(
    few: Array, function: Callable[..., Any], positional: list[Value], named: dict[str, Value], result: Column
) -> bool:
    def part(value: Value) -> Value:
        return value.take(few) if is_column(value) else value

    try:
        again = _plain(
            _call_users(function, list(map(part, positional)), {k: part(v) for k, v in named.items()})
        )
    except Exception:  # whatever it raises, it needs the other rows
        return False
    before = _plain(result.take(few))
    if not (again.dtype == before.dtype == float and again.shape == before.shape):
        return np.array_equal(again, before)
    rounding = 1e-12 * np.abs(before[np.isfinite(before)]).max(initial=0)
    return np.allclose(again, before, 1e-9, rounding, equal_nan=True)


def _constant(value: Any) -> Value:
    """Turn numbers and text from `env` into arrays. Anything else passes through."""
    if isinstance(value, list | tuple) and any(map(pd.api.types.is_list_like, value)):
        return value
    if isinstance(value, np.ndarray) and value.ndim > 1:
        return value
    if isinstance(value, np.ndarray | np.generic | pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        if value.dtype.kind in "Mm":  # as Python objects these could be counts of nanoseconds
            return value
        entries = (widened(np.asarray(value)) if is_narrow(value) else value).tolist()
    elif isinstance(value, str | int | float | list | tuple | range):
        entries = value
    else:
        return value
    boxed = np.array(entries, dtype=object)
    if boxed.ndim > 1 or not all(isinstance(entry, str | int | float | np.number) for entry in boxed.flat):
        return value
    plain = np.array(boxed.tolist())
    identifiers = plain.dtype.kind in "iu" and (np.abs(plain) >= EXACT_BELOW).any()
    return plain if identifiers or plain.dtype.kind in "bU" else widened(plain)


def _plain(value: Value) -> Any:
    """Give a user's function what it would expect: arrays and Python scalars."""
    if isinstance(value, Numeric):
        return value.values.copy()
    if is_column(value):
        if value.kind == "logical":
            return value.codes == 1
        return np.array([*value.levels, None], dtype=object)[value.codes]
    if isinstance(value, np.ndarray) and value.size == 1:
        scalar = value.item()
        return int(scalar) if isinstance(scalar, float) and scalar.is_integer() else scalar
    return value
