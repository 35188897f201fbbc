"""Times the installed Python package beside the command: `python benches/package.py`. Prints Markdown."""

import resource
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import koopflow
import numpy as np
import polars as pl
from compare import BASELINE, beside_its_input
from timing import BINARY, ROOT, heading, measure, row

EPISODE_ROWS = 1000


def clocks() -> tuple[float, float]:
    """The wall's, and the CPU time of this process and its children."""
    usages = map(resource.getrusage, [resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN])
    return time.perf_counter(), sum(usage.ru_utime + usage.ru_stime for usage in usages)


def seconds(call: Callable[[], object]) -> list[float]:
    began = clocks()
    call()
    return [end - start for start, end in zip(began, clocks(), strict=True)]


def run_cold(manifest: Path, jobs: int) -> None:
    measure([BINARY, "run", manifest, f"--jobs={jobs}"], Path(tempfile.mkdtemp(dir=manifest.parent)))


def fits(folder: Path) -> None:
    heading("work", "threads", "`EDMDc.fit`", "its CPU time", "the command", "its CPU time")
    for name, degree in [("fit-narrow", 3), ("fit-wide", 4)]:
        measure([sys.executable, BASELINE, name, folder], folder)
        log = pl.read_parquet(folder / f"{name}.parquet")
        matrices = (log.select(columns).to_numpy(order="c") for columns in ("^x.*$", "^u.*$"))
        states, inputs = (matrix.reshape(-1, EPISODE_ROWS, matrix.shape[1]) for matrix in matrices)
        for jobs in [1, 2]:
            estimator = koopflow.EDMDc({"kind": "polynomial", "degree": degree}, jobs=jobs)
            own = partial(estimator.fit, states, inputs)
            command = partial(run_cold, beside_its_input(name, folder), jobs)
            # They take turns, so that a busy spell meets both.
            attempts = [seconds(own) + seconds(command) for _ in range(5)]
            row(f"`{name}`", jobs, *(f"{least:.3g} s" for least in np.min(attempts, axis=0)))


def predictions() -> None:
    log = pl.read_csv(ROOT / "manifests/data/heater.csv").drop("time")[:700]
    model = koopflow.identify(log, inputs=["power", "ambient"], states=["core", "surface"], dt=2)
    inputs = log.select(model.inputs).to_numpy().astype(float)
    measured = log.select(model.states).to_numpy()
    long = inputs.repeat(100, axis=0)
    window = log[:51].to_pandas()
    print(f"\n{model}")
    heading("`predict`", "CPU time")
    for work, call, steps in [
        ("A step of a long free run", lambda: model.predict(long), len(long)),
        ("A call for one row", lambda: model.predict(inputs[:1]), 1),
        ("A call for one row after 50 measured ones", lambda: model.predict(inputs[:51], measured[:50]), 1),
        ("The same with a pandas frame", lambda: model.predict(window, warmup=50), 1),
    ]:
        times = timeit.repeat(call, timer=time.process_time, number=1, repeat=50)
        row(work, f"{min(times) / steps * 1e6:,.2f} µs")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        fits(Path(scratch))
    predictions()
