"""Redis servers and Sentinels on loopback that can be killed, restarted and failed over."""

import subprocess
from contextlib import suppress

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from icewake.cli.processes import find_redis_server, free_port
from tests.support.waiting import wait_for


def make_certificate(folder, name="server"):
    """A self-signed one for 127.0.0.1, and its key."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    command += ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


class RedisServer:
    """With `tls`, which is a certificate and its key, it speaks nothing else and wants the same from clients."""

    def __init__(self, folder, *lines, password=None, tls=None, sentinel=False):
        self.port = free_port()
        folder.mkdir(parents=True)
        lines = ["bind 127.0.0.1", f'dir "{folder}"', "logfile log", *lines]
        lines += [f'requirepass "{password}"'] if password else []
        options = {}
        if tls:
            lines += ["port 0", f"tls-port {self.port}", "tls-replication yes", f'tls-key-file "{tls[1]}"']
            lines += [f'tls-cert-file "{tls[0]}"', f'tls-ca-cert-file "{tls[0]}"']
            options = {"ssl": True, "ssl_ca_certs": tls[0], "ssl_certfile": tls[0], "ssl_keyfile": tls[1]}
        else:
            lines.append(f"port {self.port}")
        (folder / "conf").write_text("\n".join(lines) + "\n")
        self._command = [find_redis_server(), folder / "conf", *(["--sentinel"] if sentinel else [])]
        self.client = redis.Redis(
            "127.0.0.1", self.port, password=password, decode_responses=True, retry=Retry(NoBackoff(), 0), **options
        )
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._command)
        wait_for(self._answers, "Redis to start")

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.client.close()

    def _answers(self):
        assert self.process.poll() is None, "Redis has stopped"
        with suppress(redis.ConnectionError):
            return self.client.ping()
        return False
