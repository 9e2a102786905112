"""Every Python example in the README and the manual runs, and prints what its page shows.

A page's `python` blocks run in order, in one namespace and an empty folder. A `text` block that
comes next after one of them is its output. A block must give a `ModelWarning` if a comment in it starts with
"warns", and otherwise must not. The docstrings' examples run under pytest's --doctest-modules.
"""

from contextlib import nullcontext
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from markdown_it import MarkdownIt

import gamformula as gf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def code_blocks(page):
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    return [token for token in tokens if token.type in ("fence", "code_block")]


def lines(text):
    return [line.rstrip() for line in text.strip("\n").splitlines()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys, request):
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(lambda: plt.close("all"))
    namespace = {"__name__": "__main__"}
    printed = None
    for block in code_blocks(page):
        fence_line = block.map[0] + 1
        place = f"{page.name}, line {fence_line}"
        # An example must not escape under another label, or none.
        assert block.info in ("python", "text", "sh", "json"), f"{place}: unknown kind of block"
        if block.info == "text" and printed is not None:
            assert lines(printed) == lines(block.content), f"{place}: the output shown is stale"
        printed = None
        if block.info == "python":
            source = "\n" * fence_line + block.content  # a traceback then gives the page's line numbers
            with pytest.warns(gf.ModelWarning) if "# warns" in block.content else nullcontext():
                exec(compile(source, page, "exec"), namespace)
            printed = capsys.readouterr().out
