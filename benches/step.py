"""Times a step of exported C: `python benches/step.py MODEL.json...`. It needs the package and `cc`. Prints Markdown.

A step is one call each of `output`, `correct` and `step`, under random inputs within the training range.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import koopflow
import numpy as np
from numpy.typing import NDArray
from timing import ROOT, heading, row

ROWS = 2000
PRECISIONS = ("double", "single")


def inputs_within_range(path: Path, model: koopflow.Model) -> NDArray[np.float64]:
    stored = json.loads(path.read_text())
    low, high = (stored[end][len(model.states) :] for end in ("training_low", "training_high"))
    return np.random.default_rng(0).uniform(low, high, (ROWS, len(low)))


def run_in_c(folder: Path, rows: NDArray[np.float64], precision: str) -> tuple[float, NDArray[np.float64]]:
    """The nanoseconds of a step, and the outputs. Each of `rows` has the measured outputs, then the inputs."""
    real = "float" if precision == "single" else "double"
    sources = [str(ROOT / "benches/step.c"), "plant.c"]
    command = ["cc", "-O2", "-I.", f"-DREAL={real}", f"-DROWS={ROWS}", *sources, "-lm", "-o", "timer"]
    subprocess.run(command, cwd=folder, check=True)
    reply = subprocess.check_output([folder / "timer"], input=rows.astype(precision).tobytes())
    numbers = np.array(reply.split(), np.float64)
    return numbers[0], numbers[1:].reshape(ROWS, -1)


def measure(path: Path, folder: Path) -> None:
    model = koopflow.load_model(path)
    inputs = inputs_within_range(path, model)
    free_run = model.predict(inputs)
    deviations = free_run.std(axis=0)
    measured = free_run + 0.01 * deviations * np.random.default_rng(1).normal(size=free_run.shape)
    wanted = model.predict(inputs, measured, ahead=1)
    times = []
    errors = []
    for precision in ("single", "double"):
        model.save(folder / "plant.c", precision=precision)
        nanoseconds, outputs = run_in_c(folder, np.hstack([measured, inputs]), precision)
        times.append(f"{nanoseconds:,.0f} ns")
        errors.append(f"{np.max(abs(outputs - wanted) / deviations):.0e}")
    header = (folder / "plant.h").read_text()
    [order] = re.findall(r"_ORDER (\d+)", header)
    [constants] = re.findall(r"(\d+) bytes of constants", header)
    products = sum(map(int, re.findall(r"(\d+) multiplications", header)))
    row(path.stem, order, f"{products:,}", f"{int(constants):,} B", *times[::-1], *errors[::-1])


if __name__ == "__main__":
    heading("model", "states", "multiplications", "constants", *PRECISIONS, *(f"error, {name}" for name in PRECISIONS))
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:]:
            measure(Path(name), Path(scratch))
