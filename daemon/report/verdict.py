"""What was made, against what, and whether it can be told from luck: in words, and as a table."""

from collections.abc import Mapping

import numpy as np

from tidewheel.daemon.core.lab import Cell, Curve, Table
from tidewheel.daemon.core.times import last_day
from tidewheel.daemon.models.performance import LEAST_DAYS, LEAST_YEARS, first_day, holding, measure, ruined_at
from tidewheel.daemon.models.verdict import judge
from tidewheel.daemon.report.text import shown


def verdict(subject: str, curve: Curve, benchmark: str = "") -> str:
    """Two paragraphs: what was made, beside cash and the benchmark of this name; and what that adds to it."""
    if len(curve.times) < 2:
        return f"{subject} has not finished a day of trading yet, so there is nothing to measure."
    figures, judged = measure(curve), judge(curve, benchmark)
    cash = f", and idle cash {_made(figures.cash_total_return)}" if figures.cash_total_return else ""
    others = f"Its benchmark{f' ({benchmark})' * bool(benchmark)} {_made(figures.benchmark_total_return)}{cash}."
    if judged.finding == "no trade":
        return f"{subject} made no trade from {period(curve)}. {others}"
    if judged.finding == "ruined":
        return f"{subject} {_made(figures.total_return)} after costs from {period(curve)}. {others}\n\n{judged.text}"
    yearly = f", or {figures.cagr:+.1%} a year" if figures.years >= LEAST_YEARS else ""
    before = "It paid no costs, which no broker offers."
    if (curve.returns != curve.returns_before_costs).any():
        before = f"Before costs it {_made(figures.total_return_before_costs)}."
    return (
        f"{subject} {_made(figures.total_return)} after costs from {period(curve)}{yearly}. {before} "
        f"{others}{_idle_tail(curve)}\n\n{judged.text}"
    )


def period(curve: Curve) -> str:
    """The dates of a curve's figures, as in "2019-01-02 to 2019-12-31"."""
    end = ruined_at(curve) or curve.times[-1]
    first, last = first_day(curve.times[0], end), last_day(end)
    return f"{first} to {max(first, last)}"


def _idle_tail(curve: Curve) -> str:
    """A warning if the run ends with a long spell of no positions, as when one price file outlasts the others."""
    last = int(np.flatnonzero(curve.gross + curve.traded)[-1])
    if len(curve.times) - last <= max(LEAST_DAYS, len(curve.times) / 10):
        return ""
    return f" It held nothing after {last_day(curve.times[last])}, and those idle days count in every figure."


def _made(total: float) -> str:
    return f"{'lost' if total < 0 else 'made'} {abs(total):{'.2%' if abs(total) < 0.01 else ',.1%'}}"


def benchmark_of(curve: Curve) -> Curve:
    """The benchmark's own curve, with no trades and no benchmark."""
    return holding(curve.benchmark_returns, curve)


def figures_tables(curves: Mapping[str, Curve]) -> list[Table]:
    columns = [formatted_figures(curve) for curve in curves.values()]
    rows: list[list[Cell]] = [[label, *(column[label] for column in columns)] for label in columns[0]]
    risk = list(columns[0]).index("Volatility")
    halves = {"Returns": rows[:risk], "Risk": rows[risk:]}
    return [Table(title, ["", *curves], half, dict.fromkeys(curves, "")) for title, half in halves.items()]


def formatted_figures(curve: Curve) -> dict[str, str]:
    """Each figure as text, by label. It is "-" if the run is too short for it to mean anything."""
    figures, enough = measure(curve), len(curve.times) > LEAST_DAYS

    def yearly(value: float, spec: str = "+,.1%") -> str:
        return shown(value, spec) if figures.years >= LEAST_YEARS else "-"

    def ratio(value: float, spec: str = "z,.2f") -> str:
        return shown(value, spec) if enough else "-"

    def interval(low: str, high: str) -> str:
        return "-" if "-" in (low, high) else f"{low} to {high}"

    return {
        "Measured from": first_day(curve.times[0], curve.times[-1]) if len(curve.times) else "-",
        "  to": last_day(curve.times[-1]) if len(curve.times) > 1 else "-",
        "Return after costs": shown(figures.total_return, "+,.1%"),
        "  before costs": shown(figures.total_return_before_costs, "+,.1%"),
        "CAGR after costs": yearly(figures.cagr),
        "  before costs ": yearly(figures.cagr_before_costs),
        "  of idle cash": yearly(figures.cash_cagr),
        "Arithmetic mean return": yearly(figures.mean_return),
        "Time-average growth": yearly(figures.growth),
        "Turnover a year": yearly(figures.turnover, ",.1f"),
        "Volatility": shown(figures.volatility, ",.1%") if enough else "-",
        "Sharpe ratio": ratio(figures.sharpe),
        "  95% interval": interval(ratio(figures.sharpe_low), ratio(figures.sharpe_high)),
        "Sortino ratio": ratio(figures.sortino),
        "Worst drawdown": shown(figures.max_drawdown, ".1%"),
        "Beta": ratio(figures.beta),
        "Alpha": yearly(figures.alpha, "+z,.1%"),
        "  95% interval ": interval(yearly(figures.alpha_low, "+z,.1%"), yearly(figures.alpha_high, "+z,.1%")),
        "Kelly leverage": ratio(figures.kelly_leverage, "z,.1f"),
    }
