"""The paragraphs and tables of text that a report is made of, apart from how they are rendered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gamformula.report import numbers


@dataclass(frozen=True)
class Paragraph:
    """Lines of text."""

    lines: Sequence[str]


@dataclass(frozen=True)
class CellTable:
    """A titled table of formatted cells. If `p_values` are given they form a last column, with stars.

    `corner` heads the labels. The first `text_columns` of the columns are words, and so are aligned left.
    """

    title: str
    labels: Sequence[str]
    columns: Mapping[str, Sequence[str]]
    p_values: tuple[str, Sequence[float]] | None = None
    corner: str = ""
    text_columns: int = 0

    def cells(self) -> tuple[list[str], list[tuple[str, ...]], list[str]]:
        """Return the header, the rows and each column's alignment."""
        header = [self.corner, *self.columns]
        columns = [self.labels, *self.columns.values()]
        alignment = ["left"] * (1 + self.text_columns) + ["right"] * (len(self.columns) - self.text_columns)
        if self.p_values:
            name, values = self.p_values
            header, alignment = [*header, name, ""], [*alignment, "right", "left"]
            columns += [[numbers.p_value(p) for p in values], [numbers.stars(p) for p in values]]
        return header, list(zip(*columns, strict=True)), alignment

    @property
    def starred(self) -> bool:
        return bool(self.p_values and any(map(numbers.stars, self.p_values[1])))


Block = Paragraph | CellTable
