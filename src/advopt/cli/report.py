"""`advopt report`: a run's page, and its Pythia cards. It reads no config, so it imports no user's code."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from advopt.cli import COMMANDS
from advopt.errors import InputError
from advopt.report.page import write_report
from advopt.report.record import Record
from advopt.simulation.pythia.card import SHORTENED, pythia_card, variation_cards


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="advopt report", description=COMMANDS["report"])
    parser.add_argument("directory", type=Path, help="A run's directory. The run need not have finished.")
    parser.add_argument("--card", type=Path, help="Also write the fitted values to this Pythia card.")
    parser.add_argument(
        "--variations",
        type=Path,
        metavar="FOLDER",
        help="Also write a card per eigen-variation to this folder.",
    )
    parser.add_argument("--sigmas", type=float, default=1.0, help="Their size in standard deviations.")
    options = parser.parse_args(arguments)
    print(write_report(options.directory))
    if not options.card and not options.variations:
        return
    if (result := Record.read(options.directory).result) is None:
        raise InputError("the run has not finished, so there are no fitted values for a card")
    cards = {options.card: pythia_card(result)} if options.card else {}
    if options.variations:
        variations = variation_cards(result, sigmas=options.sigmas)
        cards |= {options.variations / f"{name}.cmnd": text for name, text in variations.items()}
    try:
        if options.variations:
            options.variations.mkdir(parents=True, exist_ok=True)
        for path, text in cards.items():
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from None
    for path, text in cards.items():
        print(f"{path} (shortened to stay inside the ranges)" if f"\n! {SHORTENED}" in text else path)
