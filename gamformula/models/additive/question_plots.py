"""Draw the tables of `means` and `compare`."""

from dataclasses import fields
from typing import TYPE_CHECKING, Any

from gamformula.errors import FormulaError, suggest
from gamformula.families import CoxPH
from gamformula.models.additive import questions, scenarios
from gamformula.models.additive.averaging import Options
from gamformula.models.additive.state import FitState

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MEASURES = {"difference": "Difference in", "ratio": "Ratio of", "odds_ratio": "Odds ratio of"}
_USUAL_NAMES = {"Ratio of relative hazard": "Hazard ratio", "Odds ratio of probability": "Odds ratio"}


def plot_means(state: FitState, variables: Any, arguments: dict[str, Any], ax: Any) -> "Figure":
    """Draw means over one or two variables."""
    from gamformula.report.plots.means import draw_means

    options = _options(arguments)
    count = len(scenarios.read_variables(variables))
    if count not in (1, 2):
        raise FormulaError(f"plot_means() draws one or two variables, not {count}. Give any others as `by`.")
    table = questions.means(state, variables, options, spaced=True)
    return draw_means(table, count, f"Average {_quantity(state, options)}", ax)


def plot_comparisons(state: FitState, variables: Any, arguments: dict[str, Any], ax: Any) -> "Figure":
    """Draw comparisons."""
    from gamformula.report.plots.means import draw_comparisons

    against, measure = arguments.pop("against", None), arguments.pop("measure", None)
    adjust = arguments.pop("adjust", "simultaneous")
    options = _options(arguments)
    is_curve = against is not None and len(scenarios.read_variables(variables)) == 1
    table = questions.compare(state, variables, against, measure, adjust, options, spaced=is_curve)
    label = f"{_MEASURES[table.attrs['measure']]} {_quantity(state, options)}"
    return draw_comparisons(table, _USUAL_NAMES.get(label, label), ax)


def _options(arguments: dict[str, Any]) -> Options:
    known = [field.name for field in fields(Options)]
    for name in arguments:
        if name not in known:
            raise FormulaError(f"unknown argument {name!r}.{suggest(name, known)}")
    return Options(**arguments)


def _quantity(state: FitState, options: Options) -> str:
    """Say what is averaged."""
    family = state.model.family
    if options.scale.casefold() == "link":
        return "linear predictor"
    if isinstance(family, CoxPH):
        return "relative hazard" if options.times is None else "survival"
    if family.categorical or family.counts_trials:
        return "probability"
    return state.model.formula.partition("~")[0].strip() if len(family.outputs) == 1 else "prediction"
