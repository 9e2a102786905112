"""The model against which the deviance explained is measured."""

from functools import partial

import numpy as np

from gamformula.data.base import Data
from gamformula.design.layout import Layout
from gamformula.design.parametric import ParametricColumns
from gamformula.design.shards import ModelShards
from gamformula.families import Family
from gamformula.fit import pirls
from gamformula.fit.factory import make_problem
from gamformula.fit.shards import Predicted
from gamformula.fit.totals import Totals
from gamformula.formula.coding import INTERCEPT, CodedTerm
from gamformula.matrix import Transform


def null_deviance(data: Data, layout: Layout, totals: Totals, family: Family, intercept: bool) -> float:
    """Return the deviance of the model that keeps only a layout's offsets and any intercepts."""
    count = family.predictors
    terms = [CodedTerm(f"{INTERCEPT}{k}", (), (INTERCEPT,)) for k in range(count)]
    sources = [ParametricColumns((term,), np.zeros(1), np.eye(1), np.zeros(1, dtype=bool)) for term in terms]
    shards = ModelShards(data, Layout.of(sources, range(count), layout.offsets))
    problem = make_problem(shards, family, Transform(()), totals)
    intercepts = pirls.unpenalised_fit(problem, count) if intercept else np.zeros(count)
    return float(shards.sum_predicted(intercepts, partial(_deviance, family)))


def _deviance(family: Family, rows: Predicted) -> float:
    return family.deviance(rows.response, rows.eta).sum()
