"""Progress reporting through a context-local callback."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

type ProgressCallback = Callable[[str, float | None], None]

COMPILING = "Compiling"

_callback: ContextVar[ProgressCallback | None] = ContextVar("callback", default=None)
# The current stage, if it was reported without a fraction.
_indeterminate_stage: ContextVar[str | None] = ContextVar("indeterminate_stage", default=None)


def report_stage(stage: str, fraction: float | None = None) -> None:
    """Report the current `stage` and, if it is known, the completed `fraction` in [0, 1]."""
    if callback := _callback.get():
        callback(stage, fraction)
        if stage != COMPILING:
            _indeterminate_stage.set(stage if fraction is None else None)


def report_fraction(fraction: float | None) -> None:
    """Report the completed `fraction` of the current stage, unless `report_stage` gave one."""
    if (callback := _callback.get()) and (stage := _indeterminate_stage.get()):
        callback(stage, fraction)


@contextmanager
def use_progress_callback(callback: ProgressCallback | None) -> Iterator[None]:
    """Send this thread's reports to ``callback(stage, fraction)``. None discards them."""
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)
