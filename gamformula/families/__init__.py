"""Response distributions. To add one, subclass `Family` and name it in `FAMILIES`."""

import re
from typing import Any

from gamformula.errors import FormulaError, choose
from gamformula.families.base import Derivatives, Family, Response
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
from gamformula.families.likelihood import LikelihoodFamily
from gamformula.families.links import LINKS, Link
from gamformula.families.location_scale import GaussianLocationScale
from gamformula.families.multinomial import Multinomial
from gamformula.families.negative_binomial import NegativeBinomial
from gamformula.families.ordered import OrderedCategorical
from gamformula.families.quantile import Quantile
from gamformula.families.scaled_t import ScaledT
from gamformula.families.sinh_arcsinh import SinhArcsinh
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
_R_CALL = re.compile(r"""\s*([\w.]+)\s*\(\s*(?:link\s*=\s*)?["']?([\w/^]*)["']?\s*\)\s*""")


def resolve_family(family: object, link: str | None = None) -> Family:
    """Find the family that a user means.

    Parameters
    ----------
    family : str, Family or Family subclass
        A name in any letter case, or R's call, such as ``'Gamma(link="log")'``.
    link : str, optional

    Returns
    -------
    Family
    """
    if isinstance(family, str) and (call := _R_CALL.fullmatch(family)):
        family, link = call[1], _one_link(call[2] or None, link)
    if isinstance(family, Family):
        _one_link(family.link.name, link)
        return family
    name = family.strip().replace("_", ".") if isinstance(family, str) else family
    kind: Any = (
        name
        if isinstance(name, type) and issubclass(name, Family)
        else FAMILIES[choose("family", name, FAMILIES)]
    )
    return kind() if link is None else kind(link=link)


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
    "resolve_family",
]
