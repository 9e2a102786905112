"""R's `C`, and the functions such as `contr.sum` that say which contrasts it sets."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from gamformula.errors import Unsuitable, listing, suggest
from gamformula.formula import arguments, factors
from gamformula.formula.arguments import is_text
from gamformula.formula.contrasts import Contrasts, numbering
from gamformula.formula.levels import level_label
from gamformula.formula.sequences import checked_length
from gamformula.formula.values import Factor, Value


def set_contrasts(object_: Value, contr: Value = None, how_many: Value = None, **named: Value) -> Factor:
    """R's ``C``. Any other arguments go to the function that `contr` names."""
    column = factors.factor(object_, state={})
    if contr is None and how_many is None and not named:
        return column
    if contr is None:
        contr = np.asarray("poly" if column.kind == "ordered" else "treatment")
    if is_text(contr):
        contrasts = _by_name(",".join(arguments.labels(contr, "contr")), named)
    elif named:
        raise Unsuitable(
            f"{next(iter(named))!r} can only follow the name of a function, as in C(g, contr.treatment, base=2)"
        )
    else:
        contrasts = contr if isinstance(contr, Contrasts) else _own(contr)
    count = None if how_many is None else arguments.integer(how_many, "how.many")
    return replace(column, contrasts=replace(contrasts, count=count))


def _by_name(name: str, settings: Mapping[str, Value]) -> Contrasts:
    function = SCHEMES.get(name) or SCHEMES.get(f"contr.{name}")
    if function is None:
        raise Unsuitable(
            f"unknown contrasts {name!r}.{suggest(name, SCHEMES)} The choices are {listing(list(SCHEMES), 10)}, "
            "or a matrix from `env`."
        )
    known = ["how.many", *list(inspect.signature(function).parameters)[1:]]
    for setting in settings:
        if setting not in known:
            raise Unsuitable(
                f"{name} takes no argument {setting!r}.{suggest(setting, known)} It takes {listing(known)}."
            )
    return function(**settings)


def _own(given: Value) -> Contrasts:
    """Read a matrix, a vector, a table, or a dict of columns."""
    try:
        is_named = isinstance(given, Mapping | pd.DataFrame)
        table = pd.DataFrame(given if is_named else np.asarray(given, dtype=float))
        matrix = table.to_numpy(dtype=float)
    except (TypeError, ValueError):
        raise Unsuitable(
            "contrasts are a name such as contr.sum, or numbers with a row for each level: an array, a "
            "DataFrame, or a dict of columns"
        ) from None
    if not (matrix.size and np.isfinite(matrix).all()):
        raise Unsuitable("a contrast matrix must hold finite numbers, with none missing")
    return Contrasts(
        "matrix", matrix=matrix, row_names=_names(table.index), column_names=_names(table.columns)
    )


def _names(index: pd.Index) -> tuple[str, ...]:
    """Return a table's labels, unless they are the count from zero that pandas gives by default."""
    is_default = index.tolist() == list(range(len(index)))
    return () if is_default else tuple(map(level_label, index))


def _labels(n: Value) -> tuple[str, ...]:
    """Read the first argument of a contrast function: a number of levels, or their names."""
    if n is None:
        return ()
    if np.size(n) > 1:
        return tuple(arguments.labels(n, "n"))
    if is_text(n):
        raise Unsuitable(
            f'the first argument is the number of levels. For a reference, write base="{n.item()}".'
        )
    return numbering(checked_length(arguments.integer(n, "the number of levels")))


def _treatment(n: Value = None, base: Value = 1) -> Contrasts:
    is_name = is_text(base) and base.size == 1
    reference = str(base.item()) if is_name else arguments.integer(base, "base")
    return Contrasts("treatment", base=reference, labels=_labels(n))


def _polynomial(n: Value = None, scores: Value = None) -> Contrasts:
    places = () if scores is None else tuple(arguments.finite(scores, "scores").tolist())
    if len(set(places)) < len(places):
        raise Unsuitable("scores must all differ")
    return Contrasts("polynomial", scores=places, labels=_labels(n))


SCHEMES: dict[str, Callable[..., Contrasts]] = {
    "contr.treatment": _treatment,
    "contr.SAS": lambda n=None: Contrasts("treatment", base=-1, labels=_labels(n)),
    "contr.sum": lambda n=None: Contrasts("sum", labels=_labels(n)),
    "contr.helmert": lambda n=None: Contrasts("helmert", labels=_labels(n)),
    "contr.sdif": lambda n=None: Contrasts("successive", labels=_labels(n)),
    "contr.poly": _polynomial,
}
