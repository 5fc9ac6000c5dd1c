"""No column or value is dropped or reinterpreted without a word, and the user's settings win."""

import sys
from math import isnan

import pytest

from tests.support.files import closes, load, rows, told, write
from tidewheel.adapters.formats.settings import FileSettings
from tidewheel.adapters.formats.table_parsing import parse_table
from tidewheel.daemon.core.errors import InputError


@pytest.fixture
def read(tmp_path):
    return lambda text, name="ACME.csv", **settings: load(write(tmp_path, text, name), **settings)


def starts(recording):
    return [row[0] for row in rows(recording)]


def volumes(recording):
    return recording.bars[0].field("volume").tolist()


@pytest.mark.parametrize(
    "times",
    [
        ("09:00:00", "10:00:00"),
        ("9:00:00 AM", "10:00:00 AM"),
        ("09.00.00", "10.00.00"),
        ("90000000", "100000000"),
        ("9", "10"),
        ("1899-12-30 09:00:00", "1899-12-30 10:00:00"),
        ("0.375", "0.416666667"),
    ],
)
def test_a_time_column_holds_times_of_day(read, times):
    text = "Date,Time,Close\n" + "".join(f"2024-03-13,{time},50\n" for time in times)

    assert starts(read(text, timezone="ET")) == ["2024-03-13T13:00:00Z", "2024-03-13T14:00:00Z"]


@pytest.mark.parametrize(
    ("heading", "stamps", "settings"),
    [
        ("unix,date", ("1.71029E+12,3/13/2024", "1.71037E+12,3/14/2024"), {}),
        ("unix,date", ("1710290000000,3/13/2024", "1710370000000,3/14/2024"), {}),
        ("timestamp,day", ("2020-01-02,2024-03-13", "2020-01-03,2024-03-14"), {"columns": {"date": "day"}}),
        ("timestamp,date", ("2024-03-13,2020-01-02", "2024-03-14,2020-01-03"), {"columns": {"date": 1}}),
        ("Datum,Nummer", ("13.03.2024,45000", "14.03.2024,45001"), {}),
        ("ts_event", ("1.7102880e+09", "1.7103744e+09"), {}),
    ],
)
def test_rows_are_dated_by_the_chosen_column_or_else_a_sound_one(read, heading, stamps, settings):
    recording = read(f"{heading},close\n" + "".join(f"{stamp},50\n" for stamp in stamps), **settings)

    assert starts(recording) == ["2024-03-13T13:30:00Z", "2024-03-14T13:30:00Z"]


def test_the_timezone_setting_wins_over_a_heading_with_a_note(read):
    recording = read("Time (ET),close\n2024-03-13 15:00,1\n", bar_length="1h", timezone="UTC")

    assert starts(recording) == ["2024-03-13T15:00:00Z"]
    assert "heading says that times are in ET" in told(recording)


@pytest.mark.parametrize(
    ("symbol", "price", "scale", "real"),
    [
        ("EURUSD", 109210, "0.00001", 1.0921),
        ("USDJPY", 14750, "0.01", 147.5),
        ("ACME", 50_200_000_000, "0.000000001", 50.2),
    ],
)
def test_prices_in_points_are_refused_until_scaled(read, symbol, price, scale, real):
    text = f"date,close\n2024-03-13,{price}\n"

    with pytest.raises(InputError, match=f"price_scale = {scale};"):
        read(text, symbol=symbol)
    assert read(text, symbol=symbol, price_scale=float(scale)).bars[0].field("close").tolist() == [real]
    assert closes(read(text, symbol=symbol, price_scale=1)) == [price]


@pytest.mark.parametrize(("symbol", "price"), [("USDIDR", 15600), ("XAUJPY", 320000), ("BRK.A", 620000)])
def test_prices_that_really_are_large_are_read(read, symbol, price):
    assert closes(read(f"date,close\n2024-03-13,{price}\n", symbol=symbol)) == [price]


@pytest.mark.parametrize("symbol", ["USDJPY", "ACME"])
def test_a_file_of_each_side_reads_as_one_file_of_both(tmp_path, symbol):
    times = [f"2024-03-13T15:0{minute}Z" for minute in range(3)]
    bids, asks = ["150,156,149,153"] * 3, ["152,158,151,155", "152,155.5,151,155", "152,158,151,152"]

    def saved(name, header, *columns):
        return write(tmp_path, "\n".join([header, *map(",".join, zip(times, *columns, strict=True))]), name)

    pair = load(
        [saved(f"{symbol}_{side}.csv", "t,o,h,l,c", it) for side, it in (("bid", bids), ("ask", asks))], symbol=symbol
    )
    whole = load(saved("both.csv", "t,bid_o,bid_h,bid_l,bid_c,ask_o,ask_h,ask_l,ask_c", bids, asks), symbol=symbol)

    assert closes(pair) == [154, 154]
    assert repr(pair.bars[0].values) == repr(whole.bars[0].values)
    for recording in (pair, whole):
        assert "taken as zero" in told(recording) and "ask is below bid" in told(recording)


@pytest.mark.parametrize(
    "cells", ["1.1,1.3,1,1.2,7,1.102,1.302,1.002,1.202,9", "1.1,1.3,1,1.2,1.102,1.302,1.002,1.202,7"]
)
def test_two_sets_of_prices_with_no_header_are_bids_and_asks(read, cells):
    recording = read(f"20240313,{cells}\n", "EURUSD.csv")

    assert (closes(recording), volumes(recording)) == ([1.201], [7])
    assert "taken to be bids and asks" in told(recording)


@pytest.mark.parametrize(
    ("text", "settings", "close", "unread"),
    [
        ("date,close,Settle,trades\n2024-03-13,50,70,900\n", {}, 50, "Settle."),
        ("date,close,Hoch\n2024-03-13,50,51\n", {}, 50, "Hoch."),
        ("date,close,Volume BTC\n2024-03-13,50,7\n", {}, 50, "Volume BTC."),
        ("2024-03-13,50,51,49,50,41.5,900\n", {}, 50, "column 7."),
        ("date,mid_close,mine\n2024-03-13,50,60\n", {"columns": {"close": "mine"}}, 60, "mid_close."),
        ("date,Close (Bid),Close (Ask)\n2024-03-13,50,52\n", {"side": "ask"}, 52, "Close (Bid)."),
    ],
)
def test_price_columns_that_go_unread_are_named(read, text, settings, close, unread):
    recording = read(text, **settings)

    assert closes(recording) == [close]
    assert f"no part of its bars: {unread}" in told(recording)


def test_daily_fx_with_its_weekend_filled_in_reads_as_without(read):
    friday, monday = "2024-03-15,1.08,1.1,1.07,1.09,5\n", "2024-03-18,1.09,1.1,1.07,1.08,5\n"
    weekend = "2024-03-16,1.09,1.09,1.09,1.09,0\n2024-03-17,1.09,1.09,1.09,1.09,0\n"
    filled = read(friday + weekend + monday, "EURUSD.csv")

    assert rows(filled) == rows(read(friday + monday, "EURUSD.csv"))
    assert "2 rows set aside, filler" in told(filled)


def test_a_volume_of_minus_one_is_unknown(read):
    assert isnan(volumes(read("date,close,volume\n2024-03-13,50,-1\n"))[0])


@pytest.mark.parametrize(
    ("heading", "cell"),
    [("Volume (000s)", "1500"), ("Vol. ('000)", "1500"), ("Volume in millions", "1.5"), ("Volume (M)", "1.5M")],
)
def test_a_volume_is_scaled_as_its_heading_says(read, heading, cell):
    recording = read(f"date,close,{heading}\n2024-03-13,50,{cell}\n")

    assert volumes(recording) == [1_500_000]
    assert "multiplied by" in told(recording)


def test_rates_in_basis_points_are_scaled(read):
    assert [each.rate for each in read("date,currency,Rate (bps)\n2024-03-13,USD,525\n", kind="rates").events] == [
        0.0525
    ]


def test_a_unit_in_a_title_is_pointed_out(read):
    text = "Acme (USD in millions)\nperiod_end,revenue\n2023-12-31,12\n"

    assert "its title says 'in millions'" in told(read(text, kind="fundamentals"))


@pytest.mark.parametrize("blank", ["N/A", ""])
def test_counts_are_whole_and_a_blank_one_is_missing(read, blank):
    text = f'date,symbol,bullish,bearish\n2024-03-12,ACME,"1,250",3\n2024-03-13,ACME,{blank},4\n'
    first, second = read(text, kind="sentiment").events

    assert (first.bullish, isnan(second.bullish), second.bearish) == (1250, True, 4)


@pytest.mark.parametrize(
    ("prices", "raw", "remark"),
    [
        ([30, 30, 30, 30, 30, 10, 10], [150, 30, 30, 30, 30, 10, 10], "unlike the others"),
        ([150, 30, 30, 30, 30, 30, 30], [450, 90, 90, 90, 90, 30, 30], "unlike the others"),
        ([150, 30, 30, 30, 30, 30, 10], [150, 30, 30, 30, 30, 30, 10], "a day or two from their dates"),
    ],
)
def test_each_split_is_judged_by_itself(read, prices, raw, remark):
    lines = zip((13, 14, 15, 16, 17, 20, 21), prices, (0, 5, 0, 0, 0, 3, 0), strict=True)
    recording = read("date,close,split\n" + "".join("2024-05-{},{},{}\n".format(*line) for line in lines))

    assert closes(recording) == raw
    assert remark in told(recording)


@pytest.mark.parametrize(
    ("name", "top", "sign", "remark"),
    [
        ("AZN.csv", "Date,Close (GBp)", "", "in GBp, but they are traded as AZN in USD"),
        ("AZN.csv", "Date,Close (p)", "", 'currency = "GBX"'),
        ("AZN.csv", "Prices in pence\nDate,Close", "", 'currency = "GBX"'),
        ("AZN.csv", "Prices in US cents\nDate,Close", "", "price_scale = 0.01"),
        ("AZN.L.csv", "Date,Close (GBP)", "", "in GBP, but they are traded as AZN.L in GBX"),
        ("AZN.L.csv", "Currency in GBP\nDate,Close", "", 'currency = "GBP"'),
        ("AZN.L.csv", "Date,Close", "£", 'currency = "GBP"'),
        ("AZN.L.csv", "Date,Close (pence)", "", None),
        ("AZN.csv", "Prices in all markets\nDate,Close (USD)", "$", None),
    ],
)
def test_a_unit_of_prices_that_is_not_the_stock_s_own_is_noted(read, name, top, sign, remark):
    text = f"{top}\n2024-03-13,{sign}72.5\n2024-03-14,{sign}73.1\n"

    assert closes(read(text, name)) == [72.5, 73.1]
    assert remark in told(read(text, name)) if remark else "it says" not in told(read(text, name))
    assert "it says" not in told(read(text, name, price_scale=1))


@pytest.mark.parametrize(("split", "is_noted"), [(1, True), (100, False)])
def test_a_change_between_pence_and_pounds_is_noted(read, split, is_noted):
    recording = read(f"date,close,split\n2024-03-13,7250,1\n2024-03-14,73.1,{split}\n", "AZN.L.csv")

    assert ("hundredfold" in told(recording)) is is_noted


def test_a_split_that_raw_closes_do_not_show_is_left_out(read):
    text = "date,close,adj_close,dividend,split\n2024-05-13,28,56,0,1\n2024-05-14,29,29,0,0.5\n"
    found, told_so = read(text), read(text, adjusted="splits")

    assert (closes(found), list(found.events)) == ([28, 29], [])
    assert "left out" in told(found)
    assert (closes(told_so), len(told_so.events)) == ([14, 29], 1)
    assert closes(read(text, actions=told_so.events)) == [14, 29], "another feed applies the split"


def test_splits_are_kept_if_the_adjusted_close_applies_every_one_twice(read):
    lines = zip((13, 14, 15, 16, 17), (5, 10, 10, 10, 30), (1, 2, 1, 1, 3), strict=True)
    recording = read("date,close,adj_close,split\n" + "".join("2024-05-{},30,{},{}\n".format(*each) for each in lines))

    assert closes(recording) == [180, 90, 90, 90, 30]


@pytest.mark.parametrize(
    "text",
    [
        "My watch list\nACME\nBOLT\n",
        "MY LIST\nACME, BOLT\n",
        "TECH\n----\nACME\nBOLT\n",
        "Tech\n\nACME, BOLT\n",
        "my list\nacme, bolt\n",
        "S&P 500 picks, March\nACME\nBOLT\n",
        "Banks:\nACME\n\nOil\nBOLT\n",
        "Tech\nSymbol\nACME\nBOLT\n",
        "Tech\nACME,Acme\nBOLT,Bolt\n",
    ],
)
def test_a_title_above_a_list_is_no_member(read, text):
    recording = read(text, kind="membership")

    assert [member.symbol for member in recording.universe] == ["ACME", "BOLT"]
    assert "taken for a title" in told(recording)


@pytest.mark.parametrize(
    ("typed", "security", "symbol"),
    [
        ("ACMEA,ACMEB", "Class B common stock", "ACMEB"),
        ("ACME, ACME.B", "Class B Common", "ACME.B"),
        ("ACMEA/ACME", "Class B Common", "ACME"),
        ("ACMEA ACMEB ACMEK", "Series C Common", "ACMEK"),
        ("ACME;ACMEW", "Class A Common", "ACME"),
        ("ACME/B", "Class A Common", "ACME.B"),
    ],
)
def test_a_purchase_goes_to_the_class_that_was_bought(read, typed, security, symbol):
    text = f'symbol,filed,traded,security,code,shares,price\n"{typed}",2024-03-14,2024-03-13,{security},P,10,5\n'

    assert [filing.symbol for filing in read(text, kind="filings").events] == [symbol]


def test_a_tables_rows_keep_their_own_symbols_though_they_share_an_accession(read):
    lots = [("ACMEA", 10), ("ACMEB", 20), ("ACMEA", 30)]
    text = "accession,symbol,filed,traded,code,shares,price\n" + "".join(
        f"0000000001-24-000001,{symbol},2024-03-14,2024-03-13,P,{shares},5\n" for symbol, shares in lots
    )

    found = {each.symbol: [row.shares for row in each.transactions] for each in read(text, kind="filings").events}

    assert found == {"ACMEA": [10, 30], "ACMEB": [20]}


def test_a_company_that_reports_under_ifrs_is_refused_for_that(read):
    with pytest.raises(InputError, match="reports under IFRS"):
        read('{"cik": 1, "facts": {"ifrs-full": {"Revenue": {"units": {}}}}}', "ACME.json", kind="fundamentals")


def test_a_setting_that_does_nothing_is_pointed_out(read):
    assert "resample has no effect on series" in told(read("date,vix\n2024-03-13,14\n", kind="series", resample="1d"))


def test_no_thread_holds_a_files_bytes_once_it_is_parsed():
    """One that did would abort the process, if Python were shutting down when it let go."""
    data = "symbol,price\nACME,1\nBOLT\n".encode("ascii")
    holders = sys.getrefcount(data)
    for _ in range(200):
        parse_table(data, "prices.csv", FileSettings(), {"symbol": (), "price": ()})
        assert sys.getrefcount(data) == holders
