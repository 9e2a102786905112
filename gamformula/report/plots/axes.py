"""Put a covariate on an axis: numbers, levels, dates or durations."""

import pandas as pd
from matplotlib import dates
from matplotlib.axis import Axis

from gamformula.inference.covariates import Covariate
from gamformula.linalg import Array
from gamformula.report.plots.canvas import plain

_DURATIONS = (("days", 1.0), ("hours", 1 / 24), ("minutes", 1 / 1440), ("seconds", 1 / 86400))


def _duration_unit(covariate: Covariate) -> tuple[str, float]:
    span = covariate.values[1] - covariate.values[0]
    return next((unit for unit in _DURATIONS if span >= 3 * unit[1]), _DURATIONS[-1])


def positions(covariate: Covariate, table: pd.DataFrame) -> Array:
    """Return where a table's rows lie along a covariate's axis."""
    column = table[covariate.name]
    if covariate.levels:
        return column.cat.codes.to_numpy(dtype=float)
    if covariate.unit == "duration":
        return column.dt.total_seconds().to_numpy() / 86400 / _duration_unit(covariate)[1]
    if covariate.unit == "time":
        return dates.date2num((column.dt.tz_convert(None) if column.dt.tz else column).to_numpy())
    return column.to_numpy()


def label_axis(axis: Axis, covariate: Covariate) -> None:
    """Name an axis, and give dates their own ticks."""
    unit = f" ({_duration_unit(covariate)[0]})" if covariate.unit == "duration" else ""
    axis.set_label_text(plain(covariate.name) + unit)
    if covariate.unit == "time":
        zone = covariate.shown(covariate.values).tz
        axis.axis_date(zone)
        locator = dates.AutoDateLocator(zone, minticks=3, maxticks=8)
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
