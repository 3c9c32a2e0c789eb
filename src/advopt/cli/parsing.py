"""What the subcommands share: Lightning's parser, with short errors."""

import inspect
import re
from argparse import ArgumentTypeError
from collections.abc import Sequence
from copy import deepcopy
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn

import yaml
from jsonargparse import Namespace, set_loader
from lightning.pytorch.cli import LightningArgumentParser

from advopt.cli import COMMANDS
from advopt.cli.config import load
from advopt.cli.imports import naming_users_faults, users_fault
from advopt.errors import AdvoptError, InputError
from advopt.result import Observer, Step

_UNKNOWN = re.compile(r"(?:Group '([\w.]+)' does not accept option|Option) '([^']+)'")
_WRONG_TYPE = re.compile(
    r'Parser key "(.+)":\n.*\n\s*Subtypes: (.+)\n.*(?:\n\s*- Expected a <.*)+\n.*\n\s*Given value: (.*)'
)
_NO_IMPORT = re.compile(r'Parser key "([\w.]+)":(?s:.*)(module \S+ has no attribute \S+|No module named \S+)')
_KEYED = re.compile(r'Parser key "([\w.]+)":\n((?s:.*))')
_NOISE = re.compile(
    r"Does not validate (?s:.*?)Errors:\s+- |- Expected a <class 'NoneType'>(?s:.*)|Got value: Namespace.*"
    r"|Type \S+Callable.*? callable class: |<class '|'>|typing.Literal"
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
        elif absent := _NO_IMPORT.match(message):
            message = f"{absent[1]} cannot be imported: {absent[2]}"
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
        elif keyed := _KEYED.match(message):
            message = f"in {keyed[1]}: " + " ".join(_NOISE.sub("", keyed[2]).split())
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
    return _instantiated(parser, config) | space, resolved


def as_typed(value: Any) -> Any:
    """The type of an option that `section` reads later, part by part. On the command line it is YAML."""
    if not (isinstance(value, str) and (value == "null" or value.lstrip().startswith(("[", "{")))):
        return value
    try:
        return load(value)
    except yaml.YAMLError as error:
        raise ArgumentTypeError(" ".join(str(error).split())) from None


class Section:
    """Reads one part of a config. Equal parts, however they were typed, give the same objects.

    Args:
        signature: A class, whose constructor's arguments are the keys.
        types: For other keys, or in place of the constructor's.
    """

    def __init__(self, signature: type | None = None, /, **types: Any) -> None:
        self._parser = _Parser(prog="advopt calibrate", parser_mode="advopt")
        self.keys = [*(inspect.signature(signature).parameters if signature else types)]
        if signature:
            self._parser.add_class_arguments(signature, skip=set(types), instantiate=False)
        for key, kind in types.items():
            self._parser.add_argument(f"--{key}", type=kind)
        self._built: list[tuple[Namespace, dict[str, Any]]] = []

    def read(self, part: Any, required: Sequence[str] = ()) -> dict[str, Any]:
        if not isinstance(part, dict):
            raise InputError(f"it must have keys, of {self.keys}; got {part!r:.80}")
        for key in (key for key in part if key not in self.keys):
            guesses = get_close_matches(key.lower(), self.keys, n=1, cutoff=0.7)
            hint = f"did you mean {guesses[0]!r}?" if guesses else f"the keys are {self.keys}"
            raise InputError(f"the key {key!r} is unknown; {hint}")
        if missing := [key for key in required if part.get(key) is None]:
            raise InputError(f"it has no `{missing[0]}`")
        with naming_users_faults():
            config = self._parser.parse_object(deepcopy(part))
        if (built := next((built for other, built in self._built if other == config), None)) is None:
            self._built.append((config, built := _instantiated(self._parser, config)))
        return dict(built)


def _instantiated(parser: LightningArgumentParser, config: Namespace) -> dict[str, Any]:
    try:
        with naming_users_faults():
            options = vars(parser.instantiate(config))
    except ValueError as error:  # the parser wraps what a constructor raises
        cause: BaseException | None = error
        while cause and not isinstance(cause, AdvoptError):
            cause = cause.__cause__
        raise cause or InputError(str(error)) from None
    return {name: value for name, value in options.items() if name != "config" and name[0] != "_"}


def config_saver(directory: Path | None, resolved: str) -> Observer:
    """It saves only once the run is under way, so that a refused run never replaces another's config."""

    def save(step: Step) -> None:
        if directory:
            (directory / "config.yaml").write_text(resolved, encoding="utf-8")

    return save
