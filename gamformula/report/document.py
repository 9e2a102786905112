"""The base of every summary, and its plain text."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence

from gamformula.report import markup, numbers
from gamformula.report.blocks import Block, CellTable, Paragraph

__all__ = ["Block", "CellTable", "Paragraph", "Report", "footnotes"]

_WIDTH = 100


class Report(ABC):
    """Something that prints as a sequence of blocks."""

    @abstractmethod
    def blocks(self) -> list[Block]:
        """Return the content."""

    def __str__(self) -> str:
        return "\n\n".join(map(_as_text, self.blocks()))

    def __repr__(self) -> str:
        return str(self)

    def to_html(self) -> str:
        """Return the report as an HTML fragment. Notebooks show this."""
        return markup.as_html(self.blocks())

    def to_markdown(self) -> str:
        """Return the report as GitHub-flavoured Markdown."""
        return markup.as_markdown(self.blocks())

    def to_latex(self) -> str:
        """Return the report as LaTeX that needs no packages."""
        return markup.as_latex(self.blocks())

    def _repr_html_(self) -> str:
        return self.to_html()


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
    from tabulate import DataRow, TableFormat, tabulate

    header, rows, alignment = block.cells()
    as_in_r = TableFormat(None, None, None, None, DataRow("", " ", ""), DataRow("", " ", ""), 0, None)
    body = tabulate(rows, header, as_in_r, disable_numparse=True, colalign=alignment) if rows else "(none)"
    return "\n".join([block.title, body, *(["---", numbers.SIGNIFICANCE_KEY] if block.starred else [])])


def _wrapped(line: str) -> str:
    if len(line) <= _WIDTH:
        return line
    return textwrap.fill(
        line, _WIDTH, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )
