"""Files that other tools write load, and koopflow's files open in other tools."""

import json
import subprocess

import duckdb
import jsonschema
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.io
import scipy.signal
import yaml
from conftest import ROOT

PUMP = np.random.default_rng(0).integers(-9, 9, 60)
LOG = pd.DataFrame({"stamp": pd.date_range("2026-03-01", periods=60, freq="2s"), "run": ["a"] * 30 + ["b"] * 30})
LOG = LOG.assign(level=scipy.signal.lfilter([0, 0.5], [1, -0.9], PUMP), pump=PUMP)
NUMBERS = {"level": LOG.level.to_numpy(), "pump": PUMP}
TIMED = {"time": "stamp", "episode": "run"}
WRITERS = {
    "pandas.parquet": (LOG.astype({"run": "category"}).to_parquet, TIMED),
    "polars.parquet": (pl.from_pandas(LOG).write_parquet, TIMED),
    "pandas.feather": (LOG.to_feather, TIMED),
    "polars.arrows": (pl.from_pandas(LOG).write_ipc_stream, TIMED),
    "pandas.csv": (lambda path: LOG.to_csv(path, sep=";", decimal=",", encoding="utf-16"), TIMED),
    "titled.xlsx": (lambda path: LOG.to_excel(path, startrow=3, startcol=1), TIMED),
    "plain.mat": (lambda path: scipy.io.savemat(path, NUMBERS), {}),
    "packed.mat": (lambda path: scipy.io.savemat(path, NUMBERS | {"note": "text"}, do_compression=True), {}),
    "packed.npz": (lambda path: np.savez_compressed(path, **NUMBERS), {}),
    "fields.npy": (lambda path: np.save(path, LOG[["level", "pump"]].to_records(index=False)), {}),
    "matrix.npy": (lambda path: np.save(path, LOG[["level", "pump"]].to_numpy()), {"states": [1], "inputs": [2]}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_plant(project, name):
    write, keys = WRITERS[name]
    write(project.folder / name)
    project.run(
        log={"kind": "load", "path": name, "states": ["level"], "inputs": ["pump"]} | keys,
        features={"kind": "lift", "data": "log", "dictionary": "identity"},
        design={"kind": "standardize", "features": "features"},
        model={"kind": "fit", "design": "design"},
    )
    (log,), (model,) = project.rows("log"), project.rows("model")
    assert (log["episodes"], log["dt"]) == ((2, pytest.approx(2)) if keys is TIMED else (1, None))
    assert [model["a"][0][0], model["b"][0][0]] == pytest.approx([0.9, 0.5], abs=1e-12)


def test_results_open_in_pandas_polars_duckdb_and_b3sum(project):
    project("run", ROOT / "manifests/quickstart.yaml", "--out=out")
    for path in (project.folder / "out").glob("*.parquet"):
        keys = [list(table["node"]) for table in [pd.read_parquet(path), pl.read_parquet(path)]]
        assert keys[0] == keys[1] == [key for (key,) in duckdb.sql(f"select node from '{path}'").fetchall()] != []
    subprocess.run(["b3sum", "--check", "--quiet", "B3SUMS"], cwd=project.folder / "out", check=True)


def test_the_schema_takes_every_shipped_manifest_and_refuses_mistakes(project):
    schema = json.loads(project("schema"))
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    project("init", ROOT / "manifests/data/heater.csv")
    folders = [ROOT / name for name in ["manifests", "tests/acceptance", "benches/workloads"]] + [project.folder]
    for path in [path for folder in folders for path in folder.rglob("*.yaml")]:
        validator.validate(yaml.safe_load(path.read_text()))
    quickstart = (ROOT / "manifests/quickstart.yaml").read_text()
    for right, wrong in [("ridge:", "rigde:"), ("duffing", "dufing"), ("kind: fit", "kind: fits"), ("data: test,", "")]:
        assert not validator.is_valid(yaml.safe_load(quickstart.replace(right, wrong)))
