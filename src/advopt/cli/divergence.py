"""`advopt divergence`: `advopt.adaptive_divergence` on two files."""

from collections.abc import Sequence

# The parser takes the short name of any family that has been imported.
import advopt.divergence.boosted
import advopt.divergence.grid
import advopt.divergence.neural.nested  # noqa: F401
from advopt.cli.observed import read_samples
from advopt.cli.parsing import new_parser, parse
from advopt.data.readers.events import EventFile
from advopt.divergence.adaptive import adaptive_divergence


def main(arguments: Sequence[str]) -> None:
    parser = new_parser("divergence")
    parser.add_argument("first", type=str, help="A file of events: CSV, TSV, .npy or .npz.")
    parser.add_argument("second", type=str, help="The file to compare it with.")
    parser.add_function_arguments(adaptive_divergence, skip={"p", "q"})
    shared = parser.add_class_arguments(EventFile, skip={"path"}, instantiate=False, as_group=False)
    for side in "ab":
        parser.add_class_arguments(EventFile, side, skip={"path"}, instantiate=False, as_group=False)
    options, _ = parse(parser, arguments)

    def file(path: str, side: str) -> EventFile:
        """Options such as --a.weights are for one file, and take the place of those for both."""
        own = {name: value for name, value in vars(options[side]).items() if value is not None}
        return EventFile(path, **{name: options[name] for name in shared} | own)

    p, q = read_samples(file(options["first"], "a")), read_samples(file(options["second"], "b"))
    print(adaptive_divergence(p, q, family=options["family"], seed=options["seed"]))
