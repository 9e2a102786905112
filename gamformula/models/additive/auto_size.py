"""``k="auto"``: refit with larger bases until that no longer changes the fit."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from gamformula.design.growth import Growth, sizes_of, with_sizes
from gamformula.design.spec import SmoothSpec
from gamformula.errors import FormulaError
from gamformula.inference.changes import Fitted, squared_changes
from gamformula.models.additive.model import Diagnosis
from gamformula.models.additive.stages import FitOptions, Prepared
from gamformula.models.additive.state import FitState
from gamformula.models.additive.warm_start import warm_start

_CHANGED = 0.05  # a mean squared change, over the variance. So much bias adds 2.5% to a term's error.
_MODEST = 0.2  # coefficients for each row; more can absorb any correlation

Fitter = Callable[[Prepared, FitOptions], tuple[FitState, Diagnosis]]
Sizes = Mapping[Hashable, tuple[int, ...]]


class _Attempt(NamedTuple):
    """A fit, and the sizes of its automatic bases."""

    state: FitState
    diagnosis: Diagnosis
    sizes: Sizes

    @property
    def fitted(self) -> Fitted:
        return Fitted.of(self.state.model.design, self.state.model.posterior)


def refuse_given_sp(prepared: Prepared, options: FitOptions) -> None:
    """Refuse the argument `sp` beside a basis whose size is automatic."""
    if options.sp is not None and any(spec.automatic for spec in prepared.specs.values()):
        raise FormulaError('`sp` holds smoothness fixed for one size of basis, so it cannot go with k="auto"')


def with_automatic_sizes(
    first: tuple[FitState, Diagnosis], fit: Fitter, prepared: Prepared, options: FitOptions
) -> FitState:
    """Go on from a model's `first` fit, and grow any of its bases whose size is automatic."""
    places: dict[Hashable, list[int]] = {}
    for at, spec in prepared.specs.items():
        if spec.automatic:
            places.setdefault(_basis_key(spec), []).append(at)
    return _Grower(fit, prepared, options, places).grow(*first) if places else first[0]


def _basis_key(spec: SmoothSpec) -> Hashable:
    """Return what the smooths that have one basis have in common."""
    return spec.node if spec.id is None else spec.id


class _Grower:
    """Grows all the automatic bases side by side. Each has its `places` among the layout's sources."""

    def __init__(
        self, fit: Fitter, prepared: Prepared, options: FitOptions, places: Mapping[Hashable, list[int]]
    ) -> None:
        self.fit, self.prepared, self.options, self.places = fit, prepared, options, places
        self.specs = {key: prepared.specs[own[0]] for key, own in places.items()}
        sources, rows = prepared.layout.penalised, prepared.totals.rows
        self.growths = {
            key: Growth.of(self.specs[key], [sources[at] for at in own], rows) for key, own in places.items()
        }
        self.before_noise: dict[Hashable, Growth] = {}

    @property
    def _accepted_sizes(self) -> Sizes:
        return {key: growth.sizes for key, growth in self.growths.items()}

    def grow(self, first: FitState, diagnosis: Diagnosis) -> FitState:
        """Return the fit at the smallest sizes that doubling does not improve on."""
        current = _Attempt(first, diagnosis, self._accepted_sizes)
        while proposals := self._proposals(current):
            trial = self._attempt({**self._accepted_sizes, **proposals}, current)
            improved = self._improved(list(proposals), current, trial)
            for key in proposals:
                growth = self.growths[key]
                self.growths[key] = (
                    growth.accepted(trial.sizes[key]) if key in improved else growth.rejected()
                )
            if improved:
                current = trial
        for key, earlier in self.before_noise.items():
            # A curve that only looked like correlation is now fitted. Correlated noise is never fitted enough.
            growth = self.growths[key]
            is_modest = math.prod(growth.sizes) <= _MODEST * self.prepared.totals.rows
            if not (growth.is_confirmed and is_modest) or self._leaves_only_correlation(key, current):
                self.growths[key] = earlier.stopped()
        if current.sizes != self._accepted_sizes:
            current = self._attempt(self._accepted_sizes, current)
        return self._reported(current.state)

    def _proposals(self, current: _Attempt) -> Sizes:
        """Return the next sizes of the bases that are still growing."""
        for key, growth in self.growths.items():
            self.growths[key] = growth.within_cap()
            if self._leaves_only_correlation(key, current):
                self.before_noise.setdefault(key, growth)
        return {key: growth.proposal for key, growth in self.growths.items() if not growth.is_settled}

    def _leaves_only_correlation(self, key: Hashable, current: _Attempt) -> bool:
        """Tell whether all that is left along a smooth's covariate looks like serial correlation."""
        serial = current.diagnosis.serial
        is_along = serial is not None and any(use.key == serial.key for use in self.specs[key].covariates)
        return is_along and not self._misses_a_curve(key, current)

    def _misses_a_curve(self, key: Hashable, attempt: _Attempt) -> bool:
        return not attempt.diagnosis.undersized.isdisjoint(self.places[key])

    def _attempt(self, sizes: Sizes, before: _Attempt) -> _Attempt:
        """Fit with other sizes, starting from an earlier fit."""

        def resized(spec: SmoothSpec) -> SmoothSpec:
            return with_sizes(spec, sizes[_basis_key(spec)]) if spec.automatic else spec

        prepared = self.prepared.relearned(resized)
        changed = [at for own in self.places.values() for at in own]
        start = partial(warm_start, before.state, prepared.sample, changed)
        learned = {key: sizes_of(prepared.layout.penalised[own[0]]) for key, own in self.places.items()}
        return _Attempt(*self.fit(prepared, replace(self.options, start=start)), learned)

    def _improved(self, keys: list[Hashable], before: _Attempt, after: _Attempt) -> list[Hashable]:
        """Return the bases whose growth is to be kept.

        A ripple that neither size can hold leaves the fit unchanged, but shows in the residuals.
        """
        old, new = before.state.model, after.state.model
        if not new.posterior.scale > 0 or (old.statistics.converged and not new.statistics.converged):
            return []
        places = [at for key in keys for at in self.places[key]]
        changes = squared_changes(before.fitted, after.fitted, places, self.prepared.data)
        changed = {at for at, change in zip(places, changes, strict=True) if change > _CHANGED}
        improved = []
        for key in keys:
            growth = self.growths[key]
            has_grown = after.sizes[key] != growth.sizes  # the distinct values may not allow it
            is_hidden = growth.moves_all and self._misses_a_curve(key, after)
            if has_grown and (changed.intersection(self.places[key]) or is_hidden):
                improved.append(key)
        return improved

    def _reported(self, state: FitState) -> FitState:
        """Add the sizes to the summary, and warn of any basis that the cap stopped."""
        remarks, warnings = [], []
        for key, growth in self.growths.items():
            sources = [self.prepared.layout.penalised[at] for at in self.places[key]]
            sizes, label = (
                growth.sizes,
                ", ".join(own.by.label if own.by else own.labels[0] for own in sources),
            )
            size = str(sizes[0]) if len(sizes) == 1 else f"c({', '.join(map(str, sizes))})"
            remarks.append(f"{label}: k = {size}, chosen automatically")
            if not growth.is_confirmed:
                warnings.append(
                    f'{label} was still changing at k = {size}, the most that k="auto" allows it here. Give a larger k '
                    "by hand. If the curve has a jump or a spike, model that apart; if nearby rows have "
                    "correlated errors, give `correlation`."
                )
        model = state.model
        model = replace(model, remarks=(*model.remarks, *remarks), warnings=(*model.warnings, *warnings))
        return replace(state, model=model)
