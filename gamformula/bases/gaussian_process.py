"""To be written."""

from gamformula.bases.base import Basis


class GaussianProcess(Basis):
    """To be written."""
