import subprocess
import sys

import pytest

from fuzzer.case.case import CaseFile
from fuzzer.store.database import UnavailableError
from fuzzer.store.liveness import _process
from fuzzer.store.models import Campaign
from fuzzer.store.store import Store
from fuzzer.targets.result import Verdict
from fuzzer.triage.retest import Retested
from tests.api.browser.site import at_both_widths, button, expect
from tests.fuzzer.store.fixtures import PLANTED, file, reduced

LINK = "https://bugs.example/1"


def history(store, number):
    return [event.kind for event in store.dossier(number).history]


def is_in_view(locator):
    box, size = locator.bounding_box(), locator.page.viewport_size
    return box and box["x"] + box["width"] <= size["width"] and 0 <= box["y"] < size["height"]


@at_both_widths
def test_every_button_saves_what_was_typed_once(page, sqlite_store):
    file(store := sqlite_store, "gvn")
    file(store, "licm")
    page.goto("/findings/2")
    assert is_in_view(page.locator("#status")) and "duplicate" not in page.inner_text("#status")
    page.fill("#note", "First.")
    button(page, "Save").dblclick()
    expect(page.locator(".confirmation")).to_have_text("Saved.")
    assert is_in_view(page.locator(".confirmation"))

    page.select_option("#status", "reported")
    page.fill("#upstream", LINK)
    button(page, "Retest").click()
    expect(page.locator(".triage")).to_contain_text("Retest: No worker is running")
    assert (store.finding(2).status, store.finding(2).upstream) == ("reported", LINK)
    page.fill("#note", "Typed while it ran.")
    store.finish_retest(
        store.queue_retest(2).id, Retested(PLANTED, "llvm", "23.1.0", "23", Verdict.AGREE, "")
    )
    expect(page.locator(".triage")).to_contain_text("It passes on llvm 23.1.0.")
    expect(page.locator("#status")).to_have_value("fixed")

    page.fill("#into", "7")
    expect(page.locator("#preview")).to_have_text("There is no finding #7.")
    button(page, "Merge").click()
    expect(page.locator(".triage .problem")).to_contain_text("there is no finding 7")
    page.fill("#into", "1")
    expect(page.locator("#preview")).to_contain_text("gvn")
    button(page, "Merge").dblclick()
    expect(page.locator(".confirmation")).to_have_text("Saved and merged.")
    expect(page.locator(".related")).to_contain_text("gvn")
    assert history(store, 2) == "found note status upstream retest status note merged".split()


@at_both_widths
def test_a_likely_duplicate_is_one_press_away(page, sqlite_store):
    file(sqlite_store)
    file(sqlite_store, "another", culprit=reduced().diagnosis.culprit)
    page.goto("/findings/2")
    button(page, "Make it a duplicate of #1").click()
    button(page, "Unmerge from #1").click()
    expect(page.locator(".confirmation")).to_have_text("Saved and unmerged.")
    assert history(sqlite_store, 2) == ["found", "merged", "unmerged"]


@pytest.mark.parametrize(("keys", "status"), [("srn", "reported"), ("sn", "new"), ("scfn", "confirmed")])
def test_shortcuts_send_a_note_to_the_note(page, sqlite_store, keys, status):
    file(sqlite_store)
    page.goto("/findings/1")
    page.keyboard.type(f"{keys}fixed upstream?")
    page.keyboard.press("Control+Enter")
    page.locator(".confirmation").wait_for()
    assert (sqlite_store.finding(1).status, sqlite_store.dossier(1).history[-1].text) == (
        status,
        "fixed upstream?",
    )


@at_both_widths
def test_the_list_filters_counts_and_sorts_on_postgresql(page, site, postgres):
    site.app.state.store = store = Store(postgres.new_database())
    file(store, "gvn", instructions=40, settings={"arch": "riscv64"})
    file(store, "licm", instructions=3, verdict=Verdict.CRASH, known="newgvn_crash")
    file(store, "sroa", instructions=17, target="xla", spec="xla")
    page.goto("/findings")
    for heading, order in (("Size", "132"), ("Verdict", "312")):
        page.get_by_role("link", name=heading).click()
        expect(page.locator("tbody td:first-child")).to_have_text([f"#{number}" for number in order])
    assert all(is_in_view(page.get_by_role("cell", name=text).first) for text in ("crash", "40"))
    for name, value, found in (
        ("pass", "gvn", 1),
        ("target", "xla", 3),
        ("arch", "riscv64", 1),
        ("known", "true", 2),
    ):
        for menu in page.locator("select").all():
            menu.select_option(value if menu.get_attribute("name") == name else "")
        with page.expect_navigation():
            button(page, "Search").click()
        assert page.locator("tbody td:first-child").all_inner_texts() == [f"#{found}"]
        assert page.inner_text(".count") == "1 finding matches"
    page.click("[data-row]")
    expect(page.locator("main")).to_contain_text("It matches newgvn_crash in the catalogue")
    store.close()


@at_both_widths
def test_a_wide_graph_keeps_its_size(page, sqlite_store):
    leaves = "".join(f"p{k} = f32[1] parameter({k})\n" for k in range(20))
    root = f"ROOT c = f32[20] concatenate({', '.join(f'p{k}' for k in range(20))}), dimensions={{0}}"
    file(sqlite_store, case=CaseFile(f"HloModule m\nENTRY main {{\n{leaves}{root}\n}}", None))
    page.goto("/findings/1")
    assert page.locator(".graph rect").first.bounding_box()["height"] >= 38
    assert page.locator(".drawing").evaluate("frame => frame.scrollLeft") > 0


@at_both_widths
def test_an_open_dashboard_sees_a_daemon_killed(page, sqlite_store, sqlite_url, monkeypatch):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as daemon:
        number = sqlite_store.enrol("daemon", ["llvm"], 1).id
        with sqlite_store.writing() as session:
            session.get(Campaign, number).process = _process(daemon.pid)
        page.goto("/")
        assert "No daemon" not in page.inner_text("main") and page.locator(".badge.running").count()
        daemon.kill()
    expect(page.get_by_role("status")).to_contain_text(f"Start one with fuzz daemon --db {sqlite_url}")
    expect(page.locator("[data-live=campaigns] .badge")).to_have_text("stopped")

    def unavailable():
        raise UnavailableError("it is down")

    monkeypatch.setattr(sqlite_store, "overview", unavailable)
    expect(page.locator("#stale")).to_contain_text("this page shows how things stood at")
