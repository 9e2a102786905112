"""To be written."""

from gamformula.families.likelihood import LikelihoodFamily


class Multinomial(LikelihoodFamily):
    """To be written."""

    name = "multinom"
