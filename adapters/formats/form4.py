"""SEC ownership forms (3, 4 and 5): a full submission as EDGAR serves it, or the bare XML inside one."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from datetime import date, timedelta
from functools import lru_cache
from hashlib import sha256
from itertools import islice
from math import isfinite
from typing import Any
from unicodedata import normalize

import msgspec
from lxml import etree

from tidewheel.daemon.core.errors import InputError
from tidewheel.daemon.core.events import Filing, Owner, Transaction
from tidewheel.daemon.core.instruments import canonical
from tidewheel.daemon.core.times import MINUTE, SECOND, after_day, new_york_time, to_time
from tidewheel.daemon.insiders.purchases import class_named
from tidewheel.daemon.support.processes import ProcessPool, cores

MAX_SUBMISSION = 32 * 2**20  # with its exhibits
MAX_XML = 2 * 2**20  # a form has at most 30 rows in a table, and the largest are a tenth of this
FORMS = frozenset({"3", "3/A", "4", "4/A", "5", "5/A"})
FLAGS = {"1": True, "true": True, "0": False, "false": False}
ACQUIRED = {"A": True, "D": False}
DIRECT = {"D": True, "I": False}

_EDGAR_OPENS = 6  # o'clock in New York
_WEEKDAYS_TO_FILE = 3  # the law's two business days, and one for a holiday
_ACCEPTED = re.compile(rb"<ACCEPTANCE-DATETIME>\s*(\d{8})([01]\d|2[0-3])([0-5]\d)([0-5]\d)")
_FILED = re.compile(rb"(?:FILED AS OF DATE:|<FILING-DATE>)\s*(\d{8})")
_ACCESSION = re.compile(rb"ACCESSION[ -]NUMBER[:>]\s*(\d{10}-\d\d-\d{6})")
_ACCESSION_IN_NAME = re.compile(r"(?<!\d)(\d{10})-?(\d\d)-?(\d{6})(?!\d)")
_TICKER = re.compile(r"[\s(\['\"$*]*([A-Z][A-Z0-9]{0,6}(?:[-./ ][A-Z])?)(?![\w$:]|-\d)")
_NO_TICKER = ("NONE", "N/A", "N.A", "NA", "NO", "NOT")
_EXCHANGE = re.compile(r"^\W*(?:NYSE|NASDAQ|AMEX|OTC)[A-Z ]{0,12}[:/-]")
_BETWEEN_SYMBOLS = re.compile(r"[,;&|]\s*|\s+and\s+|(?<=\w)\s*[\s/]\s*(?=[A-Z]{2})", re.IGNORECASE)
_PARSER = etree.XMLParser(
    resolve_entities=False, no_network=True, load_dtd=False, remove_comments=True, remove_pis=True, collect_ids=False
)
_TABLES = ("nonDerivativeTable", "derivativeTable")
_ROWS = ("nonDerivativeTransaction", "derivativeTransaction")
_DATES = ("signatureDate", "periodOfReport")
_HEADING = ("documentType", "issuerCik", "issuerName", "issuerTradingSymbol", "aff10b5One")
_OWNER = ("rptOwnerCik", "rptOwnerName", "isDirector", "isOfficer", "isTenPercentOwner", "isOther", "officerTitle")

Document = tuple[str, bytes]  # its name and content
Parsed = Filing | tuple[str, str]  # or its name, and why it is none

_ALONE = 1000  # so few forms are done before a worker could start
_BATCH_BYTES = 2**20


class RateLimited(InputError):
    """Raised when what should be a filing is the page that the SEC sends to those who ask too fast."""


def parse(content: bytes, name: str = "") -> Filing:
    """Read one form, or raise `InputError` with the reason. Bare XML takes its accession from `name`, if it can."""
    if not content:
        raise InputError("it is empty")
    if (start := content.find(b"<XML>")) >= 0:
        end = content.find(b"</XML>", start)
        if end < 0:
            raise InputError("it is cut short; download it again")
        header, xml = content[:start], content[start + len(b"<XML>") : end]
    elif b"Request Rate Threshold Exceeded" in content or b"Undeclared Automated Tool" in content:
        raise RateLimited("it is the SEC's rate-limit page, not a filing; download it again")
    elif _ACCESSION.search(content, 0, 2000):
        raise InputError("it holds no XML: it is cut short, not an ownership form, or from before mid-2003")
    else:
        header, xml = b"", content

    root = _root(xml)
    heading = _texts(root, _HEADING)
    if (form := heading.get("documentType", "")) not in FORMS:
        raise InputError(f"its document type is {form[:20]!r}, not 3, 4 or 5")
    if (issuer_cik := cik(heading.get("issuerCik", ""))) is None:
        raise InputError("it gives no issuer CIK")
    filed_on, known_at = _times(header, root)
    owners = tuple(map(_owner, root.iterchildren("reportingOwner")))
    rows = tuple(_transaction(row) for table in root.iterchildren(*_TABLES) for row in table.iterchildren(*_ROWS))
    accession = stated[1].decode() if (stated := _ACCESSION.search(header)) else accession_in(name)
    return Filing(
        known_at,
        traded_symbol(heading.get("issuerTradingSymbol", ""), rows),
        accession or stand_in(form, issuer_cik, filed_on, _values(owners), _values(rows)),
        form,
        issuer_cik,
        heading.get("issuerName", ""),
        to_time(filed_on),
        owners,
        rows,
        FLAGS.get(heading.get("aff10b5One", "").lower()),
    )


@lru_cache(4096)
def ticker(text: str) -> str:
    """The first symbol in what a filer typed, such as "NYSE: GLS", "(SIRI)" or "AMC/APE"; empty for "none"."""
    found = _TICKER.match(_EXCHANGE.sub("", normalize("NFKC", text[:100]).upper()))
    return canonical(found[1].replace(" ", ".")) if found and found[1] not in _NO_TICKER else ""


def traded_symbol(text: str, rows: Sequence[Transaction]) -> str:
    """Of the symbols that a filer typed, the one whose class of shares was traded."""
    if not (first := ticker(text)):
        return ""
    others = [] if first == text else map(ticker, _BETWEEN_SYMBOLS.split(text[:100]))
    return share_class(list(dict.fromkeys([first, *filter(None, others)])), rows)


def share_class(symbols: Sequence[str], rows: Sequence[Transaction]) -> str:
    """Of one issuer's symbols, the one that the title of the largest purchase, or else trade, points to.

    "Class B" is the symbol that ends in B, or else the first that ends in no other class's letter.
    """
    if len(symbols) == 1 or not rows:
        return symbols[0]
    main = max(rows, key=lambda row: (not row.derivative, row.code == "P", row.shares or 0))
    if not (named := class_named(main.security)):
        return symbols[0]
    letters = {symbol: _class_letter(symbol, symbols) for symbol in symbols}
    return min(symbols, key=lambda symbol: (letters[symbol] != named, letters[symbol] in ("A", "B", "C")))


def _class_letter(symbol: str, symbols: Sequence[str]) -> str:
    """The letter by which a symbol differs from its fellows, as in LEN.B beside LEN, and FOXA beside FOX."""
    stem = symbol[:-1].rstrip(".-")
    fellows = (other for other in symbols if other != symbol)
    return symbol[-1] if any(stem in (other, other[:-1].rstrip(".-")) for other in fellows) else ""


def tidy(text: str) -> str:
    return " ".join(text.split())


def cik(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) <= 10 else None


def amount(text: str) -> float | None:
    try:
        value = float(text)
    except ValueError:
        return None
    return value if isfinite(value) else None


def accession_in(text: str) -> str:
    """The last accession number in a path or a cell, in its dashed form; empty if there is none."""
    found = _ACCESSION_IN_NAME.findall(text)
    return "-".join(found[-1]) if found else ""


def stand_in(*identity: object) -> str:
    """A key for a filing whose source gives no accession number."""
    return f"none-{sha256(msgspec.json.encode(identity)).hexdigest()[:15]}"


def xml_root(xml: bytes) -> Any:
    """Parse with entities and the network off."""
    if len(xml) > MAX_XML:
        raise InputError(f"its XML is larger than the limit of {MAX_XML // 2**20} MB")
    try:
        return etree.fromstring(xml.lstrip(), _PARSER)
    except etree.XMLSyntaxError as error:
        raise InputError(f"it is not well-formed XML ({tidy(error.msg)})") from None


def _values(parts: tuple[Owner | Transaction, ...]) -> list[tuple[object, ...]]:
    """Their fields without the names. A stand-in key is stored, so it must stay the same from release to release."""
    return list(map(msgspec.structs.astuple, parts))


def _root(xml: bytes) -> Any:
    root = xml_root(xml)
    if root.tag != "ownershipDocument":
        raise InputError("it is not an ownership form's XML; take the filing's complete submission text file")
    if root.getroottree().docinfo.doctype:
        raise InputError("it declares a DOCTYPE, which EDGAR forbids; entities are never expanded")
    return root


def _times(header: bytes, root: Any) -> tuple[date, int]:
    """The filing date, and when the form was known. Bare XML has only the date on which it was signed."""
    accepted, stated = _ACCEPTED.search(header), _FILED.search(header)
    if dated := stated or accepted:
        filed = _date(dated[1].decode())
    else:
        signed, period = ([_date(each.text or "") for each in root.iter(tag)] for tag in _DATES)
        filed = max(filter(None, signed + period)) if any(signed) else None  # signatures get the year wrong
    if not filed or not 1990 <= filed.year <= 2200:
        raise InputError("it has no possible filing date or signature date")
    if not dated:
        days = (filed + timedelta(days=count) for count in range(1, 8))
        return filed, after_day([day for day in days if day.weekday() < 5][_WEEKDAYS_TO_FILE - 1])
    if not accepted or not (day := _date(accepted[1].decode())) or day.year > 2200:
        return filed, after_day(filed)
    time = new_york_time(day, int(accepted[2])) + int(accepted[3]) * MINUTE + int(accepted[4]) * SECOND
    # A form accepted after hours is dated, and published, on the next business day.
    return filed, time if day >= filed else new_york_time(filed, _EDGAR_OPENS)


def _date(text: str) -> date | None:
    try:
        return date.fromisoformat(text.strip()[:10])  # a zone offset may follow
    except ValueError:
        return None


@lru_cache(4096)
def _midnight(text: str) -> int | None:
    day = _date(text)
    return to_time(day) if day else None


def _texts(element: Any, tags: tuple[str, ...]) -> dict[str, str]:
    return {each.tag: tidy(text) for each in element.iter(*tags) if (text := each.text)}


def _owner(element: Any) -> Owner:
    get = _texts(element, _OWNER).get
    director, officer, ten_percent, other = (FLAGS.get(get(flag, "").lower(), False) for flag in _OWNER[2:6])
    name, title = get("rptOwnerName", ""), get("officerTitle", "")
    return Owner(cik(get("rptOwnerCik", "")), name, director, officer, ten_percent, other, title)


def _transaction(row: Any) -> Transaction:
    # Each figure is a <value> under its name. The code alone is bare.
    get = {each.getparent().tag: text for each in row.iter("value", "transactionCode") if (text := each.text)}.get
    return Transaction(
        row.tag == "derivativeTransaction",
        tidy(get("securityTitle", "")),
        _midnight(get("transactionDate", "")),
        get("transactionCoding", "").strip().upper(),
        ACQUIRED.get(get("transactionAcquiredDisposedCode", "").strip().upper()),
        amount(get("transactionShares", "")),
        amount(get("transactionPricePerShare", "")),
        amount(get("sharesOwnedFollowingTransaction", "")),
        DIRECT.get(get("directOrIndirectOwnership", "").strip().upper()),
    )


def parse_all(documents: Iterable[Document], workers: int | None = None) -> Iterator[Parsed]:
    """Parse documents in order, with one batch in hand for each worker. By default each core has a worker."""
    documents = iter(documents)
    workers = workers or cores()
    yield from map(_parse_or_explain, islice(documents, _ALONE) if workers > 1 else documents)
    with closing(ProcessPool(workers, _serve)) as pool:
        for _, parsed in pool.map(_batches(documents), ordered=True):
            yield from parsed


def _parse_or_explain(document: Document) -> Parsed:
    name, content = document
    try:
        return parse(content, name)
    except InputError as error:
        return name, str(error)


def _batches(documents: Iterator[Document]) -> Iterator[list[Document]]:
    batch, size = [], 0
    for document in documents:
        batch.append(document)
        if (size := size + len(document[1]) + 1000) > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _serve(batches: Iterator[list[Document]]) -> Iterator[list[Parsed]]:
    for batch in batches:
        yield list(map(_parse_or_explain, batch))
