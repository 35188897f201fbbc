"""From a plant's log to a model that can be trusted, and into a controller.

>>> model = koopflow.identify(frame, inputs=["u"], states=["y"], dt=0.1)
>>> model.diagnose(held_out)
>>> model.predict(new)
>>> model.to_control()
"""

from importlib import import_module
from typing import TYPE_CHECKING

from . import _native
from ._errors import (
    CancelledError,
    DataError,
    FileError,
    FormatError,
    InternalError,
    InvalidError,
    KoopflowError,
    KoopflowWarning,
    LimitError,
    ManifestError,
    NumericalError,
    RunError,
    UnknownNameError,
)

__version__ = _native.VERSION
#: The digest of the code that computes results, as `koopflow --version` prints it.
CODE_DIGEST = _native.CODE_DIGEST

__all__ = [
    "CODE_DIGEST",
    "CancelledError",
    "CasadiModel",
    "DataError",
    "Diagnosis",
    "EDMDc",
    "FileError",
    "FormatError",
    "InternalError",
    "InvalidError",
    "KoopflowError",
    "KoopflowWarning",
    "LimitError",
    "Linearization",
    "ManifestError",
    "Model",
    "NumericalError",
    "Prediction",
    "Report",
    "Results",
    "RunError",
    "UnknownNameError",
    "diagnose",
    "identify",
    "load_model",
    "open_results",
    "run",
]

if TYPE_CHECKING:
    from ._casadi import CasadiModel
    from ._diagnosis import Diagnosis
    from ._edmdc import EDMDc
    from ._identify import identify
    from ._model import Linearization, Model, Prediction, diagnose, load_model
    from ._report import Report
    from ._results import Results, open_results, run
else:
    # These are imported at their first use, so that the command does not wait for NumPy.
    _MODULES = ["_model", "_identify", "_edmdc", "_results", "_diagnosis", "_report", "_casadi"]

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'koopflow' has no attribute {name!r}")
        for module in _MODULES:
            names = vars(import_module(f"{__name__}.{module}"))
            globals().update({public: names[public] for public in __all__ if public in names})
        return globals()[name]

    def __dir__():
        return __all__
