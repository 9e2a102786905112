"""Fit the README's formula, binomial, from Parquet on two local workers of 2 GB each.

python benchmarks/cluster.py [--rows 50000000]
"""

import argparse
import pickle
import resource
import tempfile
import time

import dask.dataframe as dd
from common import show
from distributed import Client, LocalCluster
from workloads import DAY, README, error, simulate

import gamformula as gf
from gamformula.data.distributed import DaskData
from gamformula.design.shards import ModelShards

PARTITION_ROWS = 1_000_000
CLUSTER = {
    "n_workers": 2,
    "threads_per_worker": 1,
    "memory_limit": "2GB",
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
}


def exchanged(client):
    """The bytes that the workers have so far fetched from each other."""
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


def record_passes(client, passes):
    """Note the time and the traffic of each of the engine's passes over all the rows."""
    usual, whole = DaskData.sum, []

    def recorded(self, function, *arguments):
        whole.append(self)  # the first pass is not the pilot's
        if self is not whole[0] or function.func.__module__ != ModelShards.__module__:
            return usual(self, function, *arguments)
        before, start = exchanged(client), time.perf_counter()
        result = usual(self, function, *arguments)
        seconds = time.perf_counter() - start
        passes.append(
            {
                "Pass": len(passes) + 1,
                "Seconds": seconds,
                "kB to each worker": len(pickle.dumps((function, self.reader))) / 1e3,
                "kB from each partition": len(pickle.dumps(result)) / 1e3,
                "kB between workers": (exchanged(client) - before) / 1e3,
            }
        )
        return result

    DaskData.sum = recorded


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    partitions, passes = parser.parse_args().rows // PARTITION_ROWS, []
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(**CLUSTER) as cluster,
        Client(cluster) as client,
    ):
        for seed in range(partitions):
            part = simulate(README, "binomial", PARTITION_ROWS, seed=seed)
            part.drop(columns="truth").to_parquet(f"{folder}/{seed:04}.parquet")
        record_passes(client, passes)
        start = time.perf_counter()
        fit = gf.gam(README, dd.read_parquet(folder), "binomial", knots=DAY, progress=False)
        seconds = time.perf_counter() - start
        peaks = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        figures = {
            "Rows": f"{fit.nobs:,}",
            "Seconds": seconds,
            "Of which set-up and pilot": seconds - sum(one["Seconds"] for one in passes),
            "MB between workers": exchanged(client) / 1e6,
            "Largest worker, GB": max(peaks.values()) * 1024 / 1e9,
            "Error": error(fit.predict(part), part),
        }
    show([figures])
    show(passes)


if __name__ == "__main__":
    main()
