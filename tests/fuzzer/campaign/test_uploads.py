"""What an upload is told, and that it cannot hold up the others."""

import io

import numpy as np
import pytest

from benchmarks.service_rig import eventually
from fuzzer.campaign import scheduler, uploads
from fuzzer.campaign.daemon import working_through_jobs
from fuzzer.case import arrays
from fuzzer.case.case import CaseFile
from fuzzer.check import search
from fuzzer.targets.result import Verdict
from fuzzer.triage.examine import Upload, examine
from tests.fuzzer.campaign import tasks

SMALL = "HloModule m\nENTRY main {\n  ROOT x = s8[] constant(1)\n}\n"
SUBTRACTS = "ENTRY main { x = s32[64] parameter(0) y = s32[64] parameter(1) ROOT d = s32[64] subtract(x, y) }"
ENDLESS = """HloModule m
always { p = f32[1000000] parameter(0) ROOT t = pred[] constant(true) }
step { p = f32[1000000] parameter(0) ROOT s = f32[1000000] sine(p) }
ENTRY main { x = f32[1000000] parameter(0) ROOT w = f32[1000000] while(x), condition=always, body=step }"""


def test_a_step_that_does_not_end_is_given_up():
    done = examine(Upload("llvm", CaseFile(ENDLESS, None), step_seconds=0.2))
    assert done.verdict is Verdict.INCONCLUSIVE
    assert "could not be checked" in done.detail and "took over 0.2 s" in done.detail


def test_a_long_job_shows_its_progress_and_lets_the_next_pass(sqlite_store, monkeypatch):
    monkeypatch.setattr(scheduler, "_LONG_SECONDS", 0)
    monkeypatch.setattr(uploads, "examine", tasks.examine_slowly)
    store = sqlite_store
    slow, quick = (
        uploads.accept(store, uploads.Attached("", io.BytesIO(text.encode()))) for text in (ENDLESS, SMALL)
    )
    with working_through_jobs(store, 1):
        eventually(lambda: store.job(quick.id).state == "done" and store.job(slow.id).progress)
        assert (store.job(slow.id).state, store.job(slow.id).progress) == ("running", "looping")


@pytest.mark.parametrize(("value", "words"), [(0, "on inputs that hlofuzz chose"), (3, "on your inputs")])
def test_a_failure_says_whose_inputs_showed_it(value, words, monkeypatch):
    """The fault adds in place of subtracting, which zeros do not show."""
    monkeypatch.setattr(search, "_DRAWS", 0)
    npz = arrays.to_npz(dict.fromkeys(("arg0", "arg1"), np.full(64, value, np.int32)))
    done = examine(Upload("planted:back-end-subtract", CaseFile(SUBTRACTS, npz)), should_stop=lambda: True)
    assert done.verdict is Verdict.WRONG and words in done.outcome.inputs
