from datetime import date

import pytest
from msgspec.structs import replace

from tests.support.feeds import Clock
from tests.support.filings import LocalEdgar, accession, filing, submission
from tests.support.http import Response, pages, with_web
from tests.support.outside import shared
from tests.support.sec import TOO_FAST
from tidewheel.adapters.edgar import EdgarFeed, client
from tidewheel.adapters.edgar.filings import FEED
from tidewheel.adapters.edgar.listings import read_feed, read_index
from tidewheel.adapters.formats.archives import files_in
from tidewheel.daemon.core.errors import Unavailable
from tidewheel.daemon.core.feed import DataRequest, Member, RateLimit, cache_folder
from tidewheel.daemon.core.times import iso, to_time


@pytest.fixture
def edgar(monkeypatch):
    monkeypatch.setattr(client, "LIMIT", RateLimit("sec", 1000))
    with LocalEdgar() as server:
        yield server


class Follower:
    """Polls as the daemon does: each fetch starts at the cursor of the last page."""

    def __init__(self, edgar, since, **params):
        self.edgar, self.cursor, self.notes = edgar, to_time(since), []
        self.universe = (Member("ACME", 77),)
        self.feed = EdgarFeed.create({"kind": "filings", **edgar.params, **params})

    def poll(self, at):
        self.edgar.clock = lambda: to_time(at)
        wanted = DataRequest(universe=self.universe, since=self.cursor, until=to_time(at))
        found = pages(self.feed, self.feed.streams(wanted)[0], wanted)
        self.cursor = found[-1].cursor
        self.notes += [note for page in found for note in page.notes]
        self.filings = [event for page in found for event in page.events]
        return [int(each.accession[-6:]) for each in self.filings]


def test_history_comes_from_data_sets_then_indexes_then_the_feed(edgar):
    old = [filing(number=1, accepted="2024-03-05 18:00:00"), filing(number=2, accepted="2024-03-05 18:00:00", cik=5)]
    edgar.build_data_set("2024q1", *old)
    edgar.accept(submission(number=3, accepted="2024-04-01 18:00:00", symbol="none"))
    edgar.accept(submission(number=4, accepted="2024-04-01 18:00:00", cik=5))
    edgar.accept(submission(number=5, accepted="2024-04-02 09:00:00", form="4/A"))
    edgar.build_index(date(2024, 4, 1))
    follower = Follower(edgar, "2024-02-01")

    assert follower.poll("2024-04-02T15:00Z") == [1, 3, 5]
    assert [iso(each.known_at)[:13] for each in follower.filings] == ["2024-03-06T05", "2024-04-01T22", "2024-04-02T13"]
    assert {each.symbol for each in follower.filings} == {"ACME"}
    assert edgar.asked_for(".txt") == 2
    assert Follower(edgar, "2024-02-01", whole_market=True).poll("2024-04-02T15:00Z") == [1, 2, 3, 4, 5]


def test_a_new_member_costs_only_its_own_filings_and_the_old_stream_stops_asking(edgar):
    cache_folder().mkdir()
    edgar.build_data_set("2024q1", filing(number=1, accepted="2024-03-05 18:00:00", cik=5))
    edgar.accept(submission(number=2, accepted="2024-04-01 18:00:00"))
    edgar.accept(submission(number=3, accepted="2024-04-01 19:00:00", cik=5))
    edgar.build_index(date(2024, 4, 1))
    before, after = Follower(edgar, "2024-02-01"), Follower(edgar, "2024-02-01")
    after.universe += (Member("NEW", 5),)

    assert (before.poll("2024-04-02T15:00Z"), after.poll("2024-04-02T15:00Z")) == ([2], [1, 2, 3])
    assert [edgar.asked_for(part) for part in (".zip", ".idx", ".txt")] == [1, 1, 2]

    [old], asked = before.feed.streams(DataRequest(universe=before.universe)), edgar.asked_for("")
    wanted = DataRequest(universe=after.universe, since=before.cursor, until=to_time("2024-04-02T16:00Z"))
    assert (pages(before.feed, old, wanted), edgar.asked_for("")) == ([], asked)


def test_a_busy_feed_is_paged_and_each_filing_is_fetched_once(edgar):
    edgar.accept(submission(number=1, accepted="2024-05-08 17:00:00"))
    for number in range(100, 220):
        edgar.accept(submission(number=number, accepted="2024-05-08 17:01:00", cik=5, owners=(77,)))
    follower = Follower(edgar, "2024-05-08T04:00Z")

    assert follower.poll("2024-05-08T21:05Z") == [1]
    edgar.accept(submission(number=2, accepted="2024-05-08 17:04:00"))
    assert follower.poll("2024-05-08T21:10Z") == [2]
    assert edgar.asked_for(".txt") == 2


def test_a_day_that_overflows_the_feed_gives_what_it_holds_and_the_rest_with_the_index(edgar):
    edgar.accept(submission(number=1, accepted="2024-05-08 09:00:00"))
    other = filing(number=3, accepted="2024-05-08 12:00:00", cik=5)
    edgar.accepted += [replace(other, accession=accession(number)) for number in range(100, 2700)]
    edgar.accept(submission(number=2, accepted="2024-05-08 17:00:00"))
    follower = Follower(edgar, "2024-05-08T04:00Z")

    assert follower.poll("2024-05-08T21:05Z") == [2]
    assert edgar.asked_for("browse-edgar") == 51
    edgar.build_index(date(2024, 5, 8))
    assert follower.poll("2024-05-09T07:00Z") == [1]


def test_a_page_of_the_feed_that_fails_loses_neither_those_before_it_nor_its_own_filings(edgar):
    edgar.accept(submission(number=1, accepted="2024-05-08 09:00:00"))
    other = filing(number=3, accepted="2024-05-08 12:00:00", cik=5)
    edgar.accepted += [replace(other, accession=accession(number)) for number in range(100, 160)]
    edgar.accept(submission(number=2, accepted="2024-05-08 17:00:00"))
    follower, whole = Follower(edgar, "2024-05-08T04:00Z"), edgar.files[FEED]

    edgar.files[FEED] = lambda request: whole(request) if request.query["start"] == "0" else Response("", 503)
    assert follower.poll("2024-05-08T21:05Z") == [2]
    edgar.files[FEED] = whole
    assert follower.poll("2024-05-08T21:10Z") == [1]


def test_downloads_that_have_not_been_used_for_half_a_year_are_dropped(edgar, monkeypatch):
    def read(at, *paths):
        clock.set(at)
        for path in paths:
            with_web(lambda web, path=path: sec.archived(web, path, bytes, keep=True))

    cache_folder().mkdir()
    clock, sec = Clock(monkeypatch, "2024-01-01"), EdgarFeed(**edgar.params).sec
    edgar.files |= {"/used": "a", "/unused": "b", "/new": "c"}
    read("2024-01-01", "/used", "/unused")
    read("2024-06-01", "/used")
    read("2024-08-01", "/new", "/used", "/unused")
    assert [request.path for request in edgar.requests] == ["/used", "/unused", "/new", "/unused"]


def test_what_the_feed_missed_comes_with_the_index_even_if_that_is_late(edgar):
    edgar.unlisted.add(edgar.accept(submission(number=1)).accession)
    edgar.accept(submission(number=2, cik=5, owners=(77,)))
    follower = Follower(edgar, "2024-05-08T04:00Z")

    assert follower.poll("2024-05-08T23:00Z") == follower.poll("2024-05-09T05:00Z") == []
    edgar.build_index(date(2024, 5, 8))
    assert follower.poll("2024-05-09T07:00Z") == [1]
    assert iso(follower.cursor) == "2024-05-09T04:00:00Z"


def test_a_holiday_does_not_hold_the_cursor(edgar):
    edgar.accept(submission(accepted="2024-05-28 18:00:00"))
    edgar.build_index(date(2024, 5, 28))
    follower = Follower(edgar, "2024-05-25T04:00Z")

    assert follower.poll("2024-05-29T12:00Z") == [1]
    assert iso(follower.cursor) == "2024-05-29T04:00:00Z"


def test_one_broken_filing_never_stops_the_feed(edgar):
    for number, answer in enumerate([submission()[:500], None, Response("", 500)]):
        edgar.files[edgar.path(edgar.accept(submission(number=number)))] = answer
    edgar.accept(submission(number=9))
    follower = Follower(edgar, "2024-05-08T04:00Z")

    for _ in range(2):
        with pytest.raises(Unavailable):
            follower.poll("2024-05-08T23:00Z")
    assert follower.poll("2024-05-08T23:00Z") == [9]
    assert all(accession(number) in " ".join(follower.notes) for number in range(3))


def test_a_rate_limit_page_in_place_of_a_filing_loses_nothing(edgar):
    path = edgar.path(edgar.accept(submission()))
    good, edgar.files[path] = edgar.files[path], TOO_FAST
    follower = Follower(edgar, "2024-05-08T04:00Z")

    with pytest.raises(Unavailable) as block:
        follower.poll("2024-05-08T23:00Z")
    edgar.files[path] = good

    assert block.value.retry_after == 600
    assert follower.poll("2024-05-08T23:10Z") == [1]


def test_the_real_feed_pages_parse():
    found = [read_feed(file.read()) for file in files_in([shared("data/insider/edgar/current_events_atom.tar.gz")])]
    listings = [each for page in found for each in page.listings]
    [issuer] = {each for each in listings if each.accession == "0002063236-25-000004" and each.may_be_issuer}

    assert [len(page.listings) for page in found] == [100] * 6
    assert (issuer.cik, issuer.form, iso(issuer.known_at)) == (1673743, "4", "2025-12-12T23:02:43Z")


@pytest.mark.parametrize(
    ("name", "form_4_rows", "filings"),
    [
        ("form.20200318.idx.gz", 2040, 974),
        ("company.20221003.idx.gz", 2067, 1012),
        ("2023QTR2master.gz", 105_977, 50_854),
    ],
)
def test_the_real_indexes_parse(name, form_4_rows, filings):
    [content] = (file.read() for file in files_in([shared(f"data/insider/edgar/{name}")]))
    listings = read_index(content)
    forms = [each.accession for each in listings if each.form == "4"]

    assert len(listings) == content.count(b"edgar/data/")
    assert (len(forms), len(set(forms))) == (form_4_rows, filings)
