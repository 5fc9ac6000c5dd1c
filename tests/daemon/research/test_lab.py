import json

import numpy as np
import pytest

from tests.support.commands import tidewheel
from tests.support.research import desk
from tidewheel.daemon import replay
from tidewheel.daemon.core.costs import PRESETS, Costs
from tidewheel.daemon.core.errors import StrategyError
from tidewheel.daemon.core.times import to_time
from tidewheel.daemon.research.lab import open_lab

CODE = """
from tidewheel.daemon.core.lab import Study, Table

class Mine(Strategy):
    training, refit = "60d", "quarterly"
    units: int = 1000
    shift: float = 0.0
    thrifty: bool = False

    def __init__(self):
        self._shift = self.shift / 100

    def fit(self, past):
        with Path(__file__).with_name("fits").open("a") as log:
            log.write("x")
        cost = past.costs("EURUSD").slippage_bps if self.thrifty else 0
        return {"level": past.history("close").mean() + self._shift + cost, "rows": len(past.times)}

    def on_bar(self, bar, ctx):
        if ctx.model:
            ctx.target(bar.symbol, self.units if bar.close > ctx.model["level"] else -self.units)

    def study(self, lab):
        print("noise")
        return Study("<b>Mine</b>", [Table("Fills", ["fills"], [[lab.replay().fills]])])

class Plain(Strategy):
    def on_bar(self, bar, ctx):
        raise RuntimeError("called")

class Broken(Mine):
    def fit(self, past):
        return 1 / 0

class Describes(Broken):
    def study(self, lab):
        return Study("Nothing replayed", [])
"""


@pytest.fixture
def config(tmp_path):
    return desk(tmp_path, CODE, costs="realistic", days=200)


def fits_made(config):
    return len(config.with_name("fits").read_text())


def test_the_lab_replays_what_replay_does(config):
    outcome, result = open_lab(config, start="2018-05-01").replay(), replay(config, "2018-05-01")
    assert outcome.fills == result.stats["fills"] > 0
    assert np.array_equal(outcome.curve.returns, result.curve().returns)
    assert [model for _, model in outcome.models] == list(map(json.loads, result.fits.model))


def test_a_fit_is_made_again_only_if_something_that_it_reads_has_changed(config):
    lab = open_lab(config)
    models = lab.replay().models
    assert lab.replay(units=5, costs=PRESETS["none"]).models == models and fits_made(config) == len(models) == 3
    assert lab.fit(models[1][0]) == models[1][1] and fits_made(config) == 3
    changes = [{"shift": 1}, {"training": "70d"}, {"thrifty": True}]
    assert all(lab.replay(**change).models[0] != models[0] for change in changes)
    assert lab.replay(thrifty=True, costs=PRESETS["none"]).models == models


@pytest.mark.parametrize(
    ("reading", "change"),
    [
        ("past.mean_spread('EURUSD')", {"costs": {"fx": Costs(spread_bps=50)}}),
        ("deepcopy(past).costs('EURUSD').slippage_bps", {"costs": PRESETS["none"]}),
        ("deepcopy(self).units", {"units": 2}),
        ("vars(self)['units']", {"units": 2}),
        ("self.later()", {"units": 2}),
    ],
)
def test_a_fit_is_not_shared_past_an_input_that_it_read_indirectly(tmp_path, reading, change):
    code = f"""
    from copy import deepcopy

    class Mine(Strategy):
        training, refit = "60d", "quarterly"
        units: int = 1

        def __init__(self):
            self.later = lambda: self.units

        def fit(self, past):
            return {{"value": {reading}}}
    """
    lab = open_lab(desk(tmp_path, code, costs="realistic", days=100))
    assert lab.replay().models != lab.replay(**change).models


def test_the_past_is_built_without_calling_the_strategy_and_ends_when_asked(tmp_path):
    lab, until = open_lab(desk(tmp_path, CODE, ["Plain"]), end="2018-06-30"), to_time("2018-02-01")
    assert len(lab.past(until).times) == 22 and lab.past(until).times[-1] <= until
    assert lab.past(2**62).times[-1] < to_time("2018-07-01")


def test_a_strategy_whose_fits_all_fail_is_not_reported_as_flat(tmp_path):
    with pytest.raises(StrategyError, match=r"ZeroDivisionError(.|\n)*mine.py, line"):
        open_lab(desk(tmp_path, CODE, ["Broken"])).replay()


def test_a_study_is_printed_and_written_as_a_page(config, tmp_path):
    printed = json.loads(tidewheel("study", config, "--out", tmp_path / "page.html", "--json").stdout)
    assert printed["blocks"][0]["rows"] == [[replay(config).stats["fills"]]]
    assert "&lt;b&gt;Mine" in (tmp_path / "page.html").read_text()


def test_a_strategy_with_no_study_is_told_what_else_there_is(tmp_path):
    assert "tidewheel sweep" in tidewheel("study", desk(tmp_path, CODE, ["Plain"]), status=2).stderr


def test_a_study_with_no_replay_of_its_own_fails_if_every_fit_does(config, tmp_path):
    config.write_text(config.read_text().replace(":Mine", ":Describes"))

    assert "every fit of mine failed" in tidewheel("study", config, "--out", tmp_path / "page.html", status=1).stderr
