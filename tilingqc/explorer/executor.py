"""Run tasks on a background thread, where each new task cancels the earlier ones."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


class TaskCancelledError(Exception):
    """A newer task was submitted."""


class CancellationToken:
    """Lets a running task find out whether it was cancelled."""

    def __init__(self, executor: "LatestTaskExecutor") -> None:
        self._executor = executor

    @contextmanager
    def block_cancellation(self) -> Iterator[None]:
        """Block new submissions within this context.

        Raises `TaskCancelledError` on entry if the task is already cancelled.
        """
        with self._executor.lock:
            if self._executor.latest_token is not self:
                raise TaskCancelledError
            yield


Task = Callable[[CancellationToken], None]


class LatestTaskExecutor:
    """A single-threaded executor that runs only the most recently submitted task to completion."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.latest_token: CancellationToken | None = None
        self._pending: tuple[Task, CancellationToken] | None = None
        self._idle_event = threading.Event()
        self._idle_event.set()

    def submit_task(self, task: Task) -> None:
        """Cancel all earlier tasks, and run `task` as soon as the running one has stopped."""
        with self.lock:
            self.latest_token = CancellationToken(self)
            self._pending = task, self.latest_token
            if self._idle_event.is_set():
                self._idle_event.clear()
                threading.Thread(
                    target=self._run_pending_tasks, name="tilingqc explorer", daemon=True
                ).start()

    def wait_until_idle(self, timeout: float | None = None) -> None:
        """Block until no task is running or pending, for at most `timeout` seconds."""
        self._idle_event.wait(timeout)

    def _run_pending_tasks(self) -> None:
        while True:
            with self.lock:
                if self._pending is None:
                    self._idle_event.set()
                    return
                task, token = self._pending
                self._pending = None
            with suppress(TaskCancelledError):
                task(token)
