"""The event source: the only caller of a simulator. It counts what is simulated, retries, and stores."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from advopt import seeds
from advopt.data.detected import Detected
from advopt.data.histograms import Histograms
from advopt.data.samples import Samples
from advopt.errors import BudgetError, InputError, SimulatorError, StoreError
from advopt.simulation.calling import Fault, Simulator, call
from advopt.simulation.pace import Pace
from advopt.simulation.producers import Producer, producers_of
from advopt.simulation.store import REUSED, Failure, Request, Store
from advopt.simulation.tables import Tables, merged
from advopt.simulation.workers import CrashError, Workers, check_workers, local_workers
from advopt.space import Params, Space

CALL_SIZE = 4096  # `sample` splits a request into calls of this size, so that workers can share it
TABLE_CALL_SIZE = 65_536  # the same for histograms, whose ratios are biased in small calls
MAX_SAMPLE = 10**9  # events that `sample` returns in one piece
HOPELESS = 16  # when this many calls of a simulator in a row, and all in a round, have failed, the run stops

Counts = Sequence[int] | np.ndarray


class ReplayError(StoreError):
    """A resumed method asked for other events than it did the first time."""


class RoundsError(BudgetError):
    """No round, or no call, is left."""


@dataclass(frozen=True, eq=False)
class Block:
    """The events of one call, at a point of the unit cube. It is empty if the call failed or all were cut.

    Attributes:
        size: The events that were asked for, if known.
        owner: Which of the run's simulators made it.
        reused: Whether it came from elsewhere.
        stages: The same events as a `Staged` simulator gave them, with the cheap ones.
    """

    point: np.ndarray
    samples: Samples
    size: int = 0
    owner: int = 0
    stages: Detected | None = None
    reused: bool = False

    @property
    def generated(self) -> int:
        return self.size or len(self.samples)

    def part(self, samples: Samples, rows: Any) -> "Block":
        """With other events, which stand for these rows of its own."""
        stages = self.stages
        if stages is not None and stages.parents is not None:
            stages = replace(
                stages, parents=stages.parents[rows if isinstance(rows, slice) else np.asarray(rows)]
            )
        return replace(self, samples=samples, size=self.generated, stages=stages)


@dataclass(frozen=True)
class Policy:
    """How calls are made; `calibrate` describes the fields."""

    retries: int = 1
    timeout: float | None = None
    jobs: int = 1
    rounds: int | None = None
    calls: int | None = None

    def __post_init__(self) -> None:
        check_workers(1, self.timeout)
        for name, value, least in (
            ("retries", self.retries, 0),
            ("jobs", self.jobs, 1),
            ("rounds", self.rounds, 2),
            ("calls", self.calls, 1),
        ):
            if value is not None and not (isinstance(value, int) and value >= least):
                raise InputError(f"{name} must be a whole number of at least {least}, got {value!r}")


class EventSource:
    """Simulates in rounds. A block's seed follows from its position in the run and nothing else.

    Args:
        simulator: One, or a list of any number of producers. They share the budget and the store.
        reference: For one simulator, as in `Producer`.
        workers: A number of local processes, or where else to run. `close` stops them.
        store: Where blocks are kept. Those already in it are read, not simulated again.
        on_progress: Called with the events spent, each time a call ends.

    Attributes:
        reused: How many of the first blocks came from elsewhere, free of charge.
        held_back: Rounds that `simulate` refuses to use up, for a later stage.
        calls, cheap: The calls, and the cheap events of `Staged` simulators, so far and with retries.
        seconds: Spent waiting for the simulator.
    """

    def __init__(
        self,
        simulator: Simulator | list[Producer],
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
        self.producers = producers_of(simulator, reference)
        for producer in self.producers:
            producer.check(space)
        if store and (charged := store.charged()) > budget:
            raise BudgetError(f"the budget is {budget:,}, but this run has spent {charged:,} events")
        self.space, self.budget, self.seed = space, budget, seed
        self.store, self.on_progress = store, on_progress
        self.policy = policy or Policy()
        self.workers = (
            workers if isinstance(workers, Workers) else local_workers(workers, self.policy.timeout)
        )
        self.blocks: list[Block] = []
        self.failures: list[Failure] = []
        self.rounds = self.spent = self.reused = self.held_back = self.calls = self.cheap = 0
        self._pace = Pace(0 if self.policy.calls else budget)
        self._streaks = [0] * len(self.producers)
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

    @property
    def calls_left(self) -> float:
        return (self.policy.calls or np.inf) - self.calls

    def adopt(self, blocks: Sequence[Block]) -> None:
        """Start with blocks that were simulated elsewhere."""
        requests = self._requests(
            [b.point for b in blocks], [b.generated for b in blocks], [b.owner for b in blocks]
        )
        if self.store and not self.store.round(REUSED):
            self.store.add_round(REUSED, requests)
        for request, block in zip(requests, blocks, strict=True):
            self.blocks.append(replace(self._block(request, block.samples), reused=True))
            if self.store and self.store.events(request.block) is None:
                self.store.add_events(request.block, block.samples)
        self.reused = self._next_block = len(blocks)

    def simulate(self, points: np.ndarray, sizes: Counts, owners: Counts | None = None) -> list[Block]:
        """One round: sizes[i] events at points[i], or where the constraint forbids that, at its repair.

        Args:
            points: Shape (n, d), in the whole space.
            owners: Shape (n,): which simulator makes each block; by default, the first.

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
        if len(sizes) > self.calls_left:
            raise RoundsError(
                f"all {self.policy.calls} calls are used; allow more to spend the rest of the budget"
            )
        points = self.space.repair(self.space.snap(self.space.wrap(np.asarray(points)).clip(0, 1)))
        requests = self._requests(list(points), sizes, [0] * len(points) if owners is None else owners)
        if self.store and (stored := self.store.round(self.rounds)):
            if list(map(_asked, stored)) != list(map(_asked, requests)):
                raise ReplayError(f"round {self.rounds} differs from the one in {self.store.path}")
            requests = stored
        elif self.store:
            self.store.add_round(self.rounds, requests)
        return self._run(requests)

    def sample(self, point: np.ndarray, size: int) -> Samples:
        """One round, all at one point. Failures and cuts can leave fewer events, or none."""
        if size > MAX_SAMPLE:
            raise BudgetError(f"{size:.3g} events at one point would not fit in memory; ask for fewer")
        most = TABLE_CALL_SIZE if self.producers[0].returns_tables else CALL_SIZE
        sizes = share(size, min(max(-(-size // most), self.policy.jobs), size))
        blocks = self.simulate(np.tile(point, (len(sizes), 1)), sizes)
        parts = [block.samples for block in blocks]
        if tables := [part for part in parts if isinstance(part, Tables)]:
            return merged(tables)
        return Samples.concatenate([part for part in parts if part] or parts[:1])

    def recall(self) -> list[Block]:
        """The next round as the store has it, completed if it was interrupted. Empty if there is none."""
        stored = self.store.round(self.rounds) if self.store else []
        return self._run(stored) if stored else []

    def params(self, point: np.ndarray, owner: int) -> Params:
        """What a simulator is told at a point."""
        return self.producers[owner].own(self.space.decode(point))

    def _requests(self, points: Sequence[np.ndarray], sizes: Counts, owners: Counts) -> list[Request]:
        asked = zip(points, map(int, sizes), map(int, owners), strict=True)
        return [
            Request(n, point, self.params(point, owner), size, seeds.derive(self.seed, "events", n), owner)
            for n, (point, size, owner) in enumerate(asked, self._next_block)
        ]

    def _run(self, requests: list[Request]) -> list[Block]:
        """Every request once, then the failed ones again, in order, so that timing cannot matter."""
        finished: dict[int, Samples] = {}
        wave, attempt = requests, 0
        while wave:
            failures = self._attempt(wave, attempt, finished)
            if attempt == 0:
                self._stop_if_hopeless(requests, failures)
            self.failures += failures
            attempt += 1
            wave = self._worth_retrying([failure.request for failure in failures], attempt)
        blocks = [self._block(request, finished.get(request.block)) for request in requests]
        self.blocks += blocks
        self.rounds += 1
        self._next_block = max([self._next_block, *(request.block + 1 for request in requests)])
        return blocks

    def _block(self, request: Request, samples: Samples | None) -> Block:
        producer = self.producers[request.owner]
        stages = samples if isinstance(samples, Detected) else None
        if stages is not None:
            producer.note(stages)
        samples = self._conform(samples, request) if samples else producer.nothing
        producer.accept(samples)
        return Block(request.point, samples, request.size, request.owner, stages)

    def _stop_if_hopeless(self, requests: list[Request], failures: list[Failure]) -> None:
        for owner, producer in enumerate(self.producers):
            own = [request for request in requests if request.owner == owner]
            failed = [failure for failure in failures if failure.request.owner == owner]
            self._streaks[owner] = streak = 0 if len(failed) < len(own) else self._streaks[owner] + len(own)
            if streak >= HOPELESS:
                if self.store:  # so that the same command tries them again, once the cause is mended
                    self.store.forget_failures(requests)
                whose = f" of {producer.label}" if producer.label else ""
                raise SimulatorError(f"{streak} calls{whose} in a row failed. {failed[0]}")

    def _worth_retrying(self, failed: list[Request], attempt: int) -> list[Request]:
        """Retries are charged like any call, and never take more than half of what remains."""
        if failed and self.store and self.store.round(self.rounds + 1):  # the run went on: do as it did
            return [request for request in failed if self._stored(request, attempt) is not None]
        costs = np.cumsum([request.size for request in failed])[: int(min(self.calls_left / 2, len(failed)))]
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
            (self.producers[r.owner].caller(), self.params(r.point, r.owner), r.size, r.seed)
            for r in (requests[i] for i in missing)
        ]
        self.spent += sum(
            r.size for r, outcome in zip(requests, outcomes, strict=True) if outcome is not None
        )
        self.calls += len(requests)
        self.cheap += sum(r.size * self.producers[r.owner].cheap for r in requests)
        self._pace.begin()
        start = time.perf_counter()
        for index, outcome in self.workers.run(call, calls, self.policy.timeout) if calls else ():
            request = requests[missing[index]]
            producer = self.producers[request.owner]
            outcome = Fault(str(outcome)) if isinstance(outcome, CrashError) else outcome
            outcome = outcomes[missing[index]] = (
                producer.signed(outcome) if isinstance(outcome, Fault) else outcome
            )
            if isinstance(outcome, Samples) and outcome:
                self._conform(outcome, request)
            if self.store and isinstance(outcome, Fault):
                self.store.add_failure(Failure(request, attempt, outcome))
            elif self.store and isinstance(outcome, Samples):
                self.store.add_events(request.block, outcome)
            self.spent += request.size
            self.on_progress(self.spent)
            self._pace.ended(request.size, len(requests))
            if isinstance(outcome, Samples):
                producer.accept(outcome)
        self.seconds += time.perf_counter() - start
        pairs = list(zip(requests, outcomes, strict=True))
        finished |= {request.block: outcome for request, outcome in pairs if isinstance(outcome, Samples)}
        return [
            Failure(request, attempt, outcome) for request, outcome in pairs if isinstance(outcome, Fault)
        ]

    def _conform(self, samples: Samples, request: Request) -> Samples:
        producer = self.producers[request.owner]
        try:
            return producer.conform(samples)
        except InputError as error:
            other = "its earlier events" if producer.whole else "the observed data"
            whose = f"the output of {producer.title}" if producer.label else "the simulator's output"
            raise SimulatorError(f"{whose} at {request.params} does not match {other}: {error}") from None


def _asked(request: Request) -> tuple[list[float], int, int]:
    return request.point.tolist(), request.size, request.owner


def share(total: int, parts: int) -> np.ndarray:
    """Whole numbers, as equal as possible, that add up to `total`."""
    return total // parts + (np.arange(parts) < total % parts)
