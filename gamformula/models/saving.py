"""Save and load results. The names in these tables are part of the file format: add, but never rename."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gamformula.bases import BASES
from gamformula.bases.anova_product import AnovaProduct
from gamformula.bases.tensor import TensorProduct
from gamformula.design.functional import FunctionalColumns
from gamformula.design.grouped import GroupedColumns
from gamformula.design.layout import Layout
from gamformula.design.parametric import ParametricColumns
from gamformula.design.smooth import By, RandomColumns, SmoothColumns
from gamformula.design.terms import Design, Term
from gamformula.families import FAMILIES
from gamformula.families.links import LINKS, Power
from gamformula.fit.smoothing_penalty import SmoothingPenalty
from gamformula.formula.coding import CodedTerm, Part
from gamformula.formula.frame import check_env
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import Use
from gamformula.inference.averaging import Margins, inferred_margins
from gamformula.inference.mean_rows import coded_means, mean_row
from gamformula.inference.posterior import Posterior
from gamformula.inference.statistics import Statistics
from gamformula.linalg import Array
from gamformula.matrix import Bordered, Full, LowRank
from gamformula.models.additive.derived import Stored
from gamformula.models.additive.fit import Fit
from gamformula.models.additive.model import Model
from gamformula.models.elastic_net.engine import NetModel
from gamformula.models.elastic_net.numerics.validation import Validation
from gamformula.models.elastic_net.result import NetFit
from gamformula.models.loess.numerics.direct import Window
from gamformula.models.loess.numerics.grid import VertexGrid
from gamformula.models.loess.numerics.regression import LoessControl, Smooth
from gamformula.models.loess.numerics.sources import Sites, Sources
from gamformula.models.loess.numerics.surface import Surface
from gamformula.models.loess.result import LoessFit, LoessModel
from gamformula.models.smoothing_spline.numerics.smoother import Spline
from gamformula.models.smoothing_spline.result import SplineFit, SplineModel
from gamformula.storage import archive
from gamformula.threads import numerics

RESULTS: dict[str, type] = {
    "fit": Fit,
    "loess": LoessFit,
    "smoothing spline": SplineFit,
    "elastic net": NetFit,
}
TYPES: dict[str, type] = {
    **{f"basis {code}": basis for code, basis in BASES.items()},
    **{f"family {name}": family for name, family in FAMILIES.items()},
    **{f"link {'power' if isinstance(link, Power) else name}": type(link) for name, link in LINKS.items()},
    "tensor product": TensorProduct,
    "anova product": AnovaProduct,
    "use": Use,
    "recipe": Recipe,
    "part": Part,
    "coded term": CodedTerm,
    "parametric columns": ParametricColumns,
    "by": By,
    "smooth columns": SmoothColumns,
    "random columns": RandomColumns,
    "grouped columns": GroupedColumns,
    "functional columns": FunctionalColumns,
    "layout": Layout,
    "term": Term,
    "design": Design,
    "penalty": SmoothingPenalty,
    "low rank": LowRank,
    "bordered": Bordered,
    "full": Full,
    "posterior": Posterior,
    "statistics": Statistics,
    "model": Model,
    "loess model": LoessModel,
    "loess settings": LoessControl,
    "loess smooth": Smooth,
    "loess surface": Surface,
    "loess window": Window,
    "loess sites": Sites,
    "loess sources": Sources,
    "loess grid": VertexGrid,
    "spline model": SplineModel,
    "spline": Spline,
    "net model": NetModel,
    "net validation": Validation,
}


def save(path: str | os.PathLike[str], result: type, parts: dict[str, Any]) -> None:
    """Write the parts of a kind of result."""
    kind = next(kind for kind, known in RESULTS.items() if issubclass(result, known))
    content = {"model": parts["model"]}
    if "derived" in parts:
        stored = parts["derived"]
        content |= {
            "corrected": stored.corrected_covariance,
            "gram": stored.gram,
            "component_errors": stored.component_errors,
            "ranges": stored.ranges,
            "margins": stored.margins,
        }
    archive.write(path, kind, content, TYPES)


def _restore(kind: str, content: dict[str, Any]) -> Any:
    model = content["model"]
    if kind != "fit":
        return RESULTS[kind](model, None)
    # Older files record separation only in their warnings, and may lack the margins.
    if any(note.startswith("separation") or " runs to " in note for note in model.warnings):
        model = replace(model, separated=True)
    gram = content["gram"]
    margins = content["margins"] if "margins" in content else _infer_margins(model.design.layout, gram)
    return Fit(
        model, Stored(content["corrected"], content["component_errors"], gram, content["ranges"], margins)
    )


@numerics()
def _infer_margins(layout: Layout, gram: Bordered) -> Margins:
    means: dict[str, Array] = {}
    for predictor in set(layout.predictors):
        row = mean_row(layout, predictor, gram)
        if row.any():
            means |= coded_means(layout, predictor, row)
    return inferred_margins(layout, means)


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
        If the file is damaged, foreign, or written by a newer gamformula, or would unpack to far more than
        its size.
    """
    env = check_env(env)
    classes = {entry.__name__: entry for entry in env.values() if isinstance(entry, type)}
    return archive.read(path, TYPES, classes | env, _restore)
