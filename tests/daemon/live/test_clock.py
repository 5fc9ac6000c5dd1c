"""The daemon follows a step of the machine's clock only once that proves to be right."""

import asyncio

import pytest

from tests.support.clocks import Machine
from tidewheel.daemon.core.times import DAY, HOUR, MINUTE, SECOND, YEAR, to_time
from tidewheel.daemon.live.steady_clock import SteadyClock

START = to_time("2024-03-05T15:00")


@pytest.fixture
def machine():
    return Machine("2024-03-05T15:00")


@pytest.fixture
def clock(machine):
    return SteadyClock(machine)


def wait(clock, span):
    """Let time pass between two rounds of the daemon's housekeeping."""
    clock.review()
    clock.machine.run(span)
    clock.review()


@pytest.mark.parametrize("step", [SECOND, -SECOND])
def test_a_small_correction_is_followed_at_once(machine, clock, step):
    machine.step(step)
    assert (clock.now(), clock.trouble()) == (START + step, "")


@pytest.mark.parametrize("step", [MINUTE, HOUR, 30 * DAY, YEAR, -MINUTE, -HOUR, -YEAR])
def test_a_step_that_is_soon_taken_back_is_named_and_ignored(machine, clock, step):
    machine.step(step)
    wait(clock, 3 * SECOND)
    assert clock.now() == START + 3 * SECOND
    assert clock.trouble().startswith("the clock has stepped")
    assert clock.trouble().endswith("forward" if step > 0 else "back")

    machine.step(-step)
    wait(clock, SECOND)
    assert (clock.now(), clock.trouble()) == (START + 4 * SECOND, "")


def test_brief_steps_do_not_add_up_to_a_lasting_one(machine, clock):
    for passed in range(1, 4):
        machine.step(-HOUR)
        wait(clock, 6 * MINUTE)
        assert clock.now() == START + passed * 6 * MINUTE
        machine.step(HOUR)
        clock.review()


def test_a_step_forward_is_followed_once_market_data_proves_it(machine, clock):
    machine.step(3 * HOUR)
    clock.note_market_time(START + SECOND)  # from a sender whose clock is a little ahead
    assert clock.now() == START
    assert clock.trouble()

    clock.note_market_time(START + HOUR)
    assert (clock.now(), clock.trouble()) == (START + 3 * HOUR, "")


@pytest.mark.parametrize("step", [0, HOUR, -HOUR])
def test_data_from_beyond_both_clocks_proves_nothing(machine, clock, step):
    machine.step(step)
    clock.note_market_time(START + 2 * HOUR)
    assert clock.now() == START


@pytest.mark.parametrize(("step", "patience"), [(-HOUR, 10 * MINUTE), (MINUTE, 10 * MINUTE), (HOUR, DAY)])
def test_a_lasting_step_is_followed_in_the_end(machine, clock, step, patience):
    machine.step(step)
    wait(clock, patience - SECOND)
    assert clock.now() == START + patience - SECOND

    wait(clock, SECOND)
    assert (clock.now(), clock.trouble()) == (START + patience + step, "")


@pytest.mark.parametrize("heard", ["before the step", "after it"])
def test_a_step_back_that_market_data_refutes_is_not_followed(machine, clock, heard):
    if heard == "before the step":
        clock.note_market_time(START - 2 * SECOND)
    machine.step(-HOUR)
    if heard == "after it":
        clock.note_market_time(START - 2 * SECOND)
    wait(clock, 2 * DAY)
    assert clock.now() == START + 2 * DAY
    assert clock.trouble().endswith("back")


def test_a_step_back_is_followed_if_market_data_was_always_that_late(machine, clock):
    clock.note_market_time(START - HOUR - 2 * SECOND)
    machine.step(-HOUR)
    wait(clock, 10 * MINUTE)
    assert (clock.now(), clock.trouble()) == (START - 50 * MINUTE, "")


def test_a_suspend_is_no_step(machine, clock):
    machine.suspend(3 * DAY)
    assert (clock.now(), clock.trouble()) == (START + 3 * DAY, "")


@pytest.mark.parametrize("cause", ["a suspend", "a proven step"])
def test_a_sleeper_wakes_when_its_time_has_been_skipped(machine, clock, cause):
    async def sleep():
        sleeper = asyncio.create_task(clock.sleep_until(START + HOUR))
        await asyncio.sleep(0)
        if cause == "a suspend":
            machine.suspend(2 * HOUR)
            clock.review()
        else:
            machine.step(2 * HOUR)
            clock.note_market_time(START + 2 * HOUR)
        await asyncio.wait_for(sleeper, 30)
        return clock.now()

    assert asyncio.run(sleep()) == START + 2 * HOUR
