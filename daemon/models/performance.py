"""Figures that describe a series of returns. Ratios, alpha and beta are of the returns above cash."""

from math import inf, nan, sqrt

import msgspec
import numpy as np

from tidewheel.daemon.core.arrays import Floats, Ints
from tidewheel.daemon.core.calendars import next_rollover
from tidewheel.daemon.core.lab import Curve
from tidewheel.daemon.core.times import DAY, YEAR, iso

LEAST_YEARS = 0.25  # a yearly rate from less would be a wild extrapolation
LEAST_DAYS = 30  # the intervals rest on a normal approximation, which fewer returns do not bear out
_Z_95 = 1.959964
_ROUNDING = 1e-3  # of their mean: returns that vary by less differ only by how prices and money were rounded
_ENTRY_DAYS = 3
_RATIOS = (
    *("sharpe", "sharpe_low", "sharpe_high", "sharpe_before_costs", "sortino", "kelly_leverage"),
    *("beta", "alpha", "alpha_low", "alpha_high"),
)


class Performance(msgspec.Struct, frozen=True):
    """A curve's statistics. All are yearly but the total returns and the drawdown; one that is unknown is NaN."""

    years: float
    periods_per_year: float
    total_return: float
    total_return_before_costs: float
    cagr: float
    cagr_before_costs: float
    volatility: float
    sharpe: float
    sharpe_low: float  # a 95% interval
    sharpe_high: float
    sharpe_before_costs: float
    max_drawdown: float
    turnover: float
    benchmark_cagr: float
    benchmark_sharpe: float
    benchmark_total_return: float
    sortino: float
    mean_return: float  # arithmetic: the average over many accounts
    growth: float  # of the logarithm: what one account gets over time
    kelly_leverage: float  # as a multiple of the positions that were held
    beta: float
    alpha: float
    alpha_low: float  # a 95% interval
    alpha_high: float
    cash_total_return: float  # of the same money, left idle
    cash_cagr: float


def measure(curve: Curve) -> Performance:
    """A curve's figures, up to its ruin if it met one. A ruined book has no ratios, and nor has a steady one."""
    curve = until_ruin(curve)
    years = float(curve.times[-1] - curve.times[0]) / YEAR if len(curve.times) else 0.0
    periods = periods_per_year(curve.times)
    returns, before, benchmark = curve.returns[1:], curve.returns_before_costs[1:], curve.benchmark_returns[1:]
    cash, excess = curve.cash_returns[1:], curve.excess_returns[1:]
    ratio, margin = sharpe(excess, periods), _Z_95 * sharpe_error(excess, periods)
    beta, alpha, error = regress_on_benchmark(curve)
    figures = Performance(
        years=years,
        periods_per_year=periods,
        total_return=total_return(returns),
        total_return_before_costs=total_return(before),
        cagr=cagr(returns, years),
        cagr_before_costs=cagr(before, years),
        volatility=float(returns.std(ddof=1)) * sqrt(periods) if len(returns) > 1 else nan,
        sharpe=ratio,
        sharpe_low=ratio - margin,
        sharpe_high=ratio + margin,
        sharpe_before_costs=sharpe(before - cash, periods),
        max_drawdown=float(drawdowns(returns).max(initial=0.0)),
        turnover=float(curve.traded.sum()) / years if years else nan,
        benchmark_cagr=cagr(benchmark, years),
        benchmark_sharpe=sharpe(curve.benchmark_excess_returns[1:], periods) if not is_steady(benchmark) else nan,
        benchmark_total_return=total_return(benchmark),
        sortino=sortino(excess, periods),
        mean_return=float(returns.mean()) * periods if len(returns) else nan,
        growth=growth(returns, periods),
        kelly_leverage=kelly_leverage(excess),
        beta=beta,
        alpha=compounded(alpha, periods),
        alpha_low=compounded(alpha - _Z_95 * error, periods),
        alpha_high=compounded(alpha + _Z_95 * error, periods),
        cash_total_return=total_return(cash),
        cash_cagr=cagr(cash, years),
    )
    has_ratios = not is_steady(returns) and ruined_at(curve) is None
    return figures if has_ratios else msgspec.structs.replace(figures, **dict.fromkeys(_RATIOS, nan))


def first_day(start: int, end: int) -> str:
    """The date on which a period starts. One that starts at 17:00 in New York has none of the day that ends then."""
    if start == next_rollover(start) and end > (midnight := (start // DAY + 1) * DAY):
        start = midnight
    return iso(start)[:10]


def ruined_at(curve: Curve) -> int | None:
    """The end of the day on which a book had lost everything, if there was one."""
    days = np.flatnonzero(curve.returns <= -1)
    return int(curve.times[days[0]]) if len(days) else None


def until_ruin(curve: Curve) -> Curve:
    ruin = ruined_at(curve)
    return curve if ruin is None else between(curve, curve.times[0], ruin)


def measured_part(curve: Curve, has_model: bool) -> Curve:
    """The days by which a book is judged: up to its ruin, and without a long wait for its first trade.

    A book with a model starts at that already, and standing aside is then its own decision.
    """
    busy = np.flatnonzero(curve.traded + curve.gross)
    if not has_model and len(busy) and busy[0] > LEAST_DAYS:
        curve = between(curve, curve.times[busy[0] - 1], curve.times[-1])
    return until_ruin(curve)


def between(curve: Curve, start: int, end: int) -> Curve:
    """The part of a curve from `start` to `end`, both included. Its first day has no return and no trading."""
    days = (start <= curve.times) & (curve.times <= end)
    part = Curve(*(column[days] for column in msgspec.structs.astuple(curve)))
    for column in (part.returns, part.returns_before_costs, part.benchmark_returns, part.cash_returns, part.traded):
        column[:1] = 0
    return part


def holding(returns: Floats, beside: Curve) -> Curve:
    """The curve of something else that had these returns on a curve's days, with no trades and no benchmark."""
    blank = np.full(len(returns), nan)
    return msgspec.structs.replace(
        beside, returns=returns, returns_before_costs=returns, benchmark_returns=blank, traded=blank
    )


def periods_per_year(times: Ints) -> float:
    """How many of these times fall in a year: the factor that annualises the returns between them."""
    span = float(times[-1] - times[0]) if len(times) else 0.0
    return (len(times) - 1) * YEAR / span if span else nan


def wealth(returns: Floats) -> Floats:
    """What 1 has become after each return. A book that has lost everything stays at zero."""
    return np.cumprod(np.maximum(1 + returns, 0), dtype=np.float64)


def total_return(returns: Floats) -> float:
    return float(wealth(returns)[-1]) - 1 if len(returns) else 0.0


def cagr(returns: Floats, years: float) -> float:
    return compounded(total_return(returns), 1 / years) if years else nan


def compounded(rate: float, times: float) -> float:
    with np.errstate(over="ignore"):  # a few hours' gain, compounded for a year
        return float(np.power(np.maximum(1 + rate, 0), times)) - 1


def growth(returns: Floats, periods: float) -> float:
    """The time-average growth rate, which volatility drags below the mean return."""
    if not len(returns):
        return nan
    return float(np.log1p(returns).mean()) * periods if returns.min() > -1 else -inf


def kelly_leverage(returns: Floats) -> float:
    """Mean over variance: the multiple of these returns that would have grown fastest, if they are small."""
    return float(returns.mean() / returns.var(ddof=1)) if varies(returns) else nan


def drawdowns(returns: Floats) -> Floats:
    """How far below its peak the wealth is after each return, as a positive fraction."""
    value = wealth(returns)
    return 1 - value / np.maximum.accumulate(np.maximum(value, 1))


def varies(returns: Floats) -> bool:
    """Whether returns differ by more than rounding, so that they can be divided by their deviation."""
    return len(returns) > 1 and bool(returns.std() > _ROUNDING * abs(returns.mean()))


def is_steady(returns: Floats) -> bool:
    """Whether every day has the same return, but for the few that it takes to enter a position."""
    held = returns[_ENTRY_DAYS:]
    return not varies(held if len(held) > _ENTRY_DAYS and held.any() else returns)


def sharpe(returns: Floats, periods: float) -> float:
    return float(returns.mean() / returns.std(ddof=1)) * sqrt(periods) if varies(returns) else nan


def sharpe_error(returns: Floats, periods: float) -> float:
    """The Sharpe ratio's standard error, allowing for skew and fat tails (Mertens, 2002)."""
    ratio = sharpe(returns, 1)
    if ratio != ratio:
        return nan
    scores = (returns - returns.mean()) / returns.std()
    variance = 1 - float((scores**3).mean()) * ratio + (float((scores**4).mean()) - 1) / 4 * ratio**2
    return sqrt(max(variance, 0) / (len(returns) - 1) * periods)


def sortino(returns: Floats, periods: float) -> float:
    downside = sqrt(float((np.minimum(returns, 0) ** 2).mean())) if len(returns) > 1 else 0.0
    return float(returns.mean()) / downside * sqrt(periods) if downside else nan


def rolling_sharpe(returns: Floats, window: int, periods: float) -> Floats:
    """The Sharpe ratio of each full window, so the first belongs to `returns[window - 1]`."""
    windows = np.lib.stride_tricks.sliding_window_view(returns, window)
    means, deviations = windows.mean(axis=1), windows.std(axis=1, ddof=1)
    ratios: Floats = means / np.where(deviations > _ROUNDING * abs(means), deviations, nan) * sqrt(periods)
    return ratios


def regress(returns: Floats, benchmark: Floats) -> tuple[float, float, float]:
    """Beta, the mean return that it leaves unexplained, and the standard error of that mean."""
    count = len(returns)
    if count < 3 or not varies(benchmark):
        return nan, nan, nan
    mean, variance = float(benchmark.mean()), float(benchmark.var())
    beta = float((returns * (benchmark - mean)).mean()) / variance
    unexplained = returns - beta * benchmark
    return beta, float(unexplained.mean()), sqrt(float(unexplained.var(ddof=2)) / count * (1 + mean**2 / variance))


def regress_on_benchmark(curve: Curve) -> tuple[float, float, float]:
    """`regress` for a curve's daily returns above cash."""
    if is_steady(curve.benchmark_returns[1:]):  # above cash it would vary, but only by the nights of a weekend
        return nan, nan, nan
    return regress(curve.excess_returns[1:], curve.benchmark_excess_returns[1:])


def compound_by(groups: Ints, returns: Floats) -> dict[int, float]:
    """The total return of each run of equal `groups`, such as months."""
    keys, firsts = np.unique(groups, return_index=True)
    return dict(zip(keys.tolist(), map(total_return, np.split(returns, firsts[1:])), strict=False))
