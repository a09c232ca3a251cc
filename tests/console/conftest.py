import uuid

import pytest

from tests.support.api import running_server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("console")) as running:
        yield running


class Team:
    """A tenant of one test's own."""

    def __init__(self, server):
        self.server, self.name = server, f"t{uuid.uuid4().hex[:8]}"
        self.admin = server.add_tenant(self.name)

    def sql(self, text):
        return self.server.sql(text, self.admin)

    def fail(self, text):
        assert self.server.request("POST", "/v1/sql", self.admin, json={"sql": text}).json()["code"] == "task_failed"

    def request(self, path, role=None):
        token = self.server.token(self.name, role) if role else self.admin
        return self.server.request("GET", f"/v1/{path}", token)

    def get(self, path, role=None):
        reply = self.request(path, role)
        assert reply.status_code == 200, reply.text
        return reply.json()


@pytest.fixture
def team(server):
    return Team(server)
