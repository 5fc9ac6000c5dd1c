"""The time, the symbols, the text and the tag of a post, in the ways that files write them."""

import html
import re
from collections.abc import Iterable
from functools import lru_cache
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from tidewheel.adapters.formats.cells import BLANKS, VENUE, is_no_symbol
from tidewheel.adapters.formats.cells.stamps import Stamps
from tidewheel.adapters.formats.table import FileTable
from tidewheel.daemon.core.arrays import Flags, Ints
from tidewheel.daemon.core.errors import InputError
from tidewheel.daemon.core.instruments import canonical

_CASHTAG = re.compile(r"(?<![\w$])\$([A-Za-z][A-Za-z0-9_]{0,11}(?:[.\-/][A-Z]\b|\.[a-z]\b)?)(?!\w)")
_LISTED = re.compile(r"[\w^](?:[\w.\-/=]*\w)?")
_IN_OBJECTS = re.compile(r"""['"]symbol['"]: *u?['"]([^'"]+)""")  # StockTwits' own list, dumped into a cell
_ENTITY = re.compile(r"&(?:#\d{1,7}|#x[\da-fA-F]{1,6}|[a-z]{2,8});")
_TAGS = (
    dict.fromkeys(("bullish", "bull", "positive", "pos", "1", "+1"), 1)
    | dict.fromkeys(("bearish", "bear", "negative", "neg", "-1", "\N{MINUS SIGN}1", "(1)"), -1)
    | dict.fromkeys(("neutral", "none", "unlabelled", "unlabeled", "untagged", "0", *BLANKS), 0)
)
_UNREADABLE = 2
_canonical = lru_cache(maxsize=100_000)(canonical)


def distinct(symbols: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(_canonical, symbols)))


def cashtags(text: str) -> tuple[str, ...]:
    return distinct(_CASHTAG.findall(text))


def listed_symbols(cell: str) -> tuple[str, ...]:
    """Read "AAPL MSFT", "$AAPL,$MSFT", "['AAPL', 'MSFT']" and the like."""
    if is_no_symbol(cell):
        return ()
    return distinct((_IN_OBJECTS if "{" in cell else _LISTED).findall(VENUE.sub("", normalize("NFKC", cell))))


def plain_text(body: str) -> str:
    """Undo StockTwits' escaping for HTML. Only whole entities count, so that "S&P&copy" stays as it is."""
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), body) if "&" in body else body


def stamps(table: FileTable, column: str, required: bool = True) -> Stamps:
    """A column's stamps, with the clock column if there is one. Midnights throughout are taken for dates."""
    apart = column != "known_at" and "clock" in table and table.cells("clock") != table.cells(column)
    return table.stamps(column, "clock" if apart else None, required=required).midnights_as_dates()


def moments(table: FileTable, column: str, required: bool = True) -> tuple[Ints, Flags]:
    """Times in UTC, where a date gives the end of that day in New York; and which rows have a time of day."""
    read = stamps(table, column, required)
    return table.moments(read, column), read.timed


def tags(table: FileTable) -> NDArray[np.int8]:
    texts, codes = table.labels("tag")
    spelled = [re.sub(r"(?<=\d)[.,]0+\b", "", normalize("NFKC", text).lower().rstrip(".!")) for text in texts]
    if "0" in spelled and {"1", "2", "4"} & {*spelled} and -1 not in map(_tag, spelled):
        raise InputError(
            f"{table.name}, column {table.heading('tag')}: with 0 but no -1, 0 may mean bearish or untagged; "
            "write the tags as Bullish, Bearish and blank"
        )
    values = np.array([_tag(text) for text in spelled], np.int8)[codes]
    if (unreadable := values == _UNREADABLE).any():
        example = texts[codes[unreadable.argmax()]][:40]
        table.reject(unreadable, f"{table.heading('tag')} such as {example!r} is not Bullish, Bearish or blank")
    return values


def _tag(text: str) -> int:
    if text.startswith("{"):  # {"sentiment": {"basic": "Bullish"}}
        return int(bool(re.search("""['"]bullish['"]""", text))) - bool(re.search("""['"]bearish['"]""", text))
    return _TAGS.get(text, _UNREADABLE)
