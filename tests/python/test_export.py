"""An exported model predicts as koopflow does, by the recipe in docs/formats.md."""

import json

import models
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


PROFILES = {
    "sigmoid": lambda z: z / np.hypot(1, z),
    "ramp": lambda z: (z + np.hypot(1, z)) / 4,
    "square": lambda z: z**2,
    "cube": lambda z: z**3,
}


def held(values, limits):
    return np.clip(values, *np.transpose(limits)) if limits else values


def member_outputs(member, x, inputs, measured):
    for u, reading in zip(inputs, measured, strict=True):
        v = np.r_[x, u, 1]
        z = held(np.reshape(member["projections"], (-1, len(v))) @ v, member["reach"])
        h = [PROFILES[name](entry) for name, entry in zip(member["profiles"], z, strict=True)]
        f, y = np.split(member["coefficients"] @ np.r_[v, h], [len(x)])
        x = held(f + member["gain"] @ np.nan_to_num(reading - y), member["state_limits"])
        yield y


def test_numpy_reproduces_an_identified_model(project):
    log = models.export(project, "identified")
    log.loc[40:, ["x1", "x2"]] = np.nan
    model = read(project.folder / "model.json")
    sizes = [len(member["gain"]) for member in model["members"]] + model["dead_times"]
    *states, first_queue, second_queue, _ = np.split(model["initial_state"], np.cumsum(sizes))
    queues = {"u1": first_queue, "u2": second_queue}
    acting = np.column_stack([np.r_[queue[::-1], log[name]][: len(log)] for name, queue in queues.items()])
    inputs = (acting - model["u_mean"]) / model["u_scale"]
    measured = (log[["x1", "x2"]].to_numpy() - model["y_mean"]) / model["y_scale"]
    runs = [list(member_outputs(*pair, inputs, measured)) for pair in zip(model["members"], states, strict=True)]
    trimmed = (len(runs) + 1) // 4
    outputs = model["y_mean"] + model["y_scale"] * np.sort(runs, axis=0)[trimmed:-trimmed].mean(axis=0)
    np.testing.assert_allclose(outputs, models.predict(project, log, "--ahead=1"), rtol=0, atol=1e-11)
