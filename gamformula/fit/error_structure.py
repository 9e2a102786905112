"""The ErrorStructure interface: how the errors of a model are correlated between rows.

Let the errors, each over its standard deviation, have the correlation matrix C(θ). If LᵀL = C⁻¹, then multiplying
the response and the model matrix by L *whitens* them: it leaves a model of independent rows, whose
log-likelihood lacks only −½·log|C|. The structures themselves are in `correlations`.
"""

from typing import NamedTuple

from gamformula.linalg import Array


class Whitened(NamedTuple):
    """L times the values of some rows, and what those rows add to log|C|. Both are NaN if C is singular."""

    values: Array
    log_determinant: float


class ErrorStructure:
    """Independent errors, for which L = I. `Correlation` is the subclass for all others.

    Attributes
    ----------
    independent : bool
        Whether whitening leaves the rows as they are.
    """

    independent: bool = True

    @property
    def title(self) -> str:
        """The structure as the user would write it, without its parameters' values."""
        return ""

    @property
    def parameters(self) -> dict[str, float]:
        """The structure's parameters in nlme's names, order and units."""
        return {}

    @property
    def estimated(self) -> int:
        """How many of the `parameters` are estimated. Each costs a degree of freedom."""
        return 0

    @property
    def inflation(self) -> float:
        """The factor by which the correlation raises the variance of a mean of neighbouring rows."""
        return 1.0

    def standardised(self, residuals: Array) -> Whitened:
        """Whiten the Pearson residuals of all the rows. They come and go in the table's order."""
        return Whitened(residuals, 0.0)

    def remarks(self) -> list[str]:
        """Return what the summary should say of the structure."""
        return []

    def notes(self) -> list[str]:
        """Return warnings about the estimated parameters, such as one at the edge of its range."""
        return []


INDEPENDENT = ErrorStructure()
