"""Keeps a Dask cluster at its size. Dask itself never replaces a job that has reached its walltime."""

import time
from typing import Any

import dask
from distributed import Scheduler, SchedulerPlugin, Status

from advopt.errors import SimulatorError

MOST_GENERATIONS = 4  # of jobs that all end with no call finished, as Dask gives up on a call at its fourth


class Jobs(SchedulerPlugin):
    """Hears from the scheduler which workers come and go.

    Attributes:
        fruitless: Jobs that were replaced since a call last finished.
    """

    def __init__(self, cluster: Any) -> None:
        self.cluster, self.size, self.fruitless = cluster, 0, 0
        self._names: dict[str, Any] = {}  # of the living workers, by address
        self._left: dict[Any, float] = {}  # when the others were lost, by name
        # A cluster whose scheduler is elsewhere, as in Kubernetes, looks after its own workers.
        self._local = isinstance(getattr(cluster, "scheduler", None), Scheduler)
        if self._local:
            self._names = {address: worker.name for address, worker in cluster.scheduler.workers.items()}
            cluster.scheduler.add_plugin(self)

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self._names[worker] = scheduler.workers[worker].name
        self._left.pop(self._names[worker], None)

    def remove_worker(self, scheduler: Scheduler, worker: str, **details: Any) -> None:
        self._left[self._names.pop(worker, None)] = time.monotonic()

    def keep(self, size: int) -> None:
        """Have at least this many workers, running or queued."""
        ended = self._ended() if self._local else []
        if size <= self.size and not ended:
            return
        self.size, self.fruitless = max(self.size, size), self.fruitless + len(ended)
        if self.fruitless >= MOST_GENERATIONS * self.size:
            raise SimulatorError(
                f"{self.fruitless} jobs ended before any call did; give them more walltime or memory"
            )
        try:
            for _ in ended:  # first, or it would get the ended job's name, and be taken for that one
                self.cluster.worker_spec.update(self.cluster.new_worker_spec())
            if ended:
                self.cluster.sync(self.cluster.scale_down, ended)
            self.cluster.scale(self.size)
            if self._local:
                self.cluster.sync(self._submitted)
        except (OSError, RuntimeError, ValueError) as error:
            raise SimulatorError(f"cannot submit a job to the cluster: {error}") from None

    async def _submitted(self) -> None:
        """Scaling alone would only log a refusal, and leave the run waiting."""
        try:
            await self.cluster
            for job in self._unsubmitted():
                await job
        finally:
            for job in self._unsubmitted():
                job.status = Status.failed  # or the cluster would refuse to close

    def _unsubmitted(self) -> list[Any]:
        return [job for job in self.cluster.workers.values() if job.status == Status.created]

    def _ended(self) -> list[Any]:
        """The jobs whose workers have all been gone for longer than a restart takes."""
        patience = dask.utils.parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
        living, ended = list(self._names.values()), []
        for job, spec in list(self.cluster.worker_spec.items()):
            names = [f"{job}{suffix}" for suffix in spec["group"]] if "group" in spec else [job]
            times = [when for name in names if (when := self._left.get(name)) is not None]
            if times and time.monotonic() - max(times) > patience and not any(n in living for n in names):
                ended.append(job)
        return ended
