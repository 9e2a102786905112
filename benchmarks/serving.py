"""The time that `predict` takes for one row of the README's model, and for a batch.

    python benchmarks/serving.py

Each figure is the median of 2,000 calls, one after another.
"""

import json
import timeit

import numpy as np
from common import show

import gamformula as gf

FORMULA = "y ~ s(age, k=10) + cc(hour) + te(lon, lat) + factor(edu)"
CALLS = 2000


def milliseconds(fit, new, **options):
    return 1000 * np.median(timeit.repeat(lambda: fit.predict(new, **options), number=1, repeat=CALLS))


def main():
    data = gf.datasets.example()
    fit = gf.gam(FORMULA, data)
    records = json.loads(data.head(100).to_json(orient="records"))
    inputs = {
        "A record": records[0],
        "A DataFrame of one row": data.head(1),
        "A list of 100 records": records,
    }
    show(
        [
            {
                "input": name,
                "the mean, ms": milliseconds(fit, new),
                "with a confidence interval": milliseconds(fit, new, interval="confidence"),
                "with a prediction interval": milliseconds(fit, new, interval="prediction"),
            }
            for name, new in inputs.items()
        ]
    )


if __name__ == "__main__":
    main()
