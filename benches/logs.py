"""Times each reader, and the commands that follow a model, on a short log and a long one.

    python benches/logs.py [readers | commands]

Whole processes on one thread. Prints Markdown.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import hdf5storage
import numpy as np
import polars as pl
import scipy.io
import scipy.signal
from numpy.typing import NDArray
from timing import BINARY, Cost, best, heading, measure, row, run

SIZES = [10_000, 1_000_000]
ROLES = {"time": "t", "states": ["y1", "y2"], "inputs": ["u"]}
LONG = {"long": {"name": "variable", "value": "value"}}


def plant(rows: int) -> pl.DataFrame:
    """Two noisy outputs behind a saturating actuator."""
    random = np.random.default_rng(0)
    u = np.repeat(random.uniform(-2, 2, rows // 10), 10)
    y1 = scipy.signal.lfilter([0, 0.1], [1, -0.9], np.tanh(u))
    y2 = scipy.signal.lfilter([0, 0.1, 0.1], [1, -1.4, 0.6], y1)
    noise = random.normal(0, 0.01, (2, rows))
    columns = {"t": 0.5 * np.arange(rows), "u": u, "y1": y1 + noise[0], "y2": y2 + noise[1]}
    return pl.DataFrame(columns).select(pl.all().round(6))


def arrays(log: pl.DataFrame) -> dict[str, NDArray[np.float64]]:
    return {column.name: column.to_numpy(writable=True) for column in log}


def stamped(log: pl.DataFrame) -> pl.DataFrame:
    return log.with_columns(pl.from_epoch((1000 * pl.col("t")).cast(int), "ms"))


WRITERS: dict[str, Callable[[pl.DataFrame, Path], object]] = {
    "plain.csv": lambda log, path: log.write_csv(path),
    "stamped.csv": lambda log, path: stamped(log).write_csv(path),
    "long.csv": lambda log, path: log.unpivot(index="t").sort("t").write_csv(path),
    "plain.csv.gz": lambda log, path: log.write_csv(path, compression="gzip"),
    "log.parquet": lambda log, path: log.write_parquet(path),
    "log.arrow": lambda log, path: log.write_ipc(path),
    "log.npz": lambda log, path: np.savez(path, allow_pickle=False, **arrays(log)),
    "v7.mat": lambda log, path: scipy.io.savemat(path, arrays(log), do_compression=True),
    "v7.3.mat": lambda log, path: hdf5storage.savemat(str(path), arrays(log), truncate_existing=True),
    "log.xlsx": lambda log, path: log.write_excel(path),
}


def study(folder: Path, **stages: object) -> Path:
    manifest = folder / "study.yaml"
    manifest.write_text(json.dumps({"version": 1, "stages": stages}))
    return manifest


def command(folder: Path, line: str) -> Cost:
    return best(lambda: measure([BINARY, *line.split(), "--jobs=1"], folder))


def init(folder: Path, name: str) -> Cost:
    def attempt() -> Cost:
        (folder / "guessed.yaml").unlink(missing_ok=True)
        return measure([BINARY, "init", name, "--to=guessed.yaml", "--jobs=1"], folder)

    return best(attempt)


def readers(folder: Path) -> None:
    heading("file", *(f"`{work}`, {rows:,} rows" for rows in SIZES for work in ["load", "init"]))
    for name, write in WRITERS.items():
        costs = []
        for rows in SIZES:
            write(plant(rows), folder / name)
            # koopflow hashes a file a second time if it changed in the last two seconds.
            time.sleep(3)
            keys = ROLES | LONG if name == "long.csv" else ROLES
            costs += [run(study(folder, log={"kind": "load", "path": name, **keys}), folder), init(folder, name)]
        row(name, *costs)


def commands(folder: Path) -> None:
    """The model is identified once, from 2,000 rows, and then comes from the cache."""
    plant(2000).write_parquet(folder / "train.parquet")
    model = {"train": {"kind": "load", "path": "train.parquet", **ROLES}, "best": {"kind": "identify", "data": "train"}}
    run(study(folder, **model), folder, cold=False)
    measure([BINARY, "export", "out", "best", "--to=model.json"], folder)
    costs: dict[str, list[Cost]] = {}
    for rows in SIZES:
        plant(rows).write_parquet(folder / "test.parquet")
        test = {"kind": "load", "path": "test.parquet", **ROLES}
        study(folder, **model, test=test, check={"kind": "diagnose", "model": "best", "data": "test"})
        predict = "predict model.json test.parquet --to=predicted.parquet"
        found = {
            "`predict`, a free run": command(folder, f"{predict} --warmup=50"),
            "`predict --ahead 10`": command(folder, f"{predict} --ahead=10"),
            "`diagnose`": measure([BINARY, "run", "study.yaml", "--out=out", "--jobs=1"], folder),
            "`report`": command(folder, "report out"),
        }
        for name, cost in found.items():
            costs.setdefault(name, []).append(cost)
    heading("work", *(f"{rows:,} rows" for rows in SIZES))
    for name, own in costs.items():
        row(name, *own)


if __name__ == "__main__":
    groups = {"readers": readers, "commands": commands}
    for chosen in sys.argv[1:] or groups:
        with tempfile.TemporaryDirectory() as scratch:
            groups[chosen](Path(scratch))
