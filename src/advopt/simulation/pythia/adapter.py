"""The Pythia simulator."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence, Sized
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from advopt.data.samples import Samples
from advopt.errors import InputError, SimulatorError, import_extra
from advopt.simulation.calling import integer_seed
from advopt.simulation.pythia import commands, hepmc
from advopt.simulation.pythia import settings as cards
from advopt.simulation.pythia.history import graphs
from advopt.simulation.pythia.particles import Particles
from advopt.space import Choice, Params, Real, Space

BATCH = 500  # events in memory at a time; larger batches lose more to page faults than they save in overhead
HEPMC_BATCH = 200  # their text takes more memory than they do
ATTEMPTS = 2.0  # tries per event; in its default mode `nextBatch` drops failed events silently
PER_MILLIBARN = {"mb": 1.0, "nb": 1e6, "pb": 1e9, "fb": 1e12}
# Pythia's estimate of a cross section is noisy, and from few events biased. So each call makes this many hard
# processes for each of its events, and at least so many, without the showers that take the time.
HARD_PER_EVENT, FEWEST_HARD = 10, 2000
NO_FEATURES = "Pythia needs `features`, unless it is the generator of `advopt.Rivet`"


class Pythia:
    """Pythia 8 as a simulator. Parameters go by their Pythia names, such as `TimeShower:alphaSvalue`.

    Args:
        features: A function from `Particles` to one row of features per event. A fitted parameter that it
            names as an argument goes to it instead of to Pythia. As the generator of `Rivet`, it needs none.
        settings: Fixed settings, by name or as the lines of a card. They override the card.
        card: A .cmnd file.
        cut: Whether `features` leaves out the events that fail a selection. `WithCut` says the same.
        cross_section: A unit. The mean weight per generated event is then the cross section in that unit, so
            a process's `rate` is the integrated luminosity.
    """

    def __init__(
        self,
        features: Callable[..., Any] | None = None,
        settings: Mapping[str, Any] | Sequence[str] = (),
        card: str | Path | None = None,
        cut: bool = False,
        cross_section: Literal["fb", "pb", "nb", "mb"] | None = None,
    ) -> None:
        import_extra("awkward", "pythia")
        if cross_section not in (None, *PER_MILLIBARN):
            raise InputError(
                f"`cross_section` is a unit, one of {list(PER_MILLIBARN)}; got {cross_section!r}"
            )
        self.features, self.cut, self.cross_section = features, cut, cross_section
        if isinstance(settings, Mapping):
            given = [commands.setting(name, value) for name, value in settings.items()]
        else:
            given = commands.parse([settings] if isinstance(settings, str) else settings)
        self.settings = commands.read_card(card, cards.share()) if card else []
        self.settings += commands.expanded(given, cards.share())
        self._arguments = list(inspect.signature(features).parameters)[1:] if features else []
        cards.configured(self.settings)

    def identity(self) -> Any:
        return self.features, self.settings, *filter(None, [self.cross_section])

    def reads(self, name: str) -> bool:
        """Whether a parameter is meant for it, and not for a detector that follows."""
        return ":" in name or name in self._arguments

    def check_space(self, space: Space) -> None:
        """Refuse names and values that Pythia would refuse, or would replace with its own."""
        if self.features is None:
            raise InputError(NO_FEATURES)
        self.check_parameters(space)

    def check_parameters(self, space: Space) -> None:
        for name, parameter in space.parameters.items():
            if name in self._arguments:
                continue
            if isinstance(parameter, Real) and cards.kind(name) in ("integer", "switch"):
                raise InputError(f"{name} is not a real number in Pythia; make it an Integer or a Choice")
            for value in (
                parameter.values if isinstance(parameter, Choice) else (parameter.low, parameter.high)
            ):
                cards.configured([*self.settings, commands.setting(name, value)])
        # A discrete value that Pythia insists on may be the middle one, but cannot be at both ends.
        ends = np.unique([np.where(space.levels > 0, end, 0.5) for end in (0.0, 1.0)], axis=0)
        for params in space.rows(space.repair(space.snap(ends))):
            pythia = self._start(params, seed=1)
        varied = {name.lower() for name in params}
        for name, value in {name.lower(): (name, value) for name, value in self.settings}.values():
            if name[0].isdigit() and name.lower() not in varied and (why := _replaced(pythia, name, value)):
                warnings.warn(f"the setting {name} is not used: {why}", stacklevel=2)

    def __call__(self, params: Params, n: int, rng: np.random.Generator) -> Samples:
        pythia = self._start(params, seed=integer_seed(rng))
        arguments = {name: value for name, value in params.items() if name in self._arguments}
        parts = []
        for done in range(0, n, BATCH):
            batch = pythia.nextBatch(min(BATCH, n - done), ATTEMPTS)
            particles = Particles.from_batch(batch, pythia.particleData)
            parts += self._measured(particles, batch.info.weights[:, 0].to_numpy(), arguments)
        samples = Samples.concatenate(parts) if parts else Samples(np.zeros(0))
        if self.cross_section is None or not samples:
            return samples
        info = pythia.infoPython()
        unit = PER_MILLIBARN[self.cross_section] * info.nAccepted() / info.nSelected()  # showers may veto
        scale = unit * self._millibarns(params, max(HARD_PER_EVENT * n, FEWEST_HARD), integer_seed(rng))
        return Samples(samples.values, scale * samples.event_weights, samples.columns)

    def write_hepmc(self, params: Params, n: int, rng: np.random.Generator, stream: IO[bytes]) -> None:
        """Write n whole events as HepMC3 text, with their weights and the cross section so far."""
        pythia = self._start(params, seed=integer_seed(rng))
        stream.write(hepmc.START)
        for done in range(0, n, HEPMC_BATCH):
            batch = pythia.nextBatch(min(HEPMC_BATCH, n - done), ATTEMPTS)
            info, unit = pythia.infoPython(), PER_MILLIBARN["pb"]
            cross_section = unit * info.sigmaGen(), unit * info.sigmaErr()
            stream.write(hepmc.listing(graphs(batch, pythia.particleData), done + 1, cross_section))
        stream.write(hepmc.END)

    def _millibarns(self, params: Params, events: int, seed: int) -> float:
        """The cross section of the hard process, over the mean weight of its events."""
        pythia = self._start(params, seed, ("PartonLevel:all", "off"))
        for _ in range(events):
            pythia.next()
        info = pythia.infoPython()
        return info.sigmaGen() * info.nAccepted() / info.weightSum()

    def _measured(self, particles: Particles, weights: np.ndarray, arguments: Params) -> list[Samples]:
        """The events that `features` keeps, with Pythia's weights."""
        if self.features is None:
            raise InputError(NO_FEATURES)
        rows = self.features(particles, **arguments)
        columns = list(rows.values()) if isinstance(rows, Mapping) else [rows]
        if columns and all(isinstance(column, Sized) and not len(column) for column in columns):
            return []
        part = Samples.of(rows)
        if len(part) > particles.count:
            raise SimulatorError(f"`features` returned {len(part)} rows for {particles.count} events")
        if len(part) < particles.count and np.ptp(weights):  # only event by event is it plain which were kept
            events = zip(particles.split(), weights[:, None], strict=True)
            return [kept for event, weight in events for kept in self._measured(event, weight, arguments)]
        weights = weights[: len(part)] * part.event_weights
        return [Samples(part.values, None if (weights == 1).all() else weights, part.columns)]

    def _start(self, params: Params, seed: int, *more: commands.Setting) -> Any:
        fitted = [commands.setting(*entry) for entry in params.items() if entry[0] not in self._arguments]
        pythia = cards.configured(
            [*self.settings, *fitted, *more, ("Random:setSeed", "on"), ("Random:seed", str(seed))]
        )
        if not pythia.init():
            raise InputError(
                f"Pythia cannot start at {params}: check the beams, and that a process is switched on. "
                "With `Print:quiet = off` it prints its reason"
            )
        for name, value in fitted:
            if why := _replaced(pythia, name, value):
                raise InputError(f"{name} cannot be a parameter: {why}")
        return pythia


def _replaced(pythia: Any, name: str, value: str) -> str | None:
    if (held := cards.replacement(pythia, name, value)) is None:
        return None
    code, _, attribute = name.lower().partition(":")
    remedy = f". To set the width, switch on {code}:doForceWidth" if attribute == "mwidth" else ""
    remedy += ", and set WeakZ0:gmZmode = 2" if remedy and code == "23" else ""
    return f"Pythia replaces {value} with {held:g} at its start{remedy}"
