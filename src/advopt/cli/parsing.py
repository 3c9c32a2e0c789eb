"""What the subcommands share: Lightning's parser, and data named in a config."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn

import yaml
from jsonargparse import Namespace, set_loader
from lightning.pytorch.cli import LightningArgumentParser

from advopt.cli import COMMANDS
from advopt.cli.config import load
from advopt.cli.imports import naming_users_faults, users_fault
from advopt.data.readers.events import EventFile
from advopt.data.samples import Samples
from advopt.errors import AdvoptError, InputError
from advopt.report.progress import Progress
from advopt.result import Observer, Step
from advopt.simulation.calling import Simulator
from advopt.simulation.pseudodata import pseudo_data

PSEUDO_EVENTS = 65_536  # as in the paper's experiments
_UNKNOWN = re.compile(r"(?:Group '([\w.]+)' does not accept option|Option) '([^']+)'")
_WRONG_TYPE = re.compile(
    r'Parser key "(.+)":\n.*\n\s*Subtypes: (.+)\n.*(?:\n\s*- Expected a <.*)+\n.*\n\s*Given value: (.*)'
)
_NESTED = re.compile(r'Parser key "(observed\.\w+)":\n\s*Problem with given class_path .*\n((?s:.*))')

set_loader("advopt", load, exceptions=(yaml.YAMLError,))


class _Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        """One line that names the cause, with no page of usage above it."""
        if not self.exit_on_error:  # a parser that is trying one of several types
            super().error(message, ex)
        if fault := users_fault(ex):
            raise fault
        if unknown := _UNKNOWN.match(message):
            group = f"{unknown[1]}." if unknown[1] else ""
            known = [action.dest for action in self._actions]
            guesses = get_close_matches(group + unknown[2].lower(), known, n=1, cutoff=0.7)
            guesses += [name for name in known if name.endswith(f".{unknown[2]}")]
            message += f"; did you mean {guesses[-1]!r}?" if guesses else f"; see `{self.prog} --help`"
        elif wrong := _WRONG_TYPE.match(message):
            kinds = re.sub(r"<class '|'>|, <class 'NoneType'>", "", wrong[2][1:-1])
            message = f"{wrong[1]} cannot be {wrong[3]!r}; it takes {kinds}"
        elif nested := _NESTED.match(message):
            message = f"in {nested[1]}: " + " ".join(
                re.sub(r"Parser key |typing.Literal", "", nested[2]).split()
            )
        elif message.strip() == "Unexpected config:":
            message = "the config is empty"
        elif message.startswith('Parser key "observed":\nUnable to load config'):
            message = "name a data file as `observed: {path: FILE}`, or with --observed.path"
        raise InputError(message.strip())


def new_parser(command: str) -> LightningArgumentParser:
    parser = _Parser(prog=f"advopt {command}", description=COMMANDS[command], parser_mode="advopt")
    parser.add_argument("-c", "--config", action="config", help="A YAML file with any of these options.")
    return parser


def parse(parser: LightningArgumentParser, arguments: Sequence[str]) -> tuple[dict[str, Any], str]:
    """The options with their classes built, and the resolved config as YAML."""
    try:
        with naming_users_faults():
            config: Namespace = parser.parse_args(list(arguments))
    except UnicodeDecodeError:
        raise InputError("the config is not UTF-8 text; save it as UTF-8") from None
    if config.get("directory"):
        config["directory"] = str(Path(config["directory"]).expanduser())
    resolved = parser.dump(config, format="yaml")
    # A space builds its own priors. The parser would warn about doing so, and hide their errors.
    space = {"space": yaml.safe_load(resolved)["space"]} if config.get("space") else {}
    config.update(Namespace(dict.fromkeys(space)))
    try:
        with naming_users_faults():
            options = dict(vars(parser.instantiate(config))) | space
    except ValueError as error:  # the parser wraps what a constructor raises
        cause: BaseException | None = error
        while cause and not isinstance(cause, AdvoptError):
            cause = cause.__cause__
        raise cause or InputError(str(error)) from None
    return {name: value for name, value in options.items() if name != "config" and name[0] != "_"}, resolved


def config_saver(directory: Path | None, resolved: str) -> Observer:
    """It saves only once the run is under way, so that a refused run never replaces another's config."""

    def save(step: Step) -> None:
        if directory:
            (directory / "config.yaml").write_text(resolved, encoding="utf-8")

    return save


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
        events: How many pseudo-data events, by default 65,536. The budget does not pay for them.
    """

    path: str = ""
    truth: dict[str, Any] | None = None
    events: int | float | None = None

    def load(
        self,
        simulator: Simulator,
        space: Any,
        seed: int,
        workers: int,
        directory: Path | None,
        check: bool = True,
    ) -> Samples:
        if self.truth is None and self.events is None and self.path:
            return read_samples(self)
        if self.truth is None or any(getattr(self, field.name) for field in fields(EventFile)):
            raise InputError("`observed` needs either a `path` and file options, or a `truth` and `events`")
        events = PSEUDO_EVENTS if self.events is None else self.events
        if events % 1 != 0:
            raise InputError(f"pseudo-data need a whole number of events, got {events}")
        with Progress(int(events), "pseudo-data events") as bar:
            return pseudo_data(
                simulator,
                space,
                self.truth,
                int(events),
                seed=seed,
                workers=workers,
                path=directory / "pseudo-data.sqlite" if directory else None,
                check=check,
                on_progress=bar.advance_to,
            )
