"""Whether a file's prices show each stated split, or have been adjusted for it."""

from collections.abc import Callable, Sequence
from math import log
from typing import NamedTuple

import numpy as np

from tidewheel.adapters.formats.bars.implied import LARGE
from tidewheel.adapters.formats.bars.prices import PriceHistory
from tidewheel.daemon.core.arrays import Ints
from tidewheel.daemon.core.errors import some
from tidewheel.daemon.core.events import Action, Dividend, Split
from tidewheel.daemon.core.instruments import Instruments
from tidewheel.daemon.core.times import DAY

Placed = dict[str, list[tuple[int, Action]]]  # each action, with its first bar's position in the symbol's rows

_NEARBY = 2  # bars, by which sources disagree about a split's date
_FIT = 0.25  # of a split's size: how far a day's trading may take prices from what it explains


class Evidence(NamedTuple):
    """What prices say about one split."""

    split: Split
    is_hidden: bool  # they pass smoothly through it
    is_clear: bool  # a small split, or one beside a spin-off, leaves doubt
    is_misdated: bool = False
    is_false: bool = False  # the adjusted close was made by applying it to closes that do not move


def weigh(prices: PriceHistory, placed: Placed) -> list[Evidence]:
    return [
        _evidence(prices, prices.rows[symbol], at, split, actions)
        for symbol, actions in placed.items()
        for at, split in actions
        if isinstance(split, Split)
    ]


def are_mostly_hidden(evidence: Sequence[Evidence]) -> bool | None:
    """The file's vote, in which large splits count for more. `None` if nothing tells."""
    lead = sum(min(abs(log(each.split.ratio)), 0.5) * (1 if each.is_hidden else -1) for each in evidence)
    return lead > 0 if abs(lead) > 1e-9 else None


def hidden_ones(evidence: Sequence[Evidence]) -> set[str]:
    """The keys of the splits that prices are adjusted for. Each decides for itself if it can, and else the file."""
    vote = are_mostly_hidden(evidence)
    return {each.split.key for each in evidence if (each.is_hidden if each.is_clear or vote is None else vote)}


def false_ones(evidence: Sequence[Evidence]) -> list[Split]:
    """The splits that raw prices do not show: a vendor's slip, or a split that an unstated spin-off offsets."""
    false, rest = [each.split for each in evidence if each.is_false], [each for each in evidence if not each.is_false]
    # Otherwise it is likelier that the closes are adjusted, and the adjusted closes twice over.
    return false if len(false) <= max(len(rest), 1) and not are_mostly_hidden(rest) else []


def named(found: Sequence[Split], instruments: Instruments) -> str:
    return some(f"{each.symbol} {instruments[each.symbol].calendar.day_of(each.known_at + DAY // 2)}" for each in found)


def note_exceptions(
    prices: PriceHistory, evidence: Sequence[Evidence], undone: set[str], instruments: Instruments
) -> None:
    """Name the splits that are treated unlike most of the file's, or against what its prices show."""
    most = len(undone) * 2 > len(evidence)
    unusual = (
        "its prices already show these splits" if most else "its prices are adjusted for these splits, which was undone"
    )
    remarks: dict[str, Callable[[Evidence], bool]] = {
        f"unlike the others, {unusual}": lambda each: (each.split.key in undone) != most,
        "these splits were undone, as adjusted says, though its prices already show them": lambda each: (
            each.split.key in undone and each.is_clear and not each.is_hidden
        ),
        "its prices show these splits a day or two from their dates, so equity is wrong in between": lambda each: (
            each.is_misdated
        ),
    }
    for remark, holds in remarks.items():
        if found := [each.split for each in evidence if holds(each)]:
            prices.note(f"{remark}: {named(found, instruments)}")


def _evidence(
    prices: PriceHistory, rows: Ints, at: int, split: Split, actions: Sequence[tuple[int, Action]]
) -> Evidence:
    close, (before, after) = prices.bars.field("close"), rows[at - 1 : at + 1]
    size, fall = log(split.ratio), log(close[before] / close[after])
    then, now = (0, 0) if prices.adjusted_close is None else prices.adjusted_close[[before, after]]
    applied = fall - (log(then) - log(now)) if then > 0 and now > 0 else None  # to make the adjusted close
    if abs(size) < LARGE and applied is not None:
        fall = applied
    is_hidden = abs(fall) < abs(fall - size)
    near = [action for place, action in actions if abs(place - at) <= _NEARBY and action is not split]
    is_alone = not any(
        action.amount > LARGE * close[after] if isinstance(action, Dividend) else True for action in near
    )
    if abs(size) < LARGE or not is_alone:
        return Evidence(split, is_hidden, is_clear=False)
    around = np.log(close[rows[max(at - 1 - _NEARBY, 0) : at + 1 + _NEARBY]])
    falls_nearby = (np.abs(np.diff(around) + size) < _FIT * abs(size)).any()
    if is_hidden and falls_nearby and abs(around[0] - around[-1] - size) < abs(size) / 2:
        return Evidence(split, is_hidden=False, is_clear=True, is_misdated=True)
    is_clear = min(abs(fall), abs(fall - size)) < _FIT * abs(size)
    was_applied = applied is not None and abs(applied - size) < _FIT * abs(size)
    return Evidence(split, is_hidden, is_clear, is_false=is_hidden and is_clear and was_applied)
