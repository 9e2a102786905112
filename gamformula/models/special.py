"""To be written."""

from gamformula.models.engine import Optimum, Settings, optimise
from gamformula.models.prepare import Prepared


def optimise_family(prepared: Prepared, settings: Settings) -> Optimum:
    """Run the engine, with whatever the family needs around it."""
    return optimise(prepared, settings)
