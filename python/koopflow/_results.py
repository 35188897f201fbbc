"""Running a manifest, and reading its results."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _native, _tables
from ._errors import RunError
from ._model import Model
from ._monitor import Monitor
from ._report import Report
from ._stages import names_of, yaml_of


class Results(Mapping[str, Any]):
    """A run's tables by stage. A later run into the same folder does not change them.

    `results["score"]` is a pandas frame, or a dict of NumPy arrays where pandas is not installed.
    """

    def __init__(self, path: str | os.PathLike[str], cache: str | os.PathLike[str] = "cache") -> None:
        self._handle = _native.open_results(path)
        self._cache = Path(cache).absolute()
        #: The results folder or archive.
        self.path = Path(path).absolute()
        #: How many nodes were `executed`, `cached`, `failed` and `skipped`; empty for results that were opened.
        self.counts: dict[str, int] = {}

    def table(self, stage: str, kind: _tables.Kind | None = None) -> Any:
        """A stage's table, or that of `provenance`, as `pandas`, `polars`, `arrow`, `dict` or `records`."""
        return _tables.frame_of(_native.results_table(self._handle, stage, Monitor()), kind or _tables.usual_kind())

    def model(self, stage: str, /, **case: object) -> Model:
        """A stage's model. Where it has several, the axes pick one, as in `model("fit", degree=3)`."""
        conditions = [f"{axis}={_label(value)}" for axis, value in case.items()]
        return Model(_native.results_model(self._handle, stage, conditions, self._cache, Monitor()))

    def report(self) -> Report:
        """What `koopflow report` writes."""
        return Report._of(_native.results_report(self._handle, Monitor()))

    def __getitem__(self, stage: str) -> Any:
        return self.table(stage)

    def __iter__(self) -> Iterator[str]:
        return iter(_native.results_stages(self._handle))

    def __len__(self) -> int:
        return len(_native.results_stages(self._handle))

    def __contains__(self, stage: object) -> bool:
        return stage in _native.results_stages(self._handle)

    def __repr__(self) -> str:
        return f"<koopflow.Results {self.path}: {', '.join(self)}>\n{self.report().summary}".rstrip()

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()


def _label(value: object) -> str:
    return value if isinstance(value, str) else yaml_of(value)


def run(
    manifest: str | os.PathLike[str],
    *,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    data: Mapping[str, Any] | None = None,
    save_data: bool = False,
    stages: Sequence[str] = (),
    cache: str | os.PathLike[str] = "cache",
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    progress: bool | None = None,
) -> Results:
    """Runs a manifest's stale nodes and writes the results, as `koopflow run` does.

    Args:
        manifest: The YAML file.
        overrides: Values by their place, as in `{"stages.model.ridge": 1e-3}`; or what `--set` takes.
        data: For `load` stages by name, a table to read in place of the stage's `path`.
        save_data: Writes each such table to <stage>.arrows beside the manifest, where `koopflow verify` looks for it.
        stages: Only these stages and their ancestors.
        cache: The cache folder, which the command shares.
        out: The results folder. Default: results/<the manifest's name>.
        jobs: Threads. Default: one for each CPU. It never changes a result.
        progress: Whether to show a line of progress. Default: on a terminal and in a notebook.

    Raises:
        RunError: If nodes failed, so that the command would exit with 1. Its `results` has the rest.
    """
    if isinstance(overrides, Mapping):
        overrides = [f"{place}={yaml_of(value)}" for place, value in overrides.items()]
    out = out or Path("results", Path(manifest).stem)
    request = {
        "manifest": manifest,
        "overrides": names_of(overrides),
        "stages": names_of(stages),
        "cache": cache,
        "out": out,
    }
    tables = [(stage, _tables.table_of(table)) for stage, table in (data or {}).items()]
    with Monitor(jobs, progress) as monitor:
        summary = json.loads(_native.run(yaml_of(request), tables, monitor))
    if save_data:
        for stage, table in tables:
            _native.save_table(table, Path(manifest).with_name(f"{stage}.arrows"))
    results = Results(out, cache)
    results.counts = summary["counts"]
    if summary["failures"]:
        error = RunError("\n".join(summary["errors"]))
        error.results = results
        raise error
    return results


def open_results(path: str | os.PathLike[str], *, cache: str | os.PathLike[str] = "cache") -> Results:
    """Opens a results folder of any release, or an archive that `koopflow pack` wrote."""
    return Results(path, cache)
