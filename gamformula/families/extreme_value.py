"""To be written."""

from gamformula.families.likelihood import LikelihoodFamily


class ExtremeValue(LikelihoodFamily):
    """To be written."""

    name = "gevlss"
