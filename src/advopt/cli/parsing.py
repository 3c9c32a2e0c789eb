"""What the subcommands share: Lightning's parser, and data named in a config."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import Namespace
from lightning.pytorch.cli import LightningArgumentParser

from advopt.cli import COMMANDS
from advopt.errors import AdvoptError, InputError
from advopt.progress import Progress
from advopt.readers.events import EventFile
from advopt.samples import Samples
from advopt.simulation.pseudodata import pseudo_data
from advopt.simulation.source import Simulator


def new_parser(command: str) -> LightningArgumentParser:
    parser = LightningArgumentParser(prog=f"advopt {command}", description=COMMANDS[command])
    parser.add_argument("-c", "--config", action="config", help="A YAML file with any of these options.")
    return parser


def parse(parser: LightningArgumentParser, arguments: Sequence[str]) -> tuple[dict[str, Any], str]:
    """The options with their classes built, and the resolved config as YAML."""
    config: Namespace = parser.parse_args(list(arguments))
    for file in config.get("config") or ():
        _refuse_repeated_keys(yaml.compose(Path(file).read_bytes(), yaml.SafeLoader), str(file))
    resolved = parser.dump(config)
    try:
        options = dict(vars(parser.instantiate(config)))
    except ValueError as error:  # the parser wraps what a constructor raises
        cause: BaseException | None = error
        while cause and not isinstance(cause, AdvoptError):
            cause = cause.__cause__
        raise cause or InputError(str(error)) from None
    return {name: value for name, value in options.items() if name != "config" and name[0] != "_"}, resolved


def _refuse_repeated_keys(node: Any, file: str) -> None:
    """YAML loaders keep the last of two equal keys, silently."""
    if isinstance(node, yaml.MappingNode):
        seen = set()
        for key, value in node.value:
            if key.value in seen:
                raise InputError(f"{file}, line {key.start_mark.line + 1}: {key.value!r} is given twice")
            seen.add(key.value)
            _refuse_repeated_keys(value, file)


def read_samples(file: EventFile) -> Samples:
    events, weights = file.read()
    try:
        return Samples.of(events, weights)
    except InputError as error:
        raise InputError(f"{file.path} cannot be used: {error}") from None


@dataclass
class Observed(EventFile):
    """The observed events: a file, or pseudo-data from the simulator for a closure test.

    Args:
        truth: Instead of a file, the parameters at which to simulate pseudo-data.
        events: How many pseudo-data events. The budget does not pay for them.
    """

    path: str = ""
    truth: dict[str, Any] | None = None
    events: int = 65_536

    def load(
        self, simulator: Simulator, space: Any, seed: int, workers: int, directory: Path | None
    ) -> Samples:
        if self.truth is None and self.path:
            return read_samples(self)
        if self.truth is None or any(getattr(self, field.name) for field in fields(EventFile)):
            raise InputError("`observed` needs either a `path`, or a `truth` and no file options")
        with Progress(self.events, "pseudo-data events") as bar:
            return pseudo_data(
                simulator,
                space,
                self.truth,
                self.events,
                seed=seed,
                workers=workers,
                path=directory / "pseudo-data.sqlite" if directory else None,
                on_progress=bar.advance_to,
            )
