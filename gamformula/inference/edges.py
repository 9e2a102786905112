"""Detect a level whose responses all lie at an edge of the mean's range, where no restraint holds the fit.

With the usual links such a level is separated, and the rest of the fit is right. With others its mean
presses on the edge and bends the terms that it shares.
"""

from functools import partial

import numpy as np

from gamformula.design.data import Chunk, Data
from gamformula.design.layout import Layout
from gamformula.families import Beta, Binomial, Family, Gaussian, Poisson, ScaledT
from gamformula.families.extended import NonNegativeFamily
from gamformula.formula.coding import CodedTerm
from gamformula.formula.recipe import Recipe
from gamformula.inference.culprits import cell_counts, factor_terms, name_cells

_Edge = tuple[float, float, str]  # the lowest and highest response that lie at it, and a description


def edge_notes(family: Family, data: Data, layout: Layout, recipe: Recipe) -> list[str]:
    """Warn of each such level."""
    edges, factors = _edges(family), factor_terms(layout)
    if not (edges and factors):
        return []
    notes = []
    for term, (*at_edges, rows) in zip(factors, data.sum(partial(_tally, edges, factors)), strict=True):
        for (_, _, description), at_edge in zip(edges, at_edges, strict=True):
            if len(cells := np.flatnonzero((at_edge == rows) & (rows > 0))):
                notes.append(
                    f"separation: in {name_cells(term, cells, recipe)}, {description}. The estimates and tests "
                    "there mean nothing, and those of the other terms may be distorted. Drop or merge such levels."
                )
    return notes


def _edges(family: Family) -> list[_Edge]:
    link = family.link.name
    limit = f"which is the limit of the mean under the {link} link"
    zeros, ones = (
        (0.0, 0.0, f"every response is zero, {limit}"),
        (1.0, 1.0, f"every case is positive, {limit}"),
    )
    if isinstance(family, Beta) and family.eps:
        return [
            (0.0, family.eps, "every response was moved up to eps"),
            (1 - family.eps, 1.0, "every response was moved down to 1 - eps"),
        ]
    if isinstance(family, Binomial):
        return {"identity": [zeros, ones], "log": [ones]}.get(link, [])
    if isinstance(family, Poisson | NonNegativeFamily) and link != "log":
        return [zeros]
    if isinstance(family, Gaussian | ScaledT) and link == "inverse":
        return [zeros]
    if isinstance(family, Gaussian | ScaledT) and link != "identity":
        return [(-np.inf, 0.0, f"no response is above zero, {limit}")]
    return []


def _tally(edges: list[_Edge], factors: list[CodedTerm], chunk: Chunk) -> tuple:
    y = chunk.response.y
    return cell_counts(factors, chunk.rows, [(low <= y) & (y <= high) for low, high, _ in edges])
