"""R's fitting functions, arguments, methods and families that we lack, each with the nearest thing."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Never

from gamformula.errors import FormulaError, listing, suggest
from gamformula.models.r_calls.random_argument import as_bar_terms

_ADVICE = {
    "subset": "Filter the table first, as in data[data.age > 30].",
    "na_action": "Rows that lack a used value are always dropped, and the summary counts them.",
    "paraPen H": 'To penalise coefficients, use s(x, bs="re") or a basis of your own.',
    "min_sp": "To hold a smoothing parameter fixed, use `sp`; for smoother fits, `gamma`.",
    "discrete chunk_size samfrac use_chol gc_level": "Leave it out: one exact method serves every size of data.",
    "nthreads cluster": "All cores are used. For a cluster, pass a Dask DataFrame.",
    "optimizer control start etastart mustart in_out coef": "Leave it out: the search needs no tuning or start.",
    "REML": 'REML is the default of gf.gam. For maximum likelihood, pass method="ML".',
    "nAGQ": "Leave it out: random effects are integrated by Laplace's approximation.",
    "niterPQL verbosePQL": "Leave it out: a working model is refitted until it converges.",
    "AR_start": "In gf.gam it is spelled `ar_start`.",
    "contrasts": "Use relevel() or ordered() in the formula, or columns of your own.",
    "drop_unused_levels": "Unused levels are always dropped.",
    "drop_intercept": "Write - 1 in the formula.",
    "fit G": 'For the model matrix, fit the model and call predict(type="lpmatrix").',
}
_NEAREST_METHOD = {"GACV.CP": "GCV", "P-REML": "REML", "P-ML": "ML", "QNCV": "NCV"}
_CALLS = {
    "gamm": 'gf.gam("y ~ s(x) + (1 | g)", data, correlation="corAR1(form = ~ t | g)")',
    "gamm4": 'gf.gam("y ~ s(x) + (1 + x | g)", data)',
    "bam": 'gf.gam("y ~ s(x)", data), which suits any size of data and takes `rho` and `ar_start`',
    "lmer": 'gf.gam("y ~ x + (1 + x | g)", data), with method="ML" for REML=FALSE',
    "glmer": 'gf.gam("y ~ x + (1 | g)", data, "binomial", method="ML")',
    "lme": 'gf.gam("y ~ x + (1 + x | g)", data, correlation="corAR1(form = ~ t | g)")',
    "gls": 'gf.gam("y ~ x", data, correlation="corAR1(form = ~ t | g)")',
}


def refuse_function(name: str) -> Never:
    """Raise the error for a name that the package lacks. For one of R's functions, show the call to write."""
    message = f"module 'gamformula' has no attribute {name!r}"
    if name in _CALLS:
        message += f". gf.gam fits those models: write {_CALLS[name]}"
    raise AttributeError(message)


def refuse_arguments(
    function: Callable[..., Any], given: Mapping[str, Any], formula: Any, family: Any = "gaussian"
) -> None:
    """Raise an error about the first of the keyword arguments that `function` did not recognise."""
    if "random" in given or "correlation" in given:
        raise FormulaError(_mixed_model_advice(function.__name__, given, formula, family))
    for name in given:
        for names, advice in _ADVICE.items():
            if name.replace(".", "_") in names.split():
                raise FormulaError(f"gf.{function.__name__} does not support `{name}`. {advice}")
        known = [key for key, p in inspect.signature(function).parameters.items() if p.kind != p.VAR_KEYWORD]
        raise FormulaError(
            f"gf.{function.__name__} has no argument {name!r}.{suggest(name, known)} "
            f"It takes {listing(known, len(known))}."
        )


def _mixed_model_advice(function: str, given: Mapping[str, Any], formula: Any, family: Any) -> str:
    """Show the call of gam that takes the place of one with `random` or `correlation`."""
    text = formula if isinstance(formula, str) else "y ~ x"
    problem = f"gf.{function} does not support `correlation`, but gf.gam does, with or without smooths. Write"
    if "random" in given:
        terms = as_bar_terms(given["random"])
        text += f" + {terms or '(1 + x | g)'}"
        lead = "Write" if terms else "For example, write"
        problem = (
            f"gf.{function} does not support `random`: random effects are terms of gf.gam's formula. {lead}"
        )
    arguments = [repr(text), "data"]
    if family != "gaussian":
        arguments.append(repr(family))
    if "correlation" in given:
        structure = given["correlation"]
        arguments.append(
            f"correlation={structure if isinstance(structure, str) else 'corAR1(form = ~ t | g)'!r}"
        )
    return f"{problem} gf.gam({', '.join(arguments)}), with any other arguments as they were."


def refuse_method(method: object) -> None:
    """Raise an error if `method` is one of mgcv's that we lack."""
    if nearest := _NEAREST_METHOD.get(str(method).upper()):
        raise FormulaError(f'method={method!r} is not supported. The nearest is "{nearest}".')
