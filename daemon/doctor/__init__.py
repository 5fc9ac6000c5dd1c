"""`tidewheel doctor`: tries each feed, mirror and channel of a config, and changes nothing."""

import asyncio
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from tidewheel.daemon.config import Config, load_config
from tidewheel.daemon.core.errors import InputError, TidewheelError
from tidewheel.daemon.core.feed import Web
from tidewheel.daemon.core.mirror import Mirror
from tidewheel.daemon.core.times import SECOND, Clock, iso
from tidewheel.daemon.doctor.channels import check_channel, check_publisher, check_webhook
from tidewheel.daemon.doctor.feeds import FeedChecks
from tidewheel.daemon.doctor.findings import Examination, PartFinding, examine, shown
from tidewheel.daemon.doctor.web import ReadOnlyWeb
from tidewheel.daemon.feeds.plan import FeedPlan
from tidewheel.daemon.feeds.web import HttpWeb, in_background
from tidewheel.daemon.live.notifications.channels import read_channels

_PACKAGES = ("tidewheel", "httpx", "aiomqtt", "apprise", "yfinance", "ccxt", "exchange-calendars", "msgspec")


class Diagnosis(msgspec.Struct, frozen=True):
    """What works and what does not, with what a bug report needs to say of the machine."""

    time: str
    platform: str
    versions: dict[str, str]
    findings: list[PartFinding]  # the first is of the config itself

    @property
    def exit_status(self) -> int:
        failed = [finding.status == "failed" for finding in self.findings]
        return InputError.exit_status if failed[0] else int(any(failed))


def diagnose(path: Path, timeout: float, clock: Clock) -> Diagnosis:
    """Check a config, and then all that it names at once, each within `timeout` seconds."""
    with _scratch_cache():
        try:
            config = load_config(path)
            plan, mirrors = config.feed_plan(), config.mirrors
        except InputError as error:
            findings = [PartFinding("config", "", "failed", shown(str(error)))]
        else:
            findings = asyncio.run(_examine_all(config, plan, mirrors, timeout, clock))
    return Diagnosis(iso(clock.now() // SECOND * SECOND), platform.platform(), _versions(), findings)


async def _examine_all(
    config: Config, plan: FeedPlan, mirrors: dict[str, Mirror], timeout: float, clock: Clock
) -> list[PartFinding]:
    async with HttpWeb(timeout * 2) as web:
        feeds = FeedChecks(plan, web, clock)
        checks = [examine("config", "", _check_config(config, plan), timeout)]
        checks += [feeds.examine(name, timeout) for name in plan.feeds]
        for name, mirror in mirrors.items():
            checks.append(examine(f"mirror.{name}", type(mirror).__name__, _check_mirror(mirror, web), timeout))
        if publish := config.sections.publish:
            checks.append(examine("publish", "MQTT", check_publisher(publish), timeout))
        checks.append(examine("webhook", "", check_webhook(config.sections.alerts.webhook_from), timeout))
        findings, channels = await asyncio.gather(
            asyncio.gather(*checks), _examine_channels(config.sections.alerts.notify_from, timeout)
        )
    return [*findings, *channels]


async def _check_config(config: Config, plan: FeedPlan) -> Examination:
    config.require_strategies()
    plan.check_served()
    return Examination("it is valid")


async def _check_mirror(mirror: Mirror, web: Web) -> Examination:
    mirror.check_access()
    return Examination(await mirror.check_account(ReadOnlyWeb(web)))


async def _examine_channels(secret_name: str, timeout: float) -> list[PartFinding]:
    try:
        channels = await in_background(lambda: read_channels(secret_name))
    except TidewheelError as error:
        return [PartFinding("notify", "", "failed", shown(str(error)))]
    if not channels:
        return [PartFinding("notify", "", "unset", shown(f"{secret_name} is not set here"))]
    return await asyncio.gather(*(examine("notify", each.name, check_channel(each), timeout) for each in channels))


@contextmanager
def _scratch_cache() -> Iterator[None]:
    """Give adapters a cache folder that is thrown away. Some write to theirs, and an old reply would prove nothing."""
    usual = os.environ.get("CACHE_DIRECTORY")
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["CACHE_DIRECTORY"] = folder
        try:
            yield
        finally:
            del os.environ["CACHE_DIRECTORY"]
            os.environ.update({"CACHE_DIRECTORY": usual} if usual else {})


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions
