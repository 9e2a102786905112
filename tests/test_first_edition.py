"""A model saved by release 0.1.0 computes its variables as it did at the fit.

The stored model and its fitted values were written by running this file with that release.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from support import close

import gamformula as gf

MODEL = Path(__file__).parent / "saved" / "first-edition.gam"
TERMS = [
    "round(dose, 1)",
    "floor(log(size, 10))",
    "I((3 * tenths) %in% c(0.3, 0.9))",
    "I(code == '250.1')",
    "factor(padded, levels=c(7, 8))",
    "I(single > 0.35)",
    "factor(nullable)",
    "factor(stamp)",
    "tenths:I(stamp >= '2020-06-01 04:00:02.4692')",
    "factor(wait)",
    "I(id %% 7)",
    "factor(rounded_id)",
    "ifelse(tenths > 0.5, TRUE, FALSE)",
    "s(compact_date, k=4)",
]


def awkward():
    rng, rows = np.random.default_rng(4), 120
    midnight = pd.Timestamp("2020-06-01", tz="America/New_York")
    return pd.DataFrame(
        {
            "y": rng.normal(size=rows),
            "dose": rng.choice([0.15, 0.35, 0.65], rows),
            "size": rng.choice([10, 1000, 10**6], rows),
            "tenths": rng.integers(0, 10, rows) / 10,
            "code": rng.choice(["250.10", "401"], rows),
            "padded": rng.choice(["007", "008"], rows),
            "single": rng.choice([0.15, 0.35, 0.65], rows).astype("float32"),
            "nullable": pd.array(rng.choice([0.1, 0.2], rows), "Float32"),
            "stamp": midnight + pd.to_timedelta(1_234_567 * rng.integers(0, 4, rows), "us"),
            "wait": pd.to_timedelta(1_234_567 * rng.integers(1, 4, rows), "us"),
            "id": 1234567890123456000 + 1001 * rng.integers(0, 5, rows),
            "rounded_id": 1234567890123456000.0 + 1024 * rng.integers(0, 3, rows),
            "compact_date": (20200601 + rng.integers(0, 30, rows)).astype(str),
        }
    )


def test_its_predictions_are_still_its_fitted_values(tmp_path):
    fitted = json.loads(MODEL.with_suffix(".json").read_text())
    gf.load(MODEL).save(tmp_path / "again.gam")
    for path in (MODEL, tmp_path / "again.gam"):
        close(gf.load(path).predict(awkward()), fitted, 1e-6, 1e-8)


def test_a_new_model_keeps_to_r_when_loaded(tmp_path):
    gf.lm("y ~ round(dose, 1)", awkward()).save(tmp_path / "new.gam")
    columns = gf.load(tmp_path / "new.gam").predict({"dose": [0.15, 0.35, 0.65]}, type="lpmatrix")
    close(columns.iloc[:, 1], [0.1, 0.3, 0.7])


if __name__ == "__main__":
    fit = gf.gam(f"y ~ {' + '.join(TERMS)}", awkward())
    fit.save(MODEL)
    MODEL.with_suffix(".json").write_text(json.dumps(fit.fitted.round(10).tolist()))
