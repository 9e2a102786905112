"""To be written."""

from typing import Any

from gamformula.design.spec import SmoothSpec


def with_neighbours(specs: list[SmoothSpec], neighbours: Any) -> list[SmoothSpec]:
    """Put the `neighbours` argument of gam into the `xt` of the margins that need it."""
    return specs
