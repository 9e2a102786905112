"""What a penalised fit warns of."""

import numpy as np

from gamformula.errors import listing
from gamformula.linalg import Array, independent_columns
from gamformula.models.elastic_net.numerics.columns import Standardisation, projected_columns
from gamformula.models.elastic_net.numerics.newton import runaway_columns
from gamformula.models.elastic_net.numerics.objective import Objective
from gamformula.models.elastic_net.numerics.path import Net, Path
from gamformula.models.elastic_net.numerics.storage import Columns

_DEPENDENT = 1e-13
_UNIT_SPREAD = 0.05  # a response whose spread is this near to one counts as standardised


def column_notes(columns: Standardisation, names: list[str]) -> list[str]:
    """Warn of columns that others determine."""
    notes = []
    if absorbed := [names[at] for at in columns.penalised[columns.absorbed]]:
        notes.append(
            f"these columns are constant, or determined by the unpenalised ones, so their coefficients are "
            f"zero at every lam: {listing(absorbed)}."
        )
    if dropped := [names[at] for at in np.setdiff1d(range(len(names)), [*columns.free, *columns.penalised])]:
        notes.append(
            "these unpenalised columns are determined by those before them, so they were dropped and their "
            f"coefficients are NaN: {listing(dropped)}."
        )
    return notes


def duplicate_notes(groups: list[tuple[Array, Array]], names: list[str]) -> list[str]:
    """Warn of the groups that `duplicate_columns` found."""
    if not groups:
        return []
    sets = [" = ".join(names[at] for at in places[:4]) + " = ..." * (len(places) > 4) for places, _ in groups]
    return [
        f"some columns are duplicates, up to their units: {listing(sets)}. The data cannot tell them apart, "
        "so they share their effect equally."
    ]


def convergence_notes(converged: bool) -> list[str]:
    """Warn if the path, or that of any fold, did not converge."""
    if converged:
        return []
    return [
        "the fit did not converge at every value of lam. The likely cause is a penalty too small to "
        "hold nearly dependent columns or a nearly perfect fit; use larger values."
    ]


def unbounded_notes(
    net: Net, path: Path, x: Columns, columns: Standardisation, names: list[str]
) -> list[str]:
    """Warn of coefficients that no penalty holds, and that the data leaves infinite or open."""
    sample, notes = net.sample, []
    places, eta = columns.free, net.null.eta
    if path.lams[-1] == 0:
        z = projected_columns(sample, np.flatnonzero(~columns.absorbed))
        if sample.wide or not independent_columns((z * sample.shares) @ z.T, _DEPENDENT).all():
            notes.append(
                "with lam=0 and dependent columns, many sets of coefficients fit equally well, and this is "
                "only one of them. Use a positive lam."
            )
        places = np.append(places, columns.penalised[~columns.absorbed])
        eta = sample.predictors(path.free[-1], path.penalised[-1])
    runaway = runaway_columns(x.pick(places).toarray().T, sample, net.family, eta)
    if runaway.any():
        notes.append(
            f"separation: with no penalty on {listing([names[at] for at in places[runaway]])}, the response is "
            "predicted perfectly for some rows. The best coefficients are infinite, so their printed "
            "values mean nothing. Penalise them."
        )
    return notes


def scale_remarks(objective: Objective, given: Array | None) -> list[str]:
    """Remark on a λ of the user's that would give another fit in glmnet, where it may have come from."""
    if objective.name != "mean" or objective.alpha == 1 or given is None or not given.any():
        return []
    if abs((spread := objective.spread()) - 1) < _UNIT_SPREAD:
        return []
    return [
        f"lam is not glmnet's lambda, whose ridge penalty is divided by the response's spread ({spread:.4g}). "
        'For a lambda from glmnet or ISLR, pass objective="glmnet".'
    ]
