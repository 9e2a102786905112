"""From the names that a user gives to the labels of a model's terms."""

from collections.abc import Iterable
from typing import Any

from gamformula.design.terms import Design
from gamformula.errors import FormulaError, listing, suggest
from gamformula.formula.lags import axis_of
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
    groups = _by_other_name(design) | groups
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


def _by_other_name(design: Design) -> dict[str, list[str]]:
    """Return the terms that each of their other names stands for, as ``(1 | a/b)`` does for two."""
    groups: dict[str, list[str]] = {}
    for source in design.layout.penalised.values():
        for name in dict.fromkeys(map(_plain, source.other_names)):
            groups.setdefault(name, []).extend(source.labels)
    return groups


def find_one_term(model: Model, name: Any) -> list[str]:
    """Return the labels of the term with some name, or with a short name that fits no other."""
    first, *others = find_named_terms(model, name)
    if others:
        choices = listing([labels[0] for labels in (first, *others)])
        raise FormulaError(f"{name} stands for several terms. Name one of {choices}.")
    return first


def find_named_terms(model: Model, name: Any) -> list[list[str]]:
    """Do the same for a name that may stand for several terms, and return the labels of each."""
    if not isinstance(name, str):
        raise FormulaError(f"`term` must be the name of one term, such as 's(x)', not {name!r}")
    try:
        found = find_terms(model.design, name, "term")
    except FormulaError:
        matches = short_name_matches(model, name)
        if len(matches) != 1:
            raise
        return matches
    by_source = (
        [label for label in found if label in source.labels] for source in model.design.layout.sources
    )
    return [labels for labels in by_source if labels]


def short_name_matches(model: Model, name: str) -> list[list[str]]:
    """List the terms that a short name could mean. That is a covariate, or a smooth without its `by`."""
    matches = [labels for labels in term_groups(model.design) if _has_short_name(model, labels, name)]
    return _main_effect(model.design, matches) or matches


def _main_effect(design: Design, matches: list[list[str]]) -> list[list[str]]:
    """Pick a parametric term from among its own interactions, so that f names ``C(f, sum)`` as it would ``f``."""
    parametric = {label for source in design.layout.parametric.values() for label in source.labels}
    if not all(labels[0] in parametric for labels in matches):
        return []
    alone = [labels for labels in matches if len(design.layout.needs(labels)) == 1]
    return alone if len(alone) == 1 else []


def _has_short_name(model: Model, labels: list[str], name: str) -> bool:
    nodes = [axis_of(model.recipe.uses[key].node) for key in model.design.layout.needs(labels)]
    columns = {getattr(part, "name", None) for node in nodes for part in node.walk()}
    return name in columns or labels[0].startswith(name.replace(" ", "") + ":")


def _plain(label: str) -> str:
    """Remove the spaces, and spell ``cc(x)`` as ``s(x)``."""
    label = "".join(str(label).split())
    return "s" + label[2:] if label.startswith("cc(") else label
