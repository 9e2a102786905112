"""Read the arguments of a function that takes several fits."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from gamformula.errors import FormulaError
from gamformula.models.additive.fit import Fit


def named_fits(caller: str, given: Sequence[Any], named: Mapping[str, Any]) -> list[tuple[str | None, Fit]]:
    """Flatten fits, lists and dicts of them, and keywords, to each fit with any name that it was given."""
    pairs: list[tuple[str | None, Any]] = []
    for argument in (*given, named):
        if isinstance(argument, Mapping):
            pairs += [(str(name), fit) for name, fit in argument.items()]
        elif isinstance(argument, list | tuple):
            pairs += [(None, fit) for fit in argument]
        else:
            pairs.append((None, argument))
    if not pairs:
        raise FormulaError(f"{caller} needs at least one fit")
    for name, fit in pairs:
        if not isinstance(fit, Fit):
            where = f" as {name!r}" if name else ""
            raise FormulaError(
                f"{caller} takes the results of gam, lm or glm, not {type(fit).__name__}{where}"
            )
    return pairs


def numbered(names: Sequence[str]) -> list[str]:
    """Tell equal names apart by their places in the list."""
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({place})" for place, name in enumerate(names, 1)]
