"""A look around the point where a descent ended, by redrawing parameters over their whole ranges.

Some parameters may have no effect there, such as the constants in a branch that a program never takes.
No gradient leads them anywhere. The first batch changes one parameter at a time to find them. The second
redraws them together, which can bring them into play.
"""

import numpy as np

from advopt.space import Space

LARGEST_SPACE = 100  # a probe's size grows with the square of the dimension
SINGLE_TRIES = 3  # for each parameter
JOINT_TRIES = 20  # for each parameter
IDLE_CHANCE = 0.8  # that a joint try redraws a parameter without effect
ACTIVE_COUNT = 1.5  # other parameters that it redraws, on average


class Probe:
    def __init__(self, space: Space, point: np.ndarray, loss: float, rng: np.random.Generator) -> None:
        self.space, self.point, self.loss, self.rng = space, point, loss, rng
        self.idle: np.ndarray | None = None
        self.done = False

    def ask(self) -> np.ndarray:
        size = len(self.point)
        if self.idle is None:
            redrawn = np.tile(np.eye(size, dtype=bool), (SINGLE_TRIES, 1))
        else:
            chances = np.where(self.idle, IDLE_CHANCE, ACTIVE_COUNT / size)
            redrawn = self.rng.random((JOINT_TRIES * size, size)) < chances
            redrawn[0, self.idle] = True
            redrawn = redrawn[redrawn.any(1)]
        self.points = self.space.snap(np.where(redrawn, self.rng.random(redrawn.shape), self.point))
        return self.points

    def tell(self, losses: np.ndarray) -> None:
        if self.idle is None:
            unmoved = (losses == self.loss) & (self.points != self.point).any(1)
            self.idle = unmoved.reshape(SINGLE_TRIES, -1).any(0)
            self.done = not self.idle.any()
        else:
            self.done = True
