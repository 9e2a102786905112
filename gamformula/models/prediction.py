"""`predict` for gam, lm and glm: argument handling, scales and intervals."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from gamformula.design.layout import split_rows
from gamformula.design.terms import Design
from gamformula.errors import FormulaError, listing, suggest, warn
from gamformula.families import Family
from gamformula.formula.rows import NewRows
from gamformula.inference.predict import standard_errors, through_link
from gamformula.inference.predictive import response_quantile
from gamformula.linalg import Array
from gamformula.parallel import untracked_map


def term_labels(design: Design) -> list[str]:
    """List all terms, the intercept included, in the formula's order."""
    return [label for source in design.layout.sources for label in source.labels]


def find_terms(design: Design, names: str | Iterable[str], argument: str) -> list[str]:
    """Resolve the user's names for terms. Spaces do not matter, and ``s(x):g`` stands for all its levels."""

    def plain(label: str) -> str:
        label = "".join(str(label).split())
        return "s" + label[2:] if label.startswith("cc(") else label

    labels, found = term_labels(design), []
    groups = {plain(label): [label] for label in labels}
    for source in design.layout.sources:
        if (by := getattr(source, "by", None)) and by.levels:
            groups.setdefault(plain(by.label), list(source.labels))
    for name in [names] if isinstance(names, str) or not isinstance(names, Iterable) else names:
        if name not in labels and plain(name) not in groups:
            raise FormulaError(
                f"`{argument}` names {name!r}, which is not a term of the model.{suggest(name, labels)} "
                f"The terms are {listing(labels, 10)}."
            )
        found += [name] if name in labels else groups[plain(name)]
    return found


def critical_value(level: float, df: float) -> float:
    """Return the multiple of a standard error that gives a two-sided interval."""
    if not (isinstance(level, int | float | np.floating) and 0 < level < 1):
        raise FormulaError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    return float(special.ndtri((1 + level) / 2) if np.isinf(df) else special.stdtrit(df, (1 + level) / 2))


def with_errors(values: Array, errors: Array | None, multiple: float | None) -> dict[str, Array]:
    """Return the quantities that `predict` reports: the fit, and any standard errors and symmetric interval."""
    quantities = {"fit": values} if errors is None else {"fit": values, "se": errors}
    if errors is not None and multiple:
        quantities |= {"lower": values - multiple * errors, "upper": values + multiple * errors}
    return quantities


def probabilities(probs: Any) -> list[float]:
    """Check the user's `probs`."""
    values = np.atleast_1d(np.asarray(probs, dtype=object)).tolist()
    if not (values and all(isinstance(p, float | np.floating) and 0 < p < 1 for p in values)):
        raise FormulaError(
            f"probs must be numbers strictly between 0 and 1, such as [0.1, 0.9], not {probs!r}"
        )
    return [float(p) for p in values]


def warn_of_impossible_means(family: Family, fits: Array) -> None:
    """Warn if any of the family's first outputs is out of its range."""
    if count := int((~family.allows(fits[:, 0])).sum()):
        warn(
            f"for {count:,} row{'s' * (count > 1)} the {family.link.name} link gives no mean that the "
            f"{family.name} family allows. The model does not extend that far; the log or logit link would."
        )


def fitted_values(family: Family, eta: Array, spreads: Array) -> dict[str, Array]:
    """Return each row's one fitted value, even for a family of several outputs, with its standard error."""
    if len(family.outputs) == 1:
        return {name: values[:, 0] for name, values in on_response_scale(family, eta, spreads, None).items()}
    values, errors = _delta_method(lambda at: family.mean(at)[:, None], eta, spreads)
    return {"fit": values[:, 0], "se": errors[:, 0]}


def for_new_response(
    family: Family, eta: Array, spreads: Array, weights: Array, scale: float, multiple: float
) -> dict[str, Array]:
    """Return the ends of a prediction interval, `multiple` normal deviates into each tail.

    If the scale is estimated the multiple is Student's. That is exact for normal errors, and widens the
    interval by about the right amount for others.
    """
    if family.linear:
        half = multiple * np.sqrt(spreads[:, 0, 0] + scale / weights)
        return {"lower": eta[:, 0] - half, "upper": eta[:, 0] + half}
    tail = max(float(special.ndtr(-multiple)), 1e-12)
    ends = {"lower": tail, "upper": 1 - tail}
    return {name: response_quantile(family, eta, spreads, weights, scale, p) for name, p in ends.items()}


def on_response_scale(
    family: Family, eta: Array, spreads: Array | None, multiple: float | None
) -> dict[str, Array]:
    """Carry linear predictors over to the family's outputs, with errors by the delta method.

    Each interval is symmetric on the scale of its output's link, and so stays within the output's range.
    """
    fits, links = family.responses(eta), list(family.outputs.values())
    warn_of_impossible_means(family, fits)
    if spreads is None:
        return {"fit": fits}
    bands = {name: np.empty_like(fits) for name in (["se", "lower", "upper"] if multiple else ["se"])}

    def fill(run: slice) -> None:
        if family.outputs_are_linked:
            linked, errors = eta[run], standard_errors(spreads[run])
        else:
            linked, errors = _delta_method(partial(_linked_outputs, family), eta[run], spreads[run])
        half = (multiple or 0) * errors
        columns = zip(links, linked.T, errors.T, (linked - half).T, (linked + half).T, strict=True)
        for band, values in zip(
            bands.values(), np.stack([through_link(*c) for c in columns], axis=2)[1:], strict=False
        ):
            band[run] = values

    list(untracked_map(fill, split_rows(len(eta))))
    return {"fit": fits} | bands


def _linked_outputs(family: Family, eta: Array) -> Array:
    pairs = zip(family.outputs.values(), family.responses(eta).T, strict=True)
    return np.column_stack([link.link(column) for link, column in pairs])


def _delta_method(linked: Callable[[Array], Array], eta: Array, spreads: Array) -> tuple[Array, Array]:
    """Return a function of the linear predictors, and its standard errors."""
    steps = 1e-3 * np.minimum(standard_errors(spreads), 1) + 1e-12 * np.abs(eta) + 1e-300
    shifts = (steps * axis for axis in np.eye(eta.shape[1]))
    jacobian = np.stack([linked(eta + shift) - linked(eta - shift) for shift in shifts], axis=2) / (
        2 * steps[:, None]
    )
    jacobian = np.where(
        np.isfinite(jacobian), jacobian, 0
    )  # an output that has rounded to the end of its range
    return linked(eta), np.sqrt(np.maximum(np.einsum("njk,nkl,njl->nj", jacobian, spreads, jacobian), 0))


def as_pandas(new: NewRows, columns: dict[str, Array], labels: list[str] | None = None) -> Any:
    """Return one quantity alone or several side by side, on the new data's index.

    With `labels`, each quantity has a column per label.
    """
    spread = {name: new.spread(values) for name, values in columns.items()}
    if labels is None:
        return (
            pd.DataFrame(spread, new.index)
            if len(spread) > 1
            else pd.Series(spread["fit"], new.index, name="fit")
        )
    header = pd.MultiIndex.from_product([list(spread), labels]) if len(spread) > 1 else labels
    return pd.DataFrame(np.hstack(list(spread.values())), new.index, header)
