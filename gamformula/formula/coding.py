"""Code parametric terms as columns, with R's contrasts and R's names.

This is the only module that uses formulaic. It never sees the user's text or rows: it codes a grid
with one row per combination of levels, and the data indexes into that. It is imported for the first factor.
"""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from gamformula.formula.contrasts import Contrasts, Scheme
from gamformula.formula.rows import Rows, Use
from gamformula.formula.syntax import Node
from gamformula.formula.terms import Formula, term_label
from gamformula.formula.values import Column, Factor
from gamformula.linalg import Array, row_kronecker
from gamformula.memory import check_memory

INTERCEPT = "(Intercept)"
MAX_COLUMNS = 1_000_000
_FEW_CELLS = 100
_MOST_ORDERED_LEVELS = 20  # polynomial contrasts lose their accuracy beyond this

Contrast = Literal["numeric", "indicator", Scheme]


@dataclass(frozen=True)
class Part:
    """One variable of a term.

    Attributes
    ----------
    size : int
        Its number of levels, or of columns if it is numeric.
    base : int
        The position of the reference level under treatment contrasts.
    matrix : tuple of tuple of float
        The row for each level, if the contrast is "matrix".
    """

    key: str
    contrast: Contrast
    size: int
    base: int = 0
    matrix: tuple[tuple[float, ...], ...] = ()

    @property
    def width(self) -> int:
        if self.matrix:
            return len(self.matrix[0])
        return self.size - (self.contrast not in ("numeric", "indicator"))

    @property
    def has_indicators(self) -> bool:
        """Whether each column marks the rows of one level."""
        return self.contrast in ("indicator", "treatment")

    def indicated(self, codes: Array) -> Array:
        """Return the column that marks each row's level, or -1 for a reference level."""
        if self.contrast == "indicator":
            return codes
        return np.where(codes == self.base, -1, codes - (codes > self.base))


@dataclass(frozen=True)
class CodedTerm:
    """A parametric term and the names of its columns. The intercept has no parts."""

    label: str
    parts: tuple[Part, ...]
    names: tuple[str, ...]

    @cached_property
    def categorical(self) -> bool:
        return bool(self.parts) and all(part.contrast != "numeric" for part in self.parts)

    def marked(self, suffix: str) -> "CodedTerm":
        """Mark it as R does a term of a later linear predictor: ``(Intercept).1``."""
        return CodedTerm(self.label + suffix, self.parts, tuple(name + suffix for name in self.names))

    def cells(self, rows: Rows) -> Array:
        """Return the number of each row's combination of levels, with the first factor varying fastest."""
        cells, stride = np.zeros(len(rows), dtype=np.intp), 1
        for part in self.parts:
            if part.contrast != "numeric":
                cells, stride = cells + stride * rows.codes(part.key), stride * part.size
        return cells

    def table(self) -> sparse.csr_array:
        """Return the coding of the term's factors, with a row per cell."""
        return _code_grid(tuple(replace(part, key="") for part in self.parts if part.contrast != "numeric"))

    @cached_property
    def _dense_table(self) -> Array:
        """The `table`, transposed."""
        return self.table().toarray().T

    def matrix(self, rows: Rows) -> Array:
        """Return the term's columns."""
        numeric = [part for part in self.parts if part.contrast == "numeric"]
        factors = [part for part in self.parts if part.contrast != "numeric"]
        blocks = [rows.numbers(part.key).reshape(len(rows), part.size) for part in numeric]
        if factors:
            cells = self.cells(rows)
            is_small = math.prod(part.size for part in factors) <= max(len(cells), _FEW_CELLS)
            blocks.insert(
                0, self._dense_table.take(cells, axis=1).T if is_small else self.table()[cells].toarray()
            )
        if len(blocks) < 2:
            return blocks[0] if blocks else np.ones((len(rows), 1))
        # The product has the factors' columns varying fastest; R varies the first variable fastest.
        computed = [*factors, *numeric]
        places = np.arange(len(self.names)).reshape([part.width for part in computed], order="F")
        order = places.transpose([computed.index(part) for part in self.parts]).ravel(order="F")
        return row_kronecker(blocks[::-1])[:, order]


def code_terms(
    formula: Formula, variables: Mapping[str, Column], absorbed: Container[str] = ()
) -> tuple[CodedTerm, ...]:
    """Choose each factor's contrasts as R does, and name the columns.

    The terms labelled in `absorbed` get no columns, but the others are coded as if they had.
    """
    has_intercept = formula.intercept and INTERCEPT not in absorbed
    coded = [CodedTerm(INTERCEPT, (), (INTERCEPT,))] if has_intercept else []
    has_constant, total = formula.intercept, 0
    containing: dict[str, set[int]] = {}  # the earlier terms in which each variable appears
    for number, term in enumerate(formula.terms):
        parts, pieces = [], []
        for node in term:
            column, covered = variables[Use(node, "term").key], False
            if isinstance(column, Factor):
                # Contrasts suffice when an earlier term already covers the term without this factor.
                others = [containing.get(other.label, set()) for other in term if other is not node]
                covered = has_constant and (not others or bool(set.intersection(*others)))
                has_constant = True
            part, suffixes = _part(node, column, covered)
            parts.append(part)
            pieces.append([node.label + suffix for suffix in suffixes])
        for node in term:
            containing.setdefault(node.label, set()).add(number)
        if term_label(term) in absorbed:
            continue
        if (total := total + math.prod(part.width for part in parts)) > MAX_COLUMNS:
            raise term[0].data_error(
                f"with {term_label(term)} the model has {total:,} parametric columns; the limit is "
                f"{MAX_COLUMNS:,}"
            )
        names = tuple(":".join(combination[::-1]) for combination in product(*pieces[::-1]))
        coded.append(CodedTerm(term_label(term), tuple(parts), names))
    return tuple(coded)


def dense_matrix(terms: Sequence[CodedTerm], rows: Rows) -> Array:
    """Return the columns of several terms side by side, in column-major order."""
    width = sum(len(term.names) for term in terms)
    check_memory(len(rows) * width, f"a model matrix of {len(rows):,} rows and {width:,} columns")
    result, at = np.empty((len(rows), width), order="F"), 0
    for term in terms:
        result[:, at : at + len(term.names)] = term.matrix(rows)
        at += len(term.names)
    return result


def _part(node: Node, column: Column, covered: bool) -> tuple[Part, Sequence[str]]:
    """Choose how to code a variable, and what R appends to its expression to name each column."""
    key = Use(node, "term").key
    if not isinstance(column, Factor):
        size = math.prod(column.values.shape[1:])
        return Part(key, "numeric", size), column.names if size > 1 else [""]
    levels = column.levels
    contrasts = column.contrasts or Contrasts("polynomial" if column.kind == "ordered" else "treatment")
    with node.blamed():
        contrasts.check(levels)
        if not covered:
            return Part(key, "indicator", len(levels)), levels
        if contrasts.scheme == "polynomial" and len(levels) > _MOST_ORDERED_LEVELS:
            raise node.data_error(
                f"{node.label} has {len(levels):,} levels; polynomial contrasts are limited to "
                f"{_MOST_ORDERED_LEVELS}. Use factor(), or a smooth of the underlying number."
            )
        return _contrasted(key, contrasts, levels), contrasts.suffixes(levels)


def _contrasted(key: str, contrasts: Contrasts, levels: Sequence[str]) -> Part:
    """Describe a coding by its scheme if that says it all, and otherwise by its matrix."""
    size = len(levels)
    part = Part(key, contrasts.scheme, size, contrasts.reference(levels))
    if contrasts.scheme == "matrix":
        matrix = contrasts.own_matrix(levels)
    elif contrasts.scores or contrasts.width(size) < size - 1:
        whole = _coder(part, contrasts.scores).get_coding_matrix(list(range(size)), sparse=True)
        matrix = whole[:, : contrasts.width(size)].toarray()
    else:
        return part
    return Part(key, "matrix", size, matrix=tuple(map(tuple, matrix.tolist())))


def _coder(part: Part, scores: Sequence[float] = ()) -> Any:
    """Return formulaic's counterpart of a factor's coding."""
    from formulaic.transforms import contrasts as schemes

    if part.contrast in ("indicator", "treatment"):
        return schemes.TreatmentContrasts(base=part.base)
    if part.contrast == "sum":
        return schemes.SumContrasts()
    check_memory(4.0 * part.size * part.width, f"a contrast matrix for {part.size:,} levels")
    if part.contrast == "matrix":
        return schemes.CustomContrasts(part.matrix)
    if part.contrast == "polynomial":
        return schemes.PolyContrasts(list(scores))
    return schemes.HelmertContrasts() if part.contrast == "helmert" else schemes.DiffContrasts()


@lru_cache(maxsize=256)
def _code_grid(factors: tuple[Part, ...]) -> sparse.csr_array:
    from formulaic import SimpleFormula, model_matrix
    from formulaic.parser.types import Factor as FormulaicFactor
    from formulaic.parser.types import Term
    from formulaic.transforms import contrasts as schemes

    sizes = [part.size for part in factors]
    grid = np.unravel_index(np.arange(math.prod(sizes)), sizes, order="F")
    values = {
        f"f{at}": schemes.encode_contrasts(
            pd.Series(grid[at]),
            contrasts=_coder(part),
            levels=list(range(part.size)),
            reduced_rank=part.contrast != "indicator",
            output="sparse",
        )
        for at, part in enumerate(factors)
    }
    term = Term([FormulaicFactor(name, eval_method="lookup") for name in values])
    coded = model_matrix(
        SimpleFormula([term]),
        pd.DataFrame(index=range(math.prod(sizes))),
        context=values,
        output="sparse",
        na_action="ignore",
        ensure_full_rank=False,
    )
    return sparse.csr_array(coded.__wrapped__)
