"""The threads that a call may use, and its line of progress."""

import sys
import time
from typing import Self

from ._errors import InvalidError, warn

# Work that ends sooner shows nothing.
_PATIENCE = 0.5
_MOST_JOBS = 4096


class Monitor:
    """The compiled part reads `jobs`, and calls `update` and `warn` while it works."""

    def __init__(self, jobs: int | None = None, progress: bool | None = False) -> None:
        if jobs is not None and jobs not in range(1, _MOST_JOBS + 1):
            raise InvalidError(f"`jobs` must be from 1 to {_MOST_JOBS}, or None for all CPUs, not {jobs}")
        self.jobs = int(jobs or 0)
        self._shows = _is_watched() if progress is None else progress
        self._began = time.monotonic()
        self._line = ""

    def update(self, settled: int, nodes: int, working: tuple[float, str] | None) -> None:
        if not self._shows or time.monotonic() - self._began < _PATIENCE:
            return
        parts = [f"{settled:,}/{nodes:,} nodes"] if nodes else []
        if working:
            fraction, note = working
            parts.append(f"{fraction:.0%} {note}".rstrip())
        if parts:
            self._show("koopflow: " + ", ".join(parts))

    def warn(self, message: str) -> None:
        self._show("")
        warn([message])

    def _show(self, line: str) -> None:
        if line != self._line:
            end = "" if line else "\r"
            print("\r" + line.ljust(len(self._line)), end=end, file=sys.stderr, flush=True)
            self._line = line

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._show("")


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
