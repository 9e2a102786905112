"""To be written."""

from gamformula.families.likelihood import LikelihoodFamily


class ScaledT(LikelihoodFamily):
    """To be written."""

    name = "scat"
