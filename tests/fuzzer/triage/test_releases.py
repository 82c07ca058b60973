from dataclasses import replace

import pytest

from fuzzer.targets.registry import kind_of
from fuzzer.triage.export import prepare, stored_files
from tests.fuzzer.store.fixtures import PLANTED, reduced


@pytest.mark.parametrize(("status", "misses"), [(1, False), (0, True), (125, True)])
def test_a_reproducer_that_misses_the_bug_is_not_handed_over_in_silence(monkeypatch, status, misses):
    script = {"run.sh": f'#!/bin/sh\ntest -f case.hlo && test -z "$PYTHONPATH" && exit {status}\nexit 9\n'}
    monkeypatch.setattr(kind_of(PLANTED), "reproducer", classmethod(lambda *_: script))
    monkeypatch.setattr(kind_of(PLANTED), "reproducer_command", lambda _: ["./run.sh"])
    handover = prepare(reduced().diagnosis, [PLANTED])
    assert (handover.releases[0].reproducer, handover.has_failed_its_test) == (status, misses)
    assert (b"misses the bug" in handover.files["report.md"]) == misses


def test_a_back_end_s_assembly_is_not_served_as_ir():
    d = reduced().diagnosis
    files = stored_files(replace(d, culprit=replace(d.culprit, back_end=True, after="ret\n")))
    assert files["after.s"] == b"ret\n" and "after.ll" not in files
