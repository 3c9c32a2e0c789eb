"""Faults in the code that a config names, which the parser imports and builds."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from advopt.errors import AdvoptError, InputError
from advopt.simulation.fingerprint import INSTALLED


def users_fault(error: BaseException | None) -> InputError | None:
    """Where and why a module failed on import, or the user's own code failed, if that led to this error."""
    while error and not isinstance(error, AdvoptError):
        if isinstance(error, SyntaxError):
            return InputError(f"cannot load {error.filename}, line {error.lineno}: SyntaxError: {error.msg}")
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if not frame.filename.startswith((*INSTALLED, "<"))]
        for frame in reversed(own or [frame for frame in frames if frame.name == "<module>"]):
            cause = f"{type(error).__name__}: {error}"
            return InputError(f"cannot load {frame.filename}, line {frame.lineno}: {cause}")
        error = error.__cause__ or error.__context__
    return None


@contextmanager
def naming_users_faults() -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        if fault := users_fault(error):
            raise fault from None
        raise
