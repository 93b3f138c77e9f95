"""Progress callbacks for long computations. An exception from a callback cancels the computation."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

StepCallback = Callable[[float], None]
"""Receives the completed fraction of one step, from 0 to 1."""

ProgressCallback = Callable[[str, float], None]
"""Receives the name of a step and its completed fraction."""


def ignore_progress(*_: object) -> None:
    """Discard a progress update. This is the default callback."""


_active_callback: ContextVar[ProgressCallback] = ContextVar("progress", default=ignore_progress)


@contextmanager
def use_progress_callback(callback: ProgressCallback) -> Iterator[None]:
    """Send the progress of the pipeline stages that run in this context to `callback`."""
    token = _active_callback.set(callback)
    try:
        yield
    finally:
        _active_callback.reset(token)


def report_progress(step_name: str, fraction: float) -> None:
    """Call the active progress callback."""
    _active_callback.get()(step_name, fraction)


def make_step_callback(step_name: str) -> StepCallback:
    """Bind the active progress callback to `step_name`."""
    return partial(_active_callback.get(), step_name)
