"""A call of gam, lm or glm, once its arguments are checked. It can be fitted to any table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gamformula.data.opening import open_source
from gamformula.errors import FormulaError, choose, warn
from gamformula.families import ExponentialFamily, Family, as_exponential, resolve_family
from gamformula.formula.correlation import CorrelationSpec, read_correlation
from gamformula.formula.frame import check_env
from gamformula.models.additive.auto_size import refuse_given_sp, with_automatic_sizes
from gamformula.models.additive.autocorrelation import check_rho, with_autocorrelation
from gamformula.models.additive.conclude import conclude
from gamformula.models.additive.correlation import with_correlation
from gamformula.models.additive.count_weights import fractional_weight_notes, whole_weight_notes
from gamformula.models.additive.dependence import check_correlated
from gamformula.models.additive.fit import Fit
from gamformula.models.additive.foresight import finish_with_rows
from gamformula.models.additive.given_sp import random_curve_notes
from gamformula.models.additive.hooks import hooks_for
from gamformula.models.additive.model import Diagnosis
from gamformula.models.additive.neighbourhoods import check_ncv, with_neighbourhoods
from gamformula.models.additive.prepare import prepare
from gamformula.models.additive.stages import FitOptions, Optimum, Prepared
from gamformula.models.additive.state import FitState
from gamformula.models.additive.vcov import RobustRequest, check_error_groups, with_robust
from gamformula.progress import shown as progress_bar
from gamformula.threads import numerics

_METHODS = {"REML": "REML", "fREML": "REML", "ML": "ML", "GCV": "GCV", "GCV.Cp": "GCV", "NCV": "NCV"}


class Searched(NamedTuple):
    """An optimum, with the model and the options as they were set up for its search."""

    prepared: Prepared
    optimum: Optimum
    options: FitOptions


@dataclass(frozen=True)
class ModelCall:
    """What was asked for.

    Attributes
    ----------
    arguments : dict
        Those that `prepare` takes, such as `weights` and `knots`.
    scale_given : bool
        Whether the user fixed the scale or asked for it to be estimated.
    """

    formula: str | Sequence[str]
    family: Family
    options: FitOptions
    arguments: Mapping[str, Any]
    robust: RobustRequest | None = None
    correlation: CorrelationSpec | None = None
    rho: float | str | None = None
    ar_start: Any = None
    nei: Any = None
    scale_given: bool = False

    def fit(self, data: Any, progress: bool | None = None) -> Fit:
        """Fit the model to a table, and issue its warnings."""
        with numerics(), progress_bar(progress):
            prepared = self.prepare(data)
            state = self.finish(prepared, data, self.search(prepared, data))
        fit = Fit(state.model, state.derived, state.training, state.resumable)
        for message in fit.warnings:
            warn(message)
        return fit

    def prepare(self, data: Any) -> Prepared:
        """Evaluate the formulas on a table, and learn their bases."""
        arguments: dict[str, Any] = {
            **self.arguments,
            "needed": self.correlation.nodes if self.correlation else [],
        }
        if self.robust:
            self.robust.check(self.family, open_source(data))
            arguments |= {"clusters": self.robust.clusters, "sampling_weights": self.robust.sampling_weights}
        return prepare(self.formula, data, self.family, smooths=self.options.kind == "gam", **arguments)

    def search(self, prepared: Prepared, data: Any) -> Searched:
        """Find the optimum. `data` gives whatever places the rows among correlated errors or neighbourhoods."""
        refuse_given_sp(prepared, self.options)
        return self._search(data, prepared, self.options)

    def finish(self, prepared: Prepared, data: Any, searched: Searched) -> FitState:
        """Make the model from what `search` found, and grow any bases whose size is automatic."""

        def refit(resized: Prepared, options: FitOptions) -> tuple[FitState, Diagnosis]:
            return conclude(*self._search(data, resized, options))

        state = with_automatic_sizes(conclude(*searched), refit, prepared, self.options)
        finish_with_rows(state)
        return state

    @property
    def _takes_weights_as_counts(self) -> bool:
        """A robust covariance, or an estimated scale, does not depend on the weights' being counts."""
        as_counts = self.family.counts_trials and self.options.scale and not (self.robust or self.scale_given)
        return bool(as_counts) and self.arguments["weights"] is not None

    def _search(self, data: Any, prepared: Prepared, options: FitOptions) -> Searched:
        doubts = fractional_weight_notes(prepared) if self._takes_weights_as_counts else []
        prepared, options = self._with_dependence(prepared, options, data)
        prepared, optimum = _optimise(prepared, options)
        if self._takes_weights_as_counts and options.errors.independent:
            doubts = doubts or whole_weight_notes(prepared, optimum)
        return Searched(prepared, replace(optimum, notes=optimum.notes + doubts), options)

    def _with_dependence(
        self, prepared: Prepared, options: FitOptions, data: Any
    ) -> tuple[Prepared, FitOptions]:
        """Set the model up for any clusters, correlated errors or neighbourhoods."""
        if self.robust:
            prepared, options = with_robust(prepared, options, self.robust)
        if self.correlation:
            table, env = prepared.recipe.table(data), self.arguments["env"]
            prepared, options = with_correlation(prepared, options, table, self.correlation, env)
        if self.rho:
            table = prepared.recipe.table(data)
            prepared, options = with_autocorrelation(prepared, options, table, self.rho, self.ar_start)
        check_error_groups(prepared, options)
        if options.method == "NCV":
            prepared, options = with_neighbourhoods(prepared, options, prepared.recipe.table(data), self.nei)
        return prepared, options


def read_gam_call(
    formula: str | Sequence[str],
    data: Any,
    family: str | Family,
    *,
    link: str | None,
    method: str,
    sampling_weights: Any,
    vcov: str | None,
    select: bool,
    gamma: float,
    sp: Any,
    min_sp: Any,
    paraPen: Mapping[str, Any] | None,
    scale: float,
    correlation: str | None,
    rho: float | str | None,
    ar_start: Any,
    nei: Any,
    env: Mapping[str, Any] | None,
    **for_prepare: Any,
) -> ModelCall:
    """Check the arguments of `gam`, less `progress`. Of the `data`, only its kind matters yet."""
    chosen = resolve_family(family, link, check_env(env))
    scale, gamma = _finite(0 if scale is None else scale, "scale"), _finite(gamma, "gamma")
    if gamma <= 0:
        raise FormulaError(f"gamma must be positive, not {gamma:g}")
    if not isinstance(select, bool | np.bool_ | int):
        raise FormulaError(f"select must be True or False, not {select!r}")
    method = _METHODS[choose("method", method, _METHODS)]
    if method in ("GCV", "NCV") or scale:
        chosen = as_exponential(chosen)
    known_scale = _known_scale(scale, chosen)
    source = open_source(data)
    robust = RobustRequest.read(vcov, sampling_weights)
    if sampling_weights is not None and (correlation is not None or rho):
        raise FormulaError(
            '`sampling_weights` cannot be combined with `correlation` or `rho`. Use vcov="~group" in their place.'
        )
    structure = None
    if correlation is not None:
        if rho is not None or ar_start is not None:
            raise FormulaError(
                "give the errors' correlation by `correlation`, or by `rho` and `ar_start`, not both"
            )
        structure = read_correlation(correlation, check_env(env))
        check_correlated("correlation", not structure.fixed, chosen, method, source)
    check_rho(rho, ar_start, chosen, method, source)
    if method in ("GCV", "NCV") and not isinstance(chosen, ExponentialFamily):
        raise FormulaError(f'the {chosen.name} family is fitted by method="REML" or "ML"')
    check_ncv(nei, method, source)
    options = FitOptions("gam", method, known_scale, gamma, bool(select), sp, min_sp=min_sp)
    arguments = for_prepare | {"env": env, "para_pen": paraPen}
    return ModelCall(
        formula,
        chosen,
        options,
        arguments,
        robust,
        correlation=structure,
        rho=rho,
        ar_start=ar_start,
        nei=nei,
        scale_given=scale != 0,
    )


def _optimise(prepared: Prepared, options: FitOptions) -> tuple[Prepared, Optimum]:
    """Run the engine, with whatever the family needs around it. Also return the model as it was fitted."""
    hooks = hooks_for(prepared.family)
    prepared, optimum = hooks.optimise(prepared, options)
    if hooks.in_mgcv:
        optimum = replace(optimum, notes=optimum.notes + random_curve_notes(prepared, options, optimum))
    return prepared, hooks.finish(prepared, optimum)


def _known_scale(scale: float, family: Family) -> float | None:
    """Read gam's `scale`. Return None if the scale is to be estimated."""
    if scale == 0:
        return family.scale
    if not isinstance(family, ExponentialFamily):
        raise FormulaError(f"the {family.name} family has no `scale`; it estimates its own spread")
    return scale if scale > 0 else None


def _finite(value: Any, name: str) -> float:
    if not isinstance(value, int | float | np.number) or not np.isfinite(value):
        raise FormulaError(f"{name} must be a number, not {value!r}")
    return float(value)
