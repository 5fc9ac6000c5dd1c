"""Trying the ways out: the MQTT publisher, the webhook and Apprise's channels. No message is sent."""

import asyncio
from contextlib import closing
from ssl import SSLContext
from urllib.parse import SplitResult, urlsplit

import aiomqtt
import httpx

from tidewheel.daemon.config.sections import PublishSection
from tidewheel.daemon.core.errors import InputError, Unavailable
from tidewheel.daemon.core.secrets import secret
from tidewheel.daemon.doctor.findings import Examination
from tidewheel.daemon.live.notifications.channels import Channel
from tidewheel.daemon.live.publishing import check_prefix, check_webhook_address
from tidewheel.daemon.support.mqtt import make_client

_TROUBLE = (429, 502, 503, 504)  # any other status may be all that a working service has at its front page


async def check_publisher(section: PublishSection) -> Examination:
    check_prefix(section)
    try:
        async with make_client(section, None):
            return Examination(f"logged in to {section}; nothing was published")
    except aiomqtt.MqttError as error:
        raise Unavailable(f"the MQTT broker at {section}: {error}") from None


async def check_webhook(secret_name: str) -> Examination:
    if not (url := secret(secret_name)):
        return Examination(f"{secret_name} is not set here", "unset")
    check_webhook_address(url)
    await _reach(url)
    return Examination("its server answers", "partly", "the rest of its address can be tried only by an alert")


async def check_channel(channel: Channel) -> Examination:
    untried = "to try its token too, send a test message with `tidewheel notify`"
    if not (server := await channel.server()):
        return Examination("its URL is valid, but names no server to try", "partly", untried)
    await _reach(*server)
    return Examination("its URL is valid, and its server answers", "partly", untried)


async def _reach(url: str, verify: bool = True) -> None:
    """See that a server is up. The address's path is left out, since asking for it could trigger a message."""
    try:
        tls = await asyncio.to_thread(httpx.create_ssl_context, verify)
        parts = urlsplit(url)
        _ = parts.port  # raises if it is out of range, which httpx does not check
        await (_greet_mail_server if parts.scheme.startswith("smtp") else _ask_front_page)(parts, tls)
    except (ValueError, httpx.InvalidURL, httpx.UnsupportedProtocol):
        raise InputError("its address cannot be read; check its host and port") from None
    except (OSError, httpx.HTTPError) as error:
        raise Unavailable(f"its server cannot be reached: {_cause(error)}") from None


async def _ask_front_page(address: SplitResult, tls: SSLContext) -> None:
    async with httpx.AsyncClient(verify=tls, timeout=None) as client:
        reply = await client.head(f"{address.scheme}://{address.netloc.rpartition('@')[2]}/")
    if reply.status_code in _TROUBLE:
        raise Unavailable(f"its server answered {reply.status_code}")


async def _greet_mail_server(address: SplitResult, tls: SSLContext) -> None:
    reader, writer = await asyncio.open_connection(
        address.hostname, address.port, ssl=tls if address.scheme == "smtps" else None
    )
    with closing(writer):
        if not (await reader.read(1000)).startswith(b"220"):
            raise Unavailable("its server sent something other than a mail server's greeting")


def _cause(error: Exception) -> str:
    """Why a connection failed, without its host, which is part of a secret."""
    signs = "CERTIFICATE_VERIFY_FAILED", "Name or service not known", "name resolution", "connection attempts failed"
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    return next((sign for sign in signs if sign in str(error)), type(error).__name__)
