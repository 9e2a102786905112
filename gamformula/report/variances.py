"""lme4's table of the variances and correlations of bar terms."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gamformula.inference.bar_terms import GroupCovariance
from gamformula.report.blocks import Block, CellTable, Paragraph
from gamformula.report.numbers import aligned, significant


def variance_table(covariances: Sequence[GroupCovariance], residual: float | None) -> pd.DataFrame:
    """Tabulate each coefficient of each term, and last any `residual` variance."""
    most_earlier = max((len(own.root) - 1 for own in covariances), default=0)
    labels, rows = [], []
    for own in covariances:
        for at, name in enumerate(own.by_level.columns):
            deviation, blank = own.deviations[at], [np.nan] * (most_earlier - at)
            labels.append((own.by_level.name, name))
            rows.append(
                [len(own.by_level.levels), deviation**2, deviation, *own.correlations[at, :at], *blank]
            )
    if residual is not None:
        labels.append(("Residual", ""))
        rows.append([np.nan, residual, np.sqrt(residual), *[np.nan] * most_earlier])
    columns = ["levels", "variance", "std_dev", *(f"corr_{at + 1}" for at in range(most_earlier))]
    index = pd.MultiIndex.from_tuples(labels, names=["group", "name"])
    return pd.DataFrame(rows, index, columns, dtype=float).astype({"levels": "Int64"})


def variance_blocks(covariances: Sequence[GroupCovariance], residual: float | None, rows: int) -> list[Block]:
    """Lay that table out, with the numbers of groups and a word on each singular covariance."""
    table = variance_table(covariances, residual)
    groups = table.index.get_level_values("group").tolist()
    labels = [group * (group != before) for group, before in zip(groups, [None, *groups], strict=False)]
    columns = {
        "Name": table.index.get_level_values("name").tolist(),
        "Variance": aligned(table["variance"]),
        "Std.Dev.": aligned(table["std_dev"]),
    }
    for at, correlations in enumerate(table.filter(like="corr_").to_numpy().T):
        header = " " * at or "Corr"  # only the first has a heading
        columns[header] = ["" if np.isnan(value) else f"{value:.2f}" for value in correlations]

    counts: dict[str, str] = {}
    for own in covariances:
        counts.setdefault(own.by_level.key, f"{own.by_level.name}, {len(own.by_level.levels)}")
    lines = [f"Number of obs: {rows}, groups: {'; '.join(counts.values())}"]
    lines += [f"Singular fit: {_how_singular(own)}" for own in covariances if own.is_singular]
    lines += [
        f"The errors are negligible beside {own.label}, so its variances and the standard errors may be too small."
        for own in covariances
        if own.is_vast
    ]
    return [CellTable("Random effects:", labels, columns, corner="Groups", text_columns=1), Paragraph(lines)]


def _how_singular(covariance: GroupCovariance) -> str:
    label, order = covariance.label, len(covariance.root)
    if not covariance.rank:
        what = "the variance" if order == 1 else "every variance"
        return f"{what} of {label} is estimated as zero, so the fit is the same without that term."
    if order == 2:
        correlation = significant(covariance.correlations[1, 0])
        return f"the correlation in {label} is estimated as {correlation}. A simpler term may fit as well."
    return (
        f"the covariance of {label} is estimated to have rank {covariance.rank} of {order}. "
        "A simpler term may fit as well."
    )
