"""`advopt toys`: repeats a finished calibration to get its model back, and fits toy data with that."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from advopt.calibration import calibrate
from advopt.cli.calibrate import calibration_parser, prepared
from advopt.cli.parsing import parse
from advopt.errors import AdvoptError, InputError
from advopt.result import Result
from advopt.simulation.program import Files
from advopt.simulation.runs import RESULT, stored_result
from advopt.simulation.store import EVENTS, Store
from advopt.simulation.workers import Calls, Outcomes, Workers
from advopt.space import Space

REMEDY = "toys simulate nothing, so finish the run first, with `advopt calibrate` and the same config"


class _Nobody(Workers):
    def run(self, function: Callable[..., Any], calls: Calls, timeout: float | None = None) -> Outcomes:
        raise InputError(f"the run has not spent this budget; {REMEDY}")


def main(arguments: Sequence[str]) -> None:
    parser = calibration_parser("toys")
    parser.add_argument("--n", type=int, default=300, help="The number of toys.")
    parser.add_argument(
        "--truth",
        type=dict[str, Any] | None,
        help="True values, as in --truth.mu 1. The other parameters are drawn from their priors, or lie at "
        "the best fit.",
    )
    options, resolved = parse(parser, arguments)
    n, truth = options.pop("n"), options.pop("truth")
    if n < 2:
        raise InputError(f"the number of toys must be at least 2, got {n}")
    Space(options["space"] or {}).centre(truth or {})
    if options["channels"] is None:
        options["simulator"] = options["simulator"] or Files()
    options.update(cluster=_Nobody(), check=False)
    directory = Path(options["directory"]) if options["directory"] else None
    if directory and (stored := _finished(directory)):
        result = _repeated(directory, options, resolved)
    elif options["budget"] or options["observed"].truth:
        cause = f"{directory} holds no finished run" if directory else "the config has no `directory`"
        raise InputError(f"{cause}; {REMEDY}")
    else:
        result = stored = calibrate(**prepared(options | {"directory": None}, resolved))
    print(result.toys(n, options["seed"], truth))
    if not (result.valid and stored.valid):
        print("The fit is NOT VALID. Toys are drawn from its own model, so they cannot show why.")


def _finished(directory: Path) -> Result | None:
    if not (directory / EVENTS).is_file():
        return None
    with closing(Store(directory / EVENTS, read_only=True)) as store:
        return stored_result(directory, store)


def _repeated(directory: Path, options: dict[str, Any], resolved: str) -> Result:
    """It works on a copy, since a repeat replaces the run's result and report."""
    with TemporaryDirectory(prefix="advopt-") as copy:
        try:
            for path in (*directory.glob("*.sqlite*"), directory / RESULT):
                shutil.copyfile(path, Path(copy) / path.name)
        except OSError as error:
            raise InputError(f"cannot copy the run to {copy}: {error.strerror}; set TMPDIR") from None
        try:
            return calibrate(**prepared(options | {"directory": copy}, resolved))
        except AdvoptError as error:
            raise InputError(str(error).replace(copy, str(directory))) from None
