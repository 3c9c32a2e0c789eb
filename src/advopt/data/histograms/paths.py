"""Matching tables by name, where a name may be a path such as /REF/ALEPH_1996_I428072/d01-x01-y01."""

import re
from collections.abc import Iterable

WORKING_COPY = re.compile(r"^/RAW/|/TMP/|\S\[.+\]$")  # Rivet's; the last is a variation of the weights
_OPTIONS = re.compile(r":[^/=]+=[^/]*")  # of a Rivet analysis, as in /ANALYSIS:MODE=EL/d01-x01-y01


def bare(path: str) -> str:
    """Without the /REF that marks measured data."""
    return path.removeprefix("/REF") if path.startswith("/REF/") else path


def matching(name: str, paths: Iterable[str]) -> list[str]:
    """The paths that `name` stands for.

    That is itself; or else those that differ in /REF, or in an analysis's options; or else those that end
    in it; or else, among plain names, those in which it ends.
    """
    paths, wanted = list(paths), bare(name)
    if name in paths:
        return [name]
    plain = {path: _OPTIONS.sub("", bare(path)) for path in paths}
    return (
        [path for path in paths if bare(path) == wanted]
        or [path for path in paths if plain[path] == wanted]
        or [path for path in paths if f"/{path}".endswith(f"/{name}") or plain[path].endswith(f"/{name}")]
        or [path for path in paths if path == plain[path] and name.endswith(f"/{path}")]
    )
