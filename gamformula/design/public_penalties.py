"""A design's penalties and constraints in the public coefficients, which are R's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from gamformula.design.coordinates import split_null_space
from gamformula.design.terms import Design, OwnPenalty, Term, as_array
from gamformula.linalg import Array, orthogonal_complement

_ROUNDING = 1e-10


class PublicPenalty(NamedTuple):
    """What one smoothing parameter multiplies, on the coefficients at some places in `Design.names`."""

    places: Array
    matrix: Array
    rank: int


def public_penalties(design: Design) -> dict[str, PublicPenalty]:
    """Return each smoothing parameter's penalty. The design must not have been saved and loaded."""
    found: dict[str, list[PublicPenalty]] = {name: [] for name in design.sp}
    for term in sorted(design.terms, key=lambda term: term.source):
        for name, part in _of_term(design, term):
            found[name].append(part)
    return {name: _joined(parts) for name, parts in found.items() if parts}


def term_places(design: Design) -> dict[str, Array]:
    """Return the places in `Design.names` of each term's coefficients, by its label."""
    found: dict[str, Array] = {}
    for term in sorted(design.terms, key=lambda term: term.source):
        places = _places(design, term)
        if source := design.layout.parametric.get(term.source):
            found |= {label: places[own] for label, own in zip(source.labels, source.places, strict=True)}
        else:
            found[term.label] = places
    return found


def predictor_places(design: Design) -> list[Array]:
    """Return the places in `Design.names` of each linear predictor's coefficients."""
    layout = design.layout
    by_predictor: list[list[Array]] = [[] for _ in range(layout.predictor_count)]
    for term in design.terms:
        for k in layout.predictors_of(term.source):
            by_predictor[k].append(_places(design, term))
    return [np.sort(np.concatenate(places)) for places in by_predictor]


def public_constraints(design: Design) -> Array:
    """Return C, for which Cβ = 0 settles what the data and the penalties leave open."""
    size = len(design.names)
    rows = [np.zeros((0, size))]
    for term in design.terms:
        internal, places = design.internal(term), _places(design, term)
        lost = len(places) - (internal.stop - internal.start)
        if lost <= 0:  # a large field has an internal coefficient that stands for no function
            continue
        rows.append(np.zeros((lost, size)))
        if lost == term.aliased.sum():
            rows[-1][np.arange(lost), places[term.aliased]] = 1
        else:
            rows[-1][:, places] = orthogonal_complement(as_array(term.to_public)).T
    return np.vstack(rows)


def _places(design: Design, term: Term) -> Array:
    return np.argsort(design.shown)[design.public(term)]


def _of_term(design: Design, term: Term) -> Iterator[tuple[str, PublicPenalty]]:
    places = _places(design, term)
    if source := design.layout.parametric.get(term.source):
        for label, penalty in source.penalties.items():
            own = places[source.places[source.labels.index(label)]]
            for name, root in zip(penalty.parameters, penalty.roots, strict=True):
                yield name, _from_root(own, root)
    elif own_penalty := design.own_penalty(term.label):
        yield from _from_own_penalty(design, term, own_penalty)
    for name, root in term.roots.items():
        if root.ndim == 2:
            yield name, _from_root(places, root)
        else:  # the diagonal of a root on the columns' coefficients
            public_root = root[:, None] * as_array(term.from_public)
            yield name, PublicPenalty(places, public_root.T @ public_root, int(np.count_nonzero(root)))


def _from_root(places: Array, root: Array) -> PublicPenalty:
    _, penalised = split_null_space([root], len(places))
    return PublicPenalty(places, root.T @ root, penalised.shape[1])


def _from_own_penalty(design: Design, term: Term, own: OwnPenalty) -> Iterator[tuple[str, PublicPenalty]]:
    """Read the parts of a penalty that is a weighted sum. Each is its derivative where the weights are one."""
    total = own.penalty.at(own.penalty.parameters_for(np.ones(own.penalty.count)))
    from_public = np.zeros((own.penalty.size, len(term.names)))
    from_public[design.internal(term)] = np.linalg.pinv(as_array(term.to_public), rtol=_ROUNDING)
    for name, derivative in zip(own.parameters, total.derivatives, strict=True):
        matrix = from_public.T @ (derivative @ from_public)
        rank = int(np.linalg.matrix_rank(matrix, hermitian=True))
        yield name, PublicPenalty(_places(design, term), (matrix + matrix.T) / 2, rank)


def _joined(parts: list[PublicPenalty]) -> PublicPenalty:
    """Put together the penalties of terms that share a smoothing parameter."""
    places, matrices, ranks = zip(*parts, strict=True)
    return PublicPenalty(np.concatenate(places), linalg.block_diag(*matrices), sum(ranks))
