"""A term's values as linear functions of the coefficients: alone, centred, or with the other terms' mean."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from gamformula.design.terms import Design, Term, as_array
from gamformula.inference.averaging import Margins, terms_with
from gamformula.inference.bands import Coded, Contrasts
from gamformula.inference.functions import TermFunction
from gamformula.inference.mean_rows import (
    coded_means,
    mean_row,
    parametric_sources,
    share_of,
    weighted_mean_row,
)
from gamformula.linalg import Array
from gamformula.matrix import Symmetric

_ESTIMABLE = 1e-6
_UNDETERMINED = 100  # the variance of the plain mean, as a multiple of that of the weighted one
_NEARLY_CENTRED = 0.2  # a function's mean, as a share of its root mean square


@dataclass(frozen=True)
class TermContrasts:
    """Builds the `Contrasts` for a fitted model's terms.

    Attributes
    ----------
    design : Design
    covariance : Symmetric
        That of the coefficients, in the layout's columns.
    gram : callable
        Returns XᵀX in those columns. That takes a pass over the rows, so it waits until it is needed.
    information : Symmetric
        XᵀWX in the internal coefficients.
    margins : callable
        Returns the `Margins` of the interactions, which also take a pass.
    separated : bool
        Whether some coefficients are infinite.
    rows : int
    apart : bool
        Whether each term is shown without any part of another, so that they add up to the linear predictor.
    """

    design: Design
    covariance: Symmetric
    gram: Callable[[], Symmetric]
    information: Symmetric
    margins: Callable[[], Margins]
    separated: bool
    rows: int
    apart: bool = False

    def weighted_sum(
        self, term: TermFunction, parts: Sequence[tuple[Array, Array]], with_groups: bool = False
    ) -> Contrasts:
        """Return a weighted sum of a term's values, with any parametric terms centred.

        `with_groups` adds the terms that give each level of a smooth's factor its mean.
        """
        layout = self.design.layout
        rows = [(weights, term.rows(x)) for weights, x in parts]
        keys: Collection[str] = term.keys
        wanted = set()
        if not term.parametric:
            keys = term.groups if with_groups and not self.apart else ()
            wanted = {*term.labels, *self._random_intercepts(term.predictor, keys)}
        coded = self._coded(term, keys)
        return Contrasts(layout, term.predictor, wanted, rows, np.zeros(layout.size), coded)

    def own(self, term: TermFunction, x: Array, with_groups: bool = False) -> Contrasts:
        """Return a term's values at some points."""
        return self.weighted_sum(term, [(np.ones(len(x)), x)], with_groups)

    def with_mean(self, term: TermFunction, x: Array) -> Contrasts:
        """Add the overall mean, for the sake of its uncertainty (Marra and Wood 2012).

        The curves of a `by` factor all get that one mean, and not each level's own.
        """
        own = self.own(term, x)
        # Only the weighted mean is independent of a parametric term, and so cannot narrow its band.
        if term.parametric:
            return replace(own, shift=self._weighted_mean(term.predictor))
        overall = self._overall(term.predictor)
        return replace(own, shift=overall - share_of(own.layout, overall, () if term.groups else own.wanted))

    def predictor(self, term: TermFunction, x: Array) -> Contrasts:
        """Return the linear predictor with the other terms at their means. Each level keeps its own mean."""
        own = self.own(term, x, with_groups=True)
        overall = self._overall(term.predictor)
        known = sum(
            mean
            for at, mean in own.layout.partly_known.items()
            if term.predictor in own.layout.predictors_of(at) and own.layout.sources[at] is not term.source
        )
        return replace(own, shift=overall - share_of(own.layout, overall, own.wanted), constant=known)

    def _overall(self, predictor: int) -> Array:
        """Return the mean row. If separated rows make that infinite, weight each row by its information."""
        plain = mean_row(self.design.layout, predictor, self.gram())
        if not self.separated:
            return plain
        weighted = self._weighted_mean(predictor)
        variances = [row @ (self.covariance @ row) for row in (plain, weighted)]
        return weighted if variances[0] > _UNDETERMINED * variances[1] else plain

    def _weighted_mean(self, predictor: int) -> Array:
        """Return the mean row weighted by information. If only some columns are shared, XᵀWX weights them unalike."""
        layout = self.design.layout
        sharers = {layout.predictors_of(at) for at, source in enumerate(layout.sources) if source.width}
        if sum(predictor in own for own in sharers) > 1:
            return mean_row(layout, predictor, self.gram())
        return weighted_mean_row(self.design, predictor, self.information)

    def _random_intercepts(self, predictor: int, keys: Collection[str]) -> list[str]:
        """Return the smooths whose only variable is one of some factors."""
        layout = self.design.layout
        labels: list[str] = []
        for at, source in layout.penalised.items():
            needed = source.needs(source.labels)
            if predictor in layout.predictors_of(at) and len(needed) == 1 and needed[0] in keys:
                labels += source.labels
        return labels

    def _coded(self, function: TermFunction, keys: Collection[str]) -> Coded | None:
        """Return the parametric terms that change with some variables, if there are any."""
        layout, predictor = self.design.layout, function.predictor
        terms, columns, maps = [], [], []
        for at, source in parametric_sources(layout, predictor).items():
            changing = [
                own for own in terms_with(source.terms, keys) if own.label == function.label or not self.apart
            ]
            if not changing or (function.parametric and function.label not in source.labels):
                continue
            chosen = np.array([term in changing for term in source.terms for _ in term.names])
            to_columns = source.to_public()[chosen]
            used = np.flatnonzero(abs(to_columns).sum(axis=0))
            terms += changing
            columns.append(layout.starts[at] + used)
            maps.append(to_columns[:, used])
        if not terms:
            return None
        by_label = coded_means(layout, predictor, self._overall(predictor))
        means = np.concatenate([by_label[term.label] for term in terms])
        margins = self.margins() if any(len(term.parts) > 1 for term in terms) else {}
        joined = maps[0] if len(maps) == 1 else linalg.block_diag(*map(as_array, maps))
        return Coded(terms, margins, means, np.concatenate(columns), joined)

    def is_centred(self, term: TermFunction) -> bool:
        """Whether a term is made to average zero over the data, the intercept taking up the rest."""
        if term.parametric:  # it is shown less its mean
            return True
        copies = [own for own in self.design.smooths if own.label in term.source.labels]
        if copies[0].centring == "approximate":
            return self._is_nearly_centred(term, copies)
        return copies[0].centring == "exact"

    def _is_nearly_centred(self, term: TermFunction, copies: Sequence[Term]) -> bool:
        """Whether approximate centring came near enough on this data, as it does not for correlated margins."""
        if term.source.by and term.source.by.skipped:  # the first level's rows have no columns to measure by
            return True
        gram = self.gram()
        overall = mean_row(self.design.layout, term.predictor, gram)
        spans = [self.design.columns(own) for own in copies]
        functions = as_array(copies[0].from_public)
        means = sum(overall[span] for span in spans) @ functions
        products = sum(gram.block(span) for span in spans)
        sizes = np.sqrt(np.sum(functions * (products @ functions), axis=0) / self.rows)
        return bool((np.abs(means) <= _NEARLY_CENTRED * sizes).all())

    def arbitrary(self, contrasts: Contrasts) -> Array:
        """Mark the values of an interaction that depend on which of its aliased coefficients was dropped."""
        layout, coded = self.design.layout, contrasts.coded
        if not (coded and coded.margins and self.design.aliases.size):
            return np.zeros(len(contrasts), dtype=bool)
        aliases = np.pad(self.design.aliases, ((0, layout.size - len(self.design.aliases)), (0, 0)))
        labels = [term.label for term in coded.terms]
        within = [
            own for own in aliases.T if np.allclose(share_of(layout, own, labels), own, atol=_ESTIMABLE)
        ]
        # One generic combination of the aliases vanishes only where all of them do.
        mixture = sum((np.sqrt(at + 2) * own for at, own in enumerate(within)), np.zeros(layout.size))
        return np.abs(contrasts.times(mixture)) > _ESTIMABLE
