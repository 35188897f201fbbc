"""`EDMDc` against least squares, the command and scikit-learn."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from koopflow import EDMDc
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold

A = np.array([[0.9, 0.1], [-0.2, 0.7]])
B = np.array([[0.0], [0.5]])


def episodes(square=0.0):
    """Six short runs from distant first states, so that a transition between two would spoil a fit."""
    random = np.random.default_rng(0)
    inputs = random.uniform(-1, 1, (6, 40, 1))
    states = random.uniform(-2, 2, (6, 40, 2))
    for k in range(39):
        states[:, k + 1] = states[:, k] @ A.T + inputs[:, k] @ B.T + [0, square] * states[:, k, :1] ** 2
    return states, inputs


def labelled(states):
    return np.column_stack([np.arange(6).repeat(40), np.vstack(states)])


def test_episodes_are_kept_apart_however_they_are_given():
    states, inputs = episodes()
    index = np.arange(240) + 10 * (np.arange(240) // 40)
    for estimator in [
        EDMDc(ridge=0).fit(states, inputs),
        EDMDc(ridge=0).fit(list(states), list(inputs)),
        EDMDc(ridge=0, episode_feature=True).fit(labelled(states), np.vstack(inputs)),
        EDMDc(ridge=0).fit(pd.DataFrame(np.vstack(states), index), np.vstack(inputs)),
    ]:
        np.testing.assert_allclose(estimator.a_, A, atol=1e-12)
        np.testing.assert_allclose(estimator.b_, B, atol=1e-12)
        assert estimator.certificate_["verdict"] == "ok"


def test_it_predicts_simulates_and_scores():
    states, inputs = episodes()
    estimator = pickle.loads(pickle.dumps(EDMDc(ridge=0).fit(states, inputs)))
    np.testing.assert_allclose(estimator.predict(states[0], inputs[0])[:-1], states[0, 1:], atol=1e-10)
    np.testing.assert_allclose(estimator.simulate(states[0, 0], inputs[0]), states[0], atol=1e-10)
    assert estimator.score(states, inputs) == pytest.approx(1)
    assert estimator.score(states, -inputs) < 0.5


def test_the_certificate_is_of_the_data_as_it_was_fitted():
    states, inputs = episodes()
    estimator = EDMDc().fit(states, inputs)
    inputs[:] = 0
    assert pickle.loads(pickle.dumps(estimator)).certificate_["verdict"] == "ok"
    assert estimator.fit(states, states[..., :1] + 1e-4 * states[::-1, :, 1:]).certificate_["verdict"] != "ok"


def test_it_needs_no_inputs():
    states = 0.9 ** np.arange(30)
    estimator = EDMDc(ridge=0).fit(states)
    assert estimator.b_.shape == (1, 0)
    np.testing.assert_allclose(estimator.simulate([1.0], 30).ravel(), states, atol=1e-10)


def test_it_gives_the_command_s_model_to_the_bit(project):
    states, inputs = episodes(square=0.05)
    lift = {"dictionary": [{"kind": "polynomial", "degree": 2}, {"kind": "rbf", "count": 3}], "delays": 1}
    rows = np.column_stack([labelled(states), np.vstack(inputs)])
    pd.DataFrame(rows, columns=["run", "x1", "x2", "u1"]).to_parquet(project.folder / "log.parquet")
    project.run(
        log={"kind": "load", "path": "log.parquet", "episode": "run", "states": ["x1", "x2"], "inputs": ["u1"]},
        features={"kind": "lift", "data": "log", **lift},
        design={"kind": "standardize", "features": "features"},
        model={"kind": "fit", "design": "design"},
        quality={"kind": "certify", "design": "design"},
    )
    project("export", "out", "model", "--to=model.json")
    wanted = json.loads((project.folder / "model.json").read_text())
    estimator = EDMDc(**lift).fit(states, inputs)
    assert [estimator.a_.tolist(), estimator.b_.tolist()] == [wanted["a"], wanted["b"]]
    assert estimator.certificate_["c_reg"] == project.rows("quality")[0]["c_reg"]


def test_clone_keeps_the_parameters_and_drops_the_fit():
    estimator = EDMDc({"kind": "polynomial", "degree": 2}, delays=1).fit(*episodes(square=0.05))
    again = clone(estimator)
    assert again.get_params() == estimator.get_params()
    assert not hasattr(again, "a_")
    assert repr(again) == "EDMDc(dictionary={'kind': 'polynomial', 'degree': 2}, delays=1)"


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_grid_search_finds_the_degree(jobs):
    states, inputs = episodes(square=0.05)
    search = GridSearchCV(EDMDc("polynomial", ridge=0), {"dictionary__degree": [1, 2]}, cv=3, n_jobs=jobs)
    search.fit(list(states), list(inputs))
    assert search.best_params_ == {"dictionary__degree": 2}
    assert search.best_score_ == pytest.approx(1, abs=1e-9)


def test_a_grid_search_takes_pykoop_s_layout():
    states, inputs = episodes()
    matrix = labelled(states)
    search = GridSearchCV(EDMDc(episode_feature=True), {"ridge": [0, 100]}, cv=GroupKFold(3))
    search.fit(matrix, np.vstack(inputs), groups=matrix[:, 0])
    assert search.best_score_ == pytest.approx(1, abs=1e-9)
