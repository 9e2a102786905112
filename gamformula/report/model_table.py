"""A table of models side by side, as a paper prints it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd

from gamformula.report import latex
from gamformula.report.markup import escape_html, escape_markdown

Row = Sequence[str]
_MINUS = re.compile(r"(?<![\w.])-(?=\d)")
_RULE = "border-top: 1px solid; "


@dataclass(frozen=True, repr=False, eq=False)
class ModelTable:
    """The result of `model_table`. Print it, or ask for it in a markup language.

    Attributes
    ----------
    names : tuple of str
        The models', which head the columns.
    sections : tuple
        The rows between each pair of rules. A row is its label, then a cell for each model.
    notes : tuple of str
        What goes beneath.
    """

    names: tuple[str, ...]
    sections: tuple[Sequence[Row], ...]
    notes: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """Return the cells as text, with the rows' labels as the index."""
        rows = [row for section in self.sections for row in section]
        return pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], list(self.names))

    def __str__(self) -> str:
        from tabulate import SEPARATING_LINE

        first, *later = self.sections
        rows = [*first, *(row for section in later for row in (SEPARATING_LINE, *section))]
        return "\n".join([self._tabulated(rows, str, "simple"), "", *self.notes])

    def __repr__(self) -> str:
        return str(self)

    def to_markdown(self) -> str:
        """Return a GitHub-flavoured Markdown table, and its notes."""
        rows = [list(map(escape_markdown, row)) for section in self.sections for row in section]
        notes = "  \n".join(map(escape_markdown, self.notes))
        return f"{self._tabulated(rows, escape_markdown, 'pipe')}\n\n{notes}"

    def to_html(self) -> str:
        """Return an HTML table, with the notes at its foot. Notebooks show this."""
        lines = ["<table>", f"<thead>{_html_row(['', *self.names], 'th', _RULE)}</thead>"]
        for first, *later in self.sections:
            lines += [
                "<tbody>",
                _html_row(first, "td", _RULE),
                *(_html_row(row, "td") for row in later),
                "</tbody>",
            ]
        notes = "<br/>".join(map(escape_html, self.notes))
        foot = f'<td colspan="{1 + len(self.names)}" style="{_RULE}text-align: left">{notes}</td>'
        return "\n".join([*lines, f"<tfoot><tr>{foot}</tr></tfoot>", "</table>"])

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_latex(self) -> str:
        """Return a ``tabular`` and its notes, to go in a ``table`` with a caption. It needs no packages."""
        header = " & ".join(["", *map(latex.escape, self.names)])
        lines = [f"\\begin{{tabular}}{{l{'c' * len(self.names)}}}", r"\hline", rf"{header} \\", r"\hline"]
        for section in self.sections:
            for label, *cells in section:
                lines.append(" & ".join([latex.escape(label), *map(_latex_cell, cells)]) + r" \\")
            lines.append(r"\hline")
        notes = " ".join(map(latex.escape, self.notes))
        return "\n".join([*lines, r"\end{tabular}", rf"\par\smallskip{{\footnotesize {notes}\par}}"])

    def _tabulated(self, rows: Sequence[Row], escape: Callable[[str], str], style: str) -> str:
        from tabulate import tabulate

        alignment = ["left", *["center"] * len(self.names)]
        return tabulate(
            rows, ["", *map(escape, self.names)], style, disable_numparse=True, colalign=alignment
        )


def _html_row(cells: Row, tag: str, style: str = "") -> str:
    alignments = ["left", *["center"] * (len(cells) - 1)]
    pairs = zip(map(escape_html, cells), alignments, strict=True)
    return (
        "<tr>"
        + "".join(f'<{tag} style="{style}text-align: {side}">{cell}</{tag}>' for cell, side in pairs)
        + "</tr>"
    )


def _latex_cell(cell: str) -> str:
    """Set a number with a true minus sign, and with any stars raised."""
    number = cell.rstrip("*")
    text = _MINUS.sub("$-$", latex.escape(number))
    stars = cell.removeprefix(number)
    return rf"{text}$^{{{stars}}}$" if stars else text
