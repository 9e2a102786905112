"""To be written."""

from gamformula.families.likelihood import LikelihoodFamily


class CoxPH(LikelihoodFamily):
    """To be written."""

    name = "cox.ph"
