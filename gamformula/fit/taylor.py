"""Second-order expansions."""

from typing import NamedTuple

from gamformula.linalg import Array


class Taylor(NamedTuple):
    """A function of the parameters that the search varies, to second order."""

    value: float
    gradient: Array
    hessian: Array

    def plus(self, other: "Taylor", factor: float = 1.0) -> "Taylor":
        """Return the expansion of ``self + factor * other``."""
        return Taylor(
            self.value + factor * other.value,
            self.gradient + factor * other.gradient,
            self.hessian + factor * other.hessian,
        )
