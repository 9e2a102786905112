"""The report of `check`: convergence, basis sizes and dispersion, with advice."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from gamformula.families import Family
from gamformula.inference.checks import Dispersion
from gamformula.inference.statistics import Statistics
from gamformula.report.document import Block, CellTable, Paragraph, Report, footnotes
from gamformula.report.numbers import fixed, p_value

_SIGNIFICANT, _STRONG = 0.05, 0.01  # with room left in the basis, it takes stronger evidence
_CROWDED, _FULL = 0.7, 0.9  # shares of a basis that its edf uses
_OVERDISPERSED, _UNDERDISPERSED = 1.1, 0.8
_REMEDIES = {"poisson": 'family="nb" or "quasipoisson"', "binomial": 'family="quasibinomial"'}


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
    advice : list of str
        What to do about anything that was found.
    qq : DataFrame
        The first plot: `theoretical` quantile, sorted `residual`, and the envelope `lower` to `upper`.
    residuals : DataFrame
        The second: the first `linear_predictor` and the `residual`.
    histogram : DataFrame
        The third: each bin's `left` and `right` edges, its `count`, and the count `expected`.
    response : DataFrame
        The fourth: `fitted` and `observed`.
    residual_type : str
        That of the residuals in those tables. They hold a random 5,000 rows of a larger fit.
    """

    family: Family
    statistics: Statistics
    correlated: bool
    warnings: tuple[str, ...]
    basis: pd.DataFrame
    dispersion: Dispersion | None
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
        tested = self.basis.dropna()
        lines = [_basis_advice(*row) for row in tested[["k", "edf", "p_value"]].itertuples()]
        return [line for line in (*lines, self._dispersion_advice()) if line]

    def _dispersion_advice(self) -> str | None:
        if self.dispersion is None:
            return None
        ratio, p = self.dispersion
        if ratio > _OVERDISPERSED and p < _SIGNIFICANT:
            return (
                "The response is overdispersed, so standard errors and p-values are too small. Look for a "
                "missing term, or use "
                f"{_REMEDIES.get(self.family.name, 'a family or scale that allows more variance')}."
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
            title = "Basis dimensions (a low p-value with edf near k' means that k is too low):"
            blocks.append(CellTable(title, list(self.basis.index), columns, ("p-value", p_values)))
        if self.dispersion:
            ratio, p = self.dispersion
            blocks.append(
                Paragraph([f"Dispersion: {ratio:.2f} times the family's variance, p-value {p_value(p)}"])
            )
        advice = self.advice or ["These tests found nothing to change. See .plot() for the residuals."]
        return [
            *blocks,
            *[Paragraph(advice)] * bool(self.advice or stats.converged),
            *footnotes(0, (), self.warnings),
        ]

    def plot(self, ax: Any = None) -> Any:
        """Draw `qq`, `residuals`, `histogram` and `response`.

        Parameters
        ----------
        ax : array of four Axes, optional

        Returns
        -------
        matplotlib.figure.Figure
        """
        from gamformula.report.plots.residuals import plot_residuals

        tables = (self.qq, self.residuals, self.histogram, self.response)
        return plot_residuals(*tables, self.residual_type, self.family.has_mean, ax)


def _basis_advice(label: str, k: int, edf: float, p: float) -> str | None:
    uses = f"{label} uses {edf:.1f} of its {k} degrees of freedom"
    if p < _SIGNIFICANT and edf > _CROWDED * k:
        return f"{uses} and leaves a pattern in the residuals. Double its k, refit, and check again."
    if p < _STRONG:
        return (
            f"{uses}, yet neighbouring residuals are alike. Double its k; if the edf barely moves, the cause "
            "is a missing term, correlated errors or chance."
        )
    if edf > _FULL * k:
        return (
            f"{uses}. No pattern was found in the residuals, but double its k to see whether the edf rises."
        )
    return None
