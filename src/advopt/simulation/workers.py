"""Local worker processes."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from typing import Any, TypeVar

from advopt.errors import InputError, SimulatorError

T = TypeVar("T")


def check_workers(workers: int) -> None:
    if not isinstance(workers, int) or workers < 1:
        raise InputError(f"workers must be a whole number of at least 1, got {workers!r}")


def run_all(
    function: Callable[..., T], calls: Sequence[tuple[Any, ...]], workers: int
) -> Iterator[tuple[int, T]]:
    """Yield (i, function(*calls[i])) as calls finish. One worker means this process.

    After a call raises, no new call starts. Those already running are still yielded, and then the first
    error is raised.
    """
    if workers == 1:
        for index, arguments in enumerate(calls):
            yield index, function(*arguments)
        return

    import loky

    executor = loky.get_reusable_executor(workers, timeout=600)  # idle workers outlive a round of training
    futures = {executor.submit(function, *arguments): index for index, arguments in enumerate(calls)}
    failure: BaseException | None = None
    try:
        for future in as_completed(futures):
            if future.cancelled():
                continue
            if future.exception() is None:
                yield futures[future], future.result()
            elif failure is None:
                failure = future.exception()
                for waiting in futures:
                    waiting.cancel()
    except BaseException:
        executor.shutdown(wait=False, kill_workers=True)
        raise
    if isinstance(failure, loky.BrokenProcessPool):
        raise SimulatorError(f"a worker process died; workers=1 may show why. {failure}") from failure
    if failure is not None:
        raise failure
