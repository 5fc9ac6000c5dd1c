"""Whatever a vendor has adjusted, a holder ends with the same money."""

import numpy as np
import pandas as pd
import pytest

from tests.support.files import closes, load, rows, told, write
from tests.support.outside import shared
from tidewheel.daemon import replay
from tidewheel.daemon.core.errors import InputError
from tidewheel.daemon.core.events import Delisting, Dividend, Rename, Split
from tidewheel.daemon.core.feed import Member
from tidewheel.daemon.core.times import to_time
from tidewheel.strategies import Strategy

OHLC = ["open", "high", "low", "close"]


def midnight(day):
    return to_time(pd.Timestamp(day, tz="America/New_York").to_pydatetime())


@pytest.fixture(scope="module")
def stock():
    """Synthetic: raw prices in cents, a four-for-one split and a dividend each quarter, with a vendor's factors."""
    days = pd.bdate_range("2021-01-04", periods=400)
    split, dividend = np.ones(400), np.zeros(400)
    split[200], dividend[[40, 103, 166]], dividend[[229, 292, 355]] = 4, 2.4, 0.63
    close = (300 * np.exp(np.random.default_rng(1).normal(0, 0.01, 400).cumsum()) / split.cumprod()).round(2)
    frame = pd.DataFrame({"date": days, "symbol": "ACME", **dict.fromkeys(OHLC, close), "volume": 1000.0})
    frame["dividend"], frame["split_ratio"] = dividend, split
    frame["splits"] = split.cumprod() / split.prod()
    kept = (1 - dividend / np.roll(close, 1)).cumprod()
    frame["all"] = frame.splits * kept[-1] / kept
    return frame


def saved(folder, stock, adjusted, *extras, decimals=4):
    frame = stock.assign(adj_close=stock.close * stock["all"])
    if adjusted:
        frame[OHLC] = stock[OHLC].mul(stock[adjusted], axis=0)
        frame["volume"] /= stock.splits
    frame["Dividends"], frame["Stock Splits"] = stock.dividend * stock.splits, stock.split_ratio.replace(1, 0)
    frame.set_index("date")[["symbol", *OHLC, "volume", *extras]].round(decimals).to_csv(folder / "prices.csv")
    return folder / "prices.csv"


def actions_of(stock):
    rows = list(stock.itertuples())
    events = [Split(midnight(row.date), "ACME", row.split_ratio) for row in rows if row.split_ratio != 1]
    events += [Dividend(midnight(row.date), "ACME", row.dividend) for row in rows if row.dividend]
    return sorted(events, key=lambda event: event.known_at)


def assert_same(found, expected, tolerance=1e-3):
    assert [event.key for event in found] == [event.key for event in expected]
    sizes = ([event.ratio if type(event) is Split else event.amount for event in each] for each in (found, expected))
    assert next(sizes) == pytest.approx(next(sizes), rel=tolerance)


@pytest.mark.parametrize(
    ("adjusted", "columns"),
    [
        (None, ("dividend", "split_ratio")),
        (None, ("adj_close", "dividend", "split_ratio")),
        (None, ("adj_close",)),
        (None, ("adj_close", "dividend")),
        ("splits", ("adj_close", "Dividends", "Stock Splits")),
        ("splits", ("dividend", "split_ratio")),
        ("splits", ("adj_close", "split_ratio")),
        ("all", ("Dividends", "Stock Splits")),
        ("all", ("dividend", "split_ratio")),
        ("all", ("adj_close", "dividend", "split_ratio")),
    ],
)
def test_a_file_gives_raw_prices_and_each_action_once(tmp_path, stock, adjusted, columns):
    recording = load(saved(tmp_path, stock, adjusted, *columns))

    assert closes(recording) == pytest.approx(stock.close.tolist(), rel=1e-5)
    assert recording.bars[0].field("volume") == pytest.approx(1000)
    assert_same(recording.events, actions_of(stock))


@pytest.mark.parametrize("adjusted", [None, "splits", "all"])
@pytest.mark.parametrize("columns", [(), ("adj_close",)])
def test_prices_beside_an_actions_feed_are_made_raw_and_repeat_none_of_it(tmp_path, stock, adjusted, columns):
    recording = load(saved(tmp_path, stock, adjusted, *columns), actions_of(stock))

    assert closes(recording) == pytest.approx(stock.close.tolist(), rel=1e-5)
    assert not recording.events
    assert ("already adjusted" in told(recording)) == bool(adjusted)


@pytest.mark.parametrize("adjusted", [None, "splits", "all"])
def test_a_holder_ends_with_the_same_money_whatever_was_adjusted(tmp_path, stock, adjusted):
    class Hold(Strategy):
        def on_bar(self, bar, ctx):
            if not ctx.position("ACME"):
                ctx.target("ACME", units=100)

    stock[["date", "symbol", "dividend", "split_ratio"]].to_csv(tmp_path / "actions.csv", index=False)
    feeds = {
        "prices": {"use": "file", "path": str(saved(tmp_path, stock, adjusted, "adj_close"))},
        "actions": {"use": "file", "kind": "actions", "path": str(tmp_path / "actions.csv")},
    }

    result = replay({"broker": {"costs": "none"}, "feeds": feeds, "strategies": {"hold": {"use": Hold}}})

    gain = 400 * stock.close.iloc[-1] - 100 * stock.open.iloc[1] + 3 * (100 * 2.4 + 400 * 0.63)
    assert result.stats["equity"] == pytest.approx(100_000 + gain, abs=0.1)


@pytest.mark.parametrize("included", [True, False])
def test_with_no_split_to_go_by_the_ex_date_tells_whether_dividends_are_included(tmp_path, included):
    days = pd.bdate_range("2021-01-04", periods=300)
    dividend = np.where(np.arange(300) % 20 == 10, 1.0, 0)
    total = 100.003 + np.random.default_rng(2).normal(0, 0.3, 300).cumsum()
    pd.DataFrame({"date": days, "close": total - dividend.cumsum() * (not included)}).to_csv(tmp_path / "ACME.csv")

    recording = load(tmp_path / "ACME.csv", [Dividend(midnight(day), "ACME", 1) for day in days[dividend > 0]])

    assert closes(recording)[0] == pytest.approx(116 if included else 100, abs=2)


def test_stated_dividends_are_not_paid_on_prices_adjusted_for_a_split_yet_to_come(tmp_path, stock):
    before = stock[:190]
    recording = load(saved(tmp_path, before, "splits", "adj_close"), actions_of(before))

    assert closes(recording) == pytest.approx(before.close.tolist(), rel=1e-5)


def test_split_adjusted_prices_alone_keep_their_dividends_and_get_no_split(tmp_path, stock):
    recording = load(saved(tmp_path, stock, "splits", "adj_close"))

    assert [event.amount for event in recording.events] == pytest.approx([0.6] * 3 + [0.63] * 3, rel=1e-3)


def test_rounding_and_a_bad_print_in_the_adjusted_close_make_no_action(tmp_path, stock):
    misprinted = stock.assign(all=stock["all"] * np.where(stock.index == 70, 1.01, 1))
    recording = load(saved(tmp_path, misprinted, None, "adj_close", decimals=2))

    assert_same(recording.events, actions_of(stock), tolerance=0.01)


def test_a_split_that_no_one_states_is_pointed_out(tmp_path, stock):
    assert "add an actions feed: ACME 2021-10-11" in told(load(saved(tmp_path, stock, None)))


def test_a_jump_between_files_that_share_no_day_is_refused_unless_the_user_vouches_for_it(tmp_path, stock):
    raw = saved(tmp_path, stock[:90], None, "adj_close").rename(tmp_path / "raw.csv")
    paths = [raw, saved(tmp_path, stock[90:], "splits", "adj_close")]

    with pytest.raises(InputError, match=r"ACME 2021-05-10.*adjusted in different ways"):
        load(paths)
    assert "ACME 2021-05-10" in told(load(paths, adjusted="none"))


def test_splits_that_multiply_past_any_price_are_refused(tmp_path):
    days = pd.bdate_range("2024-01-02", periods=90)
    text = "date,close,split\n" + "".join(f"{day:%F},{10 + n % 2},9000\n" for n, day in enumerate(days))

    with pytest.raises(InputError, match="impossible ratio"):
        load(write(tmp_path, text, "ACME.csv"))


@pytest.mark.parametrize(
    ("kind", "value", "ratio"),
    [
        ("Reverse Split", "10", 0.1),
        ("reverse split", "10:1", 0.1),
        ("reverse split", "1:10", 0.1),
        ("stock dividend", "5%", 1.05),
        ("stock dividend", "1.05", 1.05),
    ],
)
def test_an_actions_name_tells_which_way_its_ratio_goes(tmp_path, kind, value, ratio):
    path = write(tmp_path, f"date,symbol,type,value\n2024-01-16,ACME,{kind},{value}\n")

    assert load(path, kind="actions").events == [Split(midnight("2024-01-16"), "ACME", ratio)]


@pytest.mark.parametrize(("made", "shown"), [("UTC", "America/New_York"), ("Europe/Berlin", "UTC")])
def test_midnights_that_changed_zone_bring_no_price_or_split_a_day_early(tmp_path, stock, made, shown):
    path = saved(tmp_path, stock, None, "dividend", "split_ratio")
    plain, frame = load(path), pd.read_csv(path, parse_dates=["date"])
    frame.assign(date=frame.date.dt.tz_localize(made).dt.tz_convert(shown)).to_csv(path, index=False)
    moved = load(path)

    assert (rows(moved), moved.events) == (rows(plain), plain.events)


def test_days_filled_forward_while_the_exchange_was_shut_are_not_traded(tmp_path):
    text = "date,close\n2024-01-12,10\n2024-01-13,10\n2024-01-14,10\n2024-01-15,10\n2024-01-16,10\n"
    recording = load(write(tmp_path, text, "ACME.csv"))

    assert [row[0][:10] for row in rows(recording)] == ["2024-01-12", "2024-01-16"]
    assert "filler while the market was shut: lines 3, 4, 5" in told(recording)


def test_a_file_adjusted_in_another_way_carries_on_from_the_first_without_a_jump(tmp_path, stock):
    raw = saved(tmp_path, stock[:110], None, "dividend", "split_ratio").rename(tmp_path / "raw.csv")
    recording = load([raw, saved(tmp_path, stock[90:], "splits", "adj_close")])

    assert closes(recording) == pytest.approx((stock.close * stock.split_ratio.cumprod()).tolist(), rel=1e-5)
    assert [event.amount for event in recording.events] == pytest.approx([2.4] * 3 + [2.52] * 3, rel=1e-3)


def test_real_adjusted_closes_imply_the_real_actions(tmp_path):
    path = shared("data/equities/raw_with_actions_8_tickers_2006-2016.csv.gz")
    pd.read_csv(path).drop(columns=["dividend", "split_ratio"]).to_parquet(tmp_path / "bare.parquet")
    stated, implied = ({event.key: event for event in load(each).events} for each in (path, tmp_path / "bare.parquet"))

    assert [event for event in implied.values() if type(event) is Split] == [
        event for event in stated.values() if type(event) is Split
    ]
    apples = [key for key in stated if key.startswith("Dividend AAPL")]
    assert_same([implied[key] for key in apples], [stated[key] for key in apples], tolerance=0.05)
    assert len(stated.keys() ^ implied.keys()) < 0.06 * len(stated)


def test_the_real_actions_file_and_event_columns_agree():
    listed = load(shared("data/equities/sp500_wiki_actions_2006-2016.csv.gz"), kind="actions").events
    in_columns = load(shared("data/equities") / "sp500_wiki_raw_*.parquet").events
    false = Split(midnight("2011-12-22"), "EXPE", 0.5), Split(midnight("2013-12-09"), "AAL", 0.373)

    assert [each for each in listed if each not in false] == in_columns, "only prices can show that a split is false"
    assert Split(midnight("2014-06-09"), "AAPL", 7) in listed


def test_an_actions_file_can_name_each_kind(tmp_path):
    text = """Ex Date;Ticker;Type;Value;New Ticker
2024-06-10;aaa;Ticker change;;bbb
2024-06-03;AAA;Reverse split;1-for-10;
2024-06-04;AAA;Cash dividend;0,50;
2024-06-04;AAA;Cash dividend;0,50;
2024-06-04;AAA;Special dividend;2,00;
2024-06-05;CCC;Delisted;4,25;
2024-06-06;DDD;delisting;;
2024-06-07;AAA;Spin-off;1;
2024-06-07;AAA;split;;
"""
    recording = load(write(tmp_path, text), kind="actions")

    assert recording.events == [
        Split(midnight("2024-06-03"), "AAA", 0.1),
        Dividend(midnight("2024-06-04"), "AAA", 2.5),
        Delisting(midnight("2024-06-05"), "CCC", 4.25),
        Delisting(midnight("2024-06-06"), "DDD", None),
        Rename(midnight("2024-06-10"), "AAA", "BBB"),
    ]
    assert "such as 'Spin-off': line 9" in told(recording)
    assert "a split with no ratio: line 10" in told(recording)


def test_yahoos_restated_dividends_are_put_back_as_paid(tmp_path):
    dividends = write(tmp_path, "Date,Dividends\n2020-08-07,0.205\n2020-11-06,0.205\n", "dividends.csv")
    splits = write(tmp_path, "Date,Stock Splits\n2020-08-31,4:1\n", "splits.csv")

    events = load([dividends, splits], kind="actions", symbol="ACME").events

    assert [event.amount for event in events if type(event) is Dividend] == [0.82, 0.205]


@pytest.mark.parametrize(
    "text",
    [
        "symbol,start_date,end_date\nAA,2020-01-02,2021-03-01\nBB,2021-03-01,\n",
        "Ticker;From;To\nbb;01.03.2021;31.12.9999\naa;02.01.2020;30.06.2020\naa;30.06.2020;01.03.2021",
        "AA,2020-01-02,2021-03-01\nBB,2021-03-01,\n",
        "date,symbol,action\n2021-03-01,AA,removed\n2021-03-01,BB,added\n2020-01-02,AA,added\n",
        "date,tickers\n2020-01-02,AA\n2020-06-01,AA\n2021-03-01,BB\n",
    ],
)
def test_membership_is_dated_in_any_of_its_layouts(tmp_path, text):
    recording = load(write(tmp_path, text), kind="membership")

    swap = midnight("2021-03-01")
    assert recording.universe == [Member("AA", None, midnight("2020-01-02"), swap), Member("BB", None, swap)]
    assert not recording.notes


@pytest.mark.parametrize(
    "text",
    [
        "CIK\nBRK-B\nNA\n",
        "\ufeffna, brk.b; cik",
        "# mine\nNA # a bank\n\nBRK.B\nCIK\nNA",
        "My watchlist\nNA\nBRK.B\nCIK",
        'Symbol,Name\nNA,"Bank, The"\nBRK B,Holding\nCIK,Fund\nTotal,',
    ],
)
def test_a_users_own_list_is_a_universe_of_survivors(tmp_path, text):
    recording = load(write(tmp_path, text), kind="membership")

    assert recording.universe == [Member("BRK.B"), Member("CIK"), Member("NA")]
    assert "survivors only" in told(recording)


def test_the_real_lists_give_spells_and_lend_them_ciks():
    spells, today = (shared(f"data/equities/sp500_{name}") for name in ("membership.csv.gz", "constituents.csv"))
    day = midnight("2012-01-03")

    assert sum(each.start <= day < each.end for each in load(spells, kind="membership").universe) == 497
    assert sum(bool(each.cik) for each in load(today, kind="membership").universe) == 503
    assert Member("A", 1090872, midnight("2000-06-05")) in load([spells, today], kind="membership").universe


def test_a_file_of_another_kind_is_not_a_universe(tmp_path):
    with pytest.raises(InputError, match="no header with columns such as symbol"):
        load(write(tmp_path, "first name,height\nAlexandra,170\n"), kind="membership")


def test_values_of_no_stated_kind_are_not_taken_for_dividends(tmp_path):
    path = write(tmp_path, "date,symbol,value\n2024-01-16,ACME,2:1\n")

    with pytest.raises(InputError, match="dividends or splits"):
        load(path, kind="actions")
    assert load(path, kind="actions", columns={"split": "value"}).events == [Split(midnight("2024-01-16"), "ACME", 2)]


def test_a_dividend_that_rounds_to_nothing_is_none(tmp_path):
    text = "date,close,dividend,split\n2024-01-11,11,11e-320,\n2024-01-12,11,0.5,2\n"
    recording = load(write(tmp_path, text, "ACME.csv"))

    assert [action.amount for action in recording.events if isinstance(action, Dividend)] == [0.5]
