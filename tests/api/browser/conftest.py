"""One Chromium and one server for all of these tests. Each test brings its own database."""

import shutil
from contextlib import closing

import pytest

from api.guard import RateLimit
from fuzzer.campaign.daemon import working_through_jobs
from tests.api.browser.site import TOKEN, server_in_thread, sign_in

_SIZES = {"desktop": {"width": 1360, "height": 900}, "phone": {"width": 360, "height": 700}}


@pytest.fixture(scope="package")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs hlofuzz[browser-test]")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    playwright.expect.set_options(timeout=120_000)
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=[only_loopback, "--disable-gpu"])


@pytest.fixture(scope="package")
def _server():
    with server_in_thread(None, TOKEN) as server:
        yield server


@pytest.fixture
def site(_server, sqlite_store):
    """A test may set `site.app.state.store` to another."""
    _server.app.state.store, _server.app.state.uploads = sqlite_store, RateLimit(100)
    return _server


@pytest.fixture
def worker(sqlite_store):
    with working_through_jobs(sqlite_store, 1):
        yield


@pytest.fixture(scope="package")
def _tab(browser, _server):
    """Opening a tab costs as much as a test, so they share one."""
    permissions = ["clipboard-read", "clipboard-write"]
    options = {"base_url": _server.address, "permissions": permissions, "ignore_https_errors": True}
    with closing(browser.new_context(**options)) as context:
        context.set_default_timeout(120_000)
        yield context.new_page()


@pytest.fixture
def page(_tab, site, request):
    """Signed in, at the width that the test's parameter names, or a desktop's."""
    errors = []
    _tab.set_viewport_size(_SIZES[getattr(request, "param", "desktop")])
    _tab.on("pageerror", note_error := lambda error: errors.append(error))
    sign_in(_tab, site.address)
    yield _tab
    widths = _tab.evaluate("[document.documentElement.scrollWidth, innerWidth]")
    _tab.goto("about:blank")
    _tab.context.clear_cookies()
    _tab.remove_listener("pageerror", note_error)
    assert not errors
    assert widths[0] <= widths[1], "the last page scrolls sideways"
