"""The installed package against the command: the same models, predictions and tables."""

import copy
import json
import multiprocessing
import pickle
import runpy
import signal
import subprocess
import sys
import threading
from xml.etree import ElementTree

import duckdb
import koopflow
import models
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import ROOT, Project

ROLES = {"states": ["core", "surface"], "inputs": ["power"], "disturbances": ["ambient"], "time": "time"}
SEARCH = {"order": 2, "observables": 2, "members": 2, "effort": "quick"}
LINEAR = {"order": 2, "observables": 0, "members": 1, "effort": "quick"}
HEATER = models.read_csv(ROOT / "manifests/data/heater.csv")
TRAIN = HEATER[:600]
NEW = HEATER[700:900]
KINDS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "dict": lambda frame: {name: column.to_numpy() for name, column in frame.items()},
    "records": lambda frame: frame.to_records(index=False),
}

pytestmark = pytest.mark.filterwarnings("ignore::koopflow.KoopflowWarning")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The command's results for the heater."""
    project = Project(tmp_path_factory.mktemp("study"))
    TRAIN.to_csv(project.folder / "train.csv", index=False)
    NEW.to_csv(project.folder / "new.csv", index=False)
    project.run(
        log={"kind": "load", "path": "train.csv", **ROLES},
        new={"kind": "load", "path": "new.csv", **ROLES},
        best={"kind": "identify", "data": "log", **SEARCH},
        plain={"kind": "identify", "data": "log", **LINEAR},
        check={"kind": "diagnose", "model": "best", "data": "new"},
    )
    for stage in ["best", "plain"]:
        project("export", "out", stage, "--to", f"{stage}.json")
    return project


@pytest.fixture(scope="module")
def model():
    return koopflow.identify(TRAIN, **ROLES, **SEARCH)


def stored(model, folder):
    model.save(folder / "saved.json")
    return json.loads((folder / "saved.json").read_text())


def exported(study, stage):
    return json.loads((study.folder / f"{stage}.json").read_text()) | {"node": None}


def test_identify_gives_the_command_s_model_to_the_bit(study, model, tmp_path):
    assert stored(model, tmp_path) == exported(study, "best")
    assert model.summary["validation_nrmse"] == study.rows("best")[0]["validation_nrmse"]
    assert koopflow.CODE_DIGEST[:8] in study("--version")


@pytest.mark.parametrize("kind", [*KINDS, "file", "duckdb"])
def test_every_kind_of_table_gives_the_same_model(study, kind, tmp_path):
    table = (KINDS | {"file": lambda _: study.folder / "train.csv", "duckdb": duckdb.from_df})[kind](TRAIN)
    assert stored(koopflow.identify(table, **ROLES, **LINEAR, jobs=1), tmp_path) == exported(study, "plain")


def test_arrays_give_the_same_members(study, tmp_path):
    outputs = TRAIN[["core", "surface"]].to_numpy()
    found = koopflow.identify(outputs, TRAIN[["power", "ambient"]].to_numpy(), dt=2, **LINEAR)
    assert stored(found, tmp_path)["members"] == exported(study, "plain")["members"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("option", "value"), [("warmup", 30), ("ahead", 5)])
def test_predict_is_the_command_s_and_keeps_the_kind_of_table(study, model, kind, option, value):
    study("predict", "best.json", "new.csv", "--to=predicted.csv", f"--{option}={value}", "--level=0.8")
    wanted = models.read_csv(study.folder / "predicted.csv")
    table = KINDS[kind](NEW)
    found = model.predict(table, level=0.8, **{option: value})
    assert type(found) is type(table)
    for name in wanted:
        np.testing.assert_array_equal(np.asarray(found[name]), wanted[name])


def test_predict_keeps_a_pandas_index_and_takes_arrays(model):
    frame = model.predict(NEW, warmup=30)
    assert frame.index.equals(NEW.index)
    prediction = model.simulate(NEW[["power", "ambient"]].to_numpy(), NEW[model.states].to_numpy()[:30])
    np.testing.assert_array_equal(prediction.values, frame[["core", "surface"]])
    np.testing.assert_array_equal(prediction.high, frame[["core_high", "surface_high"]])


def test_an_index_of_stamps_is_the_time():
    stamped = HEATER.drop(columns="time").set_axis(pd.to_datetime(HEATER["time"], unit="s").rename(None))
    found = koopflow.identify(stamped[:600], inputs="power", states="core", **LINEAR)
    assert found.dt == 2
    predicted = found.predict(stamped[600:700], warmup=20)
    assert list(predicted) == ["core", "core_low", "core_high"]
    assert predicted.index.equals(stamped.index[600:700])


def test_names_stay_text():
    names = {"core": '$x <b>"é"\u2028', "power": "a: [b], #c"}
    found = koopflow.identify(TRAIN.rename(columns=names), inputs=names["power"], states=names["core"], **LINEAR)
    assert (found.states, found.inputs) == ([names["core"]], [names["power"]])
    assert "<b>" not in found._repr_html_()


def test_inputs_beyond_the_training_range_warn(model):
    with pytest.warns(koopflow.KoopflowWarning, match="`power` is beyond its training range") as caught:
        model.predict(NEW.assign(power=500), warmup=30)
    assert caught[0].filename == __file__


def test_diagnose_is_the_stage_s(study, model):
    diagnosis = model.diagnose(NEW)
    for column in ["state", "fit", "grade", "limit", "advice", "novelty"]:
        assert list(diagnosis.table[column]) == [row[column] for row in study.rows("check")]
    assert diagnosis.usable == all(row["usable"] for row in study.rows("check"))


def test_a_model_survives_pickles_and_files(model, tmp_path):
    copies = [pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    assert copies[0].summary.keys() == model.summary.keys()
    for name in ["model.json", "model.npz", "model.mat"]:
        model.save(tmp_path / name)
        copies.append(koopflow.load_model(tmp_path / name))
    for again in copies:
        assert again.predict(NEW, warmup=30).equals(model.predict(NEW, warmup=30))


def test_models_diagnoses_and_results_display_their_figures(study, model):
    for shown in [model, model.diagnose(NEW)]:
        assert "data:image/svg+xml" in shown._repr_html_()
        assert "core" in repr(shown)
    for figure in model.report().figures.values():
        assert ElementTree.fromstring(figure).tag.endswith("svg")
    assert "&lt;svg" in koopflow.open_results(study.folder / "out")._repr_html_()


def test_run_shares_the_command_s_cache_and_tables(study, tmp_path):
    results = koopflow.run(study.folder / "study.yaml", cache=study.folder / "cache", out=tmp_path / "out")
    assert (results.counts["executed"], results.counts["cached"]) == (0, 5)
    assert list(results["check"]["fit"]) == [row["fit"] for row in study.rows("check")]
    assert results.table("best", "polars")["order"].to_list() == [2]
    assert stored(results.model("best"), tmp_path) == exported(study, "best")


def test_run_takes_overrides_and_frames(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"stages": ["plain"], "data": {"log": HEATER[:400]}}
    first = koopflow.run(study.folder / "study.yaml", **options)
    second = koopflow.run(study.folder / "study.yaml", overrides={"stages.plain.order": 1}, **options)
    assert second["log"]["rows"].item() == 400
    assert [results["plain"]["order"].item() for results in (first, second)] == [2, 1]
    assert second.counts["executed"] == 1


def test_results_from_a_saved_frame_verify(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    (project.folder / "study.yaml").write_text("version: 1\nstages:\n  log: {kind: load, states: [core]}")
    koopflow.run("study.yaml", data={"log": TRAIN}, save_data=True)
    project("verify", "results/study")


def test_to_control_is_the_exported_linearization(study, model):
    system = model.to_control()
    linear = model.linearization()
    wanted = exported(study, "best")
    for letter in "ABCD":
        np.testing.assert_array_equal(getattr(system, letter), wanted[f"linear_{letter.lower()}"])
    for name in ["kalman_gain", "innovation_covariance", "operating_state", "operating_inputs", "operating_outputs"]:
        np.testing.assert_allclose(getattr(linear, name), wanted[name], rtol=1e-12)
    assert (system.dt, system.input_labels, system.output_labels) == (2, ["power", "ambient"], ["core", "surface"])


@pytest.mark.parametrize("name", models.NAMES)
def test_casadi_equals_predict(project, name):
    log = models.export(project, name)
    loaded = koopflow.load_model(project.folder / "model.json")
    functions = loaded.to_casadi()
    inputs = log[["u1", "u2"]].to_numpy()
    measured = log[["x1", "x2"]].to_numpy()
    free = observed = functions.initial_state
    rows = zip(inputs, measured, loaded.predict(inputs), loaded.predict(inputs, measured, ahead=1), strict=True)
    for u, y, free_run, one_step in rows:
        np.testing.assert_allclose(functions.output(free, u).full().ravel(), free_run, rtol=0, atol=1e-10)
        np.testing.assert_allclose(functions.output(observed, u).full().ravel(), one_step, rtol=0, atol=1e-10)
        free = functions.step(free, u)
        observed = functions.corrected_step(observed, u, y)


def test_the_worked_example_holds_the_true_level_at_its_target():
    loop = runpy.run_path(ROOT / "examples/lqg.py")["main"]()
    settled = loop[loop.index % 200 >= 100]
    # The sensor's noise is 0.1 cm, and with no feedback the leak would cost 4 cm.
    assert (settled["level"] - settled["target"]).abs().max() < 0.3
    assert loop["level"].max() < 32


def test_other_threads_run_meanwhile():
    search = threading.Thread(target=lambda: koopflow.identify(HEATER, **ROLES))
    search.start()
    turns = 0
    while search.is_alive():
        search.join(0.001)
        turns += 1
    assert turns > 10


ENDLESS = """
import numpy as np, koopflow
u = np.random.default_rng(0).normal(size=(200_000, 2))
y = np.tanh(np.cumsum(u, axis=0) / 50) + 0.01 * u[::-1]
try:
    koopflow.identify(y, u, effort="thorough", progress=True)
except KeyboardInterrupt:
    print("stopped", koopflow.EDMDc().fit(y[:100], u[:100]).a_.shape)
"""


def test_a_search_shows_progress_and_stops_on_ctrl_c():
    process = subprocess.Popen([sys.executable, "-c", ENDLESS], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    try:
        assert process.stderr.read(10) == b"\rkoopflow:"
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0] == b"stopped (2, 2)\n"
    finally:
        process.kill()


def order_found(model):
    model.predict(NEW, warmup=30)
    return koopflow.identify(TRAIN, **ROLES, **LINEAR).summary["order"]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_can_work(model):
    order_found(model)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(order_found, [model]).get(120) == 2
