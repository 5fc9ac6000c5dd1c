"""Raw prices and the actions that go with them, from whatever a vendor has adjusted.

Prices and actions must agree: a split that the prices do not show would be applied twice, and so would a dividend
that they already include.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from math import log
from statistics import median

import numpy as np

from tidewheel.adapters.formats.actions import as_paid, distinct, is_yahoos, look_restated
from tidewheel.adapters.formats.bars import fields, implied, splits
from tidewheel.adapters.formats.bars.prices import MOST, PRICES, SPREADS, PriceHistory, rescale
from tidewheel.adapters.formats.bars.splits import Placed
from tidewheel.adapters.formats.settings import FileSettings
from tidewheel.adapters.formats.table import FileTable
from tidewheel.daemon.core.arrays import Flags, Floats, Ints
from tidewheel.daemon.core.errors import InputError, some
from tidewheel.daemon.core.events import Action, Dividend, Split
from tidewheel.daemon.core.instruments import Instruments
from tidewheel.daemon.core.times import DAY, WEEK

_SAME_EVENT = 4 * DAY  # how far sources disagree about an ex-date
_CONVINCING = 3  # a log likelihood ratio: twenty to one
_LEAST_NOISE = 0.005  # in a night's return


def restore(prices: PriceHistory, table: FileTable, elsewhere: Sequence[Action]) -> None:
    """Make `prices` raw and complete its actions. Those from `elsewhere` are used, but left to their own feed."""
    if not table.settings.are("stock", prices.bars.symbols).any():
        return
    own, adjusted, known = prices.actions, table.settings.adjusted, {action.key for action in elsewhere}
    placed = _place(prices, distinct([*elsewhere, *own]))
    named = fields.version(table) == "adj_"
    evidence = splits.weigh(prices, placed)
    # Another feed will apply its split whatever is found here, so prices must be made to show that one.
    if adjusted is None and (false := [split for split in splits.false_ones(evidence) if split.key not in known]):
        prices.note(
            "these splits are left out, since its closes are raw and do not show them; if the closes are adjusted, "
            f'set adjusted = "splits": {splits.named(false, table.settings.instruments)}'
        )
        own = [action for action in own if action not in false]
        placed = _place(prices, distinct([*elsewhere, *own]))
        evidence = [each for each in evidence if each.split not in false]
    hidden, stated = splits.are_mostly_hidden(evidence), {each.split.key for each in evidence}
    undone = splits.hidden_ones(evidence) if adjusted is None else set() if adjusted == "none" else stated
    splits.note_exceptions(prices, evidence, undone, table.settings.instruments)
    if adjusted is None:
        if named or _dividends_are_hidden(prices, placed, hidden, is_yahoos(table)):
            adjusted = "all"
        else:
            adjusted = "splits" if undone else "none"
        if placed and (adjusted == "all" or len(undone) * 2 > len(stated)):
            what = "splits and dividends" if adjusted == "all" else "splits"
            prices.note(f'its prices are already adjusted for {what}, which was undone; if not, set adjusted = "none"')
    if adjusted != "none":
        if (undone or not stated) and not named and (is_yahoos(table) or look_restated(own)):
            own = as_paid(own, but_for=stated - undone)
            placed = _place(prices, distinct([*elsewhere, *own]))
        _undo(prices, placed, undone, dividends=adjusted == "all")
    prices.actions = [action for action in own if action.key not in known]

    if prices.adjusted_close is not None and prices.bars.length == DAY and adjusted != "all":
        if "dividend" not in table or "split" not in table:
            _add_implied(prices, placed, elsewhere if hidden is not False else (), table.settings.instruments)
    elif not placed and "dividend" not in table and not named:
        prices.note(
            "it has no adjusted close and no splits or dividends go with it, so its prices are traded as they stand; "
            "unless they are adjusted, dividends are missed"
        )
    if "split" not in table and prices.adjusted_close is None:
        note_jumps(prices, [*elsewhere, *own], table.settings)
    if days := _unexplained(prices, [*elsewhere, *prices.actions], table.settings, _is_hundredfold):
        prices.note(f"prices move a hundredfold with no split, as if some were in cents or pence: {some(days)}")


def _place(prices: PriceHistory, actions: Sequence[Action]) -> Placed:
    """The splits and dividends that fall between two bars."""
    wanted: dict[str, list[Action]] = defaultdict(list)
    for action in actions:
        if isinstance(action, Split | Dividend) and action.symbol in prices.rows:
            wanted[action.symbol].append(action)
    placed: Placed = {}
    for symbol, theirs in wanted.items():
        ends = prices.bars.end[prices.rows[symbol]]
        positions = np.searchsorted(ends, [action.known_at for action in theirs], side="right").tolist()
        if inside := [(at, action) for at, action in zip(positions, theirs, strict=True) if 0 < at < len(ends)]:
            placed[symbol] = inside
    return placed


def _dividends_are_hidden(prices: PriceHistory, placed: Placed, splits_hidden: bool | None, yahoos: bool) -> bool:
    close = prices.bars.field("close")
    paid = [
        (*prices.rows[symbol][at - 1 : at + 1], action.amount)
        for symbol, actions in placed.items()
        for at, action in actions
        if isinstance(action, Dividend)
    ]
    if not paid or splits_hidden is False:
        return False
    eves, days, amounts = map(np.array, zip(*paid, strict=True))
    if prices.adjusted_close is not None:
        return bool(np.isclose(prices.adjusted_close[eves], close[eves], rtol=2e-5).mean() > 0.9)
    if yahoos or _in_cents(prices, placed):
        return yahoos
    if splits_hidden:
        return True
    # With no split to go by, what is left is whether the stocks open lower by their dividends.
    gaps, yields = prices.bars.field("open")[days] / close[eves] - 1, amounts / close[eves]
    evidence = ((gaps + yields) ** 2 - gaps**2).sum() / (2 * max(gaps.std(), _LEAST_NOISE) ** 2)
    if abs(evidence) < _CONVINCING:
        prices.note('its prices are not in whole cents; if they already include dividends, set adjusted = "all"')
    return bool(evidence >= _CONVINCING)


def _in_cents(prices: PriceHistory, placed: Placed) -> bool:
    """Whether closes are in whole cents from the last split to the last dividend, as they are unless adjusted."""
    recent: list[Ints] = []
    for symbol, actions in placed.items():
        last_split = max((at for at, action in actions if isinstance(action, Split)), default=0)
        recent.append(prices.rows[symbol][last_split : actions[-1][0]])
    cents = prices.bars.field("close")[np.concatenate(recent)] * 100
    return bool((np.abs(cents - cents.round()) > 0.02).sum() * 2 <= len(cents))


def _undo(prices: PriceHistory, placed: Placed, split_keys: set[str], dividends: bool) -> None:
    values, close = prices.bars.values, prices.bars.field("close")
    for symbol, actions in placed.items():
        rows = prices.rows[symbol]
        if split_keys:
            ratios = np.ones(len(rows))
            for at, split in actions:
                ratios[at - 1] *= split.ratio if isinstance(split, Split) and split.key in split_keys else 1
            if np.abs(np.log(ratios[::-1]).cumsum()).max() > log(MOST):
                raise InputError(f"{prices.name}: the splits of {symbol} multiply to an impossible ratio; correct them")
            rescale(values, rows, _from_the_end(ratios))
        if dividends:
            same_day = {at: split.ratio for at, split in actions if isinstance(split, Split)}
            factors, later = np.ones(len(rows)), 1.0
            for at, paid in reversed(actions):
                if isinstance(paid, Dividend):
                    step = 1 + paid.amount * same_day.get(at, 1) / (close[rows[at - 1]] * later)
                    factors[at - 1] *= step
                    later *= step
            for part in (PRICES, SPREADS):
                values[part, rows] *= _from_the_end(factors)


def _from_the_end(factors: Floats) -> Floats:
    """Each row's factor times all those after it."""
    return np.cumprod(factors[::-1], dtype=np.float64)[::-1]


def _add_implied(prices: PriceHistory, placed: Placed, elsewhere: Sequence[Action], instruments: Instruments) -> None:
    """Add the actions that the adjusted close shows and no one has stated."""
    assert prices.adjusted_close is not None
    bars, found, doubted, rescaled = prices.bars, list[Action](), [], []
    told = {action.symbol for action in elsewhere}
    for symbol, all_rows in prices.rows.items():
        if instruments[symbol].asset_class != "stock":
            continue
        adjusted, calendar = prices.adjusted_close[all_rows], instruments[symbol].calendar
        rows = all_rows[(adjusted > 1 / MOST) & (adjusted < MOST)]
        stated = [action for _, action in placed.get(symbol, ())]
        times = [action.known_at for action in stated]
        theirs, scales = list[Action](), []
        for step in implied.actions(bars.field("close")[rows], prices.adjusted_close[rows]) if len(rows) else ():
            day = calendar.day_of(bars.end[rows[step.row]] - 1)
            time = calendar.midnight(day)
            near = stated[bisect_left(times, time - _SAME_EVENT) : bisect_left(times, time + _SAME_EVENT)]
            amounts = [action.amount for action in near if isinstance(action, Dividend)]
            if not step.believed:
                doubted.append(f"{symbol} {day}")
            if step.ratio != 1 and not any(type(action) is Split or action.known_at == time for action in near):
                theirs.append(Split(time, symbol, step.ratio))
            if step.dividend and amounts:
                scales.append(amounts[0] / step.dividend)
            elif step.dividend and (step.ratio != 1 or not any(type(action) is Split for action in near)):
                theirs.append(Dividend(time, symbol, step.dividend))
        # Dividends stated at a multiple of those implied reveal a later split, which the prices are adjusted for.
        if symbol in told and scales and abs(log(scale := median(scales))) > 2 * implied.LARGE:
            scale = float(f"{scale:.3g}")
            rescale(bars.values, all_rows, scale)
            theirs = [scaled(action, scale) for action in theirs]
            rescaled.append(symbol)
        found += theirs
    prices.actions += found
    if found:
        prices.note("splits and dividends were worked out from its adjusted close; a spin-off counts as a dividend")
    if not any(isinstance(action, Split) for action in found) and not placed and len(prices.rows) > 20:
        prices.note("no split shows in it, so its prices seem adjusted for them: returns are right, but not old levels")
    if rescaled:
        prices.note(f"prices were scaled to fit the stated dividends, as later splits have changed: {some(rescaled)}")
    if doubted:
        prices.note(f"jumps in its adjusted close that the close does not bear out were ignored: {some(doubted)}")


def scaled(action: Action, scale: float) -> Action:
    """The action for prices that are `scale` times as large."""
    return Dividend(action.known_at, action.symbol, action.amount * scale) if type(action) is Dividend else action


def note_jumps(
    prices: PriceHistory, actions: Sequence[Action], settings: FileSettings, origin: Ints | None = None
) -> list[str]:
    """Point out what looks like a split that no one has stated; given each row's `origin`, only where files meet."""
    if days := _unexplained(prices, actions, settings, lambda moves: (moves < 0.55) | (moves > 1.9), origin):
        prices.note(
            f"prices halve or double with no split given; if these are splits, add an actions feed: {some(days)}"
        )
    return days


def _is_hundredfold(moves: Floats) -> Flags:
    return (moves > 70) & (moves < 140) | (moves < 1 / 70) & (moves > 1 / 140)


def _unexplained(
    prices: PriceHistory,
    actions: Sequence[Action],
    settings: FileSettings,
    is_jump: Callable[[Floats], Flags],
    origin: Ints | None = None,
) -> list[str]:
    """Each stock and day on which the close jumps, as a multiple of the one before, with no action."""
    bars, order = prices.bars, prices.order
    close = bars.field("close")[order]
    jumps = np.flatnonzero(is_jump(close[1:] / close[:-1]))
    before, after = order[jumps], order[jumps + 1]
    between_files = origin is None or (origin[before] != origin[after]) & (bars.start[after] - bars.end[before] < WEEK)
    rows = after[(bars.codes[before] == bars.codes[after]) & between_files]
    rows = rows[settings.are("stock", bars.symbols)[bars.codes[rows]]]
    placed = _place(prices, actions) if len(rows) else {}
    explained = {int(prices.rows[symbol][at]) for symbol in placed for at, _ in placed[symbol]}
    return [
        f"{bars.symbols[code]} {settings.instruments[bars.symbols[code]].calendar.day_of(bars.start[row])}"
        for row, code in zip(rows.tolist(), bars.codes[rows].tolist(), strict=True)
        if row not in explained
    ]
