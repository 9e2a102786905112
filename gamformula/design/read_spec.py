"""Interpret s(), cc(), te(), ti(), t2(), dl() and lo() as specifications of smooths."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from gamformula.bases import BASES, Basis, Levels
from gamformula.bases.held import DegreesOfFreedom, Smoothness
from gamformula.bases.local_regression import LocalRegression
from gamformula.design import settings as convert
from gamformula.design.settings import GROUPINGS, SmoothArguments
from gamformula.design.spec import TENSORS, MarginSpec, SmoothSpec
from gamformula.errors import listing, suggest
from gamformula.formula import arguments
from gamformula.formula.calendar import calendar_cycle
from gamformula.formula.evaluate import Evaluator
from gamformula.formula.lags import Lagged, Lags
from gamformula.formula.reading import names_in
from gamformula.formula.roles import Role
from gamformula.formula.rows import Use
from gamformula.formula.spacing import Step
from gamformula.formula.syntax import Call, Literal, Node

_DEFAULT_LAGS, _LAG_SIZE = (0, 21), 4


def read_smooth(node: Call, env: Mapping[str, Any], columns: Container[str]) -> SmoothSpec:
    """Interpret a call to one of the smooth functions. `columns` names the data's, which hide constants."""
    function, variables = node.function.name, node.positional
    df = _df_node(node, env, columns) if function == "s" else None
    if df or function == "lo":
        return _read_held(node, df, env)
    _check_variables(node, variables)
    settings = SmoothArguments(node, env)
    usual_sizes: list[int | None] = []
    if function == "dl":
        variables, usual_sizes = _lag_variables(node, settings)
    tensor = function in TENSORS
    usual_dimensions = [1] * len(variables) if tensor else [len(variables)]
    dimensions = settings.read("d", convert.as_dimensions(len(variables)), usual_dimensions)
    count = len(dimensions)
    shape = settings.shape()
    grouping = settings.read("bs", convert.as_grouping, "") if function == "s" else ""
    bases, extras = _read_bases(function, settings, env, dimensions, shape, grouping)
    orders = settings.each("m", convert.as_orders, count, (), split=tensor)
    periods = settings.each("period", convert.as_period, count, (), split=count > 1)
    sizes, automatic, by_part = _read_sizes(settings, bases)
    sizes = [size or usual for size, usual in zip_longest(sizes, usual_sizes)]
    fixed = settings.each("fx", arguments.flag, count, False)
    centred = settings.each("mc", arguments.flag, count, function == "ti")
    several_random = len(variables) > 1 and all(basis is Levels for basis in bases)
    margins, at = [], 0
    for i, (basis, dimension) in enumerate(zip(bases, dimensions, strict=True)):
        role = GROUPINGS.get(grouping) or _role(basis, dimension, several_random)
        uses = tuple(Use(variable, role) for variable in variables[at : at + dimension])
        at += dimension
        margin = MarginSpec(
            uses=uses,
            basis=basis,
            k=sizes[i],
            m=orders[i],
            period=periods[i],
            xt=extras[i],
            fixed=fixed[i],
            centred=centred[i],
            automatic=automatic[i] and not basis.categorical,
            calendar_cycle=calendar_cycle(uses[0].node, env),
        )
        margins.append(margin)
    covariates = [use for margin in margins for use in margin.uses]
    spec = SmoothSpec(
        node=node,
        margins=tuple(margins),
        by=settings.by(),
        sp=settings.read("sp", convert.as_smoothing_parameters, None),
        id=settings.identifier(),
        as_values=settings.read("np", arguments.flag, True),
        shape=shape,
        grouping=grouping,
        full=settings.read("full", arguments.flag, False),
        orders=settings.read("ord", convert.as_kept_orders(count), None),
        zero_at=settings.read("pc", convert.as_point(covariates), None),
    )
    _check_relevance(spec, settings)
    if any(automatic):
        _check_automatic(spec, settings.nodes["k"])
    if by_part:  # the basis reads these sizes with its other settings
        spec = replace(spec, margins=(replace(margins[0], xt={**extras[0], **by_part}),))
    return spec


def _read_bases(
    function: str,
    settings: SmoothArguments,
    env: Mapping[str, Any],
    dimensions: Sequence[int],
    shape: tuple[str, ...],
    grouping: str,
) -> tuple[list[type[Basis]], list[Mapping[str, Any]]]:
    """Return each margin's basis, and its settings from `xt`."""
    usual_code = {"s": "tp", "cc": "cc"}.get(function, "cr")
    default = BASES["ps" if shape else usual_code]
    no_extras: Mapping[str, Any] = {}
    if grouping:
        inner, extra = settings.read("xt", partial(convert.as_inner_basis, env), (default, no_extras))
        bases, extras = [inner], [extra]
    else:
        bases = settings.each("bs", partial(convert.as_basis, env), len(dimensions), default)
        extras = settings.each("xt", convert.as_extras, len(dimensions), no_extras)
    if function == "cc" and not bases[0].cyclic:
        raise settings.nodes["bs"].error('cc() takes bs="cc" or bs="cp". For other bases, use s().')
    if function in TENSORS:  # as in mgcv, a spline margin of several covariates means a thin plate
        planar = {BASES["cr"]: BASES["tp"], BASES["ps"]: BASES["tp"], BASES["cs"]: BASES["ts"]}
        bases = [
            planar.get(basis, basis) if dimension > 1 else basis
            for basis, dimension in zip(bases, dimensions, strict=True)
        ]
    return bases, extras


def _read_sizes(
    settings: SmoothArguments, bases: Sequence[type[Basis]]
) -> tuple[list[int | None], list[bool], dict[str, list[int]] | None]:
    """Return each margin's `k`, whether that is "auto", and any sizes for the parts of a single basis."""
    count = len(bases)
    automatic = [False] * count
    if settings.has_text("k"):
        automatic = settings.each("k", convert.is_automatic, count, False)
    may_have_parts = count == 1 and bases[0].sized_by_part and not any(automatic)
    if may_have_parts and (by_part := settings.read("k", convert.as_several_sizes, None)):
        return [None], automatic, by_part
    return settings.each("k", convert.as_size, count, None), automatic, None


def _lag_variables(node: Call, settings: SmoothArguments) -> tuple[list[Node], list[int | None]]:
    """Return the two matrices of dl(), and their sizes where those are not te()'s."""
    operand, *others = node.positional
    if others:
        raise others[0].error("dl() takes one variable. Name its other arguments, as in dl(x, lags=21).")
    lags = Lags(node.source, node.start, node.end, *settings.read("lags", convert.as_lags, _DEFAULT_LAGS))
    if operand.label == lags.axis.label:
        raise operand.error("dl() calls its own second covariate lag. Rename this column.")
    times = settings.variables("time")
    if len(times) > 1:
        raise settings.nodes["time"].error("time is one column. Put any arithmetic inside I().")
    place, time = (operand.source, operand.start, operand.end), next(iter(times), None)
    lagged = Lagged(*place, lags.first, lags.last, operand, settings.variables("group"), time, Step())
    return [lagged, lags], [None, min(_LAG_SIZE, lags.last - lags.first + 1)]


def _df_node(node: Call, env: Mapping[str, Any], columns: Container[str]) -> Node | None:
    """Return the degrees of freedom of ``s(x, 4)`` or ``s(x, df=4)``, as written."""
    unnamed = [last for last in node.positional[1:][-1:] if _is_number(last, env, columns)]
    named = [value for key, value in node.named.items() if key.name == "df" and value.label != "NULL"]
    if unnamed and named:
        raise unnamed[0].error("df is given twice. Remove one of the two.")
    return next(iter(unnamed + named), None)


def _is_number(node: Node, env: Mapping[str, Any], columns: Container[str]) -> bool:
    """Tell whether an expression is one number, such as ``4`` or ``K[2]``, and not a variable."""
    if any(name.name in columns or name.name not in env for name in names_in([node])):
        return False
    value = Evaluator({}, pd.RangeIndex(0), env, {}).evaluate(node)
    if not isinstance(value, np.ndarray | np.generic | int | float):
        return False
    return np.size(value) == 1 and np.asarray(value).dtype.kind in "iuf"


def _read_held(node: Call, df: Node | None, env: Mapping[str, Any]) -> SmoothSpec:
    """Interpret a term of Hastie's gam package: a smoothing spline with given df, or lo()."""
    variables = [variable for variable in node.positional if variable is not df]
    _check_variables(node, variables)
    settings = SmoothArguments(node, env, "df" if df else "lo")
    held: Smoothness
    if df:
        settings.nodes["df"] = df
        held, basis = DegreesOfFreedom(settings.read("df", convert.as_df, 4.0)), BASES["cr"]
        if len(variables) > 1:
            raise df.error("df is for a smooth of one covariate. For a surface, set k= or use lo(x, z).")
    else:
        span = settings.read("span", convert.as_span, 0.5)
        degree = settings.read("degree", convert.as_degree, 1)
        held, basis = LocalRegression(span, degree), BASES["ps"]
        if len(variables) > 2:
            raise variables[2].error("lo() takes one or two covariates. For more, use te() or gf.loess.")
    margins = tuple(
        MarginSpec(
            uses=(Use(variable, "number"),),
            basis=basis,
            k=None,
            m=(),
            period=(),
            xt={},
            fixed=False,
            centred=False,
        )
        for variable in variables
    )
    return SmoothSpec(node, margins, settings.by(), None, None, False, held=held)


def _role(basis: type[Basis], dimension: int, several_random: bool) -> Role:
    """Whole numbers are levels, unless they may be the slope's variable, as in ``ti(days, g, bs="re")``."""
    if not basis.categorical:
        return "number"
    return "random" if several_random or dimension > 1 else "group"


def _check_variables(node: Call, variables: Sequence[Node]) -> None:
    if not variables:
        raise node.error(f"{node.function.name}() needs at least one variable")
    seen = set()
    for variable in variables:
        if isinstance(variable, Literal):
            advice = f"For the basis size, write k={variable.label}."
            if node.function.name == "dl":
                advice = f"For the longest lag, write lags={variable.label}."
            if node.function.name == "lo":
                advice = f"For the window, write span={variable.label}."
            if isinstance(variable.value, str):
                advice = f"Write a column's name without quotes, or a basis as bs={variable.label}."
            raise variable.error(f"a smooth's unnamed arguments are its variables. {advice}")
        if variable.label in seen:
            raise variable.error(f"{variable.label} is in this smooth twice")
        seen.add(variable.label)


def _check_relevance(spec: SmoothSpec, settings: SmoothArguments) -> None:
    """Refuse arguments that would otherwise be ignored."""
    if any(margin.period for margin in spec.margins) and not any(margin.cyclic for margin in spec.margins):
        raise settings.nodes["period"].error('a period needs a cyclic basis: use cc(), or bs="cc"')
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
    if spec.shape:
        _check_shape(spec)
    own_orders = len({margin.m for margin in spec.margins}) > 1  # a single m is for the other margins
    if own_orders and any(margin.m for margin in spec.margins if margin.basis is Levels):
        raise settings.nodes["m"].error('a margin with bs="re" takes no m. Give NA for it.')
    if spec.sp is not None and all(margin.fixed for margin in spec.margins):
        raise settings.nodes["sp"].error("a smooth with fx=TRUE has no smoothing parameter")


def _check_automatic(spec: SmoothSpec, k: Node) -> None:
    """Refuse k="auto" where the data cannot say that a basis is large enough."""
    growing = [margin for margin in spec.margins if margin.automatic]
    if not growing or any(margin.basis.bounded for margin in growing):
        raise k.error("the levels or the knots set the size of this basis. Remove k.")
    if spec.sp is not None or any(margin.fixed for margin in growing):
        raise k.error('k="auto" needs the smoothness to be estimated, so it cannot go with `sp` or fx=TRUE')


def _check_shape(spec: SmoothSpec) -> None:
    """Refuse a `shape` that has no meaning for the smooth."""
    if spec.grouping:
        raise spec.node.error(f'bs="{spec.grouping}" takes no shape. Use by= for the groups.')
    if len(spec.covariates) > 1:
        raise spec.node.error(
            "`shape` is for a smooth of one covariate. Give each covariate an s() of its own."
        )
    if spec.margins[0].cyclic:
        raise spec.node.error(
            f"a cyclic smooth ends where it starts, so it cannot be {spec.shape[0]}. Remove `shape` or `bs`."
        )
