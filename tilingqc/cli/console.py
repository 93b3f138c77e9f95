"""Console output: sanitized text, progress, log records and exit codes."""

import logging
import math
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import click

from tilingqc.progress import ProgressCallback

PROGRESS_LINE_INTERVAL_SECONDS = 10
LOG_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"
# All C0 and C1 control characters except the line feed.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class ExitCode(IntEnum):
    """The non-zero exit codes in docs/commands.md."""

    FAILURE = 1
    BAD_INPUT = 2
    FAIL_ON_VERDICT = 3


def sanitize_text(text: str) -> str:
    """Replace control characters, and characters that stdout cannot encode, with `?`."""
    encoding = sys.stdout.encoding or "utf-8"
    return CONTROL_CHARACTERS.sub("?", text).encode(encoding, "replace").decode(encoding)


def print_output(text: str) -> None:
    """Print a command's result to stdout."""
    click.echo(sanitize_text(text))


def print_diagnostic(text: str) -> None:
    """Print to stderr. rich replaces `sys.stderr` to keep such lines above its progress bar."""
    sys.stderr.write(sanitize_text(text) + "\n")


def print_error(message: str, prefix: str = "Error") -> None:
    """Print `message` to stderr as a single line."""
    print_diagnostic(f"{prefix}: {' '.join(message.splitlines())}")


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_diagnostic(self.format(record))


@contextmanager
def log_to_stderr(verbosity: int) -> Iterator[None]:
    """Apply `configure_logging` for the duration of the context."""
    logger = logging.getLogger("tilingqc")
    previous_level = logger.level
    handler = configure_logging(verbosity)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


def configure_logging(verbosity: int) -> logging.Handler:
    """Send the `tilingqc` logger to stderr.

    Parameters
    ----------
    verbosity
        0 prints no records, 1 prints from INFO, and 2 or more prints from DEBUG.

    Returns
    -------
    The handler that was added.
    """
    logger = logging.getLogger("tilingqc")
    # Without any handler, `logging.lastResort` would print warnings.
    handler = _ConsoleHandler() if verbosity else logging.NullHandler()
    handler.setFormatter(logging.Formatter(LOG_FORMAT, datefmt="%H:%M:%S"))
    logger.addHandler(handler)
    if verbosity:
        logger.setLevel(logging.INFO if verbosity == 1 else logging.DEBUG)
    return handler


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that draws a bar on a terminal, or prints lines if stderr is redirected."""
    if not sys.stderr.isatty():
        yield _make_progress_line_printer()
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as display:
        # A total above 1 keeps the spinner and the clock running when a step completes.
        task_id = display.add_task("Starting", total=1.001)

        def update_bar(step_name: str, fraction: float) -> None:
            display.update(task_id, description=sanitize_text(step_name), completed=fraction)

        yield update_bar


def _make_progress_line_printer() -> ProgressCallback:
    """Return a callback that prints each step's name once, then its percentage at intervals."""
    last_print_times: dict[str, float] = {}

    def print_progress_line(step_name: str, fraction: float) -> None:
        now = time.monotonic()
        if now - last_print_times.get(step_name, -math.inf) > PROGRESS_LINE_INTERVAL_SECONDS:
            is_repeat = step_name in last_print_times
            print_diagnostic(f"{step_name}: {fraction:.0%}" if is_repeat else step_name)
            last_print_times[step_name] = now

    return print_progress_line
