"""To be written."""

from gamformula.families.likelihood import LikelihoodFamily


class SinhArcsinh(LikelihoodFamily):
    """To be written."""

    name = "shash"
