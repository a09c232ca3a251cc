import uuid
from functools import partial

import pytest

from tests.support.api import running_server


@pytest.fixture(scope="session")
def server(tmp_path_factory, _no_outside_settings):
    with running_server(tmp_path_factory.mktemp("served")) as running:
        yield running


@pytest.fixture
def tenant():
    return uuid.uuid4().hex


@pytest.fixture
def token(server, tenant):
    """An admin's, in a tenant of this test's own."""
    return server.add_tenant(tenant)


@pytest.fixture
def remote(server, token):
    return server.session(token)


@pytest.fixture
def post(server, token):
    return partial(server.request, "POST", token=token)
