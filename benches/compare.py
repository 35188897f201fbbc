"""Times koopflow and its peers side by side: `python benches/compare.py [GROUP...]`. Prints Markdown."""

import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import polars as pl
from timing import BINARY, COUNTS_CPU, ROOT, Cost, best, heading, measure, row, run

BASELINE = ROOT / "tests/reference/baseline.py"
PEERS = ROOT / "benches/peers.py"
WORKLOADS = ROOT / "benches/workloads"


def peer(folder: Path, script: Path, *arguments: object) -> Cost:
    """A Python peer, by its own clock: starting the interpreter and importing are left out."""

    def attempt() -> Cost:
        cost = measure([sys.executable, script, *arguments], folder)
        return replace(cost, seconds=float(cost.output.split()[-1]))

    return best(attempt)


def versus(work: str, ours: Cost, name: str, theirs: Cost) -> None:
    row(work, ours, name, theirs, f"{theirs.seconds / ours.seconds:,.2f}x")


def beside_its_input(name: str, folder: Path) -> Path:
    return Path(shutil.copy(WORKLOADS / f"{name}.yaml", folder))


def on_two_threads(manifest: Path, folder: Path, alone: Cost) -> None:
    if not COUNTS_CPU:
        versus(f"{manifest.stem}, 2 threads", run(manifest, folder, jobs=2), "1 thread", alone)


def fits(folder: Path) -> None:
    for name in ["fit-narrow", "fit-wide"]:
        numpy, manifest = peer(folder, BASELINE, name, folder), beside_its_input(name, folder)
        ours = run(manifest, folder)
        versus(name, ours, "tuned NumPy", numpy)
        on_two_threads(manifest, folder, ours)


def fourier(folder: Path) -> None:
    manifest = WORKLOADS / "fit-fourier.yaml"
    ours = run(manifest, folder)
    measure([BINARY, "export", "out", "data", "--to=all.parquet"], folder)
    pl.read_parquet(folder / "all.parquet").drop("time").write_parquet(folder / "fourier.parquet")
    versus("fit-fourier", ours, "SciPy", peer(folder, PEERS, "scipy-fourier", "fourier.parquet", 2000))
    on_two_threads(manifest, folder, ours)


def audit(folder: Path) -> None:
    ran = run(WORKLOADS / "fit-fourier.yaml", folder, "--set=stages.features.dictionary.count=600")
    verified = best(lambda: measure([BINARY, "verify", "out", "--jobs=1"], folder))
    row("`verify` of 600 features", verified, "its run", ran, f"{verified.seconds / ran.seconds:.2f}x the time")


def libraries(folder: Path) -> None:
    for name, degree in [("fit-narrow", 3), ("fit-wide", 4)]:
        measure([sys.executable, BASELINE, name, folder], folder)
        ours = run(beside_its_input(name, folder), folder)
        for library in ["scikit-learn", "pykoop"]:
            versus(name, ours, library, peer(folder, PEERS, library, f"{name}.parquet", degree))


def moments(folder: Path) -> None:
    """Counts what a dense method needs: half of a Gram matrix, and all products with the successors."""
    measure([sys.executable, BASELINE, "fit-wide", folder], folder)

    def attempt() -> Cost:
        run(beside_its_input("fit-wide", folder), folder)
        return Cost(pl.read_parquet(folder / "out/provenance.parquet").filter(stage="design")["seconds"].item(), 0)

    ours = 199_800 * (212 * 213 + 2 * 212 * 209) / best(attempt).seconds / 1e9
    peak = 2 * 2048**3 / peer(folder, PEERS, "matmul", "", 2048).seconds / 1e9
    row("moments of fit-wide", f"{ours:.1f} GFLOP/s", "OpenBLAS matmul", f"{peak:.1f} GFLOP/s", f"{ours / peak:.0%}")


def studies(folder: Path) -> None:
    for name in ["acquire", "risk"]:
        ours = run(WORKLOADS / f"{name}.yaml", folder)
        versus(name, ours, "vectorized NumPy", peer(folder, BASELINE, name))


def rollouts(folder: Path) -> None:
    run(WORKLOADS / "ode.yaml", folder, "--set=stages.data.episodes=50", "--set=stages.data.steps=1000")
    measure([BINARY, "export", "out", "data", "--to=all.parquet"], folder)
    pl.read_parquet(folder / "all.parquet").drop("time").write_parquet(folder / "rollouts.parquet")
    for kind in ["relift", "lifted"]:
        ours = run(beside_its_input("rollouts", folder), folder, f"--set=stages.score.rollouts={kind}")
        theirs = peer(folder, PEERS, f"pykoop-{kind}", "rollouts.parquet", 3)
        versus(f"50 `{kind}` rollouts of 1,000 steps", ours, "pykoop", theirs)


def csv(folder: Path) -> None:
    measure([sys.executable, BASELINE, "fit-narrow", folder], folder)
    pl.read_parquet(folder / "fit-narrow.parquet").head(2_350_000).write_csv(folder / "log.csv", float_precision=6)
    # koopflow hashes a file a second time if it changed in the last two seconds.
    time.sleep(3)
    ours = run(beside_its_input("fit-narrow", folder), folder, "--set=stages.log.path=log.csv")
    size = (folder / "log.csv").stat().st_size / 1e6
    versus(f"{size:.0f} MB of CSV to a model", ours, "Polars and NumPy", peer(folder, PEERS, "polars", "log.csv", 3))


def engines(folder: Path) -> None:
    """The peers get the same shape, pairs of a source and its consumer, with fewer nodes and only `touch` to run."""

    def per_node(work: str, ours: Cost, name: str, theirs: Cost, count: int) -> None:
        own, other = ours.seconds / json.loads(ours.output)["nodes"], theirs.seconds / count
        row(
            work, f"{own * 1e6:.3g} µs, {ours.megabytes:.0f} MB", name, f"{other * 1e6:,.1f} µs", f"{other / own:,.1f}x"
        )

    manifest = ROOT / "tests/acceptance/four-state.yaml"
    cold, idle = run(manifest, folder), run(manifest, folder, cold=False)
    edges = "".join(f"build n/a{i}: touch\nbuild n/b{i}: touch n/a{i}\n" for i in range(10_000))
    (folder / "build.ninja").write_text(f"rule touch\n  command = touch $out\n{edges}")
    per_node("a node, cold", cold, "ninja", measure(["ninja", "-j1"], folder), 20_000)
    per_node("a node, nothing to do", idle, "ninja", best(lambda: measure(["ninja", "-j1"], folder)), 20_000)
    (folder / "Snakefile").write_text(
        'rule all:\n  input: expand("s/b{i}", i=range(200))\n'
        'rule a:\n  output: "s/a{i}"\n  shell: "touch {output}"\n'
        'rule b:\n  input: "s/a{i}"\n  output: "s/b{i}"\n  shell: "touch {output}"\n'
    )
    snakemake = measure([sys.executable, "-m", "snakemake", "--cores=1", "--quiet=all"], folder)
    per_node("a node, cold", cold, "Snakemake", snakemake, 400)


def memory(folder: Path) -> None:
    manifest = beside_its_input("fit-narrow", folder)
    measure([sys.executable, BASELINE, "fit-narrow", folder], folder)
    part = pl.scan_parquet(folder / "fit-narrow.parquet")
    pl.concat(part.with_columns(pl.col("episode") + 4000 * i) for i in range(10)).sink_parquet(folder / "long.parquet")
    ours = run(manifest, folder, "--set=stages.log.path=long.parquet", jobs=2)
    row("40 million rows, 2 threads", ours, "its four columns", "1,280 MB", f"{ours.megabytes / 1280:.2f}x the memory")


def own_ode(folder: Path) -> None:
    written = '--set=stages.data.system={kind: ode, equations: [x2, "x1 - x1^3 - 0.2 * x2 + u"], limit: 3}'
    ours = run(WORKLOADS / "ode.yaml", folder, written)
    versus("your own ODE, 10 million steps", ours, "the same built in", run(WORKLOADS / "ode.yaml", folder))


def kernels(folder: Path) -> None:
    for name in ["fit-narrow", "fit-wide"]:
        measure([sys.executable, BASELINE, name, folder], folder)
    fitting = [beside_its_input(name, folder) for name in ["fit-narrow", "fit-wide"]]
    for manifest in [*fitting, WORKLOADS / "acquire.yaml", WORKLOADS / "risk.yaml"]:
        widest = run(manifest, folder)
        for setting in ["avx2", "off"]:
            versus(manifest.stem, widest, f"`KOOPFLOW_SIMD={setting}`", run(manifest, folder, KOOPFLOW_SIMD=setting))


def shipped(folder: Path) -> None:
    heading("study", "1 thread", "2 threads", "ratio", "nothing to do", "`verify`")
    for manifest in sorted(ROOT.glob("manifests/*/*.yaml")):
        one, two = run(manifest, folder), run(manifest, folder, jobs=2)
        idle = run(manifest, folder, jobs=2, cold=False)
        audit = measure([BINARY, "verify", "out", "--jobs=2"], folder)
        row(manifest.stem, one, two, f"{one.seconds / two.seconds:.2f}x", f"{idle.seconds:.2g} s", audit)


GROUPS: list[Callable[[Path], None]] = [
    fits,
    fourier,
    audit,
    libraries,
    moments,
    studies,
    rollouts,
    csv,
    engines,
    memory,
    own_ode,
    kernels,
    shipped,
]

if __name__ == "__main__":
    by_name = {group.__name__: group for group in GROUPS}
    heading("work", "koopflow", "against", "its cost", "ratio")
    with tempfile.TemporaryDirectory() as scratch:
        for chosen in sys.argv[1:] or by_name:
            by_name[chosen](Path(scratch))
