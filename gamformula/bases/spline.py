"""What the splines of one covariate and few knots share."""

from abc import abstractmethod

from gamformula.bases.base import Basis
from gamformula.bases.piecewise import Piecewise
from gamformula.linalg import Array


class Spline(Basis):
    """A basis that is evaluated through its piecewise polynomial form."""

    @property
    @abstractmethod
    def pieces(self) -> Piecewise:
        """The functions."""

    def evaluate(self, x: Array, derivative: int = 0) -> Array:
        return self.pieces(x[:, 0], derivative)

    def combine(self, x: Array, coefficients: Array) -> Array:
        return self.pieces.combine(x[:, 0], coefficients)

    def spline_pieces(self) -> Piecewise:
        return self.pieces

    def axes(self) -> tuple[Piecewise, ...]:
        return (self.pieces,)
