"""What goes wrong with users' input. A message is one line: `file:place: cause; fix`."""

import importlib
import warnings
from types import ModuleType


class WfstAsrError(Exception):
    """Base of every error that a user can mend."""

    @property
    def cause(self) -> str:
        """The message without its fix, for a caller that knows a better one."""
        return without_fix(str(self))


class FormatError(WfstAsrError, ValueError):
    """A file or value is damaged, or is not what its place calls for."""


class UnsupportedError(WfstAsrError):
    """The request is well formed, but this graph, model or installation cannot serve it."""


class InputWarning(UserWarning):
    """The input was usable, but not all of it as given."""


def without_fix(message: str) -> str:
    return message.partition(";")[0]


def warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)


def require(module: str, purpose: str, extra: str | None = None) -> ModuleType:
    """Import an optional dependency, or say how to get it. `extra` names the package extra that holds it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        name = module.partition(".")[0]
        fix = f"run `pip install '.[{extra}]'` in a clone" if extra else f"run `conda install -c conda-forge {name}`"
        raise UnsupportedError(f"{purpose} needs {name}, which cannot be imported ({error}); {fix}") from error
