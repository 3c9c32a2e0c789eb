"""`advopt minimize`. Its options are the arguments of `advopt.minimize`, or a sketch in place of the loss."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from advopt.cli.parsing import config_saver, new_parser, parse
from advopt.errors import InputError
from advopt.minimization import minimize
from advopt.simulation.losses import Loss
from advopt.sketch.filling import fill
from advopt.sketch.holes import Sketch

SOURCE = "program.py.txt"  # not importable, as it lacks the imports of the module that it came from


def main(arguments: Sequence[str]) -> None:
    parser = new_parser("minimize")
    parser.add_argument(
        "--loss", type=Loss | None, help="A function of a dict of parameters, by import path."
    )
    parser.add_argument(
        "--space",
        type=Mapping[str, Any] | None,
        help="Each parameter's range; by default, the loss's `space`.",
    )
    parser.add_argument(
        "--sketch", type=Sketch | None, help="Instead of a loss and a space: a program, inputs and outputs."
    )
    parser.add_function_arguments(minimize, skip={"loss", "space", "observers"})
    parser.set_defaults(progress=True)
    options, resolved = parse(parser, arguments)
    loss, space, sketch = (options.pop(name) for name in ("loss", "space", "sketch"))
    directory = Path(options["directory"]) if options["directory"] else None
    save_config = config_saver(directory, resolved)

    if sketch is None:
        if loss is None or (space := space or getattr(loss, "space", None)) is None:
            raise InputError("give a `loss` and a `space`, or a `sketch`")
        print(minimize(loss, space, observers=[save_config], **options))
        return
    if loss is not None or space is not None or options.pop("vectorized"):
        raise InputError(
            "a `sketch` brings its own loss and space; leave out `loss`, `space` and `vectorized`"
        )
    filled = fill(sketch, tolerance=options.pop("target"), observers=[save_config], **options)
    if directory:
        (directory / SOURCE).write_text(f"{filled}\n", encoding="utf-8")
    print(filled)
