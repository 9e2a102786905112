"""The summaries of gam, lm and glm, laid out as R's."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gamformula.inference.bar_terms import GroupCovariance
from gamformula.inference.statistics import Statistics
from gamformula.inference.tables import SummaryTests, with_df
from gamformula.report.document import Block, CellTable, Paragraph, Report, footnotes
from gamformula.report.numbers import aligned, fixed, p_value, significant
from gamformula.report.variances import variance_blocks, variance_table


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Report):
    """The summary of a fitted model. Print it, or use its tables.

    Attributes
    ----------
    parametric : DataFrame
        A row per parametric coefficient: `estimate`, `std_error`, `statistic` (t or z), `p_value`.
        With ``exponentiate=True`` the first two are for the ratio, and `lower` and `upper` give its 95% interval.
    terms : DataFrame
        A Wald test per parametric term: `df`, `statistic` (F or chi-squared), `p_value`.
    smooths : DataFrame
        A row per smooth: `edf`, `ref_df`, `statistic` (F or chi-squared), `p_value`.
        In a Gaussian model with bar terms, Satterthwaite's degrees of freedom are a last column of all three: `df` in
        the first, and `denominator_df` in the others.
    variances : DataFrame
        A row per coefficient of each bar term, and for the residuals: the number of `levels`, `variance`,
        `std_dev`, and in `corr_1`, `corr_2`, ... its correlation with the term's first, second, ... coefficient.
    r_squared_adj : float
    deviance_explained : float
        As a proportion. For `lm` this is R².
    warnings : tuple of str
        The warnings that the fit gave.
    """

    kind: str
    formula: str
    family: str
    link: str
    tests: SummaryTests
    statistics: Statistics
    remarks: tuple[str, ...]
    warnings: tuple[str, ...]
    covariances: tuple[GroupCovariance, ...] = ()
    residual_variance: float | None = None
    ratio: str | None = None

    @cached_property
    def parametric(self) -> pd.DataFrame:
        return with_df(self.tests.parametric, self.statistics.test_df)

    @cached_property
    def terms(self) -> pd.DataFrame:
        return self.tests.terms.frame()

    @cached_property
    def smooths(self) -> pd.DataFrame:
        return self.tests.smooths.frame()

    @property
    def variances(self) -> pd.DataFrame:
        return variance_table(self.covariances, self.residual_variance)

    @property
    def r_squared_adj(self) -> float:
        return self.statistics.r_squared_adj

    @property
    def deviance_explained(self) -> float:
        return self.statistics.deviance_explained

    @property
    def _is_normal_theory(self) -> bool:
        """Whether the tests are z and χ², with no degrees of freedom for an estimated variance."""
        return np.isinf(self.statistics.test_df) and "df" not in self.tests.parametric.columns

    def blocks(self) -> list[Block]:
        body = {"gam": self._gam, "lm": self._lm, "glm": self._glm}[self.kind]()
        return body + footnotes(self.statistics.missing, self.remarks, self.warnings)

    def _coefficients(self, title: str) -> CellTable:
        labels, header, values = self.tests.parametric
        table = dict(zip(header, values.T, strict=True))
        letter = "z" if self._is_normal_theory else "t"
        if self.ratio:
            names = {self.ratio: "estimate", "2.5%": "lower", "97.5%": "upper"}
            columns = {name: aligned(table[own]) for name, own in names.items()}
        else:
            cells = aligned(np.append(table["estimate"], table["std_error"]))
            columns = {"Estimate": cells[: len(cells) // 2], "Std. Error": cells[len(cells) // 2 :]}
        if "df" in table:
            columns["df"] = fixed(table["df"], 1)
        columns[f"{letter} value"] = fixed(table["statistic"])
        return CellTable(title, labels, columns, (f"Pr(>|{letter}|)", table["p_value"]))

    def _gam(self) -> list[Block]:
        stats = self.statistics
        blocks: list[Block] = [
            Paragraph([f"Family: {self.family}", f"Link function: {self.link}"]),
            Paragraph(["Formula:", *self.formula.splitlines()]),
        ]
        if self.covariances:
            blocks += variance_blocks(self.covariances, self.residual_variance, stats.nobs)
        if self.tests.parametric.labels:
            blocks.append(self._coefficients("Parametric coefficients:"))
        if labels := self.tests.smooths.labels:
            edf, ref_df, statistic, p_values, *df = self.tests.smooths.values.T
            columns = {
                "edf": fixed(edf),
                "Ref.df": fixed(ref_df),
                **({"Den.df": fixed(df[0], 1)} if df else {}),
                "Chi.sq" if self._is_normal_theory else "F": fixed(statistic),
            }
            title = "Approximate significance of smooth terms:"
            blocks.append(CellTable(title, labels, columns, ("p-value", p_values)))
        criterion = f"-{stats.method}" if stats.method in ("REML", "ML") else stats.method
        fits = {
            f"R-sq.(adj) = {significant(stats.r_squared_adj, 3):>6}": stats.r_squared_adj,
            f"Deviance explained = {significant(100 * stats.deviance_explained, 3)}%": stats.deviance_explained,
        }
        quality = "   ".join(text for text, value in fits.items() if np.isfinite(value))
        score, scale = significant(stats.score, 5), significant(stats.scale, 5)
        sizes = f"Scale est. = {scale:<8}  n = {stats.nobs}"
        if not np.isnan(stats.score):  # a working correlation has no criterion
            sizes = f"{criterion} = {score:>6}  {sizes}"
        return [*blocks, Paragraph([quality, sizes] if quality else [sizes])]

    def _lm(self) -> list[Block]:
        stats = self.statistics
        names = ("Min", "1Q", "Median", "3Q", "Max")
        quantiles = {
            name: [significant(value)] for name, value in zip(names, stats.residual_quantiles, strict=False)
        }
        lines = [
            f"Residual standard error: {significant(np.sqrt(stats.scale))} on "
            f"{stats.residual_df:.0f} degrees of freedom",
            f"Multiple R-squared: {significant(stats.deviance_explained)},  "
            f"Adjusted R-squared: {significant(stats.r_squared_adj)}",
        ]
        if round(stats.null_df - stats.residual_df) > 0 and stats.scale > 0:
            test, denominator = stats.overall_test
            if not np.isnan(test.statistic):
                lines.append(
                    f"F-statistic: {significant(test.statistic / test.df)} on {test.df} and {denominator:.0f} DF,  "
                    f"p-value: {p_value(test.p_value)}"
                )
        call = Paragraph(["Call:", f"lm(formula = {self.formula})"])
        return [
            call,
            *[CellTable("Residuals:", [""], quantiles)] * bool(quantiles),
            self._coefficients("Coefficients:"),
            Paragraph(lines),
        ]

    def _glm(self) -> list[Block]:
        stats = self.statistics
        null = significant(stats.null_deviance, 5)
        residual = significant(stats.deviance, 5)
        aic = 2 * (stats.edf + stats.design_df + (not stats.scale_known) - stats.loglik)
        width = max(len(null), len(residual))
        return [
            Paragraph(
                ["Call:", f'glm(formula = {self.formula}, family = {self.family}(link = "{self.link}"))']
            ),
            self._coefficients("Coefficients:"),
            Paragraph(
                [f"(Dispersion parameter for {self.family} family taken to be {significant(stats.scale, 7)})"]
            ),
            Paragraph(
                [
                    f"    Null deviance: {null:>{width}}  on {stats.null_df}  degrees of freedom",
                    f"Residual deviance: {residual:>{width}}  on {stats.residual_df:.0f}  degrees of freedom",
                    f"AIC: {significant(aic, 5)}",
                ]
            ),
        ]
