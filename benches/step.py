"""Times a step of exported C: `python benches/step.py MODEL LOG [MODEL LOG...]`. Prints Markdown.

A step is one call each of `output`, `correct` and `step`, on the first rows of a CSV log of one episode. The errors
are the largest differences from `predict --ahead 1`, over the output's deviation. It needs the package and `cc`.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Literal

import koopflow
import numpy as np
import polars as pl
from numpy.typing import NDArray
from timing import ROOT, heading, row

MOST_ROWS = 2000
PRECISIONS: tuple[Literal["double", "single"], ...] = ("double", "single")


def run_in_c(folder: Path, rows: NDArray[np.float64], precision: str) -> tuple[float, NDArray[np.float64]]:
    """The nanoseconds of a step, and the outputs. Each of `rows` has the measured outputs, then the inputs."""
    real = "float" if precision == "single" else "double"
    sources = [str(ROOT / "benches/step.c"), "plant.c"]
    command = ["cc", "-O2", "-I.", f"-DREAL={real}", f"-DROWS={len(rows)}", *sources, "-lm", "-o", "timer"]
    subprocess.run(command, cwd=folder, check=True)
    reply = subprocess.check_output([folder / "timer"], input=rows.astype(precision).tobytes())
    numbers = np.array(reply.split(), np.float64)
    return numbers[0], numbers[1:].reshape(len(rows), -1)


def measure(path: Path, log: Path, folder: Path) -> None:
    model = koopflow.load_model(path)
    table = pl.read_csv(log, n_rows=MOST_ROWS, infer_schema_length=None)
    inputs = table.select(model.inputs + model.disturbances).to_numpy()
    measured = table.select(model.states).to_numpy()
    wanted = model.predict(inputs, measured, ahead=1)
    times = []
    errors = []
    # Double comes last, so that the header is its own.
    for precision in reversed(PRECISIONS):
        model.save(folder / "plant.c", precision=precision)
        nanoseconds, outputs = run_in_c(folder, np.hstack([measured, inputs]), precision)
        times.append(f"{nanoseconds:,.0f} ns")
        errors.append(f"{np.max(abs(outputs - wanted) / measured.std(axis=0)):.0e}")
    header = (folder / "plant.h").read_text()
    [order] = re.findall(r"_ORDER (\d+)", header)
    [constants] = re.findall(r"(\d+) bytes of constants", header)
    products = sum(map(int, re.findall(r"(\d+) multiplications", header)))
    row(path.stem, order, f"{products:,}", f"{int(constants):,} B", *times[::-1], *errors[::-1])


if __name__ == "__main__":
    heading("model", "states", "multiplications", "constants", *PRECISIONS, *(f"error, {name}" for name in PRECISIONS))
    with tempfile.TemporaryDirectory() as scratch:
        for model, log in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
            measure(Path(model), Path(log), Path(scratch))
