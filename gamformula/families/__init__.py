"""Response distributions. To add one, subclass `LikelihoodFamily` and name it in `FAMILIES`."""

from gamformula.families.base import Derivatives, Family, Response, require
from gamformula.families.beta import Beta
from gamformula.families.binomial import Binomial, QuasiBinomial
from gamformula.families.box_cox import CensoredBoxCox
from gamformula.families.censored import CensoredNormal
from gamformula.families.censored_logistic import CensoredLogistic
from gamformula.families.censored_poisson import CensoredPoisson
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
from gamformula.families.grouped import GroupedFamilies
from gamformula.families.gumbel import Gumbel
from gamformula.families.hurdle import HurdlePoisson
from gamformula.families.jet import Jet
from gamformula.families.known import KnownNegativeBinomial, KnownTweedie, as_exponential
from gamformula.families.likelihood import LikelihoodFamily
from gamformula.families.links import LINKS, Link, power
from gamformula.families.location_scale import GaussianLocationScale
from gamformula.families.multinomial import Multinomial
from gamformula.families.multivariate import MultivariateNormal
from gamformula.families.negative_binomial import NegativeBinomial
from gamformula.families.ordered import OrderedCategorical
from gamformula.families.quantile import Quantile
from gamformula.families.quasi import QuasiLikelihood
from gamformula.families.resolve import FAMILIES, resolve_family
from gamformula.families.scaled_t import ScaledT
from gamformula.families.sinh_arcsinh import SinhArcsinh
from gamformula.families.tweedie import Tweedie
from gamformula.families.tweedie_location_scale import TweedieLocationScale
from gamformula.families.verify import check_derivatives
from gamformula.families.zero_inflated import ZeroInflatedPoisson

__all__ = [
    "FAMILIES",
    "LINKS",
    "Beta",
    "Binomial",
    "CensoredBoxCox",
    "CensoredLogistic",
    "CensoredNormal",
    "CensoredPoisson",
    "CoxPH",
    "Derivatives",
    "ExponentialFamily",
    "ExtremeValue",
    "Family",
    "Gamma",
    "GammaLocationScale",
    "Gaussian",
    "GaussianLocationScale",
    "GroupedFamilies",
    "Gumbel",
    "HurdlePoisson",
    "InverseGaussian",
    "Jet",
    "KnownNegativeBinomial",
    "KnownTweedie",
    "LikelihoodFamily",
    "Link",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "OrderedCategorical",
    "Poisson",
    "Quantile",
    "QuasiBinomial",
    "QuasiLikelihood",
    "QuasiPoisson",
    "Response",
    "ScaledT",
    "SinhArcsinh",
    "Tweedie",
    "TweedieLocationScale",
    "ZeroInflatedPoisson",
    "as_exponential",
    "check_derivatives",
    "power",
    "require",
    "resolve_family",
]
