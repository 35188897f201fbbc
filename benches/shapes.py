"""Times every stage kind, dictionary, method and command at one size and at ten times that.

    python benches/shapes.py [WORD]

Whole processes on one thread, each with the share of its slowest stage. Prints Markdown.
The word `limit` runs and verifies the largest study that is allowed, which takes minutes.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import polars as pl
from timing import BINARY, heading, measure, row

LORENZ = "kind: simulate, system: lorenz, input: {kind: random, hold: 12}, measurement_noise: 0.01"
FREE = "kind: simulate, system: van-der-pol, dt: 0.02, input: none, measurement_noise: 0.01"
RING = ", ".join(f"0.5 * x{i + 1} + 0.4 * sin(x{(i + 1) % 12 + 1}) + u1" for i in range(12))
TWELVE = f"kind: simulate, system: {{kind: map, equations: [{RING}]}}, process_noise: 0.3"
QUADRATIC = "dictionary: {kind: polynomial, degree: 2}"
SAMPLERS = "random sobol oid a-pe state-kcenter lift-dopt reg-dopt reg-eopt gpe-state igpe-dopt plan".split()


def fitted(data: str, lift: str = QUADRATIC, fit: str = "method: ridge", last: str = "") -> str:
    return f"""
  data: {{{data}}}
  features: {{kind: lift, data: data, {lift}}}
  design: {{kind: standardize, features: features}}
  model: {{kind: fit, design: design, {fit}}}
  last: {{{last or "kind: evaluate, model: model, data: data, horizons: [1, 5]"}}}"""


def long(lift: str = QUADRATIC, fit: str = "method: ridge", last: str = "") -> str:
    return fitted(f"{LORENZ}, steps: $n", lift, fit, last)


def soft(dictionary: str, fit: str = "method: nlms", last: str = "") -> str:
    pairs = f"\n  pairs: {{{FREE}, steps: 50, episodes: $n, keep: one-pair, seed: pairs}}"
    return fitted(f"{FREE}, steps: 4000", f"dictionary: {{{dictionary}, classes: 20}}", fit, last) + pairs


RISK = "kind: certify-risk, model: model, data: pairs, bounds: [label, kl]"
CERTIFY = "kind: certify, design: design"
# What grows, its smaller size, and the stages.
SHAPES: list[tuple[str, int, str]] = [
    ("rows", 100_000, long(last=CERTIFY)),
    ("episodes of 5 steps", 100_000, fitted(f"{LORENZ}, steps: 5, episodes: $n")),
    ("rows of 12 states", 20_000, fitted(f"{TWELVE}, steps: $n", last=CERTIFY)),
    ("delays", 20, fitted(f"{LORENZ}, steps: 20000", "dictionary: identity, delays: $n")),
    ("features", 200, fitted(f"{TWELVE}, steps: 20000", "dictionary: {kind: fourier, count: $n}", last=CERTIFY)),
    ("rows, ill-conditioned", 100_000, long("dictionary: {kind: polynomial, degree: 5}")),
    *(
        (f"rows, {name}", 50_000, long(f"scale: true, dictionary: {dictionary}", "ridge: 1"))
        for name, dictionary in {
            "rbf": "{kind: rbf, count: 30}",
            "fourier": "{kind: fourier, count: 30}",
            "expressions": "{kind: expressions, terms: [sin(x1), x1 * x2, tanh(x3)]}",
            "bilinear": "{kind: bilinear, of: {kind: polynomial, degree: 2}}",
        }.items()
    ),
    *((f"rows, {method}", 100_000, long(fit=f"method: {method}")) for method in ["truncated", "tls", "stable"]),
    ("rows, multistep", 5000, long(fit="method: {kind: multistep, horizon: 50}")),
    (
        "delays, stable",
        10,
        fitted(f"{LORENZ}, steps: 20000", "dictionary: identity, delays: $n", "method: {kind: stable, radius: 0.98}"),
    ),
    ("rows, spectrum", 100_000, long(last="kind: spectrum, model: model, data: data")),
    ("rows, split", 100_000, long(last="kind: split, data: data, part: train, folds: 5, fold: 2")),
    ("pool rows", 50_000, long(last="kind: select, data: data, features: features, method: reg-dopt, budget: 20")),
    *(
        (
            f"steps, {law}",
            2000,
            fitted(
                f"{LORENZ}, steps: 5000",
                last=f"kind: track, model: model, system: lorenz, steps: $n, controller: {law}",
            ),
        )
        for law in ["mpc", "lqr"]
    ),
    *(
        (f"pairs, {name}", 20_000, soft(f"kind: {name}", "method: class-mean", RISK))
        for name in ["kmeans-hard", "kmeans-distance", "kmeans-rbf"]
    ),
    (
        "rows, kahm",
        20_000,
        fitted(f"{FREE}, steps: $n", "dictionary: {kind: kahm, omega: 16, classes: 20}", "method: nlms"),
    ),
    ("pairs, kahm", 20_000, soft("kind: kahm, omega: 16", last=RISK)),
    *(
        (
            f"segments, {method}",
            40 if method == "plan" else 400,
            f"\n  last: {{kind: select, system: duffing, {QUADRATIC}, method: {method}, budget: $n}}",
        )
        for method in SAMPLERS
    ),
]
SWEEP = """
  data: {kind: simulate, system: duffing, steps: 3, seed: $case}
  table: {kind: summarize, of: data, over: [case], columns: [rows]}
  best: {kind: choose, among: data, by: data, over: [case], minimize: rows}"""
COMMANDS = [
    "check study.yaml",
    "run study.yaml --out=out",
    "run study.yaml --out=out",
    "plan study.yaml --out=out --set=stages.data.steps=4",
    "show out data",
    "report out",
    "export out data --case=case=9999 --to=data.csv",
    "trace out best",
    "diff out out",
    "verify out",
    "pack out --to=out.zip",
    "cache gc",
]


def prepare(folder: Path, axis: str, stages: str) -> None:
    for name in ["cache", "out"]:
        shutil.rmtree(folder / name, ignore_errors=True)
    (folder / "study.yaml").write_text(f"version: 1\nsweep: {{{axis}}}\nstages:{stages}")


def shape(folder: Path, size: int, stages: str) -> tuple[float, str]:
    prepare(folder, f"n: [{size}]", stages)
    cost = measure([BINARY, "run", "study.yaml", "--out=out", "--jobs=1"], folder)
    kind, seconds = pl.read_parquet(folder / "out/provenance.parquet").sort("seconds").select("kind", "seconds").row(-1)
    return cost.seconds, f"{cost} (`{kind}` {seconds / cost.seconds:.0%})"


def main(folder: Path, word: str = "") -> None:
    heading("what grows", "n", "at n", "at 10 n", "growth")
    for name, size, stages in (entry for entry in SHAPES if word in entry[0]):
        (small, first), (large, second) = shape(folder, size, stages), shape(folder, 10 * size, stages)
        row(name, f"{size:,}", first, second, f"{large / small:.1f}x")
    if word in "commands":
        costs = []
        for nodes in [100_000, 1_000_000]:
            prepare(folder, f"case: {{range: {nodes}}}", SWEEP)
            costs.append([measure([BINARY, *command.split(), "--jobs=1"], folder) for command in COMMANDS])
        heading("command", "100,000 nodes", "1,000,000 nodes", "growth")
        for command, few, many in zip(COMMANDS, *costs, strict=True):
            row(f"`{' '.join(word for word in command.split()[:2])}`", few, many, f"{many.seconds / few.seconds:.1f}x")
    if word == "limit":
        prepare(folder, "case: {range: 9999998}", SWEEP)
        heading("command", "10,000,000 nodes")
        for command in ["run study.yaml --out=out", "verify out"]:
            row(f"`{command.split()[0]}`", measure([BINARY, *command.split(), "--jobs=1"], folder))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:])
