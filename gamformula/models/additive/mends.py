"""Put what a fit found in its residuals into words, with the call that mends it."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gamformula.bases import Covariates
from gamformula.bases.soap import BoundaryFilm
from gamformula.design.spec import SmoothSpec
from gamformula.errors import UnsuitableData, listing
from gamformula.families import ExponentialFamily
from gamformula.fit.correlations import Groups
from gamformula.formula.spacing import whole_steps
from gamformula.formula.values import Numeric
from gamformula.inference.misfit.curves import MissedCurve, functions_for
from gamformula.inference.misfit.sample import Ordering, values_of
from gamformula.inference.misfit.serial import MOST_TIES, Series, is_evenly_spaced
from gamformula.models.additive.model import Model
from gamformula.models.additive.stages import FitOptions, Prepared
from gamformula.models.additive.suspects import covariate_name, ordering_name

_QUASI = {"poisson": "quasipoisson", "binomial": "quasibinomial", "nb": "quasipoisson"}
_FUNCTIONS_PER_HALF_CYCLE = 1.5
# For a basis that spreads its detail over the whole range, the one that puts it where the rows are.
_AT_QUANTILES = {"tp": "cr", "ts": "cs", "ds": "cr", "gp": "cr", "ps": "cr", "bs": "cr"}
_SKEWED = 0.25  # the share of its range in which the middle half of a skewed covariate lies
# How far the partial correlation at lag two may be from AR(1)'s zero, beyond its noise. Fitting lowers it.
_PARTIAL_ABOVE, _PARTIAL_BELOW = 0.025, 0.2
_END_EFFECT = 3  # the squares of a series' first and last residuals, which pair with no others
_LASTING = 1.35  # times AR(1)'s inflation
_FEWEST_CLUSTERS = 20
_MOST_DENSE_ROWS = 1500  # in one group of corExp, whose cost is cubic


@dataclass(frozen=True)
class Mends:
    """Writes the messages of one fit."""

    prepared: Prepared
    options: FitOptions
    model: Model

    def small_basis(self, curves: list[MissedCurve], slightly: bool = False) -> str:
        """Describe a smooth, some of whose copies missed these curves."""
        source = curves[0].smooth.source
        assert source is not None
        spec, columns = self.prepared.specs[source], self.model.design.layout.penalised[source]
        assert columns.curve
        mend = f"Write {self._with_size(spec, self._sizes(curves))}"
        if columns.curve.boundary:
            mend = "Give it more knots inside the boundary"
            if any(margin.basis is BoundaryFilm for margin in spec.margins):
                mend = 'bs="sf" cannot bend inside the boundary, so add bs="sw" with enough knots'
        elif spec.id:
            mend += ", and that k in every term with its id"
        elif not spec.automatic:
            mend += ', or k="auto"'
        if slightly:
            return f"{self._missed(curves)}. That is little beside the term itself. To follow it: {mend}."
        problem = f"the basis is too small: {self._missed(curves)}, so its fit and its intervals are wrong."
        return f"{problem} {mend}.{self._season(curves[0]) or self._groups_instead(curves[0])}"

    def _groups_instead(self, curve: MissedCurve) -> str:
        """Name the other cause of a curve that jumps about between values that many rows share."""
        keys = curve.smooth.keys
        distinct = self._distinct(keys)
        is_shared = self.model.statistics.nobs > MOST_TIES * distinct
        if not (is_shared and len(curve.coefficients) > distinct / 2):
            return ""
        if is_evenly_spaced(np.unique(values_of(self.prepared.sample, keys[0]))):  # as hours or doses are
            return ""
        names = " and ".join(map(self._name, keys))
        return (
            f" But the pattern jumps from one value of {names} to the next. If those values belong to sites or "
            "subjects, keep k and add their random effect, such as (1 | site)."
        )

    def stiff_term(self, curves: list[MissedCurve]) -> str:
        """Describe a term that missed these curves because of its form or its penalty, and not its size."""
        smooth = curves[0].smooth
        if smooth.source is not None:
            return f"{self._missed(curves)}. Its penalty or its given form keeps it from following."
        return f"The residuals follow a curve in {self._name(smooth.keys[0])}{self._new_smooth(curves[0])}"

    def wandering(self, curve: MissedCurve) -> str:
        """Describe a curve in time that the model has no smooth for."""
        return (
            f"the residuals are serially correlated along {self._name(curve.smooth.keys[0])}, so standard errors "
            f"are unreliable. They follow a curve in it{self._new_smooth(curve)}"
        )

    def _new_smooth(self, curve: MissedCurve) -> str:
        keys = curve.smooth.keys
        size = max(_rounded_up(_FUNCTIONS_PER_HALF_CYCLE * (curve.half_cycles[0] + 1)), 10)
        term = f"s({self._name(keys[0])}, k={min(size, self._distinct(keys))})"
        fitter = "" if self.options.kind == "gam" else ", with gf.gam"
        mend = f"Write {term} for its own term{fitter}."
        return f", which has {curve.share:.0%} of their variance. {mend}{self._season(curve)}"

    def _season(self, curve: MissedCurve) -> str:
        if not (curve.is_in_time and curve.period):
            return ""
        key = curve.smooth.keys[0]
        is_date = getattr(self.prepared.sample.variables[key], "unit", None)
        unit = "days" if is_date else f"in {self._name(key)}"
        period = f"{curve.period:.3g} {unit}"
        return f" The pattern repeats about every {period}, so a cyclic term may serve better."

    def _missed(self, curves: list[MissedCurve]) -> str:
        smooth = curves[0].smooth
        assert smooth.source is not None
        labels = self.model.design.layout.sources[smooth.source].labels
        missing = [labels[copy] for copy in sorted(curve.copy for curve in curves)]
        share = max(curve.share for curve in curves)
        if len(curves) == 1:
            return f"{missing[0]} misses a pattern that has {share:.0%} of the residuals' variance"
        return f"{listing(missing)} miss patterns that have up to {share:.0%} of their residuals' variance"

    def _sizes(self, curves: list[MissedCurve]) -> list[int]:
        """Return a size for each margin that would hold the curves, as far as the data allow."""
        source = curves[0].smooth.source
        assert source is not None
        curve = self.model.design.layout.penalised[source].curve
        assert curve
        half_cycles = np.max([own.half_cycles for own in curves], axis=0)
        growth = 2 ** (1 / len(curve.margins))
        sizes = []
        for basis, places in curve.margins:
            needed = _FUNCTIONS_PER_HALF_CYCLE * functions_for(half_cycles[places])
            size = _rounded_up(max(needed, growth * basis.size))
            if basis.sized_by_part:  # it has `k` functions along each covariate
                size = math.ceil(size ** (1 / len(half_cycles[places])))
            sizes.append(min(size, self._distinct(curve.keys[places])))
        return sizes

    def _distinct(self, keys: tuple[str, ...]) -> int:
        if self.prepared.data.whole is None:
            return self.prepared.data.summarise([keys])[keys].distinct
        return Covariates.of(np.column_stack([values_of(self.prepared.sample, key) for key in keys])).distinct

    def _with_size(self, spec: SmoothSpec, sizes: list[int]) -> str:
        """Return a term as it was written, with another `k`."""
        node = spec.node
        named = {key.name: node.source[value.start : value.end] for key, value in node.named.items()}
        named["k"] = str(sizes[0]) if len(set(sizes)) == 1 else f"c({', '.join(map(str, sizes))})"
        at_quantiles = _AT_QUANTILES.get(named.get("bs", "tp").strip("'\""))
        if (
            spec.function == "s"
            and len(spec.covariates) == 1
            and at_quantiles
            and not {"m", "xt"} & set(named)
        ):
            values = values_of(self.prepared.sample, spec.covariates[0].key)
            low, first, third, high = np.quantile(values, [0, 0.25, 0.75, 1])
            if third - first < _SKEWED * (high - low):
                named["bs"] = f'"{at_quantiles}"'
        arguments = [own.label for own in node.positional] + [f"{key}={text}" for key, text in named.items()]
        return f"{spec.function}({', '.join(arguments)})"

    def serial_correlation(self, series: Series, is_time: bool, overdispersed: bool) -> str:
        """Describe correlation along a series."""
        where = ordering_name(self.prepared.recipe, self.prepared.sample, series.ordering)
        beyond = ", beyond what the fit allows for" * self._allows_for_some()
        return (
            f"the residuals are serially correlated along {where}{beyond}: neighbours have a correlation of "
            f"{min(series.neighbours.correlation, 0.99):.2f}, so standard errors may be "
            f"{series.inflation**0.5:.1f} times too small. {self._serial_mend(series, overdispersed)}"
        ) + self._other_causes(series, is_time)

    def _other_causes(self, series: Series, is_time: bool) -> str:
        name = self._name(series.ordering.key)
        if series.is_tied:
            return (
                f" If {name} is a time that different series share, add the factor that names them. If it is no "
                "time, let its effect bend more, as with a larger k."
            )
        if is_time:
            return ""
        if series.groups is None and series.ordering.leverage:
            return f' If {name} is no time or position, try k="auto" for a sharp bend, or look for a missing term.'
        if series.groups is None:
            return f" If {name} is no time or position, look for a missing term or grouping, or a sharp bend."
        return f" If {name} is no time or position, let its effect differ between the groups."

    def _allows_for_some(self) -> bool:
        """Tell whether the user has already allowed for some dependence between the rows."""
        robust, neighbourhoods = self.options.robust, self.options.neighbourhoods
        if robust and (robust.name == "HAC" or robust.clusterings):
            return True
        if neighbourhoods and neighbourhoods.dropped.nnz > self.model.statistics.nobs:
            return True
        return not self.options.errors.independent

    def _serial_mend(self, series: Series, overdispersed: bool) -> str:
        family, options = self.model.family, self.options
        structure = self._structure(series)
        in_memory = "" if self.prepared.data.whole else " It needs the rows in memory."
        if structure is None and series.groups is not None and series.groups[-1] + 1 >= _FEWEST_CLUSTERS:
            return f'Refit with vcov="~{self._groups(series.ordering, ":")}".'
        if structure is None:
            names = " and ".join(map(self._name, (*series.ordering.groups, series.ordering.key)))
            return f'Sort the rows by {names}, and refit with vcov="HAC".{in_memory}'
        arguments = [f'correlation="{structure}"']
        if family.name in _QUASI and (overdispersed or not isinstance(family, ExponentialFamily)):
            arguments.insert(0, f'family="{_QUASI[family.name]}"')
        if options.method not in ("REML", "ML"):
            arguments.append('method="REML"')
        fitter = "" if options.kind == "gam" else " by gf.gam"
        replaced = " in place of `rho`" if "rho" in self.model.correlation else ""
        return f"Refit{fitter} with {', '.join(arguments)}{replaced}.{in_memory}"

    def _structure(self, series: Series) -> str | None:
        """Return a `correlation` that suits a series, if this model can take one."""
        if not self._takes_correlation(series.ordering):
            return None
        name, errors = self._name(series.ordering.key), self.options.errors
        form = f"form = ~ {name}"
        if series.groups is not None:
            form += f" | {self._groups(series.ordering, '/')}"
        is_second_try = errors.estimated > 0 and f"~{form[9:]}" in errors.title
        fading = _fading(series)
        is_first_order = fading == "evenly"

        repeats, step, longest = self._spacing(series.ordering)
        if not repeats and step == 1 and is_second_try:
            return f"corARMA({form}, p = {errors.estimated + 1}, q = 1)"
        if not repeats and step == 1 and not is_first_order:
            return f"corARMA({form}, p = 1, q = 1)" if fading == "slowly" else f"corARMA({form}, p = 2)"
        if not (repeats or is_second_try) and (is_first_order or longest > _MOST_DENSE_ROWS):
            return f"corAR1({form})" if step else f"corCAR1({form})"
        if longest > _MOST_DENSE_ROWS or (is_second_try and errors.estimated > 1):
            return None
        return f"corExp({form}, nugget = TRUE)"

    def _takes_correlation(self, ordering: Ordering) -> bool:
        family, robust = self.model.family, self.options.robust
        if not (isinstance(family, ExponentialFamily) or family.name in _QUASI):
            return False
        if robust and (robust.sampling_weights or robust.clusterings):
            return False
        # Beside bar terms, errors are correlated within those terms' groups.
        bars = {table.key for table in self.model.design.by_level.values()}
        return not bars or not bars.isdisjoint(ordering.groups)

    def _spacing(self, ordering: Ordering) -> tuple[bool, int, int]:
        """Return whether any time recurs in its group, the times' whole step or zero, and the longest group."""
        rows = self.prepared.sample
        codes = np.zeros(len(rows), dtype=np.intp)
        for key in ordering.groups:
            codes = np.unique(codes * (rows.codes(key).max() + 1) + rows.codes(key), return_inverse=True)[1]
        column = rows.variables[ordering.key]
        assert isinstance(column, Numeric)
        times = Numeric(column.covariates[0]) if column.covariates else column
        groups = Groups.of(codes, [times.values])
        times = times.take(groups.order)
        repeats = bool(((np.diff(times.values) == 0) & ~groups.firsts[1:]).any())
        longest = int(groups.sizes.max()) * self.model.statistics.nobs // len(rows)
        try:
            gaps = whole_steps(times, groups.firsts).gaps[~groups.firsts]
        except UnsuitableData:
            return repeats, 0, longest
        if self.prepared.data.whole is None:  # these are only some of the rows
            return repeats, int(gaps.any()), longest
        step = int(np.gcd.reduce(gaps))
        return repeats, step if np.median(gaps) <= 4 * step else 0, longest

    def overdispersion(self, ratio: float, after_curves: bool, with_correlation: bool) -> str:
        """Describe overdispersion, perhaps as it would be `after_curves`. The nb family takes no correlation."""
        family, options = self.model.family, self.options
        mend = 'vcov="HC3", or look for a missing term'
        if options.scale != family.scale:
            mend = "scale=-1, to have the scale estimated"
        elif isinstance(family, ExponentialFamily) and family.name in _QUASI:
            mend = f'family="{_QUASI[family.name]}"'
            is_plain = (
                options.errors.independent and not with_correlation and options.method in ("REML", "ML")
            )
            if family.name == "poisson" and options.kind == "gam" and is_plain:
                mend = f'family="nb" or {mend}'
        even = " even with a larger basis" * after_curves
        response = self.prepared.formulas[0].response.label.lstrip(".")  # the estimators' is .response
        return (
            f"{response} is overdispersed{even}: it varies {ratio:,.1f} times as much as "
            f"the {family.name} model allows, so standard errors are {ratio**0.5:.1f} times too small. "
            f"Refit with {mend}."
        )

    def _name(self, key: str) -> str:
        return covariate_name(self.prepared.recipe, self.prepared.sample, key)

    def _groups(self, ordering: Ordering, separator: str) -> str:
        return separator.join(map(self._name, ordering.groups))


def _fading(series: Series) -> Literal["slowly", "evenly", "quickly"]:
    """Say how the correlation fades after the first lag, beside that of AR(1)."""
    first, second = min(series.neighbours.correlation, 0.99), series.at_lag(2).correlation
    partial = (second - first**2) / (1 - first**2)
    pairs = series.neighbours.pairs
    noise = 2 / math.sqrt(pairs) + _END_EFFECT / (pairs * (1 - first**2))
    if partial > noise + _PARTIAL_ABOVE or series.inflation > _LASTING * (1 + first) / (1 - first):
        return "slowly"
    return "quickly" if partial < -noise - _PARTIAL_BELOW else "evenly"


def _rounded_up(size: float) -> int:
    """Round a basis size up to a number that a person would choose."""
    step = 1 if size < 10 else 5 if size < 50 else 10
    return max(math.ceil(size / step) * step, 5)
