"""The tensor product with separate ridge penalties (Wood, Scheipl and Faraway 2013): t2."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import ClassVar, Self

import numpy as np

from gamformula.bases.base import Basis
from gamformula.bases.tensor import TensorProduct
from gamformula.errors import Unsuitable
from gamformula.linalg import Array


@dataclass(frozen=True, kw_only=True)
class AnovaProduct(TensorProduct):
    """Products of the margins' penalised and unpenalised parts, each product with a ridge penalty of its own.

    Attributes
    ----------
    names : tuple of str
        For each penalty, a letter per margin: "r" for its penalised part, and "n" for the rest or a
        number for one function of the rest, the constant being 1.
    """

    names: tuple[str, ...]
    record_entries: ClassVar = {"penalty_names": "names"}

    @classmethod
    def of_parts(
        cls, margins: Sequence[Basis], dimensions: Sequence[int], full: bool, orders: Sequence[int] | None
    ) -> Self:
        """Multiply out margins in their natural form.

        `full` makes each unpenalised function a part. Only products whose number of penalised parts is
        among `orders` are kept.
        """
        whole = TensorProduct.of(margins, dimensions, centred=False)
        places = np.arange(whole.size).reshape([margin.size for margin in margins])
        penalised, free = {}, []
        for backwards in product(*(_parts(margin, full).items() for margin in reversed(margins))):
            letters, parts = zip(*reversed(backwards), strict=True)
            if orders is not None and letters.count("r") not in orders:
                continue
            if "r" in letters:
                penalised["".join(letters)] = places[np.ix_(*parts)].ravel()
            else:
                free.append(places[np.ix_(*parts)].ravel())
        if not penalised:
            raise Unsuitable("ord leaves no penalised part of this smooth. Include a higher order.")
        kept = np.concatenate([*penalised.values(), *free])
        assert whole.coordinates is not None
        return cls(
            k=len(kept),
            roots=tuple((own[:, None] == kept).astype(float) for own in penalised.values()),
            coordinates=whole.coordinates[:, kept],
            centred=not free,
            margins=whole.margins,
            dimensions=whole.dimensions,
            names=tuple(penalised),
        )

    def penalty_names(self) -> tuple[str, ...]:
        return self.names

    def penalty_margins(self) -> list[int]:
        return Basis.penalty_margins(self)  # no penalty belongs to one margin

    def row_sums(self, x: Array) -> Array:
        return Basis.row_sums(self, x)  # some products may be left out


def _parts(margin: Basis, full: bool) -> dict[str, Array]:
    """Split a margin's coefficients into parts, by name."""
    wiggly, free = np.split(np.arange(margin.size), [len(margin.roots[0])])
    if full:
        return {"r": wiggly} | {str(at): place for at, place in enumerate(free[::-1, None], 1)}
    return {"r": wiggly} | ({"n": free} if len(free) else {})
