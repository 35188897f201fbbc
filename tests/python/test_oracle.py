"""koopflow against the NumPy reference and Gymnasium, on data that neither was written for."""

import gymnasium
import numpy as np
import pytest
import quality


def exported(project, stage):
    project("export", "out", stage, "--to=data.csv")
    rows = np.loadtxt(project.folder / "data.csv", delimiter=",", skiprows=1)
    return [rows[rows[:, 0] == episode, 2:] for episode in np.unique(rows[:, 0])]


@pytest.mark.parametrize("seed", range(12))
def test_certificates_fits_and_rollouts(project, seed):
    system, degree, delays = ["duffing", "van-der-pol", "lorenz"][seed % 3], 1 + seed % 4 // 2, seed % 2
    drive = {"input": {"kind": "random", "hold": 7}, "measurement_noise": 0.02, "seed": seed}
    project.run(
        data={"kind": "simulate", "system": system, "steps": 150 + 300 * seed, "episodes": 3} | drive,
        features={"kind": "lift", "data": "data", "dictionary": {"kind": "polynomial", "degree": degree}}
        | {"delays": delays},
        design={"kind": "standardize", "features": "features"},
        quality={"kind": "certify", "design": "design"},
        model={"kind": "fit", "design": "design", "ridge": 1e-3},
        score={"kind": "evaluate", "model": "model", "data": "data", "horizons": [9], "free_run": False}
        | {"rollouts": ["relift", "lifted"]},
    )
    episodes = [(rows[:, :-1], rows[:, -1:]) for rows in exported(project, "data")]
    z, u, following = quality.transitions(episodes, delays)
    expected = quality.certificates(z, u, following, degree, episodes[0][0].shape[1])
    assert {key: project.rows("quality")[0][key] for key in expected} == pytest.approx(expected, rel=1e-6)
    model = quality.edmdc(z, u, following, degree, 1e-3)
    for row in project.rows("score"):
        errors = quality.prediction_errors(model, episodes, degree, delays, 9, row["rollout"])
        assert row["rmse"] == pytest.approx(np.sqrt((errors**2).mean()), rel=1e-6)


@pytest.mark.parametrize(
    ("system", "name", "actions"),
    [
        ("cart-pole", "CartPole-v1", [-1, 1]),
        ("mountain-car", "MountainCar-v0", [-1, 0, 1]),
        ("acrobot", "Acrobot-v1", [-1, 0, 1]),
    ],
)
def test_trajectories_and_terminations_are_gymnasium_s(project, system, name, actions):
    policy = {"kind": "policy", "record": True, "epsilon": 0.6 if system == "cart-pole" else 0.1}
    project.run(data={"kind": "simulate", "system": system, "steps": 300, "episodes": 8, "input": policy})
    task, ended = gymnasium.make(name).unwrapped, 0
    for rows in exported(project, "data"):
        task.reset(seed=0)
        for k, (now, after) in enumerate(zip(rows[:-1], rows[1:], strict=True)):
            task.state = now[:-1].copy()
            terminated = task.step(actions.index(now[-1]))[2]
            np.testing.assert_allclose(task.state, after[:-1], atol=1e-12)
            assert terminated == (k == len(rows) - 2) or k == 299
            ended += terminated
    assert ended > 0
