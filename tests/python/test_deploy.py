"""Exported C, FMUs and linearizations, in the tools that they are for."""

import ctypes
import json
import re
import shutil
import subprocess

import fmpy
import fmpy.validation
import models
import numpy as np
import pytest

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-Wshadow", "-Wconversion", "-O2"]
CORTEX_M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard"]
AWKWARD = ['a*/ #error "x" /*??/', "<b>&\"'\\\n\x01 °C @name@"]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def c_source(project, precision="double"):
    name = f"plant_{precision}"
    project("export", "out", "model", "--to", f"{name}.c", "--precision", precision)
    return project.folder / f"{name}.c"


def run_in_c(project, log, precision="double"):
    """The outputs of the C source, which takes in whatever outputs the log has."""
    source = c_source(project, precision)
    binary = source.with_suffix(".so")
    subprocess.run(["cc", *STRICT, "-shared", "-fPIC", source, "-lm", "-o", binary], check=True)
    library = ctypes.CDLL(binary)
    size = re.search(r"Memory: (\d+) bytes", source.with_suffix(".h").read_text())[1]
    state = ctypes.create_string_buffer(int(size))

    def call(function, *arrays):
        getattr(library, f"{source.stem}_{function}")(state, *(array.ctypes for array in arrays))

    rows = np.ascontiguousarray(log.reindex(columns=["x1", "x2", "u1", "u2"]), precision)
    outputs = np.zeros((len(rows), 2), precision)
    call("init")
    for row, output in zip(rows, outputs, strict=True):
        call("output", row[2:], output)
        call("correct", row[2:], row[:2])
        call("step", row[2:])
    return outputs


@pytest.mark.parametrize("name", models.NAMES)
def test_c_equals_predict(project, name):
    log = models.export(project, name)
    inputs = log[["u1", "u2"]]
    free_run = models.predict(project, inputs)
    assert free_run.std() > 0.05
    np.testing.assert_allclose(run_in_c(project, inputs), free_run, rtol=0, atol=1e-11)
    np.testing.assert_allclose(run_in_c(project, inputs, "single"), free_run, rtol=0, atol=1e-4)

    log.loc[20:25, "x1"] = np.nan
    log.loc[24:60, "x2"] = np.nan
    np.testing.assert_allclose(run_in_c(project, log), models.predict(project, log, "--ahead=1"), rtol=0, atol=1e-11)


@needs("arm-none-eabi-gcc")
@pytest.mark.parametrize("name", ["functions", "kernels", "polynomial", "identified"])
def test_c_compiles_for_a_cortex_m4(project, name):
    models.export(project, name)
    for precision in ["double", "single"]:
        source = c_source(project, precision)
        built = source.with_suffix(".o")
        subprocess.run(["arm-none-eabi-gcc", *STRICT, *CORTEX_M4, "-c", source, "-o", built], check=True)
        called = subprocess.check_output(["arm-none-eabi-nm", "-u", built], text=True)
        assert "alloc" not in called
        assert precision == "double" or "__aeabi_d" not in called


def simulate(project, inputs, **options):
    project("export", "out", "model", "--to", "plant.fmu")
    unit = str(project.folder / "plant.fmu")
    assert fmpy.validation.validate_fmu(unit) == []
    signals = np.zeros(len(inputs), [(name, float) for name in ["time", "u1", "u2"]])
    signals["time"] = 0.01 * np.arange(len(inputs))
    signals["u1"] = inputs["u1"]
    signals["u2"] = inputs["u2"]
    result = fmpy.simulate_fmu(unit, input=signals, stop_time=signals["time"][-1], **options)
    return np.column_stack([result["x1"], result["x2"]])


@pytest.mark.parametrize("name", ["delays", "late", "functions", "strictly-proper"])
def test_fmpy_simulates_the_unit_to_the_same_values(project, name):
    inputs = models.export(project, name)[["u1", "u2"]]
    wanted = models.predict(project, inputs)
    np.testing.assert_allclose(simulate(project, inputs, output_interval=0.01), wanted, rtol=0, atol=1e-9)
    np.testing.assert_allclose(simulate(project, inputs, output_interval=0.0025)[::4], wanted, rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", ["thin-plate", "identified"])
def test_fmpy_records_the_same_values_in_the_middle_of_each_step_despite_feedthrough(project, name):
    inputs = models.export(project, name)[["u1", "u2"]]
    found = simulate(project, inputs, output_interval=0.005)[1::2]
    np.testing.assert_allclose(found, models.predict(project, inputs)[:-1], rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", ["thin-plate", "identified"])
def test_a_unit_with_feedthrough_follows_the_inputs_that_were_last_set(project, name):
    """`simulate_fmu` reads a row's outputs before it sets that row's inputs, so this steps the unit itself."""
    inputs = models.export(project, name)[["u1", "u2"]]
    assert "one step late" in project("export", "out", "model", "--to", "plant.fmu")
    assert fmpy.validation.validate_fmu(str(project.folder / "plant.fmu")) == []
    folder = fmpy.extract(project.folder / "plant.fmu", project.folder / "unit")
    unit = fmpy.instantiate_fmu(str(folder), fmpy.read_model_description(folder))
    unit.setupExperiment(startTime=0)
    unit.enterInitializationMode()
    unit.exitInitializationMode()
    outputs = []
    for k, row in enumerate(inputs.to_numpy()):
        unit.setReal([2, 3], row)
        outputs.append(unit.getReal([0, 1]))
        unit.doStep(0.01 * k, 0.01)
    unit.freeInstance()
    np.testing.assert_allclose(outputs, models.predict(project, inputs), rtol=0, atol=1e-9)


def test_names_stay_text(project):
    models.export(project, "linear")
    models.retain(project, models.identified() | {"states": AWKWARD, "units": {AWKWARD[0]: "*/ m/*"}})
    subprocess.run(["cc", *STRICT, "-fsyntax-only", c_source(project)], check=True)
    project("export", "out", "model", "--to", "2 plants.fmu")
    unit = str(project.folder / "2 plants.fmu")
    assert fmpy.validation.validate_fmu(unit) == []
    names = [variable.name for variable in fmpy.read_model_description(unit).modelVariables]
    assert names == [AWKWARD[0], "<b>&\"'\\   °C @name@", "u1", "u2"]


@pytest.mark.parametrize("name", sorted(set(models.NAMES) - {"functions"}))
def test_the_linearization_follows_small_changes(project, name):
    inputs = models.export(project, name)[["u1", "u2"]]
    model = json.loads((project.folder / "model.json").read_text())
    a, b, c, d = (np.array(model[f"linear_{letter}"]) for letter in "abcd")
    assert model["operating_is_steady"]
    assert max(abs(np.linalg.eigvals(a - np.array(model["kalman_gain"]) @ c))) < 1

    found = (models.predict(project, model["operating_inputs"] + 1e-6 * inputs) - model["operating_outputs"]) / 1e-6
    state = np.zeros(len(a))
    for change, output in zip(inputs.to_numpy(), found, strict=True):
        np.testing.assert_allclose(c @ state + d @ change, output, rtol=0, atol=5e-3 * abs(found).max())
        state = a @ state + b @ change


@needs("octave")
@pytest.mark.parametrize("name", ["delays", "identified"])
def test_octave_reads_the_mat_file_and_writes_one_that_loads(project, name):
    log = models.export(project, name)
    project("export", "out", "model", "--to", "model.mat")
    script = """
        m = load('model.mat');
        assert(all(cellfun(@isvarname, fieldnames(m))) && isequal(m.states, {'x1', 'x2'}));
        save('-v7', 'again.mat', '-struct', 'm');
        printf('%.17g ', (m.linear_c / (eye(rows(m.linear_a)) - m.linear_a) * m.linear_b + m.linear_d)');
    """
    printed = subprocess.check_output(["octave", "--no-gui", "--norc", "--eval", script], cwd=project.folder)
    model = json.loads((project.folder / "model.json").read_text())
    a, b, c, d = (np.array(model[f"linear_{letter}"]) for letter in "abcd")
    gain = c @ np.linalg.solve(np.eye(len(a)) - a, b) + d
    np.testing.assert_allclose(np.array(printed.split(), float), gain.ravel(), rtol=1e-10)
    assert (models.predict(project, log, model="again.mat") == models.predict(project, log)).all()
