"""How things stand. It is kept in the ledger under these field names, so `status` and the dashboard need no engine."""

from collections.abc import Sequence
from itertools import compress

import msgspec

from tidewheel.daemon.core.errors import some
from tidewheel.daemon.core.money import SCALE, natural
from tidewheel.daemon.core.records import Order
from tidewheel.daemon.core.times import WEEK
from tidewheel.daemon.engine.engine import Engine
from tidewheel.daemon.portfolio.books import NO_EQUITY, Book


class PositionStatus(msgspec.Struct, frozen=True):
    symbol: str
    units: float
    average_price: float
    price: float
    value: float
    unrealised: float
    close: float  # the last price of the regular session, at which equity counts it
    unrealised_at_close: float


class OpenOrder(msgspec.Struct, frozen=True):
    id: int
    time: int
    symbol: str
    units: float
    limit: float | None
    stop: float | None
    at: str
    reason: str


class ModelStatus(msgspec.Struct, frozen=True):
    fitted: int | None  # the scheduled time of the model in use
    next_refit: int | None
    fitting: bool
    note: str


class BookStatus(msgspec.Struct, frozen=True):
    name: str
    state: str  # trading, warming up, without a model, halted, finished, failed or removed
    why: str  # it is in that state, or flat; or what the strategy last said
    equity: float
    cash: float
    profit: float
    profit_today: float
    positions: list[PositionStatus]
    orders: list[OpenOrder]
    model: ModelStatus | None
    halted_symbols: list[str]


class Status(msgspec.Struct, frozen=True):
    mode: str
    time: int  # the engine's, which in replay and playback is the data's
    written: int  # by the wall clock
    currency: str
    synthetic: bool
    equity: float
    profit: float
    books: list[BookStatus]
    stale: list[str]
    halt: str  # why the whole account is halted, if it is
    feeds: Sequence[object] = ()
    clock: str = ""  # what is wrong with the machine's clock, if anything
    mirrors: Sequence[object] = ()


def status_of(
    engine: Engine, mode: str, time: int, written: int, synthetic: bool, feeds: Sequence[object] = ()
) -> Status:
    orders = engine.account.open_orders()
    books = [_book_status(engine, book, orders, time) for _, book in sorted(engine.account.items())]
    equity, profit = sum(book.equity for book in books), sum(book.profit for book in books)
    stale = stale_symbols(engine, time) if mode == "live" else _stale_positions(engine, time)
    return Status(
        mode, time, written, engine.plan.currency, synthetic, equity, profit, books, stale, engine.account.halt, feeds
    )


def stale_symbols(engine: Engine, time: int) -> list[str]:
    """Those that a strategy may trade, or a book holds, or that convert either's P&L, whose bars have stopped."""
    catching_up = engine.warming_up()
    symbols = {symbol for book in engine.account.values() for symbol in book.active if not catching_up}
    for runner in engine.runners.values():
        if not runner.ctx.warming_up:
            symbols.update(runner.history.named, compress(runner.ctx.symbols, runner.ctx.members.tolist()))
    securities = {engine.securities[symbol] for symbol in symbols}
    securities |= {each.conversion_pair() for each in securities if each.foreign}
    listed = (each for each in securities if each.delisted_at < each.last_bar_end and time < each.instrument.expiry)
    return sorted(each.symbol for each in listed if each.is_stale(time))


def unpriced_symbols(engine: Engine, name: str = "") -> list[str]:
    """Those that a strategy names, or any that has caught up, and that have yet to have a bar."""
    runners = (each for each in engine.runners.values() if name in ("", each.name) and not each.ctx.warming_up)
    named = {symbol for each in runners for symbol in each.history.named}
    return sorted(
        each for each in named if not (engine.securities[each].last_bar_end or engine.securities[each].delisted_at)
    )


def _stale_positions(engine: Engine, time: int) -> list[str]:
    """The symbols that are held, and so valued, at a price from over a week ago. Recorded feeds end a little apart."""
    held = {each.security for book in engine.account.values() for each in book.active.values() if each.units}
    return sorted(each.symbol for each in held if time - each.last_bar_end > WEEK and each.is_stale(time))


def _book_status(engine: Engine, book: Book, orders: list[Order], time: int) -> BookStatus:
    positions = []
    for symbol, position in sorted(book.active.items()):
        if position.units:
            security, units, average = position.security, natural(position.units), position.average_price()
            gain = position.unrealised() / SCALE
            after_hours = security.instrument.value(units, security.price - security.close) * security.rate()
            latest, at_close = (security.price, security.value(units), gain), (security.close, gain - after_hours)
            positions.append(PositionStatus(symbol, units, average, *latest, *at_close))
    own_orders = [
        OpenOrder(each.id, each.time, each.symbol, each.units, each.limit, each.stop, each.at, each.reason)
        for each in orders
        if each.strategy == book.name
    ]
    equity, model = book.valuation().equity, _model_status(engine, book.name, time)
    profit, today = natural(equity - book.funded), natural(equity - book.day_start)
    state, why = _state(engine, book, model)
    halted = sorted(symbol for symbol, position in book.items() if position.halt)
    if halted and state == "trading":
        why = "; ".join(filter(None, (f"halted in {some(halted)}", why if book.active else "")))
    return BookStatus(
        book.name,
        state,
        why,
        natural(equity),
        natural(book.cash()),
        profit,
        today,
        positions,
        own_orders,
        model,
        halted,
    )


def _model_status(engine: Engine, name: str, time: int) -> ModelStatus | None:
    if (refitter := engine.refitters.get(name)) is None:
        return None
    runner = engine.runners[name]
    in_use = runner.ctx.last_model is not None and time < runner.ctx.model_expires
    next_refit = None if refitter.schedule == "once" else next(refitter.times_after(time))
    return ModelStatus(refitter.scheduled if in_use else None, next_refit, bool(refitter.pending), refitter.note)


def _state(engine: Engine, book: Book, model: ModelStatus | None) -> tuple[str, str]:
    runner = engine.runners.get(book.name)
    if runner is None:
        return "removed", "it is no longer in the config; its positions stay until you flatten them"
    if book.margin_orders:
        return "halted", "a margin call is closing it out"
    if book.halt == NO_EQUITY:
        return "finished", NO_EQUITY
    if runner.failure:
        return "failed", runner.failure
    if halt := book.halt or engine.account.halt:
        return "halted", halt
    if runner.ctx.warming_up:
        return "warming up", "waiting for its history"
    if not book.active and (unpriced := unpriced_symbols(engine, book.name)):
        return "warming up", f"no bar for {some(unpriced)} yet"
    if model and model.fitted is None and (runner.ctx.last_model is not None or not book.traded):
        why = "its model is being fitted" if model.fitting else model.note
        if runner.ctx.last_model is None:
            return "warming up", "; ".join(filter(None, (why, runner.ctx.explanation)))
        return "without a model", f"its model has expired; {why}".rstrip("; ")
    if not book.active and (refusal := next((each.last_refusal for each in book.values() if each.last_refusal), "")):
        return "trading", f"an order was refused: {refusal}"
    if runner.ctx.explanation.startswith("warming up"):
        return "warming up", runner.ctx.explanation
    return "trading", runner.ctx.explanation or ("" if book.active else "it has no position and no open order")
