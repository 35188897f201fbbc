"""A verdict on a model."""

from typing import Any

from . import _tables
from ._errors import UnknownNameError
from ._report import Report, inline


class Diagnosis:
    """For each output: its fit, what limits it, and what to do next. `diagnosis["fit"]` is a column."""

    def __init__(self, columns: _tables.Columns, report: Report, kind: _tables.Kind) -> None:
        self._columns = columns
        self._kind = kind
        #: The verdict in words, and its figures.
        self.report = report

    @property
    def table(self) -> Any:
        """The `diagnose` stage's table, as the kind of frame that the data was."""
        return _tables.frame_of(self._columns, self._kind)

    @property
    def usable(self) -> bool:
        """Whether every output is at least `fair`, and the model is as stable as the plant."""
        return bool(self["usable"].all())

    def __getitem__(self, column: str) -> Any:
        columns = _tables.frame_of(self._columns, "dict")
        if column not in columns:
            raise UnknownNameError(f"unknown column `{column}`; expected one of: {', '.join(columns)}")
        return columns[column]

    def __repr__(self) -> str:
        return self.report.summary

    def _repr_html_(self) -> str:
        return inline(self.report.summary, self.report.figures)
