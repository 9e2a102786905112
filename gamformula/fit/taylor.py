"""Second-order expansions."""

from typing import NamedTuple

from gamformula.linalg import Array


class Taylor(NamedTuple):
    """A function of the parameters that the search varies, to second order."""

    value: float
    gradient: Array
    hessian: Array

    def plus(self, other: "Taylor") -> "Taylor":
        return Taylor(self.value + other.value, self.gradient + other.gradient, self.hessian + other.hessian)

    def minus(self, other: "Taylor") -> "Taylor":
        return Taylor(self.value - other.value, self.gradient - other.gradient, self.hessian - other.hessian)
