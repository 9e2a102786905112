"""Response distributions. To add one, subclass `LikelihoodFamily` and name it in `FAMILIES`."""

import inspect
from functools import cache
from typing import Any

from gamformula.errors import FormulaError, choose
from gamformula.families.base import Derivatives, Family, Response, require
from gamformula.families.beta import Beta
from gamformula.families.binomial import Binomial, QuasiBinomial
from gamformula.families.censored import CensoredNormal
from gamformula.families.cox import CoxPH
from gamformula.families.exponential import (
    ExponentialFamily,
    Gamma,
    Gaussian,
    InverseGaussian,
    Poisson,
    QuasiPoisson,
)
from gamformula.families.extreme_value import ExtremeValue
from gamformula.families.gamma_location_scale import GammaLocationScale
from gamformula.families.hurdle import HurdlePoisson
from gamformula.families.jet import Jet
from gamformula.families.likelihood import LikelihoodFamily
from gamformula.families.links import LINKS, Link
from gamformula.families.location_scale import GaussianLocationScale
from gamformula.families.multinomial import Multinomial
from gamformula.families.negative_binomial import NegativeBinomial
from gamformula.families.ordered import OrderedCategorical
from gamformula.families.quantile import Quantile
from gamformula.families.scaled_t import ScaledT
from gamformula.families.sinh_arcsinh import SinhArcsinh
from gamformula.families.spelling import read_call
from gamformula.families.tweedie import Tweedie
from gamformula.families.verify import check_derivatives
from gamformula.families.zero_inflated import ZeroInflatedPoisson

FAMILIES: dict[str, Any] = {
    family.name: family
    for family in (
        Gaussian,
        Binomial,
        Poisson,
        Gamma,
        InverseGaussian,
        QuasiBinomial,
        QuasiPoisson,
        NegativeBinomial,
        GaussianLocationScale,
        Tweedie,
        Beta,
        ScaledT,
        OrderedCategorical,
        ZeroInflatedPoisson,
        CensoredNormal,
        GammaLocationScale,
        HurdlePoisson,
        ExtremeValue,
        SinhArcsinh,
        Multinomial,
        CoxPH,
        Quantile,
    )
}
_signature = cache(inspect.signature)
_ALIASES = {"negbin": "nb", "tweedie": "tw"}


def resolve_family(family: object, link: str | None = None) -> Family:
    """Find the family that a user means.

    Parameters
    ----------
    family : str, Family or Family subclass
        A name in any letter case, or R's call, such as ``'Gamma(link="log")'`` or ``"negbin(2)"``.
    link : str, optional

    Returns
    -------
    Family
    """
    if isinstance(family, Family):
        _one_link(family.link.name, link)
        return family
    if isinstance(family, type) and issubclass(family, Family):
        return _build(family, [], {}, link)
    name, positional, named = read_call(family) if isinstance(family, str) else (family, [], {})
    if isinstance(name, str):
        name = _ALIASES.get(name.casefold(), name.replace("_", "."))
    return _build(FAMILIES[choose("family", name, FAMILIES)], positional, named, link)


def _build(kind: Any, positional: list[Any], named: dict[str, Any], link: str | None) -> Family:
    signature = _signature(kind)
    try:
        bound = signature.bind(*positional, **named)
        if link is not None and "link" in signature.parameters:
            bound.arguments["link"] = _one_link(bound.arguments.get("link"), link)
        elif link is not None:
            bound = signature.bind(*positional, **named, link=link)
    except TypeError as problem:
        takes = ", ".join(signature.parameters) or "no arguments"
        raise FormulaError(f"the {kind.name} family takes {takes}: {problem}") from None
    return kind(*bound.args, **bound.kwargs)


def _one_link(inside: str | None, beside: str | None) -> str | None:
    if inside and beside and inside != beside:
        raise FormulaError(f"the family has the {inside} link, but link={beside!r} was passed too. Give one.")
    return inside or beside


__all__ = [
    "FAMILIES",
    "LINKS",
    "Beta",
    "Binomial",
    "CensoredNormal",
    "CoxPH",
    "Derivatives",
    "ExponentialFamily",
    "ExtremeValue",
    "Family",
    "Gamma",
    "GammaLocationScale",
    "Gaussian",
    "GaussianLocationScale",
    "HurdlePoisson",
    "InverseGaussian",
    "Jet",
    "LikelihoodFamily",
    "Link",
    "Multinomial",
    "NegativeBinomial",
    "OrderedCategorical",
    "Poisson",
    "Quantile",
    "QuasiBinomial",
    "QuasiPoisson",
    "Response",
    "ScaledT",
    "SinhArcsinh",
    "Tweedie",
    "ZeroInflatedPoisson",
    "check_derivatives",
    "require",
    "resolve_family",
]
