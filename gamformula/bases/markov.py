"""To be written."""

from gamformula.bases.base import Basis


class MarkovField(Basis):
    """To be written."""
