"""Plain NumPy arrays: a row for each step, a column for each signal."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import DataError

Array: TypeAlias = NDArray[np.float64]


def matrix_of(values: Any, what: str) -> Array:
    """One episode. A vector is one signal, and masked entries are NaN."""
    # A fit may have thousands of episodes, and these need no conversion.
    if type(values) is np.ndarray and values.ndim == 2 and values.dtype == np.float64:
        return values
    try:
        array = np.asanyarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"their dtype is {array.dtype}")
        matrix: Array = np.asarray(np.ma.filled(array.astype(np.float64, copy=False), np.nan))
    except (TypeError, ValueError) as error:
        raise DataError(f"the {what} must be an array of real numbers: {error}") from None
    if matrix.ndim not in (1, 2):
        raise DataError(f"the {what} must have a row for each step, and their shape is {matrix.shape}")
    return matrix[:, None] if matrix.ndim == 1 else matrix


def has_episodes(values: Any) -> bool:
    """Whether it is a list of matrices, or an array of three dimensions."""
    if isinstance(values, list | tuple):
        return len(values) > 0 and np.ndim(values[0]) == 2
    return bool(getattr(values, "ndim", 0) == 3)


def episodes_of(values: Any, what: str) -> list[Array]:
    episodes = [matrix_of(episode, what) for episode in (values if has_episodes(values) else [values])]
    widths = {episode.shape[1] for episode in episodes}
    if len(widths) > 1:
        raise DataError(f"the episodes of the {what} differ in their number of columns: {sorted(widths)}")
    if not any(episode.size for episode in episodes):
        raise DataError(f"the {what} are empty")
    return episodes


def inputs_beside(states: Sequence[Array], inputs: Any) -> list[Array]:
    """The inputs of each episode; with no columns if there are none."""
    if inputs is None:
        return [np.empty((len(episode), 0)) for episode in states]
    episodes = episodes_of(inputs, "inputs")
    if len(episodes) != len(states):
        raise DataError(f"the states have {len(states)} episode(s), and the inputs {len(episodes)}")
    for number, (x, u) in enumerate(zip(states, episodes, strict=True), 1):
        if len(x) != len(u):
            raise DataError(f"episode {number} has {len(x)} rows of states and {len(u)} of inputs")
    return episodes


def ensure_width(matrix: Array, names: Sequence[str], what: str) -> None:
    if matrix.shape[1] != len(names):
        expected = f"a row for each step and {len(names)} column(s) ({', '.join(names)})"
        raise DataError(f"the {what} must have {expected}, and their shape is {matrix.shape}")
