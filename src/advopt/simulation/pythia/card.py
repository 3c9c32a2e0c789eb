"""Fitted values as a Pythia card. Writing one does not need Pythia."""

import re
from collections.abc import Mapping
from typing import Any

from advopt.errors import InputError
from advopt.result import Result, format_value
from advopt.simulation.calling import WithCut, bare
from advopt.simulation.pythia.adapter import Pythia
from advopt.simulation.pythia.commands import is_tune, setting
from advopt.simulation.rivet.adapter import Rivet
from advopt.simulation.staged import Staged
from advopt.simulation.variations import eigen_variations

SHORTENED = "Shortened from"
_NAME = re.compile(r"[A-Za-z0-9]+(:\w+)+", re.ASCII)  # an argument of `features` never has a colon


def is_setting(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def pythia_card(result: Result, simulator: Pythia | WithCut | Staged | Rivet | None = None) -> str:
    """The text of a .cmnd file that sets the fitted values.

    Args:
        simulator: If given, its fixed settings come first, so that the card stands alone.
    """
    notes = [f"{name} = {format_value(value, result.errors[name])}" for name, value in result.params.items()]
    return _card(result, result.params, notes, simulator)


def variation_cards(
    result: Result, simulator: Pythia | WithCut | Staged | Rivet | None = None, sigmas: float = 1.0
) -> dict[str, str]:
    """A card for each of `eigen_variations`, by the variation's name."""
    cards = {}
    for variation in eigen_variations(result, sigmas):
        notes = [
            f"Variation {variation.name}: {variation.sigmas:+.2f} standard deviations along a principal axis"
        ]
        if variation.clipped:
            notes.append(f"{SHORTENED} {sigmas:g}, to stay inside the range of {variation.clipped}")
        if not result.ranges:
            notes.append("This result does not record its ranges: check that Pythia allows these values")
        notes += [f"{name} = {value}" for name, value in variation.params.items() if not is_setting(name)]
        cards[variation.name] = _card(result, variation.params, notes, simulator)
    return cards


def _card(
    result: Result,
    params: Mapping[str, Any],
    remarks: list[str],
    simulator: Pythia | WithCut | Staged | Rivet | None,
) -> str:
    fitted = [setting(name, value) for name, value in params.items() if is_setting(name)]
    if not fitted:
        raise InputError(f"none of {list(result.params)} is a Pythia setting, such as StringZ:aLund")
    verdict = "valid" if result.valid else "NOT VALID"
    notes = [f"Fitted by advopt with {result.events:,} events: {verdict}, fit test p = {result.p_value:.2g}"]
    notes += [*result.flags, *remarks]
    if simulator is None:
        notes.append("Read this card after the settings that the fit was made with.")
    pythia: Any = bare(own.generate if isinstance(own := bare(simulator), Staged) else own)
    pythia = pythia.generator if isinstance(pythia, Rivet) else pythia
    if pythia and not isinstance(pythia, Pythia):
        raise InputError("only `Pythia` has settings to put on the card; leave the simulator out")
    settings = sorted([*(pythia.settings if pythia else ()), *fitted], key=lambda s: not is_tune(s[0]))
    lines = [f"! {note.replace('±', '+-')}" for note in notes] + [
        f"{name} = {value}" for name, value in settings
    ]
    return "".join(" ".join(line.split()) + "\n" for line in lines)  # no text can start a line of its own
