"""Trying the channels of notifications: `notify`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from tidewheel.daemon.cli import common
from tidewheel.daemon.core.errors import InputError, TidewheelError, Unavailable

if TYPE_CHECKING:
    from tidewheel.daemon.live.notifications.channels import Channel


@click.command("notify")
@click.argument("config", type=common.existing_file, required=False)
def notify_command(config: Path | None) -> None:
    """Send a test message to each URL in the secret TIDEWHEEL_NOTIFY, or in the one that a config names.

    \b
    Example:
      export TIDEWHEEL_NOTIFY=ntfys://ntfy.example.org/desk
      tidewheel notify
    """
    import asyncio

    from tidewheel.daemon.config import load_config
    from tidewheel.daemon.live.notifications.channels import read_channels

    name = load_config(config or {}).sections.alerts.notify_from
    if not (channels := read_channels(name)):
        raise InputError(f"the secret {name} is not set; set it to Apprise URLs, such as ntfys://HOST/TOPIC")
    if failed := asyncio.run(_try_all(channels)):
        raise TidewheelError(f"{failed} of {len(channels)} could not be sent")


async def _try_all(channels: list["Channel"]) -> int:
    """Send to all at once, since each that is silent takes a minute. Tell of them in order, and count the failures."""
    import asyncio

    from tidewheel.daemon.live.notifications.messages import trial_message

    failed = 0
    for channel, sending in [(each, asyncio.create_task(each.send(trial_message))) for each in channels]:
        try:
            await sending
            click.echo(f"{channel.name}: sent")
        except Unavailable as error:
            click.echo(f"{channel.name}: not sent, as {error}")
            failed += 1
    return failed
