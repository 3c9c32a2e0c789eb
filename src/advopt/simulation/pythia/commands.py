"""The lines of a Pythia card, as settings. Only the text is read here; `settings` checks the values."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from advopt.errors import InputError

_LINE = re.compile(r"\s*([A-Za-z0-9][^\s=+]*)[\s=]*([^!#]*)")

Setting = tuple[str, str]


def setting(name: str, value: Any) -> Setting:
    """A list takes spaces in particle data, and otherwise commas. Braces keep spaces within its words."""
    if isinstance(value, list | tuple | range) or np.ndim(value):
        items = [str(item) for item in value]
        text = (" " if name[:1].isdigit() else ",").join(items)
        plain = name[:1].isdigit() or (items and not re.search(r"[\s=]|force", text))
        return name, text if plain else f"{{{text}}}"
    return name, ("off", "on")[int(value)] if isinstance(value, bool) else str(value)


def parse(lines: Iterable[str]) -> list[Setting]:
    """The settings in the lines of a card. A line that starts with no letter or digit is a comment."""
    settings, commented = [], False
    remaining = iter("\n".join(lines).splitlines())
    for line in remaining:
        if line.lstrip()[:2] in ("/*", "*/"):
            commented = line.lstrip()[:2] == "/*"
        elif not commented and (match := _LINE.match(line)):
            value = _closed(line[match.start(2) :], remaining) if "{" in match[2] else match[2]
            settings.append((match[1].replace("::", ":"), value.strip()))
    return settings


def _closed(start: str, remaining: Iterator[str]) -> str:
    """A value in braces, which may go on for several lines."""
    lines = [start]
    while "}" not in lines[-1]:
        if (line := next(remaining, None)) is None:
            raise InputError(f"a brace is never closed: {start:.80}")
        lines.append(line)
    inside, _, after = " ".join(lines).partition("}")
    return inside + "}" + re.split("[!#]", after)[0]


def expanded(settings: Iterable[Setting], share: Path, cards: Sequence[Path] = ()) -> Iterator[Setting]:
    """With each `include` replaced by what it holds, so that it is checked, and reaches every worker.

    Args:
        share: The folder of Pythia's own cards.
        cards: Those that are being read, outermost first.
    """
    for name, value in settings:
        if name.lower() == "include":
            yield from read_card(value, share, cards)
        else:
            yield name, value


def read_card(name: str | Path, share: Path, cards: Sequence[Path] = ()) -> list[Setting]:
    """It is sought where Pythia seeks it, and then beside the card that includes it."""
    searched = map(Path, os.environ.get("PYTHIA8CMND", "").split(":"))
    folders = [Path(), *searched, share, *(card.parent for card in cards[-1:])]
    names = str(name), str(name).partition(" ")[0]  # Pythia takes the rest of a line as a comment
    paths = [folder / Path(name).expanduser() for name in names for folder in folders]
    path = next((path for path in paths if path.is_file()), Path(name)).resolve()
    if path in cards:
        raise InputError(f"the Pythia card {name} includes itself")
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise InputError(f"cannot read the Pythia card {name}: {error.strerror}") from None
    return list(expanded(parse(lines), share, [*cards, path]))


def is_tune(name: str) -> bool:
    return name.lower() in ("tune:ee", "tune:pp")
