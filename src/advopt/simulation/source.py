"""The event source: the only caller of a simulator. It counts what is simulated, retries, and stores."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from advopt import seeds
from advopt.data.histograms import Histograms
from advopt.data.samples import Samples
from advopt.errors import BudgetError, InputError, SimulatorError, StoreError
from advopt.simulation.calling import Fault, Simulator, call, check_simulator
from advopt.simulation.store import REUSED, Failure, Request, Store
from advopt.simulation.workers import CrashError, Workers, check_workers, local_workers
from advopt.space import Space

CALL_SIZE = 4096  # `sample` splits a request into calls of this size, so that workers can share it
MAX_SAMPLE = 10**9  # events that `sample` returns in one piece
HOPELESS = 16  # when this many calls in a row and a whole round have failed, the run stops


class ReplayError(StoreError):
    """A resumed method asked for other events than it did the first time."""


class RoundsError(BudgetError):
    """No round is left."""


@dataclass(frozen=True, eq=False)
class Block:
    """The events of one call, at a point of the unit cube. It is empty if the call failed or all were cut.

    Attributes:
        size: The events that were asked for, if known.
        owner: Which of the run's simulators made it.
    """

    point: np.ndarray
    samples: Samples
    size: int = 0
    owner: int = 0

    @property
    def generated(self) -> int:
        return self.size or len(self.samples)


@dataclass(frozen=True)
class Policy:
    """How calls are made; `calibrate` describes the fields."""

    retries: int = 1
    timeout: float | None = None
    jobs: int = 1
    rounds: int | None = None

    def __post_init__(self) -> None:
        check_workers(1, self.timeout)
        for name, value, least in (
            ("retries", self.retries, 0),
            ("jobs", self.jobs, 1),
            ("rounds", self.rounds, 2),
        ):
            if value is not None and not (isinstance(value, int) and value >= least):
                raise InputError(f"{name} must be a whole number of at least {least}, got {value!r}")


class EventSource:
    """Simulates in rounds. A block's seed follows from its position in the run and nothing else.

    Args:
        reference: Events whose layout the simulator must match, or tables whose observables it must give;
            by default, its own first block.
        workers: A number of local processes, or where else to run. `close` stops them.
        store: Where blocks are kept. Those already in it are read, not simulated again.
        on_progress: Called with the events spent, each time a call ends.

    Attributes:
        reused: How many of the first blocks came from elsewhere, free of charge.
        held_back: Rounds that `simulate` refuses to use up, for a later stage.
        seconds: Spent waiting for the simulator.
    """

    def __init__(
        self,
        simulator: Simulator,
        space: Space,
        *,
        budget: int,
        seed: int,
        reference: Samples | Histograms | None = None,
        workers: int | Workers = 1,
        policy: Policy | None = None,
        store: Store | None = None,
        on_progress: Callable[[int], None] = lambda spent: None,
    ) -> None:
        check_simulator(simulator, space)
        if store and (charged := store.charged()) > budget:
            raise BudgetError(f"the budget is {budget:,}, but this run has spent {charged:,} events")
        self.simulator, self.space, self.budget, self.seed = simulator, space, budget, seed
        self.reference, self.store, self.on_progress = reference, store, on_progress
        self.policy = policy or Policy()
        self.workers = (
            workers if isinstance(workers, Workers) else local_workers(workers, self.policy.timeout)
        )
        self.blocks: list[Block] = []
        self.failures: list[Failure] = []
        self.rounds = self.spent = self.reused = self.held_back = self._streak = 0
        self._next_block = 0  # a damaged store may have lost some numbers, whose seeds are then left unused
        self.seconds = 0.0

    def close(self) -> None:
        self.workers.close()

    @property
    def remaining(self) -> int:
        return self.budget - self.spent

    @property
    def rounds_left(self) -> int | None:
        return self.policy.rounds and self.policy.rounds - self.held_back - self.rounds

    def adopt(self, blocks: Sequence[Block]) -> None:
        """Start with blocks that were simulated elsewhere."""
        requests = self._requests([b.point for b in blocks], [len(b.samples) for b in blocks])
        if self.store and not self.store.round(REUSED):
            self.store.add_round(REUSED, requests)
        for request, block in zip(requests, blocks, strict=True):
            self.blocks.append(Block(block.point, self._conform(block.samples, request), block.size))
            if self.store and self.store.events(request.block) is None:
                self.store.add_events(request.block, block.samples)
        self.reused = self._next_block = len(blocks)

    def simulate(self, points: np.ndarray, sizes: Sequence[int] | np.ndarray) -> list[Block]:
        """One round: sizes[i] events at points[i], or where the constraint forbids that, at its repair.

        Raises:
            BudgetError: Before anything is simulated, if the round does not fit.
            ReplayError: If the store holds a different round at this position.
        """
        if sum(sizes) > self.remaining:
            raise BudgetError(f"{sum(sizes):,} events were asked for, but {self.remaining:,} remain")
        if self.rounds_left is not None and self.rounds_left < 1:
            raise RoundsError(
                f"all {self.policy.rounds} rounds are used; allow more to spend the rest of the budget"
            )
        points = self.space.repair(self.space.snap(self.space.wrap(np.asarray(points)).clip(0, 1)))
        requests = self._requests(list(points), sizes)
        if self.store and (stored := self.store.round(self.rounds)):
            if [(r.point.tolist(), r.size) for r in stored] != [(r.point.tolist(), r.size) for r in requests]:
                raise ReplayError(f"round {self.rounds} differs from the one in {self.store.path}")
            requests = stored
        elif self.store:
            self.store.add_round(self.rounds, requests)
        return self._run(requests)

    def sample(self, point: np.ndarray, size: int) -> Samples:
        """One round, all at one point. Failures and cuts can leave fewer events, or none."""
        if size > MAX_SAMPLE:
            raise BudgetError(f"{size:.3g} events at one point would not fit in memory; ask for fewer")
        sizes = share(size, min(max(-(-size // CALL_SIZE), self.policy.jobs), size))
        blocks = self.simulate(np.tile(point, (len(sizes), 1)), sizes)
        parts = [block.samples for block in blocks]
        return Samples.concatenate([part for part in parts if part] or parts[:1])

    def recall(self) -> list[Block]:
        """The next round as the store has it, completed if it was interrupted. Empty if there is none."""
        stored = self.store.round(self.rounds) if self.store else []
        return self._run(stored) if stored else []

    def _requests(self, points: Sequence[np.ndarray], sizes: Sequence[int] | np.ndarray) -> list[Request]:
        return [
            Request(
                block, point, self.space.decode(point), int(size), seeds.derive(self.seed, "events", block)
            )
            for block, (point, size) in enumerate(zip(points, sizes, strict=True), self._next_block)
        ]

    def _run(self, requests: list[Request]) -> list[Block]:
        """Every request once, then the failed ones again, in order, so that timing cannot matter."""
        finished: dict[int, Samples] = {}
        wave, attempt = requests, 0
        while wave:
            failures = self._attempt(wave, attempt, finished)
            if attempt == 0:
                self._streak = 0 if finished else self._streak + len(requests)
                if self._streak >= HOPELESS:
                    if self.store:  # so that the same command tries them again, once the cause is mended
                        self.store.forget_failures(requests)
                    raise SimulatorError(f"{self._streak} calls in a row failed. {failures[0]}")
            self.failures += failures
            attempt += 1
            wave = self._worth_retrying([failure.request for failure in failures], attempt)
        nothing = self.reference[:0] if isinstance(self.reference, Samples) else Samples(np.zeros(0))
        blocks = [
            Block(r.point, self._conform(finished[r.block], r) if finished.get(r.block) else nothing, r.size)
            for r in requests
        ]
        self.blocks += blocks
        self.rounds += 1
        self._next_block = max([self._next_block, *(request.block + 1 for request in requests)])
        return blocks

    def _worth_retrying(self, failed: list[Request], attempt: int) -> list[Request]:
        """Retries are charged like any call, and never take more than half of what remains."""
        if failed and self.store and self.store.round(self.rounds + 1):  # the run went on: do as it did
            return [request for request in failed if self._stored(request, attempt) is not None]
        costs = np.cumsum([request.size for request in failed])
        return (
            failed[: np.searchsorted(costs, self.remaining / 2, "right")]
            if attempt <= self.policy.retries
            else []
        )

    def _stored(self, request: Request, attempt: int) -> Samples | Fault | None:
        if not self.store:
            return None
        faults = self.store.faults(request.block)
        return faults[attempt] if attempt < len(faults) else self.store.events(request.block)

    def _attempt(self, requests: list[Request], attempt: int, finished: dict[int, Samples]) -> list[Failure]:
        """A retry keeps its seed. With a new one, events that crash the simulator would be selected away."""
        outcomes = [self._stored(request, attempt) for request in requests]
        missing = [index for index, outcome in enumerate(outcomes) if outcome is None]
        calls = [
            (self.simulator, self.space.decode(requests[i].point), requests[i].size, requests[i].seed)
            for i in missing
        ]
        self.spent += sum(
            r.size for r, outcome in zip(requests, outcomes, strict=True) if outcome is not None
        )
        start = time.perf_counter()
        for index, outcome in self.workers.run(call, calls, self.policy.timeout) if calls else ():
            request = requests[missing[index]]
            outcome = outcomes[missing[index]] = (
                Fault(str(outcome)) if isinstance(outcome, CrashError) else outcome
            )
            if isinstance(outcome, Samples) and outcome:
                self._conform(outcome, request)
            if self.store and isinstance(outcome, Fault):
                self.store.add_failure(Failure(request, attempt, outcome))
            elif self.store and isinstance(outcome, Samples):
                self.store.add_events(request.block, outcome)
            self.spent += request.size
            self.on_progress(self.spent)
        self.seconds += time.perf_counter() - start
        pairs = list(zip(requests, outcomes, strict=True))
        finished |= {request.block: outcome for request, outcome in pairs if isinstance(outcome, Samples)}
        return [
            Failure(request, attempt, outcome) for request, outcome in pairs if isinstance(outcome, Fault)
        ]

    def _conform(self, samples: Samples, request: Request) -> Samples:
        if self.reference is None:
            if samples.is_mixed:  # it has no fixed layout
                return samples
            self.reference = samples
        try:
            return conformed(samples, self.reference)
        except InputError as error:
            raise SimulatorError(
                f"the simulator's output at {request.params} does not match the observed data: {error}"
            ) from None


def conformed(samples: Samples, observed: Samples | Histograms) -> Samples:
    """Simulated events as a method needs them: laid out as the observed ones, or whole to fill tables."""
    if isinstance(observed, Samples):
        return samples.matching(observed)
    observed.check(samples)
    return samples


def share(total: int, parts: int) -> np.ndarray:
    """Whole numbers, as equal as possible, that add up to `total`."""
    return total // parts + (np.arange(parts) < total % parts)
