"""The verdict on a strategy: what it adds to its benchmark, and whether that can be told from luck.

Reports, sweeps and studies all take theirs from `judge`.
"""

from collections.abc import Collection, Mapping
from math import isfinite, nan, sqrt
from statistics import NormalDist
from typing import Literal

import msgspec

from tidewheel.daemon.core.instruments import canonical
from tidewheel.daemon.core.lab import Curve, Outcome
from tidewheel.daemon.core.times import last_day
from tidewheel.daemon.models import performance
from tidewheel.daemon.models.performance import LEAST_DAYS, LEAST_YEARS, compounded, first_day, measure

UNIVERSE = "equal-weighted universe"
_FALSE_ALARMS = 0.05
# Of a book's own volatility. One that only holds its benchmark has so little else that rounding would be significant.
_NEGLIGIBLE = 0.01

Conclusion = Literal["adds", "adds, but trails cash", "luck", "trails", "ruined", "no trade", "untestable", "failed"]


class Verdict(msgspec.Struct, frozen=True):
    """What a strategy adds to its benchmark. Only the finding "adds" is in its favour."""

    finding: Conclusion
    brief: str  # a few words, for a table
    text: str  # whole sentences
    alpha: float = nan  # yearly
    alpha_low: float = nan  # a 95% interval, widened for the number of tries
    alpha_high: float = nan


def benchmark_name(named: str, symbols: Collection[str]) -> str:
    """What to call the benchmark of a book of these symbols, whose config may have named one."""
    return canonical(named) if named else next(iter(symbols)) if len(symbols) == 1 else UNIVERSE


def judge(curve: Curve, benchmark: str = "", tries: int = 1) -> Verdict:
    """Test a curve's alpha over its benchmark, on returns above cash. `benchmark` is the name to call that by.

    If the curve is the best of several `tries`, the interval is widened by Bonferroni's rule.
    """
    if verdict := _without_a_test(curve):
        return verdict
    figures, (beta, daily, error) = measure(curve), daily_alpha(curve)
    margin = -NormalDist().inv_cdf(_FALSE_ALARMS / 2 / tries) * error
    alpha, low, high = (compounded(daily + side * margin, figures.periods_per_year) for side in (0, -1, 1))
    against = f"its benchmark ({benchmark})" if benchmark else "its benchmark"
    allowing = f" that allows for {tries:,} tries" if tries > 1 else ""
    evidence = (
        f"at a beta of {beta:z.2f}, its alpha is {_percent(alpha)} a year, "
        f"with a 95% interval of {_percent(low)} to {_percent(high)}{allowing}."
    )

    def found(finding: Conclusion, brief: str, text: str) -> Verdict:
        return Verdict(finding, brief, text, alpha, low, high)

    if abs(daily) <= margin:
        return found(
            "luck", "cannot be told from luck", f"What it adds to {against} cannot be told from luck: {evidence}"
        )
    if abs(alpha) < _NEGLIGIBLE * figures.volatility:
        return found("luck", "only follows its benchmark", f"It only follows {against}: {evidence}")
    if daily < 0:
        takes = f"It takes more from {against} than bad luck explains: {evidence}"
        return found("trails", "takes from its benchmark", takes)
    unless = ", unless it is the best of many tries" * (tries == 1)
    adds = f"It adds more to {against} than luck explains{unless}: {evidence}"
    if figures.total_return <= figures.cash_total_return:
        return found("adds, but trails cash", "adds, but trails cash", f"{adds} Even so, it made less than idle cash.")
    return found("adds", "adds to its benchmark", adds)


def daily_alpha(curve: Curve) -> tuple[float, float, float]:
    """Beta, alpha and its error. A benchmark that never varies gives no beta, and is simply subtracted."""
    found = performance.regress_on_benchmark(curve)
    if isfinite(found[0]) or len(curve.times) < 3:
        return found
    gap = (curve.returns - curve.benchmark_returns)[1:]
    return 1.0, float(gap.mean()), float(gap.std(ddof=1)) / sqrt(len(gap))


def conclusion(replays: Mapping[str, Outcome], tries: int = 0) -> str:
    """A study's answer in a sentence, then a paragraph on each replay, whose key is that paragraph's subject.

    Each replay counts as a try, unless they were picked from more `tries`.
    """
    tries = max(tries, len(replays))
    has_edge = any(judge(_measured(each), tries=tries).finding == "adds" for each in replays.values())
    answer = f"It shows {'an' if has_edge else 'no'} edge over its benchmark."
    return "\n\n".join([answer, *(paragraph(subject, each, tries) for subject, each in replays.items())])


def paragraph(subject: str, outcome: Outcome, tries: int = 1) -> str:
    """What a replay and its benchmark made, and the verdict on it."""
    curve = _measured(outcome)
    figures, verdict = measure(curve), judge(curve, outcome.benchmark, tries)
    if verdict.finding == "no trade":
        return f"{subject} made no trade, so it adds nothing."
    own, held = figures.total_return, figures.benchmark_total_return
    made = f"{_percent(own)}, and its benchmark {_percent(held)}"
    if figures.years >= LEAST_YEARS and verdict.finding != "ruined":
        made = f"{_percent(figures.cagr)} a year, and its benchmark {_percent(figures.benchmark_cagr)}"
    start, end = curve.times[[0, -1]]
    return f"{subject} returned {made}, from {first_day(start, end)} to {last_day(end)}. {verdict.text}"


def _measured(outcome: Outcome) -> Curve:
    return performance.measured_part(outcome.curve, bool(outcome.models))


def _without_a_test(curve: Curve) -> Verdict | None:
    """The verdict on a curve whose alpha means nothing."""
    if (ruin := performance.ruined_at(curve)) is not None:
        when = f"ruined on {last_day(ruin)}"
        return Verdict("ruined", when, f"It was {when}: it had lost everything, so its figures end there.")
    if not (curve.traded.any() or curve.gross.any()):
        return Verdict("no trade", "made no trade", "It made no trade, so it adds nothing.")
    if (days := len(curve.times) - 1) < LEAST_DAYS or measure(curve).years < LEAST_YEARS:
        text = f"With only {days} daily return{'s' * (days != 1)}, this cannot be told from luck."
        return Verdict("untestable", "too few days to tell", text)
    if performance.is_steady(curve.returns[1:]) or not performance.varies(curve.excess_returns[1:]):
        text = "Its return is the same every day, so there is nothing to test; check the data."
        return Verdict("untestable", "its returns never vary", text)
    return None


def _percent(rate: float) -> str:
    return format(rate, "+z.2%" if abs(rate) < 0.01 else "+,.1%")
