import csv
import gzip
from datetime import date

import msgspec
import pytest
from msgspec.structs import astuple

from tests.support.feeds import QUICK, Clock, Running, bar, needs
from tests.support.http import DROP, OUTAGE_PAGE, Response, pages, with_web
from tests.support.outside import shared
from tests.support.yahoo import CRUMB, TOO_MANY, UNAUTHORIZED, Listing, Yahoo
from tidewheel.adapters.yahoo import YahooFeed
from tidewheel.adapters.yahoo.client import MAX_REPLY
from tidewheel.daemon.core.calendars import FX, NYSE
from tidewheel.daemon.core.errors import InputError, Refused, Unavailable
from tidewheel.daemon.core.events import Bar, Dividend, EarlierBar, Opening, Quote, Split
from tidewheel.daemon.core.feed import DataRequest, Member, Page
from tidewheel.daemon.core.times import DAY, FOREVER, HOUR, MINUTE, iso, new_york_time, to_time
from tidewheel.daemon.feeds import cache
from tidewheel.daemon.feeds.health import FeedMonitor
from tidewheel.daemon.feeds.supervision import SupervisedFeed


def daily(day, price, symbol="BRK.B"):
    opens, closes = NYSE.hours(date(2024, 11, day))
    return Bar(closes, symbol, opens, DAY, price, price + 2, price - 2, price + 1, 4000)


def midnight(day):
    return new_york_time(date(2024, 11, day))


BARS = [daily(25, 600.25), daily(26, 604.5), daily(27, 151.25), daily(29, 150.75)]
LAST_DAY = date(2024, 9, 27)  # of the real rows
ACTIONS = [Dividend(midnight(26), "BRK.B", 1.0), Split(midnight(27), "BRK.B", 4), Dividend(midnight(27), "BRK.B", 0.5)]


@pytest.fixture
def clock(monkeypatch):
    from yfinance.data import YfData

    # By its own clock these days are over, so it would keep replies.
    monkeypatch.setattr(YfData, "cache_get", YfData.get)
    return Clock(monkeypatch, "2024-11-30T12:00")


@pytest.fixture
def yahoo(clock):
    with Yahoo([*BARS, *ACTIONS], clock) as server:
        yield server


def feed(server, **params):
    return YahooFeed(url=server.url, requests_per_second=1000, **params)


def fetch(server, symbol="BRK.B", since="2024-11-01", until=None, **params):
    wanted = DataRequest(since=to_time(since), until=to_time(until) if until else server.clock())
    [page] = pages(feed(server, **params), symbol, wanted)
    return page


def latest(server, time, symbol="BRK.B"):
    server.clock.set(time)
    return with_web(lambda web: feed(server).latest(symbol, server.clock(), web))


def test_prices_and_dividends_are_as_they_traded_before_a_split(yahoo):
    page = fetch(yahoo)
    assert [each[:8] for each in map(astuple, page.events[3:])] == [each[:8] for each in map(astuple, BARS)]
    assert [each.volume for each in page.events[3:]] == [4000] * 4
    assert page.events[:3] == ACTIONS
    assert iso(page.cursor) == "2024-11-29T18:00:00Z"
    assert [request.path for request in yahoo.charts] == ["/v8/finance/chart/BRK-B"]


@pytest.mark.parametrize(("gain", "paid"), [(0.375, 0.5), (0.5, 0.5), (2, 2.5)])
def test_a_funds_capital_gain_is_paid_once(yahoo, gain, paid):
    yahoo.listings["BRK.B"], yahoo.capital_gain = Listing("ETF"), gain

    assert fetch(yahoo).events[2] == Dividend(midnight(27), "BRK.B", paid)


def test_a_span_that_ends_before_a_split_still_has_it_undone(yahoo):
    assert [each.close for each in fetch(yahoo, until="2024-11-26T00:00").events] == [601.25]


@pytest.mark.parametrize(("time", "bars"), [("15:00", 3), ("18:01", 3), ("18:16", 4)])
def test_a_day_is_a_bar_only_once_its_close_has_settled(yahoo, clock, time, bars):
    clock.set(f"2024-11-29T{time}")
    assert sum(isinstance(event, Bar) for event in fetch(yahoo).events) == bars


def test_fx_is_hourly_with_no_volume_and_no_forming_bar(yahoo, clock):
    clock.set("2024-11-27T12:20")
    yahoo.add(bar("AUDCAD", f"2024-11-27T{hour}:00", 0.91234) for hour in (10, 11, 12))
    page = fetch(yahoo, "AUDCAD", since="2010-01-01")
    assert [(iso(each.known_at)[11:16], each.length, each.close) for each in page.events] == [
        ("11:00", HOUR, 0.91234),
        ("12:00", HOUR, 0.91234),
    ]
    assert page.events[0].volume != page.events[0].volume
    assert "728 days" in page.notes[0]


def test_a_waiting_order_gets_todays_split_then_its_open_then_a_quote(yahoo):
    yahoo.dividend_delay = 0
    split, dividend, opening, quote = latest(yahoo, "2024-11-27T14:31")
    assert [split, dividend] == ACTIONS[1:]
    assert (type(opening), opening.start, opening.values[0, 0]) == (Opening, BARS[2].start, 151.25)
    assert (type(quote), quote.mid, iso(quote.time)[:16]) == (Quote, 151.25, "2024-11-27T14:31")
    assert not latest(yahoo, "2024-12-02T14:31"), "Friday's row is not Monday's open"


def test_the_open_is_todays_first_minutes_or_else_there_is_only_a_quote(yahoo):
    assert not latest(yahoo, "2024-11-26T14:30:20"), "a quote would take the fill that belongs to the open"
    assert latest(yahoo, "2024-11-26T14:31:05")[-2].values[0, 0] == 604.5
    yahoo.null_until["BRK.B", BARS[1].start] = midnight(27)
    assert [(type(each), each.mid) for each in latest(yahoo, "2024-11-26T14:31:05")] == [(Quote, 604.5)]


def test_fx_has_no_bar_and_no_quote_from_while_the_market_is_shut(yahoo, clock):
    yahoo.add(bar("AUDCAD", start) for start in range(to_time("2024-11-22T20:00"), to_time("2024-11-26"), HOUR))
    assert latest(yahoo, "2024-11-22T21:59", "AUDCAD")
    for time in ("2024-11-22T22:10", "2024-11-23T12:00", "2024-11-24T22:30"):
        assert not latest(yahoo, time, "AUDCAD")
    assert latest(yahoo, "2024-11-25T00:01", "AUDCAD")
    clock.set("2024-11-25T01:01")
    assert [iso(each.start)[8:13] for each in fetch(yahoo, "AUDCAD").events] == ["22T20", "22T21", "25T00"]


def test_daily_fx_is_built_from_the_hours_of_new_yorks_day(yahoo, clock):
    first = to_time("2024-11-25T22:00")
    yahoo.add(bar("AUDCAD", first + hour * HOUR, 1 + hour / 1000) for hour in range(60))
    clock.set("2024-11-28T09:00")
    days = fetch(yahoo, "AUDCAD", interval="1d").events
    assert [astuple(each)[:8] for each in days] == [
        (first + DAY, "AUDCAD", first, DAY, 1.0, 1.023, 1.0, 1.023),
        (first + 2 * DAY, "AUDCAD", first + DAY, DAY, 1.024, 1.047, 1.024, 1.047),
    ]
    yahoo.null_until["AUDCAD", first + 47 * HOUR] = first + 3 * DAY
    assert len(fetch(yahoo, "AUDCAD", interval="1d").events) == 1, "a day waits for the hour that holds its close"


def test_yahoos_real_hours_give_each_fx_day_its_true_close(yahoo):
    yahoo.add_recorded("GBPUSD", path := shared("data/fx/yahoo_GBPUSD_1h_2023-2024.csv.gz"))
    with gzip.open(path, "rt") as file:
        closes = {to_time(row["Datetime"]) + HOUR: float(row["Close"]) for row in csv.DictReader(file)}
    days = fetch(yahoo, "GBPUSD", since="2023-01-01", interval="1d").events
    assert [(each.start, each.known_at) for each in days] == [*map(FX.hours, FX.sessions(date(2023, 1, 2), LAST_DAY))]
    assert [each.close for each in days] == pytest.approx([closes[each.known_at] for each in days])


def test_half_hours_are_built_from_quarters(yahoo):
    opens = BARS[0].start
    yahoo.add(bar("AAA", opens + step * 15 * MINUTE, 10 + step, 15 * MINUTE) for step in range(4))
    found = [(each.start, each.open, each.close) for each in fetch(yahoo, "AAA", interval="30m").events]
    assert found == [(opens, 10, 11), (opens + 30 * MINUTE, 12, 13)]


def test_daily_fx_is_refused_beyond_the_reach_of_hourly_bars(yahoo):
    with pytest.raises(Refused, match=r"built from hourly bars.*Start on 2022-12-04 or later"):
        fetch(yahoo, "AUDCAD", since="2020-01-01", interval="1d")


# Each closes at 100 more than its date.
NOVEMBER = [daily(day, 99 + day, "AAA") for day in (8, 11, 12, 13, 14, 15, 18, 19, 20)]
MISSING = "sessions with no bar: AAA on 2024-11-12"


def test_a_replay_leaves_out_a_lone_absurd_price_but_not_a_lasting_move(yahoo, clock):
    opens = {11: 200, 13: 200_000, 14: 201, 15: 202, 18: 4, 19: 4, 20: 4}
    rows = [daily(day, price, "AAA") for day, price in opens.items()]
    rows[3] = msgspec.structs.replace(rows[3], high=9_000)
    yahoo.add(rows)
    clock.set("2024-11-22T22:00")
    with Running({"prices": feed(yahoo)}, {"a": needs("AAA")}) as run:
        run.until(lambda: run.ready)

    replayed = cache.read("prices", feed(yahoo), DataRequest(("AAA",)))
    assert replayed.bars[0].field("open").tolist() == [200, 201, 202, 4, 4, 4]
    assert replayed.bars[0].field("high").max() == 203
    assert "absurd prices were left out: AAA at 2024-11-13T21:00:00Z, AAA at 2024-11-15T21:00:00Z" in replayed.notes


def test_a_row_filled_in_later_and_a_dividend_listed_late_come_once_after_a_restart(yahoo, clock):
    def replay():
        return cache.read("prices", feed(yahoo), DataRequest(("AAA",)))

    def run_at(day):
        clock.set(f"2024-11-{day}T22:00")
        with Running({"prices": feed(yahoo)}, {"a": needs("AAA")}, **restart) as run:
            run.until(lambda: run.ready)
        restart.update(run.restart)
        return [each.close - 100 for each in (*run.events(EarlierBar), *run.bars)], run.events(Dividend)

    dividend, restart = Dividend(midnight(13), "AAA", 1), {}
    yahoo.add([*NOVEMBER, dividend])
    yahoo.dividend_delay = 4 * DAY

    assert run_at(14) == ([8, 11, 13, 14], [])
    assert MISSING in replay().notes
    assert run_at(18) == ([12, 15, 18], [dividend])
    assert run_at(19)[0] == [19]
    assert sorted(replay().bars[0].end.tolist()) == [each.known_at for each in NOVEMBER[:-1]]
    assert list(replay().events) == [dividend]
    assert MISSING not in replay().notes


def test_a_poll_hands_on_an_earlier_bar_only_if_it_fills_a_hole(yahoo, clock):
    def poll(since, day):
        async def closes(web):
            source = SupervisedFeed("prices", prices, FeedMonitor("prices", print, prices.clock), web, QUICK)
            wanted = DataRequest(since=since, until=clock())
            return [each.close - 100 async for page in source.pages("AAA", wanted) for each in page.events]

        clock.set(f"2024-11-{day}T22:00")
        return with_web(closes)

    prices = feed(yahoo)
    yahoo.add(NOVEMBER)
    assert poll(NOVEMBER[0].known_at, 14) == [11, 13, 14]
    assert poll(NOVEMBER[4].known_at, 18) == [12, 15, 18]
    assert poll(NOVEMBER[6].known_at, 19) == [19]


@pytest.mark.parametrize("started", ["2024-11-18T22:00", "2024-11-20T22:00"])
def test_a_session_that_stays_missing_for_a_week_is_reported(yahoo, clock, monkeypatch, started):
    monkeypatch.setattr(YahooFeed, "next_poll", lambda feed, stream, now: now + 50_000)
    yahoo.add(NOVEMBER)
    yahoo.null_until["AAA", NOVEMBER[2].start] = FOREVER
    clock.set(started)
    with Running({"prices": feed(yahoo)}, {"a": needs("AAA")}) as run:
        run.until(lambda: run.ready)
        assert (MISSING in run.health("prices").notes) == (started > "2024-11-20")
        clock.set("2024-11-20T22:01")
        run.until(lambda: MISSING in run.health("prices").notes)


@pytest.mark.parametrize("refusal", [TOO_MANY, UNAUTHORIZED, Response("Error", 500), Response(OUTAGE_PAGE)])
def test_a_refusal_in_place_of_the_crumb_is_not_sent_as_one(yahoo, monkeypatch, refusal):
    from yfinance.data import YfData

    monkeypatch.setattr(YfData(), "_crumb", None)  # one for the whole process, which an earlier test may have got
    yahoo.crumb_refusals = [refusal]
    assert fetch(yahoo).events == fetch(yahoo).events != []
    assert [request.query.get("crumb") for request in yahoo.charts] == [None, CRUMB]


@pytest.mark.parametrize("answer", [UNAUTHORIZED, Response({}), Response({"chart": {"result": None, "error": None}})])
def test_a_reply_with_no_chart_is_tried_again(yahoo, answer):
    yahoo.broken["BRK.B"] = answer
    with pytest.raises(Unavailable, match="no chart"):
        fetch(yahoo)


def test_a_span_that_was_answered_with_no_chart_is_not_cached_as_empty(yahoo):
    def start(bars):
        with Running({"prices": feed(yahoo)}, {"a": needs("BRK.B", bars=bars)}) as run:
            run.until(lambda: run.ready)
        return [each.start for each in run.bars]

    yahoo.add([early := daily(1, 500)])
    assert early.start not in start(bars=1)
    yahoo.fail_next(UNAUTHORIZED, UNAUTHORIZED)  # yfinance tries twice
    assert early.start in start(bars=30)


def test_daily_fx_that_was_cached_from_yahoos_own_days_is_not_used(yahoo, monkeypatch):
    prices = feed(yahoo, interval="1d")
    with monkeypatch.context() as first_release:
        first_release.setattr(YahooFeed, "identity", lambda feed: (feed.url, feed.interval))
        cache.Cache(prices).add("AUDCAD", 0, Page([wrong := bar("AUDCAD", "2024-11-26", length=DAY)], wrong.known_at))
    with pytest.raises(InputError, match="nothing in the cache"):
        cache.read("prices", prices, DataRequest(("AUDCAD",)))


def test_a_span_with_no_prices_is_empty_and_not_an_error(yahoo):
    page = fetch(yahoo, "BRK.B", interval="1h")
    assert (page.events, page.cursor) == ([], to_time("2024-11-01"))


@pytest.mark.parametrize(
    ("answer", "error", "says"),
    [
        (Response("Too Many Requests", 429), Unavailable, "429"),
        (Response({"finance": {"error": "internal"}}, 500), Unavailable, "500"),
        (Response(OUTAGE_PAGE), Unavailable, "no chart"),
        (Response("", 403), Refused, "403"),
        (Response("{", headers={"Content-Length": MAX_REPLY + 1}), Unavailable, "(?i)size"),
        (
            Response(gzip.compress(b"{" + bytes(MAX_REPLY), 1), headers={"Content-Encoding": "gzip"}),
            Unavailable,
            "(?i)size",
        ),
        (DROP, Unavailable, "cannot be reached"),
    ],
)
def test_a_failure_is_never_taken_for_an_empty_chart(yahoo, answer, error, says):
    yahoo.broken["BRK.B"] = answer
    with pytest.raises(error, match=says):
        fetch(yahoo)
    assert len(yahoo.charts) == 1 or answer is DROP, "a refusal is not asked again with other cookies"


def test_an_unknown_symbol_is_refused_in_yahoos_words(yahoo):
    with pytest.raises(Refused, match="may be delisted"):
        fetch(yahoo, "GONE")


def test_with_no_settings_it_serves_what_is_wanted_when_each_bar_is_final():
    plain = YahooFeed()
    wanted = DataRequest(("AUDCAD",), (Member("AAA"), Member("LEFT", end=DAY)), since=2 * DAY)
    assert plain.streams(wanted) == ["AAA", "AUDCAD"]
    assert iso(plain.next_poll("AAA", to_time("2024-11-27T22:00"))) == "2024-11-29T18:15:00Z"
    assert iso(plain.next_poll("AUDCAD", to_time("2024-03-08T22:00:05"))) == "2024-03-08T22:00:10Z"
    assert iso(plain.next_poll("AUDCAD", to_time("2024-03-08T22:00:10"))) == "2024-03-10T22:00:10Z"


@pytest.mark.parametrize(
    ("asked", "due"),
    [
        ("2024-03-05T00:01", "2024-03-05T22:00:10"),
        ("2024-03-08T22:01", "2024-03-11T21:00:10"),
    ],
)
def test_a_daily_fx_bar_is_asked_for_when_new_yorks_day_has_ended(asked, due):
    assert YahooFeed(interval="1d").next_poll("AUDCAD", to_time(asked)) == to_time(due)
