"""Telling a strategy's author where their code failed."""

import sys
from pathlib import Path
from traceback import extract_tb

from tidewheel.daemon.core.secrets import redact

_OURS = str(Path(__file__).parents[1])


class Overrun(BaseException):
    """A call took longer than its limit. Not an `Exception`, so that a strategy's own `except` does not swallow it."""


def describe_failure(error: BaseException, owner: type | None = None) -> str:
    """The error, and the last line of its owner's own file that led to it."""
    frames = [frame for frame in extract_tb(error.__traceback__) if not frame.filename.startswith((_OURS, "<"))]
    source = getattr(sys.modules.get(owner.__module__), "__file__", None) if owner else None
    own = [frame for frame in frames if frame.filename == source] or frames[:1]
    text = f"{type(error).__name__}: {error}"
    if own:
        text += f"\n  {own[-1].filename}, line {own[-1].lineno}, in {own[-1].name}\n    {own[-1].line}"
    return redact(text)  # it may be raised to a caller in Python, or sent from another machine
