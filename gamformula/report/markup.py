"""Render a report's blocks as HTML, Markdown or LaTeX. Every name is escaped, so it stays text."""

import html
import re
from collections.abc import Callable, Sequence

from gamformula.report import latex
from gamformula.report.blocks import Block, CellTable, Paragraph
from gamformula.report.numbers import SIGNIFICANCE_KEY

_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|$~&#!]|^[-+=](?!\d)|(?<=^\d)[.)](?= )")


def escape_html(text: str) -> str:
    """Keep text as it is. Notebooks look for mathematics between dollar signs, but not across tags."""
    return html.escape(text).replace("$", "<span>$</span>")


def escape_markdown(text: str) -> str:
    """Keep text as it is, on one line."""
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def as_html(blocks: Sequence[Block]) -> str:
    """Return an HTML fragment."""

    def table(grid: CellTable) -> str:
        header, rows, alignment = grid.cells()

        def line(cells: Sequence[str], tag: str) -> str:
            pairs = zip(cells, alignment, strict=True)
            return (
                "<tr>"
                + "".join(f'<{tag} style="text-align: {a}">{escape_html(c)}</{tag}>' for c, a in pairs)
                + "</tr>"
            )

        caption = f'<caption style="text-align: left; caption-side: top">{escape_html(grid.title)}</caption>'
        body = "\n".join(line(row, "td") for row in rows)
        return f"<table>\n{caption}\n<thead>{line(header, 'th')}</thead>\n<tbody>\n{body}\n</tbody>\n</table>"

    return _render(blocks, lambda lines: "<p>" + "<br>\n".join(map(escape_html, lines)) + "</p>", table)


def as_markdown(blocks: Sequence[Block]) -> str:
    """Return GitHub-flavoured Markdown."""

    def table(grid: CellTable) -> str:
        return f"{escape_markdown(grid.title)}\n\n{_tabulated(grid, escape_markdown, 'pipe')}"

    return _render(blocks, lambda lines: "  \n".join(map(escape_markdown, lines)), table)


def as_latex(blocks: Sequence[Block]) -> str:
    """Return LaTeX that needs no packages."""

    def table(grid: CellTable) -> str:
        title = latex.escape(grid.title)
        body = _tabulated(grid, latex.escape, "latex_raw")
        return f"\\noindent {title}\\par\\smallskip\n\\noindent{body}\\par\\medskip"

    return _render(
        blocks,
        lambda lines: "\\noindent " + "\\\\\n".join(map(latex.escape, lines)) + "\\par\\medskip",
        table,
    )


def _tabulated(grid: CellTable, escape: Callable[[str], str], style: str) -> str:
    from tabulate import tabulate

    header, rows, alignment = grid.cells()
    cells = [list(map(escape, row)) for row in rows]
    return tabulate(
        cells, list(map(escape, header)), style, disable_numparse=True, colalign=alignment if rows else None
    )


def _render(
    blocks: Sequence[Block], paragraph: Callable[[Sequence[str]], str], table: Callable[[CellTable], str]
) -> str:
    parts = []
    for block in blocks:
        if isinstance(block, Paragraph):
            parts.append(paragraph(block.lines))
        else:
            parts += [table(block), *([paragraph([SIGNIFICANCE_KEY])] if block.starred else [])]
    return "\n\n".join(parts)
