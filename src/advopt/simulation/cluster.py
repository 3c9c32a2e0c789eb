"""Running calls on a Dask cluster."""

import logging
import multiprocessing
import pickle
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from itertools import count
from pkgutil import resolve_name
from queue import Empty, SimpleQueue
from typing import Any

from advopt.errors import InputError, SimulatorError, import_extra
from advopt.simulation.workers import Calls, CrashError, Outcomes, Sandbox, Workers, check_workers

POLL, POLLS_PER_NOTICE = 1.0, 300  # seconds between looks at the jobs, and looks before a wait is reported
_THREAD = threading.local()


class Dask(Workers):
    """A Dask cluster: one that is running, or one to start for the run.

    Args:
        jobs: How many calls can run at once. Rounds fill them, and a new cluster is scaled to them.
        address: Of a running scheduler.
        cluster: Instead, the import path of a cluster class, such as `dask_jobqueue.SLURMCluster`.
        options: That class's arguments.
    """

    def __init__(
        self,
        jobs: int,
        address: str | None = None,
        cluster: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        check_workers(jobs)
        if (address is None) == (cluster is None):
            raise InputError("Dask needs either the `address` of a scheduler or a `cluster` class, not both")
        import_extra("distributed", "dask")
        self.count = self.jobs = jobs
        self.address, self.cluster, self.options = address, cluster, dict(options or {})
        self._client: Any = None
        self._jobs: Any = None
        self._open = ExitStack()

    def _connect(self) -> Any:
        """Only once something must be simulated."""
        distributed = import_extra("distributed", "dask")
        try:
            target: Any = self.address
            if self.cluster is not None:
                target = self._open.enter_context(resolve_name(self.cluster)(**self.options))
                self._jobs = import_module("advopt.simulation.jobs").Jobs(target)
            return self._open.enter_context(distributed.Client(target, set_as_default=False))
        except (ImportError, AttributeError, OSError, TypeError, ValueError) as error:
            raise InputError(
                f"cannot use the Dask cluster {self.address or self.cluster}: {error}"
            ) from error

    def run(self, function: Callable[..., Any], calls: Calls, timeout: float | None = None) -> Outcomes:
        distributed = import_extra("distributed", "dask")
        client = self._client = self._client or self._connect()
        # As bytes, a call is hidden from Dask, which would look for its own keys among the parameters, and
        # import the simulator on the scheduler.
        seal = import_extra("cloudpickle", "dask").dumps
        running = {
            client.submit(_in_sandbox, seal(partial(function, *call)), timeout, pure=False): index
            for index, call in enumerate(calls)
        }
        for future in self._completed(running):
            try:
                yield running[future], future.result()
            except distributed.KilledWorker as error:
                yield running[future], CrashError(str(error))
            except CancelledError as error:
                raise SimulatorError(f"the Dask cluster was lost, or cancelled a call: {error}") from None

    def _completed(self, futures: Collection[Any]) -> Iterator[Any]:
        """The futures as they end. Meanwhile, jobs that have ended are replaced."""
        done: SimpleQueue[Any] = SimpleQueue()
        for future in futures:
            future.add_done_callback(done.put)
        for _ in futures:
            for polls in count(1):
                if self._jobs:
                    self._jobs.keep(min(self.jobs, len(futures)))
                with suppress(Empty):
                    future = done.get(timeout=POLL)
                    break
                if polls % POLLS_PER_NOTICE == 0 and not self._client.nthreads():
                    logging.getLogger("advopt").warning(
                        "No Dask worker is running. If no job is in the queue, see the jobs' own logs."
                    )
            if self._jobs:
                self._jobs.fruitless = 0
            yield future

    def close(self) -> None:
        self._client = self._jobs = None
        self._open.close()


def _in_sandbox(sealed: bytes, timeout: float | None) -> Any:
    """Run a call in a child of the Dask worker, which Dask could not free from a hang."""
    multiprocessing.current_process().daemon = False  # as a daemon, the worker may have no children
    if not hasattr(_THREAD, "sandbox"):
        _THREAD.sandbox = Sandbox()
    return _THREAD.sandbox.call(_unseal, (sealed,), timeout)


def _unseal(sealed: bytes) -> Any:
    try:
        call = pickle.loads(sealed)
    except (ImportError, AttributeError) as error:
        raise InputError(f"a Dask worker cannot import the simulator: {error}") from None
    return call()
