"""Fit the README's formula, binomial, from Parquet on two local workers of 2 GB each.

python benchmarks/cluster.py [--rows 50000000] [--partitions 50]
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
from common import show
from distributed import Client, LocalCluster
from workloads import DAY, README, error, simulate

import gamformula as gf
from gamformula.data.distributed import DaskData, DaskSource
from gamformula.models.additive import engine

PARTITION_ROWS = 1_000_000
CLUSTER = {
    "n_workers": 2,
    "threads_per_worker": 1,
    "memory_limit": "2GB",
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
}


def usage(client):
    """The time so far, the processor time of all processes, and the bytes that workers have sent to any process."""
    processor = time.process_time() + sum(client.run(time.process_time).values())
    exchanged = sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())
    return np.array([time.perf_counter(), processor, exchanged / 1e6])


def described(spent):
    return dict(zip(("Seconds", "CPU seconds", "MB sent by workers"), spent, strict=True))


def record_stages(client, stages):
    """Note the cost of each reading of the frame, and of the pilot fit, which needs none."""
    within = []

    def record(owner, method, name):
        usual = getattr(owner, method)

        def recorded(*arguments):
            is_of_pilot = isinstance(arguments[0], DaskData) and type(arguments[0]) is not DaskData
            if within or is_of_pilot:
                return usual(*arguments)
            within.append(usage(client))
            result = usual(*arguments)
            stages.append({"Stage": name, **described(usage(client) - within.pop())})
            return result

        setattr(owner, method, recorded)

    record(DaskSource, "sample", "Sample of rows")
    record(engine, "_fit_thinned", "Pilot fit")
    record(DaskData, "_take_pass", "Pass over the frame")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--partitions", type=int, help="by default, one for each million rows")
    options, stages = parser.parse_args(), []
    partitions = options.partitions or max(options.rows // PARTITION_ROWS, 1)
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(**CLUSTER) as cluster,
        Client(cluster) as client,
    ):
        for seed in range(partitions):
            part = simulate(README, "binomial", options.rows // partitions, seed=seed)
            part.drop(columns="truth").to_parquet(f"{folder}/{seed:04}.parquet")
        record_stages(client, stages)
        before = usage(client)
        fit = gf.gam(README, dd.read_parquet(folder), "binomial", knots=DAY, progress=False)
        spent = usage(client) - before
        for file in Path(folder).iterdir():
            file.unlink()
        fit.save(f"{folder}/model.gam")  # it needs all that is derived from the rows
        peaks = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        figures = {
            "Rows": f"{fit.nobs:,}",
            **described(spent),
            "Largest worker, GB": max(peaks.values()) * 1024 / 1e9,
            "Error": error(fit.predict(part), part),
        }
    show([figures])
    show(stages)


if __name__ == "__main__":
    main()
