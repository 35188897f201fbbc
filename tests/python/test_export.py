"""An exported model predicts as koopflow does, by the recipe in docs/formats.md."""

import json

import numpy as np
import pytest
import scipy.io


def read(path):
    if path.suffix == ".json":
        return json.loads(path.read_text())
    model = dict(np.load(path)) if path.suffix == ".npz" else scipy.io.loadmat(path, simplify_cells=True)
    return model | {"dictionary": json.loads(str(model["dictionary"]))}


def observables(part, z):
    if part["kind"] == "polynomial":
        return [z[term].prod() for term in part["terms"]]
    if part["kind"] == "fourier":
        return np.cos(np.array(part["frequencies"]) @ z + part["phases"])
    if part["kind"] == "expressions":
        names = {"sin": np.sin} | dict(zip(part["variables"], z, strict=True))
        return [eval(term.replace("^", "**"), names) for term in part["terms"]]
    r = np.linalg.norm((z - part["centers"]) / (part["units"] or 1), axis=1) / part["width"]
    return np.exp(-(r**2) / 2) if part["shape"] == "gaussian" else r**2 * np.log(r)


def free_run_errors(model, rows, states):
    columns, lags, bilinear = (np.array(model[key], int).ravel() for key in ["z_columns", "z_lags", "bilinear"])
    lag, count = int(model["input_lag"]), np.size(model["offset"])
    a, b, c = (np.reshape(model[key], (size, -1)) for key, size in [("a", count), ("b", count), ("c", states)])
    predicted, first = rows.copy(), max(lags.max(), lag)
    for k in range(first, len(rows) - 1):
        z = (predicted[k - lags, columns] - model["z_mean"]) / model["z_scale"]
        features = np.concatenate([z, *(observables(part, z) for part in model["dictionary"])])
        v = rows[k - lag, states:]
        inputs = np.concatenate([v, np.outer(v, features[bilinear]).ravel()])
        predicted[k + 1, :states] = c @ (a @ features + b @ inputs + model["offset"]) + model["c_offset"]
    return (predicted - rows)[first + 1 :, :states]


@pytest.mark.parametrize(
    "lift",
    [
        {"dictionary": "identity"},
        {"dictionary": {"kind": "polynomial", "degree": 2}, "delays": 1, "scale": True},
        {"dictionary": [{"kind": "rbf", "count": 4}, {"kind": "fourier", "count": 3}], "dead_time": 2},
        {"dictionary": {"kind": "rbf", "count": 4, "shape": "thin-plate"}, "feedthrough": True, "delays": 1},
        {"dictionary": {"kind": "bilinear", "of": {"kind": "expressions", "terms": ["sin(x1)", "x1 * x2^2"]}}},
    ],
)
def test_numpy_reproduces_the_free_run(project, lift):
    system = {"kind": "map", "equations": ["0.5 * x1 + 0.3 * sin(x2) + u1", "0.6 * x2 - 0.2 * x1 * u2 + u2"]}
    data = {"kind": "simulate", "system": system, "process_noise": 0.05}
    project.run(
        train=data | {"steps": 2000},
        test=data | {"steps": 80, "seed": 1},
        features={"kind": "lift", "data": "train"} | lift,
        design={"kind": "standardize", "features": "features"},
        model={"kind": "fit", "design": "design", "ridge": 1},
        score={"kind": "evaluate", "model": "model", "data": "test", "horizons": []},
    )
    project("export", "out", "test", "--to=test.csv")
    rows = np.loadtxt(project.folder / "test.csv", delimiter=",", skiprows=1)[:, 2:]
    for name in ["model.json", "model.npz", "model.mat"]:
        project("export", "out", "model", "--to", name)
        model = read(project.folder / name)
        assert (list(model["states"]), model["dt"], model["version"]) == (["x1", "x2"], 0.01, 2)
        errors = free_run_errors(model, rows, states=2)
        np.testing.assert_allclose(np.sqrt((errors**2).mean(axis=0)), project.rows("score")[0]["rmse_by_state"], 1e-10)
