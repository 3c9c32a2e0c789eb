"""The Rivet simulator (Bierlich et al., arXiv:2404.15984)."""

import re
from collections.abc import Sequence
from functools import cache, partial
from typing import IO, Any

import numpy as np

from advopt.data.histograms import Histogram, Histograms
from advopt.data.histograms.tabulated import Tabulated
from advopt.data.readers.binned.files import HistogramFile
from advopt.data.readers.binned.output import read_output
from advopt.errors import InputError
from advopt.simulation.calling import ProgramError, integer_seed
from advopt.simulation.program import Program
from advopt.simulation.pythia.adapter import Pythia
from advopt.simulation.rivet.installation import Installation
from advopt.simulation.rivet.piped import Piped
from advopt.simulation.rivet.process import analysed
from advopt.simulation.rivet.reference import Wanted, chosen
from advopt.space import Params, Space

TRIAL_EVENTS = 2000  # they fill any table that gets an entry from 1 event in 200
_ANALYSIS = re.compile(r"\w+(:\w+=[^:,/\s]+)*", re.ASCII)


class Rivet:
    """A simulator that streams a generator's events through Rivet, and returns its histograms.

    Args:
        generator: `Pythia`, or a `Program` that writes HepMC to `{output}`.
        analyses: Their names, with any options, as in `MC_JETS:R=0.4`.
        program: The `rivet` to run. By default the one on PATH, or else the one that `make rivet` installed.
    """

    returns_tables = True

    def __init__(
        self, generator: Pythia | Program, analyses: Sequence[str], program: str | None = None
    ) -> None:
        if not isinstance(generator, Pythia | Program):
            raise InputError(
                f"Rivet's generator is a Pythia, or a Program that writes HepMC; got {generator!r}"
            )
        if isinstance(generator, Pythia) and generator.cut:
            raise InputError("Rivet sees all of Pythia's events and makes its own cuts; leave `cut` out")
        self.generator, self.analyses = generator, _checked(analyses)
        self._names = [analysis.partition(":")[0] for analysis in self.analyses]
        installation = Installation.find(program)
        self.version = installation.version()
        self.installation = installation.loading(self._names)

    def identity(self) -> Any:
        return self.generator, self.analyses, self.version

    def reads(self, name: str) -> bool:
        return self.generator.reads(name)

    def check_space(self, space: Space) -> None:
        """With Pythia, one event also shows whether the analyses take its beams."""
        if isinstance(self.generator, Program):
            self.generator.check_space(space)
            return
        self.generator.check_parameters(space)
        if unread := [name for name in space.all_names if ":" not in name]:
            raise InputError(f"{unread} would go to Pythia's `features`, which Rivet does not use")
        self._trial(space.rows(space.repair(space.snap(np.full((1, len(space)), 0.5))))[0], 1)

    def __call__(self, params: Params, n: int, rng: np.random.Generator) -> Histograms | dict[str, Tabulated]:
        """If `Histograms` cannot hold all of Rivet's tables, they come as a dict, which a fit takes too."""
        tables = self._tables(params, n, rng)
        try:
            return Histograms(
                [
                    Histogram(path, t.edges, t.values, t.errors, density=t.density)
                    for path, t in tables.items()
                ]
            )
        except InputError:  # too many bins, or odd ones, in tables that the fit may not even use
            return tables

    def reference(self, tables: Sequence[Wanted] = ("*",), **options: Any) -> Histograms:
        """The analyses' measurements, as the observed data of a fit.

        Args:
            tables: Each is an analysis, or the end of a path, or a pattern such as `ALEPH_*/d0[1-3]-*`. Or it
                is a dict of a `Table`'s fields, with that as its `key`. With Pythia, a pattern takes only the
                tables that a short run at the generator's own settings fills.
            options: As for `HistogramFile`, such as `theory`.
        """
        files = [file for name in self._names if (file := self.installation.reference(name))]
        if not files:
            raise InputError(
                f"Rivet has no reference data for {self._names}; for your own, set RIVET_REF_PATH"
            )
        found: list[Any] = chosen(files, [tables] if isinstance(tables, str) else tables, cache(self._filled))
        return HistogramFile(tables=found, **options).read()

    def _filled(self) -> set[str] | None:
        if not isinstance(self.generator, Pythia):
            return None
        tables = self._trial({}, TRIAL_EVENTS)
        return {
            re.sub(":[^/]*", "", path, count=1) for path, t in tables.items() if np.nan_to_num(t.values).any()
        }

    def _trial(self, params: Params, n: int) -> dict[str, Tabulated]:
        try:
            return self._tables(params, n, np.random.default_rng(0))
        except ProgramError as error:
            raise InputError(str(error)) from None

    def _tables(self, params: Params, n: int, rng: np.random.Generator) -> dict[str, Tabulated]:
        seed = integer_seed(
            rng.spawn(1)[0]
        )  # so that the generator makes the events that it would make alone
        with analysed(self.installation, self.analyses, partial(self._write, params, n, rng), seed) as path:
            tables, events = read_output(path)
        # Rivet takes a stream that breaks off for one that has ended.
        if events != n and not (self.generator.cut and events and events < n):
            raise ProgramError(
                f"Rivet counted {events} events and not {n}. Each needs its own number, and a program that "
                "writes only some of them must say so with `cut`"
            )
        return {path: table for path, table in tables.items() if len(table.values) and path.count("/") > 1}

    def _write(self, params: Params, n: int, rng: np.random.Generator, stream: IO[bytes]) -> None:
        if isinstance(self.generator, Pythia):
            self.generator.write_hepmc(params, n, rng, stream)
        else:
            Piped(self.generator, stream)(params, n, rng)


def _checked(analyses: Any) -> list[str]:
    analyses = [analyses] if isinstance(analyses, str) else analyses
    if not isinstance(analyses, list | tuple) or not analyses:
        raise InputError(f"`analyses` must list at least one of Rivet's analyses; got {analyses!r:.80}")
    for analysis in analyses:
        if not isinstance(analysis, str) or not _ANALYSIS.fullmatch(analysis):
            raise InputError(f"{analysis!r:.80} is not an analysis, as in MC_JETS or MC_JETS:R=0.4")
        if analyses.count(analysis) > 1:
            raise InputError(f"the analysis {analysis} is listed twice")
    return list(analyses)
