"""To be written."""

from gamformula.families.likelihood import LikelihoodFamily


class Beta(LikelihoodFamily):
    """To be written."""

    name = "betar"
