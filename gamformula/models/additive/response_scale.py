"""From linear predictors to the scale of the response, with standard errors and intervals."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gamformula.errors import warn
from gamformula.families import Family
from gamformula.families.base import Margin, Member
from gamformula.formula.rows import Rows
from gamformula.inference.members import by_member
from gamformula.inference.predict import standard_errors, through_link
from gamformula.inference.predictive import response_quantile, score_quantile
from gamformula.linalg import Array
from gamformula.parallel import split_rows, untracked_map


def warn_of_impossible_means(family: Family, fits: Array) -> None:
    """Warn if any of the family's first outputs is out of its range."""
    if count := len(fits) - int(np.count_nonzero(family.allows(fits[:, 0]))):
        warn(
            f"for {count:,} row{'s' * (count > 1)} the {family.link.name} link gives no mean that the "
            f"{family.name} family allows. The model does not extend that far; the log or logit link would."
        )


def means(
    family: Family, rows: Rows, eta: Array, eta_covariance: Array | None, multiple: float | None
) -> dict[str, Array]:
    """Return the `outputs` of some rows, each under its own family."""

    def of_member(member: Member) -> dict[str, Array]:
        covariance = None if eta_covariance is None else eta_covariance[member.rows]
        return outputs(member.family, eta[member.rows], covariance, multiple)

    return by_member(family, rows, 1.0, of_member)


def prediction_intervals(
    family: Family,
    rows: Rows,
    eta: Array,
    covariances: tuple[Array, Array],
    weights: Array,
    scale: float,
    multiple: float,
) -> dict[str, Array]:
    """Return the fit, its error and the limits of a new response, with a column for each response.

    The `covariances` are those of `eta`, without and with the effects of any new groups.
    """

    def of_margin(own: Array | slice, margin: Margin) -> dict[str, Array]:
        at = eta[own, margin.predictors]
        known, total = (covariance[own, margin.predictors, margin.predictors] for covariance in covariances)
        ends = prediction_limits(margin.family, at, total, weights[own], margin.scale, multiple)
        return fitted_values(margin.family, at, known) | ends

    return _by_margin(family, rows, scale, of_margin)


def quantiles(
    family: Family, rows: Rows, eta: Array, weights: Array, scale: float, levels: list[float]
) -> Array:
    """Return quantiles of the fitted distribution, by row, response and probability."""

    def of_margin(own: Array | slice, margin: Margin) -> dict[str, Array]:
        at = eta[own, margin.predictors]
        warn_of_impossible_means(margin.family, margin.family.responses(at))
        found = [response_quantile(margin.family, at, None, weights[own], margin.scale, p) for p in levels]
        return {"fit": np.column_stack(found)}

    return _by_margin(family, rows, scale, of_margin)["fit"]


def _by_margin(
    family: Family, rows: Rows, scale: float, compute: Callable[[Array | slice, Margin], dict[str, Array]]
) -> dict[str, Array]:
    """Compute named arrays for each member's rows and each response. The responses are the second axis."""

    def of_member(member: Member) -> dict[str, Array]:
        found = [compute(member.rows, margin) for margin in member.family.margins(member.scale)]
        return {name: np.stack([own[name] for own in found], axis=1) for name in found[0]}

    return by_member(family, rows, scale, of_member)


def fitted_values(family: Family, eta: Array, eta_covariance: Array) -> dict[str, Array]:
    """Return each row's one fitted value, even for a family of several outputs, with its standard error."""
    if len(family.outputs) == 1 and not family.transforms_response:
        return {name: values[:, 0] for name, values in outputs(family, eta, eta_covariance, None).items()}
    values, errors = _delta_method(lambda at: family.typical_response(at)[:, None], eta, eta_covariance)
    return {"fit": values[:, 0], "se": errors[:, 0]}


def prediction_limits(
    family: Family, eta: Array, eta_covariance: Array, weights: Array, scale: float, multiple: float
) -> dict[str, Array]:
    """Return the ends of a prediction interval, `multiple` normal deviates into each tail.

    If the scale is estimated the multiple is Student's. That is exact for normal errors, and widens the
    interval by about the right amount for others.
    """
    ends = {"lower": -multiple, "upper": multiple}
    return {
        name: score_quantile(family, eta, eta_covariance, weights, scale, end) for name, end in ends.items()
    }


def outputs(
    family: Family, eta: Array, eta_covariance: Array | None, multiple: float | None
) -> dict[str, Array]:
    """Carry linear predictors over to the family's outputs, with errors by the delta method.

    Each interval is symmetric on the scale of its output's link, and so stays within the output's range.
    """
    fits, links = family.responses(eta), list(family.outputs.values())
    warn_of_impossible_means(family, fits)
    if eta_covariance is None:
        return {"fit": fits}
    names = ["se", "lower", "upper"] if multiple else ["se"]
    bands = {name: np.empty_like(fits) for name in names}

    def fill(run: slice) -> None:
        if family.outputs_are_linked:
            linked, errors = eta[run], standard_errors(eta_covariance[run])
        else:
            linked, errors = _delta_method(partial(_linked_outputs, family), eta[run], eta_covariance[run])
        half = (multiple or 0) * errors
        lower, upper = linked - half, linked + half
        for k, link in enumerate(links):
            _, *carried = through_link(link, linked[:, k], errors[:, k], lower[:, k], upper[:, k])
            for band, values in zip(bands.values(), carried, strict=False):
                band[run, k] = values

    list(untracked_map(fill, split_rows(len(eta))))
    return {"fit": fits} | bands


def _linked_outputs(family: Family, eta: Array) -> Array:
    pairs = zip(family.outputs.values(), family.responses(eta).T, strict=True)
    return np.column_stack([link.link(column) for link, column in pairs])


def _delta_method(linked: Callable[[Array], Array], eta: Array, eta_covariance: Array) -> tuple[Array, Array]:
    """Return a function of the linear predictors, and its standard errors √diag(J V Jᵀ)."""
    steps = 1e-3 * np.minimum(standard_errors(eta_covariance), 1) + 1e-12 * np.abs(eta) + 1e-300
    shifts = (steps * axis for axis in np.eye(eta.shape[1]))
    differences = np.stack([linked(eta + shift) - linked(eta - shift) for shift in shifts], axis=2)
    jacobian = differences / (2 * steps[:, None])
    jacobian[~np.isfinite(jacobian)] = 0  # an output that has rounded to the end of its range
    variances = np.einsum("njk,nkl,njl->nj", jacobian, eta_covariance, jacobian)
    return linked(eta), np.sqrt(np.maximum(variances, 0))
