"""The arguments, methods and families of R's fitting functions that ours lack, each with the nearest thing."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from gamformula.errors import FormulaError, listing, suggest

_ADVICE = {
    "subset": "Filter the table first, as in data[data.age > 30].",
    "na_action": "Rows that lack a used value are always dropped, and the summary counts them.",
    "paraPen H": 'To penalise coefficients, use s(x, bs="re") or a basis of your own.',
    "min_sp": "To hold a smoothing parameter fixed, use `sp`; for smoother fits, `gamma`.",
    "discrete chunk_size samfrac use_chol gc_level": "Leave it out: one exact method serves every size of data.",
    "nthreads cluster": "All cores are used. For a cluster, pass a Dask DataFrame.",
    "optimizer control start etastart mustart in_out coef": "Leave it out: the search needs no tuning or start.",
    "random": 'Write random effects in the formula of gf.gam, as in s(g, bs="re").',
    "correlation": "For AR(1) errors, gf.gam takes `rho` and `ar_start`.",
    "AR_start": "In gf.gam it is spelled `ar_start`.",
    "contrasts": "Use relevel() or ordered() in the formula, or columns of your own.",
    "drop_unused_levels": "Unused levels are always dropped.",
    "drop_intercept": "Write - 1 in the formula.",
    "fit G": 'For the model matrix, fit the model and call predict(type="lpmatrix").',
}
_NEAREST_METHOD = {"GACV.CP": "GCV", "P-REML": "REML", "P-ML": "ML", "QNCV": "NCV"}
_NEAREST_FAMILY = {
    "quasi": '"quasipoisson", "quasibinomial" or "tw", with link=',
    "mvn": 'a "gaussian" fit to each response',
    "gfam": "a fit to each kind of response",
    "twlss": '"tw"',
    "gumbls": '"gevlss"',
    "cpois": '"cnorm"',
    "clog": '"cnorm"',
    "bcg": '"gaussian" or "cnorm", on a transformed response',
}


def refuse_arguments(function: Callable[..., Any], given: Mapping[str, Any]) -> None:
    """Raise an error about the first of the keyword arguments that `function` did not recognise."""
    for name in given:
        for names, advice in _ADVICE.items():
            if name.replace(".", "_") in names.split():
                raise FormulaError(f"gf.{function.__name__} does not support `{name}`. {advice}")
        known = [key for key, p in inspect.signature(function).parameters.items() if p.kind != p.VAR_KEYWORD]
        raise FormulaError(
            f"gf.{function.__name__} has no argument {name!r}.{suggest(name, known)} "
            f"It takes {listing(known, len(known))}."
        )


def refuse_method(method: object) -> None:
    """Raise an error if `method` is one of mgcv's that we lack."""
    if nearest := _NEAREST_METHOD.get(str(method).upper()):
        raise FormulaError(f'method={method!r} is not supported. The nearest is "{nearest}".')


def refuse_family(family: object) -> None:
    """Raise an error if `family` names, or calls, one of mgcv's that we lack."""
    if not isinstance(family, str):
        return
    name = family.partition("(")[0].strip().lower()
    if name in _NEAREST_FAMILY:
        raise FormulaError(f"the {name} family is not supported. The nearest is {_NEAREST_FAMILY[name]}.")
