"""gam_many: one formula, many responses."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from gamformula.errors import warn
from gamformula.families import Family
from gamformula.formula.frame import check_env
from gamformula.formula.reading import names_in
from gamformula.formula.sources import as_series
from gamformula.formula.table import Table
from gamformula.models.additive.call import ModelCall, read_gam_call
from gamformula.models.additive.gam import gam
from gamformula.models.additive.many.batch import Job
from gamformula.models.additive.many.left_side import check_stands_alone, names_used, with_left_side
from gamformula.models.additive.many.responses import Responses
from gamformula.models.additive.many.result import ManyFits, troubles
from gamformula.models.additive.many.row_labels import check_order
from gamformula.models.additive.many.spreading import fit_all

_MOST_FITTED = 2**24  # values that are kept without being asked for
_OF_GAM = inspect.signature(gam)


def gam_many(
    formula: str | Sequence[str],
    data: Any,
    responses: Any,
    family: str | Family = "gaussian",
    **arguments: Any,
) -> ManyFits:
    """Fit one model to each of many responses, as `gam` would, but far sooner.

    A response that cannot be fitted stops no other. One `ModelWarning` names those that failed, have gaps or
    have warnings of their own.

    Parameters
    ----------
    formula : str or list of str
        As for `gam`. The name on the left stands for each response in turn, as in ``"y ~ s(x)"``,
        ``"log(y) ~ s(x)"`` or ``"cbind(y, total - y) ~ s(x)"``. The left side may also be left out.
    data : table
        The covariates, in memory.
    responses : table, array, sparse matrix, Dask array or list of str
        A column for each response, with the rows of `data` in the same order; or the names of some of the
        columns of `data`. The columns of an array are named 0, 1, 2 and so on.
    family : str or Family, default "gaussian"
        As for `gam`. Each response gets its own estimate of any parameters, such as the θ of ``"nb"``.
    **arguments
        Any others of `gam`. They apply to every response.

    Returns
    -------
    ManyFits

    Raises
    ------
    FormulaError
        If the formula or an argument cannot be understood.
    DataError
        If `responses` does not match `data`, or no response can be fitted.

    Examples
    --------
    >>> import gamformula as gf
    >>> df = gf.datasets.example()
    >>> fits = gf.gam_many("y ~ s(age) + cc(hour)", df, ["y", "lon", "lat"])
    >>> fits.smooths.query("fdr < 0.01").index.tolist()
    [('y', 's(age)'), ('y', 'cc(hour)')]
    """
    given = _OF_GAM.bind(formula, data, family, **arguments)
    given.apply_defaults()
    bar = given.arguments.pop("progress")
    table = Table(data)
    taken = {*table.names, *table.index.names, *check_env(given.arguments["env"])}
    given.arguments["formula"], name = with_left_side(formula, taken)
    call = read_gam_call(**given.arguments)
    check_stands_alone(call.formula, name, table)

    columns = data if isinstance(data, Mapping) else table.to_pandas()
    read = Responses.read(responses, columns, len(table))
    check_order(responses, data, columns)
    job = Job(call, _covariates(columns, call, read, name), name)
    outcomes = fit_all(job, read, len(table) * len(read.names) <= _MOST_FITTED, bar)
    fits = ManyFits(job, read, table.index, outcomes, bar)
    if lines := troubles(fits):
        warn(f"of {len(fits):,} responses, {'; '.join(lines)}. The result's `warnings` has the reasons.")
    return fits


# It is shown, and explains a wrong argument, as if it listed those of gam.
_own = list(inspect.signature(gam_many).parameters.values())[:-1]
_passed_on = [own for own in _OF_GAM.parameters.values() if own.kind is own.KEYWORD_ONLY]
gam_many.__signature__ = inspect.Signature([*_own, *_passed_on], return_annotation=ManyFits)  # type: ignore[attr-defined]


def _covariates(
    data: Any, call: ModelCall, responses: Responses, placeholder: str
) -> pd.DataFrame | dict[str, Any]:
    """Leave out the columns that are only responses. They would go to every process, and a dot would take them in."""
    nodes = [*(call.correlation.nodes if call.correlation else [])]
    nodes += [use.node for use in call.robust.clusters] if call.robust else []
    named = [*call.arguments.values(), call.ar_start, call.nei, call.robust and call.robust.sampling_weights]
    used = (names_used(call.formula) - {placeholder}) | {name.name for name in names_in(nodes)}
    used |= {own for own in named if isinstance(own, str)}

    def is_only_a_response(column: Any) -> bool:
        if str(column) in used or column not in responses.names:
            return False
        return "." not in used or as_series(data[column]).equals(as_series(responses.column(column)))

    is_kept = [not is_only_a_response(column) for column in data]
    if isinstance(data, pd.DataFrame):
        kept = data.loc[:, is_kept]
        # In a MultiIndex, the response's name would become a tuple.
        return kept.set_axis(kept.columns.to_flat_index(), axis=1)
    return {column: data[column] for column, keep in zip(data, is_kept, strict=True) if keep}
