"""Between the engine and one strategy."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from tidewheel.daemon.broker.base import Broker
from tidewheel.daemon.core.events import Action, Bar, Bars, Event, Rename, Split
from tidewheel.daemon.core.records import Fill, Order
from tidewheel.daemon.core.subscriptions import HOOKS
from tidewheel.daemon.engine.benchmark import Benchmark
from tidewheel.daemon.engine.context import CurrentInput, StrategyContext
from tidewheel.daemon.engine.failures import Overrun
from tidewheel.daemon.engine.history import History
from tidewheel.daemon.engine.indicator_tracks import Track
from tidewheel.daemon.engine.knowledge import Knowledge
from tidewheel.daemon.engine.orders import OrderManager
from tidewheel.daemon.engine.plan import EnginePlan, StrategyPlan
from tidewheel.daemon.engine.risk import PreTradeCheck
from tidewheel.daemon.engine.sizing import PositionSizer
from tidewheel.daemon.engine.timeframes import Timeframes
from tidewheel.daemon.engine.warmup import DeferredIntents

Hook = Callable[[Any, StrategyContext], None]
Guard = Callable[[Hook], Hook]  # wraps each hook, as the daemon does to limit its time
_FAILURES = (Exception, Overrun, SystemExit)
_ALL_HOOKS = (
    "on_bar",
    "on_bars",
    "on_action",
    "on_timer",
    "on_fill",
    "on_order",
    "on_fit",
    *(hook for hook, _ in HOOKS.values()),
)


class StrategyRunner:
    """Runs one strategy: keeps its history, calls its hooks, and places or defers its intents."""

    def __init__(
        self,
        plan: StrategyPlan,
        engine_plan: EnginePlan,
        broker: Broker,
        current_broker: Callable[[], Broker],
        current: CurrentInput,
        knowledge: Knowledge,
        guard: Guard | None,
        on_failure: Callable[["StrategyRunner", BaseException], None],
    ) -> None:
        self.name, self.plan, self.book = plan.name, plan, broker.account[plan.name]
        self.strategy = plan.create()
        self.history = History(self.strategy, engine_plan.instruments, knowledge)
        self.timeframes = Timeframes(self.strategy, self.history)
        risk = PreTradeCheck(broker.account, self.book, plan.risk, engine_plan.risk)
        self.sizer = PositionSizer(plan, broker, risk)
        self.ctx = StrategyContext(
            current, self.book, self.history, self.timeframes, self.sizer, plan.cash, current_broker
        )
        self.intents = self.ctx.intents
        self.benchmark = Benchmark()
        self.begun = False  # whether its first warm-up has ended
        self.begun_at = 0
        self.failure = ""  # why it is no longer called
        self.outdated = False  # while recovery passes through a period that ran other code or parameters
        self.implemented = frozenset(filter(self.strategy.implements, _ALL_HOOKS))
        self.hooks: dict[str, Hook] = {}  # those that are being called, by name
        self._current, self.guard, self._on_failure = current, guard, on_failure
        self._orders, self._deferred = OrderManager(broker, risk, plan.whole_shares), self._no_deferred_intents()
        self._last_told = 0  # the time of the last call that was not for a bar
        self._last_news = 0  # likewise, and not about its own orders
        self._resamplers = self.timeframes.resamplers  # the same list, which grows as timeframes are asked for
        # The symbol of the last bar, and where that went. It is empty if the next bar must take the long way.
        self._symbol, self._window = "", self.history.windows.latest
        self._track: Track | None = None
        self.book.whole_shares = plan.whole_shares
        self.book.wants_reports = not self.implemented.isdisjoint(("on_fill", "on_order"))
        self.enable_hooks()

    def enable_hooks(self) -> None:
        hooks = {name: getattr(self.strategy, name) for name in self.implemented}
        self.hooks = {name: self.guard(hook) for name, hook in hooks.items()} if self.guard else hooks

    def disable_hooks(self) -> None:
        """Stop calling the strategy. Its history is still kept."""
        self.hooks = {}

    def fail(self, failure: str) -> None:
        """Stop calling the strategy, and drop what it asked for during warm-up."""
        self.failure, self._deferred = failure, self._no_deferred_intents()
        self.disable_hooks()

    def call(self, hook: str, *arguments: object) -> None:
        """Call a hook with each of these in turn, while it is on. A call that fails leaves no intent behind."""
        if not (function := self.hooks.get(hook)):
            return
        ctx, intents = self.ctx, self.intents
        for argument in arguments:
            earlier = len(intents)
            try:
                function(argument, ctx)
            except _FAILURES as error:
                self._abandon_call(earlier, error)
                if hook not in self.hooks:
                    return

    def _abandon_call(self, earlier_intents: int, error: BaseException) -> None:
        del self.intents[earlier_intents:]
        self._on_failure(self, error)

    def tell(self, hook: str, argument: object) -> None:
        """Call a hook for something other than a bar. No order that the strategy places later is dated before this."""
        self._last_told = max(self._last_told, self._current.decision_time())  # with no hook, `ctx` still shows it
        if hook in self.hooks:
            if hook not in ("on_fill", "on_order"):
                self._last_news = self._last_told
            self.call(hook, argument)

    def earliest_order_time(self) -> int:
        """The time of the last thing that the strategy was shown."""
        return max(self._last_told, self.history.last_end)

    def date_orders_from(self, time: int) -> None:
        self._last_told = max(self._last_told, time)

    def set_back(self, now: int) -> None:
        self._last_told, self._last_news = min(self._last_told, now), min(self._last_news, now)
        self._deferred = self._no_deferred_intents()

    def on_bar(self, bar: Bar) -> None:
        # A run of one symbol's bars goes straight to its window and its indicators, which is a fifth faster.
        window = self._window
        if bar.symbol is self._symbol and bar.length == window.length and bar.known_at > window.last_end:
            window.append(bar)
            if track := self._track:
                try:
                    track.add(track.row_of(bar))
                except _FAILURES as error:
                    self._on_indicator_failure(error)
            if self._resamplers and not self._resample((bar,), bar.known_at):
                return
        elif not self._keep_bar(bar):
            return
        if "on_bar" in self.hooks:  # as `call` does, with a call fewer on every bar
            earlier = len(self.intents)
            try:
                self.hooks["on_bar"](bar, self.ctx)
            except _FAILURES as error:
                self._abandon_call(earlier, error)
        if "on_bars" in self.hooks:
            self.call("on_bars", self.history.align(Bars.gather([bar])))

    def _keep_bar(self, bar: Bar) -> bool:
        """Add any bar to the history and the indicators. Return whether the strategy is called with it."""
        history, timeframes = self.history, self.timeframes
        is_new = history.add_bar(bar)
        if bar.symbol not in history.columns:
            return False
        self._symbol = ""
        is_called = not timeframes.in_use or self.derive((bar,), bar.known_at)
        if is_new and len(history.windows.each) == 1:
            self._symbol, self._window = bar.symbol, history.windows.latest
            self._track = timeframes.tracks.by_symbol.get(bar.symbol) if timeframes.tracks else None
        return is_new and is_called

    def on_bars(self, cross_section: Bars) -> None:
        self._symbol = ""
        if bars := self.history.align(cross_section):
            is_new = self.history.add_bars(bars)
            if self.derive(bars, bars.known_at) and is_new:
                self._show(bars)

    def derive(self, bars: Sequence[Bar] | Bars, time: int) -> bool:
        """Bring the timeframes and indicators up to a time. Return whether the strategy is called on the feeds' bars.

        If it is not, it is called here with any of its own timeframe that are now complete.
        """
        try:
            if tracks := self.timeframes.tracks:
                tracks.add(bars)
        except _FAILURES as error:
            self._on_indicator_failure(error)
        return not self._resamplers or self._resample([*bars], time)

    def _resample(self, bars: Sequence[Bar], time: int) -> bool:
        timeframes = self.timeframes
        try:
            timeframes.resample(bars, time)
        except _FAILURES as error:
            self._on_indicator_failure(error)
        while timeframes.completed:
            try:
                shown = timeframes.advance()
            except _FAILURES as error:
                self._on_indicator_failure(error)
            else:
                if shown:
                    self._show(shown)
        return not timeframes.own

    def _on_indicator_failure(self, error: BaseException) -> None:
        if not self.failure:
            self._on_failure(self, error)

    def _show(self, bars: Bar | Bars) -> None:
        if "on_bar" in self.hooks:
            self.call("on_bar", *([bars] if isinstance(bars, Bar) else bars))
        if "on_bars" in self.hooks:
            self.call("on_bars", self.history.align(Bars.gather([bars])) if isinstance(bars, Bar) else bars)

    def on_earlier_bar(self, bar: Bar) -> None:
        """Keep a bar that fills a gap. The strategy is not called with it."""
        self._symbol = ""
        self.history.add_earlier(bar)
        if self.timeframes.in_use and bar.symbol in self.history.columns:
            self.derive((bar,), 0)

    def on_report(self, report: Fill | Order) -> None:
        """Tell the strategy of a fill or a changed order, in its own units, unless only sizing was behind it."""
        self.book.last_shown = max(self._last_news, self.history.last_end)
        if isinstance(report, Order):
            if report.origin != "sizing":
                self.tell("on_order", self.sizer.unscaled_order(report))
        elif own := self.sizer.unscaled_fill(report):
            self.tell("on_fill", replace(own, low=0.0, high=0.0))  # those may be of a bar that it has yet to see

    def on_event(self, event: Event, hook: str) -> None:
        self.history.add_event(event)
        self.tell(hook, event)

    def on_action(self, action: Action) -> None:
        position = self.book[action.symbol]
        factor, is_covered = position.security.last_adjustment, self.history.covers(action.symbol)
        self.benchmark.adjust(position.security, factor)
        if isinstance(action, Rename):
            self.benchmark.rename(position.security, self.book[action.new_symbol].security)
        if not is_covered:
            return
        if isinstance(action, Rename):
            self._symbol = ""
            self.history.rename(action.symbol, action.new_symbol)
            self.timeframes.rename(action.symbol, action.new_symbol)
            self._deferred.rename(position, self.book[action.new_symbol])
        else:
            shares = action.ratio if isinstance(action, Split) else 1.0
            self.history.adjust(action, factor, shares)
            try:
                self.timeframes.adjust(action, factor, shares)
            except _FAILURES as error:
                self._on_indicator_failure(error)
            if isinstance(action, Split):
                self._deferred.split(position, action.ratio)
        self.on_event(action, "on_action")

    def _no_deferred_intents(self) -> DeferredIntents:
        return DeferredIntents(keeps_all="on_order" in self.implemented)

    def start_warmup(self) -> None:
        self.ctx.warming_up = True

    def end_warmup(self, now: int) -> Event | None:
        """Revive the deferred intents that still stand. Return their bar or timer, if they may still bear its time."""
        deferred, self._deferred = self._deferred, self._no_deferred_intents()
        self.ctx.warming_up = False
        self.sizer.review_due |= self.sizer.is_above_its_config()
        standing, dropped = deferred.to_place(now, self.sizer.scale)
        self.intents += standing
        for order in dropped:
            self.tell("on_order", replace(order, status="cancelled", reason="it was asked for during warm-up"))
        return deferred.recent_event(now)

    def place_orders(self, recovering: bool) -> None:
        """Size and place this step's intents. In warm-up they are deferred; in recovery the journal has the orders."""
        intents = self.intents
        if self.ctx.warming_up:
            self._deferred.keep_targets(intents)
            if not self.outdated:  # the orders of that time were other code's
                self._deferred.keep_orders(intents, self._current.event)
        elif self.sizer.active:
            self._place_sized(recovering)
        elif not recovering:
            self._orders.place(intents, self._order_time())
        intents.clear()

    def _order_time(self) -> int:
        """The date of its orders. Live, a bar arrives after its end, and other news may have come in between."""
        current = self._current
        if (time := current.decision_time()) == current.now or current.reported_at:
            return time
        return max(time, self._last_told, self.history.last_end)

    def _place_sized(self, recovering: bool) -> None:
        intents, sizer, current = self.intents, self.sizer, self._current
        review = sizer.review_due and isinstance(current.event, Bar | Bars) and not current.reported_at
        if (intents or review) and not recovering:
            intents[:0] = sizer.rescale(intents, time := self._order_time(), review)
            self._orders.scale, self._orders.is_sized = sizer.scale, True
            self._orders.place(intents, time)
        if review:
            sizer.review_due = False
