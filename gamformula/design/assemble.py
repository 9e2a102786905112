"""Put a `Design` together from a layout and what one pass over the rows measured."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from gamformula.design.absorbed import Products
from gamformula.design.draft import Draft
from gamformula.design.identify import identify
from gamformula.design.layout import Layout
from gamformula.design.terms import Design, OwnPenalty, Term
from gamformula.errors import FormulaError, listing, suggest
from gamformula.fit.smoothing_penalty import SmoothingPenalty
from gamformula.linalg import triangle
from gamformula.matrix import Symmetric, Transform


def assemble(
    layout: Layout,
    drafts: Sequence[Draft],
    sp: dict[str, float],
    information: Symmetric,
    gram: Callable[[], Symmetric],
) -> tuple[Design, list[str]]:
    """Return the design and any warnings. `information` and `gram` are as for `identify`."""
    weighted = Products.of(information, layout, drafts)
    unweighted = cache(lambda: Products.of(gram(), layout, drafts))
    zero = [name for name, value in sp.items() if value == 0]
    terms, aliases, notes = [], [], []
    identified: dict[str, Draft] = {}
    # A shared term can repeat what several formulas have between them.
    for sources in [range(len(layout.sources))] if layout.shared else layout.formulas:
        own = [draft.without(zero) for draft in drafts if draft.source in sources]
        found = identify(layout, [at for at in sources if at in layout.parametric], own, weighted, unweighted)
        terms += [*found.parametric, *(draft.term() for draft in found.drafts)]
        identified |= {draft.label: draft for draft in found.drafts}
        aliases.append(found.aliases)
        notes += found.notes
    terms.sort(key=lambda term: layout.pattern.order.index(term.source))
    log_volume = sum(_log_volume(term, layout) for term in terms)
    smoothing = _smoothing_penalty(terms, identified, sp)
    design = Design(layout, tuple(terms), smoothing, sp, np.hstack(aliases), log_volume)
    return _with_own_penalties(design, identified, information), notes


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


def _log_volume(term: Term, layout: Layout) -> float:
    if isinstance(term.to_public, int):
        return 0.0
    if term.source in layout.parametric:
        served = layout.parametric[term.source].served
        diagonal = term.to_public[served[~term.aliased[served]]].diagonal()
    elif term.free:
        diagonal = triangle(term.to_public @ np.eye(term.to_public.shape[1], term.free)).diagonal()
    else:
        return 0.0
    return float(np.log(np.abs(diagonal)).sum())


def _with_own_penalties(design: Design, drafts: Mapping[str, Draft], information: Symmetric) -> Design:
    """Add the penalties that terms supply for themselves."""
    parts = []
    for term in design.terms:
        draft = drafts.get(term.label)
        if draft is None or draft.penalty is None:
            continue
        own_information = information.diagonal()[design.columns(term)]
        penalty = draft.penalty.placed(design.internal(term).start, design.smoothing.size, own_information)
        with draft.spec.node.blamed():  # it may refuse the values that were given
            penalty.parameters_for(np.array([design.sp[name] for name in draft.parameters]))
        parts.append(OwnPenalty(term.label, draft.parameters, penalty))
    return replace(design, own_penalties=tuple(parts)) if parts else design


def _smoothing_penalty(
    terms: Sequence[Term], drafts: Mapping[str, Draft], sp: dict[str, float]
) -> SmoothingPenalty:
    """Put each draft's penalties in its term's place, unless it has one of its own."""
    own = {name for draft in drafts.values() if draft.penalty for name in draft.parameters}
    sp = {name: value for name, value in sp.items() if name not in own}
    spans = [columns for _, columns in Transform(tuple(term.to_public for term in terms)).spans]
    size = spans[-1].stop
    penalised = [
        (drafts[term.label], slice(span.start + term.free, span.stop))
        for term, span in zip(terms, spans, strict=True)
        if term.label in drafts and drafts[term.label].penalty is None
    ]
    blocks = [(d.coordinates.extra, places) for d, places in penalised if d.coordinates.extra is not None]
    width = max((places.stop for _, places in blocks), default=0)
    extra = np.zeros((sum(len(directions) for directions, _ in blocks), width))
    weights = np.zeros((len(sp), size + len(extra)))

    row_of = {name: row for row, name in enumerate(sp)}
    coupled = []
    used = 0
    for draft, places in penalised:
        directions = places
        if draft.coordinates.extra is not None:
            rows = slice(used, used + len(draft.coordinates.extra))
            extra[rows, places] = draft.coordinates.extra
            coupled.append((rows, places))
            directions = slice(size + rows.start, size + rows.stop)
            used = rows.stop
        weights[[row_of[name] for name in draft.parameters], directions] += draft.coordinates.weights

    given = np.array(list(sp.values()), dtype=float)
    free_weights = weights[np.isnan(given)]
    fixed = np.nan_to_num(given) @ weights
    return SmoothingPenalty(free_weights, fixed, extra, tuple(coupled), terms=tuple(spans))
