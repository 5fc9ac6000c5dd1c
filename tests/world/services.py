"""The outside services of a scenario: services of prices and of policy rates that are polled, and an MQTT broker."""

import asyncio
import json
from bisect import bisect_right
from collections import defaultdict, deque
from contextlib import suppress
from types import SimpleNamespace

import aiomqtt

from tests.world.hours import HOUR, MINUTE, NEVER, SECOND, day_of, iso

SECRET = "hunter2-of-the-simulator"
RATES_EVERY = 8 * HOUR  # how often the daemon asks for them


class ServiceDown(Exception):
    pass


def published(scenario, asset, bar):
    """When a bar's true prices can first be had."""
    symbol = asset.symbol
    spoilt = symbol not in scenario.pushed and scenario.during("absurd", bar.end, symbol)
    if spoilt or scenario.during("lost", bar.end, symbol):
        return NEVER
    if overtaken := scenario.during("out of order", bar.end, symbol):
        return overtaken.value
    time = bar.end + scenario.lag[symbol]
    while late := scenario.during("late", time, symbol):
        time = late.end
    return time


class PriceService:
    """Serves the polled symbols. A company that is renamed has all its history under its new symbol."""

    def __init__(self, scenario, clock):
        self._scenario, self._clock = scenario, clock
        self.assets = {each.symbol: each for each in scenario.assets if each.symbol not in scenario.pushed}
        self.assets |= {each.symbol_at(NEVER): each for each in self.assets.values()}
        self.served = set()  # the first symbol and the end of each bar that has been fetched
        self._times = {each: [published(scenario, each, bar) for bar in each.bars] for each in self.assets.values()}

    def find(self, symbol):
        """A symbol's asset, or None if it is not listed now."""
        asset, now = self.assets[symbol], self._clock.true
        if self._scenario.during("feed down", now, asset.symbol):
            raise ServiceDown(f"503 for /chart/{symbol}?key={SECRET}")
        return asset if asset.symbol_at(now) == symbol and now <= asset.forgotten_at else None

    def history(self, asset, since):
        """The bars and actions since a time, and a cursor that stays behind all that is yet to come."""
        scenario, now, bars, cursor = self._scenario, self._clock.true, [], since
        first, awaited = bisect_right(asset.bars, since, key=lambda bar: bar.end), NEVER
        for bar, time in zip(asset.bars[first:], self._times[asset][first:], strict=True):
            if bar.end > now:
                break
            if time <= now:
                bars.append(bar)
                self.served.add((asset.symbol, bar.end))
                cursor = bar.end
            elif time < NEVER:
                awaited = min(awaited, bar.start)
            elif (absurd := scenario.during("absurd", bar.end, asset.symbol)) and not isinstance(absurd.value, str):
                bars.append(bar._replace(**dict.fromkeys(("open", "high", "low", "close"), absurd.value)))
        for action, told in self._actions(asset):
            if told > now:
                awaited = min(awaited, action.time - 1)
        if scenario.during("repeated", now, asset.symbol):
            cursor = since
        return bars, [each for each in self.actions(asset) if each.time > since], min(cursor, awaited)

    def actions(self, asset):
        return [action for action, told in self._actions(asset) if told <= self._clock.true]

    def lost_actions(self):
        """Those of the stocks that it has forgotten, from after the last bar that it served."""
        return [
            (asset, action)
            for asset in self._times
            if asset.forgotten_at < self._clock.true
            for action, _ in self._actions(asset)
            if not any(symbol == asset.symbol and end > action.time for symbol, end in self.served)
        ]

    def last_trade(self, asset):
        return asset.last_trade(self._clock.true)

    def _actions(self, asset):
        sources = [(each, *self._scenario.action_source[asset.symbol, each]) for each in asset.actions]
        return [(action, told) for action, source, told in sources if source == "feed"]


class RateService:
    """Serves the policy rates."""

    def __init__(self, scenario, clock):
        self._scenario, self._clock = scenario, clock
        self.served = {}  # when each was first fetched

    def history(self, since):
        """The rates since a time, and a cursor that stays behind all that is yet to come."""
        now, rates = self._clock.true, self._scenario.rates
        if self._scenario.during("rates down", now):
            raise ServiceDown(f"503 for /rates?key={SECRET}")
        found = [each for each in rates if each.time > since and each.published <= now]
        self.served = dict.fromkeys(found, now) | self.served
        return found, min([now, *(each.time - 1 for each in rates if each.published > now)])


class Broker:
    """Keeps each topic's messages, in order, until they are acknowledged."""

    def __init__(self, scenario, clock):
        self.scenario, self.clock = scenario, clock
        prices = [each for asset in scenario.assets if asset.symbol in scenario.pushed for each in self._prices(asset)]
        posts = [
            (time, {"id": number, "time": iso(time), "symbols": [asset.symbol_at(time)], "sentiment": "bullish"})
            for number, (time, asset) in enumerate(scenario.messages)
        ]
        self.queues = {
            topic: deque(
                (time, payload if isinstance(payload, bytes) else json.dumps(payload).encode())
                for time, payload in sorted(messages, key=lambda each: each[0])
                if time > scenario.start
            )
            for topic, messages in (("bars", prices), ("messages", posts))
        }
        self.unacknowledged = defaultdict(dict)
        self.restart()

    def restart(self):
        """Get ready for a new daemon."""
        self.is_cut_off, self.woken = False, asyncio.Event()  # a daemon that has been killed is cut off

    def wake(self):
        self.woken.set()
        self.woken.clear()

    def _prices(self, asset):
        scenario = self.scenario
        for bar in asset.bars:
            time, symbol = published(scenario, asset, bar), asset.symbol_at(bar.end)
            payload = bar._asdict() | {"symbol": symbol, "start": iso(bar.start), "end": iso(bar.end)}
            payload["interval"] = f"{asset.length // MINUTE}m"
            if absurd := scenario.during("absurd", bar.end, asset.symbol):
                yield time - 1, _spoilt(payload, absurd.value)
            yield time, payload
            if scenario.during("repeated", time, asset.symbol):
                yield time + 90 * SECOND, payload
        for action in asset.actions:
            source, told = scenario.action_source[asset.symbol, action]
            if source == "feed":
                symbol = asset.symbol_at(action.time - 1)
                value = {"new_symbol" if action.kind == "rename" else "value": action.value}
                day = day_of(action.time, asset.contract.market)
                yield told, {"symbol": symbol, "action": action.kind, "date": str(day)} | value


def _spoilt(payload, how):
    if how == "bytes":
        return b'{"symbol": "\xff\x00'
    if how == "interval":
        return payload | {"interval": "9" * 400 + "m"}
    if how == "future":
        return payload | {"start": "2150-01-01T00:00Z", "end": "2150-01-01T01:00Z"}
    return payload | dict.fromkeys(("open", "high", "low", "close"), how)


class Client:
    """One connection to the `Broker`, with as much of aiomqtt's interface as the adapter uses."""

    def __init__(self, broker, password):
        self._broker, self._password, self._client, self.messages = broker, password, self, self
        self._connected = False

    async def __aenter__(self):
        self._check_up()
        self._connected = True

    async def __aexit__(self, *_):
        self._connected = False

    async def subscribe(self, topic, qos):
        self._topic = topic.split("/")[2]
        self._queue, self._sent = self._broker.queues[self._topic], self._broker.unacknowledged[self._topic]
        self._queue.extendleft(reversed(self._sent.values()))
        self._sent.clear()
        self._count = 0
        return [qos]

    def manual_ack_set(self, on):
        pass

    def is_connected(self):
        return self._connected and not self._broker.is_cut_off

    def ack(self, number, qos):
        del self._sent[number]

    def __len__(self):
        return bool(self._queue and self._queue[0][0] <= self._broker.clock.true)

    def __aiter__(self):
        return self

    async def __anext__(self):
        clock = self._broker.clock
        while self._check_up() or not len(self):
            outages = [each.start for each in self._broker.scenario.of_kind("broker down") if each.start > clock.true]
            with suppress(TimeoutError):
                next_time = min([self._queue[0][0] if self._queue else NEVER, *outages])
                async with asyncio.timeout((next_time - clock.true) / SECOND):
                    await self._broker.woken.wait()
        self._count += 1
        message = self._sent[self._count] = self._queue.popleft()
        return SimpleNamespace(payload=message[1], mid=self._count, qos=1, topic=SimpleNamespace(value=self._topic))

    def _check_up(self):
        if self._broker.scenario.during("broker down", self._broker.clock.true):
            self._connected = False
            raise aiomqtt.MqttError(f"connection refused for user:{self._password}")
