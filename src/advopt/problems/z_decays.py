"""Pythia set up for hadronic Z decays at LEP, with the Monash tune."""

from collections.abc import Callable, Mapping
from typing import Any

from advopt.simulation.pythia.adapter import Pythia
from advopt.simulation.pythia.observables import tune_observables

SETTINGS = {
    "Tune:ee": 7,
    "Beams:idA": 11,
    "Beams:idB": -11,
    "Beams:eCM": 91.2,
    "PDF:lepton": False,
    "WeakSingleBoson:ffbar2gmZ": True,
    "23:onMode": False,
    "23:onIfAny": "1 2 3 4 5",
    "25:m0": 0,  # skips computing the Higgs widths, most of the start-up time; Z events are unchanged
}


class ZDecays(Pythia):
    """e+e- to Z to quarks at 91.2 GeV.

    Args:
        features: As for `Pythia`.
        settings: Added to the process's own.
        cut: As for `Pythia`.
    """

    def __init__(
        self,
        features: Callable[..., Any] = tune_observables,
        settings: Mapping[str, Any] | None = None,
        cut: bool = False,
    ) -> None:
        super().__init__(features, {**SETTINGS, **(settings or {})}, cut=cut)
