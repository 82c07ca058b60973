"""Where the server and the daemon may listen, and whom they answer."""

import hmac
import ipaddress
import os
import re
import socket
from urllib.parse import urlsplit

from compiler.errors import UserError

TOKEN_VARIABLE = "FUZZ_TOKEN"


def token_from_environment() -> str:
    """Never from a flag, which any user of the machine could read."""
    token = os.environ.get(TOKEN_VARIABLE, "")
    if token and not re.fullmatch(r"[!-~]{16,}", token):
        raise UserError(f"{TOKEN_VARIABLE} must be 16 or more ASCII characters with no spaces")
    return token


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def names_loopback(host_header: str) -> bool:
    """Another site can point its own name at 127.0.0.1, but the browser then sends that name."""
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False


def is_same_secret(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def bears(authorization: str, token: str) -> bool:
    scheme, _, given = authorization.partition(" ")
    return scheme.lower() == "bearer" and is_same_secret(given, token)


def listen(host: str, port: int) -> socket.socket:
    if not token_from_environment() and not is_loopback(host):
        raise UserError(
            f"other machines could reach {host or 'every address'}, so it needs a token; "
            f"set {TOKEN_VARIABLE}, for example to the output of `openssl rand -hex 24`"
        )
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, TypeError) as error:
        raise UserError(f"cannot listen on {host} port {port}: {error}") from None
    # Connections inherit this. Without it, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
