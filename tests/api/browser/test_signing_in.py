import shutil

import pytest

from tests.api.browser.site import TOKEN, at_both_widths, button, expect, server_in_thread, sign_in, tls_proxy
from tests.fuzzer.store.fixtures import file


def enter(page, token):
    page.get_by_label("The token").fill(token)
    button(page, "Sign in").click()


@at_both_widths
def test_signing_out_and_back_in_to_a_deep_link(page, site):
    page.goto("/")
    button(page, "Sign out").click()
    page.wait_for_url("**/login")
    page.goto(link := f"{site.address}/findings?q=%23%C3%A9+a%26b&status=open")
    enter(page, "not the token")
    expect(page.locator("form .problem")).to_contain_text("not this server's token")
    enter(page, TOKEN)
    page.wait_for_url(link)
    assert page.input_value("[name=q]") == "#é a&b"


@pytest.mark.parametrize("token", [TOKEN, "another-token-for-this-test"])
def test_two_servers_on_one_host_keep_their_own_sign_ins(page, sqlite_store, token):
    with server_in_thread(sqlite_store, token) as other:
        sign_in(page, other.address, token)
        assert page.request.get("/api/v1/findings").ok
        page.goto(other.address)
        button(page, "Sign out").click()
        page.wait_for_url("**/login")
        assert page.request.get(f"{other.address}/api/v1/findings").status == 401
        assert page.request.get("/api/v1/findings").ok


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_behind_a_tls_proxy(page, site, sqlite_store, tmp_path):
    file(sqlite_store)
    page.context.clear_cookies()
    with tls_proxy(site.address, tmp_path) as address:
        page.goto(f"{address}/findings/1")
        enter(page, TOKEN)
        page.fill("#note", "Over TLS.")
        button(page, "Save").click()
        expect(page.locator(".history")).to_contain_text("Over TLS.")
        assert page.url.startswith(f"{address}/findings/1")
        assert [(cookie["secure"], cookie["httpOnly"]) for cookie in page.context.cookies()] == [(True, True)]
        button(page, "Sign out").click()
        page.wait_for_url(f"{address}/login")
    assert not page.context.cookies()
