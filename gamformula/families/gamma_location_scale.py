"""To be written."""

from gamformula.families.likelihood import LikelihoodFamily


class GammaLocationScale(LikelihoodFamily):
    """To be written."""

    name = "gammals"
