import secrets
import socket

import pytest

from icewake.cli.processes import free_port
from tests.interop.deploy.containers import Image
from tests.interop.peers import servers


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield Image(tmp_path_factory.mktemp("image"), closed.getsockname()[1])


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    keys = servers.Server(free_port(), "icewake", secrets.token_hex(16))
    with servers.minio(tmp_path_factory.mktemp("minio"), keys) as server:
        yield server


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with servers.postgresql(tmp_path_factory.mktemp("postgres")) as server:
        yield server
