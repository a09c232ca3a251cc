import re
import uuid

import pytest
from playwright.sync_api import expect

from tests.interop.console.browser import chromium
from tests.support.api import running_server

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def page():
    """One for all tests, since a new browser context is slow to start."""
    with chromium() as browser:
        yield browser.new_page(reduced_motion="reduce")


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

    def __init__(self, page, origin):
        self.page, self.origin = page, origin
        self.errors, self.requests, self._expected = [], [], []
        self.listeners = {
            "request": lambda request: self.requests.append(request.url),
            "console": lambda message: message.type == "error" and self.errors.append(message.text),
            "pageerror": lambda error: self.errors.append(error.stack),
        }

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
def tab(page, server):
    page.set_viewport_size({"width": 1360, "height": 820})
    page.emulate_media(color_scheme="light")
    opened = Tab(page, server.url)
    for event, listener in opened.listeners.items():
        page.on(event, listener)
    yield opened
    page.evaluate("localStorage.clear(); sessionStorage.clear()")
    page.goto("about:blank")
    for event, listener in opened.listeners.items():
        page.remove_listener(event, listener)
    opened.check()
