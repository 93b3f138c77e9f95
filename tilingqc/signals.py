"""SIGTERM handling for the processes that tilingqc owns: the command and its workers."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

SIGTERM_EXIT_CODE = 128 + signal.SIGTERM


def _raise_system_exit(signal_number: int, frame: FrameType | None) -> None:
    # A worker gets SIGTERM from the scheduler and from its pool; the second must not abort cleanup.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise SystemExit(SIGTERM_EXIT_CODE)


@contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """Raise `SystemExit(143)` on SIGTERM, so that the stack unwinds as it does on Ctrl-C.

    Must be entered in the main thread.
    """
    previous_handler = signal.signal(signal.SIGTERM, _raise_system_exit)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
