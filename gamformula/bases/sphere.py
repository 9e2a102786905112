"""Splines on the sphere (Wahba 1981, Wendelberger 1981): sos."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy import special

from gamformula.bases.base import Covariates, Options
from gamformula.bases.kernel import KernelBasis, polyharmonic, unit_scales
from gamformula.errors import DataError, Unsuitable, UnsuitableData
from gamformula.linalg import Array

_DECIMALS = 10  # of a degree: enough to undo the rounding in adding a whole turn


@dataclass(frozen=True, kw_only=True)
class Sphere(KernelBasis):
    """A smooth of latitude and longitude, in degrees.

    `kind` is mgcv's `m`. Zero is the second-order spline; 1 to 4 are Wahba's pseudo-splines; -1 and -2 are
    Duchon splines of the surrounding space, which penalise second and first derivatives.
    """

    kind: int

    title = "a spline on the sphere"
    isotropic = False  # its covariates are angles, whose spreads need not be alike
    finite_domain = True
    upright_first = True
    covariate_counts = (2,)
    record_entries: ClassVar = {"kernel": "kind"}

    @classmethod
    def learn(cls, covariates: Covariates, options: Options) -> Self:
        if covariates.points.shape[1] != 2:
            raise Unsuitable(
                f"{cls.title} takes two covariates, latitude then longitude. With a third, use "
                'te(lat, lon, t, bs=c("sos", "cr"), d=c(2, 1)).'
            )
        if len(options.m) > 1:
            raise Unsuitable("m is a single number here, from -2 to 4")
        kind = options.order(0, 0, least=-2, most=4)
        for points, whose in ((covariates.points, "data"), (options.knots, "knots")):
            if points is not None and (problem := _bad_latitude(points, whose)):
                raise UnsuitableData(problem)
        covariates = Covariates.of(_standard(covariates.points), counts=covariates.counts)
        if options.knots is not None:
            options = replace(options, knots=_standard(options.knots))
        order, free = (2, 4) if kind == -1 else (1, 1)
        basis = cls.untruncated(covariates, options, 50, free, order=order, kind=kind)
        return basis.truncated(covariates, options)

    def positions(self, x: Array) -> Array:
        if problem := _bad_latitude(x, "data"):
            raise DataError(problem)
        latitude, longitude = np.radians(x[:, 0]), np.radians(x[:, 1] % 360)
        radius = np.cos(latitude)
        return np.column_stack([radius * np.sin(longitude), radius * np.cos(longitude), np.sin(latitude)])

    def radial(self, squares: Array) -> Array:
        if self.kind < 0:
            return (
                polyharmonic(squares, 2, 1 / (8 * math.pi)) if self.kind == -1 else polyharmonic(squares, 1)
            )
        haversines = squares / 4
        if self.kind == 0:
            return (special.spence(haversines) + 1 - math.pi**2 / 6) / (4 * math.pi)
        integral = _wahba_integral(haversines, self.kind)
        return (integral - 1 / (self.kind + 1)) / (2 * math.pi * math.factorial(self.kind))

    def scales(self, on_data: Array, counts: Array | None) -> Array:
        """Give each function but the constant a sample variance of one."""
        rows = len(on_data) if counts is None else counts.sum()
        varying = np.arange(self.k) != self.weights.shape[1]
        factors = unit_scales(on_data - np.average(on_data, axis=0, weights=counts) * varying, counts)
        return factors * np.where(varying, math.sqrt(1 - 1 / rows), 1)

    def extrapolates(self, covariates: int) -> list[bool]:
        return [True, False]


def _bad_latitude(points: Array, whose: str) -> str:
    beyond = points[np.abs(points[:, 0]) > 90, 0]
    if not len(beyond):
        return ""
    return (
        f'bs="sos" takes latitude first, in degrees from -90 to 90, but the {whose} reach'
        f"{'es' * (whose == 'data')} {beyond[np.abs(beyond).argmax()]:.10g}. Check the order and the units."
    )


def _standard(points: Array) -> Array:
    """Give each place on the sphere one pair of coordinates."""
    latitude, longitude = points.T
    return np.column_stack([latitude, np.round(longitude % 360, _DECIMALS) % 360 * (np.abs(latitude) < 90)])


def _wahba_integral(w: Array, power: int) -> Array:
    """Integrate u^power / sqrt(u² - 4wu + 4w) from 0 to 1, by the reduction formula in the power."""
    root = np.sqrt(np.maximum(w, 1e-300))
    before = np.log1p(1 / root)
    current = 1 - 2 * root + 2 * w * before
    for n in range(2, power + 1):
        before, current = current, (1 + w * ((4 * n - 2) * current - (4 * n - 4) * before)) / n
    return current
