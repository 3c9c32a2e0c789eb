"""Pythia's settings, checked. Pythia itself reads `0,5` as 0 and `ture` as off, and says nothing."""

import math
import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any

from advopt.errors import InputError, import_extra
from advopt.simulation.pythia.commands import Setting, is_tune

ON_WORDS = {"on", "true", "yes", "ok", "1"}
SWITCH_WORDS = ON_WORDS | {"off", "false", "no", "0"}
PARTICLE_NUMBERS = {name.lower(): name for name in ("m0", "mWidth", "mMin", "mMax", "tau0", "bRatio")}
PARTICLE_SWITCHES = {
    name.lower(): name for name in ("mayDecay", "isResonance", "isVisible", "doExternalDecay", "doForceWidth")
}
EXTERNAL_FRAMES = 4, 5  # the values of Beams:frameType with which the hard process is read, not generated
_FORCE = re.compile(r"force[\s=]+(.*)")  # lifts a setting's limits
_ITEM = re.compile(r"[^\s,{]+")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


def kind(name: str) -> str | None:
    """One of "real", "integer", "switch", "list" and "other"; None if Pythia has no such setting."""
    if name[:1].isdigit():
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
        ("other", [known.isWord]),
        ("list", [known.isFVec, known.isMVec, known.isPVec, known.isWVec]),
    ):
        if any(test(name) for test in tests):
            return label
    return None


def names() -> list[str]:
    known = _defaults().settings
    maps = (known.getParmMap(""), known.getModeMap(""), known.getFlagMap(""), known.getWordMap(""))
    return [entry.name for entries in maps for entry in entries.values()]


def share() -> Path:
    """The folder of Pythia's own cards."""
    return Path(_defaults().word("xmlPath")).parent


def configured(settings: Iterable[Setting]) -> Any:
    """A new, silent Pythia with these settings. Tunes go first, as they overwrite other settings."""
    defaults = _defaults()
    pythia = import_extra("pythia8mc", "pythia").Pythia(defaults.settings, defaults.particleData, False)
    for name, value in sorted(settings, key=lambda entry: not is_tune(entry[0])):
        if not pythia.readString(f"{name} = {_checked(name, value)}", False):
            raise InputError(f"Pythia refuses {name} = {value}")
        if kind(name) == "list" and not _holds_list(pythia.settings, name, value):
            raise InputError(f"{name} takes a list with braces and commas, as in {{a, b}}; got {value!r:.80}")
    if (frame := pythia.mode("Beams:frameType")) in EXTERNAL_FRAMES:
        raise InputError(
            f"Les Houches events (Beams:frameType = {frame}) cannot be used: each call would start at the "
            "first one again, and a fit needs independent events. Let Pythia generate the process, or use a "
            "Program that makes a new file from each call's seed"
        )
    return pythia


def replacement(pythia: Any, name: str, value: str) -> float | None:
    """The number or switch that a started Pythia holds for a setting, if that is not the one it was given."""
    expected = kind(name)
    if expected not in ("real", "integer", "switch") or value == "DEFAULT":
        return None
    word = _checked(name, value).split()[-1]
    given = word.lower() in ON_WORDS if expected == "switch" else float(word)
    if name[0].isdigit():
        code, *channel, attribute = name.lower().split(":")
        entry = pythia.particleData.particleDataEntryPtr(int(code))
        holder = entry.channel(int(channel[0])) if channel else entry
        held = getattr(holder, (PARTICLE_NUMBERS | PARTICLE_SWITCHES)[attribute])()
    else:
        held = {"real": pythia.parm, "integer": pythia.mode, "switch": pythia.flag}[expected](name)
    return None if math.isclose(held, given, rel_tol=1e-6) else held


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
    if name.lower() == "main:subrun":
        raise InputError("Main:subrun cannot be used: a fit has one setup, so give a card with only that")
    if expected == "other" and name[0].isdigit() and re.match(r"[\[({]|[-\d\s.]+[,;]", value):
        raise InputError(f"{name} takes numbers with spaces between them, but got {value!r}")
    if expected in ("list", "other") or (value.partition(" ")[0] == "DEFAULT" and not name[0].isdigit()):
        return value
    if forced := _FORCE.match(value):
        value = forced[1]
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
    if entry is not None and not forced:
        low, high = entry.valMin if entry.hasMin else -math.inf, entry.valMax if entry.hasMax else math.inf
        if not low <= number <= high:
            raise InputError(f"Pythia refuses {name} = {word}: it allows {low:g} to {high:g}")
    return ("force " if forced else "") + (word if expected == "real" else str(int(number)))


def _holds_list(known: Any, name: str, value: str) -> bool:
    """Whether all items arrived. Pythia keeps what comes before a wrong separator, and drops the rest."""
    text = re.sub(r"^(\+=|force)[\s=]*", "", value).partition("}")[0]
    given: list[Any] = _ITEM.findall(text)
    if given[:1] == ["DEFAULT"]:
        return True
    if known.isWVec(name):
        held = _ITEM.findall(",".join(known.wvec(name)))
    elif known.isFVec(name):
        given, held = [word.lower() in ON_WORDS for word in given], known.fvec(name)
    else:
        given = [float(number) for number in _NUMBER.findall(text)]
        held = known.mvec(name) if known.isMVec(name) else known.pvec(name)
    return list(held)[len(held) - len(given) :] == given


def unknown(name: str) -> str:
    guesses = get_close_matches(name, names(), n=1)
    return f"Pythia has no setting {name!r}" + (f"; did you mean {guesses[0]!r}?" if guesses else "")
