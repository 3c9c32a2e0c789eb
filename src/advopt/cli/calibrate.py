"""`advopt calibrate`. Its options are the arguments of `advopt.calibrate`."""

from collections.abc import Sequence
from pathlib import Path

from advopt.calibration import calibrate, check_settings
from advopt.cli.parsing import Observed, new_parser, parse
from advopt.result import Step


def main(arguments: Sequence[str]) -> None:
    parser = new_parser("calibrate")
    parser.add_function_arguments(calibrate, skip={"observed", "weights", "observers"})
    parser.add_argument("--observed", type=Observed)
    parser.set_defaults(progress=True)
    options, resolved = parse(parser, arguments)
    directory = Path(options["directory"]) if options["directory"] else None
    space, *_ = check_settings(options["space"], options["budget"], options["seed"], options["method"])
    observed = options.pop("observed").load(
        options["simulator"], space, options["seed"], options["workers"], directory
    )

    def save_config(step: Step) -> None:
        """Only once the run is under way, so that a refused run never replaces another's config."""
        if directory:
            (directory / "config.yaml").write_text(resolved, encoding="utf-8")

    print(calibrate(observed=observed, observers=[save_config], **options))
