"""The ErrorStructure interface: how the errors of a Gaussian model are correlated between rows.

Let the errors, each times the root of its prior weight, have the correlation matrix C. If LᵀL = C⁻¹, then
multiplying the response and the model matrix by L *whitens* them: it leaves a model of independent rows,
whose log-likelihood lacks only log|L|.
"""

from gamformula.fit.shards import Shards
from gamformula.fit.totals import Totals
from gamformula.linalg import Array


class ErrorStructure:
    """Independent errors, for which L = I. A correlation structure is a subclass.

    Attributes
    ----------
    independent : bool
        Whether whitening leaves the rows as they are.
    rho : float
        The correlation between the errors of successive rows.
    estimated : int
        How many of the `parameters` were estimated. Each costs a degree of freedom.
    """

    independent: bool = True
    rho: float = 0.0
    estimated: int = 0

    @property
    def parameters(self) -> dict[str, float]:
        """The structure's parameters by name, which a fitted model keeps."""
        return {}

    def whitened(self, shards: Shards) -> Shards:
        """Return shards of Ly and LX."""
        return shards

    def adjusted(self, totals: Totals) -> Totals:
        """Add log|L| to the likelihood's constants."""
        return totals

    def standardised(self, residuals: Array) -> Array:
        """Return Lr, for the Pearson residuals r of all the rows."""
        return residuals

    def matches(self, other: "ErrorStructure") -> bool:
        """Whether another structure on the same rows has the same L, so that deviances can be compared."""
        return other.independent


INDEPENDENT = ErrorStructure()
