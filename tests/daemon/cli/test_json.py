"""With `--json`, stdout holds the JSON alone, however a strategy prints."""

import json
import subprocess

import pytest

from tests.support.commands import spawn
from tests.support.daemons import QUIET, play

NOISY = """
import atexit, os, sys
from tidewheel.daemon.core.lab import Study
from tidewheel.strategies import Strategy

print("noise on import")
atexit.register(print, "noise at exit")

class Noisy(Strategy):
    size: int = 1000

    def on_bar(self, bar, ctx):
        if ctx.now.hour == 12:
            print("noise from Python")
            print("noise past a redirection", file=sys.__stdout__)
            os.write(1, b"noise from compiled code")
            ctx.target(bar.symbol, self.size * (ctx.now.day % 2))

    def study(self, lab):
        os.write(1, b"noise from compiled code")
        return Study("Noise", [])
"""
CONFIG = f"""
[account]
currency = "CAD"
[feeds.market]
use = "synthetic"
end = 2020-04-01
[strategies.noisy]
use = "mine.py:Noisy"
{QUIET}"""


@pytest.mark.parametrize(
    "command",
    [
        "verify paper.db",
        "replay config.toml",
        "study config.toml",
        "check config.toml --cuts 1",
        "sweep config.toml -p size=1000,2000 --folds 1 --workers 1",
    ],
)
def test_what_a_strategy_prints_goes_to_stderr(tmp_path, command):
    (tmp_path / "mine.py").write_text(NOISY)
    (tmp_path / "config.toml").write_text(CONFIG)
    if command.startswith("verify"):
        play(tmp_path / "config.toml", tmp_path / "paper.db", "--to", "2020-01-08")

    process = spawn(*command.split(), "--json", cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    output, errors = process.communicate()

    assert output, errors
    json.loads(output)
    assert "noise on import" in errors
