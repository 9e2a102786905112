"""What particular families need before, around and after the engine. Most need nothing."""

from gamformula.families import (
    CensoredBoxCox,
    CoxPH,
    Family,
    Gaussian,
    GroupedFamilies,
    KnownTweedie,
    MultivariateNormal,
    Quantile,
    QuasiLikelihood,
    Tweedie,
)
from gamformula.models.additive.hooks.base import FamilyHooks
from gamformula.models.additive.hooks.box_cox import BoxCoxHooks
from gamformula.models.additive.hooks.cox import CoxHooks
from gamformula.models.additive.hooks.gaussian import GaussianHooks
from gamformula.models.additive.hooks.grouped import GroupedHooks
from gamformula.models.additive.hooks.multivariate import MultivariateHooks
from gamformula.models.additive.hooks.quantile import QuantileHooks
from gamformula.models.additive.hooks.quasi import QuasiHooks
from gamformula.models.additive.hooks.tweedie import KnownTweedieHooks, TweedieHooks

HOOKS: dict[type, FamilyHooks] = {
    Family: FamilyHooks(),
    CensoredBoxCox: BoxCoxHooks(),
    CoxPH: CoxHooks(),
    Gaussian: GaussianHooks(),
    GroupedFamilies: GroupedHooks(),
    KnownTweedie: KnownTweedieHooks(),
    MultivariateNormal: MultivariateHooks(),
    Quantile: QuantileHooks(),
    QuasiLikelihood: QuasiHooks(),
    Tweedie: TweedieHooks(),
}


def hooks_for(family: Family) -> FamilyHooks:
    """Return the hooks of a family's class, or else of its nearest ancestor."""
    return next(HOOKS[ancestor] for ancestor in type(family).__mro__ if ancestor in HOOKS)
