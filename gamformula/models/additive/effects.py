"""`effect` and `difference` for gam, lm and glm."""

from typing import Any

import pandas as pd

from gamformula.errors import FormulaError, choose, listing
from gamformula.inference.averaging import WithGuesses
from gamformula.inference.effects import Estimator
from gamformula.inference.functions import TermFunction, term_function
from gamformula.models.additive import prediction
from gamformula.models.additive.predicting import Predicting
from gamformula.models.output import critical_value
from gamformula.threads import numerics


class Effects(Predicting):
    """The part of `Fit` that tabulates terms."""

    @numerics()
    def effect(
        self,
        term: str,
        at: Any = None,
        derivative: int = 0,
        simultaneous: bool = False,
        level: float = 0.95,
        *,
        along: str | None = None,
        scale: str = "link",
        with_mean: bool = True,
        unconditional: bool = False,
    ) -> pd.DataFrame:
        """Tabulate a term, or a derivative of it, with a confidence band.

        Parameters
        ----------
        term : str
            As the summary names it. ``"s(x):g"`` stands for all levels of a `by` factor, and a
            covariate's name will do if only one term uses it. A parametric term is centred on its training
            mean, an interaction includes the lower-order terms within it, and any other variables that a term
            interacts with are averaged over the training rows.
        at : table, dict or sequence, optional
            Where to evaluate it; by default, on a grid over the training range. A sequence gives values of
            the first covariate. Covariates that are left out run over their grid.
        derivative : {0, 1, 2}
            For dates and durations, derivatives are per day.
        simultaneous : bool, default False
            Widen the band so that it holds at all the points at once, rather than at each.
        level : float, default 0.95
        along : str, optional
            The covariate of the derivative; by default, the first numeric one.
        scale : {"link", "response"}
            The second adds the training mean of all other terms, but no offset, and undoes the link.
        with_mean : bool, default True
            Include the uncertainty of the intercept in that of a centred term, which improves coverage.
            Without it a smooth's `se` is that of ``predict(type="terms")``.
        unconditional : bool, default False
            Allow for uncertainty in the smoothing parameters too.

        Returns
        -------
        DataFrame
            The term's covariates, then `estimate`, `se`, `lower` and `upper`.
        """
        estimator = self._estimator(level, simultaneous, unconditional, with_mean, scale)
        return estimator.effect(self._function(self._labels(term)), at, _order(derivative, along), along)

    @numerics()
    def difference(
        self,
        term: str,
        first: Any = None,
        second: Any = None,
        at: Any = None,
        derivative: int = 0,
        simultaneous: bool = False,
        level: float = 0.95,
        *,
        along: str | None = None,
        main_effect: bool = True,
        unconditional: bool = False,
    ) -> pd.DataFrame:
        """Tabulate a term at one level of its factor less the same at another, on the scale of the link.

        Parameters
        ----------
        term : str
            A smooth with a `by` factor, such as ``"s(x):g"``, or any other term that has a factor. Of
            several factors, the last is compared. ``"s(x)"`` will do beside ``s(x, by=ordered(g))``.
        first, second : level, optional
            One that is left out runs over all other levels. With neither, each level is compared with
            every earlier one.
        at, derivative, simultaneous, level, along, unconditional
            As for `effect`. A simultaneous band holds for all the pairs at once.
        main_effect : bool, default True
            Include the factor's parametric terms and random intercepts, so that the result is the whole
            difference between the groups. Without it, only the shapes of the centred smooths are compared.

        Returns
        -------
        DataFrame
            The other covariates, `first` and `second`, then `estimate`, `se`, `lower` and `upper`.
        """
        function = self._grouped(term)
        if not function.parametric:
            function = self._function(list(function.source.labels))
        estimator = self._estimator(level, simultaneous, unconditional, False, "link")
        return estimator.difference(
            function, (first, second), at, _order(derivative, along), along, main_effect
        )

    def _grouped(self, name: Any) -> TermFunction:
        """Resolve the term of a difference. One with no factor stands for the term that varies it by a factor."""
        try:
            named = [self._function(self._labels(name))]
        except FormulaError:
            if not isinstance(name, str) or not (matches := self._matches(name)):
                raise
            named = [self._function(labels) for labels in matches]
        if not any(function.factors for function in named):
            shared = _numeric_names(named[0])
            others = (labels for labels in self._term_groups() if self._uses_all(labels, shared))
            named += [own for own in map(self._function, others) if _numeric_names(own) == shared]
        grouped = [own for own in named if own.factors and own.predictor == named[0].predictor]
        if len(grouped) > 1:
            choices = listing([own.label for own in grouped])
            raise FormulaError(f"{name} varies with a factor in several terms. Name one of {choices}.")
        return (grouped or named)[0]

    def _uses_all(self, labels: list[str], names: set[str]) -> bool:
        model = self._model
        return names <= {model.recipe.uses[key].node.label for key in model.design.layout.needs(labels)}

    def _function(self, labels: list[str]) -> TermFunction:
        design = self._model.design
        function = term_function(design.layout, self._model.recipe, labels, self._derived.ranges)
        if function.parametric:
            names = [name for term in function.source.terms if term.label in labels for name in term.names]
            if self.coef[names].isna().all():
                raise FormulaError(
                    f"{function.label} cannot be told apart from the other terms, so it has no effect of its own"
                )
        return function

    def _term_groups(self) -> list[list[str]]:
        """List the terms that have variables, with the levels of a `by` factor together."""
        groups = []
        for source in self._model.design.layout.sources:
            labels = [label for label in source.labels if source.needs({label})]
            groups += [labels] if getattr(source, "by", None) else [[label] for label in labels]
        return groups

    def _labels(self, name: Any) -> list[str]:
        """Resolve a term's name, or a shorter one that fits a single term: a covariate, or no `by`."""
        if not isinstance(name, str):
            raise FormulaError(f"`term` must be the name of one term, such as 's(x)', not {name!r}")
        model = self._model
        try:
            return prediction.find_terms(model.design, name, "term")
        except FormulaError:
            if len(matches := self._matches(name)) != 1:
                raise
            return matches[0]

    def _matches(self, name: str) -> list[list[str]]:
        return [labels for labels in self._term_groups() if self._goes_by(labels, name)]

    def _goes_by(self, labels: list[str], name: str) -> bool:
        nodes = [self._model.recipe.uses[key].node for key in self._model.design.layout.needs(labels)]
        columns = {getattr(part, "name", None) for node in nodes for part in node.walk()}
        return name in columns or labels[0].startswith(name.replace(" ", "") + ":")

    def _estimator(
        self, level: float, simultaneous: bool, unconditional: bool, with_mean: bool, scale: str
    ) -> Estimator:
        design, df, links = self._model.design, self._model.statistics.test_df, None
        multiple = critical_value(level, df)
        if choose("scale", scale, ("link", "response")) == "response":
            if not self.family.outputs_are_linked:
                raise FormulaError(
                    f"in the {self.family.name} family the response is not a link's inverse of one predictor. "
                    'Use scale="link", or predict() on a grid.'
                )
            links = list(self.family.outputs.values())
        return Estimator(
            design,
            design.to_columns @ self._model.posterior.coefficients,
            design.to_columns.congruent(self._covariance(unconditional)),
            lambda: self._derived.gram,
            self._model.posterior.information,
            lambda: WithGuesses(self._derived.margins, design.layout, self._derived.ranges),
            self._model.separated,
            self.nobs,
            level,
            df,
            multiple,
            simultaneous,
            with_mean,
            links,
        )


def _numeric_names(function: TermFunction) -> set[str]:
    return {function.covariates[at].node.label for at in function.numeric}


def _order(derivative: Any, along: str | None) -> int:
    if not (pd.api.types.is_scalar(derivative) and derivative in (0, 1, 2)):
        raise FormulaError(f"derivative must be 0, 1 or 2, not {derivative!r}")
    if along is not None and not derivative:
        raise FormulaError("`along` names the covariate of a derivative. Pass derivative=1 or 2 with it.")
    return int(derivative)
