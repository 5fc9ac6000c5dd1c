"""The daemon itself, on real filings that a local EDGAR lists, with synthetic prices from a local Yahoo."""

import sqlite3
from contextlib import closing, contextmanager, suppress
from datetime import date

import numpy as np

from tests.support.commands import spawn, tidewheel
from tests.support.filings import LocalEdgar
from tests.support.mosquitto import wait_for
from tests.support.outside import shared
from tests.support.sec import CONTACT
from tests.support.yahoo import Yahoo
from tidewheel.adapters.formats.archives import files_in
from tidewheel.daemon.core.calendars import NYSE
from tidewheel.daemon.core.events import Bar
from tidewheel.daemon.core.times import DAY, SECOND, to_time

# The CIK, and about the price, of companies whose insiders bought in the first months of 2023.
COMPANIES = {"RBOT": (1812173, 2.7), "KDP": (1418135, 35), "PEB": (1474098, 14), "SLND": (1883814, 8.4)}
CONFIG = """
[dashboard]
enabled = false

[feeds]
prices = {{ use = "yahoo", url = "{yahoo}", requests_per_second = 1000 }}
filings = {{ use = "edgar", kind = "filings", url = "{edgar}", data_url = "{edgar}", contact = "{contact}" }}

[strategies.insider]
use = "insider"
symbols = {symbols}
model = "linear"
horizon = 5
top = 1
min_value = 0
min_events = 10
training = "90d"
min_training = "30d"
fit_delay = "1s"
"""


def synthetic_bars():
    rng = np.random.default_rng(0)
    for symbol, (_, price) in (COMPANIES | {"IWV": (None, 230)}).items():
        for opens, closes in map(NYSE.hours, NYSE.sessions(date(2022, 6, 1), date(2023, 4, 6))):
            yield Bar(closes, symbol, opens, DAY, *[round(price * rng.uniform(0.98, 1.02), 2)] * 4, 1e8)


def publish(edgar):
    """The first quarter is a data set. No index has been built since, so April is in the feed alone."""
    ciks = {cik for cik, _ in COMPANIES.values()}
    for file in files_in([shared("data/insider/form4/form4_2023.tar.gz")]):
        if int(file.name.split("/")[-2]) in ciks:
            edgar.accept(file.read())
    edgar.build_data_set("2023q1", *(form for form in edgar.accepted if form.filed_on < to_time("2023-04-01")))
    for symbol, (cik, _) in COMPANIES.items():
        edgar.list_ticker(symbol, cik)


def test_it_paper_trades_a_real_filing_from_the_feed(tmp_path):
    config, db = tmp_path / "live.toml", tmp_path / "live.db"

    def query(sql):
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(f"file:{db}?mode=ro", uri=True)) as ledger:
            return ledger.execute(sql).fetchall()
        return []

    @contextmanager
    def daemon(at):
        edgar.clock = yahoo.clock = lambda: to_time(at)
        with spawn("run", config, at=at, speed=10) as process:
            try:
                yield
            finally:
                process.terminate()
        assert process.returncode == 0

    with LocalEdgar() as edgar, Yahoo(synthetic_bars()) as yahoo:
        publish(edgar)
        config.write_text(CONFIG.format(yahoo=yahoo.url, edgar=edgar.url, contact=CONTACT, symbols=list(COMPANIES)))
        with daemon("2023-04-05 01:00:00"):
            wait_for(lambda: query("select 1 from fits where status = 'ok'"), 90)
        # It was down at 09:10 in New York, so it decides as it catches up, and orders at the present.
        with daemon("2023-04-05 13:31:00"):  # Yahoo has no price until the first minute is over
            wait_for(lambda: query("select 1 from orders"), 90)
            ordered = to_time(query("select max(time) from orders")[0][0])
            yahoo.clock = lambda: ordered + 2 * SECOND
            wait_for(lambda: len(query("select 1 from fills")) == 2, 40)

    assert sorted(query("select symbol, sign(units) from fills")) == [("IWV", -1), ("SLND", 1)]
    tidewheel("verify", db)
