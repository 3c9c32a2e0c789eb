"""Where calls run: in this process, or in worker processes that may crash or hang without harm."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from queue import SimpleQueue
from typing import Any, Self

from advopt.errors import InputError, SimulatorError

Calls = Sequence[tuple[Any, ...]]
Outcomes = Iterator[tuple[int, Any]]


class CrashError(SimulatorError):
    """A call ended its process, or ran out of time."""


def check_workers(workers: int, timeout: float | None = None) -> None:
    if not isinstance(workers, int) or workers < 1:
        raise InputError(f"workers must be a whole number of at least 1, got {workers!r}")
    if timeout is not None and not timeout > 0:
        raise InputError(f"the timeout must be a positive number of seconds, got {timeout!r}")


class Workers:
    """Runs calls in this process. Subclasses run them elsewhere. Use it in a `with` block.

    Attributes:
        count: How many calls run at once.
        jobs: How many calls a round should have, at least, to keep everything busy.
    """

    count = jobs = 1

    def run(self, function: Callable[..., Any], calls: Calls, timeout: float | None = None) -> Outcomes:
        """Yield (i, function(*calls[i])) as calls finish, or (i, CrashError). What one raises is raised."""
        for index, arguments in enumerate(calls):
            yield index, function(*arguments)

    def close(self) -> None:
        """Stop whatever is still running."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Sandbox:
    """One process, started on demand, and replaced after a crash or a timeout."""

    def __init__(self) -> None:
        self._executor: Any = None

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...], timeout: float | None) -> Any:
        import loky

        if self._executor is None:
            threads = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1")}
            # An initializer, because loky replaces a process whose memory has grown.
            self._executor = loky.ProcessPoolExecutor(1, initializer=_follow_parent, env=threads)
            self._executor.submit(int).result()  # so that starting is not charged to the timeout
        future = self._executor.submit(function, *arguments)
        if not futures.wait([future], timeout).done:
            self.close()
            return CrashError(f"no answer within {timeout:g} s")
        if isinstance(error := future.exception(), loky.BrokenProcessPool):
            self.close()
            codes = str(error).partition("The exit codes of the workers are ")[2].partition("\n")[0]
            return CrashError(f"the process died {codes}" if codes else f"{error} {error.__cause__}")
        return future.result()

    def close(self) -> None:
        executor, self._executor = self._executor, None
        if executor is not None:
            executor.shutdown(kill_workers=True)


class LocalWorkers(Workers):
    """Processes on this machine. Each has its own pool, since one crash would break a shared pool for all."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._sandboxes = [Sandbox() for _ in range(count)]
        self._idle: SimpleQueue[Sandbox] = SimpleQueue()
        for sandbox in self._sandboxes:
            self._idle.put(sandbox)
        self._threads = futures.ThreadPoolExecutor(count)

    def run(self, function: Callable[..., Any], calls: Calls, timeout: float | None = None) -> Outcomes:
        def call(arguments: tuple[Any, ...]) -> Any:
            sandbox = self._idle.get()
            try:
                return sandbox.call(function, arguments, timeout)
            finally:
                self._idle.put(sandbox)

        running = {self._threads.submit(call, arguments): index for index, arguments in enumerate(calls)}
        for future in futures.as_completed(running):
            yield running[future], future.result()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for sandbox in self._sandboxes:
            sandbox.close()


def local_workers(count: int, timeout: float | None = None) -> Workers:
    """One worker means this process, unless a timeout must be able to end a call."""
    check_workers(count, timeout)
    return Workers() if count == 1 and timeout is None else LocalWorkers(count)


def _follow_parent() -> None:
    """End this worker when its parent ends, and not before: a signal to both must not look like a crash."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
