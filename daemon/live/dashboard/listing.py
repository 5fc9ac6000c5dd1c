"""A table that the server pages, and whose cells may have a colour or a link."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from tidewheel.daemon.live.dashboard.selection import Selection
from tidewheel.daemon.report.blocks import tone
from tidewheel.daemon.report.text import shown

T = TypeVar("T")
Plain = dict[str, Any]  # a row of a query, or a part of the status
Tone = Literal["", "good", "bad", "warning"]
PAGE = 50  # rows


class ListingCell(NamedTuple):
    text: str
    kind: Literal["words", "figure", "sentence"] = "words"  # a sentence comes last, and goes under its row on a phone
    tone: Tone = ""
    link: str = ""


class Row(NamedTuple):
    key: object  # by which an update knows it again
    cells: Mapping[str, ListingCell]  # by heading
    mark: Literal["", "bad", "warning", "chosen"] = ""


class Listing(NamedTuple):
    title: str
    rows: Sequence[Row]
    links: Mapping[str, str] = {}  # to its other pages, by their words
    note: str = ""
    is_log: bool = False  # whether new rows push the others down


def figure(value: float | None, spec: str) -> ListingCell:
    return ListingCell(shown(value, spec), "figure")


def gain(value: float | None, spec: str = "+z,.2f") -> ListingCell:
    return ListingCell(shown(value, spec), "figure", tone(value or 0))


def price(value: float | None) -> ListingCell:
    return figure(value, ",.7g")


def units(value: float | None) -> ListingCell:
    """A part of a unit, as of a coin, keeps all its digits."""
    if not value:
        return ListingCell("-", "figure")
    return ListingCell(format(value, "+,.4f" if abs(value) >= 1 else "+f").rstrip("0").removesuffix("."), "figure")


def sentence(*parts: str | None) -> ListingCell:
    return ListingCell("; ".join(dict.fromkeys(filter(None, parts))), "sentence")


def one_page(items: Sequence[T], selection: Selection) -> tuple[Sequence[T], dict[str, str]]:
    """The selected page of a list, and the links to those on either side."""
    skip, links = selection.skip, {}
    if skip:
        links["Previous"] = selection.link(skip=max(0, skip - PAGE))
    if skip + PAGE < len(items):
        links["Next"] = selection.link(skip=skip + PAGE)
    return items[skip : skip + PAGE], links
