"""The terms whose smoothness the user holds: s(x, df=) and lo(). Their penalties depend on the rows' weights."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg

from gamformula.bases import Basis, Covariates
from gamformula.bases.base import MOST_POINTS
from gamformula.bases.held import Asymmetry, HeldPenalty, Sites, Smoothness
from gamformula.data.base import Chunk, Data
from gamformula.design.columns import PenalisedColumns
from gamformula.design.draft import Draft
from gamformula.design.layout import Layout
from gamformula.design.spec import SmoothSpec
from gamformula.design.terms import Design
from gamformula.errors import UnsuitableData
from gamformula.formula.rows import points
from gamformula.linalg import Array
from gamformula.matrix import Symmetric

_MOST_GATHERED = 2**18  # rows of one term


@dataclass(frozen=True)
class HeldTerm:
    """One such term.

    Attributes
    ----------
    columns : slice
        Its places among the layout's columns.
    sites : Sites, optional
        Where its own rows lie, if the smoothness needs that.
    """

    label: str
    spec: SmoothSpec
    smoothness: Smoothness
    basis: Basis
    columns: slice
    sites: Sites | None

    def check(self, information: Symmetric) -> None:
        """Refuse a smoothness that the rows cannot support. `information` is XᵀWX in the layout's columns."""
        try:
            self.smoothness.check(self.basis, information.block(self.columns), self.sites)
        except UnsuitableData as problem:
            raise self.spec.node.data_error(f"{self.label}: {problem}") from None

    def penalty(self, information: Symmetric) -> HeldPenalty:
        """Find the penalty that gives the smoothness at the weights behind some information."""
        return self.smoothness.penalty(self.basis, information.block(self.columns), self.sites)


def held_terms(layout: Layout, specs: Mapping[int, SmoothSpec], data: Data) -> list[HeldTerm]:
    """List a model's held terms, with one for each level of a `by` factor."""
    terms = []
    for at, spec in specs.items():
        source = layout.penalised[at]
        if spec.held is None or source.curve is None:
            continue
        basis = source.curve.basis
        sites = _sites(source, data) if spec.held.local else [None] * len(source.labels)
        for copy, (label, own) in enumerate(zip(source.labels, sites, strict=True)):
            start = layout.starts[at] + copy * basis.width
            terms.append(HeldTerm(label, spec, spec.held, basis, slice(start, start + basis.width), own))
    return terms


def with_held(
    drafts: Sequence[Draft], sp: dict[str, float], penalties: Mapping[str, HeldPenalty]
) -> tuple[list[Draft], dict[str, float]]:
    """Give the held terms, by label, their `penalties` in place of those that their bases came with."""
    changed = list(drafts)
    owners: dict[str, str] = {}  # the held term that each replaced parameter belonged to
    for at, draft in enumerate(drafts):
        if draft.label in penalties:
            root = penalties[draft.label].root @ draft.from_public
            changed[at] = replace(draft, roots=(root,), parameters=(draft.label,))
            owners |= dict.fromkeys(draft.parameters, draft.label)
    values = {
        owners.get(name, name): penalties[owners[name]].sp if name in owners else value
        for name, value in sp.items()
    }
    return changed, values


def marked_as_held(design: Design, labels: Collection[str]) -> Design:
    """Record which terms are held."""
    terms = tuple(replace(term, held=True) if term.label in labels else term for term in design.terms)
    return replace(design, terms=terms) if labels else design


def joint_asymmetry(design: Design, penalties: Mapping[str, HeldPenalty]) -> Asymmetry | None:
    """Gather what the penalties leave out of their smoothers, as a function of all the internal coefficients."""
    parts = []
    for term in design.smooths:
        own = penalties[term.label].asymmetry if term.label in penalties else None
        if own:
            nonlinear: Array = np.zeros((len(own.nonlinear), design.penalty.size))
            nonlinear[:, design.internal(term)] = own.nonlinear @ term.to_columns
            parts.append(own._replace(nonlinear=nonlinear))
    if not parts:
        return None
    maps, smoothers, hessians = zip(*parts, strict=True)
    return Asymmetry(np.vstack(maps), linalg.block_diag(*smoothers), linalg.block_diag(*hessians))


def _sites(source: PenalisedColumns, data: Data) -> list[Sites]:
    """Find the sites of each of a source's terms. If a term has very many rows, a summary of them serves."""
    by = source.by
    keys = (by.key, *source.keys) if by and by.levels else source.keys
    joint = data.summarise([keys])[keys]
    summaries = [joint]
    if by and by.levels:
        levels = (joint.points[:, 0] == level for level in range(by.skipped, by.levels))
        summaries = [Covariates(joint.points[own, 1:], joint.counts[own]) for own in levels]
    sites = [Sites(summary.points, summary.counts, summary.counts) for summary in summaries]
    small = [copy for copy, summary in enumerate(summaries) if summary.counts.sum() <= _MOST_GATHERED]
    if small:
        table = np.vstack(data.sum(partial(_rows_of, source, small)))
        for copy in small:
            own = table[table[:, 0] == copy]
            sites[copy] = _merged(own[:, 2:], own[:, 1])
    return sites


def _rows_of(source: PenalisedColumns, copies: list[int], chunk: Chunk) -> list[Array]:
    """Tabulate the rows of some of a source's terms: which term, the prior weight, and the covariates."""
    rows, by = chunk.rows, source.by
    copy, multiples = by.placed(rows, [True] * len(source.labels)) if by else (0, 1.0)
    weights = chunk.response.weights * multiples**2
    table = np.column_stack([np.broadcast_to(copy, len(rows)), weights, points(rows, source.keys)])
    return [table[np.isin(table[:, 0], copies) & (weights > 0)]]


def _merged(x: Array, weights: Array) -> Sites:
    distinct, places, counts = np.unique(x, axis=0, return_inverse=True, return_counts=True)
    if len(distinct) <= MOST_POINTS:
        return Sites(distinct, counts, np.bincount(places.ravel(), weights))
    summary = Covariates(distinct, counts).thinned()
    return Sites(summary.points, summary.counts, summary.counts)
