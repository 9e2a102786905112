"""A report as paragraphs and tables of text, apart from how it is rendered."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tabulate import DataRow, TableFormat, tabulate

from gamformula.report import numbers

_WIDTH = 100
_R_STYLE = TableFormat(None, None, None, None, DataRow("", " ", ""), DataRow("", " ", ""), 0, None)


@dataclass(frozen=True)
class Paragraph:
    """Lines of text."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Grid:
    """A titled table of formatted cells. If `p_values` are given they form a last column, with stars."""

    title: str
    labels: Sequence[str]
    columns: Mapping[str, Sequence[str]]
    p_values: tuple[str, Sequence[float]] | None = None

    def cells(self) -> tuple[list[str], list[tuple[str, ...]], list[str]]:
        """Return the header, the rows and each column's alignment."""
        header, columns = ["", *self.columns], [self.labels, *self.columns.values()]
        alignment = ["left", *["right"] * len(self.columns)]
        if self.p_values:
            name, values = self.p_values
            header, alignment = [*header, name, ""], [*alignment, "right", "left"]
            columns += [[numbers.p_value(p) for p in values], [numbers.stars(p) for p in values]]
        return header, list(zip(*columns, strict=True)), alignment

    @property
    def starred(self) -> bool:
        return bool(self.p_values and any(map(numbers.stars, self.p_values[1])))


Block = Paragraph | Grid


class Report(ABC):
    """Something that prints as a sequence of blocks."""

    @abstractmethod
    def blocks(self) -> list[Block]:
        """Return the content."""

    def __str__(self) -> str:
        return "\n\n".join(map(_as_text, self.blocks()))

    def __repr__(self) -> str:
        return str(self)


def footnotes(missing: int, remarks: Sequence[str], warnings: Sequence[str]) -> list[Block]:
    """Return what every summary ends with: the rows dropped, the choices made and the warnings."""
    dropped = (
        [f"({missing:,} observation{'s' * (missing > 1)} deleted due to missingness)"] if missing else []
    )
    groups = ([*dropped, *remarks], [f"Warning: {warning}" for warning in warnings])
    return [Paragraph(lines) for lines in groups if lines]


def _as_text(block: Block) -> str:
    if isinstance(block, Paragraph):
        return "\n".join(map(_wrapped, block.lines))
    header, rows, alignment = block.cells()
    body = tabulate(rows, header, _R_STYLE, disable_numparse=True, colalign=alignment) if rows else "(none)"
    return "\n".join([block.title, body, *(["---", numbers.SIGNIFICANCE_KEY] if block.starred else [])])


def _wrapped(line: str) -> str:
    if len(line) <= _WIDTH:
        return line
    return textwrap.fill(
        line, _WIDTH, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )
