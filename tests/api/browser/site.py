"""Servers on loopback, and steps that many browser tests take."""

import ssl
import subprocess
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest
import uvicorn

from api.app import create_app
from fuzzer.campaign.listening import address_of, listen

TOKEN = "a-token-for-this-test"
at_both_widths = pytest.mark.parametrize("page", ["desktop", "phone"], indirect=True)


def expect(subject):
    from playwright.sync_api import expect

    return expect(subject)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def sign_in(page, address, token=TOKEN):
    assert page.request.post(f"{address}/login", form={"token": token}, max_redirects=0).status == 303


@contextmanager
def server_in_thread(store, token):
    app, listener = create_app(store, token), listen("127.0.0.1", 0)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    (thread := Thread(target=server.run, args=[[listener]])).start()
    try:
        yield SimpleNamespace(app=app, address=address_of(listener))
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def tls_proxy(address, folder):
    """As nginx does by default, it sends the server's own name as Host, and no X-Forwarded headers."""

    class Forwarder(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name: value for name, value in self.headers.items() if name.lower() != "host"}
            (upstream := HTTPConnection(address.removeprefix("http://"))).request(
                self.command, self.path, body, headers
            )
            answer = upstream.getresponse()
            self.send_response_only(answer.status)
            for header in answer.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(answer.read())
            upstream.close()

        do_GET = do_POST = forward

    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test -keyout key -out cert"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert", folder / "key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Forwarder) as proxy:
        proxy.socket = context.wrap_socket(proxy.socket, server_side=True, do_handshake_on_connect=False)
        Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"https://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()
