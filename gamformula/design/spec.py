"""Read the arguments of s(), cc(), te(), ti() and t2()."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from gamformula.bases import BASES, Basis, Levels
from gamformula.errors import Unsuitable, listing, suggest
from gamformula.formula import arguments
from gamformula.formula.evaluate import Evaluator
from gamformula.formula.frame import Use
from gamformula.formula.roles import Role
from gamformula.formula.syntax import Call, Literal, Name, Node
from gamformula.formula.values import Value

Setting = TypeVar("Setting")

_TENSORS = ("te", "ti", "t2")
_COMMON = ("k", "bs", "m", "by", "fx", "sp", "id", "xt", "period", "pc")
_ARGUMENTS = {
    "s": (*_COMMON, "shape"),
    "cc": _COMMON,
    "te": (*_COMMON, "d", "np"),
    "ti": (*_COMMON, "d", "np", "mc"),
    "t2": (*(name for name in _COMMON if name != "fx"), "d", "full", "ord"),
}
_ADVICE = {
    "df": "Set the basis size with k=; add fx=TRUE for exactly k - 1 degrees of freedom.",
    "knots": "Knots are an argument of gam: knots={'x': [...]}.",
    "d": "It belongs to te(), ti() and t2().",
    "fx": "For an unpenalised tensor product, use te().",
    "np": "It belongs to te() and ti().",
    "mc": "It belongs to ti().",
    "mp": "A single penalty is not supported; each margin has its own. For one penalty, use s().",
    "shape": "It belongs to s() of one covariate.",
    "full": "It belongs to t2().",
    "ord": "It belongs to t2(); ti() also separates interactions from main effects.",
}
# The bases of mgcv and scam that we lack, each with the nearest thing.
_NEAREST_BASIS = {
    "sf": 'bs="so"',
    "sw": 'bs="so"',
    "tensor": "te()",
    "t2": "t2()",
    "sc": 'shape=, as in s(x, shape="increasing")',
    "scad": 'shape=, as in s(x, shape="increasing"), or bs="ad"',
    "mpi": 'shape="increasing"',
    "mpd": 'shape="decreasing"',
    "cx": 'shape="convex"',
    "cv": 'shape="concave"',
    "micx": 'shape=c("increasing", "convex")',
    "micv": 'shape=c("increasing", "concave")',
    "mdcx": 'shape=c("decreasing", "convex")',
    "mdcv": 'shape=c("decreasing", "concave")',
}
# For each smooth of several groups, its variables' role: a random curve allows levels that are new.
_GROUPINGS: dict[str, Role] = {"fs": "random", "sz": "term"}


@dataclass(frozen=True)
class MarginSpec:
    """One basis, and the variables that it takes. An s() term has a single margin."""

    uses: tuple[Use, ...]
    basis: type[Basis]
    k: int | None
    m: tuple[float, ...]
    period: tuple[float, ...]
    xt: Mapping[str, Any]
    fixed: bool
    centred: bool


@dataclass(frozen=True)
class SmoothSpec:
    """A smooth term as written.

    Attributes
    ----------
    sp : tuple of float, optional
        A negative entry is to be estimated.
    as_values : bool
        mgcv's `np`.
    grouping : {"", "fs", "sz"}
        If set, the margin has the basis that each group gets, and the factors among its variables.
    full, orders
        mgcv's `full` and `ord`, for t2().
    zero_at : tuple of float, optional
        mgcv's `pc`: the point, in the covariates' order, at which the smooth is zero.
    """

    node: Call
    margins: tuple[MarginSpec, ...]
    by: Use | None
    sp: tuple[float, ...] | None
    id: str | None
    as_values: bool
    shape: tuple[str, ...] = ()
    grouping: str = ""
    full: bool = False
    orders: tuple[int, ...] | None = None
    zero_at: tuple[float, ...] | None = None

    @property
    def function(self) -> str:
        return self.node.function.name

    @property
    def tensor(self) -> bool:
        return self.function in _TENSORS

    @property
    def random(self) -> bool:
        return not self.tensor and self.margins[0].basis is Levels

    @property
    def covariates(self) -> list[Use]:
        return [use for margin in self.margins for use in margin.uses]

    @property
    def uses(self) -> list[Use]:
        return self.covariates + ([self.by] if self.by else [])

    @property
    def label(self) -> str:
        """R's name for the term, before any level of `by`."""
        by = f":{self.by.node.label}" if self.by else ""
        return f"{self.function}({','.join(use.node.label for use in self.covariates)}){by}"


def read_smooth(node: Call, env: Mapping[str, Any]) -> SmoothSpec:
    """Interpret a call to one of the smooth functions."""
    function, variables = node.function.name, node.positional
    _check_variables(node)
    settings = _Settings(node, env)
    tensor = function in _TENSORS
    dimensions = settings.read(
        "d", _dimensions(len(variables)), [1] * len(variables) if tensor else [len(variables)]
    )
    count = len(dimensions)
    shape: list[str] = settings.read("shape", arguments.labels, [])
    default = BASES["ps" if shape else {"s": "tp", "cc": "cc"}.get(function, "cr")]
    grouping = settings.read("bs", _grouping, "") if function == "s" else ""
    no_extras: Mapping[str, Any] = {}
    if grouping:
        inner, extra = settings.read("xt", partial(_inner_basis, env), (default, no_extras))
        bases, extras = [inner], [extra]
    else:
        bases, extras = (
            settings.each("bs", partial(_basis, env), count, default),
            settings.each("xt", _extras, count, {}),
        )
    if function == "cc" and not bases[0].cyclic:
        raise settings.nodes["bs"].error('cc() takes bs="cc" or bs="cp". For other bases, use s().')
    if tensor:  # as in mgcv, a spline margin of several covariates means a thin plate
        planar = {BASES[code]: BASES["ts" if code == "cs" else "tp"] for code in ("cr", "cs", "ps")}
        bases = [planar.get(b, b) if d > 1 else b for b, d in zip(bases, dimensions, strict=True)]
    orders = settings.each("m", _orders, count, (), split=tensor)
    periods = settings.each("period", _period, count, (), split=count > 1)
    if any(periods) and not any(basis.cyclic for basis in bases):
        raise settings.nodes["period"].error('a period needs a cyclic basis: use cc(), or bs="cc"')
    by_loop = settings.read("k", _loop_sizes, None) if count == 1 and bases[0].bounded else None
    sizes = [None] if by_loop else settings.each("k", _size, count, None)
    fixed, centred = (
        settings.each("fx", arguments.flag, count, False),
        settings.each("mc", arguments.flag, count, function == "ti"),
    )
    margins, at = [], 0
    for i, (basis, dimension) in enumerate(zip(bases, dimensions, strict=True)):
        role: Role = "number" if not basis.categorical else "group" if dimension == 1 else "random"
        role = _GROUPINGS.get(grouping, role)
        uses = tuple(Use(variable, role) for variable in variables[at : at + dimension])
        at += dimension
        margins.append(
            MarginSpec(uses, basis, sizes[i], orders[i], periods[i], extras[i], fixed[i], centred[i])
        )
    by = settings.nodes.get("by")
    spec = SmoothSpec(
        node,
        tuple(margins),
        None if by is None or by.label in ("NA", "NULL") else Use(by, "by"),
        settings.read("sp", _smoothing_parameters, None),
        settings.identifier(),
        settings.read("np", arguments.flag, True),
        tuple(shape),
        grouping,
        settings.read("full", arguments.flag, False),
        settings.read("ord", _kept_orders(count), None),
        settings.read("pc", _point([use for margin in margins for use in margin.uses]), None),
    )
    _check_relevance(spec, settings)
    return replace(spec, margins=(replace(margins[0], xt={**extras[0], **by_loop}),)) if by_loop else spec


def _check_variables(node: Call) -> None:
    if not node.positional:
        raise node.error(f"{node.function.name}() needs at least one variable")
    seen = set()
    for variable in node.positional:
        if isinstance(variable, Literal):
            advice = f"For the basis size, write k={variable.label}."
            if isinstance(variable.value, str):
                advice = f"Write a column's name without quotes, or a basis as bs={variable.label}."
            raise variable.error(f"a smooth's unnamed arguments are its variables. {advice}")
        if variable.label in seen:
            raise variable.error(f"{variable.label} is in this smooth twice")
        seen.add(variable.label)


def _check_relevance(spec: SmoothSpec, settings: "_Settings") -> None:
    """Refuse arguments that would otherwise be ignored."""
    known = [name for margin in spec.margins for name in margin.basis.extras]
    for name in (name for margin in spec.margins for name in margin.xt if name not in known):
        takes = f"It takes {listing(known)}." if known else "It takes none."
        raise settings.nodes["xt"].error(
            f"this basis has no xt setting {name!r}.{suggest(name, known)} {takes}"
        )
    if spec.random and (spec.margins[0].fixed or spec.margins[0].m or (spec.sp and 0 in spec.sp)):
        raise spec.node.error(
            "a random effect takes no m, and is always penalised. For fixed effects, use factor()."
        )
    if spec.grouping == "fs" and (spec.margins[0].fixed or (spec.sp and 0 in spec.sp)):
        raise spec.node.error('bs="fs" is always penalised. For unpenalised curves, use by= with fx=TRUE.')
    if spec.grouping and spec.shape:
        raise settings.nodes["shape"].error(f'bs="{spec.grouping}" takes no shape. Use by= for the groups.')
    own_orders = len({margin.m for margin in spec.margins}) > 1  # a single m is for the other margins
    if own_orders and any(margin.m for margin in spec.margins if margin.basis is Levels):
        raise settings.nodes["m"].error('a margin with bs="re" takes no m. Give NA for it.')
    if spec.sp is not None and all(margin.fixed for margin in spec.margins):
        raise settings.nodes["sp"].error("a smooth with fx=TRUE has no smoothing parameter")


class _Settings:
    """The named arguments of a smooth, evaluated as constants."""

    def __init__(self, node: Call, env: Mapping[str, Any]) -> None:
        allowed = _ARGUMENTS[node.function.name]
        for key, value in node.named.items():
            if key.name not in allowed and value.label != "NULL":
                advice = _ADVICE.get(key.name, f"It takes {listing(allowed, len(allowed))}.")
                raise key.error(
                    f"{node.function.name}() has no argument "
                    f"{key.name!r}.{suggest(key.name, allowed)} {advice}"
                )
        self.nodes: dict[str, Node] = {key.name: value for key, value in node.named.items()}
        self.evaluator = Evaluator({}, pd.RangeIndex(0), env, {})

    def read(self, name: str, convert: Callable[[Value, str], Setting], default: Setting) -> Setting:
        value = self.evaluator.evaluate(self.nodes[name]) if name in self.nodes else None
        if value is None:
            return default
        try:
            return convert(value, name)
        except Unsuitable as problem:
            raise self.nodes[name].error(str(problem)) from None

    def each(
        self,
        name: str,
        convert: Callable[[Value, str], Setting],
        count: int,
        default: Any,
        split: bool = True,
    ) -> list[Setting]:
        """Read a setting that is given once for all margins, or once for each."""

        def convert_each(value: Value, name: str) -> list[Setting]:
            if isinstance(value, np.ndarray) and split:
                value = [np.asarray(entry) for entry in value.reshape(-1)]
            entries = value if isinstance(value, list) else [value]
            if len(entries) not in (1, count):
                raise Unsuitable(
                    f"{name} has {len(entries)} entries, but the smooth has {count} margin{'s' * (count > 1)}"
                )
            return [default if entry is None else convert(entry, name) for entry in entries] * (
                count // len(entries)
            )

        return self.read(name, convert_each, [default] * count)

    def identifier(self) -> str | None:
        node = self.nodes.get("id")
        if isinstance(node, Name) and node.name not in self.evaluator.env:
            raise node.error(f'id is a label that smooths share, such as id=1 or id="{node.name}"')
        return self.read("id", lambda value, name: ",".join(arguments.labels(value, name)), None)


def _dimensions(variables: int) -> Callable[[Value, str], list[int]]:
    def convert(value: Value, name: str) -> list[int]:
        dimensions = [arguments.integer(entry, name) for entry in arguments.numbers(value, name)]
        if sum(dimensions) != variables:
            raise Unsuitable(f"d must add up to the number of variables, {variables}")
        return dimensions

    return convert


def _kept_orders(margins: int) -> Callable[[Value, str], tuple[int, ...]]:
    def convert(value: Value, name: str) -> tuple[int, ...]:
        orders = tuple(arguments.integer(entry, name, 0) for entry in arguments.numbers(value, name))
        if max(orders, default=0) > margins:
            raise Unsuitable(f"ord counts penalised margins, so it runs from 0 to {margins}")
        return orders

    return convert


def _point(uses: Sequence[Use]) -> Callable[[Value, str], tuple[float, ...]]:
    names = [use.node.name if isinstance(use.node, Name) else use.node.label for use in uses]

    def convert(value: Value, name: str) -> tuple[float, ...]:
        if any(use.role != "number" for use in uses):
            raise Unsuitable(
                "pc needs numeric covariates, and this smooth has a factor. For curves that all pass "
                "through zero at a point, use s(x, by=group, pc=)."
            )
        if isinstance(value, Mapping):
            if set(value) != set(names):
                raise Unsuitable(f"pc must name the covariates {listing(names)}, not {listing(list(value))}")
            value = [value[key] for key in names]
        entries = value if isinstance(value, list) else list(arguments.finite(value, name))
        if len(entries) != len(names):
            raise Unsuitable(f"pc is one point, so it needs one value for each of {listing(names)}")
        return tuple(arguments.number(entry, f"each entry of {name}") for entry in entries)

    return convert


def _basis(env: Mapping[str, Any], value: Value, name: str) -> type[Basis]:
    """Read a basis: the name of one of ours, or a class of the user's, itself or by its name in `env`."""
    own = {key: entry for key, entry in env.items() if isinstance(entry, type) and issubclass(entry, Basis)}
    if isinstance(value, type | Basis):
        return _own_basis(value)
    value = np.asarray(value) if isinstance(value, str) else value
    if not arguments.is_text(value) or value.size != 1:
        raise Unsuitable(f'{name} must be a name in quotes, such as {name}="cr"')
    if (code := value.item()) in own:
        return _own_basis(own[code])
    if code in _NEAREST_BASIS:
        raise Unsuitable(f'the basis "{code}" is not supported. The nearest is {_NEAREST_BASIS[code]}.')
    if code in _GROUPINGS:
        raise Unsuitable(
            f'bs="{code}" is a whole term, as in s(x, group, bs="{code}"). In a tensor product, give the '
            'factor a margin with bs="re".'
        )
    if code not in BASES:
        known = [*BASES, *_GROUPINGS, *own]
        raise Unsuitable(f"unknown basis {code!r}.{suggest(code, known)} The bases are {listing(known, 99)}.")
    return BASES[code]


def _own_basis(given: Any) -> type[Basis]:
    if not (isinstance(given, type) and issubclass(given, Basis)):
        raise Unsuitable("a basis of your own must be a subclass of gamformula.bases.Basis: the class itself")
    if inspect.isabstract(given):
        raise Unsuitable(f"{given.__name__} must define {listing(sorted(given.__abstractmethods__))}")
    return given


def _grouping(value: Value, name: str) -> str:
    return value.item() if arguments.is_text(value) and value.size == 1 and value.item() in _GROUPINGS else ""


def _inner_basis(env: Mapping[str, Any], value: Value, name: str) -> tuple[type[Basis], Mapping[str, Any]]:
    """Read ``xt="cr"`` or ``xt=list(bs="cr", ...)``: each group's basis, and its own extra settings."""
    given = dict(value) if isinstance(value, Mapping) else {"bs": value}
    basis = _basis(env, given.pop("bs", np.asarray("tp")), name)
    if basis.categorical or basis.bounded:
        raise Unsuitable('this basis cannot be repeated by bs="fs" or bs="sz". Use by= with id=1.')
    return basis, _extras(given, name)


def _size(value: Value, name: str) -> int | None:
    given = arguments.numbers(value, name)
    return (
        None if len(given) == 1 and (np.isnan(given[0]) or given[0] == -1) else arguments.integer(value, name)
    )


def _loop_sizes(value: Value, name: str) -> dict[str, list[int]] | None:
    """Read a k for each polygon of a boundary, as an extra setting. A single k needs none."""
    given = arguments.numbers(value, name)
    return {"k": [arguments.integer(entry, name) for entry in given]} if len(given) > 1 else None


def _orders(value: Value, name: str) -> tuple[float, ...]:
    orders = arguments.numbers(value, name)
    return () if np.isnan(orders).all() else tuple(orders.tolist())


def _period(value: Value, name: str) -> tuple[float, ...]:
    given = arguments.numbers(value, name)
    if np.isnan(given).all():
        return ()
    if len(given) > 2 or not 0 < np.diff(np.append(0, given))[-1] < np.inf:
        raise Unsuitable("period must be a positive length, or c(start, end)")
    return tuple(given.tolist())


def _extras(value: Value, name: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise Unsuitable("xt must be a list of named settings, such as xt=list(max.knots=3000)")
    counts = ("max.knots", "n.knots", "nmax")
    return {key: arguments.integer(entry, key) if key in counts else entry for key, entry in value.items()}


def _smoothing_parameters(value: Value, name: str) -> tuple[float, ...]:
    return tuple(arguments.finite(value, name).tolist())
