"""To be written."""

from gamformula.models.predicting import Predicting


class Survival(Predicting):
    """To be written."""
