"""The books and their open orders, which change only by applying records: new ones, or a journal's."""

from collections import deque

from tidewheel.daemon.core.events import Action, Delisting, Rename
from tidewheel.daemon.core.records import EquitySnapshot, Fill, Halt, LedgerEntry, Note, Order, OrderIdTaken, Record
from tidewheel.daemon.portfolio.books import Book, HighWaterMark, Position
from tidewheel.daemon.portfolio.securities import Securities


class Account(dict[str, Book]):
    """Books by strategy, made when first asked for."""

    __slots__ = (
        "_renamed",
        "halt",
        "high_water",
        "last_order_id",
        "notes",
        "open_books",
        "open_order_count",
        "reports",
        "securities",
        "suspended_sales",
    )

    def __init__(self, securities: Securities) -> None:
        self.securities = securities
        self.open_books: list[Book] = []  # those that have had a deposit, in order of name
        self.last_order_id = 0
        self.open_order_count = 0
        self.halt = ""  # the reason, while halted
        self.high_water = HighWaterMark()
        self.notes: set[str] = set()  # those that have been recorded
        self.reports: deque[Fill | Order] = deque()  # what strategies have yet to be told of
        # By book and symbol: the units and price of each sale of a silent stock, until that has a price again.
        self.suspended_sales: dict[tuple[str, str], tuple[float, float]] = {}
        self._renamed: Position | None = None  # between the two entries that move it

    def __missing__(self, name: str) -> Book:
        book = self[name] = Book(name, self.securities)
        return book

    def open_orders(self) -> list[Order]:
        """Every book's, oldest first."""
        securities = self.securities.values() if self.open_order_count else ()
        return sorted((order for each in securities for order in each.orders.values()), key=lambda order: order.id)

    def equity(self) -> int:
        return sum(book.valuation().equity for book in self.values())

    def apply(self, record: Record) -> None:
        if type(record) is EquitySnapshot:
            self._apply_snapshot(record)
        elif type(record) is Order:
            self.apply_order(record, self[record.strategy][record.symbol])
        elif type(record) is Fill:
            self.apply_fill(record, self[record.strategy][record.symbol])
        elif type(record) is LedgerEntry:
            self._apply_entry(record)
        elif type(record) is Halt:
            self._apply_halt(record)
        elif type(record) is OrderIdTaken:
            self.last_order_id = max(self.last_order_id, record.id)
        elif type(record) is Note:
            self.notes.add(record.message)

    def apply_order(self, order: Order, position: Position) -> None:
        """Take a new order, or the new state of an old one."""
        security, book = position.security, position.book
        if order.id > self.last_order_id:
            self.last_order_id = order.id
        elif order.id in security.orders:
            security.note_change(security.orders[order.id], order)
            self._withdraw(order.id, position)
        if order.status == "open":
            security.orders[order.id], security.triggers = order, None
            self.open_order_count += 1
            book.active[order.symbol] = position
            if order.type == "market":
                position.expected += order.fixed_units
            elif not order.reduce_only:
                _count_resting(order, order.fixed_units, position)
            if order.origin == "target":
                position.last_refusal, position.last_weight = "", order.weight
            elif order.origin == "order":
                position.last_refusal = ""
            elif order.origin == "margin":
                book.margin_orders.add(order.id)
            elif order.origin == "exit" and order.trail:
                security.trailing.add(order.id)
        elif order.status == "refused":
            position.last_refusal = order.reason
        if book.wants_reports and (order.cut or order.status not in ("open", "moved")):
            self.reports.append(order)

    def apply_fill(self, fill: Fill, position: Position) -> None:
        """Book a fill, and end its order. What is left of a partly filled one comes as a record of its own."""
        book, orders, held = position.book, position.security.orders, position.units
        order = orders[fill.order_id]
        position.units = units = held + fill.fixed_units
        position.basis += fill.basis
        if not held or (held > 0) is not (units > 0):
            position.opened_at, position.opened_by_resting = fill.time, order.type != "market"
            position.low = position.high = fill.price
        if not (held and units):
            self.securities.note_holding(position.security, position, bool(units))
        book.traded += fill.value
        if fill.realised:
            book.balance += fill.realised
        if fill.fixed_fee or fill.slippage:
            book.balance -= fill.fixed_fee
            book.costs += fill.fixed_fee + fill.slippage
        if book.wants_reports:
            self.reports.append(fill)
        if units and order.type == "market" and fill.fixed_units == order.fixed_units and not order.reduce_only:
            del orders[order.id]  # a market order filled whole, which `expected` already counts
            self.open_order_count -= 1
            return
        position.expected += fill.fixed_units
        position.security.earlier_stops.pop(fill.order_id, None)
        self._withdraw(fill.order_id, position)
        if order.origin == "suspension":
            self.suspended_sales[book.name, fill.symbol] = held, fill.price

    def adjust_sales(self, action: Action) -> None:
        """Restate the sales of a silent stock for a corporate action, so that a later price can be set against them."""
        for name, symbol in [key for key in self.suspended_sales if key[1] == action.symbol]:
            (units, price), factor = self.suspended_sales.pop((name, symbol)), self.securities[symbol].last_adjustment
            if not isinstance(action, Delisting):
                symbol = action.new_symbol if isinstance(action, Rename) else symbol
                self.suspended_sales[name, symbol] = units / factor, price * factor

    def forget_snapshots(self, time: int) -> None:
        """Measure profit and losses as if there had been no snapshot from a time on."""
        if too_soon := [book for book in self.open_books if book.last_snapshot >= time]:
            self.high_water.forget(time)
            for book in too_soon:
                book.high_water.forget(time)
                book.day_start, book.last_snapshot = book.high_water.day, max(book.high_water.recent, default=0)
            self.high_water.day = sum(book.high_water.day for book in self.open_books)

    def _withdraw(self, order_id: int, position: Position) -> None:
        security = position.security
        order, security.triggers = security.orders.pop(order_id), None
        self.open_order_count -= 1
        if order.type == "market":
            position.expected -= order.fixed_units
        elif not order.reduce_only:
            _count_resting(order, -order.fixed_units, position)
        if order.reduce_only:
            security.trailing.discard(order_id)
            position.book.margin_orders.discard(order_id)
        if not (position.units or position.orders()):
            position.book.active.pop(order.symbol, None)

    def _apply_entry(self, entry: LedgerEntry) -> None:
        book = self[entry.strategy]
        book.balance += entry.cash
        if entry.kind in ("deposit", "transfer"):
            book.opened = True
            self.open_books = [each for _, each in sorted(self.items()) if each.opened]
            book.funded += entry.cash
            book.day_start += entry.cash
            book.high_water.shift(entry.cash)
            self.high_water.shift(entry.cash)
        elif entry.kind in ("financing", "borrow"):
            book.costs -= entry.cash
        elif entry.kind == "correction":
            self.suspended_sales.pop((entry.strategy, entry.symbol), None)
        elif entry.fixed_units or entry.basis:
            position = book.active[entry.symbol] = book[entry.symbol]
            held, position.units = position.units, position.units + entry.fixed_units
            if bool(held) is not bool(position.units):
                self.securities.note_holding(position.security, position, not held)
                if not held:  # opened with no fill, so its range is not known
                    position.low = position.high = 0.0
            position.expected += entry.fixed_units
            position.basis += entry.basis
            if entry.kind == "rename":
                self._carry_over(position)
            if not (position.units or position.orders()):
                del book.active[entry.symbol]

    def _carry_over(self, position: Position) -> None:
        """Follow a rename's two entries, the first from the old symbol and the second to the new."""
        if old := self._renamed:
            position.opened_at, position.last_weight = old.opened_at, old.last_weight
            position.low, position.high = old.low, old.high
        self._renamed = None if old else position

    def _apply_snapshot(self, snapshot: EquitySnapshot) -> None:
        book, time = self[snapshot.strategy], snapshot.time
        own, whole, equity = book.high_water, self.high_water, snapshot.equity + book.funded - snapshot.funded
        is_new = time > book.last_snapshot
        if time >= book.last_snapshot:
            # Restating the last day moves the mark by as much, so that a `resume` since then still counts.
            change = equity - (own.day if is_new else book.day_start)
            book.day_start, book.last_snapshot = equity, time
            own.day, whole.day = own.day + change, whole.day + change
        if is_new:
            own.note(time, equity)
            # Snapshots are taken together in order of name, so the account's sum is whole only after the last.
            if snapshot.strategy == self.open_books[-1].name:
                whole.note(time, whole.day)
        elif time > own.reset_at:
            if time in whole.recent and time in own.recent:
                whole.note(time, whole.recent[time] + equity - own.recent[time])
            own.note(time, equity)

    def _apply_halt(self, halt: Halt) -> None:
        if halt.symbol:
            self[halt.strategy][halt.symbol].halt = halt.reason if halt.halted else ""
            return
        (self[halt.strategy] if halt.strategy else self).halt = halt.reason if halt.halted else ""
        if halt.halted:
            return
        # Losses count afresh from a resumption, or the limit that caused the halt would trip again at once.
        for book in [self[halt.strategy]] if halt.strategy else self.values():
            equity = book.valuation().equity
            self.high_water.day += equity - book.high_water.day
            book.high_water.reset(halt.time, equity)
        if not halt.strategy:
            self.high_water.reset(halt.time, self.high_water.day)


def _count_resting(order: Order, units: int, position: Position) -> None:
    """Add units to the total of the resting orders on this one's side."""
    if order.fixed_units > 0:
        position.buying += units
    else:
        position.selling += units
