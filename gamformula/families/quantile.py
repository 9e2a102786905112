"""To be written."""

from gamformula.families.likelihood import LikelihoodFamily


class Quantile(LikelihoodFamily):
    """To be written."""

    name = "quantile"
