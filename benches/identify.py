"""Times `identify`, and prints Markdown.

    python benches/identify.py                    # growth and threads, on simulated plants
    python benches/identify.py PLANT_FOLDER...    # error and time, beside SIPPY and jax-sysid

A plant's folder has train.csv and test.csv, with inputs u1, ... and outputs y1, ....
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from identify_peers import PEERS
from records import Record, warmup_of
from scipy.signal import lfilter
from timing import BINARY, ROOT, Cost, heading, measure, row


def identified(plant: Path, folder: Path, jobs: int = 1, effort: str = "normal") -> tuple[float, Cost]:
    """The free run's error on the test record, and the cost of a whole `koopflow run`."""
    test = Record.read(plant / "test.csv")
    log = {"kind": "load", "dt": 1, "inputs": test.names("u"), "states": test.names("y")}
    stages = {
        "train": log | {"path": str(plant / "train.csv")},
        "best": {"kind": "identify", "data": "train", "effort": effort},
        "test": log | {"path": str(plant / "test.csv")},
        "score": {"kind": "evaluate", "model": "best", "data": "test", "horizons": [], "warmup": warmup_of(plant)},
    }
    (folder / "study.yaml").write_text(json.dumps({"version": 1, "stages": stages}))
    shutil.rmtree(folder / "cache", ignore_errors=True)
    cost = measure([BINARY, "run", "study.yaml", "--out=out", f"--jobs={jobs}"], folder)
    return pl.read_parquet(folder / "out/score.parquet")["nrmse"].item(), cost


def side_by_side(plants: list[Path], folder: Path) -> None:
    heading("plant", "koopflow", *PEERS)
    figures = []
    for plant in plants:
        error, cost = identified(plant, folder)
        found = [(error, cost.seconds)]
        for peer in PEERS:
            words = measure([sys.executable, ROOT / "benches/identify_peers.py", peer, plant], folder).output.split()
            found.append((float(words[-2]), float(words[-1])))
        row(plant.name, *(f"{error:.3g} in {seconds:.1f} s" for error, seconds in found))
        figures.append(found)
    errors, seconds = np.transpose(figures, (2, 1, 0))
    totals = zip(np.exp(np.log(errors).mean(axis=1)), seconds.sum(axis=1), strict=True)
    row("geometric mean, and total", *(f"{error:.3g} in {total:.0f} s" for error, total in totals))


def simulate(plant: Path, rows: int, width: int) -> None:
    """As many inputs as outputs: a resonance for each, mixed, saturating, and read with 2% of noise."""
    random = np.random.default_rng(width)
    poles = random.uniform(0.8, 0.95, width) * np.exp(1j * random.uniform(0.1, 0.6, width))
    entry, read = random.normal(size=(2, width, width))
    inputs = np.repeat(random.uniform(-1, 1, (rows // 4 + 500, width)), 4, axis=0)
    drives = (inputs @ entry).T
    modes = [lfilter([0, 1], np.poly([p, p.conj()]).real, drive) for p, drive in zip(poles, drives, strict=True)]
    sums = np.column_stack(modes) @ read
    outputs = np.tanh(sums / sums.std(axis=0) / 2) + 0.01 * random.normal(size=sums.shape)
    plant.mkdir(exist_ok=True)
    Record(inputs[:rows], outputs[:rows]).write(plant / "train.csv")
    Record(inputs[rows:], outputs[rows:]).write(plant / "test.csv")


def growth(folder: Path) -> None:
    heading("rows", "inputs and outputs", "`effort`", "NRMSE", "1 thread", "2 threads", "ratio")
    cases = [(2000, 1, "quick"), (2000, 1, "normal"), (100_000, 1, "normal"), (1_000_000, 1, "normal")]
    for rows, width, effort in [*cases, (5000, 12, "normal")]:
        simulate(folder / "plant", rows, width)
        (error, one), (_, two) = (identified(folder / "plant", folder, jobs, effort) for jobs in (1, 2))
        row(f"{rows:,}", f"{width} each", effort, f"{error:.3g}", one, two, f"{one.seconds / two.seconds:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:]:
            side_by_side([Path(name).resolve() for name in sys.argv[1:]], Path(scratch))
        else:
            growth(Path(scratch))
