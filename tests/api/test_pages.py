import html
import re
import shutil
from dataclasses import replace
from itertools import pairwise

import pytest

from api.graph import graphs
from benchmarks.service_rig import serving
from fuzzer.case.case import Case, CaseFile, serialize
from fuzzer.generate.program import generate
from fuzzer.targets.llvm.settings import LlvmSettings
from fuzzer.targets.registry import open_target
from tests.fuzzer.store.fixtures import file, reduced
from tests.support import EXAMPLE

MARKUP = "\"'><em id=injected>"


def test_empty_pages_say_what_to_do(client):
    assert "fuzz daemon" in client.get("/").text
    assert "No findings yet" in client.get("/findings").text
    assert "No finding matches" in client.get("/findings?q=x&status=").text
    assert "there is no finding 1" in client.get("/findings/1").text


def test_what_users_write_stays_text(client_with, sqlite_store):
    d, client = reduced().diagnosis, client_with()
    culprit = replace(d.culprit, name=MARKUP, evidence=(MARKUP,), after=MARKUP)
    file(sqlite_store, culprit=culprit, symptom=MARKUP, case=CaseFile(f"// {MARKUP}\n{d.case.text}", None))
    sqlite_store.amend(1, upstream=f"https://bugs.example/{MARKUP.replace(' ', '/')}", note=MARKUP)
    pages = [client.get(path) for path in ("/", "/findings/1")]
    pages += [client.get("/findings", params={"q": MARKUP}), client.post("/paste", data={"case": MARKUP})]
    for page in pages:
        assert "<em" not in page.text and MARKUP in html.unescape(page.text)
        assert not re.search(r'(?:src|<link[^>]* href)="(?!/static/)', page.text)


def test_a_stale_form_keeps_what_others_have_changed(client_with, sqlite_store):
    file(sqlite_store)
    sqlite_store.amend(1, "reported", "https://bugs.example/1")
    client_with().post("/findings/1", data={"status": "new", "shown_status": "new", "note": "Seen here too."})
    dossier = sqlite_store.dossier(1)
    assert (dossier.finding.status, dossier.finding.upstream) == ("reported", "https://bugs.example/1")
    assert dossier.history[-1].text == "Seen here too."


def test_a_graph_has_every_instruction_and_no_two_overlap():
    for seed in range(10):
        module = generate(seed, open_target("llvm").scope(LlvmSettings())).module
        for graph in graphs(serialize(Case(module)).text)[:1]:
            assert len(graph.boxes) == len(module.entry.instructions)
            assert len(graph.arrows) == sum(len(i.operands) for i in module.entry.instructions)
            boxes = sorted(graph.boxes, key=lambda box: (box.y, box.x))
            assert all(a.y != b.y or a.x + a.width / 2 < b.x - b.width / 2 for a, b in pairwise(boxes))


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_from_pasting_a_case_to_triaging_its_finding(sqlite_url, sqlite_store):
    playwright = pytest.importorskip("playwright.sync_api", reason="needs hlofuzz[browser-test]")
    with serving(sqlite_url, jobs=1) as address, playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests, errors = browser.new_page(permissions=["clipboard-read", "clipboard-write"]), [], []
        page.set_default_timeout(120_000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address)
        with page.expect_navigation():
            page.keyboard.press("p")
        page.fill("#case", "not HLO")
        page.get_by_role("button", name="Check and reduce").click()
        page.get_by_role("alert").wait_for()
        assert page.input_value("#case") == "not HLO"
        page.fill("#case", f"This fails:\n```\n{EXAMPLE.read_text()}```\n")
        page.keyboard.press("Control+Enter")
        page.get_by_role("link", name="Open finding #1").click()
        page.wait_for_url("**/findings/1")
        assert all(
            page.locator(part).count() for part in (".grid mark", ".graph rect", ".diff .added", ".nf")
        )
        page.keyboard.press("c")
        page.get_by_text("Copied").wait_for()
        assert page.evaluate("navigator.clipboard.readText()").startswith("# Wrong result")
        page.select_option("#status", "confirmed")
        page.keyboard.press("n")
        page.keyboard.type("One lane.")
        with page.expect_navigation():
            page.keyboard.press("Control+Enter")
        assert "new → confirmed" in page.inner_text(".history") and "One lane." in page.inner_text(".history")
        page.set_viewport_size({"width": 360, "height": 700})
        for path in ("/", "/findings", "/findings/1", "/paste", "/jobs/1"):
            page.goto(address + path)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    assert sqlite_store.finding(1).status == "confirmed"
    assert not errors and all(url.startswith(address) for url in requests)
