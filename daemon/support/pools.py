"""Letting a strategy that was sent by value use `multiprocessing` itself."""

import pickle
import sys
from functools import reduce
from multiprocessing.reduction import ForkingPickler
from types import FunctionType
from typing import Any

import cloudpickle


def let_pools_take_user_code() -> None:
    """Have `multiprocessing` send by value each function or class that it could not find by name."""
    ForkingPickler.reducer_override = _by_value  # type: ignore[method-assign]


def _by_value(pickler: pickle.Pickler, value: object) -> Any:
    if isinstance(value, FunctionType | type) and value.__module__ != "builtins":
        module: object = sys.modules.get(value.__module__)
        if reduce(lambda owner, name: getattr(owner, name, None), value.__qualname__.split("."), module) is not value:
            return pickle.loads, (cloudpickle.dumps(value),)
    return NotImplemented
