"""Read the known precision matrices of a random effect: ``s(g, bs="re", xt=list(S=list(P), rank=))``."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gamformula.errors import Unsuitable, UnsuitableData, listing, suggest
from gamformula.formula import arguments
from gamformula.formula.values import level_label, match_levels
from gamformula.linalg import EPSILON, Array
from gamformula.memory import check_memory

_ASYMMETRY = 1e-6  # relative to the largest entry; an inverse is seldom symmetric to the last digit
_ROUNDED = 1e-6  # an eigenvalue that `rank` may call zero, relative to the largest
_NEGATIVE = 1e-8


def listed_levels(xt: Mapping[str, Any]) -> list[str]:
    """Return the levels that the first labelled matrix names, if there is one."""
    return next((_labels(given.index) for given in _matrices(xt) if isinstance(given, pd.DataFrame)), [])


def precision_roots(xt: Mapping[str, Any], levels: Sequence[str], size: int) -> tuple[Array, ...]:
    """Return a root of full row rank for each matrix, on `size` coefficients.

    `levels` names those, if they are the levels of one factor.
    """
    matrices = _matrices(xt)
    if not matrices:
        raise Unsuitable("xt needs the precision matrices, as in xt=list(S=list(P))")
    ranks: list[int | None] = [None] * len(matrices)
    if xt.get("rank") is not None:
        ranks = [arguments.integer(rank, "rank") for rank in arguments.numbers(xt["rank"], "rank")]
    if len(ranks) != len(matrices):
        raise Unsuitable(f"rank has {len(ranks)} entries, but S has {len(matrices)}. It can be left out.")
    check_memory((12.0 + 2 * len(matrices)) * size**2, f"a random effect of {size:,} related levels")
    roots = []
    for number, (given, rank) in enumerate(zip(matrices, ranks, strict=True), 1):
        name = f"matrix {number} of S" if len(matrices) > 1 else "S"
        roots.append(_root(_arranged(given, name, levels, size), name, rank))
    return tuple(roots)


def _matrices(xt: Mapping[str, Any]) -> list[Any]:
    given = xt.get("S")
    if given is None:
        return []
    if isinstance(given, Mapping):
        return list(given.values())
    is_several = isinstance(given, list | tuple) and not (len(given) and np.ndim(given[0]) == 1)
    return list(given) if is_several else [given]


def _labels(names: pd.Index) -> list[str]:
    labels = pd.Index([level_label(name) for name in names])
    if labels.has_duplicates:
        raise UnsuitableData(f"S lists the level {labels[labels.duplicated()][0]!r} twice")
    return labels.tolist()


def _arranged(given: Any, name: str, levels: Sequence[str], size: int) -> Array:
    """Return a matrix with its rows and columns in the order of the coefficients."""
    try:
        matrix = np.asarray(given.toarray() if sparse.issparse(given) else given, dtype=float)
    except (TypeError, ValueError):
        raise UnsuitableData(f"{name} must be a matrix of numbers") from None
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise UnsuitableData(f"{name} must be a square matrix, but its shape is {matrix.shape}")
    if isinstance(given, pd.DataFrame):
        if not levels:
            raise Unsuitable(f"{name} has labels, which needs a term with one factor. Pass it as an array.")
        rows, columns = (_places(levels, _labels(names), name) for names in (given.index, given.columns))
        if len(matrix) == size:
            matrix = matrix[np.ix_(rows, columns)]
    if len(matrix) != size:
        advice = " If some have no data, give it as a DataFrame with the levels as its index and columns."
        raise UnsuitableData(
            f"{name} has {len(matrix):,} rows, but the random effect has {size:,} levels.{advice * bool(levels)}"
        )
    if not np.isfinite(matrix).all() or np.abs(matrix - matrix.T).max() > _ASYMMETRY * np.abs(matrix).max():
        raise UnsuitableData(f"{name} must be symmetric, with no missing or infinite entries")
    return (matrix + matrix.T) / 2


def _places(levels: Sequence[str], labels: Sequence[str], name: str) -> Array:
    places = match_levels(levels, labels)
    if unknown := [level for level, at in zip(levels, places, strict=True) if at < 0]:
        raise UnsuitableData(
            f"{name} has no row or no column for the levels {listing(unknown)}."
            f"{suggest(unknown[0], set(labels) - set(levels))} Its index and columns must both list every level."
        )
    if (shared := np.bincount(places)[places] > 1).any():
        twins = [levels[at] for at in np.flatnonzero(shared).tolist()]
        raise UnsuitableData(f"the levels {listing(twins)} name the same row of {name}. Spell each one way.")
    return places


def _root(matrix: Array, name: str, rank: int | None) -> Array:
    """Factorise a matrix, and check any `rank` against it. That settles what is only rounding error."""
    if not matrix.any():
        raise UnsuitableData(f"{name} is all zeros")
    sizes = np.sqrt(np.abs(matrix.diagonal()))  # so that the levels' units do not affect the rank
    sizes = np.where(sizes > 1e-7 * sizes.max(), sizes, sizes.max() or 1)
    values, vectors = np.linalg.eigh(matrix / sizes / sizes[:, None])
    shares = values / np.abs(values).max()
    if shares[0] < -(_ROUNDED if rank else _NEGATIVE):
        raise UnsuitableData(f"{name} must be positive semi-definite, but it has a negative eigenvalue")
    most = int((shares > max(10 * len(matrix) * EPSILON, -10 * shares[0])).sum())
    if rank is not None and not (shares > _ROUNDED).sum() <= rank <= most:
        raise UnsuitableData(f"{name} has rank {most:,}, not {rank:,}. Correct rank, or leave it out.")
    kept = slice(len(values) - (rank or most), None)
    return np.sqrt(values[kept, None]) * vectors[:, kept].T * sizes
