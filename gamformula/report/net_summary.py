"""The summary of ridge, lasso and elastic_net."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gamformula.errors import listing
from gamformula.report.document import Block, CellTable, Paragraph, Report, footnotes
from gamformula.report.numbers import significant

_MOST_SHOWN = 60
_TITLES = {"ridge": "Ridge", "lasso": "Lasso", "elastic_net": "Elastic net"}
_NO_TESTS = (
    "No standard errors or p-values are given: the penalty biases the estimates towards zero{}, so the "
    "usual tests and intervals would be wrong."
)


@dataclass(frozen=True, repr=False, eq=False)
class NetSummary(Report):
    """The summary of a penalised regression. Print it, or use its tables.

    Attributes
    ----------
    fits : DataFrame
        The rows `lam_min` and `lam_1se`, or `estimate` for a single penalty. The columns are `lam`,
        `nonzero`, `deviance_explained` and, after cross-validation, `error` and `se`.
    coefficients : DataFrame
        A row per coefficient, zeros included, and a column for each row of `fits`.
    warnings : tuple of str
        The warnings that the fit gave.
    """

    kind: str
    formula: str
    family: str
    alpha: float
    objective: str
    standardize: bool
    fits: pd.DataFrame
    coefficients: pd.DataFrame
    unpenalised: tuple[str, ...]
    folds: int | None
    nobs: int
    missing: int
    remarks: tuple[str, ...]
    warnings: tuple[str, ...]

    def blocks(self) -> list[Block]:
        mixture = f" (alpha = {self.alpha:g})" if self.kind == "elastic_net" else ""
        heading = [
            f"{_TITLES[self.kind]}{mixture}, {self.family} family, n = {self.nobs}",
            f"Formula: {self.formula}",
            f"Objective: {self.objective}; the penalty is on {'standardised' if self.standardize else 'raw'} columns",
            *([f"Unpenalised: {listing(self.unpenalised, 10)}"] if self.unpenalised else []),
        ]
        selection = ", and the same data chose which to keep" if self.alpha else ""
        return [
            Paragraph(heading),
            self._fits(),
            *self._coefficients(),
            Paragraph([_NO_TESTS.format(selection)]),
            *footnotes(self.missing, self.remarks, self.warnings),
        ]

    def _fits(self) -> CellTable:
        fits = self.fits
        columns = {
            "lam": [significant(value) for value in fits["lam"]],
            "Nonzero": [str(count) for count in fits["nonzero"]],
            "Deviance explained": [f"{100 * max(share, 0):.1f}%" for share in fits["deviance_explained"]],
        }
        if self.folds is None:
            return CellTable("Penalty:", [""], columns)
        measure = "MSE" if self.family == "gaussian" else "deviance"
        columns[f"CV {measure}"] = [significant(value) for value in fits["error"]]
        columns["SE"] = [significant(value) for value in fits["se"]]
        return CellTable(f"Penalty, by {self.folds}-fold cross-validation:", list(fits.index), columns)

    def _coefficients(self) -> list[Block]:
        """List them all if they are few, and otherwise the first that are not zero."""
        table, notes = self.coefficients, []
        if len(table) > _MOST_SHOWN:
            kept = table[(table.to_numpy() != 0).any(axis=1)]
            counts = {"that are zero": len(table) - len(kept), "more": max(len(kept) - _MOST_SHOWN, 0)}
            hidden = " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
            table, notes = kept.iloc[:_MOST_SHOWN], [f"Not shown: {hidden}. They are all in `coef`."]
        columns = {
            name.replace("estimate", "Estimate"): [significant(x) if x else "." for x in np.asarray(values)]
            for name, values in table.items()
        }
        return [
            CellTable("Coefficients:", list(table.index), columns),
            *([Paragraph(notes)] if notes else []),
        ]
