"""`advopt calibrate`. Its options are the arguments of `advopt.calibrate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning.pytorch.cli import LightningArgumentParser

from advopt.calibration import calibrate, check_settings
from advopt.cli.parsing import Observed, new_parser, parse
from advopt.result import Step
from advopt.simulation.calling import Simulator


def calibration_parser(command: str) -> LightningArgumentParser:
    """`ask` and `tell` read the same config, but can do without a simulator."""
    parser = new_parser(command)
    parser.add_argument(
        "--simulator",
        type=Simulator,
        required=command == "calibrate",
        help="A function of (params, n, rng) by its import path, or a class_path with init_args.",
    )
    parser.add_function_arguments(calibrate, skip={"simulator", "observed", "weights", "observers"})
    parser.add_argument("--observed", type=Observed)
    parser.set_defaults(progress=command == "calibrate")
    return parser


def prepared(options: dict[str, Any], resolved: str) -> dict[str, Any]:
    """The arguments of `calibrate`, with the observed events loaded and an observer to save the config."""
    directory = Path(options["directory"]) if options["directory"] else None
    space, *_ = check_settings(*(options[name] for name in ("space", "budget", "seed", "method", "reuse")))
    observed = options["observed"].load(
        options["simulator"], space, options["seed"], options["workers"], directory
    )

    def save_config(step: Step) -> None:
        """Only once the run is under way, so that a refused run never replaces another's config."""
        if directory:
            (directory / "config.yaml").write_text(resolved, encoding="utf-8")

    return options | {"observed": observed, "observers": [save_config]}


def main(arguments: Sequence[str]) -> None:
    print(calibrate(**prepared(*parse(calibration_parser("calibrate"), arguments))))
