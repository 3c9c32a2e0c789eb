"""`advopt calibrate`. Its options are the arguments of `advopt.calibrate`, and `limit`."""

from argparse import SUPPRESS
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jsonargparse import Namespace
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser

from advopt.calibration import calibrate, check_settings, refitting
from advopt.cli.channels import ChannelReader
from advopt.cli.limits import limits_of
from advopt.cli.observed import Measured
from advopt.cli.parsing import as_typed, config_saver, new_parser, parse
from advopt.divergence.neural.options import TrainerOptions
from advopt.errors import InputError
from advopt.result import Result
from advopt.simulation.calling import Simulator
from advopt.space import Space


def calibration_parser(command: str) -> LightningArgumentParser:
    """`toys`, `ask` and `tell` read the same config."""
    parser = new_parser(command)
    parser.add_argument(
        "--simulator",
        type=Simulator,
        help="A function of (params, n, rng) by its import path, or a class_path with init_args.",
    )
    parser.add_argument(
        "--channels",
        type=as_typed,
        help="Instead of a simulator and observed data: a list of data sets. Each has a name, processes and "
        "observed, and may have where and weights. A process has a source, and may have params, rate, "
        "weight, transform, cost and name.",
    )
    skipped: set[str | int] = {"simulator", "observed", "channels", "weights", "observers", "trainer"}
    parser.add_function_arguments(calibrate, skip=skipped)
    parser.add_argument(
        "--limit",
        type=as_typed,
        help="A parameter whose CLs upper limit, expected band and significance to print. For other "
        "settings, {name: mu, level: 0.9, null: 0, calculator: toys}; for several parameters, a list.",
    )
    parser.add_argument("--observed", type=Measured)
    names = parser.add_class_arguments(Trainer, "trainer", instantiate=False)
    for action in parser._actions:
        if action.dest in names:
            action.default = SUPPRESS  # a run has other defaults, and its config keeps only what was given
    parser.set_defaults(progress=command == "calibrate")
    return parser


def prepared(options: dict[str, Any], resolved: str) -> dict[str, Any]:
    """The arguments of `calibrate`, with the data loaded and an observer to save the config."""
    directory = Path(options["directory"]) if options["directory"] else None
    space = Space(options["space"] or {}, options["constraint"])
    limits_of(options["limit"], space)
    settings = {name: value for name, value in options.items() if name != "limit"}
    settings["trainer"] = vars(options.get("trainer") or Namespace())
    TrainerOptions(settings["trainer"], logged=bool(directory))  # before pseudo-data are simulated
    settings["observers"] = [config_saver(directory, resolved)]
    if options["channels"] is not None:
        if options["simulator"] is not None or options["observed"] != Measured():
            raise InputError("with `channels`, leave out `simulator` and `observed`: a channel has its own")
        return settings | {"observed": None, "channels": ChannelReader(space).read(options["channels"])}
    if options["simulator"] is None and options["reuse"]:
        options = options | {"simulator": refitting(options["reuse"], options["budget"]), "budget": 0}
    if options["simulator"] is None:
        raise InputError("give `simulator` and `observed`, or else `channels`; there is no `simulator`")
    check_settings(space, *(options[name] for name in ("budget", "seed", "method", "reuse")))
    observed = options["observed"].data(
        options["simulator"], space, options["seed"], options["workers"], directory, options["check"]
    )
    return settings | {"observed": observed}


def show(result: Result, options: dict[str, Any]) -> None:
    """Print a result, and then the limits that the options ask for, which may take a while."""
    print(result, flush=True)
    for limit in limits_of(options["limit"], Space(options["space"])):
        print(f"\n{limit.answer(result, options['seed'])}", flush=True)


def main(arguments: Sequence[str]) -> None:
    options, resolved = parse(calibration_parser("calibrate"), arguments)
    show(calibrate(**prepared(options, resolved)), options)
