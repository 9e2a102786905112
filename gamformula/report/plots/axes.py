"""Put a covariate on an axis: numbers, levels, dates or durations."""

from typing import Any

import pandas as pd
from matplotlib import dates
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, Locator, LogLocator, MaxNLocator, NullLocator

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
    if isinstance(column.dtype, pd.CategoricalDtype):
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


def place_column(axis: Axis, column: pd.Series) -> Any:
    """Label an axis for a column of numbers, times or durations, and return the column's places along it."""
    axis.set_label_text(plain(column.name) + " (days)" * (column.dtype.kind == "m"))
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy() / 86400
    if column.dtype.kind != "M":
        return column.to_numpy(dtype=float)
    locator = dates.AutoDateLocator(column.dt.tz, minticks=3, maxticks=8)
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator, column.dt.tz))
    return dates.date2num(column.dt.to_pydatetime())


def as_ratios(axis: Axis) -> None:
    """Make an axis logarithmic, so that a halving is as long as a doubling, and label it with plain numbers."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    axis.set_major_locator(_RatioLocator())
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


class _RatioLocator(Locator):
    """Round ticks, however narrow the range."""

    def __call__(self) -> Any:
        assert self.axis is not None
        low, high = sorted(self.axis.get_view_interval())
        if high < 4 * low:
            return MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(low, high)
        return LogLocator(subs=(1, 2, 5) if high < 5000 * low else (1,), numticks=12).tick_values(low, high)
