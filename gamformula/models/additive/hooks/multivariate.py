"""The multivariate normal family takes a response from each formula."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gamformula.families import Family, MultivariateNormal, Response
from gamformula.fit.shards import Predicted
from gamformula.formula.parse import parse_formula
from gamformula.formula.syntax import Call, Name, Node
from gamformula.formula.terms import Formula
from gamformula.inference.held_out import Outcome
from gamformula.linalg import Array
from gamformula.models.additive import engine
from gamformula.models.additive.hooks.base import Expand, FamilyHooks, bound_columns
from gamformula.models.additive.stages import FitOptions, Optimum, Prepared

_MOST_ROUNDS, _NEAR = 6, 0.5


class MultivariateHooks(FamilyHooks):
    """The multivariate normal family's hooks."""

    def read_formulas(self, texts: Any, columns: list[str], expand: Expand) -> list[Formula]:
        """Give the first formula all the responses, as the columns of a matrix. A dot stands for none of them."""
        if not isinstance(texts, list | tuple) or sum(bool(_response_columns(text)) for text in texts) < 2:
            return expand(texts, columns)
        in_responses = {name for text in texts for name in _response_columns(text)}
        covariates = [name for name in columns if name not in in_responses]
        formulas: list[Formula] = []
        responses: dict[str, Node] = {}
        for text in texts:
            if formulas and not _response_columns(text):
                _require_left_side(text)
                formulas.append(expand([texts[0], text], covariates)[1])
                continue
            formulas.append(expand([text, "~ 1"], covariates)[0])  # read as the first of a list
            response = formulas[-1].response
            if responses.setdefault(response.label, response) is not response:
                raise response.error("the mvn family needs a different response in each formula")
        first = formulas[0]
        place = first.response.source, first.response.start, first.response.end
        matrix = Call(*place, Name(*place, "cbind"), tuple(responses.values()), (None,) * len(responses))
        return [replace(first, response=matrix), *formulas[1:]]

    def optimise(self, prepared: Prepared, options: FitOptions) -> tuple[Prepared, Optimum]:
        family, names = prepared.family, tuple(map(_name, bound_columns(prepared.formulas[0].response)))
        assert isinstance(family, MultivariateNormal)
        if len(set(names)) == family.predictors:
            family = family.named(names)
        # Alternate rough fits with the covariance of their residuals, until the search has only a short way to go.
        family, rough = family.estimating(False), replace(options, robust=None)
        for _ in range(_MOST_ROUNDS):
            found = engine.optimise(replace(prepared, family=family), rough, rough=True)
            columns = found.problem.to_columns @ found.coefficients
            products = found.problem.shards.sum_predicted(columns, partial(_whitened_products, family))
            covariance = products / prepared.totals.rows
            family = family.rebased(covariance)
            if np.abs(covariance - np.eye(family.predictors)).max() < _NEAR:
                break
        return super().optimise(replace(prepared, family=family.estimating(True)), options)

    def residual_columns(self, family: Family, response: Response, eta: Array, kind: str) -> Array:
        """As in mgcv, deviance residuals are made independent. The others treat each response by itself."""
        assert isinstance(family, MultivariateNormal)
        raw = response.columns - eta
        if kind in ("response", "working"):
            return raw
        if kind == "deviance":
            return family.whitened_residuals(response, eta)
        return raw * np.sqrt(response.weights[:, None] / family.covariance.diagonal())

    def outcomes(self, family: Family, response: Response, eta: Array, scale: Array | float) -> list[Outcome]:
        assert isinstance(family, MultivariateNormal)
        columns = zip(
            family.response_names, eta.T, response.columns.T, family.covariance.diagonal(), strict=True
        )
        weights = response.weights
        return [
            Outcome(name, means, means, y, weights, variance / weights)
            for name, means, y, variance in columns
        ]


def _whitened_products(family: MultivariateNormal, rows: Predicted) -> Array:
    whitened = family.whitened_residuals(rows.response, rows.eta)
    return whitened.T @ whitened


def _response_columns(text: str) -> list[str]:
    """Name the columns on a formula's left side. One that numbers linear predictors has none."""
    left = parse_formula(text)[0]
    return [node.name for node in left.walk() if isinstance(node, Name)] if left else []


def _require_left_side(text: str) -> None:
    left, right = parse_formula(text)
    if left is None:
        raise right.error(
            "under mvn a formula needs a response before '~', or the numbers of the responses that share its "
            "terms, as in 1 + 2 ~ s(x) - 1"
        )


def _name(node: Node) -> str:
    return node.name if isinstance(node, Name) else node.label
