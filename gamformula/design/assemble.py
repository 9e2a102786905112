"""Put a `Design` together from a layout and what one pass over the rows measured."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gamformula.design.draft import Draft
from gamformula.design.identify import identify
from gamformula.design.layout import Layout
from gamformula.design.terms import Design, Term
from gamformula.errors import FormulaError, listing, suggest
from gamformula.fit.penalty import Penalty
from gamformula.linalg import Array, triangle
from gamformula.matrix import Transform


def assemble(
    layout: Layout,
    drafts: Sequence[Draft],
    sp: dict[str, float],
    information: Array,
    gram: Callable[[], Array],
) -> tuple[Design, list[str]]:
    """Return the design and any warnings. `information` and `gram` are as for `identify`."""
    zero = [name for name, value in sp.items() if value == 0]
    terms, aliases, notes = [], [], []
    identified: dict[str, Draft] = {}
    for predictor, at in enumerate(layout.parametric):
        own = [draft.without(zero) for draft in drafts if layout.predictors[draft.source] == predictor]
        found = identify(layout, at, own, information, gram)
        terms += [found.parametric, *(draft.term() for draft in found.drafts)]
        identified |= {draft.label: draft for draft in found.drafts}
        aliases.append(found.aliases)
        notes += found.notes
    terms.sort(key=lambda term: term.source == layout.tail)
    log_volume = sum(_log_volume(term, term.label in identified) for term in terms)
    penalty = _penalty(layout, terms, identified, sp)
    return Design(layout, tuple(terms), penalty, sp, np.hstack(aliases), log_volume), notes


def apply_sp_argument(sp: dict[str, float], given: Any) -> dict[str, float]:
    """Fix smoothing parameters as the `sp` argument asks: by position or by name; negative means free."""
    if given is None:
        return sp
    if hasattr(given, "keys") and all(isinstance(name, str) for name in dict(given)):
        if unknown := [name for name in dict(given) if name not in sp]:
            raise FormulaError(
                f"no smoothing parameter named {unknown[0]!r}.{suggest(unknown[0], sp)} They are {listing(list(sp))}."
            )
        given = [given.get(name, -1) for name in sp]
    try:
        values = np.asarray(given, dtype=float).reshape(-1)
    except (TypeError, ValueError):
        raise FormulaError(f"`sp` must be numbers, not {given!r}") from None
    if len(values) != len(sp) or not np.isfinite(values).all():
        raise FormulaError(
            f"`sp` needs {len(sp)} finite values, for {listing(list(sp), 10)}; it has "
            f"{listing(values.tolist())}"
        )
    # As in R, a value inside the formula takes precedence.
    return {
        name: new if np.isnan(old) and new >= 0 else old
        for (name, old), new in zip(sp.items(), values, strict=True)
    }


def _log_volume(term: Term, smooth: bool) -> float:
    if not term.free or isinstance(term.to_public, int):
        return 0.0
    factor = triangle(term.to_public[:, : term.free]) if smooth else term.to_public[~term.aliased]
    return float(np.log(np.abs(factor.diagonal())).sum())


def _penalty(
    layout: Layout, terms: Sequence[Term], drafts: Mapping[str, Draft], sp: dict[str, float]
) -> Penalty:
    spans = [columns for _, columns in Transform(tuple(term.to_public for term in terms)).spans]
    size, head = spans[-1].stop, spans[-1].stop if layout.tail is None else spans[-1].start
    count = sum(
        len(draft.coordinates.extra) for draft in drafts.values() if draft.coordinates.extra is not None
    )
    weights, extra = np.zeros((len(sp), size + count)), np.zeros((count, head))
    rows, coupled, used = {name: row for row, name in enumerate(sp)}, [], 0
    for term, span in zip(terms, spans, strict=True):
        if term.label not in drafts:
            continue
        draft, places = drafts[term.label], slice(span.start + term.free, span.stop)
        if (directions := draft.coordinates.extra) is not None:
            coupled.append((slice(used, used := used + len(directions)), places))
            extra[coupled[-1]] = directions
            places = slice(size + used - len(directions), size + used)
        weights[[rows[name] for name in draft.parameters], places] += draft.coordinates.weights
    given = np.array(list(sp.values()), dtype=float)
    return Penalty(
        weights[np.isnan(given)], np.nan_to_num(given) @ weights, extra, tuple(coupled), terms=tuple(spans)
    )
