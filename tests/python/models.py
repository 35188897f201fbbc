"""Models of every shape, as exported JSON files, and a log to run them on."""

import json

import numpy as np
import pandas as pd

EVERY_FUNCTION = [
    "sin(x1) * cos(x2) - tan(x1 / 9) + tanh(zscore(x2))",
    "exp(-abs(x1)) + sqrt(1 + x2^2) + log(2 + x1^2) + log10(3 + x2^4) + (1 + x1^2)^0.3",
    "asin(clip(x1 / 4, -0.9, 0.9)) + acos(tanh(x2) / 2) + atan(x1) + atan2(x1, 3) + sinh(x1 / 5) / cosh(x2)",
    "min(x1, x2) + max(x1, -0.5) + sign(x2) + mod(x1, 0.7) + floor(x1) + ceil(x2) + round(pi * x1)",
    "if(x1 > 0 && x2 <= 0.3 || x1 < -1, x2, -x1) + (x1 >= x2) + (floor(x1) == 0) - (ceil(x2) != 1)",
]
LIFTS = {
    "linear": {"dictionary": "identity"},
    "delays": {"dictionary": "identity", "delays": 3, "dead_time": 1, "scale": True},
    "polynomial": {"dictionary": {"kind": "polynomial", "degree": 3}, "delays": 1, "scale": True},
    "kernels": {"dictionary": [{"kind": "rbf", "count": 4}, {"kind": "fourier", "count": 3}]},
    "thin-plate": {"dictionary": {"kind": "rbf", "count": 4, "shape": "thin-plate"}, "feedthrough": True, "delays": 1},
    "late": {"dictionary": {"kind": "polynomial", "degree": 2}, "feedthrough": True, "dead_time": 3},
    "bilinear": {"dictionary": {"kind": "bilinear", "of": {"kind": "expressions", "terms": ["sin(x1)", "x1 * x2^2"]}}},
    "functions": {"dictionary": {"kind": "expressions", "terms": EVERY_FUNCTION}, "scale": True},
}
NAMES = [*LIFTS, "identified"]


def member(random, order, profiles):
    """A stable member with two inputs and two outputs."""
    count = len(profiles)
    coefficients = random.normal(0, 0.08, (order + 2, order + 3 + count))
    coefficients[:order, :order] += 0.6 * np.eye(order)
    coefficients[order:, :2] += np.eye(2)
    return {
        "profiles": profiles,
        "projections": random.normal(0, 0.6, (count, order + 3)).tolist(),
        "reach": [[-1.5, 1.2]] * count,
        "coefficients": coefficients.tolist(),
        "gain": (0.3 * np.eye(order, 2)).tolist(),
        "state_limits": [[-0.6, 0.7]] * order if count else [],
        "state_mean": [0.0] * order,
        "state_precision": np.eye(order).tolist(),
        "noise": [0.01, 0.02],
    }


def identified():
    """A model as `identify` stores it, with every profile, limits, dead time and feedthrough."""
    random = np.random.default_rng(0)
    return {
        "format": "koopflow-model",
        "version": 2,
        "kind": "identify",
        "dt": 0.01,
        "states": ["x1", "x2"],
        "inputs": ["u1"],
        "disturbances": ["u2"],
        "training_low": [-3, -3, -1, -1],
        "training_high": [3, 3, 1, 1],
        "output_means": [0.1, -0.2],
        "input_means": [0.05, 0.1],
        "error_covariance": [[0.01, 0.002], [0.002, 0.02]],
        "y_mean": [0.1, -0.2],
        "y_scale": [1.5, 0.7],
        "u_mean": [0.05, 0.1],
        "u_scale": [0.6, 0.5],
        "dead_times": [2, 0],
        "members": [
            member(random, 3, ["cube", "sigmoid", "ramp", "sigmoid", "square"]),
            member(random, 2, []),
            member(random, 4, ["ramp"] * 9),
        ],
    }


def export(project, name):
    """Writes model.json and `out`, whose stage `model` is that model. It returns a log with every output."""
    system = {"kind": "map", "equations": ["0.5 * x1 + 0.3 * sin(x2) + u1", "0.6 * x2 - 0.2 * x1 * u2 + u2"]}
    data = {"kind": "simulate", "system": system, "process_noise": 0.05}
    stages = {
        "test": data | {"steps": 150, "seed": 1},
        "train": data | {"steps": 2000},
    }
    stages |= {
        "features": {"kind": "lift", "data": "train"} | LIFTS.get(name, LIFTS["linear"]),
        "design": {"kind": "standardize", "features": "features"},
        "model": {"kind": "fit", "design": "design", "ridge": 1},
    }
    project.run(**stages)
    if name == "identified":
        retain(project, identified())
    if name == "strictly-proper":
        retain(project, identified() | {"dead_times": [2, 1]})
    project("export", "out", "model", "--to", "model.json")
    project("export", "out", "test", "--to", "test.csv")
    return read_csv(project.folder / "test.csv")[["x1", "x2", "u1", "u2"]]


def retain(project, model):
    """Puts a model in place of the one that the results hold."""
    path = project.folder / "out/retained.jsonl"
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    path.write_text("".join(json.dumps(line | {"model": model}) + "\n" for line in lines if "model" in line))


def read_csv(path):
    # This parser rounds correctly.
    return pd.read_csv(path, engine="pyarrow")


def predict(project, log, *options, model="model.json"):
    log.to_csv(project.folder / "log.csv", index=False)
    project("predict", model, "log.csv", "--to", "predicted.csv", *options)
    return read_csv(project.folder / "predicted.csv")[["x1", "x2"]].to_numpy()
