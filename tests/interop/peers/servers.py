"""Real servers, on loopback, each with credentials of its own. scripts/ensure-peers installs them."""

import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psycopg2
import pyarrow.fs

from icewake.cli.processes import Child, free_port

TOOLS = Path(__file__).parents[3] / ".tools"
BUCKET = "lake"
REGION = "us-east-1"


@dataclass
class Server:
    port: int
    user: str = ""
    password: str = ""


def find_program(name):
    found = shutil.which(name) or shutil.which(name, path=TOOLS / "bin")
    assert found, f"{name} is not installed: run scripts/ensure-peers"
    return Path(found).resolve()


def s3_properties(s3):
    return {
        "s3.endpoint": f"http://127.0.0.1:{s3.port}",
        "s3.region": REGION,
        "s3.access-key-id": s3.user,
        "s3.secret-access-key": s3.password,
    }


def s3_files(s3):
    return pyarrow.fs.S3FileSystem(
        endpoint_override=f"http://127.0.0.1:{s3.port}",
        region=REGION,
        access_key=s3.user,
        secret_key=s3.password,
        allow_bucket_creation=True,
    )


def postgres_uri(postgres, database="postgres", scheme="postgresql"):
    return f"{scheme}://{postgres.user}:{postgres.password}@127.0.0.1:{postgres.port}/{database}"


@contextmanager
def running(name, command, log, probe, env=None):
    """`probe` raises, or returns False, until the process is ready."""

    def is_ready():
        with suppress(OSError, psycopg2.OperationalError):
            return probe() is not False
        return False

    with log.open("wb") as file:
        child = Child(name, [str(word) for word in command], env or {}, file)
    try:
        child.wait_until(is_ready)
        yield
    finally:
        child.stop()


@contextmanager
def minio(folder, s3=None):
    s3 = s3 or Server(free_port(), secrets.token_hex(8), secrets.token_hex(16))
    command = [find_program("minio"), "server", folder / "data", "--address", f"127.0.0.1:{s3.port}"]
    env = {"HOME": str(folder), "MINIO_ROOT_USER": s3.user, "MINIO_ROOT_PASSWORD": s3.password}
    env |= dict.fromkeys(("MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"), "off")
    with running("S3 server", command, folder / "minio.log", lambda: s3_files(s3).create_dir(BUCKET), env):
        yield s3


@contextmanager
def postgresql(folder):
    server, programs = Server(free_port(), "icewake", secrets.token_hex(16)), find_program("initdb").parent
    # PostgreSQL refuses to run as root, and no other user can enter pytest's folders.
    with tempfile.TemporaryDirectory() as own:
        data, password, as_user = Path(own, "data"), Path(own, "password"), []
        password.write_text(server.password)
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            for path in (own, password):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
            ids = [f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}"]
            as_user = ["setpriv", *ids, "--clear-groups", "--pdeathsig=TERM"]
        options = ["-U", server.user, f"--pwfile={password}", "--auth=scram-sha-256", "--no-sync", "--no-locale"]
        command = [*as_user, programs / "initdb", "-D", data, "-E", "UTF8", *options]
        subprocess.run(command, check=True, cwd=own, stdout=subprocess.DEVNULL)
        command = [*as_user, programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", server.port, "-k", "", "-F"]
        log = folder / "postgres.log"
        with running("PostgreSQL server", command, log, lambda: psycopg2.connect(postgres_uri(server)).close()):
            yield server
            # On SIGTERM it would wait for its clients to leave.
            subprocess.run([*as_user, programs / "pg_ctl", "stop", "-D", data, "-s", "-W", "-m", "fast"], cwd=own)


@contextmanager
def iceberg_rest(folder, s3):
    """It hands its S3 keys to its clients, as hosted catalogs do."""
    server, built = Server(free_port()), TOOLS / "iceberg-rest"
    assert (built / "classes").is_dir(), "Iceberg's REST server is not installed: run scripts/ensure-peers"
    settings = s3_properties(s3) | {
        "catalog-impl": "org.apache.iceberg.jdbc.JdbcCatalog",
        "uri": f"jdbc:sqlite:{folder / 'catalog.db'}?synchronous=OFF",
        "jdbc.schema-version": "V1",
        "jdbc.strict-mode": "true",  # a table needs its namespace
        "clients": "1",  # SQLite takes one writer
        "warehouse": f"s3://{BUCKET}/rest",
        "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
        "s3.path-style-access": "true",
        "client.region": REGION,
        "include-credentials": "true",
    }
    (folder / "settings").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    java = [find_program("java"), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m"]
    command = [*java, "-cp", f"{built}/classes:{built}/jars/*", "org.apache.iceberg.rest.LoopbackServer"]
    with running(
        "REST server",
        [*command, server.port, folder / "settings"],
        folder / "rest.log",
        lambda: socket.create_connection(("127.0.0.1", server.port)).close(),
    ):
        yield server
