"""Learn the bases of a model's smooths from summaries of their covariates."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from gamformula.bases import BASES, Basis, Covariates, Levels, Options
from gamformula.bases.anova_product import AnovaProduct
from gamformula.bases.contract import check_contract
from gamformula.bases.kernel import MAX_KNOTS, spread_sample
from gamformula.bases.natural import curve_form, margin_form
from gamformula.bases.soap import PinnedFilm
from gamformula.bases.tensor import TensorProduct, as_margin
from gamformula.data.base import Keys
from gamformula.data.source import Census
from gamformula.design.bar_checks import check_independent, check_overlaps, check_width
from gamformula.design.bars import BarColumns
from gamformula.design.by import By
from gamformula.design.cautions import (
    check_has_groups,
    check_spread,
    dwarfed,
    lacks_main_effect,
    mismatched_scales,
    unused_size,
)
from gamformula.design.columns import PenalisedColumns
from gamformula.design.field import FieldColumns
from gamformula.design.functional import FunctionalColumns, summed_columns
from gamformula.design.grouped import GroupedColumns, check_deviations, without_factors
from gamformula.design.level_ranges import level_range_question, level_ranges
from gamformula.design.parametric import ParametricColumns
from gamformula.design.period import find_period, without_rounding_noise
from gamformula.design.precision import precision_roots
from gamformula.design.related import MemberColumns, RelatedColumns, with_absent_levels
from gamformula.design.smooth import RandomColumns, SmoothColumns, with_known_mean
from gamformula.design.spec import MarginSpec, SmoothSpec
from gamformula.errors import DataError, FormulaError, Unsuitable, listing, suggest
from gamformula.formula import arguments
from gamformula.formula.bars import Bar, read_bars
from gamformula.formula.coding import code_terms
from gamformula.formula.lags import axis_of
from gamformula.formula.rows import Rows, Use
from gamformula.formula.syntax import Name, format_number
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula
from gamformula.formula.values import Factor
from gamformula.linalg import Array


def read_knots(knots: Any, specs: Sequence[SmoothSpec]) -> dict[str, Array]:
    """Return the user's knots by variable key, refusing any that no smooth would use."""
    if knots is None:
        return {}
    if not hasattr(knots, "items"):
        raise FormulaError("`knots` must map variable names to values, as in knots={'hour': [0, 24]}")
    uses = [use for spec in specs for use in spec.covariates if use.role == "number" or spec.grouping]
    keys: dict[str, list[str]] = {}
    for use in uses:
        axis = axis_of(use.node)
        keys.setdefault(axis.name if isinstance(axis, Name) else axis.label, []).append(use.key)
    unspaced = {name.replace(" ", ""): own for name, own in reversed(keys.items())}
    found: dict[str, Array] = {}
    for name, values in knots.items():
        named = keys.get(name) or unspaced.get(str(name).replace(" ", ""))
        if named is None:
            raise FormulaError(
                f"`knots` names {name!r}, which is not a covariate of any smooth.{suggest(name, keys)} "
                f"The covariates are {listing(list(keys))}."
            )
        if all(spec.held for spec in specs if any(use.key in named for use in spec.covariates)):
            raise FormulaError(
                f"`knots` names {name!r}, but s() with df and lo() place their own. Remove it."
            )
        try:
            given = arguments.vector(Table({name: values}).column(str(name)))
        except Unsuitable as problem:
            raise DataError(f"the knots for {name!r}: {problem}") from None
        if not (len(given) and np.isfinite(given).all()):
            raise DataError(f"the knots for {name!r} must be finite numbers, with none missing")
        found |= dict.fromkeys(named, given)
    return found


class Learner:
    """Turns smooth specifications into frozen column sources.

    Attributes
    ----------
    notes : list of str
        Warnings.
    remarks : list of str
        Choices that the summary should show.
    """

    def __init__(
        self,
        specs: Sequence[SmoothSpec],
        sample: Rows,
        census: Census,
        knots: Mapping[str, Array],
        summaries: dict[Keys, Covariates],
    ) -> None:
        """`sample` shows every level among the rows of the `census`. Any missing `summaries` are added."""
        self.data, self._census = census.data, census
        self.specs, self.rows, self.knots = specs, sample, knots
        for spec in specs:
            with spec.node.blamed():
                summed_columns(spec, sample)
        factors = {key: own.levels for key, own in sample.variables.items() if isinstance(own, Factor)}
        self._factor_levels = with_absent_levels(factors, specs)
        self._curves = [without_factors(spec, sample) for spec in specs if not spec.random]
        margins = [tuple(use.key for use in m.uses) for spec in self._curves for m in spec.margins]
        margins += [tuple(use.key for use in spec.covariates) for spec in specs if spec.held]
        used = {key for keys in margins for key in keys}
        if unused := [key.partition(":")[2] for key in knots if key not in used]:
            raise FormulaError(f"`knots` names {unused[0]!r}, which is a factor and has none")
        wanted = list(dict.fromkeys([*margins, *((key,) for keys in margins for key in keys)]))
        self._missing = [keys for keys in wanted if keys not in summaries]
        by_level = [
            level_range_question(tuple(use.key for use in spec.covariates), spec.by.key)
            for spec in specs
            if spec.by and spec.by.key in factors and not (spec.random or spec.grouping)
        ]
        self.data.expect(by_level, self._missing)
        self._summaries = summaries
        self.notes: list[str] = []
        self.remarks: list[str] = []
        self._labels: set[str] = set()
        self._group_names: set[str] = set()
        for spec in (spec for spec in specs if spec.random and spec.id is not None):
            if any(other.id == spec.id for other in self._curves):
                raise spec.node.error("a random effect can share an id only with other random effects")

    @property
    def count(self) -> int:
        """The number of rows."""
        return self._census.totals.rows

    def columns(self, spec: SmoothSpec, formula: Formula, prefix: str = "") -> PenalisedColumns:
        """Learn one smooth. `prefix` marks a linear predictor after the first, as in ``s.1(x)``."""
        by, labels = self._by(spec, spec.label.replace("(", f"{prefix}(", 1))
        if by and by.levels:
            self.notes += lacks_main_effect(spec, formula, self.specs, self.rows)
        keys = tuple(use.key for use in spec.covariates)
        with spec.node.blamed():
            check_has_groups(spec, formula, self.specs, self.rows)
            if spec.random:
                effects = self._random(spec, labels, by)
                self.notes += unused_size(spec, spec.margins[0], effects.cells)
                return effects
            if spec.grouping:
                return self._grouped(spec, labels, by)
            field = FieldColumns.if_large(spec, labels, self._levels(spec.covariates[0]))
            if field:
                return field
            if spec.held:  # lo() measures distance across its margins
                whole = replace(spec.margins[0], uses=tuple(spec.covariates))
                self.notes += mismatched_scales(spec, whole, self._summary(whole.uses))
            ranges = np.hstack([self._summary([use]).points[[0, -1]] for use in spec.covariates])
            distinct = np.prod([float(self._summary(margin.uses).distinct) for margin in spec.margins])
            each = summed_columns(spec, self.rows)
            repeats = bool(3 * distinct <= self.count * each)
            smooth = SmoothColumns(labels, keys, self._basis(spec), by, ranges, repeats)
        if by and by.levels and any(smooth.curve.extrapolates):
            smooth = replace(smooth, level_ranges=level_ranges(self.data, keys, by.key))
        if each == 1:
            return with_known_mean(self._with_norm(spec, smooth), self.data, self.count)
        self.remarks.append(f"{spec.label}: {spec.remark or f'summed over {each} columns'}")
        self.notes += spec.notes
        return FunctionalColumns.learn(smooth, spec, self.rows, self.data)

    def bars(self, formula: Formula, suffix: str = "") -> list[tuple[Bar, BarColumns]]:
        """Learn a formula's bar terms. `suffix` marks a linear predictor after the first."""
        learned = [(bar, self._bar(bar, suffix)) for bar in read_bars(formula)]
        smooths = [spec for spec in self.specs if spec.node in formula.smooths]
        self.notes += check_overlaps(learned, formula, smooths, self.rows)
        return learned

    def _bar(self, bar: Bar, suffix: str) -> BarColumns:
        coded = [term.marked(suffix) for term in code_terms(bar.effects, self.rows.variables)]
        check_width(bar, coded)
        effects = ParametricColumns.learn(coded, self.rows, self.data.sum)
        check_independent(bar, effects)
        self.notes += bar.effects.notes

        name, copy = bar.grouping.name, 0
        while name in self._group_names:
            copy += 1
            name = f"{bar.grouping.name}.{copy}"
        self._group_names.add(name)
        return BarColumns(
            labels=(bar.label + suffix,),
            name=name,
            key=bar.group.key,
            levels=self._levels(bar.group),
            effects=effects,
            other_names=tuple(bar.other_names(suffix)),
        )

    def _with_norm(self, spec: SmoothSpec, smooth: SmoothColumns) -> SmoothColumns:
        """Scale a kernel's penalty by a sample of very many points on a line, which includes both ends."""
        if not smooth.basis.sampled_norm or len(smooth.keys) > 1 or smooth.keys[0] in self.knots:
            return smooth
        covariates = self._summary(spec.margins[0].uses)
        if covariates.distinct <= len(covariates.points):
            return smooth
        return replace(
            smooth, norm=float(smooth.basis.row_sums(spread_sample(covariates.points, MAX_KNOTS)).max())
        )

    def _random(self, spec: SmoothSpec, labels: tuple[str, ...], by: By | None) -> RandomColumns:
        keys, xt = tuple(use.key for use in spec.covariates), spec.margins[0].xt
        levels = [self._levels(use) for use in spec.covariates]
        if spec.members:
            return MemberColumns.of(labels, keys, levels, by, xt, self.rows)
        effects = RandomColumns(labels, keys, tuple(map(len, levels)), by)
        if not xt:
            return effects
        factors = [own for own in levels if own]
        roots = precision_roots(xt, factors[0] if len(factors) == 1 else (), effects.cells)
        return RelatedColumns(labels, keys, effects.sizes, by, roots)

    def _grouped(self, spec: SmoothSpec, labels: tuple[str, ...], by: By | None) -> GroupedColumns:
        keys = tuple(use.key for use in spec.covariates)
        sizes = tuple(len(self._levels(use)) for use in spec.covariates)
        ends = [
            [[0], [size - 1]] if size else self._summary([use]).points[[0, -1]]
            for use, size in zip(spec.covariates, sizes, strict=True)
        ]
        inner = self._basis(without_factors(spec, self.rows))
        source = GroupedColumns(labels, keys, sizes, inner, by, np.hstack(ends), spec.grouping == "sz")
        if source.zero_sum:
            check_deviations(source)
        return source

    def _levels(self, use: Use) -> tuple[str, ...]:
        return self._factor_levels.get(use.key, ())

    def _by(self, spec: SmoothSpec, label: str) -> tuple[By | None, tuple[str, ...]]:
        by, suffixes = None, [""]
        if spec.by:
            column = self.rows.variables[spec.by.key]
            by = By(spec.by.key, label)
            if isinstance(column, Factor):
                skipped = int(spec.differences or column.kind == "ordered")
                by = By(spec.by.key, label, len(column.levels), skipped)
                suffixes = list(column.levels[by.skipped :])
        labels = []
        for suffix in suffixes:
            unique, copy = label + suffix, 1
            while unique in self._labels:
                copy += 1
                unique = f"{label}{suffix}[{copy}]"
            self._labels.add(unique)
            labels.append(unique)
        return by, tuple(labels)

    def _summary(self, uses: Sequence[Use]) -> Covariates:
        if self._missing:
            self._summaries.update(self.data.summarise(self._missing))
            self._missing = []
        return replace(self._summaries[tuple(use.key for use in uses)], levels=self._levels(uses[0]))

    def _basis(self, spec: SmoothSpec) -> Basis:
        """Smooths that share an `id` get one basis: the first one's, learned on all their covariates."""
        linked = [other for other in self._curves if spec.id is not None and other.id == spec.id] or [spec]
        for other in linked[1:]:
            with other.node.blamed():
                _check_linked(other, linked[0])
        margins = []
        for at, margin in enumerate(linked[0].margins):
            distinct = {
                tuple(use.key for use in other.margins[at].uses): other.margins[at].uses for other in linked
            }
            covariates = reduce(Covariates.merge, map(self._summary, distinct.values()))
            covariates = without_rounding_noise(covariates) if margin.cyclic else covariates
            if len(distinct) > 1 and not margin.basis.categorical:
                self.notes += dwarfed(spec, self._summary(spec.margins[at].uses), covariates)
            basis = self._margin(spec, replace(margin, uses=spec.margins[at].uses), covariates)
            if spec.grouping == "fs":
                basis = curve_form(basis, covariates)
            elif spec.function == "t2":
                basis = margin_form(basis, covariates)
            elif spec.tensor:
                basis = as_margin(basis, covariates, margin.centred, spec.as_values)
            margins.append(basis)
        if not spec.tensor:
            return margins[0]
        dimensions = [len(margin.uses) for margin in spec.margins]
        if spec.function == "t2":
            return AnovaProduct.of_parts(margins, dimensions, spec.full, spec.orders)
        centred = spec.function == "ti" or any(margin.centred for margin in margins)
        return TensorProduct.of(margins, dimensions, centred)

    def _margin(self, spec: SmoothSpec, margin: MarginSpec, covariates: Covariates) -> Basis:
        knots = spec.held.knots(covariates, len(spec.margins))[:, None] if spec.held else self._knots(margin)
        known = margin.period or (margin.calendar_cycle if knots is None else ())
        cycle = find_period(covariates.line(), known, knots) if margin.cyclic else None
        period = (cycle.start, cycle.end) if cycle else None
        unbounded = not (margin.basis.categorical or margin.basis.finite_domain or margin.period)
        for use in margin.uses if unbounded else ():
            self.notes += check_spread(
                spec, use, self._summary([use]), margin.basis.even_knots and not spec.held
            )
        if margin.basis.isotropic:
            self.notes += mismatched_scales(spec, margin, covariates)
        if margin.automatic:
            margin = _within_data(margin, covariates, knots)
        options = Options(margin.k, margin.m, knots, period, margin.xt, spec.tensor)
        basis = margin.basis.learn(covariates, options)
        if margin.basis not in (*BASES.values(), PinnedFilm):
            check_contract(margin.basis, basis, covariates)
        if margin.basis is Levels and margin.xt:
            basis = replace(basis, roots=precision_roots(margin.xt, covariates.levels, basis.size))
        if cycle and cycle.guessed_range:
            basis = replace(basis, period=period, guessed_range=cycle.guessed_range)
        self._report(spec, margin, basis, covariates, knots, period)
        return basis

    def _report(
        self,
        spec: SmoothSpec,
        margin: MarginSpec,
        basis: Basis,
        covariates: Covariates,
        knots: Array | None,
        period: tuple[float, float] | None,
    ) -> None:
        """Note where a basis differs from what was asked for, and what was chosen for it."""
        where = spec.label
        if spec.tensor:
            where += f", margin {','.join(use.node.label for use in margin.uses)}"
        if margin.basis is Levels and len({other.k for other in spec.margins}) > 1:
            self.notes += unused_size(spec, margin, basis.k)
        if margin.k is not None and basis.k > margin.k and not basis.categorical:
            self.notes.append(
                f"{where}: k={margin.k} is too small for this basis, and was raised to {basis.k}."
            )
        distinct = len(covariates.points)
        if margin.k is None and knots is None and basis.k >= distinct and not basis.categorical:
            self.remarks.append(f"{where}: k = {basis.k}, as there are {distinct} distinct values")
        unused = 0 if knots is None else int(basis.outside(knots).sum())
        if knots is not None and unused:
            self.notes.append(
                f"{where}: left out {unused} of the {len(knots)} knots, as outside the boundary."
            )
        if period:
            length, start, end = (format_number(float(f"{v:.7g}")) for v in (period[1] - period[0], *period))
            self.remarks.append(f"{where}: period {length}, from {start} to {end}")

    def _knots(self, margin: MarginSpec) -> Array | None:
        given = [self.knots[use.key] for use in margin.uses if use.key in self.knots]
        if not given:
            return None
        if len(given) < len(margin.uses) or len({len(values) for values in given}) > 1:
            raise Unsuitable("`knots` must give equally many values for each of this basis's covariates")
        return np.column_stack(given)


def _within_data(margin: MarginSpec, covariates: Covariates, knots: Array | None) -> MarginSpec:
    """Keep an automatic size to the number of distinct values."""
    if knots is not None and not (margin.cyclic and len(knots) == 2):
        raise Unsuitable(
            '`knots` fixes the size of this basis, so it cannot have k="auto". Remove one of the two.'
        )
    return replace(margin, k=margin.k and min(margin.k, len(covariates.points)))


def _check_linked(spec: SmoothSpec, first: SmoothSpec) -> None:
    def differs(ours: MarginSpec, theirs: MarginSpec) -> bool:
        if ours.automatic != theirs.automatic:
            return True
        settings = [(ours.k, theirs.k), (ours.m, theirs.m), (ours.period, theirs.period)]
        unlike = ours.basis is not theirs.basis or len(ours.uses) != len(theirs.uses)
        extras = (_same(value, theirs.xt.get(name)) for name, value in ours.xt.items())
        return unlike or any(a and a != b for a, b in settings) or not all(extras)

    kinds = [(len(one.margins), one.grouping, one.function == "t2") for one in (spec, first)]
    if kinds[0] != kinds[1] or any(map(differs, spec.margins, first.margins)):
        raise Unsuitable(
            f"smooths that share an id share one basis, but this differs from {first.node.label}"
        )


def _same(first: Any, second: Any) -> bool:
    """Compare two settings from `xt`, which can be nested tables of arrays."""
    if first is second:
        return True
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(_same(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    return np.array_equal(first, second)
