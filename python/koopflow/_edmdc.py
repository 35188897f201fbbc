"""A regression on a fixed dictionary, as a scikit-learn estimator."""

import inspect
from collections.abc import Mapping, Sequence
from copy import deepcopy
from importlib import import_module
from typing import Any, Self

import numpy as np

from . import _arrays, _tables
from ._arrays import Array
from ._errors import DataError, InvalidError
from ._model import Model
from ._monitor import Monitor
from ._stages import LOG, Log, compute, given


class _Certificate:
    """Computed when it is first read, which in a search it never is. Until then it holds a copy of the data."""

    def __init__(self, log: Log, design: dict[str, Any], jobs: int | None) -> None:
        self._pending: tuple[Log, dict[str, Any], int | None] | None = (log, design, jobs)
        self._row: dict[str, Any] = {}

    def row(self) -> dict[str, Any]:
        if self._pending:
            log, design, jobs = self._pending
            with Monitor(jobs, progress=None) as monitor:
                stages = compute(log, design | {"quality": {"kind": "certify", "design": "design"}}, monitor)
            self._row = _tables.first_row(stages["quality"].columns)
            self._pending = None
        return self._row

    def __getstate__(self) -> dict[str, Any]:
        return {"_row": self.row(), "_pending": None}


class EDMDc:
    """Extended dynamic mode decomposition with control: the stages `lift`, `standardize`, `fit` and `certify`.

    `X` holds the states and `U` the inputs, each with a row for each step. Several episodes are a list of matrices,
    or an array of three dimensions; scikit-learn's splitters then deal out whole episodes. No transition joins two.
    Expressions call the columns x1, x2, ... and u1, u2, ...

    Args:
        dictionary: The observables, as in a manifest: a name, a dict with a `kind`, or a list of them.
        delays: Past states and inputs to keep in the lifted state.
        dead_time: Whole steps before an input acts.
        scale: Z-scores the state before the dictionary sees it.
        feedthrough: Lets the input at step k+1 act on the state at step k+1.
        method: The estimator, as in a `fit` stage. Default: `ridge`.
        ridge: The penalty, in standardized coordinates. Default: that of `fit`.
        seed: For dictionaries that draw at random.
        dt: The time between rows, which exports carry.
        episode_feature: Whether the first column of `X` tells episodes apart, as in pykoop.
        jobs: Threads. Default: one for each CPU.

    Attributes:
        model_: The `Model`, to save, diagnose or take into a controller.
    """

    def __init__(
        self,
        dictionary: str | Mapping[str, Any] | Sequence[Any] = "identity",
        *,
        delays: int = 0,
        dead_time: int = 0,
        scale: bool = False,
        feedthrough: bool = False,
        method: str | Mapping[str, Any] | None = None,
        ridge: float | None = None,
        seed: int | None = None,
        dt: float | None = None,
        episode_feature: bool = False,
        jobs: int | None = None,
    ) -> None:
        self.dictionary = dictionary
        self.delays = delays
        self.dead_time = dead_time
        self.scale = scale
        self.feedthrough = feedthrough
        self.method = method
        self.ridge = ridge
        self.seed = seed
        self.dt = dt
        self.episode_feature = episode_feature
        self.jobs = jobs

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        """Sets the constructor's arguments. `dictionary__degree` sets one key of the dictionary."""
        known = self.get_params()
        # A whole dictionary is set before its keys are.
        for place in sorted(params, key=len):
            name, _, key = place.partition("__")
            if name not in known:
                raise InvalidError(f"unknown parameter `{name}`; expected one of: {', '.join(known)}")
            value = params[place]
            if key:
                whole = getattr(self, name)
                if not isinstance(whole, str | Mapping):
                    raise InvalidError(f"`{place}` needs `{name}` to be a name or a dict, not {whole!r}")
                value = {**({"kind": whole} if isinstance(whole, str) else whole), key: value}
            setattr(self, name, value)
        return self

    def fit(self, X: Any, U: Any = None) -> Self:
        """Fits the model. A row of `X` with NaN breaks its episode."""
        states, inputs, _ = self._episodes(X, U)
        lift = {name: getattr(self, name) for name in ("dictionary", "delays", "dead_time", "scale", "feedthrough")}
        design = {
            "features": {"kind": "lift", "data": LOG, **deepcopy(lift), **given(seed=self.seed)},
            "design": {"kind": "standardize", "features": "features"},
        }
        fit = {"kind": "fit", "design": "design", **given(method=self.method, ridge=self.ridge)}
        with Monitor(self.jobs, progress=None) as monitor:
            log = Log.of_arrays(states, inputs, given(dt=self.dt), monitor)
            stage = compute(log, design | {"model": fit}, monitor)["model"]
        self.model_ = Model(stage.model)
        self.model_.summary = _tables.first_row(stage.columns)
        self.n_features_in_ = states[0].shape[1] + self.episode_feature
        self._certificate = _Certificate(log, design, self.jobs)
        return self

    @property
    def a_(self) -> Array:
        """The next features are `a_ @ features + b_ @ regressors + offset_`."""
        return np.array(self.model_._stored["a"])

    @property
    def b_(self) -> Array:
        """The coefficients of the inputs, then of their products with features."""
        return np.array(self.model_._stored["b"])

    @property
    def offset_(self) -> Array:
        """The constant term."""
        return np.array(self.model_._stored["offset"])

    @property
    def features_(self) -> list[str]:
        """The names of the columns of `a_`."""
        return list(self.model_._stored["features"])

    @property
    def regressors_(self) -> list[str]:
        """The names of the columns of `b_`."""
        return list(self.model_._stored["regressors"])

    @property
    def certificate_(self) -> dict[str, Any]:
        """The `certify` stage's row, with its `verdict` and `advice`."""
        return self._certificate.row()

    def predict(self, X: Any, U: Any = None) -> Any:
        """For each row, the state one step later: a matrix, or a list of them if `X` is one.

        With `feedthrough`, an episode's last row is NaN, since the next input is not known.
        """
        states, inputs, rows = self._episodes(X, U)
        episodes = []
        for x, u in zip(states, inputs, strict=True):
            later = self._run(np.vstack([u, u[-1:]]), x, ahead=1)[1:]
            if self.feedthrough:
                later[-1] = np.nan
            episodes.append(later)
        if _arrays.has_episodes(X):
            return episodes
        return np.vstack(episodes)[np.argsort(np.concatenate(rows))]

    def simulate(self, start: Any, U: Any) -> Array:
        """A free run with a row for each row of `U`. It begins with `start`: one state, or the leading rows.

        With no inputs, `U` is the number of steps.
        """
        inputs = np.empty((U, 0)) if isinstance(U, int) else U
        leading = _arrays.matrix_of(start, "first states")
        if np.ndim(start) == 1 and len(self._fitted().states) > 1:
            leading = leading.T
        states = self._run(inputs, leading, ahead=None)
        states[: len(leading)] = leading
        return states

    def score(self, X: Any, U: Any = None) -> float:
        """R² of a free run through each episode, averaged over the states; minus infinity if one diverges.

        Every row but an episode's first counts, so that different `delays` are scored on the same rows.
        """
        states, inputs, _ = self._episodes(X, U)
        history = 1 + self.delays + self.dead_time
        runs = [self._run(u, x[:history], ahead=None)[1:] for x, u in zip(states, inputs, strict=True)]
        predicted = np.vstack(runs)
        actual = np.vstack([x[1:] for x in states])
        if len(actual) < 2:
            raise DataError("a score needs at least two transitions")
        if not np.isfinite(predicted).all():
            return -np.inf
        variances = np.nanvar(actual, axis=0)
        if not (variances > 0).any():
            raise DataError("a score needs a state that varies")
        with np.errstate(over="ignore"):
            errors = np.nanmean((predicted - actual) ** 2, axis=0)
            return float(1 - np.mean(errors[variances > 0] / variances[variances > 0]))

    def _fitted(self) -> Model:
        if not hasattr(self, "model_"):
            raise InvalidError("this EDMDc is not fitted yet; call `fit` first")
        return self.model_

    def _run(self, inputs: Any, measured: Array, ahead: int | None) -> Array:
        # A search scores many folds, and each would remark on its range.
        prediction, _ = self._fitted()._simulate(inputs, measured, (ahead, None, 0.9))
        return prediction.values

    def _episodes(self, X: Any, U: Any) -> tuple[list[Array], list[Array], list[Any]]:
        """Each episode's states and inputs, and for a single matrix the rows that it came from."""
        states = _arrays.episodes_of(X, "states")
        inputs = _arrays.inputs_beside(states, U)
        if _arrays.has_episodes(X):
            if self.episode_feature:
                raise InvalidError("`episode_feature` goes with one matrix, not with a list of episodes")
            return states, inputs, []
        x = states[0]
        labels = None
        if self.episode_feature:
            labels = x[:, 0]
            x = x[:, 1:]
        if labels is None and _tables.kind_of(X) != "pandas":
            return states, inputs, [np.arange(len(x))]
        rows = _runs(len(x), labels, X.index.to_numpy() if _tables.kind_of(X) == "pandas" else None)
        return [_rows_of(x, run) for run in rows], [_rows_of(inputs[0], run) for run in rows], rows

    def __sklearn_tags__(self) -> Any:
        utils = import_module("sklearn.utils")
        return utils.Tags(estimator_type=None, target_tags=utils.TargetTags(required=False))

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        params = self.get_params().items()
        changed = [f"{name}={value!r}" for name, value in params if repr(value) != repr(defaults[name].default)]
        return f"{type(self).__name__}({', '.join(changed)})"


def _runs(count: int, labels: Array | None, index: Any) -> list[Any]:
    """The rows of each episode. One also ends where a pandas index skips, as it does around a held-out fold."""
    order = np.arange(count)
    ends = np.zeros(count - 1, bool)
    if labels is not None:
        if np.isnan(labels).any():
            raise DataError("the first column of `X` tells episodes apart, and has NaN")
        order = np.argsort(labels, kind="stable")
        ends |= np.diff(labels[order]) != 0
    if index is not None and index.dtype.kind in "iufmM" and not ends.all():
        steps = np.diff(index[order]).astype(np.float64)
        usual = np.median(steps[~ends])
        ends |= (steps < 0) | (steps > 1.5 * usual)
    return np.split(order, np.flatnonzero(ends) + 1)


def _rows_of(matrix: Array, rows: Any) -> Array:
    """Ascending rows; a view if they are adjacent."""
    is_adjacent = rows[-1] - rows[0] + 1 == len(rows)
    return matrix[rows[0] : rows[-1] + 1] if is_adjacent else matrix[rows]
