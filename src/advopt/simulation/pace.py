"""Tells the user early if a run is about to spend its time on starting the simulator."""

import logging
from time import perf_counter

TIMED = 3  # calls, so that starting the workers counts for less
SLOW = 2.0  # seconds a call
SMALL = 0.01  # of the budget; a larger call may well be slow for its events
USUAL_ROUNDS = 7


class Pace:
    """Watches a run's first calls. They are alike, so it cannot tell a slow start from slow events."""

    def __init__(self, budget: int) -> None:
        self.budget, self.calls, self.start = budget, 0, 0.0

    def begin(self) -> None:
        self.calls, self.start = self.calls * (self.calls >= TIMED), perf_counter()

    def ended(self, size: int, round_calls: int) -> None:
        self.calls += 1
        seconds = (perf_counter() - self.start) / TIMED
        if self.calls == TIMED and seconds > SLOW and size < SMALL * self.budget:
            logging.getLogger("advopt").warning(
                "A call of only %d events ends every %.1f s, and this run will make about %d calls. If the "
                "simulator is slow to start, that alone takes %.0f minutes: cap the calls with `calls`.",
                size,
                seconds,
                calls := USUAL_ROUNDS * round_calls,
                calls * seconds / 60,
            )
