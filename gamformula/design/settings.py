"""The named arguments of a smooth: which there are, and how each one's value is read."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from gamformula.bases import BASES, Basis
from gamformula.errors import Unsuitable, listing, suggest
from gamformula.formula import arguments
from gamformula.formula.evaluate import Evaluator
from gamformula.formula.roles import Role
from gamformula.formula.rows import Use
from gamformula.formula.syntax import Call, Literal, Name, Node, operands
from gamformula.formula.values import Value

Setting = TypeVar("Setting")

_COMMON = ("k", "bs", "m", "by", "fx", "sp", "id", "xt", "period", "pc")
_ARGUMENTS = {
    "s": (*_COMMON, "shape"),
    "cc": _COMMON,
    "te": (*_COMMON, "d", "np"),
    "ti": (*_COMMON, "d", "np", "mc"),
    "t2": (*(name for name in _COMMON if name != "fx"), "d", "full", "ord"),
    "dl": ("lags", "group", "time", "k", "bs", "m", "by", "fx", "sp", "id", "xt", "np"),
    "lo": ("span", "degree", "by"),
    "df": ("df", "by"),  # s() with its degrees of freedom
}
_ADVICE = {
    "df": "It belongs to s() of one covariate. Here, set k= and fx=TRUE for a fixed number of functions.",
    "spar": "Give the degrees of freedom, as in s(x, df=4).",
    "lag": "Write lags=.",
    "lags": "It belongs to dl().",
    "span": "It belongs to lo().",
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
    "tensor": "te()",
    "t2": "t2()",
    "sc": 'shape=, as in s(x, shape="increasing")',
    "scad": 'shape=, as in s(x, shape="increasing"), or bs="ad"',
    **dict.fromkeys(("mifo", "miso"), 'shape="increasing", with pc= at the point where it is zero'),
    **{
        f"{code}By": f'bs="{code}" with by='
        for code in ("mpi", "mpd", "cx", "cv", "micx", "micv", "mdcx", "mdcv")
    },
    "lmpi": 'shape="increasing", of pmin(x, change_point)',
    "lipl": 'shape="increasing", of pmin(x, plateau_start)',
    **dict.fromkeys(("po", "cpop"), "a log link, which keeps the mean positive"),
    "ipo": 'shape="increasing" with a log link, which keeps the mean positive',
    "dpo": 'shape="decreasing" with a log link, which keeps the mean positive',
    **dict.fromkeys(
        "tedmi tedmd tesmi1 tesmi2 tesmd1 tesmd2 temicx temicv tedecv tedecx tescv tescx tecvcv tecxcx tecxcv "  # noqa: SIM905
        "tismi tismd".split(),
        "an s() with shape= for each covariate, or te() without a constraint",
    ),
}
# The shapes that scam's basis names stand for.
_SCAM_SHAPES = {
    "mpi": ("increasing",),
    "mpd": ("decreasing",),
    "cx": ("convex",),
    "cv": ("concave",),
    "micx": ("increasing", "convex"),
    "micv": ("increasing", "concave"),
    "mdcx": ("decreasing", "convex"),
    "mdcv": ("decreasing", "concave"),
}
# For each smooth of several groups, its variables' role: a random curve allows levels that are new.
GROUPINGS: dict[str, Role] = {"fs": "random", "sz": "term"}
# Which derivative each shape constrains, and to what sign.
SHAPES = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}


class SmoothArguments:
    """The named arguments of a smooth, evaluated as constants."""

    def __init__(self, node: Call, env: Mapping[str, Any], form: str = "") -> None:
        """`form` names the arguments that it takes, if its function alone does not."""
        allowed = _ARGUMENTS[form or node.function.name]
        for key, value in node.named.items():
            if key.name not in allowed and value.label != "NULL":
                if form == "df" and key.name in _ARGUMENTS["s"]:
                    raise key.error(
                        f"with df, s() is a smoothing spline, which takes no {key.name}. Remove that, or remove "
                        "df to have the smoothness estimated."
                    )
                advice = _ADVICE.get(key.name, f"It takes {listing(allowed, len(allowed))}.")
                raise key.error(
                    f"{node.function.name}() has no argument "
                    f"{key.name!r}.{suggest(key.name, allowed)} {advice}"
                )
        self.takes_shape = "shape" in allowed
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

    def has_text(self, name: str) -> bool:
        """Tell whether a setting, or some entry of it, is text."""
        value = self.read(name, lambda value, _: value, None)
        return any(map(arguments.is_text, value if isinstance(value, list) else [value]))

    def shape(self) -> tuple[str, ...]:
        """Read `shape`, or take it from `bs` if that is one of scam's names, which then says nothing more."""
        shape: tuple[str, ...] = self.read("shape", as_shapes, ())
        code = self.read("bs", _as_code, "")
        if code not in _SCAM_SHAPES or not self.takes_shape or isinstance(self.evaluator.env.get(code), type):
            return shape
        if shape:
            raise self.nodes["shape"].error(f'bs="{code}" gives the shape already. Remove one of the two.')
        del self.nodes["bs"]
        return _SCAM_SHAPES[code]

    def by(self) -> Use | None:
        node = self.nodes.get("by")
        return None if node is None or node.label in ("NA", "NULL") else Use(node, "by")

    def variables(self, name: str) -> tuple[Node, ...]:
        """Read an argument that names columns, bare or in quotes. Several are joined by ``:``, ``/`` or c()."""
        node = self.nodes.get(name)
        if node is None or node.label == "NULL":
            return ()
        is_list = isinstance(node, Call) and node.function.name == "c"
        return tuple(
            Name(part.source, part.start, part.end, part.value)
            if isinstance(part, Literal) and isinstance(part.value, str)
            else part
            for part in (node.children if is_list else operands(node, ":", "/"))
        )

    def identifier(self) -> str | None:
        node = self.nodes.get("id")
        if isinstance(node, Name) and node.name not in self.evaluator.env:
            raise node.error(f'id is a label that smooths share, such as id=1 or id="{node.name}"')
        return self.read("id", lambda value, name: ",".join(arguments.labels(value, name)), None)


def as_dimensions(variables: int) -> Callable[[Value, str], list[int]]:
    """Make the reader of `d`, the number of variables in each margin."""

    def convert(value: Value, name: str) -> list[int]:
        if arguments.is_na(value):  # mgcv's default
            return [1] * variables
        dimensions = [arguments.integer(entry, name) for entry in arguments.numbers(value, name)]
        if sum(dimensions) != variables:
            raise Unsuitable(f"d must add up to the number of variables, {variables}")
        return dimensions

    return convert


def as_kept_orders(margins: int) -> Callable[[Value, str], tuple[int, ...]]:
    """Make the reader of t2's `ord`."""

    def convert(value: Value, name: str) -> tuple[int, ...]:
        orders = tuple(arguments.integer(entry, name, 0) for entry in arguments.numbers(value, name))
        if max(orders, default=0) > margins:
            raise Unsuitable(f"ord counts penalised margins, so it runs from 0 to {margins}")
        return orders

    return convert


def as_point(uses: Sequence[Use]) -> Callable[[Value, str], tuple[float, ...]]:
    """Make the reader of `pc`, a value for each of the covariates."""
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


def as_basis(env: Mapping[str, Any], value: Value, name: str) -> type[Basis]:
    """Read a basis: the name of one of ours, or a class of the user's, itself or by its name in `env`."""
    own = {key: entry for key, entry in env.items() if isinstance(entry, type) and issubclass(entry, Basis)}
    if isinstance(value, type | Basis):
        return _own_basis(value)
    value = np.asarray(value) if isinstance(value, str) else value
    if not arguments.is_text(value) or value.size != 1:
        raise Unsuitable(f'{name} must be a name in quotes, such as {name}="cr"')
    code = value.item()
    if code in own:
        return _own_basis(own[code])
    if code in _SCAM_SHAPES:
        raise Unsuitable(f'bs="{code}" is a shape constraint, which is for s() of one covariate')
    if code in _NEAREST_BASIS:
        raise Unsuitable(f'the basis "{code}" is not supported. The nearest is {_NEAREST_BASIS[code]}.')
    if code in GROUPINGS:
        raise Unsuitable(
            f'bs="{code}" is a whole term, as in s(x, group, bs="{code}"). In a tensor product, give the '
            'factor a margin with bs="re".'
        )
    if code not in BASES:
        known = [*BASES, *GROUPINGS, *_SCAM_SHAPES, *own]
        raise Unsuitable(f"unknown basis {code!r}.{suggest(code, known)} The bases are {listing(known, 99)}.")
    return BASES[code]


def _own_basis(given: Any) -> type[Basis]:
    if not (isinstance(given, type) and issubclass(given, Basis)):
        raise Unsuitable("a basis of your own must be a subclass of gamformula.bases.Basis: the class itself")
    if inspect.isabstract(given):
        raise Unsuitable(f"{given.__name__} must define {listing(sorted(given.__abstractmethods__))}")
    return given


def as_grouping(value: Value, name: str) -> str:
    """Return "fs" or "sz" if `bs` is one of those, and otherwise ""."""
    return code if (code := _as_code(value, name)) in GROUPINGS else ""


def _as_code(value: Value, name: str) -> str:
    return value.item() if arguments.is_text(value) and value.size == 1 else ""


def as_inner_basis(env: Mapping[str, Any], value: Value, name: str) -> tuple[type[Basis], Mapping[str, Any]]:
    """Read ``xt="cr"`` or ``xt=list(bs="cr", ...)``: each group's basis, and its own extra settings."""
    given = dict(value) if isinstance(value, Mapping) else {"bs": value}
    basis = as_basis(env, given.pop("bs", np.asarray("tp")), name)
    if basis.categorical or basis.bounded:
        raise Unsuitable('this basis cannot be repeated by bs="fs" or bs="sz". Use by= with id=1.')
    return basis, as_extras(given, name)


def is_automatic(value: Value, name: str) -> bool:
    """Tell whether an entry of `k` is "auto"."""
    if not arguments.is_text(value):
        return False
    text = value.item()
    if text != "auto" and not text.isdigit():
        raise Unsuitable(f'{name} must be a whole number or "auto", not {text!r}')
    return text == "auto"


def as_size(value: Value, name: str) -> int | None:
    """Read `k`. NA and -1 ask for the default, from which "auto" starts too."""
    if is_automatic(value, name):
        return None
    if arguments.is_text(value):  # c() makes text of the numbers beside "auto"
        value = value.astype(float)
    given = arguments.numbers(value, name)
    return (
        None if len(given) == 1 and (np.isnan(given[0]) or given[0] == -1) else arguments.integer(value, name)
    )


def as_df(value: Value, name: str) -> float:
    """Read a smoothing spline's degrees of freedom."""
    df = arguments.number(value, name)
    if df < 1:
        raise Unsuitable(f"df must be at least 1, which is a straight line, not {df:g}")
    return df


def as_lags(value: Value, name: str) -> tuple[int, int]:
    """Read the longest lag, or else the shortest and the longest, or all the lags."""
    lags = [arguments.integer(entry, name, 0) for entry in arguments.numbers(value, name)]
    if not lags or (len(lags) > 2 and (np.diff(lags) != 1).any()):
        raise Unsuitable("lags must be the longest lag, such as 21, or a range without holes, such as 1:21")
    first, last = (lags[0] if len(lags) > 1 else 0), lags[-1]
    if last - first < 2:
        raise Unsuitable(
            "a smooth over the lags needs three or more. For fewer, shift the column and use s()."
        )
    return first, last


def as_span(value: Value, name: str) -> float:
    """Read the `span` of lo()."""
    span = arguments.number(value, name)
    if span <= 0:
        raise Unsuitable(
            f"span is the share of the rows in each window, so it must be positive, not {span:g}"
        )
    return span


def as_degree(value: Value, name: str) -> int:
    """Read the `degree` of lo()."""
    degree = arguments.number(value, name)
    if degree not in (1, 2):
        raise Unsuitable(f"degree must be 1 or 2, not {degree:g}")
    return int(degree)


def as_several_sizes(value: Value, name: str) -> dict[str, list[int]] | None:
    """Read a k for each part of a basis, as an extra setting. A single k needs none."""
    given = arguments.numbers(value, name)
    return {"k": [arguments.integer(entry, name) for entry in given]} if len(given) > 1 else None


def as_orders(value: Value, name: str) -> tuple[float, ...]:
    """Read `m`. NA asks for the default."""
    orders = arguments.numbers(value, name)
    return () if np.isnan(orders).all() else tuple(orders.tolist())


def as_period(value: Value, name: str) -> tuple[float, ...]:
    """Read a cycle's length, or its two ends."""
    given = arguments.numbers(value, name)
    if np.isnan(given).all():
        return ()
    if len(given) > 2 or not 0 < np.diff(np.append(0, given))[-1] < np.inf:
        raise Unsuitable("period must be a positive length, or c(start, end)")
    return tuple(given.tolist())


def as_extras(value: Value, name: str) -> Mapping[str, Any]:
    """Read `xt`."""
    if not isinstance(value, Mapping):
        raise Unsuitable("xt must be a list of named settings, such as xt=list(max.knots=3000)")
    counts = ("max.knots", "n.knots", "nmax")
    return {key: arguments.integer(entry, key) if key in counts else entry for key, entry in value.items()}


def as_smoothing_parameters(value: Value, name: str) -> tuple[float, ...]:
    """Read `sp`."""
    return tuple(arguments.finite(value, name).tolist())


def as_shapes(value: Value, name: str) -> tuple[str, ...]:
    """Read `shape`, refusing one that is unknown or contradicts itself."""
    shapes = tuple(dict.fromkeys(arguments.labels(value, name)))
    for shape in (shape for shape in shapes if shape not in SHAPES):
        raise Unsuitable(
            f"unknown shape {shape!r}.{suggest(shape, SHAPES)} The choices are {listing(list(SHAPES))}."
        )
    for first, second in (("increasing", "decreasing"), ("convex", "concave")):
        if first in shapes and second in shapes:
            raise Unsuitable(f"a smooth cannot be both {first} and {second}. Keep one of them.")
    return shapes
