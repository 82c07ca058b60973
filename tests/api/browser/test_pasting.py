import numpy as np

from api import rendering
from fuzzer.case import arrays
from fuzzer.case.case import from_file
from fuzzer.store import database
from fuzzer.store.jobs import JobFilter
from fuzzer.store.models import Kind
from fuzzer.store.store import Store
from fuzzer.targets.result import Verdict
from fuzzer.triage.examine import Examined, Outcome
from tests.api.browser.site import TOKEN, at_both_widths, button, expect
from tests.support import EXAMPLE

SUBMIT = "Check and reduce"
SMALL = "HloModule m\nENTRY main {\n  x = s8[2] parameter(0)\n  ROOT y = s8[2] negate(x)\n}\n"
ENDLESS = """HloModule m
always { p = s32[] parameter(0) ROOT t = pred[] constant(true) }
same { ROOT p = s32[] parameter(0) }
ENTRY main { x = s32[] parameter(0) ROOT w = s32[] while(x), condition=always, body=same }"""
NPZ = arrays.to_npz({"arg0": np.array([3, -4], np.int8)})


def paste(page, text, npz=None):
    page.goto("/paste")
    page.fill("#case", text)
    if npz is not None:
        attach(page, npz)


def attach(page, npz):
    page.set_input_files("[name=inputs]", {"name": "mine.npz", "mimeType": "application/zip", "buffer": npz})


def queued_case(store):
    job = store.claim(store.enrol("serve", [], 0).id, JobFilter([Kind.UPLOAD], ["llvm"]), Kind.UPLOAD)
    return from_file(store.uploaded_case(job))


def test_from_pasting_a_case_to_its_reproducer_and_a_retest(page, worker, site, sqlite_store):
    requests = []
    page.on("request", note := lambda request: requests.append(request.url))
    page.goto("/")
    with page.expect_navigation():
        page.keyboard.press("p")
    page.fill("#case", f"This fails:\n```\n{EXAMPLE.read_text()}```\n")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".outcome")).to_contain_text("It fails on planted:d74185")
    page.get_by_role("link", name="Open finding #1").click()
    page.wait_for_url("**/findings/1")
    assert all(page.locator(part).count() for part in (".grid mark", ".graph rect", ".diff .added", ".nf"))
    page.keyboard.press("c")
    page.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == page.text_content("#report")
    with page.expect_download() as download:
        page.get_by_role("link", name="./run.sh").click()
    assert download.value.path().read_bytes() == sqlite_store.artifact(1, "run.sh")
    expect(page.locator("[data-live=files]")).to_contain_text("run.sh reproducer")
    button(page, "Retest").click()
    sentence = f"It still fails on planted:d74185 {sqlite_store.finding(1).version}."
    for part in (".triage", ".history"):
        expect(page.locator(part)).to_contain_text(sentence)
    page.remove_listener("request", note)
    assert all(url.startswith(site.address) for url in requests)

    paste(page, ENDLESS)
    button(page, SUBMIT).click()
    expect(page.locator(".outcome")).to_contain_text("It could not be checked on llvm")
    shown = page.inner_text("main")
    assert "loop does not end" in shown and "no failure" not in shown and "done" not in shown


@at_both_widths
def test_fixing_a_typo_keeps_the_inputs_and_the_job_shows_them(page, sqlite_store):
    paste(page, SMALL.replace("negate(x)", "negate(z)"), b"")
    button(page, SUBMIT).click()
    expect(page.locator(".problem pre")).to_contain_text("ROOT y = s8[2] negate(z)")
    page.fill("#case", SMALL)
    button(page, SUBMIT).click()
    expect(page.locator("main .problem:visible")).to_contain_text("inputs is empty")
    attach(page, NPZ)
    page.fill("#case", "typo")
    button(page, SUBMIT).click()
    expect(page.locator(".problem pre")).to_contain_text("typo")
    page.fill("#case", SMALL)
    button(page, SUBMIT).dblclick()
    page.wait_for_url("**/jobs/1")
    assert all(text in page.inner_text("main") for text in ("mine.npz", "negate(x)", "No worker is running"))
    assert len(sqlite_store.jobs()) == 1
    assert queued_case(sqlite_store).inputs.row(0)[0].tolist() == [3, -4]


@at_both_widths
def test_a_job_is_followed_through_its_steps(page, sqlite_store):
    paste(page, f"{SMALL}\nthen\n{SMALL.replace('HloModule m', 'HloModule second')}")
    button(page, SUBMIT).click()
    page.get_by_label("second at line 8").check()
    button(page, SUBMIT).click()
    page.wait_for_url("**/jobs/1")
    assert queued_case(sqlite_store).module.name == "second"
    sqlite_store.beat(1, 1, [1])
    sqlite_store.note_progress(1, "running the reference")
    expect(page.get_by_role("status")).to_contain_text("A worker is on it: running the reference")
    outcome = Outcome(
        "Not proved.", source=("model.py:12 in attend",), workaround="--xla_disable_hlo_passes=x"
    )
    sqlite_store.finish_upload(1, Examined(Verdict.SUSPECT, "Not proved.", reduced=SMALL, outcome=outcome))
    for text in ("model.py:12 in attend", "--xla_disable_hlo_passes=x", "The smallest suspect case"):
        expect(page.locator("main")).to_contain_text(text)
    assert page.inner_text(".facts .badge") == "suspect"


@at_both_widths
def test_no_refusal_loses_a_paste(page, site, sqlite_url, sqlite_store, monkeypatch):
    monkeypatch.setattr(database, "_BUSY_SECONDS", 0)
    monkeypatch.setitem(rendering._TEMPLATES.globals, "upload_bytes", 1 << 20)
    site.app.state.store = Store(sqlite_url)
    paste(page, SMALL, bytes(1 << 20))
    button(page, SUBMIT).click()
    expect(page.locator("main .problem:visible")).to_contain_text("at most 1 MiB")
    attach(page, NPZ)
    with sqlite_store.writing():
        button(page, SUBMIT).click()
        expect(page.locator("main .problem:visible")).to_contain_text("the database is unavailable")
    page.context.clear_cookies()
    button(page, SUBMIT).click()
    page.get_by_label("The token").fill(TOKEN)
    button(page, "Sign in").click()
    page.wait_for_url("**/jobs/1")
    assert queued_case(sqlite_store).inputs.row(0)[0].tolist() == [3, -4]
