"""A weighted average of predictions over rows, and its gradient in the coefficients.

With some columns set to a scenario's values, row i has model matrix rows xᵢₖ and linear predictors
ηᵢₖ = xᵢₖᵀβ + offset. For a quantity f,

    m = Σᵢ wᵢ f(ηᵢ) / Σᵢ wᵢ,        ∂m/∂β = Σᵢ Σₖ wᵢ (∂f/∂ηₖ) xᵢₖ / Σᵢ wᵢ.

Both are sums over chunks of rows with a coefficient-sized result. A term that uses none of the columns that change is
evaluated once for all scenarios, and one that uses no others is evaluated on a single row.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gamformula.design.cycles import check_within_guesses
from gamformula.design.terms import Design
from gamformula.errors import DataError, collecting
from gamformula.formula.originals import Originals
from gamformula.formula.reading import names_in, total_offset
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import Rows
from gamformula.formula.syntax import Name, Node
from gamformula.inference.means.nudges import Nudge
from gamformula.inference.means.quantities import Quantity
from gamformula.inference.means.survey import combinations
from gamformula.inference.new_groups import new_group_covariance, slope_keys
from gamformula.inference.posterior import Posterior
from gamformula.linalg import Array
from gamformula.matrix import Indexed, Matrix


@dataclass(frozen=True)
class Prediction:
    """What to predict for each row.

    Attributes
    ----------
    coefficients : ndarray
        Those of the layout's columns.
    terms : frozenset of str
        Those that are not excluded.
    offsets : tuple of Node
        All of the first predictor's, any `offset` argument included.
    over_groups : Posterior, optional
        Given if the random effects that are left out are to be integrated over.
    """

    design: Design
    recipe: Recipe
    coefficients: Array
    terms: frozenset[str]
    offsets: tuple[Node, ...]
    quantity: Quantity
    over_groups: Posterior | None

    @cached_property
    def keys(self) -> list[str]:
        """The variables that it needs."""
        layout = self.design.layout
        keys = [*layout.needs(self.terms), *(key for _, key in layout.offsets), *self.quantity.keys]
        if self.over_groups:
            keys += slope_keys(self.design, self.recipe)
        return list(dict.fromkeys(keys))

    @property
    def nodes(self) -> list[Node]:
        """All the expressions that it evaluates."""
        return [*(self.recipe.uses[key].node for key in self.keys), *self.offsets]

    @cached_property
    def columns(self) -> list[str]:
        """The columns of the data that it needs."""
        arguments = [node.name for node in self.offsets[len(self.recipe.offsets) :] if isinstance(node, Name)]
        names = [name.name for name in names_in(self.nodes) if name.name in self.recipe.units]
        return list(dict.fromkeys(names + arguments))

    def columns_of(self, keys: Iterable[str]) -> set[str]:
        """Return the columns that some variables are made from."""
        names = names_in(self.recipe.uses[key].node for key in keys)
        return {name.name for name in names if name.name in self.recipe.units}

    def using(self, columns: Collection[str]) -> list[str]:
        """Return the variables that are made from any of some columns."""
        return [key for key in self.keys if not self.columns_of([key]).isdisjoint(columns)]


@dataclass(frozen=True)
class Sums:
    """Weighted sums over rows, by scenario, group and output.

    Attributes
    ----------
    weights : ndarray, shape (G,)
    values : ndarray, shape (S, G, O)
    gradients : ndarray, shape (S, G, O, columns)
    notes : dict
        The first warnings about each part of the model.
    """

    weights: Array
    values: Array
    gradients: Array
    notes: dict[int | None, list[str]]

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.weights + other.weights,
            self.values + other.values,
            self.gradients + other.gradients,
            other.notes | self.notes,
        )


class _Part(NamedTuple):
    predictor: int
    places: Array
    matrix: Matrix


@dataclass(frozen=True)
class Averager:
    """Gives the `Sums` of a chunk of rows.

    Attributes
    ----------
    scenarios : Originals
        A row of values for each. If it has no columns, the one scenario is the rows as they are.
    by : tuple of str
        The columns that split the rows.
    groups : dict
        The number of each combination of their values.
    nudge : Nudge, optional
        If given, the derivative in its column is averaged.
    """

    prediction: Prediction
    scenarios: Originals
    by: tuple[str, ...]
    groups: dict[tuple, int]
    nudge: Nudge | None

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """That of the gradients."""
        quantity = self.prediction.quantity
        size = self.prediction.design.layout.size + quantity.own_size
        return len(self.scenarios.index), len(self.groups), len(quantity.names), size

    def __call__(self, rows: Rows, weights: Array) -> Sums:
        assert rows.originals is not None
        originals = rows.originals.read()
        numbers, found = combinations([originals.columns[name] for name in self.by], len(rows))
        groups = np.array([self.groups[values] for values in found.ranks])[numbers]
        totals = np.bincount(groups, weights, len(self.groups))
        sums = Sums(totals, np.zeros(self.shape[:3]), np.zeros(self.shape), {})

        absent = [
            key for key in self.prediction.keys if key not in rows.variables and key not in self._changing
        ]
        rows = self._evaluated(rows, originals, absent, sums)
        self._check(self._steady_sources, rows, sums)
        steady_parts = self._parts(self._steady_sources, rows)
        steady_eta = self._eta(self._steady_sources, steady_parts, rows)

        for scenario in range(len(sums.values)):
            for own, multiples in self._versions(rows, originals, scenario, sums):
                parts = self._parts(self._changing_sources, own)
                eta = steady_eta + self._eta(self._changing_sources, parts, own)
                values, derivatives = self._quantity(eta, own)
                parts = steady_parts + parts + self._own_parts(own)
                row_weights = weights * multiples
                for output, column in enumerate(values.T):
                    sums.values[scenario, :, output] += np.bincount(groups, row_weights * column, len(totals))
                _add_gradients(
                    sums.gradients[scenario], parts, derivatives * row_weights[:, None, None], groups
                )
        return sums

    @cached_property
    def _nudged(self) -> list[str]:
        """The variables that a nudge moves. A factor keeps its level."""
        keys = self.prediction.using([self.nudge.name]) if self.nudge else []
        return [key for key in keys if key not in self.prediction.recipe.levels]

    @cached_property
    def _changing(self) -> list[str]:
        """The variables that a scenario sets."""
        return self.prediction.using(self.scenarios.columns)

    @cached_property
    def _needs(self) -> dict[int, list[str]]:
        """The variables of each source that has a term to be included."""
        terms, sources = self.prediction.terms, self.prediction.design.layout.sources
        return {at: own.needs(terms) for at, own in enumerate(sources) if not terms.isdisjoint(own.labels)}

    @cached_property
    def _changing_sources(self) -> list[int]:
        moving = {*self._changing, *self._nudged}
        return [at for at, keys in self._needs.items() if not moving.isdisjoint(keys)]

    @cached_property
    def _steady_sources(self) -> list[int]:
        return [at for at in self._needs if at not in self._changing_sources]

    @cached_property
    def _constant_sources(self) -> set[int]:
        """Those that are the same in every row of a scenario."""
        settled = set(self.scenarios.columns) - {self.nudge and self.nudge.name}
        return {at for at, keys in self._needs.items() if self.prediction.columns_of(keys) <= settled}

    def _evaluated(self, rows: Rows, originals: Originals, keys: list[str], sums: Sums) -> Rows:
        """Return rows with some variables evaluated afresh."""
        with collecting() as notes:
            variables = self.prediction.recipe.evaluate(originals, keys, notes)
        if notes:
            sums.notes.setdefault(None, notes)
        return replace(rows, variables={**rows.variables, **variables})

    def _offset(self, originals: Originals) -> Array:
        return total_offset(self.prediction.recipe.evaluator(originals), self.prediction.offsets, None)

    def _versions(
        self, rows: Rows, originals: Originals, scenario: int, sums: Sums
    ) -> Iterator[tuple[Rows, Array | float]]:
        """Yield the rows under a scenario, with weight one; or under a nudge, on either side of that."""
        same = np.full(len(rows), scenario)
        originals = originals.changed({name: own.take(same) for name, own in self.scenarios.columns.items()})
        rows = self._evaluated(rows, originals, self._changing, sums)
        self._check(self._changing_sources, rows, sums)
        rows = replace(rows, offset=self._offset(originals))
        if self.nudge is None:
            yield rows, 1.0
            return
        for side, multiples in self.nudge.sides(originals, self._transforms):
            yield (
                replace(self._evaluated(rows, side, self._nudged, sums), offset=self._offset(side)),
                multiples,
            )

    def _transforms(self, originals: Originals) -> list[Array]:
        """Evaluate whatever is a function of the nudged column, other than that column itself."""
        assert self.nudge is not None
        recipe = self.prediction.recipe
        keys = [key for key in self._nudged if not isinstance(recipe.uses[key].node, Name)]
        try:
            with collecting():
                rows = Rows(recipe.evaluate(originals, keys, []), self._offset(originals))
        except DataError as problem:
            raise DataError(
                f"the model has no derivative in {self.nudge.name} at some rows, since it is not defined on both "
                f"sides of them. Use compare() between two values. Beside those rows, {problem}"
            ) from None
        return [*map(rows.numbers, keys), rows.offset]

    def _check(self, sources: list[int], rows: Rows, sums: Sums) -> None:
        """Note where a smooth is extrapolated, and refuse to go round a cycle whose period was guessed."""
        layout, terms = self.prediction.design.layout, self.prediction.terms
        for at in sources:
            if at in layout.penalised and at not in sums.notes:
                check_within_guesses(layout, rows, terms.intersection(layout.sources[at].labels))
                if notes := layout.penalised[at].extrapolation_notes(rows, terms):
                    sums.notes[at] = notes

    def _parts(self, sources: list[int], rows: Rows) -> list[_Part]:
        layout, terms = self.prediction.design.layout, self.prediction.terms
        parts = []
        for at in sources:
            is_constant = at in self._constant_sources
            own_rows = rows.take(slice(1)) if is_constant else rows
            for places, matrix in layout.sources[at].parts(own_rows, terms, False)[0]:
                if is_constant:
                    matrix = Indexed(np.zeros(len(rows), dtype=np.intp), 1, matrix.toarray())
                if len(places):
                    parts += [_Part(k, layout.starts[at] + places, matrix) for k in layout.predictors_of(at)]
        return parts

    def _own_parts(self, rows: Rows) -> list[_Part]:
        places = np.arange(self.prediction.design.layout.size, self.shape[-1])
        return [_Part(0, places, matrix) for matrix in self.prediction.quantity.own_parts(rows)]

    def _eta(self, sources: list[int], parts: list[_Part], rows: Rows) -> Array:
        """Return what some sources add to the linear predictors: NaN where one is not defined."""
        layout = self.prediction.design.layout
        eta = np.zeros((len(rows), layout.predictor_count))
        for predictor, places, matrix in parts:
            eta[:, predictor] += matrix.matvec(self.prediction.coefficients[places])
        for at in sources:
            eta[layout.sources[at].outside(rows)] = np.nan
        return eta

    def _quantity(self, eta: Array, rows: Rows) -> tuple[Array, Array]:
        prediction = self.prediction
        design, posterior = prediction.design, prediction.over_groups
        eta = eta + design.layout.offset(rows, prediction.terms)
        if posterior is None:
            return prediction.quantity.given(eta, rows)
        covariance = new_group_covariance(design, prediction.recipe, posterior, rows, prediction.terms)
        return prediction.quantity.averaged(eta, covariance.diagonal(axis1=1, axis2=2), rows)


def _add_gradients(gradients: Array, parts: list[_Part], derivatives: Array, groups: Array) -> None:
    """Add Σᵢ derivatives[i, o, k]·xᵢₖ to each group's gradient of each output o."""
    rows, outputs, predictors = derivatives.shape
    cells = gradients.reshape(-1, gradients.shape[-1])
    if len(cells) == 1:
        for predictor, places, matrix in parts:
            cells[0, places] += matrix.rmatvec(derivatives[:, 0, predictor])
        return
    in_cells = (groups[:, None] * outputs + np.arange(outputs)).ravel()
    starts = np.arange(0, rows * outputs + 1, outputs)
    summers = [
        sparse.csc_array((derivatives[:, :, k].ravel(), in_cells, starts), (len(cells), rows))
        for k in range(predictors)
    ]
    for predictor, places, matrix in parts:
        cells[:, places] += matrix.premultiply(summers[predictor])
