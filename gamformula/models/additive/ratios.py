"""Whether a difference in a linear predictor is the log of a ratio, and of which."""

from gamformula.errors import FormulaError
from gamformula.formula.parse import parse_formula
from gamformula.formula.syntax import Call
from gamformula.models.additive.model import Model

_BY_LINK = {"log": "Ratio of means", "logit": "Odds ratio", "cloglog": "Hazard ratio"}


def ratio_name(model: Model, predictor: int) -> str | None:
    """Name the ratio that a predictor's exponentiated differences are; None if they are none."""
    family = model.family
    if family.categorical:
        return "Odds ratio"
    if not family.outputs_are_linked:
        return None
    output, link = list(family.outputs.items())[predictor]
    if link.name == "identity" and not predictor and _has_logged_response(model):
        return "Ratio of geometric means"
    if link.name == "log" and output != "mean":
        return "Hazard ratio" if output == "relative hazard" else f"Ratio of {output}"
    return _BY_LINK.get(link.name)


def require_ratio(model: Model, predictor: int, request: str) -> str:
    """Return `ratio_name`, or refuse what the user asked for."""
    name = ratio_name(model, predictor)
    if name is None:
        which = f"linear predictor {predictor + 1} of " if model.family.predictors > 1 else ""
        raise FormulaError(
            f"{request} needs a log, logit or cloglog link, or a response of the form log(y). In {which}this "
            f"{model.family.name} model, exponentiating gives no ratio. For a ratio of means under any link, use "
            'compare(measure="ratio").'
        )
    return name


def _has_logged_response(model: Model) -> bool:
    """Tell whether the whole response is one natural logarithm."""
    response = parse_formula(model.formula.partition("\n")[0])[0]
    return isinstance(response, Call) and response.function.name == "log" and len(response.arguments) == 1
