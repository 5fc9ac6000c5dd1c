"""The `file` adapter: recorded data of any kind, in CSV, Parquet or a workbook, packed or not."""

import glob
import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from tidewheel.adapters.formats import bars, facts, filings, fundamentals, membership, rates, series, social
from tidewheel.adapters.formats.cells import zones
from tidewheel.adapters.formats.settings import Adjusted, DateOrder, DecimalMark, FileSettings, Stamped
from tidewheel.adapters.formats.sources import is_data
from tidewheel.daemon.core.errors import InputError, unknown
from tidewheel.daemon.core.feed import DataRequest, Kind, RecordedFeed, Recording
from tidewheel.daemon.core.tables import Side
from tidewheel.daemon.core.timeframes import MONTH
from tidewheel.daemon.core.times import DAY, SECOND, WEEK, duration

_READERS = {
    "bars": bars.load,
    "actions": bars.load_actions,
    "membership": membership.load,
    "fundamentals": fundamentals.load,
    "filings": filings.load,
    "messages": social.load,
    "sentiment": social.load,
    "rates": rates.load,
    "series": series.load,
    "facts": facts.load,
}
_SMALL = 2 * 2**20  # bytes of bars, up to which reading their extra columns costs too little to ask first
_PRICED = ("bars", "actions")
_KINDS_THAT_USE = {
    **dict.fromkeys(("side", "resample", "price_scale"), _PRICED),
    "bar_length": (*_PRICED, "series"),
    "prefix": (*_PRICED, "series", "facts"),
}


class FileFeed(RecordedFeed):
    """Files as vendors export them and spreadsheets save them."""

    path: str | list[str]  # files, folders or patterns
    symbol: str | None = None
    timezone: str | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    columns: dict[str, str | int] | None = None
    where: dict[str, str] | None = None
    sheet: str | int | None = None  # a name such as 2024 may come without quotation marks

    side: Side | None = None
    adjusted: Adjusted | None = None
    bar_length: str | None = None
    stamped: Stamped = "start"
    check_hours: bool = True
    resample: str | None = None
    price_scale: float | None = None
    extra: bool | list[str] | None = None

    prefix: str = ""
    lag: str | None = None
    period: str | dict[str, str] | None = None

    @property
    def kinds(self) -> frozenset[Kind]:
        return frozenset({"bars", "actions"} if self.kind == "bars" else {self.kind})

    def load(self, wanted: DataRequest) -> Recording:
        patterns = self.path if isinstance(self.path, list) else [self.path]
        paths = tuple(dict.fromkeys(path for pattern in patterns for path in self._matching(pattern)))
        if not paths:
            raise InputError("path is an empty list; name a file, a folder or a pattern")
        recording = _READERS[self.kind](self._settings(paths), wanted)
        idle = [name for name, kinds in _KINDS_THAT_USE.items() if getattr(self, name) and self.kind not in kinds]
        notes = [*_condensed(recording.notes), *(f"{name} has no effect on {self.kind}" for name in idle)]
        return msgspec.structs.replace(recording, notes=notes, fingerprint=_fingerprint(paths))

    def _settings(self, paths: tuple[Path, ...]) -> FileSettings:
        zones.check_setting(self.timezone or "UTC")  # a typo is reported even if this file has no need of a zone
        spans = (self.bar_length, self.resample) if self.kind in _PRICED else (None, None)
        length, resample = (duration(text) if text else None for text in spans)
        if length is not None and not SECOND <= length <= DAY and length not in (WEEK, MONTH):
            raise InputError(f'bar_length = "{self.bar_length}": it must be from "1s" to "1d", or "1w" or "30d"')
        if resample is not None and (resample < SECOND or DAY % resample):
            raise InputError(f'resample = "{self.resample}": it must divide a day, as "15m", "4h" and "1d" do')
        if self.price_scale is not None and not 1e-12 <= self.price_scale <= 1e12:
            raise InputError(f"price_scale = {self.price_scale}: it must be above zero, as 0.01 is for cents")
        sheet = None if self.sheet is None else str(self.sheet)
        columns = {ours: str(theirs) for ours, theirs in (self.columns or {}).items()}
        tables = self.symbol, self.timezone, self.date_order, self.decimal, columns, self.where or {}, sheet
        prices = self.side, self.adjusted, length, self.stamped, self.check_hours, resample, self.price_scale
        if self.lag and self.kind not in ("series", "facts"):
            raise InputError(f"lag is for series and facts, and would not delay {self.kind}")
        values = self._extra(paths), self.prefix, duration(self.lag) if self.lag else None, self._periods()
        return FileSettings(paths, self.kind, *tables, self.instruments, *prices, *values)

    def _extra(self, paths: tuple[Path, ...]) -> bool | list[str] | None:
        if self.kind != "bars":
            return False
        if self.extra is None and sum(path.stat().st_size for path in paths) <= _SMALL:
            return True
        return self.extra

    def _periods(self) -> dict[str, str]:
        if self.period and self.kind != "series":
            raise InputError(f"period is for series, and not for {self.kind}")
        if isinstance(self.period, dict):
            return {"": self.bar_length or ""} | {name.lower(): text for name, text in self.period.items()}
        return {"": self.period or self.bar_length or ""}

    def _matching(self, pattern: str) -> Iterator[Path]:
        path = self.resolve(pattern)
        if path.is_file():
            yield path
            return
        # Only the pattern is one: the config's folder may have brackets in its name.
        names = glob.glob(str(Path(pattern).expanduser()), root_dir=self._folder, recursive=True)  # noqa: PTH207
        found = [path] if path.is_dir() else sorted(map(self.resolve, names))
        walked = self.kind != "filings"  # they come by the million, so their reader walks a folder as it goes
        files = [file for place in found for file in (_within(place) if walked and place.is_dir() else [place])]
        files = [file for file in files if file.is_file() or file.is_dir()]
        if not files:
            beside = [other.name for other in path.parent.glob("*")] if not path.exists() else []
            hint = unknown("file", path.name, beside).partition("; did you")[2]
            raise InputError(f"there is no file at {path}" + (f"; did you{hint}" if hint else ""))
        yield from files


def _within(folder: Path) -> list[Path]:
    """A folder's data, without what editors, systems and authors leave beside it."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and is_data(path.name)
        and not any(part.startswith((".", "~$", "_")) for part in path.relative_to(folder).parts)
    ]


def _fingerprint(paths: Iterable[Path]) -> str:
    """The SHA-256 of the files' bytes. For a folder of filings, which never change, names and sizes stand in."""
    digest = hashlib.sha256()
    for path in paths:
        if path.is_file():
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        for folder, inner, names in os.walk(path):
            inner.sort()
            for name in sorted(names):
                with suppress(OSError):
                    digest.update(os.fsencode(f"{name} {Path(folder, name).stat().st_size}\n"))
    return digest.hexdigest()


def _condensed(notes: Iterable[str]) -> list[str]:
    """Say once what holds for many files."""
    files: dict[str, dict[str, None]] = defaultdict(dict)
    for note in notes:
        name, colon, text = note.partition(": ")
        files[colon + text if colon else note][name if colon else ""] = None
    return [
        next(iter(names)) + (f" and {len(names) - 1:,} more" if len(names) > 1 else "") + text
        for text, names in files.items()
    ]
