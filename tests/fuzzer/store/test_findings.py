import typing
from dataclasses import replace

import pytest

from compiler.errors import UserError
from fuzzer.case.case import CaseFile
from fuzzer.store import filing
from fuzzer.store.database import ConflictError
from fuzzer.store.search import Search, Sort
from fuzzer.store.store import diagnosis_of
from fuzzer.targets.result import Verdict
from fuzzer.triage.retest import Retested
from tests.fuzzer.store.fixtures import PLANTED, file, reduced


def test_a_diagnosis_comes_back_as_it_went_in(store):
    d = reduced().diagnosis
    changes = {"symptom": "a NUL \0 and é", "case": CaseFile(d.case.text, bytes(range(256)))}
    changes["settings"] = {"flags": ("-slp-threshold=-5",)}
    assert diagnosis_of(store.finding(file(store, **changes).finding)) == replace(d, **changes)


def test_a_cause_has_one_finding_shown_by_its_smallest_case(store):
    assert [file(store, "a", instructions=n) for n in (9, 4, 7)] == [(1, True), (1, False), (1, False)]
    assert file(store, "b") == (2, True)
    assert file(store, "a", spec="llvm") == (3, True), "a real bug was filed under a planted fault"
    assert (store.finding(1).hits, store.finding(1).instructions) == (3, 4)


def test_stored_duplicates_are_bounded(store, monkeypatch):
    monkeypatch.setattr(filing, "HITS_KEPT", 8)
    for _ in range(12):
        file(store)
    assert store.finding(1).hits == 12
    assert [hit.number for hit in store.hits(1)] == list(range(12, 4, -1))
    assert sum(hit.case_text is not None for hit in store.hits(1)) == filing.CASES_KEPT


def test_pages_hold_each_finding_once_in_every_order(store):
    for name in "abcabdaefg":
        file(
            store, name, instructions=ord(name) % 3, verdict=Verdict.CRASH if name in "bf" else Verdict.WRONG
        )
    for sort in typing.get_args(Sort):
        found, after = [], ""
        while after is not None:
            rows, after = store.search(Search(sort=sort, after=after, limit=2))
            found += [row.id for row in rows]
        order = sorted(store.findings(), key=lambda f: (getattr(f, sort.lstrip("-")), f.id))
        assert found == [f.id for f in order][:: -1 if sort[0] == "-" else 1]


def test_search_takes_words_as_text(store):
    for name in ("GVN", "licm", "sroa"):
        file(store, name)
    store.amend(2, "reported", "https://bugs.example/77", "100% Sure, Größe")
    store.amend(3, "fixed")

    def ids(**terms):
        return [finding.id for finding in store.search(Search(**terms))[0]]

    assert ids(q="gvn Planted") == ids(pass_name="GVN") == [1]
    assert ids(q="%") == ids(q="sure licm") == ids(q="example/77") == [2]
    assert ids(q="_") == ids(q="' OR 1=1 --") == ids(verdict="crash") == []
    assert ids(status=["open"]) == [1, 2]
    store.record_retest(3, Retested("llvm:19", "llvm:19", "19.1.7", "", Verdict.AGREE, ""))
    assert ids(q="GRÖSSE") == ids(q="#2") == ids(q=store.finding(2).title) == [2]
    assert ids(q="llvm:19 19.1.7") == [3]
    assert store.count(Search(status=["open"], limit=1)) == 2


def test_findings_are_filtered_by_architecture_and_by_being_known(store):
    file(store, "a", settings={"arch": "riscv64"})
    file(store, "b", settings={}, known="slp_lanes_swapped")
    for terms, found in (({"arch": "riscv64"}, 1), ({"known": False}, 1), ({"known": True}, 2)):
        assert [finding.id for finding in store.search(Search(**terms))[0]] == [found]
    assert (store.facets()["arch"], store.facets()["pass_name"]) == (["riscv64"], ["a", "b"])


def test_unmerge_undoes_merge_with_the_hits_since(store):
    for name in "abbc":
        file(store, name)
    store.amend(2, "confirmed")
    last_seen = [f.last_seen for f in store.findings()]
    store.merge(2, 1)
    store.merge(1, 3)
    assert file(store, "b") == (3, False)
    assert [f.hits for f in store.findings()] == [4, 3, 5]
    for wrong in (lambda: store.merge(3, 2), lambda: store.merge(3, 3), lambda: store.amend(2, "new")):
        with pytest.raises(ConflictError):
            wrong()
    store.unmerge(2)
    assert [(f.hits, f.status) for f in store.findings()] == [(1, "duplicate"), (3, "confirmed"), (2, "new")]
    assert abs(store.finding(1).last_seen - last_seen[0]) < abs(store.finding(1).last_seen - last_seen[1])
    assert store.finding(3).last_seen < store.finding(2).last_seen
    assert [event.kind for event in store.dossier(2).history] == ["found", "status", "merged", "unmerged"]


def test_a_bad_amendment_changes_nothing(store):
    file(store)
    for bad in ({"upstream": "javascript:alert(1)"}, {"note": "\0"}, {"note": "x" * 10_001}):
        with pytest.raises(UserError):
            store.amend(1, "fixed", **bad)
    for bad in ({"status": "duplicate"}, {"into": 1}, {"into": 2}):
        with pytest.raises(UserError):
            store.amend(1, note="Lost with it.", **bad)
    assert (store.finding(1).status, len(store.dossier(1).history)) == ("new", 1)


def test_a_muted_cause_stays_muted_and_unannounced(store):
    file(store)
    store.amend(1, "reported")
    store.mute(1)
    assert file(store) == (1, False)
    assert store.claim_announcement() is None
    assert [number for number, _ in store.causes(PLANTED, only_silenced=True)] == [1]
    store.mute(1, False)
    assert store.finding(1).status == "reported"


def test_retests_and_hits_close_and_reopen(store):
    def retest(verdict):
        return store.record_retest(1, Retested(PLANTED, PLANTED, "23", "23", verdict, "")).status

    file(store)
    verdicts = Verdict.INCONCLUSIVE, Verdict.AGREE, Verdict.UNSUPPORTED, Verdict.WRONG, Verdict.AGREE
    assert [retest(verdict) for verdict in verdicts] == ["new", "fixed", "fixed", "new", "fixed"]
    assert file(store, spec="planted:abort") == (1, False), "a version known to fail reopened it"
    assert file(store) == (1, True)
    assert store.finding(1).status == "new"


def test_a_duplicate_that_still_fails_keeps_its_parent_open(store):
    def retest(number, verdict, build="23"):
        store.record_retest(number, Retested(PLANTED, PLANTED, build, build, verdict, ""))
        return store.finding(1).status

    file(store, "a")
    file(store, "b")
    store.merge(2, 1)
    assert [retest(1, Verdict.AGREE), retest(2, Verdict.WRONG), retest(1, Verdict.AGREE)] == [
        "fixed",
        "new",
        "new",
    ]
    assert "Its duplicate #2 fails there" in store.dossier(1).history[-1].text
    assert retest(1, Verdict.AGREE, "24") == "fixed"


def test_a_retest_says_what_it_showed(sqlite_store):
    file(store := sqlite_store)
    for verdict, sentence in (
        (Verdict.WRONG, "It still fails on llvm 23."),
        (Verdict.TIMEOUT, "It still fails on llvm 23, but as a timeout, not a wrong-result."),
        (Verdict.UNSUPPORTED, "It could not be judged on llvm 23, so that says nothing about the bug."),
        (Verdict.AGREE, "It passes on llvm 23."),
    ):
        store.finish_retest(
            number := store.queue_retest(1).id, Retested(PLANTED, "llvm", "23", "23", verdict, "")
        )
        assert store.job(number).detail == sentence
        assert sentence in [event.text for event in store.dossier(1).history]
    store.give_back(store.queue_retest(1).id, "LLVM 23 is not installed", attempts=3)
    assert store.dossier(1).history[-1].text == "The retest could not be run: LLVM 23 is not installed"
