import re
import uuid
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.interop.console.browser import chromium
from tests.support.api import running_server

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("console"), scheduler=True) as running:
        yield running


@pytest.fixture
def tenant():
    return f"t{uuid.uuid4().hex[:8]}"


@pytest.fixture
def token(server, tenant):
    """An admin's, of a tenant that has nothing yet."""
    return server.add_tenant(tenant)


class Tab:
    """A page that notes whatever the console must never do."""

    def __init__(self, context, origin):
        self.page, self.origin = context.new_page(), origin
        self.errors, self.requests, self._expected = [], [], []
        context.on("request", lambda request: self.requests.append(request.url))
        self.page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        self.page.on("pageerror", lambda error: self.errors.append(error.stack))

    def open(self, token, path=""):
        self.page.goto(f"{self.origin}/#token={token}")
        expect(self.page.get_by_role("heading", name="Overview")).to_be_visible()
        return self.go(path)

    def go(self, path):
        self.page.goto(f"{self.origin}/#/{path}")
        return self.page

    def expect_refusals(self, pattern):
        """The browser itself logs each request that fails."""
        self._expected.append(f"Failed to load resource: .*({pattern})")

    def check(self):
        assert [it for it in self.errors if not any(re.match(pattern, it) for pattern in self._expected)] == []
        assert [url for url in self.requests if not url.startswith(f"{self.origin}/") or "#" in url] == []


@pytest.fixture
def tab(browser, server):
    with closing(browser.new_context(viewport={"width": 1360, "height": 820}, reduced_motion="reduce")) as context:
        yield (opened := Tab(context, server.url))
        opened.check()
