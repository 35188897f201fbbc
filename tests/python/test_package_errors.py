"""Bad input to the package raises a typed error that names the cause."""

import json
import pickle

import koopflow
import models
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import ROOT
from koopflow import DataError, FileError, FormatError, InvalidError, ManifestError, RunError, UnknownNameError

LOG = models.read_csv(ROOT / "manifests/data/heater.csv")[:300]
X = LOG[["core", "surface"]].to_numpy()
U = LOG[["power"]].to_numpy(float)
HOLED = np.where(np.arange(300)[:, None] == 7, np.nan, U)


def identify(table, **keys):
    return koopflow.identify(table, **{"inputs": ["power"], "states": ["core"], "order": 1, "observables": 0} | keys)


@pytest.fixture(scope="module")
def model():
    return identify(LOG)


BAD_LOGS = {
    "words": (LOG.assign(power="high"), DataError, "power"),
    "complex": (LOG.assign(power=1j), DataError, "`power`.*complex128"),
    "lists": (pa.table({"core": [1.0, 2.0], "power": [[1], [2]]}), DataError, "power"),
    "missing column": (LOG.drop(columns="power"), UnknownNameError, "unknown column `power`"),
    "no inputs at all": (LOG.assign(power=np.nan), DataError, "power"),
    "no rows": (LOG[:0], DataError, "too few rows: it has none"),
    "no rows in Polars": (pl.from_pandas(LOG[:0]), DataError, "too few rows: it has none"),
    "no columns": (pd.DataFrame(), DataError, "empty"),
    "no columns in Polars": (pl.DataFrame(), DataError, "empty"),
    "uneven": ({"core": [1, 2, 3], "power": [1, 2]}, DataError, "`power` has 2 rows"),
    "no file": ("nowhere.csv", koopflow.KoopflowError, "nowhere.csv"),
}


@pytest.mark.parametrize("name", BAD_LOGS)
def test_a_bad_log(model, name):
    table, kind, cause = BAD_LOGS[name]
    for call in [identify, model.predict, model.diagnose]:
        with pytest.raises(kind, match=cause):
            call(table)


BAD_CALLS = [
    (lambda _: identify(LOG, order=-1), InvalidError, "order"),
    (lambda _: identify(LOG, effort="heroic"), InvalidError, "heroic"),
    (lambda _: identify(LOG, resampel=2), InvalidError, "did you mean `resample`"),
    (lambda _: identify(LOG, jobs=0), InvalidError, "`jobs`"),
    (lambda _: identify(LOG, jobs=1.5), InvalidError, "`jobs`"),
    (lambda _: identify(LOG, states=None), InvalidError, "`states`"),
    (lambda _: identify(LOG, dt=float("nan")), InvalidError, "dt"),
    (lambda _: identify(X), InvalidError, "must be a table or a dict of columns, not ndarray"),
    (lambda _: identify(LOG, inputs=None).to_control(), InvalidError, "needs an input"),
    (lambda _: koopflow.identify(X.astype(complex), U), DataError, "complex128"),
    (lambda _: koopflow.identify(X.T, U.T), DataError, "rows"),
    (lambda _: koopflow.identify(X, HOLED), DataError, "row 8: the input `u1` is NaN"),
    (lambda _: koopflow.identify([]), DataError, "empty"),
    (lambda _: koopflow.EDMDc().fit(X.astype(str), U), DataError, "dtype"),
    (lambda _: koopflow.EDMDc().fit(X, U[1:]), DataError, "300 rows of states and 299 of inputs"),
    (lambda _: koopflow.EDMDc().fit(X, HOLED), DataError, "row 8"),
    (lambda _: koopflow.EDMDc("polynomal").fit(X, U), InvalidError, "did you mean `polynomial`"),
    (lambda _: koopflow.EDMDc(ridge=-1).fit(X, U), InvalidError, "ridge"),
    (lambda _: koopflow.EDMDc().predict(X, U), InvalidError, "not fitted"),
    (lambda model: model.predict(HOLED), DataError, "row 8: the input `power` has no value"),
    (lambda model: model.predict(LOG.assign(power=HOLED)), DataError, "row 8.*`power`"),
    (lambda model: model.predict(X), DataError, r"1 column\(s\) \(power\)"),
    (lambda model: model.predict(U[:0]), DataError, "no rows"),
    (lambda model: model.predict(U, level=90), InvalidError, "`level` must be between 0 and 1"),
    (lambda model: model.predict(U, ahead=-1), InvalidError, "`ahead`"),
    (lambda model: model.save("model.xlsx"), InvalidError, "its extension must be"),
    (lambda _: koopflow.load_model("nowhere.json"), FileError, "nowhere.json"),
]


@pytest.mark.parametrize(("call", "kind", "cause"), BAD_CALLS)
def test_a_bad_call(model, call, kind, cause):
    with pytest.raises(kind, match=cause):
        call(model)


def test_a_table_s_rows_with_no_input_are_a_gap_and_are_reported():
    with pytest.warns(koopflow.KoopflowWarning, match="1 gap"):
        identify(LOG.assign(power=HOLED))


def test_a_damaged_or_newer_model_has_the_command_s_message(project, model):
    path = project.folder / "model.json"
    model.save(path)
    whole = json.loads(path.read_text())
    for text, cause in [
        (json.dumps(whole)[:99], "damaged"),
        (json.dumps(whole | {"y_scale": []}), "`y_scale` has 0 entries"),
        (json.dumps(whole | {"version": 3}), "version 3 .* update koopflow"),
    ]:
        path.write_text(text)
        with pytest.raises(FormatError, match=cause) as caught:
            koopflow.load_model(path)
        assert str(caught.value) in project("predict", path, "log.csv", "--to=out.csv", code=2)
    with pytest.raises(FormatError, match="version 3"):
        pickle.loads(pickle.dumps(model).replace(b'"version":2', b'"version":3'))


def test_a_bad_manifest_and_a_failed_node(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manifest = tmp_path / "study.yaml"
    manifest.write_text("version: 1\nstages:\n  log: {kind: lod}")
    with pytest.raises(ManifestError, match="study.yaml:3.*did you mean `load`"):
        koopflow.run(manifest)
    manifest.write_text("version: 1\nstages:\n  log: {kind: load, states: [core]}\n  best: {kind: identify, data: log}")
    with pytest.raises(UnknownNameError, match="unknown stage `lg`"):
        koopflow.run(manifest, data={"lg": LOG})
    with pytest.raises(RunError, match="best") as caught:
        koopflow.run(manifest, data={"log": LOG[:3]})
    assert caught.value.results["log"]["rows"].item() == 3
