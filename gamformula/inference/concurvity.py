"""Concurvity: how much of a term the other terms could stand in for."""

import numpy as np
import pandas as pd
from scipy import linalg

from gamformula.design.terms import Design, Term, as_array
from gamformula.inference.tables import table
from gamformula.linalg import Array, symmetric_root
from gamformula.matrix import Symmetric
from gamformula.memory import check_memory

MEASURES = ["worst", "observed", "estimate"]
_RANK_TOLERANCE = 1e-13  # on squared lengths


class Concurvity:
    """Measures it from XᵀX, in which each term becomes a few vectors of coefficient length.

    For a term f and its projection g on some other terms, each measure is a ratio ``|g|² / |f|²``:
    at its *worst* over all coefficients, at those *observed*, and summed over the basis (*estimate*).
    """

    def __init__(self, design: Design, gram: Symmetric, coefficients: Array) -> None:
        check_memory(8.0 * gram.size**2, f"concurvity among {gram.size:,} columns")
        products = gram.toarray()
        lengths = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
        root = symmetric_root(products / np.outer(lengths, lengths), _RANK_TOLERANCE / 100) * lengths
        # A level without rows has only rounding error, which must not be normalised.
        root[:, products.diagonal() <= 0] = 0
        columns = design.to_columns @ coefficients
        groups: dict[str, list[Term]] = {"para": design.parametric}
        groups |= {term.label: [term] for term in design.smooths}
        self.spans, self.effects, self.functions = {}, {}, {}
        for label, terms in groups.items():
            parts = [(term, root[:, design.columns(term)]) for term in terms]
            span = _span(np.hstack([_product(part, as_array(term.to_columns)) for term, part in parts]))
            if span.size:
                self.spans[label] = span
                self.effects[label] = sum(part @ columns[design.columns(term)] for term, part in parts)
                self.functions[label] = np.hstack(
                    [part @ as_array(t.from_public)[:, ~t.aliased] for t, part in parts]
                )

    def _measures(self, label: str, others: Array) -> tuple[float, ...]:
        worst = np.linalg.norm(others.T @ self.spans[label], 2) ** 2 if others.size else 0.0
        shares = [
            np.sum((others.T @ f) ** 2) / (np.sum(f**2) or 1)
            for f in (self.effects[label], self.functions[label])
        ]
        return tuple(np.minimum([worst, *shares], 1))

    def full(self) -> pd.DataFrame:
        """Measure each term against all the others together."""
        rows = {}
        for label, own in self.spans.items():
            others = [span for other, span in self.spans.items() if other != label]
            rows[label] = self._measures(label, _span(np.hstack([own[:, :0], *others])))
        return table(rows, MEASURES)

    def pairwise(self) -> dict[str, pd.DataFrame]:
        """Measure the term of each column against the term of each row."""
        labels = list(self.spans)
        values = np.array(
            [[self._measures(label, self.spans[other]) for label in labels] for other in labels]
        )
        return {name: pd.DataFrame(values[:, :, at], labels, labels) for at, name in enumerate(MEASURES)}


def _product(root: Array, combinations: Array) -> Array:
    """Combine columns. A combination that cancels gives zero, as its rounding error must not be normalised."""
    product = root @ combinations
    before_cancelling = np.linalg.norm(root, axis=0) @ np.abs(combinations)
    return product * (np.sum(product**2, axis=0) > _RANK_TOLERANCE * before_cancelling**2)


def _span(vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=0)
    vectors = vectors[:, lengths > 0] / lengths[lengths > 0]
    if not vectors.size:
        return vectors
    q, r, _ = linalg.qr(vectors, mode="economic", pivoting=True, check_finite=False)
    return q[:, r.diagonal() ** 2 > _RANK_TOLERANCE]
