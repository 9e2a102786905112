"""To be written."""

import pandas as pd

from gamformula.errors import choose
from gamformula.inference import statistics
from gamformula.linalg import numerics
from gamformula.models.predicting import Predicting


class Diagnostics(Predicting):
    """To be written."""

    @numerics()
    def residuals(self, type: str = "deviance") -> pd.Series:
        """Return residuals, on the index of the rows used.

        Parameters
        ----------
        type : {"deviance", "pearson", "scaled.pearson", "working", "response"}

        Returns
        -------
        Series
        """
        kind, training = choose("residual type", type, statistics.RESIDUAL_TYPES), self._training
        values = statistics.residuals(self.family, training.response, training.eta, kind, self.scale)
        return pd.Series(values, training.index, name="residual")
