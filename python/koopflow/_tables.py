"""Tables of named columns, to and from the compiled part."""

import os
import sys
from collections.abc import Iterable, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import DataError, InvalidError

Kind: TypeAlias = Literal["pandas", "polars", "arrow", "dict", "records"]
#: Each column's name, type and values, as the compiled part gives them.
Columns: TypeAlias = list[tuple[str, str, Any]]


def kind_of(data: object) -> Kind | None:
    """The kind of table, or None for anything else. It imports no library."""
    if _is_frame(data, "pandas"):
        return "pandas"
    if _is_frame(data, "polars"):
        return "polars"
    if isinstance(data, Mapping):
        return "dict"
    if isinstance(data, np.ndarray) and data.dtype.names:
        return "records"
    if hasattr(data, "__arrow_c_stream__") and not _is_series(data):
        return "arrow"
    return None


def _is_series(data: object) -> bool:
    return not hasattr(data, "columns") and (hasattr(data, "dtype") or hasattr(data, "type"))


def _is_frame(data: object, library: str) -> bool:
    return library in sys.modules and isinstance(data, sys.modules[library].DataFrame)


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def usual_kind() -> Kind:
    return "pandas" if find_spec("pandas") else "dict"


def time_index(data: Any) -> str | None:
    """The name under which a pandas index of stamps or durations is read."""
    if kind_of(data) != "pandas" or data.index.dtype.kind not in "mM":
        return None
    name = "time" if data.index.name is None else str(data.index.name)
    return None if name in data.columns else name


def table_of(data: Any) -> _native.Opaque:
    match kind_of(data):
        case "pandas":
            return _table_of_pandas(data)
        case "polars" | "arrow":
            return _native.table_of_stream(data.__arrow_c_stream__())
        case "dict":
            return _table_of_columns(data.items())
        case "records":
            return _table_of_columns((name, data[name]) for name in data.dtype.names)
    raise DataError(
        f"expected a pandas, Polars or Arrow table, or a dict of columns, not {type(data).__name__}; "
        "several episodes go into one table, with a column that `episode` names"
    )


def _table_of_pandas(frame: Any) -> _native.Opaque:
    if name := time_index(frame):
        frame = frame.rename_axis(name)
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    frame = frame.reset_index(drop=True).rename(columns=str)
    try:
        stream = frame.__arrow_c_stream__()
    except (AttributeError, ImportError, NotImplementedError, TypeError, ValueError):
        # pandas needs pyarrow for this, and gives up on a column of mixed types that may not be wanted.
        return _table_of_columns((name, _numpy_of(column)) for name, column in frame.items())
    return _native.table_of_stream(stream)


def _numpy_of(series: Any) -> Any:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind != "O":
        return series.to_numpy()
    return series.to_numpy(dtype=object, na_value=None)


def _table_of_columns(named: Iterable[tuple[object, Any]]) -> _native.Opaque:
    columns = [(str(name), _column_of(str(name), values)) for name, values in named]
    if not columns:
        raise DataError("the table is empty: it has no columns")
    first, rows = columns[0]
    for name, values in columns:
        if len(values) != len(rows):
            raise DataError(f"column `{name}` has {len(values)} rows, and `{first}` has {len(rows)}")
    return _native.table_of_columns(columns)


def _column_of(name: str, values: Any) -> NDArray[Any] | list[str | None]:
    """What is not a real number goes as text, and is judged as a file's cell is, if it is wanted."""
    array = np.asanyarray(values)
    if array.ndim != 1:
        raise DataError(f"column `{name}` must have one dimension, and its shape is {array.shape}")
    if array.dtype.kind == "m":
        array = array / np.timedelta64(1, "s")
    if array.dtype.kind == "i" and not np.ma.is_masked(array):
        return np.require(array, np.int64, ["C", "A", "E"])
    if array.dtype.kind in "biuf":
        return np.require(np.ma.filled(array.astype(np.float64, copy=False), np.nan), requirements=["C", "A", "E"])
    if array.dtype.kind == "c":
        # `1j` would be read as a number with a unit.
        return [array.dtype.name] * len(array)
    if array.dtype.kind == "M":
        return [None if stamp == "NaT" else stamp for stamp in np.datetime_as_string(array).tolist()]
    return [None if cell is None else str(cell) for cell in array.tolist()]


def frame_of(columns: Columns, kind: Kind) -> Any:
    """A missing real number is NaN for NumPy and pandas, and null for Polars and Arrow."""
    if kind == "polars":
        polars = import_module("polars")
        return polars.DataFrame({name: _plain(*rest) for name, *rest in columns}, nan_to_null=True)
    if kind == "arrow":
        arrow = import_module("pyarrow")
        return arrow.table({name: arrow.array(_plain(*rest), from_pandas=True) for name, *rest in columns})
    arrays = {name: _array(*rest) for name, *rest in columns}
    if kind == "dict":
        return arrays
    if kind == "pandas":
        return import_module("pandas").DataFrame(arrays)
    if kind == "records":
        return np.rec.fromarrays(list(arrays.values()), [(name, array.dtype) for name, array in arrays.items()])
    raise InvalidError(f"unknown kind of table `{kind}`; expected one of: pandas, polars, arrow, dict, records")


def _plain(cell_type: str, values: Any) -> Any:
    return np.frombuffer(values) if cell_type == "Real" else values


def _array(cell_type: str, values: Any) -> NDArray[Any]:
    if cell_type == "Real":
        return np.frombuffer(values)
    if cell_type == "Whole":
        return np.array(values, np.float64 if None in values else np.int64)
    if cell_type == "Flag" and None not in values:
        return np.array(values, bool)
    return np.fromiter(values, object, len(values))


def first_row(columns: Columns) -> dict[str, Any]:
    """The results of a stage with one row, without the columns that describe its node."""
    row = {name: _plain(*rest)[0] for name, *rest in columns if name not in ("node", "status", "error")}
    return {name: float(value) if isinstance(value, float) else value for name, value in row.items()}


def frame_like(log: Any, columns: Columns, labels: int) -> Any:
    """A table of the log's kind. Its first `labels` columns are the log's own, where the rows are the same."""
    kind = kind_of(log) or usual_kind()
    if kind == "arrow" and not hasattr(log, "column_names"):
        return frame_of(columns, kind)
    frame = frame_of(columns, kind)
    names = [name for name, *_ in columns[:labels]]
    if kind == "dict" and not is_path(log):
        return frame | {name: np.asarray(log[name]) for name in names if len(log.get(name, ())) == len(frame[name])}
    if is_path(log) or kind == "records" or len(frame) != len(log):
        return frame
    for position, name in enumerate(names):
        if kind == "arrow":
            frame = frame.set_column(position, name, log[name]) if name in log.column_names else frame
        elif kind == "polars":
            frame = frame.with_columns(log[name]) if name in log.columns else frame
        elif name in log.columns:
            frame[name] = log[name].array
        elif name in (*log.index.names, time_index(log)):
            del frame[name]
    return frame.set_axis(log.index) if kind == "pandas" else frame
