"""The record of the process that correlated errors follow."""

from gamformula.fit.processes import ArmaProcess, ExchangeableProcess, MarkovProcess, Process, SpatialProcess
from gamformula.storage.records import Entries, Record, read_entries, write_entries

_PROCESSES: dict[str, tuple[type[Process], dict[str, str]]] = {
    "ARMA": (ArmaProcess, {"autoregressive": "autoregressive", "moving_average": "moving_average"}),
    "continuous AR(1)": (MarkovProcess, {"log_correlation": "log_correlation"}),
    "exchangeable": (ExchangeableProcess, {"correlation": "correlation"}),
    "spatial": (SpatialProcess, {"range": "range", "nugget": "nugget", "power": "power", "metric": "metric"}),
}


def write_process(process: Process) -> Entries:
    """Return the record of a process."""
    name = {kind: name for name, (kind, _) in _PROCESSES.items()}[type(process)]
    return {"process": name, **write_entries(process, _PROCESSES[name][1])}


def read_process(record: Record) -> Process:
    """Undo `write_process`."""
    kind, entries = _PROCESSES[record.choice("process", _PROCESSES)]
    return kind(**read_entries(record, entries))
