"""Read nlme's spelling of correlated errors, such as ``corARMA(form = ~ t | a/b, p = 2)``."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gamformula.errors import FormulaError, Unsuitable, listing, suggest
from gamformula.formula import arguments
from gamformula.formula.evaluate import Evaluator
from gamformula.formula.one_sided import parse_code
from gamformula.formula.syntax import Call, Literal, Name, Node, Unary, operands
from gamformula.linalg import Array

# Each structure's arguments, in nlme's order.
_PLAIN, _SPATIAL = ("value", "form", "fixed"), ("value", "form", "nugget", "metric", "fixed")
_SIGNATURES = {
    "corAR1": _PLAIN,
    "corCAR1": _PLAIN,
    "corARMA": ("value", "form", "p", "q", "fixed"),
    "corCompSymm": _PLAIN,
    "corExp": _SPATIAL,
    "corGaus": _SPATIAL,
}
_NEAREST = {
    "corSymm": "corARMA, or a random effect such as (0 + factor(t) | g)",
    "corNatural": "corARMA, or a random effect such as (0 + factor(t) | g)",
    "corSpher": "corExp",
    "corLin": "corExp",
    "corRatio": "corGaus",
}
_EXAMPLE = '"corAR1(form = ~ t | g)"'
_HIGHEST_ORDER = 30


@dataclass(frozen=True)
class CorrelationSpec:
    """A correlation structure as it was written.

    Attributes
    ----------
    call : Call
    covariates : tuple of Node
        The time, or the coordinates. With none, rows are one step apart in the table's order.
    groups : tuple of Node
        Factors whose combinations are the independent groups.
    value : ndarray or None
    fixed, nugget : bool
    p, q : int
    metric : str
    """

    call: Call
    covariates: tuple[Node, ...]
    groups: tuple[Node, ...]
    value: Array | None = None
    fixed: bool = False
    nugget: bool = False
    p: int = 0
    q: int = 0
    metric: str = "euclidean"

    @property
    def kind(self) -> str:
        """Nlme's name for the structure."""
        return self.call.function.name

    @property
    def nodes(self) -> list[Node]:
        """The expressions that are evaluated on the rows."""
        return [*self.covariates, *self.groups]

    @property
    def title(self) -> str:
        """The call, with all that tells one structure from another but no values."""
        form = " + ".join(node.label for node in self.covariates) or "1"
        if self.groups:
            form += " | " + "/".join(node.label for node in self.groups)
        settings = [f"form = ~{form}"]
        settings += [f"{name} = {order}" for name, order in (("p", self.p), ("q", self.q)) if order]
        settings += ["nugget = TRUE"] * self.nugget
        settings += [f"metric = {self.metric!r}"] * (self.metric != "euclidean")
        return f"{self.kind}({', '.join(settings)})"


def read_correlation(text: Any, env: Mapping[str, Any]) -> CorrelationSpec:
    """Read gam's `correlation`. Its settings may name constants in `env`."""
    if not isinstance(text, str) or not text.strip():
        raise FormulaError(f"`correlation` must be text such as {_EXAMPLE}, not {text!r:.60}")
    call = _structure_call(parse_code(text))
    given = _bound_arguments(call)
    covariates, groups = _read_form(given.pop("form")) if "form" in given else ((), ())
    constants = Evaluator({}, pd.RangeIndex(0), env, {})
    settings = {}
    for name, node in given.items():
        value = constants.evaluate(node)
        with node.blamed():
            settings[name] = _setting(name, value)
    spec = CorrelationSpec(call, covariates, groups, **settings)
    _check(spec)
    return spec


def _structure_call(node: Node) -> Call:
    function = node.function if isinstance(node, Call) else node
    if not isinstance(function, Name):
        raise node.error(f"`correlation` must be a call such as {_EXAMPLE}")
    name = function.name
    if name in _NEAREST:
        raise function.error(f"{name} is not supported. The nearest is {_NEAREST[name]}.")
    if name not in _SIGNATURES:
        raise function.error(
            f"unknown correlation structure {name!r}.{suggest(name, _SIGNATURES)} "
            f"The choices are {listing(list(_SIGNATURES), len(_SIGNATURES))}."
        )
    if not isinstance(node, Call):
        raise node.error(f'`correlation` must be a call, as in "{name}(form = ~ t | g)"')
    return node


def _bound_arguments(call: Call) -> dict[str, Node]:
    """Match arguments to their names as R does: first by name, and then by position."""
    signature = _SIGNATURES[call.function.name]
    for key in call.named:
        if key.name not in signature:
            raise key.error(
                f"{call.function.name}() has no argument {key.name!r}.{suggest(key.name, signature)} "
                f"It takes {listing(signature)}."
            )
    given = {key.name: node for key, node in call.named.items()}
    unnamed = [name for name in signature if name not in given]
    if len(call.positional) > len(unnamed):
        raise call.positional[len(unnamed)].error(f"too many arguments; they are {listing(signature)}")
    given |= dict(zip(unnamed, call.positional, strict=False))
    for name, node in given.items():
        if name != "form" and _is_formula(node):
            raise node.error(f"this is in the place of `{name}`. Write form = {node.label}.")
    return given


def _is_formula(node: Node) -> bool:
    return isinstance(node, Unary) and node.operator == "~"


def _read_form(form: Node) -> tuple[tuple[Node, ...], tuple[Node, ...]]:
    """Return the covariates and the grouping factors of ``~ x + y | a/b``."""
    if not _is_formula(form):
        raise form.error("`form` must be a one-sided formula such as ~ t | g")
    covariates, *groups = operands(form.children[0], "|")
    if len(groups) > 1:
        raise groups[1].error("`form` takes one bar. For nested groups, write a/b after it.")
    terms = [
        node for node in operands(covariates, "+") if not (isinstance(node, Literal) and node.value == 1)
    ]
    factors = [node for group in groups for node in operands(group, "/", ":")]
    for node in (*terms, *factors):
        if not isinstance(node, Name | Call):
            raise node.error(
                "`form` takes columns: added before the bar, and nested with / after it. Put arithmetic inside I()."
            )
    return tuple(terms), tuple(factors)


def _setting(name: str, value: Any) -> Any:
    if name == "value":
        return arguments.finite(value, name)
    if name in ("p", "q"):
        return arguments.integer(value, name, least=0)
    if name != "metric":
        return arguments.flag(value, name)
    metric = str(value)
    if metric not in ("euclidean", "maximum", "manhattan"):
        raise Unsuitable("metric must be 'euclidean', 'maximum' or 'manhattan'")
    return metric


def _check(spec: CorrelationSpec) -> None:
    call, kind = spec.call, spec.kind
    if kind == "corARMA" and not (spec.p or spec.q):
        raise call.error("corARMA needs an order, such as p = 2, or p = 1 and q = 1")
    if max(spec.p, spec.q) > _HIGHEST_ORDER:
        raise call.error(f"p and q can be at most {_HIGHEST_ORDER}. For a season, add a cyclic smooth.")
    if spec.fixed and spec.value is None:
        raise call.error("fixed = TRUE needs the `value` to hold")
    if _SIGNATURES[kind] is not _SPATIAL and len(spec.covariates) > 1:
        raise spec.covariates[1].error(
            f"{kind} takes one time. For several coordinates, use corExp or corGaus."
        )
    if kind == "corCompSymm" and not spec.groups and spec.covariates:
        raise call.error(f"the groups go after a bar: form = ~ 1 | {spec.covariates[0].label}")
