"""Answer a call that is spelled as in R with what to write instead."""

import inspect
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from fnmatch import fnmatchcase
from functools import wraps
from typing import Any, Never, TypeVar

from gamformula.errors import FormulaError, listing, suggest
from gamformula.models.base import Result
from gamformula.models.r_calls.advice import ADVICE, CALLS, RENAMED
from gamformula.models.r_calls.random_argument import mixed_model_advice

Entry = TypeVar("Entry")

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def refuse_function(name: str) -> Never:
    """Raise the error for a name that the package lacks. For one of R's functions, show the call to write."""
    message = f"module 'gamformula' has no attribute {name!r}"
    if call := _look_up(CALLS, name):
        message += f". For that, write {call}"
    raise AttributeError(message)


def translate_calls(namespace: MutableMapping[str, Any], names: Iterable[str]) -> None:
    """Make the functions with these names, and the classes' public methods, explain R's arguments."""
    for name in names:
        public = namespace[name]
        if inspect.isfunction(public):
            namespace[name] = _translating(public, name)
            namespace[name].__module__ = namespace["__name__"]  # which is where pickle must find it
        elif inspect.isclass(public):
            for attribute, method in inspect.getmembers_static(public, inspect.isfunction):
                if not attribute.startswith("_"):
                    setattr(public, attribute, _translating(method, f"{name}.{attribute}"))


def translate_families(classes: Iterable[Any]) -> None:
    """Make the constructors of these families explain R's arguments."""
    for family in classes:
        family.__init__ = _translating(family.__init__, f"families.{family.__name__}")


def _translating(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Wrap a function, so that its arguments are looked at only once a call has failed."""

    @wraps(function)
    def call(*positional: Any, **named: Any) -> Any:
        try:
            return function(*positional, **named)
        except (TypeError, FormulaError):
            if explanation := _explain(name, inspect.signature(function), positional, named):
                raise FormulaError(explanation) from None
            raise

    return call


def _explain(name: str, signature: inspect.Signature, positional: tuple, named: dict[str, Any]) -> str:
    """Say what is wrong with a call's arguments; nothing, if the fault lies elsewhere."""
    kinds = {key: parameter.kind for key, parameter in signature.parameters.items() if key != "self"}
    takes_any = inspect.Parameter.VAR_KEYWORD in kinds.values()
    known = [key for key, kind in kinds.items() if kind not in _VARIADIC]
    given = dict(zip(signature.parameters, positional, strict=False)) | named
    unknown = [
        key for key in named if key not in known and not (takes_any and isinstance(named[key], Result))
    ]
    if name in ("gam", "lm", "glm") and {"random", "correlation"} & {*unknown}:
        return mixed_model_advice(name, given)

    lines = []
    for key in unknown:
        if advice := _advice(name, key) or _new_name(key, known):
            lines.append(f"gf.{name} does not support `{key}`. {advice}")
        elif not takes_any:
            takes = listing(known, len(known)) or "none"
            lines.append(f"gf.{name} has no argument {key!r}.{suggest(key, known)} It takes {takes}.")
    for key, value in given.items():
        if key in known and isinstance(value, str | int) and (advice := _advice(name, f"{key}={value}")):
            lines.append(f"{key}={value!r} is not supported. {advice}")
    if hasattr(given.get("formula"), "shape") and (advice := _advice(name, "x")):
        lines.append(f"gf.{name} does not take arrays. {advice}")
    if hasattr(given.get("family"), "shape"):
        lines.append(f"the table comes second and the family third: gf.{name}(formula, data, family)")
    return "\n".join(lines) or _misplaced(name, signature, positional, named)


def _misplaced(name: str, signature: inspect.Signature, positional: tuple, named: dict[str, Any]) -> str:
    """Explain arguments that are missing, too many, or in R's order."""
    try:
        signature.bind(*positional, **named)
    except TypeError as problem:
        shown = [
            parameter.replace(annotation=parameter.empty)
            for key, parameter in signature.parameters.items()
            if key != "self"
        ]
        return f"{problem}. The call is gf.{name}{inspect.Signature(shown)}."
    return ""


def _advice(function: str, argument: str) -> str | None:
    for patterns, entries in ADVICE.items():
        applies = any(fnmatchcase(function, pattern) for pattern in patterns.split())
        if applies and (advice := _look_up(entries, argument)):
            return advice
    return None


def _new_name(argument: str, known: list[str]) -> str | None:
    """Find our name for an argument, which may differ from R's only by its dots or its case."""
    candidates = _look_up(RENAMED, argument) or ()
    ours = [key for key in candidates if key in known] + [
        key for key in known if _plain(key) == _plain(argument)
    ]
    return f"Here it is spelled `{ours[0]}`." if ours else None


def _look_up(entries: Mapping[str, Entry], name: str) -> Entry | None:
    return next(
        (entry for names, entry in entries.items() if _plain(name) in map(_plain, names.split())), None
    )


def _plain(name: str) -> str:
    """Spell ``se.fit``, ``se_fit`` and ``seFit`` alike, and ``lambda_`` as ``lambda``."""
    return name.replace(".", "").replace("_", "").casefold()
