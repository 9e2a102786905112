"""What the arguments that tie rows together have in common: correlated errors and NCV's neighbourhoods."""

from dataclasses import replace

from gamformula.data.source import Source
from gamformula.design.columns import Columns
from gamformula.design.parametric import ParametricColumns
from gamformula.errors import DataError, FormulaError, suggest
from gamformula.families import ExponentialFamily, Family
from gamformula.fit.correlations import Groups
from gamformula.formula.table import Table
from gamformula.formula.values import Column
from gamformula.models.additive.stages import Prepared

_MOST_DENSE_LEVELS = 3000


def check_correlated(argument: str, estimated: bool, family: Family, method: str, source: Source) -> None:
    """Refuse, before any work, a request for correlated errors that cannot be met."""
    if not isinstance(family, ExponentialFamily):
        raise FormulaError(
            f'`{argument}` needs an exponential family, such as "gaussian", "binomial" or "Gamma", not '
            f'{family.name}. For overdispersed counts, use "quasipoisson".'
        )
    if method == "NCV" or (method == "GCV" and estimated):
        which = "An estimated " if method == "GCV" else ""
        raise FormulaError(
            f'{which}`{argument}` cannot be combined with method="{method}"; use "REML" or "ML"'
        )
    source.require_memory(f"`{argument}` needs the rows in memory")


def with_groups(prepared: Prepared, groups: Groups, group_name: str, advice: str) -> Prepared:
    """Let whitening mix the rows of a group. A random effect whose level changes within one must be dense."""
    layout = prepared.layout
    if not layout.sparse_sources():
        return prepared
    rows = prepared.sample.take(groups.order)
    changing = [
        source
        for source in layout.sparse_sources()
        if layout.matrices(rows, source.labels)[0][0].would_join_levels(~groups.firsts)
    ]
    if not changing:
        return prepared
    return without_elimination(prepared, changing, f"changes level within {group_name}", advice)


def without_elimination(prepared: Prepared, sources: list[Columns], reason: str, advice: str) -> Prepared:
    """Treat some large terms as any others, where their structure is of no use.

    A plain factor or a field is limited only by memory.
    """
    for source in sources:
        is_random_effect = not (isinstance(source, ParametricColumns) or source.ties().nnz)
        if is_random_effect and source.width > _MOST_DENSE_LEVELS:
            raise DataError(
                f"{source.labels[0]} {reason}, which limits it to "
                f"{_MOST_DENSE_LEVELS:,} coefficients; it has {source.width:,}. {advice}"
            )
    return replace(prepared, layout=prepared.layout.dense(sources))


def named_column(table: Table, name: str, argument: str) -> Column:
    """Return the column that an argument names."""
    if name not in table:
        raise FormulaError(f"`{argument}`: no column named {name!r}.{suggest(name, table.names)}")
    return table.column(name)
