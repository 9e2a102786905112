"""What the arguments that tie rows together have in common: AR(1) errors and NCV's neighbourhoods."""

from dataclasses import replace

from gamformula.errors import DataError, FormulaError, suggest
from gamformula.formula.table import Table
from gamformula.formula.values import Column
from gamformula.models.additive.stages import Prepared

_MOST_DENSE_LEVELS = 3000


def without_elimination(prepared: Prepared, reason: str, advice: str) -> Prepared:
    """Treat the largest random effect as any other term, where its structure is of no use."""
    layout = prepared.layout
    for source in layout.sparse_sources(wider_than=_MOST_DENSE_LEVELS):
        raise DataError(
            f"{source.labels[0]} {reason}, which limits it to "
            f"{_MOST_DENSE_LEVELS:,} coefficients; it has {source.width:,}. {advice}"
        )
    return replace(prepared, layout=layout.dense())


def named_column(table: Table, name: str, argument: str) -> Column:
    """Return the column that an argument names."""
    if name not in table:
        raise FormulaError(f"`{argument}`: no column named {name!r}.{suggest(name, table.names)}")
    return table.column(name)
