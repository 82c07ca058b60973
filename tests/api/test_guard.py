import pytest

from api import guard
from tests.fuzzer.store.fixtures import file
from tests.support import EXAMPLE

TOKEN = "a-token-for-this-test"


def test_without_a_token_only_loopback_names_are_answered(client_with):
    client, hosts = client_with(), ["localhost:1", "127.0.0.1", "[::1]:80", "localhost.example", "[", ""]
    assert [client.get("/", headers={"Host": host}).status_code for host in hosts] == [200] * 3 + [403] * 3


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ({}, True),
        ({"Origin": "http://localhost"}, True),
        ({"Sec-Fetch-Site": "same-origin"}, True),
        ({"Origin": "http://site.example"}, False),
        ({"Origin": "http://localhost:3000"}, False),
        ({"Origin": "null"}, False),
        ({"Sec-Fetch-Site": "same-site"}, False),
    ],
)
def test_another_site_cannot_make_changes(client_with, sqlite_store, headers, allowed):
    file(sqlite_store)
    answer = client_with().post("/findings/1", data={"status": "muted"}, headers=headers)
    assert (answer.status_code, sqlite_store.finding(1).status) == (
        (200, "muted") if allowed else (403, "new")
    )
    assert "frame-ancestors 'none'" in answer.headers["Content-Security-Policy"]


def test_a_token_guards_all_but_the_health_check(client_with):
    client = client_with(token=TOKEN)
    for path in ("/api/v1/findings", "/metrics", "/openapi.json", "/"):
        tries = ["", "Bearer wrong", f"Bearer {TOKEN}"]
        assert [client.get(path, headers={"Authorization": t}).status_code for t in tries] == [401, 401, 200]
    assert client.get("/healthz").status_code == 200
    assert client.get("/paste", headers={"Accept": "text/html"}).url.path == "/login"
    assert client.post("/login", data={"token": "wrong é"}).status_code == 401
    for elsewhere in ("//site.example", "/\\site.example", "/\t/site.example", "https://site.example"):
        answer = client.post("/login", data={"token": TOKEN, "then": elsewhere}, follow_redirects=False)
        assert answer.headers["Location"] == "/"
    assert client.get("/api/v1/findings").status_code == 200
    assert TOKEN not in str(dict(client.cookies))


def test_uploads_are_limited_in_size_and_rate(client_with, sqlite_store, monkeypatch):
    monkeypatch.setattr(guard, "UPLOAD_BYTES", 2 << 20)
    client, form = client_with(uploads_per_minute=2), {"Content-Type": "application/x-www-form-urlencoded"}
    large = b"case=" + b"x" * guard.UPLOAD_BYTES
    for content in (large, iter([large[:100], large[100:]])):
        assert client.post("/api/v1/jobs", content=content, headers=form).status_code == 413
    assert client.post("/login", content=large[: 3 << 19], headers=form).status_code == 413
    answers = [client.post("/api/v1/jobs", data={"case": EXAMPLE.read_text()}) for _ in range(3)]
    assert [answer.status_code for answer in answers] == [202, 202, 429]
    assert len(sqlite_store.jobs()) == 2
