"""Pickling state so that the copy behaves as the original: closures, and arrays that share memory, included."""

import marshal
import pickle
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from importlib import import_module
from types import CellType, FunctionType, MethodType, ModuleType
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tidewheel.daemon.core.secrets import redact
from tidewheel.daemon.live.checkpoints.file import Unusable

_FUNCTION_STATE = ("__defaults__", "__kwdefaults__", "__dict__", "__name__", "__qualname__")


def dump(state: object, file: IO[bytes], shared: Sequence[object]) -> None:
    """Pickle `state`. An object in `shared` is not copied: the one in its place in `load`'s list stands for it."""
    _Pickler(file, shared).dump(state)


def load(file: IO[bytes], shared: Sequence[object]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: int) -> object:
            return shared[place]

    return Unpickler(file).load()


def is_importable(function: FunctionType) -> bool:
    try:
        return reduce(getattr, function.__qualname__.split("."), sys.modules[function.__module__]) is function  # type: ignore[comparison-overlap]
    except (AttributeError, KeyError):
        return False


def cell_contents(cell: CellType) -> list[object]:
    """A closure's variable in a list, which is empty if it has no value yet."""
    with suppress(ValueError):
        return [cell.cell_contents]
    return []


class _Pickler(pickle.Pickler):
    """Unlike cloudpickle's, its functions keep their module's own globals, and share their cells as they did."""

    def __init__(self, file: IO[bytes], shared: Sequence[object]) -> None:
        super().__init__(file, protocol=5)
        self._places = {id(each): place for place, each in enumerate(shared)}

    def persistent_id(self, value: object) -> int | None:
        if isinstance(value, str):
            _refuse_secrets(value)
        elif isinstance(value, bytes | bytearray):
            _refuse_secrets(value.decode(errors="replace"))
        return self._places.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray:
            return _reduce_array(value)
        if isinstance(value, Counter | defaultdict | np.ndarray) and not _keeps_attributes(value):
            raise Unusable(f"the state holds a {type(value).__name__}, whose attributes a copy would lack")
        if isinstance(value, FunctionType) and not is_importable(value):
            parts = marshal.dumps(value.__code__), value.__globals__["__name__"], value.__closure__
            return _function, parts, (None, {name: getattr(value, name) for name in _FUNCTION_STATE})
        if isinstance(value, CellType):
            return _cell, (), (None, {"cell_contents": each[0]} if (each := cell_contents(value)) else {})
        if isinstance(value, MethodType):
            return _method, (value.__func__, value.__self__)
        if isinstance(value, ModuleType):
            return import_module, (value.__name__,)
        if (pandas := sys.modules.get("pandas")) and isinstance(value, pandas.DataFrame | pandas.Series):
            return value.copy().__reduce_ex__(5)  # frames share memory only until one is written to
        return NotImplemented


def _refuse_secrets(text: str) -> None:
    if redact(text) != text:
        raise Unusable("the state holds a secret; a strategy should read one where it uses it, and not keep it")


def _keeps_attributes(value: object) -> bool:
    """Whether it has no attributes, or pickles itself. The pickling that it inherits keeps only its items."""
    inherited = (Counter.__reduce__, defaultdict.__reduce__, np.ndarray.__reduce__)
    return not getattr(value, "__dict__", None) or type(value).__reduce__ not in inherited


def _reduce_array(array: NDArray[Any]) -> Any:
    """Keep a view as a view, since a write to either array must still show in the other."""
    if array.dtype.kind in "SUT":
        _refuse_secrets(" ".join(map(str, array.ravel().tolist())))
    owner, base = array, array.base
    while base is not None:
        owner, base = base if isinstance(base, np.ndarray) else owner, getattr(base, "base", None)
    if owner is array or not array.size or isinstance(owner.base, bytes):
        return NotImplemented
    if array.dtype.hasobject or not owner.flags.forc:
        if array.size == owner.size:  # only another shape for the whole, as pandas and numpy make in passing
            return NotImplemented
        raise Unusable("the state holds a view of an array that cannot be saved as a view; keep a copy")
    offset = array.ctypes.data - owner.ctypes.data
    return _view, (owner, array.shape, array.dtype, offset, array.strides, array.flags.writeable)


def _view(
    owner: NDArray[Any], shape: tuple[int, ...], dtype: Any, offset: int, strides: tuple[int, ...], writeable: bool
) -> NDArray[Any]:
    view: NDArray[Any] = np.ndarray(shape, dtype, owner.ravel("A").view(np.uint8), offset, strides)
    view.flags.writeable = writeable
    return view


def _function(code: bytes, module: str, closure: tuple[CellType, ...] | None) -> FunctionType:
    return FunctionType(marshal.loads(code), vars(import_module(module)), closure=closure)


def _cell() -> CellType:
    return CellType()


def _method(function: FunctionType, owner: object) -> MethodType:
    return MethodType(function, owner)
