"""Which stocks are in the universe, and when: dated spells, joinings and leavings, dated lists, or a plain list."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from tidewheel.adapters.formats import sessions
from tidewheel.adapters.formats.cells import as_symbol
from tidewheel.adapters.formats.cells.stamps import NO_TIME
from tidewheel.adapters.formats.layout import key
from tidewheel.adapters.formats.settings import FileSettings
from tidewheel.adapters.formats.sources import sources
from tidewheel.adapters.formats.symbol_lists import is_ticker, read_list
from tidewheel.adapters.formats.table import SYMBOL, FileTable
from tidewheel.adapters.formats.table_parsing import best_sheet, parse_table
from tidewheel.adapters.formats.workbooks import is_workbook
from tidewheel.daemon.core.errors import InputError, some
from tidewheel.daemon.core.feed import DataRequest, Member, Recording
from tidewheel.daemon.core.instruments import Instruments
from tidewheel.daemon.core.times import DAY, FOREVER

COLUMNS = {
    "symbol": (*SYMBOL, "code", "stock"),
    "cik": ("central index key", "cik str", "cik number"),
    "start": ("start date", "from", "from date", "date added", "date first added", "added", "joined"),
    "end": ("end date", "to", "to date", "until", "date removed", "removed", "left"),
    "date": ("as of", "as of date", "effective date", "known_at"),
    "change": ("action", "event"),
}
SURVIVORS_ONLY = "the universe is survivors only: with no past members, results leave out the stocks that failed"

_JOINS, _LEAVES = "add|added|addition|join|joined", "remove|removed|removal|leave|left|delete|deleted|deletion"


def load(settings: FileSettings, wanted: DataRequest) -> Recording:
    tables = [_table(source.read(), source.name, settings) for source in sources(settings.paths)]
    return _recording(tables)


def parse_membership(data: bytes, name: str, instruments: Instruments) -> Recording:
    """The universe in a file's bytes, with notes on bad rows and survivorship."""
    return _recording([_table(data, name, FileSettings(kind="membership", instruments=instruments))])


def _table(data: bytes, name: str, settings: FileSettings) -> FileTable:
    remark = ""
    if is_workbook(data):
        data, remark = best_sheet(data, name, settings, COLUMNS)
    listed = None if settings.columns else read_list(data, COLUMNS, settings.instruments)
    unnamed = partial(_unnamed, settings.instruments) if listed else None
    table = parse_table(listed.table if listed else data, name, settings, COLUMNS, unnamed=unnamed)
    if remark:
        table.note(remark)
    if listed and listed.titles:
        table.note(f"taken for a title, and not for symbols: {some(repr(title[:60]) for title in listed.titles)}")
    if listed and not table.layout.headed and "" in table.layout.header:
        table.note(f"it has no header, and is not read from column {table.layout.header.index('') + 1} on")
    return table


def _unnamed(instruments: Instruments, row: Sequence[str]) -> list[str]:
    """Name the cells of a row with no header: a symbol and then, perhaps, dates or remarks."""
    if not is_ticker(row[0], instruments) or key(row[0]) in COLUMNS["symbol"]:
        return []
    dated = len(row) > 1 and re.match(r"\d+[-/.]", row[1])
    return ["symbol", *(("start", "end") if dated else ()), *[""] * len(row)][: len(row)]


def _recording(tables: Sequence[FileTable]) -> Recording:
    members = _merged([member for table in tables for member in _members(table)])
    notes = [note for table in tables for note in table.notes()]
    if not members:
        raise InputError(f"{tables[0].name} lists no symbols")
    if all(member.end == FOREVER for member in members):
        notes.append(f"{tables[0].name}: {SURVIVORS_ONLY}")
    return Recording(universe=members, notes=notes)


def _members(table: FileTable) -> Iterator[Member]:
    table.require("symbol")
    texts, codes = table.labels("symbol")
    dated = table.preferred("start", "date") == "date"
    lists = [list(map(as_symbol, re.split("[,;]", text.partition("#")[0].strip(" ,;")))) for text in texts]
    table.good &= ~table.map("symbol", lambda text: text.startswith("#"), bool)
    unreadable = np.array([not all(name and " " not in name for name in names) for names in lists], bool)
    table.reject(unreadable[codes], "no symbol")
    starts, ends = table.days("date" if dated else "start", required=dated), table.days("end")
    table.reject((ends > NO_TIME) & (ends < starts), "it ends before it starts")
    ciks = table.numbers("cik", whole=True)
    table.reject((ciks < 0) | (ciks >= 1e10) | (ciks % 1 > 0), "an impossible CIK")
    joins, leaves = table.matches("change", _JOINS), table.matches("change", _LEAVES)
    changes = dated and "change" in table
    if changes:
        table.reject(~joins & ~leaves, "neither added nor removed")

    rows = np.flatnonzero(table.good)
    entries = [(row, symbol) for row in rows[np.argsort(starts[rows], kind="stable")] for symbol in lists[codes[row]]]
    if dated and not changes and "end" not in table and len({symbol for _, symbol in entries}) < len(entries):
        days = np.unique(starts[rows])  # each day's list stands until the next
        ends = np.append(days, NO_TIME)[np.searchsorted(days, starts, side="right")]

    def midnight(day: int, symbol: str, blank: int) -> int:
        calendar = table.settings.instruments[symbol].calendar
        return blank if day == NO_TIME else max(sessions.midnight(int(day) // DAY, calendar), 0)

    spells: dict[str, list[Member]] = defaultdict(list)
    for row, symbol in entries:
        cik, time = int(ciks[row]) if ciks[row] > 0 else None, midnight(starts[row], symbol, 0)
        if changes and leaves[row]:
            joined = spells[symbol].pop() if spells[symbol] else Member(symbol, cik)
            spells[symbol].append(Member(symbol, joined.cik, joined.start, min(time, joined.end)))
        else:
            spells[symbol].append(Member(symbol, cik, time, midnight(ends[row], symbol, FOREVER)))
    for theirs in spells.values():
        yield from theirs


def _merged(members: list[Member]) -> list[Member]:
    """One spell for each unbroken stay. A list with CIKs lends them to the spells that it overlaps."""
    merged: list[Member] = []
    for member in sorted(members, key=lambda member: (member.symbol, member.start)):
        last = merged[-1] if merged and merged[-1].symbol == member.symbol else None
        if last and member.start <= last.end and (member.cik == last.cik or not (member.cik and last.cik)):
            merged[-1] = Member(member.symbol, last.cik or member.cik, last.start, max(last.end, member.end))
        elif member.start < member.end:
            merged.append(member)
    return merged
