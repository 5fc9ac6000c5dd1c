"""EDGAR's lists of filings: the current-filings Atom feed, the indexes, and the page of quarterly data sets."""

import re
from datetime import date, datetime
from functools import lru_cache

import msgspec

from tidewheel.adapters.formats import form4
from tidewheel.daemon.core.errors import InputError
from tidewheel.daemon.core.times import after_day, to_time

_ATOM = "{http://www.w3.org/2005/Atom}"
_PARTY = re.compile(r"\((\d{10})\) \(([^()]+)\)\s*$")
_INDEX_TAIL = re.compile(r" (\d{1,10}) +(\d{4}-?\d\d-?\d\d) +edgar/data/\d+/(\d{10}-\d\d-\d{6})\.txt")
_DATA_SET = re.compile(r"""["'](?:https://www\.sec\.gov)?(/[\w/-]{1,200}/(\d{4})q([1-4])_form345\.zip)["']""")
_FORM_WIDTH, _NAME_WIDTH = 12, 62


class ListedFiling(msgspec.Struct, frozen=True):
    """One party's mention of a filing. An ownership form is listed for its issuer and for each owner."""

    accession: str
    form: str
    cik: int
    known_at: int
    may_be_issuer: bool = True  # an index does not say

    @property
    def path(self) -> str:
        return f"/Archives/edgar/data/{self.cik}/{self.accession}.txt"


class FeedPage(msgspec.Struct, frozen=True):
    updated: int
    entries: int  # including any that could not be read
    listings: list[ListedFiling]


def read_feed(content: bytes) -> FeedPage:
    root = form4.xml_root(content)
    updated = _moment(root.findtext(f"{_ATOM}updated", ""))
    if root.tag != f"{_ATOM}feed" or updated is None:
        raise InputError("it is not EDGAR's feed of current filings")
    entries, listings = root.findall(f"{_ATOM}entry"), []
    for entry in entries:
        party, category = _PARTY.search(entry.findtext(f"{_ATOM}title", "")), entry.find(f"{_ATOM}category")
        accession = form4.accession_in(entry.findtext(f"{_ATOM}id", ""))
        accepted = _moment(entry.findtext(f"{_ATOM}updated", ""))
        if party and accession and accepted and category is not None:
            listings.append(
                ListedFiling(accession, category.get("term", ""), int(party[1]), accepted, party[2] == "Issuer")
            )
    return FeedPage(updated, len(entries), listings)


def read_index(content: bytes) -> list[ListedFiling]:
    """A daily or quarterly index, in its form, company or master layout."""
    heading, rule, body = content.decode("latin-1").partition("-" * 40)
    if not rule or "Form Type" not in heading:
        raise InputError("it is not an EDGAR index")
    by_company = "Company Name  " in heading and heading.rindex("Company Name") < heading.rindex("Form Type")
    listings = []
    for line in body.split("\n"):
        if line.count("|") >= 4:
            cik, *_, form, day, path = line.split("|")
            line = f" {cik} {day} {path}"
        else:
            form = line[_NAME_WIDTH : _NAME_WIDTH + _FORM_WIDTH] if by_company else line[:_FORM_WIDTH]
        if (tail := _INDEX_TAIL.search(line, 0, 400)) and (known_at := _after(tail[2])):
            listings.append(ListedFiling(tail[3], form.strip(), int(tail[1]), known_at))
    return listings


def data_set_paths(page: bytes) -> dict[date, str]:
    """Each data set's path, by the first day of its quarter. The SEC has moved them before, so they are not guessed."""
    links = _DATA_SET.findall(page.decode("latin-1"))
    return {date(int(year), 3 * int(quarter) - 2, 1): path for path, year, quarter in links if int(year)}


def _moment(text: str) -> int | None:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        return None
    return to_time(moment) if moment.tzinfo else None


@lru_cache(128)
def _after(day: str) -> int | None:
    try:
        return after_day(date.fromisoformat(day))
    except (ValueError, OverflowError):
        return None
