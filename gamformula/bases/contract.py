"""Check that a basis of the user's keeps to the interface, so that a slip in it is named at once."""

import numpy as np

from gamformula.bases.base import Basis, Covariates, thinning_ranks
from gamformula.errors import Unsuitable


def check_contract(kind: type[Basis], basis: Basis, covariates: Covariates) -> None:
    """Refuse what `learn` returned if its penalties or its columns are unusable."""
    name = kind.__name__
    if not isinstance(basis, Basis):
        raise Unsuitable(f"{name}.learn must return the basis, not {type(basis).__name__}")
    roots = basis.roots
    if not (
        isinstance(roots, tuple | list)
        and roots
        and all(isinstance(r, np.ndarray) and r.ndim == 2 for r in roots)
    ):
        raise Unsuitable(f"the roots of {name} must be a tuple of matrices. from_penalties makes them.")
    if len({root.shape[1] for root in roots}) > 1:
        raise Unsuitable(f"the penalties of {name} differ in size: {[root.shape[1] for root in roots]}")
    for root in roots:
        if not (root.size and np.isfinite(root).all() and np.linalg.matrix_rank(root) == len(root)):
            raise Unsuitable(
                f"each root of {name} needs finite, independent rows. from_penalties makes such roots."
            )
    x = covariates.points[thinning_ranks(len(covariates.points), covariates.points.shape[1], 2000)]
    columns = basis.evaluate(x)
    if not isinstance(columns, np.ndarray) or columns.shape != (len(x), basis.width):
        raise Unsuitable(
            f"{name}.evaluate must return a NumPy array with a row for each point and a column for each "
            f"function, here of shape {(len(x), basis.width)}. It gave {type(columns).__name__} of "
            f"shape {np.shape(columns)}."
        )
    if (bad := ~np.isfinite(columns).all(axis=1)).any():
        raise Unsuitable(f"{name}.evaluate is not finite at {x[bad][0].tolist()}")
    if not np.allclose(basis.evaluate(x[-1:]), columns[-1:], rtol=1e-6, atol=1e-8 * np.abs(columns).max()):
        raise Unsuitable(
            f"what {name}.evaluate gives for a point depends on the other points. Work out knots and "
            "scales in learn, and keep them as fields."
        )
