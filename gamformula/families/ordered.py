"""To be written."""

from gamformula.families.likelihood import LikelihoodFamily


class OrderedCategorical(LikelihoodFamily):
    """To be written."""

    name = "ocat"
