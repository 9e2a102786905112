"""The table of families, and the way from what a user wrote to one of them."""

from collections.abc import Callable, Mapping
from typing import Any

from gamformula.errors import FormulaError, choose
from gamformula.families import known
from gamformula.families.base import Family
from gamformula.families.beta import Beta
from gamformula.families.binomial import Binomial, QuasiBinomial
from gamformula.families.box_cox import CensoredBoxCox
from gamformula.families.censored import CensoredNormal
from gamformula.families.censored_logistic import CensoredLogistic
from gamformula.families.censored_poisson import CensoredPoisson
from gamformula.families.cox import CoxPH
from gamformula.families.exponential import Gamma, Gaussian, InverseGaussian, Poisson, QuasiPoisson
from gamformula.families.extreme_value import ExtremeValue
from gamformula.families.gamma_location_scale import GammaLocationScale
from gamformula.families.grouped import GroupedFamilies
from gamformula.families.gumbel import Gumbel
from gamformula.families.hurdle import HurdlePoisson
from gamformula.families.links import LINKS, Link
from gamformula.families.location_scale import GaussianLocationScale
from gamformula.families.multinomial import Multinomial
from gamformula.families.multivariate import MultivariateNormal
from gamformula.families.negative_binomial import NegativeBinomial
from gamformula.families.ordered import OrderedCategorical
from gamformula.families.quantile import Quantile
from gamformula.families.quasi import VARIANCES, QuasiLikelihood
from gamformula.families.scaled_t import ScaledT
from gamformula.families.sinh_arcsinh import SinhArcsinh
from gamformula.families.spelling import constant, match_arguments, parse_family, signature_of
from gamformula.families.tweedie import Tweedie
from gamformula.families.tweedie_location_scale import TweedieLocationScale
from gamformula.families.zero_inflated import ZeroInflatedPoisson
from gamformula.formula.syntax import Call, Literal, Name, Node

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
        QuasiLikelihood,
        NegativeBinomial,
        known.KnownNegativeBinomial,
        GaussianLocationScale,
        Tweedie,
        known.KnownTweedie,
        Beta,
        ScaledT,
        OrderedCategorical,
        ZeroInflatedPoisson,
        CensoredNormal,
        CensoredLogistic,
        CensoredPoisson,
        CensoredBoxCox,
        GroupedFamilies,
        GammaLocationScale,
        HurdlePoisson,
        ExtremeValue,
        Gumbel,
        SinhArcsinh,
        TweedieLocationScale,
        Multinomial,
        MultivariateNormal,
        CoxPH,
        Quantile,
    )
}
# Calls whose arguments decide the class.
_CHOOSERS: dict[str, Callable[..., Family]] = {"negbin": known.negbin, "Tweedie": known.tweedie}


def resolve_family(family: object, link: Any = None, env: Mapping[str, Any] | None = None) -> Family:
    """Find the family that a user means.

    Parameters
    ----------
    family : str, Family or Family subclass
        A name in any letter case, or R's call, such as ``'Gamma(link="log")'`` or ``"negbin(2)"``.
    link : str or list of str, optional
        A name, R's ``"power(0.5)"``, or a name for each linear predictor.
    env : dict, optional
        The values of any names in the call.

    Returns
    -------
    Family
    """
    env = env or {}
    if isinstance(link, str) and "(" in link:
        link = constant(parse_family(link), env)
    if isinstance(family, Family):
        _one_link(family.link, link)
        return family
    if isinstance(family, type) and issubclass(family, Family):
        return _build(family, {}, link)
    if isinstance(family, str) and ("(" in family or "::" in family):
        return _read(parse_family(family), link, env)
    return _build(_maker(family), {}, link)


def _maker(name: object) -> Callable[..., Family]:
    """Look a family up by its name."""
    if isinstance(name, str):
        name = name.strip().replace("_", ".")
    name = choose("family", name, FAMILIES)
    return _CHOOSERS.get(name, FAMILIES[name])


def _read(node: Node, link: Any, env: Mapping[str, Any]) -> Family:
    """Make the family that an expression names or calls."""
    if isinstance(node, Literal) and isinstance(node.value, str):
        node = Name(node.source, node.start, node.end, node.value)
    if isinstance(node, Name):
        node = Call(node.source, node.start, node.end, node, (), ())
    if not isinstance(node, Call):
        raise node.error('a family is a name or a call, such as nb(theta = 2, link = "log")')
    try:
        make = _maker(node.function.name)
    except FormulaError as problem:
        raise node.function.error(str(problem)) from None
    nodes = match_arguments(node, make)
    values = {name: _READERS.get(name, constant)(own, env) for name, own in nodes.items()}
    try:
        return _build(make, values, link)
    except FormulaError as problem:
        culprits = (nodes[name] for name in nodes if _refusal(make, {name: values[name]}) == str(problem))
        raise next(culprits, node).error(str(problem)) from None


def _members(node: Node, env: Mapping[str, Any]) -> list[Family]:
    """Read a list of families, written out or named in `env`."""
    if isinstance(node, Name) and isinstance(env.get(node.name), list | tuple):
        return [resolve_family(entry) for entry in env[node.name]]
    if not (isinstance(node, Call) and node.function.name in ("list", "c")):
        raise node.error("a list of families is needed here, such as list(binomial, poisson)")
    return [_read(entry, None, env) for entry in node.arguments]


def _choice(node: Node, env: Mapping[str, Any]) -> Any:
    """Read a link or a variance. As in R, the name of one means itself, whatever `env` has by that name."""
    others = {name: value for name, value in env.items() if name not in LINKS and name not in VARIANCES}
    return constant(node, others)


# Arguments that are more than constants.
_READERS: dict[str, Callable[[Node, Mapping[str, Any]], Any]] = {
    "fl": _members,
    "link": _choice,
    "variance": _choice,
}


def _refusal(make: Callable[..., Family], arguments: dict[str, Any]) -> str | None:
    """Return the error that some arguments give by themselves, if any."""
    try:
        make(**arguments)
    except FormulaError as problem:
        return str(problem)
    return None


def _build(make: Any, arguments: dict[str, Any], link: Any) -> Family:
    signature = signature_of(make)
    if link is not None:
        if make in FAMILIES.values() and "link" not in signature.parameters:
            raise FormulaError(f"the {make.name} family has no link to choose. Leave `link` out.")
        arguments = arguments | {"link": _one_link(arguments.get("link"), link)}
    try:
        signature.bind(**arguments)
    except TypeError as problem:
        takes = ", ".join(signature.parameters) or "no arguments"
        raise FormulaError(f"the {make.name} family takes {takes}: {problem}") from None
    return make(**arguments)


def _one_link(inside: Any, beside: Any) -> Any:
    own, other = (link.name if isinstance(link, Link) else link for link in (inside, beside))
    if own and other and own != other:
        raise FormulaError(f"the family has the {own} link, but link={other!r} was passed too. Give one.")
    return inside or beside
