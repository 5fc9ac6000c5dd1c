"""The services that a secret's Apprise URLs name.

Apprise runs only in child processes: one that hangs can be killed, and its log, which quotes URLs, stays there.
"""

import asyncio
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from inspect import getmodule
from subprocess import DEVNULL
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar, cast

from tidewheel.daemon.core.errors import InputError, TidewheelError, Unavailable
from tidewheel.daemon.core.secrets import redact, secret, urls_in
from tidewheel.daemon.report.text import printable
from tidewheel.daemon.support.processes import ONE_THREAD, Child, ChildDied

if TYPE_CHECKING:
    from apprise import NotifyBase

T = TypeVar("T")
LIMIT_SECONDS = 60.0  # for one message

# What Apprise's log may say of a failure, and what we say in its place.
_FAILURES = {
    r"error=(\d{3})": "it answered {}",
    r"Exception: \((\d{3}),": "it answered {}",
    r"CERTIFICATE_VERIFY_FAILED": "its certificate is not trusted",
    r"NameResolutionError|Name or service not known|name resolution": "its host name is not known",
    r"timed out": "it did not answer in time",
    r"Connection refused": "it refused the connection",
    r"(?i)connection error": "the connection failed",
}


class Notice(NamedTuple):
    title: str
    lines: list[str]
    level: Literal["info", "warning"] = "info"


class Channel:
    """One URL. Its name, such as "ntfy" or "ntfy 2", is all that may be shown or stored of it."""

    def __init__(self, name: str, url: str) -> None:
        self.name, self._url = name, url

    async def send(self, compose: Callable[[], Notice | None], limit_seconds: float = LIMIT_SECONDS) -> None:
        """Compose a message in a child process and send it, if there is one. Raises `Unavailable` on any failure."""
        try:
            async with asyncio.timeout(limit_seconds):
                await _in_child(_send, self._url, compose)
        except TimeoutError:
            raise Unavailable("it did not answer in time") from None
        except (OSError, ChildDied):
            raise Unavailable("its process could not run, perhaps for lack of memory") from None

    async def server(self) -> tuple[str, bool] | None:
        """The address of the server that takes its messages, and whether its certificate is checked; if known."""
        return await _in_child(_server, self._url)


def read_channels(secret_name: str) -> list[Channel]:
    """The channels in a secret; none if it is not set. Nothing is sent."""
    if not (urls := urls_in(secret(secret_name) or "")):
        return []
    channels, seen = [], Counter[str]()
    for number, (url, service) in enumerate(zip(urls, asyncio.run(_in_child(_services, urls)), strict=True), 1):
        if service is None:
            raise InputError(
                f"URL {number} of {len(urls)} in {secret_name} is not one that Apprise can use; check its scheme and "
                "that no part is missing. Examples: ntfys://HOST/TOPIC, tgram://BOT_TOKEN/CHAT_ID, "
                "mailtos://USER:PASSWORD@HOST?to=ADDRESS. `apprise --details` lists every form"
            )
        seen[service] += 1
        channels.append(Channel(service if seen[service] == 1 else f"{service} {seen[service]}", url))
    return channels


async def _in_child(work: Callable[..., T], *arguments: object) -> T:
    loop, replied = asyncio.get_running_loop(), asyncio.Event()
    child = await asyncio.to_thread(Child, _serve, work, arguments, environment=ONE_THREAD, stderr=DEVNULL)
    loop.add_reader(child, replied.set)
    try:
        await replied.wait()
        return cast(T, child.receive())
    finally:
        loop.remove_reader(child)
        await asyncio.to_thread(child.close)


def _serve(_requests: object, work: Callable[..., T], arguments: tuple[object, ...]) -> Iterator[T]:
    os.nice(5)  # the daemon's next bar matters more
    try:
        yield work(*arguments)
    except TidewheelError as error:
        raise Unavailable(str(error)) from None
    except Exception as error:
        raise Unavailable(f"sending failed with {type(error).__name__}") from None  # its text may quote the URL


def _services(urls: list[str]) -> list[str | None]:
    return [None if plugin is None else str(plugin.service_name) for plugin in map(_plugin, urls)]


def _server(url: str) -> tuple[str, bool] | None:
    if (plugin := _plugin(url)) is None:
        return None
    if host := getattr(plugin, "smtp_host", None):
        scheme = "smtps" if getattr(plugin, "secure_mode", "") == "ssl" else "smtp"
        return f"{scheme}://{host}:{plugin.port}", plugin.verify_certificate
    if not hasattr(getmodule(type(plugin)), "requests"):  # it does not speak HTTP
        return None
    # Where a service has one address for all, what stands in its URL's place for a host is a token or a topic.
    has_own_host = "host" in plugin.template_tokens and getattr(plugin, "mode", "") != "cloud"
    if has_own_host and plugin.host:
        port = f":{plugin.port}" if plugin.port else ""
        return f"{'https' if plugin.secure else 'http'}://{plugin.host}{port}", plugin.verify_certificate
    fixed = (getattr(type(plugin), name, None) for name in ("cloud_notify_url", "notify_url", "webhook_url"))
    found = (re.match(r"https://[\w.-]+(?=/|$)", each) for each in fixed if isinstance(each, str))
    return next(((match[0], True) for match in found if match), None)


def _plugin(url: str) -> "NotifyBase | None":
    from apprise import Apprise, AppriseAsset

    # Without the two addresses, no message makes its reader fetch Apprise's logo.
    asset = AppriseAsset(app_id="Tidewheel", app_desc="Tidewheel", image_url_mask="", image_url_logo="")
    try:
        return Apprise.instantiate(url, asset)
    except ValueError:
        return None


def _send(url: str, compose: Callable[[], Notice | None]) -> None:
    from apprise import Apprise, OverflowMode

    if (message := compose()) is None or (plugin := _plugin(url)) is None:
        return
    if plugin.overflow_mode == OverflowMode.UPSTREAM:  # a service would refuse a long message at every try
        plugin.overflow_mode = OverflowMode.SPLIT
    title, body = _inert(message.title), "\n".join(map(_inert, message.lines))
    result = Apprise(plugin).notify(body, title, message.level, body_format="text", log_level=logging.DEBUG)
    if not result:
        said = [each.message for each in result.logs() if each.level != "DEBUG" or "Exception: " in each.message[:20]]
        raise Unavailable(_explain("\n".join(said)))


def _inert(line: str) -> str:
    """Text that no chat takes for a mention or a disguised link. Apprise escapes HTML and Markdown, but not these."""
    line = re.sub(r"<(?=[!@#]|\w+:)", "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}", printable(redact(line)))
    return re.sub(r"(?<=@)(?=\w)|(?<=\])(?=\()", "\N{ZERO WIDTH SPACE}", line)


def _explain(log: str) -> str:
    for pattern, words in _FAILURES.items():
        if found := re.search(pattern, log):
            return words.format(*found.groups())
    return "it did not take the message; check its URL"
