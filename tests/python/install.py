"""The package as a user gets it, in a new environment outside the checkout: `pytest tests/python/install.py`.

The wheel is the one that `maturin build --release` left in target/wheels. The git URL gives the last commit, and
compiles it; set CARGO_TARGET_DIR to reuse the dependencies.
"""

import re
import shutil
import subprocess
import venv

import pytest
from conftest import ROOT

WITH_NUMPY_ALONE = """
import importlib.util, numpy, koopflow
assert not importlib.util.find_spec("pandas")
model = koopflow.identify("plant.csv", inputs=["power"], states=["core"], order=2, observables=0)
assert numpy.isfinite(model.predict({"power": [40.0, 50.0]})["core"]).all()
"""


def newest_wheel():
    return max(ROOT.glob("target/wheels/koopflow-*-abi3-*.whl"), key=lambda wheel: wheel.stat().st_mtime)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_readme_s_example_and_the_command_run(source, tmp_path):
    def run(program, *arguments):
        subprocess.run([tmp_path / "env/bin" / program, *arguments], cwd=tmp_path, check=True)

    venv.create(tmp_path / "env", with_pip=True)
    run("pip", "install", "-q", newest_wheel() if source == "wheel" else f"git+{ROOT.as_uri()}")
    shutil.copytree(ROOT / "manifests/data", tmp_path / "manifests/data")
    shutil.copy(ROOT / "manifests/data/heater.csv", tmp_path / "plant.csv")
    run("python", "-c", WITH_NUMPY_ALONE)

    run("koopflow", "init", "plant.csv")
    run("koopflow", "run", "plant.yaml")
    run("koopflow", "report", "results/plant", "--to=report.html")
    assert "<svg" in (tmp_path / "report.html").read_text()

    run("pip", "install", "-q", "pandas")
    [example] = re.findall(r"```python\n(import koopflow.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    run("python", "-c", example)
    assert (tmp_path / "heater.h").exists()
