"""Survival curves from a Cox model."""

from typing import Any

import numpy as np
import pandas as pd

from gamformula.data.distributed import is_distributed
from gamformula.errors import DataError, FormulaError, Unsuitable, warn
from gamformula.families import CoxPH
from gamformula.families.cox import Baseline
from gamformula.formula.rows import Rows
from gamformula.formula.table import Table
from gamformula.formula.values import as_numeric
from gamformula.linalg import Array
from gamformula.memory import check_memory
from gamformula.models.additive import prediction
from gamformula.models.additive.cox_formula import strata_key
from gamformula.models.additive.predicting import Predicting
from gamformula.models.output import critical_value
from gamformula.threads import numerics

_COPIES = 16  # how many arrays with an entry per row and time are held at once


class Survival(Predicting):
    """The part of `Fit` that gives survival curves."""

    @numerics()
    def survival(
        self,
        new: Any,
        times: Any = None,
        level: float = 0.95,
        *,
        exclude: Any = None,
        unconditional: bool = False,
        offset: Any = None,
    ) -> pd.DataFrame:
        """Estimate the chance of surviving beyond some times, from a Cox model.

        Parameters
        ----------
        new : table
            The covariates, and any strata, of each curve. A row with a missing value gets NaN.
        times : number or array, optional
            By default, every time at which there was an event. Durations are read as days.
        level : float, default 0.95
        exclude, unconditional, offset
            As for `predict`.

        Returns
        -------
        DataFrame
            A row for each row of `new` and each time: `row` (its label in `new`), `time`, `survival`,
            `se`, `lower` and `upper`. The pointwise interval is symmetric in the log of the cumulative
            hazard, and allows for the uncertainty of both the coefficients and the baseline hazard.
        """
        if not isinstance(self.family, CoxPH):
            raise FormulaError(f'survival curves need family="cox.ph"; this model is {self.family.name}')
        if is_distributed(new):
            raise DataError("survival curves need rows in memory. Pass new.compute().")
        baseline, design, recipe = self.family.baseline, self._model.design, self._model.recipe
        multiple = critical_value(level, np.inf)
        chosen = times is not None
        times = _read_times(times) if chosen else np.unique(baseline.times)
        excluded = prediction.find_terms(design, () if exclude is None else exclude, "exclude")
        wanted = [label for label in prediction.term_labels(design) if label not in excluded]
        data = self._new_rows(new, wanted, offset, True)
        count = len(data.index)
        check_memory(_COPIES * float(count) * len(times), f"{count:,} curves at {len(times):,} `times`")

        strata = np.zeros(len(data.rows), dtype=np.intp)
        if key := strata_key(recipe):
            own = data if new is None else recipe.apply(new, [key], None, False)
            codes = own.spread(own.rows.codes(key))[data.complete]
            strata = np.where(np.isnan(codes), -1, codes).astype(np.intp)
        if chosen and (beyond := (strata >= 0) & (baseline.ends[strata] < times.max())).any():
            warn(
                f"`times` reaches {times.max():g}, but follow-up ended at "
                f"{baseline.ends[strata[beyond]].min():g}. The curves are only held level beyond that."
            )
        hazard, error = self._cumulative_hazard(baseline, data.rows, strata, times, wanted, unconditional)
        hazard[strata < 0] = np.nan
        quantities = {
            "survival": np.exp(-hazard),
            "se": np.exp(-hazard) * hazard * error,
            "lower": np.exp(-np.exp(np.log(hazard) + multiple * error)),
            "upper": np.exp(-np.exp(np.log(hazard) - multiple * error)),
        }
        places = {"row": data.index.to_flat_index().repeat(len(times)), "time": np.tile(times, count)}
        return pd.DataFrame(
            places | {name: data.spread(values).ravel() for name, values in quantities.items()}
        )

    def _cumulative_hazard(
        self,
        baseline: Baseline,
        rows: Rows,
        strata: Array,
        times: Array,
        wanted: list[str],
        unconditional: bool,
    ) -> tuple[Array, Array]:
        """Return the cumulative hazard and the standard error of its log, by row and time."""
        design = self._model.design
        covariance = design.to_columns.congruent(self._covariance(unconditional)).head
        check_memory(3.0 * len(rows) * len(covariance), f"a prediction matrix of {len(rows):,} rows")
        matrix = design.layout.matrices(rows, set(wanted))[0][0].toarray()
        eta = rows.offset + matrix @ (design.to_columns @ self._model.posterior.coefficients)
        hazard, variance = np.zeros((2, len(rows), len(times)))
        for stratum in np.unique(strata):
            own, steps = strata == stratum, baseline.steps(np.full(len(times), stratum), times)
            centred, means = matrix[own] - baseline.centres[stratum], baseline.means[steps]
            images = centred @ covariance
            hazard[own] = baseline.cumulative(steps, eta[own, None])
            variance[own] = (steps >= 0) * (
                baseline.variance[steps]
                + np.sum(means @ covariance * means, axis=1)
                + np.sum(images * centred, axis=1)[:, None]
                - 2 * images @ means.T
            )
        return hazard, np.sqrt(np.maximum(variance, 0))


def _read_times(times: Any) -> Array:
    try:
        values = as_numeric(Table({"times": pd.Series(times)}).column("times")).values
    except (Unsuitable, ValueError, TypeError):
        raise FormulaError(f"`times` must be a number or a list of numbers, not {times!r}") from None
    if not len(values) or not (usable := np.isfinite(values) & (values >= 0)).all():
        found = f"it has {values[~usable][0]:g}" if len(values) else "it is empty"
        raise FormulaError(f"`times` must be finite and not negative, but {found}")
    return values
