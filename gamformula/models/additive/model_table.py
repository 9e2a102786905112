"""`model_table`: the coefficients, smooths, variances and measures of fit of several models, side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from gamformula.errors import FormulaError, choose, suggest
from gamformula.inference.tables import with_intervals
from gamformula.models.additive.fit import Fit
from gamformula.models.additive.hypotheses import coefficient_ratio_name
from gamformula.models.additive.named_fits import named_fits, numbered
from gamformula.models.output import check_level
from gamformula.report.model_table import ModelTable, Row
from gamformula.report.numbers import significant
from gamformula.report.summary import Summary
from gamformula.threads import numerics

# One model's part of a section: for each row's name, its cell and any that go beneath that.
_Cells = dict[str, tuple[str, ...]]
_STARS_KEY = "* p < 0.05, ** p < 0.01, *** p < 0.001."


@numerics()
def model_table(
    *fits: Fit | Sequence[Fit] | Mapping[str, Fit],
    exponentiate: bool = False,
    beneath: str | None = None,
    level: float = 0.95,
    digits: int = 3,
    stars: bool = True,
    labels: Mapping[str, str | None] | None = None,
    **named: Fit,
) -> ModelTable:
    """Lay out one or several models for a paper, with a column for each.

    Parameters
    ----------
    *fits : Fit, or a list or dict of them
        A dict names its models. Any others are numbered.
    exponentiate : bool, default False
        Give the parametric coefficients as ratios: of odds, hazards or means.
    beneath : {"se", "interval", "p_value"}, optional
        What goes beneath each coefficient. By default its standard error, or the interval of a ratio.
    level : float, default 0.95
    digits : int, default 3
        The number of decimals. A number too small for that gets two significant digits.
    stars : bool, default True
        Mark p-values below 0.05, 0.01 and 0.001.
    labels : dict, optional
        What to call some rows. None in place of a label leaves the row out.
    **named : Fit
        Further models, by name.

    Returns
    -------
    ModelTable
        Prints as text, and has `to_latex`, `to_html`, `to_markdown` and `to_frame`.

    Examples
    --------
    >>> import gamformula as gf
    >>> df = gf.datasets.example()
    >>> table = gf.model_table(Line=gf.lm("y ~ age", df), Curve=gf.gam("y ~ s(age)", df))
    >>> table.to_latex().splitlines()[2].split()[:4]
    ['&', 'Line', '&', 'Curve']
    """
    pairs = named_fits("model_table", fits, named)
    check_level(level)
    if not (isinstance(digits, int | np.integer) and digits >= 0):
        raise FormulaError(f"digits must be a number of decimals, such as 3, not {digits!r}")
    if beneath is None:
        beneath = "interval" if exponentiate else "se"
    style = _Style(
        choose("`beneath`", beneath, ("se", "interval", "p_value")), level, digits, stars, exponentiate
    )

    names = numbered([name or f"({place})" for place, (name, _) in enumerate(pairs, 1)])
    models = [fit for _, fit in pairs]
    ratios = [coefficient_ratio_name(fit._model) for fit in models] if exponentiate else []
    summaries = [fit.summary() for fit in models]
    sections = [
        [style.coefficients(summary) for summary in summaries],
        [style.smooths(summary) for summary in summaries],
        [style.variances(fit, summary) for fit, summary in zip(models, summaries, strict=True)],
        [_measures(fit) for fit in models],
    ]
    labels = _checked_labels(labels, sections)
    rows = [_side_by_side(section, labels) for section in sections]
    notes = style.notes(ratios, has_smooths=bool(rows[1])) + _cautions(names, models)
    return ModelTable(tuple(names), tuple(filter(None, rows)), tuple(notes))


@dataclass(frozen=True)
class _Style:
    """The checked arguments that say how estimates are written."""

    beneath: str
    level: float
    digits: int
    stars: bool
    exponentiate: bool

    def number(self, value: float) -> str:
        """Write a number to fixed decimals, unless that would hide it or run on."""
        if value == 0 or 10.0**-self.digits <= abs(value) < 1e9:
            return f"{value:.{self.digits}f}"
        return significant(value, 2 if abs(value) < 1 else 3)

    def starred(self, text: str, p_value: float) -> str:
        return text + "*" * sum(p_value < bound for bound in (0.05, 0.01, 0.001) if self.stars)

    def coefficients(self, summary: Summary) -> _Cells:
        tests = summary.tests.parametric
        table = with_intervals(tests, summary.statistics.test_df, self.level, self.exponentiate).frame()
        cells: _Cells = {}
        for name, row in table.iterrows():
            beneath = {
                "se": f"({self.number(row['std_error'])})",
                "interval": f"[{self.number(row['lower'])}, {self.number(row['upper'])}]",
                "p_value": _p_value(row["p_value"]),
            }[self.beneath]
            estimate = self.starred(self.number(row["estimate"]), row["p_value"])
            cells[str(name)] = ("NA", "") if np.isnan(row["estimate"]) else (estimate, beneath)
        return cells

    def smooths(self, summary: Summary) -> _Cells:
        return {
            str(name): (self.starred(f"edf {row['edf']:.2f}", row["p_value"]), _p_value(row["p_value"]))
            for name, row in summary.smooths.iterrows()
        }

    def variances(self, fit: Fit, summary: Summary) -> _Cells:
        """Write the standard deviations and correlations of bar terms, and the errors' correlation."""
        values = {}
        for own in summary.covariances:
            group, columns = own.by_level.name, own.by_level.columns
            for at, column in enumerate(columns):
                values[f"SD {column} | {group}"] = own.deviations[at]
            for earlier, at in combinations(range(len(columns)), 2):
                values[f"Corr {columns[earlier]}, {columns[at]} | {group}"] = own.correlations[at, earlier]
        if summary.residual_variance is not None:
            values["SD residual"] = np.sqrt(summary.residual_variance)
        values |= {f"Errors' {name}": value for name, value in fit.correlation.items()}
        return {name: (self.number(value),) for name, value in values.items()}

    def notes(self, ratios: Sequence[str], has_smooths: bool) -> list[str]:
        notes = []
        if ratios:
            notes.append(f"Coefficients are exponentiated: {'; '.join(dict.fromkeys(ratios)).lower()}.")
        if self.beneath == "se":
            notes.append("Standard errors in parentheses.")
        if self.beneath == "interval":
            notes.append(f"{100 * self.level:g}% confidence intervals in brackets.")
        if has_smooths:
            notes.append("Smooths show their effective degrees of freedom (edf) and an approximate test.")
        return notes + [_STARS_KEY] * self.stars


def _p_value(p_value: float) -> str:
    if np.isnan(p_value):
        return ""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def _measures(fit: Fit) -> _Cells:
    """Write the size of the data and whichever measures of fit the model has."""
    model = fit._model
    cells = {"Observations": f"{fit.nobs:,}"}
    cells |= {
        f"Groups: {own.key.partition(':')[2]}": f"{len(own.levels):,}"
        for own in model.design.by_level.values()
    }
    measures = {
        "Deviance explained": (model.statistics.deviance_explained, ".1%"),
        "Log-likelihood": (fit.loglik, ".1f"),
        "AIC": (fit.aic, ".1f"),
        "BIC": (fit.bic, ".1f"),
    }
    cells |= {name: format(value, spec) for name, (value, spec) in measures.items() if np.isfinite(value)}
    return {name: (cell,) for name, cell in cells.items()}


def _cautions(names: Sequence[str], fits: Sequence[Fit]) -> list[str]:
    """Say what a reader could not tell from the numbers."""
    notes = []
    for name, fit in zip(names, fits, strict=True):
        statistics = fit._model.statistics
        if statistics.vcov:
            weighted = ", with sampling weights" * statistics.sampling_weights
            notes.append(f"{name} has robust errors ({_covariance_name(statistics.vcov)}){weighted}.")
        if not fit.converged:
            notes.append(f"{name} did not converge.")
        if fit._model.separated:
            notes.append(f"Some coefficients of {name} are infinite, through separation.")
    if len({fit.nobs for fit in fits}) > 1:
        notes.append("The models have different rows, so their measures of fit cannot be compared.")
    if any(fit._model.design.by_level and np.isfinite(fit.loglik) for fit in fits):
        notes.append("Likelihoods are conditional on the random effects.")
    return notes


def _covariance_name(vcov: str) -> str:
    return vcov.replace("~", "clustered by ")


def _checked_labels(labels: Any, sections: Sequence[Sequence[_Cells]]) -> Mapping[str, str | None]:
    if labels is None:
        return {}
    if not isinstance(labels, Mapping):
        raise FormulaError("`labels` must be a dict from rows' names to labels, as in {'age': 'Age (years)'}")
    known = [name for section in sections for cells in section for name in cells]
    for name in labels:
        if name not in known:
            raise FormulaError(
                f"`labels` names {name!r}, which is no row of the table.{suggest(name, known)}"
            )
    return labels


def _side_by_side(columns: Sequence[_Cells], labels: Mapping[str, str | None]) -> list[Row]:
    """Join the models' cells into rows, leaving a blank where a model lacks one."""
    rows: list[Row] = []
    for name in _merged([list(cells) for cells in columns]):
        label = labels.get(name, name)
        if label is None:
            continue
        height = max(len(cells.get(name, ())) for cells in columns)
        first, *later = zip(*(cells.get(name, ("",) * height) for cells in columns), strict=True)
        rows += [(str(label), *first), *(("", *line) for line in later)]
    return rows


def _merged(orders: Sequence[list[str]]) -> list[str]:
    """List all the names. A new one goes before the next of its own model's that is already there, or else last."""
    merged: list[str] = []
    for names in orders:
        place = len(merged)
        known = {name: at for at, name in enumerate(merged)}
        for name in reversed(names):
            if name in known:
                place = min(place, known[name])
            else:
                merged.insert(place, name)
    return merged
