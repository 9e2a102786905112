"""To be written."""

from gamformula.bases.base import Basis


class Adaptive(Basis):
    """To be written."""
