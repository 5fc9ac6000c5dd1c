import pytest

from tests.support.http import OUTAGE_PAGE, Response, Server, pages, with_web
from tests.support.sec import CONTACT, UNDECLARED, LocalSec, companyfacts
from tidewheel.adapters.edgar import EdgarFeed
from tidewheel.adapters.sharadar import SharadarFeed
from tidewheel.daemon.core.errors import InputError, Refused, TidewheelError, Unavailable
from tidewheel.daemon.core.feed import DataRequest, Member
from tidewheel.daemon.core.times import iso, to_time

Q1 = ("Revenues", "2023-01-01", "2023-03-31", 100, "2023-05-01")
Q2 = ("Revenues", "2023-04-01", "2023-06-30", 110, "2023-08-01")
KEY = "a-test-key-0123456789"


@pytest.fixture
def sec():
    with LocalSec() as server:
        server.list_ticker("BRK-B", 7)
        server.publish(companyfacts(7, Q1))
        yield server


def fetch(feed, since, until, symbol="BRK.B", universe=()):
    since = since if isinstance(since, int) else to_time(since)
    (page,) = pages(feed, symbol, DataRequest((symbol,), universe, since, to_time(until)))
    return page


def revenues(page):
    return [statement.values["revenue"] for statement in page.events]


def test_figures_are_fetched_again_only_after_a_new_report(sec):
    feed = EdgarFeed(**sec.params)
    first = fetch(feed, "2020-01-01", "2023-07-31T09:00")
    quiet = fetch(feed, first.cursor, "2023-08-01T09:00")
    assert (revenues(first), revenues(quiet), sec.asked_for("companyfacts")) == ([100], [], 1)

    sec.publish(companyfacts(7, Q1, Q2))
    assert (revenues(fetch(feed, quiet.cursor, "2023-08-02T09:00")), sec.asked_for("companyfacts")) == ([110], 2)
    assert {request.headers["user-agent"] for request in sec.requests} == {CONTACT}


def test_a_report_whose_figures_come_late_is_not_missed(sec):
    feed = EdgarFeed(**sec.params)
    sec.publish(companyfacts(7, Q1, Q2))
    sec.files["/api/xbrl/companyfacts/CIK0000000007.json"] = companyfacts(7, Q1)
    early = fetch(feed, "2023-08-01T09:00", "2023-08-02T09:00")
    sec.publish(companyfacts(7, Q1, Q2))
    assert (revenues(early), revenues(fetch(feed, early.cursor, "2023-08-03T09:00"))) == ([], [110])


def test_a_past_members_ticker_is_not_taken_for_its_holder_today(sec):
    page = fetch(
        EdgarFeed(**sec.params), "2020-01-01", "2023-07-01", universe=(Member("BRK.B", end=to_time("2021-01-01")),)
    )
    assert not page.events
    assert "No CIK is known for BRK.B" in page.notes[0]


def test_a_missing_file_is_a_note_though_it_comes_as_a_403(sec):
    page = fetch(EdgarFeed(**sec.params), "2020-01-01", "2023-07-01", "SPY", (Member("SPY", 8),))
    assert "no 10-Q or 10-K figures for SPY" in page.notes[0]


@pytest.mark.parametrize("status", [403, 429])
def test_a_block_is_waited_out_for_ten_minutes(sec, status):
    sec.block(status)
    with pytest.raises(Unavailable, match="blocked") as raised:
        fetch(EdgarFeed(**sec.params), "2020-01-01", "2023-07-01")
    assert raised.value.retry_after == 600


def test_a_refused_contact_is_not_retried(sec):
    sec.fail_next(Response(UNDECLARED, 403))
    with pytest.raises(Refused, match="contact"):
        fetch(EdgarFeed(**sec.params), "2020-01-01", "2023-07-01")


def test_an_outage_page_is_not_taken_for_an_empty_history(sec):
    sec.fail_next(Response(OUTAGE_PAGE))
    with pytest.raises(Unavailable):
        fetch(EdgarFeed(**sec.params), "2020-01-01", "2023-07-01", universe=(Member("BRK.B", 7),))


def test_nothing_is_asked_of_the_sec_without_a_contact(sec, monkeypatch):
    monkeypatch.delenv("SEC_CONTACT", raising=False)
    with pytest.raises(InputError, match="e-mail address"):
        fetch(EdgarFeed(**sec.params | {"contact": "no address"}), "2020-01-01", "2023-07-01")
    assert not sec.requests


def test_any_contact_makes_one_plain_header(sec):
    feed = EdgarFeed(**sec.params | {"contact": "Zoë\r\nX-Extra: z@example.org"})
    with_web(lambda web: feed.sec.www(web, "/files/company_tickers.json"))
    assert sec.requests[0].headers["user-agent"] == "Zoe X-Extra: z@example.org"


def test_fridays_reports_are_looked_for_on_saturday_and_mondays_on_tuesday(sec):
    feed = EdgarFeed(**sec.params)
    saturday = feed.next_poll("BRK.B", to_time("2023-08-04T20:00"))
    assert (iso(saturday), iso(feed.next_poll("BRK.B", saturday))) == ("2023-08-05T09:00:00Z", "2023-08-08T09:00:00Z")


NAMES = ["ticker", "dimension", "datekey", "reportperiod", "revenue", "marketcap"]
ROWS = {
    "ARQ": ["BRK.B", "ARQ", "2023-05-01", "2023-03-31", 100, 9e9],
    "ART": ["BRK.B", "ART", "2023-05-01", "2023-03-31", 400, None],
}


def sharadar(request):
    assert KEY not in str(request.query), "proxies and logs keep addresses"
    if request.path.startswith("/v1.0"):
        if request.headers.get("x-api-key") != KEY:
            return Response("", 403)
        row = ",".join(str(cell or "") for cell in ROWS[request.query["dimension"]])
        return ",".join(NAMES).replace("datekey", "date") + f"\n{row}\n"
    if (key := request.headers["x-api-token"]) != KEY:
        return Response({"quandl_error": {"code": "QEAx01", "message": f"{key} is no key"}}, 400)
    dimension = request.query.get("qopts.cursor_id", "ARQ")
    table = {"columns": [{"name": name} for name in NAMES], "data": [ROWS[dimension]]}
    return {"datatable": table, "meta": {"next_cursor_id": "ART" if dimension == "ARQ" else None}}


@pytest.mark.parametrize("api", ["sharadar", "nasdaq"])
def test_both_of_sharadars_apis_give_one_statement_for_a_filing(api, monkeypatch):
    monkeypatch.setenv("SHARADAR_API_KEY", KEY)
    with Server(sharadar) as server:
        (statement,) = fetch(SharadarFeed(api=api, url=server.url), "2020-01-01", "2023-07-01").events
    assert iso(statement.known_at) == "2023-05-02T04:00:00Z"
    assert statement.values == {"revenue": 100, "revenue_ttm": 400, "market_cap": 9e9}


@pytest.mark.parametrize("api", ["sharadar", "nasdaq"])
@pytest.mark.parametrize("fault", [(), (Response("", 500),), (Response("", 404),)])
def test_a_failure_never_shows_the_key(api, fault, monkeypatch):
    monkeypatch.setenv("SHARADAR_API_KEY", "a-wrong-key")
    with Server(sharadar) as server, pytest.raises(TidewheelError) as raised:
        server.fail_next(*fault)
        fetch(SharadarFeed(api=api, url=server.url), "2020-01-01", "2023-07-01")
    assert "a-wrong-key" not in str(raised.value)


def test_sharadars_restated_sample_is_refused(monkeypatch):
    monkeypatch.setenv("SHARADAR_API_KEY", KEY)
    sample = ",".join(NAMES) + "\nBRK.B,MRY,2022-12-31,2022-12-31,400,1\n"
    with Server(lambda _: sample) as server, pytest.raises(Refused, match="subscription"):
        fetch(SharadarFeed(url=server.url), "2020-01-01", "2023-07-01")
