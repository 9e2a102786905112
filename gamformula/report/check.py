"""The report of `check`: convergence, basis sizes, dispersion, zeros and serial correlation, with advice."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from gamformula.families import Family
from gamformula.inference.misfit.dispersion import Dispersion, Zeros
from gamformula.inference.statistics import Statistics
from gamformula.report.document import Block, CellTable, Paragraph, Report, footnotes
from gamformula.report.numbers import fixed, p_value

_SIGNIFICANT = 0.01
_CROWDED, _FULL = 0.7, 0.9  # shares of a basis that its edf uses
_OVERDISPERSED, _UNDERDISPERSED = 1.1, 0.8
_EXCESS_ZEROS = 1.1
_CORRELATED = 0.1


@dataclass(frozen=True, repr=False, eq=False)
class Check(Report):
    """The checks of a fitted model. Print it, use its tables, or call `plot`.

    Attributes
    ----------
    converged : bool
    basis : DataFrame
        A row per smooth: its number of coefficients `k`, its `edf`, the `k_index` (below one if
        neighbouring residuals are alike) and that index's `p_value`.
    dispersion : (ratio, p_value) or None
        The variance of the residuals over what the family allows. None where that has no meaning.
    zeros : (observed, expected, p_value) or None
        How many responses are zero, and a test that they are too many. None unless the family fixes their chance.
    along : str or None
        The covariate, and any groups, by which the rows were ordered for `autocorrelation`.
    advice : list of str
        What to do about anything that was found. It starts with what the fit itself warned of.
    qq : DataFrame
        The first plot: `theoretical` quantile, sorted `residual`, and the envelope `lower` to `upper`.
    residuals : DataFrame
        The second: the first `linear_predictor` and the `residual`.
    histogram : DataFrame
        The third: each bin's `left` and `right` edges, its `count`, and the count `expected`.
    response : DataFrame
        The fourth: `fitted` and `observed`.
    autocorrelation : DataFrame
        The fifth, by `lag`: the Pearson residuals' `correlation`, the `p_value` for its being above zero, and
        the range `lower` to `upper` that independent ones would give.
    residual_type : str
        That of the residuals in the first three. The tables hold a random 5,000 rows of a larger fit.
    """

    family: Family
    statistics: Statistics
    correlated: bool
    warnings: tuple[str, ...]
    findings: tuple[str, ...]
    basis: pd.DataFrame
    dispersion: Dispersion | None
    zeros: Zeros | None
    along: str | None
    autocorrelation: pd.DataFrame
    residual_type: str
    qq: pd.DataFrame
    residuals: pd.DataFrame
    histogram: pd.DataFrame
    response: pd.DataFrame

    @property
    def converged(self) -> bool:
        return self.statistics.converged

    @property
    def advice(self) -> list[str]:
        # A fault that was found distorts the lesser signs, which could then only mislead.
        lines: list[str | None] = [_as_sentence(finding) for finding in self.findings]
        if not self.findings:
            tested = self.basis.dropna()[["k", "edf", "p_value"]]
            lines += [*(_basis_advice(*row) for row in tested.itertuples()), self._dispersion_advice()]
            lines.append(self._serial_advice())
        return [line for line in (*lines, self._zeros_advice()) if line]

    def _serial_advice(self) -> str | None:
        stats = self.statistics
        if self.autocorrelation.empty or stats.has_design_effect or stats.method == "NCV":
            return None
        correlation, p = self.autocorrelation.iloc[0][["correlation", "p_value"]]
        if correlation < _CORRELATED or p > _SIGNIFICANT / 2:
            return None
        return (
            f"Neighbours along {self.along} seem alike, though too little for a warning. If that is an order in "
            "time, see whether a model with `correlation` changes the conclusions."
        )

    def _zeros_advice(self) -> str | None:
        if self.zeros is None:
            return None
        observed, expected, p = self.zeros
        if observed < _EXCESS_ZEROS * expected or p > _SIGNIFICANT:
            return None
        start = "If that remains once the rest is mended, model" if self.findings else "Model"
        families = ': with family="ziP" or "ziplss"' * (
            self.family.discrete and not self.family.counts_trials
        )
        return (
            f"There are {observed:,} zeros where the model expects {expected:,.0f}. {start} the chance of a zero "
            f"apart{families}."
        )

    def _dispersion_advice(self) -> str | None:
        if self.dispersion is None or self.statistics.vcov:
            return None
        ratio, p = self.dispersion
        if ratio > _OVERDISPERSED and p < _SIGNIFICANT:
            return (
                "The response seems to vary more than the family expects, so standard errors may be too small. "
                "Look for a missing term, or use a family that estimates the spread."
            )
        if ratio < _UNDERDISPERSED and 1 - p < _SIGNIFICANT:
            return "The response varies less than the family expects, so standard errors may be too large."
        return None

    def blocks(self) -> list[Block]:
        stats = self.statistics
        outcome = "The fit converged" if stats.converged else "The fit did NOT converge"
        if len(self.basis) and stats.iterations:
            outcome += f" ({stats.method}, {stats.iterations} iteration{'s' * (stats.iterations > 1)})"
        whitened = [
            "These checks use the standardised residuals, from which the model's correlation has been removed."
        ]
        blocks: list[Block] = [Paragraph([outcome + ".", *whitened * self.correlated])]
        if len(self.basis):
            k, edf, index, p_values = self.basis.to_numpy().T
            columns = {"k'": fixed(k, 0), "edf": fixed(edf, 2), "k-index": fixed(index, 2)}
            title = "Basis dimensions (a low p-value means a pattern: too low a k, or correlated errors):"
            blocks.append(CellTable(title, list(self.basis.index), columns, ("p-value", p_values)))
        if tests := self._test_lines():
            blocks.append(Paragraph(tests))
        advice = self.advice or ["These tests found nothing to change. See .plot() for the residuals."]
        return [
            *blocks,
            *[Paragraph([line]) for line in advice if self.advice or stats.converged],
            *footnotes(0, (), self.warnings),
        ]

    def _test_lines(self) -> list[str]:
        lines = []
        if self.dispersion:
            ratio, p = self.dispersion
            lines.append(f"Dispersion: {ratio:.2f} times the family's variance, p-value {p_value(p)}")
        if self.zeros:
            observed, expected, p = self.zeros
            lines.append(f"Zeros: {observed:,} against {expected:,.1f} expected, p-value {p_value(p)}")
        if len(self.autocorrelation):
            correlation, p = self.autocorrelation.iloc[0][["correlation", "p_value"]]
            lines.append(
                f"Correlation of neighbours along {self.along}: {correlation:.2f}, p-value {p_value(p)}"
            )
        return lines

    def plot(self, ax: Any = None) -> Any:
        """Draw `qq`, `residuals`, `histogram`, `response` and, if it has any rows, `autocorrelation`.

        Parameters
        ----------
        ax : array of five Axes, optional
            With four, the autocorrelation is left out.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from gamformula.report.plots.residuals import plot_residuals

        tables = (self.qq, self.residuals, self.histogram, self.response, self.autocorrelation)
        return plot_residuals(*tables, self.along, self.residual_type, self.family.has_mean, ax)


def _as_sentence(message: str) -> str:
    """Capitalise a warning, unless it starts with a name."""
    return f"The {message[4:]}" if message.startswith("the ") else message


def _basis_advice(label: str, k: int, edf: float, p: float) -> str | None:
    uses = f"{label} uses {edf:.1f} of its {k} degrees of freedom"
    if p < _SIGNIFICANT and edf > _CROWDED * k:
        return f"{uses} and leaves a pattern in the residuals. Double its k, refit, and check again."
    if _FULL * k < edf < k - 1e-6:  # a smooth with no penalty uses them all
        return (
            f"{uses}. No pattern was found in the residuals, but double its k to see whether the edf rises."
        )
    return None
