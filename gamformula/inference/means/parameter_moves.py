"""The uncertainty of a family's own parameters θ, where its outputs depend on them, as on `ocat`'s cut points.

The coefficients' covariance is that given θ. With RRᵀ the covariance of θ and J = dβ̂/dθ, the pair (β, θ) also varies
by (JR, R)·z, for independent standard normals z.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gamformula.errors import warn
from gamformula.families import Family
from gamformula.fit.hessian import LEVELLED_OFF
from gamformula.inference.means.averages import Prediction
from gamformula.inference.means.quantities import Outputs, Predictors
from gamformula.linalg import Array

_STEP = 1e-4  # in the parameter that moves most


@dataclass(frozen=True)
class ParameterMoves:
    """JR for the internal `coefficients`, and R for the family's `parameters`. Each has a column for each z."""

    coefficients: Array
    parameters: Array

    @classmethod
    def of(cls, dbeta_dtheta: Array, hessian: Array) -> Self:
        """Take θ's covariance from the marginal likelihood. Directions in which that is level move nothing."""
        values, vectors = np.linalg.eigh(hessian)
        curved = values > LEVELLED_OFF
        root = vectors[:, curved] / np.sqrt(values[curved])
        return cls(dbeta_dtheta @ root, root)


def outputs_depend_on_parameters(family: Family) -> bool:
    """Tell whether a family has estimated parameters, and outputs that are more than a link's inverse."""
    return len(family.parameters) > 0 and not family.outputs_are_linked


def moved_predictions(
    prediction: Prediction, family: Family, moves: ParameterMoves | None
) -> Iterator[tuple[Prediction, float]]:
    """Yield the prediction after a small step in each z, and that step."""
    if moves is None:
        if outputs_depend_on_parameters(family):
            warn(
                f"these errors take the {family.name} family's own parameters as known, and may be far too small. "
                'Fit the model again, by method="REML" or "ML".'
            )
        return
    assert isinstance(prediction.quantity, Outputs | Predictors)
    in_columns = prediction.design.to_columns @ moves.coefficients
    for direction, parameters in zip(in_columns.T, moves.parameters.T, strict=True):
        step = _STEP / np.abs(parameters).max()
        quantity = replace(
            prediction.quantity, family=family.with_parameters(family.parameters + step * parameters)
        )
        yield (
            replace(prediction, coefficients=prediction.coefficients + step * direction, quantity=quantity),
            step,
        )
