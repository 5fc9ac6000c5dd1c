"""What a result rests on: the same strategy and models, with its orders filled on better terms and on worse."""

from collections.abc import Callable, Container, Iterable, Sequence
from functools import partial
from heapq import nlargest
from textwrap import fill

import msgspec
import numpy as np
from msgspec.structs import replace

from tidewheel.daemon.broker.simulated import SimulatedBroker
from tidewheel.daemon.core.costs import Costs, CostTable
from tidewheel.daemon.core.lab import Curve
from tidewheel.daemon.core.money import natural
from tidewheel.daemon.core.records import Fill, Record
from tidewheel.daemon.core.times import FOREVER
from tidewheel.daemon.ledger.trades.building import TradeBuilder
from tidewheel.daemon.models.performance import LEAST_YEARS, measure
from tidewheel.daemon.portfolio.books import Book
from tidewheel.daemon.report.text import WIDTH, aligned, shown
from tidewheel.daemon.research.check.other_brokers import InstantBroker, LateBroker

_BEST_TRADES = 5
_PRICED = [name for name in Costs.__struct_fields__ if name not in ("spread_bps", "volume_share", "interest")]

_TradeProfit = tuple[float, int]  # its profit after all costs, and when it was closed


class Case(msgspec.Struct, frozen=True):
    """One way of filling the orders. A figure that is unknown is NaN."""

    name: str
    total_return: float
    cagr: float
    above_cash: float  # a year; or in all, for a run of under three months
    sharpe: float


class Edge(msgspec.Struct, frozen=True):
    strategy: str
    cases: list[Case]
    conclusion: str


def other_terms(
    costs: CostTable, additions: Container[tuple[str, int]]
) -> list[tuple[CostTable, Callable[..., SimulatedBroker]]]:
    """The costs and the broker of each replay that is set beside the real one, from the best to the worst."""
    free, doubled = ({kind: _times(each, factor) for kind, each in costs.items()} for factor in (0, 2))
    late = partial(LateBroker, additions=additions)
    return [(free, InstantBroker), (free, SimulatedBroker), (doubled, SimulatedBroker), (costs, late)]


def edge_of(book: Book, records: Sequence[Record], curve: Curve, others: Sequence[Curve | None]) -> Edge:
    """Set a replay beside five others. `others` are on `other_terms`, with nothing where the strategy fails."""
    ideal, free, doubled, late = others
    curves = {
        "at the signal's own close, with no costs (unattainable)": ideal,
        "at the next price, with no costs": free,
        "as configured": curve,
        "at twice the costs": doubled,
        "a bar late": late,
        "without its five best trades": _without(curve, nlargest(_BEST_TRADES, _trades_in(records, book))),
    }
    cases = [_case(name, each) for name, each in curves.items()]
    is_yearly = measure(curve).years >= LEAST_YEARS
    return Edge(book.name, cases, _conclusion([case.above_cash for case in cases], " a year" * is_yearly))


def _times(costs: Costs, factor: float) -> Costs:
    """Each cost times a factor. Interest and carry are not costs, but the margin on a loan is."""
    interest = costs.interest
    if interest and interest.loan_margin:
        interest = replace(interest, loan_margin=interest.loan_margin * factor)
    priced = {name: getattr(costs, name) * factor for name in _PRICED}
    return replace(costs, interest=interest, volume_share=costs.volume_share * bool(factor), **priced)


def _trades_in(records: Sequence[Record], book: Book) -> list[_TradeProfit]:
    """A replay's trades. One that is still open counts at its last price."""
    symbols = {record.symbol for record in records if type(record) is Fill}
    builder = TradeBuilder({symbol: book[symbol].security.instrument.asset_class for symbol in symbols})
    builder.add(records)
    still_open = (trade.profit + round(book[trade.symbol].unrealised()) for trade in builder.open.values())
    return [
        *((natural(trade.profit), trade.closed) for trade in builder.closed),
        *((natural(profit), FOREVER) for profit in still_open),
    ]


def _without(curve: Curve, trades: Iterable[_TradeProfit]) -> Curve:
    """A curve from which each of these trades' gain is taken, on the day that it ended."""
    kept = np.ones(len(curve.times))
    for profit, closed in trades:
        day = min(int(curve.times.searchsorted(closed)), len(kept) - 1)
        if profit > 0 and curve.equity[day] > 0:
            kept[day] -= profit / curve.equity[day]
    return replace(curve, returns=(1 + curve.returns) * kept.clip(min=0) - 1, gross=np.full(len(kept), np.nan))


def _case(name: str, curve: Curve | None) -> Case:
    if curve is None:
        return Case(name, np.nan, np.nan, np.nan, np.nan)
    result = measure(curve)
    is_yearly = result.years >= LEAST_YEARS
    above_cash = result.cagr - result.cash_cagr if is_yearly else result.total_return - result.cash_total_return
    is_traded = not np.isnan(curve.gross).all()  # or else its days are not real ones, and have no ratio
    return Case(name, result.total_return, result.cagr, above_cash, result.sharpe if is_traded else np.nan)


def _conclusion(above_cash: Sequence[float], per: str) -> str:
    """One sentence on where the return above cash goes."""
    ideal, free, real, doubled, late, rest = above_cash
    if np.isnan(above_cash).any():
        return f"It makes {real:+.1%}{per} above cash. On the terms that have no figures, it stops with an error."
    if real > 0:
        supports = {"low costs": doubled, "acting within one bar": late, "its five best trades": rest}
        if weak := [name for name, left in supports.items() if left <= real / 2]:
            return f"It makes {real:.1%}{per} above cash, and over half of that rests on {' and on '.join(weak)}."
        return f"It makes {real:.1%}{per} above cash, and keeps over half of that on each of the worse terms."
    best = max(ideal, free, real)
    if best <= 0:
        return "There is no edge to lose: even with no costs, and at the signal's own close, it does not beat cash."
    timing, costs = best - free, free - real
    if timing > costs:
        where = f"{timing * 100:.1f} points go before an order can reach the market, and {costs * 100:.1f} in costs"
    else:
        where = f"{costs * 100:.1f} points go in costs"
    return f"At best it makes {best:.1%}{per} above cash, but {where}, which leaves {real:+.1%}."


def edge_text(edge: Edge) -> str:
    head = ["What the result rests on", "Return", "CAGR", "Sharpe"]
    rows = [
        [each.name, shown(each.total_return, "+.1%"), shown(each.cagr, "+.1%"), shown(each.sharpe, ".2f")]
        for each in edge.cases
    ]
    return f"{aligned([head, *rows])}\n{fill(edge.conclusion, WIDTH - 2)}"
