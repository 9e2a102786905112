"""A model's terms, with their constraints applied and their coefficients placed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gamformula.design.columns import ByLevel, Centring
from gamformula.design.layout import Layout
from gamformula.fit.penalty import Penalty
from gamformula.fit.penalty_sum import PenaltySum, TermPenalty
from gamformula.fit.smoothing_penalty import SmoothingPenalty
from gamformula.linalg import Array
from gamformula.matrix import Transform


@dataclass(frozen=True, eq=False)
class Term:
    """One smooth, or all the parametric columns of one formula.

    Coefficients have three forms. The *public* ones are R's. The *columns'* ones multiply what the
    source evaluates. The *internal* ones, which the fit works in, are free of constraints and aliases.
    In the maps between them, an integer stands for the identity of that size.

    Attributes
    ----------
    label : str
    source : int
        Its place among the layout's sources.
    names : tuple of str
        The public coefficients' names.
    aliased : ndarray of bool
        The public coefficients that could not be estimated.
    from_public, to_columns, to_public : ndarray or int
        Maps from public to columns, from internal to columns, and from internal to public. For a term with
        very many levels they can be sparse arrays, or `NearlySparse`.
    free : int
        How many internal coefficients, at the start, are unpenalised.
    centring : Centring
        What its constraint does to its mean. Parametric columns have no constraint.
    roots : mapping
        A smooth's roots as `Parameterisation` has them, by smoothing parameter. They are not saved.
    held : bool
        Whether its smoothness is given as in the gam package, by degrees of freedom or a span.
    """

    label: str
    source: int
    names: tuple[str, ...]
    aliased: Array
    from_public: Array | int
    to_columns: Array | int
    to_public: Array | int
    free: int
    centring: Centring = "none"
    roots: Mapping[str, Array] = field(default_factory=dict)
    held: bool = False

    @cached_property
    def first_function(self) -> Array:
        """The internal coefficients of the first public basis function."""
        to_public = as_array(self.to_public)
        return np.linalg.lstsq(to_public, np.eye(1, len(to_public))[0], rcond=0)[0]


class OwnPenalty(NamedTuple):
    """The penalty that a term supplies for itself, and the names of its smoothing parameters."""

    label: str
    parameters: tuple[str, ...]
    penalty: TermPenalty


@dataclass(frozen=True)
class Design:
    """Everything about a model that does not depend on the response.

    Attributes
    ----------
    layout : Layout
    terms : tuple of Term
        In the order of the layout's columns.
    smoothing : SmoothingPenalty
        The penalty of all the terms that have none of their own.
    sp : dict
        Each smoothing parameter by name: its given value, or NaN if it is estimated.
    aliases : ndarray, shape (columns, dropped)
        Combinations of the first columns that are zero on the training rows. Where one is not, a prediction
        depends on what was dropped.
    log_volume : float
        The log determinant of the map from internal to public unpenalised coefficients. REML's flat
        prior is on the public ones.
    sp_unit : float
        What multiplies the estimated smoothing parameters to put them on mgcv's scale, as `sp` is.
    own_penalties : tuple of OwnPenalty
    """

    layout: Layout
    terms: tuple[Term, ...]
    smoothing: SmoothingPenalty
    sp: dict[str, float]
    aliases: Array
    log_volume: float
    sp_unit: float = 1.0
    own_penalties: tuple[OwnPenalty, ...] = ()

    @cached_property
    def estimated(self) -> list[str]:
        """The names of the smoothing parameters that are estimated, in the order of the penalty's."""
        return [name for name, value in self.sp.items() if np.isnan(value)]

    @cached_property
    def shared_parameters(self) -> list[str]:
        """Those of them that belong to `smoothing`."""
        own = {name for part in self.own_penalties for name in part.parameters}
        return [name for name in self.estimated if name not in own]

    @property
    def min_sp(self) -> dict[str, float]:
        """The least values of the `shared_parameters`, if any is positive."""
        floors = self.smoothing.floors
        return {} if floors is None else dict(zip(self.shared_parameters, floors * self.sp_unit, strict=True))

    @cached_property
    def penalty(self) -> Penalty:
        """The whole of the model's penalty."""
        if not self.own_penalties:
            return self.smoothing
        names, held = list(self.shared_parameters), [np.full(self.smoothing.count, np.nan)]
        for _, parameters, penalty in self.own_penalties:
            names += parameters
            held.append(
                penalty.parameters_for(np.array([self.sp[name] for name in parameters]) / self.sp_unit)
            )
        free = np.array([names.index(name) for name in self.estimated], dtype=np.intp)
        parts = (self.smoothing, *(part.penalty for part in self.own_penalties))
        return PenaltySum(parts, np.concatenate(held), free)

    @cached_property
    def to_columns(self) -> Transform:
        return Transform(tuple(term.to_columns for term in self.terms))

    @cached_property
    def to_public(self) -> Transform:
        return Transform(tuple(term.to_public for term in self.terms))

    @cached_property
    def _spans(self) -> dict[str, tuple[slice, slice, slice]]:
        columns, public = self.to_columns.spans, self.to_public.spans
        return {
            t.label: (own[1], own[0], shown[0])
            for t, own, shown in zip(self.terms, columns, public, strict=True)
        }

    def internal(self, term: Term) -> slice:
        """Return the places of a term's internal coefficients."""
        return self._spans[term.label][0]

    def columns(self, term: Term) -> slice:
        """Return the places of a term's columns."""
        return self._spans[term.label][1]

    def public(self, term: Term) -> slice:
        """Return the places of a term's coefficients in the result of `to_public`."""
        return self._spans[term.label][2]

    @cached_property
    def parametric(self) -> list[Term]:
        """The parametric terms, in the order of their formulas."""
        parametric = (term for term in self.terms if term.source in self.layout.parametric)
        return sorted(parametric, key=lambda term: term.source)

    def ordinary_part(self, term: Term) -> tuple[slice, Array]:
        """Return a `parametric` term's internal places but for a last factor's, and their map to the public ones."""
        own = self.internal(term)
        count = own.stop - own.start - self.layout.parametric[term.source].sparse_width
        return slice(own.start, own.start + count), term.to_public @ np.eye(own.stop - own.start, count)

    @cached_property
    def smooths(self) -> list[Term]:
        """The smooth terms, in the formula's order."""
        smooths = (term for term in self.terms if term.source in self.layout.penalised)
        return sorted(smooths, key=lambda term: term.source)

    @cached_property
    def by_level(self) -> dict[Term, ByLevel]:
        """Those of the `smooths` that are bar terms, with their coefficients as tables."""
        tables = {term: self.layout.penalised[term.source].by_level for term in self.smooths}
        return {term: table for term, table in tables.items() if table}

    def own_penalty(self, label: str) -> OwnPenalty | None:
        """Return the penalty that a term supplies for itself, if it does."""
        return next((part for part in self.own_penalties if part.label == label), None)

    def is_random(self, term: Term) -> bool:
        """Whether one of the `smooths` is a random effect of some levels."""
        return self.layout.penalised[term.source].random

    @cached_property
    def shown(self) -> Array:
        """The public coefficients' places, in the order in which R lists them."""
        places = np.arange(sum(len(term.names) for term in self.terms))
        return np.concatenate(
            [places[self.public(t)] for t in sorted(self.terms, key=lambda term: term.source)]
        )

    @cached_property
    def names(self) -> list[str]:
        """The public coefficients' names, in that order."""
        return [name for term in sorted(self.terms, key=lambda term: term.source) for name in term.names]

    @cached_property
    def aliased(self) -> Array:
        """Which of those could not be estimated."""
        return np.concatenate([term.aliased for term in self.terms])[self.shown]


def as_array(block: Array | int) -> Array:
    """Spell out a map that may be sparse, or given as the size of an identity."""
    if isinstance(block, int):
        return np.eye(block)
    return block if isinstance(block, np.ndarray) else block.toarray()
