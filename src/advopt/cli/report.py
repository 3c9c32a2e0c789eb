"""`advopt report`: a run's page, and its Pythia card. It reads no config, so it imports no user's code."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from advopt.cli import COMMANDS
from advopt.errors import InputError
from advopt.report import write_report
from advopt.report.record import Record
from advopt.simulation.pythia.card import pythia_card


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="advopt report", description=COMMANDS["report"])
    parser.add_argument("directory", type=Path, help="A run's directory. The run need not have finished.")
    parser.add_argument("--card", type=Path, help="Also write the fitted values to this Pythia card.")
    options = parser.parse_args(arguments)
    print(write_report(options.directory))
    if options.card:
        if (result := Record.read(options.directory).result) is None:
            raise InputError("the run has not finished, so there are no fitted values for a card")
        try:
            options.card.write_text(pythia_card(result), encoding="utf-8")
        except OSError as error:
            raise InputError(f"cannot write {options.card}: {error.strerror}") from None
        print(options.card)
