"""An exception for each kind of error, and the one kind of warning."""

import inspect
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._results import Results


class KoopflowError(Exception):
    """The base of koopflow's errors. The message names the place and the cause, as the command's does."""


class InvalidError(KoopflowError, ValueError):
    """A parameter or a call that is not valid."""


class ManifestError(InvalidError):
    """A manifest that cannot be read or expanded."""


class UnknownNameError(InvalidError, KeyError):
    """A column, stage or key that nothing has."""

    def __str__(self) -> str:
        # KeyError would put the message in quotes.
        return Exception.__str__(self)


class DataError(KoopflowError, ValueError):
    """Data that cannot be read, or cannot serve as asked."""


class FormatError(KoopflowError, ValueError):
    """A stored model or results folder that is damaged, or is from a later release."""


class LimitError(KoopflowError, ValueError):
    """A request beyond a stated limit, or beyond the machine's memory."""


class NumericalError(KoopflowError, ArithmeticError):
    """A computation that overflowed or did not converge."""


class FileError(KoopflowError, OSError):
    """The operating system refused."""


class CancelledError(KoopflowError):
    """The work was stopped. Ctrl-C itself raises `KeyboardInterrupt`."""


class InternalError(KoopflowError, RuntimeError):
    """A fault in koopflow."""


class RunError(KoopflowError):
    """Nodes of a run failed. `results` has the others' tables."""

    results: "Results"


class KoopflowWarning(UserWarning):
    """What was dropped, set aside or assumed, and other things that the command would remark."""


_BY_KIND: dict[str, type[KoopflowError]] = {
    "Invalid": InvalidError,
    "Manifest": ManifestError,
    "UnknownName": UnknownNameError,
    "Data": DataError,
    "Format": FormatError,
    "Limit": LimitError,
    "Numerical": NumericalError,
    "Io": FileError,
    "Cancelled": CancelledError,
    "Internal": InternalError,
}


def of_kind(kind: str, message: str) -> KoopflowError:
    """The exception for a Rust `ErrorKind`. The compiled part calls this."""
    return _BY_KIND.get(kind, KoopflowError)(message)


def warn(notes: Iterable[str]) -> None:
    """Warns at the line that called into koopflow."""
    for note in notes:
        frame = inspect.currentframe()
        level = 1
        while frame and frame.f_globals.get("__package__") == __package__:
            frame = frame.f_back
            level += 1
        warnings.warn(note, KoopflowWarning, stacklevel=level)
