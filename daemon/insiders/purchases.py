"""Which rows of an ownership form are an insider's real purchases of the stock, and why the rest are not."""

import re
from collections import OrderedDict
from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache

from tidewheel.daemon.core.events import Filing, Owner, Transaction
from tidewheel.daemon.core.times import DAY, YEAR
from tidewheel.daemon.insiders import ROLES

REPEAT_WINDOW = 30 * DAY  # how long after a purchase is filed another report of it is looked for
_MAX_REPORTS = 20  # of equal lots that each new one is compared with
_MAX_PRICE = 1e6  # Berkshire's class A shares are the dearest
_MAX_SHARES = 1e10
_MAX_VALUE = 2e10
_MAX_DELAY = 2 * YEAR

# The first of these words decides, as in "Common Stock and preferred share purchase rights".
_SECURITY = re.compile(
    r"\b(?:(common|ordinary|american deposit)|pref|pfd|deposit[ao]ry|warrant|notes?\b|bonds?\b|debenture|option"
    r"|rights?\b|units?,? (?:each )?consist)",
    re.IGNORECASE,
)
_CLASS = re.compile(r"\b(?:class|series|cl\.?)[\s-]*([A-Z])\b", re.IGNORECASE)
_CEO = re.compile(r"\b(?:co-?)?ceo\b|chief exec", re.IGNORECASE)
_CFO = re.compile(r"\bcfo\b|chief financ", re.IGNORECASE)


class Rule(StrEnum):
    """Why a row is no purchase. A row is counted under the first rule that it breaks."""

    CODE = "not an open-market purchase"
    DERIVATIVE = "a derivative"
    AMENDMENT = "an amendment"
    FORM = "not on a Form 4"
    SECURITY = "not the stock itself"
    DISPOSED = "marked as disposed"
    PRICE = "no price, or an impossible one"
    SIZE = "no size, or an impossible one"
    DATE = "traded on no date, after the filing or years before"
    CLASSES = "on a form that buys several classes"
    REPEAT = "already reported in another filing"


def roles(owners: Iterable[Owner]) -> list[str]:
    """Each of `ROLES` that any of a filing's owners has."""
    held: set[str] = set()
    for owner in owners:
        flags = (_CEO.search(owner.title), _CFO.search(owner.title), owner.officer, owner.director, owner.ten_percent)
        held.update(role for role, flag in zip(ROLES, flags, strict=True) if flag)
    return [role for role in ROLES if role in held]


def buyers(filing: Filing) -> frozenset[int | str]:
    return frozenset(owner.cik or owner.name.casefold() for owner in filing.owners) - {""}


def precedence(known_at: int, filed_on: int, rows: int) -> tuple[bool, int, int]:
    """Rank a copy of a filing. The lesser is kept: the one with a time of day, or a filing date, or more rows."""
    guessed = known_at - filed_on > 2 * DAY  # from a signature, which can be months older than the filing
    return guessed, known_at, -rows


def class_named(title: str) -> str:
    """The letter in a security's title such as "Class B Common Stock"; empty if it has none."""
    return named[1].upper() if (named := _CLASS.search(title)) else ""


def broken_rules(filing: Filing) -> list[Rule | None]:
    """The first rule that each row breaks, of those that need no other filing."""
    rules = [_broken_rule(filing, row) for row in filing.transactions]
    bought = {class_named(row.security) for row, rule in zip(filing.transactions, rules, strict=True) if not rule}
    # A filing has one symbol, and need not say which of the classes that is.
    return [rule or Rule.CLASSES for rule in rules] if len(bought) > 1 else rules


def _broken_rule(filing: Filing, row: Transaction) -> Rule | None:
    if row.code != "P":
        return Rule.CODE
    if row.derivative:
        return Rule.DERIVATIVE
    if filing.form != "4":
        return Rule.AMENDMENT if filing.form.endswith("/A") else Rule.FORM
    if not _is_the_stock(row.security):
        return Rule.SECURITY
    if row.acquired is False:
        return Rule.DISPOSED
    if row.price is None or not 0 < row.price <= _MAX_PRICE:
        return Rule.PRICE
    if row.shares is None or not 0 < row.shares <= _MAX_SHARES or row.shares * row.price > _MAX_VALUE:
        return Rule.SIZE
    if row.traded_at is None or not 0 <= filing.filed_on - row.traded_at <= _MAX_DELAY:
        return Rule.DATE
    return None


@lru_cache(4096)
def _is_the_stock(title: str) -> bool:
    word = _SECURITY.search(title)
    return not word or bool(word[1])


class Cleaner:
    """Applies every rule to filings that come oldest first."""

    def __init__(self) -> None:
        self._reports: OrderedDict[tuple[object, ...], list[tuple[Filing, Transaction]]] = OrderedDict()

    def verdicts(self, filing: Filing) -> list[Rule | None]:
        """For each row, the rule that it breaks, or None for a purchase."""
        while self._reports and next(iter(self._reports.values()))[-1][0].known_at < filing.known_at - REPEAT_WINDOW:
            self._reports.popitem(last=False)
        rows = zip(filing.transactions, broken_rules(filing), strict=True)
        return [rule or self._repeat(filing, row) for row, rule in rows]

    def _repeat(self, filing: Filing, row: Transaction) -> Rule | None:
        lot = (filing.symbol or filing.issuer_cik, row.traded_at, row.shares, round(row.price or 0, 2))
        earlier = self._reports.setdefault(lot, [])
        self._reports.move_to_end(lot)
        repeated = any(_same_purchase(filing, row, *report) for report in earlier)
        if not earlier or earlier[-1][0] is not filing:  # equal lots in one filing are separate purchases
            earlier[:] = [*earlier[-_MAX_REPORTS:], (filing, row)]
        return Rule.REPEAT if repeated else None


def _same_purchase(filing: Filing, row: Transaction, other: Filing, other_row: Transaction) -> bool:
    """Whether two equal lots are one. A fund and its partners each report it; two directors may just buy alike."""
    if other is filing or other.known_at < filing.known_at - REPEAT_WINDOW:
        return False
    known = row.shares_after is not None and other_row.shares_after is not None
    if known and row.shares_after != other_row.shares_after:
        return False
    if buyers(filing) & buyers(other):
        return True
    if (filing.issuer_cik is None) != (other.issuer_cik is None):
        return True  # two sources, of which one names its buyers and the other numbers them
    large_holders = all("ten_percent" in roles(each.owners) for each in (filing, other))
    shared_holding = known and not (row.direct and other_row.direct) and row.shares_after != row.shares
    return large_holders or shared_holding
