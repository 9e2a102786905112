"""The tables of tests: R's summary, and the tests of nonlinearity."""

import pandas as pd

from gamformula.inference import tables
from gamformula.inference.nonlinearity import nonlinearity_table
from gamformula.models.additive.model import Model
from gamformula.report.summary import Summary


def summarise(model: Model) -> Summary:
    """Test each coefficient, parametric term and smooth."""
    inputs = (model.posterior, model.design, model.statistics.test_df)
    return Summary(
        model.kind,
        model.formula,
        model.family.title,
        model.family.link_names,
        tables.parametric_table(*inputs),
        tables.term_table(*inputs),
        tables.smooth_table(*inputs),
        model.statistics,
        model.remarks,
        model.warnings,
    )


def nonlinearity(model: Model) -> pd.DataFrame:
    """Test each smooth against a straight line or a plane."""
    return nonlinearity_table(model.posterior, model.design, model.statistics.test_df)
