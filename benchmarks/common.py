"""What the benchmarks share: timing, running R on the same data, and printing a table.

R is found through the environment variable RSCRIPT, by default `Rscript`.
"""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd
from tabulate import tabulate

R_PRELUDE = """
suppressMessages({library(mgcv); library(jsonlite)})
table_ <- function(name) data.table::fread(paste0(name, ".csv"), stringsAsFactors = TRUE, data.table = FALSE)
best_time <- function(run, budget = 1.5) {
  times <- c()
  while (sum(times) < budget) times <- c(times, system.time(value <- run())[["elapsed"]])
  list(seconds = min(times), value = value)
}
"""


def best_time(run, budget=1.5):
    """Call `run` for about `budget` seconds, at least twice. Return its best time and its last result."""
    times = []
    while sum(times) < budget or len(times) < 2:
        start = time.perf_counter()
        value = run()
        times.append(time.perf_counter() - start)
    return min(times), value


def run_r(code, threads=1, **tables: pd.DataFrame):
    """Run R code in which each keyword is a data frame, and return the value of its last expression.

    The code may call `best_time(function() ...)`, which gives `list(seconds=, value=)`.
    """
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables.items():
            table.to_csv(Path(folder, f"{name}.csv"), index=False)
        loading = "".join(f'{name} <- table_("{name}")\n' for name in tables)
        writing = 'write_json(result, "result.json", digits = NA, auto_unbox = TRUE, na = "null")'
        Path(folder, "script.R").write_text(f"{R_PRELUDE}{loading}result <- {{\n{code}\n}}\n{writing}\n")
        environment = os.environ | {"OPENBLAS_NUM_THREADS": str(threads), "LC_COLLATE": "C"}
        subprocess.run(
            [os.environ.get("RSCRIPT", "Rscript"), "script.R"], cwd=folder, env=environment, check=True
        )
        return json.loads(Path(folder, "result.json").read_text())


def show(rows):
    """Print a list of dicts as a Markdown table."""
    print(tabulate(rows, headers="keys", tablefmt="github", floatfmt=".3g"), flush=True)
