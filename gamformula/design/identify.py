"""Find and remove what the data cannot identify.

A penalty identifies every direction that it touches, so only unpenalised functions can be aliased.
Of a dependent set, the latest goes, in this order: the intercept and factors, smooths of few
covariates, smooths of many, smooths with `by`, numeric parametric terms.
Without smooths the order is the formula's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from gamformula.design.absorbed import TOLERANCE, Products
from gamformula.design.coordinates import Penalised
from gamformula.design.draft import Draft
from gamformula.design.layout import Layout
from gamformula.design.parametric_term import ParametricDraft
from gamformula.design.terms import Term
from gamformula.errors import listing
from gamformula.linalg import Array, Cholesky, orthogonal_complement, unit_vectors


@dataclass(frozen=True)
class Identified:
    """The terms of some formulas, with the aliases removed."""

    parametric: list[tuple[Term, list[Penalised]]]
    drafts: list[Draft]
    aliases: Array
    notes: list[str]


def identify(
    layout: Layout,
    parametric: Sequence[ParametricDraft],
    drafts: Sequence[Draft],
    information: Products,
    gram: Callable[[], Products],
) -> Identified:
    """Remove the aliases from the terms of some formulas: their `parametric` columns and their smooths.

    `information` comes from XᵀWX, at any positive weights. Extreme weights can mimic aliasing,
    so what it suggests is confirmed on the unweighted `gram`.
    """
    blocks = [draft.source for draft in parametric]
    own = np.concatenate([np.arange(draft.source.width) + layout.starts[draft.at] for draft in parametric])
    coded = [term for block in blocks for term in block.terms]
    is_free = np.concatenate([draft.is_free for draft in parametric])
    aliased = np.concatenate([block.aliased_columns() for block in blocks])
    aliases = [np.eye(1, layout.pattern.dense_size, place)[0] for place in own[aliased]]
    drafts = list(drafts)
    notes: list[str] = []

    sources = [layout.penalised[draft.source] for draft in drafts]
    ranked = sorted(range(len(drafts)), key=lambda which: (bool(sources[which].by), len(sources[which].keys)))
    owners = np.array([which for which in ranked for _ in range(drafts[which].coordinates.free)], dtype=int)
    nulls = np.hstack(
        [
            np.zeros((layout.pattern.dense_size, 0)),
            *(_null_columns(layout, drafts[which]) for which in ranked),
        ]
    )
    candidates = is_free & ~aliased
    # With penalties the columns are not orthogonal, and the free directions are combinations that may cancel.
    may_cancel = any(block.penalties for block in blocks)
    if may_cancel:
        spanning = _orthonormal(parametric, own, np.flatnonzero(candidates), len(nulls))
    else:
        spanning = unit_vectors(own[candidates], len(nulls))
    if not information.among(np.hstack([spanning, nulls]), may_cancel).independent().all():
        early = np.array(
            [not drafts or term.categorical or not term.parts for term in coded for _ in term.names],
            bool,
        )
        order = np.append(np.flatnonzero(early & candidates), np.flatnonzero(~early & candidates))
        split = int((early & candidates).sum())
        columns = _orthonormal(parametric, own, order, len(nulls))
        columns = np.hstack([columns[:, :split], nulls, columns[:, split:]])
        products = gram()
        relations = _relations(products.among(columns, may_cancel))
        dependent = np.array([np.flatnonzero(relation)[-1] for relation in relations], dtype=int)
        smooth = (dependent >= split) & (dependent < split + len(owners))
        among_parametric = np.where(dependent < split, dependent, dependent - len(owners))[~smooth]
        aliased[order[among_parametric]] = True
        aliases += list(relations @ columns.T)
        for which in np.unique(owners[dependent[smooth] - split]):
            mine = split + np.flatnonzero(owners == which)
            lost = relations[np.isin(dependent, mine)][:, mine]
            drafts[which] = _restricted(layout, drafts[which], drafts, lost, products.whole, notes)
    if aliased.any():
        names = [name for term in coded for name in term.names]
        dropped = [name for name, gone in zip(names, aliased, strict=True) if gone]
        notes.append(
            f"{listing(dropped)} cannot be told apart from the other terms, and "
            f"{'was' if len(dropped) == 1 else 'were'} "
            "dropped. Each dropped coefficient is NaN; fitted values are unaffected."
        )
    aliases_array = np.array(aliases).reshape(len(aliases), layout.pattern.dense_size).T
    # What an alias leaves in the dense columns, the large terms take away.
    aliases_array = np.vstack([aliases_array, -information.regression @ aliases_array])
    by_block = np.split(aliased, np.cumsum([block.width for block in blocks[:-1]], dtype=int))
    terms = [draft.term(gone) for draft, gone in zip(parametric, by_block, strict=True)]
    return Identified(terms, drafts, aliases_array, notes)


def _orthonormal(parametric: Sequence[ParametricDraft], own: Array, order: Array, size: int) -> Array:
    """Orthonormalise some parametric directions in the given order. They stand at the `own` of `size` columns."""
    directions = linalg.block_diag(*(draft.as_columns() for draft in parametric))
    columns = np.zeros((size, len(order)))
    columns[own] = np.linalg.qr(directions[:, order])[0]
    return columns


def _place(layout: Layout, draft: Draft) -> slice:
    assert not isinstance(draft.from_public, int)
    width = len(draft.from_public)
    start = layout.starts[draft.source] + width * layout.sources[draft.source].labels.index(draft.label)
    return slice(start, start + width)


def _null_columns(layout: Layout, draft: Draft) -> Array:
    columns = np.zeros((layout.pattern.dense_size, draft.coordinates.free))
    if columns.size:
        columns[_place(layout, draft)] = (
            draft.from_public @ draft.coordinates.to_public[:, : draft.coordinates.free]
        )
    return columns


def _relations(products: Products) -> Array:
    """Return, for each dependent column, the combination of it and earlier columns that vanishes."""
    independent, gram = products.independent(), products.left
    kept = np.flatnonzero(independent)
    dependent = np.flatnonzero(~independent)
    relations = np.zeros((len(dependent), len(gram)))
    relations[:, kept] = -Cholesky(gram[np.ix_(kept, kept)]).solve(gram[np.ix_(kept, dependent)]).T
    relations[np.arange(len(gram)) > dependent[:, None]] = 0
    relations[np.arange(len(dependent)), dependent] = 1
    return relations


def _restricted(
    layout: Layout, draft: Draft, others: Sequence[Draft], lost: Array, gram: Array, notes: list[str]
) -> Draft:
    """Remove some directions, given as rows in its null space, from a smooth."""
    assert not isinstance(draft.from_public, int)
    directions = np.linalg.qr(draft.coordinates.to_public[:, : lost.shape[1]] @ lost.T)[0]
    axes = np.flatnonzero(np.sum(directions**2, axis=1) > 1 - 1e-8)
    aligned = len(axes) == len(lost)
    if aligned:  # as with a thin plate's linear part, they are coefficients of their own
        allowed = np.delete(np.eye(len(directions)), axes, axis=1)
    else:  # make the term orthogonal to them over the data, so that the earlier terms keep their meaning
        place = _place(layout, draft)
        metric = draft.from_public.T @ gram[place, place] @ draft.from_public
        allowed = orthogonal_complement(metric @ directions + 1e-9 * (metric.trace() or 1) * directions)
    if any(_is_nested(other, draft) for other in others) or _sums_away(layout, draft, directions, gram):
        return replace(
            draft, from_public=draft.from_public @ allowed, roots=tuple(r @ allowed for r in draft.roots)
        )
    what = f"{len(lost)} of its dimensions"
    if aligned:
        what = listing([f"{draft.label}.{axis + 1}" for axis in axes])
    notes.append(
        f"the unpenalised part of {draft.label} cannot be told apart from the other terms, so {what} "
        f"{'was' if len(lost) == 1 else 'were'} dropped. Fitted values are unaffected, but its "
        "test covers only the rest."
    )
    return replace(draft, dropped=tuple(axes.tolist()) if aligned else (), allowed=allowed)


def _sums_away(layout: Layout, draft: Draft, directions: Array, gram: Array) -> bool:
    """Whether some functions of a functional term sum to zero in every row, as one of the lag alone does."""
    if not layout.penalised[draft.source].summed:
        return False
    place = _place(layout, draft)
    columns = draft.from_public @ directions
    own = gram[place, place]
    return bool(np.trace(columns.T @ own @ columns) < TOLERANCE * own.trace() * np.sum(columns**2))


def _is_nested(inner: Draft, outer: Draft) -> bool:
    """Whether two smooths overlap by design, as s(x) and te(x, z) do, so that R constrains them silently."""
    ours, theirs = ({use.node.label for use in draft.spec.covariates} for draft in (inner, outer))
    same_by = inner.label.partition("):")[2] == outer.label.partition("):")[2]
    return same_by and bool(ours & theirs) and ours != theirs
