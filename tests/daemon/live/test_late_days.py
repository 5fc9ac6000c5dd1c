"""Live data comes a little or a lot after its time, and must give what a replay gives."""

from typing import ClassVar

import pytest

from tests.support.commands import tidewheel
from tests.support.markets import daily, ex_date, feed, hourly, query
from tests.support.simulation import Simulated
from tidewheel.daemon import replay
from tidewheel.daemon.core.events import Bar, Bars, ClockSetBack, Dividend, Message, Split
from tidewheel.daemon.core.times import DAY, HOUR, MINUTE, SECOND, iso
from tidewheel.strategies import Strategy


def configured(strategy, **book):
    return {"account": {"cash": 10_000}, "broker": {"costs": "none"}, "strategies": {"s": {"use": strategy, **book}}}


def replayed(config, events, db):
    replay(config | {"feeds": {"market": feed(events)}}, db=db)
    return db


class TradesOnNews(Strategy):
    symbol = "EURUSD"
    has_heard = False

    def on_message(self, message, ctx):
        self.has_heard = True

    def on_bar(self, bar, ctx):
        if self.has_heard:
            ctx.target(bar.symbol, 1000)


@pytest.mark.parametrize(("message_delay", "price"), [(SECOND, 1.13), (-SECOND, 1.12)])
def test_a_message_that_overtakes_a_bar_cannot_trade_at_an_earlier_open(tmp_path, message_delay, price):
    config, bars = configured(TradesOnNews), hourly("EURUSD", "2024-03-05T10:00", 1.10, 1.11, 1.12, 1.13, 1.14)
    heard = bars[1].known_at + message_delay
    message = Message(heard, "1", heard, ("EURUSD",), 1)
    with Simulated(config, tmp_path / "paper.db", bars[0].start) as daemon:
        daemon.start()
        for bar in bars:
            if bar is bars[1]:
                daemon.at(heard).bring(message)
            daemon.at(bar.known_at + 2 * SECOND).bring(bar)

    sql = "SELECT time, units, price FROM fills"
    [fill] = query(daemon.db, sql)
    assert fill[1:] == (1000, price)
    assert [fill] == query(replayed(config, [*bars, message], tmp_path / "replay.db"), sql)


class Wants(Strategy):
    symbol = "EURUSD"

    def on_bar(self, bar, ctx):
        ctx.target(bar.symbol, 1000)


@pytest.mark.parametrize(("resume_delay", "price"), [(SECOND, 1.13), (-SECOND, 1.12)])
@pytest.mark.parametrize("scope", [(), ("--strategy", "s")])
def test_a_resume_that_overtakes_a_bar_opens_nothing_at_a_price_from_the_halt(tmp_path, scope, resume_delay, price):
    bars = hourly("EURUSD", "2024-03-05T10:00", 1.10, 1.11, 1.12, 1.13, 1.14)
    with Simulated(configured(Wants), tmp_path / "paper.db", bars[0].start) as daemon:
        daemon.start()
        daemon.status()
        tidewheel("halt", daemon.db, *scope)
        for bar in bars:
            if bar is bars[1]:
                tidewheel("resume", daemon.db, *scope)
                daemon.at(bar.known_at + resume_delay).start()
            daemon.at(bar.known_at + 2 * SECOND).bring(bar)
            daemon.status()

    assert query(daemon.db, "SELECT units, price FROM fills") == [(1000, price)]
    assert tidewheel("verify", daemon.db).exit_code == 0


class Hold(Strategy):
    units: ClassVar = {"AAA": 100, "BBB": -40}

    def on_bar(self, bar, ctx):
        if bar.symbol not in ctx.positions():
            ctx.target(bar.symbol, self.units[bar.symbol])


def publish_late(daemon, events, delay):
    """Bring each day's bars so long after the close, and each action on time. The daemon wakes every hour between."""
    arrivals = [(each.known_at, each) for each in events if not isinstance(each, Bar)]
    for end in {each.known_at for each in events if isinstance(each, Bar)}:
        bars = [each for each in events if each.known_at == end]
        arrivals.append((end + delay, Bars.gather(bars) if len(bars) > 1 else bars[0]))
    for arrival, event in sorted(arrivals, key=lambda each: each[0]):
        for time in range(daemon.now + HOUR, arrival, HOUR):
            daemon.at(time)
        daemon.at(arrival).bring(event)
    daemon.at(daemon.now + 2 * HOUR)


def equity_rows(db):
    """From the first day on which anything is held, as the days and their figures."""
    sql = """SELECT substr(time, 1, 10), equity, funded, costs, gross_exposure, net_exposure, benchmark_return
             FROM equity WHERE time > '2024-03-06' ORDER BY time"""
    return {day: figures for day, *figures in query(db, sql)}


def assert_same_rows(live, expected):
    assert all(figures[-1] for figures in expected.values()), "the benchmark must move, or this proves nothing of it"
    assert list(live) == list(expected)
    for day, figures in expected.items():
        assert live[day] == pytest.approx(figures, rel=0, abs=1e-9), day


def live_and_replayed(folder, events, delay):
    """The equity rows of both. Live, the first day is history, and the other days' bars are late."""
    config, first = configured(Hold, symbols=["AAA", "BBB"]), events[0].known_at
    with Simulated(config, folder / "paper.db", first + MINUTE) as daemon:
        daemon.start([Bars.gather([each for each in events if each.known_at == first])])
        publish_late(daemon, [each for each in events if each.known_at > first], delay)
    return equity_rows(daemon.db), equity_rows(replayed(config, events, folder / "replay.db"))


AAA, BBB = [50, 51, 49, 52, 54, 53, 55], [20, 19, 21, 22, 20, 18, 17]


@pytest.mark.parametrize("delay", [MINUTE, 2 * HOUR, 9 * HOUR], ids=["16:01", "18:00", "01:00"])
@pytest.mark.parametrize("actions", [False, True], ids=["plain", "with actions"])
def test_daily_bars_that_come_after_the_days_end_give_a_replays_equity_rows(tmp_path, delay, actions):
    # Over a weekend, and the start of summer time.
    bars = daily("AAA", "2024-03-05", *AAA[:4], *(close / 2 if actions else close for close in AAA[4:]))
    events = bars + daily("BBB", "2024-03-05", *BBB)
    if actions:
        events += [Split(ex_date("2024-03-11"), "AAA", 2), Dividend(ex_date("2024-03-12"), "BBB", 0.5)]

    live, expected = live_and_replayed(tmp_path, events, delay)

    assert list(live) == [iso(bar.start)[:10] for bar in bars[1:]]
    assert live["2024-03-13"][0] == 10_000 + 100 * (55 - 51) - 40 * (17 - 19) - 40 * 0.5 * actions
    assert_same_rows(live, expected)


@pytest.mark.parametrize("between", ["nothing", "a restart"])
def test_a_day_is_restated_for_each_stock_whose_bar_comes_late(tmp_path, between):
    prompt, slow = daily("AAA", "2024-03-05", *AAA), daily("BBB", "2024-03-05", *BBB)
    config = configured(Hold, symbols=["AAA", "BBB"])
    with Simulated(config, tmp_path / "paper.db", prompt[0].known_at + MINUTE) as daemon:
        daemon.start([Bars.gather([prompt[0], slow[0]])])
        for one, other in zip(prompt[1:], slow[1:], strict=True):
            daemon.at(one.known_at + 2 * HOUR).bring(one)
            if between == "a restart":
                daemon.start()
            daemon.at(other.known_at + 3 * HOUR).bring(other)

    assert_same_rows(equity_rows(daemon.db), equity_rows(replayed(config, prompt + slow, tmp_path / "replay.db")))
    assert tidewheel("verify", daemon.db).exit_code == 0


@pytest.mark.parametrize("delay", [MINUTE, 2 * HOUR], ids=["16:01", "18:00"])
def test_the_benchmark_is_rebalanced_at_the_days_own_closes_though_they_are_late(tmp_path, delay):
    events = daily("AAA", "2024-03-05", *AAA * 4) + daily("BBB", "2024-03-05", *BBB * 4)
    assert_same_rows(*live_and_replayed(tmp_path, events, delay))


@pytest.mark.parametrize("actions", [False, True], ids=["plain", "with a split under the wrong time"])
def test_a_benchmark_that_a_fast_clock_has_rebalanced_gets_its_shares_back(tmp_path, actions):
    # It is rebalanced on 18 March.
    closes = [close / 2 if actions and day > 9 else close for day, close in enumerate(AAA * 2)]
    aaa, bbb = daily("AAA", "2024-03-05", *closes), daily("BBB", "2024-03-05", *BBB * 2)
    splits = [Split(ex_date("2024-03-19"), "AAA", 2)] * actions
    config, days = configured(Hold, symbols=["AAA", "BBB"]), [Bars.gather(each) for each in zip(aaa, bbb, strict=True)]
    with Simulated(config, tmp_path / "paper.db", days[0].known_at + MINUTE) as daemon:
        daemon.start(days[:1])
        for bars in days[1:9]:
            daemon.at(bars.known_at + SECOND).bring(bars)
        now = aaa[9].known_at + SECOND
        daemon.at(now).bring(aaa[9])
        daemon.at(now + 40 * DAY).bring(*splits)
        daemon.session.step(ClockSetBack(now), now)
        daemon.at(now).bring(bbb[9])
        publish_late(daemon, aaa[10:] + bbb[10:], SECOND)

    expected = equity_rows(replayed(config, aaa + bbb + splits, tmp_path / "replay.db"))
    assert_same_rows(equity_rows(daemon.db), expected)


def test_the_benchmark_starts_with_the_very_first_bar_though_that_is_late(tmp_path):
    config, bars = configured(Hold, symbol="AAA"), daily("AAA", "2024-03-05", 50, 51, 49)
    with Simulated(config, tmp_path / "paper.db", bars[0].start) as daemon:
        daemon.start()
        publish_late(daemon, bars, 2 * HOUR)

    assert_same_rows(equity_rows(daemon.db), equity_rows(replayed(config, bars, tmp_path / "replay.db")))


@pytest.mark.parametrize(
    ("closes", "halted_on"),
    [((97, 94, 91, 88), []), ((99, 93, 93, 93), ["2024-03-08"]), ((108, 101, 101, 101), ["2024-03-08"])],
    ids=["3% on each day", "6% on one", "6% after a gain"],
)
@pytest.mark.parametrize("limited", ["the book", "the account"])
def test_the_daily_loss_limit_judges_each_late_day_by_itself(tmp_path, closes, halted_on, limited):
    limit = {"risk": {"max_daily_loss": 0.05}}
    config = configured(Hold, **limit) if limited == "the book" else configured(Hold) | limit
    bars = daily("AAA", "2024-03-05", 100, 100, *closes)
    with Simulated(config, tmp_path / "paper.db", bars[0].start) as daemon:
        daemon.start()
        publish_late(daemon, bars, 2 * HOUR)
        assert daemon.status().equity == 100 * closes[-1]

    halts = query(daemon.db, "SELECT substr(time, 1, 10), reason FROM halts")
    assert halts == [(day, "the day's loss passed max_daily_loss of 0.05") for day in halted_on]
