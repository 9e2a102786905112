"""From the names that a user gives to the labels of a model's terms."""

from collections.abc import Iterable
from typing import Any

from gamformula.design.terms import Design
from gamformula.errors import FormulaError, listing, suggest
from gamformula.models.additive.model import Model


def term_labels(design: Design) -> list[str]:
    """List all terms, the intercept included, in the formula's order."""
    return [label for source in design.layout.sources for label in source.labels]


def term_groups(design: Design) -> list[list[str]]:
    """List the terms that have variables, with the levels of a `by` factor together."""
    groups = []
    for source in design.layout.sources:
        labels = [label for label in source.labels if source.needs({label})]
        if source.by:
            groups.append(labels)
        else:
            groups += [[label] for label in labels]
    return groups


def included_terms(design: Design, exclude: str | Iterable[str] | None) -> list[str]:
    """List the terms that the user's `exclude` leaves in."""
    if exclude is None:
        return term_labels(design)
    excluded = find_terms(design, exclude, "exclude")
    return [label for label in term_labels(design) if label not in excluded]


def find_terms(design: Design, names: str | Iterable[str], argument: str) -> list[str]:
    """Resolve the user's names for terms. Spaces do not matter, and ``s(x):g`` stands for all its levels."""
    labels = term_labels(design)
    groups = {_plain(label): [label] for label in labels}
    for source in design.layout.sources:
        if source.by and source.by.levels:
            groups.setdefault(_plain(source.by.label), list(source.labels))
    if isinstance(names, str) or not isinstance(names, Iterable):
        names = [names]
    found = []
    for name in names:
        if name in labels:
            found.append(name)
        elif _plain(name) in groups:
            found += groups[_plain(name)]
        else:
            raise FormulaError(
                f"`{argument}` names {name!r}, which is not a term of the model.{suggest(name, labels)} "
                f"The terms are {listing(labels, 10)}."
            )
    return found


def find_one_term(model: Model, name: Any) -> list[str]:
    """Return the labels of the term with some name, or with a short name that fits no other."""
    if not isinstance(name, str):
        raise FormulaError(f"`term` must be the name of one term, such as 's(x)', not {name!r}")
    try:
        return find_terms(model.design, name, "term")
    except FormulaError:
        matches = short_name_matches(model, name)
        if len(matches) != 1:
            raise
        return matches[0]


def short_name_matches(model: Model, name: str) -> list[list[str]]:
    """List the terms that a short name could mean. That is a covariate, or a smooth without its `by`."""
    return [labels for labels in term_groups(model.design) if _has_short_name(model, labels, name)]


def _has_short_name(model: Model, labels: list[str], name: str) -> bool:
    nodes = [model.recipe.uses[key].node for key in model.design.layout.needs(labels)]
    columns = {getattr(part, "name", None) for node in nodes for part in node.walk()}
    return name in columns or labels[0].startswith(name.replace(" ", "") + ":")


def _plain(label: str) -> str:
    """Remove the spaces, and spell ``cc(x)`` as ``s(x)``."""
    label = "".join(str(label).split())
    return "s" + label[2:] if label.startswith("cc(") else label
