"""To be written."""

from gamformula.models.predicting import Predicting


class Effects(Predicting):
    """To be written."""
