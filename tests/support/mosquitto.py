"""A real MQTT broker on the loopback interface."""

import getpass
import json
import signal
import socket
import subprocess
import time
from pathlib import Path

import paho.mqtt.client as paho

from tests.support.outside import program


def wait_for(condition, seconds=30):
    """Return the condition's first true value."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, "gave up waiting"
        time.sleep(min(0.01 + waited / 25, 0.05))  # most conditions open a ledger, which takes CPU from the daemon
    return value


class Mosquitto:
    """Use it with `with`. Further `settings` are lines of its config. It keeps sessions across `kill` and `start`."""

    def __init__(self, folder, *settings):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.table = {"host": "127.0.0.1", "port": self.port}  # for a config
        self._folder = Path(folder, f"mosquitto-{self.port}")
        self._folder.mkdir()
        self._clients = []
        lines = [
            f"user {getpass.getuser()}",
            f"listener {self.port} 127.0.0.1",
            "allow_anonymous true",
            "set_tcp_nodelay true",
            "persistence true",
            f"persistence_location {self._folder}/",
            *settings,
        ]
        (self._folder / "conf").write_text("\n".join(lines) + "\n")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill(save=False)

    def start(self):
        command = [program("mosquitto"), "-c", self._folder / "conf"]
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_for(self._listens)

    def _listens(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self, save=True):
        """SIGKILL. A broker answers only for what it has saved, so by default it saves first."""
        if save:
            saved = self._folder / "mosquitto.db"
            saved.unlink(missing_ok=True)
            self._process.send_signal(signal.SIGUSR1)
            wait_for(saved.exists)
        self._process.kill()
        self._process.wait()
        while self._clients:
            client = self._clients.pop()
            client.disconnect()
            client.loop_stop()

    def client(self, prepare=lambda client: None):
        """A connected paho client, which lasts until the broker is killed."""
        client = paho.Client(paho.CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        client.max_inflight_messages_set(0)
        prepare(client)
        client.connect("127.0.0.1", self.port)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.loop_start()
        self._clients.append(client)
        wait_for(client.is_connected)
        return client

    def publish(self, topic, *payloads):
        """Send bytes, text or JSON at QoS 1, and return once the broker has them all."""
        client = self._clients[0] if self._clients else self.client()
        bodies = [each if isinstance(each, bytes | str) else json.dumps(each) for each in payloads]
        for sent in [client.publish(topic, body, qos=1) for body in bodies]:
            sent.wait_for_publish(30)
            assert sent.is_published()

    def subscribe(self, topic):
        """A list that grows by each paho message on a topic."""
        messages, subscribed = [], []
        client = self.client()
        client.on_message = lambda _client, _data, message: messages.append(message)
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.subscribe(topic, qos=1)
        wait_for(lambda: subscribed)
        return messages
