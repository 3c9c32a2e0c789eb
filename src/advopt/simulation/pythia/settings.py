"""Pythia's settings, checked. Pythia itself reads `0,5` as 0 and `ture` as off, and says nothing."""

import math
import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any

from advopt.errors import InputError, import_extra

SWITCH_WORDS = {"on", "off", "true", "false", "yes", "no", "ok", "1", "0"}
PARTICLE_NUMBERS = {"m0", "mwidth", "mmin", "mmax", "tau0", "bratio"}
PARTICLE_SWITCHES = {"maydecay", "isresonance", "isvisible", "doexternaldecay", "doforcewidth"}
_LINE = re.compile(r"([^\s=]+)[\s=]*([^!#]*)")

Setting = tuple[str, str]


def setting(name: str, value: Any) -> Setting:
    if isinstance(value, list | tuple):
        return name, ",".join(map(str, value))
    return name, ("off", "on")[value] if isinstance(value, bool) else str(value)


def parse(lines: Iterable[str]) -> list[Setting]:
    """The settings in the lines of a card. A line that starts with no letter or digit is a comment."""
    text = re.sub(r"(?s)\n\s*/\*.*?\n\s*\*/[^\n]*", "", "\n" + "\n".join(lines))
    text = re.sub(r"\{[^}]*\}", lambda braces: braces[0].replace("\n", " "), text)
    matches = (_LINE.match(line.strip()) for line in text.splitlines() if line.strip()[:1].isalnum())
    return [(match[1].replace("::", ":"), match[2].strip()) for match in matches if match]


def read_card(path: str | Path) -> list[Setting]:
    try:
        return parse(Path(path).read_text(encoding="utf-8-sig", errors="replace").splitlines())
    except OSError as error:
        raise InputError(f"cannot read the Pythia card {path}: {error.strerror}") from None


def is_tune(name: str) -> bool:
    return name.lower() in ("tune:ee", "tune:pp")


def kind(name: str) -> str | None:
    """ "real", "integer" or "switch"; "other" for words, lists and decay tables; None if Pythia has none."""
    if name[0].isdigit():
        attribute = name.rpartition(":")[2].lower()
        return (
            "real"
            if attribute in PARTICLE_NUMBERS
            else "switch"
            if attribute in PARTICLE_SWITCHES
            else "other"
        )
    known = _defaults().settings
    for label, tests in (
        ("real", [known.isParm]),
        ("integer", [known.isMode]),
        ("switch", [known.isFlag]),
        ("other", [known.isWord, known.isFVec, known.isMVec, known.isPVec, known.isWVec]),
    ):
        if any(test(name) for test in tests):
            return label
    return None


def names() -> list[str]:
    known = _defaults().settings
    maps = (known.getParmMap(""), known.getModeMap(""), known.getFlagMap(""), known.getWordMap(""))
    return [entry.name for entries in maps for entry in entries.values()]


def configured(settings: Iterable[Setting]) -> Any:
    """A new, silent Pythia with these settings. Tunes go first, as they overwrite other settings."""
    defaults = _defaults()
    pythia = import_extra("pythia8mc", "pythia").Pythia(defaults.settings, defaults.particleData, False)
    for name, value in sorted(settings, key=lambda entry: not is_tune(entry[0])):
        if not pythia.readString(f"{name} = {_checked(name, value)}", False):
            raise InputError(f"Pythia refuses {name} = {value}")
    return pythia


@lru_cache(maxsize=1)
def _defaults() -> Any:
    """Reading Pythia's XML files takes 60 ms; copying the outcome takes 1."""
    pythia = import_extra("pythia8mc", "pythia").Pythia("", False)
    pythia.readString("Print:quiet = on")
    return pythia


def _checked(name: str, value: str) -> str:
    expected = kind(name)
    if expected is None:
        raise InputError(unknown(name))
    if expected == "other":
        return value
    word = value.partition(" ")[0]  # Pythia takes the rest of the line as a comment
    if expected == "switch":
        if word.lower() not in SWITCH_WORDS:
            raise InputError(f"{name} is a switch, on or off, but got {value!r}")
        return word
    try:
        number = float(word)
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or (expected == "integer" and number % 1):
        raise InputError(
            f"{name} takes {'a whole' if expected == 'integer' else 'a'} number, but got {value!r}"
        )
    known = _defaults().settings
    entry = (known.getParmMap if expected == "real" else known.getModeMap)(name).get(name.lower())
    if entry is not None:
        low, high = entry.valMin if entry.hasMin else -math.inf, entry.valMax if entry.hasMax else math.inf
        if not low <= number <= high:
            raise InputError(f"Pythia refuses {name} = {word}: it allows {low:g} to {high:g}")
    return word if expected == "real" else str(int(number))


def unknown(name: str) -> str:
    guesses = get_close_matches(name, names(), n=1)
    return f"Pythia has no setting {name!r}" + (f"; did you mean {guesses[0]!r}?" if guesses else "")
