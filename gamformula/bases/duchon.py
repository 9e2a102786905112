"""To be written."""

from gamformula.bases.base import Basis


class Duchon(Basis):
    """To be written."""
