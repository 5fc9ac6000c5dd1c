"""Inputs that cannot be true, inputs that stop the daemon, and inputs that take long."""

from itertools import pairwise

import pytest
from msgspec.structs import replace

from tests.support.clocks import Machine
from tests.support.commands import tidewheel
from tests.support.daemons import count
from tests.support.markets import acting, daily, ex_date, hourly, query
from tests.support.simulation import Simulated
from tidewheel.daemon.core.errors import TidewheelError
from tidewheel.daemon.core.events import Bars, Delisting, Dividend, Split
from tidewheel.daemon.core.times import SECOND, iso
from tidewheel.daemon.engine.paper import PaperEngine
from tidewheel.strategies import Strategy


class Hold(Strategy):
    def on_bar(self, bar, ctx):
        ctx.target(bar.symbol, 100)


def configured(strategy):
    return {"account": {"cash": 10_000}, "broker": {"costs": "none"}, "strategies": {"s": {"use": strategy}}}


@pytest.fixture
def daemon(tmp_path):
    with Simulated(configured(Hold), tmp_path / "paper.db", "2024-03-05T00:00") as daemon:
        daemon.start()
        yield daemon


def live(daemon, *bars):
    for bar in bars:
        daemon.at(bar.known_at + SECOND).bring(bar)


def alerts(daemon):
    return query(daemon.db, "SELECT kind, message FROM alerts")


@pytest.mark.parametrize("absurd", [1796137200, 1500, 1, 1e-9])
def test_a_lone_price_far_from_the_last_is_set_aside(daemon, absurd):
    *first, last = daily("AAA", "2024-03-05", 50, 50, absurd, 51)
    live(daemon, *first)
    assert daemon.status().equity == 10_000
    assert daemon.set_aside == [f"a price of {absurd} for AAA at 2024-03-07T21:00:00Z, after 50"]

    live(daemon, last)
    assert daemon.status().equity == 10_100


def test_a_collapse_is_believed_once_the_next_bar_agrees(daemon):
    live(daemon, *daily("AAA", "2024-03-05", 50, 50, 1, 1.25))
    assert daemon.status().equity == 10_000 - 100 * (50 - 1.25)
    assert query(daemon.db, "SELECT equity FROM equity WHERE time LIKE '2024-03-07%'") == [(10_000 - 100 * (50 - 1),)]


@pytest.mark.parametrize("old", [False, True])
def test_a_bar_that_was_set_aside_is_taken_once_a_late_split_explains_it(daemon, old):
    live(daemon, *daily("AAA", "2024-03-05", 50, 50, 2550))
    daemon.bring(Split(ex_date("2024-03-07"), "AAA", 0.02), old=old)
    daemon.at("2024-03-08T00:00")
    assert query(daemon.db, "SELECT equity FROM equity WHERE time LIKE '2024-03-07%'") == [(10_000 + 2 * 50,)]


@pytest.mark.parametrize(
    ("split_told", "last_bar", "ex_day", "entitled"),
    [
        ("2024-03-11T12:00", "2024-03-08", "2024-03-11", 12),
        ("2024-03-11T22:00", "2024-03-11", "2024-03-11", 12.5),
        ("2024-03-08T05:00", "2024-03-07", "2024-03-07", 100),
    ],
    ids=["sold with the dividend", "sold without it", "a dividend from before the split"],
)
def test_a_splits_fraction_has_a_late_dividend_once(tmp_path, split_told, last_bar, ex_day, entitled):
    config = configured(acting(lambda ctx: ctx.order("AAA", 100)))
    config["strategies"]["s"]["whole_shares"] = True
    bars = daily("AAA", "2024-03-05", 50, 50, 50, 400, 399)
    with Simulated(config, tmp_path / "paper.db", bars[0].start) as daemon:
        daemon.start()
        live(daemon, *(bar for bar in bars if iso(bar.start)[:10] <= last_bar))
        daemon.at(split_told).bring(Split(ex_date("2024-03-08"), "AAA", 0.125))
        daemon.at("2024-03-12T12:00").bring(Dividend(ex_date(ex_day), "AAA", 1))

    assert query(daemon.db, "SELECT units FROM fills") == [(100,), (-0.5,)]
    assert query(daemon.db, "SELECT sum(cash) / 1e6 FROM entry_log WHERE kind = 'dividend'") == [(entitled,)]


def test_a_first_bar_that_comes_after_the_next_days_dividend_still_counts(daemon):
    (bar,) = daily("AAA", "2024-03-05", 50)
    daemon.at(ex_date("2024-03-06") + SECOND).bring(Dividend(ex_date("2024-03-06"), "AAA", 1))
    daemon.at("2024-03-06T06:00").bring(bar)
    assert query(daemon.db, "SELECT symbol, units FROM orders") == [("AAA", 100)]
    assert daemon.at("2024-03-06T22:00").status().stale == []


@pytest.mark.parametrize(("day", "is_doubted"), [("2024-03-07", False), ("2024-03-11", True)])
def test_a_payout_without_the_stocks_last_bars_raises_an_alert(daemon, day, is_doubted):
    live(daemon, *daily("AAA", "2024-03-05", 50, 50), Delisting(ex_date(day), "AAA", 100))
    assert daemon.at("2024-03-14T00:00").status().equity == 15_000
    assert any("no bar since 2024-03-06T21:00:00Z" in message for _, message in alerts(daemon)) == is_doubted


SPLIT, DIVIDEND = Split(ex_date("2024-03-07"), "AAA", 0.5), Dividend(ex_date("2024-03-08"), "AAA", 1)


@pytest.mark.parametrize(
    ("closes", "payout", "late", "equity"),
    [
        ((), 104, [SPLIT], 5000 + 50 * 104),
        ((), 104, [SPLIT, DIVIDEND], 5000 + 50 * 105),
        ((), 104, [DIVIDEND, SPLIT], 5000 + 50 * 105),
        ((), None, [SPLIT, DIVIDEND], 5000 + 100 * 50),
        ((102, 102), 104, [SPLIT], 5000 + 50 * 104),
        ((102, 101), None, [SPLIT, DIVIDEND], 5000 + 50 * 102),
    ],
)
def test_actions_that_are_reported_after_a_delisting_mend_its_payout(tmp_path, closes, payout, late, equity):
    with Simulated(configured(acting(lambda ctx: ctx.order("AAA", 100))), tmp_path / "db", "2024-03-05") as daemon:
        daemon.start()
        live(daemon, *daily("AAA", "2024-03-05", 50, 50, *closes), Delisting(ex_date("2024-03-11"), "AAA", payout))
        daemon.at("2024-03-20T12:00")
        for _ in range(2):  # a file is read at each start
            daemon.start(late)
        assert daemon.at("2024-03-21T12:00").status().equity == equity

    assert query(daemon.db, "SELECT * FROM positions") == []
    if closes:
        assert query(daemon.db, "SELECT equity FROM equity WHERE time LIKE '2024-03-07%'") == [(5000 + 50 * 102,)]
    assert tidewheel("verify", daemon.db).exit_code == 0


def test_a_dividend_of_many_times_the_price_is_set_aside(daemon):
    live(daemon, *daily("AAA", "2024-03-05", 50, 50), Dividend(ex_date("2024-03-07"), "AAA", 1e9))
    assert daemon.status().equity == 10_000
    assert daemon.set_aside == ["a dividend of AAA at 2024-03-07T05:00:00Z, which is too large to be true"]


def fail_on(monkeypatch, bad, error):
    """Stand in for a bug in the engine, which shows once the input has changed its state."""
    step = PaperEngine.step

    def failing(engine, event, now):
        step(engine, event, now)
        if event is bad:
            raise error

    monkeypatch.setattr(PaperEngine, "step", failing)


@pytest.mark.parametrize("again", ["live", "in the catch-up"])
@pytest.mark.parametrize("fault", ["the engine raises", "the commit overflows"])
def test_an_input_stops_the_daemon_once_and_is_then_skipped(daemon, monkeypatch, fault, again):
    *before, bad, after = hourly("EURUSD", "2024-03-05T10:00", 1.0, 1.0, 1.125, 1.25)
    if fault == "the engine raises":
        fail_on(monkeypatch, bad, ZeroDivisionError())
    else:
        bad = replace(bad, length=2**70)
    live(daemon, *before)
    with pytest.raises(ArithmeticError):
        live(daemon, bad)

    for _ in range(2):
        daemon.start([bad] if again == "in the catch-up" else [])
        if again == "live":
            daemon.bring(bad)
        assert daemon.status().equity == 10_000
    live(daemon, after)

    skipped = "bad_data", f"skipped the bar of EURUSD that ends at {iso(bad.known_at)}, which stopped the daemon before"
    assert alerts(daemon).count(skipped) == 2
    assert daemon.status().equity == 10_025
    assert tidewheel("verify", daemon.db).exit_code == 0


def test_only_the_input_that_cannot_be_stored_is_skipped_of_those_in_its_commit(daemon):
    good, bad, later = hourly("EURUSD", "2024-03-05T10:00", 1.0, 1.125, 1.25)
    batch = good, replace(bad, length=2**70), later
    with pytest.raises(OverflowError):
        daemon.at(later.known_at + SECOND).bring(*batch)

    daemon.start()
    daemon.bring(*batch)
    [skipped] = [message for kind, message in alerts(daemon) if kind == "bad_data"]
    assert iso(bad.known_at) in skipped
    assert daemon.engine.securities["EURUSD"].price == 1.25


def test_a_cross_section_that_stopped_the_daemon_is_skipped_when_its_bars_come_again(daemon, monkeypatch):
    pairs = [hourly(pair, "2024-03-05T10:00", 1.0, 1.0) for pair in ("EURUSD", "GBPUSD")]
    first, bad = (Bars.gather(list(each)) for each in zip(*pairs, strict=True))
    fail_on(monkeypatch, bad, KeyError())
    live(daemon, first)
    with pytest.raises(KeyError):
        live(daemon, bad)

    daemon.start([bad])
    assert [kind for kind, message in alerts(daemon) if "stopped the daemon before" in message] == ["bad_data"]
    assert count(daemon.db, "fills") == 0


def test_an_input_is_not_blamed_for_a_ledger_that_cannot_be_written(daemon):
    first, second = hourly("EURUSD", "2024-03-05T10:00", 1.0, 1.125)
    live(daemon, first)
    daemon.at(second.known_at + SECOND).ledger.connection.execute("PRAGMA query_only = ON")
    with pytest.raises(TidewheelError):
        daemon.bring(second)

    daemon.start()
    daemon.bring(second)
    assert query(daemon.db, "SELECT units, price FROM fills") == [(100, 1.125)]


def test_an_input_is_not_blamed_for_a_lack_of_memory(daemon, monkeypatch):
    first, second = hourly("EURUSD", "2024-03-05T10:00", 1.0, 1.125)
    live(daemon, first)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        fail_on(patch, second, MemoryError())
        live(daemon, second)

    daemon.start()
    daemon.bring(second)
    assert query(daemon.db, "SELECT units, price FROM fills") == [(100, 1.125)]


@pytest.mark.parametrize("hook", ["on_bar", "on_timer"])
def test_a_slow_catch_up_commits_and_feeds_the_watchdog_by_time(tmp_path, hook):
    machine, pings = Machine("2024-03-08T00:00"), []
    call = SECOND * 15 // 100

    class Slow(Strategy):
        def timers(self):
            return {"often": "every 10m"} if hook == "on_timer" else {}

        def on_timer(self, timer, ctx):
            machine.run(call)

        def on_bar(self, bar, ctx):
            machine.run(call * (hook == "on_bar"))

    bars = hourly("EURUSD", "2024-03-05T00:00", *[1.1] * 70)
    with Simulated(configured(Slow), tmp_path / "paper.db", bars[-1].known_at, clock=machine) as daemon:
        daemon.on_keep_alive = lambda: pings.append((machine.monotonic(), count(daemon.db, "journal")))
        began = machine.monotonic()
        daemon.start(bars if hook == "on_bar" else [bars[0], bars[12]])

    times, committed = zip(*pings, strict=True)
    assert machine.monotonic() - began > 10
    assert max(later - earlier for earlier, later in pairwise([began, *times, machine.monotonic()])) < 1.5
    assert all(earlier < later for earlier, later in pairwise(committed))


def test_a_catch_up_that_is_stopped_goes_on_from_its_last_commit(tmp_path):
    machine, seen = Machine("2024-03-08T00:00"), []

    class Slow(Strategy):
        def on_bar(self, bar, ctx):
            machine.run(SECOND * 15 // 100)
            seen.append(bar.known_at)

    def stop():
        raise InterruptedError

    bars = hourly("EURUSD", "2024-03-05T00:00", *[1.1] * 30)
    with Simulated(configured(Slow), tmp_path / "paper.db", bars[-1].known_at, clock=machine) as daemon:
        daemon.on_keep_alive = stop
        with pytest.raises(InterruptedError):
            daemon.start(bars)
        daemon.on_keep_alive = lambda: None
        seen.clear()
        daemon.start()
        assert len(seen) == 7, "a second's worth of bars is recovered"
        daemon.bring(*bars, old=True)

    assert seen == [bar.known_at for bar in bars]
