"""To be written."""

from gamformula.families.likelihood import LikelihoodFamily


class HurdlePoisson(LikelihoodFamily):
    """To be written."""

    name = "ziplss"
