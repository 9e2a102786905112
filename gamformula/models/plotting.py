"""To be written."""

from gamformula.models.effects import Effects


class Plotting(Effects):
    """To be written."""
