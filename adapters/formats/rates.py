"""Policy rates in percent: a row for each date and currency, as the BIS gives them, or a column for each currency."""

import re
from collections.abc import Iterable
from operator import attrgetter

import numpy as np

from tidewheel.adapters.formats.cells import as_symbol
from tidewheel.adapters.formats.cells.stamps import NO_TIME
from tidewheel.adapters.formats.cells.zones import NEW_YORK_ZONE
from tidewheel.adapters.formats.period_ends import MONTH, are_firsts, ends_of, read_dates
from tidewheel.adapters.formats.settings import FileSettings
from tidewheel.adapters.formats.sources import sources
from tidewheel.adapters.formats.table import FileTable
from tidewheel.adapters.formats.table_parsing import parse_table
from tidewheel.daemon.core.arrays import Flags, Floats, Ints
from tidewheel.daemon.core.errors import InputError, some
from tidewheel.daemon.core.events import Rate
from tidewheel.daemon.core.feed import DataRequest, Recording
from tidewheel.daemon.core.symbols import CURRENCIES
from tidewheel.daemon.core.times import DAY, iso

_COVERED = (
    "ARS AUD BRL CAD CHF CLP CNY COP CZK DKK GBP HKD HUF IDR ILS INR ISK JPY KRW MXN MYR NOK NZD PEN PHP PLN RON RUB "
    "SAR SEK THB TRY USD ZAR"
)
BIS_AREAS = {currency: currency[:2] for currency in _COVERED.split()} | {"EUR": "XM"}

_PERCENT = ("rate percent", "rate %", "rate pct", "percent", "obs_value", "obs_value:observation value")
COLUMNS = {
    "known_at": (),
    "date": ("month", "time_period", "time_period:time period or range", "period", "day", "observation date", "from"),
    "currency": ("ccy", "currency code"),
    "area": ("ref_area", "ref_area:reference area", "bis area"),
    "rate": (*_PERCENT, "policy rate", "interest rate", "value"),
    **{code: (f"{code} %", f"{code} percent", f"{code} rate") for code in sorted(CURRENCIES)},
}

_CURRENCY_OF = {area: currency for currency, area in BIS_AREAS.items()}
_SAYS_PERCENT = re.compile(r"%|percent|pct|obs.?value", re.IGNORECASE)
_SAYS_POINTS = re.compile(r"(?<![a-z])bps?(?![a-z])|basis.?points", re.IGNORECASE)
_LOWEST, _HIGHEST = -0.2, 100  # as fractions; Turkey's overnight rate has been thousands of percent
_LIKE_A_FRACTION, _PERHAPS_A_FRACTION = 0.002, 0.01  # what 0.2 and 1 are, when read as percent


def load(settings: FileSettings, wanted: DataRequest) -> Recording:
    """The changes in the files' rates. Where files overlap, the first counts."""
    files = [_read(source.read(), source.name, settings) for source in sources(settings.paths)]
    rates, notes = [rate for found, _ in files for rate in found], [note for _, told in files for note in told]
    if not rates:
        raise InputError("\n".join([f"there are no rates in {settings.paths[0].name}", *notes]))
    last = iso(max(rate.known_at for rate in rates))[:10]
    return Recording(
        events=_changes(rates), notes=[*notes, f"the policy rates end on {last}; the last ones then stand"]
    )


def parse_rates(data: bytes, name: str) -> Recording:
    """The changes in one table's rates, such as a reply of the BIS. Each currency's first rate is one of them."""
    rates, notes = _read(data, name, FileSettings(kind="rates"))
    return Recording(events=_changes(rates), notes=notes)


def _changes(rates: Iterable[Rate]) -> list[Rate]:
    changes = []
    last: dict[str, Rate] = {}
    for rate in sorted(rates, key=attrgetter("known_at", "currency")):
        before = last.get(rate.currency)
        if not before or before.known_at < rate.known_at:
            last[rate.currency] = rate
            if not before or before.rate != rate.rate:
                changes.append(rate)
    return changes


def _read(data: bytes, name: str, settings: FileSettings) -> tuple[list[Rate], list[str]]:
    """Every rate in a table, and the notes on it."""
    table = parse_table(data, name, settings, COLUMNS, dated=("date", "known_at"))
    series = _series(table)
    values = {column: _fractions(table, column) for column, _ in series.values()}
    _check_unit(table, values)
    times, days = _times(table)
    rates, monthly, holed = list[Rate](), [], []
    for currency, (column, is_its) in series.items():
        rows = np.flatnonzero(is_its & table.good & ~np.isnan(values[column]))
        rows = rows[np.argsort(times[rows], kind="stable")]
        known, own = times[rows], values[column][rows]
        clash = (np.diff(known) == 0) & (np.diff(own) != 0)
        table.reject(np.sort(rows[1:][clash]), "another rate for a currency and date already given")
        if len(rows) and (_are_months(days[rows]) or _are_months(days[table.good])):
            known = NEW_YORK_ZONE.to_utc(ends_of(days[rows], MONTH))
            monthly.append(currency)
            holed += [currency] if (np.diff(known) > 32 * DAY).any() else []
        rates += [Rate(time, currency, rate) for time, rate in zip(known.tolist(), own.tolist(), strict=True)]
    if monthly:
        table.note(f"monthly rates are known only once their month has ended: {some(monthly)}")
    if holed:
        table.note(f"where a month has no rate, the one before it stands: {some(holed)}")
    return rates, table.notes()


def _series(table: FileTable) -> dict[str, tuple[str, Flags]]:
    """Each currency's column, and its rows."""
    wide = [code for code in sorted(CURRENCIES) if code in table]
    layout = table.preferred("currency", "area", *wide)
    if layout == "currency":
        names = table.map("currency", as_symbol)
        for name in sorted(set(names) - CURRENCIES):
            table.reject(names == name, f"an unknown currency, {name[:20]!r}" if name else "no currency")
    elif layout == "area":
        names = table.map("area", lambda text: _CURRENCY_OF.get(text.partition(":")[0].strip().upper(), ""))
        table.reject(names == "", "an area whose currency is not known", fault=False)
    elif wide:
        return {code: (code, np.ones(len(table), bool)) for code in wide}
    else:
        raise InputError(
            f"{table.name} does not say which currency its rates are of; give it a currency column, or name each "
            'currency\'s own with columns = { USD = "..." }'
        )
    table.require("rate")
    return {code: ("rate", names == code) for code in sorted(CURRENCIES.intersection(names))}


def _fractions(table: FileTable, column: str) -> Floats:
    """A column of percentages as fractions, NaN where blank."""
    values = table.numbers(column)  # which has divided those with a % sign
    in_points = _SAYS_POINTS.search(table.heading(column))
    if in_points:
        table.note(f"the rates under {table.heading(column)} are read as basis points")
    values = np.where(_has_sign(table, column), values, values / (10_000 if in_points else 100)).round(10)
    table.reject((values < _LOWEST) | (values > _HIGHEST), "an impossible rate")
    return values


def _has_sign(table: FileTable, column: str) -> Flags:
    return table.map(column, lambda text: "%" in text, bool)


def _check_unit(table: FileTable, values: dict[str, Floats]) -> None:
    """Refuse or note rates so small that they may be fractions, unless the file says that they are percentages."""
    unmarked = [
        np.abs(rates[table.good])
        for column, rates in values.items()
        if not _SAYS_PERCENT.search(table.heading(column)) and not _has_sign(table, column).any()
        if not _SAYS_POINTS.search(table.heading(column))
    ]
    if table.is_sheet and not any((np.abs(rates) >= _LIKE_A_FRACTION).any() for rates in values.values()):
        table.note("a cell that is formatted to show 5% holds 0.05, which is read as 0.05%; write it as 5")
    largest = max((np.fmax.reduce(rates, initial=0) for rates in unmarked), default=0)
    doubt = f"no rate is above {largest * 100:g}, so they may be fractions, but they are read as percent"
    if 0 < largest < _LIKE_A_FRACTION:
        raise InputError(
            f"{table.name}: {doubt}. Write 5% as 5; or if they are in percent, put (%) after the column's heading"
        )
    if 0 < largest < _PERHAPS_A_FRACTION:
        table.note(doubt)


def _times(table: FileTable) -> tuple[Ints, Ints]:
    """When each row is known; and its date, which for a month is the 1st, or `NO_TIME` if it has none."""
    if table.preferred("known_at", "date") == "known_at":
        return table.times("known_at", required=True), np.full(len(table), NO_TIME)
    table.require("date")
    read, period = read_dates(table, "date")
    if period:
        return NEW_YORK_ZONE.to_utc(ends_of(np.where(read.present, read.local, 0), period)), read.local
    return table.moments(read, "date"), read.local


def _are_months(days: Ints) -> bool:
    """Whether dates stand for their months: all are the 1st, and some follow each other."""
    days = np.unique(days)
    return bool((np.diff(days) <= 31 * DAY).any() and are_firsts(days).all())
