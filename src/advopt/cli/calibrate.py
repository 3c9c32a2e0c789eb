"""`advopt calibrate`. Its options are the arguments of `advopt.calibrate`."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from lightning.pytorch.cli import LightningArgumentParser

from advopt.calibration import calibrate, check_settings
from advopt.cli.parsing import Observed, config_saver, new_parser, parse
from advopt.data.histograms import Histograms
from advopt.data.readers.binned.files import HEPDATA, YODA, HistogramFile
from advopt.data.samples import Samples
from advopt.errors import InputError
from advopt.simulation.calling import Simulator
from advopt.space import Space


@dataclass
class Measured(Observed, HistogramFile):  # type: ignore[misc]  # both can `read`, and `data` chooses
    """The observed events; or, with `tables`, measured histograms."""

    def data(self, *recipe: Any) -> Samples | Histograms:
        """`recipe` is what `load` needs to make pseudo-data."""
        binned = {field.name: getattr(self, field.name) for field in fields(HistogramFile)}
        if self.tables:
            given = [f.name for f in fields(Observed) if getattr(self, f.name) is not None]
            if misplaced := [name for name in given if name not in binned]:
                raise InputError(f"with `tables`, `observed` takes only {list(binned)}, and not {misplaced}")
            return HistogramFile(**binned).read()
        if self.theory or self.covariance or self.path.lower().endswith((*YODA, *HEPDATA[:2])):
            raise InputError("to fit histograms, list them in `observed` as `tables`")
        return self.load(*recipe)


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
    parser.add_argument("--observed", type=Measured)
    parser.set_defaults(progress=command == "calibrate")
    return parser


def prepared(options: dict[str, Any], resolved: str) -> dict[str, Any]:
    """The arguments of `calibrate`, with the observed data loaded and an observer to save the config."""
    directory = Path(options["directory"]) if options["directory"] else None
    space = Space(options["space"], options["constraint"])
    check_settings(space, *(options[name] for name in ("budget", "seed", "method", "reuse")))
    observed = options["observed"].data(
        options["simulator"], space, options["seed"], options["workers"], directory, options["check"]
    )
    return options | {"observed": observed, "observers": [config_saver(directory, resolved)]}


def main(arguments: Sequence[str]) -> None:
    print(calibrate(**prepared(*parse(calibration_parser("calibrate"), arguments))))
