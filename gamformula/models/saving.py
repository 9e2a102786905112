"""Load a saved result of any kind."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from gamformula.formula.frame import check_env
from gamformula.models.additive import record as additive
from gamformula.models.additive.fit import Fit
from gamformula.models.elastic_net import record as elastic_net
from gamformula.models.elastic_net.result import NetFit
from gamformula.models.loess import record as loess
from gamformula.models.loess.result import LoessFit
from gamformula.models.smoothing_spline import record as smoothing_spline
from gamformula.models.smoothing_spline.result import SplineFit
from gamformula.storage import archive
from gamformula.storage.records import Schema

BUILDERS: dict[Schema, Callable[[Any], Any]] = {
    additive.SCHEMA: lambda parts: Fit(*parts),
    loess.SCHEMA: lambda model: LoessFit(model, training=None),
    smoothing_spline.SCHEMA: lambda model: SplineFit(model, training=None),
    elastic_net.SCHEMA: lambda model: NetFit(model, training=None),
}


def load(path: str | os.PathLike[str], env: Mapping[str, Any] | None = None) -> Any:
    """Read a model that ``fit.save`` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path
    env : dict, optional
        Any functions of your own that the formula calls, and any family or basis classes of your own.

    Returns
    -------
    result
        Of the type that was saved. It lacks the training rows, and so `fitted` and `residuals`.

    Raises
    ------
    ValueError
        If the file is damaged, foreign, or written by a newer gamformula; if it would unpack to far more than
        its size; or if the model no longer gives the check values that were saved with it.
    """
    env = check_env(env)
    classes = {entry.__name__: entry for entry in env.values() if isinstance(entry, type)}
    return archive.read(path, BUILDERS, classes | env)
