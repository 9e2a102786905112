"""The smooth function behind a term: its basis, its covariates and their ranges."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamformula.bases import Basis
from gamformula.formula.curves import outside_notes
from gamformula.formula.rows import Rows
from gamformula.linalg import Array


@dataclass(frozen=True)
class Curve:
    """A basis of some variables. With several it is a surface.

    Attributes
    ----------
    basis : Basis
    keys : tuple of str
        The variables that the basis takes, in its order.
    ranges : ndarray, shape (2, covariates)
        Their smallest and largest training values.
    groups : tuple of str
        The factors whose levels each get a copy of the basis within one term. Without any, a term's
        columns are those of the basis.
    """

    basis: Basis
    keys: tuple[str, ...]
    ranges: Array
    groups: tuple[str, ...] = ()

    @cached_property
    def extrapolates(self) -> list[bool]:
        """Say for each variable whether it has values beyond the data."""
        return self.basis.extrapolates(len(self.keys))

    @cached_property
    def margins(self) -> list[tuple[Basis, slice]]:
        """The margins of the basis, or else the basis itself, each with the places of its variables."""
        return self.basis.margin_places(len(self.keys))

    @property
    def boundary(self) -> tuple[Array, ...]:
        """The polygons that enclose the domain of a margin, if one has any."""
        return next((margin.boundary for margin, _ in self.margins if margin.boundary), ())

    def extents(self) -> dict[str, Array]:
        """Return the range over which to show each variable: round a whole cycle, and out to any boundary."""
        ranges = self.ranges.astype(float)
        for margin, places in self.margins:
            if margin.boundary:
                corners = np.vstack(margin.boundary)
                ranges[:, places] = corners.min(axis=0), corners.max(axis=0)
            elif margin.period:
                ranges[:, places.start] = margin.period
        return dict(zip(self.keys, ranges.T, strict=True))

    def extrapolation_notes(self, rows: Rows) -> list[str]:
        """Warn of each variable that has values well outside its training range."""
        return [
            note
            for key, limits in self._open_ranges.items()
            for note in outside_notes(rows.numbers(key), limits, key.partition(":")[2], "smooth")
        ]

    @cached_property
    def _open_ranges(self) -> dict[str, list[float]]:
        """The ranges of the variables that `extrapolate`."""
        ranges = zip(self.keys, self.ranges.T.tolist(), self.extrapolates, strict=True)
        return {key: limits for key, limits, is_open in ranges if is_open}

    def probe_points(self) -> Array:
        """Return fixed points that fill the covariates' ranges, for studying the functions without data."""
        count = 10 * self.basis.width + 200
        random = np.random.default_rng(0)
        found = np.zeros((0, len(self.keys)))
        for _ in range(1000):  # a basis's domain may be a small part of the ranges
            x = random.uniform(self.ranges[0], self.ranges[1], (count, len(self.keys)))
            found = np.vstack([found, x[~self.basis.outside(x)]])
            if len(found) >= count:
                break
        return found
