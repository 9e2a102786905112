"""The result of `gam_many`."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from gamformula.errors import DataError, listing
from gamformula.inference.tables import Tests
from gamformula.linalg import Array
from gamformula.models.additive.fit import Fit
from gamformula.models.additive.many.batch import STATISTICS, Job, Kept, Outcome, checksum
from gamformula.models.additive.many.responses import Responses
from gamformula.models.additive.many.spreading import fit_all

_SAME_DEVIANCE = 1e-4  # relative; far more than rounding could change it


class _Mark(NamedTuple):
    """Shows a change in a response by its checksum, and one in the covariates or weights by the deviance."""

    checksum: int | None = None
    deviance: float = np.nan
    null_deviance: float = np.nan

    def matches(self, other: "_Mark") -> bool:
        tolerance = _SAME_DEVIANCE * np.nansum(np.abs([self.deviance, self.null_deviance]))
        is_close = np.isclose(self.deviance, other.deviance, rtol=0, atol=tolerance, equal_nan=True)
        return self.checksum == other.checksum and bool(is_close)


class ManyFits:
    """The fits of one model to many responses, made by `gam_many`.

    ``fits[name]`` gives one response's full `Fit`, by fitting it again. Iterating gives the names.

    Attributes
    ----------
    smooths, parametric, terms : pandas.DataFrame
        The summaries' tables, stacked, and indexed by response and term. ``fdr`` is the p-value adjusted by
        Benjamini and Hochberg's method, over the responses, for each term apart.
    statistics : pandas.DataFrame
        A row for each response, with its `nobs`, `edf`, `scale`, `deviance`, `null_deviance`,
        `deviance_explained`, `r_squared_adj` and `loglik`.
    converged : pandas.Series
        False for a response that did not converge, or could not be fitted.
    failures : dict
        Why each response could not be fitted, for those that could not. They have no rows in the tables of tests.
    warnings : dict
        The messages of each response that has any: its fit's warnings, its gaps or its failure.
    """

    def __init__(
        self, job: Job, responses: Responses, index: pd.Index, outcomes: Sequence[Outcome], bar: bool | None
    ) -> None:
        self._job, self._responses, self._index, self._bar = job, responses, index, bar
        self._names = responses.names.rename("response")
        named = dict(zip(self._names, outcomes, strict=True))
        kept = {name: own for name, own in named.items() if isinstance(own, Kept)}
        self._fitted_outputs = [_outputs(own) for own in outcomes]
        self._marks = [_mark(own) for own in outcomes]

        self.smooths: pd.DataFrame = _stacked(self._names, outcomes, "smooths")
        self.parametric: pd.DataFrame = _stacked(self._names, outcomes, "parametric")
        self.terms: pd.DataFrame = _stacked(self._names, outcomes, "terms")
        rows = [own.statistics if isinstance(own, Kept) else {"nobs": 0} for own in outcomes]
        self.statistics: pd.DataFrame = pd.DataFrame(rows, self._names, STATISTICS)
        flags = [isinstance(own, Kept) and own.converged for own in outcomes]
        self.converged: pd.Series = pd.Series(flags, self._names, dtype=bool, name="converged")
        self.failures: dict[Hashable, str] = {
            name: str(own) for name, own in named.items() if name not in kept
        }
        messages = {name: kept[name].warnings if name in kept else (str(own),) for name, own in named.items()}
        self.warnings: dict[Hashable, tuple[str, ...]] = {name: own for name, own in messages.items() if own}

    @cached_property
    def fitted(self) -> pd.DataFrame:
        """The fitted values, with the data's rows and a column for each response. NaN where a row was not used.

        A family with several outputs has a column for each response and output. Beyond 16 million values they
        are not kept while fitting, so asking for them fits every response again.
        """
        found, self._fitted_outputs = self._fitted_outputs, []
        if not any(found):
            outcomes = fit_all(self._job, self._responses, True, self._bar)
            for name, own in zip(self._names, outcomes, strict=True):
                self._check_unchanged(name, _mark(own))
            found = [_outputs(own) for own in outcomes]
        return _side_by_side(self._names, found, self._index)

    def __getitem__(self, name: Hashable) -> Fit:
        job, response = self._job, self._responses.column(name)
        fit = job.call.fit(job.table(response), self._bar)
        self._check_unchanged(name, _Mark(checksum(job.read(response)), fit.deviance, fit.null_deviance))
        return fit

    def _check_unchanged(self, name: Hashable, now: _Mark) -> None:
        if not self._marks[self._names.get_loc(name)].matches(now):
            raise DataError(f"the response {name!r} or its data has changed since gam_many fitted it")

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: Hashable) -> bool:
        return name in self._names

    def __repr__(self) -> str:
        formula = self._job.call.formula
        text = formula if isinstance(formula, str) else ", ".join(formula)
        lines = [f"{text} ({self._job.call.family.name}), for {len(self):,} responses", *troubles(self)]
        table = self.smooths if len(self.smooths) else self.parametric
        return "\n".join([*lines, "", repr(table)])


def troubles(fits: ManyFits) -> list[str]:
    """Name the responses that need attention, in a line for each kind of trouble."""
    unconverged = [name for name, own in fits.converged.items() if not (own or name in fits.failures)]
    serious = {*fits.failures, *unconverged}
    by_trouble = {
        "could not be fitted": list(fits.failures),
        "did not converge": unconverged,
        "had gaps or warnings": [name for name in fits.warnings if name not in serious],
    }
    return [f"{len(names):,} {trouble}: {listing(names)}" for trouble, names in by_trouble.items() if names]


def _stacked(names: pd.Index, outcomes: Sequence[Outcome], table: str) -> pd.DataFrame:
    """Stack one of the summaries' tables, and add the false discovery rate."""
    places = [at for at, own in enumerate(outcomes) if isinstance(own, Kept)]
    parts: list[Tests] = [getattr(own.tests, table) for own in outcomes if isinstance(own, Kept)]
    responses = names.take(np.repeat(places, [len(part.labels) for part in parts]))
    terms = pd.Index([label for part in parts for label in part.labels], dtype=str, name="term")
    columns = max((part.columns for part in parts), key=len)  # a mixed model's test may add one
    values = np.full((len(terms), len(columns)), np.nan)
    row = 0
    for part in parts:
        values[row : row + len(part.labels), : len(part.columns)] = part.values
        row += len(part.labels)
    stacked = pd.DataFrame(values, pd.MultiIndex.from_arrays([responses, terms]), list(columns))
    return stacked.assign(fdr=_false_discovery_rates(values[:, columns.index("p_value")], terms))


def _false_discovery_rates(p_values: Array, terms: pd.Index) -> Array:
    rates = np.full(len(p_values), np.nan)
    tested = np.flatnonzero(~np.isnan(p_values))
    for places in pd.Index(tested).groupby(terms[tested]).values():
        rates[places] = scipy.stats.false_discovery_control(p_values[places])
    return rates


def _mark(outcome: Outcome) -> _Mark:
    if not isinstance(outcome, Kept):
        return _Mark()
    return _Mark(outcome.checksum, outcome.statistics["deviance"], outcome.statistics["null_deviance"])


def _outputs(outcome: Outcome) -> dict[str, Array]:
    """Return a response's fitted values by output, if it has any."""
    if not isinstance(outcome, Kept) or outcome.fitted is None:
        return {}
    return dict(zip(outcome.outputs, outcome.fitted.T, strict=True))


def _side_by_side(names: pd.Index, found: list[dict[str, Array]], index: pd.Index) -> pd.DataFrame:
    usual = next(own for own in found if own)
    absent = dict.fromkeys(usual, np.full(len(index), np.nan))
    found = [own or absent for own in found]
    values = np.array([column for own in found for column in own.values()]).T
    if len(usual) == 1:
        return pd.DataFrame(values, index, names, copy=False)
    outputs = pd.Index([output for own in found for output in own], name="output")
    columns = pd.MultiIndex.from_arrays([names.repeat([len(own) for own in found]), outputs])
    return pd.DataFrame(values, index, columns, copy=False)
