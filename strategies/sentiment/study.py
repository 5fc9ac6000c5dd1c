"""What the posts look like, what each basket earned, and whether the best settings stay the best."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from math import isfinite, nan
from typing import Any

import numpy as np
from msgspec.structs import replace

from tidewheel.daemon.core.events import Message, Snapshot
from tidewheel.daemon.core.lab import Block, Cell, Chart, Curve, Lab, Series, Study, Table, Text, beside_published
from tidewheel.daemon.core.times import DAY, HOUR, in_new_york, iso, last_day
from tidewheel.daemon.models.performance import between, first_day, holding, measure, wealth
from tidewheel.daemon.models.verdict import conclusion

_BASKETS = ("long-short", "long", "neutral", "short")
_SCREENS = ("price", "liquid")
_ARTICLE_SHARPE = {("labelled", "price"): "2.11", ("labelled", "liquid"): "1.24", ("text", "price"): "4.5"}
_DAYS = (10, 20, 40)
_TRAINING_SHARE = 0.6
_FEWEST_DAYS = 40  # to split into a training and a test period
_TOP_SYMBOLS = 10
_MANY_SYMBOLS = 5

Settings = dict[str, Any]


def run_study(lab: Lab, form: str, min_price: float) -> Study:
    title, past = f"Social sentiment: the {form} form", lab.past(training="100y")
    posts = past.events(Message)
    blocks = [*_describe_messages(posts), *_describe_snapshots(past.events(Snapshot))]
    # Prices often run for longer than sentiment does, and idle years would water down every figure.
    everything = lab.replay(lab.start, basket="neutral", screen="price").curve
    configured = lab.replay(lab.start)
    if not (span := _active(everything, configured.curve)):
        return Study(title, blocks, conclusion="No stock had both prices and enough days of sentiment for a signal.")
    curves = {
        (screen, basket): between(lab.replay(lab.start, span[1], basket=basket, screen=screen).curve, *span)
        for screen in _SCREENS
        for basket in _BASKETS
    }
    while_active = replace(configured, curve=between(configured.curve, *span))
    return Study(
        title,
        [*blocks, *_baskets(curves, configured.benchmark, min_price, *span), *_settings(lab, form, *span)],
        conclusion=conclusion({"As configured and after costs, it": while_active}),
        published=_published(form, curves, posts),
    )


def _published(form: str, curves: Mapping[tuple[str, str], Curve], posts: Sequence[Message]) -> Table:
    rows: list[list[Cell]] = []
    for screen in _SCREENS:
        ours = measure(curves[screen, "long-short"]).sharpe_before_costs
        theirs = _ARTICLE_SHARPE.get((form, screen), "not given")
        rows.append([f"Sharpe before costs, {screen} screen", theirs, f"{ours:.2f}" if isfinite(ours) else None])
    if tagged := [post for post in posts if post.tag]:
        days, is_bullish = np.array([(post.posted_at // DAY, post.tag > 0) for post in tagged]).T
        day_of = np.unique(days, return_inverse=True)[1]
        rows.append(
            ["Bullish tags, daily mean", "79%", f"{np.mean(np.bincount(day_of, is_bullish) / np.bincount(day_of)):.0%}"]
        )
    if posts:
        rows.append(["Posts on one symbol", "over 90%", f"{np.mean([len(post.symbols) == 1 for post in posts]):.0%}"])
    title = f"The {form} form, beside Colton Smith (2017), who studied StockTwits from late 2012 to 2016"
    title += ", and picked his thresholds with hindsight" * (form == "labelled")
    return beside_published(title, rows)


def _baskets(
    curves: Mapping[tuple[str, str], Curve], benchmark: str, min_price: float, first: int, last: int
) -> Iterator[Block]:
    yield Text(
        f"From {first_day(first, last)} to {last_day(last)}, while there were signals. Each basket is fully "
        "invested in equal dollars: long and neutral are bought, short is sold short, and long-short puts half on "
        f"each side. Neutral holds the scored stocks with no signal. The price screen is a last close above "
        f"{min_price:g}; the liquid screen is the top quartile by 50-day average dollar volume.",
        "Baskets",
    )
    rows: list[tuple[str | float, ...]] = []
    charts = []
    for screen in _SCREENS:
        lines = []
        for basket in _BASKETS:
            curve = curves[screen, basket]
            rows.append((screen, basket, *_figures(curve)))
            times = curve.times.tolist()
            lines.append(Series(basket, times, (wealth(curve.returns_before_costs) - 1).tolist()))
            if basket == "long-short":
                lines.append(Series("long-short, after costs", times, (wealth(curve.returns) - 1).tolist()))
        title = f"Cumulative return before costs: {screen} screen"
        charts.append(Chart(title, "line", lines, x_is_time=True, y_format=".0%"))
    rows.append(("none", f"{benchmark}, no costs", *_figures(holding(curve.benchmark_returns, curve))))
    formats = {
        "CAGR before costs": ".1%",
        "Sharpe before costs": ".2f",
        "CAGR": ".1%",
        "Sharpe": ".2f",
        "95% from": ".2f",
        "to": ".2f",
        "Turnover": ".0f",
    }
    yield Table("Before and after costs", ["Screen", "Basket", *formats], rows, formats)
    yield from charts


def _figures(curve: Curve) -> tuple[float, ...]:
    figures = measure(curve)
    before, after = (figures.cagr_before_costs, figures.sharpe_before_costs), (figures.cagr, figures.sharpe)
    return *before, *after, figures.sharpe_low, figures.sharpe_high, figures.turnover


def _settings(lab: Lab, form: str, first: int, last: int) -> Iterator[Block]:
    across, columns, down, rows = _grid(form)
    curves = {
        (row, column): lab.replay(lab.start, last, **rows[row], **columns[column]).curve
        for row in rows
        for column in columns
    }
    # Every setting is judged on the same days, so those start once the slowest has warmed up.
    first = max([first, *(span[0] for curve in curves.values() if (span := _active(curve)))])
    days = between(next(iter(curves.values())), first, last).times
    if len(days) < _FEWEST_DAYS:
        yield Text(f"Choosing settings needs {_FEWEST_DAYS} days after the warm-up; there are {len(days)}.", "Settings")
        return
    split = int(days[int(len(days) * _TRAINING_SHARE)])
    trained = {cell: measure(between(curve, first, split)) for cell, curve in curves.items()}
    tested = {cell: measure(between(curve, split, last)) for cell, curve in curves.items()}
    ranked = [cell for cell in curves if isfinite(trained[cell].sharpe)]
    if not ranked:
        yield Text("No setting traded in the training period.", "Settings")
        return
    best = max(ranked, key=lambda cell: trained[cell].sharpe)
    judged, hindsight = tested[best], np.fmax.reduce([figures.sharpe for figures in tested.values()])
    yield Text(
        f"Of {len(curves)} settings, the best from {first_day(first, split)} to {iso(split)[:10]} "
        f"was {down} {best[0]} with "
        f"{across} {best[1]}: Sharpe {trained[best].sharpe:.2f} after costs. From then to {last_day(last)} it had "
        f"{judged.sharpe:.2f} (95% interval {judged.sharpe_low:.2f} to {judged.sharpe_high:.2f}), or "
        f"{judged.sharpe_before_costs:.2f} before costs. That is the figure to believe: picking with hindsight would "
        f"have shown {hindsight:.2f}.",
        "Settings, chosen on one period and judged on the next",
    )
    for period, results in (("training", trained), ("test", tested)):
        series = [Series(row, list(columns), [results[row, column].sharpe for column in columns]) for row in rows]
        yield Chart(f"Sharpe after costs: {period} period", "heatmap", series, across, down, y_format=".2f")


def _grid(form: str) -> tuple[str, dict[str, Settings], str, dict[str, Settings]]:
    """The name and the labelled settings of the columns, then of the rows."""
    days: dict[str, Settings] = {f"{count} days": {"days": count} for count in _DAYS}
    fractions: dict[str, Settings] = {f"{share:.0%}": {"fraction": share} for share in (0.1, 0.2, 0.3, 0.5)}
    if form == "labelled":
        thresholds = {f"±{z:g}": {"long_above": z, "short_below": -z} for z in (0.5, 1.0, 1.5, 2.0)}
        return "threshold", thresholds, "look-back", days
    if form == "weekly":
        return "share on each side", fractions, "look-back", days
    return "share on each side", fractions, "half-life", {span: {"half_life": span} for span in ("2h", "6h", "24h")}


def _active(*curves: Curve) -> tuple[int, int] | None:
    """The span from the day before the first trade to the last day with a trade or a position, if any."""
    spans: list[Sequence[int]] = [
        curve.times[[max(busy[0] - 1, 0), busy[-1]]].tolist()
        for curve in curves
        if len(busy := np.flatnonzero(curve.traded + curve.gross))
    ]
    return (min(span[0] for span in spans), max(span[1] for span in spans)) if spans else None


def _describe_messages(messages: Sequence[Message]) -> Iterator[Block]:
    if not messages:
        return
    times, tags, widths = np.array([(post.posted_at, post.tag, len(post.symbols)) for post in messages]).T
    tagged = tags != 0
    yield Text(
        f"{len(tags):,} posts from {iso(times.min())[:10]} to {iso(times.max())[:10]}. Their authors tagged "
        f"{tagged.mean():.1%}, and {_share((tags > 0).sum(), tagged.sum()):.1%} of the tags are bullish. "
        f"{(widths == 1).mean():.1%} name one symbol and {(widths >= _MANY_SYMBOLS).mean():.1%} name {_MANY_SYMBOLS} "
        "or more.",
        "The messages",
    )
    hours, hour_of = np.unique(times // HOUR, return_inverse=True)
    clocks = [in_new_york(hour * HOUR) for hour in hours.tolist()]
    year, hour = np.array([(clock.year, clock.hour) for clock in clocks])[hour_of].T
    by_year = [(str(each), int((year == each).sum()), float(tagged[year == each].mean())) for each in np.unique(year)]
    yield Table("Share tagged", ["Year", "Posts", "Tagged"], by_year, {"Posts": ",", "Tagged": ".1%"})

    by_hour = [
        Series(name, list(range(24)), np.bincount(hour[rows], minlength=24).tolist())
        for name, rows in (("tagged", tagged), ("untagged", ~tagged))
    ]
    yield Chart("Posts by hour", "bar", by_hour, "hour in New York", "posts")

    days, day_of = np.unique(times[tagged] // DAY, return_inverse=True)
    shares = np.bincount(day_of, tags[tagged] > 0) / np.bincount(day_of)
    if len(days):
        daily = Series("bullish", (days * DAY).tolist(), shares.tolist())
        yield Chart("Bullish share of each day's tags", "scatter", [daily], x_is_time=True, y_format=".0%")

    by_width = np.bincount(widths.clip(max=_MANY_SYMBOLS), minlength=_MANY_SYMBOLS + 1)[1:] / len(widths)
    labels = [*map(str, range(1, _MANY_SYMBOLS)), f"{_MANY_SYMBOLS} or more"]
    yield Chart("Symbols in a post", "bar", [Series("posts", labels, by_width.tolist())], "symbols", y_format=".0%")

    counts = {tag: Counter(name for post in messages if post.tag == tag for name in post.symbols) for tag in (1, -1)}
    yield _top_symbols("Top symbols in the messages", counts[1], counts[-1])


def _describe_snapshots(snapshots: Sequence[Snapshot]) -> Iterator[Block]:
    if not snapshots:
        return
    bullish: Counter[str] = Counter()
    bearish: Counter[str] = Counter()
    for snapshot in snapshots:
        if isfinite(snapshot.bullish + snapshot.bearish):
            bullish[snapshot.symbol] += round(snapshot.bullish)
            bearish[snapshot.symbol] += round(snapshot.bearish)
    tags = bullish.total() + bearish.total()
    yield Text(
        f"{len(snapshots):,} snapshots of {len({snapshot.symbol for snapshot in snapshots}):,} symbols, from "
        f"{iso(snapshots[0].start)[:10]} to {iso(snapshots[-1].start)[:10]}. Each is used only after its period ends."
        + (f" They count {tags:,} tags, of which {bullish.total() / tags:.1%} are bullish." if tags else ""),
        "The snapshots",
    )
    if tags:
        yield _top_symbols("Top symbols in the snapshots", bullish, bearish)


def _top_symbols(title: str, bullish: Counter[str], bearish: Counter[str]) -> Table:
    rows = [(symbol, tags, bullish[symbol] / tags) for symbol, tags in (bullish + bearish).most_common(_TOP_SYMBOLS)]
    return Table(title, ["Symbol", "Tags", "Bullish"], rows, {"Tags": ",", "Bullish": ".0%"})


def _share(part: int, whole: int) -> float:
    return part / whole if whole else nan
