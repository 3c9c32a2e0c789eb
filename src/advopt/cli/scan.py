"""`advopt scan`. Its options are the arguments of `advopt.scan`."""

from collections.abc import Sequence
from pathlib import Path

from advopt.cli.observed import Observed
from advopt.cli.parsing import new_parser, parse
from advopt.cli.spreadsheet import write_table
from advopt.errors import InputError
from advopt.report.plots import scan_figure
from advopt.scanning import scan
from advopt.space import Space


def main(arguments: Sequence[str]) -> None:
    parser = new_parser("scan")
    parser.add_function_arguments(scan, skip={"observed"})
    parser.add_argument("--observed", type=Observed)
    parser.add_argument("--directory", type=str, default="runs/scan", help="For scan.png and scan.csv.")
    parser.set_defaults(progress=True)
    options, _ = parse(parser, arguments)
    data, directory = options.pop("observed"), Path(options.pop("directory"))
    space = Space(options["space"], options["constraint"])
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {directory}: {error.strerror}") from None
    options["at"] = {**(data.truth or {}), **(options["at"] or {})}
    observed = data.load(options["simulator"], space, options["seed"], options["workers"], None)
    result = scan(observed=observed, **options)
    table = result.table()
    write_table(
        directory / "scan.csv", (table.columns, *table.astype(object).fillna("").itertuples(index=False))
    )
    logarithmic = getattr(space.parameters[result.parameter], "log", False)
    scan_figure(result, logarithmic=logarithmic).savefig(directory / "scan.png", dpi=120)
    print(f"{result}\nThe plot is {directory / 'scan.png'}")
