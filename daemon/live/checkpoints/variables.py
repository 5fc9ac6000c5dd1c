"""The variables of strategies' modules and classes. A checkpoint omits them, so it is good only while they stay put."""

import pickle
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from hashlib import sha256
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from tidewheel.daemon.config.fingerprints import files_of
from tidewheel.daemon.core.instruments import Instruments
from tidewheel.daemon.live.checkpoints.file import Unusable
from tidewheel.daemon.live.checkpoints.pickling import cell_contents, is_importable

_PLAIN = (str, bytes, int, float, bool, type(None), tuple)  # a copy of one is as good as the thing itself


class Variables:
    """The module and class variables in the files of these strategies. The built-in ones keep no state there."""

    def __init__(self, kinds: Iterable[type]) -> None:
        own = [kind for kind in kinds if not kind.__module__.startswith("tidewheel.")]
        self._files = {str(file) for kind in own for file in files_of(kind)}
        self._modules_at_start = self._modules()
        self._at_start = self._fingerprints(self._modules_at_start)

    def fingerprint(self, value: object, ignoring: Iterable[object] = ()) -> str:
        """A hash of a value, with its closures and default arguments, that is the same in any process."""
        return _fingerprint(value, self._modules_at_start, ignoring)

    def fingerprint_at_start(self) -> str:
        return self.fingerprint(list(self._at_start.values()))

    def check_unchanged(self) -> None:
        now = self._fingerprints(self._modules())
        for name in sorted(now.keys() | self._at_start.keys()):
            if now.get(name) != self._at_start.get(name):
                raise Unusable(f"{name} has changed since it was loaded; keep state on `self`, and imports at the top")

    def objects(self) -> list[object]:
        """All that the variables hold. A strategy that refers to one of these must get that one back, not a copy."""
        modules, found, seen = self._modules(), [], set()
        waiting = [value for _, value in self._variables(modules)]
        while waiting:
            if id(value := waiting.pop()) in seen:
                continue
            if type(value) not in _PLAIN:
                seen.add(id(value))
                found.append(value)
            if isinstance(value, dict):
                waiting += [*value, *value.values()]
            elif isinstance(value, list | tuple):
                waiting += value
            elif type(value).__module__ in modules or isinstance(value, SimpleNamespace):
                waiting += getattr(value, "__dict__", {}).values()
        return found

    def _modules(self) -> dict[str, ModuleType]:
        if not self._files:
            return {}
        loaded = ((name, each) for name, each in sys.modules.copy().items() if isinstance(each, ModuleType))
        return dict(sorted((name, each) for name, each in loaded if vars(each).get("__file__") in self._files))

    def _variables(self, modules: Mapping[str, ModuleType]) -> Iterator[tuple[str, object]]:
        classes: set[type] = set()

        def of(space: Mapping[str, object], prefix: str, file: str) -> Iterator[tuple[str, object]]:
            for name, value in list(space.items()):
                if name == "_abc_impl" or (name.startswith("__") and name.endswith("__") and not _is_code(value)):
                    continue
                yield f"`{prefix}{name}` in {file}", value
                for kind in (value if isinstance(value, type) else type(value)).__mro__:
                    if kind.__module__ in modules and kind not in classes:
                        classes.add(kind)
                        yield from of(vars(kind), f"{kind.__name__}.", file)

        for module in modules.values():
            yield from of(vars(module), "", str(module.__file__))

    def _fingerprints(self, modules: Mapping[str, ModuleType]) -> dict[str, str]:
        found: dict[str, str] = {}
        for name, value in self._variables(modules):
            try:
                found[name] = found.get(name, "") + _fingerprint(value, modules)
            except Exception as error:
                raise Unusable(f"there is no telling whether {name} changes: {error}") from None
        return found


def _is_code(value: object) -> bool:
    return isinstance(value, FunctionType | staticmethod | classmethod)


def _fingerprint(value: object, modules: Mapping[str, ModuleType], ignoring: Iterable[object] = ()) -> str:
    hashed = sha256()
    _Describer(SimpleNamespace(write=hashed.update), modules, ignoring).dump(value)
    return hashed.hexdigest()


class _Describer(pickle.Pickler):
    """Writes a pickle that is only ever hashed. It looks inside the functions of `modules`."""

    def __init__(self, file: Any, modules: Mapping[str, ModuleType], ignoring: Iterable[object]) -> None:
        super().__init__(file, protocol=5)
        self._modules, self._ignored = modules, set(map(id, ignoring))

    def persistent_id(self, value: object) -> object:
        if id(value) in self._ignored:
            return b""
        if type(value) is str:  # which equal strings are one object differs from run to run, as does a set's order
            return ascii(value).encode()
        if isinstance(value, set | frozenset):
            return sorted(_fingerprint(each, self._modules) for each in value)
        if isinstance(value, Instruments):  # it fills up as symbols are asked for
            return repr(value).encode()
        if isinstance(value, ModuleType) or (isinstance(value, type) and value.__module__ in self._modules):
            return value.__name__.encode()
        return None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and (value.__module__ in self._modules or not is_importable(value)):
            cells = [cell_contents(cell) for cell in value.__closure__ or ()]
            return list, (), (value.__qualname__, value.__defaults__, value.__kwdefaults__, vars(value), cells)
        if isinstance(value, staticmethod | classmethod):
            return list, (), [value.__func__]
        if isinstance(value, property):
            return list, (), [value.fget, value.fset]
        if isinstance(value, cached_property):
            return list, (), [value.func]
        if hasattr(type(value), "cache_info") and value.__module__ in self._modules:  # its results may be mutable
            return list, (), [value.__wrapped__, value.cache_info().currsize]
        return NotImplemented
