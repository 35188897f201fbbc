"""A model, whatever made it."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _arrays, _casadi, _native, _tables
from ._arrays import Array
from ._diagnosis import Diagnosis
from ._errors import DataError, InvalidError, warn
from ._monitor import Monitor
from ._report import Report, inline
from ._stages import LOG, Log, compute, given, is_plain, yaml_of

_NOT_STEADY = "the model has no steady state near its training means, so it is linearized at those"


@dataclass(frozen=True)
class Linearization:
    """A model of the deviations from the operating point, in the log's units and at the least order that serves.

    x+ = a x + b u + kalman_gain e,    y = c x + d u + e
    """

    a: Array
    #: A column for each input, then for each disturbance.
    b: Array
    c: Array
    d: Array
    #: The gain of the one-step predictor; `a - kalman_gain @ c` is stable.
    kalman_gain: Array
    #: The covariance of `e`; None for a model that 0.1.0 stored.
    innovation_covariance: Array | None
    operating_state: Array
    operating_inputs: Array
    operating_outputs: Array
    #: False if no steady state was found, so that the point is the likeliest at the training means.
    is_steady: bool


class Prediction(NamedTuple):
    """Outputs and their band, with a row for each step. The band is NaN if the model has none."""

    values: Array
    low: Array
    high: Array


class Model:
    """A discrete-time model of a plant, from `identify`, `load_model`, `Results.model` or `EDMDc`.

    A pickle holds the model's versioned file and none of its training data.
    """

    def __init__(self, handle: _native.Opaque) -> None:
        self._handle = handle
        #: The row of the stage that made it, such as `order` and `validation_nrmse`; empty for a loaded model.
        self.summary: dict[str, Any] = {}
        self._findings: list[str] = []
        self._training: _native.Opaque | None = None
        self._load_keys: dict[str, Any] = {}

    @cached_property
    def _stored(self) -> dict[str, Any]:
        return dict(json.loads(_native.model_to_json(self._handle)))

    @property
    def states(self) -> list[str]:
        """The names of the measured outputs."""
        return list(self._stored["states"])

    @property
    def inputs(self) -> list[str]:
        """The names of the commanded inputs."""
        return list(self._stored["inputs"])

    @property
    def disturbances(self) -> list[str]:
        """The names of the measured inputs that cannot be commanded. In arrays they follow the inputs."""
        return list(self._stored["disturbances"])

    @property
    def dt(self) -> float | None:
        """The time between steps, if the log had one."""
        return self._stored["dt"]  # type: ignore[no-any-return]

    @cached_property
    def _predictor(self) -> _native.Opaque:
        return _native.predictor(self._handle, Monitor())

    def predict(
        self,
        new: Any,
        measured: Any = None,
        *,
        ahead: int | None = None,
        warmup: int | None = None,
        level: float = 0.9,
    ) -> Any:
        """Predicts the outputs from the inputs, as `koopflow predict` does.

        Args:
            new: A table or a file with the inputs on every row, and the outputs on as many leading rows as were
                measured. With none, the model starts at its operating point. Or an array of the inputs.
            measured: Beside an array of inputs, the outputs' leading rows.
            ahead: Uses every measurement, and predicts this many steps on.
            warmup: Uses the measurements of at most this many leading rows, then runs freely.
            level: The share of values that the band should hold.

        Returns:
            The kind of table that went in, with its time and episode, and for each output NAME the columns NAME,
            NAME_low and NAME_high. For an array, an array of the outputs; `simulate` gives the band too.
        """
        if is_plain(new):
            return self.simulate(new, measured, ahead=ahead, warmup=warmup, level=level).values
        if measured is not None:
            raise InvalidError("`measured` goes with an array of inputs; a table holds its own measurements")
        table = None if _tables.is_path(new) else _tables.table_of(new)
        options = _options(ahead, warmup, level)
        with Monitor(progress=None) as monitor:
            columns, notes = _native.predict_log(self._predictor, table, "" if table else new, options, monitor)
        warn(notes)
        return _tables.frame_like(new, columns, labels=len(columns) - 3 * len(self.states))

    def simulate(
        self,
        inputs: Any,
        measured: Any = None,
        *,
        ahead: int | None = None,
        warmup: int | None = None,
        level: float = 0.9,
    ) -> Prediction:
        """`predict` for one episode in arrays, with the band.

        `inputs` has a row for each step, and a column for each input and then each disturbance. A model with no
        inputs takes `numpy.empty((steps, 0))`. `measured` may end early, and is NaN where there is no reading.
        """
        prediction, notes = self._simulate(inputs, measured, _options(ahead, warmup, level))
        warn(notes)
        return prediction

    def _simulate(
        self, inputs: Any, measured: Any, options: tuple[int | None, int | None, float]
    ) -> tuple[Prediction, list[str]]:
        states = self.states
        u = _arrays.matrix_of(inputs, "inputs")
        _arrays.ensure_width(u, self.inputs + self.disturbances, "inputs")
        # Rows of NaN carry the number of steps where there are no inputs.
        y = np.full((len(states), len(u)), np.nan)
        if measured is not None:
            readings = _arrays.matrix_of(measured, "measured outputs")
            _arrays.ensure_width(readings, states, "measured outputs")
            if len(readings) > len(u):
                raise DataError(f"there are {len(readings)} rows of measured outputs, and only {len(u)} of inputs")
            y[:, : len(readings)] = readings.T
        if len(u) == 0:
            raise DataError("there are no rows to predict")
        signals = np.require(u.T, requirements=["C", "A"])
        centers, half_widths, notes = _native.predict_columns(self._predictor, signals, y, options, Monitor())
        values = np.frombuffer(centers).reshape(y.shape).T
        widths = np.frombuffer(half_widths).reshape(y.shape).T
        return Prediction(values, values - widths, values + widths), notes

    def diagnose(
        self,
        data: Any,
        inputs: Any = None,
        *,
        training: Any = None,
        warmup: int | None = None,
        horizon: int | None = None,
        **load: Any,
    ) -> Diagnosis:
        """Judges the model on held-out data, as a `diagnose` stage does.

        Args:
            data: A table or files with the model's columns; or arrays of the outputs, as in `identify`.
            inputs: Beside arrays, the inputs.
            training: The training table, or a pair of arrays. Without it no uncertainty is known. A model that
                `identify` has just given remembers its own.
            warmup: Leading rows that set the model's state and are not scored.
            horizon: Restarts from the measurements after this many steps.
            **load: Keys of `load`, such as `episode`. Default: those that `identify` was given.
        """
        with Monitor(progress=None) as monitor:
            held_out = self._load(data, inputs, load, monitor)
            seen = self._training
            if training is not None:
                is_pair = isinstance(training, tuple) and is_plain(training)
                log, its_inputs = training if is_pair else (training, None)
                seen = self._load(log, its_inputs, load, monitor)
            _ensure_counts(warmup=warmup, horizon=horizon)
            options = yaml_of(given(warmup=warmup, horizon=horizon))
            columns, page = _native.diagnose(self._handle, held_out, seen, options, monitor)
        return Diagnosis(columns, Report._of(page), _tables.kind_of(data) or _tables.usual_kind())

    def _load(self, data: Any, inputs: Any, load: Mapping[str, Any], monitor: Monitor) -> Any:
        names = {"states": self.states, "inputs": self.inputs, "disturbances": self.disturbances}
        if is_plain(data):
            states = _arrays.episodes_of(data, "states")
            keys = given(dt=self.dt, **names) | dict(load)
            log = Log.of_arrays(states, _arrays.inputs_beside(states, inputs), keys, monitor)
        elif inputs is not None:
            raise InvalidError("`inputs` goes with arrays; a table holds its own")
        else:
            own = self._load_keys or given(time=self._stored["time"], dt=None if self._stored["time"] else self.dt)
            log = Log.of(data, given(**{**own, **names, **load}))
        return compute(log, {}, monitor)[LOG].data

    def save(self, path: str | os.PathLike[str], *, precision: Literal["double", "single"] = "double") -> None:
        """Writes a .json, .npz or .mat file, which `load_model` reads; or C source (.c and its .h), or an .fmu.

        `precision` is the arithmetic of the C source and the FMU.
        """
        if precision not in ("double", "single"):
            raise InvalidError(f"`precision` must be `double` or `single`, not `{precision}`")
        warn(_native.save_model(self._handle, path, precision == "single", Monitor()))

    def linearization(self) -> Linearization:
        """The linear model at the operating point, a steady state near the training mean, with its Kalman gain."""
        fields = json.loads(_native.linearization(self._handle, Monitor()))
        is_steady = fields.pop("is_steady")
        if not is_steady:
            warn([_NOT_STEADY])
        arrays = {name: np.array(values, np.float64) for name, values in fields.items()}
        covariance = arrays["innovation_covariance"]
        return Linearization(
            a=arrays["a"],
            b=arrays["b"],
            c=arrays["c"],
            d=arrays["d"],
            kalman_gain=arrays["kalman_gain"],
            innovation_covariance=covariance if covariance.size else None,
            operating_state=arrays["projection"] @ arrays["state"],
            operating_inputs=arrays["inputs"],
            operating_outputs=arrays["outputs"],
            is_steady=is_steady,
        )

    def to_control(self) -> Any:
        """python-control's `StateSpace` of the linearization: its signals are deviations from the operating point."""
        if not self.inputs + self.disturbances:
            raise InvalidError("python-control needs an input, and this model has none; use `linearization`")
        linear = self.linearization()
        return import_module("control").ss(
            linear.a,
            linear.b,
            linear.c,
            linear.d,
            self.dt or True,
            inputs=_signal_names(self.inputs + self.disturbances),
            outputs=_signal_names(self.states),
        )

    def to_casadi(self) -> _casadi.CasadiModel:
        """The nonlinear step, output and observer as CasADi functions, for do-mpc and acados."""
        equations = json.loads(_native.equations(self._handle, Monitor()))
        return _casadi.of_equations(equations, len(self.inputs + self.disturbances), len(self.states))

    def report(self) -> Report:
        """The model's poles, and its responses at the operating point."""
        return Report._of(_native.model_report(self._handle, Monitor()))

    def __repr__(self) -> str:
        signals = f"states={self.states}, inputs={self.inputs}"
        if self.disturbances:
            signals += f", disturbances={self.disturbances}"
        return "\n".join([f"<koopflow.Model {signals}, dt={self.dt}>", *self._findings])

    def _repr_html_(self) -> str:
        report = self.report()
        return inline("\n".join([report.summary, *self._findings]), report.figures)

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: getattr(self, name) for name in ("summary", "_findings", "_load_keys")}
        return kept | {"file": _native.model_to_json(self._handle)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Model.__init__(self, _native.model_from_json(state.pop("file")))
        vars(self).update(state)


def _ensure_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and not (isinstance(count, int | np.integer) and 0 <= count < 2**63):
            raise InvalidError(f"`{name}` must be a whole number of rows, not {count!r}")


def _options(ahead: int | None, warmup: int | None, level: float) -> tuple[int | None, int | None, float]:
    _ensure_counts(ahead=ahead, warmup=warmup)
    return ahead, warmup, level


def _signal_names(names: list[str]) -> list[str]:
    """python-control keeps the dot for itself, and merges equal names."""
    labels: list[str] = []
    for name in names:
        label = name.replace(".", "_")
        while label in labels:
            label += "_"
        labels.append(label)
    return labels


def load_model(path: str | os.PathLike[str]) -> Model:
    """Reads a .json, .npz or .mat file that any release exported."""
    return Model(_native.load_model(path))


def diagnose(model: Model, data: Any, inputs: Any = None, **options: Any) -> Diagnosis:
    """The same as `model.diagnose(data, ...)`."""
    return model.diagnose(data, inputs, **options)
