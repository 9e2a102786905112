"""The reference grid (Searle, Speed and Milliken 1980): every combination of the factors' levels, weighted equally."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gamformula.errors import listing
from gamformula.formula.rows import Rows
from gamformula.inference.means.quantities import Quantity
from gamformula.linalg import Array
from gamformula.memory import check_memory


def reference_grid(values: Mapping[str, list], terms: Iterable[set[str]]) -> tuple[dict[str, list], Array]:
    """Return a few rows, and weights under which their mean linear predictor is that of the whole grid.

    `values` holds each column's values, and `terms` the columns of each term. Factors that no chain of terms
    joins act additively. So from any one point b of the grid, with each joined set c of factors varied in turn,

        mean η = η(b) + Σ_c [mean of η over c's levels − η(b)].

    The whole grid would multiply the sets' sizes, which this only adds.
    """
    base = {name: own[0] for name, own in values.items()}
    factors = [name for name, own in values.items() if len(own) > 1]
    sets = _joined(factors, terms)
    rows: list[dict[str, Any]] = [base]
    weights = [1.0 - len(sets)]
    for names in sets:
        count = math.prod(len(values[name]) for name in names)
        check_memory(50.0 * count * len(values), f"the grid of {listing(names)}", 'Use over="rows".')
        for levels in itertools.product(*(values[name] for name in names)):
            rows.append(base | dict(zip(names, levels, strict=True)))
        weights += [1 / count] * count
    return {name: [row[name] for row in rows] for name in values}, np.array(weights)


def _joined(factors: list[str], terms: Iterable[set[str]]) -> list[list[str]]:
    """Split factors into the smallest sets that no term reaches across."""
    sets = [{name} for name in factors]
    for columns in terms:
        if touched := [own for own in sets if own & columns]:
            sets = [own for own in sets if not own & columns] + [set().union(*touched)]
    return [[name for name in factors if name in own] for own in sets]


def carried_over(
    quantity: Quantity, values: Array, gradients: Array, with_variances: bool
) -> tuple[Array, Array]:
    """Apply a quantity to averaged linear predictors, shape (S, 1, K), and their gradients.

    `with_variances` says that the predictors are followed by their variances between groups.
    """
    values, gradients = values[:, 0], gradients[:, 0]
    rows = Rows({}, np.zeros(len(values)))
    if with_variances:
        eta, variances = np.hsplit(values, 2)
        outputs, derivatives = quantity.averaged(eta, variances, rows)
    else:
        outputs, derivatives = quantity.given(values, rows)
    return outputs[:, None], (derivatives @ gradients[:, : derivatives.shape[2]])[:, None]
