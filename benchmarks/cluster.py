"""Fit the README's formula, binomial, from Parquet on two local workers of 2 GB each.

python benchmarks/cluster.py [--rows 50000000]
"""

import argparse
import pickle
import tempfile
import time

import dask.dataframe as dd
import numpy as np
from common import show
from distributed import Client, LocalCluster
from workloads import DAY, README, error, simulate

import gamformula as gf
from gamformula.models.distributed import DaskData

PARTITION_ROWS = 1_000_000


def record_passes(passes):
    """Note the time of each pass over all the rows, and the sizes of the function sent and the sum returned."""
    usual = DaskData.sum

    def recorded(self, function, *arguments):
        start = time.perf_counter()
        result = usual(self, function, *arguments)
        if self.read.__name__ == "chunk":  # not the pilot's sample
            passes.append(
                (time.perf_counter() - start, len(pickle.dumps(function)), len(pickle.dumps(result)))
            )
        return result

    DaskData.sum = recorded


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    partitions, passes = parser.parse_args().rows // PARTITION_ROWS, []
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "memory_limit": "2GB",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(partitions):
            part = simulate(README, "binomial", PARTITION_ROWS, seed=seed)
            part.drop(columns="truth").to_parquet(f"{folder}/{seed:04}.parquet")
        record_passes(passes)
        with LocalCluster(**settings) as cluster, Client(cluster):
            start = time.perf_counter()
            fit = gf.gam(README, dd.read_parquet(folder), "binomial", knots=DAY, progress=False)
            seconds = time.perf_counter() - start
    longest, sent, returned = np.max(passes, axis=0)
    figures = {
        "Rows": f"{fit.nobs:,}",
        "Seconds": seconds,
        "Summing passes": len(passes),
        "Longest pass, s": longest,
    }
    sizes = {
        "kB to a worker": sent / 1e3,
        "kB from a partition": returned / 1e3,
        "Error": error(fit.predict(part), part),
    }
    show([figures | sizes])


if __name__ == "__main__":
    main()
