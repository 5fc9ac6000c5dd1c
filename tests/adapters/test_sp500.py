import pytest
from msgspec.structs import astuple

from tests.support.feeds import Clock, Running, needs
from tests.support.filings import LocalEdgar, submission
from tests.support.http import OUTAGE_PAGE, Server, pages
from tests.support.outside import shared
from tests.support.sec import companyfacts
from tidewheel.adapters.edgar import EdgarFeed
from tidewheel.adapters.sp500 import Sp500Feed
from tidewheel.daemon.core.errors import Unavailable
from tidewheel.daemon.core.events import Membership, Rename
from tidewheel.daemon.core.feed import BarFeed, DataRequest, Page
from tidewheel.daemon.core.times import DAY, iso, to_time
from tidewheel.daemon.feeds import cache
from tidewheel.daemon.feeds.timeline import Timeline


class NoPrices(BarFeed):
    def streams(self, wanted):
        return [symbol for symbol in super().streams(wanted) if symbol in ("S1", "S500")]

    def bar_length(self, symbol):
        return DAY

    async def fetch(self, stream, wanted, web):
        yield Page((), wanted.until)


def listing(numbers):
    return "Symbol,Date added,CIK\n" + "".join(f"S{number},2001-02-03,{number}\n" for number in numbers)


def fetch(body):
    with Server({"/": body}) as server:
        return pages(Sp500Feed(url=server.url + "/"), "members", DataRequest(until=DAY))


def test_the_real_list_gives_every_member_a_cik_and_says_that_they_are_survivors():
    [page] = fetch(shared("data/equities/sp500_constituents.csv").read_bytes())
    assert len(page.universe) == 503
    assert all(member.cik for member in page.universe)
    assert "survivors only" in page.notes[-1]


@pytest.mark.parametrize("body", [OUTAGE_PAGE, "", listing(range(1, 40))])
def test_a_broken_list_is_not_believed(body):
    with pytest.raises(Unavailable):
        fetch(body)


def test_changes_to_the_list_are_dated_when_seen_and_a_new_member_is_fetched(monkeypatch):
    clock = Clock(monkeypatch, "2024-03-05T09:59:58")
    with Server({"/": listing(range(1, 500))}) as server:
        feeds = {"index": Sp500Feed(url=server.url + "/"), "prices": NoPrices()}
        with Running(feeds, {"a": needs(asset_class="stock")}) as run:
            server.routes["/"] = lambda request: listing(range(1, 500) if len(server.requests) < 2 else range(2, 501))
            run.until(lambda: len(run.events(Membership)) == 501 and ("prices", "S500") in run.restart["cursors"])

    changes = [(each.symbol, each.member, iso(each.known_at)[:13]) for each in run.events(Membership)[499:]]
    assert changes == [("S1", False, "2024-03-05T10"), ("S500", True, "2024-03-05T10")]
    assert run.events(Membership)[-1].known_at <= clock()


def follow(monkeypatch, before, after):
    """The changes that a daemon delivers, and the cache's recording, as a list's last rows go from one to the other."""
    clock = Clock(monkeypatch, "2024-03-04T12:00")
    with Server() as server:
        feed = Sp500Feed(url=server.url + "/")
        for day, rows in ((4, before), (5, after)):
            clock.set(f"2024-03-0{day}T12:00")
            server.routes["/"] = listing(range(1, 460)) + "".join(f"{name},2001-02-03,{cik}\n" for name, cik in rows)
            with Running({"index": feed, "prices": NoPrices()}, {"a": needs(asset_class="stock")}) as run:
                run.until(lambda run=run: run.ready)
    recording, live = cache.read("index", feed, DataRequest()), run.events(Membership, Rename)
    assert list(Timeline([recording]).other_events()) == live, "a replay has what the daemon had"
    return [astuple(each)[1:] for each in live if each.known_at > clock() - DAY], recording


@pytest.mark.parametrize(
    ("before", "after", "changes"),
    [
        ([("FB", 900)], [("META", 900)], [("FB", "META")]),
        ([("AA", 900), ("AB", 900)], [("AA", 900), ("AC", 900)], [("AB", "AC")]),
        ([("AA", 900), ("AB", 900)], [("AA", 900)], [("AB", False)]),
        ([("AA", 900), ("AB", 900)], [("AC", 900)], [("AA", False), ("AB", False), ("AC", True)]),
        ([("IR", 900)], [("TT", 900), ("IR", 901)], [("IR", "TT"), ("IR", True)]),
        ([("GDI", 901), ("IR", 900)], [("TT", 900), ("IR", 901)], [("IR", "TT"), ("GDI", "IR")]),
        ([("ACE", 900), ("CB", 901)], [("CB", 900)], [("ACE", "CB")]),
        ([("AA", 900), ("AB", 901)], [("AA", 901), ("AB", 900)], []),
        ([("AA", "")], [("AB", "")], [("AA", False), ("AB", True)]),
    ],
)
def test_a_new_ticker_under_the_same_cik_is_a_rename(monkeypatch, before, after, changes):
    assert follow(monkeypatch, before, after)[0] == changes


def test_a_member_with_a_new_cik_stays_and_keeps_its_earlier_filings_and_statements(monkeypatch):
    changes, recording = follow(monkeypatch, [("ACME", 977)], [("ACME", 978)])
    assert changes == []
    with LocalEdgar() as edgar:
        edgar.accept(submission(number=1, accepted="2024-03-04 18:00:00", cik=977))
        edgar.accept(submission(number=2, accepted="2024-03-05 18:00:00", cik=978))
        feed = EdgarFeed.create({"kind": "filings", **edgar.params})
        wanted = DataRequest((), recording.universe, to_time("2024-03-04T05:00"), to_time("2024-03-06T01:00"))
        edgar.clock = lambda: wanted.until
        [page] = pages(feed, feed.streams(wanted)[0], wanted)
        edgar.publish(companyfacts(977, ("Revenues", "2023-10-01", "2023-12-31", 977, "2024-02-01")))
        edgar.publish(companyfacts(978, ("Revenues", "2024-01-01", "2024-03-31", 978, "2024-05-01")))
        year = DataRequest((), recording.universe, to_time("2024-01-01"), to_time("2024-12-31"))
        [facts] = pages(EdgarFeed(**edgar.params), "ACME", year)
    assert [(each.symbol, each.issuer_cik) for each in page.events] == [("ACME", 977), ("ACME", 978)]
    assert [each.values["revenue"] for each in facts.events] == [977, 978]
