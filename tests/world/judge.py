"""Plain arithmetic on the true market, set against the ledger's tables. It imports nothing of Tidewheel's."""

import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from math import isclose
from typing import NamedTuple

from tests.world.market import DAY, HOUR, MINUTE, SECOND, at, day_of, days, iso
from tests.world.services import NEVER, SECRET, published

_CENT = 0.011
_SETTLING = 2 * HOUR  # after a trouble, in which health may still be bad
_WATCHDOG = 120 * SECOND


class Trade(NamedTuple):
    time: int
    book: str
    asset: object
    units: float
    price: float
    origin: str
    reason: str
    resting: bool


class Judge:
    def __init__(self, scenario, evidence, financing_rate):
        self._scenario, self._evidence, self._financing_rate = scenario, evidence, financing_rate
        self._assets = {each.symbol_at(time): each for each in scenario.assets for time in (0, NEVER)}
        with closing(sqlite3.connect(evidence.db)) as db:
            fills = db.execute(
                """SELECT fill.time, fill.strategy, fill.symbol, fill.fixed_units / 1e6, price, origin, reason, type
                FROM fill_log AS fill JOIN order_log ON order_log.rowid =
                    (SELECT min(rowid) FROM order_log WHERE id = order_id)"""
            )
            self._trades = [Trade(*row[:2], self._assets[row[2]], *row[3:7], row[7] != "market") for row in fills]
            self._rows = db.execute("SELECT time, strategy, equity / 1e6, funded / 1e6 FROM mark_log").fetchall()
            self._positions = db.execute("SELECT strategy, symbol, units FROM positions").fetchall()
            self._charges = db.execute(
                "SELECT time, strategy, cash / 1e6 FROM entry_log WHERE kind = 'financing'"
            ).fetchall()
            self._halts = db.execute("SELECT time, reason FROM halt_log WHERE strategy = 'holder'").fetchall()
            self._alerts = db.execute("SELECT kind, message FROM alert_log").fetchall()

    def faults(self):
        """Each broken promise, as the name of its check and what was wrong."""
        checks = ("survival", "fills", "holdings", "equity", "financing", "health", "secrets", "verify")
        return [(check, fault) for check in checks for fault in getattr(self, f"_{check}")()]

    def _survival(self):
        for crash in self._evidence.crashes:
            yield f"the daemon stopped: {crash}"
        if self._evidence.longest_silence > _WATCHDOG:
            yield f"the watchdog was not fed for {self._evidence.longest_silence / SECOND:g} s"

    def _fills(self):
        """Every fill is at a price that the market had after its strategy last heard anything."""
        flatten = min((each.start for each in self._scenario.of_kind("flatten")), default=0)
        for trade in self._trades:
            asset, said = trade.asset, f"{trade.book} traded {trade.asset.symbol} at {trade.price} on {iso(trade.time)}"
            heard = flatten if trade.origin == "operator" else self._evidence.decided.get((trade.book, trade.reason), 0)
            if trade.origin == "broker":
                if not any(each.kind == "delisting" and each.value == trade.price for each in asset.actions):
                    yield f"{said}, which is no payout"
                continue
            last, first = asset.prices_at(trade.time)
            if trade.origin in ("margin", "suspension"):
                yield f"{said} for no cause: {trade.reason}"
            elif trade.time < heard:
                yield f"{said}, before it had heard what led to that, at {iso(heard)}"
            elif trade.resting:
                low, high = asset.range(max(heard, trade.time - asset.length), trade.time)
                if not low * (1 - 1e-9) <= trade.price <= high * (1 + 1e-9):
                    yield f"{said}, while it traded from {low} to {high}"
            elif trade.price != first and (trade.price != last or trade.time == heard):
                yield f"{said}, while it traded at {last} and {first}"

    def _holdings(self):
        """Every book ends with its true positions, and the one that holds has bought each symbol once."""
        end = self._scenario.end
        held = {(book, symbol): units for book, symbol, units in self._positions}
        for book in sorted({each.book for each in self._trades}):
            for asset in self._scenario.assets:
                true, found = self._units(book, asset, end), held.pop((book, asset.symbol_at(end)), 0)
                if not isclose(true, found, abs_tol=1e-3):
                    yield f"{book} ends with {found} {asset.symbol_at(end)}, and not {true}"
        yield from (f"{book} ends with {units} {symbol}, which is gone" for (book, symbol), units in held.items())
        buys = Counter(each.asset for each in self._trades if each.book == "holder" and each.origin != "broker")
        # Until a split is reported, its jump is a loss to the daemon, which may rightly halt on it.
        may_halt = self._has_late_split()
        for asset in self._scenario.assets:
            if buys[asset] > 1 or not (buys[asset] or asset.bars[-1].end < end or (may_halt and self._halts)):
                yield f"holder bought {asset.symbol} {buys[asset]} times"
        if self._halts and not may_halt:
            yield f"holder was halted at {iso(self._halts[0][0])}, on no true loss: {self._halts[0][1]}"

    def _equity(self):
        """Each session has one row, at its own prices."""
        scenario = self._scenario
        for book in sorted({row[1] for row in self._rows}):
            (opened, *_), *rows = [row for row in self._rows if row[1] == book]
            times = [row[0] for row in rows]
            if times != sorted(set(times)):
                yield f"the equity rows of {book} are doubled or out of order"
            opened = max(opened, *(start for start, _ in self._evidence.lives[:1]))
            for day in days(day_of(opened), day_of(scenario.end - DAY)):
                end = at(day, 17)
                if end > opened and self._is_session(end) != (end in times):
                    yield f"{book} has {times.count(end)} equity rows for {day}"
            for time, _, equity, funded in rows:
                if time > scenario.end:
                    yield f"{book} has an equity row for {iso(time)}, which has not come"
                elif (true := self._true_equity(book, time, funded)) and abs(true - equity) > _CENT:
                    yield f"the equity of {book} on {day_of(time)} is {equity:.2f}, and not {true:.2f}"

    def _financing(self):
        """No night is charged twice, or before it has come."""
        nights = defaultdict(float)
        for time, book, cash in self._charges:
            nights[book, time] -= cash
        for (book, time), charge in nights.items():
            pairs = [each for each in self._scenario.assets if not each.is_stock]
            most = sum(abs(self._units(book, each, time)) * (each.symbol == "USDJPY" or 1.3) for each in pairs)
            if charge > _CENT and (
                time > self._scenario.end or (book == "holder" and charge > 1.2 * most * self._financing_rate / 365)
            ):
                yield f"{book} was charged {charge:.2f} for the night of {day_of(time)}"

    def _health(self):
        """Health is bad while a fault lasts, names it, and is good soon after."""
        for time, is_good, words in self._evidence.probes:
            started = max(start for start, _ in self._evidence.lives if start <= time)
            for name in self._faults_to_name(time, started):
                if is_good or name not in words:
                    yield f"health at {iso(time)} does not name the {name}: {words}"
            if not is_good and not self._may_be_unwell(time, started):
                yield f"health at {iso(time)} is bad for no cause: {words}"
        for step in self._scenario.of_kind("clock"):
            is_seen = any(start < step.start and step.end < end for start, end in self._evidence.lives)
            if is_seen and not any("clock" in message for _, message in self._alerts):
                yield "no alert names the clock"

    def _secrets(self):
        if SECRET in self._evidence.log:
            yield "a secret is in the log"
        for path in self._evidence.db.parent.rglob("*"):
            if path.is_file() and SECRET.encode() in path.read_bytes():
                yield f"a secret is in {path.name}"

    def _verify(self):
        if self._evidence.verify_problem:
            yield self._evidence.verify_problem

    def _units(self, book, asset, time):
        if any(each.kind == "delisting" and each.time <= time for each in asset.actions):
            return 0
        return sum(each.units * asset.splits(each.time, time) for each in self._own(book, asset, time))

    def _own(self, book, asset, time):
        trades = (each for each in self._trades if each.book == book and each.asset is asset)
        # FX opens at the very instant at which the day before ends.
        trades = (each for each in trades if each.time != time or each.price != asset.prices_at(time)[1])
        return [each for each in trades if each.time <= time and each.origin != "broker"]

    def _true_equity(self, book, time, funded):
        """None if a closing price that it needs has not been published."""
        equity = funded + sum(cash for night, own, cash in self._charges if own == book and night <= time)
        for asset in self._scenario.assets:
            traded, price = asset.last_trade(time)
            units = self._units(book, asset, time)
            closing_bar = next(each for each in asset.bars if each.end >= traded)
            if abs(units) > 1e-3 and self._published(asset, closing_bar) >= self._scenario.end:
                return None
            profit = units * price - sum(each.units * each.price for each in self._own(book, asset, time))
            for action in asset.actions:
                if action.time <= time and action.kind in ("dividend", "delisting"):
                    profit += self._units(book, asset, action.time - 1) * action.value
            equity += profit / price if asset.symbol == "USDJPY" else profit
        return equity

    def _published(self, asset, bar):
        """When a bar could first be had. The price service forgets a delisted stock, even if the daemon was down."""
        is_forgotten = asset.symbol not in self._scenario.pushed and any(
            each.kind == "delisting" for each in asset.actions
        )
        if is_forgotten and (asset.symbol, bar.end) not in self._evidence.served:
            return NEVER
        return published(self._scenario, asset, bar)

    def _is_session(self, end):
        scenario = self._scenario
        return any(
            end - DAY < bar.end <= end and self._published(asset, bar) < NEVER
            for asset in scenario.assets
            for bar in asset.bars
        )

    def _has_late_split(self):
        """Whether a price from after a split can reach the daemon before the split does."""
        sources = self._scenario.action_source.items()
        return any(action.kind == "split" and told > action.time + 9 * HOUR for (_, action), (_, told) in sources)

    def _faults_to_name(self, time, started):
        scenario = self._scenario
        for trouble in scenario.troubles:
            since = max(trouble.start, started)
            if not trouble.start <= time < trouble.end:
                continue
            if trouble.kind == "broker down" and time - since > 5 * MINUTE:
                yield "feed posts"
            elif trouble.kind == "clock" and started < trouble.start:
                yield "clock"
            elif trouble.kind == "feed down" and not scenario.of_kind("clock", "pause"):
                polled = [each for each in scenario.assets if each.symbol not in scenario.pushed]
                failing = [each for each in polled if trouble.holds(time, each.symbol) and each.bars[-1].end > time]
                if any(since < bar.end < time - HOUR for each in failing for bar in each.bars):
                    yield "feed polled"
        if any(started <= each < time - SECOND for each in self._evidence.failed_hooks):
            yield "trader"

    def _may_be_unwell(self, time, started):
        scenario, spans = self._scenario, []
        for trouble in scenario.of_kind("feed down", "broker down", "clock", "late", "halt", "flatten"):
            spans.append((trouble.start, trouble.end))
        for pause in scenario.of_kind("pause"):  # with no trade to prove that time has passed, it takes a day
            spans.append((pause.start, pause.end + (DAY if pause.value == "by its host" else 0)))
        for asset in scenario.assets:
            gaps = [each for each in scenario.of_kind("lost", "absurd", "out of order") if each.symbol == asset.symbol]
            gaps = [(each.start, each.end) for each in gaps] + [asset.suspended] * bool(asset.suspended[0])
            gaps += [(each.time, each.time + DAY) for each in asset.actions if each.kind == "delisting"]
            for start, end in gaps:  # until the next bar has come
                later = [self._published(asset, bar) for bar in asset.bars if bar.end >= end]
                spans.append((start, min(later, default=end + 2 * DAY)))
        failed = any(started <= each <= time for each in self._evidence.failed_hooks)
        halted = any(halt <= time for halt, _ in self._halts)
        return failed or halted or any(start <= time <= end + _SETTLING for start, end in spans)
