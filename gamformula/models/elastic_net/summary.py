"""The summary of a ridge, lasso or elastic net."""

import numpy as np
import pandas as pd

from gamformula.models.elastic_net.model import NetModel
from gamformula.report.net_summary import NetSummary


def summarise(model: NetModel) -> NetSummary:
    """Tabulate the fit at the penalties that cross-validation chose, or at the only one."""
    validation, remarks = model.validation, model.remarks
    steps = {"lam_min": validation.best, "lam_1se": validation.simplest} if validation else {"estimate": 0}
    at = list(steps.values())
    fits = {
        "lam": model.lams[at],
        "nonzero": model.nonzero[at],
        "deviance_explained": 1 - model.deviance[at] / np.float64(model.null_deviance),
    }
    if validation:
        fits |= {"error": validation.error[at], "se": validation.se[at]}
        if validation.best == len(model.lams) - 1 and model.lams[-1] > 0:
            remarks += (
                "lam_min is the smallest value tried, so a smaller penalty may predict as well or better.",
            )
    return NetSummary(
        model.kind,
        model.formula,
        model.family.name,
        model.alpha,
        model.objective,
        model.standardize,
        pd.DataFrame(fits, list(steps)),
        pd.DataFrame(model.coefficients[at].T, model.names, list(steps)),
        tuple(name for name, held in zip(model.names, model.penalised, strict=True) if not held),
        validation.folds if validation else None,
        model.nobs,
        model.missing,
        remarks,
        model.warnings,
    )
