"""The Pythia simulator."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from advopt.data.samples import Samples
from advopt.errors import InputError, SimulatorError, import_extra
from advopt.simulation.calling import integer_seed
from advopt.simulation.pythia import settings as cards
from advopt.simulation.pythia.particles import Particles
from advopt.space import Choice, Params, Real, Space

BATCH = 500  # events in memory at a time; larger batches lose more to page faults than they save in overhead
ATTEMPTS = 2.0  # tries per event; in its default mode `nextBatch` drops failed events silently


class Pythia:
    """Pythia 8 as a simulator. Parameters go by their Pythia names, such as `TimeShower:alphaSvalue`.

    Args:
        features: A function from `Particles` to one row of features per event. A fitted parameter that it
            names as an argument goes to it instead of to Pythia.
        settings: Fixed settings, by name or as the lines of a card. They override the card.
        card: A .cmnd file.
    """

    def __init__(
        self,
        features: Callable[..., Any],
        settings: Mapping[str, Any] | Sequence[str] = (),
        card: str | Path | None = None,
    ) -> None:
        import_extra("awkward", "pythia")
        self.features = features
        self.settings = cards.read_card(card) if card else []
        if isinstance(settings, Mapping):
            self.settings += [cards.setting(name, value) for name, value in settings.items()]
        else:
            self.settings += cards.parse([settings] if isinstance(settings, str) else settings)
        self._arguments = list(inspect.signature(features).parameters)[1:]
        cards.configured(self.settings)

    def identity(self) -> Any:
        return self.features, self.settings

    def check_space(self, space: Space) -> None:
        """Refuse names and ranges that Pythia would refuse."""
        for name, parameter in space.parameters.items():
            if name in self._arguments:
                continue
            if isinstance(parameter, Real) and cards.kind(name) in ("integer", "switch"):
                raise InputError(f"{name} is not a real number in Pythia; make it an Integer or a Choice")
            for value in (
                parameter.values if isinstance(parameter, Choice) else (parameter.low, parameter.high)
            ):
                cards.configured([*self.settings, cards.setting(name, value)])
        self._start(space.decode(np.full(len(space), 0.5)), seed=1)

    def __call__(self, params: Params, n: int, rng: np.random.Generator) -> Samples:
        pythia = self._start(params, seed=integer_seed(rng))
        arguments = {name: value for name, value in params.items() if name in self._arguments}
        parts = []
        for done in range(0, n, BATCH):
            batch = pythia.nextBatch(min(BATCH, n - done), ATTEMPTS)
            part = Samples.of(self.features(Particles.from_batch(batch, pythia.particleData), **arguments))
            if len(part) != len(batch):
                raise SimulatorError(f"`features` returned {len(part)} rows for {len(batch)} events")
            weights = batch.info.weights[:, 0].to_numpy() * part.event_weights
            parts.append(Samples(part.values, None if (weights == 1).all() else weights, part.columns))
        return Samples.concatenate(parts)

    def _start(self, params: Params, seed: int) -> Any:
        fitted = [cards.setting(name, value) for name, value in params.items() if name not in self._arguments]
        pythia = cards.configured(
            [*self.settings, *fitted, ("Random:setSeed", "on"), ("Random:seed", str(seed))]
        )
        if not pythia.init():
            raise InputError(
                f"Pythia cannot start at {params}: check the beams, and that a process is switched on. "
                "With `Print:quiet = off` it prints its reason"
            )
        for name, value in fitted:
            if pythia.settings.isParm(name) and not np.isclose(pythia.parm(name), float(value), atol=0):
                raise InputError(f"{name} cannot be fitted: Pythia replaces {value} with {pythia.parm(name)}")
        return pythia
