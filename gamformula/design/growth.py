"""The sizes that a smooth with ``k="auto"`` tries, one after another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from gamformula.design.columns import PenalisedColumns
from gamformula.design.spec import SmoothSpec

MOST_PER_CURVE, MOST_PER_TERM = 400, 2000  # coefficients
_ROWS_PER_COEFFICIENT = 2
_LEAST_GROWTH = 1.5  # that less leaves the fit unchanged would show nothing


@dataclass(frozen=True)
class Growth:
    """How far one basis has grown, and what is left to try.

    Attributes
    ----------
    sizes : tuple of int
        Each margin's k.
    moves : tuple of tuple of int
        The sets of margins to double, next first: each alone, and then all at once.
    cap : int
        The largest product of the sizes.
    failures : int
        How many moves in a row have changed nothing.
    is_confirmed : bool
        Whether a larger size has been tried since the last one that changed the fit.
    """

    sizes: tuple[int, ...]
    moves: tuple[tuple[int, ...], ...]
    cap: int
    failures: int = 0
    is_confirmed: bool = True

    @classmethod
    def of(cls, spec: SmoothSpec, columns: Sequence[PenalisedColumns], rows: int) -> Self:
        """Start from mgcv's sizes. Several `columns` share the basis if they share an `id`."""
        automatic = tuple(at for at, margin in enumerate(spec.margins) if margin.automatic)
        moves = dict.fromkeys([*((at,) for at in automatic), automatic])
        curves = max(own.width // own.curve.basis.width for own in columns if own.curve)
        cap = min(MOST_PER_CURVE, min(MOST_PER_TERM, rows // _ROWS_PER_COEFFICIENT) // max(curves, 1))
        return cls(sizes_of(columns[0]), tuple(moves), cap)

    @property
    def is_settled(self) -> bool:
        return self.failures >= len(self.moves)

    @property
    def moves_all(self) -> bool:
        """Whether the next move doubles every automatic margin."""
        return len(self.moves[0]) == max(map(len, self.moves))

    @property
    def proposal(self) -> tuple[int, ...]:
        """The sizes after the next move, within the cap."""
        move, room = self.moves[0], self.cap / math.prod(self.sizes)
        factor = min(2, room ** (1 / len(move))) if room >= _LEAST_GROWTH else 1
        return tuple(int(k * factor + 1e-9) if at in move else k for at, k in enumerate(self.sizes))

    def accepted(self, sizes: tuple[int, ...]) -> Self:
        return replace(self, sizes=sizes, failures=0, is_confirmed=False)

    def rejected(self) -> Self:
        return replace(self._skipped(), is_confirmed=True)

    def _skipped(self) -> Self:
        return replace(self, moves=(*self.moves[1:], self.moves[0]), failures=self.failures + 1)

    def stopped(self) -> Self:
        return replace(self, failures=len(self.moves), is_confirmed=True)

    def within_cap(self) -> Self:
        """Skip any moves that the cap leaves no room for."""
        growth = self
        while not growth.is_settled and growth.proposal == growth.sizes:
            growth = growth._skipped()
        return growth


def sizes_of(columns: PenalisedColumns) -> tuple[int, ...]:
    """Return the k that each margin was given."""
    assert columns.curve
    return tuple(basis.k for basis, _ in columns.curve.margins)


def with_sizes(spec: SmoothSpec, sizes: Sequence[int]) -> SmoothSpec:
    """Return a smooth with these sizes for its automatic margins."""
    pairs = zip(spec.margins, sizes, strict=True)
    return replace(spec, margins=tuple(replace(own, k=k) if own.automatic else own for own, k in pairs))
