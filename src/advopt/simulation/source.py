"""The event source: the only caller of a simulator. It checks the output, counts it and stores it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from advopt import seeds
from advopt.errors import BudgetError, InputError, SimulatorError, StoreError
from advopt.samples import Samples
from advopt.simulation.store import Request, Store
from advopt.simulation.workers import check_workers, run_all
from advopt.space import Params, Space

Simulator = Callable[..., Any]
"""`simulate(params, n, rng)`, returning n events."""

CALL_SIZE = 4096  # `sample` splits a request into calls of this size, so that workers can share it


class ReplayError(StoreError):
    """A resumed method asked for other events than it did the first time."""


@dataclass(frozen=True, eq=False)
class Block:
    """The events of one call of the simulator, at a point of the unit cube."""

    point: np.ndarray
    samples: Samples
    round: int


class EventSource:
    """Simulates in rounds. A block's seed follows from its position in the run and nothing else.

    Args:
        reference: Events whose layout the simulator must match; by default, its own first block.
        store: Where blocks are kept. Those already in it are read, not simulated again.
        on_progress: Called with the events spent, each time a block ends.
    """

    def __init__(
        self,
        simulator: Simulator,
        space: Space,
        *,
        budget: int,
        seed: int,
        reference: Samples | None = None,
        workers: int = 1,
        store: Store | None = None,
        on_progress: Callable[[int], None] = lambda spent: None,
    ) -> None:
        check_workers(workers)
        check_simulator(simulator, space)
        if store and store.requested() > budget:
            raise BudgetError(
                f"the budget is {budget:,}, but this run has spent {store.requested():,} events"
            )
        self.simulator, self.space, self.budget, self.seed = simulator, space, budget, seed
        self.reference, self.workers, self.store, self.on_progress = reference, workers, store, on_progress
        self.blocks: list[Block] = []
        self.rounds = 0
        self.spent = 0

    @property
    def remaining(self) -> int:
        return self.budget - self.spent

    def simulate(self, points: np.ndarray, sizes: Sequence[int] | np.ndarray) -> list[Block]:
        """One round: sizes[i] events at points[i].

        Raises:
            BudgetError: Before anything is simulated, if the round does not fit.
            ReplayError: If the store holds a different round at this position.
        """
        if sum(sizes) > self.remaining:
            raise BudgetError(f"{sum(sizes):,} events were asked for, but {self.remaining:,} remain")
        requests = [
            Request(
                block, point, self.space.decode(point), int(size), seeds.derive(self.seed, "events", block)
            )
            for block, (point, size) in enumerate(
                zip(self.space.snap(np.clip(points, 0, 1)), sizes, strict=True), len(self.blocks)
            )
        ]
        if self.store and (stored := self.store.round(self.rounds)):
            if [(r.point.tolist(), r.size) for r in stored] != [(r.point.tolist(), r.size) for r in requests]:
                raise ReplayError(f"round {self.rounds} differs from the one in {self.store.path}")
        elif self.store:
            self.store.add_round(self.rounds, requests)
        return self._run(requests)

    def sample(self, point: np.ndarray, size: int) -> Samples:
        """One round, all at one point."""
        sizes = share(size, -(-size // CALL_SIZE))
        return Samples.concatenate([b.samples for b in self.simulate(np.tile(point, (len(sizes), 1)), sizes)])

    def recall(self) -> list[Block]:
        """The next round as the store has it, completed if it was interrupted. Empty if there is none."""
        stored = self.store.round(self.rounds) if self.store else []
        return self._run(stored) if stored else []

    def _run(self, requests: list[Request]) -> list[Block]:
        finished: dict[int, Samples] = {}
        for request in requests:
            if self.store and (samples := self.store.events(request.block)) is not None:
                finished[request.block] = samples
                self.spent += request.size
        missing = [request for request in requests if request.block not in finished]
        calls = [(self.simulator, self.space.decode(r.point), r.size, r.seed) for r in missing]
        for index, samples in run_all(_call, calls, self.workers):
            request = missing[index]
            self._conform(samples, request)
            if self.store:
                self.store.add_events(request.block, samples)
            finished[request.block] = samples
            self.spent += request.size
            self.on_progress(self.spent)
        blocks = [Block(r.point, self._conform(finished[r.block], r), self.rounds) for r in requests]
        self.blocks += blocks
        self.rounds += 1
        return blocks

    def _conform(self, samples: Samples, request: Request) -> Samples:
        if self.reference is None:
            self.reference = samples
        try:
            return samples.matching(self.reference)
        except InputError as error:
            raise SimulatorError(
                f"the simulator's output at {request.params} does not match the observed data: {error}"
            ) from None


def check_simulator(simulator: Simulator, space: Space) -> None:
    """Refuse what cannot work, before any event is made. A simulator may add its own `check_space`."""
    if not callable(simulator):
        raise InputError(f"the simulator must be a function of (params, n, rng), got {simulator!r}")
    if hasattr(simulator, "check_space"):
        simulator.check_space(space)


def share(total: int, parts: int) -> np.ndarray:
    """Whole numbers, as equal as possible, that add up to `total`."""
    return total // parts + (np.arange(parts) < total % parts)


def _call(simulator: Simulator, params: Params, size: int, seed: int) -> Samples:
    try:
        output = simulator(dict(params), size, np.random.default_rng(seed))
    except Exception as error:
        raise SimulatorError(f"the simulator failed at {params}: {type(error).__name__}: {error}") from error
    try:
        samples = Samples.of(output)
    except InputError as error:
        raise SimulatorError(f"the simulator's output at {params} cannot be used: {error}") from None
    if len(samples) != size:
        raise SimulatorError(
            f"the simulator was asked for {size} events at {params}, but returned {len(samples)} (shape "
            f"{samples.values.shape}). The first axis must count the events"
        )
    # Copies, since a simulator may fill the same buffer on every call.
    weights = None if samples.weights is None else samples.weights.copy()
    return Samples(samples.values.copy(), weights, samples.columns)
