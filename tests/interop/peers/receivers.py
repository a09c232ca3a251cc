"""Servers for sinks to send to, on loopback. Each can be killed, and started again with what it had."""

import asyncio
import logging
import secrets
import socket
import subprocess
import time
from contextlib import ExitStack, closing
from typing import NamedTuple

import nats
import psutil
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from pyarrow.fs import FileSelector

from icewake.cli.processes import free_port
from tests.interop.peers import servers

_PLAIN_LOGIN = "org.apache.kafka.common.security.plain.PlainLoginModule"
_UNHEARD = logging.Logger("librdkafka", logging.CRITICAL + 1)


class Message(NamedTuple):
    route: object  # the partition, or the subject
    key: bytes | None
    value: bytes | None
    headers: dict


class Killable:
    def __init__(self, folder):
        self.folder, self.port, self._stack = folder, free_port(), ExitStack()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def _run(self, command, probe=None):
        probe = probe or (lambda: socket.create_connection(("127.0.0.1", self.port)).close())
        self._enter(servers.running(type(self).__name__, command, self.folder / "log", probe))

    def _enter(self, server):
        others = set(psutil.Process().children())
        self._stack.enter_context(server)
        (self._process,) = set(psutil.Process().children()) - others

    def stop(self):
        if self._process.is_running():
            self._process.kill()
        self._stack.close()


class Kafka(Killable):
    """One broker that is its own controller. Clients sign in with a password."""

    def __init__(self, folder):
        super().__init__(folder)
        self.password, controller = secrets.token_hex(16), f"127.0.0.1:{free_port()}"
        login = f'required username="me" password="{self.password}" user_me="{self.password}";'
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"CLIENTS://127.0.0.1:{self.port},CONTROLLER://{controller}",
            "advertised.listeners": f"CLIENTS://127.0.0.1:{self.port}",
            "listener.security.protocol.map": "CLIENTS:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": "CLIENTS",
            "sasl.enabled.mechanisms": "PLAIN",
            "sasl.mechanism.inter.broker.protocol": "PLAIN",
            "listener.name.clients.plain.sasl.jaas.config": f"{_PLAIN_LOGIN} {login}",
            "log.dirs": folder / "data",
            "num.partitions": 3,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "log.cleaner.enable": "false",
            # After a kill it must wait for its own old session to end.
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 300,
        }
        (folder / "settings").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        jars = servers.TOOLS / "kafka/jars"
        assert jars.is_dir(), "Kafka is not installed: run scripts/ensure-peers"
        tuning = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m", "-Djava.net.preferIPv4Stack=true"]
        self._java = [servers.find_program("java"), *tuning, "-cp", f"{jars}/*"]
        formatting = ["kafka.tools.StorageTool", "format", "-t", "icewakeicewakeicewakeA", "-c", folder / "settings"]
        subprocess.run([*self._java, *formatting], check=True, capture_output=True)

    def start(self):
        command = [*self._java, "kafka.Kafka", self.folder / "settings"]
        self._run(command, lambda: "Kafka Server started" in (self.folder / "log").read_text())

    @property
    def _options(self):
        login = {"sasl.mechanism": "PLAIN", "sasl.username": "me", "sasl.password": self.password}
        return {"security.protocol": "SASL_PLAINTEXT"} | login

    @property
    def _client(self):
        return self._options | {"bootstrap.servers": f"127.0.0.1:{self.port}", "logger": _UNHEARD}

    def settings(self, topic):
        return {"brokers": f"127.0.0.1:{self.port}", "topic": topic, "options": self._options}

    def create(self, topic, **config):
        admin = AdminClient(self._client)
        admin.create_topics([NewTopic(topic, 3, 1, config=config)])[topic].result()

    def messages(self, topic):
        """Partition by partition."""
        reading = {"group.id": "test", "enable.partition.eof": True, "enable.auto.commit": False}
        found, open_partitions, deadline = [], {0, 1, 2}, time.monotonic() + 60
        with closing(Consumer(self._client | reading | {"fetch.wait.max.ms": 10})) as consumer:
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in open_partitions])
            while open_partitions:
                assert time.monotonic() < deadline, f"gave up reading {topic}"
                for it in consumer.consume(10_000, 0.05):
                    if not it.error():
                        found.append(Message(it.partition(), it.key(), it.value(), dict(it.headers())))
                    elif it.error().code() == KafkaError._PARTITION_EOF:
                        open_partitions.discard(it.partition())
        return sorted(found, key=lambda message: message.route)


class Nats(Killable):
    def __init__(self, folder):
        super().__init__(folder)
        self.token = secrets.token_hex(16)

    def start(self):
        program = servers.find_program("nats-server")
        self._run([program, "-a", "127.0.0.1", "-p", self.port, "-js", "-sd", self.folder, "--auth", self.token])

    def settings(self, subject):
        return {"url": f"nats://127.0.0.1:{self.port}", "subject": subject, "token": self.token}

    def _ask(self, work):
        async def connected():
            async with await nats.connect(f"nats://127.0.0.1:{self.port}", token=self.token) as connection:
                return await work(connection.jetstream())

        return asyncio.run(connected())

    def create(self, name, **config):
        self._ask(lambda stream: stream.add_stream(name=name, subjects=[name, f"{name}.>"], **config))

    def messages(self, name):
        async def read(stream):
            count = (await stream.stream_info(name)).state.messages
            reader = await stream.subscribe(">", stream=name, ordered_consumer=True)
            return [await reader.next_msg(30) for _ in range(count)]

        return [Message(it.subject, None, it.data, it.headers) for it in self._ask(read)]


class S3(Killable):
    def __init__(self, folder):
        super().__init__(folder)
        self._server = servers.Server(self.port, secrets.token_hex(8), secrets.token_hex(16))

    def start(self):
        self._enter(servers.minio(self.folder, self._server))

    def settings(self, folder):
        return {"path": f"s3://{servers.BUCKET}/{folder}", "storage": servers.s3_properties(self._server)}

    def files(self, folder):
        """The content of each, in the order of their names."""
        files = servers.s3_files(self._server)
        listed = files.get_file_info(FileSelector(f"{servers.BUCKET}/{folder}", True, recursive=True))
        paths = sorted(it.path for it in listed if it.is_file)
        return [files.open_input_file(path).read() for path in paths]
