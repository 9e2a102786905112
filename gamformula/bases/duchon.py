"""Duchon's (1977) splines: ds."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from gamformula.bases.base import Covariates, Options
from gamformula.bases.kernel import KernelBasis, polyharmonic
from gamformula.bases.thin_plate import ThinPlate
from gamformula.errors import Unsuitable
from gamformula.linalg import Array


@dataclass(frozen=True, kw_only=True)
class Duchon(ThinPlate):
    """Penalises derivatives of order ``m[0]``, with each frequency weighted by its power ``2 m[1]``.

    ``m[1] = 0`` is the thin plate spline, and in one dimension it is the only choice.
    """

    power: int  # of distance, in the kernel

    title = "a Duchon spline"
    kernel_size = 1.0
    scales, knot_order, complement = KernelBasis.scales, KernelBasis.knot_order, KernelBasis.complement
    record_entries: ClassVar = {"power": "power"}

    @classmethod
    def learn(cls, covariates: Covariates, options: Options) -> Self:
        dimension = covariates.points.shape[1]
        order = options.order(0, 2, least=1)
        power = 2 * order + _frequency_power(options, order, dimension) - dimension
        free = math.comb(order + dimension - 1, dimension)
        default = free + (10, 30, 100)[min(dimension, 3) - 1]
        basis = cls.untruncated(covariates, options, default, free, order=order, power=power)
        return basis.truncated(covariates, options)

    def radial(self, squares: Array) -> Array:
        return polyharmonic(squares, self.power)


def _frequency_power(options: Options, order: int, dimension: int) -> int:
    """Return twice Duchon's s. It needs |s| < d/2, and m + s > d/2 for the functions to be continuous."""
    if len(options.m) > 2:
        raise Unsuitable("m has two entries here: the order of the derivatives, and Duchon's s")
    least = max(1 - dimension, dimension - 2 * order + 1)
    if len(options.m) < 2 or np.isnan(options.m[1]):
        return max(least, 0)
    if 2 * options.m[1] not in range(least, dimension):
        choices = ", ".join(f"{twice / 2:g}" for twice in range(least, dimension))
        raise Unsuitable(
            f"with m[1]={order} and {dimension} covariate{'s' * (dimension > 1)}, m[2] must be one of "
            f"{choices}, not {options.m[1]:g}"
        )
    return int(2 * options.m[1])
