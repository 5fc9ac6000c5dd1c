"""The broker of every run, in replay and in the daemon."""

from math import inf

from tidewheel.daemon.broker.actions import restate_order, restate_position
from tidewheel.daemon.broker.base import Listener
from tidewheel.daemon.broker.filling import SafeCloses
from tidewheel.daemon.broker.financing import Night
from tidewheel.daemon.broker.matching import MatchingBroker
from tidewheel.daemon.core.costs import CostTable
from tidewheel.daemon.core.events import Action, Bar, Bars, Delisting, Quote, Rename
from tidewheel.daemon.core.money import SCALE, natural
from tidewheel.daemon.core.records import Alert, EquitySnapshot, Halt, LedgerEntry, Origin
from tidewheel.daemon.core.times import DAY
from tidewheel.daemon.portfolio.account import Account
from tidewheel.daemon.portfolio.books import NO_EQUITY, Book, Position, Valuation
from tidewheel.daemon.portfolio.securities import Security

_WIDEST_SAFE_MOVE = 0.1


class SimulatedBroker(MatchingBroker):
    """Adds margin calls, corporate actions, financing and equity snapshots to the matching of orders."""

    def __init__(self, account: Account, listener: Listener, costs: CostTable, maintenance_margin: float) -> None:
        super().__init__(account, listener, costs, maintenance_margin)
        self._charges_nightly = any(each.financing_rate or each.borrow_rate or each.interest for each in costs.values())
        self._last_symbols: str | tuple[str, ...] = ""  # those whose prices it last reviewed

    def snapshot(self, book: Book, time: int, benchmark: float) -> EquitySnapshot:
        self.post(snapshot := book.snapshot(time, benchmark, self._reviewed.pop(book.name, None)))
        return snapshot

    def charge_financing(self, time: int) -> bool:
        if self._charges_nightly:
            for record in Night(self.account, time).records():
                self.post(record)
        return self._charges_nightly

    def close_out(self, security: Security, time: int, price: float, origin: Origin, reason: str) -> None:
        for order in list(security.orders.values()):
            self.amend(order, time, reason, status="cancelled")
        for position in self._positions_in(security):
            if units := position.units:
                self._sell_at(position, units, time, price, origin, reason)
                sale = f"{natural(units):,.12g} {security.symbol} closed out at {price:.6g}: {reason}"
                self.post(Alert(time, position.book.name, "closed out", sale))

    def _sell_at(self, position: Position, units: int, time: int, price: float, origin: Origin, reason: str) -> None:
        """Close some of a position away from the market, and so free of costs."""
        order = self.close(position, -units, time, origin, reason)
        self._book(order, position.security, time, -units, price, price, 0.0, False)

    def _settle_action(self, action: Action, now: int) -> None:
        self.forget_review()
        security = self.securities[action.symbol]
        if isinstance(action, Delisting):
            self.close_out(
                security, now, security.price if action.payout is None else action.payout, "broker", "delisted"
            )
            if action.payout is not None:
                self._correct_sales(security, action.payout, now)
            return
        factor, is_late = security.price_factor(action), security.already_reflects(action)
        for order in list(security.orders.values()):
            if isinstance(action, Rename) or not security.knew_of(action, order):
                restate_order(self, order, action, factor, now)
        for position in self._positions_in(security):
            was_whole = position.is_in_whole_shares() and not position.units % SCALE
            restate_position(self, position, action, now)
            if was_whole and (fraction := position.units - int(position.units / SCALE) * SCALE):
                price = security.price * (1 if is_late else factor)
                self._sell_at(position, fraction, now, price, "broker", "cash for a fraction of a share")

    def _review_books(self, prices: Bar | Bars | Quote) -> None:
        if self.account.suspended_sales and not isinstance(prices, Quote):
            self._find_reopened(prices)
        if isinstance(prices, Bars) and self._safe_closes and self._safe_closes.hold(prices):
            return
        self.forget_review()
        is_daily = isinstance(prices, Bars) and prices.length >= DAY
        cushion, gross = inf, 1.0  # the least equity to spare in any book, and the largest exposure
        for book in self.account.open_books:
            if book.funded:
                valuation = book.valuation()
                spare = valuation.balance + valuation.unrealised - self._maintenance_margin * valuation.margin
                if is_daily:
                    self._reviewed[book.name] = valuation
                if spare <= 0:
                    self._act_on_shortfall(book, valuation, prices.known_at)
                if book.active or spare > 0:
                    cushion, gross = min(cushion, spare), max(gross, valuation.gross)
        last, self._last_symbols = self._last_symbols, prices.symbols if isinstance(prices, Bars) else prices.symbol
        # Symbols that come in turn would each undo what the last had allowed for.
        if self._last_symbols == last and 0 < cushion < inf and not (is_daily or isinstance(prices, Quote)):
            self._allow_for(prices, cushion, gross)

    def _allow_for(self, bars: Bar | Bars, cushion: float, gross: float) -> None:
        """Spare the next bars of these symbols a valuation, while their prices stay near.

        Such a move can cost at most half of the cushion, and `_book` counts what trading may cost against the rest.
        """
        securities = [self.securities[bars.symbol]] if isinstance(bars, Bar) else self.securities.of(bars.symbols)
        if any(each.session_close for each in securities):
            return
        for book in self.account.open_books:  # a foreign profit or loss moves with its rate, and may dwarf the position
            gross += sum(abs(each.unrealised()) for each in book.active.values() if each.security.foreign)
        move = min(cushion / gross / 10, _WIDEST_SAFE_MOVE)
        self._safe_loss, self._safe_move = cushion / 2, move
        if isinstance(bars, Bar):
            self._safe_security = securities[0]
            self._safe_low, self._safe_high = bars.close * (1 - move), bars.close * (1 + move)
        else:
            self._safe_closes = SafeCloses(bars.symbols, bars.close * (1 - move), bars.close * (1 + move))

    def _act_on_shortfall(self, book: Book, valuation: Valuation, time: int) -> None:
        """Call a book's margin, and finish the book if it has no equity left."""
        if valuation.gross and not book.margin_orders:
            self._call_margin(book, valuation, time)
        if valuation.equity <= 0 and book.halt != NO_EQUITY:
            self.post(Halt(time, book.name, True, NO_EQUITY))
            self.post(Alert(time, book.name, "halt", f"{book.name} is finished: {NO_EQUITY}"))
            for order in self.account.open_orders():
                if order.strategy == book.name and order.origin != "margin":
                    self.amend(order, time, NO_EQUITY, status="cancelled")

    def _find_reopened(self, prices: Bar | Bars) -> None:
        sold = {symbol for _, symbol in self.account.suspended_sales}
        if any(self.securities[symbol].last_bar_end == prices.known_at for symbol in sold):
            for bar in [prices] if isinstance(prices, Bar) else prices:
                self._correct_sales(self.securities[bar.symbol], bar.open, bar.known_at)

    def _call_margin(self, book: Book, valuation: Valuation, time: int) -> None:
        """Cancel a book's orders, and close its positions at their next prices."""
        equity, required = natural(valuation.equity), self._maintenance_margin * valuation.margin / SCALE
        problem = f"its equity of {equity:,.2f} fell below its maintenance margin of {required:,.2f}"
        self.post(Alert(time, book.name, "margin call", f"{book.name} is closed out by a margin call: {problem}"))
        for _, position in sorted(book.active.items()):
            for order in position.orders():
                self.amend(order, time, "margin call", status="cancelled")
            if position.units:
                self.close(position, -position.units, time, "margin", "margin call")

    def _correct_sales(self, security: Security, price: float, time: int) -> None:
        """Book the difference from each sale of a stock that was closed out for its silence, and now has a price."""
        for (name, symbol), (units, sold_at) in sorted(self.account.suspended_sales.items()):
            if symbol == security.symbol:
                cash = round(security.instrument.value(units, price - sold_at) * security.rate())
                self.post(LedgerEntry(time, name, "correction", cash, symbol))
                words = (
                    f"{symbol}, closed out at {sold_at:.6g}, turned out to be worth {price:.6g}: {natural(cash):+,.2f}"
                )
                self.post(Alert(time, name, "closed out", words))

    def _positions_in(self, security: Security) -> list[Position]:
        return [book[security.symbol] for book in self.account.open_books if security.symbol in book]
