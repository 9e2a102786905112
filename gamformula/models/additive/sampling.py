"""`sample` for gam, lm and glm."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from gamformula.data.distributed import is_distributed
from gamformula.errors import DataError, FormulaError, choose, warn
from gamformula.formula.rows import NewRows
from gamformula.inference.new_groups import GroupEffect, new_group_effects
from gamformula.inference.sampling import coefficient_draws, predictor_draws, response_draws
from gamformula.inference.shuffle import generators
from gamformula.linalg import Array
from gamformula.memory import check_memory
from gamformula.models.additive.predicting import Predicting
from gamformula.threads import numerics


class Sampling(Predicting):
    """The part of `Fit` that simulates."""

    @numerics()
    def sample(
        self,
        new: Any = None,
        type: str = "mean",
        draws: int = 1000,
        *,
        seed: int = 0,
        exclude: str | Iterable[str] | None = None,
        unconditional: bool = False,
        offset: Any = None,
        weights: Any = None,
    ) -> pd.DataFrame:
        """Draw from the normal approximation to the posterior.

        Parameters
        ----------
        new : table, optional
            By default, the rows of the fit.
        type : {"mean", "link", "prediction", "coef"}
            What `predict` gives by default, the linear predictor, a new response, or the coefficients.
            For one seed, all four come from the same draws of the coefficients.
        draws : int, default 1000
        seed : int, default 0
        exclude, unconditional, offset, weights
            As for `predict`, except that each unseen level of a random effect gets a draw of its own,
            which its rows share. A new response also includes such a draw of any excluded random effect.

        Returns
        -------
        DataFrame
            A column per draw, and a row per row of `new` or per coefficient. For a family with several
            predictors or outputs, the columns are grouped under their names.
        """
        kind = choose("sample type", type, ("mean", "link", "prediction", "coef"))
        if not isinstance(draws, int | np.integer) or draws < 1:
            raise FormulaError(f"draws must be a whole number of one or more, not {draws!r}")
        if is_distributed(new):
            raise DataError(
                "sample needs its rows in memory. Pass part of the Dask DataFrame, after .compute()."
            )
        if not self.scale >= 0:
            raise DataError(
                "the model has a coefficient for every row, so there is no posterior to draw from"
            )
        design, family = self._model.design, self.family
        coefficient_rng, response_rng, group_rng = generators(seed, 3)
        batches = coefficient_draws(
            self._model.posterior.coefficients, self._covariance(unconditional), draws, coefficient_rng
        )
        header = pd.RangeIndex(draws, name="draw")
        if kind == "coef":
            if not (new is None and exclude is None):
                raise FormulaError(
                    'type="coef" draws all the coefficients, so it takes no `new` or `exclude`'
                )
            check_memory(
                2.0 * draws * len(design.names), f"{draws:,} draws of {len(design.names):,} coefficients"
            )
            values = np.hstack([(design.to_public @ batch)[design.shown] for _, batch in batches])
            values[design.aliased] = np.nan
            return pd.DataFrame(values, design.names, header, copy=False)

        wanted = self._wanted(exclude)
        data = self._new_rows(new, wanted, offset, True, slopes=kind == "prediction")
        labels = {"link": family.predictor_names, "mean": list(family.outputs), "prediction": ["y"]}[kind]
        width = family.predictors + 3 * len(labels)
        check_memory(float(width) * draws * len(data.index), f"{draws:,} draws for {len(data.index):,} rows")
        values = predictor_draws(design, data.rows, wanted, batches, draws)
        for effect in self._group_effects(new, data, wanted, with_excluded=kind == "prediction"):
            effect.add_draws(values, group_rng)
        if kind == "mean":
            values = np.array([family.responses(eta) for eta in values])
        elif kind == "prediction":
            if self._model.rho and len(data.rows) > 1:
                warn(
                    "new responses are drawn without the model's AR(1) correlation. Each row's draws are "
                    "right, but not those of a total or difference over rows."
                )
            values = self._new_responses(values, self._new_weights(new, data, weights), response_rng)
        columns = pd.MultiIndex.from_product([labels, header]) if len(labels) > 1 else header
        values = data.spread(values.transpose(1, 2, 0).reshape(len(data.rows), len(columns)))
        values = family.labelled(values) if kind == "prediction" else values
        return pd.DataFrame(values, data.index, columns, copy=False)

    def _group_effects(
        self, new: Any, data: NewRows, wanted: list[str], with_excluded: bool
    ) -> list[GroupEffect]:
        model = self._model

        @cache
        def levels(key: str) -> Array:
            return data.rows.codes(key) if new is None else model.recipe.groups(new, key)[data.complete]

        return new_group_effects(
            model.design, model.recipe, model.posterior, data.rows, wanted, levels, with_excluded
        )

    def _new_responses(self, etas: Array, weights: Array, rng: np.random.Generator) -> Array:
        """Simulate a response from each draw of the linear predictors."""
        values = np.empty((*etas.shape[:2], 1))
        for own, eta in zip(values, etas, strict=True):
            own[:, 0] = response_draws(self.family, eta, weights, self.scale, rng)
        if count := int(np.isnan(values).sum()):
            warn(
                f"{count:,} of the simulated responses are NaN, because the {self.family.link.name} link gave no "
                f"mean that the {self.family.name} family allows. The log or logit link always would."
            )
        return values
