"""`predict` for gam, lm and glm: argument handling, scales and intervals."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from gamformula.design.terms import Design
from gamformula.errors import FormulaError, listing, suggest, warn
from gamformula.families import Family
from gamformula.formula.frame import NewRows
from gamformula.linalg import Array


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
            stem = source.labels[0].partition("):")[0]
            groups.setdefault(plain(f"{stem}):{by.key.partition(':')[2]}"), list(source.labels))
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


def on_response_scale(family: Family, eta: Array, columns: dict[str, Array]) -> dict[str, Array]:
    """Carry a link-scale fit, standard error and interval over to the mean."""
    link = family.link
    mean = family.mean(eta)
    result = {"fit": mean}
    if count := int((~family.allows(mean)).sum()):
        warn(
            f"for {count:,} row{'s' * (count > 1)} the {link.name} link gives no mean that the {family.name} "
            "family allows. The model does not extend that far; the log or logit link would."
        )
    if "se" in columns:
        slope = link.slope(eta[:, 0])
        result["se"] = columns["se"] * np.abs(slope)
    if "lower" in columns:
        ends = link.mean(columns["lower"]), link.mean(columns["upper"])
        low, high = np.where(slope > 0, ends, ends[::-1])
        # An end beyond the link's range, or across its pole, leaves the interval open on that side.
        result["lower"] = np.where(
            (low <= mean) | np.isnan(mean + columns["se"]), low, np.where(mean >= 0, 0, -np.inf)
        )
        result["upper"] = np.where((high >= mean) | np.isnan(mean + columns["se"]), high, np.inf)
    return result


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
