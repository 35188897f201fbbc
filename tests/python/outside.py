"""Checks on files that this repository may not hold: measured logs, and the RO-Crate context. `.ci/run` runs them."""

import json
import os
import subprocess
import zipfile
from pathlib import Path

import pytest
from conftest import ROOT


@pytest.mark.parametrize(("log", "limit"), [("tclab", 2.3), ("tanks", 0.65), ("faster", 0.14)])
def test_free_runs_on_measured_logs(project, log, limit):
    project("run", ROOT / f".ci/measured/{log}.yaml", "--out=out")
    assert project.rows("score")[-1]["rmse_by_state"][0] < limit


def test_a_pack_is_a_valid_process_run_crate(project):
    project("run", ROOT / "manifests/heater.yaml", "--out=out")
    project("pack", "out", "--to=crate.zip")
    zipfile.ZipFile(project.folder / "crate.zip").extractall(project.folder / "crate")
    # The validator would fetch the context.
    path, context = project.folder / "crate/ro-crate-metadata.json", Path(os.environ["RO_CRATE_CONTEXT"])
    path.write_text(
        json.dumps(json.loads(path.read_text()) | {"@context": json.loads(context.read_text())["@context"]})
    )
    validate = ["rocrate-validator", "-y", "validate", "--no-paging", "--offline", "-v", "-p", "process-run-crate"]
    subprocess.run([*validate, path.parent], check=True)
