"""Running for months: restarts, missed refits, silent feeds, changes of config, and `verify` over it all."""

import gc
import random
import sqlite3
from contextlib import closing, suppress

import msgspec
import pytest

from tests.support.commands import tidewheel
from tests.support.daemons import REMEMBERS_FILLS, status
from tests.support.markets import hourly, query
from tests.support.simulation import Simulated
from tidewheel.daemon.core.errors import InputError, TidewheelError
from tidewheel.daemon.core.events import Bar, Bars, Quote
from tidewheel.daemon.core.times import HOUR, MINUTE, SECOND, iso, to_time
from tidewheel.daemon.engine.fits import run_fit
from tidewheel.daemon.feeds.manager import Batch

STRATEGIES = (
    REMEMBERS_FILLS
    + """
class BuyOnce(Strategy):
    def on_bar(self, bar, ctx):
        if ctx.now.hour == 11:
            ctx.order(bar.symbol, 10)

class Hold(Strategy):
    units: int = 10

    def on_bar(self, bar, ctx):
        ctx.target(bar.symbol, self.units)

class Learn(Strategy):
    refit, training, min_training, fit_delay = "02:00", "2d", "1h", "0s"
    size: int = 1000

    def timers(self):
        return {"noon": "12:30"}

    def fit(self, past):
        return {"mean": past.history("close").mean()}

    def on_timer(self, timer, ctx):
        ctx.target("EURUSD", 0)

    def on_bar(self, bar, ctx):
        if ctx.model:
            ctx.target(bar.symbol, self.size if bar.close < ctx.model["mean"] else -self.size)
"""
)


@pytest.fixture
def daemon(tmp_path):
    def configure(**books):
        tables = "".join(f'[strategies.{name}]\nuse = "mine.py:{table}\n' for name, table in books.items())
        simulated.config.write_text(
            f'[account]\ncash = 10_000\n[broker]\ncosts = "none"\nfx.commission_per_fill = 1\n{tables}'
        )

    (tmp_path / "mine.py").write_text(STRATEGIES)
    with Simulated(tmp_path / "config.toml", tmp_path / "paper.db", "2024-01-08T00:00") as simulated:
        simulated.configure = configure
        yield simulated


def live(daemon, bars):
    for bar in bars:
        daemon.at(bar.known_at + SECOND).bring(bar)


@pytest.mark.parametrize("killed", ["before the order is saved", "before the fill", "after the fill", "never"])
@pytest.mark.parametrize("polled", [False, True])
def test_a_restart_in_the_middle_of_a_trade_changes_nothing(daemon, killed, polled):
    signal, following = hourly("EURUSD", "2024-01-09T10:00", 100, 100)
    daemon.configure(s='BuyOnce"')
    daemon.start()
    if killed == "before the order is saved":
        daemon.ledger.connection.execute("PRAGMA query_only = ON")
    with suppress(TidewheelError):
        daemon.now = signal.known_at + SECOND
        daemon.bring(signal)
    if killed.startswith("before"):
        daemon.start([signal] if polled else [])
        daemon.bring(signal)
    live(daemon, [following])
    if killed == "after the fill":
        daemon.start()
        daemon.bring(signal)
    assert query(daemon.db, "SELECT (SELECT count(*) FROM orders), count(*), sum(units), sum(fee) FROM fills") == [
        (1, 1, 10, 1)
    ]
    assert daemon.status().equity == 9_999


def test_a_prompt_order_is_dated_at_its_bars_end_and_a_late_one_now(daemon):
    bars = hourly("EURUSD", "2024-01-09T10:00", 1, 2, 3, 4)
    daemon.configure(late='Hold"\nsymbol = "GBPUSD"', prompt='Hold"\nsymbol = "EURUSD"')
    daemon.start()
    daemon.at(bars[0].known_at + 59 * SECOND).bring(bars[0])
    others = [msgspec.structs.replace(bar, symbol="GBPUSD") for bar in bars]
    daemon.at(bars[0].known_at + 61 * SECOND).bring(others[0])
    live(daemon, [bars[1], others[1], bars[2], others[2]])
    assert query(daemon.db, "SELECT strategy, price FROM fills") == [("prompt", 2), ("late", 3)]


def test_old_news_causes_no_back_dated_trade(daemon):
    daemon.configure(s='Hold"')
    daemon.now = to_time("2024-01-09T15:20")
    daemon.start(hourly("EURUSD", "2024-01-09T10:00", 1, 2, 3, 4, 5))
    assert query(daemon.db, "SELECT time, status FROM orders") == [("2024-01-09T15:20:00Z", "open")]
    daemon.at("2024-01-09T15:20:05").bring(Quote(daemon.now, "EURUSD", daemon.now - SECOND, 7.0))
    assert query(daemon.db, "SELECT price FROM fills") == [(7,)]


def test_a_late_refit_runs_and_missed_ones_run_once(daemon):
    bars = hourly("EURUSD", "2024-01-06T20:00", *[1.1] * 85)
    daemon.configure(s='Learn"')
    daemon.now = bars[3].known_at
    daemon.start(bars[:4])
    daemon.finish_fits()
    daemon.at("2024-01-07T02:00:05").finish_fits()
    daemon.at("2024-01-08T01:00")

    daemon.now = to_time("2024-01-10T09:00")
    daemon.start(bars)
    daemon.finish_fits()
    assert [time[5:19] for (time,) in query(daemon.db, "SELECT scheduled FROM fits")] == [
        "01-07T00:00:00",
        "01-07T02:00:00",
        "01-10T09:00:00",
    ]
    assert query(daemon.db, "SELECT message FROM alerts") == [("3 scheduled refits were missed; one runs now",)]
    assert iso(daemon.status().books[0].model.next_refit) == "2024-01-11T02:00:00Z"


def test_a_fit_with_no_result_is_asked_for_again_on_the_same_past(daemon):
    daemon.configure(s='Learn"')
    daemon.start()
    bars = hourly("EURUSD", "2024-01-07T22:00", 1, 2, 3, 4, 5, 6)
    live(daemon, bars[1:])
    first = run_fit(daemon.requests[0])
    daemon.start()
    assert [run_fit(request) for request in daemon.requests] == [first]


@pytest.mark.parametrize(
    ("last_end", "fresh", "stale"),
    [
        ("2024-01-09T10:00", "2024-01-09T12:00", "2024-01-09T12:01"),
        ("2024-01-12T22:00", "2024-01-15T01:00", "2024-01-15T02:01"),
    ],
)
def test_a_symbol_is_stale_after_two_hours_of_open_market(daemon, last_end, fresh, stale):
    start = iso(to_time(last_end) - HOUR)
    daemon.configure(s='Hold"\nunits = 0')
    daemon.start()
    live(daemon, hourly("EURUSD", start, 1.1))
    assert daemon.at(fresh).status().stale == []
    live(daemon, hourly("GBPUSD", iso(to_time(stale) - 61 * MINUTE), 1.2))
    assert daemon.at(stale).status().stale == ["EURUSD"]
    live(daemon, hourly("EURUSD", iso(to_time(stale) - MINUTE), 1.1))
    assert daemon.status().stale == []


def test_nothing_is_kept_for_each_event(daemon):
    pairs = ("AUDUSD", "EURUSD", "GBPUSD", "NZDUSD", "USDJPY")
    daemon.configure(s='Learn"\nlookback = 200\nrefit = "weekly"', t='Hold"\nlookback = 200')
    daemon.start()
    rng, time = random.Random(1), daemon.now

    def held_after(hours):
        nonlocal time
        for _ in range(hours):
            time += HOUR
            bars = [Bar(time, pair, time - HOUR, HOUR, *[rng.uniform(1, 1.01)] * 4) for pair in pairs]
            daemon.now = time
            daemon.driver.deliver(Batch([Bars.gather(bars)]), time)
            daemon.finish_fits()
        # Everything that the daemon's objects can reach, short of code and modules.
        seen, queue, size = set(), [daemon.driver], 0
        while queue:
            each = queue.pop()
            if id(each) not in seen and not isinstance(each, type | type(gc) | type(live)):
                seen.add(id(each))
                size += each.__sizeof__()
                queue += gc.get_referents(each)
        return size

    early, late = held_after(7 * 24 * 15), held_after(7 * 24 * 10)  # days are kept for 100
    assert query(daemon.db, "SELECT count(*) FROM fills")[0][0] > 5000
    assert late < early * 1.05


def test_a_change_takes_over_from_the_present_and_forgets_no_position(daemon):
    bars = hourly("EURUSD", "2024-01-09T03:00", *[1.0] * 8)
    daemon.configure(gone='Hold"', kept='Learn"')
    daemon.now = bars[1].known_at
    daemon.start(bars[:2])
    daemon.finish_fits()
    live(daemon, bars[2:5])

    daemon.configure(kept='Learn"\nsize = 2000')
    daemon.start()
    assert len(daemon.requests) == 1, "a changed strategy refits at once"
    daemon.finish_fits()
    live(daemon, bars[5:])
    assert query(daemon.db, "SELECT strategy, units FROM positions") == [("gone", 10), ("kept", -2000)]
    assert query(daemon.db, "SELECT kind, cash FROM entries WHERE strategy = 'kept'") == [
        ("deposit", 5000),
        ("transfer", 5000),
    ]
    daemon.status()
    assert {book["name"]: (book["state"], book["profit"]) for book in status(daemon.db)["books"]} == {
        "gone": ("removed", -1),
        "kept": ("trading", -2),
    }

    assert status(daemon.db)["equity"] == 10_000 - 3, "no cash is made or lost by the change"

    tidewheel("flatten", daemon.db, "--strategy", "gone")
    live(daemon, hourly("EURUSD", "2024-01-09T11:00", 1.0, 1.0, 1.0))
    assert ("gone",) not in query(daemon.db, "SELECT strategy FROM positions")


def test_a_ledger_keeps_its_currency(daemon):
    daemon.configure(s='Hold"')
    daemon.start()
    daemon.config.write_text(daemon.config.read_text().replace("[account]", '[account]\ncurrency = "CAD"'))
    with pytest.raises(InputError, match="keeps its books in USD"):
        daemon.start()


def rough_days(daemon, rng, hours):
    """Late, repeated and missing bars, slow and failed fits, jumps of the clock, commands and restarts."""
    start = (daemon.now // HOUR + 1) * HOUR
    prices = [1.1 + rng.gauss(0, 0.002) for _ in range(hours + 1)]
    bars = [
        Bar(start + (n + 1) * HOUR, "EURUSD", start + n * HOUR, HOUR, o, max(o, c) + 0.001, min(o, c) - 0.001, c)
        for n, (o, c) in enumerate(zip(prices, prices[1:], strict=False))  # noqa: RUF007
    ]
    backlog = []
    for bar in bars:
        luck = rng.random()
        if luck < 0.05:
            continue
        backlog.append(bar)
        if luck < 0.25:  # down, or suspended
            continue
        daemon.now = bar.known_at + rng.choice([1, 5, 70, 1800]) * SECOND
        if luck < 0.32:
            daemon.start(backlog)
        else:
            daemon.bring(*backlog[:-1], old=True)
            daemon.bring(bar)
            daemon.bring(bar)
        backlog.clear()
        daemon.at(daemon.now + rng.choice([10, 10, 10, -7200]) * SECOND)
        if rng.random() < 0.3:
            daemon.bring(Quote(daemon.now, "EURUSD", daemon.now, bar.close))
        if rng.random() < (0.2 if daemon.engine.account.halt else 0.02):
            tidewheel("resume" if daemon.engine.account.halt else rng.choice(["halt", "flatten"]), daemon.db)
        if daemon.requests and rng.random() < 0.3:
            request = daemon.requests.pop(rng.randrange(len(daemon.requests)))
            daemon.driver.add_result(request.failed("it broke") if rng.random() < 0.3 else run_fit(request))
    daemon.now = bars[-1].known_at + HOUR


@pytest.mark.parametrize("seed", range(3))
def test_verify_passes_after_rough_running_and_changes_and_fails_on_an_altered_fill(daemon, seed):
    rng = random.Random(seed)
    daemon.configure(a='Learn"', b='Remember"')
    daemon.start()
    rough_days(daemon, rng, 200)
    daemon.configure(a='Learn"\nsize = 700', b='Remember"')
    daemon.start()
    rough_days(daemon, rng, 100)
    assert tidewheel("verify", daemon.db).stdout.count("identical") == 2
    assert query(daemon.db, "SELECT count(*) FROM fills")[0][0] > 40

    daemon.config.with_name("mine.py").write_text(STRATEGIES.replace("% 7", "% 5"))
    daemon.start()
    rough_days(daemon, rng, 100)
    said = tidewheel("verify", daemon.db).stdout
    assert (said.count("only reconciled"), said.count("mine.py has changed since"), said.count("identical")) == (
        2,
        2,
        1,
    )

    with closing(sqlite3.connect(daemon.db)) as editor, editor:
        editor.execute("UPDATE fill_log SET price = price + 0.0001 WHERE rowid = 17")
    assert "fill_log has been altered" in tidewheel("verify", daemon.db, status=1).stdout


def test_verify_names_the_first_decision_that_chance_made(daemon):
    dice = """
import random

class Dice(Strategy):
    def on_bar(self, bar, ctx):
        ctx.target(bar.symbol, random.random())
"""
    daemon.config.with_name("mine.py").write_text(STRATEGIES + dice)
    daemon.configure(s='Dice"')
    daemon.start()
    live(daemon, hourly("EURUSD", "2024-01-09T10:00", 1, 1))
    said = tidewheel("verify", daemon.db, status=1).stdout
    assert "a Bar at 2024-01-09T11:00:01Z" in said
    assert "unseeded randomness" in said


def test_a_declared_memory_spares_a_restart_the_older_calls(daemon):
    brief = """
class Brief(Strategy):
    calls = 0

    def memory(self):
        return "3h"

    def on_bar(self, bar, ctx):
        self.calls += 1
        ctx.explain(f"{self.calls} calls, {len(ctx.history('close', 99))} bars")
"""
    daemon.config.with_name("mine.py").write_text(STRATEGIES + brief)
    daemon.configure(s='Brief"')
    daemon.start()
    live(daemon, hourly("EURUSD", "2024-01-09T00:00", *[1] * 20))
    assert daemon.status().books[0].why == "20 calls, 20 bars"
    daemon.start()
    assert daemon.status().books[0].why == "4 calls, 20 bars"
