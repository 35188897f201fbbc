"""The search for the best model of a log."""

from typing import Any, Literal

from . import _arrays, _tables
from ._errors import InvalidError, warn
from ._model import Model
from ._monitor import Monitor
from ._stages import LOG, Log, compute, given, is_plain, names_of


def identify(
    data: Any,
    inputs: Any = None,
    states: Any = None,
    *,
    disturbances: Any = None,
    dt: float | None = None,
    time: str | list[str] | None = None,
    episode: str | None = None,
    order: int | None = None,
    observables: int | None = None,
    members: int | None = None,
    effort: Literal["quick", "normal", "thorough"] | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    progress: bool | None = None,
    **load: Any,
) -> Model:
    """Finds the best model of a log: the same one, to the bit, as an `identify` stage does.

    Args:
        data: A pandas, Polars or Arrow table, a dict of columns, or files that `load` reads. Or an array of the
            measured outputs with a row for each step, or a list of such matrices, one for each episode.
        inputs: The columns of the commanded inputs. Beside arrays, the inputs' own array or list.
        states: The columns of the measured outputs.
        disturbances: The columns of measured inputs that cannot be commanded.
        dt: The time between rows.
        time: A column of times or stamps, from which gaps are found. Default: a pandas index of stamps.
        episode: A column whose values tell episodes apart.
        order: The dimension of the model's state. Default: searched.
        observables: How many nonlinear terms are learned; 0 gives a linear model. Default: searched.
        members: How many models are averaged. Default: searched.
        effort: A budget of work. Default: `normal`.
        seed: Default: 0.
        jobs: Threads. Default: one for each CPU. It never changes the result.
        progress: Whether to show a line of progress. Default: on a terminal and in a notebook.
        **load: Further keys of `load`, such as `resample`, `hold` and `missing`.
    """
    monitor = Monitor(jobs, progress)
    keys = given(dt=dt, time=time, episode=episode, **load)
    if not is_plain(data):
        if states is None:
            raise InvalidError("`states` must name the columns of the measured outputs")
        keys |= {"states": names_of(states), "inputs": names_of(inputs), "disturbances": names_of(disturbances)}
        log = Log.of(data, keys)
    elif any(names is not None for names in (states, disturbances, time, episode)):
        raise InvalidError(
            f"columns are named, so the data must be a table or a dict of columns, not {type(data).__name__}; "
            "give arrays as in identify(outputs, inputs)"
        )
    else:
        episodes = _arrays.episodes_of(data, "states")
        log = Log.of_arrays(episodes, _arrays.inputs_beside(episodes, inputs), keys, monitor)

    search = given(order=order, observables=observables, members=members, effort=effort, seed=seed)
    with monitor:
        stages = compute(log, {"best": {"kind": "identify", "data": LOG, **search}}, monitor)
    if gaps := _tables.first_row(stages[LOG].columns)["gaps"]:
        warn([f"the log has {gaps} gap(s), where its time skips or a row lacks a value"])
    best = stages["best"]
    model = Model(best.model)
    model.summary = _tables.first_row(best.columns)
    model._findings = [text for text, _ in best.findings]
    model._training = stages[LOG].data
    # The rows that were chosen for training say nothing about other logs.
    model._load_keys = {key: value for key, value in keys.items() if key != "rows"}
    return model
