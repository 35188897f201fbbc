"""Runs a process and measures its time and peak memory."""

import os
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(os.environ.get("KOOPFLOW", ROOT / "target/release/koopflow"))
# Settings that would hold OpenBLAS to older kernels.
HANDICAPS = ["OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"]
ONE_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS"], "1")

# On a busy machine, CLOCK=cpu counts processor time. That says nothing of a second thread's gain.
COUNTS_CPU = os.environ.get("CLOCK") == "cpu"


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    output: str = ""

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.megabytes:.0f} MB"


def clock() -> float:
    """Seconds, for timing a child process."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return children.ru_utime + children.ru_stime if COUNTS_CPU else time.perf_counter()


def measure(command: Sequence[object], folder: Path, **variables: str) -> Cost:
    """GNU time reads the memory: a direct child would inherit this interpreter's own peak."""
    with tempfile.NamedTemporaryFile("r") as peak:
        words = ["time", "--format=%M", f"--output={peak.name}", *map(str, command)]
        environment = {k: v for k, v in os.environ.items() if k not in HANDICAPS} | ONE_THREAD | variables
        began = clock()
        done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, check=False)
        seconds = clock() - began
        if done.returncode:
            raise SystemExit(f"{' '.join(words[3:])} failed:\n{done.stdout[-1000:]}{done.stderr[-1000:]}")
        return Cost(seconds, int(peak.read()) / 1000, done.stdout)


def best(attempt: Callable[[], Cost], patience: float = 5) -> Cost:
    """The quickest of five attempts, or of as many as start within `patience` seconds."""
    began, costs = time.perf_counter(), [attempt()]
    while len(costs) < 5 and time.perf_counter() - began < patience:
        costs.append(attempt())
    return min(costs, key=lambda cost: cost.seconds)


def run(manifest: Path, folder: Path, *flags: str, jobs: int = 1, cold: bool = True, **variables: str) -> Cost:
    """A whole `koopflow run`, which leaves its results in `folder`/out."""

    def attempt() -> Cost:
        for name in ["cache", "out"] if cold else []:
            shutil.rmtree(folder / name, ignore_errors=True)
        return measure([BINARY, "run", manifest, "--out=out", "--json", f"--jobs={jobs}", *flags], folder, **variables)

    return best(attempt)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))
