import html
import re
import shlex
from dataclasses import replace
from itertools import pairwise

from api.graph import graphs
from fuzzer.case.case import Case, CaseFile, serialize
from fuzzer.generate.program import generate
from fuzzer.targets.llvm.settings import LlvmSettings
from fuzzer.targets.registry import open_target
from fuzzer.triage.export import MISSES_THE_BUG
from fuzzer.triage.study import Studied, Study
from tests.fuzzer.store.fixtures import PLANTED, file, reduced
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
    pages = [client.get(path) for path in ("/", "/findings/1", "/findings/1/preview")]
    pages.append(client.post("/paste", files={"program": (MARKUP, f"// {MARKUP}\n{d.case.text}")}))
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


def test_without_scripts_a_refused_paste_does_not_drop_its_inputs_in_silence(client_with, sqlite_store):
    client, case = client_with(), EXAMPLE.read_text()
    refused = client.post("/paste", data={"case": "typo"}, files={"inputs": ("w.npz", b"PK")})
    assert 'name="lost_inputs" value="w.npz" checked' in refused.text
    assert "attach w.npz again" in client.post("/paste", data={"case": case, "lost_inputs": "w.npz"}).text
    assert not sqlite_store.jobs()


def test_a_form_sent_twice_counts_once(client, store):
    file(store, "a")
    file(store, "b")
    form = {"status": "confirmed", "shown_status": "new", "note": "The same.", "into": "1"}
    for path, data in (
        ("/findings/2/merge", form),
        ("/findings/2/unmerge", {}),
        ("/findings/2/retest", {}),
        ("/paste", {"case": EXAMPLE.read_text()}),
    ):
        first, second = (client.post(path, data=data) for _ in range(2))
        assert (first.status_code, second.status_code, first.url) == (200, 200, second.url)
    assert [event.kind for event in store.dossier(2).history] == "found status note merged unmerged".split()
    assert [job.kind for job in store.jobs()] == ["upload", "retest", "study", "study"]


def test_the_hint_names_this_database_without_its_password(client, store, url):
    hint = html.unescape(re.search("<code>(fuzz daemon .*?)</code>", client.get("/").text)[1])
    assert shlex.split(hint) == ["fuzz", "daemon", "--db", re.sub(r":\w+@", ":***@", url)]


def test_ir_is_not_compared_with_assembly(client_with, sqlite_store):
    culprit = replace(reduced().diagnosis.culprit, back_end=True, after="vpaddd %ymm0, %ymm1, %ymm2")
    file(sqlite_store, culprit=culprit)
    page = client_with().get("/findings/1").text
    assert "vpaddd" in page and 'class="diff"' not in page


def test_a_retest_that_no_worker_can_take_says_how_to_start_one(client_with, sqlite_store):
    def page_with(targets):
        sqlite_store.beat(sqlite_store.enrol("daemon", targets, 1).id, 1, [])
        return client_with().post("/findings/1/retest").text

    file(sqlite_store, spec="llvm:/opt/nightly")
    assert "--target llvm:/opt/nightly</code>" in page_with(["llvm"])
    assert "No worker" not in page_with(["llvm:/opt/nightly"])


def test_a_reproducer_that_failed_its_own_test_is_not_offered(client_with, sqlite_store):
    file(sqlite_store)
    sqlite_store.finish_study(1, Studied(Study(problems=[MISSES_THE_BUG]), {"run.sh": b"#!/bin/sh\n"}, []))
    page = client_with().get("/findings/1").text
    assert "misses the bug" in page and "Download the reproducer" not in page


def test_a_real_bug_is_not_offered_as_a_duplicate_of_a_planted_fault(store):
    for name, spec in (("a", PLANTED), ("b", "llvm"), ("c", "llvm")):
        file(store, name, spec)
    assert [[other.id for other in store.likely_duplicates(number)] for number in (1, 2)] == [[], [3]]
