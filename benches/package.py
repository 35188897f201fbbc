"""Times the installed Python package beside the command: `python benches/package.py`. Prints Markdown."""

import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import koopflow
import polars as pl
from compare import BASELINE, beside_its_input
from timing import ROOT, heading, measure, row, run

EPISODE_ROWS = 1000


def seconds(call: Callable[[], object], number: int = 1) -> float:
    return min(timeit.repeat(call, number=number, repeat=5)) / number


def fits(folder: Path) -> None:
    heading("work", "threads", "`EDMDc.fit`", "the command")
    for name, degree in [("fit-narrow", 3), ("fit-wide", 4)]:
        measure([sys.executable, BASELINE, name, folder], folder)
        log = pl.read_parquet(folder / f"{name}.parquet")
        matrices = (log.select(columns).to_numpy(order="c") for columns in ("^x.*$", "^u.*$"))
        states, inputs = (matrix.reshape(-1, EPISODE_ROWS, matrix.shape[1]) for matrix in matrices)
        for jobs in [1, 2]:
            estimator = koopflow.EDMDc({"kind": "polynomial", "degree": degree}, jobs=jobs)
            own = seconds(partial(estimator.fit, states, inputs))
            command = run(beside_its_input(name, folder), folder, jobs=jobs).seconds
            row(f"`{name}`", jobs, f"{own:.3g} s", f"{command:.3g} s")


def predictions() -> None:
    log = pl.read_csv(ROOT / "manifests/data/heater.csv").drop("time")
    model = koopflow.identify(log, inputs=["power", "ambient"], states=["core", "surface"], dt=2)
    inputs = log.select(model.inputs).to_numpy().astype(float)
    measured = log.select(model.states).to_numpy()
    long = inputs.repeat(100, axis=0)
    window = log[:51].to_pandas()
    print(f"\n{model}")
    heading("`predict`", "time")
    for work, call, steps in [
        ("A step of a long free run", lambda: model.predict(long), len(long)),
        ("A call for one row", lambda: model.predict(inputs[:1]), 1),
        ("A call for one row after 50 measured ones", lambda: model.predict(inputs[:51], measured[:50]), 1),
        ("The same with a pandas frame", lambda: model.predict(window, warmup=50), 1),
    ]:
        row(work, f"{seconds(call, number=20 if steps == 1 else 1) / steps * 1e6:,.2f} µs")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        fits(Path(scratch))
    predictions()
