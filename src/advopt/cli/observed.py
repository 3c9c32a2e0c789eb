"""Data named in a config: files of events or histograms, and pseudo-data."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from advopt.data.histograms import Histograms
from advopt.data.readers.binned.files import HEPDATA, YODA, HistogramFile
from advopt.data.readers.events import EventFile
from advopt.data.samples import Samples
from advopt.errors import InputError
from advopt.report.progress import Progress
from advopt.simulation.calling import Simulator
from advopt.simulation.professor.weights import professor_weights
from advopt.simulation.pseudodata import pseudo_data
from advopt.simulation.rivet.adapter import Rivet

PSEUDO_EVENTS = 65_536  # as in the paper's experiments


def read_samples(file: EventFile, allow_empty: bool = False) -> Samples:
    events, weights = file.read()
    try:
        return Samples.of(events, weights, allow_empty)
    except InputError as error:
        raise InputError(f"{file.path} cannot be used: {error}") from None


@dataclass
class Observed(EventFile):
    """The observed events: a file, or pseudo-data from the simulator for a closure test.

    Args:
        truth: Instead of a file, the parameters at which to simulate pseudo-data.
        events: How many pseudo-data events, by default 65,536. The budget does not pay for them.
    """

    path: str = ""
    truth: dict[str, Any] | None = None
    events: int | float | None = None

    def load(
        self,
        simulator: Simulator,
        space: Any,
        seed: int,
        workers: int,
        directory: Path | None,
        check: bool = True,
        **binned: Any,
    ) -> Samples | Histograms:
        if self.truth is None and self.events is None and self.path:
            return read_samples(self)
        if self.truth is None or any(getattr(self, field.name) for field in fields(EventFile)):
            raise InputError("`observed` needs either a `path` and file options, or a `truth` and `events`")
        events = PSEUDO_EVENTS if self.events is None else self.events
        if events % 1 != 0:
            raise InputError(f"pseudo-data need a whole number of events, got {events}")
        with Progress(int(events), "pseudo-data events") as bar:
            return pseudo_data(
                simulator,
                space,
                self.truth,
                int(events),
                seed=seed,
                workers=workers,
                path=directory / "pseudo-data.sqlite" if directory else None,
                check=check,
                on_progress=bar.advance_to,
                **binned,
            )


@dataclass
class Measured(Observed, HistogramFile):  # type: ignore[misc]  # both can `read`, and `data` chooses
    """The observed events; or measured histograms, chosen by `tables` or by Professor's `weights` file."""

    def data(self, simulator: Any, *recipe: Any) -> Samples | Histograms:
        """`recipe` is what else `load` needs to make pseudo-data."""
        if self.truth is not None and not (self.path or self.covariance):
            return self.load(simulator, *recipe, tables=self.tables, theory=self.theory)
        return self.histograms(simulator) or self.load(simulator, *recipe)

    def histograms(self, simulator: Any = None) -> Histograms | None:
        """Without a `path`, Rivet finds the tables among its reference data."""
        binned = {field.name: getattr(self, field.name) for field in fields(HistogramFile)}
        if self.tables:
            given = [f.name for f in fields(Observed) if getattr(self, f.name) is not None]
            if misplaced := [name for name in given if name not in binned]:
                raise InputError(f"with `tables`, `observed` takes only {list(binned)}, and not {misplaced}")
            if isinstance(simulator, Rivet) and not self.path:
                return simulator.reference(**binned)
            return HistogramFile(**binned).read()
        if (
            isinstance(self.weights, str)
            and self.path
            and (self.path.lower().endswith(YODA) or Path(self.path).is_dir())
        ):
            return professor_weights(self.weights, self.path, self.theory)
        if self.theory or self.covariance or self.path.lower().endswith((*YODA, *HEPDATA[:2])):
            raise InputError("to fit histograms, list them in `observed` as `tables`, or give `weights`")
        return None
