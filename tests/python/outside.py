"""Checks on files that this repository may not hold: measured logs, and the RO-Crate context. `.ci/run` runs them."""

import json
import os
import subprocess
import zipfile
from pathlib import Path

import pytest
from conftest import ROOT
from scipy import signal


@pytest.mark.parametrize(("log", "limit"), [("tclab", 2.3), ("tanks", 0.65), ("faster", 0.14)])
def test_free_runs_on_measured_logs(project, log, limit):
    project("run", ROOT / f".ci/measured/{log}.yaml", "--out=out")
    assert project.rows("score")[-1]["rmse_by_state"][0] < limit


def test_identify_finds_a_heater_that_heats(project):
    runs = ROOT.parent / "shared/data/tclab"
    log = {"kind": "load", "time": "Time", "states": ["T1", "T2"], "inputs": ["Q1"]}
    project.run(
        train=log | {"path": f"{runs}/*_run_[12].csv"},
        test=log | {"path": f"{runs}/*_run_3.csv"},
        best={"kind": "identify", "data": "train"},
        score={"kind": "evaluate", "model": "best", "data": "test", "horizons": [], "warmup": 50},
    )
    assert project.rows("score")[0]["rmse_by_state"][0] < 1.55
    project("export", "out", "best", "--to=model.json")
    model = json.loads((project.folder / "model.json").read_text())
    step = signal.dstep((*(model[f"linear_{name}"] for name in "abcd"), 1), n=300)[1][0][:, 0]
    assert step.min() >= 0 and step[-1] > 0.3


def test_identify_follows_a_rig_in_closed_loop(project):
    path = ROOT.parent / "shared/data/faster/faster.csv"
    project.run(
        log={"kind": "load", "path": str(path), "time": "t", "states": ["y", "d"], "inputs": ["u"]},
        train={"kind": "split", "data": "log", "test": 0.25, "part": "train"},
        test={"kind": "split", "data": "log", "test": 0.25, "part": "test"},
        best={"kind": "identify", "data": "train"},
        score={"kind": "evaluate", "model": "best", "data": "test", "horizons": [], "warmup": 50},
    )
    assert project.rows("score")[0]["rmse_by_state"][0] < 0.13


def test_a_pack_is_a_valid_process_run_crate(project):
    project("run", ROOT / "manifests/heater.yaml", "--out=out")
    project("pack", "out", "--to=crate.zip")
    zipfile.ZipFile(project.folder / "crate.zip").extractall(project.folder / "crate")
    # The validator would fetch the context.
    path, context = project.folder / "crate/ro-crate-metadata.json", Path(os.environ["RO_CRATE_CONTEXT"])
    path.write_text(
        json.dumps(json.loads(path.read_text()) | {"@context": json.loads(context.read_text())["@context"]})
    )
    profile = "process-run-crate-0.5"  # the version that the crate declares
    validate = ["rocrate-validator", "-y", "validate", "--no-paging", "--offline", "-v", "-p", profile]
    subprocess.run([*validate, path.parent], check=True)
