"""The set-up of a GAM without its fit: the model matrix and the penalties."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from gamformula.data.base import Chunk
from gamformula.data.distributed import is_distributed
from gamformula.design.boundary import inside_only
from gamformula.design.public_penalties import (
    PublicPenalty,
    predictor_places,
    public_constraints,
    public_penalties,
    term_places,
)
from gamformula.design.sp_arguments import apply_sp_argument
from gamformula.design.terms import Design
from gamformula.errors import DataError, FormulaError, listing, warn
from gamformula.families import Family, Gaussian, resolve_family
from gamformula.formula.frame import check_env
from gamformula.formula.parse import parse_formula
from gamformula.formula.recipe import Recipe
from gamformula.formula.values import as_numeric
from gamformula.inference.predict import prediction_matrix, prediction_notes
from gamformula.linalg import Array
from gamformula.memory import check_memory
from gamformula.models.additive.engine import set_up
from gamformula.models.additive.prepare import prepare
from gamformula.models.additive.stages import FitOptions, Prepared
from gamformula.models.output import as_pandas
from gamformula.threads import numerics


class ModelMatrices:
    """What `model_matrices` returns. Everything is labelled by the names of ``fit.coef`` and ``fit.sp``.

    Attributes
    ----------
    penalties : dict of DataFrame
        For each smoothing parameter, the matrix that it multiplies, on the coefficients that it acts on.
    ranks : Series
        The rank of each of those.
    sp : Series
        The smoothing parameters that the formula or `paraPen` gives, and NaN for the others.
    terms : dict of list of str
        The columns of each term.
    predictors : list of list of str
        The columns of each linear predictor.
    constraints : DataFrame
        Rows C, for which ``C @ coef == 0`` settles whatever neither the data nor the penalties can identify.
        Most models have none, as each smooth's own constraint is part of its columns.
    """

    def __init__(
        self, prepared: Prepared, design: Design, penalties: dict[str, PublicPenalty], has_response: bool
    ) -> None:
        self._prepared, self._design, self._has_response = prepared, design, has_response
        self._names = names = pd.Index(design.names)
        self._penalties = penalties
        self.penalties = {
            name: pd.DataFrame(matrix, names[places], names[places], copy=True)
            for name, (places, matrix, _) in self._penalties.items()
        }
        self.ranks = pd.Series(
            {name: own.rank for name, own in self._penalties.items()}, dtype=int, name="rank"
        )
        self.sp = pd.Series(design.sp, dtype=float, name="sp")
        self.terms = {label: list(names[places]) for label, places in term_places(design).items()}
        self.predictors = [list(names[places]) for places in predictor_places(design)]
        self.constraints = pd.DataFrame(public_constraints(design), columns=names)

    def __repr__(self) -> str:
        formulas = ", ".join(formula.text for formula in self._prepared.formulas)
        sizes = f"rows: {self._prepared.totals.rows:,}, columns: {len(self._names):,}"
        return f"<ModelMatrices of {formulas}; {sizes}, penalties: {len(self.penalties):,}>"

    @cached_property
    def X(self) -> pd.DataFrame:
        """The model matrix, with a row for each that a fit would use, on the data's index."""
        with numerics():
            matrix = prediction_matrix(self._design, self._whole("X").rows, self._design.layout.labels)
        return pd.DataFrame(matrix, self._prepared.index, self._names, copy=False)

    @cached_property
    def y(self) -> pd.Series | pd.DataFrame | None:
        """The response, or None if the formula has none. Binomial counts are proportions, and classes are numbered.

        Any other response of several columns is a DataFrame of those.
        """
        if not self._has_response:
            return None
        response, prepared = self._whole("y").response, self._prepared
        if prepared.recipe.response_width > 1 and not prepared.family.counts_trials:
            values = as_numeric(prepared.outcome).values
            labels = [node.label for node in prepared.formulas[0].response.children]
            return pd.DataFrame(
                values, prepared.index, labels if len(labels) == values.shape[1] else None, copy=True
            )
        return pd.Series(response.y, prepared.index, name=prepared.formulas[0].response.label, copy=True)

    @cached_property
    def weights(self) -> pd.Series:
        """The prior weights, times any binomial numbers of trials."""
        return pd.Series(
            self._whole("weights").response.weights, self._prepared.index, name="weights", copy=True
        )

    @cached_property
    def offset(self) -> pd.Series | pd.DataFrame:
        """The sum of the offsets, with a column for each linear predictor if there are several."""
        values, index = self._design.layout.offset(self._whole("offset").rows), self._prepared.index
        if values.shape[1] > 1:
            return pd.DataFrame(values, index, self._prepared.family.predictor_names)
        return pd.Series(values[:, 0], index, name="offset", copy=True)

    def matrix(self, new: Any) -> Any:
        """Return the model matrix for new rows, as mgcv's ``PredictMat`` does.

        Parameters
        ----------
        new : table
            It needs only the covariates.

        Returns
        -------
        DataFrame
            With the columns of `X`, and NaN in any row that lacks a value. It is lazy if `new` is on Dask.
        """
        recipe = self._prepared.recipe
        work = partial(_matrix, self._design, recipe)
        if not is_distributed(new):
            return work(new)
        new = new[[name for name in new.columns if str(name) in recipe.units]]
        return new.map_partitions(work, meta=work(new._meta))

    def total_penalty(self, sp: Any = None) -> pd.DataFrame:
        """Return the sum of the penalties times their smoothing parameters, on all the coefficients.

        Parameters
        ----------
        sp : sequence or dict, optional
            As for `gam`, with a value for each one that the model does not give. ``fit.sp`` serves.

        Returns
        -------
        DataFrame
            It includes ``C.T @ C`` for any `constraints`, which enforces them and changes no fitted value.
        """
        values = apply_sp_argument(self._design.sp, sp)
        if lacking := [name for name, value in values.items() if np.isnan(value)]:
            raise FormulaError(f"`sp` needs a value of zero or more for {listing(lacking, 10)}")
        constraints = public_constraints(self._design)
        total: Array = constraints.T @ constraints
        for name, (places, matrix, _) in self._penalties.items():
            total[np.ix_(places, places)] += values[name] * matrix
        return pd.DataFrame(total, self._names, self._names, copy=False)

    def _whole(self, name: str) -> Chunk:
        if self._prepared.data.whole is None:
            raise DataError(
                f"`{name}` needs the rows in memory, and these are on Dask. For a lazy model matrix, call "
                "matrix(data)."
            )
        return self._prepared.data.whole


def model_matrices(
    formula: str | Sequence[str],
    data: Any,
    family: str | Family = "gaussian",
    *,
    link: str | None = None,
    weights: Any = None,
    offset: Any = None,
    knots: Any = None,
    boundary: Any = None,
    neighbours: Any = None,
    select: bool = False,
    paraPen: Mapping[str, Any] | None = None,
    absorb_cons: bool = True,
    env: Mapping[str, Any] | None = None,
) -> ModelMatrices:
    """Set up a GAM's model matrix and penalties without fitting it, as mgcv's ``gam(fit=FALSE)`` does.

    Parameters
    ----------
    formula : str or list of str
        As for `gam`. It may lack a response: ``"~ s(x) - 1"`` gives one smooth, as ``smoothCon`` does.
    data, family, link, weights, offset, knots, boundary, neighbours, select, paraPen
        As for `gam`.
    absorb_cons : bool, default True
        Whether each smooth's constraint is part of its columns, as in a fit. If not, it keeps its whole basis,
        as it does by default in ``smoothCon``.
    env : dict, optional
        As for `gam`.

    Returns
    -------
    ModelMatrices

    Examples
    --------
    >>> import gamformula as gf
    >>> model = gf.model_matrices("y ~ s(age, k=5)", gf.datasets.example())
    >>> model.penalties["s(age)"].shape, int(model.ranks["s(age)"])
    ((4, 4), 3)
    """
    for name, value in (("select", select), ("absorb_cons", absorb_cons)):
        if not isinstance(value, bool | np.bool_ | int):
            raise FormulaError(f"{name} must be True or False, not {value!r}")
    chosen = resolve_family(family, link, check_env(env))
    is_list = isinstance(formula, list | tuple) and len(formula) > 0
    first: Any = formula[0] if is_list else formula
    # Any other family is set up for its response.
    has_response = parse_formula(first)[0] is not None or not isinstance(chosen, Gaussian)
    with numerics():
        prepared = prepare(
            formula,
            data,
            chosen,
            smooths=True,
            has_response=has_response,
            knots=knots,
            env=env,
            weights=weights,
            offset=offset,
            boundary=boundary,
            neighbours=neighbours,
            para_pen=paraPen,
        )
        width = prepared.layout.size
        check_memory(4.0 * width**2, f"the penalties of {width:,} coefficients, stored in full")
        if not absorb_cons:
            specs = {at: replace(spec, unconstrained=True) for at, spec in prepared.specs.items()}
            prepared = replace(prepared, specs=specs)
        _check_specs(prepared)
        options = FitOptions("gam", scale=chosen.scale, select=bool(select))
        design, notes = set_up(prepared, options)
        _check_own_penalties(prepared, design)
        result = ModelMatrices(prepared, design, _penalties(prepared, options, design), has_response)
    # Whole bases overlap by design, as the `constraints` then say.
    for note in dict.fromkeys(prepared.notes + (notes if absorb_cons else [])):
        warn(note)
    return result


def _penalties(prepared: Prepared, options: FitOptions, design: Design) -> dict[str, PublicPenalty]:
    """Return every penalty. A design drops a smooth's if its `sp` is zero, so then set up again with that free."""
    freed = {
        at: replace(spec, sp=tuple(value or -1.0 for value in spec.sp))
        for at, spec in prepared.specs.items()
        if spec.sp is not None and 0 in spec.sp
    }
    if freed:
        design, _ = set_up(replace(prepared, specs=prepared.specs | freed), options)
    return public_penalties(design)


def _check_specs(prepared: Prepared) -> None:
    """Refuse the terms that a model matrix and fixed penalties do not describe."""
    for spec in prepared.specs.values():
        if spec.shape:
            raise spec.node.error(
                'a shape is a set of inequalities, which no penalty expresses. For its basis alone, write bs="ps".'
            )
        if spec.held:
            raise spec.node.error(
                "this term's penalty depends on the weights of the fit, so there is none without one. "
                f"Write s({spec.covariates[0].node.label})."
            )
        if spec.automatic:
            raise spec.node.error(
                'k="auto" is chosen by fitting. Give a number, such as the one in a fit\'s summary.'
            )


def _check_own_penalties(prepared: Prepared, design: Design) -> None:
    for term in design.smooths:
        own, spec = design.own_penalty(term.label), prepared.specs[term.source]
        if own and not own.penalty.logarithmic.all():
            raise spec.node.error(
                "the penalty of correlated effects is no weighted sum of fixed matrices. For independent "
                "effects, write || in place of |."
            )
        if own and spec.unconstrained and term.centring != "none":
            raise spec.node.error("a field with so many regions needs absorb_cons=True")


@numerics()
def _matrix(design: Design, recipe: Recipe, new: Any) -> pd.DataFrame:
    layout = design.layout
    data = recipe.apply(new, layout.needs(layout.labels), offsets=False)
    data = inside_only(data, layout.sources, layout.labels)
    for note in data.notes + prediction_notes(design, data.rows, layout.labels):
        warn(note)
    return as_pandas(data, {"fit": prediction_matrix(design, data.rows, layout.labels)}, design.names)
