"""The `advopt` command. Each subcommand is a module with a `main(arguments)`, imported only when it runs."""

import argparse
import gc
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType

from advopt.errors import AdvoptError

COMMANDS = {
    "init": "write a starter config and simulator",
    "calibrate": "fit a simulator's parameters to data",
    "report": "write report.html for a run, finished or not",
    "toys": "check a finished run's bias and coverage on toy data, without simulating",
    "ask": "write a calibration's next jobs as a table, to run them elsewhere",
    "tell": "store the output files of those jobs",
    "minimize": "minimize a black-box loss, or fill the holes of a program sketch",
    "divergence": "measure how far apart two files of events are",
    "scan": "plot divergences along one parameter",
    "fit": "train, validate or apply one discriminator, with the Lightning CLI",
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="advopt",
        description="Fit the parameters of an expensive stochastic simulator to data.",
        epilog="commands:\n" + "\n".join(f"  {name:<12}{text}" for name, text in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="command", help="see below")
    parser.add_argument("options", nargs=argparse.REMAINDER, help="see `advopt COMMAND --help`")
    chosen = parser.parse_args(arguments)
    sys.path.insert(0, str(Path.cwd()))  # a config names the user's simulator as `python` would import it
    previous = signal.signal(signal.SIGTERM, _interrupt)
    try:
        load = _import_for_good if arguments is None else import_module  # a caller keeps its own collector
        load(f"advopt.cli.{chosen.command}").main(chosen.options)
    except AdvoptError as error:
        print(f"advopt: error: {error}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt as stop:
        hint = " If the run has a directory, its events are saved: repeat the command to continue."
        print(f"advopt: interrupted.{hint if chosen.command == 'calibrate' else ''}", file=sys.stderr)
        sys.exit(128 + (stop.args[0] if stop.args else signal.SIGINT))
    finally:
        signal.signal(signal.SIGTERM, previous)


def _import_for_good(name: str) -> ModuleType:
    """Searching torch's and Lightning's objects for garbage takes nearly half of a short command's time."""
    gc.disable()
    module = import_module(name)
    gc.freeze()
    gc.enable()
    return module


def _interrupt(number: int, frame: object) -> None:
    """A batch system's SIGTERM ends a run as Ctrl-C does."""
    raise KeyboardInterrupt(number)
