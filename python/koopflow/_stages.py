"""Calls become the stages of a manifest, so that Python and the command share every step."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from . import _arrays, _native, _tables
from ._arrays import Array
from ._errors import DataError, InvalidError, KoopflowError, ManifestError, warn
from ._monitor import Monitor

#: The name of the `load` stage.
LOG = "log"
# JSON leaves these as they are, and YAML refuses or folds them.
_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
# The place of an error in a manifest that the user never saw.
_PLACE = re.compile(r"^call:\d+: (stages\.\w+(\.|: ))?", re.MULTILINE)


def yaml_of(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, default=_plain)
    return _NOT_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _plain(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InvalidError(f"a {type(value).__name__} cannot be the value of a key")


def given(**keys: Any) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}


def names_of(columns: Any) -> list[str]:
    if columns is None:
        return []
    return [str(columns)] if isinstance(columns, str | int) else [str(name) for name in columns]


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number + 1}" for number in range(count)]


@dataclass(frozen=True)
class Log:
    """The keys of a `load` stage, and the table that it reads unless they have a `path`."""

    keys: dict[str, Any]
    table: _native.Opaque | None = None

    @classmethod
    def of(cls, data: Any, keys: Mapping[str, Any]) -> Self:
        """A table, a file or a list of files."""
        files = data if isinstance(data, list | tuple) else [data]
        if all(map(_tables.is_path, files)):
            return cls({**keys, "path": list(files)})
        return cls(given(time=_tables.time_index(data)) | dict(keys), _tables.table_of(data))

    @classmethod
    def of_arrays(
        cls, states: Sequence[Array], inputs: Sequence[Array], keys: Mapping[str, Any], monitor: Monitor
    ) -> Self:
        """Episodes, whose columns are x1, x2, ... and u1, u2, ... unless `keys` names them."""
        rows = sum(map(len, states))
        width = states[0].shape[1]
        if width > rows:
            raise DataError(f"the states have {rows} row(s) of {width} columns; time must run down the rows")
        keys = {"states": numbered("x", width), "inputs": numbered("u", inputs[0].shape[1]), **keys}
        input_names = [*keys["inputs"], *keys.get("disturbances", [])]
        _arrays.ensure_width(states[0], keys["states"], "states")
        _arrays.ensure_width(inputs[0], input_names, "inputs")
        if len(states) > 1:
            keys["episode"] = "episode"
            while keys["episode"] in keys["states"] + input_names:
                keys["episode"] += "_"
        names = yaml_of({"states": keys["states"], "inputs": input_names, "episode": keys.get("episode")})
        matrices = list(zip(map(np.ascontiguousarray, states), map(np.ascontiguousarray, inputs), strict=True))
        return cls(keys, _native.table_of_episodes(names, matrices, monitor))


def is_plain(data: object) -> bool:
    """Whether it is arrays, and not a table with names or a file."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    return _tables.kind_of(first) is None and not _tables.is_path(first)


@dataclass(frozen=True)
class Stage:
    """What a stage gave."""

    columns: _tables.Columns
    findings: list[tuple[str, bool]]
    model: Any
    data: Any


def compute(log: Log, stages: Mapping[str, Mapping[str, Any]], monitor: Monitor) -> dict[str, Stage]:
    """Runs the log's stage and `stages`, and warns of what `load` dropped or assumed."""
    manifest = {"version": 1, "stages": {LOG: {**log.keys, "kind": "load"}, **stages}}
    # In a manifest `$` starts a reference to an axis.
    text = yaml_of(manifest).replace("$", "$$")
    try:
        computed = _native.compute(text, [(LOG, log.table)] if log.table else [], monitor)
    except KoopflowError as error:
        kind = InvalidError if isinstance(error, ManifestError) else type(error)
        raise kind(_PLACE.sub("", str(error)).replace(f"{LOG}.arrows", "the table")) from None
    results = {name: Stage(*rest) for name, *rest in computed}  # type: ignore[arg-type]
    warn(text for text, is_problem in results[LOG].findings if is_problem)
    return results
