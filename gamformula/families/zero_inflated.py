"""To be written."""

from gamformula.families.likelihood import LikelihoodFamily


class ZeroInflatedPoisson(LikelihoodFamily):
    """To be written."""

    name = "ziP"
