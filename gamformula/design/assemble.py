"""Put a `Design` together from a layout and what one pass over the rows measured."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from gamformula.design.absorbed import Products
from gamformula.design.coordinates import Penalised
from gamformula.design.draft import Draft
from gamformula.design.identify import identify
from gamformula.design.layout import Layout
from gamformula.design.parametric_term import ParametricDraft
from gamformula.design.terms import Design, OwnPenalty, Term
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
    penalised: dict[str, list[Penalised]] = {}
    # A shared term can repeat what several formulas have between them.
    for sources in [range(len(layout.sources))] if layout.shared else layout.formulas:
        own = [draft.without(zero) for draft in drafts if draft.source in sources]
        parametric = [
            ParametricDraft(layout.parametric[at], at, zero) for at in sources if at in layout.parametric
        ]
        found = identify(layout, parametric, own, weighted, unweighted)
        for term, parts in [*found.parametric, *map(_completed, found.drafts)]:
            terms.append(term)
            penalised[term.label] = parts
        identified |= {draft.label: draft for draft in found.drafts}
        aliases.append(found.aliases)
        notes += found.notes
    terms.sort(key=lambda term: layout.pattern.order.index(term.source))
    log_volume = sum(_log_volume(term, layout) for term in terms)
    own_parameters = {name for draft in drafts if draft.penalty for name in draft.parameters}
    smoothing = _smoothing_penalty(
        terms, penalised, {name: sp[name] for name in sp if name not in own_parameters}
    )
    design = Design(layout, tuple(terms), smoothing, sp, np.hstack(aliases), log_volume)
    return _with_own_penalties(design, identified, information), notes


def _completed(draft: Draft) -> tuple[Term, list[Penalised]]:
    """Return a smooth's term, and its penalties at their places within it, unless it has one of its own."""
    term = draft.term()
    if draft.penalty:
        return term, []
    width = term.to_public if isinstance(term.to_public, int) else term.to_public.shape[1]
    return term, [Penalised(draft.parameters, draft.coordinates, slice(term.free, width))]


def _log_volume(term: Term, layout: Layout) -> float:
    if isinstance(term.to_public, int):
        return 0.0
    if term.source in layout.parametric and not layout.parametric[term.source].penalties:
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
    terms: Sequence[Term], by_term: Mapping[str, Sequence[Penalised]], sp: dict[str, float]
) -> SmoothingPenalty:
    """Put each term's penalties in its place."""
    spans = [columns for _, columns in Transform(tuple(term.to_public for term in terms)).spans]
    size = spans[-1].stop
    penalised = [
        (part, slice(span.start + part.places.start, span.start + part.places.stop))
        for term, span in zip(terms, spans, strict=True)
        for part in by_term[term.label]
    ]
    blocks = [(p.coordinates.extra, places) for p, places in penalised if p.coordinates.extra is not None]
    width = max((places.stop for _, places in blocks), default=0)
    extra = np.zeros((sum(len(directions) for directions, _ in blocks), width))
    weights = np.zeros((len(sp), size + len(extra)))

    row_of = {name: row for row, name in enumerate(sp)}
    coupled = []
    used = 0
    for part, places in penalised:
        directions = places
        if part.coordinates.extra is not None:
            rows = slice(used, used + len(part.coordinates.extra))
            extra[rows, places] = part.coordinates.extra
            coupled.append((rows, places))
            directions = slice(size + rows.start, size + rows.stop)
            used = rows.stop
        weights[[row_of[name] for name in part.parameters], directions] += part.coordinates.weights

    given = np.array(list(sp.values()), dtype=float)
    free_weights = weights[np.isnan(given)]
    fixed = np.nan_to_num(given) @ weights
    return SmoothingPenalty(free_weights, fixed, extra, tuple(coupled), terms=tuple(spans))
