"""What can be fitted by partition, and the columns that it needs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gamformula.data.source import Request
from gamformula.errors import DataError, FormulaError
from gamformula.formula.evaluate import Evaluator
from gamformula.formula.functions import NAMED_CONSTANTS
from gamformula.formula.recipe import Recipe
from gamformula.formula.syntax import Call, Name, Node
from gamformula.linalg import Array

# Functions whose result for a row depends on all the other rows.
_GLOBAL = {
    "scale",
    "mean",
    "median",
    "min",
    "max",
    "sum",
    "var",
    "sd",
    "range",
    "quantile",
    "poly",
    "polym",
    "bs",
    "ns",
    "cut",
}


def is_distributed(data: Any) -> bool:
    """Whether `data` is a Dask DataFrame. Dask is not imported to find out."""
    return hasattr(data, "__dask_graph__") and hasattr(data, "map_partitions") and data.ndim == 2


def check_request(request: Request) -> None:
    """Refuse what cannot be evaluated partition by partition."""
    for name, given in request.arguments.items():
        if not (given is None or isinstance(given, str)):
            raise DataError(f"with a Dask DataFrame, `{name}` must be the name of a column")
    for node in _nodes(request):
        if not isinstance(node, Call):
            continue
        if node.function.name.removeprefix("np.") in _GLOBAL and not _is_explicit(node, request.env):
            raise node.error(
                f"{node.function.name}() learns from all rows at once, which a Dask DataFrame does not allow. "
                "Use s(), or compute the column first."
            )


def needed_columns(frame: Any, request: Request) -> Any:
    """Keep only the columns that the model names."""
    named = {node.name for node in _nodes(request) if isinstance(node, Name)}
    named |= set(request.arguments.values())
    unknown = named - {None, frame.index.name, *map(str, frame.columns), *request.env, *NAMED_CONSTANTS}
    if unknown:  # a misspelling is best reported with all columns in view
        return frame
    return frame[[name for name in frame.columns if str(name) in named]]


def _nodes(request: Request) -> list[Node]:
    return [node for root in expressions(request) for node in root.walk()]


def _is_explicit(node: Call, env: Mapping[str, Any]) -> bool:
    """Whether the arguments leave a data-dependent function nothing to learn."""
    named = {key.name.replace("_", ".").casefold(): value for key, value in node.named.items()}

    def constant(name: str, place: int = -1) -> Array:
        given = named.get(name) or dict(enumerate(node.positional)).get(place)
        try:
            return np.asarray(Evaluator({}, pd.Index([]), env, {}).evaluate(given) if given else None)
        except (FormulaError, DataError):  # it names a column
            return np.asarray(None)

    match node.function.name:
        case "poly" | "polym":
            return bool(constant("raw").all())
        case "cut":
            return constant("breaks", 1).size > 1
        case "scale":
            return all(
                c.dtype == float or (c.dtype == bool and not c.any())
                for c in (constant("center", 1), constant("scale", 2))
            )
        case "bs" | "ns":
            return constant("knots").dtype == constant("boundary.knots").dtype == float
    return False


def check_by_row(recipe: Recipe) -> None:
    """Refuse a function of the user's whose result for a row depends on the other rows."""
    for label, state in recipe.states.items():
        if state.get("by_row") is False:
            raise DataError(
                f"{label} depends on the other rows, so each partition of a Dask DataFrame would get its own "
                "version. Compute it as a column first."
            )


def expressions(request: Request) -> list[Node]:
    """List all that a model evaluates, the response first."""
    formula = request.formula
    return [formula.response, *formula.offsets, *(use.node for use in request.uses)]


def stacked(pieces: list[pd.DataFrame]) -> pd.DataFrame:
    """Join rows from several partitions."""
    rows = pd.concat(pieces)
    for name in rows.columns[[isinstance(dtype, pd.CategoricalDtype) for dtype in pieces[0].dtypes]]:
        if not isinstance(rows[name].dtype, pd.CategoricalDtype):  # the partitions' categories differ
            rows[name] = rows[name].astype("category")
    return rows
