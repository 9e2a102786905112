"""To be written."""

from gamformula.families.likelihood import LikelihoodFamily


class CensoredNormal(LikelihoodFamily):
    """To be written."""

    name = "cnorm"
