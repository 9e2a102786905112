"""Read and check the `paraPen` argument."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gamformula.design.parametric_penalty import ParametricPenalty
from gamformula.errors import FormulaError, Unsuitable, listing, suggest
from gamformula.formula.coding import CodedTerm
from gamformula.formula.levels import level_label
from gamformula.linalg import EPSILON, Array

_SETTINGS = ("S", "sp", "rank", "L")
# These are shares of a matrix's size. One that was stored to seven digits has errors below the first.
_SLACK, _ZERO_EIGENVALUE = 1e-6, EPSILON**0.8


class ParaPen:
    """The argument, which hands each formula's terms their penalties.

    Attributes
    ----------
    sp : dict
        The smoothing parameters so far, by name: each one's given value, or NaN.
    remarks : list of str
        What the summary should show.
    """

    def __init__(self, given: Any) -> None:
        if given is not None and not isinstance(given, Mapping):
            raise FormulaError(
                "`paraPen` must map parametric terms to their penalty matrices, as in paraPen={'X': [S]}"
            )
        self._given = {_unspaced(name): (name, entry) for name, entry in (given or {}).items()}
        self._unused = dict.fromkeys(self._given)
        self._labels: list[str] = []
        self.sp: dict[str, float] = {}
        self.remarks: list[str] = []

    def penalties(self, terms: Sequence[CodedTerm], suffix: str = "") -> dict[str, ParametricPenalty]:
        """Return the penalties of some terms, by label. A term also answers to its label less the `suffix`."""
        found = {}
        for term in (term for term in terms if term.parts and self._given):
            self._labels.append(term.label)
            names = (_unspaced(term.label), _unspaced(term.label.removesuffix(suffix)))
            name = next((name for name in names if name in self._given), None)
            if name is not None:
                self._unused.pop(name, None)
                found[term.label] = self._read(term, *self._given[name])
        return found

    def check_all_used(self) -> None:
        """Refuse a name that is no term's, which R would ignore."""
        for key in self._unused:
            name, labels = self._given[key][0], self._labels
            known = f"They are {listing(labels, 10)}." if labels else "The model has none."
            raise FormulaError(
                f"`paraPen` names {name!r}, which is not a parametric term.{suggest(name, labels)} {known}"
            )

    def _read(self, term: CodedTerm, name: Any, entry: Any) -> ParametricPenalty:
        try:
            roots, values = _read_entry(term, entry)
        except Unsuitable as problem:
            raise FormulaError(f"paraPen[{name!r}]: {problem}") from None
        numbers = [""] if len(roots) == 1 else range(1, len(roots) + 1)
        parameters = tuple(f"{term.label}{number}" for number in numbers)
        for parameter in (parameter for parameter in parameters if parameter in self.sp):
            raise FormulaError(f"two smoothing parameters would be named {parameter!r}. Rename a column.")
        self.sp |= zip(parameters, np.where(values < 0, np.nan, values).tolist(), strict=True)
        self.remarks.append(f"{term.label}: penalised by paraPen")
        return ParametricPenalty(tuple(roots), parameters)


def _unspaced(name: Any) -> str:
    return "".join(str(name).replace("`", "").split())


def _read_entry(term: CodedTerm, entry: Any) -> tuple[list[Array], Array]:
    """Return the root of each smoothing parameter's penalty, and its given value or -1."""
    settings = entry if isinstance(entry, Mapping) else {"S": entry}
    if unknown := [key for key in settings if key not in _SETTINGS]:
        raise Unsuitable(f"there is no setting {unknown[0]!r}. They are {listing(_SETTINGS)}.")
    matrices = _as_list(settings.get("S", []))
    if not matrices or any(isinstance(matrix, Mapping) for matrix in matrices):
        raise Unsuitable("give a list of matrices, or a dict such as {'S': [matrix], 'sp': [2]}")

    ranks = _numbers(settings.get("rank"), "rank", len(matrices), "matrix")
    roots = []
    for number, (matrix, rank) in enumerate(zip(matrices, ranks, strict=True), 1):
        which = f"matrix {number}" if len(matrices) > 1 else "the matrix"
        roots.append(_root(_square(matrix, term, which), rank, which))
    if settings.get("L") is not None:
        roots = _tied(roots, settings["L"])
    return roots, _numbers(settings.get("sp"), "sp", len(roots), "smoothing parameter")


def _as_list(matrices: Any) -> list[Any]:
    """Tell a list of matrices from one matrix, which may be a list of rows."""
    if isinstance(matrices, np.ndarray) and matrices.ndim == 3:
        return list(matrices)
    if not isinstance(matrices, list | tuple):
        return [matrices]
    is_rows = any(isinstance(row, list | tuple) and row and np.isscalar(row[0]) for row in matrices)
    return [matrices] if is_rows else list(matrices)


def _numbers(given: Any, name: str, count: int, each: str) -> Array:
    """Read a setting that has a number for each of something. The default is -1."""
    if given is None:
        return np.full(count, -1.0)
    values = _finite(given, f"`{name}`").reshape(-1)
    if len(values) != count:
        raise Unsuitable(f"`{name}` needs a value for each {each}, so {count}; it has {len(values)}")
    return values


def _finite(given: Any, which: str) -> Array:
    try:
        values = np.asarray(given.toarray() if sparse.issparse(given) else given)
        values = values.astype(float, casting="unsafe" if values.dtype == object else "same_kind")
    except (TypeError, ValueError):
        raise Unsuitable(f"{which} must be an array of numbers") from None
    if not np.isfinite(values).all():
        raise Unsuitable(f"{which} has a value that is missing or infinite")
    return values


def _square(given: Any, term: CodedTerm, which: str) -> Array:
    """Return a matrix with a row and a column for each of the term's coefficients, in their order."""
    matrix, width = _finite(given, which), len(term.names)
    if width == matrix.size == 1:
        return matrix.reshape(1, 1)
    if matrix.shape != (width, width):
        shape = " by ".join(map(str, matrix.shape)) if matrix.ndim == 2 else f"of shape {matrix.shape}"
        problem = f"{which} is {shape}, but must be {width} by {width}, for {listing(term.names)}."
        if term.categorical and len(term.parts) == 1 and matrix.shape == (term.parts[0].size,) * 2:
            problem += (
                " The factor is coded by contrasts. For a coefficient at each level, write "
                f's({term.label}, bs="re", xt=list(S=list(S))), and pass the matrix as env={{"S": ...}}.'
            )
        raise Unsuitable(problem)
    if isinstance(given, pd.DataFrame):
        rows, columns = _order(given.index, term, which), _order(given.columns, term, which)
        # Labels on one side alone, as a file's header gives, stand for both.
        rows = rows or columns or list(range(width))
        return matrix[np.ix_(rows, columns or rows)]
    return matrix


def _order(labels: pd.Index, term: CodedTerm, which: str) -> list[int] | None:
    """Find each coefficient among a table's labels, by name or level. Return None if they name none."""
    if labels.identical(pd.RangeIndex(len(labels))):  # pandas' default
        return None
    names = [label if label in term.names else term.label + label for label in map(level_label, labels)]
    if set(names).isdisjoint(term.names):
        return None
    if lacking := [name for name in term.names if name not in names]:
        raise Unsuitable(
            f"{which} has no label for {listing(lacking)}. Label every coefficient, or pass an array to go by position."
        )
    return pd.Index(names).get_indexer(pd.Index(term.names)).tolist()


def _root(matrix: Array, rank: float, which: str) -> Array:
    """Return E, of full row rank, with EᵀE the matrix. A negative `rank` is to be found."""
    if not matrix.any():
        raise Unsuitable(f"{which} is zero. Leave it out.")
    asymmetry = np.abs(matrix - matrix.T)
    if asymmetry.max() > _SLACK * np.abs(matrix).max():
        i, j = np.unravel_index(asymmetry.argmax(), matrix.shape)
        raise Unsuitable(
            f"{which} is not symmetric: [{i}, {j}] is {matrix[i, j]:g}, but [{j}, {i}] is {matrix[j, i]:g}. "
            "For differences D, the penalty is D.T @ D."
        )
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    if values[0] < -_SLACK * values[-1]:
        raise Unsuitable(f"{which} is not positive semi-definite: it has the eigenvalue {values[0]:.3g}")

    # A negative eigenvalue shows how large the matrix's errors are.
    found = int((values > max(_ZERO_EIGENVALUE * values[-1], -10 * values[0])).sum())
    least, most = int((values > _SLACK * values[-1]).sum()), int((values > 0).sum())
    if rank < 0 and found < most and np.count_nonzero(matrix) == most:
        raise Unsuitable(
            f"{which} has entries from {values[-most]:.3g} to {values[-1]:.3g}, so the smallest may be rounding "
            f"error. Give `rank` as {most} to keep them all, or as {found} to count those as zero."
        )
    if rank >= 0 and rank not in range(least, most + 1):
        raise Unsuitable(f"`rank` is {rank:g}, but {which} has rank {found}. Leave `rank` out.")
    kept = slice(len(values) - (found if rank < 0 else int(rank)), None)
    return (vectors[:, kept] * np.sqrt(values[kept])).T


def _tied(roots: list[Array], given: Any) -> list[Array]:
    """Add up the penalties that `L` gives one smoothing parameter."""
    ties = _finite(given, "`L`")
    ties = ties.reshape(-1, 1) if ties.ndim < 2 else ties
    if ties.ndim > 2 or len(ties) != len(roots):
        raise Unsuitable(f"`L` needs a row for each matrix, so {len(roots)}; its shape is {ties.shape}")
    if not (np.isin(ties, (0, 1)).all() and (ties.sum(axis=1) == 1).all() and ties.any(axis=0).all()):
        raise Unsuitable(
            "`L` can only make penalties share smoothing parameters: each row must have a single 1, and each "
            "column at least one. Products and powers of smoothing parameters are not supported."
        )
    return [np.vstack([roots[at] for at in np.flatnonzero(column)]) for column in ties.T]
