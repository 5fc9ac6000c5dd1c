"""A config as a ledger stores it. JSON lacks `inf`, `nan`, dates and times, so each is kept as TOML spells it."""

import tomllib
from collections.abc import Mapping
from datetime import date, time
from math import isfinite
from typing import Any

_LITERAL = "$toml"


def to_stored(value: Any) -> Any:
    """A copy in which such a value is a table, as `{"$toml": "inf"}`."""
    if isinstance(value, Mapping):
        return {key: to_stored(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [to_stored(each) for each in value]
    return {_LITERAL: text} if (text := toml_literal(value)) else value


def toml_literal(value: object) -> str:
    """How TOML spells a value that JSON lacks; empty for any other."""
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value) if isinstance(value, float) and not isfinite(value) else ""


def from_stored(value: Any) -> Any:
    """The value that `to_stored` was given."""
    if isinstance(value, list):
        return [from_stored(each) for each in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {_LITERAL}:
        return tomllib.loads(f"value = {value[_LITERAL]}")["value"]
    return {key: from_stored(each) for key, each in value.items()}
