"""To be written."""

from gamformula.bases.base import Basis


class Sphere(Basis):
    """To be written."""
