"""What a shard of independent rows adds to the deviance, the score and the information.

Row i has the linear predictors ηᵢₖ = (Xₖβ)ᵢ + offsetᵢₖ and the deviance dᵢ. Its family gives uᵢ = −½·∂dᵢ/∂ηᵢ
and the working weights Wᵢ = ½·∂²dᵢ/∂ηᵢ∂ηᵢᵀ. By the chain rule,

    D = Σᵢ dᵢ,    score = Σₖ Xₖᵀuₖ,    information = Σₖ Σⱼ Xₖᵀ·diag(Wₖⱼ)·Xⱼ.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Self

import numpy as np

from gamformula.families import Derivatives, Family, Response
from gamformula.fit.pilot import Pilot
from gamformula.fit.shards import Predicted, Shard
from gamformula.linalg import Array
from gamformula.matrix import Symmetric

# The deviance, the score, and the information unless it was not asked for. All are in the shards' columns.
QuadraticSums = tuple[float, Array, Symmetric | None]

_FAINT = 1e-9
_UNINFORMED = 1e-6  # a pilot fit is not trusted where it leaves a row this share of its usual information


@dataclass(frozen=True)
class Restraint:
    """A faint penalty 2·Σᵢ cᵢηᵢ, which is added to the deviance to keep the coefficients finite.

    Under separation the likelihood rises for ever. The slope cᵢ is positive for a response at the upper
    edge of its range, negative at the lower edge, and otherwise zero. So it stops the fit at a finite
    point, and moves nothing else measurably.

    Attributes
    ----------
    by_edge : ndarray
        cᵢ for a row of weight one, indexed by the family's `boundary`: 0, 1 or -1.
    """

    by_edge: Array

    @classmethod
    def of(cls, family: Family, mean: float) -> Self:
        """Set the slopes for a response of this mean. Rare outcomes get fainter ones."""
        # A loss that holds its own dispersion has no units, so there a small mean is no rare outcome.
        rarity = 1 if family.dispersion else min(abs(mean), 1)
        return cls(_FAINT * np.array([0, abs(1 - mean), -rarity]))

    def slopes(self, family: Family, response: Response) -> Array | None:
        """Return each cᵢ, or None if the family's range has no edge."""
        edges = family.boundary(response)
        if edges is None:
            return None
        return self.by_edge[edges.astype(np.intp)] * response.weights

    def gradient(self, family: Family, shard: Shard) -> Array:
        """Return Xᵀc, which is half of the penalty's gradient in the coefficients."""
        return shard.matrices[0].rmatvec(self.slopes(family, shard.response))


def deviance(family: Family, restraint: Restraint, rows: Predicted) -> float:
    """Return Σᵢ dᵢ, with the restraint."""
    total = family.loss(rows.response, rows.eta).sum()
    slopes = restraint.slopes(family, rows.response)
    if slopes is None:
        return total
    return total + 2 * slopes @ rows.eta[:, 0]


def at_predictors(
    family: Family, restraint: Restraint, eta: Array, expected: bool, shard: Shard
) -> Derivatives:
    """Return d, u and W at some linear predictors, with the restraint."""
    deviances, score, weights = family.derivatives(shard.response, eta, expected)
    slopes = restraint.slopes(family, shard.response)
    if slopes is not None:
        deviances = deviances.sum() + 2 * slopes @ eta[:, 0]
        score[:, 0] -= slopes
    return Derivatives(deviances, score, weights)


def at_coefficients(
    family: Family, restraint: Restraint, columns: Array, expected: bool, shard: Shard
) -> Derivatives:
    """Do the same at some coefficients of the shard's columns."""
    return at_predictors(family, restraint, shard.predictors(columns), expected, shard)


def at_start(family: Family, mean: float, pilot: Pilot | None, shard: Shard) -> Derivatives:
    """Expand each row's deviance about its starting value η₀, and read the expansion at β = 0.

    No coefficients need give η₀. With δ = η₀ − offset, the expansion at β = 0 has the value
    d + 2·uᵀδ + δᵀWδ and the score u + Wδ, which is W times the pseudodata of the first PIRLS step.
    """
    eta = family.start(shard.response, mean)
    local = family.derivatives(shard.response, eta, expected=True)
    if pilot is not None:
        eta, local = _piloted(family, pilot, shard, eta, local)
    shift = eta - shard.offset
    weighted_shift = _times(local.information, shift)
    value = local.deviance.sum() + np.vdot(2 * local.score + weighted_shift, shift)
    return Derivatives(value, local.score + weighted_shift, local.information)


def _piloted(
    family: Family, pilot: Pilot, shard: Shard, usual_eta: Array, usual: Derivatives
) -> tuple[Array, Derivatives]:
    """Start from the pilot's predictions in the rows where those are safe."""
    guess = shard.predictors(pilot.columns)
    at_guess = family.derivatives(shard.response, guess, expected=True)
    informed = at_guess.information[:, 0, 0] > _UNINFORMED * usual.information[:, 0, 0]
    trusted = pilot.vouches_for(guess) & informed & np.isfinite(at_guess.deviance)
    if trusted.all():
        return guess, at_guess
    eta = np.where(trusted[:, None], guess, usual_eta)
    return eta, family.derivatives(shard.response, eta, expected=True)


def _times(weights: Array, vectors: Array) -> Array:
    """Return Wᵢvᵢ for each row."""
    if vectors.shape[1] == 1:  # a plain product is faster
        return weights[:, 0] * vectors
    return np.einsum("nkl,nl->nk", weights, vectors)


def towards_constant(family: Family, mean: float, shard: Shard) -> Derivatives:
    """Return d, u and W at β = 0 for the squared distance of η from a constant that the family allows."""
    distance = family.flat_start(mean) - shard.offset
    rows, predictors = distance.shape
    identities = np.broadcast_to(np.eye(predictors), (rows, predictors, predictors))
    return Derivatives(distance**2, distance, identities)


def quadratic_sums(
    derivatives: Callable[[Shard], Derivatives], with_information: bool, shard: Shard
) -> QuadraticSums:
    """Apply the chain rule to the d, u and W that one of the functions above gives."""
    deviances, score, weights = derivatives(shard)
    information = None
    if with_information:
        matrices = shard.matrices
        blocks = (matrices[k].gram(weights[:, k, j], matrices[j]) for k, j in shard.pairs)
        information = reduce(add, blocks)
    return deviances.sum(), shard.rmatvec(score), information


def unweighted_gram(shard: Shard) -> Symmetric:
    """Return Σₖ XₖᵀXₖ."""
    return reduce(add, (matrix.gram(np.ones(matrix.rows), matrix) for matrix in shard.matrices))
