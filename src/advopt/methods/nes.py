"""Natural evolution strategies, for `minimize` and for `calibrate`."""

from dataclasses import dataclass

from advopt.search.nes import Strategy


@dataclass(frozen=True)
class NES(Strategy):
    """A natural evolution strategy for reals, integers and choices. The defaults need no tuning."""
