"""To be written."""

from gamformula.families.likelihood import LikelihoodFamily


class Tweedie(LikelihoodFamily):
    """To be written."""

    name = "tw"
