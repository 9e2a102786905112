"""Whether two fits describe the same observations, as any comparison of them assumes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gamformula.errors import DataError
from gamformula.families import Response
from gamformula.linalg import Array
from gamformula.models.additive.model import Training
from gamformula.models.additive.state import FitState


def check_same_data(first: FitState, other: FitState) -> None:
    """Refuse models that differ in their rows, response, weights, censoring or strata."""
    ours, theirs = first.model, other.model
    if ours.statistics.nobs != theirs.statistics.nobs:
        raise DataError(
            f"the models were fitted to different rows: {ours.statistics.nobs:,} for {ours.formula}, and "
            f"{theirs.statistics.nobs:,} for {theirs.formula}. Drop the rows with missing values before fitting; "
            "with dl(), set the response to NaN in those rows instead."
        )
    if not _same_response(first, other):
        raise DataError(
            f"{ours.formula} and {theirs.formula} have different responses, rows or weights, or different "
            "censoring or strata, so their likelihoods cannot be compared. Fit both to the same; in place of a "
            "transformed response, use a link."
        )


def matching_orders(first: Training, other: Training) -> Iterator[Array]:
    """Yield the orders of the `other` rows, as they stand or by label, that give them the `first` responses."""
    reference, theirs = _observed(first.response), _observed(other.response)
    orders = [] if _kept_other_rows(first.index, other.index) else [np.arange(len(theirs))]
    if other.index.is_unique and not other.index.equals(first.index):
        orders.append(other.index.get_indexer(first.index))
    for order in orders:
        has_all = reference.shape == theirs.shape and (order >= 0).all()
        if has_all and np.allclose(reference, theirs[order], rtol=1e-12, atol=0):
            yield order


def _kept_other_rows(first: pd.Index, other: pd.Index) -> bool:
    """Tell whether two fits left out different rows of one table, as opposed to one's having been renumbered."""
    is_renumbered = any(own.equals(pd.RangeIndex(len(own))) for own in (first, other))
    shared = first.isin(other)
    return not is_renumbered and shared.any() and not shared.all()


def _observed(response: Response) -> Array:
    """Return each row's response and weights, with any censoring and stratum."""
    parts = (response.y, response.weights, response.sampling, response.extra)
    return np.column_stack([part for part in parts if part is not None])


def _same_response(first: FitState, other: FitState) -> bool:
    """Compare row by row. Loaded models have only moments to compare.

    So do quantile models, whose responses also hold the widths of their own loss.
    """
    is_quantile = "quantile" in (first.model.family.name, other.model.family.name)
    if first.training and other.training and not is_quantile:
        return next(matching_orders(first.training, other.training), None) is not None
    ours, theirs = (state.model.statistics.response_digest for state in (first, other))
    return np.allclose(ours, theirs, rtol=1e-9, atol=1e-9 * ours[1])
